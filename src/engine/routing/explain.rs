//! One series' route, told in full for people and for tools that reason about rules.

use std::sync::Arc;

use super::route::{Effect, PASS, Target};
use super::router::Router;
use super::sink::{MergeOrigin, Sink};
use super::walk::{Lanes, Walk};
use crate::model::{Labels, MetricType, Role};
use crate::rules::{Comparison, Merge};

#[derive(Clone, Debug, Default)]
pub struct Explanation {
    /// The rules whose selectors matched, in order, up to the one that ended the way.
    pub met: Vec<Met>,
    /// The series that it ends up in. None if it is dropped.
    pub outputs: Vec<Explained>,
}

#[derive(Clone, Debug)]
pub struct Met {
    /// An index into the plan's rules.
    pub rule: usize,
    pub verdict: Verdict,
    /// The series as it reached the rule.
    pub name: String,
    pub labels: Labels<'static>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Applied,
    /// The value fails the rule's `where`.
    ValueFails,
    /// The rule has a `where`, and no value was given. The way goes on as if it failed.
    DependsOnValue,
    /// An earlier rule kept the series, so this one writes nothing.
    AlreadyKept,
}

#[derive(Clone, Debug)]
pub struct Explained {
    /// `None` if the series passes through.
    pub rule: Option<usize>,
    pub name: String,
    /// With the rollup label if an aggregate adds it.
    pub labels: Labels<'static>,
    /// The labels while `top` does not name the series.
    pub folded: Option<Labels<'static>>,
    /// False if the series is served as itself. `merge` is then what a collision would use.
    pub aggregated: bool,
    /// `None` if the series cannot be merged.
    pub merge: Option<Merge>,
    pub merge_origin: MergeOrigin,
    pub ignore: Vec<Comparison>,
    /// Written only for some values.
    pub depends_on_value: bool,
}

impl Router {
    /// `kind` is the TYPE of the series' family.
    pub fn explain(&self, name: &str, kind: MetricType, labels: &Labels, value: Option<f64>) -> Explanation {
        let role = Role::of(name, kind);
        let named = self.classify(name, role);
        let mut lanes = Lanes::default();
        let ((route, destinations), trace) =
            Walk::new(self, &named.class, &mut lanes, (name, role), labels).traced();

        let mut taken = vec![None; route.steps.len()];
        let holds = |rule| value.zip(self.rule(rule).condition).is_some_and(|(value, it)| it.holds(value));
        route.follow_if(holds, |at, _, effect| taken[at] = Some(effect));

        let scraped: Arc<str> = name.into();
        let mut explanation = Explanation::default();
        for (at, failed) in route.path(holds) {
            let step = &route.steps[at];
            let verdict = match (failed, value) {
                (true, Some(_)) => Verdict::ValueFails,
                (true, None) => Verdict::DependsOnValue,
                _ if taken[at].is_some() => Verdict::Applied,
                _ => Verdict::AlreadyKept,
            };
            let depends_on_value = verdict == Verdict::DependsOnValue;
            let rule = (step.rule != PASS).then_some(step.rule as usize);
            if let Some(rule) = rule.filter(|_| !matches!(step.effect, Effect::Rank(..))) {
                let (name, labels) = trace[at].clone();
                explanation.met.push(Met { rule, verdict, name, labels });
            }
            let (Target { lane, slot }, folded, aggregated) =
                match taken[at].or(depends_on_value.then_some(&step.effect)) {
                    Some(Effect::Serve(target)) => (target, None, false),
                    Some(Effect::Feed(target, folded)) => (target, folded.as_ref(), true),
                    _ => continue,
                };
            let sink = Sink::new(self, &lanes.list[*lane as usize], &scraped, role, named.meaning);
            if aggregated && sink.merge.is_none() {
                continue;
            }
            let shown = |slot: usize| {
                let set = &destinations[slot].set;
                if aggregated && sink.rolls_up { self.out_sets.rolled_up(set) } else { set }
                    .labels()
                    .to_static()
            };
            explanation.outputs.push(Explained {
                rule,
                name: sink.name.to_string(),
                labels: shown(*slot),
                folded: folded.map(|folded| shown(folded.other)),
                aggregated,
                merge_origin: sink.origin,
                ignore: sink.ignore.to_vec(),
                merge: sink.merge.clone(),
                depends_on_value,
            });
        }
        explanation
    }
}
