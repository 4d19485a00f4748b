//! Numbers an engine's rounds, and decides how long a member that is absent is remembered.
//!
//! A member is remembered through a gap of an hour. A scrape falls on either side of the gap, so on top of that
//! come 2 minutes or 4 scrapes, whichever is longer. The scrapes are those of the slowest regular client, so a
//! client that asks in a tight loop does not shorten the time.
//!
//! A round is *hasty* if it was cut short for a client with a short time-out, while one with a longer time-out
//! scrapes too. The targets that such a round lacks have had no gap.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use foldhash::HashMap;

/// The longest gap that loses no increase.
pub const LONGEST_GAP: Duration = Duration::from_secs(3600);
const MIN_TIME: Duration = Duration::from_secs(120);
const MIN_ROUNDS: u32 = 4;

/// Rounds that are closer together than this tell nothing about a scrape interval.
const MIN_INTERVAL: Duration = Duration::from_secs(5);
/// How long a scrape interval counts after it was last seen, at the least.
const INTERVAL_LIFETIME: Duration = Duration::from_secs(3600);
/// Rounds within this time of each other are forgotten together, which bounds the list of them.
const RESOLUTION: Duration = Duration::from_secs(1);

const MAX_SCRAPERS: usize = 64;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RoundNumber(pub u32);

/// A round that is being committed, and what it remembers.
#[derive(Clone, Copy)]
pub struct Moment {
    pub round: RoundNumber,
    /// Since the first round, across restarts.
    pub time: Duration,
    /// Since the last round that was not hasty. Zero in a hasty round.
    pub since_last_round: Duration,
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

    /// The same round, remembering only the last 4.
    pub fn last_rounds(self) -> Moment {
        Moment { oldest_remembered: RoundNumber(self.round.0.saturating_sub(MIN_ROUNDS)), ..self }
    }

    /// `time` in whole seconds.
    pub fn seconds(self) -> u32 {
        self.time.as_secs() as u32
    }
}

/// The rounds that a member has missed.
#[derive(Clone, Copy)]
pub struct Gap {
    /// The last round that saw the member.
    pub after: RoundNumber,
    pub seconds: f32,
}

#[derive(Default)]
pub struct Timeline {
    pub last_round: RoundNumber,
    pub last_round_at: Option<Duration>,
    /// The rounds that are remembered by their time, oldest first. Each entry stands for those up to the next.
    pub recent: VecDeque<(RoundNumber, Duration)>,
    /// Between rounds, whoever asked for them.
    pub interval: ScrapeInterval,
    /// Between the requests of each scraper, which a faster client does not hide. With the time of its last one.
    scrapers: HashMap<u64, (Duration, ScrapeInterval)>,
    /// The last round that was not hasty, and its time, if hasty ones have followed it.
    before_hasty_rounds: Option<(RoundNumber, Duration)>,
    /// An instant, and the time on this timeline at that instant.
    origin: Option<(Instant, Duration)>,
}

impl Timeline {
    pub fn bytes(&self) -> usize {
        self.recent.capacity() * size_of::<(RoundNumber, Duration)>()
    }

    pub fn time(&self, now: Instant) -> Duration {
        self.origin.map_or(Duration::ZERO, |(instant, time)| {
            time.saturating_add(now.saturating_duration_since(instant))
        })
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
        LONGEST_GAP.saturating_add(self.a_few_scrapes())
    }

    fn a_few_scrapes(&self) -> Duration {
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
            let previous = std::mem::replace(last_request, time);
            interval.observe(time.saturating_sub(previous), time);
        }
    }

    /// Whether a scraper with a longer time-out than this one has asked lately.
    pub fn has_more_patient_scraper_than(&self, scraper: u64, now: Instant) -> bool {
        let time = self.time(now);
        let has_asked_lately = |last_request: Duration| time.saturating_sub(last_request) <= MIN_TIME;
        self.scrapers
            .iter()
            .any(|(&other, &(last_request, _))| other > scraper && has_asked_lately(last_request))
    }

    /// The last round that was not hasty. A member that it or a later one has seen has had no gap.
    pub fn last_patient_round(&self) -> RoundNumber {
        self.before_hasty_rounds.map_or(self.last_round, |(round, _)| round)
    }

    /// Starts a round. A hasty one does not count as time that has passed: that time goes to the next normal round.
    /// Otherwise a total would estimate the increase of the targets that the hasty round lacks, and later get their
    /// real increase as well.
    pub fn next(&mut self, now: Instant, is_hasty: bool) -> Moment {
        let last = (self.last_round, self.last_round_at.unwrap_or(self.time(now)));
        let (round, time) = self.before_hasty_rounds.unwrap_or(last);
        self.before_hasty_rounds = is_hasty.then_some((round, time));
        let moment = self.advance(now);
        let since_last_round = if is_hasty { Duration::ZERO } else { moment.time.saturating_sub(time) };
        Moment { since_last_round, ..moment }
    }

    fn advance(&mut self, now: Instant) -> Moment {
        self.origin.get_or_insert((now, Duration::ZERO));
        let round = RoundNumber(self.last_round.0.saturating_add(1));
        let time = self.time(now);
        self.interval.observe(self.idle_time(time), time);
        self.last_round = round;
        self.last_round_at = Some(time);

        self.scrapers
            .retain(|_, (last_request, interval)| time.saturating_sub(*last_request) <= interval.lifetime());
        let retention = self.retention();
        while self.recent.pop_front_if(|(_, then)| time.saturating_sub(*then) > retention).is_some() {}
        if self.recent.back().is_none_or(|&(_, then)| time.saturating_sub(then) >= RESOLUTION) {
            self.recent.push_back((round, time));
        }
        self.remembering(retention)
    }

    /// The last round, remembering only what it and a few scrapes before it saw.
    pub fn lately(&self) -> Moment {
        self.remembering(self.a_few_scrapes())
    }

    fn remembering(&self, span: Duration) -> Moment {
        let round = self.last_round;
        let time = self.last_round_at.unwrap_or_default();
        let first = self.recent.partition_point(|&(_, then)| time.saturating_sub(then) > span);
        let by_time = self.recent.get(first).map_or(round, |&(round, _)| round);
        let by_count = RoundNumber(round.0.saturating_sub(MIN_ROUNDS));
        Moment { round, time, since_last_round: Duration::ZERO, oldest_remembered: by_time.min(by_count) }
    }

    /// The gap of a member that is back in the last round, and that `after` was the last to see before that.
    pub fn gap(&self, after: RoundNumber) -> Gap {
        let entry = self.recent.partition_point(|&(round, _)| round <= after).checked_sub(1);
        let length = entry.map_or(LONGEST_GAP, |entry| {
            self.last_round_at.unwrap_or_default().saturating_sub(self.recent[entry].1)
        });
        Gap { after, seconds: length.as_secs_f32() }
    }
}

/// The longest gap between rounds that has come twice in a row. One long gap alone is an outage.
#[derive(Default)]
pub struct ScrapeInterval {
    /// The first gap, until there is a second. Zero before that.
    pub longest: Duration,
    /// When `longest` last came twice in a row.
    pub confirmed_at: Option<Duration>,
    pub last_gap: Option<Duration>,
    pub last_gap_at: Duration,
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

    /// A round follows each gap, in seconds. For how many of `later` the last round of `earlier` is among the few last scrapes.
    fn remembered(earlier: &[u64], later: impl IntoIterator<Item = u64>) -> usize {
        let mut now = Instant::now();
        let mut timeline = Timeline::default();
        let mut after = |gap: u64| {
            now += Duration::from_secs(gap);
            timeline.next(now, false);
            timeline.lately()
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
        let start = Instant::now();
        let mut timeline = Timeline::default();
        for second in 0..10_000 {
            let now = start + Duration::from_secs(second);
            if second % 300 == 7 {
                timeline.note_scraper(1, now);
            }
            timeline.next(now, false);
        }
        assert_eq!(timeline.retention(), LONGEST_GAP + Duration::from_secs(1350));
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
