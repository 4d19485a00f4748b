//! The questions that the query check asks of a matcher, beyond whether it matches.

use crate::model::{BOUND_LABELS, normalized_bound, parse_bound, plain_bound};
use crate::promql::{Matcher, Operator};

pub trait MatcherFacts {
    /// Whether the matcher can turn out as `holds` for a series with this value. Prometheus 3 normalises
    /// bounds and quantiles as it stores them (`1` as `1.0`), so each form counts.
    fn may_give(&self, value: &str, holds: bool) -> bool;
    /// The value of `LABEL="VALUE"`.
    fn only_value(&self) -> Option<&str>;
    /// Whether it is `LABEL!="VALUE"`.
    fn excludes_only(&self, value: &str) -> bool;
    /// Whether it accepts this value and no other.
    fn is_exactly(&self, value: &str) -> bool;
    /// Whether it only asks if the label is there.
    fn is_about_presence(&self) -> bool;
}

impl MatcherFacts for Matcher {
    fn may_give(&self, value: &str, holds: bool) -> bool {
        let gives = |form: &str| self.matches(form) == holds;
        let gives_for_bound = |bound| gives(&normalized_bound(bound)) || gives(&plain_bound(bound));
        gives(value)
            || (BOUND_LABELS.contains(&self.label()) && parse_bound(value).is_some_and(gives_for_bound))
    }

    fn only_value(&self) -> Option<&str> {
        (self.operator() == Operator::Equal).then(|| self.value())
    }

    fn excludes_only(&self, value: &str) -> bool {
        self.operator() == Operator::NotEqual && self.value() == value
    }

    fn is_exactly(&self, value: &str) -> bool {
        self.is_positive() && self.value() == value
    }

    fn is_about_presence(&self) -> bool {
        let is_regex = matches!(self.operator(), Operator::Matches | Operator::NotMatches);
        self.value().is_empty() || (is_regex && matches!(self.value(), ".+" | ".*"))
    }
}
