//! Words for what is wrong with a document's YAML.

use std::sync::LazyLock;

use regex::Regex;
use serde_saphyr::budget::BudgetBreach;
use serde_saphyr::granit_parser::ErrorKind;
use serde_saphyr::{ExternalMessageSource, MessageFormatter, UserMessageFormatter};

use super::values::Position;
use crate::config::error::{advice, closest};

/// The start of a line, up to a place that is neither quoted nor in a comment.
const OUTSIDE_QUOTES: &str = r#"^(?:[^'"\#]|'[^']*'|"[^"]*")*?"#;

pub(super) const ODD_SPACE: &str =
    "this is a no-break or wide space: type a plain one, or put the value in quotes";

/// Text pasted from a web page or a chat has spaces that look plain. YAML makes them part of the key or
/// value beside them, which then fails on another line, or quietly matches nothing.
pub(super) fn odd_space(text: &str) -> Option<Position> {
    static STRAY: LazyLock<Regex> = LazyLock::new(|| {
        const ODD: &str = r"([\s--[:ascii:]])";
        let before_word = format!(r"(?:^[ \t-]*|{OUTSIDE_QUOTES}[ \t:,\[{{]){ODD}");
        let after_word = format!(r"{OUTSIDE_QUOTES}{ODD}(?:[\s:,\]}}\#]|$)");
        Regex::new(&format!("{before_word}|{after_word}")).expect("a valid regex")
    });
    let is_odd = |c: char| c.is_whitespace() && !c.is_ascii();
    text.lines().zip(1..).filter(|(line, _)| line.contains(is_odd)).find_map(|(line, number)| {
        let space = STRAY.captures(line).and_then(|found| found.get(1).or(found.get(2)))?;
        Some(Position { line: number, column: line[..space.start()].chars().count() + 1 })
    })
}

/// If the file holds secrets, no value is quoted.
pub(super) fn describe(error: &serde_saphyr::Error, has_secrets: bool) -> String {
    use serde_saphyr::Error as E;
    // A typo such as `{password: a, b}` makes a key of a secret, so only near misses are quoted there.
    let quoted = |word: &str, known: &[&str]| {
        let safe = !has_secrets || closest(word, known.iter().copied()).is_some();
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
        E::Budget { breach: BudgetBreach::Depth { .. }, .. } => "nested too deeply".to_owned(),
        E::Budget { .. } | E::AliasReplayLimitExceeded { .. } => {
            "YAML aliases expand this file beyond the limit for a file of its size".to_owned()
        }
        E::ExternalMessage { source, .. }
            if let ExternalMessageSource::Parser(error) = &**source
                && let Some(words) = plain_words(error.kind()) =>
        {
            words.to_owned()
        }
        other => match UserMessageFormatter.format_message(other) {
            message if message.split(' ').any(|word| word == "tab" || word == "tabs") => {
                "a tab indents this line or the next: YAML needs spaces".to_owned()
            }
            message => message.into_owned(),
        },
    }
}

fn plain_words(kind: &ErrorKind) -> Option<&'static str> {
    match kind {
        ErrorKind::SimpleKeyExpected => Some("this key has no colon after it: write \"key: value\""),
        ErrorKind::MappingValueNotAllowed => Some(
            "a key cannot stand here: indent it like the key above, or put a value that has \": \" in quotes",
        ),
        ErrorKind::ExpectedBlockMappingKey | ErrorKind::ExpectedBlockSequenceEntry => Some(
            "this does not line up with what is above: the keys of an entry start in one column, and so does \
             each \"- \" of a list. A value in quotes ends at the closing quote",
        ),
        _ => None,
    }
}

/// The usual reasons why a line is not the YAML that its author meant. The parser's own words for these
/// describe what it made of the line, which does not help.
pub(super) fn hint(error: &serde_saphyr::Error, line: &str) -> Option<&'static str> {
    const HINTS: [(&str, &str); 5] = [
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
    ];
    static PATTERNS: LazyLock<[Regex; HINTS.len()]> = LazyLock::new(|| {
        HINTS.map(|(pattern, _)| Regex::new(&format!("{OUTSIDE_QUOTES}{pattern}")).expect("a valid regex"))
    });
    let is_word = |key: &str| key.chars().all(|c| c.is_alphanumeric() || "_-".contains(c));
    if matches!(error, serde_saphyr::Error::SerdeUnknownField { field, .. } if is_word(field)) {
        return None;
    }
    let found = PATTERNS.iter().position(|pattern| pattern.is_match(line))?;
    Some(HINTS[found].1)
}
