//! vmagent on the same job, at its cheapest settings, writing to a receiver that keeps what it is sent.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use axum::extract::DefaultBodyLimit;
use axum::http::StatusCode;
use bytes::Bytes;
use promprune::model::{Labels, NAME_LABEL};
use prost::Message;
use serde_json::json;
use tempfile::TempDir;

use crate::STEPS;
use crate::exporter::{Gauges, client};
use crate::translate::translate;
use crate::upstream::{Input, Upstream};
use crate::usage::{Cost, Process, free_address};

/// The scrape interval leaves vmagent time for a body at this speed.
const BYTES_PER_SECOND: u64 = 35_000_000;

pub struct Measured {
    pub cost: Cost,
    requests: Vec<Bytes>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// Quicker: the scrapes start at once, and one of a large body is enough.
    Cost,
    /// The scrapes wait for the start of an interval, so that each flush holds one whole scrape.
    CostAndValues,
}

/// The first whole number of seconds from `ms` on that divides a day, in milliseconds.
/// At other intervals vmagent's flushes do not line up with its scrapes, and hold parts of two.
fn dividing_a_day(ms: u64) -> u64 {
    const DAY: u64 = 24 * 60 * 60;
    1000 * (ms.div_ceil(1000)..DAY).find(|&seconds| DAY.is_multiple_of(seconds)).unwrap_or(DAY)
}

pub fn measure(program: &Path, rules: &str, input: &Input, purpose: Purpose) -> Result<Measured> {
    let reading_ms = 1000 * input.bytes / BYTES_PER_SECOND;
    let with_room = (reading_ms + 500).next_multiple_of(500).max(1000);
    let (scrape_ms, steady) = match (purpose, reading_ms) {
        // A small job runs often, so that vmagent's idle work counts for little.
        (Purpose::Cost, ..100) => (100, 20),
        // Many targets are asked at about the same time, so a window's edges cut through a scrape.
        (Purpose::Cost, ..500) => (with_room, 4),
        (Purpose::Cost, ..6000) => (with_room, 2),
        (Purpose::Cost, _) => (with_room, 1),
        // The body that is compared comes twice, in case a short scrape straddles a flush.
        (Purpose::CostAndValues, ..6000) => (with_room.next_multiple_of(2000), 2 + STEPS),
        (Purpose::CostAndValues, _) => (dividing_a_day(with_room), 2),
    };
    let upstream = Upstream::start(input, steady + 1)?;

    let mut translation = translate(rules, &input.sample)?;
    for aggregation in &mut translation.aggregations {
        aggregation["interval"] = format!("{}ms", scrape_ms.max(1000)).into();
    }
    let interval = format!("{scrape_ms}ms");
    let alignment = format!("{}ms", if purpose == Purpose::Cost { scrape_ms.min(500) } else { scrape_ms });
    let job = json!({"job_name": "bench", "scrape_interval": interval, "scrape_timeout": interval,
        "scrape_align_interval": alignment, "stream_parse": true, "no_stale_markers": true, "honor_timestamps": false,
        "static_configs": [{"targets": upstream.addresses}], "metric_relabel_configs": translation.metric_relabel_configs});
    let folder = TempDir::new()?;
    std::fs::write(folder.path().join("scrape.yaml"), json!({"scrape_configs": [job]}).to_string())?;
    std::fs::write(folder.path().join("aggregate.yaml"), json!(translation.aggregations).to_string())?;

    let requests = Arc::new(Mutex::new(Vec::new()));
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0"))?;
    let receiver = listener.local_addr()?;
    let kept = requests.clone();
    let keep = move |body: Bytes| async move {
        kept.lock().expect("no holder panics").push(body);
        StatusCode::NO_CONTENT
    };
    runtime.spawn(
        axum::serve(listener, axum::Router::new().fallback(keep).layer(DefaultBodyLimit::disable()))
            .into_future(),
    );

    let address = free_address()?;
    let mut command = Command::new(program);
    command.current_dir(&folder).args([
        "-promscrape.config=scrape.yaml",
        "-promscrape.maxScrapeSize=16GiB",
        "-remoteWrite.forcePromProto",
        "-remoteWrite.disableOnDiskQueue",
        &format!("-remoteWrite.url=http://{receiver}/"),
        &format!("-httpListenAddr={address}"),
    ]);
    if !translation.aggregations.is_empty() {
        command.arg("-streamAggr.config=aggregate.yaml");
    }
    let process = Process::serve(&mut command, address)?;
    let cost = upstream.cost(&[&process], steady)?[0];
    ensure_no_scrape_failed(address)?;
    // Lets the last flush arrive.
    std::thread::sleep(Duration::from_millis(500));
    let requests = std::mem::take(&mut *requests.lock().expect("no holder panics"));
    ensure!(!requests.is_empty(), "vmagent wrote nothing");
    Ok(Measured { cost, requests })
}

/// A scrape that outlasts its interval is cut short, and would make vmagent look cheaper than it is.
fn ensure_no_scrape_failed(address: SocketAddr) -> Result<()> {
    let metrics = client().build()?.get(format!("http://{address}/metrics")).send()?.text()?;
    let failed = metrics.lines().find_map(|line| line.strip_prefix("vm_promscrape_scrapes_failed_total "));
    let failed = failed.context("vmagent does not count its failed scrapes")?;
    ensure!(failed == "0", "{failed} of vmagent's scrapes failed");
    Ok(())
}

impl Measured {
    /// Fails unless one of vmagent's flushes has each of these gauges, with the same value.
    pub fn check_gauges(&self, expected: &Gauges) -> Result<()> {
        let mut flushes: BTreeMap<i64, Gauges> = BTreeMap::new();
        for request in &self.requests {
            for series in
                WriteRequest::decode(&snap::raw::Decoder::new().decompress_vec(request)?[..])?.series
            {
                let mut labels: Labels =
                    series.labels.iter().map(|label| (label.name.as_str(), label.value.as_str())).collect();
                let key = format!("{}{labels}", labels.remove(NAME_LABEL).unwrap_or_default());
                for sample in &series.samples {
                    flushes.entry(sample.timestamp).or_default().insert(key.clone(), sample.value);
                }
            }
        }
        let same = |ours: f64, theirs: f64| (ours - theirs).abs() <= 1e-9 * ours.abs();
        let agreeing = |flush: &Gauges| {
            expected
                .iter()
                .filter(|&(key, &ours)| flush.get(key).is_some_and(|&theirs| same(ours, theirs)))
                .count()
        };
        let most = flushes.values().map(agreeing).max().unwrap_or(0);
        ensure!(
            most > 0 && most == expected.len(),
            "vmagent agrees on only {most} of {} gauges",
            expected.len()
        );
        Ok(())
    }
}

#[derive(Message)]
struct WriteRequest {
    #[prost(message, repeated, tag = 1)]
    series: Vec<Series>,
}

#[derive(Message)]
struct Series {
    #[prost(message, repeated, tag = 1)]
    labels: Vec<Label>,
    #[prost(message, repeated, tag = 2)]
    samples: Vec<Sample>,
}

#[derive(Message)]
struct Label {
    #[prost(string, tag = 1)]
    name: String,
    #[prost(string, tag = 2)]
    value: String,
}

#[derive(Message)]
struct Sample {
    #[prost(double, tag = 1)]
    value: f64,
    #[prost(int64, tag = 2)]
    timestamp: i64,
}
