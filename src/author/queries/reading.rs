//! Gathers all that the rules do to the series of one selector, in one scenario.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::{HashMap, HashSet};

use super::effect::{Change, Effects};
use super::job::Scenario;
use super::observe::Observer;
use super::predict::Predictor;
use super::promql::Read;
use super::sample::{Metric, Sample, TextId, first_word};
use super::trace::{Trace, Traces};
use crate::rules::{Rule, Selector};

pub(super) struct Reader<'a> {
    pub scenario: Scenario<'a>,
    pub sample: Option<&'a Sample>,
    traces: Traces,
    /// The names that recording rules write.
    recorded: BTreeSet<String>,
    needs_prediction: bool,
}

#[derive(Default)]
pub(super) struct Reading {
    pub effects: Effects,
    /// For each metric, the other names that its series go into.
    pub replacements: BTreeMap<String, BTreeSet<String>>,
    /// The sample has series that the selector finds.
    pub is_in_sample: bool,
    /// It may find series that this job scrapes.
    pub may_be_ours: bool,
}

/// Series that Prometheus or promprune make by themselves.
pub fn is_never_scraped(name: &str) -> bool {
    ["up", "ALERTS", "ALERTS_FOR_STATE"].contains(&name)
        || name.starts_with("promprune_")
        || ABOUT_THE_SCRAPE.contains(&name)
}

/// Prometheus's own series about a scrape, apart from `up`.
pub(super) const ABOUT_THE_SCRAPE: [&str; 7] = [
    "scrape_body_size_bytes",
    "scrape_duration_seconds",
    "scrape_sample_limit",
    "scrape_samples_post_metric_relabeling",
    "scrape_samples_scraped",
    "scrape_series_added",
    "scrape_timeout_seconds",
];

impl<'a> Reader<'a> {
    /// It can judge `reads`, and reads that differ from them only in what no series of the sample can tell.
    pub fn new(
        scenario: Scenario<'a>,
        sample: Option<&'a Sample>,
        reads: &[&Read],
        recorded: BTreeSet<String>,
    ) -> Self {
        let traces = sample.map(|sample| Traces::new(&scenario, sample, reads)).unwrap_or_default();
        Reader { needs_prediction: scenario.rules_read_unknown_values(), scenario, sample, traces, recorded }
    }

    pub fn read(&self, read: &Read) -> Reading {
        let mut reading = Reading::default();
        if self.only_lists_targets(read) {
            return Reading { may_be_ours: true, ..reading };
        }
        let listed = read.selection.listed_names();
        let names: BTreeSet<&str> = match &listed {
            Some(names) => names.iter().copied().collect(),
            None => {
                let known = self.traces.metrics.keys().chain(self.traces.other_writers.keys());
                known.map(String::as_str).filter(|name| read.selection.matches_name(name)).collect()
            }
        };
        let seen: BTreeSet<&str> =
            names.iter().copied().filter(|name| self.observe(read, name, &mut reading)).collect();
        reading.is_in_sample = !seen.is_empty();

        // A pattern stands for the names that it finds in the sample, if it finds any.
        let judged = if listed.is_none() && reading.is_in_sample { &seen } else { &names };
        for name in judged
            .iter()
            .filter(|name| (!seen.contains(*name) || self.needs_prediction) && !is_never_scraped(name))
        {
            let replacements = reading.replacements.entry(name.to_string()).or_default();
            self.predictor(read, &mut reading.effects, replacements).metric(name, self.is_foreign(name));
        }
        if listed.is_none() && names.is_empty() {
            self.predictor(read, &mut reading.effects, &mut BTreeSet::new()).pattern();
        }
        if read.lists_values() && self.unharmed_metrics_list_all_values(read, &seen, &reading.effects) {
            reading.effects = Effects::default();
        }
        let all_dropped = Change::Dropped { all: true };
        let is_gone =
            |name: &&str| reading.effects.0.iter().any(|it| it.metric == *name && it.change == all_dropped);
        if !judged.iter().all(is_gone) {
            let dropped = reading.effects.0.iter_mut().filter(|it| it.change == all_dropped);
            dropped.for_each(|effect| effect.change = Change::Dropped { all: false });
        }
        reading.may_be_ours = names.iter().any(|name| !self.is_foreign(name) && !is_never_scraped(name))
            || (listed.is_none() && self.sample.is_none());
        reading
    }

    /// Adds what the sample shows of one name. False if the selector finds no series of it, before or after.
    fn observe(&self, read: &Read, name: &str, reading: &mut Reading) -> bool {
        let own = self.traces.metrics.get(name);
        let mut found =
            own.is_some_and(|trace| self.observer(read, trace, read, name, &mut reading.effects).run());
        if let Some(trace) = own {
            reading
                .replacements
                .insert(name.into(), trace.other_names(name).into_iter().map(Into::into).collect());
        }
        // A query that spells out a name which only the rules write was written for their output.
        let is_for_output = own.is_none() && read.selection.listed_names().is_some();
        for (_, trace) in self.traces.writing(name) {
            let mut observer = self.observer(read, trace, read, name, &mut reading.effects);
            if is_for_output && trace.outputs.iter().any(|it| it.name == name && it.claim.aggregated) {
                observer.run_on_new_name();
                found = true;
            } else {
                found |= observer.run_on_other_writer();
            }
        }
        found
    }

    fn observer<'o>(
        &'o self,
        read: &'o Read,
        trace: &'o Trace,
        served_read: &'o Read,
        served_name: &'o str,
        effects: &'o mut Effects,
    ) -> Observer<'o> {
        Observer { scenario: &self.scenario, read, trace, served_read, served_name, effects }
    }

    fn predictor<'p>(
        &'p self,
        read: &'p Read,
        effects: &'p mut Effects,
        replacements: &'p mut BTreeSet<String>,
    ) -> Predictor<'p> {
        Predictor { scenario: &self.scenario, sample: self.sample, read, effects, replacements }
    }

    /// The other names under which the sample shows the metric to be served.
    pub fn other_names(&self, name: &str) -> BTreeSet<&str> {
        self.traces.metrics.get(name).map(|trace| trace.other_names(name)).unwrap_or_default()
    }

    /// Whether the sample shows that `new` finds among the rules' output what `old` finds in the scrape.
    pub fn is_replacement(&self, old: &Read, new: &Read) -> bool {
        let (Some(old_name), Some(new_name)) = (&old.selection.name, &new.selection.name) else {
            return false;
        };
        let Some(trace) = self.traces.metrics.get(old_name) else { return false };
        let mut effects = Effects::default();
        !self.needs_prediction
            && self.sample.is_some_and(|sample| sample.metric(new_name).is_none())
            && self.traces.writing(new_name).all(|(writer, _)| writer == old_name)
            && self.observer(old, trace, new, new_name, &mut effects).run()
            && !effects.harm(old)
    }

    /// A menu such as `{cluster=~".+"}` stays as it is while some metric still has each of its values.
    fn unharmed_metrics_list_all_values(
        &self,
        read: &Read,
        names: &BTreeSet<&str>,
        effects: &Effects,
    ) -> bool {
        let Some(sample) = self.sample.filter(|_| effects.harm(read)) else { return false };
        let harmful = || effects.0.iter().filter(|effect| effect.judge(read).is_some());
        // Series that are new could bring values that are new.
        let rewrites_a_label = |(_, rule): (usize, &Rule)| {
            read.listed_labels().iter().any(|label| {
                rule.action.relabel_steps().iter().any(|step| step.may_write(label) && !step.removes(label))
                    || rule
                        .action
                        .aggregate()
                        .and_then(|it| it.top.as_ref())
                        .is_some_and(|top| top.folds(label))
            })
        };
        let harmed: BTreeSet<&str> = harmful().map(|effect| effect.metric.as_str()).collect();
        let (mut all, mut left) = (HashSet::default(), HashSet::default());
        let mut by_lists = HashMap::default();
        for (name, metric) in names.iter().filter_map(|name| Some((name, sample.metric(name)?))) {
            let values = by_lists.entry(&metric.lists).or_insert_with(|| listed_values(sample, metric, read));
            all.extend(values.iter().cloned());
            left.extend(values.iter().filter(|_| !harmed.contains(name)).cloned());
        }
        !left.is_empty() && left.len() == all.len() && !self.scenario.rules().any(rewrites_a_label)
    }

    /// Whether the metric seems to come from a recording rule or from some other job.
    fn is_foreign(&self, name: &str) -> bool {
        match self.sample {
            Some(sample) if sample.metric(name).is_some() => false,
            Some(sample) => self.recorded.contains(name) || !sample.has_relative_of(name),
            None => self.recorded.contains(name),
        }
    }

    /// Whether the sample has the metric, or the rules name it by more than its first word.
    pub fn is_surely_ours(&self, name: &str) -> bool {
        let names_it = |selector: &Selector| {
            selector.matches_name(name)
                && selector.name_prefix().len() >= name.len().min(first_word(name).len() + 1)
        };
        self.sample.is_some_and(|sample| sample.metric(name).is_some())
            || self.traces.other_writers.contains_key(name)
            || self.scenario.rules().any(|(_, rule)| rule.selectors.iter().any(names_it))
    }

    /// Such as `label_values(job)`: each target's `up` answers it, whatever else is dropped.
    pub fn only_lists_targets(&self, read: &Read) -> bool {
        read.lists_targets(|label| self.sample.is_none_or(|sample| sample.has_label(label)))
    }
}

/// The options that one metric gives a read that [lists values](Read::lists_values).
pub fn listed_values(sample: &Sample, metric: &Metric, read: &Read) -> HashSet<Vec<TextId>> {
    let matchers: Vec<_> =
        read.selection.matchers.iter().filter(|matcher| sample.has_label(&matcher.label)).collect();
    let selected = sample.series(metric).filter(|series| sample.selects(&matchers, *series));
    sample.combinations(selected, &read.listed_labels())
}
