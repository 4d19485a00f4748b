//! Prometheus's relabelling, with its results. Knows nothing of values or of merging.

mod config;
mod list;
mod step;

pub use list::RelabelConfigs;
pub use step::Relabel;
