//! A job's blocks: which there are, writing them, compacting them, and deleting what is oldest.
//!
//! History is the union of its blocks. A block is deleted only when it has expired or others have all of its
//! rounds, so blocks can be copied from anywhere and in any order.

mod catalog;
mod compaction;
mod copies;
mod covered;
mod directory;
mod file;
mod forecast;
mod object_file;
mod objects;
mod offers;
pub mod plan;
mod room;
mod rule_objects;
mod temporary;
mod upgrade;
mod uploads;
mod volume;

pub use catalog::Block;
pub use compaction::compact;
pub use directory::Store;
pub use forecast::Shortfall;
pub use objects::InBucket;
pub use offers::Need;
pub use upgrade::convert_newest;
pub use volume::{give_back_room, register};
