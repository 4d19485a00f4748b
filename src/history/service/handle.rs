//! A job's history as the rest of the exporter sees it. Only a query and a flush wait for the disk.

use std::path::PathBuf;
use std::sync::{Arc, Condvar, LazyLock, Mutex, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use bytes::Bytes;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::status::HistoryStatus;
use super::threads::Shared;
use crate::history::config::{BucketSettings, HistorySettings};
use crate::history::encode::RawRound;
use crate::history::peers::{CatchUp, PeerRequest, Peers};
use crate::history::query::{QueryError, Reader};
use crate::history::store::Store;
use crate::history::time::{TimeRange, Timestamp};
use crate::memory::MemoryLimit;
use crate::sync::lock;

/// While this much waits for the disk, further rounds are not recorded.
const MAX_BACKLOG_BYTES: usize = 32 << 20;

/// How long a query waits for the rounds that are being written.
const FLUSH_TIME: Duration = Duration::from_secs(10);

/// And another replica, whose request has a time-out.
const PEERS_FLUSH_TIME: Duration = Duration::from_secs(3);

/// Queries of all jobs together get half of the cores, so that scrapes always have the rest.
static QUERY_SLOTS: LazyLock<Semaphore> =
    LazyLock::new(|| Semaphore::new((thread::available_parallelism().map_or(1, usize::from) / 2).max(1)));

/// The history of one job. Once it is dropped, its threads write what is waiting, and end.
pub struct History {
    shared: Arc<Shared>,
    peers: Arc<Peers>,
    rounds: mpsc::Sender<RawRound>,
}

impl History {
    /// Starts the threads. The disk is touched only on them, so a faulty one cannot make this fail.
    pub fn start(
        job: &str,
        directory: PathBuf,
        settings: HistorySettings,
        memory: MemoryLimit,
    ) -> Result<History> {
        History::start_with_bucket(job, directory, settings, None, memory)
    }

    /// Nor can a bucket that is down.
    pub fn start_with_bucket(
        job: &str,
        directory: PathBuf,
        settings: HistorySettings,
        bucket: Option<BucketSettings>,
        memory: MemoryLimit,
    ) -> Result<History> {
        let shared = Arc::new(Shared {
            job: job.to_owned(),
            store: Arc::new(Store::new(directory, settings, &memory).with_bucket(bucket)),
            state: Mutex::default(),
            round_finished: Condvar::new(),
            stop: CancellationToken::new(),
        });
        let peers = Arc::new(Peers::new(job, shared.store.clone(), shared.stop.clone()));
        Ok(History { rounds: shared.start()?, peers, shared })
    }

    /// Blocks until the files on disk are known. Just after a start, [`range`](Self::range) may lack some.
    pub fn list(&self) -> std::io::Result<()> {
        self.shared.store.list_once()
    }

    pub fn settings(&self) -> HistorySettings {
        self.shared.store.settings()
    }

    pub fn reload(&self, settings: HistorySettings) {
        self.shared.store.reload(settings);
    }

    /// False if it is another bucket than before. That takes a new `History`.
    pub fn reload_bucket(&self, settings: Option<&BucketSettings>) -> bool {
        match (&self.shared.store.in_bucket, settings) {
            (Some(in_bucket), Some(settings)) if in_bucket.bucket == settings.bucket => {
                in_bucket.reload(settings.clone());
                true
            }
            (before, now) => before.is_none() && now.is_none(),
        }
    }

    /// With a bucket, only the holder of the Lease compacts and deletes. It is the holder until it is told otherwise.
    pub fn set_holder(&self, is_holder: bool) {
        if let Some(in_bucket) = &self.shared.store.in_bucket {
            in_bucket.set_holder(is_holder);
        }
    }

    pub fn peers(&self) -> &Arc<Peers> {
        &self.peers
    }

    /// The response to another replica's [`Peer::ask`](crate::history::Peer::ask). It waits for the disk. `is_ready`
    /// is whether this replica takes scrapes.
    pub fn answer_peer(&self, request: PeerRequest, is_ready: bool) -> Result<Option<Bytes>> {
        self.peers.answer(request, is_ready, || self.flush(PEERS_FLUSH_TIME))
    }

    /// Blocks until no block waits for its upload, for `patience` at most.
    pub fn finish_uploads(&self, patience: Duration) {
        self.shared.finish_uploads(patience);
    }

    pub fn status(&self) -> HistoryStatus {
        let HistorySettings { max_size, retention, .. } = self.settings();
        let size_limit = self.shared.store.size_limit();
        let volume_limit = (size_limit < self.shared.store.max_disk_size()).then_some(size_limit);
        let bucket = self.shared.bucket_status();
        let peers = self.peers.status();
        let state = lock(&self.shared.state);
        let catalog = self.shared.store.catalog();
        HistoryStatus {
            bytes: catalog.bytes(),
            max_size,
            retention,
            shortfall: state.shortfall,
            volume_limit,
            bucket,
            peers,
            range: catalog.range(),
            rounds_recorded: state.rounds_recorded,
            rounds_incomplete: state.rounds_incomplete,
            rounds_lost: state.rounds_lost,
            queries_answered: state.queries_answered,
            queries_refused: state.queries_refused,
            recording_error: state.recording.error.clone(),
            upkeep_errors: [&state.deleting, &state.compacting, &state.uploading, &state.using_bucket]
                .iter()
                .filter_map(|task| task.error.clone())
                .collect(),
            damaged: catalog.damaged.values().cloned().collect(),
            left_out: state.left_out.values().flatten().cloned().collect(),
        }
    }

    /// Blocks until the rounds recorded so far are on disk, for `patience` at most.
    pub fn flush(&self, patience: Duration) {
        flush(&self.shared, patience);
    }

    /// Has each stream's blocks merged as far as they may be. That happens anyway an hour after its last round.
    pub fn compact_now(&self) {
        lock(&self.shared.state).compaction_is_forced = true;
    }

    /// Whether blocks may be waiting for their compaction, or are being compacted.
    pub fn is_compacting(&self) -> bool {
        let state = lock(&self.shared.state);
        let catalog = self.shared.store.catalog();
        let is_converting = catalog.to_convert(Instant::now()).next().is_some();
        state.is_compacting || state.compaction_is_forced || is_converting || !catalog.changed.is_empty()
    }

    /// Runs `work` on a blocking thread when it is its turn. Dropping the future stops the work.
    pub async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Reader) -> Result<T, QueryError> + Send + 'static,
    ) -> Result<T, QueryError> {
        // Queries that wait for their turn can then share one request to each replica.
        let catch_up = CatchUp::new(self.peers.clone());
        let slot = QUERY_SLOTS.acquire().await;
        let shared = self.shared.clone();
        let stop = CancellationToken::new();
        let mut reader = Reader::with_peers(shared.store.clone(), catch_up, Timestamp::now(), stop.clone());
        let _cancel_on_drop = stop.drop_guard();
        let outcome = tokio::task::spawn_blocking(move || {
            let _slot = slot;
            flush(&shared, FLUSH_TIME);
            let outcome = work(&mut reader);
            let mut state = lock(&shared.state);
            match outcome {
                Ok(_) => state.queries_answered += 1,
                Err(_) => state.queries_refused += 1,
            }
            outcome
        });
        outcome.await.unwrap_or(Err(QueryError::Stopped))
    }

    /// For a caller that has its own threads and turns. It waits for the rounds that are being written.
    pub fn reader(&self, stop: CancellationToken) -> Reader {
        let reader = Reader::with_peers(
            self.shared.store.clone(),
            CatchUp::new(self.peers.clone()),
            Timestamp::now(),
            stop,
        );
        self.flush(FLUSH_TIME);
        reader
    }

    /// From the first round that is listed to the last.
    pub fn range(&self) -> Option<TimeRange> {
        self.shared.store.catalog().range()
    }

    pub(in crate::history) fn memory(&self) -> &MemoryLimit {
        &self.shared.store.memory
    }

    pub(in crate::history) fn check_backlog(&self) -> Result<()> {
        let state = lock(&self.shared.state);
        let bytes: usize = state.backlog.iter().map(|(_, bytes)| bytes).sum();
        if bytes < MAX_BACKLOG_BYTES { Ok(()) } else { Err(state.slow_disk()) }
    }

    pub(in crate::history) fn submit(&self, round: RawRound) {
        lock(&self.shared.state).submitted += 1;
        // The thread outlives this sender.
        self.rounds.send(round).ok();
    }

    pub(in crate::history) fn count_lost_round(&self, cause: &anyhow::Error) {
        lock(&self.shared.state).count_round(&self.shared.job, Err(cause));
    }
}

impl Drop for History {
    fn drop(&mut self) {
        self.shared.stop.cancel();
    }
}

fn flush(shared: &Shared, patience: Duration) {
    let state = lock(&shared.state);
    let wanted = state.submitted;
    drop(shared.round_finished.wait_timeout_while(state, patience, |state| state.finished < wanted));
}
