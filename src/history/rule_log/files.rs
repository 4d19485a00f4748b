//! `JOB/rules/SINCE-BYTES-HASH.json`: each file is a text that was in force from its time until that of the next.
//!
//! Files never change, and their names alone decide which are kept. So replicas and the bucket only copy the files
//! that they lack, and all end up with the same.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::{fmt, fs};

use xxhash_rust::xxh3::xxh3_64;

use crate::history::time::Timestamp;

/// Older files are deleted once newer ones take this much. Each counts as `MIN_COUNTED_BYTES` at least, so there
/// are 2,048 at most.
const MAX_TOTAL_BYTES: u64 = 128 << 20;
const MIN_COUNTED_BYTES: u64 = 64 << 10;

/// Sorts by time. Of two with the same time, an empty one comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RuleFileName {
    pub(super) since: Timestamp,
    pub(super) content: Fingerprint,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Fingerprint {
    bytes: u64,
    hash: u64,
}

impl Fingerprint {
    pub fn of(content: &[u8]) -> Fingerprint {
        Fingerprint { bytes: content.len() as u64, hash: xxh3_64(content) }
    }

    pub fn is_empty(self) -> bool {
        self.bytes == 0
    }
}

impl RuleFileName {
    pub fn parse(text: &str) -> Option<RuleFileName> {
        let (since, rest) = text.strip_suffix(".json")?.split_once('-')?;
        let (bytes, hash) = rest.split_once('-')?;
        let content = Fingerprint { bytes: bytes.parse().ok()?, hash: u64::from_str_radix(hash, 16).ok()? };
        let name = RuleFileName { since: Timestamp(since.parse().ok()?), content };
        (name.to_string() == text && content.bytes <= MAX_TOTAL_BYTES).then_some(name)
    }

    /// `None` if the rules of that time are not known.
    pub fn in_force(all: Vec<RuleFileName>, time: Timestamp) -> Option<RuleFileName> {
        all.into_iter().filter(|name| name.since <= time).max().filter(|name| !name.content.is_empty())
    }

    /// The size of the file.
    pub fn bytes(self) -> u64 {
        self.content.bytes
    }

    /// The oldest, which are not kept. `all` may be in any order, and may repeat a name.
    pub fn surplus(all: &[RuleFileName]) -> Vec<RuleFileName> {
        let mut newer_bytes = 0;
        let is_kept = |name: &RuleFileName| {
            let is_kept = newer_bytes < MAX_TOTAL_BYTES;
            newer_bytes += name.bytes().max(MIN_COUNTED_BYTES);
            is_kept
        };
        BTreeSet::from_iter(all.iter().copied()).into_iter().rev().skip_while(is_kept).collect()
    }

    fn check(self, content: &[u8]) -> io::Result<()> {
        if Fingerprint::of(content) == self.content {
            return Ok(());
        }
        Err(io::Error::new(io::ErrorKind::InvalidData, format!("rules/{self} does not match its checksum")))
    }
}

impl fmt::Display for RuleFileName {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}-{}-{:016x}.json", self.since.0, self.content.bytes, self.content.hash)
    }
}

/// A job's folder of them. Every call waits for the disk.
#[derive(Clone, Debug)]
pub struct RuleFiles {
    directory: PathBuf,
}

impl RuleFiles {
    pub fn new(job_directory: &Path) -> RuleFiles {
        RuleFiles { directory: job_directory.join("rules") }
    }

    /// The oldest first.
    pub fn list(&self) -> io::Result<Vec<RuleFileName>> {
        let entries = match fs::read_dir(&self.directory) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries?,
        };
        let mut names = Vec::new();
        for entry in entries {
            names.extend(entry?.file_name().to_str().and_then(RuleFileName::parse));
        }
        names.sort();
        Ok(names)
    }

    pub fn read(&self, name: RuleFileName) -> io::Result<Vec<u8>> {
        let content = fs::read(self.path(name))?;
        name.check(&content)?;
        Ok(content)
    }

    /// Those of another's files that this folder lacks, and would keep. The newest come first, so that while they are
    /// added no text seems to last through the time of one that is still missing.
    pub fn missing(&self, offered: &[RuleFileName]) -> io::Result<Vec<RuleFileName>> {
        let own = self.list()?;
        let newest_surplus = RuleFileName::surplus(&[&own, offered].concat()).into_iter().max();
        let is_missing =
            |name: &RuleFileName| Some(*name) > newest_surplus && own.binary_search(name).is_err();
        Ok(BTreeSet::from_iter(offered.iter().copied().filter(is_missing)).into_iter().rev().collect())
    }

    /// The file appears whole or not at all.
    pub fn add(&self, name: RuleFileName, content: &[u8]) -> io::Result<()> {
        name.check(content)?;
        fs::create_dir_all(&self.directory)?;
        // The library's own message has the random name in it, which would make each failure look new.
        let mut file = tempfile::NamedTempFile::new_in(&self.directory).map_err(|error| error.kind())?;
        file.as_file_mut().write_all(content)?;
        file.as_file().sync_all()?;
        file.persist(self.path(name))?;
        #[cfg(unix)]
        fs::File::open(&self.directory)?.sync_all()?;
        // The oldest goes first, so that a kill leaves no text that seems to last through the time of a deleted one.
        for old in RuleFileName::surplus(&self.list()?).into_iter().rev() {
            match fs::remove_file(self.path(old)) {
                Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }

    fn path(&self, name: RuleFileName) -> PathBuf {
        self.directory.join(name.to_string())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn name(since: i64, bytes: u64) -> RuleFileName {
        RuleFileName { since: Timestamp(since), content: Fingerprint { bytes, hash: 0 } }
    }

    #[test]
    fn the_oldest_are_surplus_past_a_number_or_a_size() {
        let small = Vec::from_iter((0..2050).map(|since| name(since, 10)));
        assert_eq!(RuleFileName::surplus(&[&small[..], &small].concat()), [name(1, 10), name(0, 10)]);
        let large = [name(0, 10), name(1, 100 << 20), name(2, 100 << 20)];
        assert_eq!(RuleFileName::surplus(&large), [name(0, 10)]);
    }

    #[test]
    fn a_copy_takes_what_it_lacks_and_would_keep_and_checks_it() {
        let folder = tempfile::tempdir().unwrap();
        let files = RuleFiles::new(folder.path());
        let own = RuleFileName { since: Timestamp(5), content: Fingerprint::of(b"a") };
        assert!(files.add(own, b"b").unwrap_err().to_string().contains("checksum"));
        files.add(own, b"a").unwrap();
        assert_eq!(files.list().unwrap(), [own]);
        let large = name(1, MAX_TOTAL_BYTES);
        assert_eq!(files.missing(&[name(0, 1), large, own]).unwrap(), [large]);
        fs::write(files.path(own), "b").unwrap();
        assert!(files.read(own).unwrap_err().to_string().contains("checksum"));
    }
}
