//! Reads one target's body and stages the values that the rules use. Knows no other target, and changes no total.
//!
//! A [`TargetReader`] borrows the target's cache from the engine's [`Caches`], reads on any thread, and gives a
//! [`StagedScrape`]. When either is dropped, the cache goes back.

mod caches;
pub mod raw;
mod route_cache;
mod samples;
mod scrape;
mod stager;
mod target_routes;
mod usage;

pub use caches::Caches;
pub use route_cache::RouteCache;
pub use samples::StagedSamples;
pub use scrape::{LabelSetId, StagedMetric, StagedScrape, TargetReader};
pub use stager::ReadContext;
