//! Answers the peers' requests, and knows how far each of them has come with copying.

use std::io;
use std::ops::Range;
use std::sync::Mutex;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use foldhash::HashMap;
use tracing::warn;
use xxhash_rust::xxh3::xxh3_64;

use super::Peers;
use super::protocol::{
    Cursor, KnownBucket, Listing, MAX_PEER_RESPONSE_BYTES, Offer, PeerRequest, Position, Question,
};
use crate::history::layout::BlockName;
use crate::history::rule_log::{RuleFileName, RuleFiles};
use crate::history::scan::ReadError;
use crate::memory::SpareShare;
use crate::sync::lock;

/// With the names of the rules, that is half of what a response may have.
const BLOCKS_IN_A_LISTING: usize = 2048;
/// A follower asks twice a second. One that has been silent for this long is not waited for.
const FOLLOWER_SILENCE: Duration = Duration::from_secs(5);

pub(super) struct Source {
    run: u64,
    /// What each follower said last, and when.
    followers: Mutex<HashMap<u64, (Position, Instant)>>,
    /// Held while a block is checked.
    checking: Mutex<()>,
}

impl Source {
    pub fn new() -> Source {
        Source { run: fastrand::u64(..), followers: Mutex::default(), checking: Mutex::default() }
    }
}

/// A response stays charged until it has been sent.
struct Charged {
    bytes: Bytes,
    _share: SpareShare,
}

impl AsRef<[u8]> for Charged {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Peers {
    /// Blocks until each peer that follows this replica has the blocks that it has now, for `patience` at most.
    pub fn finish_copies(&self, patience: Duration) {
        let started = Instant::now();
        let additions = self.store.catalog().additions();
        let has_all = |position: &Position| {
            let is_current = |cursor: Cursor| cursor.run == self.source.run && cursor.additions >= additions;
            position.has_all && position.cursor.is_some_and(is_current)
        };
        let is_awaited =
            |(position, seen): &(Position, Instant)| seen.elapsed() < FOLLOWER_SILENCE && !has_all(position);
        while lock(&self.source.followers).values().any(is_awaited) {
            if started.elapsed() >= patience {
                return warn!(job = self.job, "another replica has not yet copied all of this one's history");
            }
            thread::sleep(Duration::from_millis(20));
        }
    }

    /// `flush` waits for the rounds that are being written.
    pub(in crate::history) fn answer(
        &self,
        request: PeerRequest,
        is_ready: bool,
        flush: impl FnOnce(),
    ) -> Result<Option<Bytes>> {
        match request.question {
            Question::List(position) => {
                self.note_follower(position);
                flush();
                Ok(Some(serde_json::to_vec(&self.listing(position, is_ready)?)?.into()))
            }
            Question::ReadBlock { name, range } => self.read_block(parse_block(&name)?, range),
            Question::ReadRules { name, range } => {
                self.read_rules(RuleFileName::parse(&name).context("that is no file of rules")?, range)
            }
            Question::CheckBlock { name } => Ok(self.is_still_offered(parse_block(&name)?).then(Bytes::new)),
        }
    }

    fn note_follower(&self, position: Position) {
        let mut followers = lock(&self.source.followers);
        followers.retain(|_, (_, seen)| seen.elapsed() < FOLLOWER_SILENCE);
        followers.insert(position.follower, (position, Instant::now()));
    }

    fn listing(&self, position: Position, is_ready: bool) -> Result<Listing> {
        let run = self.source.run;
        self.store.list_once()?;
        let after = position.cursor.filter(|cursor| cursor.run == run).map_or(0, |cursor| cursor.additions);
        // Before the blocks, since a listing of the bucket may add some.
        let bucket = self.store.in_bucket.as_ref().map(|in_bucket| KnownBucket {
            url: in_bucket.bucket.to_string(),
            unknown_until: in_bucket.unknown_until().map(|time| time.0),
        });
        let catalog = self.store.catalog();
        let mut added = catalog.added_after(after).filter(|block| !catalog.damaged.contains_key(&block.name));
        let blocks = Vec::from_iter(added.by_ref().take(BLOCKS_IN_A_LISTING).copied());
        let next = added.next().map(|block| block.addition);
        let cursor = Cursor { run, additions: next.map_or(catalog.additions(), |next| next - 1) };
        let total = catalog.block_count();
        let unconverted = catalog.unconverted().map(|range| [range.start.0, range.end.0]);
        drop(added);
        drop(catalog);

        let rules = RuleFiles::new(&self.store.directory).list()?;
        let rules = Vec::from_iter(rules.iter().map(ToString::to_string));
        let rules_hash = xxh3_64(rules.concat().as_bytes());
        Ok(Listing {
            blocks: blocks
                .iter()
                .map(|block| Offer {
                    name: block.name.to_string(),
                    bytes: block.bytes,
                    is_only_in_bucket: block.is_only_in_bucket(),
                })
                .collect(),
            cursor,
            has_more: next.is_some(),
            total,
            rules: if position.rules_hash == Some(rules_hash) { Vec::new() } else { rules },
            rules_hash,
            is_ready,
            unconverted,
            bucket,
        })
    }

    fn read_block(&self, name: BlockName, range: Range<u64>) -> Result<Option<Bytes>> {
        let file = match self.store.offered_file(name) {
            Err(ReadError::Gone(_)) => return Ok(None),
            file => file?,
        };
        // It may have been cut short since it was offered.
        if range.end > file.length && !self.is_still_offered(name) {
            return Ok(None);
        }
        let share = self.borrow_memory(piece_length(&range, file.length)?)?;
        Ok(Some(Bytes::from_owner(Charged { bytes: file.read(range)?, _share: share })))
    }

    fn read_rules(&self, name: RuleFileName, range: Range<u64>) -> Result<Option<Bytes>> {
        let length = piece_length(&range, name.bytes())?;
        let share = self.borrow_memory(name.bytes() as usize)?;
        let content = match RuleFiles::new(&self.store.directory).read(name) {
            Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::InvalidData) => {
                return Ok(None);
            }
            content => content?,
        };
        let whole = Bytes::from_owner(Charged { bytes: content.into(), _share: share });
        Ok(Some(whole.slice(range.start as usize..).slice(..length)))
    }

    /// Checks the block, unless another is being checked. A peer that is passed over asks again.
    fn is_still_offered(&self, name: BlockName) -> bool {
        if let Ok(_checking) = self.source.checking.try_lock()
            && let Ok(file) = self.store.offered_file(name)
            && let Err(error) = self.verify(file)
            && let Some(ReadError::Damaged(damage)) = error.downcast_ref()
        {
            self.store.note_damage(damage);
        }
        !matches!(self.store.offered_file(name), Err(ReadError::Gone(_)))
    }
}

fn parse_block(name: &str) -> Result<BlockName> {
    BlockName::parse(name).context("that is not the name of a block")
}

fn piece_length(range: &Range<u64>, file_length: u64) -> Result<usize> {
    ensure!(range.start <= range.end && range.end <= file_length, "the file has only {file_length} bytes");
    let length = range.end - range.start;
    ensure!(length <= MAX_PEER_RESPONSE_BYTES as u64, "a piece of {length} bytes is too large");
    Ok(length as usize)
}
