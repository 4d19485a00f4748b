//! The series that one selector of a query can find.

use std::fmt;

use super::matcher_facts::MatcherFacts;
use crate::model::NAME_LABEL;
use crate::promql::ast::{MatcherKind, Span, VectorSelector};
use crate::promql::regex::Patterns;
use crate::promql::{Matcher, Operator, variables};

#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// The metric's name, when the selector gives exactly one.
    pub name: Option<String>,
    name_matchers: Vec<Matcher>,
    /// Those on the other labels, whose values are known.
    pub matchers: Vec<Matcher>,
    /// The labels that are matched with a variable, and so with any value.
    pub variable_labels: Vec<String>,
    /// A variable gives a whole matcher or a label's name, so any label may have a matcher.
    pub may_match_any_label: bool,
    /// Where the selector stands in the text that was parsed. `None` if it was never written.
    pub span: Option<Span>,
}

impl Selection {
    pub fn of(selector: &VectorSelector) -> Result<Selection, String> {
        let mut selection = Selection { span: Some(selector.span.clone()), ..Selection::default() };
        match &selector.name {
            Some(name) if name.has_variable => selection.add_variable_name(Operator::Equal, &name.value)?,
            Some(name) => selection.add(Matcher::equal(NAME_LABEL, &name.value)),
            None => {}
        }
        for node in &selector.matchers {
            match &node.kind {
                MatcherKind::Fixed(matcher) => selection.add(matcher.clone()),
                MatcherKind::VariableValue { label, operator, value } if label == NAME_LABEL => {
                    selection.add_variable_name(*operator, value)?;
                }
                MatcherKind::VariableValue { label, .. } => selection.variable_labels.push(label.clone()),
                MatcherKind::Variable => selection.may_match_any_label = true,
            }
        }
        Ok(selection)
    }

    pub fn add(&mut self, matcher: Matcher) {
        let matches_everything = matcher.operator() == Operator::Matches && matcher.value() == ".*";
        if matcher.label() == NAME_LABEL {
            self.name = self.name.take().or(matcher.only_value().map(str::to_owned));
            self.name_matchers.push(matcher);
        } else if !matches_everything {
            self.matchers.push(matcher);
        }
    }

    /// A variable in a name may stand for anything, so the matcher is widened to all that it can match.
    pub fn add_variable_name(&mut self, operator: Operator, value: &str) -> Result<(), String> {
        let pattern = match operator {
            Operator::Equal => {
                let mut pattern = String::new();
                let mut done = 0;
                for reference in variables::references(value) {
                    pattern += &(regex::escape(&value[done..reference.start]) + ".*");
                    done = reference.end;
                }
                pattern + &regex::escape(&value[done..])
            }
            Operator::Matches => variables::replace(value, |_| "(?:.*)"),
            Operator::NotEqual | Operator::NotMatches => return Ok(()),
        };
        let matcher = Matcher::new(NAME_LABEL.into(), Operator::Matches, pattern, &mut Patterns::default());
        self.add(matcher.map_err(|mistake| format!("invalid regex for a name: {}", mistake.message))?);
        Ok(())
    }

    /// The same matchers, on another metric.
    pub fn renamed(&self, name: &str) -> Selection {
        let mut renamed = Selection { name: None, name_matchers: Vec::new(), ..self.clone() };
        renamed.add(Matcher::equal(NAME_LABEL, name));
        renamed
    }

    pub fn matches_name(&self, name: &str) -> bool {
        self.name_matchers.iter().all(|matcher| matcher.matches(name))
    }

    pub fn has_name_matcher(&self) -> bool {
        !self.name_matchers.is_empty()
    }

    /// Every name that it matches starts with this.
    pub fn name_prefix(&self) -> &str {
        self.name_matchers.iter().map(Matcher::prefix).max_by_key(|prefix| prefix.len()).unwrap_or_default()
    }

    /// All the names that it matches, if it lists them.
    pub fn listed_names(&self) -> Option<Vec<&str>> {
        let listed = self.name_matchers.iter().find_map(Matcher::listed_values)?;
        Some(listed.iter().map(String::as_str).filter(|name| self.matches_name(name)).collect())
    }

    /// Whether the label may decide that a series is selected, by more than being there.
    pub fn looks_at(&self, label: &str) -> bool {
        self.may_match_any_label
            || self.has_variable_for(label)
            || self.matchers_of(label).any(|matcher| !matcher.is_about_presence())
    }

    pub fn has_variable_for(&self, label: &str) -> bool {
        self.variable_labels.iter().any(|own| own == label)
    }

    pub fn matchers_of<'a>(&'a self, label: &'a str) -> impl Iterator<Item = &'a Matcher> {
        self.matchers.iter().filter(move |matcher| matcher.label() == label)
    }
}

/// The metric's name, or the matchers on it.
impl fmt::Display for Selection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let matchers: Vec<_> = self.name_matchers.iter().map(Matcher::to_string).collect();
        match &self.name {
            Some(name) => f.write_str(name),
            None if matchers.is_empty() => f.write_str("every metric"),
            None => write!(f, "{{{}}}", matchers.join(", ")),
        }
    }
}
