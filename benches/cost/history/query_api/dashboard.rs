//! An overview dashboard that ten people open at once, and what that does to scrapes.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::client::{Answer, Api};
use super::{SIX_HOURS, Setup};
use crate::Bench;
use crate::exporter::median;
use crate::history::Exporter;
use crate::report::{Table, megabytes, seconds};

const TITLE: &str = "A dashboard, ten times at once";
const VIEWERS: usize = 10;
const BETWEEN_SCRAPES: Duration = Duration::from_secs(2);

/// `{}` stands for the matchers of the dashboard's variables.
const PANELS: [&str; 30] = [
    "count(count by (namespace) (pulsar_producers_count{}))",
    "count(pulsar_producers_count{})",
    "sum(pulsar_producers_count{})",
    "sum(pulsar_subscriptions_count{})",
    "sum(pulsar_consumers_count{})",
    "sum(pulsar_msg_backlog{})",
    "sum(pulsar_storage_size{})",
    "sum(pulsar_storage_logical_size{})",
    "sum(pulsar_storage_backlog_size{})",
    "sum(pulsar_storage_offloaded_size{})",
    "sum by (cluster) (pulsar_rate_in{})",
    "sum by (cluster) (pulsar_rate_out{})",
    "sum by (cluster) (pulsar_throughput_in{})",
    "sum by (cluster) (pulsar_throughput_out{})",
    "sum by (cluster) (pulsar_storage_write_rate{})",
    "sum by (cluster) (pulsar_storage_read_rate{})",
    "sum(rate(pulsar_in_messages_total{}[5m]))",
    "sum(rate(pulsar_out_messages_total{}[5m]))",
    "sum by (namespace) (rate(pulsar_in_bytes_total{}[5m]))",
    "sum by (namespace) (pulsar_msg_backlog{})",
    "sum(pulsar_storage_write_latency_le_1{})",
    "sum(pulsar_storage_write_latency_le_10{})",
    "sum(pulsar_storage_write_latency_le_100{})",
    "sum(pulsar_entry_size_le_128{})",
    "sum(pulsar_entry_size_le_512{})",
    "sum(pulsar_throughput_in{}) / sum(pulsar_rate_in{})",
    "max(pulsar_subscription_back_log{})",
    "topk(10, pulsar_msg_backlog{})",
    "topk(10, sum by (topic) (pulsar_rate_in{}))",
    "topk(10, sum by (topic) (pulsar_storage_size{}))",
];

pub fn run(bench: &Bench, setup: &Setup) -> Result<()> {
    if !bench.wants(TITLE) {
        return Ok(());
    }
    let exporter = setup.job.start()?;
    let api = Api::new(exporter.address)?;
    // The first scrape of a process costs more.
    scrape(&exporter)?;
    let mut idle = [scrape(&exporter)?, scrape(&exporter)?, scrape(&exporter)?];

    let queries = PANELS.map(|panel| panel.replace("{}", r#"{cluster=~".+",namespace=~".+"}"#));
    let range = setup.last(SIX_HOURS);
    let mut busy = Vec::new();
    let start = Instant::now();
    let answers = thread::scope(|scope| {
        let ask = |query| anyhow::Ok((api.range(query, range)?, start.elapsed()));
        let all = queries.iter().cycle().take(VIEWERS * PANELS.len());
        let threads = Vec::from_iter(all.map(|query| scope.spawn(move || ask(query))));
        while busy.is_empty() || !threads.iter().all(|thread| thread.is_finished()) {
            busy.push(scrape(&exporter)?);
            thread::sleep(BETWEEN_SCRAPES);
        }
        threads
            .into_iter()
            .map(|thread| thread.join().expect("it does not panic"))
            .collect::<Result<Vec<_>>>()
    })?;
    let (answers, ends): (Vec<Answer>, Vec<Duration>) = answers.into_iter().unzip();

    let mut failures = Vec::new();
    for (answer, query) in answers.iter().zip(queries.iter().cycle()) {
        match answer.list() {
            Ok(list) => ensure!(!list.is_empty() || answer.source != "history", "{query} has no series"),
            Err(error) => failures.push(format!("{query}: {error}")),
        }
    }
    if let Some(failure) = failures.first() {
        eprintln!("(the first failure: {failure})");
    }
    let from_history = answers.iter().filter(|answer| answer.source == "history").count();
    let slowest = busy.iter().copied().fold(0.0, f64::max);
    let mut table = Table::new("The query API", &[TITLE, "promprune"]);
    for (name, cell) in [
        ("Queries answered from history", format!("{from_history} of {}", answers.len())),
        ("Failed queries", failures.len().to_string()),
        ("Time until the last answer", seconds(ends.into_iter().max().unwrap_or_default().as_secs_f64())),
        ("Peak memory", megabytes(exporter.process.peak_mib()?)),
        ("A scrape when idle", seconds(median(&mut idle))),
        (
            "A scrape meanwhile, median and slowest",
            format!("{} / {}", seconds(median(&mut busy)), seconds(slowest)),
        ),
    ] {
        table.row(vec![name.to_owned(), cell]);
    }
    Ok(())
}

/// Gives the seconds that it took.
fn scrape(exporter: &Exporter) -> Result<f64> {
    let start = Instant::now();
    exporter.get("/metrics")?;
    Ok(start.elapsed().as_secs_f64())
}
