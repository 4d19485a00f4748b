//! A test of one label, for queries, rules and remote read alike.

use std::fmt;
use std::sync::Arc;

use super::regex::{Pattern, Patterns};
use super::spelling::{label_name, quote};
use crate::config::Mistake;
use crate::model::{BOUND_LABELS, normalized_bound, parse_bound, plain_bound};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operator {
    Equal,
    NotEqual,
    Matches,
    NotMatches,
}

impl Operator {
    pub fn symbol(self) -> &'static str {
        match self {
            Operator::Equal => "=",
            Operator::NotEqual => "!=",
            Operator::Matches => "=~",
            Operator::NotMatches => "!~",
        }
    }
}

/// A test of one label. A series without the label has the value `""`.
#[derive(Clone, Debug)]
pub struct Matcher {
    label: String,
    operator: Operator,
    value: String,
    /// Made from `value`, for the two regex operators.
    pattern: Option<Arc<Pattern>>,
}

impl Matcher {
    pub fn new(
        label: String,
        operator: Operator,
        value: String,
        patterns: &mut Patterns,
    ) -> Result<Self, Mistake> {
        let is_regex = matches!(operator, Operator::Matches | Operator::NotMatches);
        let pattern = is_regex.then(|| patterns.get(&value)).transpose()?;
        Ok(Matcher { label, operator, value, pattern })
    }

    /// `label="value"`.
    pub fn equal(label: &str, value: &str) -> Matcher {
        Matcher { label: label.to_owned(), operator: Operator::Equal, value: value.to_owned(), pattern: None }
    }

    /// Matches the same values once `prefix`, which holds no regex syntax, is put before them.
    pub(crate) fn prefixed(&self, prefix: &str, patterns: &mut Patterns) -> Result<Matcher, Mistake> {
        let value = match self.pattern {
            Some(_) => format!("{prefix}(?:{})", self.value),
            None => format!("{prefix}{}", self.value),
        };
        Matcher::new(self.label.clone(), self.operator, value, patterns)
    }

    /// Matches exactly these values of the label, or all others.
    pub fn one_of(
        label: &str,
        operator: Operator,
        values: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Matcher {
        let values = Vec::from_iter(values.into_iter().map(|value| regex::escape(value.as_ref())));
        Matcher::new(label.to_owned(), operator, values.join("|"), &mut Patterns::default())
            .expect("a list needs no compiling")
    }

    pub fn label(&self) -> &str {
        &self.label
    }

    pub fn operator(&self) -> Operator {
        self.operator
    }

    /// The text or the regex, as written but unescaped.
    pub fn value(&self) -> &str {
        &self.value
    }

    pub fn matches(&self, value: &str) -> bool {
        self.finds(value) == self.is_positive()
    }

    /// As [`matches`](Self::matches), but `le` and `quantile` match however their number is written.
    pub fn matches_label(&self, value: &str) -> bool {
        let Some(number) = self.is_on_bound().then(|| parse_bound(value)).flatten() else {
            return self.matches(value);
        };
        let found = match &self.pattern {
            Some(_) => {
                [value, &normalized_bound(number), &plain_bound(number)].iter().any(|text| self.finds(text))
            }
            None => parse_bound(&self.value) == Some(number),
        };
        found == self.is_positive()
    }

    fn finds(&self, value: &str) -> bool {
        match &self.pattern {
            Some(pattern) => pattern.matches(value),
            // An empty `String` points nowhere, and on some processors `memcmp` is then many times slower.
            None if self.value.is_empty() => value.is_empty(),
            None => self.value == value,
        }
    }

    fn is_on_bound(&self) -> bool {
        BOUND_LABELS.contains(&self.label.as_str())
    }

    /// All the values that match, in order, if it lists them as `="a"` and `=~"a|b"` do.
    pub fn listed_values(&self) -> Option<&[String]> {
        match &self.pattern {
            _ if !self.is_positive() => None,
            Some(pattern) => pattern.literals(),
            None => Some(std::slice::from_ref(&self.value)),
        }
    }

    /// What every matching value starts with.
    pub fn prefix(&self) -> &str {
        if self.is_positive() && !self.is_on_bound() {
            self.pattern.as_ref().map_or(&self.value, |pattern| pattern.prefix())
        } else {
            ""
        }
    }

    /// Whether it is `=` or `=~`.
    pub fn is_positive(&self) -> bool {
        matches!(self.operator, Operator::Equal | Operator::Matches)
    }

    fn written(&self) -> (&str, Operator, &str) {
        (&self.label, self.operator, &self.value)
    }
}

impl PartialEq for Matcher {
    fn eq(&self, other: &Matcher) -> bool {
        self.written() == other.written()
    }
}

impl Eq for Matcher {}

impl std::hash::Hash for Matcher {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.written().hash(state);
    }
}

impl fmt::Display for Matcher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}{}", label_name(&self.label), self.operator.symbol(), quote(&self.value))
    }
}
