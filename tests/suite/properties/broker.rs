//! A small target in constant churn, which writes its scrapes as untidily as the format allows.

use promprune::model::{Labels, MetricType};

use super::dice::Dice;
use crate::reference::{Scrape, Series};

const TOPICS: &[&str] = &["a-p0", "a-p1", "b-p0", "b", "c", "q\"\\\n,}订", ""];
const BOUNDS: &[&[&str]] =
    &[&["1", "5", "+Inf"], &["1.0", "5.0", "+Inf"], &["1", "2.5", "5", "+Inf"], &["5", "+Inf"]];
pub const FAMILIES: &[(&str, MetricType)] = &[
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

/// Something with one set of labels, such as a partition or a consumer.
struct Member {
    labels: Labels<'static>,
    counters: [f64; 2],
    observations: Vec<f64>,
    bounds: &'static [&'static str],
    /// Rounds until it is back.
    away: usize,
}

impl Member {
    fn advance(&mut self, dice: &mut Dice<'_>) {
        self.away = if dice.one_in(10) { 1 + dice.below(7) } else { self.away.saturating_sub(1) };
        if dice.one_in(8) {
            self.counters = [0.0; 2];
            self.observations.clear();
        }
        if dice.one_in(20) {
            self.bounds = dice.pick(BOUNDS);
        }
        self.counters = self.counters.map(|value| value + dice.pick(&[0.0, 1.0, 2.25, 7.0, 30.0]));
        self.observations.extend((0..dice.below(4)).map(|_| dice.pick(&[-2.0, 0.5, 2.0, 4.0, 9.0])));
    }

    fn samples(&self, family: &str, dice: &mut Dice<'_>) -> Vec<(Series, f64)> {
        let sample = |suffix: &str, extra: Option<(&'static str, &'static str)>, value| {
            let mut labels = self.labels.clone();
            extra.into_iter().for_each(|(name, value)| labels.set(name, value));
            ((format!("{family}{suffix}"), labels), value)
        };
        let totals = [
            sample("_sum", None, self.observations.iter().fold(0.0, |sum, it| sum + it)),
            sample("_count", None, self.observations.len() as f64),
        ];
        let odd = dice.one_in(12).then(|| dice.pick(&[f64::NAN, f64::NAN, -1.0, 0.0, f64::INFINITY]));
        let plain = match family {
            "h" => {
                let bucket = |le: &&'static str| {
                    let within =
                        self.observations.iter().filter(|it| le.parse().is_ok_and(|le: f64| **it <= le));
                    sample("_bucket", Some(("le", le)), within.count() as f64)
                };
                return self.bounds.iter().map(bucket).chain(totals).collect();
            }
            "s" => {
                let quantile = sample("", Some(("quantile", "0.5")), odd.unwrap_or(dice.below(9) as f64));
                return [quantile].into_iter().chain(totals).collect();
            }
            "w" => odd.filter(|odd| !odd.is_infinite()).unwrap_or(dice.below(4) as f64),
            "c_total" => odd.unwrap_or(self.counters[0]),
            "u_total" => odd.unwrap_or(self.counters[1]),
            _ => odd.unwrap_or(dice.below(60) as f64 / 2.0),
        };
        vec![sample("", None, plain)]
    }
}

pub struct Broker {
    members: Vec<Member>,
    untidy: bool,
}

impl Broker {
    pub fn new(dice: &mut Dice<'_>) -> Broker {
        let mut broker = Broker { members: Vec::new(), untidy: dice.one_in(2) };
        (0..=dice.below(6)).for_each(|_| broker.add_member(dice));
        broker
    }

    fn add_member(&mut self, dice: &mut Dice<'_>) {
        let labels = [
            ("ns", dice.pick(&["n1", "n1", "n2", ""])),
            ("topic", dice.pick(TOPICS)),
            ("sub", dice.pick(&["", "", "s1", "s2"])),
            ("instance", if dice.one_in(12) { "own" } else { "" }),
        ];
        let labels: Labels<'static> = labels.into_iter().collect();
        let bounds = if dice.one_in(3) { dice.pick(BOUNDS) } else { BOUNDS[0] };
        if self.members.iter().all(|member| member.labels != labels) {
            let member = Member { labels, counters: [1000.0, 3.0], observations: vec![2.0], bounds, away: 0 };
            self.members.insert(dice.below(self.members.len() + 1), member);
        }
    }

    /// Lets time pass, and returns the next scrape with its text.
    pub fn scrape(&mut self, families: &[(&str, MetricType)], dice: &mut Dice<'_>) -> (Scrape, String) {
        if dice.one_in(4) {
            self.members.remove(dice.below(self.members.len()));
            self.add_member(dice);
        }
        self.members.iter_mut().for_each(|member| member.advance(dice));
        let dice = &mut dice.fork();
        let mut samples = Vec::new();
        for (family, _) in families {
            for member in self.members.iter().filter(|member| member.away == 0) {
                if !dice.one_in(20) {
                    samples.extend(member.samples(family, dice));
                }
            }
        }
        if self.untidy && !samples.is_empty() {
            if dice.one_in(3) {
                dice.shuffle(&mut samples);
            }
            for _ in 0..dice.below(3) {
                let (series, value) = samples[dice.below(samples.len().min(256))].clone();
                samples.push((series, value + 100.0));
            }
        }
        let typed = families.iter().filter(|(_, kind)| *kind != MetricType::Untyped);
        let scrape = Scrape { types: typed.map(|(name, kind)| (name.to_string(), *kind)).collect(), samples };
        let text = self.write(&scrape, dice);
        (scrape, text)
    }

    fn write(&self, scrape: &Scrape, dice: &mut Dice<'_>) -> String {
        let mut text = String::new();
        let mut untyped: Vec<_> = scrape.types.iter().collect();
        for ((name, labels), value) in &scrape.samples {
            let of_family = |family: &str| {
                ["", "_bucket", "_sum", "_count"].contains(&name.strip_prefix(family).unwrap_or("?"))
            };
            for (family, kind) in untyped.extract_if(.., |(family, _)| of_family(family)) {
                text += &format!("# TYPE {family} {}\n", format!("{kind:?}").to_lowercase());
            }
            let value = if *value == f64::INFINITY { "+Inf".to_owned() } else { value.to_string() };
            if !self.untidy || !dice.one_in(4) {
                text += &format!("{name}{labels} {value}\n");
                continue;
            }
            let escape = |value: &str| value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
            let mut pairs: Vec<_> =
                labels.iter().map(|(name, value)| format!("{name}=\"{}\"", escape(value))).collect();
            pairs.push(r#"empty="""#.to_owned());
            dice.shuffle(&mut pairs);
            let labels = pairs.join(dice.pick(&[",", ", ", " ,\t"])) + dice.pick(&["", ",", " "]);
            let (gap, end) =
                (dice.pick(&["", " "]), dice.pick(&["\n", "\r\n", " 1700000000000\n", " \n\n# note\n"]));
            text += &format!("{gap}{name}{gap}{{{labels}}} {gap}{value}{end}");
        }
        text
    }
}
