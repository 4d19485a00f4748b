//! Writes the rewrites of a document's queries into its text, and proves the result by reading it back.

use super::rewrite::Answer;
use crate::author::edit::{Change, Patch, patched};
use crate::author::queries::{Document, Query, parse};
use crate::author::table::single_spaced;

pub(super) struct CannotEdit;

/// The document's new text, if it changes. `queries` are its own, and each has an answer.
pub(super) fn new_text(
    document: &Document,
    queries: &[Query],
    answers: &[Answer],
) -> Result<Option<String>, CannotEdit> {
    let all = Vec::from_iter(queries.iter().zip(answers).flat_map(|(query, answer)| patches(query, answer)));
    if all.is_empty() {
        return Ok(None);
    }
    let text = patched(&document.text, &all).ok_or(CannotEdit)?;
    // YAML may fold the lines of a query, and an alias may make a query's text the name of a rule.
    let comparable = |query: Query| {
        let is_in_this_file = query.library_panel().is_none();
        is_in_this_file.then(|| (query.text.ok().map(|text| single_spaced(&text)), query.place.name))
    };
    let as_written = |(query, answer): (&Query, &Answer)| match query.site {
        Some(_) => answer.apply(query),
        None => query.clone(),
    };
    let expected = queries.iter().zip(answers).map(as_written);
    let found = parse(&document.name.to_string_lossy(), &text).into_iter().filter_map(comparable);
    if found.eq(expected.filter_map(comparable)) { Ok(Some(text)) } else { Err(CannotEdit) }
}

fn patches(query: &Query, answer: &Answer) -> Vec<Patch> {
    let Some((site, rewrite)) = query.site.as_ref().zip(answer.rewrite()) else { return Vec::new() };
    let mut patches = vec![(site.text.clone(), Change::Edit(rewrite.edits.clone()))];
    if let Some(copy) = &site.copy {
        patches.push((copy.clone(), Change::Replace(answer.apply(query).text.unwrap_or_default())));
    }
    patches
}
