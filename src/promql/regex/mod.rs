//! Regexes and replacements that behave as Go's do in Prometheus. Knows no labels.

mod glob;
mod literals;
mod pattern;
pub mod re2;
mod template;

pub use glob::Glob;
pub use pattern::{Pattern, Patterns};
pub(crate) use template::Template;
