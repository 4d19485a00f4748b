//! Scrapes that the lab took from real servers.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{BufReader, read_to_string};

use promprune::exposition::gunzip;

use super::{Scrape, pruned};

const TOPIC_LEVEL: [&str; 2] = ["4.2.4-every-switch", "3.0.7"];

fn capture(name: &str) -> String {
    let file = File::open(format!("tests/fixtures/pulsar/{name}.prom.gz")).unwrap();
    read_to_string(gunzip(BufReader::new(file))).unwrap()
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
                    || labels.get("topic").is_some_and(|topic| topic.contains("-partition-"))
            });
            assert_eq!(undecided.map(|key| &key.0).collect::<BTreeSet<_>>(), [].into(), "{pack} on {name}");
        }
        assert_eq!(names_with("topic", &pruned("pulsar-namespace", &body)), [].into(), "{name}");
    }
}

#[test]
fn no_client_or_ledger_has_a_series() {
    let body = capture("4.2.4-every-switch");
    let (raw, served) = (Scrape::parse(&body), pruned("pulsar", &body));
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
            let (merged, own) = (format!("global_pulsar_{family}"), format!("pulsar_broker_{family}"));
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
    let (raw, served) = (Scrape::parse(&body), pruned("bookkeeper", &body));
    let without_quantile = |scrape: &Scrape| -> BTreeSet<_> {
        scrape.0.keys().filter(|key| !key.1.contains_key("quantile")).map(|key| key.0.clone()).collect()
    };
    assert_eq!(without_quantile(&served), without_quantile(&raw));
    let threads = served.0.keys().filter_map(|key| key.1.get("thread"));
    assert_eq!(threads.filter(|thread| !thread.ends_with("-OrderedExecutor")).count(), 0);
    assert!(served.0.len() * 3 < raw.0.len(), "{} of {}", served.0.len(), raw.0.len());
}
