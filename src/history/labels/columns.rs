//! Turns a table into the columns that a block stores, and back.

use anyhow::ensure;

use super::dictionary::Dictionary;
use super::runs::Runs;
use super::table::LabelTable;
use crate::model::NAME_LABEL;

/// So that the union of two tables can still be numbered with 32 bits.
const MAX_ENTRIES: usize = 1 << 30;

/// One label in all sets of a table. Only the sets that have it are listed, so many names are no burden.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LabelColumn {
    pub name: String,
    /// Ascending. None is empty, and each is in some set.
    pub values: Vec<String>,
    /// Ascending.
    pub sets: Vec<u32>,
    /// For each of `sets`, the position of its value in `values`.
    pub value_numbers: Vec<u32>,
}

impl LabelColumn {
    fn check(&self, len: usize) -> anyhow::Result<()> {
        ensure!(self.name != NAME_LABEL, "it is the metric's name");
        ensure!(self.values.first().is_some_and(|first| !first.is_empty()), "a value is missing or empty");
        ensure!(self.values.is_sorted_by(|a, b| a < b), "its values do not ascend");
        ensure!(self.sets.is_sorted_by(|a, b| a < b), "its sets do not ascend");
        ensure!(self.sets.last().is_none_or(|&last| (last as usize) < len), "a set is past the table's end");
        ensure!(self.sets.len() == self.value_numbers.len(), "it has not one value for each set");
        let mut is_used = vec![false; self.values.len()];
        for &number in &self.value_numbers {
            ensure!((number as usize) < is_used.len(), "a set has a value that is not listed");
            is_used[number as usize] = true;
        }
        ensure!(!is_used.contains(&false), "a value is in no set");
        Ok(())
    }
}

impl LabelTable {
    /// The table of `len` sets that has these columns. Refuses whatever [`columns`](Self::columns) cannot give.
    pub fn from_columns(len: usize, columns: Vec<LabelColumn>) -> anyhow::Result<LabelTable> {
        let entries: usize = columns.iter().map(|column| column.sets.len()).sum();
        ensure!(entries <= MAX_ENTRIES, "the label table is too large");
        // Only one set can be empty. This also bounds the memory that a wrong `len` could ask for.
        ensure!(len <= entries + 1, "the label table has too few labels for {len} sets");
        ensure!(columns.is_sorted_by(|a, b| a.name < b.name), "the label names do not ascend");

        let mut dictionary = Dictionary::default();
        let mut first_pairs = Vec::with_capacity(columns.len());
        for column in &columns {
            column.check(len).map_err(|error| anyhow::anyhow!("label {:?}: {error}", column.name))?;
            first_pairs.push(dictionary.values.len());
            let label = dictionary.names.push(&column.name);
            for value in &column.values {
                dictionary.push_pair(label, value);
            }
        }
        let entries = columns.iter().zip(&first_pairs).flat_map(|(column, &first_pair)| {
            column
                .sets
                .iter()
                .zip(&column.value_numbers)
                .map(move |(&set, number)| (set, first_pair + number))
        });
        let sets = Runs::grouped(len, entries);
        ensure!(sets.iter().is_sorted_by(|a, b| a < b), "the label sets do not ascend");
        Ok(LabelTable::new(dictionary, sets))
    }

    /// In the order of the names.
    pub fn columns(&self) -> impl Iterator<Item = LabelColumn> {
        let dictionary = &self.dictionary;
        let entries = self.sets.iter().zip(0..);
        let entries =
            entries.flat_map(|(own, set)| own.iter().map(move |&pair| (dictionary.label_of(pair), set)));
        let sets_by_label = Runs::grouped(dictionary.names.len() as usize, entries);
        // For each set, how many of its pairs are in the columns so far.
        let mut taken = vec![0u32; self.len()];
        (0..dictionary.names.len()).map(move |label| {
            let pairs = dictionary.pairs_of(label);
            let sets = sets_by_label.get(label);
            let value_numbers = sets.iter().map(|&set| {
                let taken = &mut taken[set as usize];
                let pair = self.sets.get(set)[*taken as usize];
                *taken += 1;
                pair - pairs.start
            });
            LabelColumn {
                name: dictionary.names.get(label).to_owned(),
                value_numbers: value_numbers.collect(),
                values: pairs.map(|pair| dictionary.values.get(pair).to_owned()).collect(),
                sets: sets.to_vec(),
            }
        })
    }
}
