//! The list of a job's blocks, with their sizes: what to delete and what to compact. Touches no disk.

use std::collections::btree_map::{BTreeMap, Entry};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Weak};
use std::time::Instant;

use crate::history::files::BlockName;
use crate::history::time::{TimeRange, Timestamp};

/// A block to which rounds may still come. It is closed when the last holder lets go.
pub struct OpenBlock {
    name: BlockName,
    abandoned: AtomicBool,
}

impl OpenBlock {
    pub fn name(&self) -> BlockName {
        self.name
    }

    /// Says that label sets of the block may be lost, so that no later round can build on them.
    pub fn abandon(&self) {
        self.abandoned.store(true, SeqCst);
    }

    pub fn is_abandoned(&self) -> bool {
        self.abandoned.load(SeqCst)
    }
}

pub struct Block {
    /// On disk, or about to be written.
    pub bytes: u64,
    /// The time of its last round.
    pub last: Timestamp,
    /// From when it may be compacted, once it is closed. `None` if that is done or cannot be.
    pub compact_from: Option<Instant>,
    open: Weak<OpenBlock>,
}

impl Block {
    pub fn closed(bytes: u64, last: Timestamp) -> Block {
        Block { bytes, last, compact_from: Some(Instant::now()), open: Weak::new() }
    }

    pub fn abandon(&self) {
        if let Some(open) = self.open.upgrade() {
            open.abandon();
        }
    }
}

#[derive(Default)]
pub struct Blocks {
    by_name: BTreeMap<BlockName, Block>,
    /// The sum of all blocks' bytes. Each round of each named target asks for it.
    bytes: u64,
}

impl Blocks {
    pub fn by_name(&self) -> &BTreeMap<BlockName, Block> {
        &self.by_name
    }

    /// Does nothing if there is a block of that name.
    pub fn add(&mut self, name: BlockName, block: Block) {
        if let Entry::Vacant(entry) = self.by_name.entry(name) {
            self.bytes += entry.insert(block).bytes;
        }
    }

    /// Does nothing if the block has been deleted.
    pub fn update(&mut self, name: BlockName, change: impl FnOnce(&mut Block)) {
        if let Some(block) = self.by_name.get_mut(&name) {
            self.bytes -= block.bytes;
            change(block);
            self.bytes += block.bytes;
        }
    }

    pub fn open(&mut self, name: BlockName) -> Arc<OpenBlock> {
        // A block of this name exists only if the clock has stepped back to the very millisecond.
        let open = Arc::new(OpenBlock { name, abandoned: self.by_name.contains_key(&name).into() });
        self.add(name, Block { open: Arc::downgrade(&open), ..Block::closed(0, name.start) });
        open
    }

    /// False for a block of another list, as after a reload that turned history off and on.
    pub fn has(&self, open: &Arc<OpenBlock>) -> bool {
        self.by_name.get(&open.name).is_some_and(|block| block.open.as_ptr() == Arc::as_ptr(open))
    }

    /// When the block that ends first does so, among those that `may_go`.
    pub fn oldest_end(&self, may_go: impl Fn(BlockName, &Block) -> bool) -> Option<Timestamp> {
        self.by_name.iter().filter(|&(&name, block)| may_go(name, block)).map(|(_, block)| block.last).min()
    }

    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// From the first round on disk to the last.
    pub fn range(&self) -> Option<TimeRange> {
        let written = self.by_name.iter().filter(|(_, block)| block.bytes > 0);
        let start = written.clone().map(|(name, _)| name.start).min()?;
        Some(TimeRange { start, end: written.map(|(_, block)| block.last).max()? })
    }

    /// Takes the block that ends first out of the list, among those that `may_go`.
    pub fn remove_oldest(
        &mut self,
        may_go: impl Fn(BlockName, &Block) -> bool,
    ) -> Option<(BlockName, Block)> {
        let candidates = self.by_name.iter().filter(|&(&name, block)| may_go(name, block));
        let name = *candidates.min_by_key(|(_, block)| block.last)?.0;
        let block = self.by_name.remove(&name)?;
        block.abandon();
        self.bytes -= block.bytes;
        Some((name, block))
    }

    pub fn due_for_compaction(&self, now: Instant) -> Vec<BlockName> {
        let is_due =
            |block: &Block| block.open.strong_count() == 0 && block.compact_from.is_some_and(|at| at <= now);
        self.by_name.iter().filter(|(_, block)| is_due(block)).map(|(&name, _)| name).collect()
    }
}
