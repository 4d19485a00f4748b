//! Turns the staged scrapes of a round into compressed files in memory. Touches no disk.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use foldhash::HashMap;
use xxhash_rust::xxh3::xxh3_64;

use super::config::HistorySettings;
use super::files::{
    BlockName, CHUNK_VALUES, LabelChunk, LabelSetNumber, MAX_BLOCK_SPAN, SampleChunk, Stream, write_labels,
    write_samples,
};
use super::series::Metric;
use super::store::{EncodedRound, History, OpenBlock};
use super::time::Timestamp;
use crate::engine::{LabelSetId, StagedMetric, StagedScrape, TargetLabels, Time};
use crate::memory::{MemoryLimit, Share};
use crate::model::{Labels, MetricType};

/// More rounds would compress better, but a query for one instant reads all rounds of a block.
const ROUNDS_IN_BLOCK: usize = 16;

/// The most memory that encoding needs for each series, and for each label set.
const BYTES_PER_SERIES: usize = 4;
const BYTES_PER_LABEL_SET: usize = 48;

/// One target of a round.
pub struct ScrapedTarget<'a> {
    /// All that Prometheus would attach to the target's series, `job` and `instance` included.
    pub labels: TargetLabels,
    /// `None` if the fetch failed. It must be staged with [`stage_dropped`](crate::engine::Options).
    pub scrape: Option<&'a StagedScrape>,
}

impl ScrapedTarget<'_> {
    /// The labels of a series as Prometheus stores them. `up` has no label set of its own.
    fn stored_labels(&self, set: Option<LabelSetId>) -> Labels<'static> {
        let scraped = self.scrape.zip(set).map(|(scrape, set)| scrape.labels(set)).unwrap_or_default();
        self.labels.attach(&scraped).to_static()
    }
}

/// Records the rounds of one scrape loop.
pub struct Recorder {
    stream: Stream,
    last: Option<RecordedRound>,
    block: Option<BlockWriter>,
}

#[derive(Clone, Copy)]
struct RecordedRound {
    started: Instant,
    time: Timestamp,
    targets_read: usize,
}

impl Recorder {
    pub fn new(stream: Stream) -> Recorder {
        Recorder { stream, last: None, block: None }
    }

    /// Frees its memory, and lets the rounds so far be compacted.
    pub fn close_block(&mut self) {
        self.block = None;
    }

    /// Hands a round to `history`, unless it is too soon after the last. This is CPU work. It never waits for
    /// the disk, and a failure shows only in the status of `history`.
    pub fn record(&mut self, history: &History, started: Time, targets: &[ScrapedTarget]) {
        let (settings, time) = (history.settings(), Timestamp::from(started.wall));
        let targets_read = targets.iter().filter(|target| target.scrape.is_some()).count();
        // A round that an impatient client has cut short must not keep out the whole one after it.
        let too_soon = |last: RecordedRound| {
            let since_last = started.monotonic.saturating_duration_since(last.started);
            (since_last < settings.min_interval && targets_read <= last.targets_read) || last.time == time
        };
        if self.last.is_some_and(too_soon) {
            return;
        }
        match self.encode(history, &settings, time, targets) {
            Ok(round) => {
                self.last = Some(RecordedRound { started: started.monotonic, time, targets_read });
                history.submit(round);
            }
            Err(error) => history.count_lost_round(&error),
        }
    }

    fn encode(
        &mut self,
        history: &History,
        settings: &HistorySettings,
        time: Timestamp,
        targets: &[ScrapedTarget],
    ) -> Result<EncodedRound> {
        // If the clock has stepped back, recording the same minutes again would make counters go up and down.
        // After a very large step, the old times were the wrong ones, and waiting for them could take years.
        if let Some(last) = self.last.map(|last| last.time).filter(|&last| last > time) {
            ensure!(
                last.since(time) > MAX_BLOCK_SPAN,
                "the clock stepped back: recording goes on after {last}"
            );
        }
        history.check_backlog()?;
        let memory = history.memory();
        let block = self.block.take().filter(|block| block.accepts(time, settings));
        let name = BlockName { stream: self.stream, start: time };
        let mut block = block.unwrap_or_else(|| BlockWriter::new(history.open_block(name), memory));
        let round = block.encode(time, targets, memory)?;
        // Letting go of a full block starts its compaction.
        self.block = Some(block).filter(|block| block.accepts(time, settings));
        Ok(round)
    }
}

/// The block that a scrape loop is filling.
struct BlockWriter {
    open: Arc<OpenBlock>,
    /// By a hash of the target's labels and the scraped ones. The texts are only on disk.
    numbers: HashMap<u64, LabelSetNumber>,
    share: Share,
    rounds: usize,
    bytes: u64,
}

impl BlockWriter {
    fn new(open: Arc<OpenBlock>, memory: &MemoryLimit) -> BlockWriter {
        BlockWriter { open, numbers: HashMap::default(), share: memory.share(), rounds: 0, bytes: 0 }
    }

    /// A block is deleted whole, so it must stay small beside `retention` and `max_size`.
    fn accepts(&self, time: Timestamp, settings: &HistorySettings) -> bool {
        let span: Duration = MAX_BLOCK_SPAN.min(settings.retention / 4);
        let start = self.open.name().start;
        self.rounds < ROUNDS_IN_BLOCK
            && self.bytes < settings.max_size / 8
            && (start..=start + span).contains(&time)
            && !self.open.is_abandoned()
    }

    fn encode(
        &mut self,
        time: Timestamp,
        targets: &[ScrapedTarget],
        memory: &MemoryLimit,
    ) -> Result<EncodedRound> {
        let needed = |scrape: &StagedScrape| {
            scrape.report().series as usize * BYTES_PER_SERIES
                + scrape.label_set_count() * BYTES_PER_LABEL_SET
        };
        let mut share = memory.share();
        share
            .try_resize(targets.iter().filter_map(|target| target.scrape).map(needed).sum())
            .map_err(|_| anyhow!("there is no room to compress the round under {memory}"))?;

        let (name, mut next) = (self.open.name(), LabelSetNumber(self.numbers.len() as i32));
        let mut numbering = Numbering::new(&mut self.numbers, targets);
        let mut samples = Vec::new();
        let chunks = by_name(targets).into_iter().flat_map(|(name, parts)| numbering.chunks(name, &parts));
        write_samples(&mut samples, name, &[time], chunks.map(Ok))?;
        samples.shrink_to_fit();

        let mut labels = None;
        if !numbering.new_sets.is_empty() {
            let mut new_sets =
                numbering.new_sets.iter().map(|&(target, set)| targets[target].stored_labels(set));
            let chunks =
                std::iter::from_fn(|| LabelChunk::take(next, &mut new_sets).inspect(|it| next = it.end()));
            write_labels(labels.insert(Vec::new()), name, &[time], chunks.map(Ok))?;
        }

        let bytes = samples.len() + labels.as_ref().map_or(0, Vec::len);
        share.resize(bytes);
        self.share.resize(self.numbers.capacity() * (size_of::<(u64, LabelSetNumber)>() + 3));
        self.rounds += 1;
        self.bytes += bytes as u64;
        Ok(EncodedRound { block: self.open.clone(), time, labels, samples, _share: share })
    }
}

/// The position of a target, and its series of one name. `None` is the target's `up`.
type TargetMetric<'a> = (usize, Option<StagedMetric<'a>>);

fn by_name<'a>(targets: &[ScrapedTarget<'a>]) -> BTreeMap<&'a str, Vec<TargetMetric<'a>>> {
    let mut names = BTreeMap::<_, Vec<_>>::new();
    for (at, target) in targets.iter().enumerate() {
        names.entry("up").or_default().push((at, None));
        for metric in target.scrape.into_iter().flat_map(StagedScrape::metrics) {
            names.entry(metric.name()).or_default().push((at, Some(metric)));
        }
    }
    names
}

/// Gives the label sets of one round their numbers in the block.
struct Numbering<'a> {
    numbers: &'a mut HashMap<u64, LabelSetNumber>,
    targets: &'a [ScrapedTarget<'a>],
    /// For each target, a hash of what it does to the labels of its series.
    target_hashes: Vec<u64>,
    /// For each target, by label set id: the numbers that this round has looked up.
    known: Vec<Vec<Option<LabelSetNumber>>>,
    /// The label sets that are new to the block, in the order of their numbers, each with its target.
    new_sets: Vec<(usize, Option<LabelSetId>)>,
}

impl<'a> Numbering<'a> {
    fn new(numbers: &'a mut HashMap<u64, LabelSetNumber>, targets: &'a [ScrapedTarget<'a>]) -> Numbering<'a> {
        let hash = |it: &ScrapedTarget| xxh3_64(format!("{:?}", it.labels).as_bytes());
        let unknown = |it: &ScrapedTarget| vec![None; it.scrape.map_or(0, StagedScrape::label_set_count)];
        Numbering {
            numbers,
            targets,
            target_hashes: targets.iter().map(hash).collect(),
            known: targets.iter().map(unknown).collect(),
            new_sets: Vec::new(),
        }
    }

    #[inline]
    fn number(&mut self, target: usize, set: LabelSetId) -> LabelSetNumber {
        self.known[target][set.index()].unwrap_or_else(|| {
            let number = self.look_up(target, Some(set));
            self.known[target][set.index()] = Some(number);
            number
        })
    }

    fn look_up(&mut self, target: usize, set: Option<LabelSetId>) -> LabelSetNumber {
        let scraped = self.targets[target].scrape.zip(set).map(|(scrape, set)| scrape.fingerprint(set));
        let next = LabelSetNumber(self.numbers.len() as i32);
        *self.numbers.entry(self.target_hashes[target] ^ scraped.unwrap_or(0)).or_insert_with(|| {
            self.new_sets.push((target, set));
            next
        })
    }

    /// All series of one name, from all targets.
    fn chunks(&mut self, name: &str, parts: &[TargetMetric]) -> impl Iterator<Item = SampleChunk> + use<> {
        let mut series = Vec::new();
        for &(target, part) in parts {
            match part {
                Some(part) => {
                    series.extend(part.samples().map(|(set, value)| (self.number(target, set), value)))
                }
                None => {
                    series.push((self.look_up(target, None), self.targets[target].scrape.is_some().into()))
                }
            }
        }
        // A broker prints its series in the same order each time, so this mostly finds them sorted.
        series.sort_by_key(|&(number, _)| number);
        series.dedup_by_key(|&mut (number, _)| number);
        let metric_type = parts[0].1.map_or(MetricType::Gauge, |part| part.metric_type());
        let metric = Metric { name: name.into(), metric_type };
        (0..series.len()).step_by(CHUNK_VALUES).map(move |start| {
            let series = &series[start..series.len().min(start + CHUNK_VALUES)];
            SampleChunk {
                metric: metric.clone(),
                label_sets: series.iter().map(|&(number, _)| number).collect(),
                values: series.iter().map(|&(_, value)| Some(value)).collect(),
            }
        })
    }
}
