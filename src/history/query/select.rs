//! Collects the samples that a query selects, a stream at a time, within a limit on memory.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use foldhash::HashMap;
use tokio_util::sync::CancellationToken;

use super::block::{BlockHandles, Handle};
use super::gaps::{self, Run};
use super::holes;
use super::label_filter::{BlockLabels, LabelFilter};
use super::packed::{PackedResult, PackedSeries, SeriesKey, StreamRounds};
use super::request::{Query, QueryError};
use crate::exposition::parse_labels;
use crate::history::files::{BlockName, Damage, IndexSize, LabelFile, ReadError, SampleFile, list_blocks};
use crate::history::holes::Hole;
use crate::history::series::Metric;
use crate::history::time::{TimeRange, Timestamp};
use crate::memory::{Priority, SpareShare};
use crate::model::{BOUND_LABELS, MetricType, normalized_bound, parse_bound};
use crate::promql::Matcher;

/// What a query is charged. Each includes its part of the response, and spare room in lists and tables.
const BYTES_PER_SAMPLE: usize = 32;
const BYTES_PER_SERIES: usize = 320;

/// The share grows by this much at a time.
const CHARGE_STEP: usize = 256 << 10;

pub struct Limits<'a> {
    /// No stale marker is later than this.
    pub now: Timestamp,
    /// For `share` as a whole, which may hold earlier queries of the same request.
    pub max_bytes: usize,
    pub share: &'a mut SpareShare,
    pub cancellation: &'a CancellationToken,
}

pub struct Selection {
    pub result: PackedResult,
    /// Those that may have taken something from the result.
    pub holes: Vec<Hole>,
    /// The parts of the range in which no stream has rounds.
    pub gaps: Vec<TimeRange>,
}

pub fn select(
    directory: &Path,
    query: &Query,
    limits: Limits,
    damaged: &mut Vec<Damage>,
) -> Result<Selection, QueryError> {
    let filter = LabelFilter::new(query);
    let mut scan = Scan {
        query,
        bound_matchers: query
            .label_matchers()
            .filter(|matcher| BOUND_LABELS.contains(&matcher.label()))
            .collect(),
        size: Size { bytes: limits.share.size(), ..Size::default() },
        limits,
        damaged,
        rounds: Vec::new(),
        unreadable: Vec::new(),
        runs: Vec::new(),
        series: HashMap::default(),
        holes: Vec::new(),
    };
    let mut all_holes = Vec::new();
    let mut result = PackedResult::default();
    for blocks in list_blocks(directory)?.chunk_by(|a, b| a.stream == b.stream) {
        let rounds = scan.read_stream(directory, blocks, &filter)?;
        if query.has_one_name() {
            holes::remove_disproved(&mut scan.holes, &scan.series, &rounds.recorded);
        }
        all_holes.append(&mut scan.holes);
        result.add_stream(rounds, std::mem::take(&mut scan.series));
    }
    scan.size.check(scan.limits.max_bytes)?;
    let past = TimeRange { end: query.range.end.min(scan.limits.now), ..query.range };
    Ok(Selection { result, holes: all_holes, gaps: gaps::uncovered(scan.runs, past) })
}

/// How large the result is. Past the limit only the indexes are read, to say how large it would be.
#[derive(Default)]
struct Size {
    bytes: usize,
    samples: usize,
    series: usize,
    /// The samples in range that have a selected name, whatever their labels.
    candidates_read: usize,
    /// `Some` once the result is past the limit.
    candidates_unread: Option<usize>,
}

impl Size {
    fn check(&self, limit: usize) -> Result<(), QueryError> {
        let Some(unread) = self.candidates_unread else { return Ok(()) };
        let scale = 1.0 + unread as f64 / self.candidates_read.max(1) as f64;
        let samples = (self.samples as f64 * scale) as u64;
        let bytes = self.bytes.max(limit) as u64 + (samples - self.samples as u64) * BYTES_PER_SAMPLE as u64;
        Err(QueryError::TooLarge { samples, bytes, limit: limit as u64 })
    }
}

#[derive(Debug, thiserror::Error)]
enum FileError {
    #[error(transparent)]
    Damaged(#[from] Damage),
    #[error(transparent)]
    Refused(#[from] QueryError),
}

impl From<ReadError> for FileError {
    fn from(error: ReadError) -> FileError {
        match error {
            ReadError::Damaged(damage) => damage.into(),
            ReadError::Io(error) => QueryError::Io(error).into(),
        }
    }
}

struct Scan<'a, 'l> {
    query: &'a Query,
    bound_matchers: Vec<&'a Matcher>,
    limits: Limits<'l>,
    size: Size,
    damaged: &'a mut Vec<Damage>,
    /// The rounds of the present stream so far, ascending. Some lie outside the query's range.
    rounds: Vec<Timestamp>,
    /// The time of the first round of each damaged file of the present stream.
    unreadable: Vec<Timestamp>,
    /// Those of all streams so far.
    runs: Vec<Run>,
    /// The series of the present stream.
    series: HashMap<SeriesKey, PackedSeries>,
    /// The holes of the present stream that the query touches.
    holes: Vec<Hole>,
}

impl Scan<'_, '_> {
    fn read_stream(
        &mut self,
        directory: &Path,
        blocks: &[BlockName],
        filter: &LabelFilter,
    ) -> Result<StreamRounds, QueryError> {
        let wanted = self.query.range;
        let context = TimeRange { start: wanted.start - gaps::CONTEXT, end: wanted.end + gaps::CONTEXT };
        for block in blocks.iter().filter(|block| block.may_overlap(context)) {
            if self.rounds.iter().nth_back(gaps::NEIGHBOURS).is_some_and(|&time| time > wanted.end) {
                break;
            }
            self.read_block(BlockHandles::open(&block.path(directory), wanted, context)?, filter)?;
        }
        let recorded = std::mem::take(&mut self.rounds);
        let mut unreadable = std::mem::take(&mut self.unreadable);
        unreadable.sort_unstable();
        let runs = gaps::runs(&recorded, &unreadable, context.end.min(self.limits.now));
        let mut for_markers = Vec::new();
        if !self.query.labels_only {
            let ends = runs.iter().filter_map(|run| run.end);
            for_markers.extend(recorded.iter().copied().chain(ends).filter(|&time| time <= wanted.end));
            for_markers.sort_unstable();
        }
        self.runs.extend(runs);
        Ok(StreamRounds { recorded, for_markers })
    }

    fn read_block(&mut self, handles: BlockHandles, filter: &LabelFilter) -> Result<(), QueryError> {
        let index_bytes = |handle: &Handle| IndexSize::of(&handle.file).whole;
        let of_labels: usize = handles.labels.iter().map(index_bytes).sum();
        let memory = self.limits.share.limit();
        let mut indexes = memory.spare_share(Priority::Low);
        let of_samples = handles.samples.iter().map(index_bytes).max().unwrap_or(0);
        indexes.try_resize(of_labels + of_samples).map_err(|_| QueryError::no_memory(memory))?;

        let mut files = Vec::new();
        for Handle { path, file, .. } in handles.labels {
            match LabelFile::open(path, file) {
                Ok(file) => files.push(file),
                Err(ReadError::Damaged(damage)) => self.note(damage),
                Err(ReadError::Io(error)) => return Err(error.into()),
            }
        }
        let mut labels = BlockLabels::new(filter, files, self.limits.max_bytes / 8);
        for Handle { range, path, file } in handles.samples {
            let is_wanted = range.overlaps(self.query.range);
            let file = SampleFile::open(path, file).map_err(FileError::from);
            match file.and_then(|file| self.read_file(file, is_wanted, &mut labels)) {
                Ok(()) => {}
                Err(FileError::Refused(error)) => return Err(error),
                Err(FileError::Damaged(_)) if !is_wanted => self.unreadable.push(range.start),
                Err(FileError::Damaged(damage)) => {
                    // Half of a round would make every sum wrong, so all of the file's samples go.
                    let first_round = self.rounds.len() as u32;
                    self.series.values_mut().for_each(|series| series.discard_from(first_round));
                    self.unreadable.push(range.start);
                    self.note(damage);
                }
            }
        }
        Ok(())
    }

    fn note(&mut self, damage: Damage) {
        if self.damaged.iter().all(|known| known.path != damage.path) {
            self.damaged.push(damage);
        }
    }

    /// Of a file that is not wanted, only the times count.
    fn read_file(
        &mut self,
        mut file: SampleFile,
        is_wanted: bool,
        labels: &mut BlockLabels,
    ) -> Result<(), FileError> {
        if is_wanted && !file.chunks().iter().all(|(_, extent)| labels.has(extent.last)) {
            let cause = "a labels file that it needs is missing or damaged".to_owned();
            return Err(Damage { path: file.path().to_owned(), cause }.into());
        }
        // Blocks overlap only after the clock has stepped back. The one that starts first wins.
        let times = file.times().to_vec();
        let first_new = times.partition_point(|&time| Some(time) <= self.rounds.last().copied());
        let TimeRange { start, end } = self.query.range;
        let rounds = times.partition_point(|&time| time < start).max(first_new)
            ..times.partition_point(|&time| time <= end);
        if !rounds.is_empty() {
            let first_round = (self.rounds.len() + rounds.start - first_new) as u32;
            let names = file.chunks().chunk_by(|a, b| Arc::ptr_eq(&a.0.name, &b.0.name));
            let selected = |chunks: &[(Metric, _)]| {
                std::iter::repeat_n(self.query.selector().matches_name(&chunks[0].0.name), chunks.len())
            };
            let chunks: Vec<bool> = names.flat_map(selected).collect();
            for chunk in (0..chunks.len()).filter(|&chunk| chunks[chunk]) {
                self.read_chunk(&mut file, chunk, rounds.clone(), first_round, labels)?;
            }
        }
        self.rounds.extend(&times[first_new..]);
        if !file.holes().is_empty() {
            self.holes.extend(file.holes().iter().filter_map(|hole| holes::touched(hole, self.query)));
            crate::history::holes::merge(&mut self.holes);
        }
        Ok(())
    }

    /// `rounds` are positions in the file, and `first_round` is the number of the first of them in the stream.
    fn read_chunk(
        &mut self,
        file: &mut SampleFile,
        number: usize,
        rounds: Range<usize>,
        first_round: u32,
        labels: &mut BlockLabels,
    ) -> Result<(), FileError> {
        if self.limits.cancellation.is_cancelled() {
            return Err(QueryError::Stopped.into());
        }
        let extent = file.chunks()[number].1;
        if let Some(unread) = &mut self.size.candidates_unread {
            *unread += extent.count * rounds.len();
            return Ok(());
        }
        self.size.candidates_read += extent.count * rounds.len();
        if labels.may_pass(extent) {
            let chunk = file.read(number)?;
            let rounds_in_file = file.times().len();
            for (at, text) in labels.passing(&chunk.label_sets)? {
                let values = &chunk.values[at * rounds_in_file..][rounds.clone()];
                self.add(&chunk.metric, &text, first_round, values);
            }
        }
        Ok(self.charge(labels.bytes())?)
    }

    /// `values` are those of successive rounds, from `first_round` on.
    fn add(&mut self, metric: &Metric, text: &Arc<str>, first_round: u32, values: &[Option<f64>]) {
        let count = values.iter().flatten().count();
        if count == 0 {
            return;
        }
        let Some(text) = self.apply_bounds(metric, text) else { return };
        let series = self.series.entry((metric.name.clone(), text)).or_insert_with_key(|(_, text)| {
            self.size.series += 1;
            self.size.bytes += BYTES_PER_SERIES + 2 * text.len();
            PackedSeries::new(metric.metric_type)
        });
        let count = if self.query.labels_only { usize::from(series.is_empty()) } else { count };
        series.reserve(count);
        let present = (first_round..).zip(values).filter_map(|(round, &value)| Some((round, value?)));
        present.take(count).for_each(|(round, value)| series.push(round, value));
        self.size.samples += count;
        self.size.bytes += count * BYTES_PER_SAMPLE;
    }

    /// The label set as the client knows it, if it passes the matchers on `le` and `quantile`.
    fn apply_bounds(&self, metric: &Metric, text: &Arc<str>) -> Option<Arc<str>> {
        let normalized = match metric.metric_type {
            MetricType::Histogram if self.query.normalize_bounds => Some("le"),
            MetricType::Summary if self.query.normalize_bounds => Some("quantile"),
            _ if self.bound_matchers.is_empty() => return Some(text.clone()),
            _ => None,
        };
        let mut labels = parse_labels(text).ok()?;
        if let Some((name, bound)) = normalized.and_then(|name| Some((name, parse_bound(labels.get(name))?)))
        {
            labels.set(name, normalized_bound(bound));
        }
        let passes = self.bound_matchers.iter().all(|matcher| matcher.matches(labels.get(matcher.label())));
        passes.then(|| labels.to_string().into())
    }

    fn charge(&mut self, label_bytes: usize) -> Result<(), QueryError> {
        let bytes = self.size.bytes + label_bytes;
        let limits = &mut self.limits;
        if let Some(max_series) = self.query.max_series.filter(|&max| self.size.series > max) {
            return Err(QueryError::TooManySeries(max_series));
        }
        if bytes > limits.max_bytes {
            self.size.bytes = bytes;
            self.size.candidates_unread = Some(0);
            self.series = HashMap::default();
        } else if limits.share.must_give_way()
            || (bytes > limits.share.size() && limits.share.try_resize(bytes + CHARGE_STEP).is_err())
        {
            return Err(QueryError::no_memory(limits.share.limit()));
        }
        Ok(())
    }
}
