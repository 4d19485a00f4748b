//! One way of serving a job, at one time: the rules in force, and the labels that series get from their target.

use std::collections::BTreeSet;
use std::time::SystemTime;

use super::job::{INSTANCE, JOB, Job, Targets, is_ordinary};
use super::path::Output;
use super::sample::Sample;
use crate::discovery::Sharing;
use crate::engine::TargetLabels;
use crate::model::Labels;
use crate::rules::{Aggregate, Relabel, Rule, is_part_label};

/// Stands for the value of a target's label, which differs from target to target.
const ANY_TARGET: &str = "any target";

pub(super) struct Scenario<'a> {
    pub job: &'a Job,
    pub sample: Option<&'a Sample>,
    pub when: SystemTime,
    pub merges_targets: bool,
    /// False if what is stored has promprune's address in `instance`. History always has the target's.
    pub keeps_instance: bool,
    /// What each series gets from its target before the rules run.
    pub target_labels: BTreeSet<String>,
    /// Stands for every target of the job.
    pub target: TargetLabels,
    scraped_labels: BTreeSet<&'a str>,
}

impl<'a> Scenario<'a> {
    /// `likely_labels` are taken for those of merged targets, if the job does not say which they have.
    pub fn new(
        job: &'a Job,
        sample: Option<&'a Sample>,
        when: SystemTime,
        targets: Targets,
        likely_labels: &BTreeSet<String>,
    ) -> Self {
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
        Scenario {
            job,
            sample,
            when,
            merges_targets,
            keeps_instance: targets != Targets::One,
            target_labels,
            target,
            scraped_labels: job.scraped_labels(sample),
        }
    }

    /// The rules that have not expired, with their places in the plan.
    pub fn rules(&self) -> impl Iterator<Item = (usize, &'a Rule)> + use<'a> {
        let when = self.when;
        self.job.plan.rules.iter().enumerate().filter(move |(_, rule)| !rule.has_expired(when))
    }

    pub fn aggregate_of(&self, output: &Output<'_>) -> Option<&'a Aggregate> {
        self.job.plan.rules[output.aggregate_rule()?].action.aggregate()
    }

    /// Whether the sample, the rules or the packs show that the label is in scrapes.
    pub fn is_scraped_label(&self, label: &str) -> bool {
        self.scraped_labels.contains(label) || is_part_label(label)
    }

    /// Whether the aggregate's groups keep this label.
    pub fn keeps(&self, aggregate: &Aggregate, label: &str) -> bool {
        // Under `honor_labels` a series may have a label of its own in place of the target's.
        let may_be_its_own = self.job.honor_labels && self.is_scraped_label(label);
        let stays = self.target.stays(aggregate, label, ANY_TARGET, &Labels::default());
        label == JOB || (stays && (aggregate.keeps(label) || !may_be_its_own))
    }

    /// Whether the aggregate removes the label if it is a target's, while the targets' labels are not known.
    pub fn may_remove_as_target_label(&self, aggregate: &Aggregate, label: &str) -> bool {
        self.merges_targets
            && self.job.target_labels.is_none()
            && aggregate.grouping.removes_target_labels()
            && is_ordinary(label)
            && self.job.shared_labels.sharing(label) != Sharing::Shared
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

    /// Whether the rules see a value of this label that no sample has.
    pub fn has_unknown_value(&self, label: &str) -> bool {
        self.target_labels.contains(label) || (label == JOB && self.job.name.is_none())
    }

    /// Whether a step of the rule may read such a label, so that a sample cannot show what it does.
    pub fn reads_unknown_value(&self, rule: &Rule, step: &Relabel) -> bool {
        self.target_labels.iter().any(|label| step.may_read(label))
            || (self.job.name.is_none() && step.may_read(JOB))
            || (rule.is_pasted && step.may_read(INSTANCE))
    }
}
