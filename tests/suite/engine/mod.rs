//! The engine's promises, one small case each. The property test covers their combinations.

mod always;
mod bounds;
mod collisions;
mod counters;
mod gaps;
mod histograms;
pub mod job;
mod limits;
mod packs;
mod reading;
mod retention;
mod rule_counts;
mod target_labels;
mod top;
mod types;
mod utf8_names;
