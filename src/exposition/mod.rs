//! The Prometheus text format, in and out. Knows no rules.

mod labels;

pub use labels::{Labels, NAME_LABEL};
