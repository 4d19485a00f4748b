//! One request's access to a job's directory, and the memory that it may take.

use std::io;
use std::path::PathBuf;

use bytes::Bytes;
use tokio_util::sync::CancellationToken;

use super::request::{Query, QueryError};
use super::search::{SearchResult, search};
use super::select::{Limits, Selection, select};
use crate::history::files::Damage;
use crate::history::holes::{self, Hole};
use crate::history::series::Series;
use crate::history::time::{TimeRange, Timestamp};
use crate::memory::{MemoryLimit, Priority, SpareShare};

const MAX_QUERY_BYTES: usize = 1 << 30;
const RESPONSE_PIECE_BYTES: usize = 64 << 10;

/// What it selects stays charged until it is dropped. It gives way to scrapes, and to recording.
pub struct Reader {
    directory: PathBuf,
    /// When the request came.
    now: Timestamp,
    share: SpareShare,
    cancellation: CancellationToken,
    damaged: Vec<Damage>,
    holes: Vec<Hole>,
    gaps: Vec<TimeRange>,
}

impl Reader {
    pub fn new(job_directory: PathBuf, memory: &MemoryLimit, now: Timestamp) -> Reader {
        Reader {
            now,
            directory: job_directory,
            share: memory.spare_share(Priority::Low),
            cancellation: CancellationToken::new(),
            damaged: Vec::new(),
            holes: Vec::new(),
            gaps: Vec::new(),
        }
    }

    /// The series in the order of their names and labels, with stale markers.
    pub fn select(&mut self, query: &Query) -> Result<Vec<Series>, QueryError> {
        self.select_iter(query).map(Iterator::collect)
    }

    /// As [`Reader::select`]. Until a series is taken from the iterator, its samples need half the memory.
    pub fn select_iter(&mut self, query: &Query) -> Result<impl Iterator<Item = Series> + use<>, QueryError> {
        let limits = Limits {
            now: self.now,
            max_bytes: MAX_QUERY_BYTES.min(self.share.limit().bytes() / 4),
            share: &mut self.share,
            cancellation: &self.cancellation,
        };
        let Selection { result, mut holes, gaps } =
            select(&self.directory, query, limits, &mut self.damaged)?;
        self.gaps = gaps;
        self.holes.append(&mut holes);
        holes::merge(&mut self.holes);
        Ok(result.unpack())
    }

    /// The metric names and label values that have `text` in them, in either case.
    pub fn search(&mut self, text: &str, range: TimeRange) -> Result<SearchResult, QueryError> {
        search(&self.directory, text, range, self.share.limit(), &self.cancellation, &mut self.damaged)
    }

    /// The files that were skipped so far.
    pub fn damaged(&self) -> &[Damage] {
        &self.damaged
    }

    /// What the series that were selected so far may lack.
    pub fn holes(&self) -> &[Hole] {
        &self.holes
    }

    /// The parts of the last query's range that have no rounds, in order.
    pub fn gaps(&self) -> &[TimeRange] {
        &self.gaps
    }

    /// The damaged files and the holes: what was scraped in the range, and is not in the answer.
    pub fn losses(&self) -> Vec<String> {
        let holes = self.holes.iter().map(ToString::to_string);
        first_few(self.damaged.iter().map(ToString::to_string)).chain(first_few(holes)).collect()
    }

    /// The losses, and then the gaps.
    pub fn warnings(&self) -> Vec<String> {
        let gaps =
            self.gaps.iter().map(|gap| format!("history has no rounds from {} to {}", gap.start, gap.end));
        self.losses().into_iter().chain(first_few(gaps)).collect()
    }

    /// Fails if the memory of what was selected is needed for something else.
    pub fn check_room(&self) -> Result<(), QueryError> {
        if self.share.must_give_way() { Err(QueryError::no_memory(self.share.limit())) } else { Ok(()) }
    }

    /// Keeps a response charged in place of its series while a client receives it. If its memory is needed
    /// before a slow client has it all, the next piece is an error.
    pub fn send_in_pieces(
        &mut self,
        mut response: Vec<u8>,
    ) -> impl Iterator<Item = io::Result<Bytes>> + use<> {
        response.shrink_to_fit();
        let length = response.len();
        let memory = self.share.limit().clone();
        let mut share = std::mem::replace(&mut self.share, memory.spare_share(Priority::Low));
        share.resize(length);
        let place = memory.evictable(Priority::Low);
        place.put((response, share));
        (0..length).step_by(RESPONSE_PIECE_BYTES).map(move |start| {
            let held = place.take().filter(|(_, share)| !share.must_give_way());
            let held = held.ok_or_else(|| io::Error::other(QueryError::no_memory(&memory)))?;
            let piece = Bytes::copy_from_slice(&held.0[start..length.min(start + RESPONSE_PIECE_BYTES)]);
            place.put(held);
            Ok(piece)
        })
    }

    /// For memory that a request needs besides what it selects.
    pub(in crate::history) fn another_share(&self) -> SpareShare {
        self.share.limit().spare_share(Priority::Low)
    }

    pub(in crate::history) fn cancellation(&self) -> CancellationToken {
        self.cancellation.clone()
    }
}

/// More would make a long header, and tell nothing new.
fn first_few(warnings: impl ExactSizeIterator<Item = String>) -> impl Iterator<Item = String> {
    const MOST: usize = 8;
    let more = warnings.len().saturating_sub(MOST);
    warnings.take(MOST).chain((more > 0).then(|| format!("and {more} more of that kind")))
}
