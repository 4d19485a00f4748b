//! Merges two tables into one.

use std::cmp::Ordering;
use std::ops::Range;

use super::dictionary::Dictionary;
use super::runs::Runs;
use super::table::LabelTable;

/// The number that something has in each of two tables. It is in at least one.
type Numbers = [Option<u32>; 2];

/// Goes through two ascending lists at once, and gives what is in both once.
fn merged(lists: [Range<u32>; 2], compare: impl Fn(u32, u32) -> Ordering) -> impl Iterator<Item = Numbers> {
    let [mut left, mut right] = lists;
    std::iter::from_fn(move || {
        let order = match [left.is_empty(), right.is_empty()] {
            [true, true] => return None,
            [false, true] => Ordering::Less,
            [true, false] => Ordering::Greater,
            [false, false] => compare(left.start, right.start),
        };
        Some(match order {
            Ordering::Less => [left.next(), None],
            Ordering::Equal => [left.next(), right.next()],
            Ordering::Greater => [None, right.next()],
        })
    })
}

/// The first table that has it, and its number there.
fn either(numbers: Numbers) -> (usize, u32) {
    match numbers {
        [Some(number), _] => (0, number),
        [None, number] => (1, number.expect("it is in one of the tables")),
    }
}

fn note(new_numbers: &mut [Vec<u32>; 2], old: Numbers, new: u32) {
    for (new_numbers, old) in new_numbers.iter_mut().zip(old) {
        if old.is_some() {
            new_numbers.push(new);
        }
    }
}

/// All pairs of both, and the new number of each pair of each.
fn merge_dictionaries(both: [&Dictionary; 2]) -> (Dictionary, [Vec<u32>; 2]) {
    let [left, right] = both;
    let mut union = Dictionary::default();
    let mut new_pairs = both.map(|dictionary| Vec::with_capacity(dictionary.values.len() as usize));
    let all_labels = both.map(|dictionary| 0..dictionary.names.len());
    for labels in merged(all_labels, |a, b| left.names.get(a).cmp(right.names.get(b))) {
        let (side, label) = either(labels);
        let new_label = union.names.push(both[side].names.get(label));
        let all_pairs = [0, 1].map(|side| labels[side].map_or(0..0, |label| both[side].pairs_of(label)));
        for pairs in merged(all_pairs, |a, b| left.values.get(a).cmp(right.values.get(b))) {
            let (side, pair) = either(pairs);
            note(&mut new_pairs, pairs, union.push_pair(new_label, both[side].values.get(pair)));
        }
    }
    (union, new_pairs)
}

impl LabelTable {
    /// The sets of both tables, and the new number of each set of `self` and of `other`.
    pub fn union(&self, other: &LabelTable) -> (LabelTable, [Vec<u32>; 2]) {
        let (dictionary, new_pairs) = merge_dictionaries([&self.dictionary, &other.dictionary]);
        let both = [&self.sets, &other.sets];
        let renumbered = |side: usize, set: u32| {
            let new_pairs = &new_pairs[side];
            both[side].get(set).iter().map(move |&pair| new_pairs[pair as usize])
        };
        let mut union = Runs::with_capacity(self.len() + other.len(), self.sets.total() + other.sets.total());
        let mut new_sets = both.map(|sets| Vec::with_capacity(sets.len()));
        let all_sets = both.map(|sets| 0..sets.len() as u32);
        for sets in merged(all_sets, |a, b| renumbered(0, a).cmp(renumbered(1, b))) {
            note(&mut new_sets, sets, union.len() as u32);
            let (side, set) = either(sets);
            union.push(renumbered(side, set));
        }
        (LabelTable::new(dictionary, union), new_sets)
    }
}
