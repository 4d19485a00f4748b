//! Gathers the numbers of one scrape of each target.

use std::sync::Arc;

use anyhow::Result;
use serde::Serialize;

use super::census::{Census, Count};
use super::estimate::{Cost, Storage};
use super::sampled_job::SampledJob;
use super::saving::Saving;
use crate::engine::{Snapshot, StagedScrape, TargetReader};
use crate::rules::Plan;

/// Everything that is known about the scrapes.
#[derive(Serialize)]
pub struct Analysis {
    #[serde(skip)]
    pub job: SampledJob,
    #[serde(flatten)]
    pub count: Count,
    pub bytes: u64,
    pub duplicates: u64,
    pub invalid_lines: u64,
    pub first_invalid: Option<String>,
    pub storage: Storage,
    pub estimate: Cost,
    #[serde(flatten)]
    pub census: Census,
    /// Absent when no rules were given.
    pub after: Option<Saving>,
}

impl Analysis {
    /// Calls `read` once for each target, with its number, whether there are rules or not.
    pub fn new(
        job: SampledJob,
        plan: Option<&Arc<Plan>>,
        storage: Storage,
        read: impl FnMut(usize, TargetReader) -> Result<StagedScrape>,
    ) -> Result<Analysis> {
        let no_rules = Arc::new(crate::rules::parse("no rules", "")?);
        let staged = job.stage(plan.unwrap_or(&no_rules), true, read)?;
        let labelled =
            staged.scrapes().enumerate().map(|(number, scrape)| (job.labels_before(number), scrape));
        let census = Census::take(&Vec::from_iter(labelled));
        let reads: Vec<_> = staged.scrapes().map(StagedScrape::report).collect();
        let first_invalid = reads.iter().zip(1..).find_map(|(read, number)| {
            let target = if reads.len() > 1 { format!(" (target {number})") } else { String::new() };
            Some(format!("{}{target}", read.first_invalid?))
        });
        Ok(Analysis {
            count: census.total(),
            bytes: reads.iter().map(|read| read.bytes).sum(),
            duplicates: reads.iter().map(|read| read.duplicates).sum(),
            invalid_lines: reads.iter().map(|read| read.invalid_lines).sum(),
            first_invalid,
            storage,
            estimate: storage.cost(census.total()),
            after: match plan {
                Some(plan) => Some(Saving::new(plan, &census, &staged.commit()?, storage, job.now.wall)),
                None => None,
            },
            census,
            job,
        })
    }

    /// Tries other rules on the same scrapes, which `read` reads again, without counting their labels again.
    pub fn try_rules(
        &self,
        plan: &Arc<Plan>,
        read: impl FnMut(usize, TargetReader) -> Result<StagedScrape>,
    ) -> Result<(Saving, Vec<Snapshot>)> {
        let snapshots = self.job.stage(plan, false, read)?.commit()?;
        Ok((Saving::new(plan, &self.census, &snapshots, self.storage, self.job.now.wall), snapshots))
    }
}
