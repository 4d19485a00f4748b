//! A job's history as the rest of the exporter sees it, and the two threads behind it.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Condvar, LazyLock, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use super::blocks::{Block, OpenBlock};
use super::compaction::compact;
use super::disk::{Disk, EncodedRound};
use crate::fault::Fault;
use crate::history::config::HistorySettings;
use crate::history::files::{BlockName, Damage};
use crate::history::query::{QueryError, Reader};
use crate::history::time::{TimeRange, Timestamp};
use crate::memory::MemoryLimit;
use crate::sync::lock;

/// How often the threads look for blocks to delete or to compact.
const TICK: Duration = Duration::from_secs(1);
const COMPACTION_RETRY: Duration = Duration::from_secs(60);

/// While this much waits for the disk, further rounds are not recorded.
const MAX_BACKLOG_BYTES: usize = 32 << 20;

/// How long a query or a stop waits for the rounds that are being written.
const FLUSH_TIME: Duration = Duration::from_secs(10);

/// Queries of all jobs together get half of the cores, so that scrapes always have the rest.
static QUERY_SLOTS: LazyLock<Semaphore> =
    LazyLock::new(|| Semaphore::new((thread::available_parallelism().map_or(1, usize::from) / 2).max(1)));

#[derive(Clone, Debug, Default)]
pub struct HistoryStatus {
    pub bytes: u64,
    pub max_size: u64,
    /// From the first round on disk to the last.
    pub range: Option<TimeRange>,
    pub rounds_recorded: u64,
    pub rounds_lost: u64,
    pub queries_answered: u64,
    pub queries_refused: u64,
    /// Why the last round was not recorded.
    pub recording_error: Option<String>,
    /// Why old blocks could not be deleted, or closed ones compacted.
    pub upkeep_errors: Vec<String>,
    pub damaged: Vec<Damage>,
}

impl HistoryStatus {
    pub fn errors(&self) -> impl Iterator<Item = &String> {
        self.recording_error.iter().chain(&self.upkeep_errors)
    }
}

/// The history of one job. Dropping it writes what is waiting, and ends its threads.
pub struct History {
    shared: Arc<Shared>,
    rounds: mpsc::Sender<EncodedRound>,
}

struct Shared {
    job: String,
    disk: Disk,
    memory: MemoryLimit,
    state: Mutex<State>,
    round_written: Condvar,
    stop: CancellationToken,
}

#[derive(Default)]
struct State {
    /// Rounds handed to the writer, and those of them that it has dealt with.
    submitted: u64,
    finished: u64,
    backlog_bytes: usize,
    rounds_recorded: u64,
    rounds_lost: u64,
    queries_answered: u64,
    queries_refused: u64,
    recording: Task,
    deleting: Task,
    compacting: Task,
    damaged: BTreeMap<PathBuf, Damage>,
}

/// Work that is tried again and again.
#[derive(Default)]
struct Task {
    error: Option<String>,
    fault: Fault,
}

impl Task {
    fn note(&mut self, job: &str, verb: &str, outcome: Result<(), &anyhow::Error>) {
        self.error = outcome.err().map(|error| format!("history cannot {verb}: {error:#}"));
        match &self.error {
            Some(error) if self.fault.is_new(error) => warn!(job, "{error}"),
            None if self.fault.clear() => info!(job, "history can {verb} again"),
            _ => {}
        }
    }
}

impl History {
    /// Starts the threads. The disk is touched only on them, so a faulty one cannot make this fail.
    pub fn start(
        job: &str,
        directory: PathBuf,
        settings: HistorySettings,
        memory: MemoryLimit,
    ) -> Result<History> {
        let shared = Arc::new(Shared {
            job: job.to_owned(),
            disk: Disk { directory, settings: Mutex::new(settings), blocks: Mutex::default() },
            memory,
            state: Mutex::default(),
            round_written: Condvar::new(),
            stop: CancellationToken::new(),
        });
        let (rounds, queue) = mpsc::channel();
        let (history, compactor) = (History { shared: shared.clone(), rounds }, shared.clone());
        let named = |name: &str| thread::Builder::new().name(name.to_owned());
        named("history-write")
            .spawn(move || shared.write_rounds(&queue))
            .and_then(|_| named("history-compact").spawn(move || compactor.compact_blocks()))
            .context("cannot start a thread")?;
        Ok(history)
    }

    pub fn settings(&self) -> HistorySettings {
        *lock(&self.shared.disk.settings)
    }

    pub fn reload(&self, settings: HistorySettings) {
        *lock(&self.shared.disk.settings) = settings;
    }

    pub fn status(&self) -> HistoryStatus {
        let max_size = self.settings().max_size;
        let blocks = lock(&self.shared.disk.blocks);
        let mut state = lock(&self.shared.state);
        state.damaged.retain(|_, damage| block_of(damage).is_some_and(|name| blocks.0.contains_key(&name)));
        HistoryStatus {
            bytes: blocks.bytes(),
            max_size,
            range: blocks.range(),
            rounds_recorded: state.rounds_recorded,
            rounds_lost: state.rounds_lost,
            queries_answered: state.queries_answered,
            queries_refused: state.queries_refused,
            recording_error: state.recording.error.clone(),
            upkeep_errors: [&state.deleting, &state.compacting]
                .iter()
                .filter_map(|it| it.error.clone())
                .collect(),
            damaged: state.damaged.values().cloned().collect(),
        }
    }

    /// Blocks until the rounds recorded so far are on disk, or the disk has taken too long.
    pub fn flush(&self) {
        self.shared.flush();
    }

    /// Whether a closed block waits for its compaction, or is being compacted.
    pub fn is_compacting(&self) -> bool {
        lock(&self.shared.disk.blocks).next_to_compact(Instant::now()).is_some()
    }

    /// Runs `work` on a blocking thread when it is its turn. Dropping the future stops the work.
    pub async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Reader) -> Result<T, QueryError> + Send + 'static,
    ) -> Result<T, QueryError> {
        let (slot, shared) = (QUERY_SLOTS.acquire().await, self.shared.clone());
        let mut reader = Reader::new(shared.disk.directory.clone(), &shared.memory);
        let _cancel_on_drop = reader.cancellation().drop_guard();
        let outcome = tokio::task::spawn_blocking(move || {
            let _slot = slot;
            shared.flush();
            let outcome = work(&mut reader);
            reader.damaged().iter().for_each(|damage| shared.note_damage(damage));
            let mut state = lock(&shared.state);
            match outcome {
                Ok(_) => state.queries_answered += 1,
                Err(_) => state.queries_refused += 1,
            }
            outcome
        });
        outcome.await.unwrap_or(Err(QueryError::Stopped))
    }

    pub(in crate::history) fn memory(&self) -> &MemoryLimit {
        &self.shared.memory
    }

    pub(in crate::history) fn open_block(&self, name: BlockName) -> Arc<OpenBlock> {
        lock(&self.shared.disk.blocks).open(name)
    }

    pub(in crate::history) fn check_backlog(&self) -> Result<()> {
        let state = lock(&self.shared.state);
        let waiting = state.submitted - state.finished;
        ensure!(
            state.backlog_bytes < MAX_BACKLOG_BYTES,
            "the disk is too slow: {waiting} rounds wait for it"
        );
        Ok(())
    }

    pub(in crate::history) fn submit(&self, round: EncodedRound) {
        let mut state = lock(&self.shared.state);
        state.submitted += 1;
        state.backlog_bytes += round.samples.len();
        // If the writer has panicked, the backlog grows until it is reported.
        self.rounds.send(round).ok();
    }

    pub(in crate::history) fn count_lost_round(&self, cause: &anyhow::Error) {
        self.shared.count_round(Err(cause));
    }
}

impl Drop for History {
    fn drop(&mut self) {
        self.shared.stop.cancel();
        self.flush();
        // A recorder may outlive this history, and then meet another in the same directory.
        lock(&self.shared.disk.blocks).0.values().for_each(Block::abandon);
    }
}

fn block_of(damage: &Damage) -> Option<BlockName> {
    BlockName::parse(damage.path.parent()?.file_name()?.to_str()?)
}

impl Shared {
    fn flush(&self) {
        let state = lock(&self.state);
        let wanted = state.submitted;
        drop(self.round_written.wait_timeout_while(state, FLUSH_TIME, |state| state.finished < wanted));
    }

    fn count_round(&self, outcome: Result<(), &anyhow::Error>) {
        let mut state = lock(&self.state);
        match outcome {
            Ok(()) => state.rounds_recorded += 1,
            Err(_) => state.rounds_lost += 1,
        }
        state.recording.note(&self.job, "record", outcome);
    }

    fn note_damage(&self, damage: &Damage) {
        if let Some(name) = block_of(damage) {
            self.disk.update(name, |block| block.abandon());
        }
        if lock(&self.state).damaged.insert(damage.path.clone(), damage.clone()).is_none() {
            warn!(job = self.job, "history has a damaged file: {damage}");
        }
    }

    fn write_rounds(&self, queue: &mpsc::Receiver<EncodedRound>) {
        let (mut is_loaded, mut next_tick) = (false, Instant::now());
        loop {
            if Instant::now() >= next_tick {
                let loaded = if is_loaded { Ok(()) } else { self.disk.load() };
                is_loaded = loaded.is_ok();
                let outcome = loaded.and_then(|()| self.disk.expire(Timestamp::now()));
                lock(&self.state).deleting.note(&self.job, "delete old rounds", outcome.as_ref().copied());
                next_tick = Instant::now() + TICK;
            }
            match queue.recv_timeout(TICK) {
                Ok(round) => self.write_round(round),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
        }
    }

    fn write_round(&self, round: EncodedRound) {
        if round.block.is_abandoned() {
            // The failure that came first has been reported, and is the one to show.
            lock(&self.state).rounds_lost += 1;
        } else {
            self.count_round(self.disk.write_round(&round).as_ref().copied());
        }
        let bytes = round.samples.len();
        drop(round);
        let mut state = lock(&self.state);
        state.finished += 1;
        state.backlog_bytes -= bytes;
        self.round_written.notify_all();
    }

    fn compact_blocks(&self) {
        while !self.stop.is_cancelled() {
            let Some(name) = lock(&self.disk.blocks).next_to_compact(Instant::now()) else {
                thread::sleep(TICK);
                continue;
            };
            let outcome = compact(&self.disk, name, &self.memory, &self.stop);
            self.disk.measure_again(name);
            let was_deleted = !lock(&self.disk.blocks).0.contains_key(&name);
            let outcome = match outcome {
                Err(_) if was_deleted || self.stop.is_cancelled() => Ok(()),
                Err(error) => error.downcast().map(|damage| self.note_damage(&damage)),
                Ok(()) => Ok(()),
            };
            let retry = outcome.is_err().then(|| Instant::now() + COMPACTION_RETRY);
            self.disk.update(name, |block| block.compact_from = retry);
            lock(&self.state).compacting.note(&self.job, "compact", outcome.as_ref().copied());
        }
    }
}
