//! The rules that queries are judged against, and the way in which Prometheus gets their output.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::promql::{HISTORY, Read};
use super::sample::Sample;
use crate::discovery::{SharedLabels, Sharing};
use crate::engine::TargetLabels;
use crate::model::{BOUND_LABELS, Labels};
use crate::rules::{Aggregate, Grouping, Plan, ROLLUP, Rule};

pub const INSTANCE: &str = "instance";
pub const JOB: &str = "job";
/// What promprune serves for each target in place of `up`.
pub const TARGET_UP: &str = "promprune_target_up";
/// Labels by which a broker tells the parts of something apart. No target has them.
pub const PARTS: [&str; 6] =
    ["topic", "partition", "subscription", "consumer_name", "producer_name", "subtask_index"];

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
    pub history: History,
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
            history: History::Off,
        }
    }

    /// Whether the sample or the rules show that the label is in scrapes.
    pub(super) fn is_scraped_label(&self, sample: Option<&Sample>, label: &str) -> bool {
        let names_it = |rule: &Rule| {
            let grouped = rule.action.aggregate().map(|aggregate| &aggregate.grouping);
            let lists =
                |(Grouping::By(all) | Grouping::Without(all)): &Grouping| all.iter().any(|it| it == label);
            grouped.is_some_and(lists)
                || rule.selectors.iter().flat_map(|it| it.matchers()).any(|matcher| matcher.label() == label)
        };
        PARTS.contains(&label)
            || BOUND_LABELS.contains(&label)
            || sample.is_some_and(|sample| sample.has_label(label))
            || (![INSTANCE, JOB].contains(&label) && self.plan.rules.iter().any(names_it))
    }

    /// The labels that queries ask of the sample's metrics, and that only a target can have given them.
    pub(super) fn likely_target_labels(&self, sample: &Sample, reads: &[&Read]) -> BTreeSet<String> {
        let is_ours =
            |read: &&&Read| read.selection.name.as_ref().is_some_and(|name| sample.metric(name).is_some());
        let named: BTreeSet<&str> =
            reads.iter().filter(is_ours).flat_map(|read| read.named_labels()).collect();
        let of_target = |label: &&str| is_ordinary(label) && !self.is_scraped_label(Some(sample), label);
        named.into_iter().filter(of_target).map(str::to_owned).collect()
    }
}

/// False for the labels that Prometheus or promprune set by themselves.
pub(super) fn is_ordinary(label: &str) -> bool {
    ![JOB, INSTANCE, HISTORY.0].contains(&label)
        && !label.ends_with(ROLLUP.0)
        && !label.starts_with("__")
        && !label.starts_with("exported_")
}

/// Stands for the value of a target's label, which differs from target to target.
const ANY_TARGET: &str = "any target";

/// One way of serving a job, at one time.
pub(super) struct Scenario<'a> {
    pub job: &'a Job,
    pub when: SystemTime,
    pub merges_targets: bool,
    /// False if what is stored has promprune's address in `instance`. History always has the target's.
    pub keeps_instance: bool,
    /// What each series gets from its target before the rules run.
    pub target_labels: BTreeSet<String>,
    /// Stands for every target of the job.
    pub target: TargetLabels,
}

impl<'a> Scenario<'a> {
    /// `likely_labels` are taken for those of merged targets, if the job does not say which they have.
    pub fn new(job: &'a Job, when: SystemTime, targets: Targets, likely_labels: &BTreeSet<String>) -> Self {
        let merges_targets = targets == Targets::Merged;
        let mut target_labels = match &job.target_labels {
            Some(labels) => labels.clone(),
            None if merges_targets => likely_labels.clone(),
            None => BTreeSet::new(),
        };
        target_labels.extend(merges_targets.then(|| INSTANCE.to_owned()));
        let is_shared = |label: &&String| job.shared_labels.sharing(label) == Sharing::Shared;
        let target = TargetLabels {
            shared: target_labels.iter().filter(is_shared).cloned().collect(),
            labels: target_labels.iter().map(|name| (name.clone(), ANY_TARGET)).collect(),
            honor_labels: job.honor_labels,
            implied: job.name.iter().map(|name| (JOB, name.clone())).collect(),
        };
        Scenario { job, when, merges_targets, keeps_instance: targets != Targets::One, target_labels, target }
    }

    /// The rules that have not expired, with their places in the plan.
    pub fn rules(&self) -> impl Iterator<Item = (usize, &'a Rule)> + use<'a> {
        let when = self.when;
        self.job.plan.rules.iter().enumerate().filter(move |(_, rule)| !rule.has_expired(when))
    }

    pub fn aggregate(&self, rule: usize) -> Option<&'a Aggregate> {
        self.job.plan.rules[rule].action.aggregate()
    }

    /// Whether the aggregate's groups keep this label.
    pub fn keeps(&self, aggregate: &Aggregate, label: &str) -> bool {
        // Under `honor_labels` a series may have a label of its own in place of the target's.
        let may_be_its_own = self.job.honor_labels && self.job.is_scraped_label(None, label);
        let stays = self.target.stays(aggregate, label, ANY_TARGET, &Labels::default());
        label == JOB || (stays && (aggregate.keeps(label) || !may_be_its_own))
    }

    /// What must hold for an aggregate to remove this label, if only the targets themselves can tell.
    pub fn assumption_for_removing(&self, label: &str) -> Option<String> {
        let is_open = self.target_labels.contains(label)
            && self.job.shared_labels.sharing(label) == Sharing::WhileEqual;
        is_open.then(|| format!("the job's targets differ in {label}"))
    }

    /// Whether the value is one of [`target`](Self::target)'s, so that no matcher can judge it.
    pub fn is_from_target(value: &str) -> bool {
        value == ANY_TARGET
    }

    /// A sample cannot show what the rules do if they read a label whose value it does not have.
    pub fn rules_read_unknown_values(&self) -> bool {
        let unknown_job = self.job.name.is_none().then_some(JOB);
        let mut labels = self.target_labels.iter().map(String::as_str).chain(unknown_job);
        labels.any(|label| self.rules().any(|(_, rule)| rule.may_read(label)))
            || self.rules().any(|(_, rule)| rule.is_pasted && rule.may_read(INSTANCE))
    }
}
