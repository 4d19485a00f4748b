//! Finds series in a job's blocks. It only reads.

mod batches;
mod gaps;
mod holes;
mod label_sets;
mod listing;
mod outline;
mod reader;
mod request;
mod search;
mod select;
mod staleness;
mod store_labels;
mod stream;

pub use batches::{BatchError, Demands};
pub use listing::Listing;
pub use reader::Reader;
pub use request::{HISTORY_MATCHER, Query, QueryError};
pub use search::{Found, SearchResult};
pub(super) use staleness::merge as merge_streams;
pub use store_labels::StoreLabels;
