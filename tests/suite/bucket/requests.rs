//! How many requests a query takes, with nothing on disk or in a cache.

use std::time::Duration;

use promprune::history::block::{BlockWriter, EncodedTable};
use promprune::history::labels::TableBuilder;
use promprune::history::{BlockName, Metric, Query, Reader, Stream, TimeRange, Timestamp};
use promprune::memory::MemoryLimit;
use promprune::model::{Labels, MetricType};

use super::rig::minute;
use crate::support::s3::S3;

fn time(round: u32) -> Timestamp {
    minute(0) + Duration::from_secs(15) * round
}

/// One of its topics is in no other block. Noise stands in for most series: from 256 rounds on, it
/// puts the wanted one more than a megabyte from the end.
fn put_block(s3: &S3, topics: u32, first: u32, rounds: u32) {
    let times = Vec::from_iter((first..first + rounds).map(time));
    let mut table = TableBuilder::default();
    for topic in (0..topics - 1).map(|topic| format!("t{topic:04}")).chain([format!("z{first}")]) {
        table.add(&Labels::from_iter([("topic", topic)]));
    }
    let mut block = BlockWriter::new(Vec::new(), &times, &[]).unwrap();
    block.add_table(EncodedTable::new(&table.finish().0).unwrap().into()).unwrap();
    let metric = |name: &str| Metric { name: name.into(), metric_type: MetricType::Gauge };
    let values = Vec::from_iter((first..first + rounds).map(f64::from));
    for set in 6..9 {
        block.add_series(&metric("backlog"), 0, &[set], &values).unwrap();
    }
    for name in ["noise_a", "noise_b", "noise_c"] {
        let sets = Vec::from_iter(0..(128_000 / rounds).min(topics));
        let noise = Vec::from_iter((0..sets.len() * times.len()).map(|_| fastrand::f64()));
        block.add_series(&metric(name), 0, &sets, &noise).unwrap();
    }
    s3.put(&format!("promprune/a/{}", BlockName::new(Stream::AllTargets, &times)), block.finish().unwrap());
}

/// For one series of one topic, with a round every 15 seconds.
fn requests(days: u32, topics: u32) -> usize {
    let s3 = S3::start();
    let wanted = days * 24 * 60 * 4;
    let mut end = 0;
    // The most blocks that compaction leaves.
    for (count, rounds) in [(wanted / 16_384, 16_384), (7, 2048), (7, 256), (15, 16), (15, 1)] {
        for _ in 0..count {
            put_block(&s3, topics, end, rounds);
            end += rounds;
        }
    }
    // These are covered, and not yet deleted.
    (end - 31..end - 15).for_each(|round| put_block(&s3, topics, round, 1));

    let start = end - wanted;
    let query = Query::new(r#"backlog{topic="t0007"}"#, TimeRange { start: time(start), end: time(end - 1) });
    let mut reader = Reader::in_bucket(s3.bucket("a"), &MemoryLimit::default(), time(end));
    let [series] = &reader.select(&query.unwrap()).unwrap()[..] else { panic!("not one series") };
    assert!(
        series.samples.iter().map(|sample| sample.value()).eq((start..end).map(|round| Some(round.into())))
    );
    let requests = s3.take_requests().len();
    println!("{days} days, {topics} topics: {requests} requests");
    requests
}

#[test]
fn one_series_over_thirty_days_takes_at_most_100_requests_and_no_more_than_in_proportion_beyond() {
    let base = requests(30, 500);
    assert!(base <= 100);
    assert!(requests(300, 500) <= 10 * base);
    assert!(requests(30, 5000) <= 10 * base);
}
