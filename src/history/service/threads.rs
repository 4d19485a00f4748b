//! The three threads of every job. One compresses rounds, one writes them and deletes old ones, and one compacts.
//!
//! The first never touches the disk, so a stalled disk holds only compressed rounds, and those can be evicted.

use std::collections::BTreeSet;
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Condvar, Mutex};
use std::thread::{self, JoinHandle, Thread};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use tokio_util::sync::CancellationToken;

use super::status::State;
use crate::history::encode::{EncodedRound, RawRound, SMALL_BYTES};
use crate::history::layout::{BlockName, Stream};
use crate::history::store::{self, Store};
use crate::history::time::{TimeRange, Timestamp};
use crate::memory::{Evictable, Priority};
use crate::sync::lock;

/// How often the threads look for blocks to delete or to compact.
pub(super) const TICK: Duration = Duration::from_secs(1);
/// How often compaction also looks at the streams that have got no block.
const REVIEW: Duration = Duration::from_secs(61);

/// Another replica may have begun and finished a round this much later, while ours was being scraped.
const OVERLAP: Duration = Duration::from_secs(30);
/// A round with another this soon after it would lie among rounds that are recorded already.
const NEARBY: Duration = Duration::from_secs(5 * 60);

pub struct Shared {
    pub job: String,
    pub store: Arc<Store>,
    pub state: Mutex<State>,
    pub round_finished: Condvar,
    /// Ends compaction. The other two threads end when they have no rounds left.
    pub stop: CancellationToken,
}

type WaitingRound = Evictable<EncodedRound>;

pub fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>> {
    thread::Builder::new().name(name.to_owned()).spawn(work).context("cannot start a thread")
}

impl Shared {
    /// Starts the threads, which run until the sender is dropped.
    pub fn start(self: &Arc<Self>) -> Result<mpsc::Sender<RawRound>> {
        let (raw_rounds, to_encode) = mpsc::channel();
        let (encoded_rounds, to_write) = mpsc::channel();
        let [encoder, writer, compactor] = [(); 3].map(|()| self.clone());
        // The directory is released when all threads that use it have ended.
        let in_use = Arc::new(self.store.released.clone().drop_guard());
        let in_use_by_compactor = in_use.clone();
        let (directory_is_ours, wait_for_directory) = mpsc::channel::<()>();
        lock(&self.state).is_compacting = true;
        let (bucket_may_start, wait_for_start) = mpsc::channel::<()>();
        let uploader = self.start_bucket_threads(wait_for_start, in_use.clone())?;
        let earlier = store::register(&self.store);
        spawn("history-encode", move || encoder.encode_rounds(&to_encode, &encoded_rounds))?;
        let compactor = spawn("history-compact", move || {
            if wait_for_directory.recv().is_ok() {
                compactor.compact_blocks();
            }
            drop(in_use_by_compactor);
        })?;
        spawn("history-write", move || {
            // After a reload that turned history off and on, the former threads may still be writing.
            for store in earlier {
                while !store.released.is_cancelled() {
                    thread::sleep(Duration::from_millis(10));
                }
            }
            writer.store.delete_unfinished();
            directory_is_ours.send(()).ok();
            bucket_may_start.send(()).ok();
            writer.write_rounds(&to_write, &Vec::from_iter(uploader.iter().chain([compactor.thread()])));
            compactor.thread().unpark();
            drop(in_use);
        })?;
        Ok(raw_rounds)
    }

    fn encode_rounds(&self, queue: &mpsc::Receiver<RawRound>, writer: &mpsc::Sender<WaitingRound>) {
        let memory = &self.store.memory;
        for round in queue {
            let outcome = catch_unwind(AssertUnwindSafe(|| round.encode(memory)));
            let outcome =
                outcome.unwrap_or_else(|_| Err(anyhow!("compressing crashed, which is a bug in promprune")));
            let mut state = lock(&self.state);
            match outcome {
                Ok(round) => {
                    state.note_holes(&self.job, round.name.stream, round.name.first, &round.holes);
                    state.backlog.push_back((round.name.first, round.bytes.len()));
                    if state.is_stalled() {
                        let error = state.slow_disk();
                        state.recording.note(&self.job, "record", Err(&error));
                    }
                    // With no spare memory a round has only `up` and what it lacks, and that must reach the disk.
                    let is_spared = state.backlog.len() == 1 && round.bytes.len() <= SMALL_BYTES;
                    let waiting =
                        if is_spared { Evictable::never() } else { memory.evictable(Priority::High) };
                    waiting.put(round);
                    // If the writer has panicked, the backlog grows until it is reported.
                    writer.send(waiting).ok();
                }
                Err(error) => {
                    state.count_round(&self.job, Err(&error));
                    state.finished += 1;
                    self.round_finished.notify_all();
                }
            }
        }
    }

    fn write_rounds(&self, queue: &mpsc::Receiver<WaitingRound>, to_wake: &[&Thread]) {
        let mut is_listed = false;
        let mut next_tick = Instant::now();
        loop {
            if Instant::now() >= next_tick {
                // A query may have listed the blocks before the former threads wrote their last.
                let listed = if is_listed { Ok(()) } else { self.store.list().map_err(anyhow::Error::from) };
                is_listed = listed.is_ok();
                let outcome = listed.and_then(|()| self.store.expire(Timestamp::now()));
                lock(&self.state).deleting.note(&self.job, "delete old rounds", outcome.as_ref().copied());
                let shortfall = self.store.shortfall();
                lock(&self.state).note_shortfall(&self.job, shortfall);
                next_tick = Instant::now() + TICK;
            }
            match queue.recv_timeout(TICK) {
                Ok(round) => {
                    self.write_round(&round);
                    to_wake.iter().for_each(|thread| thread.unpark());
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
        }
    }

    fn write_round(&self, round: &WaitingRound) {
        let round = round.take().context("scrapes needed the memory of a round that waited for the disk");
        let outcome = round.and_then(|round| {
            self.check_clock(round.name)?;
            let bytes = round.bytes.len() as u64;
            self.store.write_own(round.name, bytes, |out| Ok(out.write_all(&round.bytes)?))?;
            Ok(!round.holes.is_empty())
        });
        let mut state = lock(&self.state);
        state.rounds_incomplete += u64::from(matches!(outcome, Ok(true)));
        state.count_round(&self.job, outcome.as_ref().map(drop));
        state.backlog.pop_front();
        state.finished += 1;
        self.round_finished.notify_all();
    }

    /// If the clock has stepped back, recording the same minutes again would make counters go up and down.
    fn check_clock(&self, round: BlockName) -> Result<()> {
        let latest_possible = Timestamp::now().clamp(round.first, round.first + OVERLAP);
        let soon = TimeRange { start: latest_possible + Duration::from_millis(1), end: round.first + NEARBY };
        if !self.store.rounds(round.stream, soon)?.is_empty() {
            bail!("the clock stepped back: recording goes on when it has passed the rounds that history has");
        }
        Ok(())
    }

    fn compact_blocks(&self) {
        // The writer reports a failure, and lists again.
        self.store.list_once().ok();
        let mut next_review = Instant::now() + REVIEW;
        while !self.stop.is_cancelled() {
            let mut outcome = store::convert_newest(&self.store, &self.stop);
            let is_review = Instant::now() >= next_review;
            if is_review {
                next_review = Instant::now() + REVIEW;
            }
            let (streams, is_forced) = self.streams_to_compact(is_review);
            let mut has_compacted = false;
            for stream in streams {
                match store::compact(&self.store, stream, is_forced, &self.stop) {
                    Ok(false) => {}
                    Ok(true) => {
                        // One step for each stream at a time, so that none waits for long.
                        self.store.catalog().changed.insert(stream);
                        has_compacted = true;
                    }
                    Err(error) => outcome = Err(error),
                }
                if self.stop.is_cancelled() {
                    return;
                }
            }
            let mut state = lock(&self.state);
            // What failed is tried again at the next review, and shows until then.
            if outcome.is_err() || is_review {
                state.compacting.note(&self.job, "compact", outcome.as_ref().copied());
            }
            if outcome.is_err() {
                next_review = Instant::now() + REVIEW;
            }
            state.compaction_is_forced |= is_forced && has_compacted;
            state.is_compacting = false;
            drop(state);
            if !has_compacted {
                thread::park_timeout(TICK);
            }
        }
    }

    fn streams_to_compact(&self, is_review: bool) -> (BTreeSet<Stream>, bool) {
        let mut state = lock(&self.state);
        let is_forced = std::mem::take(&mut state.compaction_is_forced);
        let mut catalog = self.store.catalog();
        let mut streams = std::mem::take(&mut catalog.changed);
        if is_review || is_forced {
            streams.extend(catalog.streams().map(|(stream, _)| stream));
        }
        state.is_compacting = !streams.is_empty();
        (streams, is_forced)
    }
}
