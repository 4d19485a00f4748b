//! A deduplicating VictoriaMetrics, and the pair of Prometheus servers that write to it.

use std::collections::BTreeMap;
use std::net::{SocketAddr, TcpListener};

use serde::Deserialize;
use serde_json::json;

use crate::harness::{Daemon, Prometheus, Release, scrape_config, tool};
use crate::support::http::{self, Page};

/// Seconds between scrapes, and their time-out.
pub const INTERVAL: u64 = 3;

pub struct Storage {
    pub pair: [Prometheus; 2],
    address: SocketAddr,
    _victoria_metrics: Daemon,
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
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let mut command = tool("victoria", "victoria-metrics");
        command.args([format!("-httpListenAddr={address}"), format!("-dedup.minScrapeInterval={INTERVAL}s")]);
        command.args(["-storageDataPath=data", "-memory.allowedBytes=256MiB", "-search.disableCache"]);
        let mut daemon = Daemon::start(&mut command, tempfile::tempdir().unwrap());
        daemon
            .wait_for("VictoriaMetrics", |_| http::request(&format!("http://{address}/health")).send().ok());
        let pair = [Release::Two, Release::Three].map(|release| {
            let interval = format!("{INTERVAL}s");
            let name = format!("{release:?}");
            // The label gives each server its own moment in the interval. It is not stored.
            let config = json!({
                "global": {"scrape_interval": interval, "scrape_timeout": interval, "external_labels": {"server": name}},
                "scrape_configs": [scrape_config("slim", service, "/metrics")],
                "remote_write": [{
                    "url": format!("http://{address}/api/v1/write"),
                    "write_relabel_configs": [{"action": "labeldrop", "regex": "server"}],
                    "queue_config": {"batch_send_deadline": "1s"},
                }],
            });
            Prometheus::start(release, &config.to_string())
        });
        Storage { pair, address, _victoria_metrics: daemon }
    }

    fn get(&self, path: &str, parameters: &[(&str, &str)]) -> String {
        let url = url::Url::parse_with_params(&format!("http://{}{path}", self.address), parameters).unwrap();
        Page::of(http::request(url.as_str())).has(200, "").text
    }

    /// What is left of these series after deduplication.
    pub fn export(&self, selector: &str) -> Vec<Stored> {
        self.get("/internal/force_flush", &[]);
        let lines = self.get("/api/v1/export", &[("match[]", selector)]).replace("NaN", "null");
        lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}
