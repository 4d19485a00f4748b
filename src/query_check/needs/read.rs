//! One selector of a query, with what the query needs of its series.

use super::matcher_facts::MatcherFacts;
use super::need::{Combine, Need};
use super::selection::Selection;
use crate::model::NAME_LABEL;
use crate::promql::Matcher;

/// The matcher that sends a selector to a job's history.
pub const HISTORY: (&str, &str) = ("history", "true");

/// One selector of a query.
#[derive(Clone, Debug)]
pub struct Read {
    pub selection: Selection,
    pub need: Need,
    /// Set to K in `topk(K, sum by (LABEL) (SELECTOR))`, where only the greatest groups reach the answer.
    pub greatest: Option<usize>,
    /// It is the argument of `absent` or `absent_over_time`, whose answer takes labels from its matchers.
    pub is_under_absent: bool,
}

impl Read {
    pub fn new(selection: Selection, need: Need) -> Read {
        Read { selection, need, greatest: None, is_under_absent: false }
    }

    /// Whether the query names the label, in a matcher or a grouping.
    pub fn names(&self, label: &str) -> bool {
        self.named_labels().any(|named| named == label)
    }

    /// Prometheus renames a scraped `x` to `exported_x` when the target has an `x` too, so
    /// `exported_x` names both.
    pub fn named_labels(&self) -> impl Iterator<Item = &str> {
        let matched = self.selection.matchers.iter().map(Matcher::label);
        let matched_with_variable = self.selection.variable_labels.iter().map(String::as_str);
        let named = self.need.labels.named().chain(matched).chain(matched_with_variable);
        named.flat_map(|label| [Some(label), label.strip_prefix("exported_")]).flatten()
    }

    /// Whether the label's value must stay what it is, even if all of the same series are selected.
    pub fn depends_on(&self, label: &str) -> bool {
        self.need.labels.contains(label)
            || self.selection.may_match_any_label
            || self.selection.has_variable_for(label)
            || self.names(&format!("exported_{label}"))
    }

    /// Whether it has the matcher that sends it to history.
    pub fn asks_for_history(&self) -> bool {
        self.selection.matchers_of(HISTORY.0).any(|matcher| matcher.only_value() == Some(HISTORY.1))
    }

    /// The same read, of this metric alone.
    pub fn of_one_metric(&self, name: &str) -> Read {
        let mut read = self.clone();
        read.selection.add(Matcher::equal(NAME_LABEL, name));
        read
    }

    /// Whether it asks only which values some labels have, among series of many names.
    pub fn lists_values(&self) -> bool {
        self.selection.listed_names().is_none()
            && !self.selection.may_match_any_label
            && self.need.combine == Combine::Exists
            && !self.need.labels.is_open()
            && !self.need.labels.contains(NAME_LABEL)
    }

    /// The labels whose values decide the answer of a read that [lists values](Self::lists_values).
    pub fn listed_labels(&self) -> Vec<&str> {
        self.named_labels().filter(|label| self.depends_on(label)).collect()
    }

    /// Whether it asks only which values some target labels have, among series of any name.
    pub fn lists_targets(&self, may_be_scraped: impl Fn(&str) -> bool) -> bool {
        let of_target =
            |label| matches!(label, "job" | "instance") || (label != NAME_LABEL && !may_be_scraped(label));
        !self.selection.has_name_matcher() && self.lists_values() && self.named_labels().all(of_target)
    }
}
