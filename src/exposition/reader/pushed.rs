//! A read of a body that someone else cuts into blocks, checks and limits.

use super::cache::ReaderCache;
use super::consumer::Consumer;
use super::error::ReadError;
use super::interner::RawLabelsId;
use super::names::MetricId;
use super::read::{ReadLimits, Reader};

const NO_LIMITS: ReadLimits = ReadLimits {
    body_bytes: u64::MAX,
    line_bytes: usize::MAX,
    labels: usize::MAX,
    fail_on_invalid_line: false,
};

/// The guesses that the reader carries from one block to the next. Invalid lines are skipped.
///
/// It holds no borrow, so the cache can be changed between blocks. The read lies between
/// [`ReaderCache::begin_read`] and [`ReaderCache::end_read`].
#[derive(Default)]
pub struct PushedRead {
    previous_metric: Option<MetricId>,
    previous_labels: Option<RawLabelsId>,
    wrong_guesses: u32,
}

impl PushedRead {
    /// `lines` are whole, each with its newline.
    pub fn read_block(
        &mut self,
        lines: &[u8],
        cache: &mut ReaderCache,
        consumer: &mut impl Consumer,
    ) -> Result<(), ReadError> {
        let mut reader = Reader::new(cache, consumer, NO_LIMITS);
        reader.previous_metric = self.previous_metric;
        reader.previous_labels = self.previous_labels;
        reader.wrong_guesses = self.wrong_guesses;
        reader.read_block(lines)?;
        *self = PushedRead {
            previous_metric: reader.previous_metric,
            previous_labels: reader.previous_labels,
            wrong_guesses: reader.wrong_guesses,
        };
        Ok(())
    }
}
