//! Rewrites dashboards and rule files so that they give the same answers once the rules are on.
//!
//! `rewrite` asks the query check for an equal query on what is stored, and otherwise sends a query to history,
//! with the help of `menu` and `other_jobs`. `document` carries the change into the file, and leaves every other
//! byte alone. `migration` does both for all queries, and `report` tells the result. Nothing here touches the disk.

mod assumptions;
mod document;
mod menu;
mod migration;
mod other_jobs;
mod outcome;
mod report;
mod rewrite;

pub use migration::migrate;
pub use other_jobs::OtherJob;
pub use outcome::{Keep, Migrated, Migration, Outcome, RewriteKind};
pub(super) use rewrite::fits_history;
