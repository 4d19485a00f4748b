//! What the model is told about one commit.

use std::collections::{BTreeMap, BTreeSet};

use promprune::engine::MergeReport;
use promprune::rules::{Plan, Top};

use super::input::Scrape;
use super::retention::Moment;
use super::series::Series;

/// The scrapes of one commit, and what the engine made of them.
pub struct Commit<'a> {
    pub plan: &'a Plan,
    pub now: Moment,
    pub scrapes: &'a [Scrape],
    pub targets: Targets,
    pub served: &'a BTreeMap<Series, f64>,
    /// `None` if the model is given only a part of each scrape, so that it cannot judge counts.
    pub report: Option<&'a MergeReport>,
    /// The values that the engine has named for a `top`.
    pub named: &'a dyn Fn(&Top) -> BTreeSet<String>,
}

/// Which of the targets that were asked have a scrape in the commit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Targets {
    AllUp,
    SomeDown,
}
