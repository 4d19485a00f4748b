//! Gives the label sets of one round their numbers in the block, and cuts the round's samples into chunks.

use anyhow::Result;
use foldhash::HashMap;
use xxhash_rust::xxh3::xxh3_64;

use super::block::grow;
use super::round::{Part, RawTarget};
use crate::exposition::reader::RawLabelsId;
use crate::history::files::{CHUNK_VALUES, LabelSetNumber, SampleChunk};
use crate::history::series::Metric;
use crate::memory::{MemoryLimit, Priority, SpareShare};
use crate::model::{Labels, MetricType};

/// A new label set's place in `new_sets`, and in a table that may just have doubled.
const BYTES_PER_NEW_SET: usize = 56;
/// A series of the name in hand, with room to sort it.
const BYTES_PER_SERIES: usize = 24;

pub struct Numbering<'a> {
    numbers: &'a mut HashMap<u64, LabelSetNumber>,
    targets: &'a [RawTarget],
    /// For each target, a hash of what it does to the labels of its series.
    target_hashes: Vec<u64>,
    /// For each target, by raw labels: the numbers that this round has looked up. Empty until it is needed.
    known: Vec<Vec<Option<LabelSetNumber>>>,
    known_bytes: usize,
    /// The label sets that are new to the block, in the order of their numbers, each with its target.
    new_sets: Vec<(usize, Option<RawLabelsId>)>,
    share: SpareShare,
}

impl<'a> Numbering<'a> {
    pub fn new(
        numbers: &'a mut HashMap<u64, LabelSetNumber>,
        targets: &'a [RawTarget],
        memory: &MemoryLimit,
    ) -> Numbering<'a> {
        let hash = |target: &RawTarget| xxh3_64(format!("{:?}", target.labels).as_bytes());
        Numbering {
            numbers,
            targets,
            target_hashes: targets.iter().map(hash).collect(),
            known: vec![Vec::new(); targets.len()],
            known_bytes: 0,
            new_sets: Vec::new(),
            share: memory.spare_share(Priority::High),
        }
    }

    /// The label sets that [`chunks`](Self::chunks) found to be new, in the order of their numbers.
    pub fn new_sets(&self) -> impl Iterator<Item = Labels<'static>> {
        self.new_sets.iter().map(|&(target, id)| self.targets[target].stored_labels(id))
    }

    /// `by_name` gives the parts of each name.
    pub fn chunks<'p>(
        &mut self,
        by_name: impl Iterator<Item = &'p [Part<'p>]>,
    ) -> impl Iterator<Item = Result<SampleChunk>> {
        by_name.flat_map(|parts| {
            let (series, error) = match self.series(parts) {
                Ok(series) => (series, None),
                Err(error) => (Vec::new(), Some(error)),
            };
            let metric_type = parts[0].metric.map_or(MetricType::Gauge, |metric| metric.metric_type());
            let metric = Metric { name: parts[0].name.into(), metric_type };
            let chunks = (0..series.len()).step_by(CHUNK_VALUES).map(move |start| {
                let series = &series[start..series.len().min(start + CHUNK_VALUES)];
                Ok(SampleChunk {
                    metric: metric.clone(),
                    label_sets: series.iter().map(|&(number, _)| number).collect(),
                    values: series.iter().map(|&(_, value)| Some(value)).collect(),
                })
            });
            chunks.chain(error.map(Err))
        })
    }

    /// All series of one name, from all targets, in the order of their numbers.
    fn series(&mut self, parts: &[Part]) -> Result<Vec<(LabelSetNumber, f64)>> {
        let count = parts.iter().map(|part| part.metric.map_or(1, |metric| metric.series_count())).sum();
        self.charge(count)?;
        let mut series = Vec::with_capacity(count);
        for &Part { target, metric, .. } in parts {
            let (Some(metric), Some(scrape)) = (metric, &self.targets[target].scrape) else {
                series.push((self.look_up(target, None), self.targets[target].is_up.into()));
                continue;
            };
            if self.known[target].is_empty() {
                self.known_bytes += scrape.raw_labels_count() * size_of::<Option<LabelSetNumber>>();
                self.charge(count)?;
                self.known[target] = vec![None; scrape.raw_labels_count()];
            }
            let mut samples = metric.samples();
            for _ in 0..metric.series_count().div_ceil(CHUNK_VALUES) {
                series.extend(
                    samples.by_ref().take(CHUNK_VALUES).map(|(id, value)| (self.number(target, id), value)),
                );
                self.charge(count)?;
            }
        }
        // A broker prints its series in the same order each time, so this mostly finds them sorted.
        series.sort_by_key(|&(number, _)| number);
        series.dedup_by_key(|&mut (number, _)| number);
        Ok(series)
    }

    fn charge(&mut self, series: usize) -> Result<()> {
        grow(
            &mut self.share,
            self.known_bytes + self.new_sets.len() * BYTES_PER_NEW_SET + series * BYTES_PER_SERIES,
        )
    }

    #[inline]
    fn number(&mut self, target: usize, id: RawLabelsId) -> LabelSetNumber {
        self.known[target][id.index()].unwrap_or_else(|| {
            let number = self.look_up(target, Some(id));
            self.known[target][id.index()] = Some(number);
            number
        })
    }

    fn look_up(&mut self, target: usize, id: Option<RawLabelsId>) -> LabelSetNumber {
        let scraped = self.targets[target].scrape.as_ref().zip(id).map(|(scrape, id)| scrape.fingerprint(id));
        let next = LabelSetNumber(self.numbers.len() as i32);
        *self.numbers.entry(self.target_hashes[target] ^ scraped.unwrap_or(0)).or_insert_with(|| {
            self.new_sets.push((target, id));
            next
        })
    }
}
