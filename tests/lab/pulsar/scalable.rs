//! A scalable topic through a split and a merge, and readers that come and go, on both endpoints.

use std::collections::BTreeSet;

use reqwest::Method;
use serde_json::Value;

use super::broker::Broker;
use super::traffic::Traffic;
use super::{NEW_IN_5, PULSAR_5, SMALL, compare, opentelemetry};
use crate::process::run_folder;
use crate::rig::{Moment, Rig};
use crate::sample::wait_for_sample;

const PACKS: [&str; 4] = ["pulsar", "pulsar-top", "pulsar-namespace", "pulsar-dashboards"];
const TOPIC: &str = "topic://shop/orders/payments";
const ADMIN: &str = "scalable/shop/orders/payments";

#[test]
fn segments_and_readers() {
    let folder = run_folder("pulsar-scalable");
    let broker = Broker::start(&folder, PULSAR_5, NEW_IN_5);
    let mut traffic = Traffic::start(&broker, SMALL.topics, SMALL.partitioned_every);
    traffic.label_one_topic();
    broker.admin(Method::PUT, &format!("{ADMIN}?numInitialSegments=2"), Value::Null);
    broker.admin(Method::PUT, &format!("{ADMIN}/subscriptions/unread?type=QUEUE"), Value::Null);
    let topics = [TOPIC, "persistent://shop/orders/topic-0", "persistent://shop/search/topic-1"];
    let _clients = broker.start_java_clients(&folder, topics);
    let wait_for_messages_in = |segment: &str| {
        let labels = format!(
            r#"cluster="lab",namespace="shop/orders",topic="segment://shop/orders/payments/{segment}""#
        );
        wait_for_sample(&broker.metrics_url(), &format!("pulsar_in_messages_total{{{labels}"), 20.0);
    };
    wait_for_messages_in("0000-7fff-0");

    let mut classic = Rig::with_interval(&folder, &[&broker.metrics_url()], &PACKS, "6s");
    let url = broker.opentelemetry_url();
    let mut otel = Rig::with_interval(&folder.join("opentelemetry"), &[&url], &opentelemetry::PACKS, "6s");
    traffic.send();
    let first = classic.scrape();
    let otel_first = otel.scrape();

    broker.admin(Method::POST, &format!("{ADMIN}/split/0"), Value::Null);
    wait_for_messages_in("4000-7fff-3");
    broker.admin(Method::POST, &format!("{ADMIN}/merge/3/1"), Value::Null);
    wait_for_messages_in("4000-ffff-4");
    traffic.send();
    let second = classic.scrape();
    let otel_second = otel.scrape();
    compare(&PACKS, &classic, first, second);
    opentelemetry::compare(&otel, otel_first, otel_second);

    // Nobody reads this subscription, so it holds every message of the five segments, sealed or not.
    let segments = r#"pulsar_in_messages_total{topic=~"segment://.+"}"#;
    assert_eq!(classic.value(&format!("count({segments})"), second), 5.0);
    let unread =
        format!(r#"pulsar_top:pulsar_subscription_back_log{{topic="{TOPIC}", subscription="unread"}}"#);
    let sent = classic.value(&format!("sum({segments})"), second);
    // One message may be on its way while the broker prints.
    assert!((classic.value(&unread, second) - sent).abs() <= 1.0);
    let backlog =
        format!(r#"pulsar_top:pulsar_broker_managed_ledger_backlog_count{{pulsar_topic="{TOPIC}"}}"#);
    assert!(otel.value(&backlog, otel_second) >= sent);

    let subscriptions = |metric: &str, at: Moment| -> BTreeSet<_> {
        let rows = classic.query(&format!("count by (topic, subscription) ({metric})"), at);
        rows.into_iter().map(|(labels, _)| labels).collect()
    };
    let raw = r#"pulsar_subscription_back_log{topic=~".*/topic-.*"}"#;
    assert!(
        subscriptions(raw, second).difference(&subscriptions(raw, first)).count() >= 4,
        "no reader was new"
    );
    let served = "pulsar:pulsar_subscription_back_log";
    assert_eq!(subscriptions(served, second), subscriptions(served, first));
}
