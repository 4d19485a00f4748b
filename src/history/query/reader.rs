//! One request's access to a job's directory, and the memory that it may take.

use std::path::PathBuf;

use bytes::Bytes;
use tokio_util::sync::CancellationToken;

use super::request::{Query, QueryError};
use super::search::{SearchResult, search};
use super::select::{Limits, select};
use crate::history::files::Damage;
use crate::history::series::Series;
use crate::history::time::TimeRange;
use crate::memory::{MemoryLimit, Share};

const MAX_QUERY_BYTES: usize = 1 << 30;

/// What it selects stays charged to the memory limit until it is dropped.
pub struct Reader {
    directory: PathBuf,
    memory: MemoryLimit,
    share: Share,
    cancellation: CancellationToken,
    damaged: Vec<Damage>,
}

impl Reader {
    pub fn new(job_directory: PathBuf, memory: &MemoryLimit) -> Reader {
        Reader {
            directory: job_directory,
            memory: memory.clone(),
            share: memory.share(),
            cancellation: CancellationToken::new(),
            damaged: Vec::new(),
        }
    }

    /// The series in the order of their names and labels, with stale markers.
    pub fn select(&mut self, query: &Query) -> Result<Vec<Series>, QueryError> {
        self.select_iter(query).map(Iterator::collect)
    }

    /// As [`Reader::select`]. Until a series is taken from the iterator, its samples need half the memory.
    pub fn select_iter(&mut self, query: &Query) -> Result<impl Iterator<Item = Series> + use<>, QueryError> {
        let limits = Limits {
            max_bytes: MAX_QUERY_BYTES.min(self.memory.bytes() / 4),
            memory: &self.memory,
            share: &mut self.share,
            cancellation: &self.cancellation,
        };
        Ok(select(&self.directory, query, limits, &mut self.damaged)?.unpack())
    }

    /// The metric names and label values that have `text` in them, in either case.
    pub fn search(&mut self, text: &str, range: TimeRange) -> Result<SearchResult, QueryError> {
        search(&self.directory, text, range, &self.cancellation, &mut self.damaged)
    }

    /// The files that were skipped so far.
    pub fn damaged(&self) -> &[Damage] {
        &self.damaged
    }

    /// Keeps a response charged in place of its series, for as long as a client takes to receive it.
    pub fn charge_response(&mut self, mut response: Vec<u8>) -> Bytes {
        struct Charged(Vec<u8>, #[expect(dead_code, reason = "it is only held")] Share);
        impl AsRef<[u8]> for Charged {
            fn as_ref(&self) -> &[u8] {
                &self.0
            }
        }
        response.shrink_to_fit();
        let mut share = std::mem::replace(&mut self.share, self.memory.share());
        share.resize(response.len());
        Bytes::from_owner(Charged(response, share))
    }

    pub(in crate::history) fn cancellation(&self) -> CancellationToken {
        self.cancellation.clone()
    }
}
