//! Finds series in a job's blocks. It only reads.

mod batches;
mod evaluate;
mod gaps;
mod holes;
mod label_sets;
mod listing;
mod outline;
mod ranking;
mod reader;
mod request;
mod search;
mod select;
mod staleness;
mod store_labels;
mod stream;
mod total;
mod typed_query;

pub use batches::{BatchError, Demands, MAX_STARTS};
pub use evaluate::Resolution;
pub use listing::Listing;
pub use ranking::{Rankable, Ranked, Ranking, ValueChange};
pub use reader::Reader;
pub use request::{HISTORY_MATCHER, Query, QueryError};
pub use search::{Found, SearchResult};
pub(super) use staleness::merge as merge_streams;
pub use store_labels::StoreLabels;
pub use total::Total;
pub use typed_query::TypedQuery;
