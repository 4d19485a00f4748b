//! Walks a block's index for the chunks of some names, and holds one piece of it at a time.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashSet;

use super::allowance::{Allowance, Charge};
use super::error::ReadError;
use super::open::{OpenBlock, index_bytes};
use super::rounds::Rounds;
use crate::history::block::{Chunk, TableEntry};

#[derive(Clone, Copy)]
pub struct NameFilter<'a> {
    /// Every name that matches starts with this.
    pub prefix: &'a str,
    pub is_whole_name: bool,
    pub matches: &'a dyn Fn(&str) -> bool,
}

impl NameFilter<'_> {
    pub const ANY: NameFilter<'static> = NameFilter { prefix: "", is_whole_name: false, matches: &|_| true };

    /// Gives each chunk of a block whose name matches.
    pub fn for_each_chunk(
        self,
        block: &OpenBlock,
        allowance: &Allowance,
        mut take: impl FnMut(&Chunk),
    ) -> Result<(), ReadError> {
        let mut index = IndexWalk::new(block, self, allowance)?;
        while let Some(chunk) = index.peek() {
            take(chunk);
            index.advance()?;
        }
        Ok(())
    }
}

pub(super) struct IndexWalk<'a> {
    block: &'a OpenBlock<'a>,
    names: NameFilter<'a>,
    unread: Range<usize>,
    piece: Arc<Vec<Chunk>>,
    /// The position in `piece` of a chunk that matches, or the end of the last piece.
    next: usize,
    allowance: &'a Allowance,
    charge: Charge<'a>,
}

impl<'a> IndexWalk<'a> {
    pub fn new(
        block: &'a OpenBlock<'a>,
        names: NameFilter<'a>,
        allowance: &'a Allowance,
    ) -> Result<IndexWalk<'a>, ReadError> {
        let unread = block.header.index_pieces(names.prefix, names.is_whole_name);
        let charge = allowance.charge();
        let mut walk = IndexWalk { block, names, unread, piece: Arc::default(), next: 0, allowance, charge };
        walk.skip_other_names().map(|()| walk)
    }

    pub fn peek(&self) -> Option<&Chunk> {
        self.piece.get(self.next)
    }

    pub fn advance(&mut self) -> Result<(), ReadError> {
        self.next += 1;
        let name = &self.piece[self.next - 1].metric.name;
        if self.peek().is_some_and(|chunk| chunk.metric.name == *name) {
            return Ok(());
        }
        self.skip_other_names()
    }

    fn skip_other_names(&mut self) -> Result<(), ReadError> {
        loop {
            while let Some(name) = self.peek().map(|chunk| &chunk.metric.name) {
                if (self.names.matches)(name) {
                    return Ok(());
                }
                self.next +=
                    self.piece[self.next..].partition_point(|chunk| chunk.metric.name == *name).max(1);
            }
            let Some(piece) = self.unread.next() else {
                self.piece = Arc::default();
                return self.charge.set(0);
            };
            self.allowance.check()?;
            self.piece = self.block.index_piece(piece)?;
            self.charge.set(index_bytes(&self.piece))?;
            self.next = self.piece.partition_point(|chunk| *chunk.metric.name < *self.names.prefix);
        }
    }
}

/// A label table, and a block that has it.
#[derive(Clone, Copy)]
pub struct UsedTable<'a> {
    pub block: &'a OpenBlock<'a>,
    pub number: usize,
}

impl UsedTable<'_> {
    pub fn entry(&self) -> &TableEntry {
        &self.block.header.tables[self.number]
    }
}

/// The tables that have series of these names. Each comes once, and the smallest first.
pub fn used_tables<'a>(
    rounds: &Rounds<'a>,
    names: NameFilter,
    allowance: &Allowance,
) -> Result<Vec<UsedTable<'a>>, ReadError> {
    let mut tables = Vec::new();
    let mut seen = HashSet::default();
    for input in &rounds.inputs {
        if input.block.header.tables.iter().all(|table| seen.contains(&table.id)) {
            continue;
        }
        names.for_each_chunk(input.block, allowance, |chunk| {
            let used = UsedTable { block: input.block, number: chunk.table as usize };
            if seen.insert(used.entry().id) {
                tables.push(used);
            }
        })?;
    }
    tables.sort_unstable_by_key(|used| (used.entry().sets, used.entry().id));
    Ok(tables)
}
