//! One partition: its names, its traffic, and the counters that its broker keeps for it.

use std::collections::BTreeMap;
use std::sync::Arc;

use fastrand::Rng;

use super::config::Config;

pub(super) const CLUSTER: &str = "us-east";
const TENANTS: [&str; 5] = ["payments", "shop", "search", "logistics", "platform"];
const SUBJECTS: [&str; 8] =
    ["orders", "invoices", "clicks", "audit-log", "shipments", "sessions", "prices", "inventory"];
const SUBSCRIPTIONS: [&str; 4] = ["indexer", "billing", "archiver", "analytics"];
/// Seconds in which a backlog gets most of the way back to its usual size.
const BACKLOG_SETTLES_IN: f64 = 60.0;

/// A broker's partitions, by the name of their namespace.
pub(super) type Namespaces<'a> = BTreeMap<String, Vec<&'a Partition>>;

pub(super) fn namespace_name(namespace: usize) -> String {
    format!("{}/prod-{}", TENANTS[namespace % TENANTS.len()], namespace / TENANTS.len())
}

/// What really passed through the cluster since it was made, whatever happened to the counters.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Totals {
    pub in_messages: u64,
    pub in_bytes: u64,
    pub out_messages: u64,
    pub out_bytes: u64,
}

/// What the partitions of a topic have in common.
#[derive(Debug)]
pub(super) struct Topic {
    /// `persistent://tenant/namespace/name`.
    pub name: String,
    pub namespace: usize,
    pub subscription: &'static str,
    pub message_size: u64,
    usual_rate: f64,
    usual_backlog: f64,
}

impl Topic {
    /// Rates follow a power law: most topics are quiet and a few carry most of the traffic.
    pub fn new(serial: usize, config: &Config, rng: &mut Rng) -> Arc<Topic> {
        let (namespace, suffix) = if config.is_irregular {
            let length = rng.usize(..24);
            let suffix = String::from_iter(std::iter::repeat_with(|| rng.lowercase()).take(length));
            (rng.usize(..config.namespaces).min(rng.usize(..config.namespaces)), suffix)
        } else {
            (serial % config.namespaces, String::new())
        };
        let subject = SUBJECTS[rng.usize(..SUBJECTS.len())];
        let usual_rate = 2.0 / rng.f64().max(1e-4).powf(0.9);
        let lags = rng.f64() < 0.3;
        Arc::new(Topic {
            name: format!("persistent://{}/{subject}{suffix}-{serial:05}", namespace_name(namespace)),
            namespace,
            subscription: SUBSCRIPTIONS[rng.usize(..SUBSCRIPTIONS.len())],
            message_size: 64 << rng.u32(..8) | rng.u64(..64),
            usual_rate,
            usual_backlog: if lags { usual_rate * 120.0 * rng.f64() } else { 0.0 },
        })
    }
}

#[derive(Clone, Debug)]
pub(super) struct Partition {
    pub topic: Arc<Topic>,
    /// `None` in a topic that is not partitioned.
    pub index: Option<usize>,
    /// The labels that every topic-level line has, ready to print.
    pub labels: Arc<str>,
    pub broker: usize,
    /// The connected consumer's id.
    pub consumer: Option<u32>,
    pub rate_in: f64,
    pub rate_out: f64,
    pub backlog: f64,
    /// Messages in storage; unlike the counters, they survive a move.
    pub stored: f64,
    /// Messages since this broker loaded the partition.
    pub received: f64,
    pub delivered: f64,
    /// Messages since the consumer connected.
    pub delivered_to_consumer: f64,
    usual_rate: f64,
    usual_backlog: f64,
}

impl Partition {
    /// A partition that has been loaded for `age` seconds.
    pub fn new(
        topic: Arc<Topic>,
        index: Option<usize>,
        broker: usize,
        age: f64,
        config: &Config,
        rng: &mut Rng,
    ) -> Partition {
        let share = 0.75 + rng.f64() / 2.0;
        let usual_rate = topic.usual_rate * share;
        let usual_backlog = topic.usual_backlog * share;
        let so_far = usual_rate * age;
        let name = &topic.name;
        let topic_labels = match (config.split_partition_label, index) {
            (true, Some(index)) => format!(r#"topic="{name}",partition="{index}""#),
            (true, None) => format!(r#"topic="{name}",partition="-1""#),
            (false, Some(index)) => format!(r#"topic="{name}-partition-{index}""#),
            (false, None) => format!(r#"topic="{name}""#),
        };
        let namespace = namespace_name(topic.namespace);
        Partition {
            labels: format!(r#"cluster="{CLUSTER}",namespace="{namespace}",{topic_labels}"#).into(),
            topic,
            index,
            broker,
            consumer: Some(rng.u32(..)),
            rate_in: usual_rate,
            rate_out: usual_rate,
            backlog: usual_backlog,
            stored: so_far + usual_backlog,
            received: so_far,
            delivered: so_far,
            delivered_to_consumer: so_far,
            usual_rate,
            usual_backlog,
        }
    }

    /// Lets `seconds` pass, and adds what the printed counters gain to `totals`.
    pub fn advance(&mut self, seconds: f64, noise: f64, rng: &mut Rng, totals: &mut Totals) {
        let mut stray = |usual: f64| usual * (1.0 + noise * (2.0 * rng.f64() - 1.0));
        self.rate_in = stray(self.usual_rate);
        let produced = self.rate_in * seconds;
        let settled = 1.0 - (-seconds / BACKLOG_SETTLES_IN).exp();
        let drained = (self.backlog - stray(self.usual_backlog)) * settled;
        let consumed = if self.consumer.is_some() { (produced + drained).max(0.0) } else { 0.0 };
        self.rate_out = consumed / seconds;
        self.backlog = (self.backlog + (produced - consumed)).max(0.0);
        self.stored += produced;
        self.delivered_to_consumer += consumed;

        let received = grow(&mut self.received, produced);
        let delivered = grow(&mut self.delivered, consumed);
        totals.in_messages += received;
        totals.in_bytes += received * self.topic.message_size;
        totals.out_messages += delivered;
        totals.out_bytes += delivered * self.topic.message_size;
    }

    /// Counters live in the broker's memory, so they start again wherever the partition is loaded.
    pub fn load_on(&mut self, broker: usize) {
        self.broker = broker;
        self.received = 0.0;
        self.delivered = 0.0;
        self.delivered_to_consumer = 0.0;
    }

    pub fn add_backlog(&mut self, messages: f64) {
        self.backlog += messages;
        self.usual_backlog += messages;
        self.stored += messages;
    }

    pub fn size(&self) -> f64 {
        self.topic.message_size as f64
    }

    /// The bytes in that many whole messages.
    pub fn bytes(&self, messages: f64) -> f64 {
        messages.floor() * self.size()
    }

    /// In seconds; -1, as the broker has it, with no backlog.
    pub fn backlog_age(&self) -> f64 {
        if self.backlog < 1.0 { -1.0 } else { (self.backlog / self.usual_rate).floor() }
    }

    pub fn consumers(&self) -> f64 {
        f64::from(u8::from(self.consumer.is_some()))
    }
}

/// Adds to a counter and returns the whole messages that it gained.
fn grow(counter: &mut f64, by: f64) -> u64 {
    let before = *counter as u64;
    *counter += by;
    *counter as u64 - before
}
