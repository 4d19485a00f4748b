//! Migrates every query of a collection, and proves the result by reading it back.

use std::collections::{BTreeSet, HashMap};
use std::time::SystemTime;

use promql_parser::util::display_duration;

use super::outcome::{Keep, Kind, Migrated, Migration, Outcome};
use super::patch::{Change, Patch, patched};
use super::rewrite::{Obstacle, Rewrite, Rewriter};
use crate::author::queries::promql::{Read, Test};
use crate::author::queries::{
    Checked, Checker, Collection, Document, History, Job, Query, Role, Sample, Step, Targets, Verdict,
    likely_target_labels, parse,
};

/// Grafana's number for `query_result` in its editor for variables.
const QUERY_RESULT: u8 = 3;

type Attempt = Result<Rewrite, Obstacle>;

pub fn migrate(collection: &Collection, job: &Job, sample: &Sample, now: SystemTime) -> Migration {
    let queries = &collection.queries;
    let (job, mut assumptions) = with_defaults(job, queries, sample);
    let checker = Checker::new(queries, std::slice::from_ref(&job), Some(sample), now);
    let rewriter = Rewriter { checker: &checker, job: &job, sample };
    let before = checker.check(queries).queries;
    let attempt = |(query, checked): (&Query, &Checked)| match checked.verdict {
        Verdict::Unaffected => Ok(Rewrite::default()),
        Verdict::Unreadable => Err(obstacle("it is unreadable")),
        _ => rewriter.rewrite(query),
    };
    let mut attempts: Vec<Attempt> = queries.iter().zip(&before).map(attempt).collect();

    // A query that is left can spoil those that read what it records, so this repeats until all hold.
    let documents = loop {
        let new: Vec<Query> = queries.iter().zip(&attempts).map(|(query, it)| rewritten(query, it)).collect();
        let mut is_settled = true;
        for (attempt, checked) in attempts.iter_mut().zip(checker.check(&new).queries) {
            if let (Ok(rewrite), Some(finding)) = (&attempt, checked.findings.first()) {
                is_settled &= rewrite.edits.is_empty();
                *attempt = Err(obstacle(&finding.reason));
            }
        }
        let mut documents = Vec::new();
        for document in &collection.documents {
            let range = document.queries.clone();
            let text = new_text(document, &queries[range.clone()], &attempts[range.clone()], job.history);
            for at in
                range.filter(|&at| text.is_err() || (queries[at].site.is_none() && !document.is_query_log))
            {
                if attempts[at].as_ref().is_ok_and(|rewrite| !rewrite.edits.is_empty()) {
                    let new = rewritten(&queries[at], &attempts[at]).text.unwrap_or_default();
                    attempts[at] =
                        Err(obstacle(&format!("it cannot be edited where it stands; write {new}")));
                    is_settled = false;
                }
            }
            documents.push(text.unwrap_or_default());
        }
        if is_settled {
            break documents;
        }
    };

    let mut costs = HashMap::new();
    let described = queries.iter().zip(before).zip(attempts);
    let queries: Vec<_> =
        described.map(|((query, checked), it)| describe(query, checked, it, sample, &mut costs)).collect();
    let is_one_target = sample.metrics().all(|(_, metric)| metric.lists.len() == 1);
    if is_one_target && queries.iter().any(|query| query.rewrites.contains(&Kind::PlainSum)) {
        assumptions.push(
            "Each topic is on one target only. A sample of each target would show whether that holds.".into(),
        );
    }
    Migration { queries, documents, assumptions }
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

struct CannotEdit;

/// The document with its rewrites, if it has any.
fn new_text(
    document: &Document,
    queries: &[Query],
    attempts: &[Attempt],
    history: History,
) -> Result<Option<String>, CannotEdit> {
    let rewrites = queries.iter().zip(attempts).filter_map(|(query, it)| Some((query, it.as_ref().ok()?)));
    let all: Vec<Patch> = rewrites.flat_map(|(query, rewrite)| patches(query, rewrite, history)).collect();
    if all.is_empty() {
        return Ok(None);
    }
    let text = patched(&document.text, &all).ok_or(CannotEdit)?;
    let essence =
        |query: Query| Some((Vec::from_iter(query.text.ok()?.split_whitespace()).join(" "), query.regex));
    let editable = |(query, attempt): (&Query, _)| {
        if query.site.is_some() { rewritten(query, attempt) } else { query.clone() }
    };
    let expected = queries.iter().zip(attempts).map(editable).filter_map(essence);
    let found = parse(&document.name.to_string_lossy(), &text).into_iter().filter_map(essence);
    if found.eq(expected) { Ok(Some(text)) } else { Err(CannotEdit) }
}

fn patches(query: &Query, rewrite: &Rewrite, history: History) -> Vec<Patch> {
    let Some(site) = query.site.as_ref().filter(|_| !rewrite.edits.is_empty()) else { return Vec::new() };
    let mut patches = vec![(site.text.clone(), Change::Edit(rewrite.edits.clone()))];
    let Some(owner) = &site.owner else { return patches };
    let at =
        |keys: &[&str]| [owner.clone(), keys.iter().map(|key| Step::Key((*key).into())).collect()].concat();
    if query.place.kind == Role::Variable && site.text != at(&["definition"]) {
        // Grafana shows this copy of the query in its list of variables.
        patches.push((
            at(&["definition"]),
            Change::Replace(rewrite.apply(query).text.unwrap_or_default().into()),
        ));
    }
    if let Some(regex) = &rewrite.regex {
        patches.push((at(&["regex"]), Change::Set(regex.clone())));
        patches.push((at(&["query", "qryType"]), Change::Replace(QUERY_RESULT.into())));
    }
    if let (History::Retention(retention), Role::Panel) = (history, query.place.kind)
        && rewrite.kinds.contains(&Kind::History)
    {
        let sentence = format!(
            "This panel reads promprune's history, which reaches back {}.",
            display_duration(&retention)
        );
        patches.push((at(&["description"]), Change::Append(sentence)));
    }
    patches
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
            migrated.outcome =
                if rewrite.kinds.contains(&Kind::History) { Outcome::History } else { Outcome::Rewritten };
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
    let narrows = |test: &&Test| {
        test.is_positive() && test.accepts("") == Some(false) && metric.labels.contains(&test.label)
    };
    let tests: Vec<&Test> = read.selection.tests.iter().filter(narrows).collect();
    let selector = Test::selector(name, &tests);
    let series = *costs
        .entry(selector.clone())
        .or_insert_with(|| sample.series(metric).filter(|it| sample.selects(&tests, *it)).count());
    Some(Keep { selector, series })
}
