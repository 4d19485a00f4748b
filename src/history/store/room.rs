//! Keeps a job's blocks within `retention`, `max_size` and the volume. The oldest go first.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Result, ensure};
use bytesize::ByteSize;
use tracing::warn;

use super::catalog::PAGE;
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
    /// `max_size`, or less on a small volume.
    pub fn size_limit(&self) -> u64 {
        self.settings().max_size.min(self.volume_limit.load(Relaxed))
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
        let volume = Volume::of(&self.directory).map(|volume| {
            let stores = volume::neighbours(&self.directory);
            let needed = stores.iter().map(|store| store.needed_bytes()).fold(0, u64::saturating_add);
            Demand { needed, room: volume.limit(bytes_of(&stores)) }
        });
        Shortfall::of(self.settings(), self.needed_bytes(), volume)
    }

    pub(super) fn reserve(&self, name: BlockName, bytes: u64) -> Result<Reserved<'_>> {
        let bytes = bytes.next_multiple_of(PAGE);
        let needed = ByteSize(bytes);
        let max_size = ByteSize(self.settings().max_size);
        ensure!(
            needed <= max_size,
            "writing needs {needed}, which is more than history.max_size ({max_size})"
        );
        let volume_limit = self.measure_volume(bytes);
        let room = ByteSize(self.volume_limit.load(Relaxed));
        ensure!(needed <= room, "writing needs {needed}, and the volume has only {room} for history");
        self.catalog().reserved += bytes;
        let reserved = Reserved { store: self, bytes };
        // No block takes the room of a newer one. But a round does, since the clock may have stepped back.
        let until = if name.rounds == 1 { TimeRange::ALL.end } else { name.last };
        self.make_room(volume_limit, until).map(|()| reserved)
    }

    /// Deletes blocks that end no later than `until`. On the volume, it may be those of any job.
    fn make_room(&self, volume_limit: Option<u64>, until: Timestamp) -> Result<()> {
        let max_size = self.settings().max_size;
        while self.bytes() > max_size
            && let Some(name) = self.oldest().filter(|name| name.last <= until)
        {
            self.delete_for_room(name)?;
        }
        let Some(limit) = volume_limit else { return Ok(()) };
        let stores = volume::neighbours(&self.directory);
        while bytes_of(&stores) > limit
            && let Some((name, store)) = oldest_of(&stores).filter(|(name, _)| name.last <= until)
        {
            store.delete_for_room(name)?;
            if !self.has_filled_volume.swap(true, Relaxed) {
                warn!(
                    directory = %self.directory.display(),
                    "the volume has room for {} of history, so rounds are deleted before their retention ends",
                    ByteSize(limit)
                );
            }
        }
        Ok(())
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
        let size_limit = self.size_limit();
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

pub(super) fn oldest_of(stores: &[Arc<Store>]) -> Option<(BlockName, &Arc<Store>)> {
    stores.iter().filter_map(|store| Some((store.oldest()?, store))).min_by_key(|(name, _)| name.last)
}
