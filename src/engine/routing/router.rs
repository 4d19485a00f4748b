//! A plan as it stands at one time, prepared for routing.

use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::SystemTime;

use foldhash::{HashMap, HashSet};

use super::class::{Catalog, Class, Named, Traits};
use super::route::{Effect, Lane, PASS, Route, Step};
use super::sink::Sink;
use crate::engine::Options;
use crate::engine::out_sets::OutSets;
use crate::model::Role;
use crate::rules::{Action, Aggregate, Merge, Plan, Rule, Top};

/// Past this many names, the router forgets them all and starts again.
const REMEMBERED_NAMES: usize = 100_000;

/// Shared by the reads of a round. A new one, made when the plan changes or a rule expires, makes each
/// source route its label sets afresh.
pub struct Router {
    pub(in crate::engine) plan: Arc<Plan>,
    pub(in crate::engine) options: Options,
    pub(in crate::engine) out_sets: Arc<OutSets>,
    /// The series that the engine's sources track together.
    pub(in crate::engine) tracked: Arc<AtomicUsize>,
    /// Each distinct `top`, and the first rule that has it.
    pub(in crate::engine) tops: Vec<(Top, u32)>,
    /// Some rule relabels, so series that pass through can collide.
    pub(super) relabels: bool,
    pub(super) rules: Catalog,
    pub(super) meanings: Catalog,
    expired_rules: usize,
    weights: HashSet<String>,
    known: Mutex<Known>,
}

/// What another value of a label could change.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reads {
    Not,
    /// Only the sets of aggregates that relabel, which a [`Memo`](super::Memo) holds once they are known.
    ByMemo,
    Anyhow,
}

#[derive(Default)]
struct Known {
    names: HashMap<(Box<str>, Role), Named>,
    classes: HashMap<Traits, Arc<Class>>,
    /// The last that were made for each name.
    sinks: HashMap<(Arc<str>, Role), Weak<[Sink]>>,
}

impl Router {
    pub(in crate::engine) fn new(
        plan: Arc<Plan>,
        options: Options,
        now: SystemTime,
        out_sets: Arc<OutSets>,
        tracked: Arc<AtomicUsize>,
    ) -> Router {
        let active = || plan.rules.iter().enumerate().filter(|(_, rule)| !rule.has_expired(now));
        let aggregates = || active().filter_map(|(number, rule)| Some((number, rule.action.aggregate()?)));
        let relabels = active().any(|(_, rule)| matches!(rule.action, Action::Relabel(_)));

        let mut tops: Vec<(Top, u32)> = Vec::new();
        for (number, top) in aggregates().filter_map(|(number, it)| Some((number, it.top.as_ref()?))) {
            if tops.iter().all(|(known, _)| known != top) {
                tops.push((top.clone(), number as u32));
            }
        }
        let merges =
            aggregates().map(|(_, it)| &it.merge).chain(plan.merge_policies.iter().map(|it| &it.merge));
        let weights =
            merges.filter(|_| relabels || aggregates().next().is_some()).filter_map(|merge| match merge {
                Some(Merge::Mean { weight }) => weight.clone(),
                _ => None,
            });
        Router {
            weights: weights.collect(),
            rules: Catalog::new(active().map(|(number, rule)| (number, &rule.selectors[..]))),
            meanings: Catalog::new(plan.merge_policies.iter().map(|it| &it.selectors[..]).enumerate()),
            expired_rules: plan.rules.len() - active().count(),
            known: Mutex::default(),
            tops,
            relabels,
            plan,
            options,
            out_sets,
            tracked,
        }
    }

    /// False once another rule's `until` has passed.
    pub(in crate::engine) fn holds_at(&self, now: SystemTime) -> bool {
        self.plan.rules.iter().filter(|rule| rule.has_expired(now)).count() == self.expired_rules
    }

    pub(in crate::engine) fn rule(&self, number: u32) -> &Rule {
        &self.plan.rules[number as usize]
    }

    /// How a route and its output sets depend on the value of `label`.
    pub(in crate::engine) fn reads(&self, class: &Class, route: &Route, label: &str) -> Reads {
        let step_reads = |step: &Step| {
            let action = (step.rule != PASS).then(|| &self.rule(step.rule).action);
            let relabels = action.is_some_and(|action| !action.relabel_steps().is_empty());
            let groups_by = |it: &Aggregate| it.top.is_some() || it.keeps(label);
            match &step.effect {
                Effect::Serve(_) => Reads::Anyhow,
                Effect::Feed(..) | Effect::Rank(..) if relabels && class.traits.only_name.is_none() => {
                    Reads::ByMemo
                }
                _ if relabels || action.and_then(Action::aggregate).is_some_and(groups_by) => Reads::Anyhow,
                _ => Reads::Not,
            }
        };
        // A ranking can depend on rules that left no step: one that relabels, or its own if that dropped the series.
        let ranks = route.steps.iter().filter(|step| matches!(step.effect, Effect::Rank(..))).count();
        let hides_steps = ranks < class.traits.tops.len() || (ranks > 0 && self.relabels);
        if class.tests_value_of(label) || hides_steps {
            return Reads::Anyhow;
        }
        route.steps.iter().map(step_reads).max().unwrap_or(Reads::Not)
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A sink for each lane. A job's targets are much alike, so their sources mostly share these.
    pub(in crate::engine) fn sinks(&self, name: &Arc<str>, role: Role, lanes: &[Lane]) -> Arc<[Sink]> {
        let meaning = self.classify(name, role).meaning;
        let mut known = self.known();
        let key = (name.clone(), role);
        let last = known.sinks.get(&key).and_then(Weak::upgrade);
        last.filter(|sinks| sinks.iter().map(|sink| &sink.lane).eq(lanes)).unwrap_or_else(|| {
            let sinks = lanes.iter().map(|lane| Sink::new(self, lane, name, role, meaning)).collect();
            known.sinks.insert(key, Arc::downgrade(&sinks));
            sinks
        })
    }

    pub(in crate::engine) fn classify(&self, name: &str, role: Role) -> Named {
        let mut known = self.known();
        let key = (name.into(), role);
        if let Some(named) = known.names.get(&key) {
            return named.clone();
        }
        if known.names.len() >= REMEMBERED_NAMES {
            known.names.clear();
            known.sinks.clear();
            known.classes.retain(|_, class| Arc::strong_count(class) > 1);
        }
        let (traits, meaning) = self.traits(name, role.family(name));
        let dropped_by = self.dropped_by(name, &traits);
        let class = known
            .classes
            .entry(traits)
            .or_insert_with_key(|it| Arc::new(Class::new(it.clone(), &self.rules, &self.meanings)));
        let named = Named { name: name.into(), class: class.clone(), meaning, dropped_by };
        known.names.insert(key, named.clone());
        named
    }

    fn traits(&self, name: &str, family: &str) -> (Traits, Option<u32>) {
        let mut meanings = self.meanings.tests(name, family);
        let certain = meanings.iter().position(|&test| self.meanings.always_passes(test));
        let meaning = certain.map(|at| meanings[at].owner);
        meanings.truncate(certain.unwrap_or(meanings.len()));

        let rules = self.rules.tests(name, family);
        let ranks = |(_, (top, _)): &(u32, &(Top, u32))| top.rank_by.iter().any(|ranked| ranked == name);
        let (tops, top_rules): (Vec<u32>, Vec<u32>) =
            (0..).zip(&self.tops).filter(ranks).map(|(number, &(_, rule))| (number, rule)).unzip();
        let name_matters = (rules.iter().map(|test| test.owner).chain(top_rules))
            .flat_map(|rule| self.rule(rule).action.relabel_steps())
            .any(|step| (step.reads_name() || step.writes_name()) && step.on_name_alone(name) != Some(true));
        let only_name = name_matters.then(|| (name.into(), family.into()));
        (Traits { rules, meanings, tops, weighs: self.weights.contains(name), only_name }, meaning)
    }

    /// Looks past the rules that can neither serve a series nor rename it.
    fn dropped_by(&self, name: &str, traits: &Traits) -> Option<u32> {
        if traits.weighs || !traits.tops.is_empty() || self.options.stage_dropped {
            return None;
        }
        for &test in &traits.rules {
            let rule = self.rule(test.owner);
            let certain = self.rules.always_passes(test) && rule.condition.is_none();
            match &rule.action {
                Action::Drop if certain && !rule.continues => return Some(test.owner),
                Action::Drop => {}
                Action::Keep | Action::Aggregate(_) => return None,
                Action::Relabel(steps) => {
                    for step in steps {
                        match step.on_name_alone(name) {
                            Some(false) if certain => return Some(test.owner),
                            None if step.writes_name() => return None,
                            _ => {}
                        }
                    }
                }
            }
        }
        None
    }
}
