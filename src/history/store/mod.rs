//! A job's blocks: which there are, writing them, compacting them, and deleting what is oldest.
//!
//! History is the union of its blocks. A block is deleted only when it has expired or others have all of its
//! rounds, so blocks can be copied from anywhere and in any order.

mod catalog;
mod compaction;
mod covered;
mod directory;
mod file;
mod forecast;
pub mod plan;
mod room;
mod temporary;
mod upgrade;
mod volume;

pub use catalog::Block;
pub use compaction::compact;
pub use directory::Store;
pub use forecast::Shortfall;
pub use upgrade::convert_newest;
pub use volume::{give_back_room, register};
