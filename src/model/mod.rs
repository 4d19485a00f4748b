//! The data model that all other modules share: labels, metric types and ids. Knows no format and no rules.

mod bound;
mod duration;
mod id;
mod labels;
mod metric_type;

pub use bound::{BOUND_LABELS, normalized_bound, parse_bound, plain_bound};
pub use duration::{DurationError, format_duration, parse_duration};
pub(crate) use id::id_type;
pub use labels::{Labels, NAME_LABEL};
pub use metric_type::{MetricType, Part, Role};
