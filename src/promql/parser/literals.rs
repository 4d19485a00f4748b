//! Numbers and strings.

use super::cursor::{Dialect, Parsed, Parser};
use crate::config::Mistake;
use crate::model::parse_duration;
use crate::promql::ast::Text;
use crate::promql::spelling::in_label_name;
use crate::promql::variables::has_reference;

pub const NOT_UTF8: &str = "the escapes in this string are not valid UTF-8";

pub fn in_number(c: char) -> bool {
    c == '.' || in_label_name(c)
}

impl Parser<'_> {
    /// Reads a number, or a duration as its seconds, if one comes next.
    pub fn number(&mut self) -> Parsed<Option<f64>> {
        if self.eat_keyword("inf") {
            return Ok(Some(f64::INFINITY));
        }
        if self.eat_keyword("nan") {
            return Ok(Some(f64::NAN));
        }
        if !self.rest.starts_with(|c: char| c == '.' || c.is_ascii_digit()) {
            return Ok(None);
        }
        let mut after = self.rest.trim_start_matches(in_number);
        let mantissa = &self.rest[..self.rest.len() - after.len()];
        if mantissa.ends_with(['e', 'E']) && !mantissa.contains(['x', 'X']) && after.starts_with(['+', '-']) {
            after = after[1..].trim_start_matches(in_number);
        }
        let written = &self.rest[..self.rest.len() - after.len()];
        let number = number_value(written).or_else(|| Some(parse_duration(written).ok()?.as_secs_f64()));
        let number = number
            .ok_or_else(|| self.mistake(format!("bad number or duration syntax: \"{written:.60}\"")))?;
        self.advance(written.len());
        Ok(Some(number))
    }

    /// Reads a string, if one comes next.
    pub fn string(&mut self) -> Parsed<Option<Text>> {
        let Some(quote) = self.rest.chars().next().filter(|c| ['"', '\'', '`'].contains(c)) else {
            return Ok(None);
        };
        let start = self.offset();
        // YAML may have wrapped a rule's selector.
        let may_span_lines = quote == '`' || matches!(self.dialect, Dialect::Rule);
        let is_special = |c| c == quote || (c == '\\' && quote != '`') || (c == '\n' && !may_span_lines);
        let mut rest = &self.rest[1..];
        let mut bytes = Vec::new();
        loop {
            let (plain, special) = rest.split_at(rest.find(is_special).unwrap_or(rest.len()));
            bytes.extend_from_slice(plain.as_bytes());
            if special.starts_with(quote) {
                self.advance(self.rest.len() - special.len() + 1);
                break;
            }
            let Some(escape) = special.strip_prefix('\\') else {
                return Err(Mistake::new(start, format!("this {quote} is never closed")));
            };
            let hint =
                r"unknown escape: as in PromQL, write a regex's \d as \\d, or put the regex in `backticks`";
            let unknown = || Mistake::new(self.text.len() - special.len(), hint);
            rest = unescape(escape, &mut bytes).ok_or_else(unknown)?;
        }
        let value = String::from_utf8(bytes).map_err(|_| Mistake::new(start, NOT_UTF8))?;
        let has_variable = self.has_variables() && has_reference(&value);
        Ok(Some(Text { value, span: self.span_from(start), has_variable }))
    }
}

/// As Go reads it: `0x1F` is hexadecimal, `017` is octal, and `_` may stand between digits.
fn number_value(written: &str) -> Option<f64> {
    if written.ends_with('_') || ["__", "_.", "._"].iter().any(|pair| written.contains(pair)) {
        return None;
    }
    let digits = written.replace('_', "").to_ascii_lowercase();
    if let Some(hexadecimal) = digits.strip_prefix("0x") {
        return i64::from_str_radix(hexadecimal, 16).ok().map(|number| number as f64);
    }
    let octal = digits.strip_prefix('0').and_then(|octal| i64::from_str_radix(octal, 8).ok());
    octal
        .map(|number| number as f64)
        .or_else(|| digits.parse().ok().filter(|number: &f64| number.is_finite()))
}

/// Decodes the Go escape at the start of `text`, which follows a backslash, and returns the rest.
fn unescape<'a>(text: &'a str, bytes: &mut Vec<u8>) -> Option<&'a str> {
    let (letter, rest) = text.split_at_checked(1)?;
    if let Some(at) = "abfnrtv\\\"'".find(letter) {
        bytes.push(b"\x07\x08\x0c\n\r\t\x0b\\\"'"[at]);
        return Some(rest);
    }
    let (digits, length, radix) = match letter {
        "x" => (rest, 2, 16),
        "u" => (rest, 4, 16),
        "U" => (rest, 8, 16),
        _ => (text, 3, 8),
    };
    let (digits, rest) = digits.split_at_checked(length).filter(|(digits, _)| !digits.starts_with('+'))?;
    let code = u32::from_str_radix(digits, radix).ok()?;
    match letter {
        "u" | "U" => bytes.extend(char::from_u32(code)?.encode_utf8(&mut [0; 4]).bytes()),
        _ => bytes.push(code.try_into().ok()?),
    }
    Some(rest)
}
