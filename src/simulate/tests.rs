use std::collections::BTreeSet;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use super::*;

const STEP: Duration = Duration::from_secs(30);

fn small() -> Config {
    Config { topics: 40, namespaces: 3, ..Config::default() }
}

fn samples(body: &str) -> impl Iterator<Item = &str> {
    body.lines().filter(|line| !line.starts_with('#'))
}

/// The sum of a family's topic-level series over all brokers.
fn printed(cluster: &Cluster, name: &str) -> f64 {
    let bodies: String = cluster.brokers().into_iter().map(|broker| cluster.body(broker)).collect();
    let lines = samples(&bodies).filter(|line| line.starts_with(&format!("{name}{{")));
    lines.map(|line| line.split_once("} ").unwrap().1.parse::<f64>().unwrap()).sum()
}

#[test]
fn prints_as_many_lines_a_topic_as_the_release_does() {
    let all = Config { consumer_series: true, producer_series: true, cursor_series: true, ..small() };
    for (config, lines) in [
        (small(), 89),
        (all.clone(), 109),
        (Config { replication: true, ..small() }, 98),
        (Config { version: Version::V2_7, ..small() }, 59),
        (Config { version: Version::V2_7, ..all }, 67),
        (Config { topic_level: false, ..small() }, 0),
    ] {
        let body = Cluster::new(config.clone()).body(0);
        let per_topic = samples(&body).filter(|line| line.contains("-partition-")).count();
        assert_eq!(per_topic, lines * 40, "{config:?}");
        let series: BTreeSet<_> = samples(&body).map(|line| line.split('}').next()).collect();
        assert_eq!(series.len(), samples(&body).count(), "duplicates in {config:?}");
    }
}

#[test]
fn fifty_thousand_topics_would_take_about_680_megabytes() {
    let bytes = |topics| Cluster::new(Config { topics, ..Config::default() }).body(0).len();
    let megabytes = (bytes(1200) - bytes(200)) * 50 / 1_000_000;
    assert!((660..700).contains(&megabytes), "{megabytes}");
}

#[test]
fn every_order_holds_the_same_lines() {
    let body = |order| Cluster::new(Config { order: Some(order), consumer_series: true, ..small() }).body(0);
    let grouped = body(Order::Grouped);
    for other in [body(Order::Interleaved), body(Order::Shuffled)] {
        assert_ne!(other, grouped);
        assert_eq!(other.len(), grouped.len());
        assert_eq!(other.lines().collect::<BTreeSet<_>>(), grouped.lines().collect());
    }
}

#[test]
fn the_seed_decides_the_body() {
    let body = |seed| {
        let mut cluster = Cluster::new(Config { seed, ..small() });
        cluster.replace_topics(0.2);
        cluster.advance(STEP);
        cluster.body(0)
    };
    assert_eq!(body(7), body(7));
    assert_ne!(body(7), body(8));
}

#[test]
fn the_truth_is_what_the_brokers_print() {
    let mut cluster = Cluster::new(Config { brokers: 3, ..small() });
    cluster.churn_consumers(0.1);
    let counters =
        |c: &Cluster| [printed(c, "pulsar_in_bytes_total"), printed(c, "pulsar_out_messages_total")];
    let before = counters(&cluster);
    cluster.advance(STEP);
    let totals = cluster.totals();
    let gauges = cluster.gauges();
    assert_eq!(
        counters(&cluster),
        [before[0] + totals.in_bytes as f64, before[1] + totals.out_messages as f64]
    );
    assert_eq!(printed(&cluster, "pulsar_msg_backlog"), gauges.backlog as f64);
    assert!((printed(&cluster, "pulsar_rate_in") - gauges.rate_in).abs() < 1e-6);
    assert_eq!((gauges.partitions, gauges.consumers), (40, 36));
}

#[test]
fn events_move_and_restart_partitions() {
    let mut cluster = Cluster::new(Config { brokers: 4, ..small() });
    cluster.kill_broker(1);
    assert_eq!(cluster.gauges().partitions, 30);
    cluster.adopt_orphans();
    assert_eq!(cluster.add_broker(), 4);
    assert_eq!(printed(&cluster, "pulsar_producers_count"), 40.0);
    assert_eq!(cluster.move_partitions(1.0), 40);
    assert_eq!(printed(&cluster, "pulsar_in_messages_total"), 0.0);

    let before = cluster.topics();
    cluster.replace_topics(0.2);
    assert_eq!(cluster.topics().keys().filter(|name| !before.contains_key(*name)).count(), 2);
    let (name, gauges) = cluster.topics().pop_first().unwrap();
    assert!(cluster.jump_backlog(&name, 1_000_000));
    assert_eq!(cluster.topics()[&name].backlog, gauges.backlog + 1_000_000);
}

#[test]
fn the_server_redirects_counts_compresses_and_cuts() {
    let cluster = SharedCluster::new(Cluster::new(small()));
    let server = Server::start(&cluster, 0).unwrap();
    // HTTP/1.0, so that the body is not chunked.
    let get = |path: &str| {
        let mut stream = TcpStream::connect(server.address()).unwrap();
        write!(stream, "GET {path} HTTP/1.0\r\nAccept-Encoding: gzip\r\n\r\n").unwrap();
        let mut response = Vec::new();
        stream.read_to_end(&mut response).unwrap();
        response
    };
    let expected = cluster.snapshot().body(0);
    assert!(get("/metrics").starts_with(b"HTTP/1.0 302"));
    assert!(get("/metrics/").ends_with(expected.as_bytes()));

    server.offer_gzip(true);
    let response = get("/metrics/");
    let start = memchr::memmem::find(&response, b"\r\n\r\n").unwrap() + 4;
    assert_eq!(std::io::read_to_string(flate2::read::GzDecoder::new(&response[start..])).unwrap(), expected);

    server.set_fault(Some(Fault::CutAfter(100)));
    assert!(get("/metrics/").len() < 400);
    assert_eq!(server.requests(), 3);
}
