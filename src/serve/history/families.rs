//! Groups selected series by family, and says for each what the rules of its time did with it.

use std::collections::BTreeMap;

use super::chart::Chart;
use super::past_rules::{Caveat, JobRules, PastRules};
use super::past_targets::PastTargets;
use super::served::{MAX_EXPLAINED, Served};
use crate::engine::{Engine, Explanation, Options, Router, Time};
use crate::history::export::time_span;
use crate::history::{HISTORY_MATCHER, Metric, Query, QueryError, Reader, Resolution, Series, TimeRange};
use crate::model::Role;
use crate::promql::{Matcher, selector_text};
use crate::rules::{Merge, Plan};
use crate::text::printable;

/// A browser gets slow with more.
pub const MAX_FAMILIES: usize = 300;

#[derive(Default)]
pub struct Families {
    pub series: usize,
    /// Those in which a value changes come first.
    pub charted: Vec<Family>,
    /// Families whose every value is 0.
    pub zero: Vec<Family>,
    pub left_out: usize,
    pub caveat: Option<Caveat>,
    /// The part of the series' time in which the rules that are shown were in force.
    pub explained_range: Option<TimeRange>,
}

pub struct Family {
    pub name: String,
    /// One for each name: a histogram has three.
    pub charts: Vec<Chart>,
    pub served: Served,
}

impl Families {
    /// `all` are the series of `query`. The reader evaluates the rates of counters.
    pub fn new(
        all: &[Series],
        query: &Query,
        rules: &JobRules,
        reader: &mut Reader,
        resolution: Resolution,
    ) -> Result<Families, QueryError> {
        let mut families = Families { series: all.len(), ..Families::default() };
        let Some(span) = time_span(all) else { return Ok(families) };
        let PastRules { job, time, caveat } = rules.at_end_of(TimeRange { start: span.0, end: span.1 });
        let start = if let Some(Caveat::HoldsSince(since)) = caveat { since } else { span.0 };
        families.explained_range = Some(TimeRange { start, end: span.1 });
        families.caveat = caveat;
        let targets = PastTargets::read(reader, query.range, &job)?;
        let mut by_family = BTreeMap::<&str, Vec<&[Series]>>::new();
        for same_name in all.chunk_by(|a, b| a.metric.name == b.metric.name) {
            by_family
                .entry(role(&same_name[0]).family(&same_name[0].metric.name))
                .or_default()
                .push(same_name);
        }
        let router =
            Engine::new(job.plan.clone(), Options::default()).router(Time { wall: time, ..Time::now() });
        let mut by_family = Vec::from_iter(by_family);
        by_family.sort_by_cached_key(|(_, names)| names.iter().copied().flatten().all(is_constant));
        for (name, names) in by_family {
            let is_zero =
                names.iter().copied().flatten().flat_map(Series::values).all(|(_, value)| value == 0.0);
            let list = if is_zero { &mut families.zero } else { &mut families.charted };
            if list.len() == MAX_FAMILIES {
                families.left_out += 1;
                continue;
            }
            let chart = |series: &&[Series]| {
                let name = &*series[0].metric.name;
                let matchers = query.label_matchers().map(Matcher::to_string);
                let selector = selector_text(name, [HISTORY_MATCHER.to_owned()].into_iter().chain(matchers));
                if !is_counter(&series[0], &job.plan) {
                    return Ok(Chart::new(name, series, span, selector));
                }
                let rate = resolution.rate_of(&selector);
                let mut rates = if is_zero { Vec::new() } else { reader.graph(&rate, resolution.steps)? };
                rates
                    .iter_mut()
                    .for_each(|rate| rate.samples.retain(|sample| (span.0..=span.1).contains(&sample.time)));
                Ok(Chart { is_rate: true, ..Chart::new(name, &rates, span, rate) })
            };
            let charts = names.iter().map(chart).collect::<Result<_, QueryError>>()?;
            let explained = names.iter().flat_map(|series| series.iter().take(MAX_EXPLAINED));
            let mut served = Served::default();
            if name == "up" {
                served = Served::of_up(explained.map(|series| targets.split(series.labels()).0.labels));
            } else {
                let explanations = explained.flat_map(|series| explain(&router, &targets, series));
                explanations.for_each(|explanation| served.add(explanation, &job.plan, &job.folds));
            }
            list.push(Family { name: printable(name).into_owned(), charts, served });
        }
        Ok(families)
    }
}

fn is_constant(series: &Series) -> bool {
    let mut values = series.values().map(|(_, value)| value.to_bits());
    values.next().is_none_or(|first| values.all(|value| value == first))
}

fn role(series: &Series) -> Role {
    Role::of(&series.metric.name, series.metric.metric_type)
}

/// For the series' least value and its greatest, since a rule with `where` may have taken only some.
fn explain(router: &Router, targets: &PastTargets, series: &Series) -> impl Iterator<Item = Explanation> {
    let (target, labels) = targets.split(series.labels());
    let mut extremes =
        Vec::from([f64::min, f64::max].map(|pick| series.values().map(|(_, value)| value).reduce(pick)));
    extremes.dedup();
    let Metric { name, metric_type } = &series.metric;
    extremes
        .into_iter()
        .filter_map(move |value| router.explain_for(&target, name, *metric_type, &labels, value).ok())
}

/// Goes by the merge that the series would get, since Pulsar declares its counters as gauges.
fn is_counter(series: &Series, plan: &Plan) -> bool {
    plan.merge(None, &series.metric.name, role(series), &series.labels()) == Some(Merge::Counter)
}
