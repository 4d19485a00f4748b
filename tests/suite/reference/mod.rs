//! What the engine must serve, worked out the slow and obvious way from `docs/rules.md`.
//!
//! It shares the plan with the engine and nothing else: it reads no text, caches nothing and forgets nothing.
//! Where the manual allows more than one answer, it expects any of them and carries on from the one served.

mod counters;
mod groups;
mod top;
mod walk;

use std::collections::{BTreeMap, BTreeSet};
use std::time::SystemTime;

use promprune::model::{Labels, MetricType};
use promprune::rules::{Action, Plan, Rule, Top};

use counters::{History, Moment};
use top::Named;

/// A name and its labels.
pub type Series = (String, Labels<'static>);

/// One target's answer, with its target labels already added.
#[derive(Clone, Debug, Default)]
pub struct Scrape {
    pub types: BTreeMap<String, MetricType>,
    pub samples: Vec<(Series, f64)>,
}

/// One sample, and what its scrape says about it.
#[derive(Clone, Debug)]
struct Input {
    target: usize,
    series: Series,
    value: f64,
    kind: MetricType,
    /// `_bucket`, `_sum` or `_count` for those series of a histogram or a summary, and otherwise empty.
    suffix: &'static str,
}

impl Input {
    /// What the lines of one histogram or summary have in common. Any other series stands alone.
    fn member(&self) -> (usize, Series) {
        (self.target, unit(&self.series, self.suffix))
    }
}

fn unit((name, labels): &Series, suffix: &str) -> Series {
    let mut labels = labels.clone();
    if suffix == "_bucket" {
        labels.remove("le");
    }
    (name.strip_suffix(suffix).unwrap_or(name).to_owned(), labels)
}

/// The series with its `le` in one spelling, since bounds are compared as numbers.
pub fn canonical((name, mut labels): Series) -> Series {
    if let Ok(bound) = labels.get("le").parse::<f64>() {
        labels.set("le", bound.to_string());
    }
    (name, labels)
}

#[derive(Clone, Debug)]
enum Expected {
    OneOf(Vec<f64>),
    Between(f64, f64),
}

impl Expected {
    fn allows(&self, value: f64) -> bool {
        let near = |other: f64| {
            value == other
                || value.is_nan() && other.is_nan()
                || (value - other).abs() <= 1e-9 * value.abs().min(1e9)
        };
        match *self {
            Expected::OneOf(ref values) => values.iter().copied().any(near),
            Expected::Between(low, high) => near(low) || near(high) || (low..=high).contains(&value),
        }
    }
}

/// One scrape of every target, and what the engine made of it.
pub struct Round<'a> {
    pub plan: &'a Plan,
    pub time: SystemTime,
    /// `None` for a scrape that failed.
    pub scrapes: &'a [Option<Scrape>],
    pub served: &'a BTreeMap<Series, f64>,
    /// The values that the engine selected for a `top`.
    pub named: &'a dyn Fn(&Top) -> BTreeSet<String>,
}

pub struct Model {
    /// `None` for the plain sums of `prune`.
    history: Option<History>,
    named: Named,
    collided: BTreeMap<Series, Moment>,
    rounds: u64,
}

impl Model {
    pub fn new(plain_sums: bool) -> Model {
        Model {
            history: (!plain_sums).then(History::default),
            named: Named::new(),
            collided: BTreeMap::new(),
            rounds: 0,
        }
    }

    /// Lists how the engine departs from the manual. `None` if the model cannot follow it from here on.
    pub fn check(&mut self, round: &Round<'_>) -> Option<Vec<String>> {
        let &Round { plan, time, served, .. } = round;
        self.rounds += 1;
        let now = Moment { round: self.rounds, time };
        let inputs = inputs(round.scrapes);
        let feeds: Vec<_> = inputs.iter().flat_map(|input| walk::walk(plan, input, time)).collect();
        if let Some(history) = &mut self.history {
            history.observe(plan, &inputs, &feeds, now);
        }

        let tops = (0..plan.rules.len()).filter_map(|rule| top::top_of(plan, rule));
        let named: Named = tops.map(|(_, top)| (top.clone(), (round.named)(top))).collect();
        let mut faults = top::check(round, &inputs, &named, self.history.as_ref());
        let feeds = top::fold(plan, feeds, (&self.named, &named), self.history.as_mut(), now)?;
        self.named = named;

        let relabels = |rule: &Rule| matches!(rule.action, Action::Relabel(_)) && !rule.has_expired(time);
        let may_collide = plan.rules.iter().any(relabels);
        self.collided.retain(|_, alive| may_collide && now.remembers(*alive));
        let groups = groups::form(feeds, &mut self.collided, now);
        let shared = groups.iter().filter(|(_, group)| group.shared);
        let mut expected: BTreeMap<_, _> =
            shared.map(|(it, group)| (it.clone(), groups::value(group, &inputs))).collect();
        if let Some(history) = &mut self.history {
            expected.extend(history.book(&groups, served, now));
        }

        for series in expected.keys().chain(served.keys()).collect::<BTreeSet<_>>() {
            match (expected.get(series), served.get(series)) {
                (Some(expected), Some(value)) if expected.allows(*value) => {}
                (expected, value) => {
                    faults.push(format!("{}{}: expected {expected:?}, served {value:?}", series.0, series.1));
                }
            }
        }
        Some(faults)
    }
}

fn inputs(scrapes: &[Option<Scrape>]) -> Vec<Input> {
    let mut inputs = Vec::new();
    for (target, scrape) in scrapes.iter().enumerate() {
        let Some(scrape) = scrape else { continue };
        let mut seen = BTreeSet::new();
        for (series, value) in scrape.samples.iter().filter(|(series, _)| seen.insert(series)) {
            let (kind, suffix) = type_of(&series.0, &scrape.types);
            inputs.push(Input { target, series: series.clone(), value: *value, kind, suffix });
        }
    }
    inputs
}

fn type_of(name: &str, types: &BTreeMap<String, MetricType>) -> (MetricType, &'static str) {
    if let Some(kind) = types.get(name) {
        return (*kind, "");
    }
    for suffix in ["_bucket", "_sum", "_count", "_total"] {
        match (name.strip_suffix(suffix).and_then(|family| types.get(family)), suffix) {
            (Some(MetricType::Counter), "_total") => return (MetricType::Counter, ""),
            (Some(MetricType::Histogram), "_bucket" | "_sum" | "_count") => {
                return (MetricType::Histogram, suffix);
            }
            (Some(MetricType::Summary), "_sum" | "_count") => return (MetricType::Summary, suffix),
            _ => {}
        }
    }
    (MetricType::Untyped, "")
}
