//! Chooses the rounds of one scrape loop to record, and hands them to history's own threads.

use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, ensure};

use super::encode::{BlockWriter, RawRound, RawTarget};
use super::files::{MAX_BLOCK_SPAN, Stream};
use super::pair::RecentRounds;
use super::store::History;
use super::time::Timestamp;
use crate::engine::{StagedScrape, TargetLabels, Time};
use crate::memory::{Evictable, Priority};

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
    recent: RecentRounds,
    last: Option<RecordedRound>,
    /// The rounds that wait for their compression share it.
    block: Option<Evictable<BlockWriter>>,
}

#[derive(Clone, Copy)]
struct RecordedRound {
    started: Instant,
    time: Timestamp,
    targets_read: usize,
}

impl Recorder {
    pub fn new(stream: Stream) -> Recorder {
        Recorder { stream, recent: RecentRounds::default(), last: None, block: None }
    }

    /// Frees its memory, and lets the rounds so far be compacted.
    pub fn close_block(&mut self) {
        self.block = None;
    }

    /// Hands a round to `history`, unless it is too soon after the last. It neither compresses nor waits, and
    /// a failure shows only in the status of `history`.
    pub fn record(&mut self, history: &History, started: Time, targets: &[ScrapedTarget]) {
        let time = Timestamp::from(started.wall);
        self.recent.push(started.monotonic);
        let min_interval = history.settings().min_interval.unwrap_or_else(|| self.recent.pair_interval());
        let targets_read = targets.iter().filter(|target| target.scrape.is_some()).count();
        // A round that an impatient client has cut short must not keep out the whole one after it.
        let too_soon = |last: RecordedRound| {
            let since_last = started.monotonic.saturating_duration_since(last.started);
            (since_last < min_interval && targets_read <= last.targets_read) || last.time == time
        };
        if self.last.is_some_and(too_soon) {
            return;
        }
        if let Err(error) = self.check_clock(time).and_then(|()| history.check_backlog()) {
            return history.count_lost_round(&error);
        }
        self.last = Some(RecordedRound { started: started.monotonic, time, targets_read });
        let raw_target = |target: &ScrapedTarget| RawTarget {
            labels: target.labels.clone(),
            is_up: target.scrape.is_some(),
            scrape: target.scrape.and_then(StagedScrape::raw).map(Arc::clone),
        };
        let block = self.block.get_or_insert_with(|| history.memory().evictable(Priority::High)).clone();
        history.submit(RawRound {
            stream: self.stream,
            time,
            targets: targets.iter().map(raw_target).collect(),
            block,
        });
    }

    /// If the clock has stepped back, recording the same minutes again would make counters go up and down.
    /// After a very large step, the old times were the wrong ones, and waiting for them could take years.
    fn check_clock(&self, time: Timestamp) -> Result<()> {
        if let Some(last) = self.last.map(|last| last.time).filter(|&last| last > time) {
            ensure!(
                last.since(time) > MAX_BLOCK_SPAN,
                "the clock stepped back: recording goes on after {last}"
            );
        }
        Ok(())
    }
}
