//! The work for each sample: finds its route, and stages its value or counts it as dropped.

use std::sync::{Arc, Mutex};

use typed_index_collections::TiVec;

use super::route_cache::{KnownSteps, RouteId};
use super::samples::StagedSamples;
use super::target_routes::TargetRoutes;
use super::usage::{Allowance, Usage};
use crate::engine::options::Options;
use crate::engine::output_labels::LabelTable;
use crate::engine::paged_map::Cursor;
use crate::engine::report::Tally;
use crate::engine::routing::{NameInfo, Router, UnknownJob};
use crate::exposition::reader::{Consumer, Framing, Interner, KnownSample, MetricId, ReaderCache, Refusal};
use crate::memory::Quota;
use crate::model::{Labels, Role};
use crate::rules::{Budget, Merge, merge_by_type};

/// Names that the rules drop count against no limit, so they are cached only while the target has fewer than this.
const MAX_CACHED_NAMES: usize = 100_000;
/// A dropped counter's TYPE decides how other targets' series of that name merge. So while a target has fewer names
/// than this, it is cached even if memory is tight.
const FEW_NAMES: usize = 1000;
/// About what caching a dropped name costs.
const DROPPED_NAME_BYTES: usize = 1200;

/// What all reads share for as long as the rules and the options stay the same.
pub struct ReadContext {
    pub router: Arc<Router>,
    pub options: Options,
    /// `limits.series`.
    pub series: Quota,
    pub labels: Arc<Mutex<LabelTable>>,
}

impl ReadContext {
    pub fn budget(&self) -> Option<Budget> {
        self.options.budget.or(self.router.plan.budget)
    }
}

pub struct Stager<'a> {
    pub context: &'a ReadContext,
    pub framing: Framing,
    pub routes: &'a mut TargetRoutes,
    pub allowance: &'a mut Allowance,
    pub samples: &'a mut TiVec<MetricId, StagedSamples>,
    /// Counts the samples that are dropped. Those that are used are counted when they are merged.
    pub tally: &'a mut Tally,
    pub usage: Usage,
    /// How many of the names so far are not dropped.
    pub names: usize,
    pub uncached_labels: UncachedLabels,
    /// The name and the route of the last sample that the rules use.
    pub last_stretch: Option<(MetricId, RouteId)>,
}

/// What the dropped label sets for which there was no room would take in the cache. Many names repeat the same
/// label sets, so only the name that has most counts.
#[derive(Default)]
pub struct UncachedLabels {
    by_name: TiVec<MetricId, usize>,
    most: usize,
}

impl UncachedLabels {
    /// Gives the bytes by which the total has grown.
    fn add(&mut self, metric: MetricId, bytes: usize) -> usize {
        if metric.index() >= self.by_name.len() {
            self.by_name.resize(metric.index() + 1, 0);
        }
        self.by_name[metric] += bytes;
        let growth = self.by_name[metric].saturating_sub(self.most);
        self.most += growth;
        growth
    }
}

fn unknown_job(error: UnknownJob) -> Refusal {
    Refusal(error.to_string())
}

impl Stager<'_> {
    /// Takes samples of one name. `parsed` has the labels if there is only one sample.
    #[inline(always)]
    fn take_metric(
        &mut self,
        mut samples: &[KnownSample<'_>],
        parsed: Option<&Labels>,
        interner: &Interner,
    ) -> Result<(), Refusal> {
        let id = samples[0].metric;
        let cache_id = self.routes.metric(id).cache;
        let mut cursor = self.routes.metric(id).cursor;
        let staged_before = self.samples[id].bytes();
        let series_before = self.usage.series;
        while let [first, others @ ..] = samples {
            let route = match self.routes.caches[cache_id].find(first.labels, &mut cursor) {
                Some(route) => route,
                None => self.add_route(first, parsed, interner)?,
            };
            let cache = &self.routes.caches[cache_id];
            let alike = others
                .iter()
                .take_while(|other| cache.find(other.labels, &mut cursor) == Some(route))
                .count();
            let (stretch, steps);
            ((stretch, samples), steps) = (samples.split_at(1 + alike), cache.steps(route));
            if steps.is_used {
                self.usage.series += stretch.len();
                // In a first scrape the samples come one by one, but they are merged as one stretch all the same.
                let is_new_stretch = self.last_stretch.replace((id, route)) != Some((id, route));
                self.usage.outputs += usize::from(is_new_stretch);
            } else {
                count_dropped(self.tally, self.routes, steps, stretch);
            }
            if steps.is_used || self.context.options.stage_dropped {
                stage(&mut self.samples[id], stretch, steps, &self.context.options, self.framing);
            }
        }
        let metric = self.routes.metric_mut(id);
        metric.cursor = cursor;
        self.usage.staged_bytes += self.samples[id].bytes() - staged_before;
        self.usage.counters += if metric.may_be_counter { self.usage.series - series_before } else { 0 };
        Ok(())
    }

    /// For a body in no order: waits for the routes of all samples at once, rather than for one after another.
    #[inline(never)]
    fn prefetch_routes(&self, samples: &[KnownSample<'_>]) {
        let cache = |sample: &KnownSample| &self.routes.caches[self.routes.metric(sample.metric).cache];
        let routes: Vec<_> =
            samples.iter().map(|sample| cache(sample).find(sample.labels, &mut Cursor::default())).collect();
        let used = samples
            .iter()
            .zip(routes)
            .map(|(sample, route)| route.map_or(0, |route| usize::from(cache(sample).steps(route).is_used)));
        std::hint::black_box(used.sum::<usize>());
    }

    #[inline(never)]
    fn add_route(
        &mut self,
        sample: &KnownSample,
        parsed: Option<&Labels>,
        interner: &Interner,
    ) -> Result<RouteId, Refusal> {
        let labels = &self.context.labels;
        let (route, added) = self
            .routes
            .add_route(sample.metric, sample.labels, parsed, interner, labels)
            .map_err(unknown_job)?;
        self.usage.new_label_bytes += added;
        Ok(route)
    }

    #[inline]
    fn check_usage(&mut self, cache: &ReaderCache) -> Result<(), Refusal> {
        self.allowance.cover(&self.usage, cache.bytes() + self.routes.bytes(), &self.context.options.memory)
    }

    /// Whether to cache what the rules drop.
    fn has_room(&self) -> bool {
        self.context.options.stage_dropped || !self.context.options.memory.is_tight_for_caches()
    }

    /// Counts lines of a name that the rules drop whole. False for any other name.
    pub fn count_dropped_name(tally: &mut Tally, info: &NameInfo, lines: u64) -> bool {
        if let Some(rules) = &info.dropped_by {
            tally.count_dropped_name(rules, &info.name, lines);
        }
        info.dropped_by.is_some()
    }

    fn too_many_names(&self) -> Refusal {
        let limit = self.context.options.limits.names;
        Refusal(format!("the body is over the limit of {limit} metric names (limits.metric_names)"))
    }
}

#[inline(always)]
fn stage(
    staged: &mut StagedSamples,
    samples: &[KnownSample],
    steps: &KnownSteps,
    options: &Options,
    framing: Framing,
) {
    samples.iter().for_each(|sample| staged.push(sample.labels, sample.value.number));
    if options.stage_dropped {
        staged.has_timestamps |= samples.iter().any(|sample| sample.value.timestamp.is_some());
    }
    if steps.may_serve {
        let to_milliseconds = if framing == Framing::OpenMetrics { 1000.0 } else { 1.0 };
        for KnownSample { value, .. } in samples {
            let timestamp = if options.keep_timestamps { value.timestamp } else { None };
            staged.push_raw_value(value, timestamp.map(|time| time * to_milliseconds));
        }
    }
}

#[inline(always)]
fn count_dropped(tally: &mut Tally, routes: &TargetRoutes, steps: &KnownSteps, samples: &[KnownSample]) {
    let name = &routes.metric(samples[0].metric).info.name;
    for alike in samples.chunks(if steps.tests_values() { 1 } else { samples.len() }) {
        steps.apply(&routes.router.plan, alike[0].value.number, |applied| {
            tally.count_in(applied.writer, applied.decides, name, alike.len() as u64);
        });
    }
}

impl Consumer for Stager<'_> {
    fn open(&mut self, id: MetricId, cache: &ReaderCache) -> Result<bool, Refusal> {
        if id.index() >= self.samples.len() {
            self.samples.resize_with(id.index() + 1, StagedSamples::default);
        }
        let is_dropped = self.routes.open(id, cache.metric(id)).is_dropped;
        self.names += usize::from(!is_dropped);
        if self.names > self.context.options.limits.names {
            return Err(self.too_many_names());
        }
        self.check_usage(cache)?;
        Ok(!is_dropped || self.context.options.stage_dropped)
    }

    fn take(&mut self, samples: &[KnownSample<'_>], cache: &ReaderCache) -> Result<(), Refusal> {
        let is_unrelated =
            |pair: &[KnownSample]| pair[0].metric != pair[1].metric && pair[0].labels != pair[1].labels;
        if samples.len() > 16 && samples.windows(2).take(4).all(is_unrelated) {
            self.prefetch_routes(samples);
        }
        for of_one_name in samples.chunk_by(|a, b| a.metric == b.metric) {
            self.take_metric(of_one_name, None, cache.interner())?;
        }
        self.check_usage(cache)
    }

    fn take_parsed(
        &mut self,
        sample: KnownSample<'_>,
        labels: &Labels,
        cache: &ReaderCache,
    ) -> Result<(), Refusal> {
        self.take_metric(&[sample], Some(labels), cache.interner())?;
        self.check_usage(cache)
    }

    fn admit_name(
        &mut self,
        name: &str,
        role: Role,
        cache: &ReaderCache,
    ) -> Result<Option<Arc<str>>, Refusal> {
        let info = self.context.router.name_info(name, role);
        let has_room = self.context.options.stage_dropped
            || (merge_by_type(name, role, false) == Some(Merge::Counter) && cache.metric_count() < FEW_NAMES)
            || (cache.metric_count() < MAX_CACHED_NAMES && self.has_room());
        if has_room || !Stager::count_dropped_name(self.tally, &info, 1) {
            return Ok(Some(info.name.clone()));
        }
        self.usage.uncached_bytes += name.len() + DROPPED_NAME_BYTES;
        self.check_usage(cache).map(|()| None)
    }

    fn admit_labels(
        &mut self,
        metric: MetricId,
        labels: &Labels,
        value: f64,
        cache: &ReaderCache,
    ) -> Result<bool, Refusal> {
        if self.has_room() {
            return Ok(true);
        }
        let route = self.routes.evaluate(metric, labels, &self.context.labels).map_err(unknown_job)?;
        self.usage.new_label_bytes += route.new_label_bytes;
        let info = &self.routes.metric(metric).info;
        if info.class.key.is_weight || route.steps.output_keys().next().is_some() {
            return Ok(true);
        }
        route.steps.apply(&self.context.router.plan, value, |applied| {
            self.tally.count_in(applied.writer, applied.decides, &info.name, 1);
        });
        let text: usize = labels.iter().map(|(name, value)| name.len() + value.len()).sum();
        self.usage.uncached_bytes += self.uncached_labels.add(metric, text + Interner::ENTRY_BYTES);
        self.check_usage(cache).map(|()| false)
    }

    fn admit_header(&mut self, name: &str, cache: &ReaderCache) -> Result<bool, Refusal> {
        self.check_usage(cache)?;
        if cache.declared_names() < MAX_CACHED_NAMES {
            Ok(true)
        } else if self.context.router.name_info(name, Role::default()).dropped_by.is_some() {
            self.usage.uncached_bytes += name.len() + DROPPED_NAME_BYTES;
            Ok(false)
        } else if cache.declared_names() < self.context.options.limits.names.saturating_add(MAX_CACHED_NAMES)
        {
            Ok(true)
        } else {
            Err(self.too_many_names())
        }
    }

    fn skip_invalid(&mut self, name: &str, role: Role) -> bool {
        Stager::count_dropped_name(self.tally, &self.context.router.name_info(name, role), 1)
    }
}
