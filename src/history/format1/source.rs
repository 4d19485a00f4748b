//! A file as the Parquet decoder reads it. It remembers a failed read, which the decoder would report like bad bytes.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use parquet::errors::{ParquetError, Result};
use parquet::file::reader::{ChunkReader, Length};

use crate::sync::lock;

/// Its clones share one file descriptor.
#[derive(Clone)]
pub struct Source {
    file: Arc<Mutex<File>>,
    length: u64,
    failure: Arc<Mutex<Option<io::Error>>>,
}

impl Source {
    pub fn new(file: File) -> io::Result<Source> {
        Ok(Source { length: file.metadata()?.len(), file: Arc::new(file.into()), failure: Arc::default() })
    }

    /// The error of the operating system, if a read has failed since the last call.
    pub fn take_failure(&self) -> Option<io::Error> {
        lock(&self.failure).take()
    }
}

impl Length for Source {
    fn len(&self) -> u64 {
        self.length
    }
}

impl ChunkReader for Source {
    type T = BufReader<Rest>;

    fn get_read(&self, start: u64) -> Result<Self::T> {
        Ok(BufReader::new(Rest { source: self.clone(), position: start }))
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes> {
        if length as u64 > self.length.saturating_sub(start) {
            return Err(ParquetError::EOF("the file is cut short".to_owned()));
        }
        let mut bytes = vec![0; length];
        Rest { source: self.clone(), position: start }.read_exact(&mut bytes)?;
        Ok(bytes.into())
    }
}

/// The file from some position on.
pub struct Rest {
    source: Source,
    position: u64,
}

impl Read for Rest {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        // A damaged offset could make the seek fail, and that is no fault of the disk.
        if self.position >= self.source.length {
            return Ok(0);
        }
        let mut file = lock(&self.source.file);
        let count =
            file.seek(SeekFrom::Start(self.position)).and_then(|_| file.read(out)).map_err(|error| {
                let kind = error.kind();
                *lock(&self.source.failure) = Some(error);
                kind
            })?;
        self.position += count as u64;
        Ok(count)
    }
}
