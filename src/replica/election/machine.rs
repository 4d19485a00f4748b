//! One replica's part in the election, from standby to holder to stopped.

use std::time::{Duration, Instant};

use super::messages::{Action, Call, CallId, Epoch, Event, LoopAction, Reply, Route};
use super::observed::Observed;
use crate::replica::record::{Key, Peer, Record, Stored};

/// How long after it sent a renewal the holder may serve merged counters. The gap to `LEASE_DURATION`
/// allows for clocks that run at different speeds.
const PROOF_LASTS: Duration = Duration::from_secs(10);
const RENEW_INTERVAL: Duration = Duration::from_secs(2);
const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// The interval during a hand-over, and the least that `Hurry` leaves between calls.
const QUICK_INTERVAL: Duration = Duration::from_millis(100);
const FETCH_ATTEMPTS: u32 = 3;
/// How long a stopping holder tries to release the lease, and then waits for someone to take it.
const RELEASE_TIMEOUT: Duration = Duration::from_secs(5);
/// How long stopping may take in all. Kubernetes kills a pod after 30 s.
const STOP_TIMEOUT: Duration = Duration::from_secs(15);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Phase {
    /// `is_bidding`: it has tried to take the lease, and has not read the outcome.
    Standby {
        is_bidding: bool,
    },
    /// Has the lease, and asks the predecessor for the checkpoint.
    Fetching {
        from: Peer,
        attempt: u32,
    },
    /// Has the lease, and waits for its scrape loops to be replaced.
    Starting,
    /// `zero_at` is when its totals started at 0, if they did not come from a checkpoint.
    Holding {
        zero_at: Option<Instant>,
    },
    /// Has given its last response, and waits for its checkpoint.
    Saving,
    Releasing {
        until: Instant,
    },
    /// Has released the lease, and stays until a successor is done with the checkpoint.
    Offering {
        until: Instant,
    },
    Stopped,
}

struct PendingCall {
    sent: Instant,
    is_write: bool,
}

pub struct Election {
    me: Peer,
    phase: Phase,
    epoch: Epoch,
    observed: Observed,
    /// Until then, no other replica can have taken the lease.
    proven_until: Option<Instant>,
    /// Set once the process has been told to stop.
    stop_by: Option<Instant>,
    /// Calls go one at a time, so no reply that counts is older than the one before.
    pending: Option<PendingCall>,
    last_call: CallId,
    last_sent: Instant,
    next_call: Instant,
    /// A standby has started scrape loops to answer without the holder.
    has_spare_loops: bool,
    /// It has joined the replicas, or has tried to and failed. Once set, this stays set.
    is_ready: bool,
}

impl Election {
    pub fn new(me: Peer, now: Instant) -> Election {
        Election {
            me,
            phase: Phase::Standby { is_bidding: false },
            epoch: Epoch::default(),
            observed: Observed::default(),
            proven_until: None,
            stop_by: None,
            pending: None,
            last_call: CallId::default(),
            last_sent: now,
            next_call: now,
            has_spare_loops: false,
            is_ready: false,
        }
    }

    pub fn handle<C>(&mut self, event: Event<C>, now: Instant) -> Vec<Action<C>> {
        let mut actions = Vec::new();
        match (event, self.phase) {
            (_, Phase::Stopped) => {}
            (Event::Hurry, _) => self.hurry(),
            (Event::Stop, _) => self.stop_by = self.stop_by.or(Some(now + STOP_TIMEOUT)),
            (Event::HolderAnswered, Phase::Standby { .. }) if self.has_spare_loops => {
                self.discard_loops(&mut actions);
            }
            (Event::Replied(id, reply), _) if id == self.last_call => self.on_reply(reply, now, &mut actions),
            (Event::Fetched { from: sender, checkpoint }, Phase::Fetching { from, attempt })
                if sender == from.key =>
            {
                if checkpoint.is_some() || attempt == FETCH_ATTEMPTS {
                    self.start_loops(checkpoint, &mut actions);
                } else {
                    self.phase = Phase::Fetching { from, attempt: attempt + 1 };
                    actions.push(Action::Fetch(from));
                }
            }
            (Event::LoopsStarted { epoch, continued }, Phase::Starting) if epoch == self.epoch => {
                self.phase = Phase::Holding { zero_at: (!continued).then_some(now) };
                self.hurry();
            }
            (Event::LoopsSaved, Phase::Saving) => {
                self.phase = Phase::Releasing { until: now + RELEASE_TIMEOUT };
                self.next_call = now;
            }
            // A tick, or a message that is late or repeated.
            _ => {}
        }
        self.is_ready |= self.observed.is_failing || self.is_member(self.me.key);
        self.go_on_stopping(now, &mut actions);
        if self.pending.is_none() && self.next_call <= now && self.phase != Phase::Stopped {
            self.send(Call::Get, now, &mut actions);
        }
        actions
    }

    /// When `handle` must be called even if nothing has happened.
    pub fn next_tick(&self) -> Option<Instant> {
        if self.phase == Phase::Stopped {
            return None;
        }
        let next_call = self.pending.is_none().then_some(self.next_call);
        [next_call, self.deadline()].into_iter().flatten().min()
    }

    /// How to answer a request that arrived at `arrived`. Unless it `can_wait`, it is answered here and now.
    pub fn route(&mut self, arrived: Instant, can_wait: bool, now: Instant) -> Route {
        let other_holder = self.holder().filter(|holder| holder.key != self.me.key);
        let is_released = self.observed.record().is_some_and(|record| record.released);
        let is_changing_hands = match self.phase {
            // Prometheus stamps a sample with the start of its scrape. For a request from before the totals
            // started at 0, that could put it before the last sample of the totals that went before.
            Phase::Holding { zero_at } if self.is_holder(now) && zero_at.is_none_or(|at| at <= arrived) => {
                return Route::Own(self.epoch);
            }
            Phase::Holding { .. } => false,
            Phase::Fetching { .. } | Phase::Starting | Phase::Saving | Phase::Releasing { .. } => true,
            Phase::Standby { .. } | Phase::Offering { .. } | Phase::Stopped => match other_holder {
                // The holder checks its own proof, so this is safe however old our knowledge is.
                Some(holder) if can_wait => return Route::Forward(holder),
                _ => self.phase != Phase::Stopped && (is_released || !self.observed.has_tried()),
            },
        };
        if is_changing_hands && can_wait && !self.observed.is_failing {
            return Route::Wait;
        }
        self.has_spare_loops = true;
        Route::WithoutCounters(self.epoch)
    }

    /// Whether this replica keeps the totals, though it may be unable to prove that at the moment.
    pub fn keeps_totals(&self) -> bool {
        matches!(self.phase, Phase::Fetching { .. } | Phase::Starting | Phase::Holding { .. })
    }

    /// Whether this replica may serve merged counters.
    pub fn is_holder(&self, now: Instant) -> bool {
        matches!(self.phase, Phase::Holding { .. }) && self.proven_until.is_some_and(|until| now < until)
    }

    /// The holder as last seen, unless it has released the lease.
    pub fn holder(&self) -> Option<Peer> {
        self.observed.record().filter(|record| !record.released)?.holder
    }

    pub fn is_member(&self, key: Key) -> bool {
        self.observed.record().is_some_and(|record| record.members.contains(&key))
    }

    pub fn is_ready(&self) -> bool {
        self.is_ready
    }

    pub fn is_cut_off(&self) -> bool {
        self.observed.is_failing
    }

    pub fn is_writing(&self) -> bool {
        self.pending.as_ref().is_some_and(|call| call.is_write)
    }

    pub fn is_fetching(&self) -> bool {
        matches!(self.phase, Phase::Fetching { .. })
    }

    pub fn epoch(&self) -> Epoch {
        self.epoch
    }

    pub fn has_stopped(&self) -> bool {
        self.phase == Phase::Stopped
    }

    fn on_reply<C>(&mut self, reply: Reply, now: Instant, actions: &mut Vec<Action<C>>) {
        let Some(call) = self.pending.take() else { return };
        match reply {
            Reply::Found(stored) => self.observed.see(Some(stored), now),
            Reply::Missing => self.observed.see(None, now),
            Reply::Conflict => return self.hurry(),
            Reply::Failed => return self.observed.is_failing = true,
        }
        let record = self.observed.record().cloned().unwrap_or_default();
        let is_mine = record.holder == Some(self.me);
        if is_mine && call.is_write {
            self.proven_until = Some(call.sent + PROOF_LASTS);
        }
        self.follow(&record, is_mine, now, actions);
        if call.is_write {
            return;
        }
        let Some(stored) = self.observed.stored().cloned() else {
            if self.stop_by.is_none() {
                self.send(Call::Create(record.joined_by(self.me.key)), now, actions);
            }
            return;
        };
        if let Some(record) = self.next_record(&record, now) {
            self.send(Call::Update(Stored { record, ..stored }), now, actions);
        }
    }

    /// Moves to the phase that the Lease calls for.
    fn follow<C>(&mut self, record: &Record, is_mine: bool, now: Instant, actions: &mut Vec<Action<C>>) {
        let is_wanted = (is_mine && record.released) || record.predecessor == Some(self.me);
        match self.phase {
            Phase::Standby { .. } if is_mine => match record.predecessor {
                Some(from) => {
                    self.phase = Phase::Fetching { from, attempt: 1 };
                    actions.push(Action::Fetch(from));
                }
                None => self.start_loops(None, actions),
            },
            Phase::Standby { .. } => self.phase = Phase::Standby { is_bidding: false },
            Phase::Fetching { .. } | Phase::Starting | Phase::Holding { .. } if !is_mine => {
                self.phase = Phase::Standby { is_bidding: false };
                self.proven_until = None;
                self.discard_loops(actions);
            }
            Phase::Releasing { .. } if is_wanted => {
                self.phase = Phase::Offering { until: now + RELEASE_TIMEOUT }
            }
            Phase::Releasing { .. } | Phase::Offering { .. } if !is_mine && !is_wanted => {
                self.phase = Phase::Stopped;
            }
            _ => {}
        }
    }

    /// What to write over a record that has just been read.
    fn next_record(&mut self, record: &Record, now: Instant) -> Option<Record> {
        match self.phase {
            Phase::Standby { .. } if self.stop_by.is_some() => None,
            Phase::Standby { .. } if self.observed.may_take(now) => {
                self.phase = Phase::Standby { is_bidding: true };
                Some(record.taken_by(self.me))
            }
            Phase::Standby { .. } => (!self.is_member(self.me.key)).then(|| record.joined_by(self.me.key)),
            Phase::Fetching { .. } | Phase::Starting => Some(record.renewed()),
            Phase::Holding { .. } => Some(Record { predecessor: None, ..record.renewed() }),
            Phase::Releasing { .. } => Some(Record { released: true, predecessor: None, ..record.renewed() }),
            Phase::Saving | Phase::Offering { .. } | Phase::Stopped => None,
        }
    }

    fn go_on_stopping<C>(&mut self, now: Instant, actions: &mut Vec<Action<C>>) {
        let Some(deadline) = self.deadline() else { return };
        match self.phase {
            Phase::Standby { is_bidding: false } => self.phase = Phase::Stopped,
            _ if deadline <= now => self.phase = Phase::Stopped,
            Phase::Holding { .. } => {
                self.phase = Phase::Saving;
                self.epoch.0 += 1;
                actions.push(Action::Loops(LoopAction::Save));
            }
            _ => {}
        }
    }

    /// When a stopping replica gives up.
    fn deadline(&self) -> Option<Instant> {
        let has_successor = self.holder().is_some_and(|holder| holder != self.me);
        match self.phase {
            Phase::Releasing { until } | Phase::Offering { until } if !has_successor => {
                self.stop_by.map(|stop_by| stop_by.min(until))
            }
            _ => self.stop_by,
        }
    }

    fn start_loops<C>(&mut self, checkpoint: Option<C>, actions: &mut Vec<Action<C>>) {
        self.phase = Phase::Starting;
        self.epoch.0 += 1;
        actions.push(Action::Loops(LoopAction::Start { epoch: self.epoch, checkpoint }));
    }

    fn discard_loops<C>(&mut self, actions: &mut Vec<Action<C>>) {
        self.has_spare_loops = false;
        self.epoch.0 += 1;
        actions.push(Action::Loops(LoopAction::Discard));
    }

    fn hurry(&mut self) {
        self.next_call = self.next_call.min(self.last_sent + QUICK_INTERVAL);
    }

    fn send<C>(&mut self, call: Call, now: Instant, actions: &mut Vec<Action<C>>) {
        let interval = match self.phase {
            Phase::Releasing { .. } | Phase::Offering { .. } => QUICK_INTERVAL,
            Phase::Holding { .. } if !self.observed.is_failing => RENEW_INTERVAL,
            _ => POLL_INTERVAL,
        };
        self.pending = Some(PendingCall { sent: now, is_write: !matches!(call, Call::Get) });
        self.last_call.0 += 1;
        self.last_sent = now;
        self.next_call = now + interval;
        actions.push(Action::Call(self.last_call, call));
    }
}
