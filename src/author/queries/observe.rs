//! The effects on a selector that a sample shows.

use std::collections::{BTreeSet, HashMap};

use super::effect::{Change, Effects, Merged, probes};
use super::fates::{Fate, Name, Output, case_of};
use super::promql::{Read, Test};
use super::sample::Metric;
use super::{INSTANCE, Job, PARTS};
use crate::exposition::Labels;
use crate::rules::Action;

/// Adds the effects on the series of one name. False if the selector finds none, before or after.
pub(super) fn observe(
    job: &Job,
    read: &Read,
    name: &str,
    scraped: Option<&Metric>,
    fates: &Name<'_>,
    effects: &mut Effects,
) -> bool {
    let has = |label: &str| scraped.is_some_and(|metric| metric.labels.contains(label));
    let any_has_many = fates.outputs.iter().any(|output| output.members > 1);
    Observer { job, read, name, fates, effects, has: &has, any_has_many, met: BTreeSet::new() }.run()
}

struct Observer<'a> {
    job: &'a Job,
    read: &'a Read,
    name: &'a str,
    fates: &'a Name<'a>,
    /// Whether any scraped series of this name has the label.
    has: &'a dyn Fn(&str) -> bool,
    any_has_many: bool,
    /// The outputs that selected series feed.
    met: BTreeSet<usize>,
    effects: &'a mut Effects,
}

impl<'a> Observer<'a> {
    fn run(&mut self) -> bool {
        let fates = self.fates;
        let named: Vec<_> = self.read.named_labels().filter(|label| (self.has)(label)).collect();
        let passing = self.passing_cases();
        let (mut found, mut survives) = (false, false);
        let mut losses = Vec::new();
        for series in fates.inputs.chunks(fates.cases.len().max(1)) {
            if self.rejection(series[0].labels).is_some() {
                series.iter().for_each(|fate| self.unselected(fate));
                continue;
            }
            found = true;
            let typical = named.iter().all(|label| !series[0].labels.get(label).is_empty());
            for (fate, passes) in series.iter().zip(&passing) {
                match self.selected(fate) {
                    Ok(()) => survives |= *passes && (typical || !self.can_be_typical()),
                    Err(loss) if *passes && !losses.contains(&loss) => losses.push(loss),
                    Err(_) => {}
                }
                if let Some(moved) = fate.feeds.first().filter(|_| fate.feeds != series[0].feeds) {
                    self.add(fates.outputs[*moved].rule.or(series[0].last_rule), Change::MovesByValue);
                }
            }
        }
        for (rule, label) in losses {
            let change = match label {
                Some(label) => Change::Rewritten { label, unmatched: !survives },
                None => Change::Dropped { all: !survives },
            };
            self.add(rule, change);
        }
        for output in fates.outputs.iter().filter(|output| output.intruder.is_some()) {
            if self.rejection(&output.labels).is_none() {
                found = true;
                self.add(output.intruder, Change::Extra);
            }
        }
        self.bounds();
        found
    }

    /// A matcher with a variable selects series without the label too, but is not written for them.
    fn can_be_typical(&self) -> bool {
        self.read.selection.tests.iter().any(|test| test.accepts("").is_none() && (self.has)(&test.label))
    }

    /// For each case, whether a value of that case can pass the query's own comparison.
    fn passing_cases(&self) -> Vec<bool> {
        let Name { conditions, cases, .. } = self.fates;
        let filter = self.read.need.filter;
        let values = probes(conditions.iter().copied().chain(filter));
        let passing = values.into_iter().filter(|value| filter.is_none_or(|filter| filter.holds(*value)));
        let passing: Vec<_> = passing.map(|value| case_of(conditions, value)).collect();
        cases.iter().map(|value| passing.contains(&case_of(conditions, *value))).collect()
    }

    /// A matcher that the labels fail. A label that this metric never has may come from the target,
    /// and the value of `instance` stands for every target, so neither rules a series out.
    fn rejection(&self, labels: &Labels<'_>) -> Option<&'a Test> {
        self.read.selection.tests.iter().find(|test| {
            let value = labels.get(&test.label);
            let unknown = test.label == INSTANCE || (value.is_empty() && !(self.has)(&test.label));
            !unknown && !test.may_give(value, true)
        })
    }

    /// Follows a selected series. If the selector loses it: the rule, and the label that hides it.
    fn selected(&mut self, fate: &Fate<'_>) -> Result<(), (Option<usize>, Option<String>)> {
        let before = self.job.as_scraped(fate.labels);
        let mut outcome = Err((fate.last_rule, None));
        for &at in &fate.feeds {
            let output = &self.fates.outputs[at];
            if output.is_merged() && output.merge.is_none() {
                outcome = outcome.or(Err((output.rule, None)));
                continue;
            }
            match self.rejection(&output.labels) {
                Some(test) if output.labels.get(&test.label).is_empty() && outcome.is_err() => {
                    outcome = Ok(());
                    if fate.feeds.len() == 1 {
                        self.add(output.rule, Change::Removed(test.label.clone()));
                    } else {
                        outcome = Err((output.rule, None));
                    }
                }
                Some(test) => outcome = outcome.or(Err((output.rule, Some(test.label.clone())))),
                None => {
                    if outcome.is_ok() {
                        self.add(output.rule.or(self.fates.outputs[fate.feeds[0]].rule), Change::Extra);
                    }
                    outcome = Ok(());
                    self.compare(&before, output);
                    if self.met.insert(at) {
                        self.merged(&before, output);
                    }
                }
            }
        }
        outcome
    }

    fn unselected(&mut self, fate: &Fate<'_>) {
        for output in fate.feeds.iter().map(|at| &self.fates.outputs[*at]) {
            let Some(test) = self.rejection(fate.labels).filter(|_| self.rejection(&output.labels).is_none())
            else {
                continue;
            };
            let removed = output.labels.get(&test.label).is_empty() && !test.is_about_presence();
            self.add(output.rule, if removed { Change::Removed(test.label.clone()) } else { Change::Extra });
        }
    }

    fn compare(&mut self, before: &Labels<'_>, output: &Output) {
        let (read, after) = (self.read, &*output.labels);
        if before == after {
            return;
        }
        for (label, value) in before.iter().filter(|(label, value)| after.get(label) != *value) {
            let is_tested = read.selection.tests_of(label).next().is_some();
            let unchecked = label == INSTANCE && is_tested && !value.is_empty();
            let removed = after.get(label).is_empty();
            if removed && (read.depends_on(label) || unchecked || read.selection.looks_at(label)) {
                self.add(output.rule, Change::Removed(label.into()));
            } else if !removed && (read.depends_on(label) || unchecked) {
                self.add(output.rule, Change::Rewritten { label: label.into(), unmatched: false });
            }
        }
        for (label, _) in after.iter().filter(|(label, _)| before.get(label).is_empty()) {
            if read.depends_on(label) || (read.names(label) && !(self.has)(label)) {
                self.add(output.rule, Change::Gained(label.into()));
            }
        }
    }

    fn merged(&mut self, before: &Labels<'_>, output: &Output) {
        // A group of one may be larger on another target or tomorrow: if its neighbours are now, or if
        // it is one part of something, such as the only partition of a topic that this broker has.
        let may_grow = |(label, value)| {
            let now = output.labels.get(label);
            let was_a_part = || PARTS.contains(&label) && (output.aggregated || now.is_empty());
            now != value && (self.any_has_many || was_a_part())
        };
        let mut many = output.members > 1 || before.iter().any(may_grow);
        let Some(merge) = output.merge.clone().filter(|_| output.aggregated || many) else { return };
        if let Some(Action::Aggregate(aggregate)) = output.rule.map(|rule| &self.job.plan.rules[rule].action)
            && let Some(top) = aggregate.top.as_ref().filter(|top| !output.labels.get(&top.of).is_empty())
        {
            many = true;
            for label in [&top.of].into_iter().chain(&top.fold) {
                let matters = self.read.depends_on(label) || self.read.selection.looks_at(label);
                if matters && !output.labels.get(label).is_empty() {
                    self.add(output.rule, Change::Folded(label.clone()));
                }
            }
        }
        self.add(output.rule, Change::Merged(Merged { merge, many, skips: output.skips }));
    }

    /// A merged histogram keeps only the bounds that all of its members have.
    fn bounds(&mut self) {
        let fates = self.fates;
        if !(self.has)("le") {
            return;
        }
        let without_bound = |output: &Output| {
            let mut labels = Labels::clone(&output.labels);
            labels.remove("le").map(|_| labels)
        };
        let mut most = HashMap::new();
        for output in fates.outputs.iter().filter(|output| output.is_merged()) {
            let Some(group) = without_bound(output) else { continue };
            let members = most.entry(group).or_insert(0);
            *members = output.members.max(*members);
        }
        let lacking = |output: &&Output| {
            without_bound(output)
                .and_then(|group| most.get(&group))
                .is_some_and(|most| output.members < *most)
        };
        if let Some(output) = self.met.iter().map(|at| &fates.outputs[*at]).find(lacking) {
            self.add(output.rule, Change::Dropped { all: false });
        }
    }

    fn add(&mut self, rule: Option<usize>, change: Change) {
        self.effects.add(rule, self.name, change, None);
    }
}
