//! The copies on disk of blocks that are in the bucket.
//!
//! Compaction reads its inputs piece by piece, which would take many requests. And queries of the present must
//! work on every replica while the bucket is down.

use std::io::Write;
use std::time::{Duration, Instant};

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use super::catalog::Place;
use super::directory::Store;
use super::file;
use super::objects::InBucket;
use super::plan::Limits;
use crate::history::layout::BlockName;
use crate::history::scan::ReadError;
use crate::history::time::Timestamp;
use crate::memory::Priority;

/// A block that has rounds of this last stretch of time is kept on disk.
const RECENT: Duration = Duration::from_secs(60 * 60);
/// What a block gets for its last compaction, once no more rounds can join it.
const COMPACTION_TIME: Duration = Duration::from_secs(15 * 60);
const PIECE_BYTES: u64 = 4 << 20;

impl Store {
    /// Fetches recent blocks, the newest first, and starts on none after `until`.
    pub fn fetch_recent(
        &self,
        in_bucket: &InBucket,
        now: Timestamp,
        until: Instant,
        stop: &CancellationToken,
    ) -> Result<()> {
        let is_recent = |name: &BlockName| name.last >= now - RECENT;
        let mut recent = Vec::from_iter(self.catalog().at(Place::Bucket).rev().take_while(is_recent));
        recent.retain(|name| !in_bucket.objects().covered.contains_key(name));
        recent.into_iter().take_while(|_| Instant::now() < until).try_for_each(|name| self.fetch(name, stop))
    }

    /// Copies a block to the disk, if it is only in the bucket and there is room to spare.
    pub(super) fn fetch(&self, name: BlockName, stop: &CancellationToken) -> Result<()> {
        let Some(block) = self.catalog().get(name).copied() else { return Ok(()) };
        let has_room = self.catalog().bytes() + block.space() <= self.size_limit() / 2;
        if block.place != Place::Bucket || block.had_damaged_copy || !has_room {
            return Ok(());
        }
        let mut share = self.memory.spare_share(Priority::Low);
        if share.try_resize(block.bytes.min(PIECE_BYTES) as usize).is_err() {
            return Ok(());
        }
        let outcome = self.write(name, block.bytes, |out| {
            let object = self.file(name)?;
            for start in (0..block.bytes).step_by(PIECE_BYTES as usize) {
                if stop.is_cancelled() || share.must_give_way() {
                    return Err(ReadError::Stopped.into());
                }
                out.write_all(&object.read(start..block.bytes.min(start + PIECE_BYTES))?)?;
            }
            Ok(())
        });
        match outcome {
            Err(error) if matches!(error.downcast_ref(), Some(ReadError::Gone(_) | ReadError::Stopped)) => {
                Ok(())
            }
            outcome => outcome,
        }
    }

    /// Deletes the copies that are neither recent nor will be compacted.
    pub fn delete_old_copies(&self, now: Timestamp) -> Result<()> {
        let limits = Limits::new(self.settings().retention, self.size_limit());
        let catalog = self.catalog();
        let old = catalog.at(Place::Both).take_while(|name| name.last < now - RECENT);
        let blocks = old.filter_map(|name| catalog.get(name));
        let finished = blocks.filter(|block| limits.is_finished(block, now - COMPACTION_TIME));
        let finished = Vec::from_iter(finished.map(|block| block.name));
        drop(catalog);
        finished.into_iter().try_for_each(|name| self.delete_file(name))
    }

    /// The block stays listed if the bucket has it.
    pub(super) fn delete_file(&self, name: BlockName) -> Result<()> {
        file::remove(&self.path(name))?;
        self.catalog().remove_from(name, Place::Disk);
        Ok(())
    }
}
