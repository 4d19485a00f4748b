//! What the rules in the editor do to dashboards and alerts, as the query check finds it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::SystemTime;

use askama::Template;

use crate::author::analyze::{Page, Paging};
use crate::author::queries::{Checked, Finding, Job, Query, Report, Sample, Verdict, check};
use crate::author::table::one_line;
use crate::rules::{Fold, Plan};
use crate::text::grouped;

/// So many queries are named in a note under the editor.
const MAX_NAMED: usize = 3;

/// The queries, and all that the check needs apart from the rules.
pub struct QueryCheck {
    pub queries: Vec<Query>,
    pub job: Job,
    pub sample: Sample,
}

impl QueryCheck {
    pub(super) fn run(&self, plan: Arc<Plan>, folds: &[Arc<Fold>]) -> Report {
        let folds = folds.iter().map(|fold| fold.without_kept_values()).collect();
        check(
            &self.queries,
            &[Job { plan, folds, ..self.job.clone() }],
            Some(&self.sample),
            SystemTime::now(),
        )
    }
}

/// The harm that some rules do.
pub struct Harm {
    /// The worst of it, for the margin: `breaks 2`.
    pub summary: String,
    pub sentence: String,
}

impl Harm {
    /// `None` if the check blames none of the rules with these names.
    pub fn of<'a>(report: &'a Report, rules: &[&str]) -> Option<Harm> {
        let is_blamed =
            |finding: &&Finding| finding.rule.as_deref().is_some_and(|rule| rules.contains(&rule));
        // A query's findings come with the worst first.
        let worst = |query: &'a Checked| Some((query.findings.iter().find(is_blamed)?.verdict, query));
        let mut harmed: Vec<(Verdict, &Checked)> = report.queries.iter().filter_map(worst).collect();
        harmed.sort_by_key(|(verdict, _)| Reverse(*verdict));
        let counts = harmed.chunk_by(|a, b| a.0 == b.0).map(|alike| {
            let verb = match alike[0].0 {
                Verdict::Broken => "breaks",
                Verdict::Changed => "changes",
                _ => "may change",
            };
            format!("{verb} {}", grouped(alike.len() as u64))
        });
        let counts: Vec<String> = counts.collect();
        let named = harmed
            .iter()
            .take(MAX_NAMED)
            .map(|(_, query)| format!("{} {}", query.place.kind, query.place.name));
        let more = if harmed.len() > MAX_NAMED { ", …" } else { "" };
        Some(Harm {
            summary: counts.first()?.clone(),
            sentence: format!(
                "{} of the queries: {}{more}",
                counts.join(" and "),
                Vec::from_iter(named).join(", ")
            ),
        })
    }
}

#[derive(Template)]
#[template(path = "workbench/queries.html")]
pub struct QueriesPart<'a> {
    counts: Vec<(Verdict, usize)>,
    /// How many were judged from the rules alone.
    not_in_sample: usize,
    assumes_target_labels: bool,
    /// Each with its fix and its number of queries, the commonest first.
    causes: Vec<((&'a str, &'a str), usize)>,
    /// The page's, of those that are not unaffected, the worst first.
    affected: Vec<&'a Checked>,
    page: Page,
}

impl<'a> QueriesPart<'a> {
    pub fn new(report: &'a Report, paging: &Paging) -> QueriesPart<'a> {
        let mut counts = BTreeMap::new();
        let mut causes = BTreeMap::new();
        for query in &report.queries {
            *counts.entry(query.verdict).or_default() += 1;
            let own: BTreeSet<_> =
                query.findings.iter().map(|finding| (finding.cause.as_str(), finding.fix.as_str())).collect();
            own.into_iter().for_each(|cause| *causes.entry(cause).or_default() += 1);
        }
        let mut causes = Vec::from_iter(causes);
        causes.sort_by_key(|&(_, queries)| Reverse(queries));
        let mut affected: Vec<_> =
            report.queries.iter().filter(|query| query.verdict != Verdict::Unaffected).collect();
        affected.sort_by_key(|query| Reverse(query.verdict));
        let page = paging.page("affected", affected.len());
        QueriesPart {
            counts: counts.into_iter().collect(),
            not_in_sample: report.count_not_in_sample(),
            assumes_target_labels: report.assumes_target_labels,
            causes,
            affected: affected[page.rows.clone()].to_vec(),
            page,
        }
    }

    /// It has the number of affected queries, since rules from other files have no mark in the editor.
    pub fn tab_title(&self) -> String {
        format!("Queries ({})", grouped(self.page.total as u64))
    }

    fn one_line(&self, text: impl ToString) -> String {
        one_line(&text.to_string())
    }
}
