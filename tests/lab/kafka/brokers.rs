//! What a broker's families mean, as PromQL over the raw series of several brokers.

use crate::compare::Check;
use crate::meaning::Meaning::{Counter, Max, Mean, Min, Of, Sum};
use crate::meaning::by;
use crate::rig::{Moment, Rig};

/// One gauge MBean's selectors: as rule files spell it, and as an exporter with no rules does.
fn spellings(bean: &str, metric: &str) -> [String; 2] {
    [format!("kafka_{bean}_{metric}{{}}").to_lowercase(), format!("kafka_{bean}_Value{{name=\"{metric}\"}}")]
}

fn suffixed(selector: &str, suffix: &str) -> String {
    selector.replacen('{', &format!("{suffix}{{"), 1)
}

pub fn checks(rig: &Rig, at: Moment) -> Vec<Check> {
    [partitions(), logs(), traffic(rig, at), threads(rig, at), quotas()].into_iter().flatten().collect()
}

/// Leaders alone report a partition's state, so it adds up across brokers.
fn partitions() -> Vec<Check> {
    let mut checks = Vec::new();
    for (metric, meaning) in [
        ("UnderReplicated", Sum),
        ("UnderMinIsr", Sum),
        ("AtMinIsr", Sum),
        ("ReplicasCount", Sum),
        ("InSyncReplicasCount", Sum),
        ("LastStableOffsetLag", Max),
    ] {
        for raw in spellings("cluster_Partition", metric) {
            checks.push(meaning.check_as(&format!("global_{raw}"), &raw, &by("name")));
            checks.push(if metric.starts_with("Under") {
                Check::gauge(&raw, format!("{raw} > 0 or sum by (name, topic) ({raw} == 0)"))
            } else {
                meaning.check(&raw, &by("name, topic"))
            });
        }
    }
    for raw in spellings("cluster_Partition", "InSyncReplicasCount") {
        checks.push(Of("min", "> 0").check_as(&suffixed(&raw, "_min"), &raw, &by("name, topic")));
    }
    checks
}

/// Every replica has a log and a lag of its own.
fn logs() -> Vec<Check> {
    let replica = by("instance, name, topic");
    let mut checks = Vec::new();
    for metric in ["Size", "NumLogSegments"] {
        for raw in spellings("log_Log", metric) {
            checks.push(Sum.check(&raw, &replica));
            checks.push(Sum.check_as(&format!("global_{raw}"), &raw, &by("instance, name")));
        }
    }
    for (metric, meaning) in [("LogEndOffset", Counter), ("RetentionSizeInPercent", Max)] {
        checks.extend(spellings("log_Log", metric).map(|raw| meaning.check(&raw, &replica)));
    }
    for raw in ["LogStartOffset", "LogEndOffset"].into_iter().flat_map(|metric| spellings("log_Log", metric))
    {
        checks.push(Sum.check_as(&suffixed(&raw, "_position"), &raw, &replica));
    }
    for raw in spellings("server_FetcherLagMetrics", "ConsumerLag") {
        checks.push(Of("sum", ">= 0").check(&raw, &replica));
        checks.push(Max.check_as(&suffixed(&raw, "_max"), &raw, &replica));
    }
    checks
}

/// A meter has a running count and moving rates, and both add up.
fn traffic(rig: &Rig, at: Moment) -> Vec<Check> {
    let meter = |name: &str| if name.to_lowercase().ends_with("minuterate") { Sum } else { Counter };
    let mut checks = Vec::new();
    for name in rig.served_names("kafka", "kafka_server_(?i:brokertopicmetrics)_.+", at) {
        let topics = format!("{name}{{topic!=\"\"}}");
        if !rig.query(&topics, at).is_empty() {
            checks.push(meter(&name).check(&topics, &by("name, topic")));
        }
    }
    for metric in ["BytesIn", "BytesOut", "MessagesIn"] {
        let lower = metric.to_lowercase();
        for raw in [
            format!("kafka_server_brokertopicmetrics_{lower}_total{{topic=\"\"}}"),
            format!("kafka_server_brokertopicmetrics_{lower}persec{{topic=\"\"}}"),
            format!("kafka_server_BrokerTopicMetrics_Count{{name=\"{metric}PerSec\", topic=\"\"}}"),
        ] {
            checks.push(Counter.check_as(&format!("global_{raw}"), &raw, &by("name")));
        }
    }
    for raw in [
        "kafka_network_requestmetrics_requests_total",
        "kafka_network_requestmetrics_requestspersec",
        "kafka_network_RequestMetrics_Count",
        "kafka_network_RequestMetrics_OneMinuteRate",
    ] {
        let selector = format!("{raw}{{name=~\"|RequestsPerSec\"}}");
        checks.push(meter(raw).check(&selector, &by("instance, name, request")));
    }
    checks
}

/// Network threads share their listener's work.
fn threads(rig: &Rig, at: Moment) -> Vec<Check> {
    let listener = by("instance, listener, clientSoftwareName, clientSoftwareVersion");
    let mut checks = Vec::new();
    for name in rig.served_names("kafka", "kafka_server_socket_?server_?metrics_.+", at) {
        let meaning = match name.rsplit('_').next().unwrap() {
            _ if name.ends_with("killed_count") => Counter,
            "rate" | "count" | "connections" => Sum,
            "max" => Max,
            "avg" | "ratio" => Mean,
            _ => Counter,
        };
        // Some of these describe a whole listener to begin with.
        if !rig
            .query(&format!("{name}{{networkProcessor!=\"\"}} or {name}{{network_processor!=\"\"}}"), at)
            .is_empty()
        {
            checks.push(meaning.check(&name, &listener));
        }
    }
    for name in rig.served_names("kafka", "kafka_network_(?i:processor)_.+", at) {
        checks.push(Min.check(&name, &by("instance, name")));
    }
    checks
}

/// Only the broker with no rules exports its quotas.
fn quotas() -> Vec<Check> {
    let mut checks = Vec::new();
    for quota in ["kafka_server_Fetch", "kafka_server_Produce"] {
        checks.push(Sum.check(&format!("{quota}_byte_rate"), &by("instance")));
        let delay = format!("{quota}_throttle_time");
        checks.push(Check::gauge(
            &delay,
            format!("{delay} > 0 or max by (instance) ({delay} unless {delay} > 0)"),
        ));
    }
    checks
}
