//! When a job that records history scrapes by itself, because its scrapers have stopped asking.
//!
//! It knows only the times of requests.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::time::Instant;

/// Until a scraper has asked twice. It is Prometheus's default too.
const DEFAULT_INTERVAL: Duration = Duration::from_secs(60);
/// A burst of requests must not set an interval that the targets then bear for ever.
const MIN_INTERVAL: Duration = Duration::from_secs(5);
/// Enough to see the longest gap between four scrapers twice.
const GAPS: usize = 8;

pub(super) struct Schedule {
    /// Between the last requests of scrapers, oldest first.
    gaps: VecDeque<Duration>,
    last_scraper: Option<Instant>,
    /// The last request or unasked round.
    last: Instant,
    was_last_asked: bool,
}

impl Schedule {
    pub fn new(now: Instant) -> Schedule {
        Schedule { gaps: VecDeque::new(), last_scraper: None, last: now, was_last_asked: true }
    }

    pub fn note_request(&mut self, is_scraper: bool, now: Instant) {
        self.last = now;
        self.was_last_asked = true;
        if is_scraper && let Some(previous) = self.last_scraper.replace(now) {
            if self.gaps.len() == GAPS {
                self.gaps.pop_front();
            }
            self.gaps.push_back(now - previous);
        }
    }

    pub fn note_unasked_round(&mut self, now: Instant) {
        self.last = now;
        self.was_last_asked = false;
    }

    pub fn has_had_scraper(&self) -> bool {
        self.last_scraper.is_some()
    }

    /// The second longest gap. Short ones lie between different scrapers, and the longest may be an outage.
    pub fn interval(&self) -> Duration {
        let mut gaps = Vec::from(self.gaps.clone());
        gaps.sort_unstable();
        gaps.get(gaps.len().saturating_sub(2)).map_or(DEFAULT_INTERVAL, |&gap| gap.max(MIN_INTERVAL))
    }

    /// When the next unasked round starts. A client may be late by half an interval.
    pub fn due(&self, min_interval: Option<Duration>) -> Instant {
        let interval = self.interval().max(min_interval.unwrap_or_default());
        let grace = if self.was_last_asked { (interval / 2).max(MIN_INTERVAL) } else { Duration::ZERO };
        self.last + interval + grace
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_interval_is_that_of_the_scrapers_despite_outages_and_bursts() {
        for (gaps, expected) in [
            (&[][..], 60),
            (&[300], 300),
            (&[15, 15, 100, 15], 15),
            (&[0, 30, 0, 30], 30),
            (&[1, 1, 1, 27, 1, 1, 1, 27, 1], 27),
            (&[0, 0, 0], 5),
        ] {
            let mut now = Instant::now();
            let mut schedule = Schedule::new(now);
            schedule.note_request(true, now);
            for &gap in gaps {
                now += Duration::from_secs(gap);
                schedule.note_request(true, now);
            }
            assert_eq!(schedule.interval().as_secs(), expected, "{gaps:?}");
        }
    }
}
