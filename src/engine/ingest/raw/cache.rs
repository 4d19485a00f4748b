//! What the raw copy of one target keeps between scrapes, and who has it at the moment.

use std::convert::Infallible;
use std::ops::{Deref, DerefMut};
use std::sync::{Mutex, mpsc};
use std::time::Duration;

use typed_index_collections::TiVec;

use super::omission::Cause;
use crate::engine::ingest::samples::StagedSamples;
use crate::exposition::reader::{Keep, MetricId, RawLabelsId, ReaderCache};
use crate::memory::{Evictable, MemoryLimit, Priority, SpareShare};
use crate::sync::lock;

/// The samples of one name, and what they cost in this read.
#[derive(Default)]
pub struct RawSamples {
    pub staged: StagedSamples,
    /// The most that `staged` has held in this read or the last.
    pub staged_bytes: usize,
    /// What the name has needed beyond that of the last read, its new labels included.
    pub growth: usize,
    /// The reader's parsed copy of one of the name's label sets, which lasts for the read.
    pub anchor_bytes: u32,
    /// About the longest text of a label set that it has had.
    pub longest_labels: u32,
    pub left_out: Option<Cause>,
}

pub struct RawCache {
    pub reader: ReaderCache,
    pub metrics: TiVec<MetricId, RawSamples>,
    pub share: SpareShare,
}

impl RawCache {
    /// For each raw labels, whether a staged sample has them.
    pub fn staged_labels(&self) -> TiVec<RawLabelsId, bool> {
        let mut is_staged: TiVec<RawLabelsId, bool> = vec![false; self.reader.interner().count()].into();
        self.metrics.iter().flat_map(|metric| metric.staged.ids()).for_each(|id| is_staged[id] = true);
        is_staged
    }

    /// Lets go of the samples, and of what the next read is unlikely to need.
    fn tidy(&mut self, keep: Keep) {
        // A metric that was too slow keeps its labels, so that the next read gets further.
        let was_too_large = self.metrics.iter().any(|metric| metric.left_out == Some(Cause::Memory));
        let needed = was_too_large.then(|| self.staged_labels());
        let compaction =
            self.reader.compact(keep, |_| true, |id| needed.as_ref().is_none_or(|needed| needed[id]));
        if let Some(live) = compaction.names {
            let mut live = live.iter();
            self.metrics.retain(|_| live.next() == Some(&true));
            self.metrics.shrink_to_fit();
        }
        for metric in &mut self.metrics {
            let staged_bytes = metric.staged.bytes();
            metric.staged.clear();
            *metric = RawSamples {
                staged: std::mem::take(&mut metric.staged),
                staged_bytes,
                longest_labels: metric.longest_labels,
                ..RawSamples::default()
            };
        }
        let staged_bytes: usize = self.metrics.iter().map(|metric| metric.staged_bytes).sum();
        self.share.resize(cache_bytes(&self.reader) + staged_bytes);
    }
}

/// What a cache takes apart from its samples.
pub fn cache_bytes(reader: &ReaderCache) -> usize {
    reader.bytes() + reader.metric_count() * size_of::<RawSamples>()
}

/// Where a target's cache waits for the next read, unless its memory is needed first.
#[derive(Default)]
pub struct RawShelf {
    place: Option<Evictable<RawCache>>,
    /// Disconnects when the last loan ends. The lock is only there to make it `Sync`.
    returned: Option<Mutex<mpsc::Receiver<Infallible>>>,
}

impl RawShelf {
    /// If the last copy is still being compressed, it waits for up to `patience`, and then starts afresh.
    pub(super) fn lend(&mut self, memory: &MemoryLimit, patience: Duration) -> RawLoan {
        let (lent, returned) = mpsc::channel();
        if let Some(earlier) = self.returned.replace(Mutex::new(returned)) {
            lock(&earlier).recv_timeout(patience).ok();
        }
        let place = self.place.get_or_insert_with(|| memory.evictable(Priority::High)).clone();
        let cache = place.take().unwrap_or_else(|| RawCache {
            reader: ReaderCache::default(),
            metrics: TiVec::new(),
            share: memory.spare_share(Priority::High),
        });
        RawLoan { cache: Some(cache), place, keep: Keep::RecentReads, _lent: lent }
    }
}

/// A cache that goes back to its shelf when this is dropped.
pub struct RawLoan {
    /// `Some` until the loan is dropped.
    cache: Option<RawCache>,
    place: Evictable<RawCache>,
    pub keep: Keep,
    _lent: mpsc::Sender<Infallible>,
}

impl Deref for RawLoan {
    type Target = RawCache;

    #[inline]
    fn deref(&self) -> &RawCache {
        self.cache.as_ref().expect("a loan has its cache")
    }
}

impl DerefMut for RawLoan {
    fn deref_mut(&mut self) -> &mut RawCache {
        self.cache.as_mut().expect("a loan has its cache")
    }
}

impl Drop for RawLoan {
    fn drop(&mut self) {
        let Some(mut cache) = self.cache.take() else { return };
        // A panic may have left the cache half changed.
        if !std::thread::panicking() && !cache.share.must_give_way() {
            cache.reader.end_read();
            cache.tidy(self.keep);
            self.place.put(cache);
        }
    }
}
