//! The volume that the histories of all jobs share with the checkpoint.
//!
//! Together they take at most four fifths of the room that they could have: what they hold, and what is free.

use std::path::Path;
use std::sync::{Arc, Mutex, Weak};

use tracing::warn;

use super::disk::{Disk, measure, remove_block};
use crate::history::files::{job_directory, list_blocks, recorded_jobs};
use crate::sync::lock;

/// The directories that this process writes to, or did until a moment ago.
static DISKS: Mutex<Vec<Weak<Disk>>> = Mutex::new(Vec::new());

/// Gives the earlier ones that have the same directory.
pub fn register(disk: &Arc<Disk>) -> Vec<Arc<Disk>> {
    let mut disks = lock(&DISKS);
    disks.retain(|disk| disk.strong_count() > 0);
    let earlier = disks.iter().filter_map(Weak::upgrade).filter(|other| other.directory == disk.directory);
    let earlier = earlier.collect();
    disks.push(Arc::downgrade(disk));
    earlier
}

/// The directories in use under the same `state_dir`, this one included.
pub fn neighbours(job_directory: &Path) -> Vec<Arc<Disk>> {
    let all: Vec<_> = lock(&DISKS).iter().filter_map(Weak::upgrade).collect();
    let is_neighbour =
        |disk: &Arc<Disk>| disk.directory.parent() == job_directory.parent() && !disk.released.is_cancelled();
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
    let mut blocks = Vec::new();
    for job in recorded_jobs(state_dir).unwrap_or_default() {
        let directory = job_directory(state_dir, &job);
        let names = list_blocks(&directory).unwrap_or_default();
        blocks.extend(names.into_iter().map(|name| (name, directory.clone())));
    }
    blocks.sort_by_key(|(name, _)| name.start);
    let wanted = blocks.iter().map(|(name, directory)| measure(&name.path(directory))).sum::<u64>() / 4;
    let mut freed = 0;
    for (name, directory) in blocks {
        let path = name.path(&directory);
        let bytes = measure(&path);
        for disk in neighbours(&directory).iter().filter(|disk| disk.directory == directory) {
            lock(&disk.blocks).remove_oldest(|other, _| other == name);
        }
        if remove_block(&path).is_ok() {
            freed += bytes;
        }
        if freed > wanted {
            break;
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
