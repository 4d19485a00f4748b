//! Finds series in a job's directory. It only reads, and does not talk to the process that writes.

mod block;
mod gaps;
mod holes;
mod label_filter;
mod packed;
mod reader;
mod request;
mod search;
mod select;
mod staleness;

pub use reader::Reader;
pub use request::{HISTORY_MATCHER, Query, QueryError};
pub use search::{Found, SearchResult};
pub(super) use staleness::merge as merge_streams;
