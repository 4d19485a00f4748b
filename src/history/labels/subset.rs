//! Makes a table of some of the sets of another.

use super::dictionary::Dictionary;
use super::runs::Runs;
use super::table::LabelTable;

impl LabelTable {
    /// The table that has only `sets`, which ascend, and only their text.
    pub fn subset(&self, sets: &[u32]) -> LabelTable {
        let old = &self.dictionary;
        let mut kept =
            Runs::with_capacity(sets.len(), sets.iter().map(|&set| self.sets.get(set).len()).sum());
        let mut is_used = vec![false; old.values.len() as usize];
        let mut used = Vec::new();
        for pairs in sets.iter().map(|&set| self.sets.get(set)) {
            kept.push(pairs.iter().copied());
            used.extend(pairs.iter().filter(|&&pair| !std::mem::replace(&mut is_used[pair as usize], true)));
        }
        used.sort_unstable();

        let mut dictionary = Dictionary::default();
        let mut new_pairs = vec![0; is_used.len()];
        for pairs in used.chunk_by(|&a, &b| old.label_of(a) == old.label_of(b)) {
            let label = dictionary.names.push(old.pair(pairs[0]).0);
            for &pair in pairs {
                new_pairs[pair as usize] = dictionary.push_pair(label, old.values.get(pair));
            }
        }
        kept.renumber(&new_pairs);
        LabelTable::new(dictionary, kept)
    }
}
