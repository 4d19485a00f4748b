//! A block's file on the local disk.

use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use bytes::Bytes;

use crate::history::block::ReadAt;
use crate::history::layout::{BlockName, TEMPORARY_PREFIX};
use crate::history::scan::{BlockFile, ReadError};
use crate::sync::lock;

const READ_SIZE: u64 = 64 << 10;

struct LocalFile {
    file: Arc<Mutex<File>>,
    /// Where the block starts.
    start: u64,
}

impl ReadAt for LocalFile {
    fn read_at(&self, range: Range<u64>) -> io::Result<Bytes> {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        let mut file = lock(&self.file);
        file.seek(SeekFrom::Start(self.start + range.start))?;
        file.read_exact(&mut bytes)?;
        Ok(bytes.into())
    }
}

pub fn open(path: &Path, name: BlockName) -> Result<BlockFile, ReadError> {
    let place = path.display().to_string();
    match File::open(path).and_then(|file| Ok((file.metadata()?.len(), file))) {
        Ok((length, file)) => Ok(part_of(Arc::new(file.into()), 0..length, name, place)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Err(ReadError::Gone(name)),
        Err(error) => Err(io::Error::new(error.kind(), format!("{place}: {error}")).into()),
    }
}

pub fn part_of(file: Arc<Mutex<File>>, range: Range<u64>, name: BlockName, place: String) -> BlockFile {
    let bytes = Box::new(LocalFile { file, start: range.start });
    BlockFile { name, place, bytes, length: range.end - range.start, read_size: READ_SIZE }
}

/// A file that is gone already is no error.
pub fn remove(path: &Path) -> Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        outcome => outcome.with_context(|| format!("cannot delete {}", path.display())),
    }
}

/// Writes a file that appears whole or not at all, even if the machine loses power. Gives its length.
pub fn write_whole(
    directory: &Path,
    name: &str,
    write: impl FnOnce(&mut BufWriter<&File>) -> Result<()>,
) -> Result<u64> {
    let write_and_rename = || {
        fs::create_dir_all(directory)?;
        let file = tempfile::Builder::new().prefix(TEMPORARY_PREFIX).tempfile_in(directory);
        // The library's own message has the random name in it, which would make each failure look new.
        let file = file.map_err(|error| io::Error::from(error.kind()))?;
        let mut out = BufWriter::with_capacity(64 << 10, file.as_file());
        write(&mut out)?;
        out.into_inner().map_err(io::IntoInnerError::into_error)?.sync_all()?;
        let length = file.as_file().metadata()?.len();
        file.persist(directory.join(name)).map_err(|error| error.error)?;
        #[cfg(unix)]
        File::open(directory)?.sync_all()?;
        anyhow::Ok(length)
    };
    write_and_rename().with_context(|| format!("cannot write to {}", directory.display()))
}
