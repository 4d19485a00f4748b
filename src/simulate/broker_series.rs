//! What a broker prints apart from its topics: the JVM, broker-wide sums and the managed-ledger series.

use std::io;

use super::config::{Config, Version};
use super::families::{BACKLOG, ONE, STORAGE_SIZE, Value, ZERO};
use super::partition::{CLUSTER, Namespaces, Partition};
use super::text::JavaType::{Double, Long};
use super::text::Text;

/// A line with the `cluster` label and then `labels`.
fn sample(text: &mut Text, name: &str, labels: &str, value: f64) -> io::Result<()> {
    text.sample(name, &["cluster=\"", CLUSTER, "\"", labels], Double, value)
}

/// The series of the Java client library: the only ones with honest TYPE lines.
pub(super) fn write_process(text: &mut Text, version: Version, uptime: f64) -> io::Result<()> {
    let modern = version == Version::V4_0;
    let release = if modern { "4.0.0" } else { "2.7.0" };
    text.declare("pulsar_version_info", "gauge");
    sample(text, "pulsar_version_info", &format!(r#",version="{release}",commit="simulated""#), 1.0)?;
    text.declare("jvm_memory_bytes_used", "gauge");
    sample(text, "jvm_memory_bytes_used", r#",area="heap""#, 1e9 + (uptime % 40.0).floor() * 2e7)?;
    sample(text, "jvm_memory_bytes_used", r#",area="nonheap""#, 1.5e8)?;
    text.declare("jvm_threads_current", "gauge");
    sample(text, "jvm_threads_current", "", 142.0)?;
    text.declare("process_cpu_seconds_total", "counter");
    sample(text, "process_cpu_seconds_total", "", 20.0 + uptime * 0.8)?;

    let operations = (1000.0 + uptime * 50.0).floor();
    // Newer client libraries declare `x` and then print `x_total` and `x_created`.
    text.declare("pulsar_broker_lookup_answers", "counter");
    if modern {
        sample(text, "pulsar_broker_lookup_answers_total", "", operations)?;
        sample(text, "pulsar_broker_lookup_answers_created", "", 1.76e9)?;
    } else {
        sample(text, "pulsar_broker_lookup_answers", "", operations)?;
    }

    let collector = r#",gc="G1 Young Generation""#;
    text.declare("jvm_gc_collection_seconds", "summary");
    sample(text, "jvm_gc_collection_seconds_count", collector, (uptime / 40.0).floor())?;
    sample(text, "jvm_gc_collection_seconds_sum", collector, (uptime / 40.0).floor() * 0.015)?;

    text.declare("pulsar_broker_publish_latency", "summary");
    for (quantile, milliseconds) in [("0.5", 3.1), ("0.95", 9.4), ("0.99", 21.7), ("1.0", f64::NAN)] {
        sample(text, "pulsar_broker_publish_latency", &format!(r#",quantile="{quantile}""#), milliseconds)?;
    }
    sample(text, "pulsar_broker_publish_latency_count", "", operations)?;
    sample(text, "pulsar_broker_publish_latency_sum", "", operations * 4.25)?;

    if modern {
        let operation = r#",name="metadata-store",type="get",status="success""#;
        text.declare("pulsar_metadata_store_ops_latency_ms", "histogram");
        for (bound, share) in [("1.0", 0.4), ("3.0", 0.8), ("5.0", 0.9), ("10.0", 0.99), ("+Inf", 1.0)] {
            let labels = format!(r#"{operation},le="{bound}""#);
            sample(
                text,
                "pulsar_metadata_store_ops_latency_ms_bucket",
                &labels,
                (operations * share).floor(),
            )?;
        }
        sample(text, "pulsar_metadata_store_ops_latency_ms_count", operation, operations)?;
        sample(text, "pulsar_metadata_store_ops_latency_ms_sum", operation, operations * 2.5)?;
    }
    Ok(())
}

const BROKER_SUMS: [(&str, Value); 10] = [
    ("pulsar_broker_topics_count", ONE),
    ("pulsar_broker_subscriptions_count", ONE),
    ("pulsar_broker_producers_count", ONE),
    ("pulsar_broker_consumers_count", Partition::consumers),
    ("pulsar_broker_rate_in", |p| p.rate_in),
    ("pulsar_broker_rate_out", |p| p.rate_out),
    ("pulsar_broker_throughput_in", |p| p.rate_in * p.size()),
    ("pulsar_broker_throughput_out", |p| p.rate_out * p.size()),
    ("pulsar_broker_storage_size", STORAGE_SIZE),
    ("pulsar_broker_msg_backlog", BACKLOG),
];

const CACHE_SUMS: [(&str, Value); 5] = [
    ("pulsar_ml_count", ONE),
    ("pulsar_ml_cache_used_size", |p| p.bytes(p.rate_in)),
    ("pulsar_ml_cache_evictions", ZERO),
    ("pulsar_ml_cache_hits_rate", |p| p.rate_out),
    ("pulsar_ml_cache_misses_rate", ZERO),
];

const LEDGER_SUMS: [(&str, Value); 11] = [
    ("pulsar_ml_AddEntryBytesRate", |p| p.rate_in * p.size()),
    ("pulsar_ml_AddEntryErrors", ZERO),
    ("pulsar_ml_AddEntryMessagesRate", |p| p.rate_in),
    ("pulsar_ml_AddEntrySucceed", |p| (p.rate_in * 60.0).floor()),
    ("pulsar_ml_MarkDeleteRate", Partition::consumers),
    ("pulsar_ml_NumberOfMessagesInBacklog", BACKLOG),
    ("pulsar_ml_ReadEntriesBytesRate", |p| p.rate_out * p.size()),
    ("pulsar_ml_ReadEntriesErrors", ZERO),
    ("pulsar_ml_ReadEntriesRate", |p| p.rate_out),
    ("pulsar_ml_ReadEntriesSucceeded", |p| (p.rate_out * 60.0).floor()),
    ("pulsar_ml_StoredMessagesSize", STORAGE_SIZE),
];

const LATENCY_BOUNDS: &[f64] = &[0.0, 0.5, 1.0, 5.0, 10.0, 20.0, 50.0, 100.0, 200.0, 1000.0];
const SIZE_BOUNDS: &[f64] = &[0.0, 128.0, 512.0, 1024.0, 2048.0, 4096.0, 16384.0, 102400.0, 1232896.0];
/// Gauges whose `quantile` label is really a range, such as `0.5_1.0`.
const LEDGER_BUCKETS: [(&str, &[f64]); 4] = [
    ("pulsar_ml_AddEntryLatencyBuckets", LATENCY_BOUNDS),
    ("pulsar_ml_EntrySizeBuckets", SIZE_BOUNDS),
    ("pulsar_ml_LedgerAddEntryLatencyBuckets", LATENCY_BOUNDS),
    ("pulsar_ml_LedgerSwitchLatencyBuckets", LATENCY_BOUNDS),
];

const CURSOR: [(&str, Value); 8] = [
    ("pulsar_ml_cursor_nonContiguousDeletedMessagesRange", ZERO),
    ("pulsar_ml_cursor_persistLedgerSucceed", |p| p.delivered / 100.0),
    ("pulsar_ml_cursor_persistLedgerErrors", ZERO),
    ("pulsar_ml_cursor_persistZookeeperSucceed", ZERO),
    ("pulsar_ml_cursor_persistZookeeperErrors", ZERO),
    ("pulsar_ml_cursor_writeLedgerSize", |p| p.delivered / 2.0),
    ("pulsar_ml_cursor_writeLedgerLogicalSize", |p| p.delivered / 4.0),
    ("pulsar_ml_cursor_readLedgerSize", ZERO),
];

/// The series that restate the topics. The `pulsar_ml_*` ones are interleaved in every release, and have a
/// space after each comma.
pub(super) fn write_summaries(text: &mut Text, config: &Config, namespaces: &Namespaces) -> io::Result<()> {
    let modern = config.version == Version::V4_0;
    let broker_sums = if modern { &BROKER_SUMS[..] } else { &[] };
    for (name, value) in broker_sums.iter().chain(&CACHE_SUMS) {
        text.declare(name, "gauge");
        sample(text, name, "", namespaces.values().flatten().map(|partition| value(partition)).sum())?;
    }
    for (position, (namespace, partitions)) in namespaces.iter().enumerate() {
        // 2.7 repeats these TYPE lines for every namespace.
        write_ledger_sums(text, namespace, partitions, position == 0 || !modern)?;
    }
    if modern {
        write_schema_latencies(text, namespaces)?;
    }
    if modern && config.cursor_series {
        let cursors = namespaces.iter().flat_map(|(name, owned)| owned.iter().map(move |p| (name, p)));
        for (position, (namespace, partition)) in cursors.enumerate() {
            write_cursor(text, namespace, partition, position == 0)?;
        }
    }
    Ok(())
}

/// Real summaries, for each namespace.
fn write_schema_latencies(text: &mut Text, namespaces: &Namespaces) -> io::Result<()> {
    for name in ["pulsar_schema_get_ops_latency", "pulsar_schema_put_ops_latency"] {
        text.declare(name, "summary");
        for namespace in namespaces.keys() {
            let labels = format!(r#",namespace="{namespace}""#);
            for quantile in ["0.5", "0.75", "0.95", "0.99", "0.999", "0.9999", "1.0"] {
                sample(text, name, &format!(r#"{labels},quantile="{quantile}""#), 2.0)?;
            }
            for (suffix, value) in [("count", 8.0), ("sum", 16.0), ("created", 1.76e9)] {
                sample(text, &format!("{name}_{suffix}"), &labels, value)?;
            }
        }
    }
    Ok(())
}

fn write_ledger_sums(
    text: &mut Text,
    namespace: &str,
    owned: &[&Partition],
    declare: bool,
) -> io::Result<()> {
    let labels = format!(r#", namespace="{namespace}/persistent""#);
    let sum = |value: Value| owned.iter().map(|partition| value(partition)).sum::<f64>();
    let start_family = |text: &mut Text, name: &str| {
        if declare {
            text.declare(name, "gauge");
        }
    };
    for (name, value) in LEDGER_SUMS {
        start_family(text, name);
        sample(text, name, &labels, sum(value))?;
    }
    let writes = sum(|partition| partition.rate_in);
    for (name, bounds) in LEDGER_BUCKETS {
        start_family(text, name);
        for (position, range) in bounds.windows(2).enumerate() {
            let labels = format!(r#"{labels}, quantile="{:.1}_{:.1}""#, range[0], range[1]);
            sample(text, name, &labels, if position == 2 { writes } else { 0.0 })?;
        }
        let overflow = format!("{name}_OVERFLOW");
        start_family(text, &overflow);
        sample(text, &overflow, &labels, 0.0)?;
    }
    Ok(())
}

/// A ledger's name holds the partition whether or not that is a label of its own.
fn write_cursor(text: &mut Text, namespace: &str, partition: &Partition, declare: bool) -> io::Result<()> {
    let topic = &partition.topic;
    let local_name = topic.name.rsplit('/').next().unwrap_or_default();
    let suffix = partition.index.map(|index| format!("-partition-{index}")).unwrap_or_default();
    let ledger = format!("{namespace}/persistent/{local_name}{suffix}");
    let labels = format!(
        r#"cluster="{CLUSTER}", cursor_name="{}", ledger_name="{ledger}", namespace="{namespace}""#,
        topic.subscription
    );
    for (name, value) in CURSOR {
        if declare {
            text.declare(name, "gauge");
        }
        text.sample(name, &[&labels], Long, value(partition))?;
    }
    Ok(())
}
