//! The series that one selector of a query can find.

use std::fmt;

use promql_parser::label::{self, MatchOp};
use promql_parser::util::escape_string;

use super::prepare::{ANY_LABEL, ANY_NAME};
use super::variables::ANY_REFERENCE;
use crate::model::{BOUND_LABELS, NAME_LABEL, normalized_bound, parse_bound, plain_bound};
use crate::rules::{Matcher, Selector};

/// A matcher on this label carries a selector's number through the parser, which keeps no positions.
pub(super) const NUMBER_LABEL: &str = "__selector_number__";

#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// The metric's name, when the selector gives exactly one.
    pub name: Option<String>,
    name_tests: Vec<Test>,
    pub tests: Vec<Test>,
    /// A variable gives a whole matcher or a label's name, so any label may be tested.
    pub tests_any_label: bool,
    /// Which of the selectors in the query's text it is, if they were numbered.
    pub number: Option<usize>,
}

/// One label matcher.
#[derive(Clone, Debug, PartialEq)]
pub struct Test {
    pub label: String,
    operator: &'static str,
    value: String,
    /// `None` when a variable is in the value.
    matcher: Option<Matcher>,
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
            selection.add_name_test("=", &name.replace(ANY_NAME, "${any}"))?;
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
                NAME_LABEL => selection.add_name_test(operator, value)?,
                NUMBER_LABEL => selection.number = value.parse().ok(),
                ANY_LABEL => selection.tests_any_label = true,
                label => selection.tests.push(Test::new(label, operator, value)?),
            }
        }
        // This holds for every series, with the label or without.
        selection.tests.retain(|test| (test.operator, test.value.as_str()) != ("=~", ".*"));
        Ok(selection)
    }

    /// A variable in a name may stand for anything, so the test is widened to all that it can match.
    pub(super) fn add_name_test(&mut self, operator: &'static str, value: &str) -> Result<(), String> {
        let test = match (operator, ANY_REFERENCE.find(value)) {
            (_, None) => Test::new(NAME_LABEL, operator, value)?,
            ("=", Some(_)) => {
                let fixed: Vec<_> = ANY_REFERENCE.split(value).map(regex::escape).collect();
                Test::new(NAME_LABEL, "=~", &fixed.join(".*"))?
            }
            ("=~", Some(_)) => Test::new(NAME_LABEL, "=~", &ANY_REFERENCE.replace_all(value, "(?:.*)"))?,
            (_, Some(_)) => return Ok(()),
        };
        self.name = self.name.take().or(test.only_value().map(str::to_owned));
        self.name_tests.push(test);
        Ok(())
    }

    pub fn matches_name(&self, name: &str) -> bool {
        self.name_tests.iter().all(|test| test.accepts(name) != Some(false))
    }

    pub fn tests_name(&self) -> bool {
        !self.name_tests.is_empty()
    }

    /// Every name that it matches starts with this.
    pub fn name_prefix(&self) -> &str {
        let prefixes = self.name_tests.iter().filter_map(|test| test.matcher.as_ref()).map(Matcher::prefix);
        prefixes.max_by_key(|prefix| prefix.len()).unwrap_or_default()
    }

    /// All the names that it matches, if it lists them.
    pub fn listed_names(&self) -> Option<Vec<&str>> {
        let plain = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || "_:".contains(c));
        let listed = self.name_tests.iter().find_map(|test| match test.operator {
            "=" => Some(vec![test.value.as_str()]),
            "=~" => {
                Some(test.value.split('|').collect()).filter(|names: &Vec<_>| names.iter().all(|n| plain(n)))
            }
            _ => None,
        })?;
        Some(listed.into_iter().filter(|name| self.matches_name(name)).collect())
    }

    /// Whether the label may decide that a series is selected, by more than being there.
    pub fn looks_at(&self, label: &str) -> bool {
        self.tests_any_label || self.tests_of(label).any(|test| !test.is_about_presence())
    }

    pub fn tests_of<'a>(&'a self, label: &'a str) -> impl Iterator<Item = &'a Test> {
        self.tests.iter().filter(move |test| test.label == label)
    }
}

/// The metric's name, or the tests on it.
impl fmt::Display for Selection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let tests: Vec<_> = self.name_tests.iter().map(Test::to_string).collect();
        match &self.name {
            Some(name) => f.write_str(name),
            None if tests.is_empty() => f.write_str("every metric"),
            None => write!(f, "{{{}}}", tests.join(", ")),
        }
    }
}

impl Test {
    pub fn new(label: &str, operator: &'static str, value: &str) -> Result<Test, String> {
        let mut test = Test { label: label.into(), operator, value: value.into(), matcher: None };
        if !ANY_REFERENCE.is_match(value) {
            // The rules' selectors have Prometheus's regexes.
            let selector = format!("m{{l{operator}\"{}\"}}", escape_string(value)).parse::<Selector>();
            let selector = selector.map_err(|problem| format!("{test}: {problem}"))?;
            test.matcher = selector.matchers().first().cloned();
        }
        Ok(test)
    }

    /// A selector, as rules and queries write one.
    pub fn selector(name: &str, tests: &[&Test]) -> String {
        let mut matchers: Vec<String> = tests.iter().map(ToString::to_string).collect();
        let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "_:".contains(c));
        if !is_plain {
            matchers.insert(0, serde_json::Value::from(name).to_string());
        }
        let name = if is_plain { name } else { "" };
        if matchers.is_empty() { name.to_owned() } else { format!("{name}{{{}}}", matchers.join(", ")) }
    }

    /// Whether a series with this value is selected; `None` if that depends on a variable.
    pub fn accepts(&self, value: &str) -> Option<bool> {
        self.matcher.as_ref().map(|matcher| matcher.matches(value))
    }

    /// Whether the test can turn out as `holds` for a series with this value. Prometheus 3 respells
    /// bounds and quantiles as it stores them (`1` as `1.0`), so each spelling counts.
    pub fn may_give(&self, value: &str, holds: bool) -> bool {
        let gives = |spelling: &str| self.accepts(spelling) != Some(!holds);
        let number = BOUND_LABELS.contains(&self.label.as_str()).then(|| parse_bound(value)).flatten();
        gives(value) || number.is_some_and(|it| gives(&normalized_bound(it)) || gives(&plain_bound(it)))
    }

    /// The one value that it accepts.
    pub fn only_value(&self) -> Option<&str> {
        (self.operator == "=" && self.matcher.is_some()).then_some(&self.value)
    }

    /// Whether its value has a variable in it.
    pub fn has_variable(&self) -> bool {
        self.matcher.is_none()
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

impl From<&Matcher> for Test {
    fn from(matcher: &Matcher) -> Test {
        Test {
            label: matcher.label().into(),
            operator: matcher.operator().symbol(),
            value: matcher.value().into(),
            matcher: Some(matcher.clone()),
        }
    }
}

impl fmt::Display for Test {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Every escape that JSON writes is one of PromQL's too.
        let quoted = |text: &str| serde_json::Value::from(text).to_string();
        let is_plain = self.label.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        let label = if is_plain { self.label.clone() } else { quoted(&self.label) };
        write!(f, "{label}{}{}", self.operator, quoted(&self.value))
    }
}
