//! Writes Prometheus text into the caller's buffer.

use std::borrow::Cow;
use std::fmt;

use memchr::memchr3_iter;

use super::syntax::identifier_length;
use crate::model::{Labels, MetricType};

/// The media type of what this module writes.
pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

/// How to write names outside the alphabet of Prometheus 2, in the words of the `Accept` header.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum NameEscaping {
    AllowUtf8,
    Underscores,
}

/// Writes a family's HELP and TYPE lines.
pub fn write_header(out: &mut Vec<u8>, name: &str, kind: MetricType, help: &str) {
    let help = help.replace('\\', r"\\").replace('\n', r"\n");
    let name = quoted_if_needed(name);
    for piece in ["# HELP ", &name, " ", &help, "\n# TYPE ", &name, " ", kind.as_str(), "\n"] {
        out.extend_from_slice(piece.as_bytes());
    }
}

/// Writes one sample line.
pub fn write_sample(out: &mut Vec<u8>, name: &str, labels: &Labels, value: f64) {
    write_series(out, &quoted_if_needed(name), &labels.to_string());
    out.push(b' ');
    write_number(out, value);
    out.push(b'\n');
}

/// Writes a series from the results of [`quoted_if_needed`] and [`write_labels`].
#[inline]
pub fn write_series(out: &mut Vec<u8>, name: &str, labels: &str) {
    if !name.starts_with('"') {
        out.extend_from_slice(name.as_bytes());
        return out.extend_from_slice(labels.as_bytes());
    }
    let (separator, rest) = labels.strip_prefix('{').map_or(("", "}"), |rest| (",", rest));
    for piece in ["{", name, separator, rest] {
        out.extend_from_slice(piece.as_bytes());
    }
}

/// A metric name, in quotes if it is outside the alphabet of Prometheus 2.
pub fn quoted_if_needed(name: &str) -> Cow<'_, str> {
    if identifier_length(name.as_bytes(), true) == name.len() {
        return name.into();
    }
    let mut quoted = String::new();
    write_quoted(&mut quoted, name);
    quoted.into()
}

/// Writes the shortest text that reads back as `number`.
#[inline]
pub fn write_number(out: &mut Vec<u8>, number: f64) {
    let whole = number as i64;
    if whole as f64 == number && whole.unsigned_abs() < 1 << 53 {
        out.extend_from_slice(itoa::Buffer::new().format(whole).as_bytes());
    } else if number == f64::INFINITY {
        out.extend_from_slice(b"+Inf");
    } else if number == f64::NEG_INFINITY {
        out.extend_from_slice(b"-Inf");
    } else {
        out.extend_from_slice(zmij::Buffer::new().format(number).as_bytes());
    }
}

/// Writes `{name="value",…}`, or nothing if there are no labels.
pub fn write_labels<'a>(out: &mut String, labels: impl Iterator<Item = (&'a str, &'a str)>) {
    let start = out.len();
    for (name, value) in labels {
        out.push(if out.len() == start { '{' } else { ',' });
        if identifier_length(name.as_bytes(), false) == name.len() {
            out.push_str(name);
        } else {
            write_quoted(out, name);
        }
        out.push('=');
        write_quoted(out, value);
    }
    if out.len() > start {
        out.push('}');
    }
}

fn write_quoted(out: &mut String, text: &str) {
    out.push('"');
    let mut written = 0;
    for at in memchr3_iter(b'"', b'\\', b'\n', text.as_bytes()) {
        out.push_str(&text[written..at]);
        out.push('\\');
        out.push(if text.as_bytes()[at] == b'\n' { 'n' } else { char::from(text.as_bytes()[at]) });
        written = at + 1;
    }
    out.push_str(&text[written..]);
    out.push('"');
}

/// A name in the alphabet of Prometheus 2, which fails a whole scrape on any other. Only metric
/// names may hold `colons`.
pub fn legacy_name(name: &str, colons: bool) -> Cow<'_, str> {
    if identifier_length(name.as_bytes(), colons) == name.len() {
        return name.into();
    }
    let fits = |at: usize, c: char| {
        c.is_ascii_alphabetic() || (colons && c == ':') || (at > 0 && c.is_ascii_digit())
    };
    name.char_indices().map(|(at, c)| if fits(at, c) { c } else { '_' }).collect()
}

impl fmt::Display for Labels<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = String::new();
        write_labels(&mut text, self.iter());
        formatter.write_str(&text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers() {
        for (number, text) in [
            (3.0, "3"),
            (-0.25, "-0.25"),
            (f64::NAN, "NaN"),
            (f64::INFINITY, "+Inf"),
            (f64::NEG_INFINITY, "-Inf"),
            (i64::MAX as f64, "9.223372036854776e+18"),
        ] {
            let mut out = Vec::new();
            write_number(&mut out, number);
            assert_eq!(String::from_utf8(out).unwrap(), text);
        }
    }

    #[test]
    fn text_cannot_break_out_of_its_line() {
        let mut out = Vec::new();
        write_header(&mut out, "m", MetricType::Gauge, "a\\b\nup 0");
        write_sample(&mut out, "m", &[("a", "\"} 1\nup")].into_iter().collect(), 2.0);
        let expected = "# HELP m a\\\\b\\nup 0\n# TYPE m gauge\nm{a=\"\\\"} 1\\nup\"} 2\n";
        assert_eq!(String::from_utf8(out).unwrap(), expected);
    }

    #[test]
    fn a_utf8_name_stands_inside_the_braces() {
        let mut out = Vec::new();
        write_header(&mut out, "a.b", MetricType::Gauge, "h");
        write_sample(&mut out, "a.b", &Labels::default(), 1.0);
        write_sample(&mut out, "a.b", &[("c.d", "e")].into_iter().collect(), 2.0);
        let expected = "# HELP \"a.b\" h\n# TYPE \"a.b\" gauge\n{\"a.b\"} 1\n{\"a.b\",\"c.d\"=\"e\"} 2\n";
        assert_eq!(String::from_utf8(out).unwrap(), expected);
    }

    #[test]
    fn names_are_escaped_as_prometheus_escapes_them() {
        assert_eq!(legacy_name("9a.b:é1", true), "_a_b:_1");
        assert_eq!(legacy_name("a:b", false), "a_b");
    }
}
