//! Something for each set of labels, in the order in which the sets were first met.

use std::hash::BuildHasher;

use hashbrown::HashTable;

use super::allowance::{Allowance, Charge};
use crate::promql::error::Evaluated;
use crate::promql::labels::{LabelsKey, SeriesLabels};

pub struct Table<'a, T> {
    positions: HashTable<usize>,
    entries: Vec<(SeriesLabels, T)>,
    hasher: foldhash::fast::RandomState,
    /// For the entries, and for whatever they own.
    pub charge: Charge<'a>,
}

impl<'a, T> Table<'a, T> {
    pub fn new(allowance: &'a Allowance) -> Table<'a, T> {
        Table {
            positions: HashTable::new(),
            entries: Vec::new(),
            hasher: Default::default(),
            charge: allowance.charge(),
        }
    }

    pub fn get(&mut self, key: LabelsKey) -> Option<&mut T> {
        self.position(key).map(|position| &mut self.entries[position].1)
    }

    /// `make` charges what the new entry owns. The charge is returned for what is added to the entry.
    pub fn get_or_insert(
        &mut self,
        key: LabelsKey,
        make: impl FnOnce(&mut Charge<'a>) -> Evaluated<T>,
    ) -> Evaluated<(&mut T, &mut Charge<'a>)> {
        let position = match self.position(key) {
            Some(position) => position,
            None => {
                let labels = key.to_labels();
                // The list and the index may each have just doubled.
                self.charge
                    .add(labels.bytes() + 2 * (size_of::<(SeriesLabels, T)>() + size_of::<usize>()))?;
                self.entries.push((labels, make(&mut self.charge)?));
                let hash =
                    |position: &usize| self.hasher.hash_one(self.entries[*position].0.key().identity());
                let position = self.entries.len() - 1;
                self.positions.insert_unique(hash(&position), position, hash);
                position
            }
        };
        Ok((&mut self.entries[position].1, &mut self.charge))
    }

    /// The memory stays charged until the table is dropped.
    pub fn drain(&mut self) -> impl Iterator<Item = (SeriesLabels, T)> + use<T> {
        self.positions = HashTable::new();
        std::mem::take(&mut self.entries).into_iter()
    }

    fn position(&self, key: LabelsKey) -> Option<usize> {
        let is_equal = |position: &usize| self.entries[*position].0.key().identity() == key.identity();
        self.positions.find(self.hasher.hash_one(key.identity()), is_equal).copied()
    }
}
