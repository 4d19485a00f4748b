//! Chooses the rounds of one scrape loop to record, and hands them to history's own threads.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::encode::{LabelSets, RawRound, RawTarget};
use super::layout::Stream;
use super::pair::RecentRounds;
use super::service::History;
use super::time::Timestamp;
use crate::engine::{StagedScrape, TargetLabels, Time};
use crate::memory::{Evictable, Priority};

/// By default, the rounds of clients that are not scrapers are recorded about every ten seconds at most. A health
/// check or a loop in a shell would otherwise push older rounds out of `max_size`.
const MIN_INTERVAL_OF_OTHERS: Duration = Duration::from_millis(9500);

/// One target of a round.
pub struct ScrapedTarget<'a> {
    /// All that Prometheus would attach to the target's series, `job` and `instance` included.
    pub labels: TargetLabels,
    /// `None` if the fetch failed. It must have been read with [`copy_raw`](crate::engine::Options).
    pub scrape: Option<&'a StagedScrape>,
}

/// Records the rounds of one scrape loop.
pub struct Recorder {
    stream: Stream,
    /// Whether the next round is for a scraper.
    is_for_scraper: bool,
    scrapers_rounds: RecentRounds,
    others_rounds: RecentRounds,
    /// When the last recorded round that was for a scraper began.
    last_for_scraper: Option<Instant>,
    last: Option<RecordedRound>,
    /// The rounds that wait for their compression share it.
    label_sets: Option<Evictable<LabelSets>>,
}

#[derive(Clone, Copy)]
struct RecordedRound {
    started: Instant,
    time: Timestamp,
    targets_read: usize,
}

impl Recorder {
    pub fn new(stream: Stream) -> Recorder {
        Recorder {
            stream,
            is_for_scraper: false,
            scrapers_rounds: RecentRounds::default(),
            others_rounds: RecentRounds::default(),
            last_for_scraper: None,
            last: None,
            label_sets: None,
        }
    }

    /// Says that the next round is for a client that states its time-out, as Prometheus does, or that the job
    /// has started by itself.
    pub fn note_scraper(&mut self) {
        self.is_for_scraper = true;
    }

    pub fn free_memory(&mut self) {
        self.label_sets = None;
    }

    /// Hands a round to `history`, unless it is too soon after the last. It neither compresses nor waits, and
    /// a failure shows only in the status of `history`.
    pub fn record(&mut self, history: &History, started: Time, targets: &[ScrapedTarget]) {
        let time = Timestamp::from(started.wall);
        let is_for_scraper = std::mem::take(&mut self.is_for_scraper);
        let is_due = self.is_due(started.monotonic, is_for_scraper, history.settings().min_interval);
        let targets_read = targets.iter().filter(|target| target.scrape.is_some()).count();
        // A round that an impatient client has cut short must not keep out the whole one after it.
        let too_soon =
            |last: RecordedRound| (!is_due && targets_read <= last.targets_read) || last.time == time;
        if self.last.is_some_and(too_soon) {
            return;
        }
        if let Err(error) = history.check_backlog() {
            return history.count_lost_round(&error);
        }
        self.last = Some(RecordedRound { started: started.monotonic, time, targets_read });
        if is_for_scraper {
            self.last_for_scraper = Some(started.monotonic);
        }
        let raw_target = |target: &ScrapedTarget| RawTarget {
            labels: target.labels.clone(),
            is_up: target.scrape.is_some(),
            scrape: target.scrape.and_then(StagedScrape::raw).map(Arc::clone),
        };
        let label_sets =
            self.label_sets.get_or_insert_with(|| history.memory().evictable(Priority::High)).clone();
        history.submit(RawRound {
            stream: self.stream,
            time,
            targets: targets.iter().map(raw_target).collect(),
            label_sets,
        });
    }

    fn is_due(&mut self, started: Instant, is_for_scraper: bool, min_interval: Option<Duration>) -> bool {
        let recent = if is_for_scraper { &mut self.scrapers_rounds } else { &mut self.others_rounds };
        recent.push(started);
        let last_of_any = self.last.map(|last| last.started);
        let (last, interval) = match min_interval {
            Some(interval) => (last_of_any, interval),
            None if is_for_scraper => (self.last_for_scraper, recent.pair_interval()),
            None => (last_of_any, recent.pair_interval().max(MIN_INTERVAL_OF_OTHERS)),
        };
        last.is_none_or(|last| started.saturating_duration_since(last) >= interval)
    }
}
