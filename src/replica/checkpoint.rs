//! A checkpoint as bytes, in a file or on its way to a successor: taking it, and restoring it.
//!
//! The layout is `MAGIC`, the format's version as four little-endian bytes, the CRC-32 of the rest as four
//! more, and then a `Header` and a list of [`SavedLoop`] in postcard's encoding. Any change to those types
//! needs a new version, and a reader for the old one.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, bail, ensure};
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use tracing::{info, warn};

use super::exporter::{Exporter, SavedLoop};
use super::record::Key;
use super::status::CheckpointCounts;
use crate::memory::{Account, Charge, MemoryLimit};
use crate::sync::lock;

const MAGIC: &[u8] = b"promprune checkpoint\n";
const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Header {
    taken_at: SystemTime,
    /// The replica that took it. `None` for a lone process.
    replica: Option<Key>,
}

#[derive(Clone, Debug)]
pub struct EncodedCheckpoint {
    pub(super) bytes: Bytes,
    /// Names it in the log.
    pub(super) origin: String,
    /// The age is carried along, because the clocks of two machines may disagree.
    age: Duration,
    age_measured: Instant,
    /// For `bytes`, which all clones share.
    _charge: Arc<Charge>,
}

impl EncodedCheckpoint {
    pub(super) fn new(
        bytes: Bytes,
        origin: String,
        age: Duration,
        age_measured: Instant,
        memory: &Account,
    ) -> Self {
        EncodedCheckpoint { _charge: Arc::new(memory.charge(bytes.len())), bytes, origin, age, age_measured }
    }

    /// Checks the content of a file, and returns it with the replica that wrote it.
    pub(super) fn from_file(
        bytes: Bytes,
        origin: String,
        memory: &Account,
    ) -> anyhow::Result<(Self, Option<Key>)> {
        let (header, _) = open(&bytes)?;
        let age = header.taken_at.elapsed().ok().context("its time is in the future")?;
        Ok((EncodedCheckpoint::new(bytes, origin, age, Instant::now(), memory), header.replica))
    }

    pub(super) fn age(&self) -> Duration {
        self.age.saturating_add(self.age_measured.elapsed())
    }
}

/// Takes and restores a process's checkpoints, and says in the log what became of each.
pub struct Checkpoints {
    counts: Mutex<CheckpointCounts>,
    /// An encoded checkpoint is charged to it, and never refused: that would lose the totals.
    pub(super) memory: Account,
}

impl Checkpoints {
    pub fn new(memory: &MemoryLimit) -> Checkpoints {
        Checkpoints { counts: Mutex::default(), memory: Account::new(memory) }
    }

    pub fn counts(&self) -> CheckpointCounts {
        *lock(&self.counts)
    }

    /// Ends the scrape loops, and returns their state.
    pub(super) async fn take(
        &self,
        exporter: &dyn Exporter,
        replica: Option<Key>,
    ) -> anyhow::Result<EncodedCheckpoint> {
        let (header, started) = (Header { taken_at: SystemTime::now(), replica }, Instant::now());
        let loops = exporter.stop_loops().await;
        let bytes = tokio::task::spawn_blocking(move || encode(&header, &loops)).await??;
        Ok(EncodedCheckpoint::new(
            bytes.into(),
            "this process".to_owned(),
            Duration::ZERO,
            started,
            &self.memory,
        ))
    }

    /// Starts the scrape loops, and says whether all of them continue from the checkpoint.
    pub async fn restore(&self, exporter: &dyn Exporter, checkpoint: Option<EncodedCheckpoint>) -> bool {
        let Some(checkpoint) = checkpoint else {
            exporter.start_loops(Vec::new(), Duration::ZERO);
            return false;
        };
        let bytes = checkpoint.bytes.clone();
        let decoded = async { tokio::task::spawn_blocking(move || decode(&bytes)).await? }.await;
        let (loops, mut refusals) = match decoded {
            Ok(loops) => (loops, Vec::new()),
            Err(error) => (Vec::new(), vec![format!("{error:#}")]),
        };
        refusals.extend(exporter.start_loops(loops, checkpoint.age()));
        if refusals.is_empty() {
            lock(&self.counts).restored += 1;
            let (bytes, age) = (checkpoint.bytes.len(), checkpoint.age());
            info!(from = checkpoint.origin, bytes, ?age, "merged counters continue from a checkpoint");
        } else {
            const SHOWN: usize = 5;
            self.discard(&checkpoint.origin, &refusals[..refusals.len().min(SHOWN)].join("; "));
        }
        refusals.is_empty()
    }

    pub(super) fn discard(&self, origin: &str, reason: &str) {
        lock(&self.counts).discarded += 1;
        let reason = crate::text::printable(reason);
        warn!(from = origin, %reason, "ignored a checkpoint; its merged counters start at 0");
    }
}

fn encode(header: &Header, loops: &[SavedLoop]) -> anyhow::Result<Vec<u8>> {
    let start = [MAGIC, &VERSION.to_le_bytes(), &[0; 4]].concat();
    let content_at = start.len();
    let mut bytes = postcard::to_extend(&(header, loops), start)?;
    let checksum = crc32fast::hash(&bytes[content_at..]);
    bytes[content_at - 4..content_at].copy_from_slice(&checksum.to_le_bytes());
    Ok(bytes)
}

/// Checks the version and the checksum, and returns the header and what follows it.
fn open(bytes: &[u8]) -> anyhow::Result<(Header, &[u8])> {
    const DAMAGED: &str = "it is cut short or damaged";
    let Some(rest) = bytes.strip_prefix(MAGIC) else {
        bail!(if MAGIC.starts_with(bytes) { DAMAGED } else { "it is damaged, or is not a checkpoint" });
    };
    let (version, rest) = rest.split_first_chunk().context(DAMAGED)?;
    let version = u32::from_le_bytes(*version);
    ensure!(version <= VERSION, "it is from a newer release: its format is {version}, and ours is {VERSION}");
    let (checksum, content) = rest.split_first_chunk().context(DAMAGED)?;
    ensure!(version == VERSION && u32::from_le_bytes(*checksum) == crc32fast::hash(content), DAMAGED);
    postcard::take_from_bytes(content).context(DAMAGED)
}

fn decode(bytes: &[u8]) -> anyhow::Result<Vec<SavedLoop>> {
    postcard::from_bytes(open(bytes)?.1).context("its content cannot be read")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_checkpoint_is_charged_until_its_last_clone_is_dropped() {
        let limit = MemoryLimit::default();
        let bytes = encode(&Header { taken_at: SystemTime::UNIX_EPOCH, replica: None }, &[]).unwrap();
        let size = bytes.len();
        let (checkpoint, _) =
            EncodedCheckpoint::from_file(bytes.into(), String::new(), &Account::new(&limit)).unwrap();
        let clone = checkpoint.clone();
        drop(checkpoint);
        assert_eq!(limit.charged(), size);
        drop(clone);
        assert_eq!(limit.charged(), 0);
    }
}
