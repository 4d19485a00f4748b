//! Uploads the blocks that are only on disk, and deletes the objects that are expired or covered.
//!
//! Two replicas may do that at once. Names are unique, and an object goes only when others of a lesser rank have
//! its rounds.

use std::fs::File;
use std::io;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use tokio_util::sync::CancellationToken;

use super::catalog::{Block, Place};
use super::directory::Store;
use super::objects::InBucket;
use crate::history::bucket::CONCURRENT_REQUESTS;
use crate::history::layout::{BlockName, Stream};
use crate::history::time::Timestamp;
use crate::sync::lock;

/// Blocks are uploaded side by side while they take no more memory than this.
const CONCURRENT_BYTES: u64 = 8 << 20;
/// So one file that cannot be read holds up no others, and a bucket that is down gets few requests.
const MAX_FAILURES: usize = 3;
/// So a long backlog holds up no new round.
const TIME_SLICE: Duration = Duration::from_secs(1);

impl Store {
    /// The blocks that wait for this replica to upload them, the newest first.
    pub fn backlog(&self, in_bucket: &InBucket) -> Vec<Block> {
        let objects = in_bucket.objects();
        let catalog = self.catalog();
        let sound = catalog.at(Place::Disk).rev().filter(|name| !catalog.damaged.contains_key(name));
        let blocks = sound.filter_map(|name| catalog.get(name));
        blocks.filter(|block| !objects.is_left_to_holder(block)).copied().collect()
    }

    /// Uploads some of the backlog that `is_chosen` takes, and says whether there was any.
    pub fn upload(
        &self,
        in_bucket: &InBucket,
        is_chosen: impl Fn(&Block) -> bool,
        stop: &CancellationToken,
    ) -> Result<bool> {
        let mut blocks = self.backlog(in_bucket);
        if self.is_listed() && self.catalog().space_at(Place::Disk) < in_bucket.settings().max_local_size / 2
        {
            in_bucket.has_earlier_history.store(false, Relaxed);
        }
        // Without a listing, it is not known whether the bucket has the blocks of others.
        let is_bucket_listed = in_bucket.objects().listed_at.is_some();
        blocks.retain(|block| is_chosen(block) && (block.is_own || is_bucket_listed));
        blocks.retain(|block| !block.name.is_format1());
        if blocks.is_empty() {
            return Ok(false);
        }
        let started = Instant::now();
        let largest = blocks.iter().map(|block| block.bytes).max().unwrap_or(0).max(1);
        let threads = blocks.len().min(CONCURRENT_REQUESTS).min((CONCURRENT_BYTES / largest) as usize);
        let blocks = Mutex::new(blocks.into_iter());
        let failures = Mutex::new(Vec::new());
        let next = || lock(&blocks).next();
        let work = || {
            while lock(&failures).len() < MAX_FAILURES
                && started.elapsed() < TIME_SLICE
                && let Some(block) = next()
            {
                if let Err(error) = self.upload_block(in_bucket, block, stop) {
                    lock(&failures).push(error);
                }
            }
        };
        thread::scope(|scope| {
            for _ in 1..threads {
                // This thread does the work of any that cannot be started.
                thread::Builder::new().name("history-upload".to_owned()).spawn_scoped(scope, work).ok();
            }
            work();
        });
        lock(&failures).pop().map_or(Ok(true), Err)
    }

    fn upload_block(&self, in_bucket: &InBucket, block: Block, stop: &CancellationToken) -> Result<()> {
        let name = block.name;
        if in_bucket.objects().blocks.get(name).is_none() {
            let path = self.path(name);
            let file = match File::open(&path) {
                // Mostly it has been compacted meanwhile.
                Err(error) if error.kind() == io::ErrorKind::NotFound => {
                    self.catalog().note_vanished(name);
                    return Ok(());
                }
                file => file.with_context(|| format!("cannot read {}", path.display()))?,
            };
            in_bucket.bucket.upload(&name.to_string(), file, &self.memory, stop)?;
        }
        let uploaded = Block { place: Place::Bucket, ..Block::new(name, block.bytes) };
        let mut objects = in_bucket.objects();
        objects.blocks.add(uploaded);
        let mut catalog = self.catalog();
        if catalog.get(name).is_some() {
            catalog.add(uploaded);
        }
        Ok(())
    }

    /// Notes the objects that new ones cover.
    pub fn find_covered_objects(&self, in_bucket: &InBucket, stop: &CancellationToken) -> Result<()> {
        let next = || in_bucket.objects().blocks.changed.pop_first();
        while !stop.is_cancelled()
            && let Some(stream) = next()
        {
            let mut names = object_names(in_bucket, stream);
            names.retain(|name| !in_bucket.objects().covered.contains_key(name));
            let covered = self.covered(&names).inspect_err(|_| {
                in_bucket.objects().blocks.changed.insert(stream);
            })?;
            in_bucket.objects().covered.extend(covered.into_iter().map(|name| (name, Instant::now())));
        }
        Ok(())
    }

    /// To be called just after a listing, which has shown that the covers are still there.
    pub fn delete_covered_objects(&self, in_bucket: &InBucket, stop: &CancellationToken) -> Result<()> {
        let delay = in_bucket.settings().deletion_delay;
        let mut due = in_bucket.objects().covered.clone();
        due.retain(|_, since| since.elapsed() >= delay);
        for due in Vec::from_iter(due.into_keys()).chunk_by(|a, b| a.stream == b.stream) {
            if stop.is_cancelled() {
                break;
            }
            let covered = self.covered(&object_names(in_bucket, due[0].stream))?;
            let (covered, needed_again): (Vec<_>, Vec<_>) =
                due.iter().partition(|name| covered.contains(name));
            for name in needed_again {
                in_bucket.objects().covered.remove(&name);
            }
            if in_bucket.objects().is_in_charge() {
                self.delete_objects(in_bucket, &covered)?;
            }
        }
        Ok(())
    }

    /// Deletes the objects that are past `retention` or `max_size`, a thousand at most.
    pub fn expire_objects(&self, in_bucket: &InBucket, now: Timestamp) -> Result<()> {
        let settings = self.settings();
        let objects = in_bucket.objects();
        if !objects.is_in_charge() {
            return Ok(());
        }
        let mut bytes = objects.blocks.all_bytes();
        let mut expired = Vec::new();
        for block in objects.blocks.at(Place::Bucket).filter_map(|name| objects.blocks.get(name)).take(1000) {
            if bytes <= settings.max_size && block.name.last >= now - settings.retention {
                break;
            }
            bytes -= block.space();
            expired.push(block.name);
        }
        drop(objects);
        self.delete_objects(in_bucket, &expired)?;
        expired.into_iter().try_for_each(|name| self.delete_for_room(name))
    }

    fn delete_objects(&self, in_bucket: &InBucket, names: &[BlockName]) -> Result<()> {
        let _turn = lock(&in_bucket.turn);
        in_bucket.bucket.delete(&Vec::from_iter(names.iter().map(ToString::to_string)))?;
        for &name in names {
            in_bucket.objects().remove(name);
            self.catalog().remove_from(name, Place::Bucket);
        }
        Ok(())
    }
}

fn object_names(in_bucket: &InBucket, stream: Stream) -> Vec<BlockName> {
    in_bucket.objects().blocks.of(stream).iter().map(|block| block.name).collect()
}
