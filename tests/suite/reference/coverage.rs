//! Counts what has happened in a run, so that a run that never gets to a hard case fails.

use std::collections::BTreeMap;

macro_rules! events {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Event { $($(#[$doc])* $name,)* }

        impl Event {
            const ALL: &[Event] = &[$(Event::$name,)*];
        }
    };
}

events! {
    SeriesCompared,
    /// The manual allows any value for the series, or none. This must stay rare.
    SeriesNotJudged,
    RuleCountCompared,
    WarningCompared,

    TypeOverridden,
    TypeOverriddenWhileItsTargetIsDown,
    TypeWithdrawn,
    TypeWithdrawnAfterAnHour,

    MemberReset,
    MemberReturned,
    MemberForgotten,
    MemberMayHaveMoved,
    CaughtUpByATenth,
    GapAddedAtOnce,
    NamedAgainAfterAGap,
    MemberRememberedThroughFastRounds,
    MemberKeptThroughNewTargetLabels,
    SeriesReturnedAfterHistogramReset,
    BucketLeftOut,
    BucketRaised,
    TotalRestarted,
    OwnRollupLabelKept,

    NewlyNamed,
    SteadyValueNamed,

    BoundMatchedInAnotherSpelling,
    BoundRelabelledInAnotherSpelling,
    BoundNormalizedForPastedList,
    ImpliedJobRead,
    TargetLabelsRemoved,
    SeriesCollided,
    QuantilesCollided,
    RulesConflicted,

    NameEscaped,
    EscapedNameWasTaken,
    TargetLeftDiscovery,
    BodyCut,
    RefusedForSeries,
    RefusedForLineSize,
    /// Several targets had 16 or more series for each name, which the engine merges name by name.
    MergedNameByName,
    /// A long body had known series in a new order, so that the reader looks ahead.
    ShuffledBodyRead,
    CacheCompacted,
    RulesReloaded,
    CachesDropped,
    CheckpointRestored,
    StagedScrapeDropped,
    DroppedSeriesStaged,
    DroppedSeriesNotCached,
}

#[derive(Debug, Default)]
pub struct Coverage(BTreeMap<Event, u64>);

impl Coverage {
    pub fn count(&mut self, event: Event) {
        *self.0.entry(event).or_default() += 1;
    }

    pub fn count_if(&mut self, happened: bool, event: Event) {
        if happened {
            self.count(event);
        }
    }

    pub fn of(&self, event: Event) -> u64 {
        self.0.get(&event).copied().unwrap_or(0)
    }

    /// The events that never happened.
    pub fn missing(&self) -> Vec<Event> {
        Event::ALL.iter().copied().filter(|&event| self.of(event) == 0).collect()
    }
}
