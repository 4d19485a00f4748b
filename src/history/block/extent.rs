//! Where a part of a block lies, with its checksum, and the stored form of the header and the index.

use std::ops::Range;

use anyhow::{Result, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::page::{compress, decompress};

/// No header, index piece or page of a label table is larger, before compression.
pub const MAX_PART_BYTES: usize = 256 << 20;

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Extent {
    pub start: u64,
    pub length: u32,
    #[serde(with = "postcard::fixint::le")]
    pub checksum: u64,
}

impl Extent {
    pub fn of(start: u64, bytes: &[u8]) -> Extent {
        Extent { start, length: bytes.len() as u32, checksum: xxh3_64(bytes) }
    }

    pub fn range(self) -> Range<u64> {
        self.start..self.start.saturating_add(self.length.into())
    }

    pub fn check(self, bytes: &[u8]) -> Result<()> {
        // No input of a fuzzer would get past a checksum.
        ensure!(cfg!(fuzzing) || xxh3_64(bytes) == self.checksum, "it does not match its checksum");
        Ok(())
    }
}

pub fn pack(record: &impl Serialize) -> Result<Vec<u8>> {
    let bytes = postcard::to_stdvec(record)?;
    ensure!(bytes.len() <= MAX_PART_BYTES, "a block's header or index is too large");
    compress(&bytes)
}

pub fn unpack<T: DeserializeOwned>(extent: Extent, bytes: &[u8]) -> Result<T> {
    extent.check(bytes)?;
    Ok(postcard::from_bytes(&decompress(bytes, MAX_PART_BYTES)?)?)
}
