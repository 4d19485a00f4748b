//! The stored format of history, version 2. Knows no directories, no queries and no retention.
//!
//! A *block* is one Parquet file with some rounds of one scrape loop. It has three kinds of row: a *chunk* has some
//! series of one name, a label row has one label of a label table, and one row has the times of the rounds.
//!
//! ```text
//! PAR1 | row groups: chunks, then times and tables | index pieces | header | trailer | Parquet's footer
//! ```
//!
//! Other programs find the pages by Parquet's footer. We find the same pages by the header and the index, which
//! Parquet does not mind. The trailer has the checksum of the header, the header those of the tables and of the
//! index pieces, and the index those of the chunks.

mod chunk_decoder;
mod chunk_encoder;
mod delta;
mod differences;
mod envelope;
mod extent;
mod header;
pub(super) mod holes;
mod index;
mod page;
mod table;
#[cfg(test)]
mod tests;
mod writer;

use std::io;
use std::ops::Range;

use bytes::Bytes;

pub use chunk_decoder::ChunkDecoder;
pub use header::Header;
pub use index::Chunk;
pub use table::{EncodedTable, TableEntry, TableId};
pub use writer::BlockWriter;

const FORMAT_VERSION: u32 = 2;

/// The most rounds that a block can hold.
pub const MAX_ROUNDS: usize = 1 << 16;

/// A file on a disk or in a bucket.
pub trait ReadAt: Send + Sync {
    /// Exactly that range, or an error.
    fn read_at(&self, range: Range<u64>) -> io::Result<Bytes>;
}

impl ReadAt for Bytes {
    fn read_at(&self, range: Range<u64>) -> io::Result<Bytes> {
        if range.start > range.end || range.end > self.len() as u64 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        Ok(self.slice(range.start as usize..range.end as usize))
    }
}

#[derive(Debug, thiserror::Error)]
pub enum BlockError {
    /// The bytes are wrong, or of a later version. This is the cause.
    #[error("{0}")]
    Damaged(String),
    /// The bytes could not be read, which says nothing about them.
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Names the part of the block that an error is about.
fn damage_in(part: &str) -> impl FnOnce(anyhow::Error) -> BlockError {
    move |error| BlockError::Damaged(format!("{part}: {error:#}"))
}
