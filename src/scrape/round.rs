//! One round of a scrape loop: a fetch of each target, and the commit of those that were read.

use std::sync::Arc;
use std::time::SystemTime;

use tokio::task::{JoinSet, block_in_place};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::fetch::{FetchContext, FetchError, Fetcher};
use super::outcome::{Summary, TargetOutcome};
use super::response::Outcome;
use super::spec::JobSpec;
use super::status::{Coverage, RoundRecord};
use crate::engine::{self, Engine, StagedScrape, TargetLabels, Time};
use crate::history::{Recorder, ScrapedTarget};
use crate::sync::lock;

/// If the bodies and the engine's state add up to no more, a commit is too short to need `block_in_place`.
const SMALL_COMMIT_BYTES: u64 = 256 << 10;

/// A clone shares its fetches. Dropping the last round that has a fetch abandons it.
#[derive(Clone)]
pub(super) struct Round {
    context: Arc<FetchContext>,
    engine_round: engine::Round,
    pub started: Instant,
    pub started_at: SystemTime,
    fetchers: Arc<[Arc<Fetcher>]>,
    /// One for each fetcher.
    fetches: Vec<Fetch>,
    /// How many of them are running.
    running: usize,
}

#[derive(Clone)]
enum Fetch {
    Running(Arc<RunningFetch>),
    Read(Arc<StagedScrape>),
    Failed(FetchError),
}

struct RunningFetch {
    started: Instant,
    cancel: Arc<CancellationToken>,
}

impl Drop for RunningFetch {
    fn drop(&mut self) {
        self.cancel.cancel();
    }
}

/// What the task of a fetch returns.
pub(super) struct EndedFetch {
    /// Its place among the targets.
    at: usize,
    /// Tells it from other fetches of that target.
    cancel: Arc<CancellationToken>,
    result: Fetch,
}

impl Round {
    /// Fetches each target in `tasks`, but for those that `previous` is still fetching.
    pub fn start(
        context: FetchContext,
        engine: &mut Engine,
        fetchers: &Arc<[Arc<Fetcher>]>,
        previous: Option<&Round>,
        tasks: &mut JoinSet<EndedFetch>,
    ) -> Round {
        let now = Time::now();
        let mut round = Round {
            context: Arc::new(context),
            engine_round: engine.start_round(now),
            started: Instant::now(),
            started_at: now.wall,
            fetchers: fetchers.clone(),
            fetches: Vec::new(),
            running: fetchers.len(),
        };
        let previous = previous.filter(|previous| {
            previous.is_of(fetchers) && previous.engine_round.has_the_rules_of(&round.engine_round)
        });
        let fetch = |at: usize| match previous.map(|previous| &previous.fetches[at]) {
            Some(shared @ Fetch::Running(_)) => {
                round.engine_round.expect(&fetchers[at].labelled.target.address());
                shared.clone()
            }
            _ => round.spawn(at, tasks),
        };
        round.fetches = (0..fetchers.len()).map(fetch).collect();
        round
    }

    fn spawn(&self, at: usize, tasks: &mut JoinSet<EndedFetch>) -> Fetch {
        let fetcher = self.fetchers[at].clone();
        let context = self.context.clone();
        let reader = self.engine_round.reader(&fetcher.labelled.target.address(), &fetcher.labelled.labels);
        let cancel = Arc::new(CancellationToken::new());
        let running = RunningFetch { started: self.started, cancel: cancel.clone() };
        tasks.spawn(async move {
            let result = {
                let mut fetch = std::pin::pin!(fetcher.fetch(&context, reader, &cancel));
                match tokio::time::timeout(context.spec.timeout, &mut fetch).await {
                    Ok(result) => result,
                    Err(_) => {
                        cancel.cancel();
                        fetch.await
                    }
                }
            };
            let result = result.map_or_else(Fetch::Failed, |staged| Fetch::Read(Arc::new(staged)));
            EndedFetch { at, cancel, result }
        });
        Fetch::Running(Arc::new(running))
    }

    pub fn spec(&self) -> &Arc<JobSpec> {
        &self.context.spec
    }

    /// Whether it reads these targets, under the same config.
    pub fn is_of(&self, fetchers: &Arc<[Arc<Fetcher>]>) -> bool {
        Arc::ptr_eq(&self.fetchers, fetchers)
    }

    pub fn is_fetching(&self) -> bool {
        self.running > 0
    }

    /// Takes the result, if it is of one of this round's fetches. Returns whether it was.
    pub fn note(&mut self, ended: &EndedFetch) -> bool {
        let is_ours = matches!(
            self.fetches.get(ended.at),
            Some(Fetch::Running(running)) if Arc::ptr_eq(&running.cancel, &ended.cancel)
        );
        if is_ours {
            self.fetches[ended.at] = ended.result.clone();
            self.running -= 1;
        }
        is_ours
    }

    /// Cancels the running fetches that no other round has. Each then ends soon.
    pub fn cancel_own_fetches(&self) {
        for fetch in &self.fetches {
            if let Fetch::Running(running) = fetch
                && Arc::strong_count(running) == 1
            {
                running.cancel.cancel();
            }
        }
    }

    /// How many fetches are cancelled, and have not ended yet.
    pub fn ending_fetches(&self) -> usize {
        let is_ending =
            |fetch: &&Fetch| matches!(fetch, Fetch::Running(running) if running.cancel.is_cancelled());
        self.fetches.iter().filter(is_ending).count()
    }

    pub fn mark_hasty(&mut self) {
        self.engine_round.mark_hasty();
    }

    /// Applies the fetches that were read whole. The other targets count as down.
    pub fn commit(mut self, engine: &mut Engine, coverage: Coverage) -> (Outcome, RoundRecord) {
        let summary = self.summary();
        let protected = lock(&self.context.job.process.protected).clone();
        self.engine_round.inform_budget(summary.own_series_count(), protected);
        let read = |fetch| if let Fetch::Read(staged) = fetch { Some(staged) } else { None };
        let staged: Vec<_> = self.fetches.into_iter().filter_map(read).collect();
        let body_bytes: u64 = staged.iter().map(|scrape| scrape.report().bytes).sum();
        let is_small = body_bytes + engine.held_bytes() as u64 <= SMALL_COMMIT_BYTES;
        let commit = || engine.commit(self.engine_round, staged, Time::now());
        let snapshot = if is_small { commit() } else { block_in_place(commit) };
        let record = summary.record(snapshot.report().clone(), coverage);
        (summary.outcome(snapshot), record)
    }

    /// Ends it with no effect on any total or `top`.
    pub fn discard(self, engine: &mut Engine) {
        drop(self.fetches);
        block_in_place(|| engine.discard(&self.engine_round, Time::now()));
    }

    pub fn record_history(&self, recorder: &mut Recorder) {
        let spec = &self.context.spec;
        // A round that began before history was turned on has made no raw copies.
        let history = if spec.history.is_some() { self.context.job.history.load_full() } else { None };
        let Some(history) = history else {
            return recorder.free_memory();
        };
        let targets = self.fetchers.iter().zip(&self.fetches).map(|(fetcher, fetch)| {
            let target = &fetcher.labelled.target;
            let mut labels = target.labels.clone();
            labels.set("job", target.job.clone());
            labels.set("instance", target.instance.clone());
            let scrape = if let Fetch::Read(staged) = fetch { Some(&**staged) } else { None };
            let labels =
                TargetLabels { labels, honor_labels: spec.config.honor_labels, ..TargetLabels::default() };
            ScrapedTarget { labels, scrape }
        });
        let started = Time { wall: self.started_at, monotonic: self.started.into_std() };
        recorder.record(&history, started, &targets.collect::<Vec<_>>());
    }

    fn summary(&self) -> Summary {
        let outcome = |(fetcher, fetch): (&Arc<Fetcher>, &Fetch)| TargetOutcome {
            fetcher: fetcher.clone(),
            result: match fetch {
                Fetch::Read(staged) => Ok(staged.report()),
                Fetch::Failed(error) => Err(error.clone()),
                Fetch::Running(running) => {
                    Err(FetchError::timed_out(running.started, "waiting for the fetch in flight"))
                }
            },
        };
        Summary {
            spec: self.context.spec.clone(),
            memory: self.context.job.response_memory.clone(),
            started: self.started,
            started_at: self.started_at,
            targets: self.fetchers.iter().zip(&self.fetches).map(outcome).collect(),
        }
    }
}
