//! Records raw scrapes in Parquet files, and reads them back. Applies no rules, and knows no HTTP.
//!
//! - A [`Recorder`] belongs to one scrape loop. It hands over the raw copies of each round.
//! - A job's [`History`] compresses and writes those rounds on its own threads, compacts them, and deletes the
//!   oldest.
//! - A [`Reader`] selects series from the files, or evaluates PromQL on them. It needs only the directory, so it also serves for an
//!   exporter that has stopped.
//! - [`Peers`] copies blocks between replicas.
//! - [`remote_read`] and [`export`] put the selected series in the forms that other programs take.
//!
//! All of it lives in the memory that scrapes leave free, and gives that back when they need it.
//!
//! A round goes through `encode` into a `block`, which is the stored format. The `store` keeps a job's blocks, under
//! the names that `layout` gives them. Compaction and `query` both read them through `scan`.

pub mod block;
mod bucket;
mod config;
mod encode;
pub mod export;
mod format1;
mod holes;
pub mod labels;
mod layout;
mod pair;
#[expect(clippy::disallowed_methods, reason = "its threads read the clock")]
mod peers;
mod query;
mod recorder;
pub mod remote_read;
mod rule_log;
mod scan;
mod series;
#[expect(clippy::disallowed_methods, reason = "its threads read the clock")]
mod service;
#[expect(clippy::disallowed_methods, reason = "it notes when a block came, and when to try again")]
mod store;
mod time;

pub use bucket::{Bucket, BucketUrl, Object};
pub use config::{BucketSettings, HistoryConfig, HistorySettings};
pub use holes::Hole;
pub use layout::{BlockName, Stream, job_directory, recorded_jobs};
pub use peers::{MAX_PEER_RESPONSE_BYTES, Peer, PeerRequest, Peers, PeersStatus};
pub use query::{
    BatchError, Demands, Found, HISTORY_MATCHER, Listing, MAX_STARTS, Query, QueryError, Rankable, Ranked,
    Ranking, Reader, Resolution, SearchResult, StoreLabels, Total, TypedQuery, ValueChange,
};
pub use recorder::{Recorder, ScrapedTarget};
pub use rule_log::{RuleFileName, RuleFiles, RuleLog, RulePeriod};
pub use scan::Damage;
pub use series::{Metric, Sample, Series};
pub use service::{BucketStatus, History, HistoryStatus};
pub use store::{Block, give_back_room, plan};
pub use time::{TimeRange, Timestamp};
