//! Lists, opens, writes and deletes a job's blocks. No lock is held while the disk is in use, so a stalled disk
//! stalls only those who use it.

use std::fs::File;
use std::io::{self, BufWriter};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard, RwLock};

use anyhow::Result;
use tokio_util::sync::CancellationToken;
use tracing::warn;

use super::catalog::{Block, Catalog, Compaction, Place};
use super::objects::InBucket;
use super::temporary::Temporary;
use super::{file, object_file};
use crate::history::config::{BucketSettings, HistorySettings};
use crate::history::format1;
use crate::history::layout::{BlockName, TEMPORARY_PREFIX, list};
use crate::history::scan::{BlockFile, Cache, Damage, OpenBlock, ReadError};
use crate::memory::MemoryLimit;
use crate::sync::lock;

pub struct Store {
    pub directory: PathBuf,
    pub memory: MemoryLimit,
    pub cache: Cache,
    pub in_bucket: Option<Arc<InBucket>>,
    /// Cancelled once no thread will change the directory any more.
    pub released: CancellationToken,
    settings: Mutex<HistorySettings>,
    catalog: Mutex<Catalog>,
    is_listed: AtomicBool,
    /// `Some` if it must change nothing in the directory.
    pub(super) temporary: Option<Mutex<Temporary>>,
    /// A query holds it while it converts a block, which may be before the threads have tidied the directory.
    pub(super) converting: RwLock<()>,
    /// What the volume left to history when it was last measured.
    pub(super) volume_limit: AtomicU64,
    pub(super) has_filled_volume: AtomicBool,
}

impl Store {
    /// It touches no disk yet.
    pub fn new(directory: PathBuf, settings: HistorySettings, memory: &MemoryLimit) -> Store {
        Store {
            directory,
            memory: memory.clone(),
            cache: Cache::new(memory),
            in_bucket: None,
            released: CancellationToken::new(),
            settings: Mutex::new(settings),
            catalog: Mutex::default(),
            is_listed: false.into(),
            temporary: None,
            converting: RwLock::default(),
            volume_limit: u64::MAX.into(),
            has_filled_volume: false.into(),
        }
    }

    /// For a directory that another process writes to, or none does.
    pub fn read_only(self) -> Store {
        Store { temporary: Some(Mutex::default()), ..self }
    }

    pub fn with_bucket(self, bucket: Option<BucketSettings>) -> Store {
        Store { in_bucket: bucket.map(InBucket::new), ..self }
    }

    pub fn settings(&self) -> HistorySettings {
        *lock(&self.settings)
    }

    pub fn reload(&self, settings: HistorySettings) {
        *lock(&self.settings) = settings;
    }

    pub fn catalog(&self) -> MutexGuard<'_, Catalog> {
        lock(&self.catalog)
    }

    pub fn path(&self, name: BlockName) -> PathBuf {
        self.directory.join(name.to_string())
    }

    pub(super) fn is_listed(&self) -> bool {
        self.is_listed.load(SeqCst)
    }

    /// Lists the blocks that earlier processes left, unless that is done.
    pub fn list_once(&self) -> io::Result<()> {
        if self.is_listed() { Ok(()) } else { self.list() }
    }

    /// Adds the blocks that are in the directory. It opens none of them.
    pub fn list(&self) -> io::Result<()> {
        // These come first, so that one that is converted meanwhile is listed in one format or the other.
        for (name, bytes) in format1::list_blocks(&self.directory)? {
            self.catalog().add(Block::new(name, bytes));
        }
        // A listing can miss both a block that another process deletes, and the one that has taken its place.
        for _ in 0..2 {
            let names = list(&self.directory, BlockName::parse).map_err(|error| {
                io::Error::new(error.kind(), format!("cannot read {}: {error}", self.directory.display()))
            })?;
            for name in names {
                if self.catalog().get(name).is_none_or(|block| block.place == Place::Bucket) {
                    // If it has just gone, whoever opens it finds that out, and lists again.
                    let bytes = self.path(name).metadata().map_or(0, |file| file.len());
                    self.catalog().add(Block::new(name, bytes));
                }
            }
        }
        if let Some(in_bucket) = &self.in_bucket
            && self.catalog().space_at(Place::Disk) > in_bucket.settings().max_local_size
        {
            in_bucket.has_earlier_history.store(true, SeqCst);
        }
        self.is_listed.store(true, SeqCst);
        Ok(())
    }

    /// Deletes what earlier processes left half written. No thread of history may be writing.
    pub fn delete_unfinished(&self) {
        let _no_conversion = self.converting.write();
        let unfinished =
            list(&self.directory, |name| name.starts_with(TEMPORARY_PREFIX).then(|| name.to_owned()));
        for name in unfinished.unwrap_or_default() {
            file::remove(&self.directory.join(name)).ok();
        }
    }

    /// A block that turns out to be gone is no longer listed.
    pub fn file(&self, name: BlockName) -> Result<BlockFile, ReadError> {
        if let Some(file) = self.temporary.as_ref().and_then(|temporary| lock(temporary).open(name)) {
            return Ok(file);
        }
        if self.catalog().get(name).is_none_or(|block| block.place != Place::Bucket) {
            match file::open(&self.path(name), name) {
                Err(ReadError::Gone(_)) => self.catalog().note_vanished(name),
                outcome => return outcome,
            }
        }
        self.catalog().get(name).ok_or(ReadError::Gone(name))?;
        self.object(name).inspect_err(|_| self.catalog().remove_from(name, Place::Bucket))
    }

    /// The block as the bucket has it, even if it is covered.
    pub(super) fn object(&self, name: BlockName) -> Result<BlockFile, ReadError> {
        object_file::open(self.in_bucket.as_ref().ok_or(ReadError::Gone(name))?, name, &self.memory)
    }

    pub fn open(&self, name: BlockName) -> Result<OpenBlock<'_>, ReadError> {
        OpenBlock::new(self.file(name)?, Some(&self.cache))
    }

    /// Makes room for about `bytes`, writes a block that appears whole or not at all, and lists it.
    pub fn write(
        &self,
        name: BlockName,
        bytes: u64,
        write: impl FnOnce(&mut BufWriter<&File>) -> Result<()>,
    ) -> Result<()> {
        let reserved = self.reserve(name, bytes)?;
        let bytes = file::write_whole(&self.directory, &name.to_string(), write)?;
        drop(reserved);
        let mut catalog = self.catalog();
        // Another replica's copy has taken the place of the file.
        if catalog.damaged.contains_key(&name) {
            catalog.remove_from(name, Place::Disk);
        }
        catalog.add(Block::new(name, bytes));
        Ok(())
    }

    /// The same for a block that this process has made. No bucket has it yet, so even a standby uploads it at once.
    pub fn write_own(
        &self,
        name: BlockName,
        bytes: u64,
        write: impl FnOnce(&mut BufWriter<&File>) -> Result<()>,
    ) -> Result<()> {
        self.write(name, bytes, write)?;
        if let Some(block) = self.catalog().get_mut(name) {
            block.is_own = true;
        }
        Ok(())
    }

    /// From the disk and the catalog. The bucket keeps it.
    pub(super) fn delete(&self, name: BlockName) -> Result<()> {
        if name.is_format1() {
            format1::remove(&self.directory, name)?;
        } else {
            file::remove(&self.path(name))?;
        }
        self.cache.forget(name);
        self.catalog().remove(name);
        Ok(())
    }

    /// Keeps the block from compaction, and shows it until it is deleted.
    pub fn note_damage(&self, damage: &Damage) {
        let mut catalog = self.catalog();
        let Some(block) = catalog.get_mut(damage.block) else { return };
        if block.place != Place::Disk && damage.place == self.path(damage.block).display().to_string() {
            block.had_damaged_copy = true;
            drop(catalog);
            warn!("history has a damaged file, and will read the bucket's copy: {damage}");
            self.delete_file(damage.block).ok();
            return;
        }
        block.compaction = Compaction::Never;
        if catalog.damaged.insert(damage.block, damage.clone()).is_none() {
            catalog.losses += 1;
            warn!("history has a damaged file: {damage}");
        }
    }
}
