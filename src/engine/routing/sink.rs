//! What a lane comes to for one name and TYPE: the output's name and kind, and the merge.

use std::sync::Arc;

use super::route::Lane;
use super::router::Router;
use crate::engine::Counters;
use crate::exposition::legacy_name;
use crate::model::{MetricType, Part, Role};
use crate::rules::{Comparison, Merge};

/// Who decided a merge.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MergeOrigin {
    /// The aggregate's own `merge`.
    Rule,
    /// The entry of [`Plan::meanings`](crate::rules::Plan::meanings) with this index.
    MergePolicy(usize),
    /// The TYPE line, or the name where there is none.
    Type,
}

pub struct Sink {
    pub name: Arc<str>,
    /// Of the output series, while it is served as itself or once it is aggregated.
    pub role: Role,
    /// `None` if the series cannot be merged.
    pub merge: Option<Merge>,
    pub origin: MergeOrigin,
    pub ignore: Box<[Comparison]>,
    /// Merged series gain the rollup label.
    pub rolls_up: bool,
    /// What is merged is each member's increase, so members need baselines.
    pub takes_increases: bool,
    pub lane: Lane,
}

impl Sink {
    /// `meaning` is the first one that the scraped name matches whatever its labels.
    pub fn new(router: &Router, lane: &Lane, scraped: &Arc<str>, role: Role, meaning: Option<u32>) -> Sink {
        let aggregate = lane.aggregate.and_then(|rule| router.rule(rule).action.aggregate());
        let meaning = lane.meaning.into_iter().chain(meaning).min().map(|number| number as usize);
        let entry = meaning.map(|number| &router.plan.merge_policies[number]);
        let (merge, origin) =
            match (aggregate.and_then(|it| it.merge.clone()), entry.and_then(|it| it.merge.clone())) {
                (Some(merge), _) => (Some(merge), MergeOrigin::Rule),
                (None, Some(merge)) => {
                    (Some(merge), meaning.map_or(MergeOrigin::Type, MergeOrigin::MergePolicy))
                }
                (None, None) => (merge_by_type(scraped, role, lane.has_quantile), MergeOrigin::Type),
            };
        let is_counter = merge == Some(Merge::Counter);

        let reached = lane.renamed.as_deref().unwrap_or(scraped);
        // A part of a histogram that is renamed out of its family is a counter of its own.
        let role = if reached.ends_with(role.part.suffix()) { role } else { whole(MetricType::Counter) };
        let name = match aggregate.and_then(|it| it.rename.as_ref()) {
            Some(rename) => rename.apply(role.family(reached)) + role.part.suffix(),
            None => reached.to_owned(),
        };
        let rolls_up = is_counter && (aggregate.is_none_or(|it| it.rename.is_none()) || name == **scraped);
        let name = legacy_name(&name, true);
        let role = match &merge {
            _ if aggregate.is_none() => role,
            Some(Merge::Counter | Merge::Sum) if role.part != Part::Whole => role,
            Some(Merge::Counter) => whole(MetricType::Counter),
            _ if role.kind == MetricType::Untyped => role,
            _ => whole(MetricType::Gauge),
        };
        let may_merge = aggregate.is_some() || lane.ranks || router.relabels;
        Sink {
            name: if name == **scraped { scraped.clone() } else { name.into() },
            role,
            merge,
            origin,
            ignore: entry.map_or_else(Box::default, |it| it.ignore.as_slice().into()),
            rolls_up,
            takes_increases: is_counter && may_merge && router.options.counters == Counters::Increases,
            lane: lane.clone(),
        }
    }

    /// Whether the value stands for "unknown".
    #[inline]
    pub fn skips(&self, value: f64) -> bool {
        value.is_nan() || self.ignore.iter().any(|ignored| ignored.holds(value))
    }
}

fn whole(kind: MetricType) -> Role {
    Role { kind, part: Part::Whole }
}

fn merge_by_type(name: &str, role: Role, has_quantile: bool) -> Option<Merge> {
    match role.kind {
        _ if has_quantile => None,
        _ if role.part != Part::Whole => Some(Merge::Counter),
        MetricType::Counter => Some(Merge::Counter),
        _ if name.ends_with("_created") => None,
        MetricType::Untyped if name.ends_with("_total") => Some(Merge::Counter),
        _ => Some(Merge::Sum),
    }
}
