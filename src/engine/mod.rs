//! Plan, scrapes and state in, a snapshot out. Synchronous: it opens no socket and reads no clock.
//!
//! A round has two halves. Each [`Source`] reads its target's body, on any thread, and only stages it.
//! [`Engine::merge`] then folds the sources that were read whole into the output, so a scrape applies
//! whole or not at all.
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

mod merge;
mod options;
mod out_sets;
mod round;
mod rounds;
mod routing;
mod snapshot;
mod source;

use std::io::BufRead;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use self::merge::Merger;
pub use self::merge::{Conflict, Flow, MergeReport};
pub use self::options::{Counters, Limits, Options, Time};
use self::out_sets::OutSets;
use self::round::Slot;
pub use self::round::{LabelSetId, Round, StagedMetric, StagedScrape, TargetLabels, TargetReader};
use self::rounds::Rounds;
pub use self::routing::{Explained, Explanation, MergeOrigin, Met, Router, Verdict};
pub use self::snapshot::{OwnFamily, SeriesView, Snapshot};
use self::source::Source;
pub use self::source::{Framing, InvalidLine, ReadError, ReadReport};
pub use crate::rules::ROLLUP;
use crate::rules::{Plan, Top};

/// The state of one job, or of one view of a single target.
pub struct Engine {
    plan: Arc<Plan>,
    options: Options,
    /// Made when it is first asked for.
    router: Option<Arc<Router>>,
    out_sets: Arc<OutSets>,
    tracked: Arc<AtomicUsize>,
    rounds: Rounds,
    merger: Merger,
    targets: round::Slots,
}

impl Engine {
    pub fn new(plan: Arc<Plan>, options: Options) -> Engine {
        let (router, out_sets, tracked, rounds, merger) = Default::default();
        Engine { plan, options, router, out_sets, tracked, rounds, merger, targets: Default::default() }
    }

    /// Changes the rules between rounds. Baselines stay, and so does the total of every merged counter that
    /// the new rules still write.
    pub fn reload(&mut self, plan: Arc<Plan>, options: Options) {
        (self.plan, self.options, self.router) = (plan, options, None);
    }

    /// Starts a round. Its readers all apply the rules as they stand now.
    pub fn start_round(&mut self, now: Time) -> Round {
        Round { router: self.router(now), targets: self.targets.clone() }
    }

    /// Ends a round. A target that is not among `scrapes` counts as down, and its members age.
    pub fn commit(
        &mut self,
        _round: Round,
        scrapes: impl IntoIterator<Item = StagedScrape>,
        now: Time,
    ) -> Snapshot {
        let mut scrapes: Vec<StagedScrape> = scrapes.into_iter().collect();
        let slots: Vec<Slot> = self.targets.lock().unwrap().values().cloned().collect();
        let mut idle: Vec<_> = slots.iter().map(|slot| slot.lock().unwrap()).collect();
        let staged = scrapes.iter_mut().filter_map(|scrape| scrape.reader.source.as_mut());
        let snapshot = self.merge(staged.chain(idle.iter_mut().filter_map(|slot| slot.as_mut())), now);
        drop(idle);
        snapshot
    }

    /// The rules as they stand now, for asking what they do with a series.
    pub fn router(&mut self, now: Time) -> Arc<Router> {
        self.router.take_if(|router| !router.holds_at(now.wall));
        self.current_router(now)
    }

    fn current_router(&mut self, now: Time) -> Arc<Router> {
        let Engine { plan, options, out_sets, tracked, .. } = self;
        let new = || {
            Arc::new(Router::new(plan.clone(), options.clone(), now.wall, out_sets.clone(), tracked.clone()))
        };
        self.router.get_or_insert_with(new).clone()
    }

    /// Ends a round. Sources whose read failed belong here too, so that their members age. What was read
    /// under other rules than the current ones is discarded.
    fn merge<'a>(&mut self, sources: impl IntoIterator<Item = &'a mut Source>, now: Time) -> Snapshot {
        let (router, round) = (self.current_router(now), self.rounds.next(now.monotonic));
        let mut sources: Vec<&mut Source> = sources.into_iter().collect();
        let mut resets = 0;
        for source in &mut sources {
            if source.staged && !source.router.as_ref().is_some_and(|own| Arc::ptr_eq(own, &router)) {
                source.discard();
            }
            source.age(round);
            if source.staged {
                resets += source.take_increases(round);
            }
        }
        let staged: Vec<&Source> =
            sources.iter().map(|source| &**source).filter(|source| source.staged).collect();
        let mut snapshot = self.merger.merge(&router, &staged, round);
        snapshot.report.resets = resets;
        snapshot.report.tracked_series =
            sources.iter_mut().map(|source| source.end_round(round) as u64).sum();
        snapshot
    }

    /// The values that this `top` of the plan selected in the last round, in no order.
    pub fn named(&self, top: &Top) -> impl Iterator<Item = String> {
        self.merger.named(top)
    }

    /// A whole round with one target. A read that fails still counts as a round.
    pub fn scrape(&mut self, input: impl BufRead, now: Time) -> Result<(ReadReport, Snapshot), ReadError> {
        let round = self.start_round(now);
        match round.reader("", &TargetLabels::default()).read(input, Framing::Text) {
            Ok(staged) => Ok((staged.report(), self.commit(round, [staged], now))),
            Err(error) => {
                self.commit(round, [], now);
                Err(error)
            }
        }
    }
}
