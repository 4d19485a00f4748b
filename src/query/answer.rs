//! Answers `query` and `query_range`: cuts the steps into runs with one route each, and joins their answers.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;

use super::api::{Context, Outcome};
use super::error::ApiError;
use super::reply::{Annotations, Data, Reply};
use super::route::{Difference, InStore, Route, Source, route};
use super::source::{JoinedSource, Readers, forces_history};
use super::threads::{Turn, run_blocking, take_turns};
use super::verdict::{Question, Verdicts, reads_known_metric};
use crate::history::{Demands, TimeRange, Timestamp};
use crate::model::format_duration;
use crate::promql::ast::Expr;
use crate::promql::{
    Options, ResultSeries, Steps, Value, check_is_supported, depends_on_query_range, is_metric_name,
    line_and_column, parse, times_read,
};
use crate::query_check::needs::Need;

/// A rule evaluator asks for a time that is at most this long ago.
const PRESENT: Duration = Duration::from_mins(10);
/// A longer window of a merged series hardly feels a hand-over, and would cost history more.
const SHORT_WINDOW: Duration = Duration::from_mins(5);
/// In a query that cannot be parsed, so many words are looked at.
const MAX_WORDS: usize = 100;

struct Plan {
    /// `None` if it cannot be parsed. It then has one run.
    tree: Option<Expr>,
    runs: Vec<Run>,
    /// The positions of the jobs whose history is read.
    jobs: BTreeSet<usize>,
    /// History could answer, if it reached back far enough.
    has_history: bool,
    is_for_present: bool,
    infos: Vec<String>,
}

/// Successive steps.
struct Run {
    steps: Steps,
    route: Route,
}

pub async fn answer(context: Arc<Context>) -> Result<Outcome, ApiError> {
    let limit = context.request.limit()?;
    let planner = context.clone();
    let plan = Arc::new(run_blocking(move || Plan::new(&planner)).await?);
    if let ([Run { route: route @ (Route::Stored | Route::Rewritten(_)), .. }], []) =
        (&plan.runs[..], &plan.infos[..])
    {
        let response = context.store()?.forward(&context.request, text_for_store(route)).await?;
        return Ok(Outcome::Forwarded(Source::of(route, false), response));
    }
    let parts = try_join_all((0..plan.runs.len()).map(|run| answer_run(&context, &plan, run))).await?;
    let mut reply = run_blocking(move || join(parts)).await?;
    reply.annotations.add(Vec::new(), plan.infos.clone());
    reply.truncate(limit);
    Ok(Outcome::Reply(reply))
}

impl Plan {
    fn new(context: &Context) -> Result<Plan, ApiError> {
        let request = &context.request;
        let steps = request.steps()?;
        let text = request.get("query").unwrap_or_default();
        let is_for_present = Timestamp(steps.end) >= request.now - PRESENT;
        let plan = |tree, route| Plan {
            tree,
            runs: vec![Run { steps, route }],
            jobs: (0..context.jobs.len()).collect(),
            has_history: false,
            is_for_present,
            infos: Vec::new(),
        };
        let tree = match parse(text) {
            Ok(tree) => tree,
            Err(_) if context.store.is_some() => {
                return Ok(plan(None, route_of_unparsed(text, steps, context)));
            }
            Err(mistake) => {
                let place = line_and_column(text, mistake.offset);
                return Err(ApiError::invalid("query", format!("{place}: parse error: {}", mistake.message)));
            }
        };
        let Some(range) = range_read(&tree, steps) else {
            let route = if context.store.is_some() { Route::Stored } else { Route::History };
            return Ok(Plan { jobs: BTreeSet::new(), ..plan(Some(tree), route) });
        };
        if context.store.is_none()
            || tree.selectors().any(|selector| forces_history(&selector.matchers_with_name()))
        {
            context.check_has_history()?;
            return Ok(plan(Some(tree), Route::History));
        }

        let mut verdicts = Verdicts::unaffected();
        verdicts.add(
            &Question { text, tree: &tree, need: Need::everything(), range, may_be_rewritten: true },
            context,
        );
        let has_history =
            verdicts.history_can_answer && tree.nodes().all(|node| check_is_supported(node).is_ok());
        let history_start = if has_history { context.history_start(&verdicts.jobs) } else { None };
        let route_of = |window: TimeRange| {
            route(verdicts.timeline.during(window), history_start.is_some_and(|start| start <= window.start))
        };
        let runs = if verdicts.jobs.is_empty() || depends_on_query_range(&tree) {
            vec![Run { steps, route: route_of(range) }]
        } else {
            let first = range_read(&tree, steps.slice(0, 1)).unwrap_or(range);
            runs(steps, |step| {
                let shift = Duration::from_millis((steps.time(step) - steps.start) as u64);
                route_of(TimeRange { start: first.start + shift, end: first.end + shift })
            })
        };
        let mut plan = Plan {
            tree: Some(tree),
            runs,
            jobs: verdicts.jobs,
            has_history,
            is_for_present,
            infos: verdicts.infos,
        };
        plan.check_present(context, range, history_start)?;
        if steps.is_instant() && is_for_present && range.end.since(range.start) <= SHORT_WINDOW {
            plan.prefer_history_while_the_store_changes_over(range, context);
            plan.prefer_history_for_merged_windows(text, range, context);
        }
        Ok(plan)
    }

    /// Between its last scrape of the brokers and its first of promprune, the store's empty answer would resolve an alert.
    fn prefer_history_while_the_store_changes_over(&mut self, range: TimeRange, context: &Context) {
        let Some(tree) = &self.tree else { return };
        let is_changing_over = |&job: &usize| {
            let job = &context.jobs[job];
            job.stored.is_changing_over(context.request.now) && reads_known_metric(job, tree)
        };
        let jobs = BTreeSet::from_iter((0..context.jobs.len()).filter(is_changing_over));
        self.take_from_history(&jobs, range, context);
    }

    /// For a query of one step, if these jobs have its window.
    fn take_from_history(&mut self, jobs: &BTreeSet<usize>, range: TimeRange, context: &Context) {
        if jobs.is_empty() || !self.has_history {
            return;
        }
        let jobs = jobs | &self.jobs;
        if context.history_start(&jobs).is_some_and(|start| start <= range.start) {
            self.jobs = jobs;
            self.runs[0].route = Route::History;
        }
    }

    /// The store lacks merged counters while a replica takes over from one that was killed. That can empty a short
    /// window, and so resolve an alert. History has those rounds, or else fails.
    fn prefer_history_for_merged_windows(&mut self, text: &str, range: TimeRange, context: &Context) {
        let (Some(tree), [run]) = (&self.tree, &self.runs[..]) else { return };
        if !self.has_history || !matches!(run.route, Route::Stored | Route::Rewritten(_)) {
            return;
        }
        let mut verdicts = Verdicts::unaffected();
        for selector in tree.selectors().filter(|selector| selector.range.is_some()) {
            if Question::about_selector(text, selector, range, |alone| verdicts.add(alone, context)).is_none()
            {
                return;
            }
        }
        if verdicts.history_can_answer {
            self.take_from_history(&verdicts.jobs, range, context);
        }
    }

    /// A rule evaluator does not read warnings. So it must not get the store's answer where it usually gets history's.
    fn check_present(
        &mut self,
        context: &Context,
        range: TimeRange,
        history_start: Option<Timestamp>,
    ) -> Result<(), ApiError> {
        let Some(Run { steps, route: Route::Inexact(difference) }) = self.runs.last() else { return Ok(()) };
        if !self.is_for_present || !self.has_history {
            return Ok(());
        }
        let Some(start) = history_start else {
            return Err(ApiError::Unavailable(format!(
                "history has recorded no scrape yet. The store cannot answer: {}",
                difference.reason
            )));
        };
        let reach = context.request.now.since(range.start);
        let retentions = self.jobs.iter().filter_map(|&job| context.jobs[job].facts.spec.history);
        let will_never_fit = retentions.map(|history| history.retention).any(|retention| retention < reach);
        if !steps.is_instant() || (will_never_fit && !difference.is_total) {
            return Ok(());
        }
        let reach = format_duration(Duration::from_secs(reach.as_secs()));
        Err(ApiError::Unavailable(format!(
            "the query looks back {reach}, and history starts at {start}. The store cannot answer: {}",
            difference.reason
        )))
    }
}

fn range_read(tree: &Expr, steps: Steps) -> Option<TimeRange> {
    times_read(tree, steps)
        .map(|times| TimeRange { start: Timestamp(*times.start()), end: Timestamp(*times.end()) })
}

fn runs(steps: Steps, route_of: impl Fn(usize) -> Route) -> Vec<Run> {
    let routes = Vec::from_iter((0..steps.count).map(route_of));
    let mut first = 0;
    let run = |alike: &[Route]| {
        first += alike.len();
        let steps =
            if alike.len() == steps.count { steps } else { steps.slice(first - alike.len(), alike.len()) };
        Run { steps, route: alike[0].clone() }
    };
    routes.chunk_by(|a, b| a == b).map(run).collect()
}

/// Such as MetricsQL. Each word is judged as if the query showed that metric as it is.
fn route_of_unparsed(text: &str, steps: Steps, context: &Context) -> Route {
    let words = text
        .split(|c: char| !c.is_ascii_alphanumeric() && c != '_' && c != ':')
        .filter(|word| is_metric_name(word));
    let range = TimeRange { start: Timestamp(steps.start), end: Timestamp(steps.end) };
    let is_ours = |word: &&str| {
        context
            .jobs
            .iter()
            .any(|job| job.facts.outline.metrics.is_empty() || job.facts.outline.metrics.contains_key(*word))
    };
    for text in BTreeSet::from_iter(words.filter(is_ours)).into_iter().take(MAX_WORDS) {
        let Ok(tree) = parse(text) else { continue };
        let mut verdicts = Verdicts::unaffected();
        verdicts.add(
            &Question { text, tree: &tree, need: Need::everything(), range, may_be_rewritten: false },
            context,
        );
        if let InStore::Differs(Difference { reason, .. }) = verdicts.timeline.during(range) {
            let reason = format!("the query is not PromQL that history can evaluate, and {reason}").into();
            return Route::Inexact(Difference { closest: None, reason, is_total: false });
        }
    }
    Route::Stored
}

fn text_for_store(route: &Route) -> Option<&str> {
    match route {
        Route::Rewritten(query) | Route::Inexact(Difference { closest: Some(query), .. }) => Some(query),
        _ => None,
    }
}

async fn answer_run(context: &Arc<Context>, plan: &Arc<Plan>, position: usize) -> Result<Reply, ApiError> {
    let Run { steps, route } = &plan.runs[position];
    let mut source = Source::of(route, plan.has_history);
    if *route == Route::History {
        let context = context.clone();
        let plan = plan.clone();
        let steps = *steps;
        if let Some(reply) = take_turns(move |turn| evaluate(&context, &plan, steps, turn)).await? {
            return Ok(reply);
        }
        source = Source::Stored;
    }
    let text = text_for_store(route).or(context.request.get("query")).unwrap_or_default();
    let mut reply =
        Reply::of_stored(source, context.store()?.evaluate(&context.request, text, *steps).await?);
    if let Route::Inexact(Difference { reason, .. }) = route {
        let until = match plan.runs.get(position + 1) {
            Some(next) => format!("before {}, ", Timestamp(next.steps.start)),
            None => String::new(),
        };
        let lacking = if plan.has_history { "history does not reach back far enough, and " } else { "" };
        reply
            .annotations
            .add(vec![format!("{until}this is not the raw answer: {lacking}{reason}")], Vec::new());
    }
    Ok(reply)
}

/// `None` if history has none of the query's series.
fn evaluate(context: &Context, plan: &Plan, steps: Steps, turn: &Turn) -> Result<Option<Reply>, ApiError> {
    let request = &context.request;
    let tree = plan.tree.as_ref().expect("only a parsed query goes to history");
    let mut options =
        Options { memory: context.memory.clone(), cancellation: turn.stop.clone(), ..Options::default() };
    options.lookback = request.duration("lookback_delta")?.unwrap_or(options.lookback);
    let last_step = Timestamp(steps.time(steps.count - 1));
    let is_last_run = plan.runs.last().is_some_and(|run| run.steps == steps);
    let round_from = match steps.is_instant() {
        true => TimeRange::ALL.start,
        false if plan.is_for_present && is_last_run => last_step.min(request.now),
        false => TimeRange::ALL.end,
    };
    let demands = Demands { round_from, whole_window: steps.is_instant(), samples: turn.max_samples };
    let range =
        range_read(tree, steps).map(|range| TimeRange { start: range.start - options.lookback, ..range });
    let readers = Readers::open(context, &plan.jobs, turn)?;
    let text = request.get("query").unwrap_or_default();
    let source = JoinedSource::new(text, tree, range.unwrap_or(TimeRange::ALL), &readers, demands, turn)?;
    if source.needs_no_history() {
        return Ok(None);
    }
    let mut reply = Reply::empty(Source::History, Data::Texts(Vec::new()));
    match &context.survey_error {
        // The labels would change once the store answers, and with them every alert.
        Some(error) if steps.is_instant() => return Err(error.clone()),
        Some(error) => reply
            .annotations
            .add(vec![format!("the series lack the labels that the store adds: {error}")], Vec::new()),
        None => {}
    }
    let (answer, Annotations { warnings, infos }) = source.answer(tree, steps, &options)?;
    reply.annotations.add(answer.warnings, answer.infos);
    reply.annotations.add(warnings, infos);
    Ok(Some(Reply { data: Data::Value(answer.value), memory: vec![answer.memory], ..reply }))
}

/// The parts are in the order of time.
fn join(mut parts: Vec<Reply>) -> Result<Reply, ApiError> {
    if parts.len() == 1 {
        return Ok(parts.remove(0));
    }
    let mut joined = Reply::empty(parts[0].source, Data::Texts(Vec::new()));
    let mut by_labels = BTreeMap::<_, Vec<_>>::new();
    for part in parts {
        joined.source = joined.source.with(part.source);
        joined.annotations.add(part.annotations.warnings, part.annotations.infos);
        joined.memory.extend(part.memory);
        for series in part.data.into_series()? {
            let samples = by_labels.entry(series.labels).or_default();
            if samples.is_empty() {
                *samples = series.samples;
            } else {
                samples.extend(series.samples);
            }
        }
    }
    let matrix = by_labels.into_iter().map(|(labels, samples)| ResultSeries { labels, samples }).collect();
    Ok(Reply { data: Data::Value(Value::Matrix(matrix)), ..joined })
}
