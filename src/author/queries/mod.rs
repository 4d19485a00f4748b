//! Tells which dashboard panels, alerts and recording rules a set of pruning rules would alter.
//!
//! 1. `sources` finds the queries in files.
//! 2. `promql` works out what each selector reads, and which merges its query cannot notice.
//! 3. `reader` gathers the rules' effects on those series. `observe` takes them from a sample that the
//!    engine has routed (`fates`) and `likeness` has thinned. Where there is no such series, `predict`
//!    takes them from the rules alone.
//! 4. `effect` judges each effect, and `check` puts a query's verdict together.
//!
//! Every step errs towards reporting a query. This module opens no socket and prints nothing.

mod check;
mod effect;
mod fates;
mod likeness;
mod observe;
mod predict;
pub(super) mod promql;
mod reader;
mod report;
mod sample;
mod sources;

use std::borrow::Cow;
use std::sync::Arc;

pub use check::check;
pub use effect::Verdict;
pub use report::{Checked, Finding, Report};
pub use sample::{Metric, Sample};
pub use sources::{LoadError, Place, Query, Role, load, parse};

use crate::model::Labels;
use crate::rules::Plan;

const INSTANCE: &str = "instance";
const ROLLUP: &str = crate::rules::ROLLUP.0;
/// Labels by which a broker tells the parts of something apart. No target has them.
const PARTS: [&str; 6] =
    ["topic", "partition", "subscription", "consumer_name", "producer_name", "subtask_index"];

/// Rules, and how they are served.
pub struct Job {
    /// Named in reports, if given.
    pub name: Option<String>,
    pub plan: Arc<Plan>,
    /// Prometheus sees one target for many, so of their target labels only `instance` is left.
    pub merges_targets: bool,
}

impl Job {
    /// A sample's labels as the rules meet them.
    fn as_scraped<'a>(&self, labels: &'a Labels<'static>) -> Cow<'a, Labels<'static>> {
        let mut labels = Cow::Borrowed(labels);
        if self.merges_targets {
            labels.to_mut().set(INSTANCE, "any target");
        }
        labels
    }
}

#[cfg(test)]
mod tests;
