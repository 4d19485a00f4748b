//! A block's header, and the trailer by which it is found from the end of the file.
//!
//! The trailer lies directly before Parquet's footer, whose length is in the file's last 8 bytes. It has the header's
//! XXH3 (8 bytes), the header's length (4), the format's version (4) and a mark (4), all little-endian. Later
//! versions keep the last two in their place.

use std::ops::Range;

use anyhow::{Result, ensure};
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::extent::{Extent, pack, unpack};
use super::index::{Chunk, Piece, pieces_with};
use super::table::{EncodedTable, StoredTable, TableEntry};
use super::{BlockError, FORMAT_VERSION, MAX_ROUNDS, ReadAt, damage_in, delta, holes};
use crate::history::holes::Hole;
use crate::history::time::Timestamp;

const PARQUET_MARK: &[u8] = b"PAR1";
const TRAILER_MARK: &[u8] = b"PRUN";
const TRAILER_BYTES: u64 = 20;
const FIRST_READ_BYTES: u64 = 8 << 10;

#[derive(Serialize, Deserialize)]
pub struct StoredHeader {
    pub rounds: u32,
    /// Milliseconds, as in the column `times`.
    pub times: Vec<u8>,
    pub holes: Option<String>,
    pub tables: Vec<StoredTable>,
    pub pieces: Vec<Piece>,
}

impl StoredHeader {
    pub fn with_trailer(&self) -> Result<Vec<u8>> {
        let mut bytes = pack(self)?;
        let extent = Extent::of(0, &bytes);
        bytes.extend(extent.checksum.to_le_bytes());
        bytes.extend(extent.length.to_le_bytes());
        bytes.extend(FORMAT_VERSION.to_le_bytes());
        bytes.extend(TRAILER_MARK);
        Ok(bytes)
    }
}

#[derive(Debug)]
pub struct Header {
    /// Ascending, and never empty.
    pub times: Vec<Timestamp>,
    pub holes: Vec<Hole>,
    pub tables: Vec<TableEntry>,
    pieces: Vec<Piece>,
}

impl Header {
    /// Reads the last 8 KiB, and then the trailer and the header if they are not among those.
    pub fn read(file: &dyn ReadAt, length: u64) -> Result<Header, BlockError> {
        let start = length.saturating_sub(FIRST_READ_BYTES);
        let bytes = if length == 0 { Bytes::new() } else { file.read_at(start..length)? };
        let tail = Tail { file, start, bytes };
        let extent = tail.find_header(length)?;
        let stored = unpack(extent, &tail.before(extent.range().end, extent.length.into())?);
        stored.and_then(|stored| Header::checked(stored, extent.start)).map_err(damage_in("its header"))
    }

    fn checked(stored: StoredHeader, start: u64) -> Result<Header> {
        let rounds = stored.rounds as usize;
        ensure!((1..=MAX_ROUNDS).contains(&rounds), "it has {rounds} rounds");
        let times = delta::read(&mut &stored.times[..], rounds)?;
        ensure!(times.is_sorted_by(|a, b| a < b), "its times are out of order");
        let pieces = stored.pieces.iter().map(|piece| piece.extent.range());
        let mut parts = stored.tables.iter().map(StoredTable::range).chain(pieces);
        ensure!(parts.all(|part| part.end <= start), "it names a place past the end of the file");
        Ok(Header {
            times: times.into_iter().map(Timestamp).collect(),
            holes: stored.holes.map_or(Ok(Vec::new()), |text| holes::from_json(&text))?,
            tables: stored.tables.into_iter().map(TableEntry::new).collect(),
            pieces: stored.pieces,
        })
    }

    pub fn memory_bytes(&self) -> usize {
        let of_hole = |hole: &Hole| {
            let text = hole.names.text().len() + hole.instance.len() + hole.cause.len();
            size_of::<Hole>() + text + size_of_val(&hole.times[..])
        };
        size_of::<Header>()
            + self.times.capacity() * size_of::<Timestamp>()
            + self.holes.iter().map(of_hole).sum::<usize>()
            + self.tables.len() * TableEntry::BYTES
            + self.pieces.iter().map(Piece::memory_bytes).sum::<usize>()
    }

    /// Takes one read. `table` is a position in `tables`.
    pub fn read_table(&self, file: &dyn ReadAt, table: usize) -> Result<EncodedTable, BlockError> {
        self.tables[table].read(file)
    }

    /// The pieces of the index that may have names with this prefix, or this very name.
    pub fn index_pieces(&self, prefix: &str, is_whole_name: bool) -> Range<usize> {
        pieces_with(&self.pieces, prefix, is_whole_name)
    }

    /// Takes one read. The chunks ascend by name, table and first set.
    pub fn read_index(&self, file: &dyn ReadAt, piece: usize) -> Result<Vec<Chunk>, BlockError> {
        let piece = &self.pieces[piece];
        piece.decode(&file.read_at(piece.extent.range())?, &self.tables).map_err(damage_in("its index"))
    }
}

/// A file whose last bytes have been read.
struct Tail<'a> {
    file: &'a dyn ReadAt,
    start: u64,
    bytes: Bytes,
}

impl Tail<'_> {
    fn before(&self, end: u64, length: u64) -> Result<Bytes, BlockError> {
        let start = end.checked_sub(length).ok_or_else(not_a_block)?;
        Ok(match start.checked_sub(self.start) {
            Some(offset) => self.bytes.read_at(offset..offset + length)?,
            None => self.file.read_at(start..end)?,
        })
    }

    fn find_header(&self, file_length: u64) -> Result<Extent, BlockError> {
        use bytes::Buf;

        let mut end = self.before(file_length, 8)?;
        let footer_length = end.get_u32_le();
        if end != PARQUET_MARK {
            return Err(not_a_block());
        }
        let footer_start = (file_length - 8).checked_sub(footer_length.into()).ok_or_else(not_a_block)?;
        let mut trailer = self.before(footer_start, TRAILER_BYTES)?;
        let checksum = trailer.get_u64_le();
        let length = trailer.get_u32_le();
        let version = trailer.get_u32_le();
        if trailer != TRAILER_MARK || version < FORMAT_VERSION {
            return Err(not_a_block());
        }
        if version > FORMAT_VERSION {
            return Err(BlockError::Damaged(format!(
                "it has format {version}, which needs a later promprune"
            )));
        }
        let start = (footer_start - TRAILER_BYTES).checked_sub(length.into()).ok_or_else(not_a_block)?;
        Ok(Extent { start, length, checksum })
    }
}

fn not_a_block() -> BlockError {
    BlockError::Damaged("it is cut short, or is not a block of history".to_owned())
}
