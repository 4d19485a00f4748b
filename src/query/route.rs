//! Where each step of a query goes. Knows no rules, no store and no files.

use std::sync::Arc;
use std::time::Duration;

use crate::history::{TimeRange, Timestamp};

pub const SOURCE_HEADER: &str = "x-promprune-source";

/// The store's scrapes have other times than our rounds, and its old series end some scrapes after a change.
const BEFORE_CHANGE: Duration = Duration::from_secs(1);
const AFTER_CHANGE: Duration = Duration::from_secs(60);

/// What the store has for a query at some time.
#[derive(Clone, Debug, PartialEq)]
pub enum InStore {
    /// The rules cannot change the answer.
    Same,
    /// As `Same`, unless the window reaches into a time with other series. A folded counter that gets its name back
    /// shows an increase that `__other__` has shown already, and some rates count both an old series and its successor.
    /// The number tells sets of rules apart.
    SameWithinPeriod(u64),
    /// They can, but the store did not scrape promprune yet.
    Raw,
    /// This query on what is stored gives the raw answer.
    Equal(Arc<str>),
    Differs(Difference),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Difference {
    /// A query that comes closer than the one that was asked.
    pub closest: Option<Arc<str>>,
    pub reason: Arc<str>,
    /// The store has nothing for it.
    pub is_total: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Route {
    Stored,
    Rewritten(Arc<str>),
    History,
    /// The best that the store has, with a warning.
    Inexact(Difference),
}

pub fn route(in_store: InStore, history_has_window: bool) -> Route {
    match in_store {
        InStore::Same | InStore::SameWithinPeriod(_) => Route::Stored,
        InStore::Equal(query) => Route::Rewritten(query),
        InStore::Raw | InStore::Differs(_) if history_has_window => Route::History,
        InStore::Raw => Route::Stored,
        InStore::Differs(difference) => Route::Inexact(difference),
    }
}

/// What the store has from each time on. The first time is the start of all time.
#[derive(Clone, Debug)]
pub struct Timeline(pub Vec<(Timestamp, InStore)>);

impl Timeline {
    pub fn always(in_store: InStore) -> Timeline {
        Timeline(vec![(TimeRange::ALL.start, in_store)])
    }

    /// The times whose rules may show in a window.
    pub fn with_margins(window: TimeRange) -> TimeRange {
        TimeRange { start: window.start - AFTER_CHANGE, end: window.end + BEFORE_CHANGE }
    }

    /// What the store has for a step that reads this window.
    pub fn during(&self, window: TimeRange) -> InStore {
        let TimeRange { start, end } = Timeline::with_margins(window);
        let periods = &self.0[self.position(start)..=self.position(end)];
        let (changed, last) = &periods[periods.len() - 1];
        let all = || periods.iter().map(|(_, in_store)| in_store);
        if all().all(|in_store| in_store == last) {
            return last.clone();
        }
        if all().all(|in_store| matches!(in_store, InStore::Same | InStore::Raw)) {
            return InStore::Raw;
        }
        let reason = format!("the store's series changed at {changed}").into();
        InStore::Differs(match self.at(window.end) {
            InStore::Differs(difference) => difference.clone(),
            InStore::Equal(query) => Difference { closest: Some(query.clone()), reason, is_total: false },
            InStore::Same | InStore::SameWithinPeriod(_) | InStore::Raw => {
                Difference { closest: None, reason, is_total: false }
            }
        })
    }

    /// For a query that reads two jobs.
    pub fn join(&self, other: &Timeline) -> Timeline {
        let mut times = Vec::from_iter(self.0.iter().chain(&other.0).map(|(time, _)| *time));
        times.sort_unstable();
        times.dedup();
        Timeline(times.into_iter().map(|time| (time, both(self.at(time), other.at(time)))).collect())
    }

    fn at(&self, time: Timestamp) -> &InStore {
        &self.0[self.position(time)].1
    }

    fn position(&self, time: Timestamp) -> usize {
        self.0.partition_point(|(start, _)| *start <= time) - 1
    }
}

fn both(one: &InStore, other: &InStore) -> InStore {
    let differs = |reason: &Arc<str>| {
        InStore::Differs(Difference { closest: None, reason: reason.clone(), is_total: false })
    };
    match (one, other) {
        _ if one == other => one.clone(),
        (InStore::Same, only) | (only, InStore::Same) => only.clone(),
        (InStore::Differs(difference), _) | (_, InStore::Differs(difference)) => differs(&difference.reason),
        _ => differs(&"its jobs have different rules".into()),
    }
}

/// Where an answer came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    Stored,
    Rewritten,
    History,
    HistoryAndStored,
}

impl Source {
    pub const ALL: [Source; 4] =
        [Source::Stored, Source::Rewritten, Source::History, Source::HistoryAndStored];

    pub fn as_str(self) -> &'static str {
        match self {
            Source::Stored => "stored",
            Source::Rewritten => "rewritten",
            Source::History => "history",
            Source::HistoryAndStored => "history+stored",
        }
    }

    pub fn of(route: &Route, has_history: bool) -> Source {
        match route {
            Route::Inexact(_) if has_history => Source::HistoryAndStored,
            Route::Stored | Route::Inexact(Difference { closest: None, .. }) => Source::Stored,
            Route::Rewritten(_) | Route::Inexact(_) => Source::Rewritten,
            Route::History => Source::History,
        }
    }

    /// Of an answer in two parts.
    pub fn with(self, other: Source) -> Source {
        match [self.min(other), self.max(other)] {
            [Source::Stored | Source::Rewritten, Source::History] => Source::HistoryAndStored,
            [_, greater] => greater,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn minutes(start: i64, end: i64) -> TimeRange {
        TimeRange { start: Timestamp(start * 60_000), end: Timestamp(end * 60_000) }
    }

    #[test]
    fn a_window_across_a_change_is_exact_only_if_both_sides_take_the_same_query() {
        let equal = InStore::Equal("sum(global_x)".into());
        let at = |minute| minutes(minute, minute).start;
        let timeline = Timeline(vec![
            (TimeRange::ALL.start, InStore::Raw),
            (at(10), InStore::Same),
            (at(20), equal.clone()),
            (at(30), equal.clone()),
        ]);
        let routes = |window| [false, true].map(|has_window| route(timeline.during(window), has_window));
        assert_eq!(routes(minutes(0, 5)), [Route::Stored, Route::History]);
        assert_eq!(routes(minutes(5, 15)), [Route::Stored, Route::History]);
        assert_eq!(routes(minutes(12, 15)), [Route::Stored, Route::Stored]);
        assert!(matches!(
            routes(minutes(15, 25)),
            [Route::Inexact(Difference { closest: Some(_), .. }), Route::History]
        ));
        assert!(matches!(routes(minutes(20, 20)), [Route::Inexact(_), Route::History]));
        assert_eq!(timeline.during(minutes(25, 35)), equal);
    }

    #[test]
    fn a_rewrite_for_one_job_does_not_hold_while_another_is_stored_raw() {
        let equal = Timeline::always(InStore::Equal("sum(global_x)".into()));
        let joined = |other| equal.join(&Timeline::always(other)).during(minutes(0, 0));
        assert_eq!(joined(InStore::Same), equal.0[0].1);
        assert!(matches!(joined(InStore::Raw), InStore::Differs(Difference { closest: None, .. })));
    }
}
