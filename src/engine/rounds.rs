//! Counts an engine's scrapes, and decides how long a member that is away is remembered.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

const REMEMBER_FOR: Duration = Duration::from_secs(120);
const REMEMBER_ROUNDS: u32 = 4;

/// One scrape of all of an engine's sources.
#[derive(Clone, Copy)]
pub struct Round {
    /// From 1, so that 0 can stand for "never".
    pub number: u32,
    oldest_remembered: u32,
}

impl Round {
    /// Whether something last seen in round `seen` is still remembered.
    #[inline]
    pub fn remembers(self, seen: u32) -> bool {
        seen >= self.oldest_remembered
    }
}

#[derive(Default)]
pub struct Rounds {
    number: u32,
    /// When each round of the last `REMEMBER_FOR` was, oldest first.
    recent: VecDeque<Instant>,
}

impl Rounds {
    pub fn next(&mut self, now: Instant) -> Round {
        self.number += 1;
        while self
            .recent
            .pop_front_if(|&mut then| now.saturating_duration_since(then) > REMEMBER_FOR)
            .is_some()
        {}
        let reach = REMEMBER_ROUNDS.max(self.recent.len() as u32);
        self.recent.push_back(now);
        Round { number: self.number, oldest_remembered: self.number.saturating_sub(reach).max(1) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// For how many rounds the first one is remembered.
    fn reach(interval: u64) -> u64 {
        let (start, mut rounds) = (Instant::now(), Rounds::default());
        (0..)
            .take_while(|n| rounds.next(start + Duration::from_secs(n * interval)).remembers(1))
            .last()
            .unwrap()
    }

    #[test]
    fn two_minutes_or_four_rounds_whichever_is_longer() {
        assert_eq!([reach(10), reach(30), reach(600)], [12, 4, 4]);
    }
}
