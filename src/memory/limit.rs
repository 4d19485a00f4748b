//! `memory_limit`, and how much of it may be handed out.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bytesize::ByteSize;

use super::quota::{Quota, Share};
use super::spare::Spare;

/// What the process needs before it holds any data: code, stacks and the runtime.
const UNCHARGED: usize = 24 << 20;
/// More than any machine has, and small enough that no sum overflows.
const UNLIMITED: usize = usize::MAX / 4;

/// The limit on the process's memory. Clones are the same limit. The default is no limit.
///
/// It displays as the end of an error: `the memory limit of 256.0 MiB (memory_limit)`.
#[derive(Clone, Debug)]
pub struct MemoryLimit {
    bytes: Arc<AtomicUsize>,
    quota: Quota,
}

impl PartialEq for MemoryLimit {
    fn eq(&self, other: &MemoryLimit) -> bool {
        self.quota == other.quota
    }
}

impl Eq for MemoryLimit {}

impl Default for MemoryLimit {
    fn default() -> MemoryLimit {
        MemoryLimit::new(UNLIMITED)
    }
}

impl MemoryLimit {
    pub fn new(bytes: usize) -> MemoryLimit {
        let limit = MemoryLimit { bytes: Arc::default(), quota: Quota::new(0, 0) };
        limit.resize(bytes);
        limit
    }

    /// Changes the limit for all clones.
    pub fn resize(&self, bytes: usize) {
        // The rest is room for the allocator's waste, and for tables that are held twice while they grow.
        let usable = bytes.saturating_sub(UNCHARGED).max(bytes / 2);
        self.quota.set_limit(usable / 8 * 6, usable / 8 * 7);
        self.bytes.store(bytes, Relaxed);
    }

    /// False for the default, which stands where the system does not say how much memory there is.
    pub fn is_set(&self) -> bool {
        self.bytes() < UNLIMITED
    }

    pub fn bytes(&self) -> usize {
        self.bytes.load(Relaxed)
    }

    /// What all shares may hold together. Above it, the one that grew most is refused.
    pub fn chargeable(&self) -> usize {
        self.quota.limit()
    }

    /// The bytes that all shares and reservations hold together.
    pub fn charged(&self) -> usize {
        self.quota.total()
    }

    pub(super) fn spare(&self) -> &Spare {
        self.quota.spare()
    }

    /// The part of that which is in [`Reservation`](super::Reservation)s.
    pub fn reserved(&self) -> usize {
        self.quota.reserved()
    }

    pub(super) fn quota(&self) -> &Quota {
        &self.quota
    }

    /// A new share of 0 bytes.
    pub fn share(&self) -> Share {
        self.quota.share()
    }

    /// See [`Quota::yielding_share`]. It does not make memory tight.
    pub fn yielding_share(&self) -> Share {
        self.quota.yielding_share()
    }

    /// From here on, nothing is cached that a scrape can do without.
    pub fn is_tight_for_caches(&self) -> bool {
        self.quota.needed() > self.quota.limit() / 2 || self.quota.has_refused_lately()
    }

    /// From here on, what is cached already is dropped if a scrape can do without it.
    pub fn needs_caches_back(&self) -> bool {
        self.quota.needed() > self.quota.limit() / 8 * 5 || self.quota.has_refused_lately()
    }

    /// From here on, clients that have stopped reading are disconnected. Scrapes are refused only later.
    pub fn is_tight_for_clients(&self) -> bool {
        self.quota.needed() > self.quota.limit() / 4 * 3
    }
}

impl fmt::Display for MemoryLimit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the memory limit of {} (memory_limit)", ByteSize(self.bytes() as u64))
    }
}
