//! The packs on the broker's OpenTelemetry endpoint. As in `meanings.rs`, nothing here reads a pack.

use super::PULSAR_4;
use super::broker::Broker;
use super::meanings::{one_reader, without_part};
use super::traffic::Traffic;
use crate::compare::Check;
use crate::process::run_folder;
use crate::rig::{Moment, Rig, prefix};

pub const PACKS: [&str; 3] = ["pulsar", "pulsar-top", "pulsar-namespace"];

/// What a topic keeps, after `pulsar_broker_`.
const KEPT: &str = "topic_(message_.+|(producer|consumer)_count|storage_backlog_(size_bytes|age_seconds))\
    |managed_ledger_backlog_count|consumer_(message_unack_count|blocked.*)|replication_message_.+";
const STORAGE: &str = "topic_(storage_(logical_|offloaded_)?size_bytes|subscription_count)";
const NAMESPACE: &str = "pulsar_cluster, pulsar_tenant, pulsar_namespace";
const LINK: &str = "pulsar_replication_remote_cluster_name";
const OUTCOMES: &str = "pulsar_backlog_quota_type, pulsar_compaction_status, pulsar_transaction_status, \
    pulsar_managed_ledger_operation_status, pulsar_managed_ledger_cursor_operation_status, \
    pulsar_transaction_buffer_client_operation_status, pulsar_transaction_pending_ack_store_operation_status";

/// More topics than `pulsar-top` names.
#[test]
fn many_topics() {
    let folder = run_folder("pulsar-opentelemetry");
    let broker = Broker::start(&folder, PULSAR_4, "");
    let mut traffic = Traffic::start(&broker, 540, 20);
    let mut rig = Rig::with_interval(&folder, &[&broker.opentelemetry_url()], &PACKS, "15s");
    traffic.send();
    traffic.compact();
    // A counter has no rank until it has grown, so the busy topics are named from the second body on.
    rig.scrape();
    traffic.send();
    let first = rig.scrape();

    let sent = traffic.send();
    let steady = rig.scrape();
    compare(&rig, first, steady);
    let incoming = r#"sum(pulsar:pulsar_broker_topic_message_incoming_count_total{pulsar_topic!~".*/__.*"})"#;
    assert_eq!(rig.value(incoming, steady) - rig.value(incoming, first), sent);
    let topics = |pack: &str| {
        let named = r#"pulsar_broker_topic_producer_count{pulsar_topic!="__other__"}"#;
        rig.value(&format!("count({}{named})", prefix(pack)), steady)
    };
    assert!(topics("pulsar") > 540.0);
    assert_eq!(topics("pulsar-top"), 500.0);
    for alert in [
        r#"pulsar_top:pulsar_broker_managed_ledger_backlog_count{pulsar_topic=~".*/topic-0"} > 0"#,
        r#"pulsar_top:pulsar_broker_consumer_message_unack_count{pulsar_namespace="shop/stuck"} > 0"#,
        r#"pulsar_top:pulsar_broker_replication_message_backlog_count{pulsar_replication_remote_cluster_name="far"} > 0"#,
    ] {
        assert!(!rig.query(alert, steady).is_empty(), "{alert} does not fire");
    }

    traffic.unload();
    traffic.send();
    let unloaded = rig.scrape();
    compare(&rig, steady, unloaded);
}

pub fn compare(rig: &Rig, before: Moment, after: Moment) {
    let printed = rig.raw_names(r#"pulsar_namespace!="""#, after);
    let names = |pattern: &str| {
        let pattern = regex::Regex::new(&format!("^pulsar_broker_({pattern})$")).unwrap();
        printed.iter().filter(move |name| pattern.is_match(name))
    };
    let is_blocked = !rig.query(r#"{__name__=~"pulsar_broker_consumer_blocked.*"} > 0"#, after).is_empty();
    let topic = format!("{NAMESPACE}, {LINK}, tier, pulsar_domain, pulsar_topic, pulsar_subscription_name");

    for pack in PACKS {
        let mut checks = Vec::new();
        for served in rig.served_names(pack, "global_.+", after) {
            let by = format!("pulsar_cluster, {LINK}, {OUTCOMES}");
            checks.push(check(&served, &served["global_".len()..], &by, str::to_owned));
        }
        for name in names(KEPT).filter(|name| is_blocked || !name.contains("_blocked")) {
            checks.push(match pack {
                "pulsar" => check(name, name, &topic, whole_topic),
                "pulsar-top" => check(name, name, &topic, named_or_other),
                _ => check(name, name, &format!("{NAMESPACE}, {LINK}"), whole_topic),
            });
        }
        if pack == "pulsar-namespace" {
            checks.extend(names(STORAGE).map(|name| check(name, name, NAMESPACE, str::to_owned)));
        } else {
            let size = "pulsar_broker_topic_storage_size_bytes";
            checks.push(check(size, size, NAMESPACE, str::to_owned));
            for name in names("topic_message_.+_size_bytes_total") {
                checks.push(check(&format!("namespace_{name}"), name, NAMESPACE, str::to_owned));
            }
        }
        rig.compare(pack, before, after, &checks);
    }

    // A family that no rule ends would pass through, and so still name its broker's process.
    for label in ["pulsar_topic", "pulsar_managed_ledger_name"] {
        let undecided =
            format!(r#"count by (__name__) ({{job="lab-pulsar", process_pid!="", {label}!=""}})"#);
        let undecided = rig.query(&undecided, after);
        assert!(undecided.is_empty(), "the pulsar pack has not decided on {undecided:?}");
    }
}

fn check(served: &str, name: &str, by: &str, rename: fn(&str) -> String) -> Check {
    let is_level = name.contains("_backlog_") || name.contains("_unack_") || name.contains("_blocked");
    if name.ends_with("_total") || (name.contains("_message_") && !is_level) {
        return Check::counter(served, name, format!("sum by ({by}) ({})", rename("$increase")));
    }
    let members = rename(name);
    let expression = if name.contains("_blocked") {
        format!("max by ({by}) ({members}) > 0")
    } else if name.ends_with("_age_seconds") {
        format!("max by ({by}) ({members})")
    } else {
        format!("sum by ({by}) ({members})")
    };
    Check::gauge(served, expression)
}

/// Gives a ledger's series the labels of its topic, and then takes the parts off the topic's name.
fn whole_topic(series: &str) -> String {
    let ledger = r#""pulsar_managed_ledger_name", "(.+?)/(.+?)/(.+?)/(.+)""#;
    let labels = [("pulsar_tenant", "$1"), ("pulsar_domain", "$3"), ("pulsar_topic", "$3://$1/$2/$4")];
    let series = labels.iter().fold(series.to_owned(), |series, (label, value)| {
        format!(r#"label_replace({series}, "{label}", "{value}", {ledger})"#)
    });
    one_reader(&without_part(&series, "pulsar_topic"), "pulsar_subscription_name")
}

/// Which topics are named is the pack's choice, so that alone is read from its output.
fn named_or_other(series: &str) -> String {
    let series = whole_topic(series);
    let named = "on (pulsar_topic) pulsar_top:pulsar_broker_topic_producer_count";
    // `was` keeps the members apart until they are merged.
    let mut rest = format!(
        r#"label_join({series} unless {named}, "was", "/", "pulsar_topic", "pulsar_subscription_name")"#
    );
    for label in ["pulsar_topic", "pulsar_subscription_name"] {
        rest = format!(r#"label_replace({rest}, "{label}", "__other__", "{label}", ".+")"#);
    }
    format!("(({series} and {named}) or {rest})")
}
