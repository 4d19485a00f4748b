//! Changes to parts of a query's text, which leave every other byte as it is.

use std::ops::Range;

/// Replaces a part of a text. An empty range inserts.
#[derive(Clone, Debug, PartialEq)]
pub struct Edit {
    pub range: Range<usize>,
    pub text: String,
}

impl Edit {
    pub fn new(range: Range<usize>, text: impl Into<String>) -> Edit {
        Edit { range, text: text.into() }
    }
}

/// Applies edits that do not overlap.
pub fn edited(text: &str, mut edits: Vec<Edit>) -> String {
    edits.sort_by_key(|edit| (edit.range.start, edit.range.end));
    let mut result = String::with_capacity(text.len());
    let mut done = 0;
    for edit in edits {
        result += &text[done..edit.range.start.max(done)];
        result += &edit.text;
        done = edit.range.end.max(done);
    }
    result + &text[done..]
}
