//! Opens the files of a block while compaction and retention may be replacing them.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use crate::history::files::{BlockFiles, FileName};
use crate::history::time::TimeRange;

/// Files stay readable through these handles after they are deleted.
#[derive(Default)]
pub struct BlockHandles {
    pub labels: Vec<(PathBuf, File)>,
    pub samples: Vec<(PathBuf, File)>,
}

impl BlockHandles {
    /// Opens what is needed to read `range`.
    pub fn open(directory: &Path, range: TimeRange) -> io::Result<BlockHandles> {
        // Each retry means that a file was deleted, and a block has fewer files than this.
        const ATTEMPTS: usize = 64;
        let is_gone = |error: &io::Error| error.kind() == io::ErrorKind::NotFound;
        let mut attempts = (0..ATTEMPTS).map(|_| BlockHandles::try_open(directory, range));
        let outcome = attempts.find(|outcome| !outcome.as_ref().is_err_and(is_gone));
        let outcome = outcome.unwrap_or_else(|| Err(io::ErrorKind::NotFound.into()));
        outcome.map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", directory.display())))
    }

    fn try_open(directory: &Path, range: TimeRange) -> io::Result<BlockHandles> {
        let mut files = BlockFiles::list(directory)?;
        files.samples.retain(|name| name.range().overlaps(range));
        let Some(last) = files.samples.last() else { return Ok(BlockHandles::default()) };
        files.labels.retain(|name| name.first <= last.last);
        let open_all = |names: &[FileName]| {
            let paths = names.iter().map(|name| name.path(directory));
            paths.map(|path| File::open(&path).map(|file| (path, file))).collect::<io::Result<_>>()
        };
        Ok(BlockHandles { labels: open_all(&files.labels)?, samples: open_all(&files.samples)? })
    }
}
