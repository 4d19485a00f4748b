//! The data model that all other modules share: labels and metric types. Knows no format and no rules.

mod labels;
mod metric_type;

pub use labels::{Labels, NAME_LABEL};
pub use metric_type::{MetricType, Part, Role};
