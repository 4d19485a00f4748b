//! The verdicts, and their two printed forms.

use std::fmt;
use std::io::{self, Write};

use serde::Serialize;

use super::{Place, Query, Role, Verdict};
use crate::text::printable;

/// The table shows this many of a query's findings.
const MAX_SHOWN: usize = 4;
const VERDICTS: [Verdict; 5] =
    [Verdict::Unaffected, Verdict::Changed, Verdict::Broken, Verdict::Undecided, Verdict::Unreadable];

pub struct Report {
    /// In the order of their files.
    pub queries: Vec<Checked>,
    pub with_sample: bool,
}

#[derive(Debug, Serialize)]
pub struct Checked {
    /// The worst of the findings.
    pub verdict: Verdict,
    #[serde(flatten)]
    pub place: Place,
    pub query: Option<String>,
    /// The sample has series that the query reads.
    pub in_sample: bool,
    /// The worst first.
    pub findings: Vec<Finding>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Finding {
    pub verdict: Verdict,
    pub reason: String,
    pub metric: Option<String>,
    /// The name of the rule at fault.
    pub rule: Option<String>,
    /// That rule's `file:line:column`.
    pub location: Option<String>,
    pub job: Option<String>,
    /// Set if it only holds once an `until` has passed.
    pub from: Option<String>,
}

impl Finding {
    pub(super) fn new(verdict: Verdict, reason: String) -> Finding {
        Finding { verdict, reason, metric: None, rule: None, location: None, job: None, from: None }
    }
}

impl Checked {
    pub(super) fn new(query: &Query) -> Checked {
        Checked {
            verdict: Verdict::Unaffected,
            place: query.place.clone(),
            query: query.text.clone().ok(),
            in_sample: false,
            findings: Vec::new(),
        }
    }

    pub(super) fn add(&mut self, finding: Finding) {
        if !self.findings.iter().any(|own| (&own.reason, &own.job) == (&finding.reason, &finding.job)) {
            self.verdict = self.verdict.max(finding.verdict);
            self.findings
                .insert(self.findings.partition_point(|own| own.verdict >= finding.verdict), finding);
        }
    }
}

impl Report {
    pub fn count(&self, verdict: Verdict) -> usize {
        self.queries.iter().filter(|query| query.verdict == verdict).count()
    }

    pub fn write_json(&self, out: &mut impl Write) -> io::Result<()> {
        let counts = VERDICTS.iter().map(|verdict| (verdict.to_string(), self.count(*verdict).into()));
        let summary: serde_json::Map<_, _> = counts.collect();
        serde_json::to_writer_pretty(
            &mut *out,
            &serde_json::json!({"summary": summary, "queries": self.queries}),
        )?;
        writeln!(out)
    }

    /// Lists the queries that are not unaffected, file by file, and then the counts.
    pub fn write_table(&self, out: &mut impl Write) -> io::Result<()> {
        let affected: Vec<_> =
            self.queries.iter().filter(|query| query.verdict != Verdict::Unaffected).collect();
        for group in
            affected.chunk_by(|a, b| (&a.place.file, &a.place.group) == (&b.place.file, &b.place.group))
        {
            let Place { file, group: title, .. } = &group[0].place;
            let title = if title.is_empty() { String::new() } else { format!(" ({title})") };
            writeln!(out, "{}", printable(&format!("{file}{title}")))?;
            for query in group {
                query.write_row(out)?;
            }
            writeln!(out)?;
        }
        let shown = VERDICTS.iter().enumerate().filter(|(at, verdict)| *at < 3 || self.count(**verdict) > 0);
        let counts: Vec<_> =
            shown.map(|(_, verdict)| format!("{} {verdict}", self.count(*verdict))).collect();
        let noun = if self.queries.len() == 1 { "query" } else { "queries" };
        writeln!(out, "{} {noun}: {}", self.queries.len(), counts.join(", "))?;

        let unseen =
            self.queries.iter().filter(|query| !query.in_sample && query.verdict != Verdict::Unreadable);
        match unseen.count() {
            _ if !self.with_sample && self.count(Verdict::Undecided) > 0 => {
                writeln!(out, "Judged from the rules alone. --sample SOURCE would settle what is undecided.")
            }
            _ if !self.with_sample && !affected.is_empty() => {
                writeln!(
                    out,
                    "Judged from the rules alone. --sample SOURCE shows what they do to real series."
                )
            }
            unseen if self.with_sample && unseen > 0 => {
                writeln!(
                    out,
                    "The sample has no series for {unseen} of them; those were judged from the rules alone."
                )
            }
            _ => Ok(()),
        }
    }
}

impl Checked {
    fn write_row(&self, out: &mut impl Write) -> io::Result<()> {
        let mut line = |first: &str, text: &str| writeln!(out, "  {first:<12}{}", printable(text.trim_end()));
        line(&self.verdict.to_string(), &format!("{} {}", self.place.kind, self.place.name))?;
        if let Some(query) = &self.query {
            line("", &query.split_whitespace().collect::<Vec<_>>().join(" "))?;
        }
        for finding in self.findings.iter().take(MAX_SHOWN) {
            line("", &format!("- {finding}"))?;
        }
        if self.findings.len() > MAX_SHOWN {
            line("", &format!("- and {} more, which --format json lists", self.findings.len() - MAX_SHOWN))?;
        }
        Ok(())
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(job) = &self.job {
            write!(f, "in job {job}, ")?;
        }
        if let Some(from) = &self.from {
            write!(f, "from {from}, ")?;
        }
        f.write_str(&self.reason)?;
        self.location.iter().try_for_each(|location| write!(f, " ({location})"))
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Verdict::Unaffected => "unaffected",
            Verdict::Undecided => "undecided",
            Verdict::Changed => "changed",
            Verdict::Broken => "broken",
            Verdict::Unreadable => "unreadable",
        })
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Role::Panel => "panel",
            Role::Variable => "variable",
            Role::Annotation => "annotation",
            Role::Alert => "alert",
            Role::Record => "recording rule",
            Role::File => "file",
        })
    }
}
