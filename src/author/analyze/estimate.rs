//! What some series cost in Prometheus. The constants are measured by `tests/e2e/estimate.rs`.

use std::time::Duration;

use serde::{Serialize, Serializer};

use super::census::Count;
use crate::model::format_duration;

/// Resident memory for each active series.
pub const MEMORY_PER_SERIES: f64 = 3_000.0;
/// Block storage for each sample of a series that stays at zero.
pub const DISK_PER_ZERO_SAMPLE: f64 = 0.39;
/// Block storage for each sample of any other series.
pub const DISK_PER_OTHER_SAMPLE: f64 = 2.74;
/// The index entry that a series has in each block.
pub const DISK_PER_SERIES_AND_BLOCK: f64 = 102.0;

const HOUR: f64 = 3600.0;

/// How Prometheus scrapes and keeps the series.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Storage {
    #[serde(serialize_with = "as_in_prometheus")]
    pub interval: Duration,
    #[serde(serialize_with = "as_in_prometheus")]
    pub retention: Duration,
}

fn as_in_prometheus<S: Serializer>(duration: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&format_duration(*duration))
}

/// What Prometheus needs for some series, on top of what it needs for none.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Cost {
    pub memory_bytes: u64,
    pub disk_bytes: u64,
}

impl Storage {
    pub fn cost(&self, count: Count) -> Cost {
        let series = count.series as f64;
        let zero = count.zero as f64;
        let scrapes = self.retention.div_duration_f64(self.interval);
        let per_scrape = zero * DISK_PER_ZERO_SAMPLE + (series - zero) * DISK_PER_OTHER_SAMPLE;
        Cost {
            memory_bytes: (series * MEMORY_PER_SERIES) as u64,
            disk_bytes: (scrapes * per_scrape + self.blocks() * series * DISK_PER_SERIES_AND_BLOCK) as u64,
        }
    }

    /// Prometheus writes 2-hour blocks, and triples their span up to a tenth of the retention or 31 days.
    fn blocks(&self) -> f64 {
        let retention = self.retention.as_secs_f64();
        let mut span = 2.0 * HOUR;
        while 3.0 * span <= (retention / 10.0).min(31.0 * 24.0 * HOUR) {
            span *= 3.0;
        }
        (retention / span).ceil()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn storage(interval: &str, retention: &str) -> Storage {
        let parse = |text| crate::model::parse_duration(text).unwrap();
        Storage { interval: parse(interval), retention: parse(retention) }
    }

    #[test]
    fn blocks_grow_with_the_retention() {
        // Spans of 2, 2, 18 and 486 hours.
        for (retention, blocks) in [("1h", 1.0), ("1d", 12.0), ("15d", 20.0), ("729d", 36.0)] {
            assert_eq!(storage("30s", retention).blocks(), blocks, "{retention}");
        }
    }

    #[test]
    fn disk_is_samples_and_index() {
        let cost = storage("1m", "2h").cost(Count { series: 300, zero: 100 });
        let samples = 120.0 * (100.0 * DISK_PER_ZERO_SAMPLE + 200.0 * DISK_PER_OTHER_SAMPLE);
        assert_eq!(cost.disk_bytes, (samples + 300.0 * DISK_PER_SERIES_AND_BLOCK) as u64);
        assert_eq!(cost.memory_bytes, 300 * MEMORY_PER_SERIES as u64);
    }
}
