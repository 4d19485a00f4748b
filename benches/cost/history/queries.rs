//! How long a start and each kind of query take, and how many requests a query sends to a bucket.

use std::fs::{self, File};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use promprune::history::{Block, Found};
use promprune::simulate::{Cluster, Config};
use rustix::fs::{Advice, fadvise};

use super::blocks::{self, Recorded, last_rounds, rounds_in};
use super::s3::S3;
use super::{Column, DAY, Exporter, FIRST_LEVEL, HOUR, JOB, Job, compare, send};
use crate::Bench;
use crate::exporter::{median, own};
use crate::report::{count, megabytes, seconds};
use crate::upstream::Input;

/// Every partition has this counter, and it changes in each round.
const NAME: &str = "pulsar_in_bytes_total";
const SERIES_OF_PARTITION: usize = 89;

/// Gives the seconds that it took.
type Ask<'a> = &'a dyn Fn(&Exporter) -> Result<f64>;

pub fn run(bench: &Bench) -> Result<()> {
    let days = DAY * bench.days;
    let sizes =
        [(1, days / 120), (10, days / 10), (100, days / 10), (100, days)].map(|(divisor, retention)| {
            let config = Config { topics: bench.topics / divisor, ..bench.config() };
            let time = if retention < DAY {
                format!("{} h", retention.div_duration_f64(HOUR))
            } else {
                format!("{} d", retention.div_duration_f64(DAY))
            };
            (format!("{} topics, {time}", count(config.topics as f64)), (config, retention))
        });
    compare(bench, "Queries", &sizes, |(config, retention)| measure(config, *retention))
}

fn measure(config: &Config, retention: Duration) -> Result<Column> {
    let mut job = Job::new(&Input::stream(config, FIRST_LEVEL), retention)?;
    let block = job.record_block(&job.start()?)?;
    let directory = job.directory();
    let recorded = Recorded::take(&directory, block)?;
    let layout = blocks::layout(block, retention);
    let layout =
        layout.into_iter().map(|block| recorded.write(&directory, block)).collect::<Result<Vec<_>>>()?;

    let topics = Cluster::new(config.clone()).topics();
    let topic = topics.keys().nth(topics.len() / 2).context("there is no topic")?;
    let of_topic = Found { label: "topic".to_owned(), value: topic.clone(), is_partitioned: true }.selector();
    let series_of_topic = SERIES_OF_PARTITION * config.partitions_per_topic;
    let read = |exporter: &Exporter, selector: &str, rounds: u32, series: usize| {
        exporter.read(selector, last_rounds(&layout, rounds), series * rounds as usize)
    };
    let selector = format!(r#"{NAME}{{topic="{topic}-partition-0"}}"#);
    let one_series = |exporter: &Exporter| read(exporter, &selector, rounds_in(&layout, retention), 1);
    let hour = rounds_in(&layout, HOUR.min(retention));
    let day = rounds_in(&layout, DAY.min(retention));
    let since = last_rounds(&layout, hour).start.seconds().to_string();
    let queries: [(&str, Ask); 11] = [
        ("One series, all rounds", &one_series),
        ("All series of one topic, an hour", &|exporter| read(exporter, &of_topic, hour, series_of_topic)),
        ("One name for all topics, the newest round", &|exporter| read(exporter, NAME, 1, config.topics)),
        ("One name for all topics, an hour", &|exporter| read(exporter, NAME, hour, config.topics)),
        ("One name for all topics, a day or what is kept", &|exporter| {
            read(exporter, NAME, day, config.topics)
        }),
        ("The page: search for part of a name", &|exporter| {
            page(exporter, &topic[topic.len() - 5..topic.len() - 1], &since, topic)
        }),
        ("The page: one topic, an hour", &|exporter| {
            page(exporter, &of_topic, &since, &format!("{series_of_topic} series match"))
        }),
        ("The page: what changed, an hour", &|exporter| page(exporter, NAME, &since, "All others")),
        ("The page: what changed, a day or what is kept", &|exporter| {
            page(exporter, NAME, &last_rounds(&layout, day).start.seconds().to_string(), "All others")
        }),
        ("The command: one topic, an hour", &|exporter| {
            command(exporter, &of_topic, &since, series_of_topic)
        }),
        ("The command: one name for all topics, an hour", &|exporter| {
            command(exporter, NAME, &since, config.topics)
        }),
    ];

    let bytes: u64 = layout.iter().map(|block| block.bytes).sum();
    let mut column =
        vec![("Blocks".to_owned(), format!("{}, {} MB", layout.len(), count(bytes as f64 / 1e6)))];
    let mut row = |name: &str, cell: String| column.push((name.to_owned(), cell));
    empty_page_cache(&job, &layout)?;
    let exporter = job.start()?;
    row("A start", seconds(exporter.started.elapsed().as_secs_f64()));
    row("One series, all rounds, with an empty page cache", seconds(one_series(&exporter)?));
    drop(exporter);
    let mut peak_mib = 0.0;
    for (name, ask) in queries {
        // The first of these fills the page cache, and its exporter is not used again.
        ask(&job.start()?)?;
        let exporter = job.start()?;
        let first = ask(&exporter)?;
        let again = median(&mut [ask(&exporter)?, ask(&exporter)?, ask(&exporter)?]);
        row(name, format!("{} / {}", seconds(first), seconds(again)));
        peak_mib = exporter.process.peak_mib()?.max(peak_mib);
    }
    row("Peak memory of these queries", megabytes(peak_mib));
    let names = |blocks: &[Block]| Vec::from_iter(blocks.iter().map(|block| block.name));
    ensure!(names(&blocks::list(&directory)?) == names(&layout), "the exporter has changed the layout");

    let s3 = S3::start();
    for name in names(&layout) {
        s3.put(&format!("promprune/{JOB}/{name}"), fs::read(directory.join(name.to_string()))?);
    }
    fs::remove_dir_all(&directory)?;
    job.object_store = Some(s3);
    let exporter = job.start()?;
    let requests = || {
        one_series(&exporter)?;
        anyhow::Ok(job.object_store.as_ref().map_or(0, |s3| s3.take_requests().len()))
    };
    row(
        "Requests to a bucket for a start and one series, all rounds",
        format!("{} / {}", requests()?, requests()?),
    );
    drop(exporter);
    for (name, ask) in [queries[0], queries[3]] {
        let exporter = job.start()?;
        let first = ask(&exporter)?;
        row(
            &format!("{name}, from the bucket"),
            format!("{} / {}", seconds(first), seconds(ask(&exporter)?)),
        );
    }
    Ok(column)
}

fn empty_page_cache(job: &Job, layout: &[Block]) -> Result<()> {
    for block in layout {
        let file = File::open(job.directory().join(block.name.to_string()))?;
        file.sync_all()?;
        fadvise(&file, 0, None, Advice::DontNeed)?;
    }
    Ok(())
}

fn page(exporter: &Exporter, typed: &str, since: &str, expected: &str) -> Result<f64> {
    let url = exporter.url(&format!("/history/{JOB}"));
    let url = url::Url::parse_with_params(&url, [("q", typed), ("since", since)])?;
    let start = Instant::now();
    let body = send(exporter.client.get(url))?;
    let seconds = start.elapsed().as_secs_f64();
    ensure!(String::from_utf8_lossy(&body).contains(expected), "the page for {typed} lacks {expected}");
    Ok(seconds)
}

fn command(exporter: &Exporter, selector: &str, since: &str, series: usize) -> Result<f64> {
    let start = Instant::now();
    let output =
        Command::new(own()).args(["history", &exporter.url(""), selector, "--since", since]).output()?;
    let seconds = start.elapsed().as_secs_f64();
    let lines = memchr::memchr_iter(b'\n', &output.stdout).count();
    ensure!(lines > series, "{selector} gave {lines} lines: {}", String::from_utf8_lossy(&output.stderr));
    Ok(seconds)
}
