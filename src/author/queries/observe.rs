//! The effects on a selector that a sample shows.

use std::collections::{BTreeMap, BTreeSet};
use std::time::SystemTime;

use super::effect::{Change, Effects, Merged, probes};
use super::fates::{Fate, Name, Output, case_of, trace};
use super::likeness::one_of_each;
use super::promql::{Read, Test};
use super::sample::Sample;
use super::{INSTANCE, Job, PARTS};
use crate::model::Labels;
use crate::rules::Action;

/// What the sample shows of one selector, for each name that it matches.
pub(super) type Observations = BTreeMap<String, Observation>;

#[derive(Default)]
pub(super) struct Observation {
    /// The selector finds series of this name, before or after.
    pub found: bool,
    pub effects: Effects,
    /// The other names that the series feed.
    pub replacements: BTreeSet<String>,
}

/// Fills in the observations of each read, in one pass over the sample.
pub(super) fn observe(job: &Job, sample: &Sample, when: SystemTime, all: &mut [(&Read, &mut Observations)]) {
    let reads: Vec<&Read> = all.iter().map(|(read, _)| *read).collect();
    let wanted = |name: &str| reads.iter().any(|read| read.selection.matches_name(name));
    for (name, fates) in trace(job, sample, when, wanted) {
        let has = |label: &str| sample.metric(&name).is_some_and(|metric| metric.labels.contains(label));
        let any_has_many = fates.outputs.iter().any(|output| output.members > 1);
        let intruders: Vec<_> = fates.outputs.iter().filter(|output| output.intruder.is_some()).collect();
        let mut all_tests = Vec::new();
        for test in reads.iter().filter(|read| read.selection.matches_name(&name)).flat_map(|it| deciding(it))
        {
            if !all_tests.contains(&test) {
                all_tests.push(test);
            }
        }
        let series = one_of_each(&fates, &all_tests);
        for (read, observations) in all.iter_mut().filter(|(read, _)| read.selection.matches_name(&name)) {
            let Observation { found, effects, replacements } = observations.entry(name.clone()).or_default();
            replacements.extend(fates.replacements.iter().cloned());
            let mut observer =
                Observer { job, read, name: &name, fates: &fates, has: &has, any_has_many, effects };
            *found |= observer.run(&series, &intruders);
        }
    }
}

/// The matchers that can rule a series out. A variable may have any value, and the value of `instance`
/// stands for every target.
fn deciding(read: &Read) -> impl Iterator<Item = &Test> {
    read.selection.tests.iter().filter(|test| test.accepts("").is_some() && test.label != INSTANCE)
}

struct Observer<'a> {
    job: &'a Job,
    read: &'a Read,
    name: &'a str,
    fates: &'a Name,
    /// Whether any scraped series of this name has the label.
    has: &'a dyn Fn(&str) -> bool,
    any_has_many: bool,
    effects: &'a mut Effects,
}

impl<'a> Observer<'a> {
    fn run(&mut self, scraped: &[&[Fate]], intruders: &[&Output]) -> bool {
        let fates = self.fates;
        let named: Vec<_> = self.read.named_labels().filter(|label| (self.has)(label)).collect();
        let passing = self.passing_cases();
        let (mut found, mut survives) = (false, false);
        let mut losses = Vec::new();
        for series in scraped {
            if self.rejection(&series[0].labels).is_some() {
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
        for output in intruders {
            if self.rejection(&output.labels).is_none() {
                found = true;
                self.add(output.intruder, Change::Extra);
            }
        }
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
    /// so its absence rules no series out.
    fn rejection(&self, labels: &Labels<'_>) -> Option<&'a Test> {
        deciding(self.read).find(|test| {
            let value = labels.get(&test.label);
            (!value.is_empty() || (self.has)(&test.label)) && !test.may_give(value, true)
        })
    }

    /// Follows a selected series. If the selector loses it: the rule, and the label that hides it.
    fn selected(&mut self, fate: &Fate) -> Result<(), (Option<usize>, Option<String>)> {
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
                    self.compare(&fate.labels, output);
                    self.merged(&fate.labels, output);
                    if output.is_unshared_bound {
                        self.add(output.rule, Change::Dropped { all: false });
                    }
                }
            }
        }
        outcome
    }

    fn unselected(&mut self, fate: &Fate) {
        for output in fate.feeds.iter().map(|at| &self.fates.outputs[*at]) {
            let Some(test) =
                self.rejection(&fate.labels).filter(|_| self.rejection(&output.labels).is_none())
            else {
                continue;
            };
            let removed = output.labels.get(&test.label).is_empty() && !test.is_about_presence();
            self.add(output.rule, if removed { Change::Removed(test.label.clone()) } else { Change::Extra });
        }
    }

    fn compare(&mut self, before: &Labels<'_>, output: &Output) {
        let (read, after) = (self.read, &*output.labels);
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

    fn add(&mut self, rule: Option<usize>, change: Change) {
        self.effects.add(rule, self.name, change, None);
    }
}
