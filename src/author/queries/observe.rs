//! The effects on a selector that a sample shows.

use super::effect::{Change, Effects, Merged, probes};
use super::job::{JOB, PARTS, Scenario};
use super::promql::{QueryMatcher, Read};
use super::trace::{Input, Output, Route, Trace, case_of};
use crate::model::Labels;
use crate::rules::{Matcher, Merge, OTHER, Top};

/// Compares what one selector finds in a scrape with what another finds in the output of the rules. They
/// are the same selector, unless the second is tried as a replacement for the first.
pub(super) struct Observer<'a> {
    pub scenario: &'a Scenario<'a>,
    pub read: &'a Read,
    pub trace: &'a Trace,
    pub served_read: &'a Read,
    pub served_name: &'a str,
    pub effects: &'a mut Effects,
}

/// How a selector loses a series.
#[derive(PartialEq)]
struct Loss {
    rule: Option<usize>,
    /// Set if the series is served, but with another value of this label.
    hidden_by: Option<String>,
}

impl<'a> Observer<'a> {
    /// Adds the effects. False if the selector finds no scraped series.
    pub fn run(&mut self) -> bool {
        let named: Vec<_> = self.read.named_labels().filter(|label| self.has(label)).collect();
        let passing = self.passing_cases();
        let (mut found, mut survives) = (false, false);
        let mut losses = Vec::new();
        for input in &self.trace.inputs {
            if self.rejection(self.read, &input.labels).is_some() {
                input.routes.iter().for_each(|route| self.unselected(input, route));
                continue;
            }
            found = true;
            let typical = named.iter().all(|label| !input.labels.get(label).is_empty());
            let first = &input.routes[0];
            for (route, passes) in input.routes.iter().zip(&passing) {
                match self.selected(input, route) {
                    Ok(()) => survives |= *passes && (typical || !self.can_be_typical()),
                    Err(loss) if *passes && !losses.contains(&loss) => losses.push(loss),
                    Err(_) => {}
                }
                let indices = |route| self.served(route).map(|(at, _)| at);
                let has_moved = !indices(route).eq(indices(first));
                if let Some((_, moved)) = self.served(route).next().filter(|_| has_moved) {
                    self.add(moved.rule.or(first.last_rule), Change::MovesByValue);
                }
            }
        }
        for Loss { rule, hidden_by } in losses {
            let change = match hidden_by {
                Some(label) => Change::Rewritten { label, unmatched: !survives },
                None => Change::Dropped { all: !survives },
            };
            self.add(rule, change);
        }
        for output in self.trace.outputs.iter().filter(|it| it.other_writer.is_some()) {
            if self.finds(output) {
                found = true;
                self.add(output.other_writer, Change::Extra);
            }
        }
        found
    }

    /// For the trace of another metric: adds an effect if the selector finds any of its outputs, and says so.
    pub fn run_on_other_writer(&mut self) -> bool {
        let found: Vec<&Output> = self.trace.outputs.iter().filter(|output| self.finds(output)).collect();
        found.iter().for_each(|output| self.add(output.rule, Change::Extra));
        !found.is_empty()
    }

    /// For a selector that names what a rule writes: adds an effect for each label that it needs in vain.
    pub fn run_on_new_name(&mut self) {
        let read = self.read;
        let outputs = || self.trace.outputs.iter().filter(|output| output.name == self.served_name);
        let needs = |label: &&str| {
            read.need.labels.named().any(|named| named == *label)
                || read.selection.matchers_of(label).any(|matcher| matcher.accepts("") != Some(true))
        };
        let is_gone = |label: &&str| self.has(label) && outputs().all(|it| it.labels.get(label).is_empty());
        let gone: Vec<&str> = read.named_labels().filter(needs).filter(is_gone).collect();
        let rule = outputs().find_map(|output| output.rule);
        gone.into_iter().for_each(|label| self.add(rule, Change::Removed(label.into())));
    }

    /// Whether any scraped series of the metric has the label.
    fn has(&self, label: &str) -> bool {
        self.trace.labels.contains(label)
    }

    fn finds(&self, output: &Output) -> bool {
        output.name == self.served_name && self.rejection(self.served_read, &output.labels).is_none()
    }

    /// The route's outputs that have the served name, with their indices.
    fn served(&self, route: &'a Route) -> impl Iterator<Item = (usize, &'a Output)> + use<'a> {
        let (trace, name) = (self.trace, self.served_name);
        route
            .outputs
            .iter()
            .map(move |&at| (at, &trace.outputs[at]))
            .filter(move |(_, output)| output.name == name)
    }

    /// A matcher with a variable selects series without the label too, but is not written for them.
    fn can_be_typical(&self) -> bool {
        self.read.selection.matchers.iter().any(|matcher| matcher.has_variable() && self.has(&matcher.label))
    }

    /// For each case, whether a value of that case can pass the query's own comparison.
    fn passing_cases(&self) -> Vec<bool> {
        let Trace { conditions, cases, .. } = self.trace;
        let filter = self.read.need.filter;
        let values = probes(conditions.iter().copied().chain(filter));
        let passing = values.into_iter().filter(|value| filter.is_none_or(|filter| filter.holds(*value)));
        let passing: Vec<_> = passing.map(|value| case_of(conditions, value)).collect();
        cases.iter().map(|value| passing.contains(&case_of(conditions, *value))).collect()
    }

    /// A matcher that the labels fail. A variable or a target's label may have any value. A label that this
    /// metric never has may come from Prometheus, so its absence rules no series out.
    fn rejection<'r>(&self, read: &'r Read, labels: &Labels<'_>) -> Option<&'r QueryMatcher> {
        read.selection.matchers.iter().filter(|matcher| !matcher.has_variable()).find(|matcher| match labels
            .get(&matcher.label)
        {
            "" if !self.has(&matcher.label) || self.scenario.target_labels.contains(&matcher.label) => false,
            value => !Scenario::is_from_target(value) && !matcher.may_give(value, true),
        })
    }

    /// Follows a series that the selector finds.
    fn selected(&mut self, input: &Input, route: &'a Route) -> Result<(), Loss> {
        let lost = |rule, hidden_by| Err(Loss { rule, hidden_by });
        let mut outcome = lost(route.last_rule, None);
        for (_, output) in self.served(route) {
            if output.is_merged() && output.merge.is_none() {
                outcome = outcome.or(lost(output.rule, None));
                continue;
            }
            match self.rejection(self.served_read, &output.labels) {
                Some(matcher) if output.labels.get(&matcher.label).is_empty() && outcome.is_err() => {
                    outcome = Ok(());
                    if self.served(route).count() == 1 {
                        self.add(output.rule, Change::Removed(matcher.label.clone()));
                    } else {
                        outcome = lost(output.rule, None);
                    }
                }
                Some(matcher) => outcome = outcome.or(lost(output.rule, Some(matcher.label.clone()))),
                None => {
                    if outcome.is_ok() {
                        self.add(
                            output.rule.or(self.served(route).find_map(|(_, it)| it.rule)),
                            Change::Extra,
                        );
                    }
                    outcome = Ok(());
                    self.compare(&input.labels, output);
                    self.merged(&input.labels, output);
                    if output.is_unshared_bound {
                        self.add(output.rule, Change::Dropped { all: false });
                    }
                }
            }
        }
        outcome
    }

    /// A series that the selector does not find may be merged into one that it does.
    fn unselected(&mut self, input: &Input, route: &'a Route) {
        let Some(matcher) = self.rejection(self.read, &input.labels) else { return };
        for (_, output) in self.served(route) {
            if self.finds(output) {
                let removed = output.labels.get(&matcher.label).is_empty() && !matcher.is_about_presence();
                self.add(
                    output.rule,
                    if removed { Change::Removed(matcher.label.clone()) } else { Change::Extra },
                );
            }
        }
    }

    fn compare(&mut self, before: &Labels<'_>, output: &Output) {
        let (read, after) = (self.read, &output.labels);
        for (label, value) in before.iter().filter(|(label, value)| after.get(label) != *value) {
            let has_matcher = self.served_read.selection.matchers_of(label).next().is_some();
            let matters = read.depends_on(label) || (has_matcher && Scenario::is_from_target(value));
            let removed = after.get(label).is_empty();
            if removed && (matters || read.selection.looks_at(label)) {
                self.add(output.rule, Change::Removed(label.into()));
            } else if !removed && matters {
                self.add(output.rule, Change::Rewritten { label: label.into(), unmatched: false });
            }
        }
        for (label, _) in after.iter().filter(|(label, _)| before.get(label).is_empty()) {
            if read.depends_on(label) || (read.names(label) && !self.has(label)) {
                self.add(output.rule, Change::Gained(label.into()));
            }
        }
    }

    fn merged(&mut self, before: &Labels<'_>, output: &Output) {
        // A group of one may be larger on another target or tomorrow: if its neighbours are now, or if
        // it is one part of something, such as the only partition of a topic that this broker has.
        let any_has_many = || self.trace.outputs.iter().any(|it| it.name == output.name && it.members > 1);
        let may_grow = |(label, value)| {
            let now = output.labels.get(label);
            let was_a_part = || PARTS.contains(&label) && (output.claim.aggregated || now.is_empty());
            now != value && (was_a_part() || any_has_many())
        };
        let mut many = output.members > 1 || before.iter().any(may_grow);
        let Some(merge) = output.merge.clone().filter(|_| output.claim.aggregated || many) else { return };
        let top = output.rule.and_then(|rule| self.scenario.aggregate(rule)?.top.as_ref());
        if let Some(top) = top.filter(|top| !output.labels.get(&top.of).is_empty()) {
            many = true;
            let is_answered = asks_only_for_always_named(self.served_read, top)
                || (merge == Merge::Sum && asks_for_the_leaders(self.served_read, self.served_name, top));
            for label in [&top.of].into_iter().chain(&top.fold).filter(|_| !is_answered) {
                let matters = self.read.depends_on(label) || self.read.selection.looks_at(label);
                if matters && !output.labels.get(label).is_empty() {
                    self.add(output.rule, Change::Folded(label.clone()));
                }
            }
        }
        self.add(output.rule, Change::Merged(Merged { merge, many, skips: output.skips }));
    }

    fn add(&mut self, rule: Option<usize>, change: Change) {
        let assumption = match &change {
            Change::Removed(label) => self.scenario.assumption_for_removing(label),
            _ => None,
        };
        self.effects.add(rule, self.served_name, change, assumption);
    }
}

/// Whether the query's matchers let through nothing but what `always` selects.
pub(super) fn asks_only_for_always_named(read: &Read, top: &Top) -> bool {
    let is_implied = |always: &Matcher| {
        read.selection.matchers_of(always.label()).any(|own| {
            own.to_string() == QueryMatcher::from(always).to_string()
                || own.listed_values().is_some_and(|values| values.iter().all(|value| always.matches(value)))
        })
    };
    let may_find_other = read.selection.matchers_of(&top.of).all(|own| own.accepts(OTHER) != Some(false));
    // `__other__` can pass a matcher such as `topic!="a"`, though none of its members does.
    top.always.iter().any(|selector| {
        let reads_of = selector.matchers().iter().any(|matcher| matcher.label() == top.of);
        selector.matchers().iter().all(is_implied) && !(reads_of && may_find_other)
    })
}

/// Whether the query is a `topk` over all of a metric that `top` ranks by, leaves out `__other__`, and asks
/// for no more values than are always named.
pub(super) fn asks_for_the_leaders(read: &Read, name: &str, top: &Top) -> bool {
    let leaves_out_other = |matcher: &QueryMatcher| matcher.label == top.of && matcher.excludes_only(OTHER);
    let matchers = &read.selection.matchers;
    read.greatest.is_some_and(|count| count <= top.leaders() / top.rank_by.len().max(1))
        && top.rank_by.iter().any(|ranked| ranked == name)
        && read.need.labels.named().eq([top.of.as_str()])
        && matchers.iter().any(leaves_out_other)
        && matchers.iter().all(|matcher| matcher.label == JOB || leaves_out_other(matcher))
}
