//! The route of each of a target's raw labels, for the names of one class.

use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use hashbrown::HashTable;
use typed_index_collections::{TiSlice, TiVec};

use crate::engine::output_labels::OutputLabels;
use crate::engine::paged_map::{Cursor, PagedMap};
use crate::engine::routing::{Applied, Dependence, OutputKeyId, OutputKeys, Slot, Steps};
use crate::exposition::reader::{RawLabelsId, Renumbering};
use crate::model::id_type;
use crate::rules::Plan;

id_type!(
    /// Series share routes: the partitions of a topic have one, and so have all that only add to a total.
    pub RouteId
);
id_type!(pub StepsId);

/// A new route is compared with at most this many others, so that their table stays in the processor's cache.
const MAX_RECENT_ROUTES: usize = 14_000;

/// Steps, with what is asked of them for each sample worked out.
pub struct KnownSteps {
    pub steps: Steps,
    /// The sample's value is of some use, so it is staged.
    pub is_used: bool,
    /// The value may be served as it was written, so that is staged too.
    pub may_serve: bool,
    /// Every output key that some value could reach.
    pub output_keys: Box<[OutputKeyId]>,
    /// The rules that apply, if that does not depend on the value.
    applied: Option<Box<[Applied]>>,
    slots: usize,
}

impl KnownSteps {
    pub fn tests_values(&self) -> bool {
        self.applied.is_none()
    }

    /// Calls `apply` for each rule that applies to a sample with this value.
    #[inline(always)]
    pub fn apply(&self, plan: &Plan, value: f64, apply: impl FnMut(Applied)) {
        match &self.applied {
            Some(applied) => applied.iter().copied().for_each(apply),
            None => self.steps.apply(plan, value, apply),
        }
    }
}

#[derive(Clone, Copy)]
struct CachedRoute {
    steps: StepsId,
    /// Where its labels start in the list of all.
    first_label: u32,
}

#[derive(Default)]
pub struct RouteCache {
    pub keys: OutputKeys,
    steps: TiVec<StepsId, KnownSteps>,
    steps_ids: HashMap<Steps, StepsId>,
    routes: TiVec<RouteId, CachedRoute>,
    labels: Vec<OutputLabels>,
    /// No two of these are equal. An older route may be equal to one of them, which costs only its memory.
    recent_routes: HashTable<RouteId>,
    hasher: RandomState,
    by_raw_labels: PagedMap<RouteId>,
    /// Those raw labels in `by_raw_labels` that are anchors.
    anchors: HashMap<RawLabelsId, (RouteId, Dependence)>,
}

impl RouteCache {
    pub fn bytes(&self) -> usize {
        let fixed = 4 * size_of::<RouteCache>() + 800 * self.steps.len() + 200 * self.keys.list().len();
        let routes = self.routes.len() * size_of::<CachedRoute>() + size_of_val(&self.labels[..]);
        let recent = 10 * self.routes.len().min(MAX_RECENT_ROUTES);
        fixed + routes + recent + self.by_raw_labels.bytes() + 32 * self.anchors.len()
    }

    pub fn route_count(&self) -> usize {
        self.routes.len()
    }

    #[inline(always)]
    pub fn find(&self, id: RawLabelsId, cursor: &mut Cursor) -> Option<RouteId> {
        self.by_raw_labels.get(id, cursor)
    }

    #[inline(always)]
    pub fn steps(&self, route: RouteId) -> &KnownSteps {
        &self.steps[self.routes[route].steps]
    }

    #[inline(always)]
    pub fn labels(&self, route: RouteId) -> &TiSlice<Slot, OutputLabels> {
        let CachedRoute { steps, first_label } = self.routes[route];
        TiSlice::from_ref(&self.labels[first_label as usize..][..self.steps[steps].slots])
    }

    /// The labels of every route.
    pub fn all_labels(&self) -> impl Iterator<Item = OutputLabels> {
        self.labels.iter().copied()
    }

    /// The route of an anchor, and what it depends on.
    pub fn of_anchor(&self, anchor: RawLabelsId) -> Option<(RouteId, Dependence)> {
        self.anchors.get(&anchor).copied()
    }

    pub fn insert(&mut self, id: RawLabelsId, route: RouteId, dependence: Option<Dependence>) {
        self.by_raw_labels.insert(id, route);
        if let Some(dependence) = dependence {
            self.anchors.insert(id, (route, dependence));
        }
    }

    /// The route with these steps and labels. `is_weight` says that the values are needed wherever they go.
    pub fn route(&mut self, plan: &Plan, steps: Steps, labels: &[OutputLabels], is_weight: bool) -> RouteId {
        let steps = *self.steps_ids.entry(steps).or_insert_with_key(|steps| {
            let mut applied = Vec::new();
            steps.apply(plan, 0.0, |step| applied.push(step));
            self.steps.push_and_get_key(KnownSteps {
                steps: steps.clone(),
                is_used: is_weight || steps.output_keys().next().is_some(),
                output_keys: steps.output_keys().collect(),
                may_serve: steps.may_serve(),
                applied: (!steps.tests_values()).then(|| applied.into()),
                slots: labels.len(),
            })
        });
        self.intern(steps, labels)
    }

    /// The route with the steps of `like`, and these labels.
    pub fn route_like(&mut self, like: RouteId, labels: &[OutputLabels]) -> RouteId {
        self.intern(self.routes[like].steps, labels)
    }

    fn intern(&mut self, steps: StepsId, own_labels: &[OutputLabels]) -> RouteId {
        debug_assert_eq!(own_labels.len(), self.steps[steps].slots);
        let RouteCache { routes, labels, recent_routes, hasher, steps: known_steps, .. } = self;
        let content = |&id: &RouteId| {
            let CachedRoute { steps, first_label } = routes[id];
            (steps, &labels[first_label as usize..][..known_steps[steps].slots])
        };
        let hash = hasher.hash_one((steps, own_labels));
        if let Some(&id) = recent_routes.find(hash, |id| content(id) == (steps, own_labels)) {
            return id;
        }
        if recent_routes.len() == MAX_RECENT_ROUTES {
            recent_routes.clear();
        }
        recent_routes.insert_unique(hash, routes.next_key(), |id| hasher.hash_one(content(id)));
        let first_label = labels.len() as u32;
        labels.extend_from_slice(own_labels);
        routes.push_and_get_key(CachedRoute { steps, first_label })
    }

    /// Keeps the routes of the raw labels that have a new id.
    pub fn renumber(&mut self, new_ids: &Renumbering) {
        let routes = std::mem::take(&mut self.routes);
        let labels = std::mem::take(&mut self.labels);
        let by_raw_labels = std::mem::take(&mut self.by_raw_labels);
        self.recent_routes = HashTable::new();
        let mut new_routes: TiVec<RouteId, Option<RouteId>> = routes.iter().map(|_| None).collect();
        for (id, route) in by_raw_labels.iter().filter_map(|(id, route)| Some((new_ids[id]?, route))) {
            let CachedRoute { steps, first_label } = routes[route];
            let own_labels = &labels[first_label as usize..][..self.steps[steps].slots];
            let route = *new_routes[route].get_or_insert_with(|| self.intern(steps, own_labels));
            self.by_raw_labels.insert(id, route);
        }
        let renumbered = |(&id, &(route, dependence))| Some((new_ids[id]?, (new_routes[route]?, dependence)));
        self.anchors = self.anchors.iter().filter_map(renumbered).collect();
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Mutex;
    use std::time::SystemTime;

    use super::*;
    use crate::engine::routing::{Evaluation, Route, Router, TargetLabels};
    use crate::exposition::parse_labels;
    use crate::model::Role;

    /// A cache with the routes of these label sets under the ids 0, 100, 200 and so on.
    fn cache_of<const N: usize>(rules: &str, label_sets: [&str; N]) -> (RouteCache, [RouteId; N]) {
        let router = Router::new(crate::rules::parse("test", rules).unwrap().into(), SystemTime::now());
        let info = router.name_info("m", Role::default());
        let target = TargetLabels::default();
        let table = Mutex::default();
        let mut cache = RouteCache::default();
        let mut ids = (0..).step_by(100).map(RawLabelsId::from);
        let routes = label_sets.map(|text| {
            let scraped = parse_labels(text).unwrap();
            let evaluation = Evaluation {
                router: &router,
                target: &target,
                info: &info,
                keys: &mut cache.keys,
                table: &table,
                grouped: None,
            };
            let Route { steps, labels, .. } = evaluation.route(&scraped).unwrap();
            let route = cache.route(&router.plan, steps, &labels.raw, false);
            cache.insert(ids.next().unwrap(), route, None);
            route
        });
        (cache, routes)
    }

    const RULES: &str = r#"rules: [drop: 'm{t="x"}', {aggregate: m, by: [t]}]"#;

    #[test]
    fn the_members_of_a_group_share_a_route_and_groups_share_steps() {
        let (cache, [a, also_a, b, dropped]) =
            cache_of(RULES, [r#"{p="0",t="a"}"#, r#"{p="1",t="a"}"#, r#"{t="b"}"#, r#"{t="x"}"#]);
        assert_eq!(a, also_a);
        assert_ne!(cache.labels(a), cache.labels(b));
        assert_eq!(cache.steps.len(), 2);
        assert_eq!([a, dropped].map(|route| cache.steps(route).is_used), [true, false]);
    }

    #[test]
    fn renumbering_keeps_only_the_routes_of_what_stays() {
        let (mut cache, [_, b]) = cache_of(RULES, [r#"{t="a"}"#, r#"{t="b"}"#]);
        let labels = cache.labels(b).to_vec();
        cache.renumber(&(0..=100).map(|old| (old == 100).then_some(7.into())).collect());
        let [gone, moved] = [0, 7].map(|id| cache.find(id.into(), &mut Cursor::default()));
        assert_eq!((gone, cache.labels(moved.unwrap()).to_vec()), (None, labels));
        assert_eq!(cache.all_labels().count(), 1);
    }
}
