//! The block that a scrape loop is filling, and the files that one round adds to it.

use std::io::{self, Write};
use std::sync::Arc;

use anyhow::{Result, anyhow};
use foldhash::HashMap;

use super::numbering::Numbering;
use super::round::{Part, RawTarget};
use crate::history::files::{LabelChunk, LabelSetNumber, MAX_BLOCK_SPAN, write_labels, write_samples};
use crate::history::holes::Hole;
use crate::history::store::{Disk, EncodedRound, OpenBlock};
use crate::history::time::Timestamp;
use crate::memory::{MemoryLimit, Priority, SpareShare};

/// More rounds would compress better, but a query for one instant reads all rounds of a block.
const ROUNDS_IN_BLOCK: usize = 16;

/// This much is never refused, so that even with no spare memory a round can say what it lacks.
pub const SMALL_BYTES: usize = 1 << 20;

/// What the writer of a file keeps of each row until its end.
const BYTES_PER_ROW: usize = 96;
/// The most that the writer holds of one row group, with its compressor.
const ROW_GROUP_BYTES: usize = 4 << 20;

pub struct BlockWriter {
    open: Arc<OpenBlock>,
    /// By a hash of the target's labels and the scraped ones. The texts are only on disk.
    numbers: HashMap<u64, LabelSetNumber>,
    /// For `numbers`.
    share: SpareShare,
    /// How many label sets the first round had.
    first_label_sets: usize,
    rounds: usize,
    bytes: u64,
}

impl BlockWriter {
    pub(super) fn new(open: Arc<OpenBlock>, memory: &MemoryLimit) -> BlockWriter {
        BlockWriter {
            open,
            numbers: HashMap::default(),
            share: memory.spare_share(Priority::High),
            first_label_sets: 0,
            rounds: 0,
            bytes: 0,
        }
    }

    /// A block is deleted whole, so it must stay small beside `retention` and the room on disk.
    pub(super) fn accepts(&self, time: Timestamp, disk: &Disk) -> bool {
        let span = MAX_BLOCK_SPAN.min(disk.settings().retention / 4);
        let start = self.open.name().start;
        // A new block forgets the label sets that have come and gone.
        let is_bloated = self.numbers.len() > 2 * self.first_label_sets
            && self.share.size() > self.share.limit().spare_free(Priority::High) / 4;
        self.rounds < ROUNDS_IN_BLOCK
            && self.bytes < disk.size_limit() / 8
            && (start..=start + span).contains(&time)
            && !is_bloated
            && disk.takes_rounds_for(&self.open)
    }

    /// It fails only for lack of memory, and the block is then as it was.
    pub(super) fn encode(
        &mut self,
        time: Timestamp,
        targets: &[RawTarget],
        parts: &[Part],
        holes: Vec<Hole>,
    ) -> Result<EncodedRound> {
        let known = self.numbers.len();
        let outcome = self.write_files(time, targets, parts, holes);
        match &outcome {
            Ok(round) => {
                if self.rounds == 0 {
                    self.first_label_sets = self.numbers.len();
                }
                self.rounds += 1;
                self.bytes += round.bytes() as u64;
            }
            Err(_) => {
                self.numbers.retain(|_, number| (number.0 as usize) < known);
                self.numbers.shrink_to_fit();
            }
        }
        self.share.resize(self.numbers.capacity() * (size_of::<(u64, LabelSetNumber)>() + 3));
        outcome
    }

    fn write_files(
        &mut self,
        time: Timestamp,
        targets: &[RawTarget],
        parts: &[Part],
        holes: Vec<Hole>,
    ) -> Result<EncodedRound> {
        let memory = self.share.limit().clone();
        let block = self.open.name();
        let by_name = parts.chunk_by(|a, b| a.name == b.name);
        let series: usize =
            parts.iter().filter_map(|part| part.metric).map(|metric| metric.series_count()).sum();
        let rows = by_name.clone().count();
        let mut writer_share = memory.spare_share(Priority::High);
        let row_group_bytes = ROW_GROUP_BYTES.min(4 * series + 256 * rows);
        grow(&mut writer_share, size_of_val(parts) + rows * BYTES_PER_ROW + row_group_bytes)?;

        let mut next = LabelSetNumber(self.numbers.len() as i32);
        let mut numbering = Numbering::new(&mut self.numbers, targets, &memory);
        let mut samples = Buffer::new(&memory);
        write_samples(&mut samples, block, &[time], &holes, numbering.chunks(by_name))?;

        let mut labels = Buffer::new(&memory);
        let mut new_sets = numbering.new_sets().peekable();
        if new_sets.peek().is_some() {
            let chunks = std::iter::from_fn(|| {
                LabelChunk::take(next, &mut new_sets).inspect(|chunk| next = chunk.end())
            });
            write_labels(&mut labels, block, &[time], chunks.map(Ok))?;
        }

        let mut share = memory.spare_share(Priority::High);
        let samples = samples.into_bytes();
        let labels = labels.into_bytes();
        share.resize(samples.len() + labels.len());
        Ok(EncodedRound { block: self.open.clone(), time, labels, samples, holes, _share: share })
    }
}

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
struct Buffer {
    bytes: Vec<u8>,
    share: SpareShare,
}

impl Buffer {
    fn new(memory: &MemoryLimit) -> Buffer {
        Buffer { bytes: Vec::new(), share: memory.spare_share(Priority::High) }
    }

    fn into_bytes(mut self) -> Vec<u8> {
        self.bytes.shrink_to_fit();
        self.bytes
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
