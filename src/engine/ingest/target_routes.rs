//! One target's routes under one set of rules: a [`RouteCache`] for each class, and each name's place in them.

use std::sync::{Arc, Mutex};

use foldhash::HashMap;
use typed_index_collections::TiVec;

use super::route_cache::{RouteCache, RouteId};
use crate::engine::output_labels::{LabelTable, OutputLabels};
use crate::engine::paged_map::Cursor;
use crate::engine::routing::{
    ClassId, Dependence, Evaluation, KnownGroups, NameInfo, OutputMetrics, Route, Router, TargetLabels,
    UnknownJob, outputs_like,
};
use crate::exposition::reader::{Compaction, Interner, MetricId, MetricName, RawLabelsId};
use crate::model::{Labels, Role, id_type};

/// About what a name costs here, in the router and in the output, apart from its series.
const METRIC_BYTES: usize = 900;

id_type!(pub CacheId);

/// Names for which this is equal share their routes.
#[derive(PartialEq, Eq, Hash)]
struct CacheKey {
    class: ClassId,
    only_name: Option<(Arc<str>, Role)>,
    normalized_label: Option<&'static str>,
}

pub struct MetricRoutes {
    pub info: Arc<NameInfo>,
    /// These three are as in `info`, which is shared and so further away.
    role: Role,
    pub is_dropped: bool,
    pub may_be_counter: bool,
    pub cache: CacheId,
    /// Valid within a read.
    pub cursor: Cursor,
    /// One for each output key of the cache, as of the end of the last read that staged the name.
    pub outputs: Arc<OutputMetrics>,
}

pub struct TargetRoutes {
    pub router: Arc<Router>,
    pub target: TargetLabels,
    pub caches: TiVec<CacheId, RouteCache>,
    cache_ids: HashMap<CacheKey, CacheId>,
    /// `None` for a name that no read has opened under these rules.
    metrics: TiVec<MetricId, Option<MetricRoutes>>,
    /// The sum of the caches' bytes.
    cache_bytes: usize,
    /// What aggregates that relabel have made of raw labels in this read.
    grouped: KnownGroups,
}

impl TargetRoutes {
    pub fn new(router: Arc<Router>, target: TargetLabels) -> TargetRoutes {
        TargetRoutes {
            router,
            target,
            caches: TiVec::new(),
            cache_ids: HashMap::default(),
            metrics: TiVec::new(),
            cache_bytes: 0,
            grouped: KnownGroups::default(),
        }
    }

    pub fn bytes(&self) -> usize {
        self.cache_bytes + self.metrics.len() * METRIC_BYTES + self.grouped.bytes()
    }

    pub fn output_labels(&self) -> impl Iterator<Item = OutputLabels> {
        self.caches.iter().flat_map(RouteCache::all_labels)
    }

    /// The name must have been opened.
    #[inline(always)]
    pub fn metric(&self, id: MetricId) -> &MetricRoutes {
        self.metrics[id].as_ref().expect("a name is opened before its samples come")
    }

    #[inline(always)]
    pub fn metric_mut(&mut self, id: MetricId) -> &mut MetricRoutes {
        self.metrics[id].as_mut().expect("a name is opened before its samples come")
    }

    /// Readies a name for its samples in this read.
    pub fn open(&mut self, id: MetricId, metric: &MetricName) -> &MetricRoutes {
        if id.index() >= self.metrics.len() {
            self.metrics.resize_with(id.index() + 1, || None);
        }
        if self.metrics[id].as_ref().is_none_or(|known| known.role != metric.role()) {
            let info = self.router.name_info(metric.name(), metric.role());
            let key = CacheKey {
                class: info.class.id,
                only_name: info.has_own_routes.then(|| (info.name.clone(), info.role)),
                normalized_label: info.normalized_label,
            };
            let cache = *self.cache_ids.entry(key).or_insert_with(|| {
                let cache = RouteCache::default();
                self.cache_bytes += cache.bytes();
                self.caches.push_and_get_key(cache)
            });
            let role = info.role;
            let is_dropped = info.dropped_by.is_some();
            let may_be_counter = info.may_be_counter;
            self.metrics[id] = Some(MetricRoutes {
                info,
                role,
                is_dropped,
                may_be_counter,
                cache,
                cursor: Cursor::default(),
                outputs: Arc::default(),
            });
        }
        let routes = self.metric_mut(id);
        routes.cursor = Cursor::default();
        routes
    }

    /// The slow path: works out a route that the cache lacks. `parsed` saves parsing the labels again.
    /// Also gives the bytes by which the table has grown.
    #[inline(never)]
    pub fn add_route(
        &mut self,
        metric: MetricId,
        id: RawLabelsId,
        parsed: Option<&Labels>,
        interner: &Interner,
        table: &Mutex<LabelTable>,
    ) -> Result<(RouteId, usize), UnknownJob> {
        let TargetRoutes { router, target, caches, metrics, cache_bytes, grouped, .. } = self;
        let MetricRoutes { info, cache, .. } = metrics[metric].as_ref().expect("the name is open");
        let (cache, (anchor, difference)) = (&mut caches[*cache], interner.anchor(id));
        let bytes_before = cache.bytes();

        let inherited = cache.of_anchor(anchor).and_then(|(route, dependence)| {
            if dependence.anything.overlaps(difference) {
                return None;
            }
            if !dependence.relabelled_groups.overlaps(difference) {
                return Some(route);
            }
            let known = |rule| grouped.get(rule, id);
            let labels = outputs_like(router, &cache.steps(route).steps, cache.labels(route), known)?;
            Some(cache.route_like(route, &labels))
        });
        let (route, dependence, new_label_bytes) = match inherited {
            Some(route) => (route, None, 0),
            None => {
                let mut buffer = Vec::new();
                let reparsed =
                    if parsed.is_none() { interner.labels(id, &mut buffer) } else { Labels::default() };
                let scraped = parsed.unwrap_or(&reparsed);
                let evaluation = Evaluation {
                    router,
                    target,
                    info,
                    keys: &mut cache.keys,
                    table,
                    grouped: Some((id, grouped)),
                };
                let Route { steps, labels, new_label_bytes } = evaluation.route(scraped)?;
                let dependence =
                    (anchor == id).then(|| Dependence::new(router, info, target, &steps, scraped));
                (
                    cache.route(&router.plan, steps, &labels.raw, info.class.key.is_weight),
                    dependence,
                    new_label_bytes,
                )
            }
        };
        cache.insert(id, route, dependence);
        *cache_bytes += cache.bytes() - bytes_before;
        Ok((route, new_label_bytes))
    }

    /// The route of labels that are not cached. It is not cached either.
    pub fn evaluate(
        &mut self,
        metric: MetricId,
        labels: &Labels,
        table: &Mutex<LabelTable>,
    ) -> Result<Route, UnknownJob> {
        let MetricRoutes { info, cache, .. } = self.metrics[metric].as_ref().expect("the name is open");
        let cache = &mut self.caches[*cache];
        let router = &*self.router;
        let target = &self.target;
        let bytes_before = cache.bytes();
        let route =
            Evaluation { router, target, info, keys: &mut cache.keys, table, grouped: None }.route(labels);
        self.cache_bytes += cache.bytes() - bytes_before;
        route
    }

    /// Gives a name an output metric for each output key that its class has come to have.
    pub fn complete_outputs(&mut self, id: MetricId) {
        let metric = self.metric(id);
        let keys = &self.caches[metric.cache].keys;
        if metric.outputs.len() < keys.list().len() {
            self.metric_mut(id).outputs = self.router.output_metrics(&metric.info, keys);
        }
    }

    /// Frees what is valid only within a read.
    pub fn end_read(&mut self) {
        self.grouped = KnownGroups::default();
    }

    /// Follows a compaction of the reader's cache.
    pub fn compact(&mut self, compaction: &Compaction) {
        if let Some(live) = &compaction.names {
            let mut live = live.iter();
            self.metrics.retain(|_| live.next() == Some(&true));
            self.metrics.shrink_to_fit();
        }
        if let Some(new_ids) = &compaction.raw_labels {
            self.caches.iter_mut().for_each(|cache| cache.renumber(new_ids));
            self.cache_bytes = self.caches.iter().map(RouteCache::bytes).sum();
        }
        // Rules that make names out of label values leave an output key behind for each value, and rules that read
        // names leave a cache behind for each name. Starting afresh is the one way to be rid of those.
        let has_stale_keys = |cache: &RouteCache| cache.keys.list().len() > 64 + 4 * cache.route_count();
        if self.caches.len() > 64 + 2 * self.metrics.len() || self.caches.iter().any(has_stale_keys) {
            *self = TargetRoutes::new(self.router.clone(), self.target.clone());
        }
    }
}
