//! One request's access to a job's blocks, and the memory that it may take.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio_util::sync::CancellationToken;

use super::request::{Query, QueryError};
use super::search::{SearchResult, search};
use super::select::{Select, Selection};
use super::stream::Streams;
use crate::history::bucket::Bucket;
use crate::history::config::{BucketSettings, HistorySettings};
use crate::history::holes::{self, Hole};
use crate::history::peers::CatchUp;
use crate::history::scan::{Allowance, Damage};
use crate::history::series::Series;
use crate::history::store::Store;
use crate::history::time::{TimeRange, Timestamp};
use crate::memory::{MemoryLimit, Priority, SpareShare};

const MAX_QUERY_BYTES: usize = 1 << 30;
const RESPONSE_PIECE_BYTES: usize = 64 << 10;

/// What it selects stays charged until it is dropped. It gives way to scrapes, and to recording.
pub struct Reader {
    pub(super) streams: Streams,
    pub(super) allowance: Allowance,
    pub(super) holes: Vec<Hole>,
    pub(super) gaps: Vec<TimeRange>,
    pub(super) missed: Vec<TimeRange>,
    /// Set if the steps of an evaluation pass over rounds.
    pub(super) sampled_every: Option<Duration>,
}

impl Reader {
    /// For a directory that another process writes to, or none does.
    pub fn new(job_directory: PathBuf, memory: &MemoryLimit, now: Timestamp) -> Reader {
        Reader::of(Store::new(job_directory, HistorySettings::default(), memory).read_only().into(), now)
    }

    /// For a job's folder in a bucket. It writes nothing, there or on disk.
    pub fn in_bucket(bucket: Bucket, memory: &MemoryLimit, now: Timestamp) -> Reader {
        let store = Store::new(PathBuf::new(), HistorySettings::default(), memory).read_only();
        Reader::of(store.with_bucket(Some(BucketSettings::of(bucket))).into(), now)
    }

    fn of(store: Arc<Store>, now: Timestamp) -> Reader {
        Reader::with_streams(Streams::new(store, now, CancellationToken::new()))
    }

    /// For a running exporter. It stops when `stop` is cancelled.
    pub(in crate::history) fn with_peers(
        store: Arc<Store>,
        catch_up: CatchUp,
        now: Timestamp,
        stop: CancellationToken,
    ) -> Reader {
        let mut streams = Streams::new(store, now, stop);
        streams.catch_up = Some(catch_up);
        Reader::with_streams(streams)
    }

    fn with_streams(streams: Streams) -> Reader {
        let memory = &streams.store.memory;
        let allowance = Allowance::new(memory, MAX_QUERY_BYTES.min(memory.bytes() / 4), streams.stop.clone());
        Reader {
            streams,
            allowance,
            holes: Vec::new(),
            gaps: Vec::new(),
            missed: Vec::new(),
            sampled_every: None,
        }
    }

    /// The series in the order of their names and labels, with stale markers.
    pub fn select(&mut self, query: &Query) -> Result<Vec<Series>, QueryError> {
        let Reader { streams, allowance, .. } = self;
        let store = streams.store.clone();
        let Selection { series, mut holes, gaps, missed } =
            match Select::new(query, &store.cache, allowance).run(streams) {
                Err(QueryError::PastAllowance) => {
                    let for_counting = Allowance::new(&store.memory, MAX_QUERY_BYTES, streams.stop.clone());
                    let select = Select::new(query, &store.cache, &for_counting);
                    return Err(select.too_large(streams, allowance.limit())?);
                }
                outcome => outcome?,
            };
        self.gaps = gaps;
        self.missed = missed;
        self.holes.append(&mut holes);
        holes::merge(&mut self.holes);
        Ok(series)
    }

    /// The metric names and label values that have `text` in them, in either case. A `*` stands for any text.
    pub fn search(&mut self, text: &str, range: TimeRange) -> Result<SearchResult, QueryError> {
        search(&mut self.streams, text, range, &self.allowance)
    }

    /// The rule log's text for a time, as the files or the bucket have it. `None` if the rules are not known.
    pub fn record_of_rules(&mut self, time: Timestamp) -> anyhow::Result<Option<String>> {
        self.streams.list(TimeRange { start: time, end: time })?;
        self.streams.store.rules_at(time)
    }

    /// The files that were skipped so far.
    pub fn damaged(&self) -> &[Damage] {
        &self.streams.damaged
    }

    /// What the series that were selected so far may lack.
    pub fn holes(&self) -> &[Hole] {
        &self.holes
    }

    /// The parts of the last query's range that have no rounds, in order.
    pub fn gaps(&self) -> &[TimeRange] {
        &self.gaps
    }

    /// The damaged files, the holes and the replicas out of reach: what may have been scraped in the range, and is not
    /// in the answer.
    pub fn losses(&self) -> Vec<String> {
        let holes = self.holes.iter().map(ToString::to_string);
        let doubts = self.doubts().cloned();
        first_few(self.damaged().iter().map(ToString::to_string))
            .chain(first_few(holes))
            .chain(doubts)
            .collect()
    }

    /// Why other replicas may have rounds that were not read.
    pub(super) fn doubts(&self) -> impl Iterator<Item = &String> {
        self.streams.catch_up.iter().flat_map(CatchUp::doubts)
    }

    /// The losses, the gaps, and the rounds that were missed or passed over.
    pub fn warnings(&self) -> Vec<String> {
        let gaps =
            self.gaps.iter().map(|gap| format!("history has no rounds from {} to {}", gap.start, gap.end));
        let missed = self.missed.iter().map(|TimeRange { start, end }| {
            format!("history missed the round of {start}, so the values before it hold until {end}")
        });
        let sampled = self.sampled_every.map(|step| {
            format!(
                "this range is evaluated every {}s, so narrow it to find a shorter spike",
                step.as_secs_f32().ceil()
            )
        });
        self.losses().into_iter().chain(first_few(gaps)).chain(first_few(missed)).chain(sampled).collect()
    }

    /// Fails if the memory of what was selected is needed for something else.
    pub fn check_room(&self) -> Result<(), QueryError> {
        Ok(self.allowance.check()?)
    }

    /// Keeps a response charged in place of its series while a client receives it. If its memory is needed
    /// before a slow client has it all, the next piece is an error.
    pub fn send_in_pieces(
        &mut self,
        mut response: Vec<u8>,
    ) -> impl Iterator<Item = io::Result<Bytes>> + use<> {
        response.shrink_to_fit();
        let length = response.len();
        let memory = self.streams.store.memory.clone();
        self.allowance.clear();
        let mut share = self.another_share();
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
        self.streams.store.memory.spare_share(Priority::Low)
    }
}

/// More would make a long header, and tell nothing new.
fn first_few(warnings: impl ExactSizeIterator<Item = String>) -> impl Iterator<Item = String> {
    const MOST: usize = 8;
    let more = warnings.len().saturating_sub(MOST);
    warnings.take(MOST).chain((more > 0).then(|| format!("and {more} more of that kind")))
}
