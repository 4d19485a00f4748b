//! Tells which dashboard panels, alerts and recording rules a set of pruning rules would alter.
//!
//! 1. `sources` finds the queries in files and on servers.
//! 2. `promql` works out what each selector reads, and which merges its query cannot notice.
//! 3. `reading` gathers the rules' effects on those series. With a sample, `representatives` picks a few series
//!    of each metric, `trace` asks the engine where they go, and `observe` compares that with the selector.
//!    Where the sample has no such series, `predict` takes the effects from the rules alone.
//! 4. `effect` judges each effect, `serving` adds what follows from how the job is served, and `checker` puts
//!    a query's verdict together.
//!
//! Every step errs towards reporting a query. This module prints nothing.

mod baseline;
mod checker;
mod effect;
mod finding;
mod job;
mod observe;
mod predict;
pub(super) mod promql;
mod reading;
mod report;
mod representatives;
mod sample;
mod serving;
mod sources;
mod trace;

pub use baseline::Baseline;
pub use checker::{Checker, check, likely_target_labels};
pub use finding::{Checked, Finding, Verdict};
pub use job::{History, INSTANCE, JOB, Job, PARTS, TARGET_UP, Targets};
pub(super) use reading::{is_never_scraped, listed_values};
pub use report::{Detail, Report, write_skipped};
pub use sample::{ListId, Metric, Sample, Series};
pub use serving::AsksFor;
pub use sources::{Collection, Document, Format, Place, Query, Role, Site, Step, Token, parse};

#[cfg(test)]
mod tests;
