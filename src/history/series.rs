//! What a query gives: series with their samples.

use std::sync::Arc;

use super::time::Timestamp;
use crate::exposition::parse_labels;
use crate::model::{Labels, MetricType};
use crate::promql::{STALE, is_stale};

/// A metric name, and the TYPE of its family.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Metric {
    pub name: Arc<str>,
    pub metric_type: MetricType,
}

impl Metric {
    /// The label whose number Prometheus 3 writes in a form of its own.
    pub(super) fn bound_label(&self) -> Option<&'static str> {
        match self.metric_type {
            MetricType::Histogram => Some("le"),
            MetricType::Summary => Some("quantile"),
            _ => None,
        }
    }
}

/// A value or a stale marker.
#[derive(Clone, Copy, Debug)]
pub struct Sample {
    pub time: Timestamp,
    encoded: f64,
}

impl Sample {
    /// `encoded` is a value or Prometheus's stale marker.
    pub fn new(time: Timestamp, encoded: f64) -> Sample {
        Sample { time, encoded }
    }

    pub fn stale(time: Timestamp) -> Sample {
        Sample { time, encoded: STALE }
    }

    /// `None` for a stale marker.
    pub fn value(self) -> Option<f64> {
        (!is_stale(self.encoded)).then_some(self.encoded)
    }

    /// The number that stands for the sample in Prometheus.
    pub fn encoded(self) -> f64 {
        self.encoded
    }
}

#[derive(Clone, Debug)]
pub struct Series {
    pub metric: Metric,
    /// `{name="value",…}` in the order of the names, or empty.
    pub label_text: Arc<str>,
    /// In the order of their times.
    pub samples: Vec<Sample>,
}

impl Series {
    pub fn labels(&self) -> Labels<'_> {
        parse_labels(&self.label_text).unwrap_or_default()
    }

    /// The samples without the stale markers.
    pub fn values(&self) -> impl Iterator<Item = (Timestamp, f64)> + Clone {
        self.samples.iter().filter_map(|sample| Some((sample.time, sample.value()?)))
    }
}
