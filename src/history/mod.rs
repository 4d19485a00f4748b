//! Records raw scrapes in Parquet files, and reads them back. Knows no rules, no HTTP and no PromQL.
//!
//! - A [`Recorder`] belongs to one scrape loop. It hands over the raw copies of each round.
//! - A job's [`History`] compresses and writes those rounds on its own threads, compacts them, and deletes the
//!   oldest.
//! - A [`Reader`] selects series from the files. It needs only the directory, so it also serves for an
//!   exporter that has stopped.
//! - [`remote_read`] and [`export`] put the selected series in the forms that other programs take.
//!
//! All of it lives in the memory that scrapes leave free, and gives that back when they need it.
//!
//! `files` has the stored format, which docs/history.md describes.

pub mod block;
mod bucket;
mod config;
mod encode;
pub mod export;
mod files;
mod holes;
pub mod labels;
mod pair;
mod query;
mod recorder;
pub mod remote_read;
mod rule_log;
mod series;
#[expect(clippy::disallowed_methods, reason = "its threads read the clock")]
mod store;
mod time;

pub use bucket::{Bucket, BucketUrl, Object};
pub use config::{BucketSettings, HistoryConfig, HistorySettings};
pub use files::{Damage, Stream, job_directory, recorded_jobs};
pub use holes::Hole;
pub use query::{Found, HISTORY_MATCHER, Query, QueryError, Reader, SearchResult};
pub use recorder::{Recorder, ScrapedTarget};
pub use rule_log::{RuleFileName, RuleFiles, RuleLog, RulePeriod};
pub use series::{Metric, Sample, Series};
pub use store::{History, HistoryStatus, give_back_room};
pub use time::{TimeRange, Timestamp};
