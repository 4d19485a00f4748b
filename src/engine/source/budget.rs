//! One source's share of the limit on tracked series.
//!
//! A source keeps its share between scrapes, so a target that explodes is refused and the others are not.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

#[derive(Default)]
pub struct Budget {
    /// The sum of all shares.
    shared: Arc<AtomicUsize>,
    share: usize,
    /// Never more than `share`.
    used: usize,
}

impl Budget {
    pub fn join(&mut self, shared: &Arc<AtomicUsize>) {
        if !Arc::ptr_eq(&self.shared, shared) {
            *self = Budget { shared: shared.clone(), share: 0, used: 0 };
        }
    }

    pub fn share(&self) -> usize {
        self.share
    }

    /// Starts a read's count at the members that are remembered but were away last time.
    pub fn restart(&mut self, absent: usize) {
        self.used = absent.min(self.share);
    }

    /// Counts one more series, unless that would pass `limit`.
    #[inline]
    pub fn take(&mut self, limit: usize) -> bool {
        let fits = self.used < self.share || self.grow(limit);
        self.used += usize::from(fits);
        fits
    }

    /// Steps shrink near the limit, so that one source's slack does not get another refused.
    #[cold]
    fn grow(&mut self, limit: usize) -> bool {
        let step = |total: usize| (limit.saturating_sub(total) / 256).clamp(1, 4096);
        let grown =
            self.shared.fetch_update(Relaxed, Relaxed, |total| (total < limit).then(|| total + step(total)));
        grown.map(|total| self.share += step(total)).is_ok()
    }

    /// Makes the share exactly what the source holds.
    pub fn settle(&mut self, tracked: usize) {
        self.shared.fetch_add(tracked.wrapping_sub(self.share), Relaxed);
        (self.share, self.used) = (tracked, tracked);
    }
}

impl Drop for Budget {
    fn drop(&mut self) {
        self.settle(0);
    }
}
