//! The README's whole set-up with its store, beside a VictoriaMetrics that stores everything.

use std::net::SocketAddr;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::json;
use tempfile::NamedTempFile;

use super::victoria::Victoria;
use super::{FIRST_LEVEL, Job};
use crate::Bench;
use crate::report::{Table, megabytes, seconds, times};
use crate::upstream::{Input, Upstream};
use crate::usage::Cost;

/// The scrape intervals leave time for a body at these speeds.
const RAW_BYTES_PER_SECOND: u64 = 20_000_000;
const PRUNED_BYTES_PER_SECOND: u64 = 300_000_000;
const RAW_SCRAPES: usize = 2;

pub fn run(bench: &Bench, input: &Input) -> Result<()> {
    let program = bench.peer("victoria-metrics").context("victoria-metrics is not on PATH or in --peers")?;
    let columns = [
        "Set-up",
        "CPU a scrape",
        "Of that, promprune",
        "Peak memory",
        "Of that, promprune",
        "Less CPU",
        "Less memory",
    ];
    let mut table = Table::new("The whole set-up", &columns);

    let upstream = Upstream::start(input, RAW_SCRAPES + 1)?;
    let store = start_store(&program, upstream.addresses[0], input.bytes.div_ceil(RAW_BYTES_PER_SECOND))?;
    let raw = upstream.cost(&[&store.process], RAW_SCRAPES)?[0];
    ensure_no_scrape_failed(&store)?;
    drop(store);

    let job = Job::new(input, Duration::from_hours(6))?;
    let exporter = job.start()?;
    let store = start_store(&program, exporter.address, input.bytes.div_ceil(PRUNED_BYTES_PER_SECOND))?;
    // So many rounds have one compaction among them.
    let costs = job.upstream.cost(&[&store.process, &exporter.process], FIRST_LEVEL + 1)?;
    ensure_no_scrape_failed(&store)?;

    let rows = [
        ("VictoriaMetrics with every series", raw, None),
        ("Behind `pulsar-top` with history", costs[0] + costs[1], Some(costs[1])),
    ];
    for (name, Cost { steady, peak_mib, .. }, own) in rows {
        table.row(vec![
            name.into(),
            seconds(steady.total()),
            own.map_or_else(String::new, |own| seconds(own.steady.total())),
            megabytes(peak_mib),
            own.map_or_else(String::new, |own| megabytes(own.peak_mib)),
            times(raw.steady.total() / steady.total()),
            times(raw.peak_mib / peak_mib),
        ]);
    }
    Ok(())
}

fn start_store(program: &Path, target: SocketAddr, interval_seconds: u64) -> Result<Victoria> {
    let interval = format!("{interval_seconds}s");
    let job = json!({"job_name": "bench", "scrape_interval": interval, "scrape_timeout": interval,
        "scrape_align_interval": "1s", "stream_parse": true, "static_configs": [{"targets": [target]}]});
    let config = NamedTempFile::new()?;
    std::fs::write(&config, json!({"scrape_configs": [job]}).to_string())?;
    let flag = format!("-promscrape.config={}", config.path().display());
    let store = Victoria::start(program, &[&flag, "-promscrape.maxScrapeSize=16GiB"])?;
    // It reads the file some time after it has begun to listen.
    super::wait_until("VictoriaMetrics has its target", || {
        Ok(store.post("/targets", String::new())?.contains("job=bench"))
    })?;
    Ok(store)
}

fn ensure_no_scrape_failed(store: &Victoria) -> Result<()> {
    let failed = store.own("vm_promscrape_scrapes_failed_total")?;
    ensure!(failed == 0.0, "{failed} of VictoriaMetrics's scrapes failed: is the machine busy?");
    Ok(())
}
