//! What history costs the exporter, and how long its queries take.
//!
//! Fetching six hours of rounds would take too long. So the library records all but the last 31, from 16
//! scrapes that it uses in turn. The exporter then starts on those files, and scrapes the rest itself.

use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, ensure};
use promprune::engine::{Engine, Framing, Options, TargetLabels, Time};
use promprune::history::{
    Found, History, HistorySettings, Query, Recorder, ScrapedTarget, Stream, TimeRange, Timestamp,
    job_directory, remote_read,
};
use promprune::memory::MemoryLimit;
use promprune::simulate::{Cluster, Config};
use reqwest::blocking::{Client, RequestBuilder};
use serde_json::json;

use crate::Bench;
use crate::exporter::{client, median, own};
use crate::report::{Table, count, megabytes, seconds};
use crate::upstream::{Body, Input, STEP, Upstream};
use crate::usage::{Process, free_address};

const BLOCK: usize = 16;

/// A whole block, and the most rounds that can wait for compaction, which is the worst case for queries.
const SCRAPED: usize = 2 * BLOCK - 1;

const RETENTION: Duration = Duration::from_secs(100 * 60 * 60);

struct Measured {
    cpu: f64,
    peak_mib: f64,
    /// In a compacted block, and in one that is still open.
    bytes_a_round: [f64; 2],
    /// The seconds that each of `QUERIES` takes.
    queries: [f64; QUERIES.len()],
    peak_with_queries_mib: f64,
}

const QUERIES: [&str; 8] = [
    "All series of one topic, the last hour",
    "The same, three hours earlier",
    "One name for all topics, now",
    "One name for all topics, the last hour",
    "The page: search for part of a name",
    "The page: one topic, the last hour",
    "The command: one topic, the last hour",
    "The command: one name for all topics, the last hour",
];

pub fn run(bench: &Bench, _: &Input) -> Result<()> {
    let sizes =
        [(bench.topics, 6), (bench.topics / 10, 6), (bench.topics / 100, 6), (bench.topics / 100, 60)];
    let name = |&(topics, hours): &(usize, usize)| format!("{} topics, {hours} h", count(topics as f64));
    let sizes: Vec<_> = sizes.into_iter().filter(|size| bench.wants(&name(size))).collect();
    let run = |&(topics, hours): &(usize, usize)| measure(&Config { topics, ..bench.config() }, hours);
    let all = sizes.iter().map(run).collect::<Result<Vec<_>>>()?;

    let names: Vec<_> = sizes.iter().map(name).collect();
    let columns: Vec<_> =
        ["`pulsar-top` with history"].into_iter().chain(names.iter().map(String::as_str)).collect();
    let mut table = Table::new("History", &columns);
    let mut row = |name: &str, cell: &dyn Fn(&Measured) -> String| {
        table.row(std::iter::once(name.to_owned()).chain(all.iter().map(cell)).collect());
    };
    row("CPU a scrape, with compaction", &|cost| seconds(cost.cpu));
    row("Peak memory", &|cost| megabytes(cost.peak_mib));
    for (at, name) in ["Disk a round", "Disk a round, before compaction"].into_iter().enumerate() {
        row(name, &|cost| format!("{:.3} MB", cost.bytes_a_round[at] / 1e6));
    }
    for (at, query) in QUERIES.into_iter().enumerate() {
        row(query, &|cost| seconds(cost.queries[at]));
    }
    row("Peak memory with these queries", &|cost| megabytes(cost.peak_with_queries_mib));
    Ok(())
}

fn measure(config: &Config, hours: usize) -> Result<Measured> {
    let earlier = (hours * 60 - SCRAPED).next_multiple_of(BLOCK);
    let mut input = Input::stream(config, BLOCK + SCRAPED);
    let bodies: Vec<_> = input.targets[0].drain(..BLOCK).collect();
    let folder = tempfile::tempdir()?;
    let upstream = Upstream::start(&input, usize::MAX)?;
    let directory = job_directory(folder.path(), "bench");
    let mut times = record_earlier_rounds(&directory, &bodies, upstream.addresses[0], earlier)?;

    let address = free_address()?;
    let history =
        json!({"retention": format!("{}s", RETENTION.as_secs()), "max_size": "1TiB", "min_interval": "0s"});
    let job = json!({"name": "bench", "targets": upstream.addresses, "rules": ["pulsar-top"], "timeout": "10m",
        "limits": {"series": 50_000_000}, "history": history});
    let file = folder.path().join("config.yaml");
    std::fs::write(&file, json!({"listen": address, "state_dir": folder.path(), "jobs": [job]}).to_string())?;
    let mut command = Command::new(own());
    let process = Process::serve(command.args(["serve", "--config"]).arg(file), address)?;
    let client = client().build()?;
    let mut scrape = |rounds: usize| {
        (0..rounds).try_for_each(|_| {
            times.push(Timestamp::now());
            send(client.get(format!("http://{address}/metrics")).header("Accept-Encoding", "gzip")).map(drop)
        })
    };

    // These rounds hold one start of a block, which writes all label sets, and one compaction.
    scrape(1)?;
    let warm = process.cpu()?;
    scrape(BLOCK)?;
    let deadline = Instant::now() + Duration::from_secs(600);
    while !blocks(&directory).is_ok_and(|blocks| blocks.concat().len() == 2 * (earlier / BLOCK + 2)) {
        ensure!(Instant::now() < deadline, "the block was not compacted");
        std::thread::sleep(Duration::from_millis(50));
    }
    let cpu = (process.cpu()? - warm).total() / BLOCK as f64;
    scrape(SCRAPED - BLOCK - 1)?;
    let peak_mib = process.peak_mib()?;

    let queries = time_queries(&client, address, config, &times)?;
    let blocks = blocks(&directory)?;
    let bytes_a_round = [(2, BLOCK), (1, SCRAPED - BLOCK)]
        .map(|(from_end, rounds)| blocks[blocks.len() - from_end].iter().sum::<u64>() as f64 / rounds as f64);
    Ok(Measured { cpu, peak_mib, bytes_a_round, queries, peak_with_queries_mib: process.peak_mib()? })
}

/// For each block in the order of time, the sizes of its files.
fn blocks(directory: &Path) -> Result<Vec<Vec<u64>>> {
    let paths = std::fs::read_dir(directory)?.map(|block| Ok(block?.path()));
    let mut paths = paths.collect::<Result<Vec<_>>>()?;
    paths.sort();
    let sizes = |path| std::fs::read_dir(path)?.map(|file| Ok(file?.metadata()?.len())).collect();
    paths.iter().map(sizes).collect()
}

/// Records a round a minute up to now, and gives their times.
fn record_earlier_rounds(
    directory: &Path,
    bodies: &[Body],
    target: SocketAddr,
    rounds: usize,
) -> Result<Vec<Timestamp>> {
    let plan = std::sync::Arc::new(promprune::rules::parse("bench", "rules: [drop: '*']")?);
    let mut engine = Engine::new(plan, Options { copy_raw: true, ..Options::default() });
    let round = engine.start_round(Time::now());
    let mut staged = Vec::new();
    let mut text = Vec::new();
    for (at, body) in bodies.iter().enumerate() {
        let Body::Streamed(cluster) = body else { continue };
        text.clear();
        cluster.write_body(0, &mut text)?;
        staged.push(round.reader(&at.to_string(), &TargetLabels::default()).read(&text[..], Framing::Text)?);
    }

    let settings =
        HistorySettings { retention: RETENTION, max_size: 1 << 40, min_interval: Some(Duration::ZERO) };
    let history = History::start("bench", directory.to_owned(), settings, MemoryLimit::default())?;
    let mut labels = TargetLabels::instance(&target.to_string());
    labels.labels.set("job", "bench");
    let mut recorder = Recorder::new(Stream::AllTargets);
    let start = SystemTime::now() - STEP * rounds as u32;
    let walls = (0..rounds as u32).map(|round| start + STEP * round);
    for (wall, scrape) in walls.clone().zip(staged.iter().cycle()) {
        let target = ScrapedTarget { labels: labels.clone(), scrape: Some(scrape) };
        recorder.record(&history, Time { wall, ..Time::now() }, &[target]);
        history.flush(Duration::MAX);
    }
    while history.is_compacting() {
        std::thread::sleep(Duration::from_millis(50));
    }
    let status = history.status();
    ensure!(status.rounds_recorded == rounds as u64 && status.errors().next().is_none(), "{status:?}");
    Ok(walls.map(Timestamp::from).collect())
}

fn send(request: RequestBuilder) -> Result<bytes::Bytes> {
    let response = request.send()?;
    ensure!(response.status().is_success(), "{}", response.text()?);
    Ok(response.bytes()?)
}

/// The median of three. An hour is 60 rounds, and an instant the 5 that Prometheus looks back over.
fn time_queries(
    client: &Client,
    exporter: SocketAddr,
    config: &Config,
    times: &[Timestamp],
) -> Result<[f64; QUERIES.len()]> {
    let topics = Cluster::new(config.clone()).topics();
    let topic = topics.keys().nth(topics.len() / 2).context("there is no topic")?;
    let selector = Found { label: "topic".to_owned(), value: topic.clone(), is_partitioned: true }.selector();
    let rounds = |count: usize, before: usize| {
        let end = times.len() - before;
        TimeRange {
            start: times[end - count],
            end: if before == 0 { Timestamp::now() } else { times[end - 1] },
        }
    };
    let timed = |request: RequestBuilder| {
        let mut all = Vec::new();
        let mut body = bytes::Bytes::new();
        for _ in 0..3 {
            let start = Instant::now();
            body = send(request.try_clone().context("the request cannot be repeated")?)?;
            all.push(start.elapsed().as_secs_f64());
        }
        anyhow::Ok((median(&mut all), body))
    };
    let read = |selector: &str, count: usize, before: usize, series: usize| {
        let request = remote_read::encode_request(&Query::new(selector, rounds(count, before))?);
        let (seconds, body) =
            timed(client.post(format!("http://{exporter}/history/bench/read")).body(request))?;
        let samples: usize =
            remote_read::decode_response(&body)?.iter().map(|series| series.samples.len()).sum();
        ensure!(samples == series * count, "{selector} gave {samples} samples, not {series} times {count}");
        Ok(seconds)
    };
    let page = |typed: &str, expected: &str| {
        let parameters = [("q", typed.to_owned()), ("since", rounds(60, 0).start.seconds().to_string())];
        let url = url::Url::parse_with_params(&format!("http://{exporter}/history/bench"), parameters)?;
        let (seconds, body) = timed(client.get(url))?;
        ensure!(String::from_utf8_lossy(&body).contains(expected), "the page for {typed} lacks {expected}");
        Ok(seconds)
    };
    let command = |selector: &str, series: usize| {
        let mut command = Command::new(own());
        command.args(["history", &format!("http://{exporter}"), selector, "--since"]);
        command.arg(rounds(60, 0).start.seconds().to_string());
        let mut run = || {
            let start = Instant::now();
            let output = command.output()?;
            let lines = memchr::memchr_iter(b'\n', &output.stdout).count();
            ensure!(
                lines > series,
                "{selector} gave {lines} lines: {}",
                String::from_utf8_lossy(&output.stderr)
            );
            Ok(start.elapsed().as_secs_f64())
        };
        anyhow::Ok(median(&mut [run()?, run()?, run()?]))
    };
    let of_topic = 89 * config.partitions_per_topic;
    Ok([
        read(&selector, 60, 0, of_topic)?,
        read(&selector, 60, 180, of_topic)?,
        read("pulsar_storage_size", 5, 0, config.topics)?,
        read("pulsar_storage_size", 60, 0, config.topics)?,
        page(&topic[topic.len() - 5..topic.len() - 1], topic)?,
        page(&selector, &format!("{of_topic} series match"))?,
        command(&selector, of_topic)?,
        command("pulsar_storage_size", config.topics)?,
    ])
}
