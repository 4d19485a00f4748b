//! Numbers an engine's rounds, and decides how long a member that is absent is remembered.
//!
//! A member is remembered for 2 minutes or 4 scrapes, whichever is longer. The scrapes are those of the slowest
//! regular client, so a client that asks in a tight loop does not shorten the time.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

const MIN_TIME: Duration = Duration::from_secs(120);
const MIN_ROUNDS: u32 = 4;

/// Rounds that are closer together than this tell nothing about a scrape interval.
const MIN_INTERVAL: Duration = Duration::from_secs(5);
/// How long a scrape interval counts after it was last seen, at the least.
const INTERVAL_LIFETIME: Duration = Duration::from_secs(3600);
/// Rounds within this time of each other are forgotten together, which bounds the list of them.
const RESOLUTION: Duration = Duration::from_secs(1);

const MAX_SCRAPERS: usize = 64;

/// Of one metric, this many absent members or totals are always remembered in full.
const MAX_ABSENT: usize = 10_000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct RoundNumber(u32);

/// A round that is being committed, and what it remembers.
#[derive(Clone, Copy)]
pub struct Moment {
    pub round: RoundNumber,
    /// Since the first round, across restarts.
    pub time: Duration,
    oldest_remembered: RoundNumber,
}

impl Moment {
    /// Whether something that was last seen in the round `seen` is still remembered.
    #[inline]
    pub fn remembers(self, seen: RoundNumber) -> bool {
        seen >= self.oldest_remembered
    }

    /// Whether no round has come between `round` and this one.
    pub fn follows_without_gap(self, round: RoundNumber) -> bool {
        self.round.0.saturating_sub(round.0) <= 1
    }

    /// What to remember of a metric with so many present and absent members. A fast client and a target that
    /// renames its series at each fetch would fill the memory in 2 minutes, so past a bound only the last
    /// 4 rounds count.
    pub fn bounded(self, present: usize, absent: usize) -> Moment {
        if absent <= MAX_ABSENT.max(MIN_ROUNDS as usize * present) {
            return self;
        }
        Moment { oldest_remembered: RoundNumber(self.round.0.saturating_sub(MIN_ROUNDS)), ..self }
    }
}

/// Checkpoints store this.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Timeline {
    last_round: RoundNumber,
    last_round_at: Option<Duration>,
    /// The rounds that are remembered by their time, oldest first. Each entry stands for those up to the next.
    recent: VecDeque<(RoundNumber, Duration)>,
    /// Between rounds, whoever asked for them.
    interval: ScrapeInterval,
    /// Between the requests of each scraper, which a faster client does not hide. With the time of its last one.
    #[serde(skip)]
    scrapers: HashMap<u64, (Duration, ScrapeInterval)>,
    /// An instant, and the time on this timeline at that instant.
    #[serde(skip)]
    origin: Option<(Instant, Duration)>,
}

impl Timeline {
    pub fn time(&self, now: Instant) -> Duration {
        self.origin.map_or(Duration::ZERO, |(instant, time)| time + now.saturating_duration_since(instant))
    }

    /// For a timeline that was stored: says what its time is now.
    pub fn resume(&mut self, time: Duration, now: Instant) {
        self.origin = Some((now, time));
    }

    /// How long before `time` the last round was.
    pub fn idle_time(&self, time: Duration) -> Duration {
        time.saturating_sub(self.last_round_at.unwrap_or(time))
    }

    /// For how long an absent member is remembered, however many rounds there are.
    pub fn retention(&self) -> Duration {
        let of_scrapers = self.scrapers.values().map(|(_, interval)| interval.longest);
        let longest = of_scrapers.fold(self.interval.longest, Duration::max);
        // Half an interval more, since scrapes are never quite on time.
        MIN_TIME.max(longest.saturating_mul(2 * MIN_ROUNDS + 1) / 2)
    }

    pub fn note_scraper(&mut self, scraper: u64, now: Instant) {
        self.origin.get_or_insert((now, Duration::ZERO));
        let time = self.time(now);
        if self.scrapers.len() < MAX_SCRAPERS || self.scrapers.contains_key(&scraper) {
            let (last_request, interval) =
                self.scrapers.entry(scraper).or_insert((time, ScrapeInterval::default()));
            interval.observe(time.saturating_sub(std::mem::replace(last_request, time)), time);
        }
    }

    pub fn next(&mut self, now: Instant) -> Moment {
        self.origin.get_or_insert((now, Duration::ZERO));
        let (round, time) = (RoundNumber(self.last_round.0 + 1), self.time(now));
        self.interval.observe(self.idle_time(time), time);
        (self.last_round, self.last_round_at) = (round, Some(time));

        self.scrapers
            .retain(|_, (last_request, interval)| time.saturating_sub(*last_request) <= interval.lifetime());
        let retention = self.retention();
        while self.recent.pop_front_if(|(_, then)| time.saturating_sub(*then) > retention).is_some() {}
        if self.recent.back().is_none_or(|&(_, then)| time.saturating_sub(then) >= RESOLUTION) {
            self.recent.push_back((round, time));
        }
        let by_count = RoundNumber(round.0.saturating_sub(MIN_ROUNDS));
        Moment { round, time, oldest_remembered: self.recent.front().map_or(round, |it| it.0).min(by_count) }
    }
}

/// The longest gap between rounds that has come twice in a row. One long gap alone is an outage.
#[derive(Clone, Default, Serialize, Deserialize)]
struct ScrapeInterval {
    /// The first gap, until there is a second. Zero before that.
    longest: Duration,
    /// When `longest` last came twice in a row.
    confirmed_at: Option<Duration>,
    last_gap: Option<Duration>,
    last_gap_at: Duration,
}

impl ScrapeInterval {
    fn lifetime(&self) -> Duration {
        INTERVAL_LIFETIME.max(self.longest.saturating_mul(2 * MIN_ROUNDS))
    }

    fn observe(&mut self, gap: Duration, time: Duration) {
        if time.saturating_sub(self.confirmed_at.unwrap_or(self.last_gap_at)) > self.lifetime() {
            (self.longest, self.confirmed_at) = (Duration::ZERO, None);
        }
        if gap < MIN_INTERVAL {
            return;
        }
        self.last_gap_at = time;
        match self.last_gap.replace(gap).map(|last| last.min(gap)) {
            None => self.longest = gap,
            Some(twice) if self.confirmed_at.is_none() || twice >= self.longest - self.longest / 10 => {
                (self.longest, self.confirmed_at) = (twice, Some(time));
            }
            Some(_) => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A round follows each gap, in seconds. For how many of `later` the last round of `earlier` is remembered.
    fn remembered(earlier: &[u64], later: impl IntoIterator<Item = u64>) -> usize {
        let (mut now, mut timeline) = (Instant::now(), Timeline::default());
        let mut after = |gap: u64| {
            now += Duration::from_secs(gap);
            timeline.next(now)
        };
        let seen = earlier.iter().map(|&gap| after(gap).round).max().unwrap();
        later.into_iter().take_while(|&gap| after(gap).remembers(seen)).count()
    }

    #[test]
    fn two_minutes_or_four_rounds_whichever_is_longer() {
        assert_eq!([10, 30, 600].map(|gap| remembered(&[0], [gap; 20])), [12, 4, 4]);
    }

    #[test]
    fn a_fast_client_does_not_shorten_the_time() {
        assert_eq!(remembered(&[0, 300], [1; 2000]), 1350);
        assert_eq!(remembered(&[0, 300, 300], [10; 200]), 135);
    }

    #[test]
    fn a_scraper_counts_beside_a_loop_that_never_stops() {
        let (start, mut timeline) = (Instant::now(), Timeline::default());
        for second in 0..10_000 {
            let now = start + Duration::from_secs(second);
            if second % 300 == 7 {
                timeline.note_scraper(1, now);
            }
            timeline.next(now);
        }
        assert_eq!(timeline.retention(), Duration::from_secs(1350));
    }

    #[test]
    fn one_outage_does_not_lengthen_it() {
        assert_eq!(remembered(&[0, 30, 30, 3000], [30; 20]), 4);
        assert_eq!(remembered(&[0, 3000, 30], [30; 20]), 4);
    }

    #[test]
    fn a_slow_client_that_has_left_counts_for_an_hour() {
        assert_eq!(remembered(&[&[0, 300, 300][..], &[30; 121]].concat(), [30; 20]), 4);
    }
}
