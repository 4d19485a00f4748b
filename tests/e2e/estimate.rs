//! Measures the constants behind `analyze`'s estimates on Prometheus 3, and fails if they are far off.
//!
//! It takes about ten minutes, so it runs on request: `tests/e2e/run estimate -- --ignored --nocapture`.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;
use std::thread;
use std::time::Duration;

use promprune::author::analyze::estimate;
use promprune::exposition::{Line, parse_line};
use promprune::simulate::{Cluster, Config, Server, SharedCluster};
use serde_json::json;

use crate::harness::{Prometheus, Release, succeed};
use crate::support::http::{Page, request};

const INTERVAL: Duration = Duration::from_secs(30);
/// Two hours, which is one block.
const SCRAPES_PER_BLOCK: u64 = 240;
/// More than the 120 samples of a chunk, so that every series has had a full one in memory.
const LIVE_SCRAPES: f64 = 150.0;

fn report(name: &str, measured: f64, constant: f64) -> bool {
    println!("{name}: measured {measured:.2} bytes; the estimate uses {constant}");
    (0.75..1.33).contains(&(measured / constant))
}

#[test]
#[ignore = "a measurement of ten minutes"]
fn memory_per_series() {
    let [small, large] = thread::scope(|scope| {
        [200, 1200].map(|topics| scope.spawn(move || peak_memory(topics))).map(|run| run.join().unwrap())
    });
    println!("(series, peak resident bytes): {small:?} and {large:?}");
    let slope = (large.1 - small.1) / (large.0 - small.0);
    assert!(report("memory per series", slope, estimate::MEMORY_PER_SERIES));
}

/// The series in a Prometheus that scrapes so many topics, and the most memory that it was seen to hold.
fn peak_memory(topics: usize) -> (f64, f64) {
    let cluster = SharedCluster::new(Cluster::new(Config { topics, ..Config::default() }));
    cluster.follow_clock(true);
    let broker = Server::start(&cluster, 0).unwrap();
    let config = json!({
        "global": {"scrape_interval": "3s", "scrape_timeout": "3s"},
        "scrape_configs": [{"job_name": "pulsar", "static_configs": [{"targets": [broker.address()]}]}],
    });
    let prometheus = Prometheus::start(Release::Three, &config.to_string());
    let own = |name| Page::of(request(&format!("{}/metrics", prometheus.url()))).value(name).unwrap();
    let mut peak = 0f64;
    while prometheus.value("sum_over_time(up[1h])").unwrap_or(0.0) < LIVE_SCRAPES {
        assert!(prometheus.value("count_over_time(up[1h])") < Some(3.0 * LIVE_SCRAPES), "most scrapes fail");
        peak = peak.max(own("process_resident_memory_bytes"));
        thread::sleep(Duration::from_secs(2));
    }
    (own("prometheus_tsdb_head_series"), peak)
}

#[test]
#[ignore = "a measurement of a minute"]
fn disk_per_sample_and_series() {
    let mut index_bytes = 0.0;
    let mut all_series = 0.0;
    let mut close = true;
    for (zero, name, constant) in [
        (true, "disk per zero sample", estimate::DISK_PER_ZERO_SAMPLE),
        (false, "disk per other sample", estimate::DISK_PER_OTHER_SAMPLE),
    ] {
        let (series, short) = block(zero, 1);
        let (_, long) = block(zero, SCRAPES_PER_BLOCK);
        println!("{series} series: {short} bytes with one sample, {long} with {SCRAPES_PER_BLOCK}");
        close &= report(name, (long - short) / series / (SCRAPES_PER_BLOCK - 1) as f64, constant);
        index_bytes += short;
        all_series += series;
    }
    assert!(
        report("disk per series", index_bytes / all_series, estimate::DISK_PER_SERIES_AND_BLOCK) && close
    );
}

/// Has promtool write a block of the series that are, or are not, zero at first. Gives their number and its size.
fn block(zero: bool, scrapes: u64) -> (f64, f64) {
    let mut cluster = Cluster::new(Config { topics: 200, ..Config::default() });
    let mut scrape = || {
        cluster.advance(INTERVAL);
        cluster.body(0).lines().filter(|line| !line.starts_with('#')).map(str::to_owned).collect::<Vec<_>>()
    };
    let chosen = |line: &String| match parse_line(line.as_bytes()).unwrap() {
        Line::Sample(mut sample) if (sample.value == 0.0) == zero => {
            sample.labels.set("job", "pulsar");
            sample.labels.set("instance", "broker-0:8080");
            Some(format!("{}{}", sample.name, sample.labels))
        }
        _ => None,
    };
    let series: Vec<Option<String>> = scrape().iter().map(chosen).collect();

    let folder = tempfile::tempdir().unwrap();
    let input = folder.path().join("input");
    let blocks = folder.path().join("blocks");
    let mut out = BufWriter::new(File::create(&input).unwrap());
    for number in 0..scrapes {
        let lines = scrape();
        let time = 1_800_000_000 + number * INTERVAL.as_secs();
        assert_eq!(lines.len(), series.len(), "without churn, the lines keep their places");
        for (series, line) in
            series.iter().zip(lines).filter_map(|(series, line)| Some((series.as_ref()?, line)))
        {
            writeln!(out, "{series} {} {time}", line.rsplit(' ').next().unwrap()).unwrap();
        }
    }
    writeln!(out, "# EOF").and_then(|()| out.flush()).unwrap();
    let mut promtool = Release::Three.promtool();
    succeed(promtool.args(["tsdb", "create-blocks-from", "openmetrics"]).arg(input).arg(&blocks), "");
    (series.iter().flatten().count() as f64, size(&blocks) as f64)
}

fn size(path: &Path) -> u64 {
    match fs::read_dir(path) {
        Ok(entries) => entries.map(|entry| size(&entry.unwrap().path())).sum(),
        Err(_) => path.metadata().unwrap().len(),
    }
}
