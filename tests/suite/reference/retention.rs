//! For how long a member that has vanished is remembered.

use std::time::{Duration, SystemTime};

/// When a round took place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Moment {
    pub time: SystemTime,
    /// How many rounds there have been, whoever asked for them.
    pub round: u64,
    /// How many scrapes the slowest regular client has made.
    pub scrape: u64,
}

impl Moment {
    pub fn remembers(self, then: Moment) -> bool {
        let scrapes = (self.scrape - then.scrape) as u32;
        let interval = self.since(then) / scrapes.max(1);
        let margin = Duration::from_secs(120).max(interval * 9 / 2);
        scrapes <= 4 || self.since(then) <= Duration::from_secs(3600) + margin
    }

    pub fn since(self, then: Moment) -> Duration {
        self.time.duration_since(then.time).unwrap_or_default()
    }
}
