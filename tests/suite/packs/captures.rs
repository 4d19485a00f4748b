//! Scrapes that the lab took from real servers.

use std::collections::BTreeSet;

use super::{Job, Scrape, fixture, pruned};

const TOPIC_LEVEL: [&str; 4] = ["5.0.2", "5.0.2-scalable", "4.2.4-every-switch", "3.0.7"];

fn capture(name: &str) -> String {
    fixture(&format!("pulsar/{name}"))
}

fn names_with(label: &str, scrape: &Scrape) -> BTreeSet<String> {
    scrape.0.keys().filter(|key| key.1.contains_key(label)).map(|key| key.0.clone()).collect()
}

/// A family that no rule ends passes through, and so still has its partitions.
#[test]
fn every_family_with_a_topic_is_decided() {
    for name in TOPIC_LEVEL {
        let body = capture(name);
        for pack in ["pulsar", "pulsar-top"] {
            let served = pruned(pack, &body);
            let undecided = served.0.keys().filter(|(_, labels)| {
                labels.contains_key("partition")
                    || labels
                        .get("topic")
                        .is_some_and(|topic| topic.contains("-partition-") || topic.starts_with("segment:"))
            });
            assert_eq!(undecided.map(|key| &key.0).collect::<BTreeSet<_>>(), [].into(), "{pack} on {name}");
        }
        assert_eq!(names_with("topic", &pruned("pulsar-namespace", &body)), [].into(), "{name}");
    }
}

#[test]
fn a_topic_keeps_its_custom_label_and_loses_those_of_its_broker() {
    let body = capture("5.0.2");
    for pack in ["pulsar", "pulsar-top", "pulsar-namespace", "pulsar-dashboards"] {
        let mut job = Job::new(pack, 1);
        // As the Helm chart labels a broker. The series' own `cluster` wins.
        job.targets[0].labels.set("cluster", "of-the-pod");
        job.targets[0].labels.set("kubernetes_pod_name", "broker-0");
        job.targets[0].honor_labels = true;
        let served = job.scrape(std::slice::from_ref(&body));
        let mut merged = served.named("pulsar_in_bytes_total").map(|(labels, _)| labels);
        assert!(merged.any(|labels| labels.get("tier").is_some_and(|tier| tier == "gold")), "{pack}");
        for (labels, _) in served.named("pulsar_in_bytes_total") {
            assert_eq!((&*labels["cluster"], labels.get("kubernetes_pod_name")), ("lab", None), "{pack}");
        }
        assert!(names_with("kubernetes_pod_name", &served).contains("pulsar_broker_rate_in"));
    }
}

/// The topic was made with two segments. One was split, and a half of it was merged with the other.
#[test]
fn a_scalable_topic_is_the_sum_of_its_segments() {
    let body = capture("5.0.2-scalable");
    let raw = Scrape::parse(&body);
    let backlogs = |scrape: &Scrape, topic: &str| -> Vec<f64> {
        let series = scrape.named("pulsar_msg_backlog");
        series.filter(|(labels, _)| labels["topic"].starts_with(topic)).map(|(_, value)| value).collect()
    };
    let segments = backlogs(&raw, "segment://shop/orders/payments/");
    assert!(segments.len() == 5 && segments.iter().all(|backlog| *backlog > 0.0), "{segments:?}");
    for pack in ["pulsar", "pulsar-top"] {
        let whole = backlogs(&pruned(pack, &body), "topic://shop/orders/payments");
        assert_eq!(whole, [segments.iter().sum::<f64>()], "{pack}");
    }
}

#[test]
fn no_name_that_a_reader_made_up_is_served() {
    let body = capture("5.0.2-scalable");
    let subscriptions = |scrape: &Scrape| -> BTreeSet<String> {
        scrape.0.keys().filter_map(|key| key.1.get("subscription").cloned()).collect()
    };
    let raw = Scrape::parse(&body);
    let expected =
        ["__compaction", "__reader__", "__system_reader-__reader__", "audit-__reader__", "main", "unread"];
    assert!(subscriptions(&raw).len() > 2 * expected.len());
    for pack in ["pulsar", "pulsar-top", "pulsar-partitions", "pulsar-dashboards"] {
        let served = pruned(pack, &body);
        assert_eq!(subscriptions(&served), expected.map(String::from).into(), "{pack}");
        assert_eq!(
            served.sum("pulsar_subscription_back_log"),
            raw.sum("pulsar_subscription_back_log"),
            "{pack}"
        );
    }
}

#[test]
fn no_client_or_ledger_has_a_series() {
    let body = capture("4.2.4-every-switch");
    let raw = Scrape::parse(&body);
    let served = pruned("pulsar", &body);
    for label in ["producer_name", "consumer_name", "ledger_name"] {
        assert!(!names_with(label, &raw).is_empty());
        assert_eq!(names_with(label, &served), [].into());
    }
}

#[test]
fn global_totals_agree_with_the_brokers_own() {
    for name in TOPIC_LEVEL.into_iter().chain(["4.2.4-namespace-level"]) {
        let served = pruned("pulsar", &capture(name));
        for family in ["topics_count", "consumers_count", "msg_backlog", "storage_size", "throughput_in"] {
            let merged = format!("global_pulsar_{family}");
            let own = format!("pulsar_broker_{family}");
            // The broker cuts each rate to three decimals.
            assert!((served.sum(&merged) - served.sum(&own)).abs() < 0.1, "{family} of {name}");
        }
    }
}

#[test]
fn with_topic_level_off_only_the_managed_ledgers_go() {
    let body = capture("4.2.4-namespace-level");
    let served = pruned("pulsar", &body);
    for (key, value) in Scrape::parse(&body).0 {
        let goes = key.0.starts_with("pulsar_ml_") && key.1.contains_key("namespace");
        assert_eq!(served.0.get(&key).map(f64::to_string), (!goes).then(|| value.to_string()), "{key:?}");
    }
}

#[test]
fn a_bookie_keeps_every_count_and_no_thread() {
    let body = capture("bookie-4.17.3");
    let raw = Scrape::parse(&body);
    let served = pruned("bookkeeper", &body);
    let without_quantile = |scrape: &Scrape| -> BTreeSet<_> {
        scrape.0.keys().filter(|key| !key.1.contains_key("quantile")).map(|key| key.0.clone()).collect()
    };
    assert_eq!(without_quantile(&served), without_quantile(&raw));
    let threads = served.0.keys().filter_map(|key| key.1.get("thread"));
    assert_eq!(threads.filter(|thread| !thread.ends_with("-OrderedExecutor")).count(), 0);
    assert!(served.0.len() * 3 < raw.0.len(), "{} of {}", served.0.len(), raw.0.len());
}

/// The OpenTelemetry Collector discards a quantile that has no `_count` with the same labels.
#[test]
fn a_bookies_quantiles_have_the_labels_of_their_count() {
    let served = pruned("bookkeeper", &capture("bookie-4.17.3"));
    assert!(names_with("quantile", &served).contains("bookkeeper_server_ADD_ENTRY"));
    for (name, labels) in served.0.keys().filter(|key| key.1.contains_key("quantile")) {
        let mut labels = labels.clone();
        labels.remove("quantile");
        for part in ["_sum", "_count"] {
            assert!(served.0.contains_key(&(format!("{name}{part}"), labels.clone())), "{name}{labels:?}");
        }
    }
}
