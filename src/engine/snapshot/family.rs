//! The served series of one family.

use std::sync::Arc;

use typed_index_collections::TiVec;

use crate::engine::output_labels::OutputLabels;
use crate::exposition::{parse_value, write_number};
use crate::model::{MetricType, id_type};
use crate::rules::Writer;

id_type!(pub NumberId);

/// Where a series' value is in its [`SeriesName`].
#[derive(Clone, Copy)]
pub enum SeriesValue {
    /// As it was scraped.
    Raw(RawLine),
    Merged(NumberId),
    /// A merged counter's total.
    Total(NumberId),
}

/// A line of a name's raw values.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct RawLine {
    /// The bytes of a `u32`, so that it packs with its neighbours.
    start: [u8; 4],
    length: u8,
}

#[derive(Clone, Copy)]
pub struct OutputSeries {
    pub labels: OutputLabels,
    pub writer: Writer,
    pub value: SeriesValue,
}

pub struct SeriesName {
    pub name: Arc<str>,
    /// The first scraped name that went into it.
    pub origin: Arc<str>,
    /// A line for each series that is served as it is: its value, and any timestamp.
    raw_values: Vec<u8>,
    /// The values of the merged series.
    pub numbers: TiVec<NumberId, f64>,
}

impl SeriesName {
    pub fn new(name: Arc<str>, origin: Arc<str>) -> SeriesName {
        SeriesName { name, origin, raw_values: Vec::new(), numbers: TiVec::new() }
    }

    /// Keeps a value as it was written, with its newline.
    #[inline]
    pub fn add_raw_value(&mut self, line: &[u8]) -> RawLine {
        debug_assert!(line.len() <= u8::MAX.into(), "long raw values are staged afresh");
        let start = self.raw_values.len() as u32;
        self.raw_values.extend_from_slice(line);
        RawLine { start: start.to_ne_bytes(), length: line.len() as u8 }
    }

    #[inline]
    fn raw_value(&self, RawLine { start, length }: RawLine) -> &[u8] {
        &self.raw_values[u32::from_ne_bytes(start) as usize..][..length.into()]
    }

    /// Writes the rest of a series' line.
    #[inline]
    pub fn write_value(&self, value: SeriesValue, out: &mut Vec<u8>) {
        match value {
            SeriesValue::Raw(line) => out.extend_from_slice(self.raw_value(line)),
            SeriesValue::Merged(id) | SeriesValue::Total(id) => {
                write_number(out, self.numbers[id]);
                out.push(b'\n');
            }
        }
    }

    pub fn number(&self, value: SeriesValue) -> f64 {
        match value {
            SeriesValue::Merged(id) | SeriesValue::Total(id) => self.numbers[id],
            SeriesValue::Raw(line) => {
                let line = self.raw_value(line).trim_ascii_end();
                parse_value(line).expect("only values that have parsed are staged").number
            }
        }
    }
}

pub struct Family {
    pub name: String,
    pub kind: MetricType,
    pub help: String,
    /// One name, or the parts of a histogram or a summary, each with its series in order.
    pub parts: Vec<(SeriesName, Vec<OutputSeries>)>,
    /// With several parts: the part of each series, in the order of writing.
    part_order: Vec<u8>,
}

impl Family {
    /// The series of all parts are written in the order of `position`, by which each part is sorted.
    pub fn new(
        name: String,
        kind: MetricType,
        help: String,
        mut parts: Vec<(SeriesName, Vec<OutputSeries>)>,
        position: impl Fn(OutputLabels) -> u32,
    ) -> Family {
        let mut part_order = Vec::new();
        if parts.len() > 1 {
            let key = |series: &OutputSeries| (position(series.labels), series.labels.is_rolled_up());
            for (part, (_, series)) in (0..).zip(&mut parts) {
                series.sort_by_key(key);
                part_order.extend(series.iter().map(|series| (key(series), part)));
            }
            part_order.sort_by_key(|&(key, _)| key);
        }
        Family { name, kind, help, parts, part_order: part_order.into_iter().map(|(_, part)| part).collect() }
    }

    pub fn bytes(&self) -> usize {
        let values = |name: &SeriesName| name.raw_values.len() + size_of_val(&name.numbers.raw[..]);
        let parts = self.parts.iter().map(|(name, series)| 150 + values(name) + size_of_val(&series[..]));
        self.name.len() + self.help.len() + self.part_order.len() + parts.sum::<usize>()
    }

    /// Each series in order, with the position of its part.
    #[inline]
    pub fn series_by_part(&self) -> impl Iterator<Item = (usize, &OutputSeries)> {
        // A histogram or a summary has at most four parts.
        let mut written = [0; 4];
        let count = self.parts.iter().map(|(_, series)| series.len()).sum();
        (0..count).map(move |index| {
            let part = self.part_order.get(index).map_or(0, |&part| usize::from(part));
            written[part] += 1;
            (part, &self.parts[part].1[written[part] - 1])
        })
    }

    pub fn series(&self) -> impl Iterator<Item = (&SeriesName, &OutputSeries)> {
        self.series_by_part().map(|(part, series)| (&self.parts[part].0, series))
    }
}
