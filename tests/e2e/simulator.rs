//! The other tests trust the simulator, so Prometheus must read it as it would read a broker.

use std::time::Duration;

use promprune::simulate::{Cluster, Config, Server, SharedCluster};
use serde_json::json;

use crate::harness::{Prometheus, Release, assert_parses};

#[test]
fn prometheus_reads_every_line_and_finds_the_true_values() {
    let switches =
        Config { consumer_series: true, cursor_series: true, replication: true, ..Config::default() };
    let mut cluster = Cluster::new(Config { topics: 8, namespaces: 2, ..switches });
    cluster.advance(Duration::from_secs(30));
    assert_parses(&cluster.body(0));
    let samples = cluster.write_body(0, std::io::sink()).unwrap();
    let backlog = cluster.gauges().backlog;

    let broker = Server::start(&SharedCluster::new(cluster), 0).unwrap();
    broker.offer_gzip(true);
    let jobs = json!([{"job_name": "raw", "static_configs": [{"targets": [broker.address()]}]}]);
    for prometheus in Release::ALL.map(|release| Prometheus::scraping(release, &jobs)) {
        prometheus.wait_for(&format!("scrape_samples_scraped == {samples}"));
        assert_eq!(prometheus.value("sum(last_over_time(pulsar_msg_backlog[1m]))"), Some(backlog as f64));
    }
}
