//! What each label does to a scrape's series count. Knows label sets by number, and no metric names.

use std::hash::BuildHasher;

use foldhash::{HashMap, HashSet};

use crate::model::Labels;

/// Every distinct label set of a scrape, parsed once and kept as numbers.
#[derive(Default)]
pub struct LabelIndex {
    labels: Vec<Label>,
    label_numbers: HashMap<String, u32>,
    pairs: Vec<Pair>,
    sets: Vec<Set>,
    /// The pairs of all sets, end to end.
    members: Vec<u32>,
    hasher: foldhash::quality::FixedState,
}

struct Label {
    name: String,
    pairs: HashMap<Box<str>, u32>,
}

/// One value of one label.
struct Pair {
    label: u32,
    fingerprint: u64,
}

#[derive(Clone, Default)]
struct Set {
    members: std::ops::Range<usize>,
    /// The sum of the pairs' fingerprints, so that leaving a label out is one subtraction.
    fingerprint: u64,
    series: u64,
}

/// A label's part in some series.
#[derive(Clone, Debug, Default, PartialEq, serde::Serialize)]
pub struct LabelUse {
    pub name: String,
    /// Distinct values.
    pub values: u64,
    /// Series that have the label.
    pub series: u64,
    /// How many fewer series there would be if this label alone were merged away.
    pub adds: u64,
}

impl LabelIndex {
    /// Counts a series. `parse` is called only for a set that is new.
    pub fn count<'a>(&mut self, set: u32, parse: impl FnOnce() -> Labels<'a>) {
        let set = set as usize;
        if set >= self.sets.len() {
            self.sets.resize(set + 1, Set::default());
        }
        if self.sets[set].series == 0 {
            self.sets[set] = self.intern(&parse());
        }
        self.sets[set].series += 1;
    }

    fn intern(&mut self, labels: &Labels) -> Set {
        let start = self.members.len();
        let mut fingerprint = 0u64;
        for (name, value) in labels.iter() {
            let pair = self.pair(name, value);
            fingerprint = fingerprint.wrapping_add(self.pairs[pair as usize].fingerprint);
            self.members.push(pair);
        }
        Set { members: start..self.members.len(), fingerprint, series: 0 }
    }

    fn pair(&mut self, name: &str, value: &str) -> u32 {
        let label = self.label_numbers.get(name).copied().unwrap_or_else(|| {
            let label = self.labels.len() as u32;
            self.labels.push(Label { name: name.to_owned(), pairs: HashMap::default() });
            self.label_numbers.insert(name.to_owned(), label);
            label
        });
        let known = &mut self.labels[label as usize].pairs;
        known.get(value).copied().unwrap_or_else(|| {
            let pair = self.pairs.len() as u32;
            self.pairs.push(Pair { label, fingerprint: self.hasher.hash_one((name, value)) });
            known.insert(value.into(), pair);
            pair
        })
    }

    fn pairs_of(&self, set: &Set) -> &[u32] {
        &self.members[set.members.clone()]
    }

    /// The labels of one family, given the counted sets of each of its names. The costliest comes first.
    pub fn uses(&self, metrics: &[Vec<u32>]) -> Vec<LabelUse> {
        let mut uses: HashMap<u32, LabelUse> = HashMap::default();
        let mut values = HashSet::default();
        for metric in metrics {
            let sets = || metric.iter().map(|&set| &self.sets[set as usize]);
            let mut remainders: HashMap<u32, Vec<u64>> = HashMap::default();
            for set in sets() {
                for &number in self.pairs_of(set) {
                    let pair = &self.pairs[number as usize];
                    let rest = set.fingerprint.wrapping_sub(pair.fingerprint);
                    remainders.entry(pair.label).or_default().push(rest);
                    if values.insert(number) {
                        uses.entry(pair.label).or_default().values += 1;
                    }
                }
            }
            // A series that lacks a label is what the others may collapse into.
            let mut whole = None;
            for (label, remainders) in remainders {
                let series = remainders.len();
                let mut left: HashSet<u64> = remainders.into_iter().collect();
                if series < metric.len() {
                    let whole: &HashSet<u64> =
                        whole.get_or_insert_with(|| sets().map(|set| set.fingerprint).collect());
                    left.retain(|rest| !whole.contains(rest));
                }
                let used = uses.entry(label).or_default();
                used.series += series as u64;
                used.adds += (series - left.len()) as u64;
            }
        }
        let named =
            |(label, used): (u32, _)| LabelUse { name: self.labels[label as usize].name.clone(), ..used };
        let mut uses: Vec<_> = uses.into_iter().map(named).collect();
        uses.sort_by(LabelUse::costliest_first);
        uses
    }

    /// Each label's name, with its values and the series that have each.
    pub fn values(&self) -> impl Iterator<Item = (&str, Vec<(&str, u64)>)> {
        let mut series = vec![0; self.pairs.len()];
        for set in &self.sets {
            self.pairs_of(set).iter().for_each(|&pair| series[pair as usize] += set.series);
        }
        self.labels.iter().map(move |label| {
            let values = label.pairs.iter().map(|(value, &pair)| (&**value, series[pair as usize]));
            (&*label.name, values.collect())
        })
    }
}

impl LabelUse {
    pub(super) fn costliest_first(a: &Self, b: &Self) -> std::cmp::Ordering {
        (b.adds, b.values, &a.name).cmp(&(a.adds, a.values, &b.name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Compares with the obvious way: remove the label from every series, and count what is left.
    #[test]
    fn a_label_adds_the_series_that_merging_it_would_remove() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let mut draw = || ["a", "b", "c"].map(|name| (name, ["", "x", "y", "z"][random.usize(..4)]));
            let sets: HashSet<Labels> = (0..20).map(|_| draw().into_iter().collect()).collect();
            let mut index = LabelIndex::default();
            for (number, labels) in (0..).zip(&sets) {
                index.count(number, || labels.clone());
            }
            let uses = index.uses(&[(0..sets.len() as u32).collect()]);
            assert_eq!(uses.len(), 3);
            for used in uses {
                let without = |mut labels: Labels<'static>| {
                    labels.remove(&used.name);
                    labels
                };
                let left: HashSet<_> = sets.iter().cloned().map(without).collect();
                let values: Vec<_> =
                    sets.iter().map(|set| set.get(&used.name)).filter(|v| !v.is_empty()).collect();
                assert_eq!(used.adds as usize, sets.len() - left.len());
                assert_eq!(used.series as usize, values.len());
                assert_eq!(used.values as usize, values.iter().collect::<HashSet<_>>().len());
            }
        }
    }

    #[test]
    fn a_set_is_parsed_once() {
        let mut index = LabelIndex::default();
        index.count(7, Labels::default);
        index.count(7, || panic!("parsed again"));
        assert_eq!(index.sets[7].series, 2);
    }
}
