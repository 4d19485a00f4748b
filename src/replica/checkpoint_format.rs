//! The bytes around the engines' checkpoints, in a file or on their way to a successor.
//!
//! The layout is `MAGIC`, the format's number as four little-endian bytes, the CRC-32 of the rest as four more,
//! a [`Header`], the number of scrape loops, and for each a [`LoopName`] and its engine's checkpoint. All after the
//! checksum is in postcard's encoding. Formats 1 and 2 differ only in the engines' part.

use std::io::{self, BufWriter, ErrorKind, Read, Write};
use std::time::SystemTime;

use anyhow::{bail, ensure};
use serde::{Deserialize, Serialize};

use super::exporter::SavedLoop;
use super::record::Key;
use crate::engine::{Checkpoint, DecodeError, Decoder};

const MAGIC: &[u8] = b"promprune checkpoint\n";
pub(super) const PREAMBLE_BYTES: usize = MAGIC.len() + 8;
/// Content is written in pieces of at most this size, which the allocator takes from memory that has been freed.
pub(super) const PIECE_BYTES: usize = 64 << 10;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Header {
    pub taken_at: SystemTime,
    /// The replica that took it. `None` for a lone process.
    pub replica: Option<Key>,
}

#[derive(Serialize, Deserialize)]
struct LoopName {
    job: String,
    target: Option<String>,
}

/// Writes all that follows the preamble, and returns the preamble, which has the checksum.
pub(super) fn write_content(header: Header, loops: Vec<SavedLoop>, out: impl Write) -> io::Result<Vec<u8>> {
    let mut out = BufWriter::with_capacity(PIECE_BYTES, Summed::new(out));
    out.write_all(&encode(&(header, loops.len() as u64))?)?;
    for SavedLoop { job, target, state } in loops {
        out.write_all(&encode(&LoopName { job, target })?)?;
        state.write_to(&mut out)?;
    }
    let checksum = out.into_inner()?.sum.finalize();
    Ok([MAGIC, &Checkpoint::FORMAT.to_le_bytes(), &checksum.to_le_bytes()].concat())
}

fn encode(value: &impl Serialize) -> io::Result<Vec<u8>> {
    postcard::to_stdvec(value).map_err(io::Error::other)
}

/// A checkpoint of which only the start has been read. Its checksum is tested at the end.
pub(super) struct Reader {
    pub header: Header,
    format: u32,
    checksum: u32,
    content: Decoder<Summed<Box<dyn Read + Send>>>,
}

impl Reader {
    pub fn open(mut input: Box<dyn Read + Send>) -> anyhow::Result<Reader> {
        let mut magic = Vec::new();
        (&mut input).take(MAGIC.len() as u64).read_to_end(&mut magic).map_err(DecodeError::Io)?;
        ensure!(MAGIC.starts_with(&magic), "it is damaged, or is not a checkpoint");
        let format = read_number(&mut input)?;
        let ours = Checkpoint::FORMAT;
        ensure!(format <= ours, "it is from a newer release: its format is {format}, and ours is {ours}");
        let checksum = read_number(&mut input)?;
        let mut content = Decoder::new(Summed::new(input));
        Ok(Reader { header: content.take()?, format, checksum, content })
    }

    /// The loops may take `room` bytes of memory together.
    pub fn read_loops(mut self, mut room: usize) -> anyhow::Result<Vec<SavedLoop>> {
        let mut loops = Vec::new();
        self.content.for_each(|content| {
            let LoopName { job, target } = content.take()?;
            let state = Checkpoint::read(content, self.format, room)?;
            room = room.checked_sub(state.bytes()).ok_or(DecodeError::TooLarge)?;
            loops.push(SavedLoop { job, target, state });
            Ok(())
        })?;
        let mut rest = self.content.into_input();
        io::copy(&mut rest, &mut io::sink()).map_err(DecodeError::Io)?;
        if rest.sum.finalize() != self.checksum {
            bail!(DecodeError::Damaged);
        }
        Ok(loops)
    }
}

fn read_number(input: &mut impl Read) -> Result<u32, DecodeError> {
    let mut bytes = [0; 4];
    match input.read_exact(&mut bytes) {
        Ok(()) => Ok(u32::from_le_bytes(bytes)),
        Err(error) if error.kind() == ErrorKind::UnexpectedEof => Err(DecodeError::Damaged),
        Err(error) => Err(error.into()),
    }
}

/// Keeps the checksum of what passes through.
struct Summed<T> {
    inner: T,
    sum: crc32fast::Hasher,
}

impl<T> Summed<T> {
    fn new(inner: T) -> Summed<T> {
        Summed { inner, sum: crc32fast::Hasher::new() }
    }
}

impl<R: Read> Read for Summed<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.inner.read(buffer)?;
        self.sum.update(&buffer[..length]);
        Ok(length)
    }
}

impl<W: Write> Write for Summed<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let length = self.inner.write(bytes)?;
        self.sum.update(&bytes[..length]);
        Ok(length)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}
