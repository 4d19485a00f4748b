//! Opens the files of a block while compaction and retention may be replacing them.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use crate::history::files::{BlockFiles, FileName};
use crate::history::time::TimeRange;

pub struct Handle {
    /// From the file's first round to its last.
    pub range: TimeRange,
    pub path: PathBuf,
    pub file: File,
}

/// Files stay readable through these handles after they are deleted.
#[derive(Default)]
pub struct BlockHandles {
    pub labels: Vec<Handle>,
    pub samples: Vec<Handle>,
}

impl BlockHandles {
    /// Opens what is needed to read `range`, and the other samples files of `context`, for their times.
    pub fn open(directory: &Path, range: TimeRange, context: TimeRange) -> io::Result<BlockHandles> {
        // Each retry means that a file was deleted, and a block has fewer files than this.
        const ATTEMPTS: usize = 64;
        let is_gone = |error: &io::Error| error.kind() == io::ErrorKind::NotFound;
        let mut attempts = (0..ATTEMPTS).map(|_| BlockHandles::try_open(directory, range, context));
        let outcome = attempts.find(|outcome| !outcome.as_ref().is_err_and(is_gone));
        let outcome = outcome.unwrap_or_else(|| Err(io::ErrorKind::NotFound.into()));
        outcome.map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", directory.display())))
    }

    fn try_open(directory: &Path, range: TimeRange, context: TimeRange) -> io::Result<BlockHandles> {
        let mut files = BlockFiles::list(directory)?;
        files.samples.retain(|name| name.range().overlaps(context));
        let last = files.samples.iter().rfind(|name| name.range().overlaps(range));
        files.labels.retain(|name| last.is_some_and(|last| name.first <= last.last));
        let open = |name: &FileName| {
            let path = name.path(directory);
            File::open(&path).map(|file| Handle { range: name.range(), path, file })
        };
        let open_all = |names: &[FileName]| names.iter().map(open).collect::<io::Result<_>>();
        Ok(BlockHandles { labels: open_all(&files.labels)?, samples: open_all(&files.samples)? })
    }
}
