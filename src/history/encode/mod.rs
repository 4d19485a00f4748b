//! Turns the raw copies of a round into compressed files in spare memory. Touches no disk.

mod block;
mod numbering;
mod round;

pub use block::{BlockWriter, SMALL_BYTES};
pub use round::{RawRound, RawTarget};
