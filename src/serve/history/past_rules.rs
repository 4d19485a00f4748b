//! The rules by which the page explains series: those that were in force at the end of their time.

use std::sync::Arc;
use std::time::SystemTime;

use anyhow::Result;

use crate::history::{RuleLog, RulePeriod, TimeRange, Timestamp};
use crate::memory::MemoryLimit;
use crate::query_check::Job;
use crate::rules::Fold;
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
    pub job: Job,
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
        let time = SystemTime::from(range.end);
        let present = |cause| PastRules {
            job: Job { folds: self.folds.to_vec(), ..Job::of_spec(&self.spec) },
            time,
            caveat: Some(Caveat::IsPresent(cause)),
        };
        match self.last_job(range) {
            Ok(Some((job, since))) => {
                let expiries =
                    job.plan.rules.iter().filter_map(|rule| rule.until).filter(|until| *until <= time);
                let since = expiries.map(Timestamp::from).fold(since, Timestamp::max);
                PastRules { job, time, caveat: (since > range.start).then_some(Caveat::HoldsSince(since)) }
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
        let job = Job::of_spec_or_record(&self.spec, &log.text(rules)?, &self.memory)?;
        Ok(Some((job, range.start)))
    }
}
