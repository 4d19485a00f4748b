//! The total that a ranking explains: which recorded series it is made of, and how the rules merge them.

use std::collections::BTreeSet;

use super::evaluate::Resolution;
use super::listing::Listing;
use super::reader::Reader;
use super::request::{Query, QueryError};
use super::store_labels::StoreLabels;
use crate::history::time::TimeRange;
use crate::model::{Labels, NAME_LABEL, Role};
use crate::promql::{Matcher, label_name, selector_text};
use crate::rules::{Action, Comparison, Merge, Plan, ROLLUP, Rename, Rule};

/// A recorded metric, merged as the rules would merge it.
pub struct Total {
    /// As it was scraped.
    pub name: String,
    matchers: Vec<Matcher>,
    /// Earlier rules drop the series that any of these selects.
    dropped: Vec<Vec<Matcher>>,
    /// A value counts only if it passes all of these.
    conditions: Vec<Comparison>,
    /// `None` if no merge is right, as for quantiles.
    merge: Option<Merge>,
    /// The names of the metric's labels.
    pub labels: BTreeSet<String>,
}

/// The PromQL operator that gives a total.
#[derive(Clone, Copy, PartialEq)]
pub enum Aggregation {
    Sum,
    Count,
    Max,
    Min,
}

impl Aggregation {
    pub(super) fn operator(self) -> &'static str {
        match self {
            Aggregation::Sum => "sum",
            Aggregation::Count => "count",
            Aggregation::Max => "max",
            Aggregation::Min => "min",
        }
    }

    /// Joins the results of two groups.
    pub(super) fn join(self, one: f64, other: f64) -> f64 {
        match self {
            Aggregation::Sum | Aggregation::Count => one + other,
            Aggregation::Max => one.max(other),
            Aggregation::Min => one.min(other),
        }
    }
}

impl Total {
    /// `None` for a mean or a quantile, whose change cannot be split among its series.
    pub fn aggregation(&self) -> Option<Aggregation> {
        match self.merge.as_ref()? {
            Merge::Sum | Merge::Counter => Some(Aggregation::Sum),
            Merge::Count => Some(Aggregation::Count),
            Merge::Max => Some(Aggregation::Max),
            Merge::Min => Some(Aggregation::Min),
            Merge::Mean { .. } => None,
        }
    }

    /// PromQL for its series that have `label`. A counter gives its rate.
    pub(super) fn series_with(&self, label: &str, resolution: Resolution) -> String {
        let is_counter = self.merge == Some(Merge::Counter);
        let series = |matchers: Vec<String>| match selector_text(&self.name, matchers) {
            selector if is_counter => resolution.rate_of(&selector),
            selector => selector,
        };
        // A broker may print a total of its own under the same name. The series with the label take its place.
        let lacks_label = Matcher::equal(label, "");
        let mut matchers = Vec::from_iter(
            self.matchers.iter().filter(|matcher| **matcher != lacks_label).map(Matcher::to_string),
        );
        let has_label = format!("{}!=\"\"", label_name(label));
        if !matchers.contains(&has_label) {
            matchers.push(has_label);
        }
        let mut text = series(matchers);
        for condition in self.conditions.iter().filter(|_| !is_counter) {
            text += &format!(" {condition}");
        }
        for matchers in &self.dropped {
            text += &format!(" unless {}", series(matchers.iter().map(Matcher::to_string).collect()));
        }
        text
    }
}

impl Reader {
    /// `None` unless the selector names one metric that history has, or one that a rule's `as` makes of such a metric.
    pub fn total(&mut self, asked: &Query, plan: &Plan) -> Result<Option<Total>, QueryError> {
        if !asked.has_one_name() {
            return Ok(None);
        }
        let name = asked.selector().name_prefix();
        if let Some(total) = self.total_of(name, asked.label_matchers(), None, plan, asked.range)? {
            return Ok(Some(total));
        }
        let rules =
            Vec::from_iter(plan.rules.iter().filter(|rule| !rule.has_expired(asked.range.end.into())));
        for (position, rule) in rules.iter().enumerate() {
            let Some(rename) = rule.rename().map(Rename::as_str) else { continue };
            for selector in &rule.selectors {
                let input =
                    if rename == name { selector.exact_name() } else { Rename::input_of(rename, name) };
                let Some(input) = input.filter(|input| selector.matches_name(input)) else { continue };
                let own = asked.label_matchers().filter(|matcher| matcher.label() != ROLLUP.0);
                let matchers = own.chain(selector.matchers());
                if let Some(total) = self.total_of(input, matchers, Some(rule), plan, asked.range)? {
                    let dropped = self.dropped_by(&rules[..position], input, asked.range)?;
                    return Ok(Some(Total { dropped, ..total }));
                }
            }
        }
        Ok(None)
    }

    fn total_of<'a>(
        &mut self,
        name: &str,
        matchers: impl Iterator<Item = &'a Matcher>,
        rule: Option<&Rule>,
        plan: &Plan,
        range: TimeRange,
    ) -> Result<Option<Total>, QueryError> {
        let matchers = Vec::from_iter(matchers.cloned());
        // `topic=""` would hide the label by which the total can be ranked.
        let other_matchers =
            matchers.iter().filter(|matcher| **matcher != Matcher::equal(matcher.label(), ""));
        let query = query_of(name, other_matchers, range);
        let Some(metric) = self.metric(&query)? else { return Ok(None) };
        let mut labels = BTreeSet::new();
        let mut example = Labels::default();
        self.list(&query, Listing::LabelNames, &StoreLabels::default(), &mut |series| {
            example = Labels::from_iter(series.iter()).to_static();
            labels.extend(series.iter().map(|(label, _)| label.to_owned()));
            true
        })?;
        labels.remove(NAME_LABEL);
        let role = Role::of(name, metric.metric_type);
        let ignored = plan.merge_policy(name, role, &example).into_iter().flat_map(|policy| &policy.ignore);
        Ok(Some(Total {
            name: name.to_owned(),
            matchers,
            dropped: Vec::new(),
            conditions: ignored
                .map(Comparison::negated)
                .chain(rule.and_then(|rule| rule.condition))
                .collect(),
            merge: plan.merge(rule.and_then(|rule| rule.action.aggregate()), name, role, &example),
            labels,
        }))
    }

    /// The matchers with which these rules drop recorded series of this name.
    fn dropped_by(
        &mut self,
        rules: &[&Rule],
        name: &str,
        range: TimeRange,
    ) -> Result<Vec<Vec<Matcher>>, QueryError> {
        let always_drops = |rule: &&&Rule| {
            matches!(rule.action, Action::Drop) && !rule.continues && rule.condition.is_none()
        };
        let selectors = rules.iter().filter(always_drops).flat_map(|rule| &rule.selectors);
        let mut dropped = Vec::new();
        for selector in selectors.filter(|selector| selector.matches_name(name)) {
            let mut has_series = false;
            let query = query_of(name, selector.matchers().iter(), range);
            self.list(&query, Listing::Names, &StoreLabels::default(), &mut |_| {
                has_series = true;
                false
            })?;
            dropped.extend(has_series.then(|| selector.matchers().to_vec()));
        }
        Ok(dropped)
    }
}

fn query_of<'a>(name: &str, matchers: impl Iterator<Item = &'a Matcher>, range: TimeRange) -> Query {
    Query::of_matchers(&Vec::from_iter(matchers.cloned().chain([Matcher::equal(NAME_LABEL, name)])), range)
}
