//! The lines that a broker prints for each partition: their names, levels and values.

use super::config::{Config, Version};
use super::partition::Partition;
use super::text::JavaType::{self, Double, Long};

/// Decides the labels that a line has beyond the topic's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Level {
    Topic,
    Subscription,
    Consumer,
    Producer,
    Replication,
}

pub(super) type Value = fn(&Partition) -> f64;

#[derive(Clone, Copy)]
pub(super) struct Row {
    /// Without the `pulsar_` prefix.
    name: &'static str,
    since: Version,
    java_type: JavaType,
    value: Value,
}

/// One line of each partition.
pub(super) struct Line {
    pub name: String,
    pub level: Level,
    /// Constant labels, with their leading comma.
    pub extra_labels: &'static str,
    pub java_type: JavaType,
    source: Source,
}

enum Source {
    Field(Value),
    /// That share of a minute's writes.
    Writes(f64),
    /// A minute's writes, if the topic's messages are above the first size and within the second.
    WritesSized(u64, u64),
}

impl Line {
    pub fn value(&self, partition: &Partition) -> f64 {
        match self.source {
            Source::Field(value) => value(partition),
            Source::Writes(share) => (writes(partition) * share).floor(),
            Source::WritesSized(above, within) => {
                if (above + 1..=within).contains(&partition.topic.message_size) {
                    writes(partition)
                } else {
                    0.0
                }
            }
        }
    }

    /// Whether a broker with topic level off prints this line's sum for each namespace.
    pub fn has_namespace_sum(&self) -> bool {
        let name = self.name.trim_start_matches("pulsar_");
        match self.level {
            Level::Topic => !NOT_PER_NAMESPACE.contains(&name),
            Level::Subscription => name.starts_with("out_") || name == "subscription_delayed",
            Level::Replication => true,
            Level::Consumer | Level::Producer => false,
        }
    }
}

const NOT_PER_NAMESPACE: [&str; 5] = [
    "average_msg_size",
    "publish_rate_limit_times",
    "storage_backlog_quota_limit",
    "storage_backlog_quota_limit_time",
    "storage_backlog_age_seconds",
];

/// Buckets count the last minute's writes. They are cumulative neither over time nor over bounds.
fn writes(partition: &Partition) -> f64 {
    (partition.rate_in * 60.0).floor()
}

/// A line that 2.7 already prints.
const fn old(name: &'static str, java_type: JavaType, value: Value) -> Row {
    Row { name, since: Version::V2_7, java_type, value }
}

/// A line that 2.7 lacks.
const fn new(name: &'static str, java_type: JavaType, value: Value) -> Row {
    Row { name, since: Version::V4_0, java_type, value }
}

pub(super) const ZERO: Value = |_| 0.0;
pub(super) const ONE: Value = |_| 1.0;
const THROUGHPUT_IN: Value = |p| p.rate_in * p.size();
const THROUGHPUT_OUT: Value = |p| p.rate_out * p.size();
const UNACKED: Value = |p| (p.rate_out / 10.0).floor();
pub(super) const BACKLOG: Value = |p| p.backlog.floor();
/// Each entry is written to two bookies.
pub(super) const STORAGE_SIZE: Value = |p| 2.0 * p.bytes(p.stored);
/// A time in milliseconds that moves with the traffic, or 0 with no consumer.
const LAST_ACTIVE: Value = |p| p.consumers() * (1.76e12 + (p.stored % 1e9).floor());

const TOPIC: &[Row] = &[
    old("subscriptions_count", Long, ONE),
    old("producers_count", Long, ONE),
    old("consumers_count", Long, Partition::consumers),
    old("rate_in", Double, |p| p.rate_in),
    old("rate_out", Double, |p| p.rate_out),
    old("throughput_in", Double, THROUGHPUT_IN),
    old("throughput_out", Double, THROUGHPUT_OUT),
    new("average_msg_size", Double, Partition::size),
    new("txn_tb_active_total", Long, ZERO),
    new("txn_tb_aborted_total", Long, ZERO),
    new("txn_tb_committed_total", Long, ZERO),
    old("storage_size", Long, STORAGE_SIZE),
    new("storage_logical_size", Long, |p| p.bytes(p.stored)),
    old("msg_backlog", Long, BACKLOG),
    new("storage_write_rate", Double, |p| p.rate_in),
    new("storage_read_rate", Double, |p| p.rate_out),
    new("storage_read_cache_misses_rate", Double, ZERO),
    old("storage_backlog_size", Long, |p| p.bytes(p.backlog)),
    new("publish_rate_limit_times", Long, ZERO),
    old("storage_offloaded_size", Long, ZERO),
    old("storage_backlog_quota_limit", Long, |_| -1.0),
    new("storage_backlog_quota_limit_time", Long, |_| -1.0),
    new("storage_backlog_age_seconds", Long, Partition::backlog_age),
    new("delayed_message_index_size_bytes", Long, ZERO),
    old("in_bytes_total", Long, |p| p.bytes(p.received)),
    old("in_messages_total", Long, |p| p.received.floor()),
];

const EVICTIONS: Row = new("storage_backlog_quota_exceeded_evictions_total", Long, ZERO);

const SUBSCRIPTION: &[Row] = &[
    old("subscription_back_log", Long, BACKLOG),
    old("subscription_back_log_no_delayed", Long, BACKLOG),
    old("subscription_delayed", Long, ZERO),
    new("subscription_in_replay", Long, ZERO),
    old("subscription_msg_rate_redeliver", Double, ZERO),
    old("subscription_unacked_messages", Long, UNACKED),
    old("subscription_blocked_on_unacked_messages", Long, ZERO),
    old("subscription_msg_rate_out", Double, |p| p.rate_out),
    new("subscription_msg_ack_rate", Double, |p| p.rate_out),
    old("subscription_msg_throughput_out", Double, THROUGHPUT_OUT),
    old("out_bytes_total", Long, |p| p.bytes(p.delivered)),
    old("out_messages_total", Long, |p| p.delivered.floor()),
    new("subscription_last_expire_timestamp", Long, ZERO),
    new("subscription_last_acked_timestamp", Long, LAST_ACTIVE),
    new("subscription_last_consumed_flow_timestamp", Long, LAST_ACTIVE),
    new("subscription_last_consumed_timestamp", Long, LAST_ACTIVE),
    new("subscription_last_mark_delete_advanced_timestamp", Long, LAST_ACTIVE),
    new("subscription_msg_rate_expired", Double, ZERO),
    new("subscription_total_msg_expired", Long, ZERO),
    new("subscription_msg_drop_rate", Double, ZERO),
    new("subscription_consumers_count", Long, Partition::consumers),
    new("subscription_filter_processed_msg_count", Long, ZERO),
    new("subscription_filter_accepted_msg_count", Long, ZERO),
    new("subscription_filter_rejected_msg_count", Long, ZERO),
    new("subscription_filter_rescheduled_msg_count", Long, ZERO),
    new("delayed_message_index_size_bytes", Long, ZERO),
];

const CONSUMER: &[Row] = &[
    old("consumer_msg_rate_redeliver", Double, ZERO),
    old("consumer_unacked_messages", Long, UNACKED),
    old("consumer_blocked_on_unacked_messages", Long, ZERO),
    old("consumer_msg_rate_out", Double, |p| p.rate_out),
    new("consumer_msg_ack_rate", Double, |p| p.rate_out),
    old("consumer_msg_throughput_out", Double, THROUGHPUT_OUT),
    old("consumer_available_permits", Long, |p| 1000.0 - UNACKED(p).min(1000.0)),
    old("out_bytes_total", Long, |p| p.bytes(p.delivered_to_consumer)),
    old("out_messages_total", Long, |p| p.delivered_to_consumer.floor()),
];

const PRODUCER: &[Row] = &[
    new("producer_msg_rate_in", Double, |p| p.rate_in),
    new("producer_msg_throughput_in", Double, THROUGHPUT_IN),
    new("producer_msg_average_Size", Double, Partition::size),
];

const REPLICATION: &[Row] = &[
    old("replication_rate_in", Double, |p| p.rate_in / 4.0),
    old("replication_rate_out", Double, |p| p.rate_in),
    old("replication_throughput_in", Double, |p| THROUGHPUT_IN(p) / 4.0),
    old("replication_throughput_out", Double, THROUGHPUT_IN),
    old("replication_backlog", Long, |p| (p.rate_in / 2.0).floor()),
    new("replication_connected_count", Long, ONE),
    new("replication_disconnected_count", Long, ZERO),
    new("replication_rate_expired", Double, ZERO),
    new("replication_delay_in_seconds", Long, |p| p.rate_in.log10().max(0.0).floor()),
];

/// Each bucket's suffix and its share of the writes. Latency sums are in milliseconds.
const LATENCY_BUCKETS: [(&str, f64); 12] = [
    ("le_0_5", 0.0),
    ("le_1", 0.1),
    ("le_5", 0.7),
    ("le_10", 0.15),
    ("le_20", 0.04),
    ("le_50", 0.009),
    ("le_100", 0.001),
    ("le_200", 0.0),
    ("le_1000", 0.0),
    ("overflow", 0.0),
    ("count", 1.0),
    ("sum", 4.2),
];

const SIZE_BUCKETS: [(&str, u64); 9] = [
    ("128", 128),
    ("512", 512),
    ("1_kb", 1 << 10),
    ("2_kb", 2 << 10),
    ("4_kb", 4 << 10),
    ("16_kb", 16 << 10),
    ("100_kb", 100 << 10),
    ("1_mb", 1 << 20),
    ("overflow", u64::MAX),
];

const SIZE_TOTALS: &[Row] =
    &[old("entry_size_count", Long, writes), old("entry_size_sum", Long, |p| p.bytes(writes(p)))];

/// The lines of one partition, in the order in which a broker comes to them.
pub(super) fn lines(config: &Config) -> Vec<Line> {
    let rows = |rows: &'static [Row], level, extra_labels| {
        rows.iter().filter(|row| row.since <= config.version).map(move |row| Line {
            name: format!("pulsar_{}", row.name),
            level,
            extra_labels,
            java_type: row.java_type,
            source: Source::Field(row.value),
        })
    };
    let bucket = |name, source| Line { name, level: Level::Topic, extra_labels: "", java_type: Long, source };

    let mut lines: Vec<Line> = rows(TOPIC, Level::Topic, "").collect();
    for quota_type in [r#",quota_type="size""#, r#",quota_type="time""#] {
        lines.extend(rows(&[EVICTIONS], Level::Topic, quota_type));
    }
    for family in ["write_latency", "ledger_write_latency"] {
        for (suffix, share) in LATENCY_BUCKETS {
            lines.push(bucket(format!("pulsar_storage_{family}_{suffix}"), Source::Writes(share)));
        }
    }
    let mut above = 0;
    for (suffix, within) in SIZE_BUCKETS {
        lines.push(bucket(format!("pulsar_entry_size_le_{suffix}"), Source::WritesSized(above, within)));
        above = within;
    }
    for (table, level, wanted) in [
        (SIZE_TOTALS, Level::Topic, true),
        (PRODUCER, Level::Producer, config.producer_series),
        (SUBSCRIPTION, Level::Subscription, true),
        (CONSUMER, Level::Consumer, config.consumer_series),
        (REPLICATION, Level::Replication, config.replication),
    ] {
        if wanted {
            lines.extend(rows(table, level, ""));
        }
    }
    lines
}
