//! The result of a migration, for people and as JSON.

use std::io::{self, Write};

use super::outcome::{Migrated, Migration, Outcome};
use crate::author::table::{Table, counted, one_line};
use crate::text::{grouped, printable};

const OUTCOMES: [Outcome; 5] =
    [Outcome::Unchanged, Outcome::Rewritten, Outcome::History, Outcome::Left, Outcome::Undecided];

impl Migration {
    pub fn count(&self, outcome: Outcome) -> usize {
        self.queries.iter().filter(|query| query.outcome == outcome).count()
    }

    pub fn write_json(&self, out: &mut impl Write) -> io::Result<()> {
        let summary: serde_json::Map<_, _> =
            OUTCOMES.iter().map(|outcome| (outcome.to_string(), self.count(*outcome).into())).collect();
        let report =
            serde_json::json!({"summary": summary, "assumptions": self.assumptions, "queries": self.queries});
        serde_json::to_writer_pretty(&mut *out, &report)?;
        writeln!(out)
    }

    /// Each query that is not unchanged, then a table of the files. What needs attention is near the end.
    pub fn write_text(&self, out: &mut impl Write) -> io::Result<()> {
        for outcome in [Outcome::Rewritten, Outcome::History, Outcome::Undecided, Outcome::Left] {
            self.queries
                .iter()
                .filter(|query| query.outcome == outcome)
                .try_for_each(|query| write_query(query, out))?;
        }
        let is_shown = |outcome: &Outcome| *outcome != Outcome::Undecided || self.count(*outcome) > 0;
        let outcomes: Vec<Outcome> = OUTCOMES.into_iter().filter(is_shown).collect();
        let table =
            Table::new(&outcomes, self.queries.iter().map(|query| (&*query.place.file, query.outcome)));
        writeln!(out, "{table}")?;
        let count = |outcome: &Outcome| match outcome {
            Outcome::History => format!("{} sent to history", self.count(*outcome)),
            _ => format!("{} {outcome}", self.count(*outcome)),
        };
        let counts: Vec<_> = outcomes.iter().map(count).collect();
        writeln!(out, "{}: {}", counted(self.queries.len(), "query", "queries"), counts.join(", "))?;
        self.assumptions.iter().try_for_each(|sentence| writeln!(out, "Assumed: {}", printable(sentence)))
    }
}

fn write_query(query: &Migrated, out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "{}: {}", query.outcome, printable(&query.place.to_string()))?;
    let mut line = |key: &str, text: &str| writeln!(out, "  {key:<7}{}", one_line(text));
    let old = if query.new_query.is_some() { "old" } else { "query" };
    for (key, text) in [(old, &query.query), ("new", &query.new_query), ("regex", &query.new_regex)] {
        text.iter().try_for_each(|text| line(key, text))?;
    }
    query.rewrites.iter().try_for_each(|kind| line("kind", &kind.to_string()))?;
    if let (Some(obstacle), Some(finding)) = (&query.obstacle, query.findings.first()) {
        line("cause", &finding.to_string())?;
        if *obstacle != finding.reason && query.query.is_some() {
            line("why", &format!("No equal query reads what is stored, and {obstacle}."))?;
        }
        for keep in &query.keep {
            let selector = keep.selector.replace('\'', "''");
            let series = grouped(keep.series as u64);
            line(
                "fix",
                &format!(
                    "Put `- keep: '{selector}'` before the other rules. It costs up to {series} series."
                ),
            )?;
        }
        if query.keep.is_empty() {
            line("fix", &finding.fix)?;
        }
    }
    writeln!(out)
}
