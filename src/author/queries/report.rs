//! The verdicts on a set of queries, for people and as JSON.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};

use serde::Serialize;

use super::sources::{Place, Query};
use crate::author::table::{Table, counted, one_line};
use crate::query_check::{Finding, Judgement, Verdict};
use crate::text::printable;

/// The summary shows this many queries under each cause.
const MAX_EXAMPLES: usize = 3;
/// The summary names this many of the files that have no query.
const MAX_SKIPPED: usize = 5;
const VERDICTS: [Verdict; 5] =
    [Verdict::Unaffected, Verdict::Changed, Verdict::Broken, Verdict::Undecided, Verdict::Unreadable];

pub struct Report {
    /// In the order of their files.
    pub queries: Vec<Checked>,
    pub with_sample: bool,
    /// A job may merge its targets, and their labels are not known.
    pub assumes_target_labels: bool,
    /// The files in which no query was found.
    pub skipped_files: Vec<String>,
}

/// One query with its verdict.
#[derive(Clone, Debug, Serialize)]
pub struct Checked {
    /// The worst of the findings.
    pub verdict: Verdict,
    #[serde(flatten)]
    pub place: Place,
    pub query: Option<String>,
    /// The sample has series that the query reads.
    pub in_sample: bool,
    /// A baseline lists it with this verdict or a worse one.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub accepted: bool,
    /// The worst first.
    pub findings: Vec<Finding>,
}

impl Checked {
    pub(super) fn new(query: &Query, Judgement { verdict, findings, in_sample }: Judgement) -> Checked {
        let text = query.text.as_ref().ok().cloned();
        Checked { verdict, place: query.place.clone(), query: text, in_sample, accepted: false, findings }
    }
}

/// How much of a report is printed.
#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    /// A few queries for each cause.
    Examples,
    All,
}

impl Report {
    pub fn count(&self, verdict: Verdict) -> usize {
        self.queries.iter().filter(|query| query.verdict == verdict).count()
    }

    /// How many queries were judged from the rules alone.
    pub fn count_not_in_sample(&self) -> usize {
        self.queries.iter().filter(|query| !query.in_sample && query.verdict != Verdict::Unreadable).count()
    }

    pub fn write_json(&self, out: &mut impl Write) -> io::Result<()> {
        let counts = VERDICTS.iter().map(|verdict| (verdict.to_string(), self.count(*verdict).into()));
        let summary: serde_json::Map<_, _> = counts.collect();
        let report = serde_json::json!({"summary": summary, "queries": self.queries, "skipped_files": self.skipped_files});
        serde_json::to_writer_pretty(&mut *out, &report)?;
        writeln!(out)
    }

    /// A table of the files, then the causes with their fixes, then the counts.
    pub fn write_text(&self, detail: Detail, out: &mut impl Write) -> io::Result<()> {
        let is_shown = |verdict: &Verdict| VERDICTS[..3].contains(verdict) || self.count(*verdict) > 0;
        let verdicts: Vec<Verdict> = VERDICTS.into_iter().filter(is_shown).collect();
        let table =
            Table::new(&verdicts, self.queries.iter().map(|query| (&*query.place.file, query.verdict)));
        writeln!(out, "{table}")?;
        for (cause, queries) in self.by_cause() {
            write_cause(cause, &queries, detail, out)?;
        }
        let counts: Vec<_> =
            verdicts.iter().map(|verdict| format!("{} {verdict}", self.count(*verdict))).collect();
        writeln!(out, "{}: {}", counted(self.queries.len(), "query", "queries"), counts.join(", "))?;
        self.write_remarks(detail, out)
    }

    /// Each query that needs attention, under its worst finding. The worst and the most common come first.
    fn by_cause(&self) -> Vec<(&Finding, Vec<&Checked>)> {
        let mut causes = BTreeMap::new();
        for query in self.queries.iter().filter(|query| !query.accepted) {
            let Some(worst) = query.findings.first() else { continue };
            let key = (worst.verdict, &worst.cause, &worst.fix, &worst.job, &worst.from);
            causes.entry(key).or_insert((worst, Vec::new())).1.push(query);
        }
        let mut causes: Vec<_> = causes.into_values().collect();
        causes.sort_by_key(|(cause, queries)| Reverse((cause.verdict, queries.len())));
        causes
    }

    fn write_remarks(&self, detail: Detail, out: &mut impl Write) -> io::Result<()> {
        let accepted = self.queries.iter().filter(|query| query.accepted).count();
        if accepted > 0 {
            writeln!(out, "The baseline accepts {accepted} of them.")?;
        }
        let unseen = self.count_not_in_sample();
        if !self.with_sample && self.count(Verdict::Unaffected) < self.queries.len() {
            writeln!(out, "Judged from the rules alone. --sample SOURCE shows what they do to real series.")?;
        } else if self.with_sample && unseen > 0 {
            writeln!(
                out,
                "The sample has no series for {unseen} of them; those were judged from the rules alone."
            )?;
        }
        if self.assumes_target_labels {
            writeln!(
                out,
                "Assumed: promprune gives the targets the labels that Prometheus did. --config checks that."
            )?;
        }
        write_skipped(&self.skipped_files, detail, out)
    }
}

/// Names the files in which no query was found, so that none is passed over in silence.
pub fn write_skipped(files: &[String], detail: Detail, out: &mut impl Write) -> io::Result<()> {
    let shown = if detail == Detail::All { files.len() } else { files.len().min(MAX_SKIPPED) };
    let more = if shown < files.len() { format!(" and {} more", files.len() - shown) } else { String::new() };
    match files {
        [] => Ok(()),
        _ => writeln!(out, "No query was found in {}{more}.", printable(&files[..shown].join(", "))),
    }
}

fn write_cause(
    first: &Finding,
    queries: &[&Checked],
    detail: Detail,
    out: &mut impl Write,
) -> io::Result<()> {
    let heading = Finding { reason: first.cause.clone(), ..first.clone() };
    writeln!(out, "{} {}: {}", queries.len(), first.verdict, printable(&heading.to_string()))?;
    writeln!(out, "  Fix: {}", printable(&first.fix))?;
    let shown = if detail == Detail::All { queries.len() } else { queries.len().min(MAX_EXAMPLES) };
    for query in &queries[..shown] {
        write_query(&query.place, query.query.as_deref(), out)?;
        let findings = if detail == Detail::All { &query.findings[..] } else { &query.findings[..1] };
        for finding in findings.iter().filter(|finding| finding.reason != first.cause) {
            writeln!(out, "      {}", printable(&finding.reason))?;
        }
    }
    if shown < queries.len() {
        writeln!(out, "  - and {} more, which --all lists", queries.len() - shown)?;
    }
    writeln!(out)
}

fn write_query(place: &Place, text: Option<&str>, out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "  - {}", printable(&place.to_string()))?;
    text.into_iter().try_for_each(|text| writeln!(out, "      {}", one_line(text)))
}
