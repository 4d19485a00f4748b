//! What is known of one metric, and the names and merges that follow from it. Knows no queries.

use super::effect::Skips;
use super::job::{INSTANCE, JOB};
use super::path::Output;
use super::sample::Metric;
use super::scenario::Scenario;
use crate::model::{MetricType, Role};
use crate::rules::{Aggregate, Merge, MergePolicy, OutputName, merge_by_type, stated_merge};

pub(super) struct MetricFacts<'m> {
    pub name: &'m str,
    /// The histogram or summary that it belongs to, or may belong to.
    pub family: &'m str,
    pub family_is_sure: bool,
    pub sampled: Option<&'m Metric>,
    /// It seems to be another job's, so only rules that name it count.
    pub is_foreign: bool,
}

/// A merge that a metric may get.
pub(super) struct PossibleMerge {
    /// `None` drops the series.
    pub merge: Option<Merge>,
    pub skips: Skips,
    pub assumption: Option<String>,
}

impl<'m> MetricFacts<'m> {
    pub fn new(scenario: &Scenario<'m>, name: &'m str, is_foreign: bool) -> MetricFacts<'m> {
        let in_sample = |name| scenario.sample.and_then(|sample| sample.metric(name));
        let sampled = in_sample(name);
        let guessed = ["_bucket", "_sum", "_count", "_created"].iter().find_map(|end| name.strip_suffix(end));
        // A name that the sample has as a plain metric is no histogram or summary.
        let guessed = guessed.filter(|family| {
            in_sample(family).is_none_or(|metric| metric.metric_type == MetricType::Summary)
        });
        MetricFacts {
            name,
            family: sampled.map_or(guessed.unwrap_or(name), |metric| &metric.family),
            family_is_sure: sampled.is_some() || name.ends_with("_bucket"),
            sampled,
            is_foreign,
        }
    }

    /// The likeliest role of its series.
    pub fn role(&self) -> Role {
        let guessed = if self.family_is_sure { MetricType::Histogram } else { MetricType::Untyped };
        Role::of(self.name, self.sampled.map_or(guessed, |metric| metric.metric_type))
    }

    /// Whether the rules see the label on any of its series. A label that Prometheus adds later is not seen.
    pub fn has_label(&self, scenario: &Scenario<'_>, label: &str) -> Option<bool> {
        match self.sampled {
            _ if scenario.target_labels.contains(label) => Some(true),
            _ if label == JOB => None,
            Some(metric) => {
                let was_renamed = |own| scenario.target_labels.contains(own) && metric.labels.contains(own);
                Some(
                    metric.labels.contains(label) || label.strip_prefix("exported_").is_some_and(was_renamed),
                )
            }
            None => None,
        }
    }

    /// As [`has_label`](Self::has_label), and where that cannot tell, what the rules and other metrics suggest.
    pub fn likely_has_label(&self, scenario: &Scenario<'_>, label: &str) -> Option<bool> {
        self.has_label(scenario, label).or_else(|| match label {
            INSTANCE | JOB => Some(false),
            _ if label.starts_with("exported_") => Some(false),
            _ => scenario.is_scraped_label(label).then_some(true),
        })
    }

    pub fn output_name(
        &self,
        scenario: &Scenario<'_>,
        output: &Output<'_>,
        merge: Option<&Merge>,
    ) -> OutputName {
        let relabelled = output.relabelled_name.as_deref().unwrap_or(self.name);
        OutputName::new(self.name, self.role(), relabelled, scenario.aggregate_of(output), merge)
    }

    /// The merges under one `metrics` entry, or under none. The likeliest comes first.
    pub fn possible_merges(
        &self,
        aggregate: Option<&Aggregate>,
        policy: Option<&MergePolicy>,
        has_quantile: bool,
    ) -> Vec<PossibleMerge> {
        use MetricType::{Counter, Gauge, Histogram, Summary};
        let name = self.name;
        let skips = Skips::of(policy.map_or(&[], |policy| &policy.ignore));
        if let Some(merge) = stated_merge(aggregate, policy) {
            return vec![PossibleMerge { merge: Some(merge.clone()), skips, assumption: None }];
        }
        let types: &[MetricType] = match self.sampled {
            Some(metric) => &[metric.metric_type],
            None if name.ends_with("_total") => &[Counter, Gauge],
            None if name.ends_with("_bucket") => &[Histogram, Gauge],
            None if name.ends_with("_created") => &[Gauge],
            None if self.family != name => &[Gauge, Summary],
            None => &[Gauge, Counter, Summary],
        };
        let of_type = |&metric_type: &MetricType| {
            let role = Role::of(name, metric_type);
            let is_guess = self.sampled.is_none();
            let is_quantile =
                has_quantile || (is_guess && metric_type == Summary && role.family(name) == name);
            // Only these names are sure enough of their TYPE to go unremarked.
            let is_expected = metric_type == types[0] && (self.family == name || metric_type != Gauge);
            let assumption = (is_guess && !is_expected)
                .then(|| format!("the TYPE of {} is {}", role.family(name), metric_type.as_str()));
            PossibleMerge { merge: merge_by_type(name, role, is_quantile), skips, assumption }
        };
        types.iter().map(of_type).collect()
    }
}
