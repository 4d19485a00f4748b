//! A file of findings that are known and accepted, so that CI fails only on new ones.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::report::{Checked, Report};
use super::sources::Role;
use crate::author::table::single_spaced;
use crate::config::Error;
use crate::config::yaml::{At, Document, to_yaml};
use crate::query_check::Verdict;

const VERSION: u32 = 1;
const HEADER: &str =
    "# Findings of `promprune check --queries` that are known. Delete an entry to be told of it again.";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Baseline {
    version: At<u32>,
    accepted: Option<Vec<Entry>>,
}

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    verdict: Verdict,
    file: String,
    kind: Role,
    #[serde(default)]
    name: String,
    #[serde(default)]
    query: String,
}

/// Tells one query from all others, however its path and its spacing are written.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Key {
    file: String,
    kind: Role,
    name: String,
    query: String,
}

impl Key {
    fn new(file: &str, kind: Role, name: &str, query: &str) -> Key {
        let query = single_spaced(query);
        Key { file: file.trim_start_matches("./").into(), kind, name: name.into(), query }
    }

    fn of(Checked { place, query, .. }: &Checked) -> Key {
        Key::new(&place.file, place.kind, &place.name, query.as_deref().unwrap_or_default())
    }
}

impl Baseline {
    /// `label` names the file in errors.
    pub fn parse(label: &str, text: &str) -> Result<Baseline, Error> {
        let document = Document::new(label, text);
        let baseline: Baseline = document.parse()?;
        if baseline.version.value != VERSION {
            let message = format!("this promprune reads baselines of version {VERSION}");
            return Err(document.error(baseline.version.position, message));
        }
        Ok(baseline)
    }

    /// Marks the queries that it lists with their verdict or a worse one. Returns how many entries fit none.
    pub fn accept(&self, report: &mut Report) -> usize {
        let entry = |known: &Entry| {
            (Key::new(&known.file, known.kind, &known.name, &known.query), (known.verdict, false))
        };
        let mut entries: BTreeMap<Key, (Verdict, bool)> = self.accepted.iter().flatten().map(entry).collect();
        for checked in report.queries.iter_mut().filter(|checked| checked.verdict != Verdict::Unaffected) {
            if let Some((verdict, is_used)) = entries.get_mut(&Key::of(checked)) {
                checked.accepted = checked.verdict <= *verdict;
                *is_used = true;
            }
        }
        entries.values().filter(|(_, is_used)| !is_used).count()
    }

    /// The text of a baseline that accepts every finding of the report.
    pub fn text_for(report: &Report) -> String {
        #[derive(Serialize)]
        struct Written {
            version: u32,
            accepted: Vec<Entry>,
        }

        let affected = report.queries.iter().filter(|checked| checked.verdict != Verdict::Unaffected);
        let mut entries = BTreeMap::new();
        for checked in affected {
            let verdict = entries.entry(Key::of(checked)).or_insert(checked.verdict);
            *verdict = checked.verdict.max(*verdict);
        }
        let entry = |(Key { file, kind, name, query }, verdict)| Entry { verdict, file, kind, name, query };
        let written = Written { version: VERSION, accepted: entries.into_iter().map(entry).collect() };
        format!("{HEADER}\n{}", to_yaml(&written))
    }
}
