//! The spare memory in which a round is compressed.

use std::io::{self, Write};

use anyhow::{Result, anyhow};

use crate::memory::{MemoryLimit, Priority, SpareShare};

/// This much is never refused, so that even with no spare memory a round can say what it lacks.
pub const SMALL_BYTES: usize = 1 << 20;

/// It also fails if the share is too large already, because the scrapes have grown.
pub(super) fn grow(share: &mut SpareShare, size: usize) -> Result<()> {
    if size <= SMALL_BYTES {
        share.resize(size);
        return Ok(());
    }
    share
        .try_resize(size)
        .map_err(|_| anyhow!("there is no room to compress the round under {}", share.limit()))
}

/// A file in spare memory.
pub(super) struct Buffer {
    pub bytes: Vec<u8>,
    pub share: SpareShare,
}

impl Buffer {
    pub fn new(memory: &MemoryLimit) -> Buffer {
        Buffer { bytes: Vec::new(), share: memory.spare_share(Priority::High) }
    }
}

impl Write for Buffer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        grow(&mut self.share, self.bytes.len() + bytes.len()).map_err(io::Error::other)?;
        self.bytes.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
