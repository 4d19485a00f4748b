//! What this replica knows of one peer, and which of that one's blocks it wants. Does no input or output.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytesize::ByteSize;

use super::Peer;
use crate::history::layout::BlockName;
use crate::history::time::{TimeRange, Timestamp};
use crate::memory::SpareShare;

/// A peer that has stopped, or a holder that was killed, is no longer followed after less than this.
const UNREACHABLE_TIME: Duration = Duration::from_secs(30);
/// A B-tree may be half empty.
const BYTES_PER_BLOCK: usize = 2 * size_of::<((Timestamp, BlockName), Wanted)>();

pub struct Link {
    pub peer: Arc<dyn Peer>,
    pub contact: Contact,
    /// The peer takes scrapes.
    pub is_ready: bool,
    /// At some time, nothing was wanted of it.
    pub has_given_its_past: bool,
    pub rules_error: Option<String>,
    /// It has rounds in this range that it cannot give yet.
    pub unconverted: Option<TimeRange>,
    /// When its first listing began.
    first_listed: Option<Instant>,
    /// When it last gave a listing.
    pub last_listed: Option<Timestamp>,
    /// By the time of the last round.
    wanted: BTreeMap<(Timestamp, BlockName), Wanted>,
    share: SpareShare,
}

pub enum Contact {
    NotYet,
    /// When the last listing began, and how many blocks our store had lost by then.
    Listed {
        began: Instant,
        losses: u64,
    },
    Unreachable {
        since: Instant,
        cause: String,
    },
}

/// A block that may have rounds which this replica lacks.
pub struct Wanted {
    pub name: BlockName,
    pub bytes: u64,
    pub since: Instant,
    /// Its name or its header has shown that it does.
    pub is_missing: bool,
    pub attempt: Attempt,
}

pub enum Attempt {
    Due,
    Failed {
        cause: String,
        retry: Instant,
    },
    /// The peer no longer had it at this time. It stays wanted until a later listing has shown what took its place.
    Gone(Instant),
}

impl Link {
    pub fn new(peer: Arc<dyn Peer>, share: SpareShare) -> Link {
        Link {
            peer,
            contact: Contact::NotYet,
            is_ready: false,
            has_given_its_past: false,
            rules_error: None,
            unconverted: None,
            first_listed: None,
            last_listed: None,
            wanted: BTreeMap::new(),
            share,
        }
    }

    pub fn is_unreachable(&self) -> bool {
        matches!(self.contact, Contact::Unreachable { .. })
    }

    /// Whether its peer came after the other's went silent. It then has that one's disk, or the disk is lost.
    pub fn succeeds(&self, other: &Link) -> bool {
        matches!(other.contact, Contact::Unreachable { since, .. } if self.first_listed > Some(since))
    }

    /// The newest first, since the newest rounds are asked for most.
    pub fn wanted(&self) -> impl ExactSizeIterator<Item = &Wanted> {
        self.wanted.values().rev()
    }

    pub fn wanted_in(&self, range: TimeRange) -> impl Iterator<Item = &Wanted> {
        let late_enough = self.wanted().take_while(move |block| block.name.last >= range.start);
        late_enough.filter(move |block| block.name.first <= range.end)
    }

    pub fn add(&mut self, blocks: Vec<Wanted>) {
        self.wanted.extend(blocks.into_iter().map(|block| ((block.name.last, block.name), block)));
        self.share.resize(self.wanted.len() * BYTES_PER_BLOCK);
    }

    pub fn change(&mut self, name: BlockName, change: impl FnOnce(&mut Wanted)) {
        self.wanted.entry((name.last, name)).and_modify(change);
    }

    /// It stays if it has been wanted anew after `since`, as after a loss.
    pub fn remove(&mut self, name: BlockName, since: Instant) {
        if self.wanted.get(&(name.last, name)).is_some_and(|block| block.since == since) {
            self.wanted.remove(&(name.last, name));
        }
        self.has_given_its_past |= self.wanted.is_empty() && matches!(self.contact, Contact::Listed { .. });
    }

    /// For a listing from the beginning, which adds again those that the peer still has.
    pub fn mark_all_gone(&mut self, now: Instant) {
        self.wanted.values_mut().for_each(|block| block.attempt = Attempt::Gone(now));
    }

    pub fn note_listing(&mut self, began: Instant, losses: u64, now: Timestamp) {
        self.first_listed.get_or_insert(began);
        self.last_listed = Some(now);
        self.wanted.retain(|_, block| !matches!(block.attempt, Attempt::Gone(time) if time <= began));
        self.has_given_its_past |= self.wanted.is_empty();
        self.contact = Contact::Listed { began, losses };
    }

    pub fn note_unreachable(&mut self, now: Instant, cause: String) {
        let since = if let Contact::Unreachable { since, .. } = self.contact { since } else { now };
        self.contact = Contact::Unreachable { since, cause };
    }

    pub fn missing_bytes(&self) -> u64 {
        self.wanted().filter(|block| block.is_missing).map(|block| block.bytes).fold(0, u64::saturating_add)
    }

    /// Why the last try of some block failed.
    fn failure(&self) -> Option<&str> {
        self.wanted().find_map(|block| match &block.attempt {
            Attempt::Failed { cause, .. } => Some(cause.as_str()),
            _ => None,
        })
    }

    /// Ends a sentence about copying.
    pub fn progress(&self) -> String {
        match self.failure() {
            Some(cause) => format!("from {}, which fails: {cause}", self.peer),
            None => format!("from {}, with {} to go", self.peer, ByteSize(self.missing_bytes())),
        }
    }

    pub fn error(&self, now: Instant) -> Option<String> {
        let cause = match &self.contact {
            Contact::Unreachable { since, cause } if now > *since + UNREACHABLE_TIME => cause,
            Contact::Unreachable { .. } => return None,
            _ => self.failure().or(self.rules_error.as_deref())?,
        };
        Some(format!("history cannot copy from {}: {cause}", self.peer))
    }
}
