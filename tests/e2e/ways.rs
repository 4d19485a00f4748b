//! Every way to deploy gives Prometheus 2 and 3 the numbers that PromQL computes from the raw series.
//!
//! The cluster's time moves only between scrapes, so that gauges and counters can be compared exactly.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use promprune::simulate::{Cluster, Config, Server, SharedCluster, Totals};
use serde_json::{Value, json};

use crate::harness::{Prometheus, Release, eventually_ok, now, scrape_config};
use crate::support::exporter::{Exporter, Folder};

const BROKERS: usize = 2;
/// Prometheus jobs that get the whole cluster from one target.
const WHOLE: [&str; 3] = ["central", "discovered", "second-stage"];
/// Prometheus jobs with a target for each broker.
const PER_BROKER: [&str; 3] = ["sidecar", "proxy", "parameter"];
const TARGETS: usize = WHOLE.len() + (PER_BROKER.len() + 1) * BROKERS;
/// The pack has no `min` of its own.
const SLOWEST_PARTITION: &str = r#"
rules:
  - {aggregate: 'pulsar_rate_in{topic!=""}', by: [cluster], as: least_*, merge: min, continue: true}
"#;

/// An exporter whose one job has these keys, and the name `pulsar`.
fn exporter(mut job: Value) -> Exporter {
    job["name"] = "pulsar".into();
    Folder::new().with("least.yaml", SLOWEST_PARTITION).serve(&json!({"jobs": [job]}).to_string())
}

/// Starts the exporters, and returns them with the scrape configs that reach them.
fn deploy(brokers: &[Server], pack: &str) -> (Vec<Exporter>, Value) {
    let addresses: Vec<_> = brokers.iter().map(Server::address).collect();
    let central = exporter(json!({"targets": addresses, "rules": ["./least.yaml", pack]}));
    let proxy = exporter(json!({"allow": addresses, "rules": [pack]}));
    let sidecars: Vec<_> =
        addresses.iter().map(|broker| exporter(json!({"targets": [broker], "rules": [pack]}))).collect();
    let sidecar_addresses: Vec<_> = sidecars.iter().map(Exporter::address).collect();
    let second_stage = exporter(json!({"targets": sidecar_addresses, "rules": ["pulsar-merge"]}));

    let brokers = json!([{"targets": addresses}]);
    let scrape_configs = json!([
        {"job_name": "raw", "static_configs": brokers},
        scrape_config("central", central.address(), "/metrics/pulsar"),
        scrape_config("second-stage", second_stage.address(), "/metrics"),
        {
            "job_name": "discovered",
            "honor_labels": true,
            "http_sd_configs": [{"url": format!("{}/sd", central.url), "refresh_interval": "3s"}],
            "relabel_configs": [{"target_label": "job", "replacement": "discovered"}],
        },
        {"job_name": "sidecar", "static_configs": [{"targets": sidecar_addresses}]},
        {"job_name": "proxy", "static_configs": brokers, "proxy_url": proxy.url},
        {
            "job_name": "parameter",
            "metrics_path": "/metrics/pulsar",
            "static_configs": brokers,
            "relabel_configs": [
                {"source_labels": ["__address__"], "target_label": "__param_target"},
                {"source_labels": ["__param_target"], "target_label": "instance"},
                {"target_label": "__address__", "replacement": proxy.address()},
            ],
        },
    ]);
    (sidecars.into_iter().chain([central, proxy, second_stage]).collect(), scrape_configs)
}

/// Both queries have the same series with the same values, but for the order of adding. Returns how many.
fn same(prometheus: &Prometheus, query: &str, oracle: &str) -> Result<usize, String> {
    let values = |query| -> BTreeMap<_, _> {
        prometheus.query(query).into_iter().map(|series| (series.labels, series.points[0].1)).collect()
    };
    let found = values(query);
    let expected = values(oracle);
    let close = found.values().zip(expected.values()).all(|(a, b)| (a - b).abs() <= 1e-9 * b.abs());
    if !found.is_empty() && found.keys().eq(expected.keys()) && close {
        return Ok(found.len());
    }
    Err(format!("{query}\n= {found:?}\nto equal {oracle}\n= {expected:?}"))
}

/// Compares each merged gauge of each way with the raw series. Returns the number of values compared.
fn compare_gauges(prometheus: &Prometheus) -> usize {
    let names: BTreeSet<String> = eventually_ok(|| {
        let merged =
            prometheus.query(r#"{job="central", topic!=""} or {job="central", __name__=~"global_.*"}"#);
        let names: BTreeSet<String> = merged.iter().map(|series| series.labels["__name__"].clone()).collect();
        if names.len() > 40 { Ok(names) } else { Err(format!("more merged families than {names:?}")) }
    });
    let least = (r#"min(least_pulsar_rate_in{job="central"})"#, r#"min(pulsar_rate_in{job="raw"})"#);
    let mut compared = eventually_ok(|| same(prometheus, least.0, least.1));
    let is_counter = |name: &str| name.ends_with("_total") || name.ends_with("_total_msg_expired");
    for name in names.iter().filter(|name| !is_counter(name)) {
        let merge = if name.ends_with("_seconds") { "max" } else { "sum" };
        let (input, by) = match name.strip_prefix("global_") {
            Some(input) => (input, "cluster, remote_cluster"),
            None => (name.as_str(), "cluster, namespace, topic, subscription, remote_cluster"),
        };
        // Partitions must stay apart until they are merged, so their full name is kept in another label.
        let raw = format!(r#"label_replace({input}{{job="raw"}}, "partition", "$1", "topic", "(.*)")"#);
        let raw = format!(r#"label_replace({raw}, "topic", "$1", "topic", "(.+)-partition-[0-9]+")"#);
        let oracle = format!("{merge} by ({by}) ({raw})");
        for way in WHOLE.into_iter().chain(PER_BROKER) {
            // What comes whole must need no more merging, so there only the target's labels are removed.
            let query = if WHOLE.contains(&way) {
                format!(r#"sum without (job) (label_replace({name}{{job="{way}"}}, "instance", "", "", ""))"#)
            } else {
                format!(r#"{merge} by ({by}) ({name}{{job="{way}"}})"#)
            };
            compared += eventually_ok(|| same(prometheus, &query, &oracle));
        }
    }
    compared
}

/// Merged counters count from the exporter's start, which here is the cluster's start too.
fn assert_counters(prometheus: &Prometheus, totals: Totals) {
    for (name, total) in [
        ("pulsar_in_messages_total", totals.in_messages),
        ("pulsar_in_bytes_total", totals.in_bytes),
        ("pulsar_out_messages_total", totals.out_messages),
        ("pulsar_out_bytes_total", totals.out_bytes),
    ] {
        for way in WHOLE.into_iter().chain(PER_BROKER) {
            let oracle = format!("vector({total})");
            eventually_ok(|| same(prometheus, &format!(r#"sum(global_{name}{{job="{way}"}})"#), &oracle));
            if WHOLE.contains(&way) {
                eventually_ok(|| same(prometheus, &format!(r#"sum({name}{{job="{way}"}})"#), &oracle));
            }
        }
    }
}

#[test]
fn every_way_agrees_with_the_raw_series_while_partitions_move() {
    let config = Config { topics: 12, namespaces: 2, brokers: BROKERS, ..Config::default() };
    let cluster =
        SharedCluster::new(Cluster::new(Config { replication: true, consumer_series: true, ..config }));
    let brokers = Server::start_all(&cluster).unwrap();
    let (_exporters, scrape_configs) = deploy(&brokers, "pulsar");
    let servers = Release::ALL.map(|release| Prometheus::scraping(release, &scrape_configs));
    // Twice, because a scrape may share a fetch that began before it.
    let let_everything_scrape = || (0..2).for_each(|_| servers[0].wait_for_scrapes(TARGETS, now()));

    let mut compared = 0;
    for round in 0..3 {
        if round > 0 {
            cluster.update(|cluster| (cluster.move_partitions(0.25), cluster.churn_consumers(0.2)));
        }
        let_everything_scrape();
        cluster.update(|cluster| cluster.advance(Duration::from_secs(30)));
        for prometheus in &servers {
            assert_counters(prometheus, cluster.snapshot().totals());
            compared += compare_gauges(prometheus);
        }
    }
    println!("{compared} merged gauge values equal PromQL over the raw series");

    // Through the proxy, a broker's own series keep the `instance` that Prometheus gave the broker.
    for way in ["central", "proxy", "parameter"] {
        let threads = |job| format!(r#"sum by (instance) (jvm_threads_current{{job="{job}"}})"#);
        for server in &servers {
            assert_eq!(eventually_ok(|| same(server, &threads(way), &threads("raw"))), BROKERS);
        }
    }
}

/// The shapes of the stock dashboards' queries on what a broker prints by topic, for the job `$job`.
fn stock_queries() -> Vec<String> {
    const OVERVIEW: &str = "rate_in rate_out throughput_in throughput_out msg_backlog producers_count \
        consumers_count subscriptions_count storage_size subscription_unacked_messages replication_rate_in \
        replication_rate_out replication_throughput_in replication_throughput_out";
    const ONE_TOPIC: &str = "storage_backlog_size storage_backlog_quota_limit storage_offloaded_size \
        storage_write_rate storage_read_rate replication_backlog subscription_back_log subscription_delayed \
        subscription_msg_rate_out subscription_msg_throughput_out subscription_msg_rate_redeliver \
        consumer_msg_rate_redeliver storage_write_latency_le_5 storage_write_latency_overflow \
        entry_size_le_128 entry_size_le_overflow";
    let series = |family: &str| format!(r#"pulsar_{family}{{job="$job"}}"#);
    let overview = || OVERVIEW.split(' ').map(series);
    let mut queries: Vec<_> = overview().map(|x| format!("sum(avg({x}) by (topic))")).collect();
    // By every `topic`, so that each entry of the topic dashboard's menu finds its panels filled.
    let by_topic = overview().chain(ONE_TOPIC.split(' ').map(series));
    queries.extend(by_topic.map(|x| format!("sum by (topic, subscription) ({x})")));
    queries.push(format!("sum(avg({}) by (broker))", series("subscriptions_count")));
    queries.push(format!("sum by (namespace) ({})", series("storage_write_latency_count")));
    queries.push(format!("group by (cluster) ({})", series("ml_AddEntryBytesRate")));
    queries
}

#[test]
fn the_stock_dashboards_show_the_same_numbers_in_every_way() {
    let config = Config { topics: 12, namespaces: 2, brokers: BROKERS, ..Config::default() };
    let mut cluster = Cluster::new(Config { replication: true, consumer_series: true, ..config });
    cluster.advance(Duration::from_secs(30));
    let totals = cluster.gauges();
    let brokers = Server::start_all(&SharedCluster::new(cluster)).unwrap();
    let (_exporters, scrape_configs) = deploy(&brokers, "pulsar-dashboards");
    let prometheus = Prometheus::scraping(Release::Three, &scrape_configs);
    prometheus.wait_for_scrapes(TARGETS, now());

    // A second stage merges partitions, as is its purpose.
    for way in WHOLE.into_iter().chain(PER_BROKER).filter(|way| *way != "second-stage") {
        for query in stock_queries() {
            same(&prometheus, &query.replace("$job", way), &query.replace("$job", "raw")).unwrap();
        }
        for total in ["sum(avg(pulsar_rate_in{$job}) by (topic))", "sum(global_pulsar_rate_in{$job})"] {
            let total = total.replace("$job", &format!(r#"job="{way}""#));
            same(&prometheus, &total, &format!("vector({})", totals.rate_in)).unwrap();
        }
    }
}
