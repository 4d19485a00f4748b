//! What the metrics of Kafka's Java clients mean, wherever they are exported.

use crate::compare::Check;
use crate::meaning::{Group, Meaning, by};
use crate::rig::{Moment, Rig};

/// Checks the served metric `name`, which ends in the client's `attribute`.
pub fn check(name: &str, attribute: &str, group: Group) -> Check {
    match attribute {
        "buffer_available_bytes_min" => Meaning::Min.check_as(name, name.trim_end_matches("_min"), group),
        _ => meaning(&name[..name.len() - attribute.len()], attribute).check(name, group),
    }
}

/// The meaning of the client's metric `attribute`, whose siblings are named `prefix` + attribute.
fn meaning(prefix: &str, attribute: &str) -> Meaning {
    let per = |event: &str| Meaning::MeanWeightedBy(format!("{prefix}{event}"));
    match attribute {
        "fetch_latency_avg" | "fetch_size_avg" | "fetch_throttle_time_avg" => per("fetch_rate"),
        "records_per_request_avg" if prefix.to_lowercase().contains("consumer") => per("fetch_rate"),
        "commit_latency_avg" => per("commit_rate"),
        "rebalance_latency_avg" => per("rebalance_rate_per_hour"),
        "record_size_avg" => per("record_send_rate"),
        "time_between_poll_avg" | "bufferpool_wait_ratio" | "metadata_age" => Meaning::Max,
        "records_lag_avg" | "compression_rate" => Meaning::Max,
        "poll_idle_ratio_avg" | "records_lead" | "records_lead_min" => Meaning::Min,
        "records_lag" | "assigned_partitions" | "connection_count" | "requests_in_flight" => Meaning::Sum,
        "waiting_threads" | "buffer_total_bytes" | "buffer_available_bytes" => Meaning::Sum,
        _ => match attribute.rsplit('_').next().unwrap() {
            "avg" => per("request_rate"),
            "max" | "ago" => Meaning::Max,
            "rate" | "hour" => Meaning::Sum,
            // The agent takes `_total` off a gauge's name.
            _ => Meaning::Counter,
        },
    }
}

/// Clients whose ids differ only in a final number are threads of one client.
pub fn checks(rig: &Rig, at: Moment) -> Vec<Check> {
    let client = |operator: &str, members: &str| {
        let named = format!(r#"label_replace({members}, "client", "$1", "client_id", "(.+?)(-[0-9]+)?")"#);
        let merged = format!("{operator} by (instance, client, topic) ({named})");
        format!(r#"max without (client) (label_replace({merged}, "client_id", "$1", "client", "(.+)"))"#)
    };
    let names = rig.served_names("kafka-clients", "kafka_.+", at);
    let check_name = |name: &String| {
        let (_, attribute) = name.split_once("_metrics_").unwrap();
        check(name, attribute, &client)
    };
    names.iter().map(check_name).collect()
}

/// Where two attributes have one name, and only the agent's `_objectname` tells them apart.
pub fn checks_of_cut_names() -> Vec<Check> {
    let figures = [
        ("lag", "lag", Meaning::Sum),
        ("lag", "lag-max", Meaning::Max),
        ("lag_avg", "lag-avg", Meaning::Max),
        ("lead", "lead", Meaning::Min),
        ("lead", "lead-min", Meaning::Min),
    ];
    let check = |(name, attribute, meaning): (&str, &str, Meaning)| {
        let prefix = "kafka_consumer_fetch_manager_records_";
        let served = format!("{prefix}{}", attribute.replace('-', "_"));
        let raw = format!(r#"{prefix}{name}{{_objectname=~"|.+<>records-{attribute}"}}"#);
        meaning.check_as(&served, &raw, &by("clientid, topic"))
    };
    figures.map(check).into()
}
