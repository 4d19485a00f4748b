//! Tells which other jobs a selector finds series of. Knows only what the config and the queries show.
//!
//! A selector that reads `global_x` in place of `x` loses the series of every job without that rule.

use std::collections::{BTreeMap, BTreeSet};
use std::time::SystemTime;

use crate::author::queries::{Query, check, grafana};
use crate::model::{MetricType, Part};
use crate::promql::Matcher;
use crate::query_check::needs::Read;
use crate::query_check::{Finding, JOB, Job, Sample, Verdict};
use crate::rules::Selector;

/// A job of the config that is not being migrated.
pub struct OtherJob {
    pub job: Job,
    /// What its targets serve. `None` if they were not fetched.
    pub sample: Option<Sample>,
}

impl OtherJob {
    fn rules_name(&self, metric: &str) -> bool {
        // Its type in that job is not known, so `x_count` may be a part of `x`.
        let (family, _) = Part::split(metric, MetricType::Histogram);
        let names_it = |selector: &Selector| {
            (selector.matches_name(metric) || selector.matches_name(family))
                && !selector.name_prefix().is_empty()
        };
        self.job.plan.rules.iter().flat_map(|rule| &rule.selectors).any(names_it)
    }
}

/// Another job that has a metric which a selector reads.
pub(super) struct Overlap<'a> {
    pub metric: &'a str,
    pub job_name: &'a str,
    /// `None` if the config does not have the job.
    pub job: Option<&'a Job>,
}

pub(super) struct OtherJobs<'a> {
    own_name: Option<&'a str>,
    sample: &'a Sample,
    configured: &'a [OtherJob],
    /// For each metric, the values of `job` under which the queries ask for it.
    asked_for: BTreeMap<String, BTreeSet<String>>,
}

impl<'a> OtherJobs<'a> {
    pub fn new(own: &'a Job, sample: &'a Sample, configured: &'a [OtherJob], queries: &[Query]) -> Self {
        let mut asked_for = BTreeMap::<_, BTreeSet<_>>::new();
        for read in queries.iter().flat_map(|query| grafana::reads(query, sample.label_names())).flatten() {
            let jobs = read.selection.matchers_of(JOB).filter_map(Matcher::listed_values).flatten();
            let jobs: Vec<&String> = jobs.filter(|job| !job.is_empty()).collect();
            for metric in read.selection.listed_names().unwrap_or_default() {
                asked_for.entry(metric.to_owned()).or_default().extend(jobs.iter().map(ToString::to_string));
            }
        }
        // If this job's name is not known, a lone name is taken for it. Of several, any may be another job's.
        asked_for.retain(|_, jobs| own.name.is_some() || jobs.len() > 1);
        OtherJobs { own_name: own.name.as_deref(), sample, configured, asked_for }
    }

    /// For each query, the first other job whose rules affect it in a metric of that job, and how.
    pub fn findings(&self, queries: &[Query], now: SystemTime) -> Vec<Option<(&'a Job, Finding)>> {
        let mut findings = vec![None; queries.len()];
        for OtherJob { job, sample } in self.configured {
            let is_its_doing = |finding: &Finding| {
                let has_it = |metric| {
                    self.jobs_with(metric).any(|overlap| Some(overlap.job_name) == job.name.as_deref())
                };
                finding.rule.is_some()
                    && finding.verdict > Verdict::Undecided
                    && finding.metric.as_deref().is_some_and(has_it)
            };
            let report = check(queries, std::slice::from_ref(job), sample.as_ref(), now);
            for (first, checked) in findings.iter_mut().zip(report.queries) {
                *first =
                    first.take().or_else(|| Some((job, checked.findings.into_iter().find(is_its_doing)?)));
            }
        }
        findings
    }

    pub fn overlaps<'r>(&'r self, read: &'r Read) -> Vec<Overlap<'r>> {
        let accepts = |job: &str| read.selection.matchers_of(JOB).all(|matcher| matcher.matches(job));
        let all = self.metrics_of(read).into_iter().flat_map(|metric| self.jobs_with(metric));
        all.filter(|overlap| accepts(overlap.job_name)).collect()
    }

    /// The names that the selector lists, or else the sample's metrics that it can find.
    fn metrics_of<'r>(&'r self, read: &'r Read) -> Vec<&'r str> {
        let selection = &read.selection;
        selection.listed_names().unwrap_or_else(|| {
            let required = selection.matchers.iter().filter(|matcher| !matcher.matches(""));
            let required: Vec<_> =
                required.filter(|matcher| self.sample.has_label(matcher.label())).collect();
            let found = self.sample.metrics().filter(|(name, metric)| {
                selection.matches_name(name)
                    && required.iter().all(|matcher| metric.labels.contains(matcher.label()))
            });
            found.map(|(name, _)| name).collect()
        })
    }

    fn jobs_with<'r>(&'r self, metric: &'r str) -> impl Iterator<Item = Overlap<'r>> {
        let asked_for = self.asked_for.get(metric);
        let configured = self.configured.iter().filter_map(move |other| {
            let job_name = other.job.name.as_deref()?;
            let has_metric = match &other.sample {
                Some(sample) => sample.metric(metric).is_some(),
                None => other.rules_name(metric) || asked_for.is_some_and(|jobs| jobs.contains(job_name)),
            };
            has_metric.then_some(Overlap { metric, job_name, job: Some(&other.job) })
        });
        let is_unknown = |name: &&String| {
            let configured = self.configured.iter().map(|other| other.job.name.as_deref());
            configured.chain([self.own_name]).all(|known| known != Some(name.as_str()))
        };
        let unknown = asked_for.into_iter().flatten().filter(is_unknown);
        configured.chain(unknown.map(move |job_name| Overlap { metric, job_name, job: None }))
    }
}
