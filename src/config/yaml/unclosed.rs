//! Finds a quote or a bracket that is never closed.
//!
//! The parser takes the following lines as part of the value, and fails only where that stops making sense,
//! such as at an apostrophe in a comment. The mistake is where the value opens.

use serde_saphyr::granit_parser::{ErrorKind, Parser, ScanError};

use super::values::Position;

/// A quote or a bracket that opens a value.
pub(super) struct Opening {
    pub position: Position,
    pub character: char,
    /// In characters from the start of the text.
    index: usize,
}

pub(super) fn find(text: &str) -> Option<Opening> {
    let error = syntax_error(text)?;
    if let Some(opening) = named_by(&error, text) {
        return Some(opening);
    }
    // What is still open where the failing line starts is the cause, unless it is closed further down.
    let earlier_lines = text.split_inclusive('\n').take(error.marker().line().saturating_sub(1));
    let before = &text[..earlier_lines.map(str::len).sum()];
    let opening = named_by(&syntax_error(before)?, before)?;
    let rest = text.chars().skip(opening.index);
    let is_closed = match opening.character {
        '[' => is_balanced(rest, '[', ']'),
        '{' => is_balanced(rest, '{', '}'),
        _ => false,
    };
    (!is_closed).then_some(opening)
}

fn syntax_error(text: &str) -> Option<ScanError> {
    Parser::new_from_str(text).find_map(Result::err)
}

/// The opening, for the errors that point at it themselves.
fn named_by(error: &ScanError, text: &str) -> Option<Opening> {
    let marker = error.marker();
    let rest = || text.chars().skip(marker.index());
    match error.kind() {
        ErrorKind::UnclosedQuotedScalar
        | ErrorKind::UnclosedFlowCollection { .. }
        | ErrorKind::MismatchedFlowCollectionEnd { .. } => {}
        // The value may have run on into a regex further down.
        ErrorKind::UnknownQuotedScalarEscape
            if has_odd_quotes(rest().take_while(|&character| character != '\n'))
                && has_odd_quotes(rest()) => {}
        _ => return None,
    }
    Some(Opening {
        position: Position { line: marker.line(), column: marker.col() + 1 },
        character: rest().next()?,
        index: marker.index(),
    })
}

fn has_odd_quotes(text: impl Iterator<Item = char>) -> bool {
    text.filter(|&character| character == '"').count() % 2 == 1
}

/// Whether the bracket with which `text` starts has a partner.
fn is_balanced(mut text: impl Iterator<Item = char>, open: char, close: char) -> bool {
    let mut depth = 0;
    text.any(|character| {
        depth += i64::from(character == open) - i64::from(character == close);
        depth == 0
    })
}

impl Opening {
    pub fn message(&self) -> String {
        let close = match self.character {
            '[' => ']',
            '{' => '}',
            quote => quote,
        };
        format!("this {} is never closed: add a {close} where the value ends", self.character)
    }
}
