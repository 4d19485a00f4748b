//! promprune itself: the release binary, scraped over HTTP as Prometheus would scrape it.

use std::collections::HashMap;
use std::io::BufRead;
use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use promprune::exposition::{Line, gunzip, parse_line};
use promprune::model::MetricType;
use reqwest::blocking::{Client, ClientBuilder};
use serde_json::json;
use tempfile::TempDir;

use crate::upstream::{Body, Input, Upstream};
use crate::usage::{Cost, Process, Steady, free_address};

/// The build that is being measured.
pub fn own() -> &'static Path {
    Path::new(env!("CARGO_BIN_EXE_promprune"))
}

/// Values by `name{labels}`.
pub type Gauges = HashMap<String, f64>;

/// How Prometheus reaches the broker through the exporter.
#[derive(Clone, Copy, PartialEq)]
pub enum Way {
    /// `/metrics`: a sidecar with one target, or central with several.
    Job,
    Proxy,
    TargetParameter,
}

pub struct Exporter {
    pub process: Process,
    pub address: SocketAddr,
    _folder: TempDir,
}

impl Exporter {
    pub fn start(program: &Path, rules: &str, upstream: &Upstream, gzip: bool) -> Result<Exporter> {
        let folder = TempDir::new()?;
        let address = free_address()?;
        let targets: Vec<String> =
            upstream.addresses.iter().map(|address| format!("http://{address}/metrics")).collect();
        let job = json!({"name": "bench", "targets": targets, "rules": ["./rules.yaml"], "timeout": "10m",
            "enable_compression": gzip, "limits": {"series": 50_000_000}});
        let config = folder.path().join("config.yaml");
        std::fs::write(&config, json!({"listen": address, "jobs": [job]}).to_string())?;
        std::fs::write(folder.path().join("rules.yaml"), rules)?;
        let process = Process::serve(Command::new(program).args(["serve", "--config"]).arg(config), address)?;
        Ok(Exporter { process, address, _folder: folder })
    }
}

pub struct Measured {
    pub cost: Cost,
    /// Of the median steady scrape.
    pub seconds: f64,
    pub series_in: f64,
    pub series_out: f64,
    /// The merged ones, in the first steady scrape.
    pub gauges: Gauges,
}

pub fn client() -> ClientBuilder {
    Client::builder().no_proxy().timeout(Duration::from_secs(600))
}

pub fn measure(program: &Path, rules: &str, input: &Input, way: Way, steady: Steady) -> Result<Measured> {
    let upstream = Upstream::start(input, usize::MAX)?;
    let mut exporter =
        Exporter::start(program, rules, &upstream, matches!(input.targets[0][0], Body::Gzip(_)))?;
    let own = exporter.address;
    let broker = upstream.addresses[0];
    let (client, url) = match way {
        Way::Job => (client(), format!("http://{own}/metrics")),
        Way::TargetParameter => (client(), format!("http://{own}/metrics/bench?target={broker}")),
        Way::Proxy => (
            client().proxy(reqwest::Proxy::http(format!("http://{own}"))?),
            format!("http://{broker}/metrics"),
        ),
    };
    let client = client.build()?;
    let mut seconds = Vec::new();
    let mut kept = Vec::new();
    let cost = exporter.process.cost(steady, |_, number| {
        let start = Instant::now();
        let answer = client.get(&url).header("Accept-Encoding", "gzip").send()?;
        ensure!(answer.status().is_success(), "{}", answer.text()?);
        let body = answer.bytes()?;
        seconds.push(start.elapsed().as_secs_f64());
        if number == 1 {
            kept = body.into();
        }
        Ok(())
    })?;
    let mut measured = Measured {
        cost,
        seconds: median(&mut seconds[1..]),
        series_in: 0.0,
        series_out: 0.0,
        gauges: Gauges::new(),
    };
    measured.read_answer(&kept).context("reading the exporter's answer")?;
    Ok(measured)
}

impl Measured {
    fn read_answer(&mut self, gzipped: &[u8]) -> Result<()> {
        let mut is_merged = false;
        let mut is_gauge = false;
        for line in gunzip(gzipped).lines() {
            match parse_line(line?.as_bytes())? {
                Line::Help { text, .. } => is_merged = text.contains("Merged by"),
                Line::Type { kind, .. } => is_gauge = kind == MetricType::Gauge,
                Line::Sample(sample) if sample.name == "promprune_series_read" => {
                    self.series_in += sample.value
                }
                Line::Sample(sample) if !sample.name.starts_with("promprune_") => {
                    self.series_out += 1.0;
                    if is_merged && is_gauge {
                        self.gauges.insert(format!("{}{}", sample.name, sample.labels), sample.value);
                    }
                }
                _ => {}
            }
        }
        ensure!(self.series_in > 0.0 && self.series_out > 0.0, "it has no series");
        Ok(())
    }
}

pub fn median(values: &mut [f64]) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// The seconds that the median scrape of the first target takes with no exporter in between.
pub fn direct_seconds(input: &Input, scrapes: usize) -> Result<f64> {
    let upstream = Upstream::start(input, usize::MAX)?;
    let client = client().build()?;
    let timed = |_| {
        let start = Instant::now();
        client.get(format!("http://{}/metrics", upstream.addresses[0])).send()?.bytes()?;
        Ok(start.elapsed().as_secs_f64())
    };
    Ok(median(&mut (0..scrapes).map(timed).collect::<Result<Vec<f64>>>()?))
}
