//! A job's directory while the exporter runs: writing, compaction, and deleting what is oldest.

mod blocks;
mod compaction;
mod disk;
mod handle;

pub(super) use blocks::OpenBlock;
pub(super) use disk::EncodedRound;
pub use handle::{History, HistoryStatus};
