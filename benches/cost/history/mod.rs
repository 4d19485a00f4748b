//! What history costs the exporter, and how long its queries take.
//!
//! Scraping weeks of rounds would take too long. So the exporter records a few for real, and `blocks` makes the
//! rest from those. Every figure but those of `disk` is then of the exporter's own process.

mod blocks;
mod disk;
mod named_targets;
mod queries;
pub mod query_api;
mod recording;
#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../../../tests/support/s3.rs"]
mod s3;
mod victoria;
pub mod whole;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use bytes::Bytes;
use promprune::history::{Block, Query, TimeRange, job_directory, remote_read};
use reqwest::blocking::{Client, RequestBuilder};
use serde_json::{Value, json};
use tempfile::TempDir;

use self::s3::S3;
use crate::Bench;
use crate::exporter::{client, own};
use crate::report::Table;
use crate::upstream::{Input, Upstream};
use crate::usage::{Process, free_address};

const JOB: &str = "bench";
const HOUR: Duration = Duration::from_secs(60 * 60);
const DAY: Duration = Duration::from_secs(24 * 60 * 60);

/// The rounds that the first level of compaction merges.
const FIRST_LEVEL: usize = 16;

pub fn run(bench: &Bench, _: &Input) -> Result<()> {
    disk::run(bench)?;
    recording::run(bench)?;
    queries::run(bench)?;
    named_targets::run(bench)
}

/// The name of each row, with its cell.
type Column = Vec<(String, String)>;

/// Prints a column for each size that `--only` finds in `TITLE, SIZE`.
fn compare<Size>(
    bench: &Bench,
    title: &str,
    sizes: &[(String, Size)],
    measure: impl Fn(&Size) -> Result<Column>,
) -> Result<()> {
    let mut headings = vec![title];
    let mut columns = Vec::new();
    for (heading, size) in sizes.iter().filter(|(heading, _)| bench.wants(&format!("{title}, {heading}"))) {
        let start = Instant::now();
        let column = measure(size)?;
        eprintln!("({title}, {heading} took {:.0} s: {column:?})", start.elapsed().as_secs_f64());
        headings.push(heading);
        columns.push(column);
    }
    let Some(first) = columns.first() else { return Ok(()) };
    let mut table = Table::new("History", &headings);
    for (row, (name, _)) in first.iter().enumerate() {
        table.row([name].into_iter().chain(columns.iter().map(|column| &column[row].1)).cloned().collect());
    }
    Ok(())
}

/// A job with `pulsar-top` and history: its targets and its `state_dir`, which outlast an exporter.
struct Job {
    upstream: Upstream,
    retention: Duration,
    state_dir: TempDir,
    object_store: Option<S3>,
    /// More keys for the top level of the config.
    settings: Value,
}

impl Job {
    fn new(input: &Input, retention: Duration) -> Result<Job> {
        let upstream = Upstream::start(input, usize::MAX)?;
        Ok(Job { upstream, retention, state_dir: TempDir::new()?, object_store: None, settings: json!({}) })
    }

    fn directory(&self) -> PathBuf {
        job_directory(self.state_dir.path(), JOB)
    }

    fn start(&self) -> Result<Exporter> {
        let address = free_address()?;
        let mut command = Command::new(own());
        let retention = format!("{}s", self.retention.as_secs());
        let mut history = json!({"retention": retention, "max_size": "1TiB", "min_interval": "0s"});
        if let Some(s3) = &self.object_store {
            history["object_store"] = s3::URL.into();
            s3::use_endpoint(&mut command, s3.address);
        }
        let job = json!({"name": JOB, "targets": self.upstream.addresses, "rules": ["pulsar-top"],
            "timeout": "10m", "limits": {"series": 50_000_000}, "history": history});
        let mut config = self.settings.clone();
        config["listen"] = json!(address);
        config["state_dir"] = json!(self.state_dir.path());
        config["jobs"] = json!([job]);
        let file = self.state_dir.path().join("config.yaml");
        std::fs::write(&file, config.to_string())?;
        let client = client().build()?;
        let started = Instant::now();
        let process = Process::serve(command.args(["serve", "--config"]).arg(file), address)?;
        let exporter = Exporter { process, address, client, started };
        wait_until("the exporter is ready", || Ok(exporter.get("/-/ready").is_ok()))?;
        Ok(exporter)
    }

    /// Scrapes until the first level of compaction has one more block, and gives that.
    fn record_block(&self, exporter: &Exporter) -> Result<Block> {
        let count = blocks::list(&self.directory())?.len() + 1;
        (0..FIRST_LEVEL).try_for_each(|_| exporter.get("/metrics").map(drop))?;
        let mut blocks = Vec::new();
        wait_until("the rounds are compacted", || {
            blocks = blocks::list(&self.directory())?;
            Ok(blocks.len() == count && blocks[count - 1].name.rounds as usize == FIRST_LEVEL)
        })?;
        Ok(blocks[count - 1])
    }
}

struct Exporter {
    process: Process,
    address: SocketAddr,
    client: Client,
    started: Instant,
}

impl Exporter {
    fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    fn get(&self, path: &str) -> Result<Bytes> {
        send(self.client.get(self.url(path)).header("Accept-Encoding", "gzip"))
    }

    fn remote_read(&self, selector: &str, range: TimeRange) -> Result<RequestBuilder> {
        let request = remote_read::encode_request(&Query::new(selector, range)?);
        Ok(self.client.post(self.url(&format!("/history/{JOB}/read"))).body(request))
    }

    /// The seconds that a remote read takes. It must give so many values.
    fn read(&self, selector: &str, range: TimeRange, expected: usize) -> Result<f64> {
        let request = self.remote_read(selector, range)?;
        let start = Instant::now();
        let body = send(request)?;
        let seconds = start.elapsed().as_secs_f64();
        let all = remote_read::decode_response(&body)?;
        let values: usize = all.iter().map(|series| series.values().count()).sum();
        ensure!(values == expected, "{selector} gave {values} values, not {expected}");
        Ok(seconds)
    }
}

fn send(request: RequestBuilder) -> Result<Bytes> {
    let response = request.send()?;
    ensure!(response.status().is_success(), "{}", response.text()?);
    Ok(response.bytes()?)
}

fn wait_until(what: &str, mut is_done: impl FnMut() -> Result<bool>) -> Result<()> {
    let deadline = Instant::now() + Duration::from_secs(300);
    while !is_done()? {
        ensure!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
    Ok(())
}
