//! Answers questions about the series on one path: from the sample where it has them, and else from the rules.
//!
//! This is the only place where a sample makes a difference. The rules can say what may happen to a label, and the
//! sample says whether it does.

use std::collections::BTreeSet;

use super::effect::{Change, Skips};
use super::metric::MetricFacts;
use super::needs::{MatcherFacts, Read};
use super::path::{Output, Path};
use super::scenario::Scenario;
use super::similar::{OutputShape, SimilarSeries};
use super::values::{Crossing, accept, is_bound};
use crate::model::NAME_LABEL;
use crate::promql::Matcher;
use crate::rules::{Aggregate, Grouping, MergePolicy, OTHER, ROLLUP, Selector, TARGET_LABELS};

/// Some series of one metric that take one path.
#[derive(Clone, Copy)]
pub(super) struct Branch<'b> {
    pub scenario: &'b Scenario<'b>,
    pub metric: &'b MetricFacts<'b>,
    pub path: &'b Path<'b>,
    /// `None` stands for any series that can take the path.
    pub sampled: Option<&'b SimilarSeries>,
}

/// One output of a branch.
#[derive(Clone, Copy)]
pub(super) struct BranchOutput<'b> {
    branch: Branch<'b>,
    pub output: &'b Output<'b>,
    number: usize,
}

/// What happens to one label on the way to an output.
pub(super) struct LabelChange {
    pub rule: Option<usize>,
    pub change: Change,
    pub assumption: Option<String>,
}

impl<'b> Branch<'b> {
    pub fn outputs_named(self, name: &str) -> Vec<BranchOutput<'b>> {
        let outputs = self.path.outputs.iter().enumerate();
        let named =
            outputs.filter(|(_, output)| self.metric.output_name(self.scenario, output, None).name == name);
        named.map(|(number, output)| BranchOutput { branch: self, output, number }).collect()
    }

    /// What must hold for these series to exist.
    pub fn assumption(self) -> Option<String> {
        if self.sampled.is_some() { None } else { self.path.assumption.clone() }
    }

    /// Whether these series have the label, as the first rule sees them.
    pub fn has_label(self, label: &str) -> Option<bool> {
        match self.sampled {
            Some(series) => Some(series.labels.contains_key(label)),
            None if self.path.lacks(label) => Some(false),
            None => self.metric.likely_has_label(self.scenario, label),
        }
    }

    /// Whether the selector may find some of these series in the scrape.
    pub fn is_selected(self, read: &Read) -> bool {
        read.selection.matchers.iter().all(|matcher| self.is_selected_by(read, matcher.label()))
    }

    /// The same, by its matchers on one label.
    pub fn is_selected_by(self, read: &Read, label: &str) -> bool {
        // Prometheus may add a label that the metric never has, so its absence rules no series out.
        if self.metric.sampled.is_some() && self.metric.has_label(self.scenario, label) != Some(true) {
            return true;
        }
        self.may_pass(label, &fixed_matchers(read, label))
    }

    fn may_pass(self, label: &str, matchers: &[&Matcher]) -> bool {
        match self.sampled {
            Some(series) if !self.scenario.has_unknown_value(label) => series
                .labels
                .get(label)
                .map_or_else(|| accept(matchers, ""), |values| values.has_accepted(matchers)),
            _ => self.path.allows(label, matchers.iter().map(|matcher| (*matcher, true))),
        }
    }

    /// The `metrics` entries that may be the first to match these series. `None` stands for no entry.
    fn possible_policies(self, output: &Output<'_>) -> Vec<Option<&'b MergePolicy>> {
        let metric = self.metric;
        let mut possible = Vec::new();
        for policy in &self.scenario.job.plan.merge_policies {
            let mut may_match = false;
            for selector in &policy.selectors {
                let by_name = selector.matches_name(metric.name)
                    || output.relabelled_name.as_ref().is_some_and(|name| selector.matches_name(name));
                if !by_name && !selector.matches_name(metric.family) {
                    continue;
                }
                match self.matches_labels(selector, output) {
                    Some(true) if by_name || metric.family_is_sure => {
                        possible.push(Some(policy));
                        return possible;
                    }
                    matches => may_match |= matches != Some(false),
                }
            }
            possible.extend(may_match.then_some(Some(policy)));
        }
        possible.push(None);
        possible
    }

    /// Whether a rule's selector matches all of these series, or none.
    fn matches_labels(self, selector: &Selector, output: &Output<'_>) -> Option<bool> {
        let mut matches_all = true;
        for matcher in selector.matchers() {
            let label = matcher.label();
            let is_written = output.relabels.iter().any(|(_, step)| step.may_write(label));
            let outcomes: BTreeSet<bool> = match self.sampled {
                Some(series) if !is_written && !self.scenario.has_unknown_value(label) => {
                    match series.labels.get(label) {
                        Some(values) => values.iter().map(|value| matcher.matches_label(value)).collect(),
                        None => [matcher.matches(self.scenario.target.implied.get(label))].into(),
                    }
                }
                _ => [true, false].into(),
            };
            if !outcomes.contains(&true) {
                return Some(false);
            }
            matches_all &= !outcomes.contains(&false);
        }
        matches_all.then_some(true)
    }
}

impl<'b> BranchOutput<'b> {
    pub fn aggregate(self) -> Option<&'b Aggregate> {
        self.branch.scenario.aggregate_of(self.output)
    }

    pub fn shape(self) -> Option<&'b OutputShape> {
        self.branch.sampled.map(|series| &series.outputs[self.number].shape)
    }

    pub fn possible_policies(self) -> Vec<Option<&'b MergePolicy>> {
        self.branch.possible_policies(self.output)
    }

    /// Another aggregate that groups alike, and whose series no label that the groups keep tells from these.
    pub fn possible_rival(self, paths: &[Path<'_>], name: &str) -> Option<usize> {
        let Branch { scenario, metric, path: own_path, .. } = self.branch;
        let aggregate = self.aggregate()?;
        let is_apart = |path: &Path<'_>| {
            let mut kept = path.tests.iter().filter(|test| scenario.keeps(aggregate, test.matcher.label()));
            kept.any(|test| {
                !own_path.allows(test.matcher.label(), [(&*test.matcher, test.holds)].into_iter())
            })
        };
        let is_rival = |other: &&Output<'_>| {
            other.claim != self.output.claim
                && scenario.aggregate_of(other).is_some_and(|other| other.grouping == aggregate.grouping)
                && metric.output_name(scenario, other, None).name == name
        };
        let mut rivals = paths.iter().filter_map(|path| Some((path, path.outputs.iter().find(is_rival)?)));
        rivals.find(|(path, _)| !is_apart(path)).and_then(|(_, rival)| rival.aggregate_rule())
    }

    /// What a merge leaves out, whatever the rules say.
    pub fn skips(self) -> Skips {
        if self.branch.sampled.is_some_and(|series| series.is_nan) {
            Skips::NotANumber
        } else {
            Skips::Nothing
        }
    }

    /// Whether `top` may turn the label into `__other__`.
    pub fn folds(self, label: &str) -> bool {
        self.aggregate().is_some_and(|aggregate| {
            let may_have = |label| self.branch.has_label(label) != Some(false) || self.is_written(label);
            aggregate.top.as_ref().is_some_and(|top| top.folds(label) && may_have(&top.of))
                && may_have(label)
                && aggregate.keeps(label)
        })
    }

    fn is_written(self, label: &str) -> bool {
        self.output.relabels.iter().any(|(_, step)| step.may_write(label) && !step.removes(label))
    }

    /// The labels that are known by name, and that may change.
    pub fn known_labels(self) -> BTreeSet<&'b str> {
        let Branch { scenario, metric, sampled, .. } = self.branch;
        let mut labels: BTreeSet<&str> = match sampled {
            Some(series) => series
                .labels
                .keys()
                .chain(series.outputs[self.number].rewrites.keys())
                .map(String::as_str)
                .collect(),
            None => metric.sampled.iter().flat_map(|metric| &metric.labels).map(String::as_str).collect(),
        };
        labels.extend(scenario.target_labels.iter().map(String::as_str));
        labels.extend(self.output.relabels.iter().filter_map(|(_, step)| step.target()));
        if let Some(aggregate) = self.aggregate() {
            labels.extend(
                aggregate.top.iter().flat_map(|top| top.fold.iter().chain([&top.of])).map(String::as_str),
            );
            if let Grouping::Without(removed) = &aggregate.grouping {
                labels.extend(removed.iter().map(String::as_str).filter(|label| *label != TARGET_LABELS));
            }
        }
        labels
    }

    /// Whether labels may change that are not among the [known](Self::known_labels) ones.
    pub fn may_change_other_labels(self) -> bool {
        let removes = self.aggregate().is_some_and(|aggregate| matches!(aggregate.grouping, Grouping::By(_)));
        let writes = self.output.relabels.iter().any(|(_, step)| step.target().is_none());
        self.branch.sampled.is_none() && (writes || (removes && self.branch.metric.sampled.is_none()))
    }

    /// `None` if the label stays as it is, or the series do not have it. Folding does not count.
    pub fn label_change(self, label: &str) -> Option<LabelChange> {
        let Branch { scenario, metric, sampled, .. } = self.branch;
        if label == NAME_LABEL || (label == ROLLUP.0 && sampled.is_none()) {
            return None;
        }
        let is_grouped_away = self.aggregate().is_some_and(|aggregate| !scenario.keeps(aggregate, label));
        let last_step = self.output.relabels.iter().rfind(|(_, step)| step.may_write(label));
        let rule = if is_grouped_away { None } else { last_step.map(|(rule, _)| *rule) };
        let has_label = self.branch.has_label(label);
        let may_remove = |aggregate| scenario.may_remove_as_target_label(aggregate, label);
        if has_label.is_none() && !is_grouped_away && self.aggregate().is_some_and(may_remove) {
            let assumption = Some(format!("{label} is a target label"));
            return Some(LabelChange {
                rule: self.output.rule(),
                change: Change::Removed(label.into()),
                assumption,
            });
        }
        let (is_removed, is_written) = match sampled.map(|series| &series.outputs[self.number]) {
            Some(output) => {
                (output.shape.removed.iter().any(|own| own == label), output.rewrites.contains_key(label))
            }
            None if is_grouped_away || last_step.is_some_and(|(_, step)| step.removes(label)) => {
                (has_label != Some(false), false)
            }
            None => (false, last_step.is_some()),
        };
        let (change, assumption) = match has_label {
            Some(_) if is_removed => (Change::Removed(label.into()), scenario.assumption_for_removing(label)),
            None if is_removed => {
                let assumption = format!("{label} is a label of {} and not of its target", metric.name);
                (Change::Removed(label.into()), Some(assumption))
            }
            _ if !is_written => return None,
            Some(false) if sampled.is_some() => (Change::Gained(label.into()), None),
            _ => (Change::Rewritten { label: label.into(), unmatched: false }, None),
        };
        Some(LabelChange { rule: rule.or(self.output.rule()), change, assumption })
    }

    /// How the series get past the matchers on one label: those of `old` in the scrape, and of `new` in this output.
    pub fn crossing(self, label: &str, old: &Read, new: &Read) -> Crossing {
        let branch = self.branch;
        let before = fixed_matchers(old, label);
        let after = fixed_matchers(new, label);
        let was_selected = branch.is_selected_by(old, label);
        let all_or_none = |is_found: bool| Crossing {
            stays: was_selected && is_found,
            leaves: was_selected && !is_found,
            enters: !was_selected && is_found,
        };
        let rewrites = branch.sampled.and_then(|series| series.outputs[self.number].rewrites.get(label));
        let mut crossing = match (self.label_change(label), rewrites) {
            (None, _) => all_or_none(branch.is_selected_by(new, label)),
            // The removal is reported with its assumption, and settles nothing here.
            (Some(LabelChange { assumption: Some(_), .. }), _) => {
                all_or_none(was_selected || accept(&after, ""))
            }
            (Some(LabelChange { change: Change::Removed(_), .. }), _) => all_or_none(accept(&after, "")),
            (_, Some(rewrites)) if !branch.scenario.has_unknown_value(label) => {
                rewrites.crossing(&before, &after)
            }
            _ => {
                let can_write =
                    |value| self.output.relabels.iter().any(|(_, step)| step.may_write_value(label, value));
                let mut wanted = after
                    .iter()
                    .filter(|matcher| !is_bound(matcher))
                    .filter_map(|matcher| matcher.only_value());
                let may_find_written = wanted.all(can_write);
                let has_matchers = !after.is_empty();
                Crossing {
                    stays: was_selected,
                    leaves: was_selected && has_matchers,
                    enters: may_find_written && has_matchers,
                }
            }
        };
        crossing.enters |= !was_selected && self.folds(label) && accept(&after, OTHER);
        crossing
    }
}

fn fixed_matchers<'r>(read: &'r Read, label: &'r str) -> Vec<&'r Matcher> {
    read.selection.matchers_of(label).collect()
}
