//! Holds one target's scrape to the limits on series, names and memory.

use std::time::Instant;

use crate::exposition::reader::Refusal;
use crate::memory::{MemoryLimit, Quota, Share};

/// About what a stretch of samples with one route costs while it is merged and served.
const OUTPUT_BYTES: usize = 40;
/// A counter's increase, which is held while the scrape is merged.
const INCREASE_BYTES: usize = 8;
/// A new member's baseline, and the total that it may start.
const NEW_MEMBER_BYTES: usize = 64;

/// A target's parts of the job's series and of the process's memory. It keeps them between scrapes, so a target
/// that explodes is refused and the others are not.
pub struct Allowance {
    series: Share,
    memory: Share,
    /// How many counters the last scrape had. The engine holds the memory for their baselines.
    counters: usize,
}

/// What one scrape has come to need so far.
#[derive(Clone, Copy, Default)]
pub struct Usage {
    /// The samples that the rules use.
    pub series: usize,
    /// Those of them that may be counters.
    pub counters: usize,
    /// The stretches of them that share a route.
    pub outputs: usize,
    pub staged_bytes: usize,
    /// What the table of output labels has grown by. After the round, the engine holds that.
    pub new_label_bytes: usize,
    /// What the dropped series for which there was no room would take in the cache.
    pub uncached_bytes: usize,
}

impl Usage {
    /// What the next scrape will need too, if it is like this one.
    fn lasting_bytes(&self) -> usize {
        self.staged_bytes + self.outputs * OUTPUT_BYTES + self.counters * INCREASE_BYTES
    }
}

impl Allowance {
    pub fn new(series: &Quota, memory: &MemoryLimit) -> Allowance {
        Allowance { series: series.share(), memory: memory.share(), counters: 0 }
    }

    /// Says that the engine holds the baselines of so many members, as after a restart or a pause.
    pub fn expect_counters(&mut self, members: usize) {
        self.counters = self.counters.max(members);
    }

    /// Grows the allowance if the scrape has outgrown it. `cache_bytes` is the size of the target's cache.
    #[inline]
    pub fn cover(&mut self, usage: &Usage, cache_bytes: usize, limit: &MemoryLimit) -> Result<(), Refusal> {
        let bytes = self.bytes(usage, cache_bytes);
        if usage.series > self.series.size() {
            self.resize_series(usage.series)?;
        }
        if bytes > self.memory.size() {
            // In steps, since resizing takes a lock that all targets share.
            self.resize_memory(bytes + bytes / 64, limit)?;
        }
        // They need no memory, but each takes the slow path at every scrape, and there may be no end to them.
        if usage.uncached_bytes > limit.bytes() {
            return Err(Refusal(format!("the series that the rules drop are alone over {limit}")));
        }
        Ok(())
    }

    /// For a body that was read whole. A target that grew a while ago is refused here, once others need the room.
    pub fn confirm(&mut self, usage: &Usage, cache_bytes: usize, limit: &MemoryLimit) -> Result<(), Refusal> {
        self.resize_series(usage.series)?;
        self.resize_memory(self.bytes(usage, cache_bytes), limit)
    }

    /// For a scrape that was committed.
    pub fn settle(&mut self, usage: &Usage, cache_bytes: usize, now: Instant) {
        self.counters = usage.counters;
        self.memory.resize(cache_bytes + usage.lasting_bytes());
        self.memory.settle(now);
        self.series.settle(now);
    }

    /// For a scrape that failed: gives back what it took, but keeps room for the target to recover.
    pub fn release(&mut self, cache_bytes: usize) {
        self.series.resize(self.series.usual_size());
        self.memory.resize(self.memory.usual_size().max(cache_bytes));
    }

    fn bytes(&self, usage: &Usage, cache_bytes: usize) -> usize {
        let new_members = usage.counters.saturating_sub(self.counters);
        cache_bytes + usage.lasting_bytes() + usage.new_label_bytes + new_members * NEW_MEMBER_BYTES
    }

    fn resize_series(&mut self, series: usize) -> Result<(), Refusal> {
        self.series.try_resize(series).map_err(|_| {
            let limit = self.series.quota().limit();
            Refusal(format!("the job is over the limit of {limit} tracked series (limits.series), and this target grew most"))
        })
    }

    fn resize_memory(&mut self, bytes: usize, limit: &MemoryLimit) -> Result<(), Refusal> {
        let refusal = |_| Refusal(format!("the process would be over {limit}, and this target grew most"));
        self.memory.try_resize(bytes).map_err(refusal)
    }
}
