//! Gives the evaluator the raw series of our jobs from history, and the series of all other jobs from the store.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;

use foldhash::HashMap;
use tokio_util::sync::CancellationToken;

use super::api::Context;
use super::error::ApiError;
use super::job::{JobView, Rules};
use super::reply::Annotations;
use super::store::Store;
use super::threads::Turn;
use super::verdict::other_jobs;
use crate::history::{BatchError, Demands, Listing, MAX_STARTS, Query, Reader, TimeRange};
use crate::model::NAME_LABEL;
use crate::promql::ast::{Expr, Span};
use crate::promql::{
    Answer, Batch, EvalError, Matcher, Operator, Options, STALE, SeriesLabels, Sink, Source, Steps, Windows,
    depends_on_query_range, evaluate, is_stale, selector_text,
};
use crate::query_check::needs::HISTORY;
use crate::query_check::{JOB, TARGET_UP};
use crate::scrape::FOLDED_SERIES;

/// Prometheus refuses more in one request.
const MAX_STEPS: usize = 11_000;

/// What promprune adds to every job's series.
const OWN_NAMES: [&str; 5] = [
    "promprune_series_read",
    "promprune_series_written",
    "promprune_invalid_lines",
    FOLDED_SERIES,
    TARGET_UP,
];

/// Where the series of one selector are.
pub struct Place {
    /// Positions among the [`Readers`].
    pub histories: Vec<usize>,
    /// Together these find the rest in the store.
    pub in_store: Vec<Vec<Matcher>>,
    /// No other job had these metrics when the store last answered.
    pub store_had_none: bool,
}

/// The histories that one query reads.
pub struct Readers<'a> {
    context: &'a Context,
    stop: CancellationToken,
    pub all: Vec<(&'a JobView, RefCell<Reader>)>,
}

pub fn forces_history(matchers: &[Matcher]) -> bool {
    matchers.contains(&Matcher::equal(HISTORY.0, HISTORY.1))
}

impl<'a> Readers<'a> {
    /// For the jobs at these positions that have history.
    pub fn open(context: &'a Context, jobs: &BTreeSet<usize>, turn: &Turn) -> Result<Readers<'a>, ApiError> {
        context.request.check_has_no_filter()?;
        let open = |job: &'a JobView| Some((job, job.history.as_ref()?.reader(turn.stop.clone()).into()));
        Ok(Readers {
            context,
            stop: turn.stop.clone(),
            all: jobs.iter().filter_map(|&position| open(&context.jobs[position])).collect(),
        })
    }

    /// A selector for which history has nothing is written for what is stored: another job's metric, a total, or a
    /// topic without its partition. It goes to the store as it is.
    pub fn place(&self, matchers: &[Matcher], range: TimeRange) -> Result<Place, ApiError> {
        let is_history_alone = self.context.store.is_none() || forces_history(matchers);
        let query = Query::of_matchers(matchers, range);
        let mut histories = Vec::new();
        for (position, (job, reader)) in self.all.iter().enumerate() {
            if job.may_be_asked_for(matchers.iter())
                && (is_history_alone || reader.borrow_mut().may_have(&query, &job.stored.labels)?)
            {
                histories.push(position);
            }
        }
        let jobs = Vec::from_iter(histories.iter().map(|&position| self.all[position].0));
        let in_store = match &jobs[..] {
            _ if is_history_alone => Vec::new(),
            [] => vec![matchers.to_vec()],
            jobs => self.rest_in_store(matchers, &query, jobs)?,
        };
        let has_no_shared_name = |job: &&JobView| {
            let mut names = job.facts.outline.names_matching(matchers).peekable();
            let shared = job.stored.shared_names.as_ref();
            names.peek().is_some() && shared.is_some_and(|shared| names.all(|name| !shared.contains(name)))
        };
        let store_had_none = query.has_one_name() && jobs.iter().any(has_no_shared_name);
        Ok(Place { histories, in_store, store_had_none })
    }

    /// The series of other jobs, and those that have our `job` and that we never served, as recording rules write them.
    fn rest_in_store(
        &self,
        matchers: &[Matcher],
        query: &Query,
        jobs: &[&JobView],
    ) -> Result<Vec<Vec<Matcher>>, ApiError> {
        let has_rounds =
            |job: &JobView| job.history.as_ref().is_some_and(|history| history.range().is_some());
        // Without its `job`, the store's pruned series would pass for another job's, and count beside the raw ones.
        if let Some(job) = jobs.iter().find(|job| job.stored.jobs.is_empty() && has_rounds(job)) {
            return Err(ApiError::Unavailable(format!(
                "in job {}, history has not been read yet",
                job.name()
            )));
        }
        let ours = BTreeSet::from_iter(jobs.iter().flat_map(|job| &job.stored.jobs));
        let with = |more: Vec<Matcher>| [matchers, &more].concat();
        let mut all = Vec::from_iter(other_jobs(matchers, &ours).map(|others| with(vec![others])));
        if !query.has_one_name() {
            all.push(with(vec![
                Matcher::one_of(JOB, Operator::Matches, ours),
                Matcher::one_of(NAME_LABEL, Operator::NotMatches, self.served_names(query, jobs)?),
            ]));
        }
        Ok(all)
    }

    /// The store's series of a name that is not among these would count beside history's.
    fn served_names(&self, query: &Query, jobs: &[&JobView]) -> Result<BTreeSet<String>, ApiError> {
        let mut served = BTreeSet::from_iter(OWN_NAMES.map(str::to_owned));
        for job in jobs {
            served.extend(job.facts.outline.metrics.keys().cloned());
            if let Ok(judge) = job.judge(Rules::Present, job.loaded) {
                judge.with_dependent(|_, judge| {
                    served.extend(judge.all_other_names().into_iter().map(str::to_owned))
                });
            }
            // The outline lacks names that ended before this process started. The reader is one of its own, since
            // a listing would add gaps to the warnings that no window has.
            if let Some(history) = &job.history {
                history.reader(self.stop.clone()).list(
                    query,
                    Listing::Names,
                    &job.stored.labels,
                    &mut |series| {
                        served.insert(series.get(NAME_LABEL).to_owned());
                        true
                    },
                )?;
            }
        }
        Ok(served)
    }

    /// What history lacked, and what is odd about the store.
    pub fn warnings(&self) -> Vec<String> {
        let of_job = |(job, reader): &(&JobView, RefCell<Reader>)| {
            reader.borrow().warnings().into_iter().chain(job.stored.warning.clone())
        };
        self.all.iter().flat_map(of_job).collect()
    }
}

pub struct JoinedSource<'a> {
    text: &'a str,
    readers: &'a Readers<'a>,
    turn: &'a Turn,
    places: HashMap<Vec<Matcher>, Place>,
    /// The selectors that read history.
    in_history: Vec<Span>,
    demands: Cell<Demands>,
    annotations: RefCell<Annotations>,
    /// Why the last call failed. The evaluator's own error has no room for that.
    failure: RefCell<Option<Failure>>,
}

enum Failure {
    StartAgain,
    Error(ApiError),
}

impl<'a> JoinedSource<'a> {
    /// `range` has all times that the query reads.
    pub fn new(
        text: &'a str,
        tree: &Expr,
        range: TimeRange,
        readers: &'a Readers<'a>,
        demands: Demands,
        turn: &'a Turn,
    ) -> Result<JoinedSource<'a>, ApiError> {
        let mut places = HashMap::<_, Place>::default();
        let mut in_history = Vec::new();
        for selector in tree.selectors() {
            let matchers = selector.matchers_with_name();
            let place = match places.remove(&matchers) {
                Some(known) => known,
                None => readers.place(&matchers, range)?,
            };
            if !place.histories.is_empty() || place.in_store.is_empty() {
                in_history.push(selector.span.clone());
            }
            places.insert(matchers, place);
        }
        let demands = demands.into();
        Ok(JoinedSource {
            text,
            readers,
            turn,
            places,
            in_history,
            demands,
            annotations: RefCell::default(),
            failure: None.into(),
        })
    }

    /// Whether the store surely has all that the query reads.
    pub fn needs_no_history(&self) -> bool {
        let has_gaps = self.readers.all.iter().any(|(_, reader)| !reader.borrow().gaps().is_empty());
        self.in_history.is_empty() && !has_gaps && self.readers.context.store.is_some()
    }

    pub fn answer(
        self,
        tree: &Expr,
        steps: Steps,
        options: &Options,
    ) -> Result<(Answer, Annotations), ApiError> {
        let demands = self.demands.get();
        for _ in 0..MAX_STARTS {
            self.demands.set(demands);
            match (evaluate(self.text, tree, steps, &self, options), self.failure.take()) {
                (Ok(answer), _) => {
                    let mut annotations = self.annotations.take();
                    annotations.add(self.readers.warnings(), Vec::new());
                    return Ok((answer, annotations));
                }
                (Err(_), Some(Failure::StartAgain)) => {}
                (Err(_), Some(Failure::Error(error))) => return Err(error),
                (Err(error), None) => return Err(error.into()),
            }
        }
        Err(ApiError::Unavailable(BatchError::StartAgain.to_string()))
    }

    fn fail(&self, failure: Failure) -> EvalError {
        self.failure.replace(Some(failure));
        EvalError::Source(String::new())
    }

    fn store(&self) -> &Store {
        self.readers.context.store.as_ref().expect("only a store gives a selector a place in it")
    }

    /// Each series with a value or [`STALE`] for each step. They are small beside the store's JSON, which was charged.
    fn rows(&self, query: &str, steps: Steps) -> Result<Vec<(SeriesLabels, Vec<f64>)>, ApiError> {
        let mut rows = Vec::<(SeriesLabels, Vec<f64>)>::new();
        let mut positions = HashMap::default();
        let mut memory = self.readers.context.memory.spare_share(crate::memory::Priority::Low);
        for first in (0..steps.count).step_by(MAX_STEPS) {
            let part = steps.slice(first, MAX_STEPS.min(steps.count - first));
            let part = if steps.count == 1 { Steps::instant(part.start)? } else { part };
            for series in self.ask(query, part)? {
                let position = *positions.entry(series.labels.clone()).or_insert(rows.len());
                if position == rows.len() {
                    let bytes = memory.size() + steps.count * size_of::<f64>();
                    memory.try_resize(bytes).map_err(|_| ApiError::no_memory(memory.limit()))?;
                    rows.push((series.labels, vec![STALE; steps.count]));
                }
                for (time, value) in series.samples {
                    let step = ((time - steps.start) as f64 / steps.interval.max(1) as f64).round();
                    let step = if steps.count == 1 { 0.0 } else { step };
                    if let Some(cell) = rows[position].1.get_mut(step as usize).filter(|_| step >= 0.0) {
                        *cell = value;
                    }
                }
            }
        }
        Ok(rows)
    }

    fn ask(&self, query: &str, steps: Steps) -> Result<Vec<crate::promql::ResultSeries>, ApiError> {
        let stored =
            self.turn.wait_for(self.store().evaluate(&self.readers.context.request, query, steps))?;
        let series = stored.series();
        self.annotations.borrow_mut().add(stored.warnings, stored.infos);
        series
    }

    /// The samples of a range vector have no stale markers, and need none. For an instant vector the store must look back.
    fn samples_in_store(
        &self,
        matchers: &[Matcher],
        windows: Windows,
    ) -> Result<Vec<StoredSamples>, ApiError> {
        let selector = selector_text("", matchers);
        let last_end = windows.end(windows.count - 1);
        if !windows.needs_only_last {
            let query = format!("{selector}[{}ms]", last_end - windows.first_end + windows.length);
            let all = self.ask(&query, Steps::instant(last_end)?)?;
            return Ok(all
                .into_iter()
                .map(|series| (series.labels, series.samples.into_iter().unzip()))
                .collect());
        }
        let steps = Steps::range(windows.first_end, last_end, windows.interval.max(1))?;
        if !windows.needs_only_time {
            let rows = self.rows(&selector, steps)?.into_iter();
            return Ok(rows.map(|(labels, row)| (labels, (steps.times().collect(), row))).collect());
        }
        let at_own_times = |row: Vec<f64>| {
            let time_of = |(end, seconds): (i64, f64)| {
                (if is_stale(seconds) { end } else { (seconds * 1000.0).round() as i64 }, seconds)
            };
            let mut samples = Vec::from_iter(steps.times().zip(row).map(time_of));
            samples.dedup_by(|later, earlier| later.0 <= earlier.0);
            samples.into_iter().unzip()
        };
        let rows = self.rows(&format!("timestamp({selector})"), steps)?.into_iter();
        Ok(rows.map(|(labels, row)| (labels, at_own_times(row))).collect())
    }
}

/// A series with its times and its values.
type StoredSamples = (SeriesLabels, (Vec<i64>, Vec<f64>));

impl Source for JoinedSource<'_> {
    fn select(
        &self,
        matchers: &[Matcher],
        windows: Windows,
        take: &mut dyn FnMut(Batch) -> Result<(), EvalError>,
    ) -> Result<(), EvalError> {
        let place = &self.places[matchers];
        for (job, reader) in place.histories.iter().map(|&position| &self.readers.all[position]) {
            let mut demands = self.demands.get();
            let outcome =
                reader.borrow_mut().select_batches(matchers, windows, &job.stored.labels, &mut demands, take);
            self.demands.set(demands);
            outcome.map_err(|error| match error {
                BatchError::Evaluation(error) => error,
                BatchError::StartAgain => self.fail(Failure::StartAgain),
                BatchError::TooManySamples => self.fail(Failure::Error(ApiError::Heavy)),
                BatchError::Query(error) => self.fail(Failure::Error(error.into())),
                BatchError::Lacking(cause) => self
                    .fail(Failure::Error(ApiError::Unavailable(format!("in job {}, {cause}", job.name())))),
            })?;
        }
        for matchers in &place.in_store {
            match self.samples_in_store(matchers, windows) {
                Ok(all) => {
                    for (labels, (times, values)) in all {
                        take(Batch { times: &times, labels: &[labels], values: &values })?;
                    }
                }
                // The store may be what has failed, and then history is needed most.
                Err(ApiError::StoreIsDown(cause)) if place.store_had_none => {
                    self.annotations.borrow_mut().add_store_is_down(&cause)
                }
                Err(error) => return Err(self.fail(Failure::Error(error))),
            }
        }
        Ok(())
    }

    fn evaluate(&self, expr: &Expr, steps: Steps, sink: Sink) -> Option<Result<(), EvalError>> {
        let reads_history = self.in_history.iter().any(|span| expr.span.contains(&span.start));
        if reads_history || expr.selectors().next().is_none() || depends_on_query_range(expr) {
            return None;
        }
        let rows =
            self.rows(&self.text[expr.span.clone()], steps).map_err(|error| self.fail(Failure::Error(error)));
        Some(rows.and_then(|rows| rows.into_iter().try_for_each(|(labels, mut row)| sink(labels, &mut row))))
    }
}
