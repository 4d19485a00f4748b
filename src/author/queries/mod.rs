//! Tells which dashboard panels, alerts and recording rules a set of pruning rules would alter. Prints nothing.
//!
//! `sources` finds the queries in files and on servers, and `checker` hands each to
//! [`query_check`](crate::query_check), which judges it. `inherit` passes verdicts on from recording rules and alerts
//! to their readers, `baseline` accepts known ones, and `report` sets them out.

mod baseline;
mod checker;
pub(super) mod grafana;
mod inherit;
mod report;
mod sources;

pub use baseline::Baseline;
pub use checker::{Checker, check, likely_target_labels};
pub(super) use inherit::is_inherited;
pub use report::{Checked, Detail, Report, write_skipped};
pub use sources::{Collection, Document, Format, Place, Query, Role, Site, Step, Token, parse};

pub use crate::query_check::{
    AsksFor, Finding, History, INSTANCE, JOB, Job, ListId, Metric, Sample, SampledSeries, TARGET_UP, Targets,
    Verdict, is_never_scraped, listed_values,
};

#[cfg(test)]
mod tests;
