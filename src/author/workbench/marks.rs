//! What the editor says beside the first line of each rule, and the notes under it.

use std::collections::BTreeMap;

use serde::Serialize;

use super::queries::Harm;
use crate::author::analyze::{Problem, RuleSaving};
use crate::author::queries::Report;
use crate::config::Error;
use crate::text::{grouped, printable};

/// What errors and unnamed rules call the text in the editor.
pub const EDITOR: &str = "editor";

#[derive(Clone, Serialize)]
pub struct Mark {
    pub line: usize,
    pub kind: Severity,
    /// It must fit the margin.
    pub text: String,
    /// Whole sentences, for what the margin has no room for.
    #[serde(skip)]
    pub notes: Vec<String>,
}

/// A class of the style sheet.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Good,
    Muted,
    Warn,
    Bad,
}

pub fn of_error(error: &Error) -> Option<Mark> {
    let line = error.location().filter(|location| location.file == EDITOR)?.line;
    Some(Mark { line, kind: Severity::Bad, text: "error".to_owned(), notes: Vec::new() })
}

/// A `use` gets one mark for all the rules that it brings in.
pub fn of_rules(rules: &[RuleSaving], queries: Option<&Report>) -> Vec<Mark> {
    let mut by_line: BTreeMap<usize, Vec<&RuleSaving>> = BTreeMap::new();
    for rule in rules {
        let (file, line) =
            rule.used_at.as_ref().map_or((&rule.file, rule.line), |used| (&used.file, used.line));
        if file == EDITOR {
            by_line.entry(line).or_default().push(rule);
        }
    }
    let marks = by_line.into_iter().map(|(line, rules)| {
        let names: Vec<&str> = rules.iter().map(|rule| rule.name.as_str()).collect();
        let mut mark = mark(line, &rules);
        if let Some(harm) = queries.and_then(|queries| Harm::of(queries, &names)) {
            mark.notes.push(printable(&format!("{}, and {}", mark.text, harm.sentence)).into_owned());
            (mark.kind, mark.text) = (Severity::Warn, harm.summary);
        }
        mark
    });
    marks.collect()
}

fn mark(line: usize, rules: &[&RuleSaving]) -> Mark {
    let active: Vec<_> = rules.iter().filter(|rule| rule.figures.series_in > 0).collect();
    let problems: Vec<&Problem> = active.iter().flat_map(|rule| &rule.problems).collect();
    let saved: i64 = active.iter().map(|rule| rule.figures.saved).sum();
    let (kind, text) = match (&active[..], problems.first(), saved) {
        ([], ..) if rules.iter().all(|rule| rule.expired) => {
            (Severity::Warn, Problem::Expired.summary().into())
        }
        ([], ..) => (Severity::Warn, Problem::MatchesNothing.summary().into()),
        (_, Some(problem), _) => (Severity::Warn, problem.summary().into()),
        (.., 1..) => (Severity::Good, format!("saves {}", grouped(saved))),
        (.., ..=-1) => (Severity::Muted, format!("adds {}", grouped(-saved))),
        ([rule], ..) if rule.action == "keep" => {
            (Severity::Muted, format!("keeps {}", grouped(rule.figures.series_in)))
        }
        ([rule], ..) => (Severity::Muted, format!("takes {}", grouped(rule.figures.series_in))),
        _ => (Severity::Muted, "saves 0".to_owned()),
    };
    let notes = problems.iter().map(|problem| printable(&problem.to_string()).into_owned()).collect();
    Mark { line, kind, text, notes }
}
