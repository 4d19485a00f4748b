//! Applies a plan to scrapes, and keeps merged counters. Synchronous: it opens no socket, and time is passed in.
//!
//! A *round* is one scrape of all of a job's targets. Its data goes one way:
//!
//! 1. `ingest` reads each body, on any thread, and stages its values. It asks `routing` what the rules do with a
//!    series, once, and caches the answer.
//! 2. [`Engine::commit`] takes the scrapes that were read whole, so each applies whole or not at all. `aggregate`
//!    has `counters` turn values into increases, and merges them. `budget` folds what does not fit.
//! 3. The result is a [`Snapshot`].
//!
//! ```
//! use promprune::engine::{Engine, Options, Time};
//!
//! let plan = promprune::rules::parse("mine.yaml", "rules: [{aggregate: lag, by: [topic]}]")?;
//! let mut engine = Engine::new(plan.into(), Options::default());
//! let body = "lag{topic=\"a\",partition=\"0\"} 2\nlag{topic=\"a\",partition=\"1\"} 3\n";
//! let (_, snapshot) = engine.scrape(body.as_bytes(), Time::now())?;
//! let mut text = Vec::new();
//! snapshot.write_to(&mut text)?;
//! assert!(text.ends_with(b"lag{topic=\"a\"} 5\n"));
//! # Ok::<(), anyhow::Error>(())
//! ```

mod aggregate;
mod budget;
mod checkpoint;
mod counters;
mod ingest;
mod options;
mod output_labels;
mod paged_map;
mod report;
mod retention;
mod routing;
mod snapshot;

use std::borrow::Borrow;
use std::io::BufRead;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use foldhash::{HashMap, HashSet};

use self::aggregate::{Aggregation, Observer, Selections};
pub use self::budget::{BudgetReport, Finding, Protected, TooSmall};
use self::budget::{BudgetState, Gate, Terms};
pub use self::checkpoint::{Checkpoint, DecodeError, Decoder, TooOld};
use self::counters::{CounterState, Expendable};
pub use self::ingest::raw::{Cause, Names, Omission, RawMetric, RawScrape, TimeLimit, first_word};
use self::ingest::{Caches, ReadContext};
pub use self::ingest::{LabelSetId, StagedMetric, StagedScrape, TargetReader};
pub use self::options::{Counters, Limits, Options, Time};
use self::output_labels::{LabelTable, OutputLabels};
pub use self::report::{Conflict, Flow, MergeReport, Warning};
use self::retention::{RoundNumber, Timeline};
pub use self::routing::{
    Explained, Explanation, MergeOrigin, Met, Router, SharedRouter, TargetLabels, UnknownJob, Verdict,
    relabel,
};
pub use self::snapshot::{Format, OwnFamily, SeriesView, Snapshot};
pub use crate::exposition::reader::{Framing, InvalidLine, ReadError, ReadReport};
use crate::memory::{Quota, Share};
use crate::rules::{Plan, Top};
use crate::sync::lock;

/// Labels that nothing uses are swept away once in this many rounds, and whenever a target fails.
const SWEEP_EVERY: u32 = 4;

/// The state of one job, or of one target that is scraped on its own.
pub struct Engine {
    plan: Arc<Plan>,
    options: Options,
    /// The rules and options as readers get them. Made when it is first needed.
    context: Option<Arc<ReadContext>>,
    /// `limits.series`, which the targets divide among them.
    series_quota: Quota,
    caches: Caches,
    /// The text of all output labels.
    labels: Arc<Mutex<LabelTable>>,
    rounds_since_sweep: u32,
    rounds_started: u64,
    /// For each address, the number of the last round to start whose read of it has been committed.
    newest_reads: HashMap<Arc<str>, u64>,
    /// The addresses of the targets whose scrape failed in the last round.
    down: HashSet<String>,

    timeline: Timeline,
    counters: CounterState,
    selections: Selections,
    budget: BudgetState,
    /// The memory of the labels and the counters. Each target has a share of its own for the rest.
    memory: Share,
    /// The part of it that is for members that have been absent for a while. It gives way to scrapes.
    absent_memory: Share,
}

/// A round that has started. [`Engine::commit`] ends it.
#[derive(Clone)]
pub struct Round {
    number: u64,
    context: Arc<ReadContext>,
    caches: Caches,
    /// The addresses whose scrapes it expects.
    asked: Arc<Mutex<HashSet<String>>>,
    is_hasty: bool,
    own_series: usize,
    protected: Protected,
    gapless_since: RoundNumber,
    /// How many members each target has. The engine holds their memory, even if the target's cache is gone.
    known_members: Arc<HashMap<Box<str>, usize>>,
}

impl Round {
    /// The reader of one target. Counters' baselines follow `address`, whatever the labels.
    pub fn reader(&self, address: &str, target: &TargetLabels) -> TargetReader {
        self.expect(address);
        let mut cache = self.caches.lend(address, target, &self.context);
        if let Some(&members) = self.known_members.get(address) {
            cache.allowance.expect_counters(members);
        }
        TargetReader::new(cache, self.context.clone(), self.number)
    }

    /// Makes a target part of the round, whose scrape comes from another round with the same rules.
    pub fn expect(&self, address: &str) {
        lock(&self.asked).insert(address.to_owned());
    }

    pub fn has_the_rules_of(&self, other: &Round) -> bool {
        Arc::ptr_eq(&self.context, &other.context)
    }

    /// Tells a budget how many series the caller adds to the response, apart from one for each [`Finding`], and
    /// which names to fold last.
    pub fn inform_budget(&mut self, own_series: usize, protected: Protected) {
        self.own_series = own_series;
        self.protected = protected;
    }

    /// Says that it was cut short for a client with a short time-out, while a more patient one scrapes too. So that
    /// the patient one's answers stay the same, no `top` is ranked, and the targets that it lacks have had no gap.
    pub fn mark_hasty(&mut self) {
        self.is_hasty = true;
    }
}

fn series_quota(options: &Options) -> Quota {
    // For one round, targets that have not grown may be read beside the one that has.
    Quota::new(options.limits.series, options.limits.series.saturating_mul(2))
}

impl Engine {
    pub fn new(plan: Arc<Plan>, options: Options) -> Engine {
        Engine {
            plan,
            context: None,
            series_quota: series_quota(&options),
            caches: Caches::default(),
            labels: Arc::default(),
            rounds_since_sweep: 0,
            rounds_started: 0,
            newest_reads: HashMap::default(),
            down: HashSet::default(),
            timeline: Timeline::default(),
            counters: CounterState::default(),
            selections: Selections::default(),
            budget: BudgetState::default(),
            memory: options.memory.share(),
            absent_memory: options.memory.yielding_share(),
            options,
        }
    }

    /// Changes the rules for the rounds that start from now on. Baselines stay, and so does the total of every
    /// merged counter that the new rules still write.
    pub fn reload(&mut self, plan: Arc<Plan>, options: Options) {
        if (options.limits.series, &options.memory) != (self.options.limits.series, &self.options.memory) {
            (self.series_quota, self.memory) = (series_quota(&options), options.memory.share());
            self.absent_memory = options.memory.yielding_share();
            self.caches.clear();
        }
        (self.plan, self.options, self.context) = (plan, options, None);
    }

    fn context(&mut self, now: Time) -> &Arc<ReadContext> {
        self.context.take_if(|context| !context.router.holds_at(now.wall));
        self.context.get_or_insert_with(|| {
            Arc::new(ReadContext {
                router: self.options.router.get(&self.plan, now.wall),
                options: self.options.clone(),
                series: self.series_quota.clone(),
                labels: self.labels.clone(),
            })
        })
    }

    /// The rules as they stand now, for asking what they do with a series.
    pub fn router(&mut self, now: Time) -> Arc<Router> {
        self.context(now).router.clone()
    }

    /// Starts a round. Its readers all apply the rules as they stand now.
    pub fn start_round(&mut self, now: Time) -> Round {
        let context = self.context(now).clone();
        self.rounds_started += 1;
        let known_members =
            self.counters.baselines.iter().map(|(address, target)| (address.clone(), target.members()));
        Round {
            number: self.rounds_started,
            context,
            caches: self.caches.clone(),
            asked: Arc::default(),
            is_hasty: false,
            own_series: 0,
            protected: Protected::default(),
            gapless_since: self.timeline.last_patient_round(),
            known_members: Arc::new(known_members.collect()),
        }
    }

    /// Ends a round. A target that is not among `scrapes` counts as down, and its members age.
    ///
    /// Rounds may overlap, share scrapes and end in any order. Each increase counts once.
    pub fn commit(
        &mut self,
        round: Round,
        scrapes: impl IntoIterator<Item = impl Borrow<StagedScrape>>,
        now: Time,
    ) -> Snapshot {
        let held: Vec<_> = scrapes.into_iter().collect();
        let scrapes: Vec<&StagedScrape> = held.iter().map(Borrow::borrow).collect();
        let mut down = lock(&round.asked).clone();
        let has_all_targets = scrapes.len() >= down.len();
        let moment = self.timeline.next(now.monotonic, round.is_hasty);
        self.counters.expire(moment);
        for scrape in &scrapes {
            debug_assert!(Arc::ptr_eq(scrape.context(), &round.context), "it was read under other rules");
            down.remove(&**scrape.address());
            scrape.committed_at.get_or_init(|| now.monotonic);
            let newest = self.newest_reads.entry(scrape.address().clone()).or_default();
            *newest = scrape.round.max(*newest);
        }
        let budget = round.context.budget();
        if budget.is_none() {
            self.budget = BudgetState::default();
        }
        let terms = |budget| Terms {
            budget,
            own_series: round.own_series,
            targets: scrapes.len(),
            router: &round.context.router,
            protected: &round.protected,
            now: moment,
        };
        let (families, report) = Aggregation {
            // A round that has read nothing says nothing about room.
            gate: budget
                .filter(|_| !scrapes.is_empty())
                .map(|budget| Gate::open(&mut self.budget, terms(budget))),
            context: &round.context,
            table: &mut lock(&self.labels),
            counters: &mut self.counters,
            selections: &mut self.selections,
            observer: Observer {
                now: moment,
                timeline: &self.timeline,
                gapless_since: round.gapless_since,
                newest_reads: &self.newest_reads,
            },
            has_all_targets,
            ranks_tops: !round.is_hasty,
        }
        .run(&scrapes);
        drop(held);
        self.caches.expire(self.timeline.lately());
        self.down = down;
        self.hold_memory(now);
        let gave_way = self.give_way();
        self.rounds_since_sweep += 1;
        if gave_way || !has_all_targets || self.rounds_since_sweep >= SWEEP_EVERY {
            self.sweep(families.iter().flat_map(|family| family.series().map(|(_, series)| series.labels)));
            self.hold_memory(now);
        }
        Snapshot::new(families, lock(&self.labels).texts().clone(), report)
    }

    /// Ends a round whose result nobody will see. No later result changes, and what only it needed is freed.
    pub fn discard(&mut self, round: &Round, now: Time) {
        self.caches.keep_only(&lock(&round.asked));
        self.sweep(std::iter::empty());
        self.hold_memory(now);
    }

    fn expendable(&self) -> Expendable {
        self.counters.expendable(self.timeline.lately(), &self.down, &lock(&self.labels))
    }

    fn hold_memory(&mut self, now: Time) {
        let held =
            lock(&self.labels).bytes() + self.counters.bytes() + self.timeline.bytes() + self.budget.bytes();
        let absent = self.counters.expendable_bytes(&self.expendable()).min(held);
        self.absent_memory.resize(absent);
        self.memory.hold(held - absent, now.monotonic);
    }

    /// Forgets the members that have been absent longest, if the process needs their room. Says whether it has.
    fn give_way(&mut self) -> bool {
        let Some(room) = self.absent_memory.must_shrink_to() else { return false };
        self.counters.give_way(&self.expendable(), room);
        true
    }

    /// Frees the labels that no route, total or selection has, and that are not `in_use`.
    fn sweep(&mut self, in_use: impl Iterator<Item = OutputLabels>) {
        let mut table = lock(&self.labels);
        let mut marks = table.no_marks();
        if self.caches.mark(&mut marks) {
            marks.extend(in_use.chain(self.counters.output_labels()).chain(self.selections.output_labels()));
            self.budget.sweep(&mut marks);
            table.sweep(marks);
            self.rounds_since_sweep = 0;
            // No cache is lent out, so no older read is left to come.
            self.newest_reads.clear();
        }
    }

    /// Frees all that only makes scrapes fast, for an engine that may not be asked again soon. No result changes.
    pub fn drop_caches(&mut self, now: Time) {
        self.caches.clear();
        self.context = None;
        self.sweep(std::iter::empty());
        self.hold_memory(now);
    }

    /// Says that a scraper has asked, whether or not that starts a round. Members are then remembered for 4 more of
    /// its scrapes, however often others ask. `scraper` is its time-out in milliseconds, which tells it from the others.
    pub fn note_scraper(&mut self, scraper: u64, now: Time) {
        self.timeline.note_scraper(scraper, now.monotonic);
    }

    /// Whether a scraper with a longer time-out than this one has asked in the last two minutes.
    pub fn has_more_patient_scraper_than(&self, scraper: u64, now: Time) -> bool {
        self.timeline.has_more_patient_scraper_than(scraper, now.monotonic)
    }

    /// The memory of the labels and the counters, as of the last commit.
    pub fn held_bytes(&self) -> usize {
        self.memory.size() + self.absent_memory.size()
    }

    /// For how long a member that is absent is remembered, at the least.
    pub fn retention(&self) -> Duration {
        self.timeline.retention()
    }

    /// The baselines, totals, selections and folds after the last commit. The rest of the engine is freed.
    pub fn into_checkpoint(self, now: Time) -> Checkpoint {
        Checkpoint {
            time: self.timeline.time(now.monotonic),
            timeline: self.timeline,
            counters: self.counters,
            selections: self.selections,
            budget: self.budget,
            labels: std::mem::take(&mut lock(&self.labels)),
        }
    }

    /// Carries on from a checkpoint that was taken `age` ago. A pause before that costs nothing, as it would not
    /// have without the restart.
    pub fn restore(mut self, checkpoint: Checkpoint, age: Duration, now: Time) -> Result<Engine, TooOld> {
        let Checkpoint { mut timeline, time, counters, selections, budget, labels } = checkpoint;
        if age > timeline.retention() {
            return Err(TooOld { age, retention: timeline.retention() });
        }
        timeline.resume(time.saturating_add(age), now.monotonic);
        // Their routes refer to the former labels.
        self.caches.clear();
        self.context = None;
        self.labels = Arc::new(Mutex::new(labels));
        self.timeline = timeline;
        self.counters = counters;
        self.selections = selections;
        self.budget = budget;
        self.hold_memory(now);
        Ok(self)
    }

    /// The values that this `top` of the plan named in the last round, in no order.
    pub fn named(&self, top: &Top) -> impl Iterator<Item = String> {
        let texts = lock(&self.labels).texts().clone();
        self.selections.named(top).map(move |candidate| texts.labels(candidate).get(&top.of).to_owned())
    }

    /// A whole round with one target. A read that fails still counts as a round.
    pub fn scrape(&mut self, input: impl BufRead, now: Time) -> Result<(ReadReport, Snapshot), ReadError> {
        let round = self.start_round(now);
        match round.reader("", &TargetLabels::default()).read(input, Framing::Text) {
            Ok(staged) => Ok((staged.report(), self.commit(round, [staged], now))),
            Err(error) => {
                self.commit(round, None::<StagedScrape>, now);
                Err(error)
            }
        }
    }
}
