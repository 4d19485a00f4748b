//! Rewrites dashboards and rule files so that they give the same answers once the rules are on.
//!
//! `rewrite` finds a new text for one query, with the help of `simplify` and `menu`, and puts each candidate
//! to the query check. `patch` carries the change into the file, and leaves every other byte alone.
//! `migration` does both for all queries, and `report` tells the result. Nothing here touches the disk.

mod layout;
mod menu;
mod migration;
mod outcome;
mod patch;
mod report;
mod rewrite;
mod scalar;
mod simplify;

pub use migration::migrate;
pub use outcome::{Keep, Kind, Migrated, Migration, Outcome};
pub(super) use rewrite::fits_history;
pub(super) use simplify::simplified;
