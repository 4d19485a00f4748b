//! A job's directory while the exporter runs: writing, compaction, and deleting what is oldest.

mod blocks;
mod compaction;
mod disk;
mod forecast;
mod handle;
mod status;
mod threads;
mod volume;

pub(super) use blocks::OpenBlock;
pub(super) use disk::{Disk, EncodedRound};
pub use handle::History;
pub use status::HistoryStatus;
pub use volume::give_back_room;
