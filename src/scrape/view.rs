//! The task behind one view. It decides when a round starts and ends, and who gets its answer.
//!
//! Rounds run one after another, so no older body is ever applied after a newer one. They belong to this
//! task and to no client, so a client that hangs up cancels nothing.

use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::{Instant, sleep_until};
use tracing::{debug, warn};

use super::answer::Failure;
use super::discovery::Roster;
use super::fetch::Identity;
use super::job::Shared;
use super::round::{Merged, Outcome, Rounds};
use super::spec::too_many_targets;
use super::status::RoundRecord;
use super::target::Target;
use crate::config::address::HostPort;
use crate::fault::Fault;
use crate::model::Labels;
use crate::sync::lock;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Selection {
    /// All of the job's targets, merged.
    All,
    /// One of the job's targets by its `instance`, or a `host:port` that `allow` admits.
    One(String),
}

pub(super) struct Waiter {
    pub deadline: Instant,
    pub reply: oneshot::Sender<Outcome>,
}

/// The job's end of a view. Dropping it ends the task and frees the view's state.
pub(super) struct View {
    requests: mpsc::UnboundedSender<Waiter>,
    pub last_round: Arc<Mutex<Option<RoundRecord>>>,
    /// Each request that waits holds a clone.
    last_asked: Arc<Mutex<Instant>>,
    task: tokio::task::AbortHandle,
}

/// A request in progress, which keeps its view from being forgotten.
pub(super) struct Asking(Arc<Mutex<Instant>>);

impl Drop for Asking {
    fn drop(&mut self) {
        *lock(&self.0) = Instant::now();
    }
}

impl Drop for View {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl View {
    pub fn start(job: Arc<Shared>, selection: Selection) -> View {
        let (requests, inbox) = mpsc::unbounded_channel();
        let last_round = Arc::default();
        let task = Task {
            job,
            selection,
            inbox: Inbox { requests: inbox, waiting: Vec::new(), kept: None },
            last_round: Arc::downgrade(&last_round),
            conflict: Fault::default(),
        };
        View {
            requests,
            last_round,
            last_asked: Arc::new(Mutex::new(Instant::now())),
            task: tokio::spawn(task.run()).abort_handle(),
        }
    }

    pub fn ask(&self, waiter: Waiter) -> Asking {
        let _ = self.requests.send(waiter);
        Asking(self.last_asked.clone())
    }

    pub fn waiting(&self) -> usize {
        Arc::strong_count(&self.last_asked) - 1
    }

    pub fn unasked_for(&self) -> Duration {
        if self.waiting() > 0 { Duration::ZERO } else { lock(&self.last_asked).elapsed() }
    }

    /// False after a panic in the engine. The job then starts the view afresh.
    pub fn is_running(&self) -> bool {
        !self.task.is_finished()
    }
}

struct Task {
    job: Arc<Shared>,
    selection: Selection,
    inbox: Inbox,
    last_round: Weak<Mutex<Option<RoundRecord>>>,
    conflict: Fault,
}

struct Inbox {
    requests: mpsc::UnboundedReceiver<Waiter>,
    waiting: Vec<Waiter>,
    /// What `reuse_for` or `interval` lets us serve without a new round.
    kept: Option<Outcome>,
}

impl Inbox {
    /// Takes in one request.
    async fn receive(&mut self) {
        match (self.requests.recv().await, &self.kept) {
            (Some(waiter), Some(kept)) => drop(waiter.reply.send(kept.clone())),
            (Some(waiter), None) => self.waiting.push(waiter),
            (None, _) => std::future::pending().await,
        }
    }

    /// Takes in requests during a round, and returns when the round's fetches must end.
    async fn wait_out(&mut self, limit: Instant, background: bool, any_read: &watch::Receiver<bool>) {
        loop {
            let earliest = self.waiting.iter().map(|waiter| waiter.deadline).fold(limit, Instant::min);
            tokio::select! {
                () = self.receive() => continue,
                () = sleep_until(earliest) => {}
            }
            let now = Instant::now();
            let nobody_can_wait = self.waiting.iter().all(|waiter| waiter.deadline <= now);
            // With a target in hand, the client whose time is up gets that target rather than nothing.
            if limit <= now || (!background && (nobody_can_wait || *any_read.borrow())) {
                return;
            }
            let cause = match background {
                true => "the first background scrape has not ended yet",
                false => "timed out waiting for the fetch in flight",
            };
            for waiter in self.waiting.extract_if(.., |waiter| waiter.deadline <= now) {
                let _ = waiter.reply.send(Err(Failure::TimedOut(cause.to_owned())));
            }
        }
    }
}

impl Task {
    async fn run(mut self) {
        let mut changes = self.job.discovery.roster.subscribe();
        let mut rounds =
            Rounds::new(self.job.discovery.current().spec.clone(), self.job.process.memory.clone());
        loop {
            let roster = self.job.discovery.settled().await;
            let spec = roster.spec.clone();
            if spec.interval.is_none() {
                self.inbox.kept = None;
                if self.inbox.waiting.is_empty() {
                    tokio::select! {
                        () = self.inbox.receive() => {}
                        _ = changes.changed() => {
                            // Let go of targets that have left, even if nobody scrapes us.
                            let roster = self.job.discovery.current();
                            rounds.prepare(&roster.spec, self.targets(&roster), &self.job.targets);
                        }
                    }
                    continue;
                }
            }
            let started = Instant::now();
            let Some((back, outcome)) = self.round(rounds, &roster).await else { return };
            rounds = back;

            let keep_until = match spec.interval {
                Some(interval) => started + interval,
                None if outcome.is_ok() && !spec.reuse_for.is_zero() => Instant::now() + spec.reuse_for,
                None => continue,
            };
            self.inbox.kept = Some(outcome);
            // New rules show at once, and so do the first targets of a job that had none.
            let outdated = |now: &Arc<Roster>| {
                !Arc::ptr_eq(&now.spec, &spec) || (roster.targets.is_empty() && !now.targets.is_empty())
            };
            while self.inbox.waiting.is_empty() {
                tokio::select! {
                    biased;
                    () = sleep_until(keep_until) => break,
                    _ = changes.wait_for(outdated) => break,
                    () = self.inbox.receive() => {}
                }
            }
        }
    }

    /// Runs a round and answers those who wait. `None` if the engine panicked.
    async fn round(&mut self, mut rounds: Rounds, roster: &Roster) -> Option<(Rounds, Outcome)> {
        let spec = &roster.spec;
        let (started, background) = (Instant::now(), spec.interval.is_some());
        let limit = started + spec.timeout;
        let wanted_by = self.inbox.waiting.iter().map(|waiter| waiter.deadline).max().filter(|_| !background);
        rounds.prepare(spec, self.targets(roster), &self.job.targets);
        let (inbox, mut cut_short) = (&mut self.inbox, false);
        let give_up = async |any_read: &watch::Receiver<bool>| {
            inbox.wait_out(limit, background, any_read).await;
            cut_short = Instant::now() < limit;
        };
        let gathered = rounds.gather(wanted_by.map_or(limit, |wanted| wanted.min(limit)), give_up).await;
        let merging = tokio::task::spawn_blocking(move || (rounds.merge(gathered), rounds));
        let (mut merged, rounds) = merging.await.ok()?;
        if self.selection == Selection::All && roster.targets.len() > spec.max_targets {
            merged.outcome =
                Err(Failure::OverLimit(too_many_targets(roster.targets.len(), spec.max_targets)));
        }
        if let (Selection::All, Err(Failure::Down(cause))) = (&self.selection, &mut merged.outcome) {
            cause
                .extend(self.job.discovery.failures().1.iter().map(|error| format!("\ndiscovery:  {error}")));
        }
        let took = started.elapsed();
        let outcome = self.record(&spec.name, merged, took);

        while let Ok(waiter) = self.inbox.requests.try_recv() {
            self.inbox.waiting.push(waiter);
        }
        // A client that can wait much longer than the one who ended this round gets a round of its own.
        let patient = Instant::now() + took * 2;
        for waiter in self.inbox.waiting.extract_if(.., |waiter| !cut_short || waiter.deadline < patient) {
            let _ = waiter.reply.send(outcome.clone());
        }
        Some((rounds, outcome))
    }

    fn record(&mut self, job: &str, merged: Merged, took: Duration) -> Outcome {
        let report = &merged.record.report;
        let mut totals = lock(&self.job.totals);
        match (&merged.outcome, merged.targets_down) {
            (Err(_), _) => totals.failed += 1,
            (Ok(_), 0) => totals.complete += 1,
            (Ok(_), _) => totals.partial += 1,
        }
        totals.resets += report.resets;
        totals.last_duration = took;
        drop(totals);
        if report.conflicts.is_empty() && merged.outcome.is_ok() {
            self.conflict.clear();
        }
        for conflict in report.conflicts.iter().filter(|conflict| self.conflict.is_new(&conflict.to_string()))
        {
            warn!(job, %conflict, "two rules write the same series; the first wins");
        }
        debug!(job, ?took, series_in = merged.record.series_in, series_out = report.series_out, "merged");
        if let Some(last_round) = self.last_round.upgrade() {
            *lock(&last_round) = Some(merged.record);
        }
        merged.outcome
    }

    fn targets(&self, roster: &Roster) -> Vec<Identity> {
        let spec = &roster.spec;
        let identity = |target, labels| Identity { target, labels, honor_labels: spec.honor_labels };
        match &self.selection {
            Selection::All if roster.targets.len() > spec.max_targets => Vec::new(),
            Selection::All => Vec::from_iter(roster.targets.iter().map(|target| {
                let mut labels = target.labels.clone();
                if spec.adds_instance {
                    labels.set("instance", target.instance.clone());
                }
                identity(target.clone(), labels)
            })),
            // Whoever names a target attaches that target's labels, as Prometheus does.
            Selection::One(name) => {
                let allowed = || {
                    let host = HostPort::parse(name, 0).filter(|host| spec.may_allow(host))?;
                    Target::allowed(&host, spec.scheme, &spec.path)
                };
                let target = roster.find(name).cloned().or_else(allowed);
                let unlabelled = target.map(|target| Target { labels: Labels::default(), ..target });
                Vec::from_iter(unlabelled.map(|target| identity(target, Labels::default())))
            }
        }
    }
}
