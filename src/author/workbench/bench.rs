//! What the workbench shows for the rules in its editor. Knows no HTTP.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::Arc;

use askama::Template;
use serde::{Deserialize, Serialize};

use super::listing::Listing;
use super::marks::{self, EDITOR, Mark};
use super::queries::{QueriesPart, QueryCheck};
use super::search::Search;
use super::series::{ROWS_PER_PAGE, SeriesPart};
use crate::author::analyze::{Analysis, Paging, Report, Saving};
use crate::author::queries;
use crate::config::Error;
use crate::engine::{Framing, TargetReader};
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

/// One scrape of each target, on which rules are tried.
pub struct Bench {
    scrapes: Listing,
    /// One for each scrape.
    framings: Vec<Framing>,
    analysis: Analysis,
    queries: Option<QueryCheck>,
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
    verdicts: Option<queries::Report>,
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
    /// `analysis` is that of `bodies`. A page of a table has so many `rows`.
    pub fn new(
        bodies: Vec<(Vec<u8>, Framing)>,
        analysis: Analysis,
        queries: Option<QueryCheck>,
        further_rules: Vec<String>,
        rows: usize,
    ) -> Bench {
        let (bodies, framings) = bodies.into_iter().unzip();
        let scrapes = Listing::before(bodies, &analysis);
        Bench { scrapes, framings, analysis, queries, further_rules, rows, last: None }
    }

    pub fn preview(&mut self, edit: Edit) -> askama::Result<Preview> {
        let error = self.try_rules(edit.rules).err().map(placed);
        let (results, marks) = match (&error, &self.last) {
            (None, Some(trial)) => {
                (Results::Current, marks::of_rules(&trial.saving.rules, trial.verdicts.as_ref()))
            }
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
            if let Some(verdicts) = &trial.verdicts {
                let queries = QueriesPart::new(verdicts, &paging);
                parts.extend([("show-queries", queries.tab_title()), ("queries", queries.render()?)]);
            }
            if let Some(search) = &edit.search {
                parts
                    .insert("series", self.search(search, trial, &Paging { rows: ROWS_PER_PAGE, ..paging })?);
            }
        }
        Ok(Preview { results, marks, parts })
    }

    fn search(&self, text: &str, trial: &Trial, paging: &Paging) -> askama::Result<String> {
        let scrapes: Vec<&[u8]> = self.scrapes.texts.iter().map(|(text, _)| &text[..]).collect();
        match Search::new(text, &scrapes) {
            Ok(search) => SeriesPart::new([&self.scrapes, &trial.output], &search, paging).render(),
            Err(error) => NotesPart { error: Some(&placed(error)), marks: &[] }.render(),
        }
    }

    fn try_rules(&mut self, text: String) -> anyhow::Result<()> {
        if self.last.as_ref().is_some_and(|trial| trial.rules == text) {
            return Ok(());
        }
        // Typed text can `use` packs, but never a file.
        let plan = Arc::new(rules::parse_then(EDITOR, &text, &self.further_rules, Path::new(""))?);
        let read = |number: usize, reader: TargetReader| {
            Ok(reader.read(&self.scrapes.texts[number].0[..], self.framings[number])?)
        };
        self.analysis.job.now = crate::engine::Time::now();
        let (saving, snapshots) = self.analysis.try_rules(&plan, read)?;
        let output = Listing::after(&snapshots, &self.analysis.job, &self.scrapes)?;
        let verdicts = self.queries.as_ref().map(|queries| queries.run(plan, &saving.folds));
        self.last = Some(Trial { rules: text, saving, output, verdicts });
        Ok(())
    }
}

/// The error with its place in a file, if it has one.
fn placed(error: anyhow::Error) -> Error {
    error.downcast().unwrap_or_else(|error| Error::new(format!("{error:#}")))
}
