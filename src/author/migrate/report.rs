//! The result of a migration, for people and as JSON.

use std::io::{self, Write};

use super::keep::KEEP_FILE;
use super::outcome::{Migrated, Migration, Outcome, Saved};
use crate::author::queries::Role;
use crate::author::table::{counted, one_line};
use crate::model::format_duration;
use crate::query_check::History;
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
        let report = serde_json::json!({
            "losses": self.losses(),
            "summary": summary,
            "keep": self.keep,
            "assumptions": self.assumptions,
            "queries": self.queries,
        });
        serde_json::to_writer_pretty(&mut *out, &report)?;
        writeln!(out)
    }

    /// What each dashboard loses, then each query that is not unchanged. What needs attention is near the end.
    pub fn write_text(&self, out: &mut impl Write) -> io::Result<()> {
        self.losses().iter().try_for_each(|line| writeln!(out, "{}", one_line(line)))?;
        writeln!(out)?;
        for outcome in [Outcome::Rewritten, Outcome::History, Outcome::Undecided, Outcome::Left] {
            self.queries
                .iter()
                .filter(|query| query.outcome == outcome)
                .try_for_each(|query| write_query(query, out))?;
        }
        let count = |outcome: Outcome| match (outcome, self.count(outcome)) {
            (Outcome::Undecided, 0) => None,
            (Outcome::History, count) => Some(format!("{count} from history")),
            (_, count) => Some(format!("{count} {outcome}")),
        };
        let counts = Vec::from_iter(OUTCOMES.into_iter().filter_map(count));
        writeln!(out, "{}: {}", counted(self.queries.len(), "query", "queries"), counts.join(", "))?;
        if let Some(keep) = &self.keep {
            let saved = self.queries.iter().filter(|query| query.saved.is_some()).count();
            let series = grouped(keep.series as u64);
            writeln!(
                out,
                "{KEEP_FILE} saves {}, for up to {series} series.",
                counted(saved, "query", "queries")
            )?;
        }
        self.assumptions.iter().try_for_each(|sentence| writeln!(out, "Assumed: {}", printable(sentence)))
    }

    /// A line for each dashboard, and one for the other queries of each file.
    fn losses(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for file in self.queries.chunk_by(|a, b| a.place.file == b.place.file) {
            let mut dashboards = Vec::<(&str, Vec<&Migrated>)>::new();
            for query in file {
                let is_shown = matches!(query.place.kind, Role::Panel | Role::Variable | Role::Annotation);
                let title = if is_shown { query.place.group.as_str() } else { "" };
                match dashboards.iter_mut().find(|(known, _)| *known == title) {
                    Some((_, queries)) => queries.push(query),
                    None => dashboards.push((title, vec![query])),
                }
            }
            lines.extend(dashboards.iter().map(|(title, queries)| {
                let title = if title.is_empty() { String::new() } else { format!(" ({title})") };
                format!("{}{title}: {}", file[0].place.file, self.loss(queries))
            }));
        }
        lines
    }

    fn loss(&self, queries: &[&Migrated]) -> String {
        let count = |outcome| queries.iter().filter(|query| query.outcome == outcome).count();
        let mut losses = Vec::new();
        if let History::Retention(retention) = self.history {
            let loss = format!("will reach back only {}, through the query API", format_duration(retention));
            losses.push((count(Outcome::History), loss));
        }
        losses.push((count(Outcome::Left), "will be wrong or empty".into()));
        losses.push((count(Outcome::Undecided), "may be wrong or empty".into()));
        losses.retain(|(count, _)| *count > 0);
        let all = counted(queries.len(), "query", "queries");
        let mut parts = Vec::from_iter(losses.iter().map(|(count, loss)| format!("{count} of {all} {loss}")));
        match queries.iter().filter(|query| query.saved.is_some()).count() {
            0 => {}
            saved => parts.push(format!("{KEEP_FILE} saves {saved}")),
        }
        if parts.is_empty() { "loses nothing".into() } else { parts.join("; ") }
    }
}

fn write_query(query: &Migrated, out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "{}: {}", query.outcome, printable(&query.place.to_string()))?;
    let mut line = |key: &str, text: &str| writeln!(out, "  {key:<7}{}", one_line(text));
    let old = if query.new_query.is_some() { "old" } else { "query" };
    for (key, text) in [(old, &query.query), ("new", &query.new_query)] {
        text.iter().try_for_each(|text| line(key, text))?;
    }
    query.rewrites.iter().try_for_each(|kind| line("kind", &kind.to_string()))?;
    if let Some(finding) = query.findings.first()
        && query.outcome != Outcome::Rewritten
    {
        line("cause", &finding.to_string())?;
        if let Some(obstacle) = &query.obstacle {
            if *obstacle != finding.reason && query.query.is_some() {
                line("why", &format!("No equal query reads what is stored, and {obstacle}."))?;
            }
            let fix = match query.saved {
                Some(Saved::AsItIs) => &format!("Put {KEEP_FILE} before the other rules."),
                Some(Saved::OnceRewritten) => {
                    &format!("Put {KEEP_FILE} before the other rules, and migrate again.")
                }
                None => &finding.fix,
            };
            line("fix", fix)?;
        }
    }
    writeln!(out)
}
