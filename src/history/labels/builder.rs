//! Makes a table from label sets that come in any order.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use super::MAX_TABLE_BYTES;
use super::dictionary::Dictionary;
use super::runs::Runs;
use super::table::{LabelTable, table_bytes};
use crate::model::{Labels, NAME_LABEL};

#[derive(Default)]
pub struct TableBuilder {
    /// In the order in which the names and pairs were first seen.
    dictionary: Dictionary,
    /// One for each call of `add`.
    sets: Runs,
    labels: HashTable<u32>,
    pairs: HashTable<u32>,
    hasher: RandomState,
    /// The pairs of the set that was added last.
    previous: Vec<u32>,
}

impl TableBuilder {
    /// Returns 0, 1, 2 and so on. Equal sets may be added twice. A metric name among the labels is left out.
    pub fn add(&mut self, labels: &Labels) -> u32 {
        let mut set = std::mem::take(&mut self.previous);
        let mut len = 0;
        for (name, value) in labels.iter().filter(|(name, _)| *name != NAME_LABEL) {
            // Neighbours in a scrape share most of their labels, and to compare is cheaper than to look up.
            match set.get_mut(len) {
                Some(pair) if self.dictionary.pair(*pair) == (name, value) => {}
                Some(pair) => *pair = self.pair_number(name, value),
                None => set.push(self.pair_number(name, value)),
            }
            len += 1;
        }
        set.truncate(len);
        self.sets.push(set.iter().copied());
        self.previous = set;
        self.sets.len() as u32 - 1
    }

    fn label_number(&mut self, name: &str) -> u32 {
        let names = &mut self.dictionary.names;
        let entry = self.labels.entry(
            self.hasher.hash_one(name),
            |&label| names.get(label) == name,
            |&label| self.hasher.hash_one(names.get(label)),
        );
        *entry.or_insert_with(|| names.push(name)).get()
    }

    fn pair_number(&mut self, name: &str, value: &str) -> u32 {
        let label = self.label_number(name);
        let key = |pair: u32| (self.dictionary.label_of(pair), self.dictionary.values.get(pair));
        let entry = self.pairs.entry(
            self.hasher.hash_one((label, value)),
            |&pair| key(pair) == (label, value),
            |&pair| self.hasher.hash_one(key(pair)),
        );
        *entry.or_insert_with(|| self.dictionary.push_pair(label, value)).get()
    }

    pub fn is_empty(&self) -> bool {
        self.sets.len() == 0
    }

    /// Whether the table has reached [`MAX_TABLE_BYTES`]. A set that was added twice counts twice.
    pub fn is_full(&self) -> bool {
        table_bytes(&self.dictionary, &self.sets) >= MAX_TABLE_BYTES
    }

    /// The most memory that it uses until [`finish`](Self::finish) returns.
    pub fn memory_bytes(&self) -> usize {
        // `finish` holds a sorted copy, and an order and a new number for each label, pair and set.
        let numbers = self.labels.len() + self.pairs.len() + self.sets.len();
        2 * table_bytes(&self.dictionary, &self.sets)
            + 2 * size_of::<u32>() * numbers
            + self.labels.allocation_size()
            + self.pairs.allocation_size()
    }

    /// The table, and the number of the set in it for each call of [`add`](Self::add).
    pub fn finish(self) -> (LabelTable, Vec<u32>) {
        let TableBuilder { dictionary, sets: mut added, .. } = self;
        let (dictionary, new_pairs) = sorted(dictionary);
        added.renumber(&new_pairs);

        let mut sets = Runs::with_capacity(added.len(), added.total());
        let mut new_sets = vec![0; added.len()];
        let mut previous = None;
        for call in ascending(added.len() as u32, |call| added.get(call)) {
            let set = added.get(call);
            if previous.replace(set) != Some(set) {
                sets.push(set.iter().copied());
            }
            new_sets[call as usize] = sets.len() as u32 - 1;
        }
        (LabelTable::new(dictionary, sets), new_sets)
    }
}

/// The numbers below `len`, in the order of their keys.
fn ascending<K: Ord>(len: u32, key: impl Fn(u32) -> K) -> Vec<u32> {
    let mut numbers = Vec::from_iter(0..len);
    numbers.sort_unstable_by_key(|&number| key(number));
    numbers
}

/// Also returns the new number of each pair.
fn sorted(old: Dictionary) -> (Dictionary, Vec<u32>) {
    let mut new = Dictionary::default();
    let mut new_labels = vec![0; old.names.len() as usize];
    for label in ascending(old.names.len(), |label| old.names.get(label)) {
        new_labels[label as usize] = new.names.push(old.names.get(label));
    }
    let key = |pair: u32| (new_labels[old.label_of(pair) as usize], old.values.get(pair));
    let mut new_pairs = vec![0; old.values.len() as usize];
    for pair in ascending(old.values.len(), key) {
        let (label, value) = key(pair);
        new_pairs[pair as usize] = new.push_pair(label, value);
    }
    (new, new_pairs)
}
