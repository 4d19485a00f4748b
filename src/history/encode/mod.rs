//! Turns the raw copies of a round into a compressed block in spare memory. Touches no disk.

mod block;
mod buffer;
mod label_sets;
mod round;

pub use block::EncodedRound;
pub use buffer::SMALL_BYTES;
pub use label_sets::LabelSets;
pub use round::{RawRound, RawTarget};
