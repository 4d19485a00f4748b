//! One series' route, told in full for people and for tools that reason about rules.

use std::sync::Mutex;

use super::evaluate::{Evaluation, Route, Trace, unfolded};
use super::output_metric::MergeOrigin;
use super::relabelling::UnknownJob;
use super::router::Router;
use super::steps::{Effect, Outcome, OutputKeys};
use super::target_labels::TargetLabels;
use crate::model::{Labels, MetricType, Role};
use crate::rules::{Comparison, Merge, RuleId};
use crate::sync::lock;

#[derive(Clone, Debug, Default)]
pub struct Explanation {
    /// The rules whose selectors matched, in order, up to the one that decided.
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
    /// The rule has a `where`, and no value was given. The explanation goes on as if the value failed it.
    DependsOnValue,
    /// An earlier rule kept or merged the series, so this one writes nothing.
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
    /// False if the series is served as it is. `merge` is then what a collision would use.
    pub aggregated: bool,
    /// `None` if the series cannot be merged.
    pub merge: Option<Merge>,
    pub merge_origin: MergeOrigin,
    pub ignore: Vec<Comparison>,
    /// Written only for some values.
    pub depends_on_value: bool,
}

impl Router {
    /// As [`explain_for`](Self::explain_for), for a series whose labels include its target's. It explains
    /// nothing if a pasted relabel list reads a `job` that the series lacks.
    pub fn explain(&self, name: &str, kind: MetricType, labels: &Labels, value: Option<f64>) -> Explanation {
        self.explain_for(&TargetLabels::default(), name, kind, labels, value).unwrap_or_default()
    }

    /// `kind` is the TYPE of the series' family, and `labels` are as scraped.
    pub fn explain_for(
        &self,
        target: &TargetLabels,
        name: &str,
        kind: MetricType,
        labels: &Labels,
        value: Option<f64>,
    ) -> Result<Explanation, UnknownJob> {
        let info = self.name_info(name, Role::of(name, kind));
        let mut keys = OutputKeys::default();
        let table = Mutex::default();
        let mut trace = Trace::new();
        let evaluation =
            Evaluation { router: self, target, info: &info, keys: &mut keys, table: &table, grouped: None };
        let Route { steps, labels: slots, .. } = evaluation.run(labels, Some(&mut trace))?;
        let metrics = self.output_metrics(&info, &keys);
        let mut table = lock(&table);

        let mut explanation = Explanation::default();
        let holds = |condition: Comparison| value.is_some_and(|value| condition.holds(value));
        steps.follow(&self.plan, holds, |id, outcome| {
            let rule = steps.list[id].writer.rule().map(RuleId::index);
            let (verdict, effect) = match outcome {
                Outcome::Applied(effect) => (Verdict::Applied, effect),
                Outcome::ValueFails if value.is_none() => (Verdict::DependsOnValue, steps.list[id].effect),
                Outcome::ValueFails => (Verdict::ValueFails, Effect::Nothing),
                Outcome::AlreadyKept => (Verdict::AlreadyKept, Effect::Nothing),
            };
            let (name, labels) = trace[id].clone();
            explanation.met.extend(rule.map(|rule| Met { rule, verdict, name, labels }));

            let (key, own, other) = match effect {
                Effect::Nothing => return,
                Effect::Serve(output) | Effect::Accumulate(output) => {
                    (output.key, slots[output.labels], None)
                }
                Effect::AccumulateTop { other, candidate, is_always_named: true, .. } => {
                    (other.key, slots[candidate], None)
                }
                Effect::AccumulateTop { other, candidate, folded, .. } => {
                    let own = unfolded(&mut table, slots[other.labels], slots[candidate], slots[folded]);
                    (other.key, own, Some(slots[other.labels]))
                }
            };
            let metric = &metrics[key];
            let aggregated = !matches!(effect, Effect::Serve(_));
            if aggregated && metric.merge.is_none() {
                return;
            }
            let rolls_up = aggregated && metric.rolls_up;
            explanation.outputs.push(Explained {
                rule,
                name: metric.name.to_string(),
                labels: table.texts().labels(own.rolled_up_if(rolls_up)).to_static(),
                folded: other.map(|other| table.texts().labels(other.rolled_up_if(rolls_up)).to_static()),
                aggregated,
                merge: metric.merge.clone(),
                merge_origin: metric.origin,
                ignore: metric.ignore.to_vec(),
                depends_on_value: verdict == Verdict::DependsOnValue,
            });
        });
        Ok(explanation)
    }
}
