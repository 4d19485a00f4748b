//! Which of a series' label values its route depends on.
//!
//! A series that differs from its neighbour only in other labels takes the neighbour's route, and the rules
//! need not run for it. That is most of a large first scrape.

use smallvec::SmallVec;
use typed_index_collections::TiSlice;

use super::evaluate::Grouped;
use super::router::{NameInfo, Router};
use super::steps::{Effect, Slot, Step, Steps};
use super::target_labels::TargetLabels;
use crate::engine::output_labels::OutputLabels;
use crate::exposition::reader::LabelMask;
use crate::model::Labels;
use crate::rules::{Action, RuleId};

/// What another value of a label could change.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Change {
    Nothing,
    /// Only the groups of aggregates that relabel.
    RelabelledGroups,
    Anything,
}

#[derive(Clone, Copy, Default)]
pub struct Dependence {
    /// If one of these labels differs, the rules must run.
    pub anything: LabelMask,
    /// If only these differ, the steps stay the same, and [`outputs_like`] may know the output labels.
    pub relabelled_groups: LabelMask,
}

impl Dependence {
    pub fn new(
        router: &Router,
        info: &NameInfo,
        target: &TargetLabels,
        steps: &Steps,
        scraped: &Labels,
    ) -> Self {
        // A ranking can depend on rules that left no step: one that relabels, or its own if that dropped the series.
        let is_relabel = |rule: &RuleId| matches!(router.plan.rule(*rule).action, Action::Relabel(_));
        let may_be_relabelled = info.class.relabelling_rules.iter().any(is_relabel);
        let hides_steps =
            steps.ranks.len() < info.class.key.tops.len() || (!steps.ranks.is_empty() && may_be_relabelled);
        let by_rule = |rule: RuleId, writes: bool, label: &str| {
            let action = &router.plan.rule(rule).action;
            match (action.relabel_steps().is_empty(), action.aggregate()) {
                (false, Some(_)) if writes && !info.has_own_routes => Change::RelabelledGroups,
                (false, _) => Change::Anything,
                (true, Some(aggregate)) if aggregate.top.is_some() || aggregate.keeps(label) => {
                    Change::Anything
                }
                (true, _) => Change::Nothing,
            }
        };
        let by_step = |step: &Step, label: &str| match (step.effect, step.writer.rule()) {
            (Effect::Serve(_), _) => Change::Anything,
            (effect, Some(rule)) => by_rule(rule, effect != Effect::Nothing, label),
            (_, None) => Change::Nothing,
        };
        let mut dependence = Dependence::default();
        for (position, (label, _)) in scraped.iter().enumerate() {
            // A label that the target has too may reach the rules under another name.
            let is_tested =
                hides_steps || info.class.tests_value_of(label) || !target.labels.get(label).is_empty();
            let by_ranks = steps.ranks.iter().map(|&(top, _)| by_rule(router.tops[top].1, true, label));
            match steps.list.iter().map(|step| by_step(step, label)).chain(by_ranks).max() {
                _ if is_tested => dependence.anything.insert(position),
                Some(Change::Anything) => dependence.anything.insert(position),
                Some(Change::RelabelledGroups) => dependence.relabelled_groups.insert(position),
                Some(Change::Nothing) | None => {}
            }
        }
        dependence
    }
}

/// The output labels of a series that takes its neighbour's steps. `grouped` says what a rule that relabels has
/// made of this series. `None` if that is not known, or shows that the steps would differ.
pub fn outputs_like(
    router: &Router,
    steps: &Steps,
    neighbour: &TiSlice<Slot, OutputLabels>,
    grouped: impl Fn(RuleId) -> Option<Grouped>,
) -> Option<SmallVec<[OutputLabels; 16]>> {
    let relabels = |rule: &RuleId| !router.plan.rule(*rule).action.relabel_steps().is_empty();
    let mut list = SmallVec::from_slice(&neighbour.raw);
    let labels = TiSlice::<Slot, _>::from_mut(&mut list[..]);
    for step in steps.list.iter().filter(|step| step.effect != Effect::Nothing) {
        let Some(rule) = step.writer.rule().filter(relabels) else { continue };
        match (step.effect, grouped(rule)?) {
            (Effect::Accumulate(output), Grouped::Plain(own)) => labels[output.labels] = own,
            (
                Effect::AccumulateTop { other, candidate, folded, is_always_named, .. },
                Grouped::Top {
                    other: own_other,
                    candidate: own_candidate,
                    folded: own_folded,
                    is_always_named: own_is_always_named,
                    ..
                },
            ) if is_always_named == own_is_always_named => {
                (labels[other.labels], labels[candidate], labels[folded]) =
                    (own_other, own_candidate, own_folded)
            }
            _ => return None,
        }
    }
    for &(top, output) in &steps.ranks {
        let Grouped::Top { candidate, is_ranked: true, .. } = grouped(router.tops[top].1)? else {
            return None;
        };
        labels[output.labels] = candidate;
    }
    Some(list)
}
