//! Finds what someone means by part of a name: a metric, or a label's value.

use std::collections::BTreeMap;
use std::path::Path;

use regex::bytes::{Regex, RegexBuilder};
use tokio_util::sync::CancellationToken;

use super::block::{BlockHandles, Handle};
use super::label_filter::escaped;
use super::request::QueryError;
use crate::exposition::parse_labels;
use crate::history::files::{Damage, IndexSize, LabelFile, ReadError, SampleFile, list_blocks};
use crate::history::time::TimeRange;
use crate::memory::{MemoryLimit, Priority};
use crate::model::NAME_LABEL;
use crate::promql::{label_name, quote};
use crate::rules::PartitionNaming;

/// Past this many, it is quicker to type more than to read on.
const MAX_FOUND: usize = 100;

/// A label's value. A metric is a value of `__name__`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Found {
    pub label: String,
    /// Without its partition.
    pub value: String,
    /// It also stands with a partition's number after it.
    pub is_partitioned: bool,
}

impl Found {
    /// Selects its series, those of all partitions included.
    pub fn selector(&self) -> String {
        let (operator, value) = match self.is_partitioned {
            true => ("=~", PartitionNaming::built_in().regex_for(&self.value)),
            false => ("=", self.value.clone()),
        };
        format!("{{{}{operator}{}}}", label_name(&self.label), quote(&value))
    }
}

#[derive(Debug, Default)]
pub struct SearchResult {
    pub found: Vec<Found>,
    /// The search stopped early.
    pub has_more: bool,
}

struct Search {
    in_value: Regex,
    in_text: Regex,
    /// By label and value: whether it is partitioned.
    found: BTreeMap<(String, String), bool>,
}

pub fn search(
    directory: &Path,
    text: &str,
    range: TimeRange,
    memory: &MemoryLimit,
    cancellation: &CancellationToken,
    damaged: &mut Vec<Damage>,
) -> Result<SearchResult, QueryError> {
    let regex = |text: &str| {
        let regex =
            RegexBuilder::new(&regex::escape(text)).case_insensitive(true).size_limit(1 << 20).build();
        regex.map_err(|_| QueryError::Invalid("the text to search for is too long".to_owned()))
    };
    let in_value = regex(text)?;
    let in_text = regex(&escaped(text))?;
    let mut search = Search { in_value, in_text, found: BTreeMap::new() };
    let mut note = |outcome| match outcome {
        Ok(()) => Ok(()),
        Err(ReadError::Damaged(damage)) => {
            damaged.push(damage);
            Ok(())
        }
        Err(ReadError::Io(error)) => Err(error),
    };
    // Newest first: if the search stops early, it has what exists now.
    for block in list_blocks(directory)?.iter().rev().filter(|block| block.may_overlap(range)) {
        if cancellation.is_cancelled() {
            return Err(QueryError::Stopped);
        }
        let handles = BlockHandles::open(&block.path(directory), range, range)?;
        let index_bytes =
            handles.samples.iter().chain(&handles.labels).map(|handle| IndexSize::of(&handle.file).whole);
        let mut index = memory.spare_share(Priority::Low);
        index.try_resize(index_bytes.max().unwrap_or(0)).map_err(|_| QueryError::no_memory(memory))?;
        for Handle { path, file, .. } in handles.samples {
            note(SampleFile::open(path, file).map(|file| search.add_names(&file)))?;
        }
        for Handle { path, file, .. } in handles.labels {
            note(LabelFile::open(path, file).and_then(|file| search.add_values(file)))?;
        }
        if search.is_full() {
            break;
        }
    }
    let has_more = search.is_full();
    let found = search.found.into_iter().take(MAX_FOUND);
    let found = found.map(|((label, value), is_partitioned)| Found { label, value, is_partitioned });
    Ok(SearchResult { found: found.collect(), has_more })
}

impl Search {
    fn is_full(&self) -> bool {
        self.found.len() > MAX_FOUND
    }

    fn add_names(&mut self, file: &SampleFile) {
        for (metric, _) in file.chunks() {
            if !self.is_full() && self.in_value.is_match(metric.name.as_bytes()) {
                self.found.insert((NAME_LABEL.to_owned(), metric.name.to_string()), false);
            }
        }
    }

    fn add_values(&mut self, mut file: LabelFile) -> Result<(), ReadError> {
        for chunk in 0..file.chunk_count() {
            if self.is_full() {
                break;
            }
            let chunk = file.read(chunk)?;
            let texts = chunk.texts().map(|(_, text)| text).filter(|text| self.in_text.is_match(text));
            for labels in texts.filter_map(|text| parse_labels(str::from_utf8(text).ok()?).ok()) {
                for (label, value) in
                    labels.iter().filter(|(_, value)| self.in_value.is_match(value.as_bytes()))
                {
                    let topic = PartitionNaming::built_in().split(value).map(|(topic, _)| topic);
                    let key = (label.to_owned(), topic.unwrap_or(value).to_owned());
                    *self.found.entry(key).or_default() |= topic.is_some();
                }
            }
        }
        Ok(())
    }
}
