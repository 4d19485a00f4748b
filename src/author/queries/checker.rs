//! Hands each query that was found to the [`Judge`], and adds what only the whole set shows.

use std::collections::BTreeSet;
use std::time::SystemTime;

use super::grafana;
use super::inherit::inherit;
use super::report::{Checked, Report};
use super::sources::{Query, Role};
use crate::query_check::needs::Read;
use crate::query_check::{Asker, Finding, Job, Judge, Judgement, KnownQueries, Sample, Targets, Verdict};

/// Judges every query against every job: as the rules stand `now`, and after each `until` to come.
pub fn check(queries: &[Query], jobs: &[Job], sample: Option<&Sample>, now: SystemTime) -> Report {
    Checker::new(queries, jobs, sample, now).check(queries)
}

/// The labels that the queries ask of the sample's metrics, and that only a target can have given them.
pub fn likely_target_labels(queries: &[Query], job: &Job, sample: &Sample) -> BTreeSet<String> {
    job.likely_target_labels(sample, &all_reads(queries, sample.label_names()))
}

fn all_reads(queries: &[Query], labels: &BTreeSet<String>) -> Vec<Read> {
    queries.iter().flat_map(|query| grafana::reads(query, labels)).flatten().collect()
}

/// A judge that knows a set of queries, and can read their text.
pub struct Checker<'a> {
    pub judge: Judge<'a>,
    /// The labels that series are known to have.
    labels: BTreeSet<String>,
    has_sample: bool,
    assumes_target_labels: bool,
}

impl<'a> Checker<'a> {
    pub fn new(
        queries: &[Query],
        jobs: &'a [Job],
        sample: Option<&'a Sample>,
        now: SystemTime,
    ) -> Checker<'a> {
        let mut labels = sample.map(|sample| sample.label_names().clone()).unwrap_or_default();
        labels.extend(jobs.iter().flat_map(|job| job.target_labels.iter().flatten().cloned()));
        let records = queries.iter().filter(|query| query.place.kind == Role::Record);
        let known = KnownQueries {
            reads: all_reads(queries, &labels),
            recorded: records.map(|query| query.place.name.clone()).collect(),
        };
        let may_merge = |job: &Job| job.targets.is_none_or(|targets| targets == Targets::Merged);
        let assumes_target_labels =
            sample.is_none() && jobs.iter().any(|job| may_merge(job) && job.target_labels.is_none());
        Checker {
            judge: Judge::new(jobs, sample, &known, now),
            labels,
            has_sample: sample.is_some(),
            assumes_target_labels,
        }
    }

    pub fn check(&self, queries: &[Query]) -> Report {
        let mut all_reads = Vec::new();
        let mut judgements = Vec::new();
        for query in queries {
            let reads = grafana::reads(query, &self.labels);
            judgements.push(match &reads {
                Ok(reads) => self.judge.judge(reads, query.place.kind.asker()),
                Err(problem) => unreadable(problem),
            });
            all_reads.push(reads.unwrap_or_default());
        }
        inherit(queries, &all_reads, &mut judgements);
        let checked = queries.iter().zip(judgements).map(|(query, judgement)| Checked::new(query, judgement));
        Report {
            queries: checked.collect(),
            with_sample: self.has_sample,
            assumes_target_labels: self.assumes_target_labels,
            skipped_files: Vec::new(),
        }
    }
}

impl Role {
    pub fn asker(self) -> Asker {
        match self {
            Role::Variable => Asker::Variable,
            role if role.may_read_history() => Asker::Panel,
            _ => Asker::Rule,
        }
    }
}

fn unreadable(problem: &str) -> Judgement {
    let fix = "Correct it, pass it in a form that is read, or accept it in a --baseline.";
    let mut judgement = Judgement::default();
    judgement.add(Finding::new(Verdict::Unreadable, problem, fix));
    judgement
}
