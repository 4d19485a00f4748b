//! The two threads of a job that has a bucket. One uploads rounds and small blocks, so that none of them waits for a
//! large one. The other does all else.

use std::sync::{Arc, mpsc};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use anyhow::Result;
use bytesize::ByteSize;
use tokio_util::sync::{CancellationToken, DropGuard};
use tracing::warn;

use super::status::BucketStatus;
use super::threads::{Shared, TICK, spawn};
use crate::history::store::InBucket;
use crate::history::time::Timestamp;
use crate::sync::lock;

const MAX_SMALL_BYTES: u64 = 64 << 20;
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(2);
/// Each further failure adds a pause, up to this many.
const MAX_PAUSES: u32 = 5;

impl Shared {
    /// Gives the thread to wake after a round. The other touches the directory only after `start`.
    pub fn start_bucket_threads(
        self: &Arc<Self>,
        start: mpsc::Receiver<()>,
        in_use: Arc<DropGuard>,
    ) -> Result<Option<Thread>> {
        let Some(in_bucket) = &self.store.in_bucket else { return Ok(None) };
        let (shared, bucket) = (self.clone(), in_bucket.clone());
        spawn("history-objects", move || {
            if start.recv().is_ok() {
                shared.keep_bucket(&bucket);
            }
            drop(in_use);
        })?;
        let (shared, bucket) = (self.clone(), in_bucket.clone());
        Ok(Some(spawn("history-upload", move || shared.upload_small_blocks(&bucket))?.thread().clone()))
    }

    /// It goes on after a stop, until the last round is written.
    fn upload_small_blocks(&self, in_bucket: &InBucket) {
        let never = CancellationToken::new();
        loop {
            let is_last_try = self.store.released.is_cancelled();
            let outcome = self.store.upload(in_bucket, |block| block.bytes <= MAX_SMALL_BYTES, &never);
            let oldest = self.store.backlog(in_bucket).iter().map(|block| block.listed_at).min();
            let mut state = lock(&self.state);
            state.uploading.note(&self.job, "upload", outcome.as_ref().map(drop));
            state.backlog_since = if outcome.is_ok() { None } else { state.backlog_since.or(oldest) };
            drop(state);
            match outcome {
                _ if is_last_try => return,
                Ok(true) => {}
                Ok(false) => thread::park_timeout(TICK),
                Err(_) => thread::sleep(PAUSE_AFTER_FAILURE),
            }
        }
    }

    fn keep_bucket(&self, in_bucket: &InBucket) {
        let mut failures = 0;
        while !self.stop.is_cancelled() {
            let outcome = self.look_after_bucket(in_bucket, failures > 0 || in_bucket.is_listing_due());
            if self.stop.is_cancelled() {
                break;
            }
            lock(&self.state).using_bucket.note(&self.job, "use its bucket", outcome.as_ref().copied());
            failures = if outcome.is_ok() { 0 } else { MAX_PAUSES.min(failures + 1) };
            let next_try = Instant::now() + PAUSE_AFTER_FAILURE * failures;
            thread::sleep(TICK / 4);
            while Instant::now() < next_try && !self.stop.is_cancelled() {
                thread::sleep(TICK / 4);
            }
        }
    }

    /// A step that fails does not keep the next from being tried: deleting may be what makes room for an upload.
    fn look_after_bucket(&self, in_bucket: &InBucket, with_listing: bool) -> Result<()> {
        let Shared { store, stop, .. } = self;
        let mut outcomes = Vec::new();
        if with_listing {
            store.list_bucket(in_bucket)?;
            outcomes.push(store.fetch_rules(in_bucket));
            outcomes.push(store.delete_surplus_rules(in_bucket));
            outcomes.push(store.delete_covered_objects(in_bucket, stop));
            outcomes.push(store.delete_old_copies(Timestamp::now()));
        }
        outcomes.push(store.upload_rules(in_bucket, stop));
        outcomes.push(store.expire_objects(in_bucket, Timestamp::now()));
        outcomes.push(store.upload(in_bucket, |block| block.bytes > MAX_SMALL_BYTES, stop).map(drop));
        outcomes.push(store.find_covered_objects(in_bucket, stop));
        outcomes.push(store.fetch_recent(in_bucket, Timestamp::now(), Instant::now() + TICK, stop));
        outcomes.into_iter().collect()
    }

    pub fn bucket_status(&self) -> Option<BucketStatus> {
        let in_bucket = self.store.in_bucket.as_ref()?;
        let backlog = self.store.backlog(in_bucket);
        let since = backlog.iter().map(|block| block.listed_at).chain(lock(&self.state).backlog_since).min();
        Some(BucketStatus {
            url: in_bucket.bucket.to_string(),
            bytes: in_bucket.bytes(),
            backlog_bytes: backlog.iter().map(|block| block.bytes).sum(),
            backlog_age: since.map(|since| since.elapsed()).unwrap_or_default(),
        })
    }

    pub fn finish_uploads(&self, patience: Duration) {
        let started = Instant::now();
        while let Some(status) = self.bucket_status().filter(|status| status.backlog_bytes > 0) {
            if started.elapsed() >= patience {
                let bytes = ByteSize(status.backlog_bytes);
                return warn!(
                    job = self.job,
                    "{bytes} of history are only on disk, and not in {}", status.url
                );
            }
            thread::sleep(Duration::from_millis(20));
        }
    }
}
