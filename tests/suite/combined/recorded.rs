//! What the manual promises of history: each sample is one that a broker printed, only a fault loses a round,
//! and no answer lacks a metric in silence.

use std::collections::{BTreeMap, BTreeSet};

use promprune::history::{TimeRange, Timestamp};

use super::cluster::Cluster;
use crate::support::exporter::Exporter;
use crate::support::recorded::read_within;
use crate::support::s3;

/// A partition's name and the value of its `ledger_size`.
type Samples = BTreeSet<(String, u64)>;

struct Round {
    /// From the request to the response.
    during: TimeRange,
    samples: Samples,
    may_be_lost: bool,
    has_flood: bool,
}

#[derive(Default)]
pub struct Recorded {
    rounds: Vec<Round>,
    /// So many of them are known to be in the bucket.
    uploaded: usize,
}

impl Recorded {
    pub fn note_round(&mut self, during: TimeRange, cluster: &Cluster, may_be_lost: bool) {
        let samples = cluster.readable().map(|partition| (partition.name(), cluster.ledger_size(partition)));
        let has_flood = cluster.brokers.iter().any(|broker| broker.flood.is_some() && !broker.is_failing);
        self.rounds.push(Round { during, samples: samples.collect(), may_be_lost, has_flood });
    }

    pub fn note_uploads(&mut self) {
        self.uploaded = self.rounds.len();
    }

    pub fn note_lost_disk(&mut self) {
        self.rounds[self.uploaded..].iter_mut().for_each(|round| round.may_be_lost = true);
    }

    pub fn judge(&self, exporter: &Exporter, is_bucket_down: bool) {
        let all = match read_within(exporter, "ledger_size", TimeRange::ALL) {
            Err((_, cause)) if is_bucket_down && cause.contains(s3::URL) => return,
            outcome => outcome.unwrap(),
        };
        let mut found = vec![Samples::new(); self.rounds.len()];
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
            let before = self.rounds.iter().rfind(|round| round.during.end < time).unwrap();
            assert_eq!(found, before.samples, "the round at {time}, when nobody scraped");
        }
        for (number, (round, found)) in self.rounds.iter().zip(found).enumerate() {
            if !(round.may_be_lost && found.is_empty()) {
                assert_eq!(found, round.samples, "round {number} of {} in history", self.rounds.len());
            }
            if round.has_flood && !found.is_empty() {
                assert_flood_is_recorded_or_refused(exporter, round.during);
            }
        }
    }

    fn round_at(&self, time: Timestamp) -> Option<usize> {
        self.rounds.iter().position(|round| (round.during.start..=round.during.end).contains(&time))
    }
}

fn assert_flood_is_recorded_or_refused(exporter: &Exporter, during: TimeRange) {
    match read_within(exporter, "junk*", during) {
        Ok(found) => assert!(!found.is_empty(), "the flood at {} is missing in silence", during.start),
        Err((status, cause)) => assert_eq!(status, 422, "{cause}"),
    }
}
