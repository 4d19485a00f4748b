//! The names of history's directories and files. They hold all that is needed to find a range of time.
//!
//! `STATE_DIR/history/JOB/START-STREAM/{labels,samples}-FIRST-LAST.parquet`, with times in milliseconds.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fmt, fs, io};

use xxhash_rust::xxh3::xxh3_64;

use crate::history::time::{TimeRange, Timestamp};

/// No round of a block is later than this after the block's start.
pub const MAX_BLOCK_SPAN: Duration = Duration::from_secs(60 * 60);

/// A file has such a name until it is whole.
pub const TEMPORARY_PREFIX: &str = ".writing-";

pub fn job_directory(state_dir: &Path, job: &str) -> PathBuf {
    state_dir.join("history").join(job)
}

/// The names of the jobs that have a directory, in order.
pub fn recorded_jobs(state_dir: &Path) -> io::Result<Vec<String>> {
    let is_job = |name: &str| match list_blocks(&job_directory(state_dir, name)) {
        Ok(blocks) => !blocks.is_empty(),
        // A query of that job then gives the cause.
        Err(error) => error.kind() != io::ErrorKind::NotADirectory,
    };
    list(&state_dir.join("history"), |name| is_job(name).then(|| name.to_owned()))
}

/// The entries that `parse` knows, in order. A directory that is not there has none.
fn list<T: Ord>(directory: &Path, parse: impl Fn(&str) -> Option<T>) -> io::Result<Vec<T>> {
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
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stream {
    AllTargets,
    /// A target that is scraped on its own, by a hash of its name.
    OneTarget(u64),
}

impl Stream {
    pub fn of_target(name: &str) -> Stream {
        Stream::OneTarget(xxh3_64(name.as_bytes()))
    }
}

/// Sorts by stream, and then by time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct BlockName {
    pub stream: Stream,
    pub start: Timestamp,
}

impl BlockName {
    pub fn parse(text: &str) -> Option<BlockName> {
        let (start, stream) = text.split_once('-')?;
        let stream = match stream {
            "all" => Stream::AllTargets,
            hash => Stream::OneTarget(u64::from_str_radix(hash, 16).ok()?),
        };
        Some(BlockName { stream, start: Timestamp(start.parse().ok()?) })
            .filter(|name| name.to_string() == text)
    }

    pub fn path(self, job_directory: &Path) -> PathBuf {
        job_directory.join(self.to_string())
    }

    pub fn may_overlap(self, range: TimeRange) -> bool {
        range.overlaps(TimeRange { start: self.start, end: self.start + MAX_BLOCK_SPAN })
    }
}

impl fmt::Display for BlockName {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.stream {
            Stream::AllTargets => write!(out, "{}-all", self.start.0),
            Stream::OneTarget(hash) => write!(out, "{}-{hash:016x}", self.start.0),
        }
    }
}

pub fn list_blocks(job_directory: &Path) -> io::Result<Vec<BlockName>> {
    list(job_directory, BlockName::parse)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum FileKind {
    Labels,
    Samples,
}

/// `first` and `last` are the times of the first and the last round that went into the file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct FileName {
    pub kind: FileKind,
    pub first: Timestamp,
    pub last: Timestamp,
}

impl FileName {
    fn parse(text: &str) -> Option<FileName> {
        let (kind, times) = text.strip_suffix(".parquet")?.split_once('-')?;
        let (first, last) = times.split_once('-')?;
        let kind = if kind == "labels" { FileKind::Labels } else { FileKind::Samples };
        let name =
            FileName { kind, first: Timestamp(first.parse().ok()?), last: Timestamp(last.parse().ok()?) };
        (name.to_string() == text).then_some(name)
    }

    pub fn path(self, block_directory: &Path) -> PathBuf {
        block_directory.join(self.to_string())
    }

    pub fn range(self) -> TimeRange {
        TimeRange { start: self.first, end: self.last }
    }
}

impl fmt::Display for FileName {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = match self.kind {
            FileKind::Labels => "labels",
            FileKind::Samples => "samples",
        };
        write!(out, "{kind}-{}-{}.parquet", self.first.0, self.last.0)
    }
}

/// The files of a block, each kind in the order of time.
#[derive(Debug, Default)]
pub struct BlockFiles {
    pub labels: Vec<FileName>,
    pub samples: Vec<FileName>,
    /// Files that compaction has merged into another, and not yet deleted.
    pub superseded: Vec<FileName>,
}

impl BlockFiles {
    pub fn list(block_directory: &Path) -> io::Result<BlockFiles> {
        let all = list(block_directory, FileName::parse)?;
        let mut files = BlockFiles::default();
        for &name in &all {
            let supersedes = |other: &FileName| {
                *other != name && other.kind == name.kind && other.range().covers(name.range())
            };
            match name.kind {
                _ if all.iter().any(supersedes) => files.superseded.push(name),
                FileKind::Labels => files.labels.push(name),
                FileKind::Samples => files.samples.push(name),
            }
        }
        Ok(files)
    }
}
