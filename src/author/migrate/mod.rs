//! Rewrites dashboards and rule files so that they give the same answers once the rules are on.
//!
//! `rewrite` finds a new text for one query, with the help of `simplify`, `menu` and `other_jobs`, and puts each
//! candidate to the query check. `document` carries the change into the file, and leaves every other
//! byte alone. `migration` does both for all queries, and `report` tells the result. Nothing here touches the disk.

mod assumptions;
mod document;
mod menu;
mod migration;
mod other_jobs;
mod outcome;
mod report;
mod rewrite;
mod simplify;
mod target_up;

pub use migration::migrate;
pub use other_jobs::OtherJob;
pub use outcome::{Keep, Migrated, Migration, Outcome, RewriteKind};
pub(super) use rewrite::fits_history;
pub(super) use simplify::simplified;
