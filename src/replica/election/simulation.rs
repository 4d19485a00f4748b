//! A cluster in one thread: replicas with clocks of their own, an API server, a broker, and a network that
//! loses, delays and repeats messages. A seed decides all that happens.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::time::{Duration, Instant};

use super::machine::Election;
use super::messages::{Action, Call, CallId, Event, LoopAction, Reply, Route};
use crate::replica::record::{Key, Peer, Record, Stored};

/// Milliseconds since the schedule began. The broker's counter rises by 1 in each.
pub type Time = u64;

const CALL_TIMEOUT: Time = 3_000;
const FETCH_TIMEOUT: Time = 4_000;
const MAX_WAIT: Time = 5_000;

/// How badly the world behaves.
#[derive(Clone, Copy)]
pub struct Weather {
    /// The chances that a message is lost, is repeated, and takes up to 20 s.
    pub lost: f64,
    pub repeated: f64,
    pub late: f64,
    /// By how much a clock may run fast or slow.
    pub drift: f64,
    /// The broker's counter falls to 0 at this interval, which makes an old checkpoint differ from a new one.
    pub broker_restarts: Time,
}

/// What can be done to the cluster. The numbers are replicas, in the order in which they were started.
#[derive(Clone, Copy, Debug)]
pub enum Incident {
    Start,
    Terminate(usize),
    Kill(usize),
    Freeze(usize, Time),
    CutOffFromApi(usize, Time),
    ApiOutage(Time),
    DeleteLease,
}

/// The merged counter as a scraper received it.
#[derive(Clone, Copy, Debug)]
pub struct Sample {
    pub asked: Time,
    pub fetched: Time,
    pub answered: Time,
    pub total: u64,
}

/// A scrape loop with one merged counter of one member. It is also its own checkpoint.
#[derive(Clone, Copy, Debug, Default)]
struct Loop {
    total: u64,
    last_fetch: Option<Time>,
}

#[derive(Clone, Copy)]
struct Request {
    asked: Time,
    /// The replica that the scraper asked.
    entry: usize,
}

#[derive(Clone)]
enum Step {
    Event(Event<Loop>),
    Tick,
    /// A call reaches the API server.
    Call(CallId, Call),
    FetchRequest {
        by: usize,
        id: u64,
    },
    FetchEnd {
        id: u64,
        from: Key,
        checkpoint: Option<Loop>,
    },
    Loops(LoopAction<Loop>),
    Route(Request),
    Round(Request, Route),
    Answer(Request, Route, Sample),
}

struct Process {
    election: Election,
    clock_speed: f64,
    is_alive: bool,
    frozen_until: Time,
    cut_off_until: Time,
    next_tick: Option<Time>,
    /// The fetch that has not ended yet.
    fetch: Option<u64>,
    /// When the actions on its scrape loop that are queued will be done.
    loops_busy_until: Time,
    scrape_loop: Loop,
    saved: Option<Loop>,
}

pub struct Cluster {
    pub random: fastrand::Rng,
    pub weather: Weather,
    pub now: Time,
    pub samples: Vec<Sample>,
    /// When each request was made that got an answer with no merged counters.
    without_counters: Vec<Time>,
    /// The replicas whose checkpoints were restored, once for each time.
    pub restored_from: Vec<Key>,
    origin: Instant,
    /// By time and then by the order in which they were added. The number is the replica concerned.
    queue: BTreeMap<(Time, u64), (usize, Step)>,
    sequence: u64,
    processes: Vec<Process>,
    lease: Option<Stored>,
    api_down_until: Time,
}

fn peer(index: usize) -> Peer {
    Peer { key: Key([index as u8; 32]), address: SocketAddr::from((Ipv4Addr::LOCALHOST, index as u16)) }
}

fn index_of(peer: Peer) -> usize {
    peer.address.port().into()
}

impl Cluster {
    /// The Lease begins as released by a replica that is gone, so that no schedule spends its time waiting.
    pub fn new(seed: u64, weather: Weather) -> Cluster {
        let record = Record { released: true, ..Record::default() };
        Cluster {
            random: fastrand::Rng::with_seed(seed),
            weather,
            now: 0,
            samples: Vec::new(),
            without_counters: Vec::new(),
            restored_from: Vec::new(),
            origin: Instant::now(),
            queue: BTreeMap::new(),
            sequence: 0,
            processes: Vec::new(),
            lease: Some(Stored { record, uid: "first".into(), version: "first".into() }),
            api_down_until: 0,
        }
    }

    pub fn running(&self) -> Vec<usize> {
        let runs = |process: &Process| process.is_alive && !process.election.has_stopped();
        (0..self.processes.len()).filter(|&index| runs(&self.processes[index])).collect()
    }

    pub fn holder(&self) -> Option<usize> {
        self.lease.as_ref()?.record.holder.map(index_of)
    }

    /// How many requests from this time on got no merged counters. One that the network repeated may get both.
    pub fn answers_without_counters(&self, since: Time) -> usize {
        let has_sample = |asked: Time| self.samples.iter().any(|sample| sample.asked == asked);
        self.without_counters.iter().filter(|&&asked| asked >= since && !has_sample(asked)).count()
    }

    pub fn cause(&mut self, incident: Incident) {
        match incident {
            Incident::Start => {
                let index = self.processes.len();
                let clock_speed = 1.0 + self.weather.drift * (2.0 * self.random.f64() - 1.0);
                self.processes.push(Process {
                    election: Election::new(peer(index), self.origin),
                    clock_speed,
                    is_alive: true,
                    frozen_until: 0,
                    cut_off_until: 0,
                    next_tick: None,
                    fetch: None,
                    loops_busy_until: 0,
                    scrape_loop: Loop::default(),
                    saved: None,
                });
                self.handle(index, Event::Tick);
            }
            Incident::Terminate(index) => self.after(0, index, Step::Event(Event::Stop)),
            Incident::Kill(index) => self.processes[index].is_alive = false,
            Incident::Freeze(index, time) => self.processes[index].frozen_until = self.now + time,
            Incident::CutOffFromApi(index, time) => self.processes[index].cut_off_until = self.now + time,
            Incident::ApiOutage(time) => self.api_down_until = self.now + time,
            Incident::DeleteLease => self.lease = None,
        }
    }

    /// Lets time pass, in which a random replica is scraped about once a second.
    pub fn run_for(&mut self, time: Time) {
        let end = self.now + time;
        while self.now < end {
            let running = self.running();
            if let Some(entry) = self.random.choice(running) {
                self.after(0, entry, Step::Route(Request { asked: self.now, entry }));
            }
            let pause_end = end.min(self.now + self.random.u64(1..2_000));
            while let Some(next) = self.queue.first_entry().filter(|next| next.key().0 <= pause_end) {
                let ((time, _), (index, step)) = next.remove_entry();
                self.now = time;
                self.step(index, step);
            }
            self.now = pause_end;
        }
    }

    fn after(&mut self, delay: Time, index: usize, step: Step) {
        self.sequence += 1;
        self.queue.insert((self.now + delay, self.sequence), (index, step));
    }

    fn send(&mut self, index: usize, message: Step) {
        if self.random.f64() < self.weather.repeated {
            let delay = self.random.u64(1..20_000);
            self.after(delay, index, message.clone());
        }
        if self.random.f64() >= self.weather.lost {
            let longest = if self.random.f64() < self.weather.late { 20_000 } else { 40 };
            let delay = self.random.u64(1..longest);
            self.after(delay, index, message);
        }
    }

    fn clock(&self, index: usize, time: Time) -> Instant {
        self.origin + Duration::from_secs_f64(time as f64 * self.processes[index].clock_speed / 1000.0)
    }

    fn step(&mut self, index: usize, step: Step) {
        let now = self.now;
        let process = &mut self.processes[index];
        match step {
            Step::Call(id, call) => {
                if process.cut_off_until <= now && self.api_down_until <= now {
                    let reply = self.api_server(call);
                    self.send(index, Step::Event(Event::Replied(id, reply)));
                }
            }
            _ if !process.is_alive => {}
            // What piles up for a frozen process is taken in any order, except for the queue of its loop.
            _ if now < process.frozen_until => {
                let in_order = matches!(step, Step::Loops(_));
                let delay = process.frozen_until - now + if in_order { 0 } else { self.random.u64(0..20) };
                self.after(delay, index, step);
            }
            Step::Event(event) => self.handle(index, event),
            Step::Tick => {
                if process.next_tick.take_if(|tick| *tick <= now).is_some() {
                    self.handle(index, Event::Tick);
                }
            }
            Step::FetchRequest { by, id } => {
                let checkpoint = if process.election.has_stopped() { None } else { process.saved };
                self.send(by, Step::FetchEnd { id, from: peer(index).key, checkpoint });
            }
            // The time-out of a fetch that has ended does not fire. A reply may come at any time.
            Step::FetchEnd { id, from, checkpoint } => {
                if process.fetch.take_if(|open| *open == id).is_some() || checkpoint.is_some() {
                    self.handle_fetched(index, from, checkpoint);
                }
            }
            Step::Loops(LoopAction::Start { epoch, checkpoint }) => {
                process.scrape_loop = checkpoint.unwrap_or_default();
                self.handle(index, Event::LoopsStarted { epoch, continued: checkpoint.is_some() });
            }
            Step::Loops(LoopAction::Save) => {
                process.saved = Some(std::mem::take(&mut process.scrape_loop));
                self.handle(index, Event::LoopsSaved);
            }
            Step::Loops(LoopAction::Discard) => process.scrape_loop = Loop::default(),
            Step::Route(request) => self.route(index, request),
            Step::Round(request, route) => {
                let total = process.scrape_loop.scrape(now, self.weather.broker_restarts);
                let sample = Sample { asked: request.asked, fetched: now, answered: now, total };
                let delay = self.random.u64(1..300);
                self.after(delay, index, Step::Answer(request, route, sample));
            }
            Step::Answer(request, Route::WithoutCounters(_), _) => self.without_counters.push(request.asked),
            Step::Answer(request, route, _) if self.current_route(index, request) != route => {
                self.route(index, request);
            }
            Step::Answer(request, _, sample) => {
                self.samples.push(Sample { answered: now, ..sample });
                if request.entry != index {
                    self.after(1, request.entry, Step::Event(Event::HolderAnswered));
                }
            }
        }
    }

    fn handle_fetched(&mut self, index: usize, from: Key, checkpoint: Option<Loop>) {
        let before = self.processes[index].election.epoch();
        self.handle(index, Event::Fetched { from, checkpoint });
        let election = &self.processes[index].election;
        if checkpoint.is_some() && election.epoch() != before && election.keeps_totals() {
            self.restored_from.push(from);
        }
    }

    fn handle(&mut self, index: usize, event: Event<Loop>) {
        let clock = self.clock(index, self.now);
        for action in self.processes[index].election.handle(event, clock) {
            match action {
                Action::Call(id, call) => {
                    self.send(index, Step::Call(id, call));
                    self.after(CALL_TIMEOUT, index, Step::Event(Event::Replied(id, Reply::Failed)));
                }
                Action::Fetch(from) => {
                    let id = self.sequence;
                    self.processes[index].fetch = Some(id);
                    self.send(index_of(from), Step::FetchRequest { by: index, id });
                    self.after(FETCH_TIMEOUT, index, Step::FetchEnd { id, from: from.key, checkpoint: None });
                }
                Action::Loops(action) => {
                    let process = &mut self.processes[index];
                    process.loops_busy_until =
                        process.loops_busy_until.max(self.now) + self.random.u64(1..500);
                    let delay = process.loops_busy_until - self.now;
                    self.after(delay, index, Step::Loops(action));
                }
            }
        }
        let process = &mut self.processes[index];
        let Some(tick) = process.election.next_tick() else { return };
        let delay = (tick.duration_since(clock).as_secs_f64() * 1000.0 / process.clock_speed) as Time + 1;
        if process.next_tick.is_none_or(|planned| self.now + delay < planned) {
            process.next_tick = Some(self.now + delay);
            self.after(delay, index, Step::Tick);
        }
    }

    fn current_route(&mut self, index: usize, request: Request) -> Route {
        let arrived = self.clock(index, request.asked);
        let now = self.clock(index, self.now);
        self.processes[index].election.route(arrived, self.now < request.asked + MAX_WAIT, now)
    }

    fn route(&mut self, index: usize, request: Request) {
        let is_forwarded = index != request.entry;
        if is_forwarded && !self.processes[index].election.keeps_totals() {
            self.after(0, request.entry, Step::Event(Event::Hurry));
            return self.after(200, request.entry, Step::Route(request));
        }
        match self.current_route(index, request) {
            Route::Forward(holder) => self.send(index_of(holder), Step::Route(request)),
            Route::Wait => self.after(200, index, Step::Route(request)),
            route => {
                let delay = self.random.u64(1..500);
                self.after(delay, index, Step::Round(request, route));
            }
        }
    }

    fn api_server(&mut self, call: Call) -> Reply {
        let version = || self.sequence.to_string().into();
        let written = match (call, &self.lease) {
            (Call::Get, Some(stored)) => return Reply::Found(stored.clone()),
            (Call::Get, None) => return Reply::Missing,
            (Call::Create(record), None) => Stored { record, uid: version(), version: version() },
            (Call::Update(new), Some(old)) if new.version == old.version => {
                Stored { version: version(), ..new }
            }
            (Call::Create(_) | Call::Update(_), _) => return Reply::Conflict,
        };
        self.sequence += 1;
        Reply::Found(self.lease.insert(written).clone())
    }
}

impl Loop {
    /// As in the engine, a member's first value adds nothing, and after a reset it counts from 0.
    fn scrape(&mut self, now: Time, broker_restarts: Time) -> u64 {
        let last_restart = now - now % broker_restarts;
        self.total += self.last_fetch.replace(now).map_or(0, |last| now - last.max(last_restart));
        self.total
    }
}
