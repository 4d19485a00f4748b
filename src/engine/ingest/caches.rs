//! Keeps each target's cache between its scrapes, and lends it to one reader at a time.

use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Mutex};

use foldhash::{HashMap, HashSet};
use typed_index_collections::TiVec;

use super::raw::RawShelf;
use super::samples::StagedSamples;
use super::stager::ReadContext;
use super::target_routes::TargetRoutes;
use super::usage::Allowance;
use crate::engine::output_labels::Marks;
use crate::engine::retention::{Moment, RoundNumber};
use crate::engine::routing::TargetLabels;
use crate::exposition::reader::{Keep, MetricId, RawLabelsId, ReaderCache};
use crate::sync::lock;

/// What makes the next read of a target fast. It can be dropped at any time with no change in any result.
pub struct TargetCache {
    pub reader: ReaderCache,
    pub routes: TargetRoutes,
    /// Empty lists that have room for a scrape like the last one.
    pub spare_samples: TiVec<MetricId, StagedSamples>,
    pub allowance: Allowance,
    pub raw: RawShelf,
    /// The last round in which the target was asked. `None` until that round is committed.
    asked_in: Option<RoundNumber>,
}

impl TargetCache {
    pub fn bytes(&self) -> usize {
        self.reader.bytes() + self.routes.bytes()
    }

    /// Ends a read, whose samples are no longer needed. Of what `keep` says, it keeps what the two tests accept.
    pub fn compact(
        &mut self,
        keep: Keep,
        needs_name: impl Fn(MetricId) -> bool,
        needs_labels: impl Fn(RawLabelsId) -> bool,
    ) {
        let compaction = self.reader.compact(keep, needs_name, needs_labels);
        self.routes.compact(&compaction);
        if compaction.names.is_some() {
            self.spare_samples = TiVec::new();
        }
    }
}

#[derive(Default)]
struct Shelf {
    by_address: HashMap<Arc<str>, Box<TargetCache>>,
    lent: usize,
}

/// The caches of one engine's targets. Clones are the same caches.
#[derive(Clone, Default)]
pub struct Caches(Arc<Mutex<Shelf>>);

impl Caches {
    /// The target's cache, with routes that hold for these rules and labels.
    pub fn lend(&self, address: &str, target: &TargetLabels, context: &ReadContext) -> Loan {
        let known = {
            let mut shelf = lock(&self.0);
            shelf.lent += 1;
            shelf.by_address.remove_entry(address)
        };
        let new_routes = || TargetRoutes::new(context.router.clone(), target.clone());
        let (address, mut cache) = known.unwrap_or_else(|| {
            let cache = TargetCache {
                reader: ReaderCache::default(),
                routes: new_routes(),
                spare_samples: TiVec::new(),
                allowance: Allowance::new(&context.series, &context.options.memory),
                raw: RawShelf::default(),
                asked_in: None,
            };
            (address.into(), Box::new(cache))
        });
        if !Arc::ptr_eq(&cache.routes.router, &context.router) || cache.routes.target != *target {
            cache.routes = new_routes();
        }
        cache.asked_in = None;
        Loan { address, cache: Some(cache), lender: self.clone() }
    }

    /// Drops the caches of the targets that have not been asked for too long.
    pub fn expire(&self, now: Moment) {
        lock(&self.0).by_address.retain(|_, cache| now.remembers(*cache.asked_in.get_or_insert(now.round)));
    }

    /// Drops the caches of all other targets.
    pub fn keep_only(&self, addresses: &HashSet<String>) {
        lock(&self.0).by_address.retain(|address, _| addresses.contains(&**address));
    }

    /// Drops the caches that are not lent out.
    pub fn clear(&self) {
        lock(&self.0).by_address = HashMap::default();
    }

    /// Marks the output labels of every route. False if a cache is lent out, so that some are not known.
    pub fn mark(&self, marks: &mut Marks) -> bool {
        let shelf = lock(&self.0);
        if shelf.lent == 0 {
            marks.extend(shelf.by_address.values().flat_map(|cache| cache.routes.output_labels()));
        }
        shelf.lent == 0
    }
}

/// A cache that goes back to its engine when this is dropped.
pub struct Loan {
    pub address: Arc<str>,
    /// `Some` until the loan is dropped.
    cache: Option<Box<TargetCache>>,
    lender: Caches,
}

impl Deref for Loan {
    type Target = TargetCache;

    #[inline]
    fn deref(&self) -> &TargetCache {
        self.cache.as_ref().expect("a loan has its cache")
    }
}

impl DerefMut for Loan {
    fn deref_mut(&mut self) -> &mut TargetCache {
        self.cache.as_mut().expect("a loan has its cache")
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        let mut shelf = lock(&self.lender.0);
        shelf.lent -= 1;
        // A panic may have left the cache half changed.
        if let Some(cache) = self.cache.take()
            && !std::thread::panicking()
        {
            shelf.by_address.insert(self.address.clone(), cache);
        }
    }
}
