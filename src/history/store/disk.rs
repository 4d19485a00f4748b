//! All changes to a job's directory. No lock is held while the disk is in use, so a stalled disk stalls
//! only history's own threads.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use tokio_util::sync::CancellationToken;
use tracing::warn;

use super::blocks::{Block, Blocks, OpenBlock};
use super::forecast::{self, Demand, Shortfall};
use super::volume::{self, Volume};
use crate::history::config::HistorySettings;
use crate::history::files::{BlockFiles, BlockName, FileKind, FileName, TEMPORARY_PREFIX, list_blocks};
use crate::history::holes::Hole;
use crate::history::time::Timestamp;
use crate::memory::SpareShare;
use crate::sync::lock;

/// File systems hand out space in these, also for a directory.
const PAGE: u64 = 4096;

/// The files of one round, ready to be written.
pub struct EncodedRound {
    pub block: Arc<OpenBlock>,
    pub time: Timestamp,
    /// Empty if the round has no label set that is new to its block.
    pub labels: Vec<u8>,
    pub samples: Vec<u8>,
    pub holes: Vec<Hole>,
    pub _share: SpareShare,
}

impl EncodedRound {
    pub fn bytes(&self) -> usize {
        self.labels.len() + self.samples.len()
    }
}

pub struct Disk {
    pub directory: PathBuf,
    pub settings: Mutex<HistorySettings>,
    pub blocks: Mutex<Blocks>,
    /// Cancelled once no thread will change the directory any more.
    pub released: CancellationToken,
    /// What the volume left to history when it was last measured.
    volume_limit: AtomicU64,
    has_filled_volume: AtomicBool,
}

impl Disk {
    pub fn new(directory: PathBuf, settings: HistorySettings) -> Disk {
        Disk {
            directory,
            settings: Mutex::new(settings),
            blocks: Mutex::default(),
            released: CancellationToken::new(),
            volume_limit: u64::MAX.into(),
            has_filled_volume: false.into(),
        }
    }

    pub fn settings(&self) -> HistorySettings {
        *lock(&self.settings)
    }

    /// `max_size`, or less on a small volume.
    pub fn size_limit(&self) -> u64 {
        self.settings().max_size.min(self.volume_limit.load(Relaxed))
    }

    pub fn open_block(&self, name: BlockName) -> Arc<OpenBlock> {
        lock(&self.blocks).open(name)
    }

    pub fn takes_rounds_for(&self, block: &Arc<OpenBlock>) -> bool {
        !block.is_abandoned() && lock(&self.blocks).has(block)
    }

    /// Lists the blocks that earlier processes left, and deletes what they left half done.
    pub fn load(&self) -> Result<()> {
        let cannot_read = |path: &Path| format!("cannot read {}", path.display());
        for name in list_blocks(&self.directory).with_context(|| cannot_read(&self.directory))? {
            let directory = name.path(&self.directory);
            if lock(&self.blocks).by_name().contains_key(&name) || !directory.is_dir() {
                continue;
            }
            let files = BlockFiles::list(&directory).with_context(|| cannot_read(&directory))?;
            let entries = fs::read_dir(&directory).into_iter().flatten().flatten();
            let unfinished =
                entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(TEMPORARY_PREFIX));
            let superseded = files.superseded.iter().map(|file| file.path(&directory));
            for path in unfinished.map(|entry| entry.path()).chain(superseded) {
                // What cannot be deleted now counts towards the block's size, and goes with the block.
                fs::remove_file(path).ok();
            }
            let last = files.samples.last().map_or(name.start, |file| file.last);
            let block = Block::closed(measure(&directory), last);
            lock(&self.blocks).add(name, block);
        }
        Ok(())
    }

    pub fn write_round(&self, round: &EncodedRound) -> Result<()> {
        let name = round.block.name();
        let directory = name.path(&self.directory);
        // The samples come last, so a round that has them is whole.
        let files = [(FileKind::Labels, &round.labels), (FileKind::Samples, &round.samples)];
        let files = files.into_iter().filter(|(_, bytes)| !bytes.is_empty());
        let size: u64 = files.clone().map(|(_, bytes)| (bytes.len() as u64).next_multiple_of(PAGE)).sum();
        let write = || {
            self.reserve(name, size + PAGE, Some(name))?;
            if round.time == name.start {
                fs::create_dir_all(&directory)
                    .with_context(|| format!("cannot create {}", directory.display()))?;
            }
            for (kind, bytes) in files {
                let file = FileName { kind, first: round.time, last: round.time };
                write_whole(&directory, file, |out| Ok(out.write_all(bytes)?))?;
            }
            anyhow::Ok(())
        };
        let outcome = write();
        match &outcome {
            Ok(()) => self.update(name, |block| block.last = round.time),
            Err(_) => {
                round.block.abandon();
                if round.time == name.start {
                    fs::remove_dir_all(&directory).ok();
                }
            }
        }
        self.measure_again(name);
        outcome
    }

    /// Counts `bytes` more for a block, and deletes the oldest blocks until all fit under `max_size` and on
    /// the volume. The block `spared` is never deleted.
    pub fn reserve(&self, name: BlockName, bytes: u64, spared: Option<BlockName>) -> Result<()> {
        let max_size = lock(&self.settings).max_size;
        let needed = lock(&self.blocks).by_name().get(&name).map_or(0, |block| block.bytes) + bytes;
        ensure!(
            needed <= max_size,
            "writing needs {}, which is more than history.max_size ({})",
            ByteSize(needed),
            ByteSize(max_size)
        );
        let volume_limit = self.measure_volume(bytes);
        let room = self.volume_limit.load(Relaxed);
        ensure!(
            needed <= room,
            "writing needs {}, and the volume has only {} for history",
            ByteSize(needed),
            ByteSize(room)
        );
        self.update(name, |block| block.bytes += bytes);
        self.delete_down_to(max_size, spared)?;
        volume_limit.map_or(Ok(()), |limit| self.delete_on_volume_down_to(limit, spared))
    }

    /// Deletes what is past `retention` or `max_size`, or leaves too little of the volume free.
    pub fn expire(&self, now: Timestamp) -> Result<()> {
        let HistorySettings { retention, max_size, .. } = *lock(&self.settings);
        while self.delete_oldest(|_, block| block.last < now - retention)? {}
        self.delete_down_to(max_size, None)?;
        self.measure_volume(0).map_or(Ok(()), |limit| self.delete_on_volume_down_to(limit, None))
    }

    /// `None` unless the rate of growth shows that `retention` will not fit.
    pub fn shortfall(&self) -> Option<Shortfall> {
        let volume = Volume::of(&self.directory).map(|volume| {
            let disks = volume::neighbours(&self.directory);
            let needed = disks.iter().map(|disk| disk.needed_bytes()).fold(0, u64::saturating_add);
            Demand { needed, room: volume.limit(bytes_of(&disks)) }
        });
        Shortfall::of(self.settings(), self.needed_bytes(), volume)
    }

    fn needed_bytes(&self) -> u64 {
        let retention = self.settings().retention;
        let size_limit = self.size_limit();
        forecast::needed_bytes(&lock(&self.blocks), retention, size_limit)
    }

    /// What all jobs together may take of the volume. `None` if `bytes` more cannot bring them near that.
    fn measure_volume(&self, bytes: u64) -> Option<u64> {
        let volume = Volume::of(&self.directory)?;
        let is_roomy = volume.free.saturating_sub(bytes) > volume.size / 5;
        let held = if is_roomy {
            lock(&self.blocks).bytes()
        } else {
            bytes_of(&volume::neighbours(&self.directory))
        };
        self.volume_limit.store(volume.limit(held), Relaxed);
        (!is_roomy).then(|| volume.limit(held))
    }

    /// The oldest blocks go first, whichever job has them.
    fn delete_on_volume_down_to(&self, limit: u64, spared: Option<BlockName>) -> Result<()> {
        let disks = volume::neighbours(&self.directory);
        while bytes_of(&disks) > limit {
            let may_go = |name, block: &Block| Some(name) != spared && block.bytes > 0;
            let ends = disks.iter().filter_map(|disk| Some((lock(&disk.blocks).oldest_end(may_go)?, disk)));
            let Some((_, disk)) = ends.min_by_key(|&(end, _)| end) else { break };
            disk.delete_oldest(may_go)?;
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

    fn delete_down_to(&self, max_size: u64, spared: Option<BlockName>) -> Result<()> {
        let is_over = || lock(&self.blocks).bytes() > max_size;
        while is_over() && self.delete_oldest(|name, block| Some(name) != spared && block.bytes > 0)? {}
        Ok(())
    }

    /// False if no block may go.
    fn delete_oldest(&self, may_go: impl Fn(BlockName, &Block) -> bool) -> Result<bool> {
        let Some((name, block)) = lock(&self.blocks).remove_oldest(may_go) else { return Ok(false) };
        let directory = name.path(&self.directory);
        if let Err(error) = remove_block(&directory) {
            lock(&self.blocks).add(name, block);
            return Err(error).with_context(|| format!("cannot delete {}", directory.display()));
        }
        Ok(true)
    }

    /// Does nothing if the block has been deleted.
    pub fn update(&self, name: BlockName, change: impl FnOnce(&mut Block)) {
        lock(&self.blocks).update(name, change);
    }

    pub fn measure_again(&self, name: BlockName) {
        let bytes = measure(&name.path(&self.directory));
        self.update(name, |block| block.bytes = bytes);
    }
}

fn bytes_of(disks: &[Arc<Disk>]) -> u64 {
    disks.iter().map(|disk| lock(&disk.blocks).bytes()).sum()
}

/// A block that is gone already is no error.
pub fn remove_block(directory: &Path) -> io::Result<()> {
    let remove = || {
        // Samples go first, since those without their labels would look damaged.
        for file in BlockFiles::list(directory)?.samples {
            fs::remove_file(file.path(directory))?;
        }
        fs::remove_dir_all(directory)
    };
    match remove() {
        Err(error) if error.kind() == io::ErrorKind::NotFound && !directory.exists() => Ok(()),
        outcome => outcome,
    }
}

/// The space that a block's directory takes.
pub fn measure(directory: &Path) -> u64 {
    let Ok(entries) = fs::read_dir(directory) else { return 0 };
    let sizes = entries.flatten().filter_map(|entry| entry.metadata().ok()).map(|file| file.len());
    PAGE + sizes.map(|size| size.next_multiple_of(PAGE)).sum::<u64>()
}

/// Writes a file that appears whole or not at all, even if the machine loses power.
pub fn write_whole(
    directory: &Path,
    name: FileName,
    write: impl FnOnce(&mut BufWriter<&File>) -> Result<()>,
) -> Result<()> {
    let path = name.path(directory);
    let write_and_rename = || {
        let file = tempfile::Builder::new().prefix(TEMPORARY_PREFIX).tempfile_in(directory);
        // The library's own message has the random name in it, which would make each failure look new.
        let file = file.map_err(|error| io::Error::from(error.kind()))?;
        let mut out = BufWriter::with_capacity(64 << 10, file.as_file());
        write(&mut out)?;
        out.into_inner().map_err(io::IntoInnerError::into_error)?.sync_all()?;
        file.persist(&path).map_err(|error| error.error)?;
        #[cfg(unix)]
        File::open(directory)?.sync_all()?;
        anyhow::Ok(())
    };
    write_and_rename().with_context(|| format!("cannot write {}", path.display()))
}
