//! When a case's rounds take place: those of one regular client, and bursts of another.

use std::time::{Duration, SystemTime};

use super::dice::Dice;
use super::hazards::{Hazard, Hazards};
use crate::reference::Moment;

/// The fast rounds that follow one scrape. A burst is short beside the interval, so that "4 scrapes" is the same
/// number of rounds whether it is counted in scrapes or in time.
const BURST: u64 = 5;

pub fn rounds(hazards: &Hazards, dice: &mut Dice<'_>) -> Vec<Moment> {
    let interval = match dice.pick(&[15, 30, 60, 410, 1300]) {
        30 if hazards.has(Hazard::FastRounds) => 410,
        15 if hazards.has(Hazard::MixedTypes) => 1300,
        interval => interval,
    };
    let scrapes = match dice.below(12) as u64 {
        more if hazards.has(Hazard::ManyMembers) => 3 + more / 4,
        more if hazards.has(Hazard::SteadyTop) => 16 + more / 2,
        more => 2 + more,
    };
    let mut rounds = Vec::new();
    for scrape in 1..=scrapes {
        let fast_rounds = if hazards.strikes(Hazard::FastRounds, 4, dice) { BURST } else { 0 };
        // Gaps of 5 s could be those of a regular client, so the slower one must have shown itself between them.
        let gap = if interval == 410 && scrape % 3 == 0 { 5 } else { 1 };
        for fast in 0..=fast_rounds {
            let time = SystemTime::UNIX_EPOCH + Duration::from_secs(scrape * interval + fast * gap);
            rounds.push(Moment { time, round: rounds.len() as u64 + 1, scrape });
        }
    }
    rounds
}
