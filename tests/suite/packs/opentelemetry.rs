//! Scrapes that the lab took from the OpenTelemetry endpoint of real Pulsar brokers.

use std::collections::BTreeSet;

use super::{Job, Scrape, fixture, pruned};

/// This one has a scalable topic and readers.
const PULSAR_5: &str = "pulsar/5.0.2-opentelemetry";
/// This one has more topics than `pulsar-top` names.
const PULSAR_4: &str = "pulsar/4.2.4-opentelemetry";

const BACKLOG_BYTES: &str = "pulsar_broker_topic_storage_backlog_size_bytes";

fn topics(scrape: &Scrape) -> BTreeSet<&str> {
    scrape.0.keys().filter_map(|key| key.1.get("pulsar_topic")).map(String::as_str).collect()
}

#[test]
fn no_part_of_a_topic_is_served_and_the_sums_are_whole() {
    let body = fixture(PULSAR_5);
    let raw = Scrape::parse(&body);
    for pack in ["pulsar", "pulsar-top", "pulsar-namespace", "pulsar-dashboards"] {
        let served = pruned(pack, &body);
        for label in ["pulsar_partition_index", "pulsar_managed_ledger_name", "pulsar_consumer_name"] {
            assert!(raw.0.keys().any(|key| key.1.contains_key(label)));
            assert_eq!(served.0.keys().find(|key| key.1.contains_key(label)), None, "{pack}");
        }
        assert!(!topics(&served).iter().any(|topic| topic.starts_with("segment:")), "{pack}");
        assert_eq!(topics(&served).contains("topic://shop/orders/payments"), pack != "pulsar-namespace");
        for name in [
            BACKLOG_BYTES,
            "pulsar_broker_topic_storage_size_bytes",
            "pulsar_broker_managed_ledger_backlog_count",
            "pulsar_broker_consumer_message_unack_count",
        ] {
            assert!(raw.sum(name) > 0.0, "{name}");
            assert_eq!(served.sum(name), raw.sum(name), "{name} under {pack}");
            assert_eq!(served.sum(&format!("global_{name}")), raw.sum(name), "{name} under {pack}");
        }
    }
}

#[test]
fn a_topic_is_one_series_whichever_process_has_its_partitions() {
    let body = fixture(PULSAR_5);
    let other_broker =
        body.replace("process_pid=\"", "process_pid=\"9").replace("host_name=\"", "host_name=\"x");
    let alone = pruned("pulsar", &body);
    let together = Job::new("pulsar", 2).scrape(&[body, other_broker]);
    let doubled: Vec<_> = alone.named(BACKLOG_BYTES).map(|(labels, value)| (labels, 2.0 * value)).collect();
    assert_eq!(together.named(BACKLOG_BYTES).collect::<Vec<_>>(), doubled);
}

#[test]
fn pulsar_top_holds_its_size() {
    let body = fixture(PULSAR_4);
    let raw = Scrape::parse(&body);
    let served = pruned("pulsar-top", &body);
    assert!(topics(&raw).len() > 540);
    let mut named = topics(&served);
    assert!(named.remove("__other__"));
    assert_eq!(named.len(), 500);
    assert_eq!(served.sum(BACKLOG_BYTES), raw.sum(BACKLOG_BYTES));
    assert!(!served.0.keys().any(|key| key.1.contains_key("pulsar_managed_ledger_name")));
}
