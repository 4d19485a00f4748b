//! Fetches the wanted blocks, a piece at a time, and checks each before the store lists it.

use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use bytes::Bytes;

use super::link::{Attempt, Wanted};
use super::list::INTERVAL;
use super::protocol::{MAX_PEER_RESPONSE_BYTES, Question};
use super::{Follower, Peers};
use crate::history::block::ReadAt;
use crate::history::layout::BlockName;
use crate::history::scan::{BlockFile, OpenBlock, ReadError};
use crate::history::store::Need;
use crate::history::time::Timestamp;

const MAX_SMALL_BYTES: u64 = 64 << 20;
const PIECE_BYTES: u64 = MAX_PEER_RESPONSE_BYTES as u64;
const RETRY: Duration = Duration::from_secs(3);
/// If all blocks fail, as on a full disk, they are not tried at full speed.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(100);
/// A piece of the index, a chunk, and its values.
const VERIFYING_BYTES: usize = 1 << 20;

/// Each has its own thread, so that a new round never waits for a large block.
#[derive(Clone, Copy, PartialEq)]
pub enum Size {
    Small,
    Large,
}

/// A block on the peer's disk.
struct PeersBlock {
    follower: Follower,
    name: BlockName,
}

impl ReadAt for PeersBlock {
    fn read_at(&self, range: Range<u64>) -> io::Result<Bytes> {
        let read =
            self.follower.read(range, |range| Question::ReadBlock { name: self.name.to_string(), range });
        read.map_err(|error| io::Error::other(format!("{error:#}")))?.ok_or(io::ErrorKind::NotFound.into())
    }
}

impl Peers {
    pub(super) fn keep_copying(self: &Arc<Self>, size: Size) {
        while !self.stop.is_cancelled() {
            let state = self.state();
            let now = Instant::now();
            let is_due = |block: &&Wanted| match block.attempt {
                _ if (block.bytes > MAX_SMALL_BYTES) != (size == Size::Large) => false,
                Attempt::Due => true,
                Attempt::Failed { retry, .. } => retry <= now,
                Attempt::Gone(_) => false,
            };
            let reachable = state.links.iter().filter(|(_, link)| !link.is_unreachable());
            let due = reachable.filter_map(|(&key, link)| Some((key, link, link.wanted().find(is_due)?)));
            let Some((key, link, &Wanted { name, bytes, since, .. })) =
                due.max_by_key(|(.., block)| block.name.last)
            else {
                drop(self.has_work.wait_timeout(state, INTERVAL));
                continue;
            };
            let follower = Follower { peers: self.clone(), peer: link.peer.clone(), key };
            drop(state);
            if let Err(error) = follower.copy_if_needed(name, bytes, since) {
                follower.note_failure(name, &error);
            }
        }
    }

    /// Reads all of a block. A damaged copy must never be listed: it would take the place of sound blocks.
    pub(super) fn verify(&self, file: BlockFile) -> Result<()> {
        let block = OpenBlock::new(file, None)?;
        let header = &block.header;
        // A table takes less as it is stored than in memory.
        let largest_table = header.tables.iter().map(|table| table.memory_bytes).max().unwrap_or(0);
        let stored_table = largest_table.min(block.file.length as usize);
        let _memory = self.borrow_memory(VERIFYING_BYTES + header.memory_bytes() + stored_table)?;
        Ok(block.verify()?)
    }
}

impl Follower {
    fn copy_if_needed(&self, name: BlockName, length: u64, since: Instant) -> Result<()> {
        let store = &self.peers.store;
        let _memory = self.peers.borrow_memory(2 * length.min(PIECE_BYTES) as usize)?;
        let need = store.need(name, Timestamp::now());
        let is_missing = match need {
            Need::None => false,
            Need::Possible if name.rounds == 1 => !store.has_rounds(name, &[name.first]),
            Need::Possible => {
                !store.has_rounds(name, &OpenBlock::new(self.file(name, length), None)?.header.times)
            }
            Need::Certain => true,
        };
        if is_missing {
            self.with_link(|link| link.change(name, |block| block.is_missing = true));
            self.copy(name, length)?;
        }
        self.with_link(|link| link.remove(name, since));
        // While the bucket is down, a standby would otherwise fill its disk with single rounds.
        if !is_missing && need == Need::Possible && name.rounds > 1 && store.leaves_compaction_to_holder() {
            self.copy(name, length)?;
        }
        Ok(())
    }

    fn copy(&self, name: BlockName, length: u64) -> Result<()> {
        let original = self.file(name, length);
        let mut pieces = pieces(0..length).map(|piece| original.read(piece));
        // No room is made for a block that the peer no longer has.
        let first = pieces.next().transpose()?;
        let pieces = first.map(Ok).into_iter().chain(pieces);
        self.peers.store.add_copy(&original, pieces, |copy| self.peers.verify(copy))
    }

    fn file(&self, name: BlockName, length: u64) -> BlockFile {
        let bytes = Box::new(PeersBlock { follower: self.clone(), name });
        BlockFile { name, place: format!("its block {name}"), bytes, length, read_size: PIECE_BYTES }
    }

    fn note_failure(&self, name: BlockName, error: &anyhow::Error) {
        let note = |attempt| self.with_link(|link| link.change(name, |block| block.attempt = attempt));
        let is_gone = match error.downcast_ref() {
            Some(ReadError::Gone(_)) => true,
            // If this request fails, the next try makes it again.
            Some(ReadError::Damaged(_)) => {
                matches!(self.ask(Question::CheckBlock { name: name.to_string() }), Ok(None))
            }
            _ => false,
        };
        if is_gone {
            note(Attempt::Gone(Instant::now()));
            return self.peers.hurry();
        }
        note(Attempt::Failed { cause: format!("{error:#}"), retry: Instant::now() + RETRY });
        thread::sleep(PAUSE_AFTER_FAILURE);
    }

    /// Reads a part of one of the peer's files. `None` if it no longer has the file.
    pub(super) fn read(
        &self,
        range: Range<u64>,
        question: impl Fn(Range<u64>) -> Question,
    ) -> Result<Option<Bytes>> {
        let mut all = Vec::new();
        for wanted in pieces(range) {
            let Some(piece) = self.ask(question(wanted.clone()))? else { return Ok(None) };
            ensure!(piece.len() as u64 == wanted.end - wanted.start, "it sent a piece of the wrong length");
            all.extend_from_slice(&piece);
        }
        Ok(Some(all.into()))
    }
}

fn pieces(Range { start, end }: Range<u64>) -> impl Iterator<Item = Range<u64>> {
    (start..end)
        .step_by(PIECE_BYTES as usize)
        .map(move |start| start..end.min(start.saturating_add(PIECE_BYTES)))
}
