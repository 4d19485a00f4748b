//! What a job's bucket has, as far as this process knows. Its blocks are in the store's catalog too.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use super::catalog::{Block, Catalog, Place};
use super::directory::Store;
use crate::history::bucket::{Bucket, Object};
use crate::history::config::BucketSettings;
use crate::history::layout::BlockName;
use crate::history::time::{TimeRange, Timestamp};
use crate::sync::lock;

const MIN_LISTING_INTERVAL: Duration = Duration::from_secs(1);

pub struct InBucket {
    pub bucket: Bucket,
    settings: Mutex<BucketSettings>,
    /// It is locked before the store's catalog.
    objects: Mutex<Objects>,
    /// Held during a listing or a deletion, so that no listing brings back what was deleted. It keeps when the last
    /// listing failed, and why.
    pub(super) turn: Mutex<Option<(Instant, String)>>,
    /// Whether the disk has more than `max_local_size` from the time before there was a bucket.
    pub(super) has_earlier_history: AtomicBool,
}

pub(super) struct Objects {
    pub(super) blocks: Catalog,
    /// Those whose rounds are all in other objects, and since when that is known.
    pub(super) covered: BTreeMap<BlockName, Instant>,
    /// The names of the objects that are no blocks.
    pub(super) others: BTreeSet<String>,
    /// When the last listing that succeeded began.
    pub(super) listed_at: Option<Instant>,
    /// The bucket may have unknown rounds up to this time. Later ones are recorded here, or come from a replica.
    unknown_until: Option<Timestamp>,
    /// Whether this replica holds the Lease, or has no others.
    pub(super) is_holder: bool,
    /// When that last changed.
    role_since: Instant,
}

impl Objects {
    /// Whether it is the holder, and knows what the one before it has left.
    pub(super) fn is_in_charge(&self) -> bool {
        self.is_holder && self.listed_at >= Some(self.role_since)
    }

    /// A standby uploads what it got from the holder only if a later listing lacks it.
    pub(super) fn is_left_to_holder(&self, block: &Block) -> bool {
        !self.is_holder && !block.is_own && self.listed_at.is_some_and(|at| at < block.listed_at)
    }

    /// The block goes without its upload. The objects that it covered are no longer in the store's catalog.
    pub(super) fn note_lost(&mut self, lost: BlockName) {
        let names = self.blocks.of(lost.stream).iter().map(|block| block.name);
        let last = names.filter(|name| name.range().overlaps(lost.range())).map(|name| name.last).max();
        self.unknown_until = self.unknown_until.max(last);
    }

    /// Somebody else has deleted it, so other objects may have taken its place.
    pub(super) fn note_gone(&mut self, name: BlockName) {
        self.remove(name);
        self.unknown_until = self.unknown_until.max(Some(name.last));
    }

    pub(super) fn remove(&mut self, name: BlockName) {
        self.blocks.remove(name);
        self.covered.remove(&name);
    }
}

impl InBucket {
    /// It contacts nothing.
    pub fn new(settings: BucketSettings) -> Arc<InBucket> {
        Arc::new(InBucket {
            bucket: settings.bucket.clone(),
            settings: Mutex::new(settings),
            objects: Mutex::new(Objects {
                blocks: Catalog::default(),
                covered: BTreeMap::new(),
                others: BTreeSet::new(),
                listed_at: None,
                unknown_until: Some(Timestamp::now()),
                is_holder: true,
                role_since: Instant::now(),
            }),
            turn: Mutex::default(),
            has_earlier_history: false.into(),
        })
    }

    pub fn settings(&self) -> BucketSettings {
        lock(&self.settings).clone()
    }

    /// It must be the same bucket.
    pub fn reload(&self, settings: BucketSettings) {
        *lock(&self.settings) = settings;
    }

    pub(super) fn objects(&self) -> MutexGuard<'_, Objects> {
        lock(&self.objects)
    }

    pub fn set_holder(&self, is_holder: bool) {
        let mut objects = self.objects();
        if objects.is_holder != is_holder {
            objects.is_holder = is_holder;
            objects.role_since = Instant::now();
        }
    }

    /// It is listed often after a start or a hand-over, while the former holder may still be uploading. Later it
    /// takes about one request a minute, or more if it has thousands of objects.
    pub fn is_listing_due(&self) -> bool {
        let delay = self.settings().deletion_delay;
        let objects = self.objects();
        let Some(listed_at) = objects.listed_at.filter(|&at| at >= objects.role_since) else { return true };
        let requests = objects.blocks.at(Place::Bucket).len() as u32 / 1000 + 1;
        let longest = delay / 5 * requests.min(5);
        listed_at.elapsed()
            >= (listed_at - objects.role_since).min(longest).max(MIN_LISTING_INTERVAL * requests)
    }

    /// It may have rounds up to this time that the store does not list.
    pub fn unknown_until(&self) -> Option<Timestamp> {
        self.objects().unknown_until
    }

    /// Takes another replica's word in place of a first listing. The store must have all that this one lists.
    pub fn adopt_unknown_until(&self, time: Option<Timestamp>) {
        let mut objects = self.objects();
        if objects.listed_at.is_none() {
            objects.unknown_until = objects.unknown_until.min(time);
        }
    }

    /// `None` until it has been listed.
    pub fn bytes(&self) -> Option<u64> {
        let objects = self.objects();
        objects.listed_at.map(|_| objects.blocks.all_bytes())
    }

    /// What may wait on disk for its upload.
    pub(super) fn max_local_size(&self) -> u64 {
        if self.has_earlier_history.load(Relaxed) { u64::MAX } else { self.settings().max_local_size }
    }
}

impl Store {
    pub fn leaves_compaction_to_holder(&self) -> bool {
        self.in_bucket.as_ref().is_some_and(|in_bucket| !in_bucket.objects().is_holder)
    }

    /// Lists a block that another replica has seen in the bucket.
    pub fn add_object(&self, in_bucket: &InBucket, name: BlockName, bytes: u64) {
        let block = Block { place: Place::Bucket, ..Block::new(name, bytes) };
        let mut objects = in_bucket.objects();
        objects.blocks.add(block);
        self.catalog().add(block);
    }

    /// Lists the bucket, unless all that it may have in `range` is known.
    pub fn list_bucket_for(&self, range: TimeRange) -> io::Result<()> {
        let Some(in_bucket) = &self.in_bucket else { return Ok(()) };
        let is_known = || in_bucket.objects().unknown_until < Some(range.start);
        if is_known() {
            return Ok(());
        }
        let asked = Instant::now();
        let mut turn = lock(&in_bucket.turn);
        match &*turn {
            _ if is_known() => Ok(()),
            // Queries that have waited for a listing share its outcome.
            Some((failed_at, cause)) if *failed_at >= asked => Err(io::Error::other(cause.clone())),
            _ => self.list_in_turn(in_bucket, &mut turn),
        }
    }

    pub fn list_bucket(&self, in_bucket: &InBucket) -> io::Result<()> {
        self.list_in_turn(in_bucket, &mut lock(&in_bucket.turn))
    }

    fn list_in_turn(&self, in_bucket: &InBucket, failure: &mut Option<(Instant, String)>) -> io::Result<()> {
        self.list_once()?;
        let started = Instant::now();
        let listing = in_bucket.bucket.list();
        *failure = listing.as_ref().err().map(|error| (Instant::now(), error.to_string()));
        let mut objects = in_bucket.objects();
        let gone = self.note_listing(&mut objects, listing?, started);
        objects.listed_at = Some(started);
        objects.unknown_until = None;
        // A standby follows the holder's deletions for `max_size`, so that both give the same answers.
        let oldest_kept =
            if objects.is_holder { None } else { objects.blocks.oldest().map(|name| name.last) };
        drop(objects);
        for name in gone.into_iter().filter(|name| Some(name.last) < oldest_kept) {
            self.delete_for_room(name).ok();
        }
        Ok(())
    }

    /// Gives the blocks that the bucket no longer has.
    fn note_listing(&self, objects: &mut Objects, listing: Vec<Object>, started: Instant) -> Vec<BlockName> {
        let mut catalog = self.catalog();
        let mut listed = BTreeSet::new();
        objects.others.clear();
        for Object { name, bytes } in listing {
            let Some(name) = BlockName::parse(&name) else {
                objects.others.insert(name);
                continue;
            };
            // An object that was cut short is uploaded again.
            if catalog.get(name).is_some_and(|own| own.place != Place::Bucket && own.bytes > bytes) {
                continue;
            }
            listed.insert(name);
            let block = Block { place: Place::Bucket, ..Block::new(name, bytes) };
            objects.blocks.add(block);
            if !objects.covered.contains_key(&name) {
                catalog.add(block);
            }
        }
        // What was uploaded meanwhile need not be in the listing.
        let known = objects.blocks.streams().flat_map(|(_, blocks)| blocks);
        let gone = known.filter(|block| block.listed_at < started && !listed.contains(&block.name));
        Vec::from_iter(gone.map(|block| block.name)).into_iter().for_each(|name| objects.remove(name));
        let uploaded = catalog.at(Place::Both).chain(catalog.at(Place::Bucket));
        let gone = Vec::from_iter(uploaded.filter(|&name| objects.blocks.get(name).is_none()));
        gone.iter().for_each(|&name| catalog.remove_from(name, Place::Bucket));
        gone
    }
}
