//! Takes a process's checkpoint and restores one, and says in the log what became of each.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use tokio::task::spawn_blocking;
use tracing::{info, warn};

use super::checkpoint_format::{Header, Reader, write_content};
use super::exporter::Exporter;
use super::pieces::Pieces;
use super::record::Key;
use super::status::CheckpointCounts;
use crate::memory::{Account, MemoryLimit, release_free_memory};
use crate::sync::lock;

/// The time since a checkpoint was taken. It is carried along, because the clocks of two machines may disagree.
#[derive(Clone, Copy)]
pub(super) struct Age {
    pub was: Duration,
    pub measured: Instant,
}

impl Age {
    pub fn at(self, now: Instant) -> Duration {
        self.was.saturating_add(now.saturating_duration_since(self.measured))
    }
}

/// What a replica that has stopped keeps for its successor. Clones share the bytes.
#[derive(Clone)]
pub(super) struct Offer {
    pub pieces: Arc<Pieces>,
    pub age: Age,
}

/// A checkpoint that is about to be restored.
pub(super) struct Received {
    pub reader: Reader,
    /// Names it in the log.
    pub origin: String,
    pub age: Age,
}

pub struct Checkpoints {
    counts: Mutex<CheckpointCounts>,
    /// For checkpoints that are held as bytes.
    pub(super) memory: Account,
}

impl Checkpoints {
    pub fn new(memory: &MemoryLimit) -> Checkpoints {
        Checkpoints { counts: Mutex::default(), memory: Account::new(memory) }
    }

    pub fn counts(&self) -> CheckpointCounts {
        *lock(&self.counts)
    }

    /// Ends the scrape loops, and turns their state into bytes.
    pub(super) async fn offer(&self, exporter: &dyn Exporter, replica: Key) -> anyhow::Result<Offer> {
        let header = Header { taken_at: SystemTime::now(), replica: Some(replica) };
        let age = Age { was: Duration::ZERO, measured: Instant::now() };
        let loops = exporter.stop_loops().await;
        let mut pieces = Pieces::new(&self.memory);
        let encode = move || {
            let preamble = write_content(header, loops, &mut pieces)?;
            pieces.prepend(preamble);
            Ok(Offer { pieces: Arc::new(pieces), age })
        };
        spawn_blocking(encode).await?
    }

    /// Starts the scrape loops, and says whether all of them continue from the checkpoint.
    pub(super) async fn restore(&self, exporter: &dyn Exporter, checkpoint: Option<Received>) -> bool {
        let Some(Received { reader, origin, age }) = checkpoint else {
            exporter.start_loops(Vec::new(), Duration::ZERO).await;
            return false;
        };
        // A standby may have scraped for itself, and there may be no room for both.
        exporter.discard_loops();
        let room = self.memory.limit().chargeable();
        let (loops, mut refusals) =
            match async { spawn_blocking(move || reader.read_loops(room)).await? }.await {
                Ok(loops) => (loops, Vec::new()),
                Err(error) => (Vec::new(), vec![format!("{error:#}")]),
            };
        // Reading has left holes in the heap, which the first scrape's large tables cannot use.
        spawn_blocking(release_free_memory);
        let age = age.at(Instant::now());
        refusals.extend(exporter.start_loops(loops, age).await);
        if refusals.is_empty() {
            lock(&self.counts).restored += 1;
            info!(from = origin, ?age, "merged counters continue from a checkpoint");
        } else {
            const SHOWN: usize = 5;
            self.discard(&origin, &refusals[..refusals.len().min(SHOWN)].join("; "));
        }
        refusals.is_empty()
    }

    pub(super) fn discard(&self, origin: &str, reason: &str) {
        lock(&self.counts).discarded += 1;
        let reason = crate::text::printable(reason);
        warn!(from = origin, %reason, "ignored a checkpoint, or the part that is named; those merged counters start at 0");
    }
}
