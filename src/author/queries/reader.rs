//! Gathers all that one job does to the series of one selector, at one time.

use std::collections::{BTreeMap, BTreeSet};
use std::time::SystemTime;

use super::effect::{Change, Effects, Verdict};
use super::observe::{Observations, observe};
use super::predict::{Predictor, is_known_as_scraped};
use super::promql::{Combine, Read};
use super::sample::Sample;
use super::{INSTANCE, Job, ROLLUP};
use crate::exposition::legacy_name;
use crate::model::NAME_LABEL;
use crate::rules::Rule;

/// Prometheus's own series about a scrape, which any intermediary alters.
const ABOUT_THE_SCRAPE: [&str; 5] = [
    "scrape_body_size_bytes",
    "scrape_duration_seconds",
    "scrape_samples_post_metric_relabeling",
    "scrape_samples_scraped",
    "scrape_series_added",
];

pub(super) struct Reader<'a> {
    pub job: &'a Job,
    pub sample: Option<&'a Sample>,
    pub when: SystemTime,
    /// The names that recording rules write.
    pub recorded: &'a BTreeSet<&'a str>,
}

#[derive(Default)]
pub(super) struct Reading {
    pub effects: Effects,
    /// What follows from the way of serving, whatever the rules.
    pub of_serving: Vec<(Verdict, String)>,
    /// For each metric, the other names that its series feed.
    pub replacements: BTreeMap<String, BTreeSet<String>>,
    /// The sample has series that the selector finds.
    pub seen: bool,
}

impl Reader<'_> {
    /// A reading for each of the reads, in order.
    pub fn read_all(&self, reads: &[&Read]) -> Vec<Reading> {
        let mut observations: Vec<_> = reads.iter().map(|_| Observations::new()).collect();
        if let Some(sample) = self.sample {
            let all = reads.iter().copied().zip(&mut observations);
            let mut wanted: Vec<_> = all.filter(|(read, _)| !self.only_lists_targets(read)).collect();
            observe(self.job, sample, self.when, &mut wanted);
        }
        reads.iter().zip(&observations).map(|(read, observed)| self.read(read, observed)).collect()
    }

    fn read(&self, read: &Read, observed: &Observations) -> Reading {
        let mut reading = Reading::default();
        let selection = &read.selection;
        let listed = selection.listed_names();
        if self.only_lists_targets(read) {
            self.serving(read, true, &mut reading);
            return reading;
        }
        let names = listed.clone().unwrap_or_else(|| observed.keys().map(String::as_str).collect());
        let mut seen = Vec::new();
        for (name, observation) in observed {
            reading.effects.0.extend_from_slice(&observation.effects.0);
            reading.replacements.insert(name.clone(), observation.replacements.clone());
            seen.extend(observation.found.then_some(name.as_str()));
        }
        reading.seen = !seen.is_empty();

        // A pattern stands for the names that it finds in the sample, if it finds any.
        let judged = if listed.is_none() && reading.seen { &seen } else { &names };
        let unseen = |name: &&&str| !seen.contains(name) || self.rules_read_instance();
        for name in judged.iter().filter(unseen).filter(|name| !self.is_never_scraped(name)) {
            let replacements = reading.replacements.entry(name.to_string()).or_default();
            self.predictor(read, &mut reading.effects, replacements).metric(name, self.is_foreign(name));
        }
        if listed.is_none() && names.is_empty() {
            self.predictor(read, &mut reading.effects, &mut BTreeSet::new()).pattern();
        }
        let gone = |name: &&str| {
            reading
                .effects
                .0
                .iter()
                .any(|it| it.metric == *name && it.change == Change::Dropped { all: true })
        };
        if !judged.iter().all(gone) {
            let dropped =
                reading.effects.0.iter_mut().filter(|it| it.change == Change::Dropped { all: true });
            dropped.for_each(|effect| effect.change = Change::Dropped { all: false });
        }
        let ours = |name: &&str| !self.is_foreign(name) && !self.is_never_scraped(name);
        let any_of_ours = names.iter().any(ours) || (listed.is_none() && self.sample.is_none());
        self.serving(read, any_of_ours, &mut reading);
        reading
    }

    fn predictor<'a>(
        &'a self,
        read: &'a Read,
        effects: &'a mut Effects,
        replacements: &'a mut BTreeSet<String>,
    ) -> Predictor<'a> {
        Predictor { job: self.job, sample: self.sample, when: self.when, read, effects, replacements }
    }

    /// A sample is one target's, so it cannot show what such rules do to the others.
    fn rules_read_instance(&self) -> bool {
        let reads_it = |rule: &Rule| {
            rule.selectors.iter().flat_map(|it| it.matchers()).any(|matcher| matcher.label() == INSTANCE)
                || rule.action.relabel_steps().iter().any(|step| step.may_read(INSTANCE))
        };
        self.job.merges_targets && self.job.plan.rules.iter().any(reads_it)
    }

    /// Series that Prometheus or the exporter make by themselves.
    fn is_never_scraped(&self, name: &str) -> bool {
        let own = ["up", "ALERTS", "ALERTS_FOR_STATE"].contains(&name) || name.starts_with("promprune_");
        own || ABOUT_THE_SCRAPE.contains(&name)
    }

    /// Whether the metric seems to come from a recording rule or from some other job.
    fn is_foreign(&self, name: &str) -> bool {
        match self.sample {
            Some(sample) if sample.metric(name).is_some() => false,
            Some(sample) => self.recorded.contains(name) || !sample.has_relative_of(name),
            None => self.recorded.contains(name),
        }
    }

    /// Such as `label_values(job)`: each target's `up` answers it, whatever else is dropped.
    fn only_lists_targets(&self, read: &Read) -> bool {
        read.lists_targets(|label| self.sample.is_none_or(|sample| sample.has_label(label)))
    }

    fn serving(&self, read: &Read, any_of_ours: bool, reading: &mut Reading) {
        let selection = &read.selection;
        let mut report = |verdict, reason| reading.of_serving.push((verdict, reason));
        let scraped = |label: &str| is_known_as_scraped(self.job, self.sample, label);
        let finds_bare_series =
            !selection.tests.iter().any(|it| it.accepts("") == Some(false) && scraped(&it.label));
        if finds_bare_series
            && read.need.combine != Combine::Exists
            && let Some(name) = ABOUT_THE_SCRAPE.iter().find(|name| selection.matches_name(name))
        {
            report(Verdict::Changed, format!("{name} describes the pruned scrape, not the target's"));
        }
        let metric = selection.name.as_deref().map(|name| (name, legacy_name(name, true)));
        let labels = read.named_labels().map(|label| (label, legacy_name(label, false)));
        for (name, served) in metric.into_iter().chain(labels) {
            let reason = format!("{name} is served as {served}");
            match self.sample {
                _ if served == name => {}
                Some(sample) if sample.metric(&served).is_none() && !sample.has_label(&served) => {}
                Some(_) => report(Verdict::Broken, reason),
                None => report(Verdict::Undecided, format!("broken if this job scrapes it: {reason}")),
            }
        }
        if !self.job.merges_targets {
            return;
        }
        if finds_bare_series && selection.matches_name("up") {
            let reason = "changed if it is about this job: the job merges its targets, so Prometheus has one `up` \
                          for them all; promprune_target_up has one for each";
            report(Verdict::Undecided, reason.into());
        }
        let kept = ["job", INSTANCE, ROLLUP, NAME_LABEL];
        for label in read.named_labels().filter(|label| any_of_ours && !kept.contains(label)) {
            let reason = format!("the job merges its targets, and so loses their label {label}");
            match self.sample.is_some_and(|sample| sample.has_label(label)) {
                true => {}
                false if reading.seen => report(Verdict::Broken, reason),
                false if scraped(label) => {}
                false => report(Verdict::Undecided, format!("broken if {label} is a target label: {reason}")),
            }
        }
    }
}
