//! The rules that queries are judged against, and the way in which Prometheus gets their output.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use super::needs::{HISTORY, Read};
use super::sample::Sample;
use crate::discovery::SharedLabels;
use crate::model::BOUND_LABELS;
use crate::rules::{Fold, Grouping, Plan, ROLLUP, is_part_label};

pub const INSTANCE: &str = "instance";
pub const JOB: &str = "job";
/// What promprune serves for each target in place of `up`.
pub const TARGET_UP: &str = "promprune_target_up";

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

/// Series that Prometheus or promprune make by themselves.
pub fn is_never_scraped(name: &str) -> bool {
    ["up", "ALERTS", "ALERTS_FOR_STATE"].contains(&name)
        || name.starts_with("promprune_")
        || ABOUT_THE_SCRAPE.contains(&name)
}

/// How Prometheus scrapes a job's targets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Targets {
    /// promprune reads all of them, and Prometheus scrapes promprune once
    Merged,
    /// Prometheus scrapes each by itself, and keeps its `instance`: through `?target=` or `proxy_url`
    Separate,
    /// The job has one fixed target, as in a sidecar, so `instance` becomes promprune's own address
    One,
}

/// Rules, and what is known of how they are served. `None` always means that it is not known.
#[derive(Clone)]
pub struct Job {
    /// The value of the label `job`.
    pub name: Option<String>,
    pub plan: Arc<Plan>,
    pub targets: Option<Targets>,
    /// The labels that promprune gives each target, apart from `instance`.
    pub target_labels: Option<BTreeSet<String>>,
    /// Which of them stay on merged series.
    pub shared_labels: SharedLabels,
    pub honor_labels: bool,
    /// Series that pass through keep the timestamps that the target prints.
    pub keeps_timestamps: bool,
    pub history: History,
    /// What its budget does to the series that the rules leave.
    pub folds: Vec<Fold>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum History {
    Off,
    Retention(Duration),
}

impl Job {
    pub fn new(plan: Arc<Plan>, targets: Option<Targets>) -> Job {
        Job {
            name: None,
            plan,
            targets,
            target_labels: None,
            shared_labels: SharedLabels::default(),
            honor_labels: false,
            keeps_timestamps: false,
            history: History::Off,
            folds: Vec::new(),
        }
    }

    /// The labels that the sample or the rules show to be in scrapes.
    pub(super) fn scraped_labels<'a>(&'a self, sample: Option<&'a Sample>) -> BTreeSet<&'a str> {
        let mut labels = BTreeSet::from(BOUND_LABELS);
        for rule in &self.plan.rules {
            if let Some(aggregate) = rule.action.aggregate() {
                let (Grouping::By(listed) | Grouping::Without(listed)) = &aggregate.grouping;
                labels.extend(listed.iter().map(String::as_str));
            }
            labels.extend(
                rule.selectors.iter().flat_map(|selector| selector.matchers()).map(|matcher| matcher.label()),
            );
        }
        labels.retain(|label| ![INSTANCE, JOB].contains(label));
        labels.extend(sample.iter().flat_map(|sample| sample.label_names()).map(String::as_str));
        labels
    }

    /// The labels that queries ask of the sample's metrics, and that only a target can have given them.
    pub fn likely_target_labels(&self, sample: &Sample, reads: &[Read]) -> BTreeSet<String> {
        let scraped = self.scraped_labels(Some(sample));
        let is_ours =
            |read: &&Read| read.selection.name.as_ref().is_some_and(|name| sample.metric(name).is_some());
        let named = reads.iter().filter(is_ours).flat_map(Read::named_labels);
        named
            .filter(|label| is_ordinary(label) && !is_part_label(label) && !scraped.contains(label))
            .map(str::to_owned)
            .collect()
    }
}

/// False for the labels that Prometheus or promprune set by themselves.
pub(super) fn is_ordinary(label: &str) -> bool {
    ![JOB, INSTANCE, HISTORY.0].contains(&label)
        && !label.ends_with(ROLLUP.0)
        && !label.starts_with("__")
        && !label.starts_with("exported_")
}
