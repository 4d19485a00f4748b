//! How Grafana's variables are written: `$name`, `${name}`, `${name:format}`, `[[name]]` or `[[name:format]]`.

use std::ops::Range;

use super::spelling::in_label_name;

/// The length of the reference with which `text` starts.
pub(super) fn reference_length(text: &str) -> Option<usize> {
    let length_of = |rest: &str, belongs: fn(char) -> bool, closing: &str| {
        let after = rest.trim_start_matches(belongs);
        (after.len() < rest.len()).then_some(text.len() - after.strip_prefix(closing)?.len())
    };
    if let Some(rest) = text.strip_prefix("${") {
        length_of(rest, |c| c != '{' && c != '}', "}")
    } else if let Some(rest) = text.strip_prefix("[[")
        && !rest.starts_with(':')
    {
        // With a colon first, it is a class in a regex, such as `[[:alpha:]]`.
        length_of(rest, |c| c == ':' || in_label_name(c), "]]")
    } else {
        length_of(text.strip_prefix('$')?, in_label_name, "")
    }
}

/// Where each reference in the text stands.
pub fn references(text: &str) -> impl Iterator<Item = Range<usize>> {
    let mut done = 0;
    text.match_indices(['$', '[']).filter_map(move |(start, _)| {
        if start < done {
            return None;
        }
        done = start + reference_length(&text[start..])?;
        Some(start..done)
    })
}

pub fn has_reference(text: &str) -> bool {
    references(text).next().is_some()
}

/// The variable's name in a reference.
pub fn name(reference: &str) -> &str {
    let inner = reference.trim_matches(['$', '{', '}', '[', ']']);
    inner.split([':', '.']).next().unwrap_or(inner)
}

/// The text with each reference replaced by what `value` gives for it.
pub fn replace<T: AsRef<str>>(text: &str, mut value: impl FnMut(&str) -> T) -> String {
    let edit = |place: Range<usize>| super::Edit::new(place.clone(), value(&text[place]).as_ref());
    super::edited(text, references(text).map(edit).collect())
}
