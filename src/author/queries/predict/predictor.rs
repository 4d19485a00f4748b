//! The effects on a selector that follow from the rules alone, for series that no sample shows.
//!
//! Whatever could happen is reported. What hangs on a guess about the series carries that assumption.

use std::collections::BTreeSet;

use super::merges::possible_merges;
use super::paths::{MetricFacts, Path, Served, can_hold, paths};
use crate::author::queries::effect::{Change, Effect, Effects, Merged};
use crate::author::queries::job::{INSTANCE, JOB, Scenario};
use crate::author::queries::observe::{asks_for_the_leaders, asks_only_for_always_named};
use crate::author::queries::promql::Read;
use crate::author::queries::sample::{Metric, Sample};
use crate::model::{BOUND_LABELS, MetricType, NAME_LABEL};
use crate::rules::{Action, Aggregate, Grouping, Merge, OutputName, ROLLUP, Rename, Rule, TARGET_LABELS};

pub(in crate::author::queries) struct Predictor<'a> {
    pub scenario: &'a Scenario<'a>,
    pub sample: Option<&'a Sample>,
    pub read: &'a Read,
    pub effects: &'a mut Effects,
    /// The other names that the selected series go into.
    pub replacements: &'a mut BTreeSet<String>,
}

impl<'a> Predictor<'a> {
    /// For a selector with an open set of names: any rule that may touch one of them is reported.
    pub fn pattern(&mut self) {
        let selection = &self.read.selection;
        let prefix = selection.name_prefix();
        let overlaps = |other: &str| other.starts_with(prefix) || prefix.starts_with(other);
        let foreign = self.sample.is_some_and(|sample| !sample.has_relative_of(prefix));
        for (at, rule) in self.scenario.rules().filter(|(_, rule)| !matches!(rule.action, Action::Keep)) {
            let reads = rule.selectors.iter().any(|selector| match selector.exact_name() {
                Some(name) => ["", "_bucket", "_sum", "_count"]
                    .iter()
                    .any(|end| selection.matches_name(&format!("{name}{end}"))),
                None => overlaps(selector.name_prefix()) && !(foreign && selector.matches_every_name()),
            });
            let renames = rule.action.aggregate().and_then(|aggregate| aggregate.rename.as_ref());
            let writes = renames
                .is_some_and(|name| overlaps(name.as_str().split('*').next().unwrap_or_default()))
                || rule.action.relabel_steps().iter().any(|step| step.writes_name());
            if reads || (writes && self.sample.is_none()) {
                let assumption = "the rule matches a metric that the query reads".to_owned();
                self.effects.add(Some(at), &selection.to_string(), Change::Unknown, Some(assumption));
            }
        }
    }

    /// For one name. `foreign`: nothing suggests that this job scrapes it.
    pub fn metric(&mut self, name: &str, foreign: bool) {
        let scraped = self.sample.and_then(|sample| sample.metric(name));
        let guessed = ["_bucket", "_sum", "_count", "_created"].iter().find_map(|end| name.strip_suffix(end));
        // A name that the sample has as a plain metric is no histogram or summary.
        let plain = |family: &&str| {
            self.sample
                .and_then(|it| it.metric(family))
                .is_some_and(|it| it.metric_type != MetricType::Summary)
        };
        let guessed = guessed.filter(|family| !plain(family));
        let scenario = self.scenario;
        let has = |label: &str| match label {
            _ if scenario.target_labels.contains(label) => Some(true),
            JOB => None,
            _ => scraped.map(|metric| metric.labels.contains(label)),
        };
        let known = MetricFacts {
            name,
            family: scraped.map_or(guessed.unwrap_or(name), |metric| &metric.family),
            family_is_sure: scraped.is_some() || name.ends_with("_bucket"),
            has: &has,
            foreign,
            job: scenario.job.name.as_deref(),
        };
        if self.written_from_others(name, guessed) && scraped.is_none() {
            return;
        }
        let first = self.effects.0.len();
        let Some(paths) = paths(scenario, &known) else {
            let assumption = "one of the very many paths through the rules changes it".to_owned();
            return self.effects.add(None, name, Change::Unknown, Some(assumption));
        };
        self.follow(&known, scraped, &paths);
        if self.sample.is_some() && scraped.is_none() {
            for effect in &mut self.effects.0[first..] {
                let also = effect
                    .assumption
                    .as_ref()
                    .map(|assumption| format!(" and {assumption}"))
                    .unwrap_or_default();
                effect.assumption = Some(format!("{name}, which the sample lacks, is ever scraped{also}"));
            }
        }
    }

    /// Adds the effects of every path that the metric's series can take.
    fn follow(&mut self, known: &MetricFacts<'_>, scraped: Option<&Metric>, paths: &[Path<'_>]) {
        let name = known.name;
        let (selected, others): (Vec<_>, Vec<_>) =
            paths.iter().partition(|path| self.excluded_by(path, scraped).is_empty());
        let passes = |path: &Path<'_>| path.has_value_passing(self.read.need.filter);
        let survives =
            selected.iter().any(|path| !path.outputs.is_empty() && passes(path) && self.is_typical(path));
        let lost: Vec<_> = selected.iter().filter(|path| path.outputs.is_empty() && passes(path)).collect();
        for path in lost.into_iter().filter(|path| path.lost_at.is_none()) {
            let assumption = path.assumption.clone().filter(|_| survives);
            self.effects.add(path.last_rule, name, Change::Dropped { all: !survives }, assumption);
        }
        for path in selected {
            self.selected(known, scraped, path);
        }
        for path in others {
            self.unselected(name, scraped, path);
        }
    }

    /// Looks at the rules that may give other metrics this name. True if the name is one that only they write,
    /// as `global_*` is, so that the query was written for their output.
    fn written_from_others(&mut self, name: &str, family: Option<&str>) -> bool {
        let mut is_new_name = false;
        for (at, rule) in self.scenario.rules() {
            let rename = rule.action.aggregate().and_then(|aggregate| aggregate.rename.as_ref());
            let writes_it = [name].into_iter().chain(family).any(|output| may_rename_to(rule, output));
            if let Some(aggregate) = rule.action.aggregate().filter(|_| writes_it) {
                if rename.is_some_and(|rename| rename.as_str().contains('*') && rename.apply(name) != name) {
                    is_new_name = true;
                    self.labels_of_new_name(name, at, aggregate);
                } else {
                    self.effects.add(Some(at), name, Change::Extra, None);
                }
            }
            if self.sample.is_none() && rule.action.relabel_steps().iter().any(|step| step.writes_name()) {
                let assumption = format!("its relabelling gives some series the name {name}");
                self.effects.add(Some(at), name, Change::Extra, Some(assumption));
            }
        }
        is_new_name
    }

    fn labels_of_new_name(&mut self, name: &str, rule: usize, aggregate: &Aggregate) {
        let read = self.read;
        let needed = read.named_labels().filter(|label| {
            read.depends_on(label)
                || read.selection.matchers_of(label).any(|matcher| matcher.accepts("") != Some(true))
        });
        for label in needed.filter(|label| !self.scenario.keeps(aggregate, label)) {
            let assumption = match self.is_scraped(label, None) {
                Some(false) => continue,
                Some(true) => self.scenario.assumption_for_removing(label),
                None => Some(format!("{label} is a label of the series and not of their target")),
            };
            self.effects.add(Some(rule), name, Change::Removed(label.into()), assumption);
        }
    }

    /// The labels by which the query's matchers rule out the series of this path.
    fn excluded_by(&self, path: &Path<'_>, scraped: Option<&Metric>) -> Vec<&'a str> {
        let matchers = &self.read.selection.matchers;
        let facts = || {
            path.facts
                .iter()
                .map(|(matcher, holds)| (matcher, *holds))
                .chain(matchers.iter().map(|it| (it, true)))
        };
        let labels = matchers.iter().map(|matcher| matcher.label.as_str());
        let from_target = |label: &str| scraped.is_some_and(|metric| !metric.labels.contains(label));
        labels.filter(|label| !from_target(label) && !can_hold(facts(), label)).collect()
    }

    /// Whether the series have every label that the query takes a variable's value for.
    fn is_typical(&self, path: &Path<'_>) -> bool {
        let varying = self.read.selection.matchers.iter().filter(|matcher| matcher.has_variable());
        varying.into_iter().all(|matcher| !lacks(path, &matcher.label))
    }

    fn selected(&mut self, known: &MetricFacts<'_>, scraped: Option<&Metric>, path: &Path<'_>) {
        let name = known.name;
        if let Some(rule) = path.lost_at {
            self.effects.add(
                Some(rule),
                name,
                Change::Unknown,
                Some("its relabelling changes the name".into()),
            );
        }
        for aggregate in path.renamed_by.iter().map(|at| self.scenario.aggregate(*at)) {
            self.replacements.insert(OutputName::new(name, known.role(scraped), name, aggregate, None).name);
        }
        if path.outputs.len() > 1 {
            let rule = path.outputs.iter().find_map(|output| output.aggregate);
            self.effects.add(rule, name, Change::Extra, path.assumption.clone());
        }
        for output in &path.outputs {
            let Some(rule) = output.aggregate.or(output.relabels.last().map(|(rule, _)| *rule)) else {
                continue;
            };
            self.labels(name, scraped, path, output, rule);
            self.merges(known, scraped, path, output, rule);
            if !path.conditions.is_empty() {
                self.effects.add(Some(rule), name, Change::MovesByValue, path.assumption.clone());
            }
        }
    }

    /// Series that the matchers rule out may be let in once the labels at fault have changed.
    fn unselected(&mut self, name: &str, scraped: Option<&Metric>, path: &Path<'_>) {
        for output in &path.outputs {
            let lets_in = |label: &&str| match self.label_change(output, label)? {
                (_, Change::Removed(_))
                    if self.read.selection.matchers_of(label).any(|it| it.accepts("") == Some(false)) =>
                {
                    None
                }
                (_, Change::Rewritten { .. }) if self.wants_unwritten_value(output, label) => None,
                (rule, _) => Some(rule),
            };
            let rules: Option<Vec<_>> = self.excluded_by(path, scraped).iter().map(lets_in).collect();
            if let Some(rules) = rules {
                self.effects.add(rules.first().copied(), name, Change::Extra, path.assumption.clone());
            }
        }
    }

    /// Whether the query asks for one value of the label, which no relabelling on the way can write.
    fn wants_unwritten_value(&self, output: &Served<'_>, label: &str) -> bool {
        // A bound has several spellings, so its text proves nothing.
        if BOUND_LABELS.contains(&label) {
            return false;
        }
        let mut wanted = self.read.selection.matchers_of(label).filter_map(|matcher| matcher.only_value());
        wanted.any(|value| !output.relabels.iter().any(|(_, step)| step.may_write_value(label, value)))
    }

    /// What may happen to a label on the way to the output, and by which rule.
    fn label_change(&self, output: &Served<'_>, label: &str) -> Option<(usize, Change)> {
        let aggregate = output.aggregate.and_then(|at| Some((at, self.scenario.aggregate(at)?)));
        if let Some((at, aggregate)) = aggregate {
            if !self.scenario.keeps(aggregate, label) {
                return Some((at, Change::Removed(label.into())));
            }
            let name = self.read.selection.name.as_deref().unwrap_or_default();
            if aggregate.top.as_ref().is_some_and(|top| {
                top.folds(label)
                    && !asks_for_the_leaders(self.read, name, top)
                    && !asks_only_for_always_named(self.read, top)
            }) {
                let rewritten = output.relabels.iter().any(|(_, step)| step.may_write(label));
                if rewritten || self.read.depends_on(label) || self.read.selection.looks_at(label) {
                    return Some((at, Change::Folded(label.into())));
                }
            }
        }
        let (rule, step) = output.relabels.iter().rfind(|(_, step)| step.may_write(label))?;
        let rewritten = Change::Rewritten { label: label.into(), unmatched: false };
        Some((*rule, if step.removes(label) { Change::Removed(label.into()) } else { rewritten }))
    }

    fn labels(
        &mut self,
        name: &str,
        scraped: Option<&Metric>,
        path: &Path<'_>,
        output: &Served<'_>,
        rule: usize,
    ) {
        let read = self.read;
        let aggregate = output.aggregate.and_then(|at| self.scenario.aggregate(at));
        let mut labels: BTreeSet<&str> = read.named_labels().collect();
        labels.extend(scraped.iter().flat_map(|metric| &metric.labels).map(String::as_str));
        labels.extend(self.scenario.target_labels.iter().map(String::as_str));
        labels.extend(output.relabels.iter().filter_map(|(_, step)| step.target()));
        if let Some(aggregate) = aggregate {
            labels.extend(
                aggregate.top.iter().flat_map(|top| top.fold.iter().chain([&top.of])).map(String::as_str),
            );
            if let Grouping::Without(removed) = &aggregate.grouping {
                labels.extend(removed.iter().map(String::as_str));
            }
        }
        for label in labels.into_iter().filter(|label| read.depends_on(label) || read.names(label)) {
            let Some((rule, change)) = self
                .label_change(output, label)
                .filter(|_| ![NAME_LABEL, ROLLUP.0, TARGET_LABELS].contains(&label))
            else {
                continue;
            };
            let assumption = match self.is_scraped(label, scraped) {
                _ if !matches!(change, Change::Removed(_)) => None,
                _ if lacks(path, label) => continue,
                Some(false) => continue,
                Some(true) => self.scenario.assumption_for_removing(label),
                None => Some(format!("{label} is a label of {name} and not of its target")),
            };
            self.effects.add(Some(rule), name, change, assumption.or(path.assumption.clone()));
        }
        let removes_unlisted = aggregate.is_some_and(|own| matches!(own.grouping, Grouping::By(_)));
        let writes_unlisted = output.relabels.iter().any(|(_, step)| step.target().is_none());
        let needs_unlisted = read.need.labels.is_open() || read.selection.may_match_any_label;
        if needs_unlisted && (writes_unlisted || (removes_unlisted && scraped.is_none())) {
            self.effects.add(Some(rule), name, Change::OtherLabels, path.assumption.clone());
        }
    }

    fn merges(
        &mut self,
        known: &MetricFacts<'_>,
        scraped: Option<&Metric>,
        path: &Path<'_>,
        output: &Served<'_>,
        rule: usize,
    ) {
        let (name, read) = (known.name, self.read);
        let aggregate = output.aggregate.and_then(|at| self.scenario.aggregate(at));
        let collides =
            aggregate.is_none().then(|| format!("the relabelling makes series of {name} identical"));
        let otherwise = collides.or(path.assumption.clone());
        let has_quantile = scraped.map_or(read.names("quantile"), |it| it.labels.contains("quantile"));
        for (skips, possible) in
            possible_merges(&self.scenario.job.plan, aggregate, known, scraped, has_quantile)
        {
            let effect = |(merge, assumption): &(Option<Merge>, Option<String>)| {
                let change = match merge.clone() {
                    Some(merge) => Change::Merged(Merged { merge, many: true, skips }),
                    None => Change::Dropped { all: read.names("quantile") || name.ends_with("_created") },
                };
                Effect { rule: Some(rule), metric: name.into(), change, assumption: assumption.clone() }
            };
            let harmful: Vec<_> = possible.iter().map(effect).filter(|it| it.judge(read).is_some()).collect();
            let is_certain = harmful.len() == possible.len();
            if let Some(Effect { change, assumption, .. }) = harmful.into_iter().next() {
                self.effects.add(
                    Some(rule),
                    name,
                    change,
                    assumption.filter(|_| !is_certain).or(otherwise.clone()),
                );
            }
            let counter = possible.into_iter().find(|(merge, _)| *merge == Some(Merge::Counter));
            if let Some((_, assumption)) =
                counter.filter(|_| read.depends_on(ROLLUP.0) || read.names(ROLLUP.0))
            {
                self.effects.add(
                    Some(rule),
                    name,
                    Change::Gained(ROLLUP.0.into()),
                    assumption.or(otherwise.clone()),
                );
            }
        }
    }

    /// Whether the label is the metric's own, as opposed to one that Prometheus adds for the target.
    fn is_scraped(&self, label: &str, scraped: Option<&Metric>) -> Option<bool> {
        match (label, scraped) {
            _ if self.scenario.target_labels.contains(label) => Some(true),
            (_, Some(metric)) => Some(metric.labels.contains(label)),
            (INSTANCE | JOB, None) => Some(false),
            _ if label.starts_with("exported_") => Some(false),
            _ => self.scenario.job.is_scraped_label(self.sample, label).then_some(true),
        }
    }
}

/// Whether the rule's `as` turns some name that the rule matches into `output`.
fn may_rename_to(rule: &Rule, output: &str) -> bool {
    rule.rename().map(Rename::as_str).is_some_and(|pattern| {
        pattern == output || Rename::input_of(pattern, output).is_some_and(|input| rule.matches_name(input))
    })
}

/// Whether the path is only taken by series without the label.
fn lacks(path: &Path<'_>, label: &str) -> bool {
    let mut facts =
        path.facts.iter().filter(|(matcher, _)| matcher.label == label && matcher.is_about_presence());
    facts.any(|(matcher, holds)| matcher.accepts("x") == Some(!holds))
}
