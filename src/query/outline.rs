//! Which metrics and targets a job has, and the names of the metrics' labels.
//!
//! It has no label's values, so it stays small, and a verdict that rests on it holds for series of any time.

use std::collections::{BTreeMap, BTreeSet};
use std::io::BufRead;
use std::sync::Arc;

use foldhash::HashSet;

use crate::discovery::Target;
use crate::exposition::for_each_sample;
use crate::history::{Listing, Query, QueryError, Reader, StoreLabels, TimeRange};
use crate::model::{Labels, MetricType, NAME_LABEL};
use crate::promql::Matcher;
use crate::query_check::{INSTANCE, JOB, Sample};
use crate::scrape::{JobSpec, open_target};

/// Past these, a flood adds nothing. A metric that is not known is judged from the rules alone.
const MAX_METRICS: usize = 10_000;
const MAX_LABELS: usize = 256;
const MAX_TARGETS: usize = 20_000;

/// Without history, so many targets are fetched for it.
const MAX_FETCHES: usize = 8;

#[derive(Clone, Default, PartialEq)]
pub struct Outline {
    pub metrics: BTreeMap<String, MetricOutline>,
    /// The labels of each target's `up`, by its `instance`.
    pub targets: BTreeMap<String, Labels<'static>>,
    /// The values of the label `job`.
    pub jobs: BTreeSet<String>,
}

#[derive(Clone, PartialEq)]
pub struct MetricOutline {
    metric_type: MetricType,
    /// With those of the target.
    labels: BTreeSet<String>,
    on_every_series: BTreeSet<String>,
}

impl Outline {
    /// Adds what history has in the range. `seen` is for [`Reader::describe_metrics`].
    pub fn read_history(
        &mut self,
        reader: &mut Reader,
        range: TimeRange,
        seen: &mut HashSet<u64>,
        honors_labels: bool,
    ) -> Result<(), QueryError> {
        reader.describe_metrics(range, seen, &mut |metric, labels| {
            self.add(&metric.name, metric.metric_type, labels)
        })?;
        reader.list_targets(range, |labels| self.add_target(labels))?;
        if honors_labels {
            reader.list(
                &Query::of_matchers(&[], range),
                Listing::Values(JOB),
                &StoreLabels::default(),
                &mut |labels| {
                    self.add_job(labels.get(JOB));
                    true
                },
            )?;
        }
        Ok(())
    }

    /// Adds what the first targets serve now. It fails if none answers.
    pub fn fetch(&mut self, spec: &JobSpec, targets: &[Arc<Target>]) -> anyhow::Result<()> {
        let labels_of = |target: &Target| {
            let mut labels = target.labels.clone();
            labels.set(INSTANCE, target.instance.clone());
            if !spec.config.unnamed {
                labels.set(JOB, target.job.clone());
            }
            labels
        };
        targets.iter().for_each(|target| self.add_target(labels_of(target)));
        let fetch = |target: &Arc<Target>| {
            self.read_scrape(open_target(&target.url, Some(spec))?.0, &labels_of(target))
        };
        let outcomes = Vec::from_iter(targets.iter().take(MAX_FETCHES).map(fetch));
        outcomes.into_iter().reduce(Result::or).unwrap_or_else(|| Err(anyhow::anyhow!("it has no targets")))
    }

    fn read_scrape(&mut self, body: impl BufRead, of_target: &Labels) -> anyhow::Result<()> {
        self.add("up", MetricType::Gauge, &Vec::from_iter(of_target.iter().map(|(label, _)| label)));
        Ok(for_each_sample(
            body,
            |_| true,
            |sample, metric_type| {
                let labels = sample.labels.iter().chain(of_target.iter()).map(|(label, _)| label);
                self.add(&sample.name, metric_type, &Vec::from_iter(labels));
            },
        )?)
    }

    fn add(&mut self, name: &str, metric_type: MetricType, labels: &[&str]) {
        let has_room = self.metrics.len() < MAX_METRICS || name == "up";
        match self.metrics.get_mut(name) {
            Some(metric) => {
                metric.on_every_series.retain(|label| labels.contains(&label.as_str()));
                for &label in labels {
                    if !metric.labels.contains(label) && metric.labels.len() < MAX_LABELS {
                        metric.labels.insert(label.to_owned());
                    }
                }
            }
            None if has_room => {
                let labels = BTreeSet::from_iter(labels.iter().map(ToString::to_string));
                let metric = MetricOutline { metric_type, on_every_series: labels.clone(), labels };
                self.metrics.insert(name.to_owned(), metric);
            }
            None => {}
        }
    }

    fn add_target(&mut self, labels: Labels<'static>) {
        self.add_job(labels.get(JOB));
        if self.targets.len() == MAX_TARGETS {
            self.targets.clear();
        }
        self.targets.insert(labels.get(INSTANCE).to_owned(), labels);
    }

    fn add_job(&mut self, job: &str) {
        if !job.is_empty() && !self.jobs.contains(job) && self.jobs.len() < MAX_TARGETS {
            self.jobs.insert(job.to_owned());
        }
    }

    pub fn has_label(&self, label: &str) -> bool {
        self.metrics.values().any(|metric| metric.labels.contains(label))
    }

    /// The labels that the job gives its targets, apart from `instance` and `job`.
    pub fn target_labels(&self) -> BTreeSet<String> {
        let of_up = self.metrics.get("up").into_iter().flat_map(|up| &up.labels);
        of_up.filter(|label| ![INSTANCE, JOB].contains(&label.as_str())).cloned().collect()
    }

    /// The metrics as the targets print them. `None` if none is known.
    pub fn to_sample(&self) -> Option<Sample> {
        let up = self.metrics.get("up").filter(|_| self.metrics.len() > 1)?;
        let as_printed = |labels: &BTreeSet<String>| {
            let own = labels.difference(&up.labels).map(|label| match label.strip_prefix("exported_") {
                Some(printed) if up.labels.contains(printed) => printed,
                _ => label,
            });
            own.map(str::to_owned).collect()
        };
        let mut sample = Sample::default();
        for (name, metric) in self.metrics.iter().filter(|(name, _)| *name != "up") {
            sample.describe(
                name,
                metric.metric_type,
                as_printed(&metric.labels),
                as_printed(&metric.on_every_series),
            );
        }
        Some(sample)
    }

    pub fn names_matching<'a>(&'a self, matchers: &'a [Matcher]) -> impl Iterator<Item = &'a str> {
        let on_name = move || matchers.iter().filter(|matcher| matcher.label() == NAME_LABEL);
        let prefix = on_name().map(Matcher::prefix).max_by_key(|prefix| prefix.len()).unwrap_or_default();
        let names = self.metrics.range(prefix.to_owned()..).map(|(name, _)| name.as_str());
        names
            .take_while(move |name| name.starts_with(prefix))
            .filter(move |name| on_name().all(|matcher| matcher.matches(name)))
    }
}
