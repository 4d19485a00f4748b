//! A small source of metrics in constant churn. Knows no text format.

use promprune::model::{Labels, MetricType};

use super::dice::Dice;
use super::hazards::{Hazard, Hazards};
use crate::reference::Series;

pub type Family = (&'static str, MetricType);

const FAMILIES: &[Family] = &[
    ("g_a", MetricType::Gauge),
    ("g_b", MetricType::Gauge),
    ("size", MetricType::Untyped),
    ("w", MetricType::Gauge),
    ("c_total", MetricType::Counter),
    ("c_created", MetricType::Gauge),
    ("u_total", MetricType::Untyped),
    ("h", MetricType::Histogram),
    ("s", MetricType::Summary),
];
/// The first two are one name once they are escaped.
const UTF8_FAMILIES: &[Family] =
    &[("t.req", MetricType::Gauge), ("t_req", MetricType::Gauge), ("t.é_total", MetricType::Counter)];

const TOPICS: &[&str] = &["a-p0", "a-p1", "b-p0", "b", "c", "q\"\\\n,}订", ""];
const BOUNDS: &[&[&str]] =
    &[&["1", "5", "+Inf"], &["1.0", "5.0", "+Inf"], &["1", "2.5", "5", "+Inf"], &["5", "+Inf"]];
const QUANTILES: &[&[&str]] = &[&["0.5"], &["0.5", "1"], &["0.5", "1.0"]];
const HUGE: f64 = (1_u64 << 63) as f64;

/// The families of one case.
pub fn families(hazards: &Hazards, dice: &mut Dice<'_>) -> Vec<Family> {
    let is_long = hazards.has(Hazard::ManyMembers) || hazards.has(Hazard::SteadyTop);
    let is_needed = |name: &str| match name {
        "g_a" => hazards.has(Hazard::SteadyTop),
        "s" => hazards.has(Hazard::DropQuantile),
        "h" => hazards.has(Hazard::MissingParts) && !is_long,
        _ => false,
    };
    let utf8 = if hazards.has(Hazard::Utf8Names) { UTF8_FAMILIES } else { &[] };
    let odds = if is_long { 4 } else { 2 };
    FAMILIES.iter().chain(utf8).copied().filter(|(name, _)| is_needed(name) || dice.one_in(odds)).collect()
}

/// Something with one set of labels, such as a partition or a consumer.
struct Member {
    labels: Labels<'static>,
    /// What its gauges show if nothing changes.
    level: f64,
    counters: [f64; 2],
    observations: Vec<f64>,
    bounds: &'static [&'static str],
    quantiles: &'static [&'static str],
    /// Rounds until it is back.
    away: usize,
}

impl Member {
    fn new(broker: usize, hazards: &Hazards, dice: &mut Dice<'_>) -> Member {
        let mut labels = Labels::from_iter([
            ("ns", dice.pick(&["n1", "n1", "n2", ""])),
            ("topic", dice.pick(TOPICS)),
            ("sub", dice.pick(&["", "", "s1", "s2"])),
        ]);
        if hazards.has(Hazard::SteadyTop) {
            labels.set("topic", format!("t{broker}-{}", dice.below(100)));
        }
        let optional = [
            (dice.one_in(12), "instance", format!("own{broker}")),
            (hazards.has(Hazard::ManyMembers), "id", dice.below(30).to_string()),
            (hazards.strikes(Hazard::RollupLabel, 2, dice), "rollup", dice.pick(&["5m", "1h"]).into()),
            (hazards.strikes(Hazard::Job, 5, dice), "job", dice.pick(&["own", "pulsar"]).into()),
            (hazards.strikes(Hazard::Utf8Names, 2, dice), "k8s.pod", dice.pick(&["p", "q"]).into()),
            (hazards.strikes(Hazard::Utf8Names, 6, dice), "k8s_pod", "p".into()),
        ];
        optional
            .into_iter()
            .filter(|(is_present, ..)| *is_present)
            .for_each(|(_, name, value)| labels.set(name, value));
        Member {
            labels,
            level: 1000.0 + dice.below(250) as f64,
            counters: [1000.0, 3.0],
            observations: vec![2.0],
            bounds: if dice.one_in(3) { dice.pick(BOUNDS) } else { BOUNDS[0] },
            quantiles: dice.pick(QUANTILES),
            away: 0,
        }
    }

    fn advance(&mut self, hazards: &Hazards, dice: &mut Dice<'_>) {
        let leaves = dice.one_in(10) && !hazards.has(Hazard::SteadyTop);
        self.away = if leaves { 1 + dice.below(7) } else { self.away.saturating_sub(1) };
        if dice.one_in(8) {
            self.counters = [0.0; 2];
            self.observations.clear();
        }
        if hazards.strikes(Hazard::MissingParts, 6, dice) {
            self.bounds = dice.pick(BOUNDS);
        }
        self.counters = self.counters.map(|value| value + dice.pick(&[0.0, 1.0, 2.25, 7.0, 30.0]));
        self.observations.extend((0..dice.below(4)).map(|_| dice.pick(&[-2.0, 0.5, 2.0, 4.0, 9.0])));
    }

    fn samples(&self, family: &str, hazards: &Hazards, dice: &mut Dice<'_>) -> Vec<(Series, f64)> {
        let sample = |suffix: &str, bound: Option<(&'static str, &'static str)>, value| {
            let mut labels = self.labels.clone();
            bound.into_iter().for_each(|(name, value)| labels.set(name, value));
            ((format!("{family}{suffix}"), labels), value)
        };
        let odd = dice.one_in(12).then(|| dice.pick(&[f64::NAN, f64::NAN, -1.0, 0.0, f64::INFINITY]));
        let plain = |value| vec![sample("", None, value)];
        let mut parts: Vec<_> = match family {
            "h" => {
                let within =
                    |le: f64| self.observations.iter().filter(|observed| **observed <= le).count() as f64;
                self.bounds
                    .iter()
                    .map(|le| sample("_bucket", Some(("le", le)), within(le.parse().unwrap())))
                    .collect()
            }
            "s" => {
                let quantile = |rank: &&'static str| {
                    sample("", Some(("quantile", rank)), odd.unwrap_or(dice.below(9) as f64))
                };
                self.quantiles.iter().map(quantile).collect()
            }
            "g_a" if hazards.has(Hazard::SteadyTop) => return plain(self.level),
            "c_total" if hazards.strikes(Hazard::HugeValues, 12, dice) => return plain(HUGE),
            "c_total" | "t.é_total" => return plain(odd.unwrap_or(self.counters[0])),
            "u_total" => return plain(odd.unwrap_or(self.counters[1])),
            "w" => return plain(odd.unwrap_or(dice.below(4) as f64)),
            _ => return plain(odd.unwrap_or(dice.below(60) as f64 / 2.0)),
        };
        parts.push(sample("_sum", None, self.observations.iter().fold(0.0, |sum, observed| sum + observed)));
        parts.push(sample("_count", None, self.observations.len() as f64));
        parts.retain(|_| !hazards.strikes(Hazard::MissingParts, 16, dice));
        parts
    }
}

pub struct Broker {
    number: usize,
    pub families: Vec<Family>,
    members: Vec<Member>,
}

impl Broker {
    pub fn new(number: usize, families: Vec<Family>, hazards: &Hazards, dice: &mut Dice<'_>) -> Broker {
        let mut broker = Broker { number, families, members: Vec::new() };
        if hazards.has(Hazard::ManyMembers) {
            let dice = &mut dice.fork();
            (0..30).for_each(|_| broker.add_member(hazards, dice));
        }
        (0..=dice.below(5)).for_each(|_| broker.add_member(hazards, dice));
        broker
    }

    fn add_member(&mut self, hazards: &Hazards, dice: &mut Dice<'_>) {
        let new = Member::new(self.number, hazards, dice);
        if self.members.iter().all(|member| member.labels != new.labels) {
            self.members.insert(dice.below(self.members.len() + 1), new);
        }
    }

    pub fn max_series(&self) -> usize {
        let series = |family: &Family| if matches!(family.0, "h" | "s") { 6 } else { 1 };
        self.members.len() * self.families.iter().map(series).sum::<usize>()
    }

    /// An upgrade adds, removes or corrects a TYPE line.
    pub fn change_a_type(&mut self, dice: &mut Dice<'_>) {
        use MetricType::{Counter, Gauge, Histogram, Summary, Untyped};
        let name = dice.pick(&["size", "size", "u_total", "c_total", "h", "s"]);
        let new = match name {
            "h" => dice.pick(&[Histogram, Untyped]),
            "s" => dice.pick(&[Summary, Untyped]),
            _ => dice.pick(&[Counter, Gauge, Untyped]),
        };
        self.families.iter_mut().filter(|family| family.0 == name).for_each(|family| family.1 = new);
    }

    /// Lets time pass, and gives the samples of the next scrape.
    pub fn advance(&mut self, hazards: &Hazards, dice: &mut Dice<'_>) -> Vec<(Series, f64)> {
        let churns = !hazards.has(Hazard::SteadyTop);
        if churns && dice.one_in(4) {
            for _ in 0..self.members.len().div_ceil(4) {
                self.members.remove(dice.below(self.members.len()));
                self.add_member(hazards, dice);
            }
        }
        let dice = &mut dice.fork();
        self.members.iter_mut().for_each(|member| member.advance(hazards, dice));
        let mut samples = Vec::new();
        for (family, _) in &self.families {
            for member in self.members.iter().filter(|member| member.away == 0) {
                if !churns || !dice.one_in(20) {
                    samples.extend(member.samples(family, hazards, dice));
                }
            }
        }
        samples
    }
}
