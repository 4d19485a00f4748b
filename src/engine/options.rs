//! What the caller decides for an engine, the time included.

use std::ops::Add;
use std::sync::LazyLock;
use std::time::{Duration, Instant, SystemTime};

use super::routing::SharedRouter;
use crate::memory::MemoryLimit;
use crate::rules::Budget;

/// How an engine reads and merges, apart from its rules.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Options {
    pub counters: Counters,
    pub limits: Limits,
    /// In place of the plan's.
    pub budget: Option<Budget>,
    pub memory: MemoryLimit,
    /// Clones of the options share it.
    pub router: SharedRouter,
    /// A line that cannot be read fails the scrape, instead of being skipped and counted.
    pub fail_on_invalid_line: bool,
    /// Series that pass through keep their timestamps.
    pub keep_timestamps: bool,
    /// Series that the rules drop are staged too, for [`StagedScrape::metrics`](super::StagedScrape::metrics).
    /// They then count against the limits, so this is for commands that read a sample.
    pub stage_dropped: bool,
    /// Each read also makes a copy of all series, for [`StagedScrape::raw`](super::StagedScrape::raw). That
    /// changes nothing else.
    pub copy_raw: bool,
}

/// What a merged counter shows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Counters {
    /// The sum of the increases seen in its members.
    #[default]
    Increases,
    /// The sum of its members' values, for a single scrape with no history.
    PlainSums,
}

/// Past any of these, a scrape is refused.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Limits {
    /// Of one body, once it is inflated.
    pub body_bytes: u64,
    pub line_bytes: usize,
    /// Of one series.
    pub labels: usize,
    /// Of the last scrapes of all of an engine's targets together. Dropped series do not count.
    pub series: usize,
    /// Metric names in one body. Dropped names do not count.
    pub names: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Limits { body_bytes: 8 << 30, line_bytes: 1 << 20, labels: 256, series: 20_000_000, names: 1_000_000 }
    }
}

/// A moment on both clocks: `until` goes by the wall, and members age on a clock that cannot jump.
#[derive(Clone, Copy, Debug)]
pub struct Time {
    pub wall: SystemTime,
    pub monotonic: Instant,
}

impl Time {
    #[expect(clippy::disallowed_methods, reason = "this is the clock")]
    pub fn now() -> Time {
        Time { wall: SystemTime::now(), monotonic: Instant::now() }
    }

    /// For an engine whose time moves only as the caller adds to it.
    #[expect(clippy::disallowed_methods, reason = "an instant can be made in no other way")]
    pub fn starting_at(wall: SystemTime) -> Time {
        static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);
        Time { wall, monotonic: *ORIGIN }
    }
}

impl Add<Duration> for Time {
    type Output = Time;

    fn add(self, duration: Duration) -> Time {
        Time { wall: self.wall + duration, monotonic: self.monotonic + duration }
    }
}
