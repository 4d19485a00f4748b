//! What each merged Pulsar family must equal, in PromQL over the broker's own series.
//! Written from what the families mean; nothing here reads a pack.

use std::collections::BTreeSet;

use crate::compare::Check;

const COUNTERS: [&str; 4] = ["in_bytes_total", "in_messages_total", "out_bytes_total", "out_messages_total"];
const TRAFFIC: [&str; 9] = [
    "rate_in",
    "rate_out",
    "throughput_in",
    "throughput_out",
    "msg_backlog",
    "storage_backlog_size",
    "storage_backlog_age_seconds",
    "producers_count",
    "consumers_count",
];
const SUBSCRIPTIONS: [&str; 4] = [
    "subscription_back_log",
    "subscription_storage_backlog_age_seconds",
    "subscription_unacked_messages",
    "subscription_blocked_on_unacked_messages",
];
const SIZES: [&str; 3] = ["storage_size", "storage_logical_size", "storage_offloaded_size"];
const TROUBLE: [&str; 12] = [
    "publish_rate_limit_times",
    "subscription_unacked_messages",
    "subscription_msg_rate_redeliver",
    "subscription_msg_rate_expired",
    "subscription_total_msg_expired",
    "subscription_msg_drop_rate",
    "subscription_dispatch_throttled_*",
    "entry_size_le_overflow",
    "compaction_failed_count",
    "ml_AddEntryErrors",
    "ml_ReadEntriesErrors",
    "ml_cursor_persist*Errors",
];

/// A role prefix, and what the Java client adds to it.
const READER: &str = "(.*)((?:reader|multiTopicsReader)-.{10})";

/// Builds the checks of each pack for the families that one broker prints.
pub struct Meanings {
    /// Versions and switches differ in their families. These have a `namespace` label.
    pub printed: BTreeSet<String>,
}

impl Meanings {
    pub fn global(&self) -> Vec<Check> {
        let others = ["topics_count", "subscriptions_count", "storage_write_rate", "storage_read_rate"];
        let by_cluster = [&COUNTERS[..], &TRAFFIC, &SIZES, &TROUBLE, &others, &["storage_write_latency_*"]];
        let levels =
            [(by_cluster.concat(), "cluster, reason"), (vec!["replication_*"], "cluster, remote_cluster")];
        let checks = levels.iter().flat_map(|(families, by)| {
            self.names(families).map(|name| check(format!("global_{name}"), name, by, str::to_owned))
        });
        checks.collect()
    }

    pub fn topics(&self) -> Vec<Check> {
        let mut checks = self.key_families("cluster, namespace, tier, topic", ", subscription", whole_topic);
        checks.extend(self.billing());
        checks
    }

    pub fn partitions(&self) -> Vec<Check> {
        let mut checks = self.global();
        // The broker prints no backlog age for a reader.
        checks.extend(self.readers(&[
            "subscription_back_log",
            "subscription_unacked_messages",
            "out_*_total",
        ]));
        checks
    }

    pub fn namespaces(&self) -> Vec<Check> {
        let mut checks = self.key_families("cluster, namespace, tier", "", str::to_owned);
        let storage = [&SIZES[..], &["subscriptions_count"]].concat();
        checks.extend(self.level(&storage, "cluster, namespace, tier", str::to_owned));
        checks
    }

    /// Which topics are named is the pack's choice, so that alone is read from its output.
    pub fn top(&self) -> Vec<Check> {
        let mut checks = self.key_families("cluster, namespace, tier, topic", ", subscription", |series| {
            let series = whole_topic(series);
            let named = "pulsar_top:pulsar_rate_in";
            // `was` keeps the members apart until they are merged.
            let rest = format!(
                r#"label_join({series} unless on (topic) {named}, "was", "/", "topic", "subscription")"#
            );
            let rest = format!(r#"label_replace({rest}, "topic", "__other__", "", "")"#);
            let rest = format!(r#"label_replace({rest}, "subscription", "__other__", "subscription", ".+")"#);
            format!("(({series} and on (topic) {named}) or {rest})")
        });
        checks.extend(self.billing());
        checks
    }

    /// What the dashboards read by topic has no check, so it must be served unchanged.
    pub fn dashboards(&self) -> Vec<Check> {
        let unread = ["*storage_backlog_age_seconds", "subscription_blocked_*", "replication_rate_expired"];
        let links = ["replication_delay_in_seconds", "replication_*connected_count"];
        let merged: BTreeSet<_> = self.names(&[&COUNTERS[..], &unread, &links].concat()).collect();
        let mut checks = self.global();
        checks.extend(self.topics().into_iter().filter(|check| merged.contains(&check.served)));
        let writes = "pulsar_storage_write_latency_count";
        checks.push(Check::gauge(writes, format!("sum by (cluster, namespace, tier) ({writes})")));
        checks.extend(self.level(&["ml_AddEntryBytesRate"], "cluster", str::to_owned));
        checks.extend(self.bytes_by_namespace());
        let rates = [
            "subscription_msg_rate_out",
            "subscription_msg_rate_redeliver",
            "subscription_msg_throughput_out",
        ];
        checks.extend(self.readers(&rates));
        checks.extend(self.readers(&[
            "subscription_back_log",
            "subscription_delayed",
            "subscription_unacked_messages",
        ]));
        checks
    }

    fn billing(&self) -> Vec<Check> {
        let mut checks = self.level(&["storage_size"], "cluster, namespace, tier", str::to_owned);
        checks.extend(self.bytes_by_namespace());
        checks
    }

    fn bytes_by_namespace(&self) -> impl Iterator<Item = Check> {
        self.names(&["in_bytes_total", "out_bytes_total"])
            .map(|name| check(format!("namespace_{name}"), name, "cluster, namespace, tier", str::to_owned))
    }

    /// For families that are otherwise served as they are printed.
    fn readers(&self, families: &[&str]) -> Vec<Check> {
        let check = |name: &String| {
            let members = format!(r#"{name}{{subscription=~"{READER}", consumer_id=""}}"#);
            let merged = format!("sum without (reader) ({})", one_reader(&members, "subscription"));
            Check::gauge(format!(r#"{name}{{subscription=~".*__reader__"}}"#), merged)
        };
        self.names(families).map(check).collect()
    }

    fn key_families(&self, by: &str, subscription: &str, rename: fn(&str) -> String) -> Vec<Check> {
        let mut checks = self.global();
        checks.extend(self.level(&[&COUNTERS[..], &TRAFFIC].concat(), by, rename));
        checks.extend(self.level(&SUBSCRIPTIONS, &format!("{by}{subscription}"), rename));
        checks.extend(self.level(&["replication_*"], &format!("{by}, remote_cluster"), rename));
        checks
    }

    fn level(&self, families: &[&str], by: &str, rename: fn(&str) -> String) -> Vec<Check> {
        self.names(families).map(|name| check(name.clone(), name, by, rename)).collect()
    }

    fn names(&self, families: &[&str]) -> impl Iterator<Item = &String> {
        let pattern = format!("^pulsar_({})$", families.join("|").replace('*', ".*"));
        let pattern = regex::Regex::new(&pattern).unwrap();
        self.printed.iter().filter(move |name| pattern.is_match(name))
    }
}

fn check(served: String, name: &str, by: &str, rename: fn(&str) -> String) -> Check {
    let members = match name {
        // Printed again for each consumer.
        "pulsar_out_bytes_total" | "pulsar_out_messages_total" => format!(r#"{name}{{consumer_id=""}}"#),
        // Printed again for transaction logs, which are other ledgers.
        _ if name.starts_with("pulsar_storage_") || name.contains("_entry_size_") => {
            format!(r#"{name}{{subscription=""}}"#)
        }
        _ => name.to_owned(),
    };
    let running_counts = ["_total", "_compaction_", "_cursor_persist", "_throttled_"];
    if running_counts.iter().any(|part| name.contains(part)) {
        return Check::counter(served, members, format!("sum by ({by}) ({})", rename("$increase")));
    }
    let members = rename(&members);
    let expression = if name.contains("_blocked_") {
        format!("max by ({by}) ({members}) > 0")
    } else if name.ends_with("_seconds") || name.ends_with("_quota_limit") {
        format!("max by ({by}) ({members})")
    } else {
        format!("sum by ({by}) ({members})")
    };
    Check::gauge(served, expression)
}

fn whole_topic(series: &str) -> String {
    one_reader(&without_part(series, "topic"), "subscription")
}

/// Moves a partition's number or a segment's range from the end of the topic's `label` into a label of its own.
pub fn without_part(series: &str, label: &str) -> String {
    let forms = [("(.+)-partition-([0-9]+)", "$1"), ("segment://(.+)/([^/]+)", "topic://$1")];
    forms.iter().fold(series.to_owned(), |series, (pattern, topic)| {
        let marked = format!(r#"label_replace({series}, "partition", "$2", "{label}", "{pattern}")"#);
        format!(r#"label_replace({marked}, "{label}", "{topic}", "{label}", "{pattern}")"#)
    })
}

/// Moves the part of the subscription's `label` that a reader has made up into a label of its own.
pub fn one_reader(series: &str, label: &str) -> String {
    let marked = format!(r#"label_replace({series}, "reader", "$2", "{label}", "{READER}")"#);
    format!(r#"label_replace({marked}, "{label}", "${{1}}__reader__", "{label}", "{READER}")"#)
}
