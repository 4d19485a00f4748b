//! Finds series in a job's blocks. It only reads.

mod batches;
mod evaluate;
mod gaps;
mod holes;
mod label_sets;
mod listing;
mod outline;
mod question;
mod ranking;
mod reader;
mod request;
mod search;
mod select;
mod staleness;
mod store_labels;
mod stream;

pub use batches::{BatchError, Demands};
pub use evaluate::Resolution;
pub use listing::Listing;
pub use question::Question;
pub use ranking::{Change, Ranked, RankedMetric, Ranking};
pub use reader::Reader;
pub use request::{HISTORY_MATCHER, Query, QueryError};
pub use search::{Found, SearchResult};
pub(super) use staleness::merge as merge_streams;
pub use store_labels::StoreLabels;
