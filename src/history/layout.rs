//! The names of history's directories and blocks. They hold all that is needed to find a range of time.
//!
//! `STATE_DIR/history/JOB/FIRST-LAST-ROUNDS-STREAM-ID.parquet`, with times in milliseconds.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fmt, fs, io};

use xxhash_rust::xxh3::xxh3_64;

use super::format1;
use super::time::{TimeRange, Timestamp};

/// A file has such a name until it is whole.
pub const TEMPORARY_PREFIX: &str = ".writing-";

pub fn job_directory(state_dir: &Path, job: &str) -> PathBuf {
    state_dir.join("history").join(job)
}

/// The names of the jobs that have blocks, in order.
pub fn recorded_jobs(state_dir: &Path) -> io::Result<Vec<String>> {
    let block = |name: &str| BlockName::parse(name).or_else(|| format1::parse_directory(name));
    let is_job = |name: &str| match list(&job_directory(state_dir, name), block) {
        Ok(blocks) => !blocks.is_empty(),
        // A query of that job then gives the cause.
        Err(error) => error.kind() != io::ErrorKind::NotADirectory,
    };
    list(&state_dir.join("history"), |name| is_job(name).then(|| name.to_owned()))
}

/// The entries that `parse` knows, in order. A directory that is not there has none.
pub fn list<T: Ord>(directory: &Path, parse: impl Fn(&str) -> Option<T>) -> io::Result<Vec<T>> {
    let entries = match fs::read_dir(directory) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries?,
    };
    let mut known = Vec::new();
    for entry in entries {
        known.extend(entry?.file_name().to_str().and_then(&parse));
    }
    known.sort();
    Ok(known)
}

/// The rounds of one scrape loop, through all restarts. A series is stale from the first of them that lacks it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Stream {
    AllTargets,
    /// A target that is scraped on its own, by a hash of its name.
    OneTarget(u64),
}

impl Stream {
    pub fn of_target(name: &str) -> Stream {
        Stream::OneTarget(xxh3_64(name.as_bytes()))
    }

    pub fn parse(text: &str) -> Option<Stream> {
        match text {
            "all" => Some(Stream::AllTargets),
            hash => u64::from_str_radix(hash, 16).ok().map(Stream::OneTarget),
        }
    }
}

impl fmt::Display for Stream {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Stream::AllTargets => out.write_str("all"),
            Stream::OneTarget(hash) => write!(out, "{hash:016x}"),
        }
    }
}

/// Sorts by stream, and then by time. It displays as the name of the file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct BlockName {
    pub stream: Stream,
    pub first: Timestamp,
    pub last: Timestamp,
    pub rounds: u32,
    /// The upper half is a hash of the rounds' times. The lower half is random, so that two files with one name have
    /// the same bytes, whichever replica wrote them.
    pub id: u64,
}

impl BlockName {
    /// `times` ascend, and there is at least one.
    pub fn new(stream: Stream, times: &[Timestamp]) -> BlockName {
        let hash = xxh3_64(&Vec::from_iter(times.iter().flat_map(|time| time.0.to_le_bytes())));
        BlockName {
            stream,
            first: times[0],
            last: times[times.len() - 1],
            rounds: times.len() as u32,
            id: hash << 32 | u64::from(fastrand::u32(..)),
        }
    }

    pub fn parse(file_name: &str) -> Option<BlockName> {
        let mut parts = file_name.strip_suffix(".parquet")?.split('-');
        let name = BlockName {
            first: Timestamp(parts.next()?.parse().ok()?),
            last: Timestamp(parts.next()?.parse().ok()?),
            rounds: parts.next()?.parse().ok()?,
            stream: Stream::parse(parts.next()?)?,
            id: u64::from_str_radix(parts.next()?, 16).ok()?,
        };
        (name.first <= name.last && name.rounds > 0 && name.to_string() == file_name).then_some(name)
    }

    /// Such a block must be converted before it is read. Its name is not that of a file.
    pub fn is_format1(self) -> bool {
        self.rounds == 0
    }

    /// So it is with the blocks that two replicas have each compacted from the same rounds.
    pub fn has_same_rounds(self, other: BlockName) -> bool {
        let without_random_half = |name: BlockName| BlockName { id: name.id >> 32, ..name };
        without_random_half(self) == without_random_half(other)
    }

    pub fn range(self) -> TimeRange {
        TimeRange { start: self.first, end: self.last }
    }

    pub fn span(self) -> Duration {
        self.last.since(self.first)
    }

    /// Where several blocks have a round, it is read from the one with the least rank.
    pub fn rank(self) -> impl Ord + use<> {
        (std::cmp::Reverse(self.rounds), self)
    }
}

impl fmt::Display for BlockName {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let BlockName { stream, first, last, rounds, id } = self;
        write!(out, "{}-{}-{rounds}-{stream}-{id:016x}.parquet", first.0, last.0)
    }
}
