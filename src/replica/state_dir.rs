//! `state_dir`: its lock, and the checkpoint that a clean stop leaves there for the next start.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Seek, Write};
use std::path::{Path, PathBuf};
use std::time::{Instant, SystemTime};

use anyhow::{Context, bail};
use tracing::info;

use super::checkpoint::{Age, Checkpoints, Offer, Received};
use super::checkpoint_format::{Header, PREAMBLE_BYTES, Reader, write_content};
use super::exporter::SavedLoop;
use crate::history::give_back_room;

const CHECKPOINT: &str = "checkpoint";
const UNFINISHED: &str = "checkpoint.tmp";

/// A state directory that this process has to itself. Readers of the history need no lock.
pub struct StateDir {
    path: PathBuf,
    /// The system releases it when the process ends, however it ends.
    _lock: File,
}

impl StateDir {
    /// Creates the directory if need be.
    pub fn lock(path: &Path) -> anyhow::Result<StateDir> {
        let cannot = || format!("cannot use the state_dir {}", path.display());
        fs::create_dir_all(path).with_context(cannot)?;
        let lock = File::create(path.join("lock")).with_context(cannot)?;
        match lock.try_lock() {
            Ok(()) => Ok(StateDir { path: path.to_owned(), _lock: lock }),
            Err(TryLockError::WouldBlock) => {
                bail!("{}: another promprune is using it; give each process its own", cannot())
            }
            Err(TryLockError::Error(error)) => Err(error).with_context(cannot),
        }
    }

    /// Consumes the checkpoint, for a process with no replicas.
    pub(super) fn take_own(&self, checkpoints: &Checkpoints) -> Option<Received> {
        let checkpoint = self.take(checkpoints)?;
        if checkpoint.reader.header.replica.is_some() {
            checkpoints.discard(&checkpoint.origin, "a replica wrote it, and another may have continued it");
            return None;
        }
        Some(checkpoint)
    }

    /// Opens the checkpoint and removes it. Its content can still be read.
    pub(super) fn take(&self, checkpoints: &Checkpoints) -> Option<Received> {
        let path = self.path.join(CHECKPOINT);
        let origin = path.display().to_string();
        let take = || {
            let file = match File::open(&path) {
                Err(error) if error.kind() == ErrorKind::NotFound => return anyhow::Ok(None),
                file => file,
            };
            // It must be gone for good before its totals are served, or a crash would bring it back.
            fs::remove_file(&path).and_then(|()| self.sync()).context("it cannot be removed")?;
            let reader = Reader::open(Box::new(file.context("it cannot be read")?))?;
            // A time in the future means only that the clock has been set back.
            let was = SystemTime::now().duration_since(reader.header.taken_at).unwrap_or_default();
            Ok(Some(Received { reader, origin: origin.clone(), age: Age { was, measured: Instant::now() } }))
        };
        take().inspect_err(|error| checkpoints.discard(&origin, &format!("{error:#}"))).ok()?
    }

    /// Writes the checkpoint of a lone process, straight from its loops' state.
    pub(super) fn save_loops(&self, loops: Vec<SavedLoop>, taken_at: SystemTime) -> anyhow::Result<()> {
        self.save(|file| {
            file.write_all(&[0; PREAMBLE_BYTES])?;
            let preamble = write_content(Header { taken_at, replica: None }, loops, &mut *file)?;
            file.file.rewind()?;
            file.write_all(&preamble)
        })
    }

    /// Writes the checkpoint of a replica that has found no successor.
    pub(super) fn save_offer(&self, offer: &Offer) -> anyhow::Result<()> {
        self.save(|file| offer.pieces.iter().try_for_each(|piece| file.write_all(piece)))
    }

    fn save(&self, fill: impl FnOnce(&mut CheckpointFile) -> io::Result<()>) -> anyhow::Result<()> {
        let unfinished = self.path.join(UNFINISHED);
        let path = self.path.join(CHECKPOINT);
        let write = || {
            let mut options = File::options();
            // It holds label values and the targets' addresses.
            #[cfg(unix)]
            std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
            options.write(true).create(true).truncate(true);
            let make_room = || give_back_room(&self.path);
            let file = while_full(&make_room, || options.open(&unfinished))?;
            fill(&mut CheckpointFile { file: &file, make_room: &make_room })?;
            file.sync_all()?;
            fs::rename(&unfinished, &path)?;
            self.sync()?;
            file.metadata()
        };
        let written = write().inspect_err(|_| drop(fs::remove_file(&unfinished)));
        let written = written
            .with_context(|| format!("cannot write {}; merged counters will start at 0", path.display()))?;
        info!(path = %path.display(), bytes = written.len(), "wrote a checkpoint");
        Ok(())
    }

    /// Makes a removal or a renaming outlast a loss of power. Only Unix can open a directory.
    fn sync(&self) -> io::Result<()> {
        if cfg!(unix) { File::open(&self.path)?.sync_all() } else { Ok(()) }
    }
}

/// Takes room from history whenever the volume is full. The state is consumed as it is written, so there would be
/// no second try for the file as a whole.
struct CheckpointFile<'a> {
    file: &'a File,
    make_room: &'a dyn Fn() -> bool,
}

impl Write for CheckpointFile<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        while_full(self.make_room, || self.file.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

/// Tries again for as long as the volume is full and `make_room` frees something.
fn while_full<T>(make_room: &dyn Fn() -> bool, mut attempt: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    loop {
        match attempt() {
            Err(error)
                if matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded)
                    && make_room() => {}
            outcome => return outcome,
        }
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[test]
    fn a_write_to_a_full_volume_fails_only_once_history_has_nothing_left() {
        let full = File::options().write(true).open("/dev/full").unwrap();
        let blocks = Cell::new(3_u32);
        let make_room = || blocks.replace(blocks.get().saturating_sub(1)) > 0;
        let error = CheckpointFile { file: &full, make_room: &make_room }.write(b"totals").unwrap_err();
        assert_eq!((error.kind(), blocks.get()), (ErrorKind::StorageFull, 0));
    }
}
