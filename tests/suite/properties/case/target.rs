//! A broker as the engine meets it: with labels from discovery, and with responses that may fail.

use promprune::engine::{Limits, TargetLabels};
use promprune::model::{Labels, MetricType};

use super::body;
use super::broker::{Broker, Family};
use super::dice::Dice;
use super::hazards::{Hazard, Hazards};
use crate::reference::Scrape;

/// The name of the series with which a target goes past `limits.series`.
pub const FLOOD: &str = "flood";

/// How a response ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Whole,
    /// The connection breaks after so many bytes.
    CutAt(usize),
    /// The body is read whole, but too late for the round.
    Late,
    /// It has more series than the limit. It must be refused unless the rules drop them.
    Flood,
    LongLine,
}

pub struct Response {
    pub scrape: Scrape,
    pub body: String,
    pub outcome: Outcome,
    pub is_shuffled: bool,
}

pub struct Target {
    number: usize,
    broker: Broker,
    labels: TargetLabels,
    is_untidy: bool,
}

impl Target {
    /// The targets of one case.
    pub fn all(families: &[Family], hazards: &Hazards, dice: &mut Dice<'_>) -> Vec<Target> {
        let needs_several = [Hazard::MixedTypes, Hazard::SteadyTop, Hazard::TargetLabels];
        let needs_several = needs_several.into_iter().any(|hazard| hazards.has(hazard));
        let count = dice.pick(if needs_several { &[2, 2, 2, 3] } else { &[1, 1, 2, 3] });
        (0..count).map(|number| Target::new(number, count > 1, families, hazards, dice)).collect()
    }

    fn new(
        number: usize,
        is_merged: bool,
        families: &[Family],
        hazards: &Hazards,
        dice: &mut Dice<'_>,
    ) -> Target {
        let mut labels = TargetLabels { honor_labels: dice.one_in(4), ..TargetLabels::default() };
        labels.implied.set("job", "pulsar");
        labels.shared.insert("ns".to_owned());
        (if is_merged { &mut labels.labels } else { &mut labels.implied })
            .set("instance", format!("t{number}"));
        let mut target = Target {
            number,
            broker: Broker::new(number, families.to_vec(), hazards, dice),
            labels,
            is_untidy: dice.one_in(2),
        };
        if hazards.has(Hazard::TargetLabels) || hazards.has(Hazard::Job) {
            target.change_a_label(dice);
        }
        if hazards.has(Hazard::MixedTypes) {
            (0..3).for_each(|_| target.broker.change_a_type(dice));
        }
        target
    }

    fn change_a_label(&mut self, dice: &mut Dice<'_>) {
        let (name, values) = dice.pick(&[
            ("pod", ["", "p1", "p2"]),
            ("pod", ["p3", "p1", "p2"]),
            ("ns", ["", "", "n1"]),
            ("job", ["", "", "moved"]),
        ]);
        // Under `honor_labels`, a target's `ns` could make two of its series identical before any rule.
        if name != "ns" || !self.labels.honor_labels {
            self.labels.labels.set(name, dice.pick(&values));
        }
    }

    /// Lets time pass. `None` if discovery does not have the target in this round.
    pub fn respond(&mut self, limits: &Limits, hazards: &Hazards, dice: &mut Dice<'_>) -> Option<Response> {
        if hazards.strikes(Hazard::MixedTypes, 2, dice) {
            self.broker.change_a_type(dice);
        }
        if hazards.strikes(Hazard::Discovery, 6, dice) {
            self.change_a_label(dice);
        }
        let mut samples = self.broker.advance(hazards, dice);
        if !hazards.has(Hazard::SteadyTop) && hazards.strikes(Hazard::Discovery, 8, dice) {
            return None;
        }
        let is_shuffled = (self.is_untidy || hazards.has(Hazard::ManyMembers)) && dice.one_in(3);
        let breaks_a_limit = hazards.strikes(Hazard::Limits, 8, dice);
        let fails = dice.one_in(10);
        let floods = breaks_a_limit && dice.one_in(2);
        let is_cut = dice.one_in(2);
        let tenths = dice.below(11);

        let dice = &mut dice.fork();
        if is_shuffled {
            dice.shuffle(&mut samples);
        }
        for _ in 0..if self.is_untidy && !samples.is_empty() { dice.below(3) } else { 0 } {
            let (series, value) = samples[dice.below(samples.len())].clone();
            samples.push((series, value + 100.0));
        }
        if floods {
            let series =
                |number: usize| ((FLOOD.to_owned(), Labels::from_iter([("n", number.to_string())])), 1.0);
            let at = dice.below(samples.len() + 1);
            samples.splice(at..at, (0..=limits.series).map(series));
        }
        let declared = self.broker.families.iter().filter(|family| family.1 != MetricType::Untyped);
        let types = declared.map(|&(name, metric_type)| (name.to_owned(), metric_type)).collect();
        let scrape = Scrape { target: self.number, labels: self.labels.clone(), types, samples };
        let mut body = body::write(&scrape, self.is_untidy, dice);
        let outcome = if floods {
            Outcome::Flood
        } else if breaks_a_limit {
            body += &format!("# {}\n", "x".repeat(limits.line_bytes));
            Outcome::LongLine
        } else if fails && is_cut {
            Outcome::CutAt(body.len() * tenths / 10)
        } else if fails {
            Outcome::Late
        } else {
            Outcome::Whole
        };
        Some(Response { scrape, body, outcome, is_shuffled })
    }

    /// The most series that a response has unless it floods.
    pub fn max_series(&self) -> usize {
        self.broker.max_series() + 2
    }
}
