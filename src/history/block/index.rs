//! The index of a block: for each chunk its name, its label sets and its place. It is cut into pieces.

use std::hash::BuildHasher;
use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::chunk_encoder::{CHUNK_VALUES, Form};
use super::extent::{Extent, pack, unpack};
use super::table::TableEntry;
use crate::history::series::Metric;
use crate::model::MetricType;

/// A piece ends at so many chunks, or so many bytes of names and set numbers.
const PIECE_CHUNKS: usize = 1000;
const PIECE_BYTES: usize = 256 << 10;

/// The header has only so much of the first and the last name of a piece.
const NAME_START_BYTES: usize = 128;

/// Some series of one name and one label table.
#[derive(Clone, Debug)]
pub struct Chunk {
    pub metric: Metric,
    pub table: u32,
    pub first_set: u32,
    pub last_set: u32,
    pub series: u32,
    /// The bytes to decode. The next chunk of the same form mostly follows after a page header of some 20 bytes.
    pub place: Range<u64>,
    pub(super) stored: Arc<StoredChunk>,
}

impl Chunk {
    /// Without the name, which the chunks of a piece share.
    pub fn memory_bytes(&self) -> usize {
        size_of::<Chunk>() + 16 + self.stored.memory_bytes()
    }

    /// The same for chunks that have the same set numbers.
    pub fn hash_of_sets(&self) -> u64 {
        foldhash::quality::FixedState::default().hash_one((self.first_set, &self.stored.steps))
    }

    /// Its set numbers, ascending. They are known without reading the chunk.
    pub fn sets(&self) -> impl Iterator<Item = u32> {
        let mut last = self.first_set;
        let runs = self.stored.steps.iter().flat_map(move |&Steps { size, count }| {
            let start = last;
            last += size * count;
            (1..count + 1).map(move |step| start + step * size)
        });
        std::iter::once(self.first_set).chain(runs)
    }
}

/// Successive set numbers that are equally far apart.
#[derive(Clone, Copy, Debug, Hash, Serialize, Deserialize)]
struct Steps {
    size: u32,
    count: u32,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct StoredChunk {
    table: u32,
    first_set: u32,
    steps: Vec<Steps>,
    pub form: Form,
    pub extent: Extent,
}

impl StoredChunk {
    /// `sets` ascend, and there is at least one.
    pub fn new(table: u32, sets: &[u32], form: Form, extent: Extent) -> StoredChunk {
        let mut steps = Vec::new();
        let mut rest = sets;
        while let [first, second, ..] = *rest {
            let size = second - first;
            let count = rest.windows(2).take_while(|pair| pair[1] - pair[0] == size).count();
            steps.push(Steps { size, count: count as u32 });
            rest = &rest[count..];
        }
        StoredChunk { table, first_set: sets[0], steps, form, extent }
    }

    pub fn memory_bytes(&self) -> usize {
        size_of::<StoredChunk>() + self.steps.capacity() * size_of::<Steps>()
    }

    fn checked(self, metric: &Metric, tables: &[TableEntry], file_length: u64) -> Result<Chunk> {
        let table = tables.get(self.table as usize).context("a chunk has no label table")?;
        let mut series = 1;
        let mut last_set = u64::from(self.first_set);
        for steps in &self.steps {
            series += u64::from(steps.count);
            ensure!(steps.size > 0 && series <= CHUNK_VALUES as u64, "a chunk has wrong label sets");
            last_set += u64::from(steps.size) * u64::from(steps.count);
        }
        ensure!(last_set < table.sets.into(), "a chunk has a label set that its table lacks");
        ensure!(self.extent.range().end <= file_length, "a chunk lies past the end of the file");
        Ok(Chunk {
            metric: metric.clone(),
            table: self.table,
            first_set: self.first_set,
            last_set: last_set as u32,
            series: series as u32,
            place: self.extent.range(),
            stored: Arc::new(self),
        })
    }
}

#[derive(Serialize, Deserialize)]
struct StoredMetric {
    name: String,
    metric_type: String,
    chunks: Vec<StoredChunk>,
}

/// What the header says of a piece.
#[derive(Debug, Serialize, Deserialize)]
pub struct Piece {
    first_name: Vec<u8>,
    last_name: Vec<u8>,
    pub extent: Extent,
}

impl Piece {
    pub fn memory_bytes(&self) -> usize {
        size_of::<Piece>() + self.first_name.len() + self.last_name.len()
    }

    pub fn decode(&self, bytes: &[u8], tables: &[TableEntry]) -> Result<Vec<Chunk>> {
        let mut chunks: Vec<Chunk> = Vec::new();
        for stored in unpack::<Vec<StoredMetric>>(self.extent, bytes)? {
            let metric_type = MetricType::from_word(stored.metric_type.as_bytes());
            let metric = Metric { name: stored.name.into(), metric_type };
            let is_in_order = chunks.last().is_none_or(|last| last.metric.name < metric.name);
            ensure!(is_in_order, "its names are out of order");
            let mut previous = None;
            for chunk in stored.chunks {
                let chunk = chunk.checked(&metric, tables, self.extent.start)?;
                ensure!(previous < Some((chunk.table, chunk.first_set)), "its chunks are out of order");
                previous = Some((chunk.table, chunk.last_set));
                chunks.push(chunk);
            }
        }
        Ok(chunks)
    }
}

fn start_of(name: &[u8], length: usize) -> &[u8] {
    &name[..name.len().min(length)]
}

/// The pieces that may have names with this prefix, or this very name.
pub fn pieces_with(pieces: &[Piece], prefix: &str, is_whole_name: bool) -> Range<usize> {
    let prefix = start_of(prefix.as_bytes(), NAME_START_BYTES);
    let compared = if is_whole_name { NAME_START_BYTES } else { prefix.len() };
    let start = pieces.partition_point(|piece| &piece.last_name[..] < prefix);
    start..start + pieces[start..].partition_point(|piece| start_of(&piece.first_name, compared) <= prefix)
}

/// Holds the compressed pieces until the end of the block.
#[derive(Default)]
pub struct IndexWriter {
    open: Vec<StoredMetric>,
    open_chunks: usize,
    open_bytes: usize,
    /// Their extents count from the first piece.
    pieces: Vec<Piece>,
    packed: Vec<Vec<u8>>,
    packed_bytes: usize,
}

impl IndexWriter {
    pub fn push(&mut self, metric: &Metric, chunk: StoredChunk) -> Result<()> {
        self.open_chunks += 1;
        self.open_bytes += chunk.memory_bytes();
        match self.open.last_mut() {
            Some(last) if last.name == *metric.name => last.chunks.push(chunk),
            _ => {
                self.open_bytes += metric.name.len();
                let metric_type = metric.metric_type.as_str().to_owned();
                self.open.push(StoredMetric {
                    name: metric.name.to_string(),
                    metric_type,
                    chunks: vec![chunk],
                });
            }
        }
        if self.open_chunks >= PIECE_CHUNKS || self.open_bytes >= PIECE_BYTES {
            self.close_piece()?;
        }
        Ok(())
    }

    fn close_piece(&mut self) -> Result<()> {
        let metrics = std::mem::take(&mut self.open);
        let (Some(first), Some(last)) = (metrics.first(), metrics.last()) else { return Ok(()) };
        let packed = pack(&metrics)?;
        self.pieces.push(Piece {
            first_name: start_of(first.name.as_bytes(), NAME_START_BYTES).to_vec(),
            last_name: start_of(last.name.as_bytes(), NAME_START_BYTES).to_vec(),
            extent: Extent::of(self.packed_bytes as u64, &packed),
        });
        self.packed_bytes += packed.len();
        self.packed.push(packed);
        self.open_chunks = 0;
        self.open_bytes = 0;
        Ok(())
    }

    pub fn memory_bytes(&self) -> usize {
        let of_piece = size_of::<Piece>() + 2 * NAME_START_BYTES;
        2 * self.open_bytes + self.packed_bytes + self.pieces.len() * of_piece
    }

    /// Hands the pieces to `write`, which puts them side by side from `start` on.
    pub fn finish(mut self, start: u64, mut write: impl FnMut(&[u8]) -> Result<()>) -> Result<Vec<Piece>> {
        self.close_piece()?;
        for (piece, packed) in self.pieces.iter_mut().zip(&self.packed) {
            piece.extent.start += start;
            write(packed)?;
        }
        Ok(self.pieces)
    }
}
