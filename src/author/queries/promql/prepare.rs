//! Rewrites a query into one of the same shape that `promql-parser` accepts.
//!
//! That parser knows neither Grafana's variables nor arithmetic in durations, and its regexes are
//! not Prometheus's. So durations become `5m`, and each matcher's value is lifted out and replaced
//! by its index in a list.

use promql_parser::util::unquote_string;

use super::syntax::{LABEL_LISTS, is_match_operator, is_range, tokens};
use super::variables::{self, ANY_REFERENCE};
use crate::author::queries::sources::{Variable, Variables};

/// Stands for a label whose name a variable gives.
pub(super) const ANY_LABEL: &str = "__any_label__";
/// Stands for the part of a metric's name that a variable gives.
pub(super) const ANY_NAME: &str = "__any_name__";

/// The parser and the walk recurse once for each operator and parenthesis.
const MAX_OPERATORS: usize = 200;

pub(super) struct Prepared {
    pub text: String,
    /// The unquoted values of the matchers.
    pub values: Vec<String>,
}

/// What to take a variable for when it is a whole operand and nothing tells which it is.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Operands {
    Metrics,
    Numbers,
}

pub(super) fn prepare(text: &str, variables: &Variables, operands: Operands) -> Result<Prepared, String> {
    let tokens: Vec<&str> = tokens(text).iter().map(|token| token.text).collect();
    let mut out: Vec<String> = Vec::new();
    let mut values = Vec::new();
    let mut operators = 0;
    let (mut in_matchers, mut in_labels) = (false, false);
    for (at, &token) in tokens.iter().enumerate() {
        let previous = at.checked_sub(1).map_or("", |before| tokens[before]);
        let next = tokens.get(at + 1).copied().unwrap_or_default();
        let follows = |words: &[&str]| words.iter().any(|word| word.eq_ignore_ascii_case(previous));
        match token {
            "{" => in_matchers = true,
            "}" => in_matchers = false,
            "(" => in_labels = follows(&LABEL_LISTS),
            ")" => in_labels = false,
            _ => {}
        }
        operators += usize::from(nests(token) && !(in_matchers && is_match_operator(token)));
        if operators > MAX_OPERATORS {
            return Err(format!("it has more than {MAX_OPERATORS} operators and parentheses"));
        }
        let is_value = in_matchers && is_match_operator(previous);
        let is_string = token.len() > 1 && token.starts_with(['"', '\'', '`']);
        let has_variable = ANY_REFERENCE.is_match(token);
        let is_time =
            has_variable || token.starts_with(|c: char| c.is_ascii_digit()) || token.parse::<f64>().is_ok();
        let modifier = tokens[..at].iter().rfind(|before| !matches!(**before, "+" | "-" | "("));
        let modifier = modifier.map(|word| word.to_lowercase()).unwrap_or_default();
        let mut lift = |value: String| {
            values.push(value);
            format!("\"{}\"", values.len() - 1)
        };
        out.push(match token {
            // An empty value stays, since the parser asks whether a selector can match nothing.
            _ if is_value && is_string && token.len() == 2 => token.into(),
            _ if is_value && has_variable && !is_string => lift(token.into()),
            _ if is_value && is_string => {
                lift(unquote_string(token).map_err(|_| format!("invalid escape in {token}"))?)
            }
            _ if has_variable && in_matchers && is_match_operator(next) => ANY_LABEL.into(),
            _ if has_variable && in_matchers => {
                let comma = if matches!(previous, "{" | ",") { "" } else { "," };
                let after = if matches!(next, "}" | ",") || ANY_REFERENCE.is_match(next) { "" } else { "," };
                format!("{comma}{ANY_LABEL}={}{after}", lift("$any".into()))
            }
            _ if has_variable && in_labels => ANY_LABEL.into(),
            _ if is_string => token.into(),
            _ if is_range(token) => {
                if ANY_REFERENCE.replace_all(token, "").contains(':') { "[5m:]" } else { "[5m]" }.into()
            }
            "holt_winters" if next == "(" => "double_exponential_smoothing".into(),
            // The parser panics on times that are out of range.
            _ if is_time && modifier == "offset" => "5m".into(),
            _ if is_time && modifier == "@" => "0".into(),
            _ if !has_variable => token.into(),
            _ if next == "(" => return Err(format!("the function {token} is not one of a list of options")),
            _ if next != "{" && !is_range(next) && is_number(token, previous, variables, operands) => {
                "pi()".into()
            }
            _ => ANY_REFERENCE.replace_all(token, ANY_NAME).into_owned(),
        });
    }
    Ok(Prepared { text: out.join(" "), values })
}

/// PromQL's keywords may be in any case.
fn nests(token: &str) -> bool {
    const OPERATORS: &str = "( + - * / % ^ < > <= >= == != or and unless atan2";
    OPERATORS.split(' ').any(|operator| operator.eq_ignore_ascii_case(token))
}

/// Whether a word with a variable in it is a number. `pi()` then stands for it: a scalar whose
/// value the walk does not look at.
fn is_number(word: &str, previous: &str, variables: &Variables, operands: Operands) -> bool {
    if !ANY_REFERENCE.replace_all(word, "").chars().all(|c| c.is_ascii_digit() || c == '.') {
        return false;
    }
    let name = ANY_REFERENCE.find(word).map_or("", |reference| variables::name(reference.as_str()));
    operands == Operands::Numbers
        || name.starts_with("__")
        || word.starts_with(|c: char| c.is_ascii_digit() || c == '.')
        || matches!(variables.get(name), Some(Variable::Number))
        || matches!(previous, "<" | ">" | "<=" | ">=" | "==" | "!=" | "bool")
}
