//! A block's file of samples, in Prometheus's XOR encoding.

use anyhow::{Context, Result};

use super::{push_checked, push_uvarint, push_varint};
use crate::history::series::Sample;
use crate::history::time::TimeRange;

/// A magic number, the version, and padding.
const HEADER: [u8; 8] = [0x85, 0xbd, 0x40, 0xdd, 1, 0, 0, 0];
const XOR_ENCODING: u8 = 1;

/// As many as Prometheus puts in one.
const SAMPLES_IN_CHUNK: usize = 120;

/// What the index says of a chunk.
pub struct Chunk {
    pub range: TimeRange,
    pub offset: u32,
}

pub struct ChunkFile(Vec<u8>);

impl ChunkFile {
    pub fn new() -> ChunkFile {
        ChunkFile(HEADER.to_vec())
    }

    /// The samples of one series, whose times ascend.
    pub fn add(&mut self, samples: &[Sample]) -> Result<Vec<Chunk>> {
        let add_chunk = |samples: &[Sample]| {
            let offset = u32::try_from(self.0.len()).ok();
            let offset =
                offset.context("the samples take over 4 GiB: select fewer series or a shorter time")?;
            let data = encode(samples);
            push_uvarint(&mut self.0, data.len() as u64);
            push_checked(&mut self.0, &[&[XOR_ENCODING], &data[..]].concat());
            Ok(Chunk {
                range: TimeRange { start: samples[0].time, end: samples[samples.len() - 1].time },
                offset,
            })
        };
        samples.chunks(SAMPLES_IN_CHUNK).map(add_chunk).collect()
    }

    pub fn into_bytes(self) -> Vec<u8> {
        self.0
    }
}

/// The count, the first sample, and then for each other one how its time and its value differ from the last.
fn encode(samples: &[Sample]) -> Vec<u8> {
    let mut bytes = (samples.len() as u16).to_be_bytes().to_vec();
    push_varint(&mut bytes, samples[0].time.0);
    bytes.extend(samples[0].encoded().to_be_bytes());
    let mut bits = Bits { bytes, free: 0 };
    let mut last_interval = None;
    for pair in samples.windows(2) {
        let interval = pair[1].time.0.wrapping_sub(pair[0].time.0);
        match last_interval.replace(interval) {
            // No byte is partly filled yet.
            None => push_uvarint(&mut bits.bytes, interval as u64),
            Some(last) => bits.push_change_of_interval(interval.wrapping_sub(last)),
        }
        bits.push_change_of_value(pair[0].encoded().to_bits() ^ pair[1].encoded().to_bits());
    }
    bits.bytes
}

struct Bits {
    bytes: Vec<u8>,
    /// The bits of the last byte that are not used yet.
    free: u32,
}

impl Bits {
    /// The lowest `count` bits of `number`, the highest of them first.
    fn push(&mut self, number: u64, count: u32) {
        for place in (0..count).rev() {
            if self.free == 0 {
                self.bytes.push(0);
                self.free = 8;
            }
            self.free -= 1;
            let last = self.bytes.len() - 1;
            self.bytes[last] |= ((number >> place & 1) as u8) << self.free;
        }
    }

    /// A prefix tells how many bits the number takes.
    fn push_change_of_interval(&mut self, change: i64) {
        let fits = |bits: u32| change.unsigned_abs() < 1 << (bits - 1);
        if change == 0 {
            self.push(0b0, 1);
        } else if fits(14) {
            self.push(0b10, 2);
            self.push(change as u64, 14);
        } else if fits(17) {
            self.push(0b110, 3);
            self.push(change as u64, 17);
        } else if fits(20) {
            self.push(0b1110, 4);
            self.push(change as u64, 20);
        } else {
            self.push(0b1111, 4);
            self.push(change as u64, 64);
        }
    }

    /// Says where the changed bits lie, and gives them. The format could also reuse the last value's place.
    fn push_change_of_value(&mut self, changed_bits: u64) {
        if changed_bits == 0 {
            return self.push(0b0, 1);
        }
        let leading = changed_bits.leading_zeros().min(31);
        let trailing = changed_bits.trailing_zeros();
        let length = 64 - leading - trailing;
        self.push(0b11, 2);
        self.push(leading.into(), 5);
        // A length of 64 is written as 0.
        self.push(length.into(), 6);
        self.push(changed_bits >> trailing, length);
    }
}
