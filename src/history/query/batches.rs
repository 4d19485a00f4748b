//! Streams the series of one selector to the evaluator, in memory that does not grow with the range.

use std::time::Duration;

use foldhash::{HashMap, HashSet};

use super::gaps::{self, Run};
use super::label_sets::LabelSets;
use super::reader::Reader;
use super::request::{Query, QueryError};
use super::store_labels::StoreLabels;
use super::stream::Streams;
use super::{holes, staleness};
use crate::history::holes::Hole;
use crate::history::layout::Stream;
use crate::history::scan::{Allowance, Cache, Charge, ReadError, Rounds, Scan};
use crate::history::series::Sample;
use crate::history::time::{TimeRange, Timestamp};
use crate::promql::{Batch, EvalError, Matcher, SeriesLabels, Windows};

const MILLISECOND: Duration = Duration::from_millis(1);

/// What one evaluation asks of all its selectors.
#[derive(Clone, Copy)]
pub struct Demands {
    /// A selector whose last window ends at or after this fails unless there is a round at that end.
    pub round_from: Timestamp,
    /// A selector fails if its last window lacks much, or may. Whoever acts on the answer does not read its warnings.
    pub whole_window: bool,
    /// How many more samples may be read.
    pub samples: u64,
}

/// How often an evaluation may [start again](BatchError::StartAgain). Each start does without one more block.
pub const MAX_STARTS: usize = 16;

#[derive(Debug, thiserror::Error)]
pub enum BatchError {
    #[error(transparent)]
    Query(#[from] QueryError),
    /// The evaluator's own.
    #[error(transparent)]
    Evaluation(EvalError),
    #[error("{0}")]
    Lacking(String),
    #[error("it reads more samples than it may")]
    TooManySamples,
    /// What was given so far must be thrown away. The same reader then does without that block.
    #[error("a block went away, or was found damaged, while it was read")]
    StartAgain,
}

type Take<'a> = &'a mut dyn FnMut(Batch) -> Result<(), EvalError>;

struct Batches<'a> {
    query: &'a Query,
    windows: Windows,
    store_labels: &'a StoreLabels,
    cache: &'a Cache,
    allowance: &'a Allowance,
    demands: &'a mut Demands,
    take: Take<'a>,
    /// The label sets that several streams have. Their series wait in `joined`, so that each is given once.
    shared: HashSet<SeriesLabels>,
    joined: HashMap<SeriesLabels, Vec<Sample>>,
    charge: Charge<'a>,
}

/// What one stream has of the last window, and lacks in any.
struct StreamEnd {
    holes: Vec<Hole>,
    last_round: Option<Timestamp>,
    rounds_in_last_window: Vec<Timestamp>,
    /// Between its rounds at the end of the last window.
    interval: Option<Duration>,
}

impl Reader {
    /// As [`Source::select`](crate::promql::Source::select). What it lacks is added to the [warnings](Self::warnings).
    pub fn select_batches(
        &mut self,
        matchers: &[Matcher],
        windows: Windows,
        store_labels: &StoreLabels,
        demands: &mut Demands,
        take: &mut dyn FnMut(Batch) -> Result<(), EvalError>,
    ) -> Result<(), BatchError> {
        let last_end = Timestamp(windows.end(windows.count - 1));
        let range = TimeRange { start: Timestamp(windows.first_end - windows.length + 1), end: last_end };
        let store = self.streams.store.clone();
        let batches = Batches {
            query: &Query::of_matchers(matchers, range),
            windows,
            store_labels,
            cache: &store.cache,
            allowance: &self.allowance,
            demands,
            take: &mut |batch| take(batch),
            shared: HashSet::default(),
            joined: HashMap::default(),
            charge: self.allowance.charge(),
        };
        let (ends, runs) = batches.run(&mut self.streams)?;

        // An instant vector selector looks back only to find the last round.
        let length = Duration::from_millis(if windows.needs_only_last { 0 } else { windows.length as u64 });
        let end = last_end.min(self.streams.now);
        let needed = TimeRange { start: Timestamp(windows.first_end) - length, end: end + MILLISECOND };
        let has_last_round = gaps::is_covered(&runs, end);
        let missed = gaps::missed(&runs, needed);
        let gaps = gaps::uncovered(runs, needed);
        if last_end >= demands.round_from && !has_last_round {
            let no_round = || format!("history has no round at {end}");
            return Err(BatchError::Lacking(
                self.damaged().first().map_or_else(no_round, ToString::to_string),
            ));
        }
        if demands.whole_window {
            let last_window = TimeRange { start: last_end - length, end };
            self.check_last_window(last_window, &gaps, &ends).map_err(BatchError::Lacking)?;
        }
        add_ranges(&mut self.missed, missed);
        add_ranges(&mut self.gaps, gaps);
        self.holes.extend(ends.into_iter().flat_map(|end| end.holes));
        crate::history::holes::merge(&mut self.holes);
        Ok(())
    }

    fn check_last_window(
        &self,
        window: TimeRange,
        gaps: &[TimeRange],
        ends: &[StreamEnd],
    ) -> Result<(), String> {
        let lacking: Duration = gaps.iter().map(|gap| gap.end.since(gap.start.max(window.start))).sum();
        let has_a_rate = ends.iter().any(|end| end.rounds_in_last_window.len() >= 2);
        if let Some(gap) = gaps.last().filter(|gap| gap.end > window.start)
            && (2 * lacking > window.end.since(window.start) || !has_a_rate)
        {
            return Err(format!(
                "history lacks most of the window: it has no rounds from {} to {}",
                gap.start, gap.end
            ));
        }
        let lacks_rounds = |end: &StreamEnd| {
            end.interval.map(|interval| gaps::lacks_rounds(window, &end.rounds_in_last_window, interval))
        };
        if ends.iter().filter_map(lacks_rounds).reduce(|all, one| all && one) == Some(true) {
            return Err(format!("history lacks most of the rounds from {} to {}", window.start, window.end));
        }
        let in_last_round = ends.iter().find_map(|end| {
            end.holes.iter().find(|hole| hole.times.last() == end.last_round.as_ref()).map(Hole::summary)
        });
        in_last_round.or_else(|| self.doubts().next().cloned()).map_or(Ok(()), Err)
    }
}

/// Those that overlap become one.
pub(super) fn add_ranges(all: &mut Vec<TimeRange>, more: Vec<TimeRange>) {
    all.extend(more);
    all.sort_unstable_by_key(|range| range.start);
    all.dedup_by(|later, earlier| {
        let overlaps = later.overlaps(*earlier);
        if overlaps {
            earlier.end = earlier.end.max(later.end);
        }
        overlaps
    });
}

impl Batches<'_> {
    fn run(mut self, streams: &mut Streams) -> Result<(Vec<StreamEnd>, Vec<Run>), BatchError> {
        let range = self.query.range;
        let all = streams.list(range).map_err(QueryError::from)?;
        if all.len() > 1 {
            self.find_shared(streams, &all).map_err(QueryError::from)?;
        }
        let mut ends = Vec::new();
        let mut runs = Vec::new();
        for stream in all {
            let mut has_begun = false;
            let outcome = streams.read_windows(stream, range, Some(self.windows), |rounds| {
                if has_begun {
                    return Ok(Err(BatchError::StartAgain));
                }
                Ok(self.give(rounds, &mut has_begun)?.map(|()| self.end_of(rounds)))
            });
            let (end, own_runs) = outcome.map_err(QueryError::from)?;
            let interval = own_runs.iter().rfind(|run| run.start <= range.end).and_then(|run| run.interval);
            ends.push(StreamEnd { interval, ..end? });
            runs.extend(own_runs);
        }
        let mut joined = Vec::from_iter(self.joined);
        joined.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        for (labels, samples) in joined {
            let (times, values): (Vec<_>, Vec<_>) =
                samples.iter().map(|sample| (sample.time.0, sample.encoded())).unzip();
            (self.take)(Batch { times: &times, labels: &[labels], values: &values })
                .map_err(BatchError::Evaluation)?;
        }
        Ok((ends, runs))
    }

    /// A target that is scraped by name, and also with the others, is in two streams.
    fn find_shared(&mut self, streams: &mut Streams, all: &[Stream]) -> Result<(), ReadError> {
        let mut seen = HashSet::default();
        let mut charge = self.allowance.charge();
        for &stream in all {
            let (own, _) = streams.read_windows(stream, self.query.range, Some(self.windows), |rounds| {
                let sets =
                    LabelSets::select(rounds, self.query, self.store_labels, self.cache, self.allowance)?;
                let table = &sets.union.table;
                Ok(Vec::from_iter((0..table.len() as u32).map(|row| table.series_labels(row))))
            })?;
            charge.add(own.iter().map(SeriesLabels::bytes).sum())?;
            self.shared.extend(own.into_iter().filter_map(|labels| seen.replace(labels)));
        }
        self.charge.add(self.shared.iter().map(SeriesLabels::bytes).sum())
    }

    /// The outer error is about the blocks.
    fn give(&mut self, rounds: &Rounds, has_begun: &mut bool) -> Result<Result<(), BatchError>, ReadError> {
        let query = self.query;
        let sets = LabelSets::select(rounds, query, self.store_labels, self.cache, self.allowance)?;
        let table = &sets.union.table;
        if table.is_empty() {
            return Ok(Ok(()));
        }
        let times = Vec::from_iter(rounds.times.iter().map(|time| time.0));
        let matches_name = |name: &str| query.selector().matches_name(name);
        let mut scan = Scan::new(rounds, &sets.union.rows, query.names(&matches_name), self.allowance)?;
        let mut labels = Vec::new();
        while let Some(metric) = scan.next_metric()? {
            let Some(samples) = self.demands.samples.checked_sub(scan.most_samples()) else {
                return Ok(Err(BatchError::TooManySamples));
            };
            self.demands.samples = samples;
            while let Some(scanned) = scan.next_series()? {
                *has_begun = true;
                // Successive series go in one batch, as their values lie.
                for at in 0..=scanned.rows.len() {
                    let row = scanned.rows.get(at).copied();
                    let is_shared =
                        |row| !self.shared.is_empty() && self.shared.contains(&table.series_labels(row));
                    match row.and_then(|row| Some((sets.of_series(&metric, row)?, is_shared(row)))) {
                        Some((own, false)) => {
                            labels.push(own);
                            continue;
                        }
                        Some((own, true)) => {
                            self.join(own, rounds, &scanned.values[at * times.len()..][..times.len()])?
                        }
                        None => {}
                    }
                    if !labels.is_empty() {
                        let values = &scanned.values[(at - labels.len()) * times.len()..at * times.len()];
                        if let Err(error) = (self.take)(Batch { times: &times, labels: &labels, values }) {
                            return Ok(Err(BatchError::Evaluation(error)));
                        }
                        labels.clear();
                    }
                }
            }
        }
        Ok(Ok(()))
    }

    fn join(&mut self, labels: SeriesLabels, rounds: &Rounds, values: &[f64]) -> Result<(), ReadError> {
        let samples = staleness::samples(&rounds.times, values, usize::MAX);
        self.charge.add(labels.bytes() + size_of_val(&samples[..]))?;
        let joined = self.joined.entry(labels).or_default();
        *joined = staleness::merge(joined, &samples);
        Ok(())
    }

    fn end_of(&self, rounds: &Rounds) -> StreamEnd {
        let start = self.query.range.end.0 - self.windows.length;
        StreamEnd {
            holes: holes::in_rounds(rounds, self.query),
            last_round: rounds.times.last().copied(),
            rounds_in_last_window: rounds.times[rounds.times.partition_point(|time| time.0 <= start)..]
                .to_vec(),
            interval: None,
        }
    }
}
