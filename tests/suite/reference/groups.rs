//! Which inputs make each output series, and the merges that need nothing from earlier rounds.

use std::collections::{BTreeMap, BTreeSet};

use promprune::rules::Merge;

use super::coverage::{Coverage, Event};
use super::expected::Expected;
use super::input::Input;
use super::retention::Moment;
use super::route::Contribution;
use super::series::{Series, canonical, without_le};

#[derive(Debug)]
pub struct Group<'a> {
    pub members: Vec<Contribution<'a>>,
    /// `None` for one series that is served as it is.
    pub merge: Option<Merge>,
    /// False for a bucket that some member lacks.
    pub is_served: bool,
}

/// The series that a contribution goes to when it is merged.
pub fn merged_series(contribution: &Contribution) -> Series {
    let (name, mut labels) = contribution.output.clone();
    if contribution.is_counter() && !contribution.is_renamed {
        let has_its_own = !["", "true"].contains(&labels.get("rollup"));
        labels.set(if has_its_own { "promprune_rollup" } else { "rollup" }, "true");
    }
    canonical((name, labels))
}

/// The merged counters that relabelling has made, and when each last had a member.
pub type Collisions = BTreeMap<Series, Moment>;

pub fn form<'a>(
    contributions: Vec<Contribution<'a>>,
    collisions: &mut Collisions,
    now: Moment,
    coverage: &mut Coverage,
) -> BTreeMap<Series, Group<'a>> {
    let winners = settle_conflicts(contributions, coverage);
    let of_aggregates: BTreeSet<Series> = winners
        .iter()
        .map(|claim| &claim[0])
        .filter(|member| member.is_aggregated)
        .map(|member| without_le(&merged_series(member)))
        .collect();

    let mut groups = BTreeMap::new();
    for contributions in winners {
        let first = contributions[0].clone();
        let merged_unit = without_le(&merged_series(&first));
        let mut by_bound: BTreeMap<Series, Vec<Contribution<'a>>> = BTreeMap::new();
        for contribution in contributions {
            by_bound.entry(canonical(contribution.output.clone())).or_default().push(contribution);
        }
        let most_members = by_bound.values().map(Vec::len).max().unwrap();
        let collided_lately = first.is_counter() && collisions.contains_key(&merged_unit);
        let collides = !first.is_aggregated && (most_members > 1 || collided_lately);
        let merges = first.is_aggregated || collides;
        coverage.count_if(collides, Event::SeriesCollided);
        let lost_its_quantile = first.output.1.get("quantile") != first.input.scraped.1.get("quantile");
        coverage.count_if(collides && first.merge.is_none() && lost_its_quantile, Event::QuantilesCollided);
        if collides && first.is_counter() {
            collisions.insert(merged_unit.clone(), now);
        }
        // Series that collide gain the rollup label, but never take over an aggregate's series with it.
        if collides && (first.merge.is_none() || of_aggregates.contains(&merged_unit)) {
            continue;
        }
        for (series, members) in by_bound {
            let series = if merges { merged_series(&members[0]) } else { series };
            let merge = if merges { members[0].merge.clone() } else { None };
            let is_served = members.len() == most_members;
            coverage.count_if(!is_served, Event::BucketLeftOut);
            coverage.count_if(!series.1.get("promprune_rollup").is_empty(), Event::OwnRollupLabelKept);
            groups.insert(series, Group { members, merge, is_served });
        }
    }
    groups
}

/// Of two rules that write one series, or one histogram's buckets, the earlier wins. Gives the contributions
/// to each such series or histogram.
fn settle_conflicts<'a>(
    contributions: Vec<Contribution<'a>>,
    coverage: &mut Coverage,
) -> Vec<Vec<Contribution<'a>>> {
    // All that is served as it is counts as one writer, so that it merges and does not conflict.
    let mut claims: BTreeMap<Series, BTreeMap<Option<usize>, Vec<Contribution<'a>>>> = BTreeMap::new();
    for member in contributions {
        let series =
            if member.is_aggregated { merged_series(&member) } else { canonical(member.output.clone()) };
        let writer = member.is_aggregated.then_some(member.rule);
        claims.entry(without_le(&series)).or_default().entry(writer).or_default().push(member);
    }
    let winner = |by_writer: BTreeMap<_, Vec<Contribution<'a>>>| {
        coverage.count_if(by_writer.len() > 1, Event::RulesConflicted);
        by_writer.into_values().min_by_key(|claim| claim.iter().map(|member| member.rule).min()).unwrap()
    };
    claims.into_values().map(winner).collect()
}

impl Group<'_> {
    /// The rule that writes it.
    pub fn rule(&self) -> usize {
        self.members.iter().map(|member| member.rule).min().unwrap()
    }

    /// Its value, with counters summed plainly.
    pub fn value(&self) -> Expected {
        let known: Vec<&Input> =
            self.members.iter().filter(|member| !member.is_skipped).map(|member| member.input).collect();
        let values = known.iter().map(|member| member.value);
        Expected::one_of([match &self.merge {
            Some(Merge::Count) => self.members.len() as f64,
            Some(Merge::Sum | Merge::Counter) if !known.is_empty() => values.sum(),
            Some(Merge::Min) if !known.is_empty() => values.fold(f64::INFINITY, f64::min),
            Some(Merge::Max) if !known.is_empty() => values.fold(f64::NEG_INFINITY, f64::max),
            Some(Merge::Mean { weight }) if !known.is_empty() => mean(&known, weight.as_deref()),
            _ => return Expected::one_of(self.members.iter().map(|member| member.input.value)),
        }])
    }
}

fn mean(members: &[&Input], weight: Option<&str>) -> f64 {
    let weigh = |member: &&Input| {
        let is_it =
            |((name, labels), _): &&(Series, f64)| Some(&**name) == weight && *labels == member.scraped.1;
        let &(_, weight) = member.scrape.samples.iter().find(is_it)?;
        (weight.is_finite() && weight > 0.0).then_some((member.value, weight))
    };
    let mut weighted: Vec<(f64, f64)> = members.iter().filter_map(weigh).collect();
    if weighted.is_empty() {
        weighted = members.iter().map(|member| (member.value, 1.0)).collect();
    }
    let total: f64 = weighted.iter().map(|(_, weight)| weight).sum();
    weighted.iter().map(|(value, weight)| value * weight).sum::<f64>() / total
}
