//! The series that one selector of a query can find.

use std::fmt;

use promql_parser::label::{self, MatchOp};
use promql_parser::util::escape_string;

use super::prepare::{ANY_LABEL, ANY_NAME};
use super::variables::ANY_REFERENCE;
use crate::model::{BOUND_LABELS, NAME_LABEL, normalized_bound, parse_bound, plain_bound};
use crate::promql::Matcher;
use crate::rules::Selector;

/// A matcher on this label carries a selector's number through the parser, which keeps no positions.
pub(super) const NUMBER_LABEL: &str = "__selector_number__";

#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// The metric's name, when the selector gives exactly one.
    pub name: Option<String>,
    name_matchers: Vec<QueryMatcher>,
    pub matchers: Vec<QueryMatcher>,
    /// A variable gives a whole matcher or a label's name, so any label may have a matcher.
    pub may_match_any_label: bool,
    /// Which of the selectors in the query's text it is, if they were numbered.
    pub number: Option<usize>,
}

/// A label matcher of a query. Unlike that of a rule, it may have a variable in its value.
#[derive(Clone, Debug, PartialEq)]
pub struct QueryMatcher {
    pub label: String,
    operator: &'static str,
    value: String,
    /// `None` when a variable is in the value.
    compiled: Option<Matcher>,
}

impl Selection {
    /// `values` are those that the matchers' own values are indices of.
    pub(super) fn new(
        name: Option<&str>,
        matchers: &[label::Matcher],
        values: &[String],
    ) -> Result<Selection, String> {
        let mut selection = Selection::default();
        if let Some(name) = name {
            selection.add_name_matcher("=", &name.replace(ANY_NAME, "${any}"))?;
        }
        for matcher in matchers {
            let lifted = matcher.value.parse().ok().and_then(|at: usize| values.get(at));
            let value = lifted.unwrap_or(&matcher.value);
            let operator = match matcher.op {
                MatchOp::Equal => "=",
                MatchOp::NotEqual => "!=",
                MatchOp::Re(_) => "=~",
                MatchOp::NotRe(_) => "!~",
            };
            match matcher.name.as_str() {
                NAME_LABEL => selection.add_name_matcher(operator, value)?,
                NUMBER_LABEL => selection.number = value.parse().ok(),
                ANY_LABEL => selection.may_match_any_label = true,
                label => selection.matchers.push(QueryMatcher::new(label, operator, value)?),
            }
        }
        // This holds for every series, with the label or without.
        selection.matchers.retain(|matcher| (matcher.operator, matcher.value.as_str()) != ("=~", ".*"));
        Ok(selection)
    }

    /// A variable in a name may stand for anything, so the matcher is widened to all that it can match.
    pub(super) fn add_name_matcher(&mut self, operator: &'static str, value: &str) -> Result<(), String> {
        let matcher = match (operator, ANY_REFERENCE.find(value)) {
            (_, None) => QueryMatcher::new(NAME_LABEL, operator, value)?,
            ("=", Some(_)) => {
                let fixed: Vec<_> = ANY_REFERENCE.split(value).map(regex::escape).collect();
                QueryMatcher::new(NAME_LABEL, "=~", &fixed.join(".*"))?
            }
            ("=~", Some(_)) => {
                QueryMatcher::new(NAME_LABEL, "=~", &ANY_REFERENCE.replace_all(value, "(?:.*)"))?
            }
            (_, Some(_)) => return Ok(()),
        };
        self.name = self.name.take().or(matcher.only_value().map(str::to_owned));
        self.name_matchers.push(matcher);
        Ok(())
    }

    pub fn matches_name(&self, name: &str) -> bool {
        self.name_matchers.iter().all(|matcher| matcher.accepts(name) != Some(false))
    }

    pub fn has_name_matcher(&self) -> bool {
        !self.name_matchers.is_empty()
    }

    /// Every name that it matches starts with this.
    pub fn name_prefix(&self) -> &str {
        let prefixes =
            self.name_matchers.iter().filter_map(|matcher| matcher.compiled.as_ref()).map(Matcher::prefix);
        prefixes.max_by_key(|prefix| prefix.len()).unwrap_or_default()
    }

    /// All the names that it matches, if it lists them.
    pub fn listed_names(&self) -> Option<Vec<&str>> {
        let listed = self.name_matchers.iter().find_map(QueryMatcher::listed_values)?;
        Some(listed.into_iter().filter(|name| self.matches_name(name)).collect())
    }

    /// Whether the label may decide that a series is selected, by more than being there.
    pub fn looks_at(&self, label: &str) -> bool {
        self.may_match_any_label || self.matchers_of(label).any(|matcher| !matcher.is_about_presence())
    }

    pub fn matchers_of<'a>(&'a self, label: &'a str) -> impl Iterator<Item = &'a QueryMatcher> {
        self.matchers.iter().filter(move |matcher| matcher.label == label)
    }
}

/// The metric's name, or the matchers on it.
impl fmt::Display for Selection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let matchers: Vec<_> = self.name_matchers.iter().map(QueryMatcher::to_string).collect();
        match &self.name {
            Some(name) => f.write_str(name),
            None if matchers.is_empty() => f.write_str("every metric"),
            None => write!(f, "{{{}}}", matchers.join(", ")),
        }
    }
}

impl QueryMatcher {
    pub fn new(label: &str, operator: &'static str, value: &str) -> Result<QueryMatcher, String> {
        let mut matcher = QueryMatcher { label: label.into(), operator, value: value.into(), compiled: None };
        if !ANY_REFERENCE.is_match(value) {
            // The rules' selectors have Prometheus's regexes.
            let selector = format!("m{{l{operator}\"{}\"}}", escape_string(value)).parse::<Selector>();
            let selector = selector.map_err(|problem| format!("{matcher}: {problem}"))?;
            matcher.compiled = selector.matchers().first().cloned();
        }
        Ok(matcher)
    }

    /// A selector, as rules and queries write one.
    pub fn selector(name: &str, matchers: &[&QueryMatcher]) -> String {
        let mut parts: Vec<String> = matchers.iter().map(ToString::to_string).collect();
        let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "_:".contains(c));
        if !is_plain {
            parts.insert(0, serde_json::Value::from(name).to_string());
        }
        let name = if is_plain { name } else { "" };
        if parts.is_empty() { name.to_owned() } else { format!("{name}{{{}}}", parts.join(", ")) }
    }

    /// Whether a series with this value is selected; `None` if that depends on a variable.
    pub fn accepts(&self, value: &str) -> Option<bool> {
        self.compiled.as_ref().map(|matcher| matcher.matches(value))
    }

    /// Whether the matcher can turn out as `holds` for a series with this value. Prometheus 3 normalises
    /// bounds and quantiles as it stores them (`1` as `1.0`), so each form counts.
    pub fn may_give(&self, value: &str, holds: bool) -> bool {
        let gives = |form: &str| self.accepts(form) != Some(!holds);
        let number = BOUND_LABELS.contains(&self.label.as_str()).then(|| parse_bound(value)).flatten();
        gives(value) || number.is_some_and(|it| gives(&normalized_bound(it)) || gives(&plain_bound(it)))
    }

    /// The one value that it accepts.
    pub fn only_value(&self) -> Option<&str> {
        (self.operator == "=" && self.compiled.is_some()).then_some(&self.value)
    }

    /// All the values that it accepts, if it lists them, as `="a"` and `=~"a|b"` do.
    pub fn listed_values(&self) -> Option<Vec<&str>> {
        let is_list = || self.value.chars().all(|c| c.is_ascii_alphanumeric() || "_:-/|".contains(c));
        match self.operator {
            "=~" if is_list() => Some(self.value.split('|').collect()),
            _ => self.only_value().map(|value| vec![value]),
        }
    }

    /// The pattern, if it is `=~` and has no variable.
    pub fn regex(&self) -> Option<&str> {
        (self.operator == "=~" && self.compiled.is_some()).then_some(&self.value)
    }

    /// Whether its value has a variable in it.
    pub fn has_variable(&self) -> bool {
        self.compiled.is_none()
    }

    /// Whether it is `LABEL!="VALUE"`.
    pub fn excludes_only(&self, value: &str) -> bool {
        self.operator == "!=" && self.value == value
    }

    /// Whether it accepts this value and no other.
    pub fn is_exactly(&self, value: &str) -> bool {
        self.is_positive() && self.value == value
    }

    /// Whether it is `=` or `=~`.
    pub fn is_positive(&self) -> bool {
        self.operator.starts_with('=')
    }

    /// Whether it only asks if the label is there.
    pub fn is_about_presence(&self) -> bool {
        self.value.is_empty() || (self.operator.ends_with('~') && matches!(self.value.as_str(), ".+" | ".*"))
    }
}

impl From<&Matcher> for QueryMatcher {
    fn from(matcher: &Matcher) -> QueryMatcher {
        QueryMatcher {
            label: matcher.label().into(),
            operator: matcher.operator().symbol(),
            value: matcher.value().into(),
            compiled: Some(matcher.clone()),
        }
    }
}

impl fmt::Display for QueryMatcher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Every escape that JSON writes is one of PromQL's too.
        let quoted = |text: &str| serde_json::Value::from(text).to_string();
        let is_plain = self.label.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        let label = if is_plain { self.label.clone() } else { quoted(&self.label) };
        write!(f, "{label}{}{}", self.operator, quoted(&self.value))
    }
}
