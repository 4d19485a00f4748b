//! A finished raw copy.

use super::cache::{RawCache, RawLoan};
use super::omission::Omission;
use crate::exposition::reader::{MetricId, RawLabelsId};
use crate::model::{Labels, MetricType};

/// The series of one body as they were scraped. It can outlive its round, on any thread.
pub struct RawScrape {
    /// `None` if everything was left out.
    cache: Option<RawLoan>,
    omissions: Vec<Omission>,
}

impl RawScrape {
    pub(super) fn new(cache: Option<RawLoan>, omissions: Vec<Omission>) -> RawScrape {
        RawScrape { cache, omissions }
    }

    pub fn omissions(&self) -> &[Omission] {
        &self.omissions
    }

    /// In the order of the body.
    pub fn metrics(&self) -> impl Iterator<Item = RawMetric<'_>> {
        let all = self.cache.as_deref().into_iter();
        let all = all.flat_map(|cache| cache.reader.opened().iter().map(move |&id| RawMetric { cache, id }));
        all.filter(|metric| metric.series_count() > 0)
    }

    /// The index of every id in its samples is below this.
    pub fn raw_labels_count(&self) -> usize {
        self.cache.as_ref().map_or(0, |cache| cache.reader.interner().count())
    }

    /// Without the target's labels. This parses them, so ask once for each id.
    pub fn labels(&self, id: RawLabelsId) -> Labels<'static> {
        let parsed = |cache: &RawLoan| cache.reader.interner().labels(id, &mut Vec::new()).to_static();
        self.cache.as_ref().map(parsed).unwrap_or_default()
    }

    /// A hash of [`labels`](Self::labels) that is the same in every scrape and every process. It is a look-up.
    #[inline]
    pub fn fingerprint(&self, id: RawLabelsId) -> u64 {
        self.cache.as_ref().map_or(0, |cache| cache.reader.interner().fingerprint(id))
    }
}

/// The series of one name.
#[derive(Clone, Copy)]
pub struct RawMetric<'a> {
    cache: &'a RawCache,
    id: MetricId,
}

impl<'a> RawMetric<'a> {
    pub fn name(&self) -> &'a str {
        self.cache.reader.metric(self.id).name()
    }

    pub fn metric_type(&self) -> MetricType {
        self.cache.reader.metric(self.id).role().kind
    }

    pub fn series_count(&self) -> usize {
        self.cache.metrics[self.id].staged.values().len()
    }

    /// About the most text that one of its label sets has, unless another metric brought that set.
    pub fn longest_labels(&self) -> usize {
        self.cache.metrics[self.id].longest_labels as usize
    }

    /// In the order of the body, with any duplicates.
    #[inline]
    pub fn samples(&self) -> impl Iterator<Item = (RawLabelsId, f64)> + use<'a> {
        let staged = &self.cache.metrics[self.id].staged;
        staged.ids().zip(staged.values().iter().copied())
    }
}
