//! Finds the label sets of a block that pass a query's matchers, and reads as few chunks as it can.

use std::sync::Arc;

use memchr::memmem::Finder;

use super::request::Query;
use crate::exposition::{parse_labels, write_labels};
use crate::history::files::{ChunkExtent, LabelFile, LabelSetNumber, ReadError};
use crate::model::BOUND_LABELS;
use crate::promql::Matcher;

/// A value as it stands between the quotes of a label set's text.
pub fn escaped(value: &str) -> String {
    let mut text = String::new();
    write_labels(&mut text, [("a", value)].into_iter());
    text[r#"{a=""#.len()..text.len() - r#""}"#.len()].to_owned()
}

/// The matchers that do not depend on the metric's type, which is all but those on `le` and `quantile`.
pub struct LabelFilter<'a> {
    matchers: Vec<&'a Matcher>,
    /// The text of every label set that passes has each of these in it.
    needles: Vec<Finder<'static>>,
}

impl<'a> LabelFilter<'a> {
    pub fn new(query: &'a Query) -> LabelFilter<'a> {
        let matchers: Vec<_> =
            query.label_matchers().filter(|matcher| !BOUND_LABELS.contains(&matcher.label())).collect();
        let prefixes = matchers.iter().map(|matcher| matcher.prefix()).filter(|prefix| !prefix.is_empty());
        let needles =
            prefixes.map(|prefix| Finder::new(&format!("=\"{}", escaped(prefix))).into_owned()).collect();
        LabelFilter { matchers, needles }
    }

    fn may_pass(&self, file: &LabelFile, chunk: usize) -> bool {
        self.matchers.iter().all(|matcher| {
            matcher.prefix().is_empty() || file.may_have(chunk, matcher.label(), matcher.prefix())
        })
    }

    fn apply<'t>(&self, text: &'t [u8]) -> Option<&'t str> {
        if !self.needles.iter().all(|needle| needle.find(text).is_some()) {
            return None;
        }
        let text = str::from_utf8(text).ok()?;
        if self.matchers.is_empty() {
            return Some(text);
        }
        let labels = parse_labels(text).ok()?;
        self.matchers.iter().all(|matcher| matcher.matches(labels.get(matcher.label()))).then_some(text)
    }
}

/// A label set that passed, with its text.
type Passed = (LabelSetNumber, Arc<str>);

struct Chunk {
    file: usize,
    number: usize,
    extent: ChunkExtent,
    /// `None` until the chunk is needed.
    passed: Option<Vec<Passed>>,
}

/// The label sets of one block.
pub struct BlockLabels<'a> {
    filter: &'a LabelFilter<'a>,
    files: Vec<LabelFile>,
    /// In order, from label set 0 up to the first that is missing.
    chunks: Vec<Chunk>,
    bytes: usize,
    /// Past this, the label sets read so far are forgotten, and read again if they are needed.
    max_bytes: usize,
}

impl<'a> BlockLabels<'a> {
    pub fn new(filter: &'a LabelFilter<'a>, files: Vec<LabelFile>, max_bytes: usize) -> BlockLabels<'a> {
        let mut chunks = Vec::new();
        let mut next = LabelSetNumber(0);
        for (at, file) in files.iter().enumerate() {
            for (number, extent) in file.chunks().enumerate() {
                if extent.first == next {
                    next = LabelSetNumber(extent.last.0 + 1);
                    chunks.push(Chunk { file: at, number, extent, passed: None });
                }
            }
        }
        BlockLabels { filter, files, chunks, bytes: 0, max_bytes }
    }

    /// Whether the labels files reach as far as this label set.
    pub fn has(&self, set: LabelSetNumber) -> bool {
        self.chunks.last().is_some_and(|chunk| set <= chunk.extent.last)
    }

    /// The memory that the label sets read so far take.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// False only if no label set within `extent` passes. It reads nothing.
    pub fn may_pass(&mut self, extent: ChunkExtent) -> bool {
        let start = self.chunks.partition_point(|chunk| chunk.extent.last < extent.first);
        let end = self.chunks.partition_point(|chunk| chunk.extent.first <= extent.last);
        self.chunks[start..end].iter_mut().any(|chunk| {
            if chunk.passed.is_none() && !self.filter.may_pass(&self.files[chunk.file], chunk.number) {
                chunk.passed = Some(Vec::new());
            }
            chunk.passed.as_ref().is_none_or(|passed| {
                let next = passed.get(passed.partition_point(|(set, _)| *set < extent.first));
                next.is_some_and(|(set, _)| *set <= extent.last)
            })
        })
    }

    /// Those of `sets` that pass: the position of each, and its text. `sets` ascend.
    pub fn passing(&mut self, sets: &[LabelSetNumber]) -> Result<Vec<(usize, Arc<str>)>, ReadError> {
        let mut found = Vec::new();
        let mut start = 0;
        while let Some(&first) = sets.get(start) {
            let chunk = self.chunks.partition_point(|chunk| chunk.extent.last < first);
            let Some(last) = self.chunks.get(chunk).map(|chunk| chunk.extent.last) else { break };
            let end = start + sets[start..].iter().take_while(|&&set| set <= last).count();
            let passed = self.passed_in(chunk)?;
            found.extend((start..end).filter_map(|at| {
                let place = passed.binary_search_by_key(&sets[at], |(set, _)| *set).ok()?;
                Some((at, passed[place].1.clone()))
            }));
            start = end;
        }
        Ok(found)
    }

    fn passed_in(&mut self, chunk: usize) -> Result<&[Passed], ReadError> {
        let Chunk { file, number, .. } = self.chunks[chunk];
        if self.chunks[chunk].passed.is_none() && self.filter.may_pass(&self.files[file], number) {
            if self.bytes > self.max_bytes {
                for chunk in &mut self.chunks {
                    chunk.passed.take_if(|passed| !passed.is_empty());
                }
                self.bytes = 0;
            }
            let texts = self.files[file].read(number)?;
            let passed: Vec<Passed> = texts
                .texts()
                .filter_map(|(set, text)| Some((set, self.filter.apply(text)?.into())))
                .collect();
            self.bytes += passed.iter().map(|(_, text)| text.len() + 2 * size_of::<Passed>()).sum::<usize>();
            self.chunks[chunk].passed = Some(passed);
        }
        Ok(self.chunks[chunk].passed.get_or_insert_default())
    }
}
