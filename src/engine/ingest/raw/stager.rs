//! The raw copy's work for each sample, and the choice of what to leave out.
//!
//! A metric is left out once it has grown, in this read, by more than half of the memory that is still free. So a
//! metric that is as large as last time always fits, and a flood stops while there is room for the others to
//! grow and for the round to be compressed.

use std::sync::Arc;

use typed_index_collections::TiVec;

use super::cache::{RawSamples, cache_bytes};
use super::names::NameShortage;
use super::omission::Cause;
use crate::engine::ingest::samples::StagedSamples;
use crate::exposition::reader::{Consumer, KnownSample, MetricId, ReaderCache, Refusal};
use crate::memory::{Priority, SpareShare};
use crate::model::{Labels, Role};

/// However much memory there is, one metric may grow by this in one read: about two million new label sets.
const MAX_GROWTH: usize = 256 << 20;
const MAX_GROWTH_IN_A_HURRY: usize = 1 << 20;

/// About what a parsed label takes, apart from its text.
const PARSED_LABEL_BYTES: usize = 96;

/// What the stager carries from one block to the next.
#[derive(Default)]
pub struct Staging {
    /// The sum of all names' `staged_bytes` and `anchor_bytes`.
    pub sample_bytes: usize,
    /// The size of the interner after the last sample.
    pub label_bytes: usize,
    /// `limits.labels`.
    pub max_labels: usize,
    pub is_in_a_hurry: bool,
    /// The names that were left out in the present block.
    pub just_left_out: Vec<MetricId>,
    pub name_shortage: Option<NameShortage>,
}

pub struct RawStager<'a> {
    pub metrics: &'a mut TiVec<MetricId, RawSamples>,
    pub share: &'a mut SpareShare,
    pub staging: &'a mut Staging,
}

impl RawStager<'_> {
    fn free(&self) -> usize {
        self.share.limit().spare_free(Priority::High)
    }

    fn charge(&mut self, cache: &ReaderCache) {
        self.share.resize(cache_bytes(cache) + self.staging.sample_bytes);
    }

    /// Takes samples of one name, for which the cache has grown by `new_bytes`.
    #[inline(always)]
    fn stage(&mut self, samples: &[KnownSample<'_>], new_bytes: usize, cache: &ReaderCache) {
        let id = samples[0].metric;
        let metric = &mut self.metrics[id];
        if metric.left_out.is_some() {
            return;
        }
        samples.iter().for_each(|sample| metric.staged.push(sample.labels, sample.value.number));
        let more_staged = metric.staged.bytes().saturating_sub(metric.staged_bytes);
        if more_staged + new_bytes > 0 {
            metric.staged_bytes += more_staged;
            metric.growth += more_staged + new_bytes;
            self.staging.sample_bytes += more_staged;
            self.check_growth(id, cache);
        }
    }

    #[inline(never)]
    fn check_growth(&mut self, id: MetricId, cache: &ReaderCache) {
        self.charge(cache);
        let growth = self.metrics[id].growth;
        if growth > MAX_GROWTH.min(self.free() / 2) {
            self.leave_out(id, Cause::Memory);
        } else if self.staging.is_in_a_hurry && growth > MAX_GROWTH_IN_A_HURRY {
            self.leave_out(id, Cause::Time);
        }
    }

    fn leave_out(&mut self, id: MetricId, cause: Cause) {
        let metric = &mut self.metrics[id];
        metric.left_out = Some(cause);
        metric.staged = StagedSamples::default();
        self.staging.sample_bytes -= std::mem::take(&mut metric.staged_bytes);
        self.staging.just_left_out.push(id);
    }

    /// Whether a name that is not cached may be, or a header line for it.
    fn admit_new(&mut self, name: &str, cache: &ReaderCache) -> bool {
        self.charge(cache);
        let free = self.free();
        let room = self.share.limit().spare_room();
        if self.staging.name_shortage.is_none() {
            // Compressing a name takes nearly as much again as caching it.
            let name_bytes = cache_bytes(cache) - cache.interner().bytes();
            if free < (room / 3).max(name_bytes / 4 * 3) {
                self.staging.name_shortage = Some(NameShortage::new(Cause::Memory));
            } else if self.staging.is_in_a_hurry {
                self.staging.name_shortage = Some(NameShortage::new(Cause::Time));
            }
        }
        let has_memory = free > room / 16 + name.len();
        self.staging.name_shortage.as_mut().is_none_or(|shortage| shortage.admit(name, has_memory, cache))
    }
}

fn has_family(cache: &ReaderCache, family: &str) -> bool {
    let suffixes = ["", "_total", "_info", "_bucket", "_sum", "_count"];
    suffixes.iter().any(|suffix| cache.find_metric(&format!("{family}{suffix}")).is_some())
}

impl Consumer for RawStager<'_> {
    fn open(&mut self, id: MetricId, _: &ReaderCache) -> Result<bool, Refusal> {
        if id.index() >= self.metrics.len() {
            self.metrics.resize_with(id.index() + 1, RawSamples::default);
        }
        Ok(true)
    }

    fn take(&mut self, samples: &[KnownSample<'_>], cache: &ReaderCache) -> Result<(), Refusal> {
        for of_one_name in samples.chunk_by(|a, b| a.metric == b.metric) {
            self.stage(of_one_name, 0, cache);
        }
        Ok(())
    }

    fn take_parsed(
        &mut self,
        sample: KnownSample<'_>,
        labels: &Labels,
        cache: &ReaderCache,
    ) -> Result<(), Refusal> {
        let interner = cache.interner();
        let new_bytes = interner.bytes() - std::mem::replace(&mut self.staging.label_bytes, interner.bytes());
        if new_bytes > 0 {
            let metric = &mut self.metrics[sample.metric];
            let text: usize = labels.iter().map(|(name, value)| name.len() + value.len()).sum();
            metric.longest_labels = metric.longest_labels.max(text as u32);
            let anchor_bytes = (text + (labels.len() + 1) * PARSED_LABEL_BYTES) as u32;
            self.staging.sample_bytes += anchor_bytes.saturating_sub(metric.anchor_bytes) as usize;
            metric.anchor_bytes = metric.anchor_bytes.max(anchor_bytes);
        }
        self.stage(&[sample], new_bytes, cache);
        Ok(())
    }

    fn admit_name(&mut self, name: &str, _: Role, cache: &ReaderCache) -> Result<Option<Arc<str>>, Refusal> {
        if self.admit_new(name, cache) {
            return Ok(Some(name.into()));
        }
        if let Some(shortage) = &mut self.staging.name_shortage {
            shortage.note_refused(name);
        }
        Ok(None)
    }

    fn admit_labels(
        &mut self,
        id: MetricId,
        labels: &Labels,
        _: f64,
        _: &ReaderCache,
    ) -> Result<bool, Refusal> {
        if self.metrics[id].left_out.is_none() && labels.len() > self.staging.max_labels {
            self.leave_out(id, Cause::Labels);
        }
        Ok(self.metrics[id].left_out.is_none())
    }

    fn admit_header(&mut self, name: &str, cache: &ReaderCache) -> Result<bool, Refusal> {
        Ok(has_family(cache, name) || self.admit_new(name, cache))
    }

    fn skip_invalid(&mut self, _: &str, _: Role) -> bool {
        false
    }
}
