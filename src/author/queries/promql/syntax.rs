//! Where the parts of a query stand in its text, so that one can be edited and the rest left as it is.
//!
//! The parser keeps no positions and does not know Grafana's variables, so this works on tokens. It does not
//! check the grammar: ask it only about a query that parses.

use std::ops::Range;
use std::sync::LazyLock;
use std::time::Duration;

use promql_parser::util::parse_duration;
use regex::Regex;

use super::variables::{ANY_REFERENCE, REFERENCE, STRING};

/// The words that a list of labels follows.
pub(super) const LABEL_LISTS: [&str; 6] = ["by", "without", "on", "ignoring", "group_left", "group_right"];
const OTHER_KEYWORDS: [&str; 8] = ["bool", "offset", "and", "or", "unless", "atan2", "inf", "nan"];

/// Replaces a part of a text. An empty range inserts, and always follows a token.
#[derive(Clone, Debug, PartialEq)]
pub struct Edit {
    pub range: Range<usize>,
    pub text: String,
}

impl Edit {
    pub fn new(range: Range<usize>, text: impl Into<String>) -> Edit {
        Edit { range, text: text.into() }
    }
}

/// Applies edits that do not overlap.
pub fn edited(text: &str, mut edits: Vec<Edit>) -> String {
    edits.sort_by_key(|edit| (edit.range.start, edit.range.end));
    let (mut result, mut done) = (String::with_capacity(text.len()), 0);
    for edit in edits {
        result += &text[done..edit.range.start.max(done)];
        result += &edit.text;
        done = edit.range.end.max(done);
    }
    result + &text[done..]
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Token<'a> {
    pub text: &'a str,
    start: usize,
}

/// The tokens without comments. A range is one token, and so is a word with variables in it.
pub(super) fn tokens(text: &str) -> Vec<Token<'_>> {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        let word = format!(r"(?:[0-9.]+[eE][-+][0-9]+|{REFERENCE}|[\w:.])+");
        let range = format!(r"\[(?:{REFERENCE}|[^\[\]])*\]");
        Regex::new(&format!(r"#.*|{STRING}|{word}|{range}|[=!<>]=|[=!]~|\S")).expect("valid")
    });
    let all = TOKEN.find_iter(text).map(|token| Token { text: token.as_str(), start: token.start() });
    all.filter(|token| !token.text.starts_with('#')).collect()
}

pub(super) fn is_match_operator(token: &str) -> bool {
    matches!(token, "=" | "!=" | "=~" | "!~")
}

pub(super) fn is_range(token: &str) -> bool {
    token.len() > 1 && token.starts_with('[') && ANY_REFERENCE.find(token).is_none_or(|at| at.start() > 0)
}

/// One selector in the text.
#[derive(Clone, Debug)]
pub struct SelectorText<'a> {
    /// From its name to its closing brace.
    pub range: Range<usize>,
    pub name: Option<Range<usize>>,
    /// The position after its opening brace.
    inside: Option<usize>,
    /// The label and the whole text of each matcher.
    pub matchers: Vec<(&'a str, &'a str)>,
    /// A range, `offset` or `@` follows, so no other expression can take its place.
    pub has_modifier: bool,
    /// It is the argument of `absent` or `absent_over_time`, whose answer takes labels from its matchers.
    pub is_under_absent: bool,
}

impl SelectorText<'_> {
    /// The matcher goes first, which is valid whatever a variable puts after it.
    pub fn add_matcher(&self, matcher: &str) -> Edit {
        match self.inside {
            Some(at) if self.matchers.is_empty() => Edit::new(at..at, matcher),
            Some(at) => Edit::new(at..at, format!("{matcher}, ")),
            None => Edit::new(self.range.end..self.range.end, format!("{{{matcher}}}")),
        }
    }
}

/// An aggregation, such as `sum by (a) (x)` or `sum(x) by (a)`.
#[derive(Clone, Debug)]
pub struct Aggregation<'a> {
    pub range: Range<usize>,
    /// What stands between its parentheses.
    pub argument: Range<usize>,
    /// The labels of `by`, which are none without it. `None` if it has `without`.
    pub by: Option<Vec<&'a str>>,
}

pub struct Syntax<'a> {
    text: &'a str,
    tokens: Vec<Token<'a>>,
}

impl<'a> Syntax<'a> {
    /// Looks at one part of the text. Positions still count from the start of the whole.
    pub(super) fn new(text: &'a str, part: Range<usize>) -> Syntax<'a> {
        let shifted = |token: Token<'a>| Token { start: token.start + part.start, ..token };
        Syntax { text, tokens: tokens(&text[part.clone()]).into_iter().map(shifted).collect() }
    }

    fn token(&self, at: usize) -> &'a str {
        self.tokens.get(at).map_or("", |token| token.text)
    }

    fn is_one_of(&self, at: usize, words: &[&str]) -> bool {
        words.iter().any(|word| word.eq_ignore_ascii_case(self.token(at)))
    }

    /// From the start of one token to the end of another.
    fn span(&self, first: usize, last: usize) -> Range<usize> {
        self.tokens[first].start..self.tokens[last].start + self.tokens[last].text.len()
    }

    /// The token that closes the parenthesis or brace at `open`.
    fn closing(&self, open: usize) -> Option<usize> {
        let mut depth = 0;
        (open..self.tokens.len()).find(|&at| {
            depth += i32::from(matches!(self.token(at), "(" | "{"))
                - i32::from(matches!(self.token(at), ")" | "}"));
            depth <= 0
        })
    }

    /// The closing parenthesis, if one of the keywords and a list of labels start here.
    fn label_list(&self, at: usize, keywords: &[&str]) -> Option<usize> {
        (self.is_one_of(at, keywords) && self.token(at + 1) == "(").then(|| self.closing(at + 1))?
    }

    fn labels(&self, keyword: usize, close: usize) -> Vec<&'a str> {
        (keyword + 2..close).map(|at| self.token(at)).filter(|token| *token != ",").collect()
    }

    pub fn selectors(&self) -> Vec<SelectorText<'a>> {
        let (mut selectors, mut at) = (Vec::new(), 0);
        while at < self.tokens.len() {
            if let Some(close) = self.label_list(at, &LABEL_LISTS) {
                at = close;
            } else if let Some((selector, last)) = self.selector(at) {
                selectors.push(selector);
                at = last;
            }
            at += 1;
        }
        selectors
    }

    /// The selector that starts at this token, and its last token.
    fn selector(&self, first: usize) -> Option<(SelectorText<'a>, usize)> {
        let has_name = self.is_metric_name(first);
        let open = Some(first + usize::from(has_name)).filter(|&at| self.token(at) == "{");
        let last = match open {
            Some(open) => self.closing(open)?,
            None => has_name.then_some(first)?,
        };
        let inner: Vec<usize> = open.map_or(0..0, |open| open + 1..last).collect();
        let matchers = inner.split(|&at| self.token(at) == ",").filter_map(|matcher| {
            let (&label, &end) = matcher.first().zip(matcher.last())?;
            Some((self.token(label), &self.text[self.span(label, end)]))
        });
        let selector = SelectorText {
            range: self.span(first, last),
            name: has_name.then(|| self.span(first, first)),
            inside: open.map(|open| self.span(open, open).end),
            matchers: matchers.collect(),
            has_modifier: is_range(self.token(last + 1)) || self.is_one_of(last + 1, &["offset", "@"]),
            is_under_absent: self.is_argument_of(first, &["absent", "absent_over_time"]),
        };
        Some((selector, last))
    }

    /// Whether only parentheses stand between one of the functions and this token.
    fn is_argument_of(&self, at: usize, functions: &[&str]) -> bool {
        let function = (0..at).rfind(|&before| self.token(before) != "(");
        function.is_some_and(|function| function + 1 < at && self.is_one_of(function, functions))
    }

    fn is_metric_name(&self, at: usize) -> bool {
        let word = ANY_REFERENCE.replace_all(self.token(at), "");
        let is_word = word.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_' || c == ':');
        let is_variable = word.is_empty() && matches!(self.token(at + 1).chars().next(), Some('{' | '['));
        (is_word || is_variable)
            && !self.is_one_of(at, &LABEL_LISTS)
            && !self.is_one_of(at, &OTHER_KEYWORDS)
            && !self.is_one_of(at + 1, &["(", "by", "without"])
            && !at.checked_sub(1).is_some_and(|before| self.is_one_of(before, &["offset", "@"]))
    }

    /// Each aggregation by one of these operators, the outer before the inner.
    pub fn aggregations(&self, operators: &[&str]) -> Vec<Aggregation<'a>> {
        let aggregation = |at: usize| {
            let grouping = |at| self.label_list(at, &["by", "without"]).map(|close| (at, close));
            let leading = grouping(at + 1);
            let open =
                Some(leading.map_or(at, |(_, close)| close) + 1).filter(|&at| self.token(at) == "(")?;
            let close = self.closing(open).filter(|&close| close > open + 1)?;
            let trailing = grouping(close + 1).filter(|_| leading.is_none());
            Some(Aggregation {
                range: self.span(at, trailing.map_or(close, |(_, close)| close)),
                argument: self.span(open + 1, close - 1),
                by: match leading.or(trailing) {
                    Some((keyword, close)) => {
                        self.is_one_of(keyword, &["by"]).then(|| self.labels(keyword, close))
                    }
                    None => Some(Vec::new()),
                },
            })
        };
        (0..self.tokens.len()).filter(|&at| self.is_one_of(at, operators)).filter_map(aggregation).collect()
    }

    /// Adds the label to each `without` and `ignoring` that lacks it.
    pub fn also_ignore(&self, label: &str) -> Vec<Edit> {
        let edit = |at: usize| {
            let close = self.label_list(at, &["without", "ignoring"])?;
            let separator = if matches!(self.token(close - 1), "(" | ",") { "" } else { ", " };
            let end = self.span(at, close - 1).end;
            (!self.labels(at, close).contains(&label))
                .then(|| Edit::new(end..end, format!("{separator}{label}")))
        };
        (0..self.tokens.len()).filter_map(edit).collect()
    }

    pub fn has_range(&self) -> bool {
        self.tokens.iter().any(|token| is_range(token.text))
    }

    /// Whether `@` is followed by a number, and not by `start()`, `end()` or a variable.
    pub fn has_fixed_time(&self) -> bool {
        (0..self.tokens.len()).any(|at| self.token(at) == "@" && self.token(at + 1).parse::<f64>().is_ok())
    }

    /// How far before the time of evaluation the query reads, as far as it spells its durations out.
    pub(super) fn lookback(&self) -> Duration {
        let longest = |durations: &mut dyn Iterator<Item = &str>| {
            durations.filter_map(|text| parse_duration(text.trim()).ok()).max().unwrap_or_default()
        };
        let all = || 0..self.tokens.len();
        let ranges =
            || all().map(|at| self.token(at)).filter(|it| is_range(it)).map(|it| &it[1..it.len() - 1]);
        longest(&mut ranges())
            .saturating_add(longest(&mut ranges().filter_map(|range| Some(range.split_once(':')?.0))))
            .saturating_add(longest(
                &mut all().filter(|&at| self.is_one_of(at, &["offset"])).map(|at| self.token(at + 1)),
            ))
    }
}
