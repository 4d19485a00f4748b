//! A block that is being read. It stays readable if its file is deleted meanwhile.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use super::cache::{Cache, Key};
use super::error::{Damage, ReadError};
use crate::history::block::{BlockError, Chunk, ChunkDecoder, EncodedTable, Header, ReadAt};
use crate::history::labels::LabelTable;
use crate::history::layout::BlockName;

/// The bytes of a block, wherever they lie.
pub struct BlockFile {
    pub name: BlockName,
    /// Its path or its URL.
    pub place: String,
    pub bytes: Box<dyn ReadAt>,
    pub length: u64,
    /// Chunks that lie within this many bytes are read together.
    pub read_size: u64,
}

pub struct OpenBlock<'a> {
    pub header: Arc<Header>,
    pub file: BlockFile,
    /// `None` for a block that is read only once.
    cache: Option<&'a Cache>,
}

impl BlockFile {
    pub(super) fn error(&self, error: BlockError) -> ReadError {
        match error {
            BlockError::Damaged(cause) => {
                Damage { block: self.name, place: self.place.clone(), cause }.into()
            }
            BlockError::Io(error) if error.kind() == io::ErrorKind::NotFound => ReadError::Gone(self.name),
            BlockError::Io(error) => io::Error::new(error.kind(), format!("{}: {error}", self.place)).into(),
        }
    }

    pub fn read(&self, range: Range<u64>) -> Result<Bytes, ReadError> {
        self.bytes.read_at(range).map_err(|error| self.error(BlockError::Io(error)))
    }

    fn read_header(&self) -> Result<Header, BlockError> {
        let header = Header::read(&*self.bytes, self.length)?;
        let BlockName { first, last, rounds, .. } = self.name;
        let times = &header.times;
        if times.first() != Some(&first) || times.last() != Some(&last) || times.len() != rounds as usize {
            return Err(BlockError::Damaged("its rounds are not those that its name gives".to_owned()));
        }
        Ok(header)
    }
}

impl<'a> OpenBlock<'a> {
    pub fn new(file: BlockFile, cache: Option<&'a Cache>) -> Result<OpenBlock<'a>, ReadError> {
        let header =
            cached(cache, Key::Header(file.name, file.length), || file.read_header(), Header::memory_bytes);
        Ok(OpenBlock { header: header.map_err(|error| file.error(error))?, file, cache })
    }

    pub fn encoded_table(&self, table: usize) -> Result<EncodedTable, ReadError> {
        self.header.read_table(&*self.file.bytes, table).map_err(|error| self.file.error(error))
    }

    pub fn table(&self, table: usize) -> Result<Arc<LabelTable>, ReadError> {
        let read = || self.header.read_table(&*self.file.bytes, table)?.decode();
        let key = Key::Table(self.header.tables[table].id);
        cached(self.cache, key, read, LabelTable::memory_bytes).map_err(|error| self.file.error(error))
    }

    /// Reads all of it, one table or chunk at a time.
    pub fn verify(&self) -> Result<(), ReadError> {
        for table in 0..self.header.tables.len() {
            self.encoded_table(table)?;
        }
        let mut decoder = ChunkDecoder::default();
        for piece in self.header.index_pieces("", false) {
            for chunk in self.index_piece(piece)?.iter() {
                let bytes = self.file.read(chunk.place.clone())?;
                decoder
                    .decode(chunk, &bytes, self.header.times.len())
                    .map_err(|error| self.file.error(error))?;
            }
        }
        Ok(())
    }

    pub(super) fn index_piece(&self, piece: usize) -> Result<Arc<Vec<Chunk>>, ReadError> {
        let read = || self.header.read_index(&*self.file.bytes, piece);
        let key = Key::IndexPiece(self.file.name, piece);
        cached(self.cache, key, read, |chunks| index_bytes(chunks)).map_err(|error| self.file.error(error))
    }
}

pub(super) fn index_bytes(chunks: &[Chunk]) -> usize {
    let names = chunks.chunk_by(|a, b| Arc::ptr_eq(&a.metric.name, &b.metric.name));
    chunks.iter().map(Chunk::memory_bytes).sum::<usize>()
        + names.map(|chunks| chunks[0].metric.name.len() + 32).sum::<usize>()
}

fn cached<T: Send + Sync + 'static>(
    cache: Option<&Cache>,
    key: Key,
    read: impl FnOnce() -> Result<T, BlockError>,
    bytes: impl FnOnce(&T) -> usize,
) -> Result<Arc<T>, BlockError> {
    if let Some(value) = cache.and_then(|cache| cache.get(key)) {
        return Ok(value);
    }
    let value = Arc::new(read()?);
    if let Some(cache) = cache {
        cache.put(key, &value, bytes(&value));
    }
    Ok(value)
}
