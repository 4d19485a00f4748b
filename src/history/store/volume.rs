//! The volume that the histories of all jobs share with the checkpoint.
//!
//! Together they take at most four fifths of the room that they could have: what they hold, and what is free.

use std::path::Path;
use std::sync::{Arc, Mutex, Weak};

use tracing::warn;

use super::directory::Store;
use super::room::{bytes_of, first_to_go};
use crate::history::config::HistorySettings;
use crate::history::layout::{job_directory, recorded_jobs};
use crate::memory::MemoryLimit;
use crate::sync::lock;

/// The directories that this process writes to, or did until a moment ago.
static STORES: Mutex<Vec<Weak<Store>>> = Mutex::new(Vec::new());

/// Gives the earlier ones that have the same directory.
pub fn register(store: &Arc<Store>) -> Vec<Arc<Store>> {
    let mut stores = lock(&STORES);
    stores.retain(|store| store.strong_count() > 0);
    let earlier = stores.iter().filter_map(Weak::upgrade).filter(|other| other.directory == store.directory);
    let earlier = earlier.collect();
    stores.push(Arc::downgrade(store));
    earlier
}

/// The directories in use under the same `state_dir`, this one included.
pub fn neighbours(job_directory: &Path) -> Vec<Arc<Store>> {
    let all: Vec<_> = lock(&STORES).iter().filter_map(Weak::upgrade).collect();
    let is_neighbour = |store: &Arc<Store>| {
        store.directory.parent() == job_directory.parent() && !store.released.is_cancelled()
    };
    all.into_iter().filter(is_neighbour).collect()
}

/// The bytes of a file system.
#[derive(Clone, Copy)]
pub struct Volume {
    pub size: u64,
    pub free: u64,
}

impl Volume {
    /// `None` if the system does not say. The directory need not exist yet.
    #[cfg(unix)]
    pub fn of(directory: &Path) -> Option<Volume> {
        let counts = directory.ancestors().find_map(|path| rustix::fs::statvfs(path).ok())?;
        let bytes = |blocks: u64| blocks.saturating_mul(counts.f_frsize);
        (counts.f_blocks > 0).then(|| Volume { size: bytes(counts.f_blocks), free: bytes(counts.f_bavail) })
    }

    #[cfg(not(unix))]
    pub fn of(_: &Path) -> Option<Volume> {
        None
    }

    /// What the histories may take, if they hold `held` now.
    pub fn limit(self, held: u64) -> u64 {
        self.size.min(held.saturating_add(self.free)) / 5 * 4
    }
}

/// Deletes the oldest quarter of all history under `state_dir`, for a file that matters more and does not fit.
/// False if there is nothing that can be deleted.
pub fn give_back_room(state_dir: &Path) -> bool {
    let store_of = |job: &String| {
        let directory = job_directory(state_dir, job);
        let in_use = neighbours(&directory).into_iter().find(|store| store.directory == directory);
        let unused = || Store::new(directory, HistorySettings::default(), &MemoryLimit::default()).into();
        in_use.unwrap_or_else(unused)
    };
    let mut stores = Vec::from_iter(recorded_jobs(state_dir).unwrap_or_default().iter().map(store_of));
    stores.retain(|store| store.list_once().is_ok());
    let wanted = bytes_of(&stores) / 4;
    let mut freed = 0;
    while freed <= wanted
        && let Some((block, store)) = first_to_go(&stores).map(|(block, store)| (block, store.clone()))
    {
        match store.free_disk(block) {
            Ok(()) => freed += block.space(),
            Err(_) => stores.retain(|other| !Arc::ptr_eq(other, &store)),
        }
    }
    if freed > 0 {
        warn!(bytes = freed, "the volume is full, so history deleted its oldest rounds");
    }
    freed > 0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fifth_of_what_others_leave_stays_free() {
        assert_eq!(Volume { size: 1000, free: 1000 }.limit(0), 800);
        assert_eq!(Volume { size: 1000, free: 200 }.limit(800), 800);
        // Other files take 500.
        assert_eq!(Volume { size: 1000, free: 0 }.limit(500), 400);
        // What is about to be written is held, and still free.
        assert_eq!(Volume { size: 1000, free: 300 }.limit(800), 800);
    }
}
