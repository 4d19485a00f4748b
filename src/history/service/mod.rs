//! A job's history while the exporter runs: its threads, and what they report.

mod bucket;
mod handle;
mod status;
mod threads;

pub use handle::History;
pub use status::{BucketStatus, HistoryStatus};
pub(super) use threads::spawn;
