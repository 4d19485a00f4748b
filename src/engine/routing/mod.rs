//! Works out what the rules do with a series. Knows no values, and remembers no series.
//!
//! Names that the rules cannot tell apart share a *class*. A class and a label set give a *route*: the
//! [`Steps`] through the rules that match, and the finished labels of each output. A step writes to an
//! *output key*, which a scraped name and its TYPE turn into an [`OutputMetric`]: a name and a merge.

mod catalog;
mod class;
mod dependence;
mod evaluate;
mod explain;
mod output_metric;
mod prefix_index;
mod relabelling;
mod router;
mod steps;
mod target_labels;

pub use class::ClassId;
pub use dependence::{Dependence, outputs_like};
pub use evaluate::{Evaluation, KnownGroups, Route, unfolded};
pub use explain::{Explained, Explanation, Met, Verdict};
pub use output_metric::{MergeOrigin, OutputMetric, OutputMetrics};
pub use relabelling::{UnknownJob, relabel};
pub use router::{NameInfo, Router, SharedRouter};
pub use steps::{Applied, Effect, OutputKeyId, OutputKeys, Slot, Steps, TopId};
pub use target_labels::TargetLabels;
