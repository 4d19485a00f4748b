//! What a query asks for, and why it may be refused.

use std::io;

use bytesize::ByteSize;
use indicatif::HumanCount;

use crate::history::scan::{NameFilter, ReadError};
use crate::history::time::TimeRange;
use crate::memory::MemoryLimit;
use crate::promql::{EvalError, Matcher, Operator};
use crate::rules::Selector;
use crate::text::printable;

/// The matcher that makes Prometheus send a query to history. No series has this label.
pub const HISTORY_MATCHER: &str = r#"history="true""#;

/// A regex of ten bytes can compile to megabytes.
const MAX_REGEXES: usize = 16;
const MAX_MATCHERS: usize = 256;

#[derive(Clone, Debug)]
pub struct Query {
    selector: Selector,
    pub range: TimeRange,
    /// Writes `le` and `quantile` as Prometheus 3 does when it scrapes, before they are matched.
    pub normalize_bounds: bool,
    /// One sample of each series is enough.
    pub labels_only: bool,
    pub max_series: Option<usize>,
}

impl Query {
    pub fn new(selector: &str, range: TimeRange) -> Result<Query, QueryError> {
        Query::check_regex_count(selector.matches("=~").count() + selector.matches("!~").count())?;
        let selector: Selector = selector.parse().map_err(|mistake: crate::config::Mistake| {
            let rest: String = selector.get(mistake.offset..).unwrap_or("").chars().take(30).collect();
            let place = if rest.is_empty() { "at its end".to_owned() } else { format!("at `{rest}`") };
            let message = format!("cannot read the selector {place}: {}", mistake.message);
            QueryError::Invalid(printable(&message).into_owned())
        })?;
        Query::check_matcher_count(selector.matchers().len() + selector.name_tests().1.len())?;
        Ok(Query::from_selector(selector, range))
    }

    /// For the matchers of a parsed selector.
    pub fn of_matchers(matchers: &[Matcher], range: TimeRange) -> Query {
        Query::from_selector(Selector::from_matchers(matchers.iter().cloned()), range)
    }

    pub(in crate::history) fn from_selector(selector: Selector, range: TimeRange) -> Query {
        Query { selector, range, normalize_bounds: false, labels_only: false, max_series: None }
    }

    /// To be called before any of them is compiled.
    pub(in crate::history) fn check_regex_count(count: usize) -> Result<(), QueryError> {
        if count > MAX_REGEXES {
            return Err(QueryError::Invalid(format!("a selector may have {MAX_REGEXES} regexes at most")));
        }
        Ok(())
    }

    pub(in crate::history) fn check_matcher_count(count: usize) -> Result<(), QueryError> {
        if count > MAX_MATCHERS {
            return Err(QueryError::Invalid(format!("a selector may have {MAX_MATCHERS} matchers at most")));
        }
        Ok(())
    }

    pub fn selector(&self) -> &Selector {
        &self.selector
    }

    /// Whether the selector's [`name_prefix`](Selector::name_prefix) is the only name that it can match.
    pub fn has_one_name(&self) -> bool {
        let is_literal =
            |matcher: &Matcher| !matcher.value().is_empty() && matcher.prefix() == matcher.value();
        self.selector.exact_name().is_some() || self.selector.name_tests().1.iter().any(is_literal)
    }

    /// `matches` must accept no name that the selector does not.
    pub(super) fn names<'a>(&'a self, matches: &'a dyn Fn(&str) -> bool) -> NameFilter<'a> {
        NameFilter { prefix: self.selector.name_prefix(), is_whole_name: self.has_one_name(), matches }
    }

    /// The matchers on every label but the name, without [`HISTORY_MATCHER`].
    pub fn label_matchers(&self) -> impl Iterator<Item = &Matcher> {
        let is_history_matcher = |matcher: &Matcher| {
            (matcher.label(), matcher.operator(), matcher.value()) == ("history", Operator::Equal, "true")
        };
        self.selector.matchers().iter().filter(move |matcher| !is_history_matcher(matcher))
    }
}

/// Prometheus shows the user nothing but this message, so each says what to do.
#[derive(Debug, thiserror::Error)]
pub enum QueryError {
    #[error("{0}")]
    Invalid(String),
    #[error(
        "the query is too large: it selects about {} samples, and the limit for one query is {} (a quarter of \
         memory_limit, and 1 GiB at most). Select fewer series or a shorter time",
        HumanCount(*samples), ByteSize(*limit)
    )]
    TooLarge { samples: u64, limit: u64 },
    /// Where the number of samples is not known.
    #[error("the query needs more memory than one query may take. Select fewer series or a shorter time")]
    PastAllowance,
    #[error("the query selects more than {} series. Add a matcher to select fewer", HumanCount(*.0 as u64))]
    TooManySeries(usize),
    #[error("there is no room for the query under {0}. Try again, or select fewer series or a shorter time")]
    NoMemory(String),
    #[error("{0}. Select other metrics or another time, or see what was recorded with `promprune history`")]
    Incomplete(String),
    #[error("history has no rounds from {} to {}, so {function}() would cover only a part of its window. Use a shorter window", gap.start, gap.end)]
    WindowTooLong { function: String, gap: TimeRange },
    #[error("history has no rounds from {} to {}", .0.start, .0.end)]
    NoRounds(TimeRange),
    #[error("{0}")]
    Evaluation(#[from] EvalError),
    #[error("{0}. Try again, or ask another replica")]
    NotCopied(String),
    #[error("cannot read history: {0}")]
    Io(#[from] io::Error),
    #[error("the query was stopped before it ended")]
    Stopped,
}

impl QueryError {
    pub fn no_memory(limit: &MemoryLimit) -> QueryError {
        QueryError::NoMemory(limit.to_string())
    }
}

impl From<ReadError> for QueryError {
    fn from(error: ReadError) -> QueryError {
        match error {
            ReadError::Io(error) => QueryError::Io(error),
            ReadError::Damaged(_) | ReadError::Gone(_) => QueryError::Io(io::Error::other(error)),
            ReadError::TooLarge => QueryError::PastAllowance,
            ReadError::NoMemory(limit) => QueryError::NoMemory(limit),
            ReadError::NotCopied(cause) => QueryError::NotCopied(cause),
            ReadError::Stopped => QueryError::Stopped,
        }
    }
}
