//! What is known of one job when a query comes: its metrics, its rules over time, and a judge for each of those.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use foldhash::HashSet;
use self_cell::self_cell;
use tokio_util::sync::CancellationToken;
use tracing::debug;

use super::outline::Outline;
use super::refresh::{Freshness, Refreshed};
use super::survey::{StoredJob, Surveyed};
use super::threads::run_blocking;
use crate::discovery::{SharedLabels, Sharing};
use crate::history::{History, RuleFileName, RuleLog, RulePeriod, StoreLabels, TimeRange, Timestamp};
use crate::memory::MemoryLimit;
use crate::promql::Matcher;
use crate::query_check::{self, JOB, Judge, KnownQueries, Sample};
use crate::rules::Fold;
use crate::scrape::{Job, JobSpec};
use crate::sync::lock;

/// How long queries wait for the disk or the targets to tell of a job.
const PATIENCE: Duration = Duration::from_secs(5);
/// The rules are listed again after this.
const MAX_AGE: Duration = Duration::from_secs(1);
/// So much of history is read for the first outline. It is always on disk.
const FIRST_OUTLINE: Duration = Duration::from_hours(1);
/// Without history, the targets are fetched for the outline this often while queries come.
const FETCH_INTERVAL: Duration = Duration::from_hours(1);
const FETCH_RETRY: Duration = Duration::from_mins(1);
const MAX_JUDGES: usize = 32;

/// All that does not depend on the store.
#[derive(Clone)]
pub struct Facts {
    pub spec: Arc<JobSpec>,
    pub outline: Arc<Outline>,
    /// For all time.
    periods: Vec<RulePeriod>,
    /// All since the process started. They stand in where no record tells the folds of a time.
    folds: Arc<[Fold]>,
    /// The last round that the outline has.
    read_until: Option<Timestamp>,
    seen_chunks: Arc<Mutex<HashSet<u64>>>,
    next_fetch: Option<Instant>,
    /// They hold for this spec and this outline.
    judges: Arc<Mutex<HashMap<JudgeKey, Arc<JobJudge>>>>,
    /// Held while a judge is made. A dashboard's queries come together, and each would load the same rules.
    making_judge: Arc<Mutex<()>>,
}

#[derive(PartialEq, Eq, Hash)]
struct JudgeKey {
    rules: Option<RuleFileName>,
    since: Timestamp,
    labels: StoreLabels,
}

pub struct Judged {
    pub job: [query_check::Job; 1],
    pub sample: Option<Sample>,
}

self_cell!(
    /// A judge, with what it judges by.
    pub struct JobJudge {
        owner: Judged,
        #[not_covariant]
        dependent: Judge,
    }
);

impl Facts {
    pub async fn of(job: &Arc<Job>, known: &Refreshed<Facts>) -> Arc<Facts> {
        let spec = job.spec();
        let folds = job.folds();
        let last_round = job.history().map(|history| history.range().map(|range| range.end));
        let freshness = |facts: &Facts, age| match last_round {
            _ if !Arc::ptr_eq(&facts.spec, &spec) || facts.folds != folds => Freshness::Outdated,
            Some(last) if last.is_none() || last != facts.read_until || age > MAX_AGE => Freshness::Outdated,
            None if facts.next_fetch <= Some(Instant::now()) => Freshness::Aging,
            _ => Freshness::Fresh,
        };
        let load = |earlier: Option<Arc<Facts>>| {
            let job = job.clone();
            let mut facts = earlier.map_or_else(|| Facts::none(job.spec()), Arc::unwrap_or_clone);
            async move {
                let unchanged = facts.clone();
                let update = move || {
                    facts.update(&job);
                    Ok(facts)
                };
                run_blocking(update).await.unwrap_or(unchanged)
            }
        };
        known.get(PATIENCE, freshness, load).await.unwrap_or_else(|| Facts::none(spec).into())
    }

    fn none(spec: Arc<JobSpec>) -> Facts {
        Facts {
            spec,
            outline: Arc::default(),
            periods: Vec::new(),
            folds: Arc::default(),
            read_until: None,
            seen_chunks: Arc::default(),
            next_fetch: None,
            judges: Arc::default(),
            making_judge: Arc::default(),
        }
    }

    fn update(&mut self, job: &Job) {
        let spec = job.spec();
        let mut outline = None;
        let outcome = match job.history() {
            Some(history) => self.read_history(&history, &mut outline),
            None if Arc::ptr_eq(&spec, &self.spec) && self.next_fetch > Some(Instant::now()) => Ok(()),
            None => {
                let outcome =
                    outline.insert((*self.outline).clone()).fetch(&spec, &job.discovery().current().targets);
                self.next_fetch =
                    Some(Instant::now() + if outcome.is_ok() { FETCH_INTERVAL } else { FETCH_RETRY });
                outcome
            }
        };
        if let Err(error) = outcome {
            debug!(job = spec.name, "the query API cannot tell which metrics the job has: {error:#}");
        }
        outline.take_if(|outline| *outline == *self.outline);
        let former_folds = std::mem::replace(&mut self.folds, job.folds());
        if outline.is_some() || !Arc::ptr_eq(&spec, &self.spec) || former_folds != self.folds {
            self.judges = Arc::default();
        }
        self.outline = outline.map_or_else(|| self.outline.clone(), Arc::new);
        self.periods = job.rule_log().and_then(|log| log.periods(TimeRange::ALL).ok()).unwrap_or_default();
        self.spec = spec;
    }

    /// `outline` stays `None` if there is no new round.
    fn read_history(&mut self, history: &History, outline: &mut Option<Outline>) -> anyhow::Result<()> {
        history.list()?;
        let last_round = || history.range().map(|range| range.end);
        if self.read_until.is_some() && self.read_until == last_round() {
            return Ok(());
        }
        let mut reader = history.reader(CancellationToken::new());
        let Some(end) = last_round() else { return Ok(()) };
        // A round of another target or replica may have begun before the last one that was read.
        let start = self.read_until.map_or(TimeRange::ALL.start, |time| time - Duration::from_mins(1));
        let range = TimeRange { start: start.min(end).max(end - FIRST_OUTLINE), end };
        let outline = outline.insert((*self.outline).clone());
        outline.read_history(
            &mut reader,
            range,
            &mut lock(&self.seen_chunks),
            self.spec.config.honor_labels,
        )?;
        self.read_until = Some(end);
        Ok(())
    }

    pub fn for_survey(&self) -> Surveyed {
        Surveyed { name: self.spec.name.clone(), outline: self.outline.clone() }
    }
}

/// One job, as one query sees it.
pub struct JobView {
    pub facts: Arc<Facts>,
    pub stored: Arc<StoredJob>,
    pub history: Option<Arc<History>>,
    pub rule_log: Option<Arc<RuleLog>>,
    /// When the present config was loaded.
    pub loaded: Timestamp,
    pub memory: MemoryLimit,
}

/// What made the series that the store has of some time.
#[derive(Clone, Copy, PartialEq)]
pub enum Rules {
    /// The store did not scrape promprune yet.
    None,
    Unknown,
    Recorded(RuleFileName),
    Present,
}

impl JobView {
    pub fn name(&self) -> &str {
        &self.facts.spec.name
    }

    /// The rules from each time on. The first time is the start of all time.
    pub fn rules_over_time(&self) -> Vec<(Timestamp, Rules)> {
        let recorded = self.facts.periods.iter().filter(|_| self.history.is_some());
        let mut all = Vec::from_iter(
            recorded.map(|period| (period.range.start, period.rules.map_or(Rules::Unknown, Rules::Recorded))),
        );
        if all.len() < 2 {
            all = vec![(TimeRange::ALL.start, Rules::Unknown), (self.loaded, Rules::Present)];
        }
        let since = self.stored.raw_until().unwrap_or(all[1].0);
        if since > TimeRange::ALL.start {
            all.drain(..all.partition_point(|(start, _)| *start <= since) - 1);
            all[0].0 = since;
            all.insert(0, (TimeRange::ALL.start, Rules::None));
        }
        all
    }

    /// Whether matchers on `job` let some of this job's series through.
    pub fn may_be_asked_for<'a>(&self, matchers: impl Iterator<Item = &'a Matcher> + Clone) -> bool {
        let on_job = matchers.filter(|matcher| matcher.label() == JOB);
        let jobs = &self.stored.jobs;
        jobs.is_empty() || jobs.iter().any(|job| on_job.clone().all(|matcher| matcher.matches(job)))
    }

    /// Rules that have no record are taken to be the present ones. It may wait for the disk.
    pub fn judge(&self, rules: Rules, since: Timestamp) -> anyhow::Result<Arc<JobJudge>> {
        let recorded = if let Rules::Recorded(name) = rules { Some(name) } else { None };
        let key = JudgeKey { rules: recorded, since, labels: self.stored.labels.clone() };
        let known = || lock(&self.facts.judges).get(&key).cloned();
        if let Some(judge) = known() {
            return Ok(judge);
        }
        let _turn = lock(&self.facts.making_judge);
        if let Some(judge) = known() {
            return Ok(judge);
        }
        let spec = &self.facts.spec;
        let text = recorded.zip(self.rule_log.as_ref()).map(|(name, log)| log.text(name)).transpose()?;
        let mut job = match text {
            Some(text) => query_check::Job::of_spec_or_record(spec, &text, &self.memory)?,
            None => query_check::Job { folds: self.facts.folds.to_vec(), ..query_check::Job::of_spec(spec) },
        };
        self.add_store_labels(&mut job);
        let judged = Judged { job: [job], sample: self.facts.outline.to_sample() };
        let judge = Arc::new(JobJudge::new(judged, |judged| {
            Judge::new(&judged.job, judged.sample.as_ref(), &KnownQueries::default(), since.into())
        }));
        let mut judges = lock(&self.facts.judges);
        if judges.len() >= MAX_JUDGES {
            judges.clear();
        }
        judges.insert(key, judge.clone());
        Ok(judge)
    }

    /// The store adds its labels after the rules, so every series keeps them.
    fn add_store_labels(&self, job: &mut query_check::Job) {
        let labels = job.target_labels.get_or_insert_default();
        labels.extend(self.facts.outline.target_labels());
        let added = self.stored.labels.all_added().flat_map(|added| added.iter()).map(|(label, _)| label);
        // Where the store adds a label that the series have too, its own value is the one that queries see.
        for fold in &mut job.folds {
            if let Fold::Values(fold) = fold {
                fold.within.retain(|label, _| {
                    self.stored.labels.all_added().all(|added| added.get(label).is_empty())
                });
            }
        }
        let is_scraped = |label: &str| self.facts.outline.has_label(label);
        for label in added.filter(|label| *label != JOB && !is_scraped(label)) {
            labels.insert(label.to_owned());
            match &mut job.shared_labels {
                SharedLabels::Listed(names) => drop(names.insert(label.to_owned())),
                SharedLabels::Inferred(labels) => drop(labels.insert(label.to_owned(), Sharing::Shared)),
            }
        }
        if !self.stored.jobs.iter().eq(job.name.iter()) {
            job.name = None;
        }
    }
}
