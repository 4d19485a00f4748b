//! What a migration takes for granted, in the sentences that end its report.

use super::other_jobs::OtherJob;
use super::outcome::{Migrated, Outcome};
use crate::author::queries::{Query, grafana, likely_target_labels};
use crate::author::table::counted;
use crate::query_check::equal::{EqualKind, REMEMBERED_FOR};
use crate::query_check::needs::Read;
use crate::query_check::{History, JOB, Job, Sample, Targets};
use crate::text::printable;

/// What the rewrites that were made rest on, and the sample cannot show.
pub(super) fn assumptions_of_rewrites(
    queries: &[Query],
    migrated: &[Migrated],
    other_jobs: &[OtherJob],
    sample: &Sample,
) -> Vec<String> {
    let mut assumptions = Vec::new();
    let is_one_target = sample.metrics().all(|(_, metric)| metric.lists.len() == 1);
    if is_one_target && migrated.iter().any(|query| query.rewrites.contains(&EqualKind::PlainSum)) {
        assumptions.push(
            "Where a sum was made plain, no two targets have the same inner group. A sample of each target would show whether that holds.".into(),
        );
    }
    if migrated.iter().any(|query| query.rewrites.contains(&EqualKind::TargetUp)) {
        assumptions.push(format!(
            "While no target answers or promprune is down, the targets of the last {REMEMBERED_FOR} count as down. \
             After that the job has one `up`, so an alert that counts targets or picks them by label may end."
        ));
    }
    if migrated.iter().any(|query| query.outcome == Outcome::History) {
        assumptions.push(
            "Grafana's data source is promprune's query API. If it is Prometheus, history answers only the queries \
             that have history=\"true\", and the others that need it are wrong or empty."
                .into(),
        );
    }
    let reads_any_job = |read: &Read| {
        read.selection.name.as_ref().is_none_or(|name| sample.metric(name).is_some())
            && !read.selection.matchers_of(JOB).any(|matcher| matcher.listed_values().is_some())
    };
    let may_lose_series = |(query, migrated): &(&Query, &Migrated)| {
        migrated.rewrites.contains(&EqualKind::OtherName)
            && grafana::reads(query, sample.label_names()).iter().flatten().any(reads_any_job)
    };
    let count = queries.iter().zip(migrated).filter(may_lose_series).count();
    if count > 0 {
        let not_fetched = other_jobs.iter().filter(|other| other.sample.is_none());
        assumptions.extend(not_fetched.filter_map(|other| other.job.name.as_deref()).map(|name| {
            format!(
                "The job {} was not fetched. It has only the metrics that its rules name, or that a query asks it for.",
                printable(name)
            )
        }));
        assumptions.push(format!(
            "No job has these metrics, apart from those in the config or the queries. {} would lose the series of \
             such a job, for want of a matcher like job=\"NAME\".",
            counted(count, "new query", "new queries")
        ));
    }
    assumptions
}

/// Fills in what the job leaves open as the manual sets promprune up, and says so.
pub(super) fn with_defaults(job: &Job, queries: &[Query], sample: &Sample) -> (Job, Vec<String>) {
    let mut job = job.clone();
    let mut assumptions = Vec::new();
    if job.targets.is_none() {
        job.targets = Some(Targets::Merged);
        assumptions
            .push("promprune merges two or more targets. If it has only one, give --targets one. If Prometheus scrapes \
             them one by one, give --targets separate.".into());
    }
    if job.target_labels.is_none() && job.targets == Some(Targets::Merged) {
        let labels = likely_target_labels(queries, &job, sample);
        job.target_labels = Some(labels.clone());
        if !labels.is_empty() {
            let labels = Vec::from_iter(labels.iter().cloned()).join(", ");
            assumptions.push(format!(
                "The job gives its targets the labels {labels}, as Prometheus did. --config would check that."
            ));
        }
    }
    if job.name.is_none() && job.history != History::Off {
        assumptions.push(
            "The job has the name that the queries ask for in `job`. --job NAME would check that.".into(),
        );
    }
    (job, assumptions)
}
