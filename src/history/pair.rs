//! Tells from the times of rounds alone whether two Prometheus servers scrape us alternately.
//!
//! The two servers of a pair send the same request, often from one address. But each keeps its own offset in the
//! interval, so the gaps between rounds are short and long in turn: 4s, 11s, 4s, 11s for an interval of 15s.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

/// So many gaps must show the pattern.
const GAPS: usize = 4;
/// How much a scraper's gaps may vary.
const JITTER: Duration = Duration::from_millis(250);

/// The starts of the last rounds, whether they were recorded or not.
#[derive(Default)]
pub struct RecentRounds(VecDeque<Instant>);

impl RecentRounds {
    pub fn push(&mut self, started: Instant) {
        if self.0.len() > GAPS {
            self.0.pop_front();
        }
        self.0.push_back(started);
    }

    /// The least time from one recorded round to the next that skips the other scraper of a pair. It is zero
    /// unless there clearly is one, since an extra round costs only space.
    pub fn pair_interval(&self) -> Duration {
        let starts = self.0.iter().zip(self.0.iter().skip(1));
        let gaps: Vec<_> = starts.map(|(earlier, later)| later.saturating_duration_since(*earlier)).collect();
        let Ok([first, second, third, fourth]) = <[Duration; GAPS]>::try_from(gaps) else {
            return Duration::ZERO;
        };
        let repeats = first.abs_diff(third) <= JITTER && second.abs_diff(fourth) <= JITTER;
        if repeats && third.abs_diff(fourth) > 2 * JITTER {
            third.max(fourth) + third.min(fourth) / 2
        } else {
            Duration::ZERO
        }
    }
}
