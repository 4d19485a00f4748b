//! What a job's history has done and what goes wrong, for the log, the status page and the metrics.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use anyhow::anyhow;
use tracing::{info, warn};

use crate::fault::Fault;
use crate::history::holes::Hole;
use crate::history::layout::Stream;
use crate::history::peers::PeersStatus;
use crate::history::scan::Damage;
use crate::history::store::Shortfall;
use crate::history::time::{TimeRange, Timestamp};

/// A disk that has not finished a round in this time is reported, though no round is lost yet.
const STALL: Duration = Duration::from_secs(60);
/// A target that is scraped on its own may never be again. Its holes are then shown for this long.
const HOLES_SHOWN_FOR: Duration = Duration::from_secs(15 * 60);

#[derive(Clone, Debug, Default)]
pub struct HistoryStatus {
    pub bytes: u64,
    pub max_size: u64,
    pub retention: Duration,
    pub shortfall: Option<Shortfall>,
    /// What the volume leaves to the job, if that is less than `max_size`.
    pub volume_limit: Option<u64>,
    /// From the first round to the last.
    pub range: Option<TimeRange>,
    pub rounds_recorded: u64,
    /// Those of them that lack some metric.
    pub rounds_incomplete: u64,
    pub rounds_lost: u64,
    pub queries_answered: u64,
    pub queries_refused: u64,
    /// Why the last round was not recorded.
    pub recording_error: Option<String>,
    /// Why blocks could not be deleted, compacted or uploaded.
    pub upkeep_errors: Vec<String>,
    pub damaged: Vec<Damage>,
    /// What the last round of each scrape loop lacks.
    pub left_out: Vec<Hole>,
    pub bucket: Option<BucketStatus>,
    /// `None` without replicas.
    pub peers: Option<PeersStatus>,
}

#[derive(Clone, Debug)]
pub struct BucketStatus {
    pub url: String,
    /// `None` until the bucket has been listed.
    pub bytes: Option<u64>,
    /// What waits on disk for this replica to upload it, and for how long it has.
    pub backlog_bytes: u64,
    pub backlog_age: Duration,
}

impl HistoryStatus {
    /// How far back history will reach at the present rate of growth.
    pub fn expected_span(&self) -> Duration {
        self.shortfall.map_or(self.retention, |shortfall| shortfall.span)
    }

    pub fn errors(&self) -> impl Iterator<Item = &String> {
        let copying = self.peers.iter().flat_map(|peers| &peers.error);
        self.recording_error.iter().chain(&self.upkeep_errors).chain(copying)
    }
}

#[derive(Default)]
pub struct State {
    /// Rounds that were handed over, and those of them that have been written or lost.
    pub submitted: u64,
    pub finished: u64,
    /// The time and the size of each round that waits for the disk, oldest first.
    pub backlog: VecDeque<(Timestamp, usize)>,
    pub rounds_recorded: u64,
    pub rounds_incomplete: u64,
    pub rounds_lost: u64,
    pub queries_answered: u64,
    pub queries_refused: u64,
    pub recording: Task,
    pub deleting: Task,
    pub compacting: Task,
    pub uploading: Task,
    pub using_bucket: Task,
    /// When the oldest block that failed to be uploaded began to wait. Compaction may have replaced it since.
    pub backlog_since: Option<Instant>,
    /// Whether the compacting thread has a stream in hand.
    pub is_compacting: bool,
    /// Whether it is to go on without waiting for more rounds.
    pub compaction_is_forced: bool,
    /// Holds no empty list.
    pub left_out: BTreeMap<Stream, Vec<Hole>>,
    pub shortfall: Option<Shortfall>,
    leaving_out: Fault,
}

impl State {
    pub fn count_round(&mut self, job: &str, outcome: Result<(), &anyhow::Error>) {
        match outcome {
            Ok(()) => self.rounds_recorded += 1,
            Err(_) => self.rounds_lost += 1,
        }
        self.recording.note(job, "record", outcome);
    }

    pub fn note_shortfall(&mut self, job: &str, shortfall: Option<Shortfall>) {
        match (std::mem::replace(&mut self.shortfall, shortfall), shortfall) {
            (None, Some(shortfall)) => warn!(job, "{shortfall}"),
            (Some(_), None) => info!(job, "history has room for its retention again"),
            _ => {}
        }
    }

    pub fn slow_disk(&self) -> anyhow::Error {
        anyhow!("the disk is too slow: {} rounds wait for it", self.backlog.len())
    }

    /// Whether rounds have waited for the disk for so long that it may never answer.
    pub fn is_stalled(&self) -> bool {
        let ends = self.backlog.front().zip(self.backlog.back());
        self.backlog.len() > 2 && ends.is_some_and(|((first, _), (last, _))| last.since(*first) >= STALL)
    }

    pub fn note_holes(&mut self, job: &str, stream: Stream, time: Timestamp, holes: &[Hole]) {
        self.left_out
            .retain(|&other, holes| other != stream && time.since(holes[0].times[0]) < HOLES_SHOWN_FOR);
        if !holes.is_empty() {
            self.left_out.insert(stream, holes.to_vec());
        }
        for message in holes.iter().map(Hole::summary) {
            if self.leaving_out.is_new(&message) {
                warn!(job, "{message}");
            }
        }
        if self.left_out.is_empty() && self.leaving_out.clear() {
            info!(job, "history records every metric again");
        }
    }
}

/// Work that is tried again and again.
#[derive(Default)]
pub struct Task {
    pub error: Option<String>,
    fault: Fault,
}

impl Task {
    pub fn note(&mut self, job: &str, verb: &str, outcome: Result<(), &anyhow::Error>) {
        self.error = outcome.err().map(|error| format!("history cannot {verb}: {error:#}"));
        match &self.error {
            Some(error) if self.fault.is_new(error) => warn!(job, "{error}"),
            None if self.fault.clear() => info!(job, "history can {verb} again"),
            _ => {}
        }
    }
}
