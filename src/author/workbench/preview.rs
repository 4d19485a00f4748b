//! What the workbench shows for the rules in its editor. Knows no HTTP.

use std::path::Path;
use std::sync::Arc;

use askama::Template;
use serde::{Deserialize, Serialize};

use super::search::{Found, search};
use crate::author::analyze::{Analysis, Report, Saving};
use crate::author::grouped;
use crate::config::Location;
use crate::rules::{self};

/// What errors and unnamed rules call the text in the editor.
const EDITOR: &str = "editor";

/// The state of the page's inputs.
#[derive(Deserialize)]
pub struct Edit {
    rules: String,
    search: String,
}

/// The answer to an [`Edit`].
#[derive(Serialize)]
pub struct Preview {
    /// Why the rules cannot be used. The results are then those of the last rules that could.
    error: Option<String>,
    marks: Vec<Mark>,
    /// HTML, by the id of the element that it fills.
    saving: String,
    series: String,
}

/// A remark on one line of the editor.
#[derive(Serialize)]
struct Mark {
    line: usize,
    /// A class of the style sheet.
    kind: &'static str,
    text: String,
}

/// One scrape, on which rules are tried.
pub struct Bench {
    body: Vec<u8>,
    analysis: Analysis,
    /// Packs and files from the command line, which follow the editor's rules.
    further_rules: Vec<String>,
    rows: usize,
    /// The last rules that were valid, so that a search need not run them again.
    last: Option<Trial>,
}

struct Trial {
    rules: String,
    saving: Saving,
    output: Vec<u8>,
}

#[derive(Template)]
#[template(path = "report/body.html")]
struct SavingPart {
    report: Report,
}

#[derive(Template)]
#[template(path = "workbench/series.html")]
struct SeriesPart {
    sides: [(&'static str, Found); 2],
}

impl Bench {
    /// `analysis` is that of `body`. Tables are cut to so many `rows`.
    pub fn new(body: Vec<u8>, analysis: Analysis, further_rules: Vec<String>, rows: usize) -> Bench {
        Bench { body, analysis, further_rules, rows, last: None }
    }

    pub fn preview(&mut self, edit: Edit) -> askama::Result<Preview> {
        let error = self.try_rules(edit.rules).err();
        let saving = self.last.as_ref().map(|trial| &trial.saving);
        let output = self.last.as_ref().map_or(&[][..], |trial| &trial.output);
        let sides = [("Before", search(&self.body, &edit.search)), ("After", search(output, &edit.search))];
        Ok(Preview {
            marks: match &error {
                Some(error) => error_mark(error).into_iter().collect(),
                None => saving.map(rule_marks).unwrap_or_default(),
            },
            error: error.map(|error| format!("{error:#}")),
            saving: SavingPart { report: Report::new(&self.analysis, saving, self.rows) }.render()?,
            series: SeriesPart { sides }.render()?,
        })
    }

    fn try_rules(&mut self, text: String) -> anyhow::Result<()> {
        if self.last.as_ref().is_some_and(|trial| trial.rules == text) {
            return Ok(());
        }
        // Typed text can `use` packs, but never a file.
        let plan = rules::parse_then(EDITOR, &text, &self.further_rules, Path::new(""))?;
        let (saving, snapshot) = self.analysis.try_rules(Arc::new(plan), &self.body)?;
        let mut output = Vec::new();
        snapshot.write_to(&mut output)?;
        self.last = Some(Trial { rules: text, saving, output });
        Ok(())
    }
}

fn error_mark(error: &anyhow::Error) -> Option<Mark> {
    let Location { file, line, .. } = error.downcast_ref::<crate::config::Error>()?.location()?;
    (file == EDITOR).then(|| Mark { line: *line, kind: "bad", text: "error".to_owned() })
}

fn rule_marks(saving: &Saving) -> Vec<Mark> {
    let typed = saving.rules.iter().filter(|rule| rule.file == EDITOR);
    let marks = typed.map(|rule| match (rule.series_in, rule.series_out) {
        (0, _) => Mark { line: rule.line, kind: "warn", text: "matches nothing".to_owned() },
        (into, out) => {
            Mark { line: rule.line, kind: "good", text: format!("{} → {}", grouped(into), grouped(out)) }
        }
    });
    marks.collect()
}
