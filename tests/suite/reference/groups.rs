//! Which inputs make each output series, and the merges that need no history.

use std::collections::{BTreeMap, BTreeSet};

use promprune::rules::Merge;

use super::counters::Moment;
use super::walk::Feed;
use super::{Expected, Input, Series, canonical};

#[derive(Debug)]
pub struct Group<'a> {
    pub feeds: Vec<Feed<'a>>,
    /// `None` for one series that is served as it is.
    pub merge: Option<Merge>,
    /// False for a bound that some member lacks.
    pub shared: bool,
}

impl Group<'_> {
    pub fn is_bucket(&self) -> bool {
        self.feeds[0].input.suffix == "_bucket"
    }
}

/// The series that a feed writes when it is merged.
pub fn merged_series(feed: &Feed<'_>) -> Series {
    let mut series = feed.output.clone();
    if feed.counts() && !feed.renamed {
        series.1.set("rollup", "true");
    }
    canonical(series)
}

/// `collided` holds the merged counters that came of a collision, and when each last had a member.
pub fn form<'a>(
    feeds: Vec<Feed<'a>>,
    collided: &mut BTreeMap<Series, Moment>,
    now: Moment,
) -> BTreeMap<Series, Group<'a>> {
    // Everything that is served unaggregated counts as one writer, so that it merges and does not conflict.
    let mut claims: BTreeMap<Series, BTreeMap<Option<usize>, Vec<Feed<'a>>>> = BTreeMap::new();
    for feed in feeds {
        let (name, mut labels) = if feed.aggregated { merged_series(&feed) } else { feed.output.clone() };
        labels.remove("le");
        let writer = feed.aggregated.then_some(feed.rule);
        claims.entry((name, labels)).or_default().entry(writer).or_default().push(feed);
    }

    // Of two rules that write one series, or one histogram's buckets, the earlier wins.
    let first_rule = |feeds: &Vec<Feed<'a>>| feeds.iter().map(|it| it.rule).min();
    let winners: Vec<_> =
        claims.into_values().map(|it| it.into_values().min_by_key(first_rule).unwrap()).collect();
    let of_aggregates: BTreeSet<Series> =
        winners.iter().flatten().filter(|it| it.aggregated).map(merged_series).collect();

    let mut groups = BTreeMap::new();
    for feeds in winners {
        let aggregated = feeds[0].aggregated;
        let mut lines: BTreeMap<Series, Vec<Feed<'a>>> = BTreeMap::new();
        for feed in feeds {
            lines.entry(canonical(feed.output.clone())).or_default().push(feed);
        }
        let members = lines.values().map(Vec::len).max().unwrap();
        let remembered = |feed: &Feed<'_>| feed.counts() && collided.contains_key(&merged_series(feed));
        let merges = aggregated || members > 1 || lines.values().flatten().any(remembered);
        // A collision gains the rollup label only if no aggregate has that series, or one of those buckets.
        let is_taken =
            merges && !aggregated && lines.values().any(|it| of_aggregates.contains(&merged_series(&it[0])));
        for (series, feeds) in lines.into_iter().filter(|(_, feeds)| !merges || feeds[0].merge.is_some()) {
            let series = if merges { merged_series(&feeds[0]) } else { series };
            let merge = feeds[0].merge.clone().filter(|_| merges);
            if !aggregated && merge == Some(Merge::Counter) {
                collided.insert(series.clone(), now);
            }
            if aggregated || !(is_taken || groups.contains_key(&series)) {
                groups.insert(series, Group { merge, shared: feeds.len() == members, feeds });
            }
        }
    }
    groups
}

pub fn value(group: &Group<'_>, inputs: &[Input]) -> Expected {
    let all = || group.feeds.iter().map(|feed| feed.input.value);

    let members: Vec<&Input> =
        group.feeds.iter().filter(|feed| !feed.skipped).map(|feed| feed.input).collect();
    let values = members.iter().map(|member| member.value);
    let value = match &group.merge {
        None => return Expected::OneOf(all().collect()),
        Some(Merge::Count) => group.feeds.len() as f64,

        Some(_) if members.is_empty() => return Expected::OneOf(all().collect()),
        Some(Merge::Sum | Merge::Counter) => values.sum(),
        Some(Merge::Min) => values.fold(f64::INFINITY, f64::min),
        Some(Merge::Max) => values.fold(f64::NEG_INFINITY, f64::max),
        Some(Merge::Mean { weight }) => mean(&members, weight.as_deref(), inputs),
    };
    Expected::OneOf(vec![value])
}

fn mean(members: &[&Input], weight: Option<&str>, inputs: &[Input]) -> f64 {
    let weigh = |member: &&Input| {
        let found = inputs.iter().find(|input| {
            Some(&*input.series.0) == weight
                && input.target == member.target
                && input.series.1 == member.series.1
        });
        found.filter(|weight| weight.value > 0.0).map(|weight| (member.value, weight.value))
    };
    let mut weighted: Vec<(f64, f64)> = members.iter().filter_map(weigh).collect();
    if weighted.is_empty() {
        weighted = members.iter().map(|member| (member.value, 1.0)).collect();
    }
    let total: f64 = weighted.iter().map(|(_, weight)| weight).sum();
    weighted.iter().map(|(value, weight)| value * weight).sum::<f64>() / total
}
