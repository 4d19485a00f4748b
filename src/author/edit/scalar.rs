//! Edits a JSON or YAML string where it stands, in the quoting in which it is written.
//!
//! Folding and indentation change only white space. So the Nth visible character of the value is the Nth
//! visible character or escape of what is written, and that maps an edit of one to an edit of the other.

use std::ops::Range;

use serde_json::Value;

use crate::promql::{Edit, edited};

pub(super) struct Scalar {
    /// With its quotes.
    pub span: Range<usize>,
    pub value: String,
    pub style: Style,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Style {
    Plain {
        in_flow: bool,
    },
    SingleQuoted,
    /// Also a string of JSON.
    DoubleQuoted,
    /// `|`.
    Literal,
    /// `>`.
    Folded,
}

impl Scalar {
    /// Writes another value in its place.
    pub fn replace(&self, text: &str, new: &str) -> Option<Vec<Edit>> {
        match self.style {
            Style::Literal | Style::Folded => {
                let visible = self.value.len() - self.value.trim_start().len()..self.value.trim_end().len();
                self.edit(text, &[Edit::new(visible, new)])
            }
            // An empty value of YAML has no place of its own.
            _ if self.span.is_empty() => None,
            _ => Some(vec![Edit::new(self.span.clone(), Value::from(new).to_string())]),
        }
    }

    /// Turns edits of the value into edits of the text around it.
    pub fn edit(&self, text: &str, edits: &[Edit]) -> Option<Vec<Edit>> {
        if let Style::Plain { in_flow } = self.style {
            let new = edited(&self.value, edits.to_vec());
            if !can_be_plain(&new, in_flow) {
                return self.replace(text, &new);
            }
        }
        let visible: Vec<usize> =
            self.value.char_indices().filter(|(_, c)| !c.is_whitespace()).map(|(at, _)| at).collect();
        let written = self.visible_units(text);
        // A block's span may start with its header.
        let written = written.get(written.len().checked_sub(visible.len())?..)?;
        let column = |text: &str, at: usize| text[..at].chars().rev().take_while(|c| *c != '\n').count();
        let indent = column(text, written.first()?.start).saturating_sub(column(&self.value, visible[0]));
        let line_break = format!("{}{}", line_ending(text), " ".repeat(indent));
        let mapped = |edit: &Edit| {
            let first = visible.partition_point(|at| *at < edit.range.start);
            let end = visible.partition_point(|at| *at < edit.range.end);
            let end = written.get(end.checked_sub(1)?)?.end;
            let start = written.get(first).map_or(end, |unit| unit.start.min(end));
            Some(Edit::new(start..end, self.escaped(&edit.text, &line_break)))
        };
        edits.iter().map(mapped).collect()
    }

    /// The place of each character or escape that stands for a visible character.
    fn visible_units(&self, text: &str) -> Vec<Range<usize>> {
        let quote = usize::from(matches!(self.style, Style::SingleQuoted | Style::DoubleQuoted));
        let mut at = self.span.start + quote;
        let end = self.span.end - quote;
        let mut units = Vec::new();
        while let Some(c) = text.get(at..end).and_then(|rest| rest.chars().next()) {
            let (length, is_visible) = match (self.style, c) {
                (Style::SingleQuoted, '\'') => (2, true),
                (Style::DoubleQuoted, '\\') => escape(&text[at + 1..end]),
                _ => (c.len_utf8(), !c.is_whitespace()),
            };
            units.extend(is_visible.then_some(at..at + length));
            at += length;
        }
        units
    }

    fn escaped(&self, text: &str, line_break: &str) -> String {
        let on_one_line = || {
            Vec::from_iter(
                text.lines().enumerate().map(|(at, line)| if at > 0 { line.trim_start() } else { line }),
            )
            .join(" ")
        };
        match self.style {
            Style::DoubleQuoted => {
                let quoted = Value::from(text).to_string();
                quoted[1..quoted.len() - 1].to_owned()
            }
            Style::Literal => text.replace('\n', line_break),
            Style::SingleQuoted => on_one_line().replace('\'', "''"),
            Style::Plain { .. } | Style::Folded => on_one_line(),
        }
    }
}

pub(super) fn line_ending(text: &str) -> &'static str {
    if text.split_once('\n').is_some_and(|(line, _)| line.ends_with('\r')) { "\r\n" } else { "\n" }
}

/// The length of an escape with its backslash, and whether it stands for a visible character.
fn escape(rest: &str) -> (usize, bool) {
    let digits = match rest.chars().next() {
        Some('x') => 2,
        Some('u') => 4,
        Some('U') => 8,
        Some(c) => return (1 + c.len_utf8(), !c.is_whitespace() && !"ntrfvN_LP".contains(c)),
        None => return (1, false),
    };
    match rest.get(1..=digits).and_then(|hex| u32::from_str_radix(hex, 16).ok()).and_then(char::from_u32) {
        Some(c) => (2 + digits, !c.is_whitespace()),
        // The first half of a surrogate pair.
        None => (2 * (2 + digits), true),
    }
}

fn can_be_plain(value: &str, in_flow: bool) -> bool {
    let ends_early = value.contains(": ")
        || value.contains(" #")
        || (in_flow && value.contains([',', '[', ']', '{', '}']));
    value.starts_with(|c: char| c.is_alphanumeric() || "(_$".contains(c)) && !ends_early
}
