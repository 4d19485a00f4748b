//! The names of format 1: `STATE_DIR/history/JOB/START-STREAM/{labels,samples}-FIRST-LAST.parquet`.
//!
//! They do not tell how many rounds a file has. So its [`BlockName`] has 0 `rounds`, and START as its `id`.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::Context;

use crate::history::layout::{BlockName, Stream, list};
use crate::history::time::Timestamp;

/// The times of the first and the last round in a file. Of two that start together, the longer sorts first.
type FileTimes = (Timestamp, Reverse<Timestamp>);

/// Names the samples file that the directory's first round had.
pub fn parse_directory(text: &str) -> Option<BlockName> {
    let (start, stream) = text.split_once('-')?;
    let first = Timestamp(start.parse().ok()?);
    let stream = Stream::parse(stream)?;
    let name = BlockName { stream, first, last: first, rounds: 0, id: first.0.cast_unsigned() };
    (directory_name(name) == text).then_some(name)
}

pub fn directory_start(name: BlockName) -> Timestamp {
    Timestamp(name.id.cast_signed())
}

fn directory_name(name: BlockName) -> String {
    format!("{}-{}", directory_start(name).0, name.stream)
}

fn directory_of(job_directory: &Path, name: BlockName) -> PathBuf {
    job_directory.join(directory_name(name))
}

fn file_name(kind: &str, (first, Reverse(last)): FileTimes) -> String {
    format!("{kind}-{}-{}.parquet", first.0, last.0)
}

fn list_files(directory: &Path, kind: &str) -> io::Result<Vec<FileTimes>> {
    let parse = |text: &str| {
        let (_, times) = text.strip_suffix(".parquet")?.split_once('-')?;
        let (first, last) = times.split_once('-')?;
        let times = (Timestamp(first.parse().ok()?), Reverse(Timestamp(last.parse().ok()?)));
        (file_name(kind, times) == text).then_some(times)
    };
    list(directory, parse).map_err(|error| at(directory, &error))
}

pub(super) fn at(path: &Path, error: &io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("cannot read {}: {error}", path.display()))
}

pub(super) fn samples_path(job_directory: &Path, name: BlockName) -> PathBuf {
    directory_of(job_directory, name).join(file_name("samples", (name.first, Reverse(name.last))))
}

/// The files that may have a block's label sets, in the order of their numbers.
pub(super) fn labels_paths(job_directory: &Path, name: BlockName) -> io::Result<Vec<PathBuf>> {
    let directory = directory_of(job_directory, name);
    let files = list_files(&directory, "labels")?.into_iter().filter(|&(first, _)| first <= name.last);
    Ok(files.map(|times| directory.join(file_name("labels", times))).collect())
}

/// False only if the block is known to be gone.
pub fn exists(job_directory: &Path, name: BlockName) -> bool {
    samples_path(job_directory, name).try_exists().unwrap_or(true)
}

/// Each block with its size, which for a directory's last includes the labels. It opens no file.
///
/// A directory without samples gives a block that does not [exist](exists), so that it is deleted too.
pub fn list_blocks(job_directory: &Path) -> io::Result<Vec<(BlockName, u64)>> {
    let length = |path: &PathBuf| path.metadata().map_or(0, |file| file.len());
    let mut blocks = Vec::new();
    for start in list(job_directory, parse_directory).map_err(|error| at(job_directory, &error))? {
        let files = match list_files(&directory_of(job_directory, start), "samples") {
            Err(error) if error.kind() == io::ErrorKind::NotADirectory => continue,
            files => files?,
        };
        let named = |(first, Reverse(last))| BlockName { first, last, ..start };
        let mut names = Vec::from_iter(files.into_iter().map(named));
        let last = names.pop().unwrap_or(start);
        let size = |name| length(&samples_path(job_directory, name));
        blocks.extend(names.into_iter().map(|name| (name, size(name))));
        let labels: u64 = labels_paths(job_directory, last)?.iter().map(length).sum();
        blocks.push((last, size(last) + labels));
    }
    Ok(blocks)
}

/// Deletes a block, and its directory if no other is left there. What is gone already is no error.
pub fn remove(job_directory: &Path, name: BlockName) -> anyhow::Result<()> {
    let directory = directory_of(job_directory, name);
    let unless_gone = |outcome: io::Result<()>| match outcome {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        outcome => outcome.with_context(|| format!("cannot delete in {}", directory.display())),
    };
    unless_gone(fs::remove_file(samples_path(job_directory, name)))?;
    if list_files(&directory, "samples")?.is_empty() {
        unless_gone(fs::remove_dir_all(&directory))?;
    }
    Ok(())
}
