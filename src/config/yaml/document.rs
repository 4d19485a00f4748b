//! Reads one YAML file, and places errors in it.

use serde::de::{DeserializeOwned, IgnoredAny, value};
use serde_saphyr::NonFiniteFloatPolicy;

use super::values::{At, Position};
use super::{messages, unclosed};
use crate::config::error::{Error, Location, Mistake};

/// The text of one YAML file, and the name by which errors call it.
#[derive(Clone, Copy)]
pub struct Document<'a> {
    label: &'a str,
    text: &'a str,
    secret: bool,
    key_advice: KeyAdvice,
}

/// Given an unknown key and the keys that may stand in its place, a better message than the usual one.
pub type KeyAdvice = fn(&str, &[&str]) -> Option<String>;

impl<'a> Document<'a> {
    pub fn new(label: &'a str, text: &'a str) -> Self {
        Document { label, text: text.trim_start_matches('\u{feff}'), secret: false, key_advice: |_, _| None }
    }

    /// A file that may hold secrets: its errors give the place, but show no line and quote no value.
    pub fn with_secrets(label: &'a str, text: &'a str) -> Self {
        Document { secret: true, ..Document::new(label, text) }
    }

    pub fn with_key_advice(self, key_advice: KeyAdvice) -> Self {
        Document { key_advice, ..self }
    }

    /// Whether it has nothing but blanks, comments and `---`, as a file often has while it is being written.
    pub fn is_blank(&self) -> bool {
        let content = |line: &'a str| line.split('#').next().unwrap_or_default().trim();
        self.text.lines().map(content).all(|line| matches!(line, "" | "---" | "..."))
    }

    /// Reads the file's one document. Empty ones, as a trailing `---` makes, do not count. To allow a
    /// file with none, ask for an `Option`.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, Error> {
        if let Some(position) = messages::odd_space(self.text) {
            return Err(self.error(position, messages::ODD_SPACE));
        }
        let mut documents = self.documents();
        let Some(first) = documents.next().transpose()? else {
            let nothing = value::UnitDeserializer::<value::Error>::new();
            return T::deserialize(nothing).map_err(|_| Error::new(format!("{} is empty", self.label)));
        };
        if documents.next().is_none() {
            return Ok(first);
        }
        // Read again with no type, since a second document is the mistake whatever it holds.
        let second: At<IgnoredAny> = self.documents().nth(1).transpose()?.unwrap_or_default();
        Err(self.error(second.position, "a second YAML document starts here: remove the --- above"))
    }

    fn documents<T: DeserializeOwned>(&self) -> impl Iterator<Item = Result<T, Error>> {
        // What aliases may add grows with the file, so a long file loads and a small bomb stops at once.
        let events = 50_000 + 2 * self.text.len();
        let options = serde_saphyr::options! {
            budget: serde_saphyr::budget! {
                max_events: events,
                max_nodes: events,
                max_aliases: events,
                max_anchors: events,
                max_merge_keys: events,
                enforce_alias_anchor_ratio: false,
            },
            alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: events },
            emit_comments: false,
            strict_booleans: true,
            // Otherwise an unquoted `!= 0` is a tag and the number 0.
            reject_unsupported_tags: true,
            non_finite_float_policy: NonFiniteFloatPolicy::AsString,
            with_snippet: false,
        };
        let documents = serde_saphyr::iter_from_str_with_options(self.text, options);
        documents.map(|document| document.map_err(|error| self.explain(&error)))
    }

    fn explain(&self, error: &serde_saphyr::Error) -> Error {
        if let Some(opening) = unclosed::find(self.text) {
            return self.error(opening.position, opening.message());
        }
        let cause = error.original_error();
        let position = cause.location().or(error.location()).map(Position::from);
        let line = position.map_or("", |position| self.line(position));
        let own_advice = match cause {
            serde_saphyr::Error::SerdeUnknownField { field, expected, .. } => {
                (self.key_advice)(field, expected)
            }
            _ => None,
        };
        let message = messages::hint(cause, line)
            .map(str::to_owned)
            .or(own_advice)
            .unwrap_or_else(|| messages::describe(cause, self.secret));
        match position {
            Some(position) => self.error(position, message),
            None => Error::new(format!("{}: {message}", self.label)),
        }
    }

    pub fn location(&self, position: Position) -> Location {
        Location { file: self.label.to_owned(), line: position.line, column: position.column }
    }

    /// An error found after parsing.
    pub fn error(&self, position: Position, message: impl AsRef<str>) -> Error {
        Error::new(message).at(self.location(position), (!self.secret).then_some(self.text))
    }

    /// An error inside a string. It points at the very character, unless escapes or folding hide it.
    pub fn error_within(&self, value: &At<String>, mistake: Mistake) -> Error {
        let mut position = value.position;
        let written: String = self.line(position).chars().skip(position.column.saturating_sub(1)).collect();
        let quote = usize::from(written.starts_with(['"', '\'']));
        if let Some(before) = value.get(..mistake.offset).filter(|text| written[quote..].starts_with(text)) {
            position.column += quote + before.chars().count();
        }
        self.error(position, mistake.message)
    }

    fn line(&self, position: Position) -> &str {
        self.text.lines().nth(position.line.saturating_sub(1)).unwrap_or_default()
    }
}
