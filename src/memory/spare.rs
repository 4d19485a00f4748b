//! The memory that [`Share`](super::Share)s leave free, lent to work that can give way.
//!
//! No share sees what is lent, so none is ever refused because of it. When the shares grow, the borrowers give
//! way: what lies idle is dropped at once, and work in progress asks [`SpareShare::must_give_way`] as it goes.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};

use super::limit::MemoryLimit;
use super::quota::OverQuota;
use crate::sync::lock;

/// Each gives way to those before it, as all do to the shares.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Priority {
    High,
    Low,
    /// What can be read again.
    Cache,
}

/// What is lent. Each method's `room` is the bytes that the shares leave free.
#[derive(Debug, Default)]
pub(super) struct Spare {
    high: AtomicUsize,
    low: AtomicUsize,
    cache: AtomicUsize,
    idle: Mutex<Vec<(Priority, Weak<dyn Evict>)>>,
}

impl Spare {
    fn held_at(&self, priority: Priority) -> &AtomicUsize {
        match priority {
            Priority::High => &self.high,
            Priority::Low => &self.low,
            Priority::Cache => &self.cache,
        }
    }

    /// What is held at this priority or a higher one.
    fn held_from(&self, priority: Priority) -> usize {
        match priority {
            Priority::High => self.high.load(Relaxed),
            Priority::Low => self.high.load(Relaxed) + self.low.load(Relaxed),
            Priority::Cache => self.held_from(Priority::Low) + self.cache.load(Relaxed),
        }
    }

    /// Drops idle holdings until the rest fits.
    pub fn evict_down_to(&self, room: usize) {
        for priority in [Priority::Cache, Priority::Low, Priority::High] {
            if self.held_from(priority) <= room {
                return;
            }
            let idle = lock(&self.idle);
            let holdings = idle.iter().filter(|(own, _)| *own == priority);
            for holding in holdings.filter_map(|(_, holding)| holding.upgrade()) {
                if self.held_from(priority) > room {
                    holding.evict();
                }
            }
        }
    }
}

impl MemoryLimit {
    /// What the shares leave free, whether it is lent or not.
    pub fn spare_room(&self) -> usize {
        self.chargeable().saturating_sub(self.charged())
    }

    /// The bytes that all [`SpareShare`]s hold together. [`charged`](Self::charged) does not count them.
    pub fn spare_held(&self) -> usize {
        self.spare().held_from(Priority::Cache)
    }

    /// What more could be lent at this priority.
    pub fn spare_free(&self, priority: Priority) -> usize {
        self.spare_room().saturating_sub(self.spare().held_from(priority))
    }

    pub fn spare_share(&self, priority: Priority) -> SpareShare {
        SpareShare { limit: self.clone(), priority, size: 0 }
    }

    /// An empty place for a value that holds a [`SpareShare`] of this priority.
    pub fn evictable<T: Send + 'static>(&self, priority: Priority) -> Evictable<T> {
        let place = Arc::new(Mutex::new(None::<T>));
        let mut idle = lock(&self.spare().idle);
        if idle.len() == idle.capacity() {
            idle.retain(|(_, holding)| holding.strong_count() > 0);
            // So that the list is not searched again at the very next one.
            let count = idle.len();
            idle.reserve(count);
        }
        idle.push((priority, Arc::downgrade(&place) as Weak<dyn Evict>));
        Evictable(place)
    }
}

/// One borrower's part of the spare memory. Dropping it gives the part back.
#[derive(Debug)]
pub struct SpareShare {
    limit: MemoryLimit,
    priority: Priority,
    size: usize,
}

impl SpareShare {
    pub fn size(&self) -> usize {
        self.size
    }

    pub fn limit(&self) -> &MemoryLimit {
        &self.limit
    }

    /// Whether more is lent than there is room for. The holder must then free its memory.
    pub fn must_give_way(&self) -> bool {
        self.limit.spare().held_from(self.priority) > self.limit.spare_room()
    }

    pub fn try_resize(&mut self, size: usize) -> Result<(), OverQuota> {
        let others = self.limit.spare().held_from(self.priority) - self.size;
        if others.saturating_add(size) > self.limit.spare_room() {
            return Err(OverQuota);
        }
        self.resize(size);
        Ok(())
    }

    /// Changes the size without asking: for what is freed, or is held already.
    pub fn resize(&mut self, size: usize) {
        let spare = self.limit.spare();
        let before = std::mem::replace(&mut self.size, size);
        if size > before {
            spare.held_at(self.priority).fetch_add(size - before, Relaxed);
            spare.evict_down_to(self.limit.spare_room());
        } else {
            spare.held_at(self.priority).fetch_sub(before - size, Relaxed);
        }
    }
}

impl Drop for SpareShare {
    fn drop(&mut self) {
        self.resize(0);
    }
}

trait Evict: Send + Sync {
    fn evict(&self);
}

impl<T: Send> Evict for Mutex<Option<T>> {
    fn evict(&self) {
        let value = lock(self).take();
        drop(value);
    }
}

/// Keeps a value until its memory is needed, and then drops it on the thread that needs it. So the value must
/// hold no [`Share`](super::Share), and dropping it must not wait. Clones are the same place.
pub struct Evictable<T>(Arc<Mutex<Option<T>>>);

impl<T> Evictable<T> {
    /// An empty place that is spared, for a value that is too small to be worth it.
    pub fn never() -> Evictable<T> {
        Evictable(Arc::new(Mutex::new(None)))
    }

    pub fn put(&self, value: T) {
        let former = lock(&self.0).replace(value);
        drop(former);
    }

    /// `None` if it is empty, or the value was evicted.
    pub fn take(&self) -> Option<T> {
        lock(&self.0).take()
    }
}

impl<T> Clone for Evictable<T> {
    fn clone(&self) -> Evictable<T> {
        Evictable(self.0.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn idle(limit: &MemoryLimit, priority: Priority, size: usize) -> Evictable<SpareShare> {
        let mut share = limit.spare_share(priority);
        share.try_resize(size).unwrap();
        let place = limit.evictable(priority);
        place.put(share);
        place
    }

    #[test]
    fn a_share_gets_all_that_it_would_without_borrowers_and_low_priority_goes_first() {
        let limit = MemoryLimit::new(256 << 20);
        let third = limit.chargeable() / 3;
        let high = idle(&limit, Priority::High, third);
        let low = idle(&limit, Priority::Low, third);
        let mut share = limit.share();
        share.try_resize(2 * third).unwrap();
        assert_eq!((limit.spare_held(), low.take().is_some()), (third, false));
        share.try_resize(limit.chargeable()).unwrap();
        assert_eq!((limit.spare_held(), high.take().is_some()), (0, false));
    }

    #[test]
    fn work_in_progress_is_told_to_give_way_only_to_what_ranks_above_it() {
        let limit = MemoryLimit::new(256 << 20);
        let mut low = limit.spare_share(Priority::Low);
        let mut high = limit.spare_share(Priority::High);
        low.try_resize(limit.chargeable()).unwrap();
        assert_eq!(high.try_resize(limit.chargeable() + 1), Err(OverQuota));
        high.try_resize(1).unwrap();
        assert_eq!([low.must_give_way(), high.must_give_way()], [true, false]);
    }
}
