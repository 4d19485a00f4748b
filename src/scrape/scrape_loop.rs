//! The task that scrapes one scope. It decides when a round starts, and who gets its response.
//!
//! Rounds belong to this task and to no client, so a client that hangs up cancels nothing.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::FutureExt;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::block_in_place;
use tokio::time::{Instant, sleep_until};

use super::clients::{Client, Clients};
use super::context::JobContext;
use super::fetch::{FetchContext, Fetcher};
use super::response::{Failure, Outcome, Response};
use super::rounds::{OpenRound, Rounds};
use super::schedule::Schedule;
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
    schedule: Schedule,
    /// Replaced whenever the targets or the spec change.
    fetchers: Arc<[Arc<Fetcher>]>,
    state: State,
    rounds: Rounds,
    /// The clients that need a round to start.
    unserved: Clients,
    /// The one response whose memory the engine has allowed for.
    newest: Weak<Response>,
}

enum State {
    /// Each request needs a round.
    Empty,
    Keeping(Kept),
    /// All but the counters will be freed once the open rounds have ended.
    Pausing,
    /// A named target that holds only its counters, and is not scraped until a client asks.
    Paused,
}

/// What `reuse_for` or `interval` lets us serve without a new round.
struct Kept {
    outcome: Outcome,
    started: Instant,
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
            schedule: Schedule::new(Instant::now()),
            fetchers: Arc::default(),
            state: State::Empty,
            rounds: Rounds::default(),
            unserved: Clients::default(),
            newest: Weak::new(),
        }
    }

    async fn run(&mut self) {
        loop {
            if self.rounds.is_empty() {
                self.obey_all_that_have_come();
                self.free_what_is_unused();
            }
            let unasked_round_due = self.ask_for_history_if_due();
            let fresh_until = self.fresh_until();
            if !self.unserved.is_empty() || (fresh_until.is_none() && self.may_start_in_background()) {
                self.start_round().await;
            }
            tokio::select! {
                biased;
                _ = self.spec_changes.changed() => self.follow_changes(),
                _ = self.target_changes.changed() => self.follow_changes(),
                ended = self.rounds.next_to_end() => self.end_round(ended).await,
                () = sleep_until(fresh_until.unwrap_or_else(Instant::now)), if fresh_until.is_some() => {}
                Some(command) = self.commands.recv() => self.obey(command),
                () = sleep_until(unasked_round_due.unwrap_or_else(Instant::now)), if unasked_round_due.is_some() => {}
            }
        }
    }

    /// History must not stop when the scraper does. Returns when to look again, unless a round will end first.
    fn ask_for_history_if_due(&mut self) -> Option<Instant> {
        if *self.scope != Scope::Job || !self.rounds.is_empty() {
            return None;
        }
        let is_left_to_clients = self.spec.interval.is_none() && self.unserved.is_empty();
        let due = match self.spec.history {
            Some(history) if is_left_to_clients => Some(self.schedule.due(history.min_interval)),
            _ => None,
        };
        *lock(&self.job.unasked_round_due) = due;
        let now = Instant::now();
        if due? > now {
            return due;
        }
        self.schedule.note_unasked_round(now);
        let is_scraped_only_by_name =
            !self.schedule.has_had_scraper() && self.job.has_named_targets.load(Ordering::SeqCst);
        if is_scraped_only_by_name || self.job.process.is_standing_by.load(Ordering::SeqCst) {
            return Some(now);
        }
        // As in Prometheus, a slow target does not hold up the next round.
        self.unserved.push(Client::for_history(self.schedule.interval().min(self.spec.timeout)));
        None
    }

    /// `None` if nothing fresh is kept.
    fn fresh_until(&self) -> Option<Instant> {
        match &self.state {
            State::Keeping(kept) if kept.fresh_until > Instant::now() => Some(kept.fresh_until),
            _ => None,
        }
    }

    fn may_start_in_background(&self) -> bool {
        self.spec.interval.is_some() && self.rounds.is_empty() && !matches!(self.state, State::Paused)
    }

    fn obey(&mut self, command: Command) {
        match command {
            Command::Scrape(client) => self.take_in(client),
            Command::Pause => self.state = State::Pausing,
            #[cfg(test)]
            Command::Panic => panic!("on purpose"),
        }
    }

    fn take_in(&mut self, client: Client) {
        self.schedule.note_request(client.scraper.is_some(), Instant::now());
        if let Some(scraper) = client.scraper {
            self.engine.note_scraper(scraper, Time::now());
            self.recorder.note_scraper();
        }
        match &self.state {
            State::Keeping(kept)
                if self.spec.interval.is_some()
                    || (self.fresh_until().is_some() && client.accepts(kept.cut_after)) =>
            {
                return client.reply(&kept.outcome);
            }
            State::Pausing | State::Paused => self.state = State::Empty,
            State::Empty | State::Keeping(_) => {}
        }
        if let Err(client) = self.rounds.join(client, &self.fetchers) {
            self.unserved.push(client);
        }
    }

    fn obey_all_that_have_come(&mut self) {
        while let Ok(command) = self.commands.try_recv() {
            self.obey(command);
        }
    }

    fn free_what_is_unused(&mut self) {
        match self.state {
            State::Pausing => self.free_all_but_counters(),
            State::Keeping(_) if self.spec.interval.is_none() && self.fresh_until().is_none() => {
                self.state = State::Empty;
            }
            _ => {}
        }
    }

    fn free_all_but_counters(&mut self) {
        self.state = if *self.scope == Scope::Job { State::Empty } else { State::Paused };
        self.recorder.free_memory();
        block_in_place(|| self.engine.drop_caches(Time::now()));
        // A named target leaves the status page. A whole job stays there, with the age of its figures.
        if matches!(self.state, State::Paused) {
            self.fetchers = Arc::default();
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
        let targets = match self.state {
            State::Paused => Vec::new(),
            _ => self.scope.targets(&self.spec, &set),
        };
        // New rules show at once, and so do the first targets of a job that had none.
        if let State::Keeping(kept) = &mut self.state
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

    async fn start_round(&mut self) {
        self.job.discovery.after_short_wait().await;
        self.obey_all_that_have_come();
        self.follow_changes();
        let timeout = match self.unserved.last_deadline() {
            Some(deadline) if self.spec.interval.is_none() => {
                self.spec.timeout.min(deadline - Instant::now())
            }
            _ => self.spec.timeout,
        };
        let context = FetchContext::new(self.job, &self.spec, timeout);
        self.rounds.start(context, &mut self.engine, &self.fetchers, std::mem::take(&mut self.unserved));
    }

    /// Commits a round, and replies to every client that it can satisfy.
    async fn end_round(&mut self, OpenRound { mut round, clients, cut_after }: OpenRound) {
        self.rounds.end_fetches_of(&mut round).await;
        let spec = round.spec().clone();
        let started = round.started;
        let has_more_patient_scraper =
            |scraper| self.engine.has_more_patient_scraper_than(scraper, Time::now());
        let is_superseded = self.rounds.has_one_as_old_as(&round);
        if is_superseded
            || (cut_after.is_some() && clients.most_patient_scraper().is_some_and(has_more_patient_scraper))
        {
            round.mark_hasty();
        }
        // The round that is still open will have the slow targets too.
        if !is_superseded {
            if spec.interval.is_some() || clients.is_only_history() {
                self.recorder.note_scraper();
            }
            round.record_history(&mut self.recorder);
        }
        // A scraper that returns gets what it would have got without history.
        if clients.is_only_history() {
            self.job.note_rules(&spec, round.started_at);
            return round.discard(&mut self.engine);
        }
        let coverage = self.coverage();
        let (outcome, record) = round.commit(&mut self.engine, coverage);
        if record.targets_up > 0 {
            lock(&self.job.folds).note_round(self.scope, &record.report.budget.folds, started);
        }
        self.job.note_rules(&spec, record.started_at);
        self.note_newest(&outcome);
        let outcome = outcome.map_err(|failure| self.explain(failure));

        let previous = lock(self.last_round).clone();
        lock(&self.job.record).note_round(&spec, &record, previous.as_deref());
        *lock(self.last_round) = Some(Arc::new(record));

        self.keep(&spec, &outcome, started, cut_after);
        // Those that came during the commit share it too.
        self.obey_all_that_have_come();
        clients.reply(&outcome);
        self.unserved.take_if(|client| client.accepts(cut_after) && client.can_join(started)).reply(&outcome);
    }

    fn keep(
        &mut self,
        spec: &Arc<JobSpec>,
        outcome: &Outcome,
        started: Instant,
        cut_after: Option<Duration>,
    ) {
        let fresh_until = match spec.interval {
            // After a reload, the new rules show at once.
            _ if !Arc::ptr_eq(spec, &self.spec) => outcome.is_ok().then(Instant::now),
            Some(interval) => Some(started + interval),
            None => (outcome.is_ok() && !spec.reuse_for.is_zero()).then(|| Instant::now() + spec.reuse_for),
        };
        match &self.state {
            State::Pausing | State::Paused => {}
            State::Keeping(newer) if newer.started > started => {}
            State::Empty | State::Keeping(_) => {
                self.state = fresh_until.map_or(State::Empty, |fresh_until| {
                    State::Keeping(Kept { outcome: outcome.clone(), started, cut_after, fresh_until })
                });
            }
        }
    }

    fn note_newest(&mut self, outcome: &Outcome) {
        let newest = outcome.as_ref().map(Arc::downgrade).unwrap_or_default();
        if let Some(older) = self.newest.upgrade()
            && !self.newest.ptr_eq(&newest)
        {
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
        let spec = JobSpec::new(&config, &mut Files::new("".as_ref()), &[], &Default::default()).unwrap();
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
