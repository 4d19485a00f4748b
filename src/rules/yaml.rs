//! YAML into typed values, with errors that say where and what to do. Knows no schema.
//!
//! Rule files, configs and rule tests are all read here, and no other file names the YAML library.

use std::borrow::Cow;
use std::fmt;
use std::ops::Deref;
use std::sync::LazyLock;

use regex::Regex;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::{self, Deserialize, DeserializeOwned, Deserializer};
use serde_saphyr::budget::BudgetBreach;
use serde_saphyr::{MessageFormatter, NonFiniteFloatPolicy, Spanned, UserMessageFormatter};

use super::error::{Error, Location, Mistake, advice, closest};

/// The text of one YAML file, and the name by which errors call it.
#[derive(Clone, Copy)]
pub struct Document<'a> {
    label: &'a str,
    text: &'a str,
    secret: bool,
}

impl<'a> Document<'a> {
    pub fn new(label: &'a str, text: &'a str) -> Self {
        Document { label, text: text.trim_start_matches('\u{feff}'), secret: false }
    }

    /// A file that may hold secrets: its errors give the place, but show no line and quote no value.
    pub fn with_secrets(label: &'a str, text: &'a str) -> Self {
        Document { secret: true, ..Document::new(label, text) }
    }

    /// Reads the document. To allow an empty one, ask for an `Option`.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, Error> {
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
        serde_saphyr::from_str_with_options(self.text, options).map_err(|error| self.explain(&error))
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

    fn explain(&self, error: &serde_saphyr::Error) -> Error {
        use serde_saphyr::Error as E;
        let cause = error.original_error();
        let position = cause.location().or(error.location()).map(Position::from);
        let line = position.map_or("", |position| self.line(position));
        let hint = match cause {
            E::SerdeUnknownField { field, .. }
                if field.chars().all(|c| c.is_alphanumeric() || "_-".contains(c)) =>
            {
                None
            }
            _ => hint(line),
        };
        let message = hint.map_or_else(|| self.describe(cause), str::to_owned);
        match position {
            Some(position) => self.error(position, message),
            None => Error::new(format!("{}: {message}", self.label)),
        }
    }

    fn describe(&self, error: &serde_saphyr::Error) -> String {
        use serde_saphyr::Error as E;
        // A slip such as `{password: a, b}` makes a key of a secret, so only near misses are quoted there.
        let quoted = |word: &str, known: &[&str]| {
            let safe = !self.secret || closest(word, known.iter().copied()).is_some();
            if safe { format!(" \"{word}\"") } else { String::new() }
        };
        match error {
            E::SerdeUnknownField { field, expected, .. } => {
                format!("unknown key{}: {}", quoted(field, expected), advice(field, expected))
            }
            E::SerdeUnknownVariant { variant, expected, .. } => {
                format!("unknown value{}: {}", quoted(variant, expected), advice(variant, expected))
            }
            E::SerdeMissingField { field, .. } => format!("the key \"{field}\" is missing"),
            E::DuplicateMappingKey { key, .. } => {
                let key = key.as_deref().map(|key| quoted(key, &[])).unwrap_or_default();
                format!("the key{key} stands twice: remove one, or start a new list entry with \"- \"")
            }
            E::SerdeInvalidType { expected, .. } | E::SerdeInvalidValue { expected, .. } => {
                format!("expected {expected}")
            }
            E::Unexpected { expected, .. } if expected.contains("sequence") => {
                "expected a list: write [a, b], or start each entry with \"- \"".to_owned()
            }
            E::Unexpected { expected, .. } if expected.contains("mapping") => {
                "expected keys and values, as in \"key: value\"".to_owned()
            }
            E::Unexpected { expected, .. } if expected.contains("scalar") => {
                "expected one value: put it in quotes if it starts with [ or {".to_owned()
            }
            E::InvalidScalar { ty, .. } if ty.starts_with('u') => "expected a whole number, 0 or more".into(),
            E::InvalidBooleanStrict { .. } => "expected true or false".to_owned(),
            E::UnsupportedTag { .. } | E::TaggedStructFieldName { .. } => {
                "YAML reads a leading ! as a tag: put the value in single quotes".to_owned()
            }
            E::UnknownAnchor { .. } => {
                "YAML reads a leading * as an alias: put the value in single quotes".to_owned()
            }
            E::MultipleDocuments { .. } => "a second YAML document starts here: remove the ---".to_owned(),
            E::Budget { breach: BudgetBreach::Depth { .. }, .. } => "nested too deeply".to_owned(),
            E::Budget { .. } | E::AliasReplayLimitExceeded { .. } => {
                "YAML aliases expand this file beyond the limit for a file of its size".to_owned()
            }
            other => match UserMessageFormatter.format_message(other) {
                message if message.split(' ').any(|word| word == "tab" || word == "tabs") => {
                    "a tab indents this line or the next: YAML needs spaces".to_owned()
                }
                message => message.into_owned(),
            },
        }
    }
}

/// The usual reasons why a line is not the YAML that its author meant. The parser's own words for these
/// describe what it made of the line, which does not help.
fn hint(line: &str) -> Option<&'static str> {
    const OUTSIDE_QUOTES: &str = r#"^(?:[^'"\#]|'[^']*'|"[^"]*")*"#;
    const HINTS: [(&str, &str); 6] = [
        (
            r#"(?:[:-]\s|[\[,])\s*\{\s*(?:\w+|"[^"]*")\s*[=!]"#,
            "YAML reads a leading { as a mapping: put the selector in single quotes, as in '{job=\"a\"}'",
        ),
        (
            r#"(?:\[|,|-?\s*\{\s*\w+:)\s*[\w:*]+\{\s*\w+\s*[=!]"#,
            "inside [ ] or { }, a selector with labels needs single quotes, as in ['up{job=\"a\"}']",
        ),
        (
            r"(?:[:-]\s|[\[,])\s*\*(?:[\s,\]{]|$)",
            "YAML reads a leading * as an alias: put the value in single quotes",
        ),
        (r"(?:where|ignore):[\s\[]*(?:>|!=)", "a comparison needs single quotes, as in '> 0'"),
        (r#"\{[^}]*:\s*[^\s'"]*\$\{"#, "inside { }, a value with ${1} needs single quotes"),
        (r"[\u{a0}\u{3000}]", "this line holds a no-break or wide space: YAML needs a plain one"),
    ];
    static PATTERNS: LazyLock<[Option<Regex>; HINTS.len()]> =
        LazyLock::new(|| HINTS.map(|(pattern, _)| Regex::new(&format!("{OUTSIDE_QUOTES}{pattern}")).ok()));
    let found = PATTERNS.iter().position(|pattern| pattern.as_ref().is_some_and(|it| it.is_match(line)))?;
    Some(HINTS[found].1)
}

/// A place in a [`Document`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Position {
    pub line: usize,
    pub column: usize,
}

impl From<serde_saphyr::Location> for Position {
    fn from(location: serde_saphyr::Location) -> Position {
        Position { line: location.line() as usize, column: location.column() as usize }
    }
}

/// A value and where it was written, for errors that are found after parsing.
#[derive(Clone, Debug, Default)]
pub struct At<T> {
    pub value: T,
    pub position: Position,
}

impl<T> Deref for At<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for At<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let spanned = Spanned::<T>::deserialize(deserializer)?;
        Ok(At { value: spanned.value, position: spanned.defined.into() })
    }
}

impl<T: JsonSchema> JsonSchema for At<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        T::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        generator.subschema_for::<T>()
    }
}

/// A list of strings, whose brackets may be left out if it has one entry.
#[derive(Clone, Debug, Default)]
pub struct Strings {
    pub items: Vec<At<String>>,
    pub position: Position,
}

impl<'de> Deserialize<'de> for Strings {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let At { value, position } = At::deserialize(deserializer)?;
        let items = match value {
            OneOrMany::One(value) => vec![At { value, position }],
            OneOrMany::Many(items) => items,
        };
        Ok(Strings { items, position })
    }
}

impl JsonSchema for Strings {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "Strings".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": ["string", "number", "array"], "items": { "type": ["string", "number"] } })
    }
}

/// Written by hand because an untagged enum would lose the positions.
enum OneOrMany {
    One(String),
    Many(Vec<At<String>>),
}

impl<'de> Deserialize<'de> for OneOrMany {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(OneOrManyVisitor)
    }
}

struct OneOrManyVisitor;

impl<'de> de::Visitor<'de> for OneOrManyVisitor {
    type Value = OneOrMany;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string or a list of strings: put a value that starts with { in single quotes")
    }

    fn visit_str<E: de::Error>(self, value: &str) -> Result<OneOrMany, E> {
        Ok(OneOrMany::One(value.to_owned()))
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<OneOrMany, E> {
        self.visit_str(&value.to_string())
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<OneOrMany, E> {
        self.visit_str(&value.to_string())
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<OneOrMany, E> {
        self.visit_str(&value.to_string())
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, items: A) -> Result<OneOrMany, A::Error> {
        Vec::deserialize(de::value::SeqAccessDeserializer::new(items)).map(OneOrMany::Many)
    }
}
