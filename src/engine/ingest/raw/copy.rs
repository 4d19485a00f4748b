//! One raw copy in the making: takes the blocks of a body, and gives way when memory or time runs short.

use std::time::{Duration, Instant};

use super::cache::{RawCache, RawLoan, RawShelf, cache_bytes};
use super::names::NameShortage;
use super::omission::{Cause, Names, Omission};
use super::scrape::RawScrape;
use super::stager::{RawStager, Staging};
use crate::engine::Options;
use crate::exposition::reader::{Keep, PushedRead};

/// The longest wait for the target's last copy to be compressed.
const MAX_PATIENCE: Duration = Duration::from_secs(10);

/// No block takes longer. If one seems to, the whole process stood still, and giving way would not help.
const MAX_BLOCK_TIME: Duration = Duration::from_millis(40);
/// A scraper's deadline has a larger margin than this, so a copy that takes a fraction of it harms nothing.
const MIN_TIME_LEFT: Duration = Duration::from_millis(200);

/// When the scrape must be over, and the clock to tell by.
#[derive(Clone, Copy)]
pub struct TimeLimit {
    /// Of the clients that waited when the fetch began.
    pub deadline: Instant,
    /// A read that goes on past `deadline` is for a later client, who waits until this at most.
    pub last_deadline: Instant,
    pub clock: fn() -> Instant,
}

impl TimeLimit {
    fn left_at(self, now: Instant) -> Duration {
        let deadline = if now < self.deadline { self.deadline } else { self.last_deadline };
        deadline.saturating_duration_since(now)
    }
}

pub struct RawCopy {
    /// The error is why the whole copy was given up.
    reading: Result<Reading, Cause>,
    time_limit: Option<TimeLimit>,
    /// By how much the copy has delayed the scrape.
    spent: Duration,
}

struct Reading {
    cache: RawLoan,
    read: PushedRead,
    staging: Staging,
    /// The raw labels from this index on are new in this read.
    first_new_labels: usize,
    /// How much the metrics that were left out had grown, since their labels were last freed.
    dead_bytes: usize,
}

impl RawCopy {
    pub fn begin(shelf: &mut RawShelf, options: &Options, time_limit: Option<TimeLimit>) -> RawCopy {
        let started = time_limit.map(|limit| (limit.clock)());
        let time_left = time_limit.zip(started).map(|(limit, now)| limit.left_at(now));
        let patience = time_left.map_or(MAX_PATIENCE, |left| MAX_PATIENCE.min(left / 8));
        let mut cache = shelf.lend(&options.memory, patience);
        cache.reader.begin_read();
        let staging = Staging {
            sample_bytes: cache.metrics.iter().map(|metric| metric.staged_bytes).sum(),
            label_bytes: cache.reader.interner().bytes(),
            max_labels: options.limits.labels,
            ..Staging::default()
        };
        let first_new_labels = cache.reader.interner().count();
        let reading =
            Reading { cache, read: PushedRead::default(), staging, first_new_labels, dead_bytes: 0 };
        let mut copy = RawCopy { reading: Ok(reading), time_limit, spent: Duration::ZERO };
        copy.count_time_since(started, patience + MAX_BLOCK_TIME);
        copy
    }

    /// `lines` are whole, each with its newline.
    pub fn read_block(&mut self, lines: &[u8]) {
        let Ok(reading) = &mut self.reading else { return };
        let started = self.time_limit.map(|limit| (limit.clock)());
        if let Err(cause) = reading.read_block(lines) {
            self.reading = Err(cause);
        }
        self.count_time_since(started, MAX_BLOCK_TIME);
    }

    /// Once the copy has taken a quarter of the time that the scrape has left, it leaves out what grows. At
    /// half of that time, it gives up.
    fn count_time_since(&mut self, started: Option<Instant>, at_most: Duration) {
        let (Some(limit), Some(started), Ok(reading)) = (self.time_limit, started, &mut self.reading) else {
            return;
        };
        let now = (limit.clock)();
        self.spent += now.saturating_duration_since(started).min(at_most);
        let time_left = limit.left_at(now).max(MIN_TIME_LEFT);
        reading.staging.is_in_a_hurry = self.spent > time_left / 4;
        if self.spent > time_left / 2 {
            self.reading = Err(Cause::Time);
        }
    }

    /// For a body that was read whole.
    pub fn finish(self) -> RawScrape {
        let Reading { mut cache, staging, .. } = match self.reading {
            Ok(reading) => reading,
            Err(cause) => return RawScrape::new(None, vec![Omission { names: Names::ANY, cause }]),
        };
        cache.reader.end_read();
        cache.keep = Keep::LastRead;
        let left_out = cache.metrics.iter_enumerated().filter_map(|(id, metric)| {
            let cause = metric.left_out?;
            Some(Omission { names: Names::one(cache.reader.metric(id).name()), cause })
        });
        let omissions = left_out.chain(staging.name_shortage.into_iter().flat_map(NameShortage::omissions));
        let omissions = omissions.collect();
        RawScrape::new(Some(cache), omissions)
    }
}

impl Reading {
    fn read_block(&mut self, lines: &[u8]) -> Result<(), Cause> {
        let RawCache { reader, metrics, share } = &mut *self.cache;
        let mut stager = RawStager { metrics, share, staging: &mut self.staging };
        self.read.read_block(lines, reader, &mut stager).expect("the raw stager refuses nothing");
        for id in self.staging.just_left_out.drain(..) {
            reader.skip_rest_of(id);
            if metrics[id].left_out != Some(Cause::Time) {
                self.dead_bytes += metrics[id].growth;
            }
        }
        // It takes a pass over all samples, so it must free enough to be worth that.
        if self.dead_bytes > share.size() / 16 {
            self.free_dead_labels();
        }
        let bytes = cache_bytes(&self.cache.reader) + self.staging.sample_bytes;
        if bytes != self.cache.share.size() {
            self.cache.share.resize(bytes);
        }
        if self.cache.share.must_give_way() { Err(Cause::Memory) } else { Ok(()) }
    }

    /// Frees the labels that only metrics which are now left out have brought.
    fn free_dead_labels(&mut self) {
        let is_staged = self.cache.staged_labels();
        let RawCache { reader, metrics, .. } = &mut *self.cache;
        let new_ids = reader.retain_labels(|id| id.index() < self.first_new_labels || is_staged[id]);
        metrics.iter_mut().for_each(|metric| metric.staged.renumber(&new_ids));
        self.staging.label_bytes = reader.interner().bytes();
        self.dead_bytes = 0;
    }
}
