//! `state_dir`: its lock, and the checkpoint that a clean stop leaves there for the next start.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use tracing::info;

use super::checkpoint::{Checkpoints, EncodedCheckpoint};
use super::record::Key;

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
    pub fn take_own(&self, checkpoints: &Checkpoints) -> Option<EncodedCheckpoint> {
        let (checkpoint, replica) = self.take(checkpoints)?;
        if replica.is_some() {
            checkpoints.discard(&checkpoint.origin, "a replica wrote it, and another may have continued it");
            return None;
        }
        Some(checkpoint)
    }

    /// Consumes the checkpoint, and returns it with the replica that wrote it.
    pub(super) fn take(&self, checkpoints: &Checkpoints) -> Option<(EncodedCheckpoint, Option<Key>)> {
        let path = self.path.join(CHECKPOINT);
        let origin = path.display().to_string();
        let take = || {
            let bytes = match fs::read(&path) {
                Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
                bytes => bytes,
            };
            // It must be gone for good before its totals are served, or a crash would bring it back.
            fs::remove_file(&path).and_then(|()| self.sync()).context("it cannot be removed")?;
            let bytes = bytes.context("it cannot be read")?;
            EncodedCheckpoint::from_file(bytes.into(), origin.clone(), &checkpoints.memory).map(Some)
        };
        take().inspect_err(|error| checkpoints.discard(&origin, &format!("{error:#}"))).ok()?
    }

    pub(super) fn save(&self, checkpoint: &EncodedCheckpoint) -> anyhow::Result<()> {
        let (unfinished, path) = (self.path.join(UNFINISHED), self.path.join(CHECKPOINT));
        let write = || {
            let mut options = File::options();
            // It holds label values and the targets' addresses.
            #[cfg(unix)]
            std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
            let mut file = options.write(true).create(true).truncate(true).open(&unfinished)?;
            file.write_all(&checkpoint.bytes)?;
            file.sync_all()?;
            fs::rename(&unfinished, &path)?;
            self.sync()
        };
        let written = write().inspect_err(|_| drop(fs::remove_file(&unfinished)));
        written
            .with_context(|| format!("cannot write {}; merged counters will start at 0", path.display()))?;
        info!(path = %path.display(), bytes = checkpoint.bytes.len(), "wrote a checkpoint");
        Ok(())
    }

    /// Makes a removal or a renaming outlast a loss of power. Only Unix can open a directory.
    fn sync(&self) -> io::Result<()> {
        if cfg!(unix) { File::open(&self.path)?.sync_all() } else { Ok(()) }
    }
}
