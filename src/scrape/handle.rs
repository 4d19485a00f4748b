//! A job's end of one scrape loop. It passes requests on, and notices when they have stopped coming.
//!
//! A loop that nobody uses is first *paused*, which frees all but its counters, and much later forgotten.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;
use tokio::time::Instant;

use super::clients::Client;
use super::context::JobContext;
use super::scope::Scope;
use super::scrape_loop::{self, Command, LoopState};
use super::spec::JobSpec;
use super::status::{LastRound, RoundRecord};
use crate::engine::Engine;
use crate::memory::Charge;
use crate::sync::lock;

const PAUSE_AFTER: Duration = Duration::from_secs(5 * 60);
const STOP_BACKGROUND_AFTER: Duration = Duration::from_secs(15 * 60);
/// The default of `forget_after`. It leaves room for a target that is scraped once a day.
const FORGET_AFTER: Duration = Duration::from_secs(48 * 60 * 60);

pub(super) fn forget_after(spec: &JobSpec) -> Duration {
    spec.forget_after.unwrap_or(FORGET_AFTER)
}

/// Dropping it ends the loop and frees its state.
pub(super) struct LoopHandle {
    commands: mpsc::UnboundedSender<Command>,
    last_round: LastRound,
    /// When the last request ended. Each request in progress holds a clone.
    last_asked: Arc<Mutex<Instant>>,
    /// The time between requests. After a long gap it shrinks by halves, so one early request leaves it long.
    usual_gap: Option<Duration>,
    paused: bool,
    task: JoinHandle<Engine>,
    /// Dropping it makes the task return.
    running: Option<oneshot::Sender<()>>,
    charge: Charge,
}

impl Drop for LoopHandle {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// A request in progress, which keeps its loop from being paused or forgotten.
pub(super) struct Request(Arc<Mutex<Instant>>);

impl Drop for Request {
    fn drop(&mut self) {
        *lock(&self.0) = Instant::now();
    }
}

impl LoopHandle {
    /// What a loop holds before it has read anything.
    pub const BYTES: usize = 40 << 10;
    const PAUSED_BYTES: usize = 16 << 10;

    pub fn start(job: &Arc<JobContext>, scope: Scope, state: LoopState, charge: Charge) -> LoopHandle {
        let (running, stop) = oneshot::channel();
        let (commands, inbox) = mpsc::unbounded_channel();
        let last_round = LastRound::default();
        let task = tokio::spawn(scrape_loop::run(job.clone(), scope, state, inbox, last_round.clone(), stop));
        LoopHandle {
            commands,
            last_round,
            last_asked: Arc::new(Mutex::new(Instant::now())),
            usual_gap: None,
            paused: false,
            task,
            running: Some(running),
            charge,
        }
    }

    /// Ends the loop, and abandons any round in flight.
    pub async fn into_engine(mut self) -> Option<Engine> {
        self.running = None;
        (&mut self.task).await.ok()
    }

    pub fn ask(&mut self, client: Client) -> Request {
        self.usual_gap = Some(self.usual_gap.map_or(Duration::ZERO, |gap| self.unasked_for().max(gap / 2)));
        self.set_paused(false);
        let _ = self.commands.send(Command::Scrape(client));
        Request(self.last_asked.clone())
    }

    pub fn waiting(&self) -> usize {
        Arc::strong_count(&self.last_asked) - 1
    }

    pub fn last_round(&self) -> Option<Arc<RoundRecord>> {
        lock(&self.last_round).clone()
    }

    pub fn tracked_series(&self) -> u64 {
        self.last_round().map_or(0, |round| round.report.tracked_series)
    }

    pub fn unasked_for(&self) -> Duration {
        if self.waiting() > 0 { Duration::ZERO } else { lock(&self.last_asked).elapsed() }
    }

    pub fn is_paused(&self) -> bool {
        self.paused
    }

    fn set_paused(&mut self, paused: bool) {
        self.paused = paused;
        self.charge.resize(if paused { LoopHandle::PAUSED_BYTES } else { LoopHandle::BYTES });
    }

    /// Pauses a loop whose client is overdue.
    pub fn pause_if_unused(&mut self, scope: &Scope, spec: &JobSpec) {
        self.pause_if_unused_for(self.unasked_for(), scope, spec);
    }

    pub fn pause_if_unused_for(&mut self, unused_for: Duration, scope: &Scope, spec: &JobSpec) {
        let least = match (spec.interval, scope) {
            (None, _) => PAUSE_AFTER,
            (Some(_), Scope::Target(_)) => spec.forget_after.unwrap_or(STOP_BACKGROUND_AFTER),
            (Some(_), Scope::Job) => return self.set_paused(false),
        };
        if !self.paused && unused_for >= least.max(2 * self.usual_gap.unwrap_or_default()) {
            self.set_paused(true);
            let _ = self.commands.send(Command::Pause);
        }
    }

    /// Whether a named target's counters may go too.
    pub fn can_be_forgotten(&self, spec: &JobSpec, memory_is_tight: bool) -> bool {
        self.unasked_for() >= forget_after(spec) || (self.paused && memory_is_tight)
    }
}
