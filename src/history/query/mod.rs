//! Finds series in a job's blocks. It only reads.

mod gaps;
mod holes;
mod reader;
mod request;
mod search;
mod select;
mod staleness;
mod stream;

pub use reader::Reader;
pub use request::{HISTORY_MATCHER, Query, QueryError};
pub use search::{Found, SearchResult};
pub(super) use staleness::merge as merge_streams;
