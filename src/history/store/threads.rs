//! A job's three threads. One compresses rounds, one writes them and deletes old ones, and one compacts.
//!
//! The first never touches the disk, so a stalled disk holds only compressed rounds, and those can be evicted.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Condvar, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use tokio_util::sync::CancellationToken;
use tracing::warn;

use super::blocks::OpenBlock;
use super::compaction::compact;
use super::disk::{Disk, EncodedRound};
use super::status::State;
use super::volume;
use crate::history::encode::{RawRound, SMALL_BYTES};
use crate::history::files::{BlockName, Damage, ReadError};
use crate::history::time::Timestamp;
use crate::memory::{Evictable, MemoryLimit, Priority};
use crate::sync::lock;

/// How often the threads look for blocks to delete or to compact.
const TICK: Duration = Duration::from_secs(1);
const COMPACTION_RETRY: Duration = Duration::from_secs(60);

pub struct Shared {
    pub job: String,
    pub disk: Arc<Disk>,
    pub memory: MemoryLimit,
    pub state: Mutex<State>,
    pub round_finished: Condvar,
    /// Ends compaction. The other two threads end when they have no rounds left.
    pub stop: CancellationToken,
}

struct WaitingRound {
    block: Arc<OpenBlock>,
    files: Evictable<EncodedRound>,
}

pub fn block_of(damage: &Damage) -> Option<BlockName> {
    BlockName::parse(damage.path.parent()?.file_name()?.to_str()?)
}

fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>> {
    thread::Builder::new().name(name.to_owned()).spawn(work).context("cannot start a thread")
}

impl Shared {
    /// Starts the threads, which run until the sender is dropped.
    pub fn start(self: &Arc<Self>) -> Result<mpsc::Sender<RawRound>> {
        let (raw_rounds, to_encode) = mpsc::channel();
        let (encoded_rounds, to_write) = mpsc::channel();
        let [encoder, writer, compactor] = [(); 3].map(|()| self.clone());
        // The directory is released when both threads that use it have ended.
        let in_use = Arc::new(self.disk.released.clone().drop_guard());
        let in_use_by_compactor = in_use.clone();
        let earlier = volume::register(&self.disk);
        spawn("history-encode", move || encoder.encode_rounds(&to_encode, &encoded_rounds))?;
        let compactor = spawn("history-compact", move || {
            compactor.compact_blocks();
            drop(in_use_by_compactor);
        })?;
        spawn("history-write", move || {
            // After a reload that turned history off and on, the former threads may still be writing.
            for disk in earlier {
                while !disk.released.is_cancelled() {
                    thread::sleep(Duration::from_millis(10));
                }
            }
            writer.write_rounds(&to_write);
            compactor.thread().unpark();
            drop(in_use);
        })
        .inspect_err(|_| self.stop.cancel())?;
        Ok(raw_rounds)
    }

    pub fn note_damage(&self, damage: &Damage) {
        if let Some(name) = block_of(damage) {
            self.disk.update(name, |block| block.abandon());
        }
        if lock(&self.state).damaged.insert(damage.path.clone(), damage.clone()).is_none() {
            warn!(job = self.job, "history has a damaged file: {damage}");
        }
    }

    fn encode_rounds(&self, queue: &mpsc::Receiver<RawRound>, writer: &mpsc::Sender<WaitingRound>) {
        for round in queue {
            let stream = round.stream;
            let outcome = catch_unwind(AssertUnwindSafe(|| round.encode(&self.disk, &self.memory)));
            let outcome =
                outcome.unwrap_or_else(|_| Err(anyhow!("compressing crashed, which is a bug in promprune")));
            let mut state = lock(&self.state);
            match outcome {
                Ok(round) => {
                    state.note_holes(&self.job, stream, round.time, &round.holes);
                    state.backlog.push_back((round.time, round.bytes()));
                    if state.is_stalled() {
                        let error = state.slow_disk();
                        state.recording.note(&self.job, "record", Err(&error));
                    }
                    // With no spare memory a round has only `up` and what it lacks, and that must reach the disk.
                    let is_spared = state.backlog.len() == 1 && round.bytes() <= SMALL_BYTES;
                    let files =
                        if is_spared { Evictable::never() } else { self.memory.evictable(Priority::High) };
                    let waiting = WaitingRound { block: round.block.clone(), files };
                    waiting.files.put(round);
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

    fn write_rounds(&self, queue: &mpsc::Receiver<WaitingRound>) {
        let mut is_loaded = false;
        let mut next_tick = Instant::now();
        loop {
            if Instant::now() >= next_tick {
                let loaded = if is_loaded { Ok(()) } else { self.disk.load() };
                is_loaded = loaded.is_ok();
                let outcome = loaded.and_then(|()| self.disk.expire(Timestamp::now()));
                lock(&self.state).deleting.note(&self.job, "delete old rounds", outcome.as_ref().copied());
                let shortfall = self.disk.shortfall();
                lock(&self.state).note_shortfall(&self.job, shortfall);
                next_tick = Instant::now() + TICK;
            }
            match queue.recv_timeout(TICK) {
                Ok(round) => self.write_round(round),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
        }
    }

    fn write_round(&self, WaitingRound { block, files }: WaitingRound) {
        // `None` if an earlier failure has spoilt the block. That one has been reported, and is the one to show.
        let outcome = match files.take() {
            _ if block.is_abandoned() => None,
            Some(round) => Some(self.disk.write_round(&round).map(|()| !round.holes.is_empty())),
            None => {
                block.abandon();
                Some(Err(anyhow!("scrapes needed the memory of a round that waited for the disk")))
            }
        };
        drop(block);
        let mut state = lock(&self.state);
        match outcome {
            Some(outcome) => {
                state.rounds_incomplete += u64::from(matches!(outcome, Ok(true)));
                state.count_round(&self.job, outcome.as_ref().map(drop));
            }
            None => state.rounds_lost += 1,
        }
        state.backlog.pop_front();
        state.finished += 1;
        self.round_finished.notify_all();
    }

    fn compact_blocks(&self) {
        // At a start every block is due, so they are not searched again for each.
        let mut due = VecDeque::new();
        while !self.stop.is_cancelled() {
            if due.is_empty() {
                due = lock(&self.disk.blocks).due_for_compaction(Instant::now()).into();
            }
            let Some(name) = due.pop_front() else {
                thread::park_timeout(TICK);
                continue;
            };
            if !lock(&self.disk.blocks).by_name().contains_key(&name) {
                continue;
            }
            let outcome = compact(&self.disk, name, &self.memory, &self.stop);
            self.disk.measure_again(name);
            let was_deleted = !lock(&self.disk.blocks).by_name().contains_key(&name);
            let outcome = match outcome {
                Err(_) if was_deleted || self.stop.is_cancelled() => Ok(()),
                Err(error) => match error.downcast_ref() {
                    Some(ReadError::Damaged(damage)) => {
                        self.note_damage(damage);
                        Ok(())
                    }
                    _ => Err(error),
                },
                Ok(()) => Ok(()),
            };
            let retry = outcome.is_err().then(|| Instant::now() + COMPACTION_RETRY);
            self.disk.update(name, |block| block.compact_from = retry);
            lock(&self.state).compacting.note(&self.job, "compact", outcome.as_ref().copied());
        }
    }
}
