//! Writes the rule file that serves a set of queries with the fewest series.
//!
//! `propose` makes a step for each metric from what the queries need of it, the query check strikes
//! out any step that it cannot clear, and `write` turns the rest into commented YAML.

mod propose;
mod write;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::SystemTime;

use super::queries::{self, Checked, Job, Query, Sample, Verdict};
use crate::rules::{self, Merge};

pub struct Suggestion {
    pub yaml: String,
    pub series_before: usize,
    pub series_after: usize,
    /// The queries that the check does not call unaffected, and that no rule is to blame for.
    pub unverified: Vec<Checked>,
}

/// What to do with the series of some selectors.
#[derive(Clone)]
struct Step {
    selectors: Vec<String>,
    action: Action,
    /// The metrics that it is about.
    names: Vec<String>,
    series_in: usize,
    series_out: usize,
}

#[derive(Clone, PartialEq)]
enum Action {
    /// The series that queries read, of a metric whose others are dropped.
    Keep,
    Aggregate {
        without: Vec<String>,
        merge: Option<Merge>,
    },
    Drop,
}

pub fn suggest(sample: &Sample, queries: &[Query]) -> Result<Suggestion, crate::config::Error> {
    let proposer = propose::Proposer::new(sample, queries);
    let mut spared = propose::Spared::default();
    loop {
        let steps = proposer.steps(&spared);
        let plan = rules::parse("suggestion", &write::rule_for_each(&steps))?;
        let job = Job { name: None, plan: Arc::new(plan), merges_targets: false };
        let report = queries::check(queries, &[job], Some(sample), SystemTime::now());
        let findings = report.queries.iter().flat_map(|query| &query.findings);
        let blamed: BTreeSet<usize> = findings.filter_map(|it| it.rule.as_ref()?.parse().ok()).collect();
        if blamed.is_empty() {
            let unverified: Vec<_> =
                report.queries.into_iter().filter(|query| query.verdict != Verdict::Unaffected).collect();
            let series_before: usize = sample.metrics().map(|(_, metric)| metric.series_count()).sum();
            let saved: usize = steps.iter().map(|step| step.series_in - step.series_out).sum();
            let mut suggestion = Suggestion {
                yaml: String::new(),
                series_before,
                series_after: series_before - saved,
                unverified,
            };
            suggestion.yaml = write::file(&suggestion, &steps, queries.len());
            return Ok(suggestion);
        }
        // Each round spares at least one more metric, so this ends.
        for step in blamed.into_iter().map(|at| &steps[at]) {
            let from = if step.action == Action::Drop { &mut spared.dropping } else { &mut spared.merging };
            from.extend(step.names.iter().cloned());
        }
    }
}
