//! A job's `history` key, as written and as checked.

use std::time::Duration;

use anyhow::ensure;
use bytesize::ByteSize;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::config::{Period, Size, positive};

/// Records every scraped series under `state_dir`, whatever the rules do with it.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HistoryConfig {
    /// How long a round is kept. The default is 6h.
    pub retention: Option<Period>,
    /// The most that the job's files may take on disk. The default is 10GiB for each 6h of `retention`, and at
    /// least 10GiB.
    #[schemars(with = "Option<Size>")]
    pub max_size: Option<ByteSize>,
    /// A round that starts sooner than this after the last recorded one is left out. By default every scrape
    /// is recorded, or of a pair of scrapers those of one.
    pub min_interval: Option<Period>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HistorySettings {
    pub retention: Duration,
    pub max_size: u64,
    /// `None` follows the scrapers.
    pub min_interval: Option<Duration>,
}

impl Default for HistorySettings {
    fn default() -> HistorySettings {
        HistorySettings {
            retention: Duration::from_secs(6 * 60 * 60),
            max_size: 10 << 30,
            min_interval: None,
        }
    }
}

impl HistorySettings {
    pub fn new(config: &HistoryConfig) -> anyhow::Result<HistorySettings> {
        const MIN_SIZE: ByteSize = ByteSize::kib(64);
        let default = HistorySettings::default();
        let retention = positive("history.retention", config.retention)?.unwrap_or(default.retention);
        let scale = retention.div_duration_f64(default.retention).max(1.0);
        let max_size = config.max_size.unwrap_or(ByteSize((default.max_size as f64 * scale) as u64));
        ensure!(
            max_size >= MIN_SIZE,
            "history.max_size is {max_size}, but must be at least {MIN_SIZE}: give it a unit, as in 10GiB"
        );
        Ok(HistorySettings {
            retention,
            max_size: max_size.0,
            min_interval: config.min_interval.map(|period| period.0),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_size_grows_with_retention() {
        for (config, gibibytes) in [
            ("{}", 10),
            (r#"{"retention": "1h"}"#, 10),
            (r#"{"retention": "4d"}"#, 160),
            (r#"{"retention": "4d", "max_size": "2GiB"}"#, 2),
        ] {
            let settings = HistorySettings::new(&serde_json::from_str(config).unwrap()).unwrap();
            assert_eq!(settings.max_size, gibibytes << 30, "{config}");
        }
    }
}
