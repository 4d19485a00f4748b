//! Compares what a selector finds of one metric in the scrape with what it finds among the rules' output, and
//! notes each difference as an effect. Asks `branch` for facts, and does not know where they come from.

use std::collections::BTreeSet;

use super::branch::{Branch, BranchOutput, LabelChange};
use super::effect::{Change, Effect, Effects, Merged};
use super::job::JOB;
use super::metric::{MetricFacts, PossibleMerge};
use super::needs::{MatcherFacts, Read};
use super::path::Path;
use super::scenario::Scenario;
use super::values::Crossing;
use super::walk::Paths;
use crate::model::Labels;
use crate::promql::Matcher;
use crate::rules::{Action, Merge, OTHER, ROLLUP, Rule, Selector, Top, rollup_label};

pub(super) struct Comparer<'c> {
    pub scenario: &'c Scenario<'c>,
    pub metric: &'c MetricFacts<'c>,
    pub paths: &'c Paths<'c>,
    /// What the query reads in the scrape.
    pub old: &'c Read,
    /// What it reads in the output. It is `old`, unless it is tried as a replacement.
    pub new: &'c Read,
    /// The name that `new` reads.
    pub served_name: &'c str,
    pub effects: &'c mut Effects,
}

/// How a selector loses the series of a branch.
struct Loss {
    rule: Option<usize>,
    /// Set if they are served, but with other values of this label.
    hidden_by: Option<String>,
    assumption: Option<String>,
}

impl<'c> Comparer<'c> {
    /// Adds the effects. True if the sample has series that the selector finds.
    pub fn compare(&mut self) -> bool {
        let mut branches = self.sampled_branches();
        let is_in_sample = branches.iter().any(|branch| branch.is_selected(self.old));
        if !is_in_sample {
            // The series may appear later, on any path.
            branches.retain(|branch| branch.sampled.is_some());
            branches.extend(self.paths.all.iter().map(|path| self.branch(path)));
            if !self.paths.is_complete {
                let assumption = "one of the very many paths through the rules changes it";
                self.add(None, Change::Unknown, Some(assumption.into()));
            }
        }
        let mut survives = false;
        let mut losses = Vec::new();
        for branch in branches {
            let is_selected = branch.is_selected(self.old);
            if let (Some(rule), None) = (branch.path.name_written_by, branch.sampled) {
                if is_selected {
                    self.add(Some(rule), Change::Unknown, Some("its relabelling changes the name".into()));
                }
            } else if is_selected {
                let passes_filter = branch.path.has_value(self.old.need.filter.map(|filter| (filter, true)));
                match self.follow_selected(branch) {
                    Ok(()) => survives |= passes_filter && self.is_typical(branch),
                    Err(loss) if passes_filter => losses.push(loss),
                    Err(_) => {}
                }
            } else {
                self.follow_unselected(branch);
            }
        }
        for Loss { rule, hidden_by, assumption } in losses {
            let change = match hidden_by {
                Some(label) => Change::Rewritten { label, unmatched: !survives },
                None => Change::Dropped { all: !survives },
            };
            self.add(rule, change, if survives { assumption } else { None });
        }
        is_in_sample
    }

    /// For a metric of another name: adds an effect if the selector finds any of its outputs, and says so.
    pub fn find_newcomers(&mut self) -> bool {
        let outputs =
            self.sampled_branches().into_iter().flat_map(|branch| branch.outputs_named(self.served_name));
        let found: Vec<_> = outputs.filter(|output| self.may_find(*output)).collect();
        found.iter().for_each(|output| self.add(output.output.rule(), Change::Extra, None));
        !found.is_empty()
    }

    fn branch(&self, path: &'c Path<'c>) -> Branch<'c> {
        Branch { scenario: self.scenario, metric: self.metric, path, sampled: None }
    }

    /// Each set of sampled series, and each path on which the sample cannot follow them.
    fn sampled_branches(&self) -> Vec<Branch<'c>> {
        let mut branches = Vec::new();
        if self.metric.sampled.is_none() {
            return branches;
        }
        for path in &self.paths.all {
            let any = self.branch(path);
            match &path.sampled {
                Some(sets) => branches.extend(sets.iter().map(|set| Branch { sampled: Some(set), ..any })),
                None => branches.push(any),
            }
        }
        branches
    }

    /// A matcher with a variable selects series without the label too, but the query is not written for them.
    fn is_typical(&self, branch: Branch<'_>) -> bool {
        let is_own = |label: &str| self.metric.likely_has_label(self.scenario, label) != Some(false);
        !self.old.selection.variable_labels.iter().any(|label| is_own(label))
            || self.old.named_labels().all(|label| !is_own(label) || branch.has_label(label) != Some(false))
    }

    fn crossings(&self, output: BranchOutput<'_>) -> Vec<(&'c str, Crossing)> {
        let matchers = self.old.selection.matchers.iter().chain(&self.new.selection.matchers);
        let labels: BTreeSet<&str> = matchers.map(|matcher| matcher.label()).collect();
        labels.into_iter().map(|label| (label, output.crossing(label, self.old, self.new))).collect()
    }

    fn may_find(&self, output: BranchOutput<'_>) -> bool {
        self.crossings(output).iter().all(|(_, crossing)| crossing.stays || crossing.enters)
    }

    /// Series that the selector does not find in the scrape may be served as ones that it does find.
    fn follow_unselected(&mut self, branch: Branch<'_>) {
        for output in branch.outputs_named(self.served_name) {
            if !self.may_find(output) {
                continue;
            }
            let entered = self.crossings(output).into_iter().filter(|(_, crossing)| crossing.enters);
            let mut changes = entered.filter_map(|(label, _)| Some((label, output.label_change(label)?)));
            match changes.next() {
                Some((label, LabelChange { rule, change: change @ Change::Removed(_), assumption }))
                    if self.old.selection.looks_at(label) =>
                {
                    self.add(rule, change, assumption.or(branch.assumption()));
                }
                Some((_, LabelChange { rule, assumption, .. })) => {
                    self.add(rule, Change::Extra, assumption.or(branch.assumption()));
                }
                None => self.add(output.output.rule(), Change::Extra, branch.assumption()),
            }
        }
    }

    fn follow_selected(&mut self, branch: Branch<'_>) -> Result<(), Loss> {
        let lost = |rule, hidden_by| Err(Loss { rule, hidden_by, assumption: branch.assumption() });
        let outputs = branch.outputs_named(self.served_name);
        let mut outcome = lost(branch.path.last_rule, None);
        for &output in &outputs {
            let rule = output.output.rule();
            let crossings = self.crossings(output);
            let barrier = crossings.iter().find(|(_, crossing)| !crossing.stays && !crossing.enters);
            match barrier.map(|(label, _)| (*label, output.label_change(label))) {
                Some((_, Some(LabelChange { rule, change: change @ Change::Removed(_), .. }))) => {
                    if outputs.len() == 1 {
                        self.add(rule, change, branch.assumption());
                        return Ok(());
                    }
                    outcome = outcome.or(lost(rule, None));
                }
                Some((label, change)) => {
                    outcome = outcome.or(lost(change.map_or(rule, |change| change.rule), Some(label.into())));
                }
                None if !self.compare_merges(branch, output) => outcome = outcome.or(lost(rule, None)),
                None => {
                    if outcome.is_ok() {
                        let any_rule = outputs.iter().find_map(|other| other.output.rule());
                        self.add(rule.or(any_rule), Change::Extra, branch.assumption());
                    }
                    outcome = Ok(());
                    self.compare_labels(branch, output, &crossings);
                }
            }
        }
        outcome
    }

    fn compare_labels(
        &mut self,
        branch: Branch<'_>,
        output: BranchOutput<'_>,
        crossings: &[(&str, Crossing)],
    ) {
        let read = self.old;
        let mut labels = output.known_labels();
        labels.extend(read.named_labels());
        for label in labels {
            let crosses =
                crossings.iter().any(|(own, crossing)| *own == label && (crossing.leaves || crossing.enters));
            let is_needed = read.depends_on(label) || read.selection.looks_at(label);
            if let Some(LabelChange { rule, change, assumption }) = output.label_change(label) {
                let matters = match change {
                    Change::Removed(_) => is_needed || self.new.names(label),
                    // Prometheus may have given the series this label so far.
                    Change::Gained(_) => is_needed || crosses,
                    _ => read.depends_on(label) || crosses,
                };
                if matters {
                    self.add(rule, change, assumption.or(branch.assumption()));
                }
            }
            let top = output.aggregate().and_then(|aggregate| aggregate.top.as_ref());
            if is_needed && output.folds(label) && top.is_some_and(|top| !self.is_answered_by(top)) {
                self.add(output.output.rule(), Change::Folded(label.into()), branch.assumption());
            }
        }
        let rule = output.output.rule();
        if output.may_change_other_labels()
            && (read.need.labels.is_open() || read.selection.may_match_any_label)
        {
            self.add(rule, Change::OtherLabels, branch.assumption());
        }
        if output.output.depends_on_value && rule.is_some() {
            self.add(rule, Change::MovesByValue, branch.assumption());
        }
        if let Some(shape) = output.shape() {
            if shape.rival.is_some() {
                self.add(shape.rival, Change::Extra, None);
            }
            if shape.is_unshared_bound {
                self.add(rule, Change::Dropped { all: false }, None);
            }
        } else if let Some(rival) = output.possible_rival(&self.paths.all, self.served_name) {
            let assumption = "another rule writes a series with the same labels";
            self.add(Some(rival), Change::Extra, Some(assumption.into()));
        }
    }

    /// False if the series cannot be merged, so that nothing is served for them.
    fn compare_merges(&mut self, branch: Branch<'_>, output: BranchOutput<'_>) -> bool {
        let read = self.old;
        let aggregate = output.aggregate();
        let folds =
            aggregate.and_then(|aggregate| aggregate.top.as_ref()).is_some_and(|top| output.folds(&top.of));
        let many = folds || output.shape().is_none_or(|shape| shape.joins);
        let Some(rule) = output.output.rule() else { return true };
        let assumption = match (aggregate, output.shape()) {
            (Some(_), _) => branch.assumption(),
            (None, Some(_)) if many => None,
            (None, Some(_)) => return true,
            (None, None) => Some(format!("the relabelling makes series of {} identical", self.metric.name)),
        };
        let has_quantile = branch.has_label("quantile") == Some(true)
            && (self.metric.sampled.is_some() || read.names("quantile"));
        for policy in output.possible_policies() {
            let possible = self.metric.possible_merges(aggregate, policy, has_quantile);
            if branch.sampled.is_some() && possible.iter().all(|possible| possible.merge.is_none()) {
                return false;
            }
            let effect = |possible: &PossibleMerge| {
                let change = match possible.merge.clone() {
                    Some(merge) => {
                        Change::Merged(Merged { merge, many, skips: possible.skips.max(output.skips()) })
                    }
                    None => Change::Dropped { all: has_quantile || self.metric.name.ends_with("_created") },
                };
                let assumption = possible.assumption.clone();
                Effect { rule: Some(rule), metric: self.served_name.into(), change, assumption }
            };
            let harmful: Vec<_> =
                possible.iter().map(effect).filter(|effect| effect.judge(read).is_some()).collect();
            let is_harmed_by_all = harmful.len() == possible.len();
            if let Some(first) = harmful.into_iter().next() {
                let of_type = if is_harmed_by_all { None } else { first.assumption };
                self.add(Some(rule), first.change, of_type.or(assumption.clone()));
            }
            let rolls_up = |possible: &PossibleMerge| {
                possible.merge == Some(Merge::Counter)
                    && self.metric.output_name(self.scenario, output.output, possible.merge.as_ref()).rolls_up
            };
            if let Some(counter) = possible.into_iter().find(rolls_up) {
                for label in gained_rollup_labels(branch)
                    .into_iter()
                    .filter(|label| read.depends_on(label) || read.names(label))
                {
                    self.add(
                        Some(rule),
                        Change::Gained(label),
                        counter.assumption.clone().or(assumption.clone()),
                    );
                }
            }
        }
        true
    }

    /// Whether the query asks only for series that `top` never folds.
    fn is_answered_by(&self, top: &Top) -> bool {
        asks_only_for_always_named(self.new, top)
            || (asks_for_the_leaders(self.new, self.served_name, top) && !self.is_ranked_in_part(top))
    }

    /// Whether an earlier rule may take some series of a value, such as one partition of a topic. `top` then ranks
    /// the rest of that value alone, and may fold it.
    fn is_ranked_in_part(&self, top: &Top) -> bool {
        let has_top = |rule: &&Rule| rule.action.aggregate().is_some_and(|own| own.top.as_ref() == Some(top));
        let takes_a_part = |rule: &Rule| {
            let selectors = rule.selectors.iter().filter(|selector| selector.matches_name(self.served_name));
            let mut matchers = selectors.flat_map(Selector::matchers);
            rule.condition.is_some() || matchers.any(|matcher| ![&top.of, JOB].contains(&matcher.label()))
        };
        let rules = self.scenario.job.plan.rules.iter().filter(|rule| rule.matches_name(self.served_name));
        // What a `drop` takes is reported as lost.
        let is_served = |rule: &&Rule| rule.decides() && !matches!(rule.action, Action::Drop);
        rules.take_while(|rule| !has_top(rule)).filter(is_served).any(takes_a_part)
    }

    fn add(&mut self, rule: Option<usize>, change: Change, assumption: Option<String>) {
        self.effects.add(rule, self.served_name, change, assumption);
    }
}

/// The label that marks these series as merged counters, unless they have it already.
fn gained_rollup_labels(branch: Branch<'_>) -> BTreeSet<String> {
    match branch.sampled.and_then(|series| series.labels.get(ROLLUP.0)) {
        Some(values) => {
            let others = values.iter().filter(|value| *value != ROLLUP.1);
            others.map(|value| rollup_label(&Labels::from_iter([(ROLLUP.0, value)]))).collect()
        }
        None => [ROLLUP.0.to_owned()].into(),
    }
}

/// Whether the query's matchers let through nothing but what `always` selects.
fn asks_only_for_always_named(read: &Read, top: &Top) -> bool {
    let is_implied = |always: &Matcher| {
        read.selection.matchers_of(always.label()).any(|own| {
            own == always
                || own.listed_values().is_some_and(|values| values.iter().all(|value| always.matches(value)))
        })
    };
    let may_find_other = read.selection.matchers_of(&top.of).all(|own| own.matches(OTHER));
    // `__other__` can pass a matcher such as `queue!="a"`, though none of its members does.
    top.always.iter().any(|selector| {
        let reads_of = selector.matchers().iter().any(|matcher| matcher.label() == top.of);
        selector.matchers().iter().all(is_implied) && !(reads_of && may_find_other)
    })
}

/// Whether the query is a `topk` over all of a metric that `top` ranks by, leaves out `__other__`, and asks
/// for no more values than are always named.
fn asks_for_the_leaders(read: &Read, name: &str, top: &Top) -> bool {
    let leaves_out_other = |matcher: &Matcher| matcher.label() == top.of && matcher.excludes_only(OTHER);
    let matchers = &read.selection.matchers;
    read.greatest.is_some_and(|count| count <= top.leaders() / top.rank_by.len().max(1))
        && top.rank_by.iter().any(|ranked| ranked == name)
        && read.need.labels.named().eq([top.of.as_str()])
        && matchers.iter().any(leaves_out_other)
        && matchers.iter().all(|matcher| matcher.label() == JOB || leaves_out_other(matcher))
        && read.selection.variable_labels.iter().all(|label| label == JOB)
}
