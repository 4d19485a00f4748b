//! A plan as it stands at one time, and what it makes of each metric name.

use std::hash::BuildHasher;
use std::sync::{Arc, Mutex, Weak};
use std::time::SystemTime;

use foldhash::{HashMap, HashSet};
use typed_index_collections::TiVec;
use xxhash_rust::xxh3::Xxh3DefaultBuilder;

use super::catalog::{Catalog, NameTestId};
use super::class::{Class, ClassKey};
use super::output_metric::{OutputMetric, OutputMetrics};
use super::relabelling::normalized_label;
use super::steps::{OutputKeys, PolicyId, TopId};
use crate::exposition::reader::MetricName;
use crate::model::Role;
use crate::rules::{Action, Merge, Plan, Progress, RuleId, Top, merge_by_type};
use crate::sync::lock;

/// Once the names that it knows take this much, the router forgets them all and starts again.
const MAX_NAME_BYTES: usize = 8 << 20;
/// About what a known name takes apart from its text.
const NAME_BYTES: usize = 400;

/// Shared by the reads of a round. When the plan changes or a rule expires, the engine makes a new one.
pub struct Router {
    pub(in crate::engine) plan: Arc<Plan>,
    /// Each distinct `top`, and the first rule that has it.
    pub(in crate::engine) tops: TiVec<TopId, (Top, RuleId)>,
    /// Some rule relabels, so series that pass through can collide.
    pub(in crate::engine) relabels: bool,
    pub(in crate::engine) aggregates: bool,
    /// Of the rules in force. It is the same in another process.
    pub(in crate::engine) hash: u64,
    pub(super) rules: Catalog<RuleId>,
    pub(super) policies: Catalog<PolicyId>,
    pub(super) reads_job: bool,
    expired_rules: usize,
    /// The names that weigh some mean.
    weights: HashSet<String>,
    known: Mutex<Known>,
}

/// Lets all engines with one plan share a router. Each job has an engine, and so has each target that a request names.
#[derive(Clone, Debug, Default)]
pub struct SharedRouter(Arc<Mutex<Weak<Router>>>);

impl SharedRouter {
    pub(in crate::engine) fn get(&self, plan: &Arc<Plan>, now: SystemTime) -> Arc<Router> {
        let mut last = lock(&self.0);
        let known = last.upgrade().filter(|router| Arc::ptr_eq(&router.plan, plan) && router.holds_at(now));
        let router = known.unwrap_or_else(|| Arc::new(Router::new(plan.clone(), now)));
        *last = Arc::downgrade(&router);
        router
    }
}

/// It only saves work, so it never makes two sets of options differ.
impl PartialEq for SharedRouter {
    fn eq(&self, _: &SharedRouter) -> bool {
        true
    }
}

impl Eq for SharedRouter {}

/// What the rules make of one name and role.
pub struct NameInfo {
    /// One copy for all targets, which then stays in the processor's cache.
    pub name: Arc<str>,
    pub role: Role,
    pub class: Arc<Class>,
    /// The first policy that matches whatever the labels.
    pub policy: Option<PolicyId>,
    /// Relabelling reads or writes the name, so it shares its routes with no other name of its class.
    pub has_own_routes: bool,
    /// The label that a pasted relabel list sees respelled.
    pub normalized_label: Option<&'static str>,
    /// `Some` if every series of the name is dropped and of no use: the rules that take each of them.
    pub dropped_by: Option<Vec<RuleId>>,
    /// A guess, for the estimate of a scrape's memory.
    pub may_be_counter: bool,
    /// The last that were made for this name. A job's targets are much alike, so they mostly share them.
    outputs: Mutex<Weak<OutputMetrics>>,
}

/// All that a name's class and policy follow from.
#[derive(PartialEq, Eq, Hash)]
struct NameTests {
    rules: Vec<NameTestId>,
    policies: Vec<NameTestId>,
    tops: Vec<TopId>,
    is_weight: bool,
}

#[derive(Default)]
struct Known {
    names: HashMap<(Arc<str>, Role), Arc<NameInfo>>,
    name_bytes: usize,
    by_name_tests: HashMap<NameTests, (Arc<Class>, Option<PolicyId>)>,
    classes: HashMap<ClassKey, Arc<Class>>,
    classes_made: usize,
}

impl Router {
    pub(in crate::engine) fn new(plan: Arc<Plan>, now: SystemTime) -> Router {
        let rules = || plan.rules.iter().enumerate().map(|(index, rule)| (RuleId::from(index), rule));
        let active = || rules().filter(|(_, rule)| !rule.has_expired(now));
        let aggregates = || active().filter_map(|(id, rule)| Some((id, rule.action.aggregate()?)));
        let relabels = active().any(|(_, rule)| matches!(rule.action, Action::Relabel(_)));

        let mut tops: TiVec<TopId, (Top, RuleId)> = TiVec::new();
        for (id, top) in aggregates().filter_map(|(id, aggregate)| Some((id, aggregate.top.as_ref()?))) {
            if tops.iter().all(|(known, _)| known != top) {
                tops.push((top.clone(), id));
            }
        }
        let policies = || plan.merge_policies.iter();
        let merges =
            aggregates().map(|(_, aggregate)| &aggregate.merge).chain(policies().map(|policy| &policy.merge));
        let weights = merges.filter_map(|merge| match merge {
            Some(Merge::Mean { weight }) => weight.clone(),
            _ => None,
        });
        let mut policy_matchers =
            policies().flat_map(|policy| &policy.selectors).flat_map(|selector| selector.matchers());
        Router {
            hash: Xxh3DefaultBuilder.hash_one((&plan.sources, active().count())),
            tops,
            relabels,
            aggregates: aggregates().next().is_some(),
            rules: Catalog::new(active().map(|(id, rule)| (id, &rule.selectors[..]))),
            policies: Catalog::new(
                policies().enumerate().map(|(index, policy)| (index.into(), &policy.selectors[..])),
            ),
            reads_job: active().any(|(_, rule)| rule.may_read("job"))
                || policy_matchers.any(|matcher| matcher.label() == "job"),
            expired_rules: plan.rules.len() - active().count(),
            weights: weights.collect(),
            known: Mutex::default(),
            plan: plan.clone(),
        }
    }

    /// False once another rule's `until` has passed.
    pub(in crate::engine) fn holds_at(&self, now: SystemTime) -> bool {
        self.plan.rules.iter().filter(|rule| rule.has_expired(now)).count() == self.expired_rules
    }

    pub(in crate::engine) fn name_info(&self, name: &str, role: Role) -> Arc<NameInfo> {
        let key = (Arc::from(name), role);
        if let Some(info) = lock(&self.known).names.get(&key) {
            return info.clone();
        }
        let info = Arc::new(self.new_name_info(key.0.clone(), role));
        let mut known = lock(&self.known);
        if known.name_bytes > MAX_NAME_BYTES {
            (known.names, known.by_name_tests, known.name_bytes) =
                (HashMap::default(), HashMap::default(), 0);
            known.classes.retain(|_, class| Arc::strong_count(class) > 1);
        }
        known.name_bytes += name.len() + NAME_BYTES;
        known.names.entry(key).or_insert(info).clone()
    }

    fn new_name_info(&self, name: Arc<str>, role: Role) -> NameInfo {
        let ranked = self
            .tops
            .iter_enumerated()
            .filter(|(_, (top, _))| top.rank_by.iter().any(|metric| **metric == *name));
        let (class, policy) = self.class(NameTests {
            rules: self.rules.name_tests(&name, role.family(&name)),
            policies: self.policies.name_tests(&name, role.family(&name)),
            tops: ranked.map(|(id, _)| id).collect(),
            is_weight: self.weights.contains(&*name),
        });
        let ranking_rules = class.key.tops.iter().map(|&top| self.tops[top].1);
        let relabelling = || class.relabelling_rules.iter().copied().chain(ranking_rules.clone());
        let has_own_routes = relabelling()
            .flat_map(|rule| self.plan.rule(rule).action.relabel_steps())
            .any(|step| (step.reads_name() || step.writes_name()) && step.on_name_alone(&name) != Some(true));
        let meets_pasted_list = relabelling().any(|rule| self.plan.rule(rule).is_pasted);
        let stated = policy.and_then(|policy| self.plan.merge_policies[policy.index()].merge.clone());
        NameInfo {
            role,
            policy,
            has_own_routes,
            normalized_label: if meets_pasted_list { normalized_label(role) } else { None },
            dropped_by: self.rules_that_drop(&name, &class.key),
            may_be_counter: stated.or_else(|| merge_by_type(&name, role, false)) == Some(Merge::Counter),
            outputs: Mutex::default(),
            class,
            name,
        }
    }

    fn class(&self, tests: NameTests) -> (Arc<Class>, Option<PolicyId>) {
        let Known { by_name_tests, classes, classes_made, .. } = &mut *lock(&self.known);
        let new = |tests: &NameTests| {
            let mut policies = self.policies.label_tests(&tests.policies);
            let certain = policies.iter().position(|&test| self.policies.always_passes(test));
            let policy = certain.map(|at| policies[at].owner);
            policies.truncate(certain.unwrap_or(policies.len()));
            let rules = self.rules.label_tests(&tests.rules);
            let key = ClassKey { rules, policies, tops: tests.tops.clone(), is_weight: tests.is_weight };
            let class = classes.entry(key).or_insert_with_key(|key| {
                *classes_made += 1;
                Arc::new(Class::new(
                    (*classes_made).into(),
                    key.clone(),
                    &self.plan,
                    &self.rules,
                    &self.policies,
                ))
            });
            (class.clone(), policy)
        };
        by_name_tests.entry(tests).or_insert_with_key(new).clone()
    }

    /// It gives up at a rule that takes only some of the series, so that each rule's count stays exact.
    fn rules_that_drop(&self, name: &str, class: &ClassKey) -> Option<Vec<RuleId>> {
        if class.is_weight || !class.tops.is_empty() {
            return None;
        }
        let mut progress = Progress::default();
        let mut taking = Vec::new();
        for tests in class.rules.chunk_by(|a, b| a.owner == b.owner) {
            let rule = self.plan.rule(tests[0].owner);
            let takes_all =
                rule.condition.is_none() && tests.iter().any(|&test| self.rules.always_passes(test));
            if !takes_all || matches!(rule.action, Action::Keep | Action::Aggregate(_)) {
                return None;
            }
            taking.push(tests[0].owner);
            let mut drops_some = false;
            for step in rule.action.relabel_steps() {
                match step.on_name_alone(name) {
                    Some(false) => return Some(taking),
                    Some(true) => {}
                    None if step.writes_name() => return None,
                    None => drops_some |= step.may_drop(),
                }
            }
            match progress.after(rule) {
                _ if drops_some => return None,
                Some(after) => progress = after,
                None => return Some(taking),
            }
        }
        (!progress.passes_through()).then_some(taking)
    }

    /// As [`output_metrics`](Self::output_metrics), for a name that is merged in another role than its own.
    pub(in crate::engine) fn output_metrics_as(
        &self,
        metric: &MetricName,
        role: Role,
        keys: &OutputKeys,
    ) -> Arc<OutputMetrics> {
        self.output_metrics(&self.name_info(metric.name(), role), keys)
    }

    /// An output metric for each key.
    pub(in crate::engine) fn output_metrics(&self, info: &NameInfo, keys: &OutputKeys) -> Arc<OutputMetrics> {
        let mut last = lock(&info.outputs);
        let has_these_keys =
            |outputs: &Arc<OutputMetrics>| outputs.iter().map(|output| &output.key).eq(keys.list());
        last.upgrade().filter(has_these_keys).unwrap_or_else(|| {
            let new = |key| OutputMetric::new(&self.plan, key, &info.name, info.role, info.policy);
            let outputs = Arc::new(keys.list().iter().map(new).collect());
            *last = Arc::downgrade(&outputs);
            outputs
        })
    }
}
