//! Copies a file to the bucket, one part in memory at a time. The object appears whole or not at all.

use std::fs::File;
use std::io::{self, Read};

use bytesize::ByteSize;
use object_store::multipart::MultipartStore;
use object_store::path::Path;
use object_store::{MultipartId, ObjectStoreExt, PutPayload};
use tokio_util::sync::CancellationToken;

use super::client::Bucket;
use crate::memory::{MemoryLimit, Priority};
use crate::sync::lock;

/// The least that S3 takes. Its 10,000 parts then hold fifty of the largest blocks.
const PART_BYTES: u64 = 5 << 20;
/// A file of up to this size is sent in one request.
const MAX_SINGLE_BYTES: u64 = 8 << 20;
/// Even with no spare memory, a round that has only `up` must get through.
const UNREFUSED_BYTES: u64 = 64 << 10;

const VERB: &str = "upload to";

/// An upload in parts. The bucket keeps them, unlisted but paid for, until it is completed or aborted.
pub struct Multipart {
    path: Path,
    id: MultipartId,
}

impl Bucket {
    /// `stop` ends an upload between two parts.
    pub fn upload(
        &self,
        name: &str,
        mut file: File,
        memory: &MemoryLimit,
        stop: &CancellationToken,
    ) -> io::Result<()> {
        let length = file.metadata()?.len();
        let is_single = length <= MAX_SINGLE_BYTES;
        let held = if is_single { length } else { PART_BYTES };
        let mut share = memory.spare_share(Priority::High);
        if held > UNREFUSED_BYTES && share.try_resize(held as usize).is_err() {
            let cause = format!("cannot {VERB} {self}: scrapes do not leave {} of {memory}", ByteSize(held));
            return Err(io::Error::new(io::ErrorKind::OutOfMemory, cause));
        }
        let path = self.path(name);
        if is_single {
            let payload = read_part(&mut file, length)?;
            return self.request(VERB, length, self.s3.put(&path, payload)).map(drop);
        }

        // Otherwise a bucket that takes parts and fails would collect those of every try.
        self.abort_unfinished();
        let id = self.request(VERB, 0, self.s3.create_multipart(&path))?;
        let upload = Multipart { path, id };
        let must_end = || stop.is_cancelled() || share.must_give_way();
        let outcome = self.send_parts(&upload, file, length, must_end);
        if outcome.is_err() {
            lock(&self.unfinished).push(upload);
            self.abort_unfinished();
        }
        outcome
    }

    fn send_parts(
        &self,
        upload: &Multipart,
        mut file: File,
        length: u64,
        must_end: impl Fn() -> bool,
    ) -> io::Result<()> {
        let Multipart { path, id } = upload;
        let mut parts = Vec::new();
        for start in (0..length).step_by(PART_BYTES as usize) {
            if must_end() {
                let cause = format!("cannot {VERB} {self}: history stopped, or scrapes needed the memory");
                return Err(io::Error::new(io::ErrorKind::Interrupted, cause));
            }
            let payload = read_part(&mut file, PART_BYTES.min(length - start))?;
            parts.push(self.request(VERB, PART_BYTES, self.s3.put_part(path, id, parts.len(), payload))?);
        }
        // Some servers copy the parts now, at the speed of their disks.
        self.request(VERB, length / 32, self.s3.complete_multipart(path, id, parts)).map(drop)
    }

    /// Deletes the parts of failed uploads. What cannot be deleted now is kept for the next call.
    pub fn abort_unfinished(&self) {
        let mut unfinished = std::mem::take(&mut *lock(&self.unfinished));
        while let Some(Multipart { path, id }) = unfinished.last() {
            match self.request("abort an upload to", 0, self.s3.abort_multipart(path, id)) {
                Err(error) if error.kind() != io::ErrorKind::NotFound => break,
                _ => unfinished.pop(),
            };
        }
        lock(&self.unfinished).append(&mut unfinished);
    }
}

fn read_part(file: &mut File, length: u64) -> io::Result<PutPayload> {
    let mut bytes = vec![0; length as usize];
    file.read_exact(&mut bytes)?;
    Ok(bytes.into())
}
