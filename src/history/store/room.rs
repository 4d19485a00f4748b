//! Keeps a job's blocks within `retention`, `max_size` and the volume. The oldest go first.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Result, ensure};
use bytesize::ByteSize;
use tracing::warn;

use super::catalog::{Block, PAGE, Place};
use super::directory::Store;
use super::forecast::{self, Demand, Shortfall};
use super::volume::{self, Volume};
use crate::history::layout::BlockName;
use crate::history::time::{TimeRange, Timestamp};

/// Room for a file that is being written.
pub(super) struct Reserved<'a> {
    store: &'a Store,
    bytes: u64,
}

impl Drop for Reserved<'_> {
    fn drop(&mut self) {
        self.store.catalog().reserved -= self.bytes;
    }
}

impl Store {
    /// What the job may take on disk.
    pub fn size_limit(&self) -> u64 {
        self.max_disk_size().min(self.volume_limit.load(Relaxed))
    }

    /// `max_size`, or `max_local_size` if that is less.
    pub fn max_disk_size(&self) -> u64 {
        let max_local_size = self.in_bucket.as_ref().map_or(u64::MAX, |in_bucket| in_bucket.max_local_size());
        self.settings().max_size.min(max_local_size)
    }

    /// Whether the block would be deleted at once, so that it is not worth fetching.
    pub fn is_expired(&self, name: BlockName, now: Timestamp) -> bool {
        name.last < now - self.settings().retention || Some(name.last) <= self.catalog().deleted_until
    }

    /// Deletes what is past `retention` or `max_size`, or leaves too little of the volume free.
    pub fn expire(&self, now: Timestamp) -> Result<()> {
        let oldest_kept = now - self.settings().retention;
        while let Some(name) = self.oldest().filter(|name| name.last < oldest_kept) {
            self.delete(name)?;
        }
        self.make_room(self.measure_volume(0), TimeRange::ALL.end)
    }

    /// `None` unless the rate of growth shows that `retention` will not fit.
    pub fn shortfall(&self) -> Option<Shortfall> {
        if self.in_bucket.is_some() {
            return Shortfall::of(self.settings(), self.needed_bytes(), None);
        }
        let volume = Volume::of(&self.directory).map(|volume| {
            let stores = volume::neighbours(&self.directory);
            let on_disk = stores.iter().filter(|store| store.in_bucket.is_none());
            let needed = on_disk.map(|store| store.needed_bytes()).fold(0, u64::saturating_add);
            Demand { needed, room: volume.limit(bytes_of(&stores)) }
        });
        Shortfall::of(self.settings(), self.needed_bytes(), volume)
    }

    pub(super) fn reserve(&self, name: BlockName, bytes: u64) -> Result<Reserved<'_>> {
        let bytes = bytes.next_multiple_of(PAGE);
        let needed = ByteSize(bytes);
        let max_size = ByteSize(self.max_disk_size());
        let key = if max_size.0 < self.settings().max_size { "max_local_size" } else { "max_size" };
        ensure!(needed <= max_size, "writing needs {needed}, which is more than history.{key} ({max_size})");
        let volume_limit = self.measure_volume(bytes);
        let room = ByteSize(self.volume_limit.load(Relaxed));
        ensure!(needed <= room, "writing needs {needed}, and the volume has only {room} for history");
        self.catalog().reserved += bytes;
        let reserved = Reserved { store: self, bytes };
        // No block takes the room of a newer one. But a round does, since the clock may have stepped back.
        let until = if name.rounds == 1 { TimeRange::ALL.end } else { name.last };
        self.make_room(volume_limit, until).map(|()| reserved)
    }

    /// Deletes copies, and blocks that end no later than `until`. On the volume, it may be those of any job.
    fn make_room(&self, volume_limit: Option<u64>, until: Timestamp) -> Result<()> {
        let max_size = self.max_disk_size();
        let may_go = |block: &Block| block.place == Place::Both || block.name.last <= until;
        while self.bytes() > max_size
            && let Some(block) = self.first_to_go().filter(may_go)
        {
            self.free_disk(block)?;
        }
        let Some(limit) = volume_limit else { return Ok(()) };
        let stores = volume::neighbours(&self.directory);
        while bytes_of(&stores) > limit
            && let Some((block, store)) = first_to_go(&stores).filter(|(block, _)| may_go(block))
        {
            store.free_disk(block)?;
            if block.place == Place::Disk && !self.has_filled_volume.swap(true, Relaxed) {
                warn!(
                    directory = %self.directory.display(),
                    "the volume has room for {} of history, so rounds are deleted before their retention ends",
                    ByteSize(limit)
                );
            }
        }
        Ok(())
    }

    /// The oldest copy of what the bucket has, or else the oldest block on disk.
    fn first_to_go(&self) -> Option<Block> {
        let catalog = self.catalog();
        let name = catalog.at(Place::Both).chain(catalog.at(Place::Disk)).next()?;
        catalog.get(name).copied()
    }

    pub(super) fn free_disk(&self, block: Block) -> Result<()> {
        if block.place == Place::Both {
            return self.delete_file(block.name);
        }
        if let Some(in_bucket) = &self.in_bucket {
            in_bucket.objects().note_lost(block.name);
        }
        self.delete_for_room(block.name)
    }

    pub(super) fn delete_for_room(&self, name: BlockName) -> Result<()> {
        self.delete(name)?;
        self.catalog().deleted_until = Some(name.last);
        Ok(())
    }

    /// What all jobs together may take of the volume. `None` if `bytes` more cannot bring them near that.
    fn measure_volume(&self, bytes: u64) -> Option<u64> {
        let volume = Volume::of(&self.directory)?;
        let is_roomy = volume.free.saturating_sub(bytes) > volume.size / 5;
        let held = if is_roomy { self.bytes() } else { bytes_of(&volume::neighbours(&self.directory)) };
        self.volume_limit.store(volume.limit(held), Relaxed);
        (!is_roomy).then(|| volume.limit(held))
    }

    fn needed_bytes(&self) -> u64 {
        let retention = self.settings().retention;
        let size_limit = if self.in_bucket.is_some() { self.settings().max_size } else { self.size_limit() };
        forecast::needed_bytes(&self.catalog(), retention, size_limit)
    }

    fn oldest(&self) -> Option<BlockName> {
        self.catalog().oldest()
    }

    fn bytes(&self) -> u64 {
        self.catalog().bytes()
    }
}

pub(super) fn bytes_of(stores: &[Arc<Store>]) -> u64 {
    stores.iter().map(|store| store.bytes()).sum()
}

pub(super) fn first_to_go(stores: &[Arc<Store>]) -> Option<(Block, &Arc<Store>)> {
    let of_each = stores.iter().filter_map(|store| Some((store.first_to_go()?, store)));
    of_each.min_by_key(|(block, _)| (block.place == Place::Disk, block.name.last))
}
