//! The merge that a series gets, and the name and type under which it is served. Knows no values.
//!
//! The engine and the query check both go by this file.

use super::plan::{Aggregate, Merge, MergePolicy, Plan};
use super::selector::Selector;
use crate::model::{Labels, MetricType, Part, Role};

/// The label that a merged counter gains if it keeps its name, so that it never continues a raw series.
pub const ROLLUP: (&str, &str) = ("rollup", "true");

/// Put before the rollup label's name where the series has a label of that name with another value.
const ROLLUP_PREFIX: &str = "promprune_";

/// The name under which a series with these labels gets the rollup label. Its own labels are never overwritten.
pub fn rollup_label(labels: &Labels) -> String {
    let mut name = ROLLUP.0.to_owned();
    while ![ROLLUP.1, ""].contains(&labels.get(&name)) {
        name.insert_str(0, ROLLUP_PREFIX);
    }
    name
}

/// The merge that a TYPE line implies, or the name where there is no such line. `None` if none is right.
pub fn merge_by_type(name: &str, role: Role, has_quantile: bool) -> Option<Merge> {
    match role.kind {
        _ if has_quantile => None,
        _ if role.part != Part::Whole => Some(Merge::Counter),
        MetricType::Counter => Some(Merge::Counter),
        _ if name.ends_with("_created") => None,
        MetricType::Untyped if name.ends_with("_total") => Some(Merge::Counter),
        _ => Some(Merge::Sum),
    }
}

/// The merge that the rule names, or else the first matching `metrics` entry. `None` leaves it to
/// [`merge_by_type`].
pub fn stated_merge<'a>(
    aggregate: Option<&'a Aggregate>,
    policy: Option<&'a MergePolicy>,
) -> Option<&'a Merge> {
    aggregate
        .and_then(|aggregate| aggregate.merge.as_ref())
        .or(policy.and_then(|policy| policy.merge.as_ref()))
}

impl Plan {
    /// The first `metrics` entry that matches a series.
    pub fn merge_policy(&self, name: &str, role: Role, labels: &Labels) -> Option<&MergePolicy> {
        let matches = |selector: &Selector| {
            (selector.matches_name(name) || selector.matches_name(role.family(name)))
                && selector.matches_labels(labels)
        };
        self.merge_policies.iter().find(|policy| policy.selectors.iter().any(matches))
    }

    /// The merge that a series gets from `aggregate`, or from any rule that states none.
    pub fn merge(
        &self,
        aggregate: Option<&Aggregate>,
        name: &str,
        role: Role,
        labels: &Labels,
    ) -> Option<Merge> {
        let by_type = || merge_by_type(name, role, !labels.get("quantile").is_empty());
        stated_merge(aggregate, self.merge_policy(name, role, labels)).cloned().or_else(by_type)
    }
}

/// How a series is served.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OutputName {
    pub name: String,
    pub role: Role,
    /// Once the series is merged, it has the rollup label.
    pub rolls_up: bool,
}

impl OutputName {
    /// `scraped` and `role` describe the input, and `relabelled` is its name after all relabelling.
    /// `aggregate` is `None` for a series that is served as it is.
    pub fn new(
        scraped: &str,
        role: Role,
        relabelled: &str,
        aggregate: Option<&Aggregate>,
        merge: Option<&Merge>,
    ) -> OutputName {
        let whole = |kind| Role { kind, part: Part::Whole };
        // A part of a histogram that is renamed out of its family is a counter of its own.
        let role = if relabelled.ends_with(role.part.suffix()) { role } else { whole(MetricType::Counter) };
        let rename = aggregate.and_then(|aggregate| aggregate.rename.as_ref());
        let name = match rename {
            Some(rename) => rename.apply(role.family(relabelled)) + role.part.suffix(),
            None => relabelled.to_owned(),
        };
        OutputName {
            rolls_up: merge == Some(&Merge::Counter) && (rename.is_none() || name == scraped),
            role: match merge {
                _ if aggregate.is_none() => role,
                Some(Merge::Counter | Merge::Sum) if role.part != Part::Whole => role,
                Some(Merge::Counter) => whole(MetricType::Counter),
                _ if role.kind == MetricType::Untyped => role,
                _ => whole(MetricType::Gauge),
            },
            name,
        }
    }
}
