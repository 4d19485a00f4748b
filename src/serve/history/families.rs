//! Groups selected series by family, and says for each what the rules of its time did with it.

use std::collections::BTreeMap;

use super::chart::Chart;
use super::past_rules::{Caveat, JobRules, PastRules};
use super::past_targets::PastTargets;
use crate::engine::{Engine, Explanation, Options, Router, Time, Verdict};
use crate::history::export::time_span;
use crate::history::{HISTORY_MATCHER, Metric, Query, QueryError, Reader, Series, TimeRange};
use crate::model::Role;
use crate::promql::{Matcher, selector_text};
use crate::query_check::TARGET_UP;
use crate::rules::{Action, Merge, Plan, Selector, merge_by_type, stated_merge};
use crate::text::printable;

/// A browser gets slow with more.
const MAX_FAMILIES: usize = 300;

/// How many series of a family are put to the rules, and how many of their outputs are shown.
const MAX_EXPLAINED: usize = 32;
const MAX_OUTPUTS: usize = 4;

pub struct Families {
    pub series: usize,
    /// Those in which a value changes come first.
    pub charted: Vec<Family>,
    /// Families whose every value is 0.
    pub zero: Vec<Family>,
    pub left_out: usize,
    pub caveat: Option<Caveat>,
}

pub struct Family {
    pub name: String,
    /// One for each name: a histogram has three.
    pub charts: Vec<Chart>,
    /// What was done, such as "Dropped by", and the rule that did it.
    pub rules: Vec<(&'static str, String)>,
    /// The series that Prometheus stores instead.
    pub outputs: Vec<String>,
    pub more_outputs: bool,
}

impl Families {
    /// `all` are the series of `query`. The reader evaluates the rates of counters.
    pub fn new(
        all: &[Series],
        query: &Query,
        rules: &JobRules,
        reader: &mut Reader,
    ) -> Result<Families, QueryError> {
        let mut families =
            Families { series: all.len(), charted: Vec::new(), zero: Vec::new(), left_out: 0, caveat: None };
        let (Some(span), Some(resolution)) = (time_span(all), reader.resolution(query.range)?) else {
            return Ok(families);
        };
        let PastRules { plan, shared_labels, time, caveat } =
            rules.at_end_of(TimeRange { start: span.0, end: span.1 });
        families.caveat = caveat;
        let targets = PastTargets::read(reader, query.range, &shared_labels)?;
        let mut by_family = BTreeMap::<&str, Vec<&[Series]>>::new();
        for same_name in all.chunk_by(|a, b| a.metric.name == b.metric.name) {
            by_family
                .entry(role(&same_name[0]).family(&same_name[0].metric.name))
                .or_default()
                .push(same_name);
        }
        let router = Engine::new(plan.clone(), Options::default()).router(Time { wall: time, ..Time::now() });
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
                if !is_counter(&series[0], &plan) {
                    return Ok(Chart::new(name, series, span, selector));
                }
                let rate = resolution.rate_of(&selector);
                let mut rates = if is_zero { Vec::new() } else { reader.graph(&rate, resolution.steps)? };
                rates
                    .iter_mut()
                    .for_each(|rate| rate.samples.retain(|sample| (span.0..=span.1).contains(&sample.time)));
                Ok(Chart { is_rate: true, ..Chart::new(name, &rates, span, rate) })
            };
            let mut family = Family {
                name: printable(name).into_owned(),
                charts: names.iter().map(chart).collect::<Result<_, QueryError>>()?,
                rules: Vec::new(),
                outputs: Vec::new(),
                more_outputs: false,
            };
            for series in names.iter().flat_map(|series| series.iter().take(MAX_EXPLAINED)) {
                if name == "up" {
                    family.add_output(&format!("{TARGET_UP}{}", series.label_text));
                } else {
                    explain(&router, &targets, series).for_each(|one| family.add_explanation(&one, &plan));
                }
            }
            list.push(family);
        }
        Ok(families)
    }
}

impl Family {
    fn add_explanation(&mut self, explanation: &Explanation, plan: &Plan) {
        for met in explanation.met.iter().filter(|met| met.verdict == Verdict::Applied) {
            let rule = &plan.rules[met.rule];
            let done = match rule.action {
                Action::Drop => "Dropped by",
                Action::Keep => "Kept by",
                Action::Aggregate(_) => "Merged by",
                Action::Relabel(_) if explanation.outputs.is_empty() => "Relabelled or dropped by",
                Action::Relabel(_) => "Relabelled by",
            };
            if self.rules.iter().all(|(_, name)| *name != rule.name) {
                self.rules.push((done, rule.name.clone()));
            }
        }
        for output in &explanation.outputs {
            let folded =
                output.folded.as_ref().map_or("", |_| ", or __other__ while it is not among the top");
            self.add_output(&format!("{}{}{folded}", output.name, output.labels));
        }
    }

    fn add_output(&mut self, series: &str) {
        let text = printable(series).into_owned();
        match self.outputs.contains(&text) {
            true => {}
            false if self.outputs.len() == MAX_OUTPUTS => self.more_outputs = true,
            false => self.outputs.push(text),
        }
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
    let name = &*series.metric.name;
    let labels = series.labels();
    let role = role(series);
    let matches = |selector: &Selector| {
        (selector.matches_name(name) || selector.matches_name(role.family(name)))
            && selector.matches_labels(&labels)
    };
    let policy = plan.merge_policies.iter().find(|policy| policy.selectors.iter().any(matches));
    let by_type = || merge_by_type(name, role, !labels.get("quantile").is_empty());
    stated_merge(None, policy).cloned().or_else(by_type) == Some(Merge::Counter)
}
