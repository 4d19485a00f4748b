//! All changes to a job's directory. No lock is held while the disk is in use, so a stalled disk stalls
//! only history's own threads.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;

use super::blocks::{Block, Blocks, OpenBlock};
use crate::history::config::HistorySettings;
use crate::history::files::{BlockFiles, BlockName, FileKind, FileName, TEMPORARY_PREFIX, list_blocks};
use crate::history::time::Timestamp;
use crate::memory::Share;
use crate::sync::lock;

/// File systems hand out space in these, also for a directory.
const PAGE: u64 = 4096;

/// The files of one round, ready to be written.
pub struct EncodedRound {
    pub block: Arc<OpenBlock>,
    pub time: Timestamp,
    pub labels: Option<Vec<u8>>,
    pub samples: Vec<u8>,
    pub _share: Share,
}

pub struct Disk {
    pub directory: PathBuf,
    pub settings: Mutex<HistorySettings>,
    pub blocks: Mutex<Blocks>,
}

impl Disk {
    /// Lists the blocks that earlier processes left, and deletes what they left half done.
    pub fn load(&self) -> Result<()> {
        let cannot_read = |path: &Path| format!("cannot read {}", path.display());
        for name in list_blocks(&self.directory).with_context(|| cannot_read(&self.directory))? {
            let directory = name.path(&self.directory);
            if lock(&self.blocks).0.contains_key(&name) || !directory.is_dir() {
                continue;
            }
            let files = BlockFiles::list(&directory).with_context(|| cannot_read(&directory))?;
            let entries = fs::read_dir(&directory).into_iter().flatten().flatten();
            let unfinished =
                entries.filter(|it| it.file_name().to_string_lossy().starts_with(TEMPORARY_PREFIX));
            let superseded = files.superseded.iter().map(|file| file.path(&directory));
            for path in unfinished.map(|entry| entry.path()).chain(superseded) {
                // What cannot be deleted now counts towards the block's size, and goes with the block.
                fs::remove_file(path).ok();
            }
            let last = files.samples.last().map_or(name.start, |file| file.last);
            let block = Block::closed(measure(&directory), last);
            lock(&self.blocks).0.insert(name, block);
        }
        Ok(())
    }

    pub fn write_round(&self, round: &EncodedRound) -> Result<()> {
        let name = round.block.name();
        let directory = name.path(&self.directory);
        // The samples come last, so a round that has them is whole.
        let files = [(FileKind::Labels, round.labels.as_ref()), (FileKind::Samples, Some(&round.samples))];
        let files = files.into_iter().filter_map(|(kind, bytes)| Some((kind, bytes?)));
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

    /// Counts `bytes` more for a block, and deletes the oldest blocks until all fit under `max_size`.
    /// The block `spared` is never deleted.
    pub fn reserve(&self, name: BlockName, bytes: u64, spared: Option<BlockName>) -> Result<()> {
        let max_size = lock(&self.settings).max_size;
        let needed = lock(&self.blocks).0.get(&name).map_or(0, |block| block.bytes) + bytes;
        ensure!(
            needed <= max_size,
            "writing needs {}, which is more than history.max_size ({})",
            ByteSize(needed),
            ByteSize(max_size)
        );
        self.update(name, |block| block.bytes += bytes);
        self.delete_down_to(max_size, spared)
    }

    /// Deletes what is past `retention` or `max_size`.
    pub fn expire(&self, now: Timestamp) -> Result<()> {
        let HistorySettings { retention, max_size, .. } = *lock(&self.settings);
        while self.delete_oldest(|_, block| block.last < now - retention)? {}
        self.delete_down_to(max_size, None)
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
        let remove = || {
            // Samples go first, since those without their labels would look damaged.
            for file in BlockFiles::list(&directory)?.samples {
                fs::remove_file(file.path(&directory))?;
            }
            fs::remove_dir_all(&directory)
        };
        match remove() {
            Err(error) if error.kind() != io::ErrorKind::NotFound || directory.exists() => {
                lock(&self.blocks).0.insert(name, block);
                Err(error).with_context(|| format!("cannot delete {}", directory.display()))
            }
            _ => Ok(true),
        }
    }

    /// Does nothing if the block has been deleted.
    pub fn update(&self, name: BlockName, change: impl FnOnce(&mut Block)) {
        if let Some(block) = lock(&self.blocks).0.get_mut(&name) {
            change(block);
        }
    }

    pub fn measure_again(&self, name: BlockName) {
        let bytes = measure(&name.path(&self.directory));
        self.update(name, |block| block.bytes = bytes);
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
