//! The served series of one family.

use std::sync::Arc;

use crate::engine::output_labels::OutputLabels;
use crate::exposition::parse_value;
use crate::model::MetricType;
use crate::rules::Writer;

#[derive(Clone, Copy)]
pub enum SeriesValue {
    /// As it was scraped. This is where its line is in the name's raw values.
    Raw {
        start: u32,
        end: u32,
    },
    Merged(f64),
    /// A merged counter's total.
    Total(f64),
}

#[derive(Clone, Copy)]
pub struct Series {
    pub labels: OutputLabels,
    pub writer: Writer,
    pub value: SeriesValue,
}

pub struct SeriesName {
    pub name: Arc<str>,
    /// The first scraped name that went into it.
    pub origin: Arc<str>,
    /// A line for each series that is served as it is: its value, and any timestamp.
    pub raw_values: Vec<u8>,
}

impl SeriesName {
    pub fn number(&self, value: SeriesValue) -> f64 {
        match value {
            SeriesValue::Merged(number) | SeriesValue::Total(number) => number,
            SeriesValue::Raw { start, end } => {
                let line = self.raw_values[start as usize..end as usize].trim_ascii_end();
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
    pub parts: Vec<(SeriesName, Vec<Series>)>,
    /// With several parts: whose turn it is, for each series that is written.
    turns: Vec<u8>,
}

impl Family {
    /// The series of all parts are written in the order of `position`, by which each part is sorted.
    pub fn new(
        name: String,
        kind: MetricType,
        help: String,
        mut parts: Vec<(SeriesName, Vec<Series>)>,
        position: impl Fn(OutputLabels) -> u32,
    ) -> Family {
        let mut turns = Vec::new();
        if parts.len() > 1 {
            let key = |series: &Series| (position(series.labels), series.labels.is_rolled_up());
            for (part, (_, series)) in (0..).zip(&mut parts) {
                series.sort_by_key(key);
                turns.extend(series.iter().map(|series| (key(series), part)));
            }
            turns.sort_by_key(|&(key, _)| key);
        }
        Family { name, kind, help, parts, turns: turns.into_iter().map(|(_, part)| part).collect() }
    }

    pub fn bytes(&self) -> usize {
        let parts =
            self.parts.iter().map(|(name, series)| 150 + name.raw_values.len() + size_of_val(&series[..]));
        self.name.len() + self.help.len() + self.turns.len() + parts.sum::<usize>()
    }

    /// Each series in order, with the position of its part.
    #[inline]
    pub fn series_by_part(&self) -> impl Iterator<Item = (usize, &Series)> {
        // A histogram or a summary has at most four parts.
        let mut written = [0; 4];
        let count = self.parts.iter().map(|(_, series)| series.len()).sum();
        (0..count).map(move |turn| {
            let part = self.turns.get(turn).map_or(0, |&part| usize::from(part));
            written[part] += 1;
            (part, &self.parts[part].1[written[part] - 1])
        })
    }

    pub fn series(&self) -> impl Iterator<Item = (&SeriesName, &Series)> {
        self.series_by_part().map(|(part, series)| (&self.parts[part].0, series))
    }
}
