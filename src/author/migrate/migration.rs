//! Migrates every query of a collection, and checks the new queries together.

use std::collections::{BTreeSet, HashMap};
use std::time::SystemTime;

use super::document::new_text;
use super::other_jobs::{OtherJob, OtherJobs};
use super::outcome::{Keep, Migrated, Migration, Outcome, RewriteKind};
use super::rewrite::{Obstacle, Rewrite, Rewriter};
use crate::author::queries::promql::{self, QueryMatcher, Read};
use crate::author::queries::{
    Checked, Checker, Collection, History, JOB, Job, Query, Sample, Targets, Verdict, likely_target_labels,
};
use crate::author::table::counted;

type Attempt = Result<Rewrite, Obstacle>;

/// `other_jobs` are the rest of the job's config, if it has one.
pub fn migrate(
    collection: &Collection,
    job: &Job,
    other_jobs: &[OtherJob],
    sample: &Sample,
    now: SystemTime,
) -> Migration {
    let queries = &collection.queries;
    let (job, mut assumptions) = with_defaults(job, queries, sample);
    let checker = Checker::new(queries, std::slice::from_ref(&job), Some(sample), now);
    let other_jobs = OtherJobs::new(&job, sample, other_jobs, queries);
    let rewriter = Rewriter { checker: &checker, job: &job, other_jobs, sample };
    let before = checker.check(queries).queries;
    let attempt = |(query, checked): (&Query, &Checked)| match checked.verdict {
        Verdict::Unaffected => Ok(Rewrite::default()),
        Verdict::Unreadable => Err(obstacle("it is unreadable")),
        _ => rewriter.rewrite(query),
    };
    let mut attempts: Vec<Attempt> = queries.iter().zip(&before).map(attempt).collect();

    // A query that is left can spoil those that read what it records, so this repeats until all hold.
    let documents = loop {
        let count = rewrite_count(&attempts);
        give_up_affected(&checker, queries, &mut attempts);
        let documents = new_texts(collection, &mut attempts, job.history);
        if rewrite_count(&attempts) == count {
            break documents;
        }
    };

    let mut costs = HashMap::new();
    let described = queries.iter().zip(before).zip(attempts);
    let migrated: Vec<_> =
        described.map(|((query, checked), it)| describe(query, checked, it, sample, &mut costs)).collect();
    assumptions.extend(assumptions_of_rewrites(queries, &migrated, sample));
    Migration { queries: migrated, documents, assumptions }
}

fn is_rewrite(attempt: &Attempt) -> bool {
    attempt.as_ref().is_ok_and(|rewrite| !rewrite.edits.is_empty())
}

fn rewrite_count(attempts: &[Attempt]) -> usize {
    attempts.iter().filter(|attempt| is_rewrite(attempt)).count()
}

/// Fails each attempt whose query is still affected when all new queries are checked together.
fn give_up_affected(checker: &Checker<'_>, queries: &[Query], attempts: &mut [Attempt]) {
    let new: Vec<Query> = queries.iter().zip(&*attempts).map(|(query, it)| rewritten(query, it)).collect();
    for (attempt, checked) in attempts.iter_mut().zip(checker.check(&new).queries) {
        if let Some(finding) = checked.findings.first().filter(|_| attempt.is_ok()) {
            *attempt = Err(obstacle(&finding.reason));
        }
    }
}

/// The new text of each document that changes. Fails each attempt that cannot be written into its document.
fn new_texts(collection: &Collection, attempts: &mut [Attempt], history: History) -> Vec<Option<String>> {
    let mut texts = Vec::new();
    for document in &collection.documents {
        let queries = &collection.queries[document.queries.clone()];
        let attempts = &mut attempts[document.queries.clone()];
        let rewrites = Vec::from_iter(queries.iter().zip(attempts.iter().map(|it| it.as_ref().ok())));
        let text = new_text(document, &rewrites, history);
        for (query, attempt) in queries.iter().zip(attempts) {
            let is_written = text.is_ok() && query.site.is_some();
            if is_rewrite(attempt) && !is_written && !document.is_query_log {
                let new = rewritten(query, attempt).text.unwrap_or_default();
                *attempt = Err(obstacle(&format!("it cannot be edited where it stands; write {new}")));
            }
        }
        texts.push(text.ok().flatten());
    }
    texts
}

/// What the rewrites that were made rest on, and the sample cannot show.
fn assumptions_of_rewrites(queries: &[Query], migrated: &[Migrated], sample: &Sample) -> Vec<String> {
    let mut assumptions = Vec::new();
    let is_one_target = sample.metrics().all(|(_, metric)| metric.lists.len() == 1);
    if is_one_target && migrated.iter().any(|query| query.rewrites.contains(&RewriteKind::PlainSum)) {
        assumptions.push(
            "Each topic is on one target only. A sample of each target would show whether that holds.".into(),
        );
    }
    let has_range_on_history = |(query, migrated): (&Query, &Migrated)| {
        migrated.rewrites.contains(&RewriteKind::History)
            && query.text.as_ref().is_ok_and(|text| text.contains('['))
    };
    if queries.iter().zip(migrated).any(has_range_on_history) {
        assumptions.push(
            "Each range on history is 1m or more. History keeps at most one scrape in 25s by default, so a \
             shorter rate() would be empty."
                .into(),
        );
    }
    let reads_any_job = |read: &Read| {
        read.selection.name.as_ref().is_none_or(|name| sample.metric(name).is_some())
            && !read.selection.matchers_of(JOB).any(|matcher| matcher.listed_values().is_some())
    };
    let may_lose_series = |(query, migrated): &(&Query, &Migrated)| {
        [RewriteKind::History, RewriteKind::OtherName].iter().any(|kind| migrated.rewrites.contains(kind))
            && promql::reads(query, sample.label_names()).iter().flatten().any(reads_any_job)
    };
    let count = queries.iter().zip(migrated).filter(may_lose_series).count();
    if count > 0 {
        assumptions.push(format!(
            "Only the jobs that the config or a query names have these metrics. {} without a matcher on \
             `job` would lose the series of any other.",
            counted(count, "new query", "new queries")
        ));
    }
    assumptions
}

/// Fills in what the job leaves open as the manual sets promprune up, and says so.
fn with_defaults(job: &Job, queries: &[Query], sample: &Sample) -> (Job, Vec<String>) {
    let (mut job, mut assumptions) = (job.clone(), Vec::new());
    if job.targets.is_none() {
        job.targets = Some(Targets::Merged);
        assumptions
            .push("promprune merges the job's targets. If it does not, give --targets separate.".into());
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

fn obstacle(reason: &str) -> Obstacle {
    Obstacle { reason: reason.into(), reads: Vec::new() }
}

fn rewritten(query: &Query, attempt: &Attempt) -> Query {
    attempt.as_ref().map_or_else(|_| query.clone(), |rewrite| rewrite.apply(query))
}

/// `costs` remembers how many series each selector keeps.
fn describe(
    query: &Query,
    checked: Checked,
    attempt: Attempt,
    sample: &Sample,
    costs: &mut HashMap<String, usize>,
) -> Migrated {
    let mut migrated = Migrated {
        outcome: Outcome::Unchanged,
        place: checked.place,
        query: checked.query,
        new_query: None,
        new_regex: None,
        rewrites: BTreeSet::new(),
        findings: checked.findings,
        obstacle: None,
        keep: Vec::new(),
    };
    match attempt {
        Ok(rewrite) if rewrite.edits.is_empty() => {}
        Ok(rewrite) => {
            migrated.outcome = if rewrite.kinds.contains(&RewriteKind::History) {
                Outcome::History
            } else {
                Outcome::Rewritten
            };
            migrated.new_query = rewrite.apply(query).text.ok();
            (migrated.new_regex, migrated.rewrites) = (rewrite.regex, rewrite.kinds);
        }
        Err(Obstacle { reason, reads }) => {
            migrated.outcome =
                if checked.verdict == Verdict::Undecided { Outcome::Undecided } else { Outcome::Left };
            migrated.obstacle = Some(reason);
            let is_a_rules_doing = |read: &&Read| {
                migrated.findings.iter().any(|it| it.rule.is_some() && it.metric == read.selection.name)
            };
            for keep in reads.iter().filter(is_a_rules_doing).filter_map(|read| keep_for(read, sample, costs))
            {
                if !migrated.keep.contains(&keep) {
                    migrated.keep.push(keep);
                }
            }
        }
    }
    migrated
}

/// The rule that serves the read's series as they were scraped.
fn keep_for(read: &Read, sample: &Sample, costs: &mut HashMap<String, usize>) -> Option<Keep> {
    let name = read.selection.name.as_ref()?;
    let metric = sample.metric(name)?;
    let narrows = |matcher: &&QueryMatcher| {
        matcher.is_positive() && matcher.accepts("") == Some(false) && metric.labels.contains(&matcher.label)
    };
    let matchers: Vec<&QueryMatcher> = read.selection.matchers.iter().filter(narrows).collect();
    let selector = QueryMatcher::selector(name, &matchers);
    let series = *costs
        .entry(selector.clone())
        .or_insert_with(|| sample.series(metric).filter(|it| sample.selects(&matchers, *it)).count());
    Some(Keep { selector, series })
}
