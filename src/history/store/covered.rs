//! Tells which rounds there are, and which blocks are *covered*: others have all of their rounds.

use foldhash::HashSet;

use super::catalog::Place;
use super::directory::Store;
use crate::history::layout::{BlockName, Stream};
use crate::history::scan::{OpenBlock, ReadError};
use crate::history::time::{TimeRange, Timestamp};

impl Store {
    /// The times of a stream's rounds in a range. They ascend. Those of damaged blocks do not count.
    pub fn rounds(&self, stream: Stream, range: TimeRange) -> Result<Vec<Timestamp>, ReadError> {
        let mut all = Vec::new();
        for name in self.names(stream) {
            if name.range().overlaps(range) && !self.is_damaged(name) {
                all.extend(
                    self.times(name)?.into_iter().filter(|time| (range.start..=range.end).contains(time)),
                );
            }
        }
        all.sort_unstable();
        all.dedup();
        Ok(all)
    }

    pub fn delete_covered(&self, stream: Stream) -> anyhow::Result<()> {
        self.covered(&self.names(stream))?.into_iter().try_for_each(|name| self.delete(name))
    }

    /// `names` are of one stream, and in order.
    ///
    /// A block is covered only by blocks of a lesser rank. So whoever deletes covered blocks, and whichever blocks
    /// they know of, no round is deleted from all. A damaged block covers none, and is covered by any.
    pub fn covered(&self, names: &[BlockName]) -> Result<Vec<BlockName>, ReadError> {
        let mut covered = Vec::new();
        let mut rest = names;
        while let [first, ..] = rest {
            let mut end = first.last;
            let overlaps = |name: &&BlockName| {
                let overlaps = name.first <= end;
                end = end.max(name.last);
                overlaps
            };
            let (overlapping, later) = rest.split_at(rest.iter().take_while(overlaps).count());
            if overlapping.len() > 1 {
                covered.extend(self.covered_among(overlapping.to_vec())?);
            }
            rest = later;
        }
        Ok(covered)
    }

    fn covered_among(&self, mut names: Vec<BlockName>) -> Result<Vec<BlockName>, ReadError> {
        names.sort_by_cached_key(|&name| (self.is_damaged(name), name.rank()));
        let mut covered = Vec::new();
        let mut kept = HashSet::default();
        for name in names {
            let times = self.times(name)?;
            let is_covered = if times.is_empty() {
                // Of a block whose header is damaged, only the name tells what it had.
                let inside = kept.iter().filter(|time| (name.first..=name.last).contains(time));
                [name.first, name.last].iter().all(|time| kept.contains(time))
                    && inside.count() >= name.rounds as usize
            } else {
                times.iter().all(|time| kept.contains(time))
            };
            if is_covered {
                covered.push(name);
            } else if !self.is_damaged(name) {
                kept.extend(times);
            }
        }
        Ok(covered)
    }

    /// Empty if the block has gone, or its header is damaged.
    fn times(&self, name: BlockName) -> Result<Vec<Timestamp>, ReadError> {
        let is_on_disk = self.catalog().get(name).is_some_and(|block| block.place != Place::Bucket);
        // That saves a request.
        if name.rounds == 1 && !is_on_disk && self.object(name).is_ok() {
            return Ok(vec![name.first]);
        }
        let file = match self.file(name) {
            Err(ReadError::Gone(_)) => self.object(name),
            file => file,
        };
        match file.and_then(|file| OpenBlock::new(file, Some(&self.cache))) {
            Ok(block) => Ok(block.header.times.clone()),
            Err(ReadError::Gone(_)) => Ok(Vec::new()),
            Err(ReadError::Damaged(damage)) => {
                self.note_damage(&damage);
                Ok(Vec::new())
            }
            Err(error) => Err(error),
        }
    }

    /// In order.
    pub fn names(&self, stream: Stream) -> Vec<BlockName> {
        self.catalog().of(stream).iter().map(|block| block.name).collect()
    }

    fn is_damaged(&self, name: BlockName) -> bool {
        self.catalog().damaged.contains_key(&name)
    }
}
