//! The merges that a metric may get, when its series or its TYPE are not known.

use super::paths::Subject;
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
    subject: &Subject<'_>,
    scraped: Option<&Metric>,
    has_quantile: bool,
) -> Vec<(Skips, Alternatives)> {
    let with_policy = |policy: Option<&MergePolicy>| {
        let alternatives = match stated_merge(aggregate, policy) {
            Some(merge) => vec![(Some(merge.clone()), None)],
            None => by_type(subject, scraped, has_quantile),
        };
        (Skips::of(policy.map_or(&[], |policy| &policy.ignore)), alternatives)
    };
    policies(&plan.merge_policies, subject).into_iter().map(with_policy).collect()
}

fn by_type(subject: &Subject<'_>, scraped: Option<&Metric>, has_quantile: bool) -> Alternatives {
    use MetricType::{Counter, Gauge, Histogram, Summary};
    let name = subject.name;
    let kinds: &[MetricType] = match scraped {
        Some(metric) => &[metric.kind],
        None if name.ends_with("_total") => &[Counter, Gauge],
        None if name.ends_with("_bucket") => &[Histogram, Gauge],
        None if name.ends_with("_created") => &[Gauge],
        None if subject.family != name => &[Gauge, Summary],
        None => &[Gauge, Counter, Summary],
    };
    // Only these names are sure enough of their TYPE to go unremarked.
    let is_expected =
        |kind| scraped.is_some() || (kind == kinds[0] && (subject.family == name || kind != Gauge));
    let alternative = |&kind: &MetricType| {
        let role = Role::of(name, kind);
        let is_quantile = has_quantile || (scraped.is_none() && kind == Summary && role.family(name) == name);
        let assumption = format!("the TYPE of {} is {}", role.family(name), kind.as_str());
        (merge_by_type(name, role, is_quantile), (!is_expected(kind)).then_some(assumption))
    };
    kinds.iter().map(alternative).collect()
}

/// The `metrics` entries that may be the first to match a series. `None` stands for no entry.
fn policies<'a>(all: &'a [MergePolicy], subject: &Subject<'_>) -> Vec<Option<&'a MergePolicy>> {
    let mut possible = Vec::new();
    for policy in all {
        let (mut may, mut must) = (false, false);
        for selector in &policy.selectors {
            let (by_name, by_family) =
                (selector.matches_name(subject.name), selector.matches_name(subject.family));
            may |= by_name || by_family;
            must |= selector.matchers().is_empty() && (by_name || (by_family && subject.family_is_sure));
        }
        possible.extend(may.then_some(Some(policy)));
        if must {
            return possible;
        }
    }
    possible.push(None);
    possible
}
