//! Migrates every query of a collection.

use std::time::SystemTime;

use super::assumptions::{assumptions_of_rewrites, with_defaults};
use super::document::new_text;
use super::keep::KeepSearch;
use super::other_jobs::OtherJob;
use super::outcome::{Migrated, Migration, Outcome};
use super::rewrite::{Answer, Rewriter, all_rewritten, rewrite_count};
use crate::author::queries::{Checked, Collection, Query};
use crate::query_check::{Finding, History, Job, Sample, Verdict};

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
    let rewriter = Rewriter::new(queries, &job, other_jobs, sample, now);
    let (before, mut answers) = rewriter.answers(queries);
    let documents = loop {
        let count = rewrite_count(&answers);
        let documents = new_texts(collection, &mut answers);
        if rewrite_count(&answers) < count {
            rewriter.give_up_affected(queries, &mut answers);
        } else {
            break documents;
        }
    };

    let new_queries = all_rewritten(queries, &answers);
    let described = new_queries.iter().zip(before).zip(&answers);
    let mut migrated = Vec::from_iter(described.map(|((new, old), answer)| describe(old, new, answer)));

    let search =
        KeepSearch { rewriter: &rewriter, other_jobs, queries: &new_queries, answers: &answers, now };
    let keep = search.run().map(|(keep, saved)| {
        saved.into_iter().for_each(|(query, how)| migrated[query].saved = Some(how));
        keep
    });

    for (query, finding) in migrated.iter_mut().zip(rewriter.other_jobs.findings(&new_queries, now)) {
        if let Some((other, finding)) = finding
            && query.obstacle.is_none()
            && (query.outcome != Outcome::History || other.history == History::Off)
        {
            leave_to_other_job(query, finding);
        }
    }
    assumptions.extend(assumptions_of_rewrites(queries, &migrated, other_jobs, sample));
    Migration { queries: migrated, documents, keep, history: job.history, assumptions }
}

/// Any rewrite for this job stays, so that a second migration can complete it.
fn leave_to_other_job(query: &mut Migrated, finding: Finding) {
    let fix = format!("Migrate the output again, with --job {}.", finding.job.as_deref().unwrap_or("NAME"));
    query.outcome = Outcome::Left;
    query.obstacle = Some(finding.reason.clone());
    query.findings.insert(0, Finding { fix, ..finding });
}

/// The new text of each document that changes. Gives up each rewrite that cannot be written into its document.
fn new_texts(collection: &Collection, answers: &mut [Answer]) -> Vec<Option<String>> {
    let mut texts = Vec::new();
    for document in &collection.documents {
        let queries = &collection.queries[document.queries.clone()];
        let answers = &mut answers[document.queries.clone()];
        let text = new_text(document, queries, answers);
        for (query, answer) in queries.iter().zip(answers) {
            let is_written = text.is_ok() && query.site.is_some();
            if answer.rewrite().is_some() && !is_written && !document.is_query_log {
                *answer = Answer::Unwritable(answer.apply(query).text.unwrap_or_default());
            }
        }
        texts.push(text.ok().flatten());
    }
    texts
}

fn describe(old: Checked, new: &Query, answer: &Answer) -> Migrated {
    let left = if old.verdict == Verdict::Undecided { Outcome::Undecided } else { Outcome::Left };
    let (outcome, obstacle) = match answer {
        Answer::Stored(_) if answer.rewrite().is_none() => (Outcome::Unchanged, None),
        Answer::Stored(_) => (Outcome::Rewritten, None),
        Answer::History => (Outcome::History, None),
        Answer::Unwritable(text) => {
            (left, Some(format!("it cannot be edited where it stands; write {text}")))
        }
        Answer::Lost(obstacle) => (left, Some(obstacle.reason.clone())),
    };
    Migrated {
        outcome,
        place: old.place,
        query: old.query,
        new_query: answer.rewrite().and_then(|_| new.text.clone().ok()),
        rewrites: answer.rewrite().map(|rewrite| rewrite.kinds.clone()).unwrap_or_default(),
        findings: old.findings,
        obstacle,
        saved: None,
    }
}
