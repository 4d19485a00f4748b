//! The size and shape of a simulated cluster.

/// The broker release whose output is imitated.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Version {
    /// 59 lines a topic, interleaved, with timestamps and constant-zero placeholders.
    V2_7,
    /// 89 lines a topic, grouped by family.
    V4_0,
}

/// The order of the per-topic lines in a body.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// Family by family, as from 2.11.1 on.
    Grouped,
    /// Topic by topic, as in earlier releases.
    Interleaved,
    /// A random order, new after each `advance`. No broker does this: it is the worst case for caches.
    Shuffled,
}

/// What to simulate. Counts below 1 are taken as 1, except `topics`.
#[derive(Clone, Debug)]
pub struct Config {
    /// The same seed and the same calls give the same bodies.
    pub seed: u64,
    /// Topics as a broker counts them: every partition is one. Each has one subscription.
    pub topics: usize,
    /// With 1, topics are not partitioned.
    pub partitions_per_topic: usize,
    pub namespaces: usize,
    pub brokers: usize,
    pub version: Version,
    /// `None` is the version's own order.
    pub order: Option<Order>,
    /// As on a real broker, a namespace's partitions stand in no order. Namespaces and names differ in size too.
    pub is_irregular: bool,
    /// `topic="…/x",partition="3"` rather than `topic="…/x-partition-3"`.
    pub split_partition_label: bool,
    /// Without it, namespace-level series take the place of everything per topic.
    pub topic_level: bool,
    pub consumer_series: bool,
    /// Not in 2.7.
    pub producer_series: bool,
    /// Not in 2.7.
    pub cursor_series: bool,
    /// Every topic is replicated to one remote cluster.
    pub replication: bool,
    /// How far a rate strays from its usual value in a step, as a share from 0 to 1.
    pub noise: f64,
}

impl Default for Config {
    fn default() -> Self {
        Config {
            seed: 1,
            topics: 1000,
            partitions_per_topic: 4,
            namespaces: 20,
            brokers: 1,
            version: Version::V4_0,
            order: None,
            is_irregular: false,
            split_partition_label: false,
            topic_level: true,
            consumer_series: false,
            producer_series: false,
            cursor_series: false,
            replication: false,
            noise: 0.2,
        }
    }
}

impl Config {
    pub(super) fn line_order(&self) -> Order {
        self.order.unwrap_or(match self.version {
            Version::V2_7 => Order::Interleaved,
            Version::V4_0 => Order::Grouped,
        })
    }
}
