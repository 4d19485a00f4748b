//! A job's `history` key, as written and as checked.

use std::time::Duration;

use anyhow::ensure;
use bytesize::ByteSize;
use schemars::JsonSchema;
use serde::Deserialize;

use super::bucket::{Bucket, BucketUrl};
use crate::config::{Period, Size, positive};

const MIN_SIZE: ByteSize = ByteSize::kib(64);

/// Records every scraped series under `state_dir`, whatever the rules do with it.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HistoryConfig {
    /// How long a round is kept. The default is 6h.
    pub retention: Option<Period>,
    /// The most that the job's files may take, on disk or in the `object_store`. The default is 10GiB for each
    /// 6h of `retention`, and at least 10GiB.
    #[schemars(with = "Option<Size>")]
    pub max_size: Option<ByteSize>,
    /// A round that starts sooner than this after the last recorded one is left out. By default every scrape
    /// is recorded, or of a pair of scrapers those of one.
    pub min_interval: Option<Period>,
    /// Keeps the files in an S3 bucket, under PREFIX/JOB. The server and the keys come from the AWS_* variables.
    pub object_store: Option<BucketUrl>,
    /// With `object_store`, the most that the job takes under `state_dir`: rounds that wait for their upload,
    /// and copies of recent ones. The default is 10GiB.
    #[schemars(with = "Option<Size>")]
    pub max_local_size: Option<ByteSize>,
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
        let default = HistorySettings::default();
        let retention = positive("history.retention", config.retention)?.unwrap_or(default.retention);
        let scale = retention.div_duration_f64(default.retention).max(1.0);
        let max_size = config.max_size.unwrap_or(ByteSize((default.max_size as f64 * scale) as u64));
        Ok(HistorySettings {
            retention,
            max_size: checked_size("history.max_size", max_size)?,
            min_interval: config.min_interval.map(|period| period.0),
        })
    }
}

#[derive(Clone)]
pub struct BucketSettings {
    pub bucket: Bucket,
    pub max_local_size: u64,
    /// How long an object stays after others have got its rounds, since another replica may be reading it.
    pub deletion_delay: Duration,
}

impl BucketSettings {
    pub fn of(bucket: Bucket) -> BucketSettings {
        BucketSettings { bucket, max_local_size: 10 << 30, deletion_delay: Duration::from_secs(5 * 60) }
    }

    /// `None` without `object_store`. Contacts nothing.
    pub fn new(config: &HistoryConfig, job: &str) -> anyhow::Result<Option<BucketSettings>> {
        let Some(url) = &config.object_store else {
            ensure!(
                config.max_local_size.is_none(),
                "history.max_local_size has no effect without object_store: use max_size"
            );
            return Ok(None);
        };
        let max_local_size = config.max_local_size.map(|size| checked_size("history.max_local_size", size));
        let max_local_size = max_local_size.transpose()?;
        let default = BucketSettings::of(Bucket::from_environment(url, job)?);
        Ok(Some(BucketSettings {
            max_local_size: max_local_size.unwrap_or(default.max_local_size),
            ..default
        }))
    }
}

fn checked_size(key: &str, size: ByteSize) -> anyhow::Result<u64> {
    ensure!(
        size >= MIN_SIZE,
        "{key} is {size}, but must be at least {MIN_SIZE}: give it a unit, as in 10GiB"
    );
    Ok(size.0)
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
