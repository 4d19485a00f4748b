//! One round of a scrape loop: its targets fetched in parallel, then committed to the engine.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tokio::task::{JoinSet, block_in_place};
use tokio::time::Instant;
use tokio_util::sync::DropGuard;

use super::context::JobContext;
use super::fetch::{FetchContext, FetchError, Fetcher};
use super::outcome::{Summary, TargetOutcome};
use super::response::Outcome;
use super::spec::JobSpec;
use super::status::{Coverage, RoundRecord};
use crate::engine::{self, Engine, ReadReport, StagedScrape, TargetLabels, Time};
use crate::history::{Recorder, ScrapedTarget};

/// If the bodies and the engine's state add up to no more, a commit is too short to need `block_in_place`.
const SMALL_COMMIT_BYTES: u64 = 256 << 10;

/// Dropping a round abandons its fetches, and applies none of them.
pub(super) struct Round {
    context: Arc<FetchContext>,
    engine_round: engine::Round,
    started: Instant,
    started_at: SystemTime,
    /// In the order of the targets.
    fetches: Vec<Fetch>,
    /// Each task gives the position of its fetch.
    running: JoinSet<(usize, Result<StagedScrape, FetchError>)>,
    /// The positions of the running fetches that are not their target's first, oldest first.
    repeated: Vec<usize>,
    /// What `commit_early` gave, until a fetch starts or ends.
    early_outcome: Option<Outcome>,
    _cancel_on_drop: DropGuard,
}

struct Fetch {
    fetcher: Arc<Fetcher>,
    started: Instant,
    /// `None` while it runs.
    took: Option<Duration>,
    state: FetchState,
}

enum FetchState {
    Running,
    /// `staged` is `None` while the engine has it.
    Read {
        report: ReadReport,
        staged: Option<Box<StagedScrape>>,
    },
    Failed(FetchError),
}

impl FetchState {
    fn read(staged: StagedScrape) -> FetchState {
        FetchState::Read { report: staged.report(), staged: Some(Box::new(staged)) }
    }
}

impl Round {
    /// Starts a fetch of each target. `wanted_by` is the last deadline of the clients that wait now.
    pub fn start(
        job: &Arc<JobContext>,
        spec: &Arc<JobSpec>,
        engine: &mut Engine,
        fetchers: &[Arc<Fetcher>],
        wanted_by: Option<Instant>,
    ) -> Round {
        let (started, now) = (Instant::now(), Time::now());
        let timeout = wanted_by.map_or(spec.timeout, |wanted| spec.timeout.min(wanted - started));
        let context = FetchContext::new(job, spec, timeout);
        let fetch = |fetcher: &Arc<Fetcher>| Fetch {
            fetcher: fetcher.clone(),
            started,
            took: None,
            state: FetchState::Running,
        };
        let mut round = Round {
            _cancel_on_drop: context.cancel.clone().drop_guard(),
            context: Arc::new(context),
            engine_round: engine.start_round(now),
            started,
            started_at: now.wall,
            fetches: fetchers.iter().map(fetch).collect(),
            running: JoinSet::new(),
            repeated: Vec::new(),
            early_outcome: None,
        };
        (0..fetchers.len()).for_each(|at| round.spawn(at));
        round
    }

    fn spawn(&mut self, at: usize) {
        let (fetcher, context) = (self.fetches[at].fetcher.clone(), self.context.clone());
        let reader = self.engine_round.reader(&fetcher.labelled.target.address(), &fetcher.labelled.labels);
        self.running.spawn(async move { (at, fetcher.fetch(&context, reader).await) });
    }

    pub fn started(&self) -> Instant {
        self.started
    }

    /// When the job's `timeout` ends.
    pub fn deadline(&self) -> Instant {
        self.started + self.context.spec.timeout
    }

    pub fn is_fetching(&self) -> bool {
        !self.running.is_empty()
    }

    /// When the youngest running fetch began.
    pub fn fetching_since(&self) -> Instant {
        self.repeated.last().map_or(self.started, |&at| self.fetches[at].started)
    }

    /// Waits for one fetch to end. It is safe to give up waiting.
    pub async fn collect_one(&mut self) {
        let Some(ended) = self.running.join_next().await else { return };
        let (at, result) = match ended.map_err(|error| error.try_into_panic()) {
            Ok(ended) => ended,
            Err(Ok(panic)) => std::panic::resume_unwind(panic),
            // The runtime is stopping, and this task is next.
            Err(Err(_)) => std::future::pending().await,
        };
        let fetch = &mut self.fetches[at];
        fetch.took = Some(fetch.started.elapsed());
        fetch.state = match result {
            Ok(staged) => FetchState::read(staged),
            Err(error) => FetchState::Failed(error),
        };
        self.repeated.retain(|&other| other != at);
        self.early_outcome = None;
    }

    /// For a client that joins a round which a more patient one holds open, and would otherwise get old values.
    /// A target is left as it is if it might not answer again by `needed_by`.
    pub fn fetch_again_if_older_than(&mut self, age: Duration, needed_by: Option<Instant>) {
        let (now, needed_by) = (Instant::now(), needed_by.unwrap_or(self.deadline()).min(self.deadline()));
        for at in 0..self.fetches.len() {
            let fetch = &mut self.fetches[at];
            let Some(took) = fetch.took else { continue };
            if fetch.started + age < now && now + 2 * took + Duration::from_secs(1) < needed_by {
                (fetch.started, fetch.took, fetch.state) = (now, None, FetchState::Running);
                self.spawn(at);
                self.repeated.push(at);
                self.early_outcome = None;
            }
        }
    }

    /// The outcome of the targets that have answered so far. The other fetches go on.
    pub fn commit_early(&mut self, engine: &mut Engine) -> Outcome {
        if let Some(outcome) = &self.early_outcome {
            return outcome.clone();
        }
        let summary = self.summary();
        let (places, mut staged): (Vec<_>, Vec<_>) = self.take_staged().unzip();
        let outcome = summary
            .outcome(|| block_in_place(|| engine.commit_early(&self.engine_round, &mut staged, Time::now())));
        for (at, staged) in places.into_iter().zip(staged) {
            self.fetches[at].state = FetchState::read(staged);
        }
        self.early_outcome.insert(outcome).clone()
    }

    /// Ends the fetches that still run, and applies those that were read whole.
    pub async fn commit(
        mut self,
        engine: &mut Engine,
        recorder: &mut Recorder,
        coverage: Coverage,
    ) -> (Outcome, RoundRecord) {
        self.context.cancel.cancel();
        while self.is_fetching() {
            self.collect_one().await;
        }
        self.early_outcome = None;
        self.record_history(recorder);
        let summary = self.summary();
        let staged: Vec<_> = self.take_staged().map(|(_, staged)| staged).collect();
        let body_bytes: u64 = staged.iter().map(|scrape| scrape.report().bytes).sum();
        let is_small = body_bytes + engine.held_bytes() as u64 <= SMALL_COMMIT_BYTES;
        let commit = || engine.commit(self.engine_round, staged, Time::now());
        let snapshot = if is_small { commit() } else { block_in_place(commit) };
        let record = summary.record(snapshot.report().clone(), coverage);
        (summary.outcome(|| snapshot), record)
    }

    fn record_history(&self, recorder: &mut Recorder) {
        let spec = &self.context.spec;
        // A round that began before history was turned on has not staged the series that rules drop.
        let Some(history) = self.context.job.history.load_full().filter(|_| spec.history.is_some()) else {
            return recorder.close_block();
        };
        let targets = self.fetches.iter().map(|fetch| {
            let target = &fetch.fetcher.labelled.target;
            let mut labels = target.labels.clone();
            labels.set("job", target.job.clone());
            labels.set("instance", target.instance.clone());
            let scrape =
                if let FetchState::Read { staged, .. } = &fetch.state { staged.as_deref() } else { None };
            let labels =
                TargetLabels { labels, honor_labels: spec.config.honor_labels, ..TargetLabels::default() };
            ScrapedTarget { labels, scrape }
        });
        let started = Time { wall: self.started_at, monotonic: self.started.into_std() };
        block_in_place(|| recorder.record(&history, started, &targets.collect::<Vec<_>>()));
    }

    /// Each staged scrape, with the position of its fetch.
    fn take_staged(&mut self) -> impl Iterator<Item = (usize, StagedScrape)> {
        self.fetches.iter_mut().enumerate().filter_map(|(at, fetch)| match &mut fetch.state {
            FetchState::Read { staged, .. } => Some((at, *staged.take()?)),
            _ => None,
        })
    }

    fn summary(&self) -> Summary {
        let outcome = |fetch: &Fetch| TargetOutcome {
            fetcher: fetch.fetcher.clone(),
            result: match &fetch.state {
                FetchState::Read { report, .. } => Ok(*report),
                FetchState::Failed(error) => Err(error.clone()),
                FetchState::Running => {
                    Err(FetchError::timed_out(fetch.started, "waiting for the fetch in flight"))
                }
            },
        };
        Summary {
            spec: self.context.spec.clone(),
            memory: self.context.job.response_memory.clone(),
            started: self.started,
            started_at: self.started_at,
            targets: self.fetches.iter().map(outcome).collect(),
        }
    }
}
