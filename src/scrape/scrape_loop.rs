//! The task that scrapes one scope. It decides when a round starts and ends, and who gets its response.
//!
//! Rounds run one after another, so no older body is ever applied after a newer one. They belong to this
//! task and to no client, so a client that hangs up cancels nothing.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::FutureExt;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::block_in_place;
use tokio::time::{Instant, sleep_until};

use super::clients::{Client, Clients};
use super::context::JobContext;
use super::fetch::Fetcher;
use super::response::{Failure, Outcome, Response};
use super::round::Round;
use super::scope::Scope;
use super::spec::JobSpec;
use super::status::{Coverage, LastRound};
use crate::discovery::{Target, TargetSet, too_many_targets};
use crate::engine::Time;
use crate::engine::{Engine, Options};
use crate::history::Recorder;
use crate::sync::lock;

pub(super) enum Command {
    Scrape(Client),
    /// Free all but the counters. A named target is then not scraped until a client asks, even with `interval`.
    Pause,
    #[cfg(test)]
    Panic,
}

/// An engine, and the spec whose rules it follows.
pub(super) struct LoopState {
    pub spec: Arc<JobSpec>,
    pub engine: Engine,
}

impl LoopState {
    pub fn new(job: &JobContext) -> LoopState {
        let spec = job.spec();
        LoopState { engine: Engine::new(spec.plan.clone(), engine_options(&spec, job)), spec }
    }
}

/// Runs until `stop` ends, and returns the engine as its last commit left it.
///
/// After a panic the loop starts again with a new engine.
pub(super) async fn run(
    job: Arc<JobContext>,
    scope: Scope,
    mut state: LoopState,
    mut commands: mpsc::UnboundedReceiver<Command>,
    last_round: LastRound,
    mut stop: oneshot::Receiver<()>,
) -> Engine {
    loop {
        let mut scrape_loop = ScrapeLoop::new(&job, &scope, state, &mut commands, &last_round);
        tokio::select! {
            biased;
            _ = &mut stop => return scrape_loop.engine,
            _ = AssertUnwindSafe(scrape_loop.run()).catch_unwind() => drop(scrape_loop),
        }
        state = LoopState::new(&job);
        job.note_panic("its merged counters start again at 0");
        // With `interval`, the same panic may come again at once.
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

struct ScrapeLoop<'a> {
    job: &'a Arc<JobContext>,
    scope: &'a Scope,
    commands: &'a mut mpsc::UnboundedReceiver<Command>,
    last_round: &'a LastRound,
    spec_changes: watch::Receiver<Arc<JobSpec>>,
    target_changes: watch::Receiver<Arc<TargetSet>>,
    /// The one that `engine` and `fetchers` follow.
    spec: Arc<JobSpec>,
    engine: Engine,
    recorder: Recorder,
    fetchers: Vec<Arc<Fetcher>>,
    clients: Clients,
    kept: Option<Kept>,
    /// The one response whose memory the engine has allowed for.
    newest: Weak<Response>,
    /// Only ever true for a named target.
    paused: bool,
    /// A pause has been asked for, and nothing has been freed yet.
    must_free: bool,
}

/// What `reuse_for` or `interval` lets us serve without a new round.
struct Kept {
    outcome: Outcome,
    /// How long the round had run, if it was ended because its clients could wait no longer.
    cut_after: Option<Duration>,
    /// With `interval` this is when the next round starts, and the outcome is served until that one ends.
    fresh_until: Instant,
}

impl<'a> ScrapeLoop<'a> {
    fn new(
        job: &'a Arc<JobContext>,
        scope: &'a Scope,
        LoopState { spec, engine }: LoopState,
        commands: &'a mut mpsc::UnboundedReceiver<Command>,
        last_round: &'a LastRound,
    ) -> ScrapeLoop<'a> {
        let mut spec_changes = job.spec.subscribe();
        // There may have been a reload since the engine was made.
        spec_changes.mark_changed();
        ScrapeLoop {
            job,
            scope,
            commands,
            last_round,
            spec_changes,
            target_changes: job.discovery.subscribe(),
            engine,
            spec,
            recorder: scope.recorder(),
            fetchers: Vec::new(),
            clients: Clients::default(),
            kept: None,
            newest: Weak::new(),
            paused: false,
            must_free: false,
        }
    }

    async fn run(&mut self) {
        loop {
            self.wait_for_work().await;
            // Boxed, so that each of thousands of idle loops does not carry the state of a round.
            Box::pin(self.scrape()).await;
        }
    }

    /// Returns when a round must start.
    async fn wait_for_work(&mut self) {
        loop {
            let in_background = self.spec.interval.is_some() && !self.paused;
            let fresh_until =
                self.kept.as_ref().map(|kept| kept.fresh_until).filter(|&until| until > Instant::now());
            if !self.clients.is_empty() || (in_background && fresh_until.is_none()) {
                return;
            }
            if std::mem::take(&mut self.must_free) {
                self.free_all_but_counters();
            } else if fresh_until.is_none() {
                self.kept = None;
            }
            tokio::select! {
                biased;
                _ = self.spec_changes.changed() => self.follow_changes(),
                _ = self.target_changes.changed() => self.follow_changes(),
                () = sleep_until(fresh_until.unwrap_or_else(Instant::now)), if fresh_until.is_some() => {}
                Some(command) = self.commands.recv() => self.obey(command),
            }
        }
    }

    fn obey(&mut self, command: Command) {
        match command {
            Command::Scrape(client) => self.take_in(client),
            Command::Pause => (self.must_free, self.paused) = (true, *self.scope != Scope::Job),
            #[cfg(test)]
            Command::Panic => panic!("on purpose"),
        }
    }

    fn take_in(&mut self, client: Client) {
        (self.must_free, self.paused) = (false, false);
        if let Some(scraper) = client.scraper {
            self.engine.note_scraper(scraper, Time::now());
        }
        let usable = |kept: &&Kept| {
            self.spec.interval.is_some()
                || (kept.fresh_until > Instant::now() && client.accepts(kept.cut_after))
        };
        match self.kept.as_ref().filter(usable) {
            Some(kept) => client.reply(&kept.outcome),
            None => self.clients.push(client),
        }
    }

    fn free_all_but_counters(&mut self) {
        self.kept = None;
        self.recorder.close_block();
        block_in_place(|| self.engine.drop_caches());
        // A named target leaves the status page. A whole job stays there, with the age of its figures.
        if self.paused {
            self.fetchers = Vec::new();
            *lock(self.last_round) = None;
        }
        self.fetchers.iter().for_each(|fetcher| fetcher.close_connection());
    }

    /// Takes on the job's present rules and targets. Targets that stay keep their connections.
    fn follow_changes(&mut self) {
        let (spec, set) = {
            // A reload waits for this borrow, so the two belong together.
            let spec = self.spec_changes.borrow_and_update();
            (spec.clone(), self.target_changes.borrow_and_update().clone())
        };
        let reloaded = !Arc::ptr_eq(&spec, &self.spec);
        if reloaded {
            self.engine.reload(spec.plan.clone(), engine_options(&spec, self.job));
            self.spec = spec;
        }
        let targets = if self.paused { Vec::new() } else { self.scope.targets(&self.spec, &set) };
        // New rules show at once, and so do the first targets of a job that had none.
        if let Some(kept) = &mut self.kept
            && (reloaded || (self.fetchers.is_empty() && !targets.is_empty()))
        {
            kept.fresh_until = Instant::now();
        }
        if reloaded || !self.fetchers.iter().map(|fetcher| &fetcher.labelled.target).eq(&targets) {
            let known: HashMap<_, _> =
                self.fetchers.iter().map(|old| (&old.labelled.target.instance, old)).collect();
            let fetcher = |target: Arc<Target>| match known.get(&target.instance) {
                Some(&old) if !reloaded && old.labelled.target == target => old.clone(),
                _ => Arc::new(Fetcher::new(self.scope.labelled(&self.spec, target), self.job)),
            };
            self.fetchers = targets.into_iter().map(fetcher).collect();
        }
    }

    /// Runs one round, and replies to every client that it can satisfy.
    async fn scrape(&mut self) {
        self.job.discovery.after_short_wait().await;
        self.follow_changes();
        let spec = self.spec.clone();
        let wanted_by = self.clients.deadlines().max().filter(|_| spec.interval.is_none());
        let mut round = Round::start(self.job, &spec, &mut self.engine, &self.fetchers, wanted_by);
        let started = round.started();

        let last_clients = self.wait_for_fetches(&mut round).await;
        let cut_after = last_clients.as_ref().map(|_| started.elapsed());
        let coverage = self.coverage();
        let (outcome, record) = round.commit(&mut self.engine, &mut self.recorder, coverage).await;
        self.note_newest(&outcome);
        let outcome = outcome.map_err(|failure| self.explain(failure));

        let previous = lock(self.last_round).clone();
        lock(&self.job.record).note_round(&spec.name, &record, previous.as_deref());
        *lock(self.last_round) = Some(Arc::new(record));

        let fresh_until = match spec.interval {
            Some(interval) => Some(started + interval),
            None => (outcome.is_ok() && !spec.reuse_for.is_zero()).then(|| Instant::now() + spec.reuse_for),
        };
        self.kept = fresh_until.map(|fresh_until| Kept { outcome: outcome.clone(), cut_after, fresh_until });
        while let Ok(command) = self.commands.try_recv() {
            self.obey(command);
        }
        last_clients.unwrap_or_default().reply(&outcome);
        self.clients.take_if(|client| client.accepts(cut_after)).reply(&outcome);
    }

    /// Waits until all fetches have ended, or the job's time-out has. A client whose time is up before then
    /// gets the targets that have answered. The last such clients end the round, and are returned.
    async fn wait_for_fetches(&mut self, round: &mut Round) -> Option<Clients> {
        let in_background = self.spec.interval.is_some();
        while round.is_fetching() && Instant::now() < round.deadline() {
            let fetching_since = (!in_background).then(|| round.fetching_since());
            let due = self.clients.next_due(fetching_since).unwrap_or(round.deadline()).min(round.deadline());
            tokio::select! {
                biased;
                () = round.collect_one() => {}
                () = sleep_until(due) => {
                    if due == round.deadline() {
                        break;
                    }
                    let leaving = self.clients.take_due(fetching_since);
                    if in_background {
                        let cause = "the first background scrape has not ended yet";
                        leaving.reply(&Err(Failure::TimedOut(cause.to_owned())));
                    } else if self.clients.is_empty() {
                        return Some(leaving);
                    } else {
                        let outcome = round.commit_early(&mut self.engine);
                        self.note_newest(&outcome);
                        leaving.reply(&outcome);
                    }
                }
                Some(command) = self.commands.recv() => {
                    if let (Command::Scrape(client), false) = (&command, in_background) {
                        round.fetch_again_if_older_than(client.timeout, self.clients.deadlines().min());
                    }
                    self.obey(command);
                }
            }
        }
        None
    }

    fn note_newest(&mut self, outcome: &Outcome) {
        let newest = outcome.as_ref().map(Arc::downgrade).unwrap_or_default();
        if let Some(older) = self.newest.upgrade().filter(|_| !self.newest.ptr_eq(&newest)) {
            older.charge_snapshot();
        }
        self.newest = newest;
    }

    fn coverage(&self) -> Coverage {
        match self.scope {
            Scope::Job => Coverage::WholeJob,
            Scope::Target(name) if self.job.discovery.current().find(name).is_some() => {
                Coverage::ListedTarget
            }
            Scope::Target(_) => Coverage::UnlistedTarget,
        }
    }

    /// Adds what discovery knows to the failure of a whole job.
    fn explain(&self, failure: Failure) -> Failure {
        let (Scope::Job, Failure::Down(cause)) = (self.scope, &failure) else { return failure };
        let count = self.job.discovery.current().targets.len();
        if count > self.spec.discovery.max_targets {
            return Failure::OverLimit(too_many_targets(count, self.spec.discovery.max_targets));
        }
        let errors =
            self.job.discovery.failures().1.into_iter().map(|error| format!("\ndiscovery:  {error}"));
        Failure::Down(std::iter::once(cause.clone()).chain(errors).collect())
    }
}

fn engine_options(spec: &JobSpec, job: &JobContext) -> Options {
    Options { memory: job.process.memory.clone(), ..spec.options.clone() }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Files;
    use crate::scrape::{JobConfig, Process};

    #[tokio::test(flavor = "multi_thread")]
    async fn a_panic_is_counted_and_the_loop_starts_again() {
        let config = JobConfig {
            name: "a".to_owned(),
            allow: vec!["127.0.0.1".parse().unwrap()],
            ..JobConfig::default()
        };
        let spec = JobSpec::new(&config, &mut Files::new("".as_ref())).unwrap();
        let job = Arc::new(JobContext::start(Arc::new(spec), Process::default()));
        let ((commands, inbox), (_running, stop)) = (mpsc::unbounded_channel(), oneshot::channel());
        tokio::spawn(run(job.clone(), Scope::Job, LoopState::new(&job), inbox, LastRound::default(), stop));

        let (client, outcome) = Client::new(None, Duration::from_secs(60));
        assert!(
            [Command::Panic, Command::Scrape(client)]
                .into_iter()
                .all(|command| commands.send(command).is_ok())
        );
        assert!(matches!(outcome.await, Ok(Err(Failure::Down(cause))) if cause.contains("no targets")));
        assert_eq!(lock(&job.record).totals.panics, 1);
    }
}
