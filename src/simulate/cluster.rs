//! The cluster's state and the events that change it. It has no clock: the caller advances time.

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;

use super::config::{Config, Version};
use super::partition::{Partition, Topic, Totals};
use super::text::thousandths;

/// Counters start with up to this many seconds of traffic, so a mishandled reset shows as a huge spike.
const MAX_AGE_SECONDS: f64 = 7.0 * 86_400.0;

/// The present values of a topic or of the cluster, from the values as the brokers print them.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Gauges {
    pub partitions: usize,
    pub consumers: usize,
    pub rate_in: f64,
    pub rate_out: f64,
    pub backlog: u64,
    /// The oldest backlog, in seconds.
    pub backlog_age: Option<u64>,
}

impl Gauges {
    fn add(&mut self, partition: &Partition) {
        self.partitions += 1;
        self.consumers += usize::from(partition.consumer.is_some());
        self.rate_in += thousandths(partition.rate_in) as f64 / 1000.0;
        self.rate_out += thousandths(partition.rate_out) as f64 / 1000.0;
        self.backlog += partition.backlog as u64;
        self.backlog_age = self.backlog_age.max(u64::try_from(partition.backlog_age() as i64).ok());
    }
}

/// A simulated Pulsar cluster. Brokers are numbered from 0, and a number is never used again.
#[derive(Clone, Debug)]
pub struct Cluster {
    pub(super) config: Config,
    /// A topic's partitions are neighbours.
    pub(super) partitions: Vec<Partition>,
    pub(super) elapsed: Duration,
    /// The living brokers, each with the `elapsed` at which it started.
    pub(super) started: BTreeMap<usize, Duration>,
    brokers_made: usize,
    topics_made: usize,
    totals: Totals,
    rng: Rng,
}

impl Cluster {
    pub fn new(mut config: Config) -> Cluster {
        for count in [&mut config.partitions_per_topic, &mut config.namespaces, &mut config.brokers] {
            *count = (*count).max(1);
        }
        config.noise = config.noise.clamp(0.0, 1.0);
        let mut cluster = Cluster {
            partitions: Vec::with_capacity(config.topics),
            elapsed: Duration::ZERO,
            started: (0..config.brokers).map(|broker| (broker, Duration::ZERO)).collect(),
            brokers_made: config.brokers,
            topics_made: 0,
            totals: Totals::default(),
            rng: Rng::with_seed(config.seed),
            config,
        };
        while let missing @ 1.. = cluster.config.topics - cluster.partitions.len() {
            let age = MAX_AGE_SECONDS * (0.1 + 0.9 * cluster.rng.f64());
            let topic = cluster.make_topic(missing.min(cluster.config.partitions_per_topic), age);
            cluster.partitions.extend(topic);
        }
        cluster
    }

    /// Partitions are dealt to the brokers in turn, so a topic spans as many brokers as it can.
    fn make_topic(&mut self, partitions: usize, age: f64) -> Vec<Partition> {
        let topic = Topic::new(self.topics_made, &self.config, &mut self.rng);
        let brokers = self.brokers();
        let first = self.topics_made * self.config.partitions_per_topic;
        self.topics_made += 1;
        let partitioned = self.config.partitions_per_topic > 1;
        (0..partitions)
            .map(|index| {
                let broker = brokers.get((first + index) % brokers.len().max(1)).copied().unwrap_or(0);
                let index = partitioned.then_some(index);
                Partition::new(topic.clone(), index, broker, age, &self.config, &mut self.rng)
            })
            .collect()
    }

    pub fn config(&self) -> &Config {
        &self.config
    }

    /// The living brokers.
    pub fn brokers(&self) -> Vec<usize> {
        self.started.keys().copied().collect()
    }

    /// The simulated time since the cluster was made.
    pub fn elapsed(&self) -> Duration {
        self.elapsed
    }

    /// Lets time pass: traffic flows on every partition that has a living broker.
    pub fn advance(&mut self, time: Duration) {
        if time.is_zero() {
            return;
        }
        self.elapsed += time;
        for partition in self.partitions.iter_mut().filter(|p| self.started.contains_key(&p.broker)) {
            partition.advance(time.as_secs_f64(), self.config.noise, &mut self.rng, &mut self.totals);
        }
    }

    /// Moves a share of the partitions to another broker, or with one broker loads them again there.
    /// Their counters restart. Returns how many moved.
    pub fn move_partitions(&mut self, share: f64) -> usize {
        let brokers = self.brokers();
        let chosen = self.choose(self.partitions.len(), share);
        for &index in &chosen {
            let partition = &mut self.partitions[index];
            let others: Vec<usize> = brokers.iter().copied().filter(|&b| b != partition.broker).collect();
            partition.load_on(self.rng.choice(others).unwrap_or(partition.broker));
        }
        chosen.len()
    }

    /// Stops a broker. Its partitions have no traffic and no series until [`Cluster::adopt_orphans`].
    pub fn kill_broker(&mut self, broker: usize) {
        self.started.remove(&broker);
    }

    /// Loads the partitions of killed brokers on the living ones.
    pub fn adopt_orphans(&mut self) {
        let brokers = self.brokers();
        let orphans = self.partitions.iter_mut().filter(|p| !brokers.contains(&p.broker));
        for (partition, &broker) in orphans.zip(brokers.iter().cycle()) {
            partition.load_on(broker);
        }
    }

    /// Starts a broker, which takes its fair share of the partitions. Returns its number.
    pub fn add_broker(&mut self) -> usize {
        let broker = self.brokers_made;
        self.brokers_made += 1;
        self.started.insert(broker, self.elapsed);
        for index in self.choose(self.partitions.len(), 1.0 / self.started.len() as f64) {
            self.partitions[index].load_on(broker);
        }
        broker
    }

    /// Consumers that had left come back under new names, and then a share of all consumers leave.
    pub fn churn_consumers(&mut self, share: f64) {
        for partition in &mut self.partitions {
            partition.consumer.get_or_insert_with(|| self.rng.u32(..));
        }
        for index in self.choose(self.partitions.len(), share) {
            let partition = &mut self.partitions[index];
            partition.consumer = None;
            partition.delivered_to_consumer = 0.0;
            // 2.7 adds up the connected consumers, so the subscription forgets one that leaves.
            if self.config.version == Version::V2_7 {
                partition.delivered = 0.0;
            }
        }
    }

    /// Deletes a share of the topics, and creates as many under names never used before.
    pub fn replace_topics(&mut self, share: f64) {
        let width = self.config.partitions_per_topic;
        for topic in self.choose(self.partitions.len().div_ceil(width), share) {
            let places = topic * width..self.partitions.len().min((topic + 1) * width);
            let partitions = self.make_topic(places.len(), 0.0);
            self.partitions[places].clone_from_slice(&partitions);
        }
    }

    /// Creates topics in the first namespace, as a client with a bug would.
    pub fn flood(&mut self, topics: usize) {
        let namespaces = std::mem::replace(&mut self.config.namespaces, 1);
        for _ in 0..topics {
            let partitions = self.make_topic(self.config.partitions_per_topic, 0.0);
            self.partitions.extend(partitions);
        }
        self.config.namespaces = namespaces;
    }

    /// Adds a lasting backlog to the first partition of the named topic. False if there is no such topic.
    pub fn jump_backlog(&mut self, topic: &str, messages: u64) -> bool {
        let partition = self.partitions.iter_mut().find(|partition| partition.topic.name == topic);
        partition.map(|partition| partition.add_backlog(messages as f64)).is_some()
    }

    pub fn totals(&self) -> Totals {
        self.totals
    }

    /// The whole cluster's gauges.
    pub fn gauges(&self) -> Gauges {
        let mut gauges = Gauges::default();
        self.loaded().for_each(|partition| gauges.add(partition));
        gauges
    }

    /// Each topic's gauges with its partitions merged, by its name without a partition.
    pub fn topics(&self) -> BTreeMap<String, Gauges> {
        let mut topics = BTreeMap::<String, Gauges>::new();
        for partition in self.loaded() {
            topics.entry(partition.topic.name.clone()).or_default().add(partition);
        }
        topics
    }

    fn loaded(&self) -> impl Iterator<Item = &Partition> {
        self.partitions.iter().filter(|partition| self.started.contains_key(&partition.broker))
    }

    /// Distinct numbers below `count`: that share of them, rounded up.
    fn choose(&mut self, count: usize, share: f64) -> Vec<usize> {
        self.rng.choose_multiple(0..count, ((count as f64 * share).ceil() as usize).min(count))
    }
}
