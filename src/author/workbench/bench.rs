//! What the workbench shows for the rules in its editor. Knows no HTTP.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::Arc;

use askama::Template;
use serde::{Deserialize, Serialize};

use super::marks::{self, EDITOR, Mark};
use super::search::Search;
use super::series::{Listing, ROWS_PER_PAGE, SeriesPart};
use crate::author::analyze::{Analysis, Paging, Report, Saving};
use crate::config::Error;
use crate::rules;

/// The state of the page's inputs.
#[derive(Deserialize)]
pub struct Edit {
    rules: String,
    /// Absent while the series are not in view.
    search: Option<String>,
    /// See [`Paging::numbers`].
    #[serde(default)]
    pages: HashMap<String, usize>,
}

/// The response to an [`Edit`].
#[derive(Serialize)]
pub struct Preview {
    results: Results,
    marks: Vec<Mark>,
    /// HTML, by the id of the element that it fills.
    parts: BTreeMap<&'static str, String>,
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum Results {
    Current,
    /// The rules do not load, so the results are those of the last rules that did.
    Stale,
    /// No rules have loaded yet.
    None,
}

/// One scrape, on which rules are tried.
pub struct Bench {
    scrape: Listing,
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
    output: Listing,
}

#[derive(Template)]
#[template(path = "report/totals.html")]
struct TotalsPart<'a> {
    report: &'a Report,
}

#[derive(Template)]
#[template(path = "workbench/tables.html")]
struct TablesPart<'a> {
    report: &'a Report,
}

#[derive(Template)]
#[template(path = "workbench/notes.html")]
struct NotesPart<'a> {
    error: Option<&'a Error>,
    marks: &'a [Mark],
}

impl Bench {
    /// `analysis` is that of `body`. A page of a table has so many `rows`.
    pub fn new(body: Vec<u8>, analysis: Analysis, further_rules: Vec<String>, rows: usize) -> Bench {
        Bench { scrape: Listing::before(body, &analysis.census), analysis, further_rules, rows, last: None }
    }

    pub fn preview(&mut self, edit: Edit) -> askama::Result<Preview> {
        let error = self.try_rules(edit.rules).err();
        let (results, marks) = match (&error, &self.last) {
            (None, Some(trial)) => (Results::Current, marks::of_rules(&trial.saving.rules)),
            (_, last) => (
                if last.is_some() { Results::Stale } else { Results::None },
                error.iter().filter_map(marks::of_error).collect(),
            ),
        };
        let mut parts = BTreeMap::new();
        parts.insert("notes", NotesPart { error: error.as_ref(), marks: &marks }.render()?);
        if let Some(trial) = &self.last {
            let paging = Paging { rows: self.rows, numbers: edit.pages };
            let report = &Report::new(&self.analysis, Some(&trial.saving), &paging);
            parts.insert("summary", TotalsPart { report }.render()?);
            parts.insert("tables", TablesPart { report }.render()?);
            if let Some(search) = &edit.search {
                let (series, search_error) = match Search::new(search, &self.scrape.text) {
                    Ok(search) => {
                        let paging = Paging { rows: ROWS_PER_PAGE, ..paging };
                        (SeriesPart::new([&self.scrape, &trial.output], &search, &paging).render()?, None)
                    }
                    Err(error) => (String::new(), Some(Error::new(error.to_string()))),
                };
                parts.insert("series", series);
                parts
                    .insert("search-error", NotesPart { error: search_error.as_ref(), marks: &[] }.render()?);
            }
        }
        Ok(Preview { results, marks, parts })
    }

    fn try_rules(&mut self, text: String) -> Result<(), Error> {
        if self.last.as_ref().is_some_and(|trial| trial.rules == text) {
            return Ok(());
        }
        // Typed text can `use` packs, but never a file.
        let plan = Arc::new(rules::parse_then(EDITOR, &text, &self.further_rules, Path::new(""))?);
        let (saving, snapshot) = self
            .analysis
            .try_rules(plan, &self.scrape.text)
            .map_err(|error| Error::new(error.to_string()))?;
        let output =
            Listing::after(&snapshot, &self.scrape).map_err(|error| Error::new(error.to_string()))?;
        self.last = Some(Trial { rules: text, saving, output });
        Ok(())
    }
}
