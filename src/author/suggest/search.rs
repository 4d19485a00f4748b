//! Proposes rules until the query check clears all of them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::SystemTime;

use super::propose::{Counts, Proposer, Spared};
use super::step::{Action, Blocked, Step, Suggestion};
use super::stored::{self, InHistory};
use super::write;
use crate::author::queries::{self, Query, grafana};
use crate::config::Error;
use crate::query_check::needs::Read;
use crate::query_check::{Job, Sample, Targets, Verdict};
use crate::rules;

/// How many of the metrics that stay large are named.
const MAX_BLOCKED: usize = 10;

/// `job` says how the rules will be served. Its own rules are ignored. Unless it merges its targets, the
/// suggested rules leave their labels alone, and so suit either way of scraping them.
pub fn suggest(sample: &Sample, queries: &[Query], job: &Job, now: SystemTime) -> Result<Suggestion, Error> {
    let (stored, in_history) = stored::split(queries, sample, job.history);
    let job = Job { targets: job.targets.or(Some(Targets::Separate)), ..job.clone() };
    let proposer = Proposer::new(sample, &stored, job.targets == Some(Targets::Merged));
    let mut spared = Spared::default();
    let mut counts = Counts::default();
    loop {
        let steps = proposer.steps(&spared, &mut counts);
        let plan = Arc::new(rules::parse("suggestion", &write::rule_for_each(&steps))?);
        let report = queries::check(&stored, &[Job { plan, ..job.clone() }], Some(sample), now);
        let mut blamed = BTreeMap::new();
        for (query, checked) in report.queries.iter().enumerate() {
            for finding in &checked.findings {
                let Some(step) = finding.rule.as_ref().and_then(|rule| rule.parse::<usize>().ok()) else {
                    continue;
                };
                // One step may drop many metrics, of which the query reads one.
                let names = &steps[step].names;
                let is_blamed = |name: &&String| {
                    finding.metric.as_ref().is_none_or(|metric| metric == *name || !names.contains(metric))
                };
                for name in names.iter().filter(is_blamed) {
                    blamed.entry((name.clone(), steps[step].action == Action::Drop)).or_insert(query);
                }
            }
        }
        if blamed.is_empty() {
            let series_before: usize = sample.metrics().map(|(_, metric)| sample.series_count(metric)).sum();
            let saved: usize = steps.iter().map(|step| step.series_in - step.series_out).sum();
            let mut suggestion = Suggestion {
                yaml: String::new(),
                series_before,
                series_after: series_before - saved,
                in_history: in_history.len(),
                blocked: blocked(sample, &stored, &steps, &proposer, &spared),
                unverified: report
                    .queries
                    .into_iter()
                    .filter(|checked| checked.verdict != Verdict::Unaffected)
                    .collect(),
            };
            suggestion.yaml = write::file(
                &suggestion,
                &steps,
                &history_readers(&stored, in_history, sample),
                queries.len(),
                job.history,
            );
            return Ok(suggestion);
        }
        // Each round spares at least one more metric, so this ends.
        for ((name, is_drop), query) in blamed {
            if is_drop { &mut spared.dropping } else { &mut spared.merging }.insert(name, query);
        }
    }
}

/// The queries that are left to history, and those that already ask for it.
fn history_readers(stored: &[Query], mut in_history: Vec<InHistory>, sample: &Sample) -> Vec<InHistory> {
    for query in stored {
        let mut reads = grafana::reads(query, sample.label_names()).unwrap_or_default();
        reads.retain(Read::asks_for_history);
        if !reads.is_empty() {
            in_history.push(InHistory { place: query.place.clone(), reads });
        }
    }
    in_history
}

fn blocked(
    sample: &Sample,
    queries: &[Query],
    steps: &[Step],
    proposer: &Proposer<'_>,
    spared: &Spared,
) -> Vec<Blocked> {
    let dropped: BTreeSet<&String> =
        steps.iter().filter(|step| step.action == Action::Drop).flat_map(|step| &step.names).collect();
    let blocked = |(name, metric): (&str, _)| {
        let series = match steps.iter().find(|step| step.action != Action::Drop && step.names == [name]) {
            Some(step) => step.series_out,
            None if dropped.contains(&name.to_owned()) => return None,
            None => sample.series_count(metric),
        };
        let by_check = spared.dropping.get(name).or(spared.merging.get(name)).copied();
        let query = &queries[by_check.or_else(|| proposer.most_demanding_query(name, metric))?];
        let text = query.text.as_ref().ok().cloned();
        (series > metric.lists.len()).then(|| Blocked {
            metric: name.into(),
            series,
            place: query.place.clone(),
            query: text,
        })
    };
    let mut all: Vec<Blocked> = sample.metrics().filter_map(blocked).collect();
    all.sort_by_key(|blocked| Reverse(blocked.series));
    all.truncate(MAX_BLOCKED);
    all
}
