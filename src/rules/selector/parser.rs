//! The syntax of a selector.

use super::matcher::{Matcher, Operator, in_label_name, is_metric_name};
use crate::config::Mistake;
use crate::rules::glob::Glob;
use crate::rules::pattern::Patterns;

/// The name, if one is written, and all matchers.
pub(super) fn parse(text: &str, patterns: &mut Patterns) -> Result<(Option<Glob>, Vec<Matcher>), Mistake> {
    let mut parser = Parser { text, rest: text.trim_start() };
    if parser.rest.starts_with(|c: char| c.is_ascii_digit()) {
        return Err(parser.mistake("a metric name cannot start with a digit"));
    }
    let written = parser.word(|c| c == '*' || c == ':' || in_label_name(c));
    let mut name = (!written.is_empty()).then(|| Glob::new(written));
    let mut all = Vec::new();
    let braces = parser.eat("{");
    while braces && !parser.eat("}") {
        let start = parser.offset();
        match parser.item(patterns)? {
            Item::Matcher(matcher) => all.push(matcher),
            Item::Name(quoted) if name.is_none() => name = Some(Glob::from_parts([quoted])),
            Item::Name(_) => return Err(Mistake::new(start, "the metric name is given twice")),
        }
        if !parser.eat(",") && !parser.rest.starts_with('}') {
            return Err(parser.mistake("expected , or } after a matcher"));
        }
    }
    match parser.rest.chars().next() {
        None if braces || name.is_some() => {}
        None => return Err(parser.mistake("the selector is empty: write '*' for every series")),
        Some(c) => return Err(parser.mistake(&unexpected(c, braces))),
    }
    Ok((name, all))
}

fn unexpected(c: char, after_braces: bool) -> String {
    let advice = match c {
        '<' | '>' | '=' | '!' => "test the value with \"where\"",
        '/' if !after_braces => r#"this is a metric's name. Select by a label as in '{topic="a/b"}'"#,
        _ if c == ',' || after_braces || in_label_name(c) => "write several selectors as a list, [a, b]",
        _ => {
            r#"a name takes * for any text. Write a regex as {__name__=~"…"}, and an unusual name as {"a.b"}"#
        }
    };
    format!("unexpected \"{c}\" in a selector: {advice}")
}

enum Item {
    Name(String),
    Matcher(Matcher),
}

/// Each method that reads something also skips the white space after it.
struct Parser<'a> {
    text: &'a str,
    rest: &'a str,
}

impl<'a> Parser<'a> {
    fn offset(&self) -> usize {
        self.text.len() - self.rest.len()
    }

    fn mistake(&self, message: &str) -> Mistake {
        Mistake::new(self.offset(), message)
    }

    fn eat(&mut self, symbol: &str) -> bool {
        self.rest.strip_prefix(symbol).map(|rest| self.rest = rest.trim_start()).is_some()
    }

    fn word(&mut self, belongs: impl Fn(char) -> bool) -> &'a str {
        let (word, rest) = self.rest.split_at(self.rest.find(|c| !belongs(c)).unwrap_or(self.rest.len()));
        self.rest = rest.trim_start();
        word
    }

    fn item(&mut self, patterns: &mut Patterns) -> Result<Item, Mistake> {
        let start = self.offset();
        let quoted = self.string()?;
        let is_quoted = quoted.is_some();
        let label = quoted.unwrap_or_else(|| self.word(in_label_name).to_owned());
        if is_quoted && label.is_empty() {
            return Err(Mistake::new(start, "a name cannot be empty"));
        }
        if !is_quoted && !is_metric_name(&label) {
            return Err(Mistake::new(start, "expected a label's name or }"));
        }
        if is_quoted && self.rest.starts_with([',', '}']) {
            return Ok(Item::Name(label));
        }
        let operators = [Operator::Matches, Operator::NotMatches, Operator::NotEqual, Operator::Equal];
        let known = !self.rest.starts_with("==");
        let operator = operators.into_iter().find(|operator| known && self.eat(operator.symbol()));
        let operator =
            operator.ok_or_else(|| self.mistake("expected =, !=, =~ or !~ after the label's name"))?;

        let (start, written) = (self.offset(), self.rest);
        let value =
            self.string()?.ok_or_else(|| self.mistake("a label's value needs quotes, as in \"a\""))?;
        let verbatim = written[1..].bytes().zip(value.bytes()).take_while(|(a, b)| a == b).count();
        Matcher::new(label, operator, value, patterns).map(Item::Matcher).map_err(|mistake| {
            let offset = if mistake.offset <= verbatim { start + 1 + mistake.offset } else { start };
            Mistake::new(offset, format!("invalid regex: {}", mistake.message))
        })
    }

    /// Reads a PromQL string, if one comes next.
    fn string(&mut self) -> Result<Option<String>, Mistake> {
        let Some(quote) = self.rest.chars().next().filter(|c| ['"', '\'', '`'].contains(c)) else {
            return Ok(None);
        };
        let start = self.offset();
        self.rest = &self.rest[1..];
        let mut bytes = Vec::new();
        loop {
            let end = self.rest.find(|c| c == quote || c == '\\' && quote != '`');
            let end = end.ok_or_else(|| Mistake::new(start, format!("this {quote} is never closed")))?;
            bytes.extend(self.rest[..end].bytes());
            self.rest = &self.rest[end..];
            if self.eat(quote.encode_utf8(&mut [0; 4])) {
                let invalid = |_| Mistake::new(start, "the escapes in this string are not valid UTF-8");
                return String::from_utf8(bytes).map(Some).map_err(invalid);
            }
            let hint =
                r"unknown escape: as in PromQL, write a regex's \d as \\d, or put the regex in `backticks`";
            self.rest = unescape(&self.rest[1..], &mut bytes).ok_or_else(|| self.mistake(hint))?;
        }
    }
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
