//! Migrates every query of a collection, and checks the new queries together.

use std::collections::{BTreeSet, HashMap};
use std::time::SystemTime;

use super::assumptions::{assumptions_of_rewrites, with_defaults};
use super::document::new_text;
use super::other_jobs::{OtherJob, OtherJobs};
use super::outcome::{Keep, Migrated, Migration, Outcome, RewriteKind};
use super::rewrite::{Obstacle, Rewrite, Rewriter};
use crate::author::queries::{Checked, Checker, Collection, Query};
use crate::promql::{Matcher, selector_text};
use crate::query_check::needs::Read;
use crate::query_check::{Finding, History, Job, Sample, Verdict};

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
    let rewriter = Rewriter {
        judge: &checker.judge,
        job: &job,
        other_jobs: OtherJobs::new(&job, sample, other_jobs, queries),
        sample,
    };
    let before = checker.check(queries).queries;
    let attempt = |(query, checked): (&Query, &Checked)| match checked.verdict {
        Verdict::Unaffected => Ok(Rewrite::default()),
        Verdict::Unreadable => Err(Obstacle::new("it is unreadable")),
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

    let of_other_jobs = rewriter.other_jobs.findings(&all_rewritten(queries, &attempts), now);

    let mut costs = HashMap::new();
    let described = queries.iter().zip(before).zip(attempts);
    let mut migrated: Vec<_> = described
        .map(|((query, checked), attempt)| describe(query, checked, attempt, sample, &mut costs))
        .collect();
    for (query, finding) in migrated.iter_mut().zip(of_other_jobs) {
        if let Some(finding) = finding
            && query.obstacle.is_none()
        {
            leave_to_other_job(query, finding);
        }
    }
    assumptions.extend(assumptions_of_rewrites(queries, &migrated, job.history, other_jobs, sample));
    Migration { queries: migrated, documents, assumptions }
}

/// Any rewrite for this job stays, so that a second migration can complete it.
fn leave_to_other_job(query: &mut Migrated, finding: Finding) {
    let fix = format!("Migrate the output again, with --job {}.", finding.job.as_deref().unwrap_or("NAME"));
    query.outcome = Outcome::Left;
    query.obstacle = Some(finding.reason.clone());
    query.findings.insert(0, Finding { fix, ..finding });
}

fn is_rewrite(attempt: &Attempt) -> bool {
    attempt.as_ref().is_ok_and(|rewrite| !rewrite.edits.is_empty())
}

fn rewrite_count(attempts: &[Attempt]) -> usize {
    attempts.iter().filter(|attempt| is_rewrite(attempt)).count()
}

/// Fails each attempt whose query is still affected when all new queries are checked together.
fn give_up_affected(checker: &Checker<'_>, queries: &[Query], attempts: &mut [Attempt]) {
    let new = all_rewritten(queries, attempts);
    for (attempt, checked) in attempts.iter_mut().zip(checker.check(&new).queries) {
        if let Some(finding) = checked.findings.first()
            && attempt.is_ok()
        {
            *attempt = Err(Obstacle::new(&finding.reason));
        }
    }
}

/// The new text of each document that changes. Fails each attempt that cannot be written into its document.
fn new_texts(collection: &Collection, attempts: &mut [Attempt], history: History) -> Vec<Option<String>> {
    let mut texts = Vec::new();
    for document in &collection.documents {
        let queries = &collection.queries[document.queries.clone()];
        let attempts = &mut attempts[document.queries.clone()];
        let rewrites =
            Vec::from_iter(queries.iter().zip(attempts.iter().map(|attempt| attempt.as_ref().ok())));
        let text = new_text(document, &rewrites, history);
        for (query, attempt) in queries.iter().zip(attempts) {
            let is_written = text.is_ok() && query.site.is_some();
            if is_rewrite(attempt) && !is_written && !document.is_query_log {
                let new = rewritten(query, attempt).text.unwrap_or_default();
                *attempt = Err(Obstacle::new(format!("it cannot be edited where it stands; write {new}")));
            }
        }
        texts.push(text.ok().flatten());
    }
    texts
}

fn all_rewritten(queries: &[Query], attempts: &[Attempt]) -> Vec<Query> {
    queries.iter().zip(attempts).map(|(query, attempt)| rewritten(query, attempt)).collect()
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
            migrated.new_regex = rewrite.regex;
            migrated.rewrites = rewrite.kinds;
        }
        Err(Obstacle { reason, reads }) => {
            migrated.outcome =
                if checked.verdict == Verdict::Undecided { Outcome::Undecided } else { Outcome::Left };
            migrated.obstacle = Some(reason);
            let is_a_rules_doing = |read: &&Read| {
                migrated
                    .findings
                    .iter()
                    .any(|finding| finding.rule.is_some() && finding.metric == read.selection.name)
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
    let narrows = |matcher: &&Matcher| {
        matcher.is_positive() && !matcher.matches("") && metric.labels.contains(matcher.label())
    };
    let matchers: Vec<&Matcher> = read.selection.matchers.iter().filter(narrows).collect();
    let selector = selector_text(name, &matchers);
    let series = *costs
        .entry(selector.clone())
        .or_insert_with(|| sample.series(metric).filter(|series| sample.selects(&matchers, *series)).count());
    Some(Keep { selector, series })
}
