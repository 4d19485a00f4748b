//! The rules by which the page explains series: those that were in force at the end of their time.

use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::Result;

use crate::discovery::SharedLabels;
use crate::history::{RuleLog, RulePeriod, TimeRange, Timestamp};
use crate::memory::MemoryLimit;
use crate::query_check::{Job, Targets};
use crate::rules::{Fold, Plan};
use crate::scrape::JobSpec;
use crate::text::printable;

/// A job's rules, now and in the past.
pub struct JobRules {
    pub spec: Arc<JobSpec>,
    /// `None` without a `state_dir`.
    pub log: Option<Arc<RuleLog>>,
    /// All since the process started.
    pub folds: Arc<[Fold]>,
    pub memory: MemoryLimit,
}

pub struct PastRules {
    pub plan: Arc<Plan>,
    pub folds: Vec<Fold>,
    pub shared_labels: SharedLabels,
    /// History always has `instance`, but a job with one fixed target may serve none.
    pub serves_instance: bool,
    /// It decides which rules have expired.
    pub time: SystemTime,
    /// Why the plan does not hold for all of the range.
    pub caveat: Option<Caveat>,
}

pub enum Caveat {
    /// Other rules, or rules that are not known, were in force before this.
    HoldsSince(Timestamp),
    /// The plan is the present one, for this reason.
    IsPresent(String),
}

impl JobRules {
    /// It waits for the disk.
    pub fn at_end_of(&self, range: TimeRange) -> PastRules {
        let time = UNIX_EPOCH + Duration::from_millis(range.end.0.try_into().unwrap_or(0));
        let present = |cause| PastRules {
            plan: self.spec.plan.clone(),
            folds: self.folds.to_vec(),
            shared_labels: self.spec.discovery.shared_labels().clone(),
            serves_instance: Job::of_spec(&self.spec).targets != Some(Targets::One),
            time,
            caveat: Some(Caveat::IsPresent(cause)),
        };
        match self.last_job(range) {
            Ok(Some((Job { plan, folds, shared_labels, targets, .. }, since))) => {
                let expiries = plan.rules.iter().filter_map(|rule| rule.until).filter(|until| *until <= time);
                let since = expiries.map(Timestamp::from).fold(since, Timestamp::max);
                PastRules {
                    plan,
                    folds,
                    shared_labels,
                    serves_instance: targets != Some(Targets::One),
                    time,
                    caveat: (since > range.start).then_some(Caveat::HoldsSince(since)),
                }
            }
            Ok(None) => present("History does not know the rules of that time".to_owned()),
            Err(error) => {
                present(printable(&format!("The rules of that time cannot be read: {error:#}")).into_owned())
            }
        }
    }

    /// With the time in `range` from which it was in force.
    fn last_job(&self, range: TimeRange) -> Result<Option<(Job, Timestamp)>> {
        let Some(log) = &self.log else { return Ok(None) };
        let Some(RulePeriod { range, rules: Some(rules) }) = log.periods(range)?.pop() else {
            return Ok(None);
        };
        let text = log.text(rules)?;
        let job = if self.spec.has_the_rules_of_record(&text) {
            Job { folds: Job::folds_of_record(&text)?, ..Job::of_spec(&self.spec) }
        } else {
            Job::from_record(&text, &self.memory)?
        };
        Ok(Some((job, range.start)))
    }
}
