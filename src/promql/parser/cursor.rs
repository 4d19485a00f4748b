//! How far a text has been read, and its words and symbols. Knows no grammar.

use super::MAX_DEPTH;
use crate::config::Mistake;
use crate::promql::ast::{Span, Text};
use crate::promql::regex::Patterns;
use crate::promql::spelling::in_metric_name;
use crate::promql::variables::reference_length;

/// A node takes far more memory than its text, so the length of a query is not bound enough.
const MAX_TOKENS: usize = 100_000;

pub type Parsed<T> = Result<T, Mistake>;

#[derive(Clone, Copy)]
pub enum Dialect<'a> {
    Query,
    Dashboard { is_number: &'a dyn Fn(&str) -> bool },
    Rule,
}

/// Each method that reads something also skips the white space and the comments after it.
pub struct Parser<'a> {
    pub text: &'a str,
    /// The end of `text` that has not been read.
    pub rest: &'a str,
    pub dialect: Dialect<'a>,
    pub patterns: &'a mut Patterns,
    /// Where the last thing that was read ends.
    end: usize,
    tokens: usize,
    nesting: usize,
}

impl<'a> Parser<'a> {
    pub fn new(text: &'a str, dialect: Dialect<'a>, patterns: &'a mut Patterns) -> Parser<'a> {
        let mut parser = Parser { text, rest: text, dialect, patterns, end: 0, tokens: 0, nesting: 0 };
        parser.advance(0);
        parser
    }

    pub fn offset(&self) -> usize {
        self.text.len() - self.rest.len()
    }

    /// From `start` to the end of what was read last.
    pub fn span_from(&self, start: usize) -> Span {
        start..self.end.max(start)
    }

    pub fn has_variables(&self) -> bool {
        matches!(self.dialect, Dialect::Dashboard { .. })
    }

    pub fn advance(&mut self, bytes: usize) {
        self.end = self.offset() + bytes;
        self.tokens += 1;
        self.rest = self.rest[bytes..].trim_start();
        while self.rest.starts_with('#') {
            self.rest = self.rest.trim_start_matches(|c| c != '\n' && c != '\r').trim_start();
        }
    }

    pub fn eat(&mut self, symbol: &str) -> bool {
        let is_next = self.rest.starts_with(symbol);
        if is_next {
            self.advance(symbol.len());
        }
        is_next
    }

    pub fn expect(&mut self, symbol: &str) -> Parsed<()> {
        if self.eat(symbol) { Ok(()) } else { Err(self.unexpected(&format!("\"{symbol}\""))) }
    }

    /// Keywords may be in any case.
    pub fn is_at_keyword(&self, keyword: &str) -> bool {
        self.rest.split_at_checked(keyword.len()).is_some_and(|(word, after)| {
            word.eq_ignore_ascii_case(keyword) && !after.starts_with(in_metric_name)
        })
    }

    pub fn eat_keyword(&mut self, keyword: &str) -> bool {
        let is_next = self.is_at_keyword(keyword);
        if is_next {
            self.advance(keyword.len());
        }
        is_next
    }

    /// The next characters that belong to a word, with any variables among them. It may be empty.
    pub fn peek_word(&self, belongs: impl Fn(char) -> bool) -> Text {
        let mut after = self.rest.trim_start_matches(&belongs);
        let mut has_variable = false;
        while self.has_variables()
            && let Some(length) = reference_length(after)
        {
            has_variable = true;
            after = after[length..].trim_start_matches(&belongs);
        }
        let span = self.offset()..self.text.len() - after.len();
        Text { value: self.text[span.clone()].to_owned(), span, has_variable }
    }

    pub fn word(&mut self, belongs: impl Fn(char) -> bool) -> Text {
        let word = self.peek_word(belongs);
        self.advance(word.span.len());
        word
    }

    pub fn mistake(&self, message: impl Into<String>) -> Mistake {
        Mistake::new(self.offset(), message)
    }

    pub fn unexpected(&self, expected: &str) -> Mistake {
        let word = self.peek_word(in_metric_name).value;
        let found = match self.rest.chars().next() {
            None => "end of input".to_owned(),
            Some(c) if word.is_empty() => format!("\"{c}\""),
            Some(_) => format!("\"{word:.60}\""),
        };
        self.mistake(format!("unexpected {found}: expected {expected}"))
    }

    /// Every loop of the grammar calls this.
    pub fn check_size(&self) -> Parsed<()> {
        if self.tokens > MAX_TOKENS {
            return Err(self.mistake(format!("there are more than {MAX_TOKENS} names, values and symbols")));
        }
        Ok(())
    }

    /// Every recursion of the grammar goes through this.
    pub fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        self.check_size()?;
        if self.nesting == MAX_DEPTH {
            return Err(too_deep(self.offset()));
        }
        self.nesting += 1;
        let outcome = read(self);
        self.nesting -= 1;
        outcome
    }
}

pub fn too_deep(offset: usize) -> Mistake {
    Mistake::new(offset, format!("operators, calls and parentheses nest more than {MAX_DEPTH} deep"))
}
