//! A block's file in the bucket.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use super::objects::InBucket;
use crate::history::block::ReadAt;
use crate::history::layout::BlockName;
use crate::history::scan::{BlockFile, ReadError};
use crate::memory::{Evictable, MemoryLimit, Priority, SpareShare};

/// A request costs about as much time as this many bytes do.
const READ_SIZE: u64 = 1 << 20;

struct ObjectFile {
    in_bucket: Arc<InBucket>,
    name: BlockName,
    length: u64,
    memory: MemoryLimit,
    /// The last bytes, which are read with the header. They have the label tables and the index, or all of a
    /// small block.
    tail: Evictable<(Bytes, SpareShare)>,
}

impl ObjectFile {
    fn request(&self, range: Range<u64>) -> io::Result<Bytes> {
        self.in_bucket.bucket.read(&self.name.to_string(), range).inspect_err(|error| {
            if error.kind() == io::ErrorKind::NotFound {
                self.in_bucket.objects().note_gone(self.name);
            }
        })
    }
}

impl ReadAt for ObjectFile {
    fn read_at(&self, range: Range<u64>) -> io::Result<Bytes> {
        let start = self.length.saturating_sub(READ_SIZE);
        if range.start < start {
            return self.request(range);
        }
        let (tail, share) = match self.tail.take() {
            Some(held) => held,
            None => {
                let mut share = self.memory.spare_share(Priority::Cache);
                if range.end != self.length || share.try_resize((self.length - start) as usize).is_err() {
                    return self.request(range);
                }
                (self.request(start..self.length)?, share)
            }
        };
        // A copy, so that evicting the tail frees it.
        let bytes = Bytes::copy_from_slice(&tail.read_at(range.start - start..range.end - start)?);
        if !share.must_give_way() {
            self.tail.put((tail, share));
        }
        Ok(bytes)
    }
}

/// It contacts nothing.
pub fn open(
    in_bucket: &Arc<InBucket>,
    name: BlockName,
    memory: &MemoryLimit,
) -> Result<BlockFile, ReadError> {
    let length = in_bucket.objects().blocks.get(name).ok_or(ReadError::Gone(name))?.bytes;
    let tail = memory.evictable(Priority::Cache);
    let file = ObjectFile { in_bucket: in_bucket.clone(), name, length, memory: memory.clone(), tail };
    let place = format!("{}/{name}", in_bucket.bucket);
    Ok(BlockFile { name, place, bytes: Box::new(file), length, read_size: READ_SIZE })
}
