//! What the reader asks of whoever takes its samples.

use std::sync::Arc;

use super::cache::ReaderCache;
use super::error::Refusal;
use super::interner::RawLabelsId;
use super::names::MetricId;
use crate::exposition::Value;
use crate::model::{Labels, Role};

/// A sample whose name and raw labels are in the cache.
#[derive(Clone, Copy)]
pub struct KnownSample<'a> {
    pub metric: MetricId,
    pub labels: RawLabelsId,
    pub value: Value<'a>,
}

/// The reader is compiled for its consumer, so no call is dynamic.
pub trait Consumer {
    /// Comes before a name's first sample in each body. If it returns false, the name's lines are skipped unread.
    fn open(&mut self, metric: MetricId, cache: &ReaderCache) -> Result<bool, Refusal>;

    /// Takes samples in the order of the body.
    fn take(&mut self, samples: &[KnownSample<'_>], cache: &ReaderCache) -> Result<(), Refusal>;

    /// As [`take`](Self::take), for a sample whose labels the reader has just had to parse.
    fn take_parsed(
        &mut self,
        sample: KnownSample<'_>,
        labels: &Labels,
        cache: &ReaderCache,
    ) -> Result<(), Refusal>;

    /// The text to keep for a name that is new, which may be shared with other targets. `None` if the consumer
    /// has counted the line, and the name is not to be cached.
    fn admit_name(
        &mut self,
        name: &str,
        role: Role,
        cache: &ReaderCache,
    ) -> Result<Option<Arc<str>>, Refusal>;

    /// Whether to cache raw labels that are new. If not, the consumer has counted the line.
    fn admit_labels(
        &mut self,
        metric: MetricId,
        labels: &Labels,
        value: f64,
        cache: &ReaderCache,
    ) -> Result<bool, Refusal>;

    /// Whether to keep a HELP or TYPE line that the last body did not have in this place.
    fn admit_header(&mut self, name: &str, cache: &ReaderCache) -> Result<bool, Refusal>;

    /// Counts a line that cannot be parsed, if no line of that name would have been read anyway.
    fn skip_invalid(&mut self, name: &str, role: Role) -> bool;
}
