//! Text to a tree. It reads characters, not tokens, since what a word is depends on where it stands.
//!
//! `cursor` reads words and symbols, and `literals` numbers and strings. `expression`, `selector` and `duration`
//! have the grammar, and `types` checks each node as it is made.

mod cursor;
mod duration;
mod expression;
mod literals;
mod selector;
#[cfg(test)]
mod tests;
mod types;

use bytesize::ByteSize;

use self::cursor::{Dialect, Parser};
use super::ast::{Expr, VectorSelector};
use super::regex::Patterns;
use crate::config::Mistake;

/// In bytes. It leaves room for a list of 50,000 long values.
pub const MAX_LENGTH: usize = 8 << 20;
/// How deep operators, calls and parentheses may nest. Whatever walks the tree may recurse this far.
pub const MAX_DEPTH: usize = 256;
/// For all regexes of a query together. Lists of values and plain wildcards take none of it.
const MAX_COMPILED_REGEX_BYTES: usize = 32 << 20;

/// ```
/// let query = promprune::promql::parse("sum by (topic) (rate(sent_total[5m * 2]))")?;
/// let selector = query.nodes().find_map(|node| node.as_selector()).unwrap();
/// assert_eq!((selector.exact_name(), selector.span.clone()), (Some("sent_total"), 21..31));
/// # Ok::<(), promprune::config::Mistake>(())
/// ```
pub fn parse(text: &str) -> Result<Expr, Mistake> {
    parse_query(text, Dialect::Query)
}

/// As [`parse`], with Grafana's variables as nodes.
///
/// A variable that is a whole operand is taken for a metric, unless only a number can stand there, something is
/// compared with it, or `is_number` says so of its name.
pub fn parse_with_variables(text: &str, is_number: &dyn Fn(&str) -> bool) -> Result<Expr, Mistake> {
    parse_query(text, Dialect::Dashboard { is_number })
}

fn parse_query(text: &str, dialect: Dialect) -> Result<Expr, Mistake> {
    if text.len() > MAX_LENGTH {
        return Err(Mistake::new(0, format!("the query is longer than {}", ByteSize(MAX_LENGTH as u64))));
    }
    Parser::new(text, dialect, &mut Patterns::with_limit(MAX_COMPILED_REGEX_BYTES)).whole_query()
}

/// A selector alone, as rules write it: its name may have `*` in it, and it may match everything.
pub fn parse_rule_selector(text: &str, patterns: &mut Patterns) -> Result<VectorSelector, Mistake> {
    Parser::new(text, Dialect::Rule, patterns).whole_selector()
}
