//! What the store can give to another replica, and what it needs of that one's blocks.

use std::io::{self, Write};
use std::sync::Arc;

use anyhow::Result;
use bytes::Bytes;

use super::catalog::Place;
use super::directory::Store;
use super::file;
use crate::history::layout::BlockName;
use crate::history::scan::{BlockFile, ReadError};
use crate::history::time::Timestamp;

/// Whether a block has rounds that the store lacks, as far as names can tell.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Need {
    None,
    /// Its header decides.
    Possible,
    Certain,
}

impl Store {
    /// It touches no disk.
    pub fn need(&self, name: BlockName, now: Timestamp) -> Need {
        if self.is_expired(name, now) {
            return Need::None;
        }
        let catalog = self.catalog();
        let own = catalog.of(name.stream).iter().map(|block| block.name);
        let own = own.filter(|own| own.range().overlaps(name.range()) && !catalog.damaged.contains_key(own));
        let spans = |time| own.clone().any(|own| (own.first..=own.last).contains(&time));
        let most_rounds: u64 = own.clone().map(|own| u64::from(own.rounds)).sum();
        if own.clone().any(|own| own.has_same_rounds(name)) {
            Need::None
        } else if spans(name.first) && spans(name.last) && most_rounds >= name.rounds.into() {
            Need::Possible
        } else {
            Need::Certain
        }
    }

    /// Whether sound blocks have all of `times`, which are those of the block `name`. If that cannot be told, they do not.
    pub fn has_rounds(&self, name: BlockName, times: &[Timestamp]) -> bool {
        let has_all = |own: Vec<Timestamp>| times.iter().all(|time| own.binary_search(time).is_ok());
        // Compaction may replace the blocks while they are looked at.
        (0..2).any(|_| self.rounds(name.stream, name.range()).is_ok_and(has_all))
    }

    /// A block that is damaged, or not listed, counts as gone.
    pub fn offered_file(&self, name: BlockName) -> Result<BlockFile, ReadError> {
        let catalog = self.catalog();
        let is_offered = catalog.get(name).is_some() && !catalog.damaged.contains_key(&name);
        drop(catalog);
        if is_offered { self.file(name) } else { Err(ReadError::Gone(name)) }
    }

    /// Writes another replica's block, and lists it if `verify` passes it.
    pub fn add_copy(
        &self,
        original: &BlockFile,
        pieces: impl Iterator<Item = Result<Bytes, ReadError>>,
        verify: impl FnOnce(BlockFile) -> Result<()>,
    ) -> Result<()> {
        let &BlockFile { name, length, .. } = original;
        self.write(name, length, |out| {
            for piece in pieces {
                out.write_all(&piece?)?;
            }
            out.flush()?;
            let written = Arc::new(out.get_ref().try_clone()?.into());
            verify(file::part_of(written, 0..length, name, original.place.clone()))
        })?;
        // A query may be waiting to read the copy in place of a damaged block.
        let has_damage = self.catalog().damaged.keys().any(|damaged| damaged.stream == name.stream);
        if has_damage { self.delete_covered(name.stream) } else { Ok(()) }
    }

    /// Finds all blocks whose files somebody has deleted.
    pub fn forget_vanished(&self) -> io::Result<()> {
        let names = Vec::from_iter(self.catalog().at(Place::Disk).filter(|name| !name.is_format1()));
        for name in names {
            if let Err(ReadError::Io(error)) = self.file(name) {
                return Err(error);
            }
        }
        Ok(())
    }
}
