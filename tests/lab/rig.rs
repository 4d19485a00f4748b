//! A real Prometheus that scrapes a system raw, and through promprune with each of some packs.
//!
//! A live system never gives the same answer twice, and some numbers are cleared by reading them.
//! So each target is read once for a [`Rig::scrape`], and a tap serves that body to both sides.
//! Raw series keep their names in Prometheus; those of the pack `a-b` are stored as `a_b:NAME`.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::{SystemTime, UNIX_EPOCH};

use axum::http::header::CONTENT_TYPE;
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::harness::{Prometheus, Release};
use crate::process::{Process, free_port, get, wait_for};

/// Also the time-out of a scrape, so it leaves room for an unoptimised build.
const SCRAPE_INTERVAL: &str = "3s";

pub type Labels = BTreeMap<String, String>;

/// A time, in seconds, at which all that Prometheus holds came from the same bodies.
#[derive(Clone, Copy)]
pub struct Moment(pub f64);

pub struct Rig {
    folder: PathBuf,
    taps: Vec<Tap>,
    scrapes: usize,
    jobs: usize,
    exporter_address: String,
    prometheus: Prometheus,
    _exporter: Process,
    _tap_runtime: Runtime,
}

struct Tap {
    upstream: String,
    address: String,
    body: Arc<Mutex<String>>,
}

impl Tap {
    fn start(upstream: &str, runtime: &Runtime) -> Tap {
        let body = Arc::new(Mutex::new(String::new()));
        let served = Arc::clone(&body);
        let app = axum::Router::new().fallback(move || {
            let body = served.lock().unwrap().clone();
            async { ([(CONTENT_TYPE, "text/plain; version=0.0.4")], body) }
        });
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let address = listener.local_addr().unwrap().to_string();
        runtime.spawn(async { axum::serve(listener, app).await });
        Tap { upstream: upstream.to_owned(), address, body }
    }
}

/// What goes before the names of a pack's series in Prometheus.
pub fn prefix(pack: &str) -> String {
    format!("{}:", pack.replace('-', "_"))
}

impl Rig {
    /// Each pack is one promprune job over all of the `urls`. Logs and captures go in `folder`.
    pub fn start(folder: &Path, urls: &[&str], packs: &[&str]) -> Rig {
        Rig::with_interval(folder, urls, packs, SCRAPE_INTERVAL)
    }

    /// For bodies that are too large for the usual interval.
    pub fn with_interval(folder: &Path, urls: &[&str], packs: &[&str], interval: &str) -> Rig {
        fs::create_dir_all(folder).unwrap();
        let runtime = Runtime::new().unwrap();
        let taps: Vec<_> = urls.iter().map(|url| Tap::start(url, &runtime)).collect();
        let addresses: Vec<_> = taps.iter().map(|tap| tap.address.as_str()).collect();

        let exporter_address = format!("127.0.0.1:{}", free_port());
        let exporter = start_exporter(folder, &exporter_address, &addresses, packs);
        let config = prometheus_config(&exporter_address, &addresses, packs, interval);
        let prometheus = Prometheus::start(Release::Three, &config.to_string());

        Rig {
            folder: folder.to_owned(),
            jobs: taps.len() + packs.len(),
            taps,
            scrapes: 0,
            exporter_address,
            prometheus,
            _exporter: exporter,
            _tap_runtime: runtime,
        }
    }

    /// Reads each target once, saves the body as `scrape-N-target-M.prom`, and waits until
    /// Prometheus has it both raw and through every pack.
    pub fn scrape(&mut self) -> Moment {
        self.scrapes += 1;
        for (index, tap) in self.taps.iter().enumerate() {
            let body = get(&tap.upstream).unwrap();
            let name = format!("scrape-{}-target-{}.prom", self.scrapes, index + 1);
            fs::write(self.folder.join(name), &body).unwrap();
            *tap.body.lock().unwrap() = body;
        }
        let changed = now();
        // Prometheus dates a scrape by its start. Just before the oldest of the latest scrapes,
        // none is still under way, so what it holds for that time is final.
        let fresh = format!("count(up == 1 and timestamp(up) > {changed})");
        let single = |expression: &str, at| self.query(expression, at).first().map(|row| row.1);
        let what = format!("every target to be up; see {}", self.folder.display());
        wait_for(&what, || {
            let settled = Moment(single("min(timestamp(up))", Moment(now()))?);
            (single(&fresh, settled)? == self.jobs as f64).then_some(settled)
        })
    }

    /// The result of a PromQL expression, without the labels that only the rig gave it.
    pub fn query(&self, expression: &str, at: Moment) -> Vec<(Labels, f64)> {
        let mut rows = query(&self.prometheus, expression, at);
        for (labels, _) in &mut rows {
            labels.retain(|name, value| match name.as_str() {
                "job" => !value.starts_with("lab-"),
                "instance" => self.taps.len() > 1 && *value != self.exporter_address,
                _ => true,
            });
        }
        rows
    }

    /// The result of a PromQL expression that gives one series.
    pub fn value(&self, expression: &str, at: Moment) -> f64 {
        match self.query(expression, at)[..] {
            [(_, value)] => value,
            ref rows => panic!("{expression} gave {} series, not one", rows.len()),
        }
    }
}

fn start_exporter(folder: &Path, address: &str, taps: &[&str], packs: &[&str]) -> Process {
    let targets: Vec<_> = taps.iter().map(|tap| format!("http://{tap}/metrics")).collect();
    let jobs: Vec<_> =
        packs.iter().map(|pack| json!({"name": pack, "targets": targets, "rules": [pack]})).collect();
    let config = folder.join("promprune.yaml");
    fs::write(&config, json!({"listen": address, "jobs": jobs}).to_string()).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_promprune"));
    command.args(["serve", "--config"]).arg(config);
    let mut exporter = Process::start(&mut command, folder.join("promprune.log"));
    exporter.wait_for("promprune", || get(&format!("http://{address}/-/healthy")).ok());
    exporter
}

fn prometheus_config(exporter: &str, taps: &[&str], packs: &[&str], interval: &str) -> Value {
    let raw = json!({
        "job_name": "lab-raw",
        "honor_labels": true,
        "honor_timestamps": false,
        "static_configs": [{"targets": taps}],
    });
    let pruned = packs.iter().map(|pack| {
        json!({
            "job_name": format!("lab-{pack}"),
            "honor_labels": true,
            "metrics_path": format!("/metrics/{pack}"),
            "static_configs": [{"targets": [exporter]}],
            "metric_relabel_configs": [{
                "source_labels": ["__name__"],
                "target_label": "__name__",
                "replacement": format!("{}$1", prefix(pack)),
            }],
        })
    });
    json!({
        "global": {"scrape_interval": interval, "scrape_timeout": interval},
        "scrape_configs": std::iter::once(raw).chain(pruned).collect::<Vec<_>>(),
    })
}

fn now() -> f64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs_f64()
}

fn query(prometheus: &Prometheus, expression: &str, at: Moment) -> Vec<(Labels, f64)> {
    let data = prometheus.api("query", &[("query", expression), ("time", &at.0.to_string())]);
    let row = |row: &Value| {
        let value = row["value"][1].as_str().unwrap().parse().unwrap();
        (serde_json::from_value(row["metric"].clone()).unwrap(), value)
    };
    data["result"].as_array().unwrap().iter().map(row).collect()
}
