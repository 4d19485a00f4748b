//! The list of a job's blocks, with their sizes. Touches no disk.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use crate::history::layout::{BlockName, Stream};
use crate::history::scan::Damage;
use crate::history::time::{TimeRange, Timestamp};

/// File systems hand out space in these.
pub const PAGE: u64 = 4096;

#[derive(Clone, Copy, Debug)]
pub struct Block {
    pub name: BlockName,
    /// The length of its file.
    pub bytes: u64,
    /// When this process came to know it.
    pub listed_at: Instant,
    pub compaction: Compaction,
    pub place: Place,
    /// Whether this process recorded, compacted or converted it.
    pub is_own: bool,
    /// It is then read from the bucket, and not fetched again.
    pub had_damaged_copy: bool,
    /// Its place in the order in which the catalog got its blocks, from 1.
    pub addition: u64,
}

/// Where a block lies. Without a bucket that is always the disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Disk,
    Both,
    Bucket,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compaction {
    Allowed,
    /// A try has failed.
    NotBefore(Instant),
    /// It is damaged, or merging it with its neighbour would take too much memory.
    Never,
}

impl Compaction {
    pub fn is_due(self, now: Instant) -> bool {
        match self {
            Compaction::Allowed => true,
            Compaction::NotBefore(time) => time <= now,
            Compaction::Never => false,
        }
    }
}

impl Block {
    pub fn new(name: BlockName, bytes: u64) -> Block {
        Block {
            name,
            bytes,
            listed_at: Instant::now(),
            compaction: Compaction::Allowed,
            place: Place::Disk,
            is_own: false,
            had_damaged_copy: false,
            addition: 0,
        }
    }

    pub fn is_only_in_bucket(&self) -> bool {
        self.place == Place::Bucket
    }

    pub fn space(&self) -> u64 {
        self.bytes.next_multiple_of(PAGE)
    }
}

#[derive(Default)]
pub struct Catalog {
    /// Each list is in the order of the names, and none is empty.
    streams: BTreeMap<Stream, Vec<Block>>,
    /// The same for the blocks of format 1. They count and expire, but only their conversion reads them.
    format1: BTreeMap<Stream, Vec<Block>>,
    /// For each [`Place`], its blocks by the time of their last round, and their space.
    by_age: [BTreeSet<(Timestamp, BlockName)>; 3],
    space: [u64; 3],
    /// Without those of format 1.
    by_addition: BTreeMap<u64, BlockName>,
    additions: u64,
    /// Rises when a block is found damaged, or deleted by somebody else.
    pub losses: u64,
    /// For files that are being written.
    pub reserved: u64,
    /// The streams that compaction has not looked at since they got a block.
    pub changed: BTreeSet<Stream>,
    pub damaged: BTreeMap<BlockName, Damage>,
    /// The last round that was deleted for lack of room.
    pub deleted_until: Option<Timestamp>,
}

impl Catalog {
    /// The space in use on disk, and that which is about to be.
    pub fn bytes(&self) -> u64 {
        self.all_bytes() - self.space_at(Place::Bucket)
    }

    /// With the blocks that are only in the bucket.
    pub fn all_bytes(&self) -> u64 {
        self.space.iter().sum::<u64>() + self.reserved
    }

    pub fn space_at(&self, place: Place) -> u64 {
        self.space[place as usize]
    }

    /// By the time of their last round.
    pub fn at(&self, place: Place) -> impl DoubleEndedIterator<Item = BlockName> + ExactSizeIterator {
        self.by_age[place as usize].iter().map(|&(_, name)| name)
    }

    pub fn streams(&self) -> impl Iterator<Item = (Stream, &[Block])> + Clone {
        self.streams.iter().map(|(&stream, blocks)| (stream, &blocks[..]))
    }

    /// In the order of their names.
    pub fn of(&self, stream: Stream) -> &[Block] {
        self.streams.get(&stream).map_or(&[], Vec::as_slice)
    }

    /// How many blocks it has got so far.
    pub fn additions(&self) -> u64 {
        self.additions
    }

    /// How many of them it still has.
    pub fn block_count(&self) -> usize {
        self.by_addition.len()
    }

    /// Those that came after the first `additions`, in that order.
    pub fn added_after(&self, additions: u64) -> impl Iterator<Item = &Block> {
        self.by_addition.range(additions.saturating_add(1)..).filter_map(|(_, &name)| self.get(name))
    }

    /// What the sound blocks of format 1 span.
    pub fn unconverted(&self) -> Option<TimeRange> {
        let names = self.format1.values().flatten().map(|block| block.name);
        let sound = names.filter(|name| !self.damaged.contains_key(name));
        let start = sound.clone().map(|name| name.first).min()?;
        sound.map(|name| name.last).max().map(|end| TimeRange { start, end })
    }

    /// Those that have blocks of either format.
    pub fn all_streams(&self) -> BTreeSet<Stream> {
        self.streams.keys().chain(self.format1.keys()).copied().collect()
    }

    pub fn format1_of(&self, stream: Stream) -> &[Block] {
        self.format1.get(&stream).map_or(&[], Vec::as_slice)
    }

    /// The blocks of format 1 whose conversion is due.
    pub fn to_convert(&self, now: Instant) -> impl Iterator<Item = BlockName> {
        self.format1
            .values()
            .flatten()
            .filter(move |block| block.compaction.is_due(now))
            .map(|block| block.name)
    }

    fn lists_for(&mut self, name: BlockName) -> &mut BTreeMap<Stream, Vec<Block>> {
        if name.is_format1() { &mut self.format1 } else { &mut self.streams }
    }

    pub fn get(&self, name: BlockName) -> Option<&Block> {
        let blocks = if name.is_format1() { self.format1_of(name.stream) } else { self.of(name.stream) };
        Some(&blocks[blocks.binary_search_by_key(&name, |block| block.name).ok()?])
    }

    pub fn get_mut(&mut self, name: BlockName) -> Option<&mut Block> {
        let blocks = self.lists_for(name).get_mut(&name.stream)?;
        let at = blocks.binary_search_by_key(&name, |block| block.name).ok()?;
        Some(&mut blocks[at])
    }

    /// If there is a block of that name, it notes only that it lies in this place too.
    pub fn add(&mut self, block: Block) {
        let block = Block { addition: self.additions + 1, ..block };
        let blocks = self.lists_for(block.name).entry(block.name.stream).or_default();
        match blocks.binary_search_by_key(&block.name, |block| block.name) {
            Ok(at) if blocks[at].place == block.place => {}
            Ok(_) => self.move_to(block.name, Place::Both),
            Err(at) => {
                blocks.insert(at, block);
                self.count(block);
                self.changed.insert(block.name.stream);
                if !block.name.is_format1() {
                    self.additions = block.addition;
                    self.by_addition.insert(block.addition, block.name);
                }
            }
        }
    }

    /// The block stays if it also lies in the other place.
    pub fn remove_from(&mut self, name: BlockName, place: Place) {
        match self.get(name).map(|block| block.place) {
            Some(Place::Both) if place == Place::Disk => self.move_to(name, Place::Bucket),
            Some(Place::Both) => self.move_to(name, Place::Disk),
            Some(only) if only == place => drop(self.remove(name)),
            _ => {}
        }
    }

    /// Its file is not on the disk.
    pub fn note_vanished(&mut self, name: BlockName) {
        self.losses += u64::from(self.get(name).is_some_and(|block| block.place == Place::Disk));
        self.remove_from(name, Place::Disk);
    }

    fn move_to(&mut self, name: BlockName, place: Place) {
        let Some(block) = self.get_mut(name).filter(|block| block.place != place) else { return };
        let before = *block;
        block.place = place;
        self.uncount(before);
        self.count(Block { place, ..before });
    }

    fn count(&mut self, block: Block) {
        self.by_age[block.place as usize].insert((block.name.last, block.name));
        self.space[block.place as usize] += block.space();
    }

    fn uncount(&mut self, block: Block) {
        self.by_age[block.place as usize].remove(&(block.name.last, block.name));
        self.space[block.place as usize] -= block.space();
    }

    pub fn remove(&mut self, name: BlockName) -> Option<Block> {
        let blocks = self.lists_for(name).get_mut(&name.stream)?;
        let block = blocks.remove(blocks.binary_search_by_key(&name, |block| block.name).ok()?);
        if blocks.is_empty() {
            self.lists_for(name).remove(&name.stream);
        }
        self.uncount(block);
        if !name.is_format1() {
            self.by_addition.remove(&block.addition);
        }
        self.damaged.remove(&name);
        Some(block)
    }

    /// The block whose last round is the oldest.
    pub fn oldest(&self) -> Option<BlockName> {
        self.by_age.iter().filter_map(BTreeSet::first).min().map(|&(_, name)| name)
    }

    /// From the first round to the last.
    pub fn range(&self) -> Option<TimeRange> {
        let start =
            self.streams.values().chain(self.format1.values()).map(|blocks| blocks[0].name.first).min()?;
        self.by_age.iter().filter_map(BTreeSet::last).max().map(|&(end, _)| TimeRange { start, end })
    }
}
