//! The Pulsar packs against real brokers.

mod broker;
mod history;
mod meanings;
mod opentelemetry;
mod scalable;
mod traffic;
mod websocket;

use std::process::Command;

use crate::compare::Check;
use crate::process::run_folder;
use crate::rig::{Moment, Rig};
use broker::Broker;
use meanings::Meanings;
use traffic::Traffic;

const PULSAR_5: &str = "5.0.2";
const PULSAR_4: &str = "4.2.4";
const PULSAR_3: &str = "3.0.7";

const EVERY_SWITCH: &str = "\
exposeConsumerLevelMetricsInPrometheus=true
exposeProducerLevelMetricsInPrometheus=true
exposeManagedCursorMetricsInPrometheus=true
exposeBundlesMetricsInPrometheus=true
exposePreciseBacklogInPrometheus=true
exposeSubscriptionBacklogSizeInPrometheus=true
splitTopicAndPartitionLabelInPrometheus=true
bookkeeperClientExposeStatsToPrometheus=true
transactionCoordinatorEnabled=true";

const NEW_IN_5: &str = "\
exposeSubscriptionBacklogAgeInPrometheus=true
exposeCustomTopicMetricLabelsEnabled=true
allowedTopicPropertyKeysForMetrics=tier";

const PACKS: [&str; 5] =
    ["pulsar", "pulsar-top", "pulsar-namespace", "pulsar-dashboards", "pulsar-partitions"];

struct Run {
    name: &'static str,
    version: &'static str,
    settings: &'static str,
    topics: usize,
    partitioned_every: usize,
    packs: &'static [&'static str],
}

const SMALL: Run =
    Run { name: "", version: PULSAR_4, settings: "", topics: 12, partitioned_every: 2, packs: &PACKS };

#[test]
fn short() {
    Run { name: "pulsar-short", packs: &["pulsar"], ..SMALL }.check();
}

/// More topics than `pulsar-top` names.
#[test]
fn many_topics() {
    let packs = &["pulsar", "pulsar-top"];
    Run { name: "pulsar-many-topics", topics: 540, partitioned_every: 20, packs, ..SMALL }.check();
}

#[test]
fn every_switch() {
    Run { name: "pulsar-every-switch", settings: EVERY_SWITCH, ..SMALL }.check();
}

#[test]
fn older_version() {
    Run { name: "pulsar-older-version", version: PULSAR_3, ..SMALL }.check();
}

#[test]
fn newer_version() {
    Run { name: "pulsar-newer-version", version: PULSAR_5, settings: NEW_IN_5, ..SMALL }.check();
}

/// With topic level off, the namespaces' series pass through and add to the global gauges.
#[test]
fn namespace_level() {
    let folder = run_folder("pulsar-namespace-level");
    let broker = Broker::start(&folder, PULSAR_4, "exposeTopicLevelMetricsInPrometheus=false");
    let mut traffic = Traffic::start(&broker, SMALL.topics, SMALL.partitioned_every);
    let mut rig = Rig::start(&folder, &[&broker.metrics_url()], &["pulsar"]);
    traffic.send();
    let at = rig.scrape();

    let mut printed = rig.raw_names(r#"namespace!="""#, at);
    let passing = printed.iter().filter(|name| !name.starts_with("pulsar_ml_"));
    let mut checks: Vec<_> = passing.map(|name| Check::gauge(name, name)).collect();
    // A namespace's counters fall when a topic leaves, so no total can be made of them.
    printed.retain(|name| !name.ends_with("_total"));
    checks.extend(Meanings { printed }.global());
    rig.compare("pulsar", at, at, &checks);
    agrees_with_the_brokers_totals(&rig, at);
}

impl Run {
    fn check(&self) {
        let folder = run_folder(self.name);
        let broker = Broker::start(&folder, self.version, self.settings);
        let mut traffic = Traffic::start(&broker, self.topics, self.partitioned_every);
        if self.version == PULSAR_5 {
            traffic.label_one_topic();
        }
        let mut rig = Rig::start(&folder, &[&broker.metrics_url()], self.packs);
        traffic.send();
        traffic.compact();
        let first = rig.scrape();

        let sent = traffic.send();
        let steady = rig.scrape();
        compare(self.packs, &rig, first, steady);
        let counted = messages_counted(&rig, first, steady);
        println!("steady: {sent} messages sent, {counted} counted");
        assert_eq!(counted, sent);
        trouble_shows(&rig, steady);
        if self.version != PULSAR_3 {
            assert!(rig.value("pulsar:global_pulsar_storage_backlog_age_seconds", steady) > 0.0);
        }

        if self.version == PULSAR_5 {
            assert!(rig.value(r#"sum(pulsar:pulsar_rate_in{tier="gold"})"#, steady) > 0.0);
            assert!(rig.value("max(pulsar:pulsar_subscription_storage_backlog_age_seconds)", steady) > 0.0);
        }

        let mut sent = traffic.send();
        traffic.unload();
        sent += traffic.send();
        let unloaded = rig.scrape();
        compare(self.packs, &rig, steady, unloaded);
        let reset = format!("pulsar_in_messages_total < pulsar_in_messages_total @ {:.3}", steady.0);
        assert!(!rig.query(&reset, unloaded).is_empty(), "the unload reset no counter");
        let counted = messages_counted(&rig, steady, unloaded);
        println!("with unloads: {sent} messages sent, {counted} counted");
        assert!(sent / 2.0 < counted && counted <= sent);

        reads_the_broker_itself(&broker);
    }
}

fn compare(packs: &[&str], rig: &Rig, before: Moment, after: Moment) {
    let meanings = Meanings { printed: rig.raw_names(r#"namespace!="""#, after) };
    for pack in packs {
        let checks = match *pack {
            "pulsar" => meanings.topics(),
            "pulsar-top" => meanings.top(),
            "pulsar-namespace" => meanings.namespaces(),
            "pulsar-dashboards" => meanings.dashboards(),
            _ => meanings.partitions(),
        };
        rig.compare(pack, before, after, &checks);
    }
    agrees_with_the_brokers_totals(rig, after);

    // A topic's series that no rule ends would pass through, and so be here.
    let checked: Vec<_> = meanings.topics().iter().map(|check| format!("pulsar:{}", check.served)).collect();
    let undecided = format!(r#"{{job="lab-pulsar", topic!="", __name__!~"{}"}}"#, checked.join("|"));
    let undecided = rig.query(&format!("count by (__name__) ({undecided})"), after);
    assert!(undecided.is_empty(), "the pulsar pack has not decided on {undecided:?}");
}

/// The broker adds up its topics in the pass that prints them.
fn agrees_with_the_brokers_totals(rig: &Rig, at: Moment) {
    for family in [
        "topics_count",
        "subscriptions_count",
        "producers_count",
        "consumers_count",
        "rate_in",
        "rate_out",
        "throughput_in",
        "throughput_out",
        "storage_size",
        "storage_logical_size",
        "storage_write_rate",
        "msg_backlog",
    ] {
        let merged = rig.value(&format!("pulsar:global_pulsar_{family}"), at);
        let own = rig.value(&format!("pulsar_broker_{family}"), at);
        // The broker cuts each number that it prints to three decimals.
        let cut = rig.value(&format!("count(pulsar_{family} > 0) or vector(0)"), at) * 0.001;
        assert!(own > 0.0 && (merged - own).abs() <= cut, "{family}: {merged}, but the broker has {own}");
    }
}

/// The increase of the global counter, less what the broker wrote to topics of its own.
fn messages_counted(rig: &Rig, before: Moment, after: Moment) -> f64 {
    let own_topics = r#"sum(pulsar:pulsar_in_messages_total{topic=~".*/__.*"}) or vector(0)"#;
    let total = |at| rig.value("pulsar:global_pulsar_in_messages_total", at) - rig.value(own_topics, at);
    total(after) - total(before)
}

fn trouble_shows(rig: &Rig, at: Moment) {
    for alert in [
        r#"pulsar:pulsar_subscription_back_log{subscription="unread"} > 0"#,
        r#"pulsar:pulsar_subscription_blocked_on_unacked_messages{namespace="shop/stuck"} == 1"#,
        r#"pulsar:pulsar_subscription_unacked_messages{namespace="shop/stuck"} > 0"#,
        r#"pulsar:pulsar_replication_backlog{remote_cluster="far"} > 0"#,
    ] {
        assert!(!rig.query(alert, at).is_empty(), "{alert} does not fire");
    }
}

/// Without the rig's tap, so with the broker's own redirect and headers.
fn reads_the_broker_itself(broker: &Broker) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_promprune"));
    let output = command.args(["prune", "--rules", "pulsar", &broker.metrics_url()]).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    assert!(String::from_utf8(output.stdout).unwrap().contains("\nglobal_pulsar_msg_backlog{"));
}
