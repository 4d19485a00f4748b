//! Writes some rounds of a samples file as a block of the present format.
//!
//! It holds the label tables compressed, and the series of one name and one table at a time.

use std::io::Write;
use std::ops::Range;
use std::path::Path;

use anyhow::Result;
use parquet::data_type::DoubleType;

use super::labels::Tables;
use super::layout::{labels_paths, samples_path};
use super::table::{Row, Table};
use crate::history::block::BlockWriter;
use crate::history::layout::BlockName;
use crate::history::scan::{Allowance, ReadError};
use crate::history::series::Metric;
use crate::history::time::Timestamp;
use crate::model::MetricType;
use crate::promql::{STALE, is_stale};

/// The definition level of a value that is not null.
const PRESENT: i16 = 3;

/// An error is a [`ReadError`] if it is about the old files, or about memory.
pub struct Conversion<'a> {
    pub job_directory: &'a Path,
    pub block: BlockName,
    /// What one label table may take.
    pub table_bytes: usize,
}

impl Conversion<'_> {
    /// Ascending.
    pub fn times(&self) -> Result<Vec<Timestamp>, ReadError> {
        Ok(self.open()?.times)
    }

    /// `rounds` are positions in [`times`](Self::times).
    pub fn write(&self, rounds: Range<usize>, out: impl Write + Send, allowance: &Allowance) -> Result<()> {
        let mut file = self.open()?;
        let mut charge = allowance.charge();
        charge.set(file.memory_bytes())?;
        let times = file.times[rounds.clone()].to_vec();
        let mut holes = std::mem::take(&mut file.holes);
        holes.retain_mut(|hole| {
            hole.times.retain(|time| times.contains(time));
            !hole.times.is_empty()
        });
        let tables = self.tables(&rounds, allowance)?;
        let mut writer = BlockWriter::new(out, &times, &holes)?;
        tables.encoded.iter().try_for_each(|table| writer.add_table(table.clone()))?;

        let mut sorter = Sorter::default();
        while let Some(row) = file.next_row()? {
            let [name, word] = row.headings.each_ref().map(|text| text.data());
            let metric = Metric {
                name: String::from_utf8_lossy(name).into(),
                metric_type: MetricType::from_word(word),
            };
            for (number, values) in series(&row, &values(&row), file.times.len(), &rounds) {
                let Some((table, set)) = tables.find(number) else {
                    let missing = || file.origin.damage("a labels file that it needs is missing");
                    return Err(ReadError::from(tables.damage.unwrap_or_else(missing)).into());
                };
                if sorter.of.as_ref().is_none_or(|(held, of)| held.name != metric.name || *of != table) {
                    sorter.write(&mut writer)?;
                    sorter.of = Some((metric.clone(), table));
                }
                sorter.add(set, values);
            }
            allowance.check()?;
            charge.set(file.memory_bytes() + sorter.memory_bytes() + writer.memory_bytes())?;
        }
        sorter.write(&mut writer)?;
        writer.finish().map(drop)
    }

    fn open(&self) -> Result<Table<DoubleType>, ReadError> {
        let file = Table::open(&samples_path(self.job_directory, self.block), self.block)?;
        let ends = file.times.first().zip(file.times.last());
        if ends != Some((&self.block.first, &self.block.last)) || !file.times.is_sorted_by(|a, b| a < b) {
            return Err(file.origin.damage("its rounds are not those that its name gives").into());
        }
        Ok(file)
    }

    /// They have only the label sets of `rounds`, so that fewer rounds of a flood take less memory.
    fn tables<'a>(&self, rounds: &Range<usize>, allowance: &'a Allowance) -> Result<Tables<'a>> {
        let mut file = self.open()?;
        let mut charge = allowance.charge();
        let mut is_needed = Vec::new();
        while let Some(row) = file.next_row()? {
            let end = row.label_sets.iter().map(|&number| number.cast_unsigned() as usize + 1).max();
            let end = end.unwrap_or(0).max(is_needed.len());
            allowance.check()?;
            charge.set(file.memory_bytes() + end)?;
            is_needed.resize(end, false);
            series(&row, &values(&row), file.times.len(), rounds)
                .for_each(|(number, _)| is_needed[number] = true);
        }
        drop(file);
        charge.set(is_needed.len())?;
        let paths = labels_paths(self.job_directory, self.block).map_err(ReadError::from)?;
        let is_needed = |number| is_needed.get(number) == Some(&true);
        Tables::read(&paths, self.block, is_needed, self.table_bytes, allowance)
    }
}

/// For one label set after the other, a value or [`STALE`] for each round of the file.
fn values(row: &Row<DoubleType>) -> Vec<f64> {
    let mut cells = row.cells.iter().copied();
    let value = |&level| if level == PRESENT { cells.next().unwrap_or(STALE) } else { STALE };
    row.definition_levels.iter().map(value).collect()
}

/// The number of each label set that has a value in `rounds`, and its values in them.
fn series<'a>(
    row: &'a Row<DoubleType>,
    values: &'a [f64],
    rounds_in_file: usize,
    rounds: &'a Range<usize>,
) -> impl Iterator<Item = (usize, &'a [f64])> {
    let numbers = row.label_sets.iter().map(|&number| number.cast_unsigned() as usize);
    let values = values.chunks_exact(rounds_in_file).map(|values| &values[rounds.clone()]);
    numbers.zip(values).filter(|(_, values)| !values.iter().all(|&value| is_stale(value)))
}

/// Puts the series of one name and one table in the order of their sets.
#[derive(Default)]
struct Sorter {
    of: Option<(Metric, usize)>,
    /// Each set, and where its values start.
    series: Vec<(u32, usize)>,
    values: Vec<f64>,
}

impl Sorter {
    fn add(&mut self, set: u32, values: &[f64]) {
        self.series.push((set, self.values.len()));
        self.values.extend(values);
    }

    fn memory_bytes(&self) -> usize {
        size_of::<(u32, usize)>() * self.series.capacity() + size_of::<f64>() * self.values.capacity()
    }

    /// It is empty afterwards.
    fn write(&mut self, writer: &mut BlockWriter<impl Write + Send>) -> Result<()> {
        let Some((metric, table)) = self.of.take() else { return Ok(()) };
        self.drain(|set, values| writer.add_series(&metric, table, &[set], values))
    }

    /// One label set has two numbers if a target's settings changed. In each round the first value wins.
    fn drain(&mut self, mut take: impl FnMut(u32, &[f64]) -> Result<()>) -> Result<()> {
        let rounds = self.values.len() / self.series.len();
        self.series.sort_unstable();
        for of_one_set in self.series.chunk_by(|a, b| a.0 == b.0) {
            let (set, start) = of_one_set[0];
            for &(_, other) in &of_one_set[1..] {
                for round in 0..rounds {
                    if is_stale(self.values[start + round]) {
                        self.values[start + round] = self.values[other + round];
                    }
                }
            }
            take(set, &self.values[start..][..rounds])?;
        }
        self.series.clear();
        self.values.clear();
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_set_with_two_numbers_is_one_series() {
        let mut sorter = Sorter::default();
        sorter.add(7, &[1.0, 2.0, STALE]);
        sorter.add(3, &[4.0, 5.0, 6.0]);
        sorter.add(7, &[STALE, 9.0, 3.0]);
        let mut all = Vec::new();
        let keep = |set, values: &[f64]| {
            all.push((set, values.to_vec()));
            Ok(())
        };
        sorter.drain(keep).unwrap();
        assert_eq!(all, [(3, vec![4.0, 5.0, 6.0]), (7, vec![1.0, 2.0, 3.0])]);
    }
}
