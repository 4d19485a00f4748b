//! The one pass over a body. Knows no rules, and keeps no values.
//!
//! A target repeats its names and label sets from scrape to scrape, and mostly their order too. So the reader
//! guesses each line's name and labels from its [`ReaderCache`], and checks the guess with a compare. It parses
//! only what it has never seen. It hands the samples to a [`Consumer`] in batches, as ids and values.

mod cache;
mod consumer;
mod error;
mod headers;
mod interner;
mod lines;
mod lookahead;
mod names;
mod pushed;
mod read;
mod skip;

pub use cache::{Compaction, Keep, ReaderCache};
pub use consumer::{Consumer, KnownSample};
pub use error::{InvalidLine, ReadError, Refusal};
pub use interner::{Interner, LabelMask, RawLabelsId, Renumbering};
pub use names::{MetricId, MetricName};
pub use pushed::PushedRead;
pub use read::{Framing, ReadLimits, ReadReport, read};
