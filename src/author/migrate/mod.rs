//! Rewrites dashboards and rule files so that they give the same answers from what is stored, where that can be done.
//!
//! `rewrite` asks the query check for an equal query, and `other_jobs` for what that would lose. A panel that has none
//! stays as it is, for the query API to answer from history. For an alert that has none, `keep` finds extra rules.
//! `document` carries a rewrite into the file, and leaves every other byte alone. `migration` does this for all
//! queries, and `report` tells the result. Nothing here touches the disk.

mod assumptions;
mod document;
mod keep;
mod migration;
mod other_jobs;
mod outcome;
mod report;
mod rewrite;

pub use keep::KEEP_FILE;
pub use migration::migrate;
pub use other_jobs::OtherJob;
pub use outcome::{Keep, Migrated, Migration, Outcome, Saved};
