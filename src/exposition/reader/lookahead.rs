//! For bodies with no order to guess from: looks the next lines up in a batch.
//!
//! One look-up waits for memory several times in a row. A batch, taken step by step, waits for all of its
//! lines at once. What it finds are only guesses, which the reader checks like any other.

use super::cache::ReaderCache;
use super::interner::RawLabelsId;
use super::lines::{name_of, raw_labels_of, split_line};
use super::names::MetricId;

const LINES: usize = 64;

/// The ids that a line probably has.
#[derive(Clone, Copy)]
pub struct LookedUp {
    pub metric: Option<MetricId>,
    pub labels: Option<RawLabelsId>,
}

/// Leaves an entry for each of the next lines in `found`, the last line's first.
#[inline(never)]
pub fn look_ahead(cache: &ReaderCache, mut lines: &[u8], found: &mut Vec<LookedUp>) {
    debug_assert!(found.is_empty());
    let mut hashes = [None; LINES];
    while found.len() < LINES && !lines.is_empty() {
        let name = name_of(lines);
        let (line, rest) = split_line(&lines[name.len()..]);
        lines = rest;
        let metric = cache.names.find(name);
        if metric.is_some_and(|id| cache.metric(id).skipped_lines.is_none()) {
            hashes[found.len()] = Some(cache.interner.hash(raw_labels_of(line)));
        }
        found.push(LookedUp { metric, labels: None });
    }
    for (line, hash) in found.iter_mut().zip(hashes) {
        line.labels = hash.and_then(|hash| cache.interner.find_likely(hash));
    }
    cache.interner.prefetch(found.iter().filter_map(|line| line.labels));
    found.reverse();
}
