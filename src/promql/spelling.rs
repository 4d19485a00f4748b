//! How PromQL writes names, strings and places.

use std::borrow::Cow;

/// Whether the name can be written without quotes.
pub fn is_metric_name(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit()) && name.chars().all(in_metric_name)
}

pub(super) fn in_metric_name(c: char) -> bool {
    c == ':' || in_label_name(c)
}

pub(super) fn in_label_name(c: char) -> bool {
    c == '_' || c.is_ascii_alphanumeric()
}

/// A label's name, in quotes if it needs them.
pub fn label_name(name: &str) -> Cow<'_, str> {
    if is_metric_name(name) && !name.contains(':') { name.into() } else { quote(name).into() }
}

/// A selector with this name, which may be empty, and these matchers.
pub fn selector_text(name: &str, matchers: impl IntoIterator<Item = impl ToString>) -> String {
    let mut parts: Vec<String> = matchers.into_iter().map(|matcher| matcher.to_string()).collect();
    let is_plain = name.is_empty() || is_metric_name(name);
    if !is_plain {
        parts.insert(0, quote(name));
    }
    let name = if is_plain { name } else { "" };
    if parts.is_empty() { name.to_owned() } else { format!("{name}{{{}}}", parts.join(", ")) }
}

/// The text as a PromQL string.
pub fn quote(text: &str) -> String {
    let mut quoted = String::from('"');
    for c in text.chars() {
        match c {
            '"' | '\\' => quoted.extend(['\\', c]),
            '\n' => quoted += r"\n",
            _ if c.is_control() => quoted += &format!(r"\u{:04x}", c as u32),
            _ => quoted.push(c),
        }
    }
    quoted + "\""
}

/// A place in a query as Prometheus gives it, such as `1:6`. The column counts bytes from 1.
pub fn line_and_column(query: &str, offset: usize) -> String {
    let before = &query.as_bytes()[..offset.min(query.len())];
    let line = memchr::memchr_iter(b'\n', before).count() + 1;
    let line_start = memchr::memrchr(b'\n', before).map_or(0, |newline| newline + 1);
    format!("{line}:{}", before.len() - line_start + 1)
}
