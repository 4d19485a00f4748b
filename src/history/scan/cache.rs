//! Keeps the headers, indexes and label tables that queries have read, until their memory is needed.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use crate::history::block::TableId;
use crate::history::layout::BlockName;
use crate::memory::{Evictable, MemoryLimit, Priority, SpareShare};
use crate::sync::lock;

/// A job's cache takes an eighth of `memory_limit`, and this much at most.
const MAX_BYTES: usize = 128 << 20;
/// An entry's place in a node that may be half empty.
const BYTES_PER_ENTRY: usize = 256;

/// What a key stands for never changes, so no entry is ever out of date.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Key {
    /// With the length of the file, so that one that was cut short is found to be damaged.
    Header(BlockName, u64),
    IndexPiece(BlockName, usize),
    Table(TableId),
    /// By a hash of the tables and the matchers.
    Union(u128),
    /// A union's label sets as the store would have them, by a hash of the store's labels.
    StoredLabels(u128, u64),
}

pub struct Cache {
    entries: Mutex<Evictable<Entries>>,
    memory: MemoryLimit,
}

struct Entries {
    by_key: BTreeMap<Key, Entry>,
    /// Counts each use of an entry.
    uses: u64,
    share: SpareShare,
}

struct Entry {
    value: Arc<dyn Any + Send + Sync>,
    bytes: usize,
    last_use: u64,
}

impl Cache {
    pub fn new(memory: &MemoryLimit) -> Cache {
        Cache { entries: memory.evictable(Priority::Cache).into(), memory: memory.clone() }
    }

    pub fn get<T: Send + Sync + 'static>(&self, key: Key) -> Option<Arc<T>> {
        self.with_entries(|entries| {
            entries.uses += 1;
            let entry = entries.by_key.get_mut(&key)?;
            entry.last_use = entries.uses;
            entry.value.clone().downcast().ok()
        })
    }

    /// It replaces an entry with the same key, so it also tells the cache that a value has grown.
    pub fn put<T: Send + Sync + 'static>(&self, key: Key, value: &Arc<T>, bytes: usize) {
        let bytes = bytes + BYTES_PER_ENTRY;
        self.with_entries(|entries| {
            let former = entries.by_key.remove(&key).map_or(0, |entry| entry.bytes);
            entries.share.resize(entries.share.size() - former);
            let free = self.memory.spare_free(Priority::Cache);
            let room = MAX_BYTES.min(self.memory.bytes() / 8).min(entries.share.size() + free);
            if bytes > room {
                return;
            }
            if entries.share.size() + bytes > room {
                entries.shrink_to((room - bytes).min(room / 4 * 3));
            }
            entries.uses += 1;
            entries.by_key.insert(key, Entry { value: value.clone(), bytes, last_use: entries.uses });
            entries.share.resize(entries.share.size() + bytes);
        });
    }

    /// For a block that has been deleted. Other blocks may have its tables, so those stay.
    pub fn forget(&self, block: BlockName) {
        self.with_entries(|entries| {
            for keys in [
                Key::Header(block, 0)..=Key::Header(block, u64::MAX),
                Key::IndexPiece(block, 0)..=Key::IndexPiece(block, usize::MAX),
            ] {
                let bytes: usize =
                    entries.by_key.extract_if(keys, |_, _| true).map(|(_, entry)| entry.bytes).sum();
                entries.share.resize(entries.share.size() - bytes);
            }
        });
    }

    fn with_entries<T>(&self, work: impl FnOnce(&mut Entries) -> T) -> T {
        let place = lock(&self.entries);
        let mut entries = place.take().unwrap_or_else(|| Entries {
            by_key: BTreeMap::new(),
            uses: 0,
            share: self.memory.spare_share(Priority::Cache),
        });
        let outcome = work(&mut entries);
        // They could not be evicted while they were in use.
        if !entries.share.must_give_way() {
            place.put(entries);
        }
        outcome
    }
}

impl Entries {
    /// Drops what has not been used for the longest time.
    fn shrink_to(&mut self, bytes: usize) {
        let mut by_use = Vec::from_iter(self.by_key.iter().map(|(&key, entry)| (entry.last_use, key)));
        by_use.sort_unstable_by_key(|&(last_use, _)| last_use);
        let mut held = self.share.size();
        for (_, key) in by_use {
            if held <= bytes {
                break;
            }
            held -= self.by_key.remove(&key).map_or(0, |entry| entry.bytes);
        }
        self.share.resize(held);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_was_used_least_recently_goes_first_and_all_goes_when_a_query_needs_the_memory() {
        let memory = MemoryLimit::new(256 << 20);
        let cache = Cache::new(&memory);
        let has = |number| cache.get::<u128>(Key::Union(number)).is_some();
        for number in 0..4 {
            cache.put(Key::Union(number), &Arc::new(number), 10 << 20);
            assert!(has(0));
        }
        assert_eq!([0, 1, 2, 3].map(has), [true, false, true, true]);
        let mut query = memory.spare_share(Priority::Low);
        query.try_resize(memory.chargeable()).unwrap();
        assert_eq!((has(3), memory.spare_held()), (false, memory.chargeable()));
    }
}
