//! Writes the rewrites of a document's queries into its text, and proves the result by reading it back.

use super::outcome::RewriteKind;
use super::rewrite::Rewrite;
use crate::author::edit::{Change, Patch, patched};
use crate::author::queries::{Document, History, Query, Role, Step, parse};
use crate::author::table::single_spaced;
use crate::model::format_duration;

/// Grafana's number for `query_result` in its editor for variables.
const QUERY_RESULT: u8 = 3;

pub(super) struct CannotEdit;

/// The document's new text, if it changes. `rewrites` has an entry for each of its queries.
pub(super) fn new_text(
    document: &Document,
    rewrites: &[(&Query, Option<&Rewrite>)],
    history: History,
) -> Result<Option<String>, CannotEdit> {
    let all = rewrites.iter().filter_map(|&(query, rewrite)| Some(patches(query, rewrite?, history)));
    let all: Vec<Patch> = all.flatten().collect();
    if all.is_empty() {
        return Ok(None);
    }
    let text = patched(&document.text, &all).ok_or(CannotEdit)?;
    // YAML may fold the lines of a query, and an alias may make a query's text the name of a rule.
    let comparable = |query: Query| {
        let is_in_this_file = query.library_panel().is_none();
        is_in_this_file
            .then(|| (query.text.ok().map(|text| single_spaced(&text)), query.regex, query.place.name))
    };
    let expected = rewrites.iter().map(|&(query, rewrite)| match rewrite {
        Some(rewrite) if query.site.is_some() => rewrite.apply(query),
        _ => query.clone(),
    });
    let found = parse(&document.name.to_string_lossy(), &text).into_iter().filter_map(comparable);
    if found.eq(expected.filter_map(comparable)) { Ok(Some(text)) } else { Err(CannotEdit) }
}

fn patches(query: &Query, rewrite: &Rewrite, history: History) -> Vec<Patch> {
    if rewrite.edits.is_empty() {
        return Vec::new();
    }
    let Some(site) = &query.site else { return Vec::new() };
    let mut patches = vec![(site.text.clone(), Change::Edit(rewrite.edits.clone()))];
    let Some(owner) = &site.owner else { return patches };
    let at =
        |keys: &[&str]| [owner.clone(), keys.iter().map(|key| Step::Key((*key).into())).collect()].concat();
    if query.place.kind == Role::Variable && site.text != at(&["definition"]) {
        // Grafana shows this copy of the query in its list of variables.
        patches.push((
            at(&["definition"]),
            Change::Replace(rewrite.apply(query).text.unwrap_or_default().into()),
        ));
    }
    if let Some(regex) = &rewrite.regex {
        patches.push((at(&["regex"]), Change::Set(regex.clone())));
        patches.push((at(&["query", "qryType"]), Change::Replace(QUERY_RESULT.into())));
    }
    if let (History::Retention(retention), Role::Panel) = (history, query.place.kind)
        && rewrite.kinds.contains(&RewriteKind::History)
    {
        let sentence = format!(
            "This panel reads promprune's history, which reaches back {}.",
            format_duration(retention)
        );
        patches.push((at(&["description"]), Change::Append(sentence)));
    }
    patches
}
