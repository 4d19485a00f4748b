//! What a real Prometheus costs on the raw scrape, with drop rules, and behind each pack.

use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;
use std::thread;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use promprune::simulate::Config;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::exporter::{Exporter, client, median, own};
use crate::report::{Table, count, megabytes, seconds, times};
use crate::translate::translate;
use crate::upstream::{Input, Upstream};
use crate::usage::{Cost, Process, free_address};
use crate::{Bench, pack};

const QUERY: &str = "topk(10, sum by (topic) (pulsar_msg_backlog))";
const STEADY_SCRAPES: usize = 2;

/// Disk is measured on a block of two hours at one scrape a minute, for this many topics.
const DISK_TOPICS: usize = 400;
const DISK_SCRAPES: usize = 120;
const DISK_HOURS: f64 = 2.0;
const DISK_INTERVAL_MS: u64 = 450;

#[derive(Clone, Copy)]
enum Setup {
    Raw,
    /// Keeps only the names that the `pulsar` pack needs.
    DropRules,
    Behind(&'static str),
}

struct Running {
    costs: Vec<Cost>,
    address: SocketAddr,
    folder: TempDir,
    _processes: (Process, Option<Exporter>, Upstream),
}

pub fn run(bench: &Bench, input: &Input) -> Result<()> {
    let program = bench.peer("prometheus").context("the storage part needs prometheus")?;
    let small = Input::simulate(&Config { topics: DISK_TOPICS, ..bench.config() }, DISK_SCRAPES, 0.0)?;
    let mut table = Table::new(
        "Prometheus",
        &[
            "Set-up",
            "Series",
            "CPU a scrape",
            "Of that, promprune",
            "Peak memory",
            "Of that, promprune",
            "Disk an hour",
            "Query",
            "Less CPU",
            "Less memory",
        ],
    );
    let single =
        Input::simulate(&Config { partitions_per_topic: 1, ..bench.config() }, STEADY_SCRAPES + 1, 0.0)?;
    // The last two figures are the bytes a second that the scrape interval allows for, and the steady scrapes.
    let setups = [
        ("Raw", Setup::Raw, input, 22_000_000, 1),
        ("`metric_relabel_configs`", Setup::DropRules, input, 35_000_000, 1),
        ("Behind `pulsar`", Setup::Behind("pulsar"), input, 150_000_000, STEADY_SCRAPES),
        ("Behind `pulsar-top`", Setup::Behind("pulsar-top"), input, 200_000_000, STEADY_SCRAPES),
        (
            "Behind `pulsar-top`, topics of one partition",
            Setup::Behind("pulsar-top"),
            &single,
            200_000_000,
            STEADY_SCRAPES,
        ),
    ];
    // Sizes on disk do not depend on what else runs, so these all run at once.
    let disk = thread::scope(|scope| {
        let runs = setups.map(|(_, setup, ..)| {
            let program = &program;
            let small = &small;
            scope.spawn(move || {
                let running = Running::start(program, setup, small, DISK_INTERVAL_MS, DISK_SCRAPES - 1)?;
                anyhow::Ok(running.block_bytes()? / running.series()? / DISK_HOURS)
            })
        });
        runs.into_iter().map(|run| run.join().expect("it does not panic")).collect::<Result<Vec<f64>>>()
    })?;

    let mut raw = None;
    for ((name, setup, input, bytes_per_second, steady), disk_per_series_hour) in setups.into_iter().zip(disk)
    {
        let interval_ms = 1000 * input.bytes.div_ceil(bytes_per_second);
        let running = Running::start(&program, setup, input, interval_ms, steady)?;
        let query = running.query_seconds()?;
        let series = running.series()?;
        let total = running.costs.iter().fold(Cost::default(), |sum, &cost| sum + cost);
        let own = running.costs.get(1);
        let raw = *raw.get_or_insert(total);
        table.row(vec![
            name.into(),
            count(series),
            seconds(total.steady.total()),
            own.map_or_else(String::new, |own| seconds(own.steady.total())),
            megabytes(total.peak_mib),
            own.map_or_else(String::new, |own| megabytes(own.peak_mib)),
            megabytes(disk_per_series_hour * series / f64::from(1 << 20)),
            seconds(query),
            times(raw.steady.total() / total.steady.total()),
            times(raw.peak_mib / total.peak_mib),
        ]);
    }
    Ok(())
}

impl Running {
    /// Returns once Prometheus has stored `steady + 1` scrapes and waits for another that never comes.
    fn start(
        program: &Path,
        setup: Setup,
        input: &Input,
        interval_ms: u64,
        steady: usize,
    ) -> Result<Running> {
        let upstream = Upstream::start(input, steady + 1)?;
        let (exporter, relabel) = match setup {
            Setup::Raw => (None, Vec::new()),
            Setup::DropRules => (None, translate(&pack("pulsar"), &input.sample)?.metric_relabel_configs),
            Setup::Behind(name) => (Some(Exporter::start(own(), &pack(name), &upstream, false)?), Vec::new()),
        };
        let target = exporter.as_ref().map_or(upstream.addresses[0], |exporter| exporter.address);
        let interval = format!("{interval_ms}ms");
        let job = json!({"job_name": "bench", "scrape_interval": interval, "scrape_timeout": interval,
            "static_configs": [{"targets": [target]}], "metric_relabel_configs": relabel});
        let folder = TempDir::new()?;
        let address = free_address()?;
        std::fs::write(folder.path().join("prometheus.yml"), json!({"scrape_configs": [job]}).to_string())?;
        let mut command = Command::new(program);
        command.current_dir(&folder).args([
            "--config.file=prometheus.yml",
            "--storage.tsdb.path=data",
            "--web.enable-admin-api",
            &format!("--web.listen-address={address}"),
        ]);
        let process = Process::serve(&mut command, address)?;
        let processes: Vec<&Process> =
            [&process].into_iter().chain(exporter.as_ref().map(|exporter| &exporter.process)).collect();
        let costs = upstream.cost(&processes, steady)?;
        let running = Running { costs, address, folder, _processes: (process, exporter, upstream) };
        let stored = running.number("max(sum_over_time(up[1h]))")?;
        ensure!(
            stored == steady as f64 + 1.0,
            "Prometheus stored {stored} of {} scrapes: is the machine busy?",
            steady + 1
        );
        Ok(running)
    }

    fn post(&self, path: &str, parameters: &[(&str, &str)]) -> Result<Value> {
        let url = url::Url::parse_with_params(&format!("http://{}/api/v1/{path}", self.address), parameters)?;
        Ok(client().build()?.post(url).send()?.error_for_status()?.json::<Value>()?["data"].take())
    }

    fn number(&self, query: &str) -> Result<f64> {
        let data = self.post("query", &[("query", query)])?;
        Ok(data["result"][0]["value"][1]
            .as_str()
            .with_context(|| format!("{query} has no answer"))?
            .parse()?)
    }

    fn series(&self) -> Result<f64> {
        self.number("max(max_over_time(scrape_samples_post_metric_relabeling[1h]))")
    }

    fn query_seconds(&self) -> Result<f64> {
        let timed = |_| {
            let start = Instant::now();
            self.number(QUERY).map(|_| start.elapsed().as_secs_f64())
        };
        Ok(median(&mut (0..5).map(timed).collect::<Result<Vec<f64>>>()?))
    }

    /// The index and the chunks of all that is stored, written as one block.
    fn block_bytes(&self) -> Result<f64> {
        let snapshot = self.post("admin/tsdb/snapshot", &[])?;
        size(
            &self
                .folder
                .path()
                .join("data/snapshots")
                .join(snapshot["name"].as_str().context("no snapshot")?),
        )
    }
}

pub fn size(path: &Path) -> Result<f64> {
    if !path.is_dir() {
        return Ok(path.metadata()?.len() as f64);
    }
    path.read_dir()?.map(|entry| size(&entry?.path())).sum()
}
