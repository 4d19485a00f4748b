//! Wrong bytes give an error, never a wrong value or a panic.

use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;
use parquet::file::reader::{FileReader, SerializedFileReader};

use super::{read, small_content, write};
use crate::history::block::extent::Extent;
use crate::history::block::index::StoredChunk;
use crate::history::block::page::{compress, decompress};
use crate::history::block::{BlockError, Chunk, ChunkDecoder, Header, ReadAt};

#[test]
fn a_changed_byte_is_harmless_or_damage_and_a_cut_is_damage() {
    let content = small_content();
    let file = write(&content, 2);
    let mut damaged = 0;
    for position in 0..file.len() {
        for flip in [0x01, 0x10, 0x80, 0xff] {
            let mut changed = file.to_vec();
            changed[position] ^= flip;
            match read(&Bytes::from(changed), file.len()) {
                Ok(found) => assert_eq!(found, content, "byte {position}"),
                Err(BlockError::Damaged(_)) => damaged += 1,
                Err(BlockError::Io(error)) => panic!("byte {position}: {error}"),
            }
        }
        assert!(matches!(read(&file.slice(..position), position), Err(BlockError::Damaged(_))), "{position}");
    }
    assert!(damaged > 1000);
}

/// Such a file does not come of damage, but whoever can write to the bucket can make one.
#[test]
fn a_wrong_chunk_with_a_right_checksum_causes_no_panic() {
    let file = write(&small_content(), 2);
    let header = Header::read(&file, file.len() as u64).unwrap();
    let mut decoder = ChunkDecoder::default();
    let mut refused = 0;
    for chunk in header.read_index(&file, 0).unwrap() {
        let body = decompress(&file.read_at(chunk.place.clone()).unwrap(), 1 << 20).unwrap();
        for position in 0..body.len() {
            for byte in [0, 1, 2, 4, 0x40, 0x7f, 0xff] {
                let mut changed = body.clone();
                changed[position] = byte;
                let bytes = compress(&changed).unwrap();
                let sets = Vec::from_iter(chunk.sets());
                let stored = StoredChunk::new(chunk.table, &sets, chunk.stored.form, Extent::of(0, &bytes));
                let chunk = Chunk { stored: Arc::new(stored), ..chunk.clone() };
                refused += usize::from(decoder.decode(&chunk, &bytes, 20).is_err());
                (0..decoder.sets().len()).for_each(|series| decoder.read(series, 0, &mut [0.0; 20]));
            }
        }
    }
    assert!(refused > 100);
}

struct FailingFile {
    bytes: Bytes,
    reads_left: AtomicUsize,
}

impl ReadAt for FailingFile {
    fn read_at(&self, range: Range<u64>) -> io::Result<Bytes> {
        match self.reads_left.fetch_sub(1, Ordering::Relaxed) {
            0 => Err(io::Error::other("too many open files")),
            _ => self.bytes.read_at(range),
        }
    }
}

#[test]
fn a_failed_read_is_not_damage() {
    let bytes = write(&small_content(), 2);
    let with_reads =
        |reads: usize| read(&FailingFile { bytes: bytes.clone(), reads_left: reads.into() }, bytes.len());
    // The header, the two tables that have labels, the index and eight chunks.
    for reads in 0..12 {
        assert!(
            matches!(with_reads(reads), Err(BlockError::Io(error)) if error.to_string() == "too many open files")
        );
    }
    assert!(with_reads(12).is_ok());
}

#[test]
fn a_later_version_asks_for_a_later_release() {
    let mut file = write(&small_content(), 2).to_vec();
    let footer = SerializedFileReader::new(Bytes::from(file.clone())).unwrap();
    let keys = footer.metadata().file_metadata().key_value_metadata().unwrap();
    assert_eq!((&*keys[0].key, keys[0].value.as_deref()), ("promprune.format", Some("2")));

    let version = file.windows(8).rposition(|bytes| bytes == b"\x02\0\0\0PRUN").unwrap();
    file[version] = 3;
    let error = Header::read(&Bytes::from(file.clone()), file.len() as u64).unwrap_err();
    assert_eq!(error.to_string(), "it has format 3, which needs a later promprune");
}
