//! What the manual promises of history: each sample is one that a broker printed, and only a fault loses a round.

use std::collections::{BTreeMap, BTreeSet};

use promprune::history::{TimeRange, Timestamp};

use super::cluster::Cluster;
use crate::history::rig::read_within;
use crate::support::exporter::Exporter;

/// A partition's name and the value of its `ledger_size`.
type Samples = BTreeSet<(String, u64)>;

struct Round {
    /// From the request to the response.
    during: TimeRange,
    samples: Samples,
    may_be_lost: bool,
}

#[derive(Default)]
pub struct Recorded(Vec<Round>);

impl Recorded {
    pub fn note_round(&mut self, during: TimeRange, cluster: &Cluster, may_be_lost: bool) {
        let samples = cluster.readable().map(|partition| (partition.name(), cluster.ledger_size(partition)));
        self.0.push(Round { during, samples: samples.collect(), may_be_lost });
    }

    pub fn judge(&self, exporter: &Exporter) {
        let all = read_within(exporter, "ledger_size", TimeRange::ALL).unwrap();
        let mut found = vec![Samples::new(); self.0.len()];
        let mut unasked = BTreeMap::<Timestamp, Samples>::new();
        for series in &all {
            for (time, value) in series.values() {
                let samples = match self.round_at(time) {
                    Some(number) => &mut found[number],
                    None => unasked.entry(time).or_default(),
                };
                samples.insert((series.labels().get("topic").to_owned(), value as u64));
            }
        }
        // The brokers print the same until Prometheus scrapes again.
        for (time, found) in unasked {
            let before = self.0.iter().rfind(|round| round.during.end < time).unwrap();
            assert_eq!(found, before.samples, "the round at {time}, when nobody scraped");
        }
        for (number, (round, found)) in self.0.iter().zip(found).enumerate() {
            if !(round.may_be_lost && found.is_empty()) {
                assert_eq!(found, round.samples, "round {number} of {} in history", self.0.len());
            }
        }
    }

    fn round_at(&self, time: Timestamp) -> Option<usize> {
        self.0.iter().position(|round| (round.during.start..=round.during.end).contains(&time))
    }
}
