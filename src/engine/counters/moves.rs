//! Members that move to another target and take their value along, as the offsets of a Kafka partition do.
//!
//! If such a member moves back, its old baseline would count once more all that it counted on the other target.
//! So that baseline is forgotten as soon as the member shows up elsewhere.

use foldhash::{HashMap, HashSet};

use super::increases::{Observed, TargetBaselines};
use crate::engine::retention::Moment;

/// The members that are new to their target in this round, by name and fingerprint.
#[derive(Default)]
pub struct Arrivals<'a>(HashMap<&'a str, HashMap<u64, Arrival>>);

#[derive(Clone, Copy)]
struct Arrival {
    value: f64,
    /// The target had other members before.
    at_known_target: bool,
}

impl<'a> Arrivals<'a> {
    /// `observed` are the samples of one name of one target, and `fingerprints` those of their labels.
    pub fn add(
        &mut self,
        name: &'a str,
        observed: &[Option<Observed>],
        fingerprints: impl Iterator<Item = u64>,
        at_known_target: bool,
    ) {
        let arrivals = self.0.entry(name).or_default();
        for (sample, fingerprint) in observed.iter().zip(fingerprints) {
            if let Some(value) = sample.and_then(|sample| sample.first_value()) {
                let arrival = arrivals.entry(fingerprint).or_insert(Arrival { value, at_known_target });
                arrival.value = arrival.value.max(value);
                arrival.at_known_target |= at_known_target;
            }
        }
    }

    /// Forgets each absent member that has arrived elsewhere with its last value or more. `scraped` has the
    /// addresses of this round's scrapes.
    pub fn forget_moved(
        &self,
        targets: &mut HashMap<Box<str>, TargetBaselines>,
        scraped: &HashSet<Box<str>>,
        now: Moment,
    ) {
        if self.0.is_empty() {
            return;
        }
        for (address, target) in targets {
            let is_up = scraped.contains(address);
            for (name, baselines) in &mut target.by_name {
                let Some(arrivals) = self.0.get(&**name) else { continue };
                baselines.forget_absent(now, |fingerprint, value| {
                    // A new broker has many series that a failing one has too, and has not taken them from it.
                    arrivals
                        .get(&fingerprint)
                        .is_some_and(|arrival| arrival.value >= value && (is_up || arrival.at_known_target))
                });
            }
        }
    }
}
