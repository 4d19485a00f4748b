//! The syntax of one line. Knows nothing of the lines around it.

use std::borrow::Cow;

use memchr::memchr2;

use super::syntax::{SyntaxError, identifier_length, is_blank, name_length, skip_blanks, word};
use super::value::{Value, parse_value};
use crate::model::{Labels, MetricType, NAME_LABEL};

/// One line of a scrape.
#[derive(Debug, PartialEq)]
pub enum Line<'a> {
    /// An empty line or a plain comment.
    Blank,
    Help {
        name: Cow<'a, str>,
        text: Cow<'a, str>,
    },
    Type {
        name: Cow<'a, str>,
        kind: MetricType,
    },
    Eof,
    Sample(SampleLine<'a>),
}

#[derive(Debug, PartialEq)]
pub struct SampleLine<'a> {
    pub name: Cow<'a, str>,
    pub labels: Labels<'a>,
    pub value: f64,
    pub written: Value<'a>,
    /// The labels as written, braces included. `None` if the name stands among them.
    pub label_text: Option<&'a str>,
}

/// Reads a line, without its newline.
pub fn parse_line(line: &[u8]) -> Result<Line<'_>, SyntaxError> {
    match skip_blanks(line) {
        [] => Ok(Line::Blank),
        [b'#', comment @ ..] => Ok(parse_comment(comment).unwrap_or(Line::Blank)),
        line => {
            let line = str::from_utf8(line).map_err(|_| SyntaxError::NotUtf8)?;
            let SplitLine { name, labels, label_text, rest } = split_series(line)?;
            let written = parse_value(rest.as_bytes())?;
            Ok(Line::Sample(SampleLine { name, labels, value: written.number, written, label_text }))
        }
    }
}

/// Reads `name{label="value"}`, with no value after it.
pub fn parse_series(text: &str) -> Result<(Cow<'_, str>, Labels<'_>), SyntaxError> {
    let series = split_series(text.trim())?;
    if series.rest.is_empty() { Ok((series.name, series.labels)) } else { Err(SyntaxError::TrailingText) }
}

/// Reads `{label="value"}`, or an empty text.
pub fn parse_labels(text: &str) -> Result<Labels<'_>, SyntaxError> {
    match text.strip_prefix('{') {
        Some(inside) => Ok(split_labels(inside)?.0),
        None if text.is_empty() => Ok(Labels::default()),
        None => Err(SyntaxError::BadLabel),
    }
}

fn trim(text: &str) -> &str {
    &text[text.len() - skip_blanks(text.as_bytes()).len()..]
}

/// A comment that is not well-formed metadata is a plain comment.
fn parse_comment(comment: &[u8]) -> Option<Line<'_>> {
    let (keyword, rest) = word(comment);
    if keyword == b"EOF" && skip_blanks(rest).is_empty() {
        return Some(Line::Eof);
    }
    if keyword != b"HELP" && keyword != b"TYPE" {
        return None;
    }
    let rest = str::from_utf8(skip_blanks(rest)).ok()?;
    let (name, rest) = match rest.strip_prefix('"') {
        Some(quoted) => split_quoted(quoted).ok()?,
        None => {
            let (name, rest) = rest.split_at(word(rest.as_bytes()).0.len());
            (name.into(), rest)
        }
    };
    Some(match keyword {
        b"TYPE" => Line::Type { name, kind: MetricType::from_word(word(rest.as_bytes()).0) },
        _ => Line::Help { name, text: unescape(rest.trim_ascii()) },
    })
}

struct SplitLine<'a> {
    name: Cow<'a, str>,
    labels: Labels<'a>,
    label_text: Option<&'a str>,
    rest: &'a str,
}

fn split_series(line: &str) -> Result<SplitLine<'_>, SyntaxError> {
    let (name, after_name) = line.split_at(name_length(line.as_bytes()));
    let braces = trim(after_name);
    let Some(inside) = braces.strip_prefix('{') else {
        if name.is_empty() || !after_name.bytes().next().is_none_or(is_blank) {
            return Err(SyntaxError::BadName);
        }
        return Ok(SplitLine {
            name: name.into(),
            labels: Labels::default(),
            label_text: Some(""),
            rest: after_name,
        });
    };
    let (mut labels, rest) = split_labels(inside)?;
    match (name, labels.remove(NAME_LABEL)) {
        ("", None) => Err(SyntaxError::BadName),
        ("", Some(name)) => Ok(SplitLine { name, labels, label_text: None, rest }),
        (_, Some(_)) => Err(SyntaxError::RepeatedLabel),
        (_, None) => Ok(SplitLine {
            name: name.into(),
            labels,
            label_text: Some(&braces[..braces.len() - rest.len()]),
            rest,
        }),
    }
}

/// Reads from after `{` to after `}`. A quoted text that stands alone is the metric name.
fn split_labels(mut text: &str) -> Result<(Labels<'_>, &str), SyntaxError> {
    let mut pairs = Vec::with_capacity(8);
    let rest = loop {
        text = trim(text);
        if let Some(rest) = text.strip_prefix('}') {
            break rest;
        }
        let quoted = text.strip_prefix('"');
        let (name, rest) = match quoted {
            Some(quoted) => split_quoted(quoted)?,
            None => {
                let (name, rest) = text.split_at(identifier_length(text.as_bytes(), false));
                (name.into(), rest)
            }
        };
        text = trim(rest);
        match text.strip_prefix('=') {
            _ if name.is_empty() => return Err(SyntaxError::BadLabel),
            Some(rest) => {
                let (value, rest) = split_quoted(trim(rest).strip_prefix('"').ok_or(SyntaxError::BadLabel)?)?;
                pairs.push((name, value));
                text = trim(rest);
            }
            None if quoted.is_some() && text.starts_with([',', '}']) => pairs.push((NAME_LABEL.into(), name)),
            None => return Err(SyntaxError::BadLabel),
        }
        text = text.strip_prefix(',').unwrap_or(text);
    };
    pairs.sort_unstable_by(|a, b| a.0.cmp(&b.0));
    if pairs.windows(2).any(|pair| pair[0].0 == pair[1].0) {
        return Err(SyntaxError::RepeatedLabel);
    }
    pairs.retain(|(_, value)| !value.is_empty());
    Ok((Labels { pairs }, rest))
}

/// Reads from after the opening quote to after the closing one.
fn split_quoted(text: &str) -> Result<(Cow<'_, str>, &str), SyntaxError> {
    let bytes = text.as_bytes();
    let mut from = 0;
    loop {
        let found = bytes.get(from..).and_then(|rest| memchr2(b'"', b'\\', rest));
        let at = from + found.ok_or(SyntaxError::UnclosedQuote)?;
        if bytes[at] == b'"' {
            let inside = &text[..at];
            return Ok((if from == 0 { inside.into() } else { unescape(inside) }, &text[at + 1..]));
        }
        from = at + 2;
    }
}

/// As in Prometheus, a backslash before any other character stands for itself. Pulsar relies on that.
fn unescape(text: &str) -> Cow<'_, str> {
    if !text.contains('\\') {
        return text.into();
    }
    let mut plain = String::with_capacity(text.len());
    let mut characters = text.chars().peekable();
    while let Some(character) = characters.next() {
        plain.push(match characters.next_if(|next| character == '\\' && matches!(next, '\\' | '"' | 'n')) {
            Some('n') => '\n',
            Some(escaped) => escaped,
            None => character,
        });
    }
    plain.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn untidy_samples_read_as_clean_ones() {
        for (line, clean) in [
            ("job:m:rate5m 1", "job:m:rate5m"),
            ("m{} 1", "m"),
            ("  m {b=\"2\", a = \"1\",}1\r", "m{a=\"1\",b=\"2\"}"),
            ("m{a=\"\",b=\"x,y} 7=\"} 1 99", "m{b=\"x,y} 7=\"}"),
            (r#"m{a="say \"hi\"\n\\"} 1"#, r#"m{a="say \"hi\"\n\\"}"#),
            (r#"m{a="c:\订单"} 1"#, r#"m{a="c:\\订单"}"#),
            (r#"{"a.b", "c.d"="v"} 1"#, r#"a.b{"c.d"="v"}"#),
            (r#"m{a="1"} 1 # {trace="}"} 2"#, r#"m{a="1"}"#),
        ] {
            let Ok(Line::Sample(sample)) = parse_line(line.as_bytes()) else { panic!("{line}") };
            assert_eq!(format!("{}{}", sample.name, sample.labels), clean);
            assert_eq!(sample.value, 1.0);
        }
    }

    #[test]
    fn a_bad_line_names_its_fault() {
        for (line, error) in [
            (&b"<html>"[..], SyntaxError::BadName),
            (b"502 Bad Gateway", SyntaxError::BadName),
            (b"a-b 1", SyntaxError::BadName),
            (b"{a=\"1\"} 1", SyntaxError::BadName),
            (b"m{topic=\"a\"b\"} 1", SyntaxError::BadLabel),
            (b"m{a=1} 1", SyntaxError::BadLabel),
            (b"m{a=\"1\"", SyntaxError::BadLabel),
            (b"m{a=\"1\\\"} 1", SyntaxError::UnclosedQuote),
            (b"m{a=\"1\\", SyntaxError::UnclosedQuote),
            (b"m{a=\"\xe9\"} 1", SyntaxError::NotUtf8),
            (b"m{a=\"1\",a=\"\"} 1", SyntaxError::RepeatedLabel),
            (b"m{__name__=\"n\"} 1", SyntaxError::RepeatedLabel),
            (b"m", SyntaxError::NoValue),
            (b"Service Unavailable", SyntaxError::BadValue),
        ] {
            assert_eq!(parse_line(line), Err(error), "{}", line.escape_ascii());
        }
    }

    #[test]
    fn comments() {
        let help = Line::Help { name: "m".into(), text: "two\nlines".into() };
        assert_eq!(parse_line(br"# HELP m two\nlines "), Ok(help));
        assert_eq!(
            parse_line(b"#TYPE \"a.b\"  counter\r"),
            Ok(Line::Type { name: "a.b".into(), kind: MetricType::Counter })
        );
        assert_eq!(parse_line(b"# EOF"), Ok(Line::Eof));
        assert_eq!(parse_line(b"# UNIT m seconds"), Ok(Line::Blank));
    }
}
