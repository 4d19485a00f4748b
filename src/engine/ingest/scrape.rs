//! The two phases of a target's scrape: a reader, and what it has staged.

use std::io::BufRead;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use typed_index_collections::TiVec;

use super::caches::Loan;
use super::raw::{RawCopy, RawScrape, TimeLimit};
use super::route_cache::RouteCache;
use super::samples::StagedSamples;
use super::stager::{ReadContext, Stager, UncachedLabels};
use super::usage::Usage;
use crate::engine::report::Tally;
use crate::engine::routing::OutputMetrics;
use crate::exposition::reader::{
    self, Framing, Interner, Keep, MetricId, MetricName, RawLabelsId, ReadError, ReadLimits, ReadReport,
};
use crate::model::{Labels, MetricType};

/// Reads one body, on any thread. What it learns stays with the engine, even if the read is interrupted.
pub struct TargetReader {
    cache: Loan,
    context: Arc<ReadContext>,
    round: u64,
    time_limit: Option<TimeLimit>,
}

impl TargetReader {
    pub(in crate::engine) fn new(cache: Loan, context: Arc<ReadContext>, round: u64) -> TargetReader {
        TargetReader { cache, context, round, time_limit: None }
    }

    /// Makes the raw copy give way before it would cost the scrape its deadline.
    pub fn with_time_limit(self, time_limit: TimeLimit) -> TargetReader {
        TargetReader { time_limit: Some(time_limit), ..self }
    }

    pub fn read(self, mut input: impl BufRead, framing: Framing) -> Result<StagedScrape, ReadError> {
        self.read_dyn(&mut input, framing)
    }

    fn read_dyn(self, input: &mut dyn BufRead, framing: Framing) -> Result<StagedScrape, ReadError> {
        let TargetReader { cache: mut loan, context, round, time_limit } = self;
        let cache = &mut *loan;
        let options = &context.options;
        let mut samples = std::mem::take(&mut cache.spare_samples);
        let mut tally = Tally::new(context.router.plan.clone());
        let mut stager = Stager {
            context: &context,
            framing,
            routes: &mut cache.routes,
            allowance: &mut cache.allowance,
            samples: &mut samples,
            tally: &mut tally,
            usage: Usage::default(),
            names: 0,
            uncached_labels: UncachedLabels::default(),
            last_stretch: None,
        };
        let limits = ReadLimits {
            body_bytes: options.limits.body_bytes,
            line_bytes: options.limits.line_bytes,
            labels: options.limits.labels,
            fail_on_invalid_line: options.fail_on_invalid_line,
        };
        let mut raw = options.copy_raw.then(|| RawCopy::begin(&mut cache.raw, options, time_limit));
        let mut copy = |lines: &[u8]| raw.iter_mut().for_each(|raw| raw.read_block(lines));
        let outcome = reader::read(input, framing, limits, &mut cache.reader, &mut stager, &mut copy);
        let usage = stager.usage;
        cache.routes.end_read();
        let outcome = outcome.and_then(|report| {
            let confirmed = cache.allowance.confirm(&usage, cache.bytes(), &options.memory);
            confirmed.map(|()| report).map_err(|refusal| ReadError::Refused { line: report.lines, refusal })
        });
        match outcome {
            Ok(report) => {
                let mut scrape = StagedScrape {
                    cache: loan,
                    context,
                    samples,
                    raw: raw.map(|raw| Arc::new(raw.finish())),
                    report,
                    tally,
                    usage,
                    round,
                    committed_at: OnceLock::new(),
                };
                scrape.complete();
                Ok(scrape)
            }
            Err(error) => {
                drop(samples);
                let keep = if error.is_interruption() { Keep::RecentReads } else { Keep::LastWholeRead };
                cache.compact(keep, |_| true, |_| true);
                cache.allowance.release(cache.bytes());
                Err(error)
            }
        }
    }
}

/// A body that was read whole. It changes nothing unless it is committed.
pub struct StagedScrape {
    /// The ids in `samples` are this cache's, so it is compacted only when the scrape is dropped.
    cache: Loan,
    context: Arc<ReadContext>,
    samples: TiVec<MetricId, StagedSamples>,
    raw: Option<Arc<RawScrape>>,
    report: ReadReport,
    /// The samples that the rules dropped.
    pub(in crate::engine) tally: Tally,
    usage: Usage,
    /// The number of the round that read it.
    pub(in crate::engine) round: u64,
    pub(in crate::engine) committed_at: OnceLock<Instant>,
}

/// A label set of one [`StagedScrape`]. All of its metrics share these, and they are dense.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LabelSetId(RawLabelsId);

impl LabelSetId {
    #[inline]
    pub fn index(self) -> usize {
        self.0.index()
    }
}

impl StagedScrape {
    /// Does for each name what can be done only at the end of the body.
    fn complete(&mut self) {
        let cache = &mut *self.cache;
        let interner = cache.reader.interner();
        let mut last_metric = TiVec::new();
        for &id in cache.reader.opened() {
            let samples = &mut self.samples[id];
            let skipped_lines = cache.reader.metric(id).skipped_lines();
            if skipped_lines > 0 {
                Stager::count_dropped_name(&mut self.tally, &cache.routes.metric(id).info, skipped_lines);
            } else if !samples.values().is_empty() {
                cache.routes.complete_outputs(id);
                if samples.may_have_duplicates(interner) {
                    last_metric.resize(interner.count(), None);
                    let routes = &cache.routes.caches[cache.routes.metric(id).cache];
                    self.report.duplicates +=
                        samples.remove_duplicates(id, routes, interner, &mut last_metric) as u64;
                }
            }
        }
    }

    pub fn report(&self) -> ReadReport {
        self.report
    }

    /// `Some` if it was read with [`copy_raw`](crate::engine::Options).
    pub fn raw(&self) -> Option<&Arc<RawScrape>> {
        self.raw.as_ref()
    }

    /// The staged series by name, in the order of the body and without duplicates.
    pub fn metrics(&self) -> impl Iterator<Item = StagedMetric<'_>> {
        let all = self.cache.reader.opened().iter().map(|&id| StagedMetric { scrape: self, id });
        all.filter(|metric| !metric.staged().values().is_empty())
    }

    /// Every id's index is below this.
    pub fn label_set_count(&self) -> usize {
        self.interner().count()
    }

    /// The labels as scraped, without the target's. This parses them, so ask once for each id.
    pub fn labels(&self, set: LabelSetId) -> Labels<'static> {
        self.interner().labels(set.0, &mut Vec::new()).to_static()
    }

    #[inline]
    pub(in crate::engine) fn interner(&self) -> &Interner {
        self.cache.reader.interner()
    }

    pub(in crate::engine) fn address(&self) -> &Arc<str> {
        &self.cache.address
    }

    pub(in crate::engine) fn context(&self) -> &Arc<ReadContext> {
        &self.context
    }

    /// How many samples the rules use.
    pub(in crate::engine) fn used_series(&self) -> usize {
        self.usage.series
    }

    /// Every name of the body, the dropped ones included.
    pub(in crate::engine) fn names(&self) -> impl ExactSizeIterator<Item = &MetricName> {
        self.cache.reader.opened().iter().map(|&id| self.cache.reader.metric(id))
    }

    pub(in crate::engine) fn samples_of(&self, name: &str) -> Option<&StagedSamples> {
        self.samples.get(self.cache.reader.find_metric(name)?)
    }
}

impl Drop for StagedScrape {
    fn drop(&mut self) {
        if std::thread::panicking() {
            return;
        }
        let cache = &mut *self.cache;
        let options = &self.context.options;
        // Near the memory limit, the cache keeps only what was staged.
        let staged = (options.memory.needs_caches_back() && !options.stage_dropped).then(|| {
            let mut labels: TiVec<RawLabelsId, bool> = vec![false; cache.reader.interner().count()].into();
            self.samples.iter().flat_map(StagedSamples::ids).for_each(|id| labels[id] = true);
            labels
        });
        // A few dropped names cost nothing, and are what makes a scrape fast.
        let names: Option<TiVec<MetricId, bool>> = (staged.is_some() && self.samples.len() > 10_000)
            .then(|| self.samples.iter().map(|samples| !samples.values().is_empty()).collect());
        cache.reader.opened().iter().for_each(|&id| self.samples[id].clear());
        cache.spare_samples = std::mem::take(&mut self.samples);
        cache.compact(
            Keep::LastRead,
            |id| names.as_ref().is_none_or(|staged| staged.get(id) == Some(&true)),
            |id| staged.as_ref().is_none_or(|staged| staged[id]),
        );
        match self.committed_at.get() {
            Some(&now) => cache.allowance.settle(&self.usage, cache.bytes(), now),
            None => cache.allowance.release(cache.bytes() + self.usage.staged_bytes),
        }
    }
}

/// The staged series of one name.
#[derive(Clone, Copy)]
pub struct StagedMetric<'a> {
    scrape: &'a StagedScrape,
    id: MetricId,
}

impl<'a> StagedMetric<'a> {
    pub fn name(&self) -> &'a str {
        self.described().name()
    }

    /// The name without the suffix of a histogram's or a summary's part.
    pub fn family(&self) -> &'a str {
        self.described().role().family(self.name())
    }

    pub fn metric_type(&self) -> MetricType {
        self.described().role().kind
    }

    /// Whether any sample came with a timestamp. Always false without `stage_dropped`.
    pub fn has_timestamps(&self) -> bool {
        self.staged().has_timestamps
    }

    #[inline]
    pub fn samples(&self) -> impl ExactSizeIterator<Item = (LabelSetId, f64)> + use<'a> {
        let staged = self.staged();
        let interner = self.scrape.interner();
        let mut ids = staged.ids();
        staged.values().iter().map(move |&value| {
            (LabelSetId(interner.label_set(ids.next().expect("each value has an id"))), value)
        })
    }

    pub(in crate::engine) fn described(&self) -> &'a MetricName {
        self.scrape.cache.reader.metric(self.id)
    }

    #[inline]
    pub(in crate::engine) fn staged(&self) -> &'a StagedSamples {
        &self.scrape.samples[self.id]
    }

    /// Its values weigh some mean, so they are staged even if the rules drop them.
    pub(in crate::engine) fn is_weight(&self) -> bool {
        self.scrape.cache.routes.metric(self.id).info.class.key.is_weight
    }

    /// The routes of its samples, and an output metric for each of their output keys.
    pub(in crate::engine) fn routes(&self) -> (&'a RouteCache, &'a Arc<OutputMetrics>) {
        let routes = &self.scrape.cache.routes;
        (&routes.caches[routes.metric(self.id).cache], &routes.metric(self.id).outputs)
    }
}
