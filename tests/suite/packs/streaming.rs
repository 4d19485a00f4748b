//! The Kafka, Flink and ZooKeeper packs on captures of the lab's servers: what each saves, and
//! what it must never lose. The files in `rules/tests/` cover single rules.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::process::Command;

/// Each series, as written, with its value.
type Scrape = BTreeMap<String, f64>;

fn parse(text: &str) -> Scrape {
    let samples = text.lines().filter(|line| !line.starts_with('#'));
    let sample = |line: &str| {
        let (series, value) = line.rsplit_once(' ').unwrap();
        (series.to_owned(), value.parse().unwrap())
    };
    samples.map(sample).collect()
}

fn path(fixture: &str) -> String {
    format!("tests/fixtures/{fixture}.prom.gz")
}

fn raw(name: &str) -> Scrape {
    parse(&super::fixture(name))
}

fn pruned(pack: &str, fixture: &str) -> Scrape {
    let arguments = ["prune", "--rules", pack, &path(fixture)];
    let output = Command::new(env!("CARGO_BIN_EXE_promprune")).args(arguments).output().unwrap();
    let messages = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "{messages}");
    // The flink pack has no rule for a JobManager, and says so.
    assert_eq!(messages.contains("warning"), fixture == "flink/jobmanager", "{messages}");
    parse(&String::from_utf8(output.stdout).unwrap())
}

/// The values of the series that start with `start`, of which there must be some.
fn values(scrape: &Scrape, start: &str) -> Vec<f64> {
    let found: Vec<_> = scrape.iter().filter(|row| row.0.starts_with(start)).map(|row| *row.1).collect();
    assert!(!found.is_empty(), "no series starts with {start}");
    found
}

fn sum(scrape: &Scrape, start: &str) -> f64 {
    values(scrape, start).iter().sum()
}

#[test]
fn each_pack_saves_what_its_page_says() {
    for (pack, fixture, promised) in [
        ("kafka", "kafka/broker-totals", 10.0),
        ("kafka", "kafka/broker-persec", 10.0),
        ("kafka", "kafka/broker-unruled", 10.0),
        ("kafka-exporter", "kafka/exporter", 1.0),
        ("kafka-clients", "kafka/clients", 1.0),
        ("kafka-clients", "kafka/consumer", 1.0),
        ("kafka-clients", "kafka/producer", 1.0),
        ("flink", "flink/taskmanager", 3.0),
        ("zookeeper", "zookeeper/leader", 1.0),
        ("bookkeeper", "pulsar/bookie-4.17.3", 3.0),
    ] {
        let before = raw(fixture).len();
        let after = pruned(pack, fixture).len();
        let saving = before as f64 / after as f64;
        assert!(saving > promised, "{pack} saves only {saving:.1}x on {fixture}");
        let row = format!("| {before} | {after} | {saving:.1}x |");
        let page = fs::read_to_string(format!("docs/packs/{pack}.md")).unwrap().replace(',', "");
        assert!(page.contains(&row), "the page of {pack} lacks {row} for {fixture}");
    }
}

#[test]
fn no_dialect_of_a_healthy_broker_keeps_a_partition() {
    for fixture in ["kafka/broker-totals", "kafka/broker-persec", "kafka/broker-unruled"] {
        let served = pruned("kafka", fixture);
        assert_eq!(served.keys().find(|series| series.contains("partition=\"")), None);
    }
}

#[test]
fn a_broker_that_lost_a_peer_names_the_partitions_that_it_counts() {
    let served = pruned("kafka", "kafka/broker-degraded");
    let counted = served["kafka_server_replicamanager_underreplicatedpartitions"];
    assert_eq!(counted, 46.0);
    assert_eq!(values(&served, "kafka_cluster_partition_underreplicated{partition=").len() as f64, counted);
    assert_eq!(sum(&served, "kafka_cluster_partition_underreplicated{"), counted);
    assert_eq!(served["global_kafka_cluster_partition_underreplicated"], counted);
    assert_eq!(served[r#"kafka_cluster_partition_insyncreplicascount_min{topic="idle.events"}"#], 2.0);
}

#[test]
fn a_consumer_keeps_its_lag_and_what_tuning_needs() {
    let before = raw("kafka/consumer");
    let after = pruned("kafka-clients", "kafka/consumer");
    let name = |metric: &str| format!("kafka_consumer_consumer_{metric}{{");
    assert!(sum(&before, &name("fetch_manager_metrics_records_lag")) > 0.0);
    for metric in [
        "fetch_manager_metrics_records_lag",
        "fetch_manager_metrics_records_consumed",
        "fetch_manager_metrics_fetch_size_avg",
        "fetch_manager_metrics_fetch_rate",
        "fetch_manager_metrics_fetch_latency_avg",
        "coordinator_metrics_commit_latency_avg",
        "coordinator_metrics_rebalance",
        "metrics_time_between_poll_max",
    ] {
        let raw = sum(&before, &name(metric));
        let served = sum(&after, &name(metric));
        assert!((raw - served).abs() <= raw * 1e-12, "{metric} was {raw} and became {served}");
    }
}

#[test]
fn a_restart_of_flinks_tasks_makes_no_new_series() {
    let new = |before: Scrape, after: Scrape| -> BTreeSet<String> {
        after.into_keys().filter(|series| !before.contains_key(series)).collect()
    };
    let running = "flink/taskmanager";
    let restarted = "flink/taskmanager-restarted";
    assert!(new(raw(running), raw(restarted)).len() > 900);
    assert_eq!(new(pruned("flink", running), pruned("flink", restarted)), BTreeSet::new());
}

#[test]
fn the_flink_pack_knows_every_family_of_flinks_own() {
    let served = pruned("flink", "flink/taskmanager");
    assert_eq!(served.keys().find(|series| series.contains("subtask_index=")), None);
}

#[test]
fn a_lag_is_not_added_to_the_maximum_that_has_its_name() {
    let name = "kafka_consumer_fetch_manager_records_lag";
    let before = raw("kafka/mirror");
    let attribute = |attribute: &str| -> Vec<f64> {
        let end = format!("<>{attribute}\"");
        before.iter().filter(|row| row.0.contains(&end)).map(|row| *row.1).collect()
    };
    assert!(attribute("records-lag").len() > 1);
    let after = pruned("kafka-clients", "kafka/mirror");
    assert_eq!(values(&after, &format!("{name}{{")), [attribute("records-lag").iter().sum::<f64>()]);
    let worst = attribute("records-lag-max").into_iter().fold(0.0, f64::max);
    assert_eq!(values(&after, &format!("{name}_max{{")), [worst]);
}

#[test]
fn flinks_jobmanager_passes_through() {
    let before = raw("flink/jobmanager");
    let after = pruned("flink", "flink/jobmanager");
    assert_eq!(after.len(), before.len());
    assert_eq!(sum(&after, "flink_jobmanager_job_numRestarts{"), 1.0);
}

#[test]
fn zookeepers_writes_add_up_over_znodes() {
    let before = raw("zookeeper/leader");
    let after = pruned("zookeeper", "zookeeper/leader");
    for name in ["write_per_namespace_count{", "write_per_namespace_sum{"] {
        assert_eq!(values(&after, name), [sum(&before, name)]);
    }
}
