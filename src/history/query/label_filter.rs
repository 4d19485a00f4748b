//! Finds the label sets of a block that pass a query's matchers, and reads as few chunks as it can.

use std::sync::Arc;

use memchr::memmem::Finder;

use super::request::Query;
use crate::exposition::{parse_labels, write_labels};
use crate::history::files::{ChunkExtent, Damage, LabelFile, LabelSetNumber};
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
pub type Passed = (LabelSetNumber, Arc<str>);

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
}

impl<'a> BlockLabels<'a> {
    pub fn new(filter: &'a LabelFilter<'a>, files: Vec<LabelFile>) -> BlockLabels<'a> {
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
        BlockLabels { filter, files, chunks, bytes: 0 }
    }

    /// Whether the labels files reach as far as this label set.
    pub fn has(&self, set: LabelSetNumber) -> bool {
        self.chunks.last().is_some_and(|chunk| set <= chunk.extent.last)
    }

    /// The memory that the label sets read so far take.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// The label sets within `extent` that pass, in order.
    pub fn passing(&mut self, extent: ChunkExtent) -> Result<impl Iterator<Item = &Passed>, Damage> {
        let start = self.chunks.partition_point(|chunk| chunk.extent.last < extent.first);
        let end = self.chunks.partition_point(|chunk| chunk.extent.first <= extent.last);
        for chunk in self.chunks[start..end].iter_mut().filter(|chunk| chunk.passed.is_none()) {
            let file = &mut self.files[chunk.file];
            let mut passed = Vec::<Passed>::new();
            if self.filter.may_pass(file, chunk.number) {
                let texts = file.read(chunk.number)?;
                passed.extend(
                    texts.texts().filter_map(|(set, text)| Some((set, self.filter.apply(text)?.into()))),
                );
            }
            self.bytes += passed.iter().map(|(_, text)| text.len() + 2 * size_of::<Passed>()).sum::<usize>();
            chunk.passed = Some(passed);
        }
        let lists = self.chunks[start..end].iter().filter_map(|chunk| chunk.passed.as_deref());
        Ok(lists.flat_map(move |passed| {
            let start = passed.partition_point(|(set, _)| *set < extent.first);
            passed[start..].iter().take_while(move |(set, _)| *set <= extent.last)
        }))
    }
}
