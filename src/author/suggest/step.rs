//! A suggestion, and the steps that it is made of.

use std::fmt;

use crate::author::queries::{Checked, Place};
use crate::author::table::one_line;
use crate::rules::Merge;
use crate::text::printable;

pub struct Suggestion {
    pub yaml: String,
    pub series_before: usize,
    pub series_after: usize,
    /// How many queries are left to history.
    pub in_history: usize,
    /// The metrics that keep the most series, the largest first.
    pub blocked: Vec<Blocked>,
    /// The queries that the check does not call unaffected, and that no rule is to blame for.
    pub unverified: Vec<Checked>,
}

/// A metric that stays large, and the query that needs the most of it.
pub struct Blocked {
    pub metric: String,
    pub series: usize,
    pub place: Place,
    pub query: Option<String>,
}

impl fmt::Display for Blocked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Blocked { metric, series, place, query } = self;
        write!(f, "{}", printable(&format!("{metric} keeps {series} series for {place}")))?;
        query.iter().try_for_each(|query| write!(f, ": {}", one_line(query)))
    }
}

/// What to do with the series of some selectors.
#[derive(Clone, PartialEq)]
pub(super) struct Step {
    pub selectors: Vec<String>,
    pub action: Action,
    /// The metrics that it is about.
    pub names: Vec<String>,
    pub series_in: usize,
    pub series_out: usize,
}

#[derive(Clone, PartialEq)]
pub(super) enum Action {
    /// The series that queries read, of a metric whose others are dropped.
    Keep,
    Aggregate {
        without: Vec<String>,
        merge: Option<Merge>,
        /// With another name, the series also go on to later rules.
        rename: Option<String>,
    },
    Drop,
}
