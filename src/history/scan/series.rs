//! Gives the series of several blocks, name by name and a batch at a time. Each series comes once and whole.

use super::allowance::{Allowance, Charge};
use super::cursor::{BlockSeries, Cursor};
use super::error::ReadError;
use super::index::{IndexWalk, NameFilter};
use super::rounds::{Input, Rounds};
use super::union::Rows;
use crate::history::series::Metric;
use crate::promql::{STALE, is_stale};

/// A batch has about this many values, or one series. It should fit in the processor's cache.
const BATCH_VALUES: usize = 16 << 10;

pub struct Scan<'a> {
    inputs: &'a [Input<'a>],
    rows: &'a Rows,
    /// One for each input.
    indexes: Vec<IndexWalk<'a>>,
    /// Those of the name in hand, in the order of their inputs.
    cursors: Vec<Cursor<'a>>,
    batch: Batch,
    allowance: &'a Allowance,
    _charge: Charge<'a>,
}

/// Some series of one name. A series may be stale in every column.
pub struct ScannedSeries<'a> {
    /// Ascending.
    pub rows: &'a [u32],
    /// For one row after the other, a value or [`STALE`] for each column.
    pub values: &'a [f64],
}

impl<'a> Scan<'a> {
    pub fn new(
        rounds: &'a Rounds<'a>,
        rows: &'a Rows,
        names: NameFilter<'a>,
        allowance: &'a Allowance,
    ) -> Result<Scan<'a>, ReadError> {
        let columns = rounds.times.len().max(1);
        let mut charge = allowance.charge();
        charge.add(2 * size_of::<f64>() * BATCH_VALUES.max(columns))?;
        let indexes = rounds.inputs.iter().map(|input| IndexWalk::new(input.block, names, allowance));
        Ok(Scan {
            inputs: &rounds.inputs,
            rows,
            indexes: indexes.collect::<Result<_, _>>()?,
            cursors: Vec::new(),
            batch: Batch { columns, ..Batch::default() },
            allowance,
            _charge: charge,
        })
    }

    /// Goes on to the next name, in ascending order. Its type is the one that the newest block gives.
    pub fn next_metric(&mut self) -> Result<Option<Metric>, ReadError> {
        self.cursors.clear();
        let metrics = self.indexes.iter().rev().filter_map(IndexWalk::peek).map(|chunk| &chunk.metric);
        let Some(metric) = metrics.min_by_key(|metric| &metric.name).cloned() else { return Ok(None) };
        for (input, index) in self.inputs.iter().zip(&mut self.indexes) {
            let first_cursor = self.cursors.len();
            while let Some(chunk) = index.peek().filter(|chunk| chunk.metric.name == metric.name) {
                if self.cursors[first_cursor..].last().is_none_or(|cursor| cursor.table != chunk.table) {
                    let wanted = self.rows.of(input.block.header.tables[chunk.table as usize].id);
                    self.cursors.push(Cursor::new(input, chunk.table, wanted, self.allowance));
                }
                let last = self.cursors.len() - 1;
                self.cursors[last].add_chunk(chunk)?;
                index.advance()?;
            }
        }
        Ok(Some(metric))
    }

    /// As many samples as the name in hand has if no series lacks a round. It reads no chunk.
    pub fn most_samples(&self) -> u64 {
        self.cursors.iter().map(Cursor::most_samples).sum()
    }

    /// The next series of the name in hand.
    pub fn next_series(&mut self) -> Result<Option<ScannedSeries<'_>>, ReadError> {
        self.batch.clear();
        while self.batch.rows.is_empty() {
            self.allowance.check()?;
            let Some(first) = self.cursors.iter_mut().filter_map(Cursor::next_row).min() else {
                return Ok(None);
            };
            self.batch.first_row = first;
            let end = first.saturating_add((BATCH_VALUES / self.batch.columns).max(1) as u32);
            let by_input = self.cursors.chunk_by_mut(|a, b| std::ptr::eq(a.input, b.input));
            for (input_number, of_one_input) in (1..).zip(by_input) {
                for cursor in of_one_input {
                    cursor.take_until(end, |row, series| self.batch.add(row, input_number, series))?;
                }
            }
        }
        Ok(Some(self.batch.finish()))
    }
}

/// The rows from `first_row` on, each in a slot of its own until the batch is finished.
#[derive(Default)]
struct Batch {
    columns: usize,
    first_row: u32,
    /// Those that have a series.
    rows: Vec<u32>,
    /// For each slot, the number of the last input that had the series, or 0.
    last_input: Vec<u32>,
    values: Vec<f64>,
}

impl Batch {
    fn clear(&mut self) {
        for row in self.rows.drain(..) {
            self.last_input[(row - self.first_row) as usize] = 0;
        }
    }

    #[inline]
    fn add(&mut self, row: u32, input_number: u32, series: BlockSeries) {
        let slot = (row - self.first_row) as usize;
        if slot >= self.last_input.len() {
            self.last_input.resize(slot + 1, 0);
            self.values.resize((slot + 1) * self.columns, STALE);
        }
        let values = &mut self.values[slot * self.columns..][..self.columns];
        match std::mem::replace(&mut self.last_input[slot], input_number) {
            0 => {
                self.rows.push(row);
                values.fill(STALE);
                series.read(values);
            }
            // Two tables of one block have the label set, each for some of its rounds.
            last if last == input_number => {
                let mut more = vec![STALE; self.columns];
                series.read(&mut more);
                let absent = values.iter_mut().zip(more).filter(|(value, _)| is_stale(**value));
                absent.for_each(|(value, other)| *value = other);
            }
            _ => series.read(values),
        }
    }

    /// Moves the slots that are in use together.
    fn finish(&mut self) -> ScannedSeries<'_> {
        self.rows.sort_unstable();
        for (place, &row) in self.rows.iter().enumerate() {
            let slot = (row - self.first_row) as usize;
            if slot != place {
                self.values.copy_within(slot * self.columns..(slot + 1) * self.columns, place * self.columns);
            }
        }
        ScannedSeries { rows: &self.rows, values: &self.values[..self.rows.len() * self.columns] }
    }
}
