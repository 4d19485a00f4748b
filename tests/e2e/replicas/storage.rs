//! A deduplicating VictoriaMetrics, and the pair of Prometheus servers that write to it.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use serde::Deserialize;
use serde_json::json;

use crate::harness::{Prometheus, Release, VictoriaMetrics, scrape_config};
use crate::support::http::{self, Page};

/// Seconds between scrapes, and their time-out.
pub const INTERVAL: u64 = 3;

pub struct Storage {
    pub pair: [Prometheus; 2],
    victoria_metrics: VictoriaMetrics,
}

/// A stored series. Its times are in milliseconds, and a stale marker has no value.
#[derive(Deserialize)]
pub struct Stored {
    pub metric: BTreeMap<String, String>,
    timestamps: Vec<u64>,
    values: Vec<Option<f64>>,
}

impl Stored {
    /// With times in seconds.
    pub fn samples(&self) -> Vec<(f64, f64)> {
        let pairs = self.timestamps.iter().zip(&self.values);
        pairs.filter_map(|(&time, &value)| Some((time as f64 / 1000.0, value?))).collect()
    }
}

impl Storage {
    pub fn scraping(service: SocketAddr) -> Storage {
        let deduplication = format!("-dedup.minScrapeInterval={INTERVAL}s");
        let victoria_metrics = VictoriaMetrics::start_in(&[&deduplication], tempfile::tempdir().unwrap());
        let pair = [Release::Two, Release::Three].map(|release| {
            let interval = format!("{INTERVAL}s");
            let name = format!("{release:?}");
            // The label gives each server its own moment in the interval. It is not stored.
            let config = json!({
                "global": {"scrape_interval": interval, "scrape_timeout": interval, "external_labels": {"server": name}},
                "scrape_configs": [scrape_config("slim", service, "/metrics")],
                "remote_write": [{
                    "url": format!("{}/api/v1/write", victoria_metrics.url()),
                    "write_relabel_configs": [{"action": "labeldrop", "regex": "server"}],
                    "queue_config": {"batch_send_deadline": "1s"},
                }],
            });
            Prometheus::start(release, &config.to_string())
        });
        Storage { pair, victoria_metrics }
    }

    /// What is left of these series after deduplication.
    pub fn export(&self, selector: &str) -> Vec<Stored> {
        self.victoria_metrics.flush();
        let export = format!("{}/api/v1/export", self.victoria_metrics.url());
        let url = url::Url::parse_with_params(&export, [("match[]", selector)]).unwrap();
        let lines = Page::of(http::request(url.as_str())).has(200, "").text.replace("NaN", "null");
        lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}
