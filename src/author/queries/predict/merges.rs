//! The merges that a metric may get, when its series or its TYPE are not known.

use super::paths::MetricFacts;
use crate::author::queries::effect::Skips;
use crate::author::queries::sample::Metric;
use crate::model::{MetricType, Role};
use crate::rules::{Aggregate, Merge, MergePolicy, Plan, merge_by_type, stated_merge};

/// Merges, the likeliest first, each with what it assumes. A merge of `None` drops the series.
pub(super) type Alternatives = Vec<(Option<Merge>, Option<String>)>;

/// For each `metrics` entry that may be the first to match: what it skips, and the merges that it leaves open.
pub(super) fn possible_merges(
    plan: &Plan,
    aggregate: Option<&Aggregate>,
    known: &MetricFacts<'_>,
    scraped: Option<&Metric>,
    has_quantile: bool,
) -> Vec<(Skips, Alternatives)> {
    let with_policy = |policy: Option<&MergePolicy>| {
        let alternatives = match stated_merge(aggregate, policy) {
            Some(merge) => vec![(Some(merge.clone()), None)],
            None => by_type(known, scraped, has_quantile),
        };
        (Skips::of(policy.map_or(&[], |policy| &policy.ignore)), alternatives)
    };
    policies(&plan.merge_policies, known).into_iter().map(with_policy).collect()
}

fn by_type(known: &MetricFacts<'_>, scraped: Option<&Metric>, has_quantile: bool) -> Alternatives {
    use MetricType::{Counter, Gauge, Histogram, Summary};
    let name = known.name;
    let types: &[MetricType] = match scraped {
        Some(metric) => &[metric.metric_type],
        None if name.ends_with("_total") => &[Counter, Gauge],
        None if name.ends_with("_bucket") => &[Histogram, Gauge],
        None if name.ends_with("_created") => &[Gauge],
        None if known.family != name => &[Gauge, Summary],
        None => &[Gauge, Counter, Summary],
    };
    // Only these names are sure enough of their TYPE to go unremarked.
    let is_expected = |metric_type| {
        scraped.is_some() || (metric_type == types[0] && (known.family == name || metric_type != Gauge))
    };
    let alternative = |&metric_type: &MetricType| {
        let role = Role::of(name, metric_type);
        let is_quantile =
            has_quantile || (scraped.is_none() && metric_type == Summary && role.family(name) == name);
        let assumption = format!("the TYPE of {} is {}", role.family(name), metric_type.as_str());
        (merge_by_type(name, role, is_quantile), (!is_expected(metric_type)).then_some(assumption))
    };
    types.iter().map(alternative).collect()
}

/// The `metrics` entries that may be the first to match a series. `None` stands for no entry.
fn policies<'a>(all: &'a [MergePolicy], known: &MetricFacts<'_>) -> Vec<Option<&'a MergePolicy>> {
    let mut possible = Vec::new();
    for policy in all {
        let (mut may, mut must) = (false, false);
        for selector in &policy.selectors {
            let (by_name, by_family) =
                (selector.matches_name(known.name), selector.matches_name(known.family));
            may |= by_name || by_family;
            must |= selector.matchers().is_empty() && (by_name || (by_family && known.family_is_sure));
        }
        possible.extend(may.then_some(Some(policy)));
        if must {
            return possible;
        }
    }
    possible.push(None);
    possible
}
