//! Writes one round as a block, with each name's series in the order of their label sets.

use std::io::Write;

use anyhow::Result;

use super::buffer::{Buffer, grow};
use super::label_sets::{LabelSets, Table};
use super::round::{Part, RawTarget};
use crate::history::block::BlockWriter;
use crate::history::holes::Hole;
use crate::history::layout::BlockName;
use crate::history::series::Metric;
use crate::memory::{MemoryLimit, Priority, SpareShare};
use crate::model::MetricType;

/// A block of one round, ready to be written.
pub struct EncodedRound {
    pub name: BlockName,
    pub bytes: Vec<u8>,
    pub holes: Vec<Hole>,
    _share: SpareShare,
}

/// It fails only for lack of memory. `parts` are in the order of their names.
pub(super) fn encode(
    name: BlockName,
    targets: &[RawTarget],
    parts: &[Part],
    holes: Vec<Hole>,
    label_sets: &mut LabelSets,
    memory: &MemoryLimit,
) -> Result<EncodedRound> {
    let numbers = label_sets.number(targets, parts)?;
    let tables = label_sets.tables_of(&numbers);
    let mut writer = BlockWriter::new(Buffer::new(memory), &[name.first], &holes)?;
    tables.iter().try_for_each(|table| writer.add_table(table.encoded.clone()))?;

    let mut share = memory.spare_share(Priority::High);
    let fixed_bytes = size_of_val(parts) + label_sets.end() as usize * Sorter::BYTES_PER_NUMBER;
    grow(&mut share, fixed_bytes)?;
    let mut sorter = Sorter::new(label_sets.end());
    for of_one_name in parts.chunk_by(|a, b| a.name == b.name) {
        for part in of_one_name {
            let number_of = numbers.of(part.target);
            match part.metric {
                Some(metric) => {
                    metric.samples().for_each(|(id, value)| sorter.add(number_of(Some(id)), value))
                }
                None => sorter.add(number_of(None), targets[part.target].is_up.into()),
            }
        }
        let first = of_one_name[0];
        let metric_type = first.metric.map_or(MetricType::Gauge, |metric| metric.metric_type());
        sorter.write(&Metric { name: first.name.into(), metric_type }, &tables, &mut writer)?;
        grow(&mut share, fixed_bytes + writer.memory_bytes())?;
    }
    let Buffer { mut bytes, share } = writer.finish()?;
    bytes.shrink_to_fit();
    label_sets.forget_unused(numbers);
    Ok(EncodedRound { name, bytes, holes, _share: share })
}

/// Puts the series of one name in the order of their label sets' numbers, by giving each number a place.
struct Sorter {
    values: Vec<f64>,
    /// A bit for each number that has a value.
    present: Vec<u64>,
    /// The positions of the words of `present` that are not 0.
    words: Vec<u32>,
    sorted_numbers: Vec<u32>,
    sorted_values: Vec<f64>,
}

impl Sorter {
    const BYTES_PER_NUMBER: usize = 21;

    fn new(end: u32) -> Sorter {
        let end = end as usize;
        Sorter {
            values: vec![0.0; end],
            present: vec![0; end.div_ceil(64)],
            words: Vec::new(),
            sorted_numbers: Vec::with_capacity(end),
            sorted_values: Vec::with_capacity(end),
        }
    }

    /// Of two series with the same labels the first wins, as in Prometheus.
    #[inline]
    fn add(&mut self, number: u32, value: f64) {
        let word = &mut self.present[number as usize / 64];
        let bit = 1 << (number % 64);
        if *word == 0 {
            self.words.push(number / 64);
        }
        if *word & bit == 0 {
            *word |= bit;
            self.values[number as usize] = value;
        }
    }

    /// It is empty afterwards.
    fn write(
        &mut self,
        metric: &Metric,
        tables: &[&Table],
        writer: &mut BlockWriter<impl Write + Send>,
    ) -> Result<()> {
        self.sorted_numbers.clear();
        self.sorted_values.clear();
        self.words.sort_unstable();
        for word in self.words.drain(..) {
            let mut bits = std::mem::take(&mut self.present[word as usize]);
            while bits != 0 {
                let number = word * 64 + bits.trailing_zeros();
                self.sorted_numbers.push(number);
                self.sorted_values.push(self.values[number as usize]);
                bits &= bits - 1;
            }
        }
        let mut start = 0;
        for (position, table) in tables.iter().enumerate() {
            let rest = &mut self.sorted_numbers[start..];
            let count = rest.partition_point(|&number| number < table.numbers.end);
            rest[..count].iter_mut().for_each(|number| *number -= table.numbers.start);
            if count > 0 {
                writer.add_series(metric, position, &rest[..count], &self.sorted_values[start..][..count])?;
            }
            start += count;
        }
        Ok(())
    }
}
