//! Streams one broker's `/metrics` body, in any line order, without ever holding it.

use std::io::{self, Write};

use xxhash_rust::xxh3::xxh3_64;

use super::broker_series;
use super::cluster::Cluster;
use super::config::{Order, Version};
use super::families::{self, Level, Line};
use super::partition::{CLUSTER, Namespaces, Partition, namespace_name};
use super::text::{JavaType, Text};

const REMOTE_CLUSTER: &str = r#",remote_cluster="eu-west""#;
/// The time at which every simulation starts, in milliseconds since 1970.
const EPOCH: u128 = 1_760_000_000_000;
/// 2.7 prints these as a constant 0 with only a `cluster` label, before the real series.
const PLACEHOLDERS: [&str; 12] = [
    "pulsar_topics_count",
    "pulsar_subscriptions_count",
    "pulsar_producers_count",
    "pulsar_consumers_count",
    "pulsar_rate_in",
    "pulsar_rate_out",
    "pulsar_throughput_in",
    "pulsar_throughput_out",
    "pulsar_storage_size",
    "pulsar_storage_write_rate",
    "pulsar_storage_read_rate",
    "pulsar_msg_backlog",
];

impl Cluster {
    /// Writes a broker's body in large pieces, and returns its number of samples.
    pub fn write_body(&self, broker: usize, mut out: impl Write) -> io::Result<u64> {
        let Some(&started) = self.started.get(&broker) else {
            return Err(io::Error::new(io::ErrorKind::NotFound, format!("broker {broker} is not running")));
        };
        let mut owned = vec![Vec::new(); self.config.namespaces];
        for partition in self.partitions.iter().filter(|partition| partition.broker == broker) {
            owned[partition.topic.namespace].push(partition);
        }
        if self.config.is_irregular {
            // A broker keeps them in hash maps.
            for partitions in &mut owned {
                partitions.sort_by_cached_key(|partition| xxh3_64(partition.labels.as_bytes()));
            }
        }
        let owned = owned.into_iter().enumerate().filter(|(_, partitions)| !partitions.is_empty());
        let namespaces: Namespaces = owned.map(|(index, owned)| (namespace_name(index), owned)).collect();

        let mut text = Text::new(&mut out);
        let uptime = (self.elapsed - started).as_secs_f64();
        broker_series::write_process(&mut text, self.config.version, uptime)?;
        if self.config.version == Version::V2_7 {
            text.set_timestamp(Some(EPOCH + self.elapsed.as_millis()));
        }
        let mut body = Body { text, lines: &families::lines(&self.config), declared: Vec::new() };
        body.write_topics(self, &namespaces)?;
        broker_series::write_summaries(&mut body.text, &self.config, &namespaces)?;
        body.text.finish()
    }

    /// A broker's body in memory, for small clusters. Empty if the broker is not running.
    pub fn body(&self, broker: usize) -> String {
        let mut body = Vec::new();
        self.write_body(broker, &mut body).ok().and_then(|_| String::from_utf8(body).ok()).unwrap_or_default()
    }
}

struct Body<'a> {
    text: Text<'a>,
    lines: &'a [Line],
    /// The names that have had their TYPE line.
    declared: Vec<&'a str>,
}

impl<'a> Body<'a> {
    fn write_topics(&mut self, cluster: &Cluster, namespaces: &Namespaces) -> io::Result<()> {
        if cluster.config.version == Version::V2_7 {
            for name in PLACEHOLDERS {
                self.declare(name);
                self.text.sample(name, &["cluster=\"", CLUSTER, "\""], JavaType::Long, 0.0)?;
            }
        }
        for (namespace, partitions) in namespaces {
            self.write_namespace(
                "pulsar_topics_count",
                namespace,
                "",
                JavaType::Long,
                partitions.len() as f64,
            )?;
        }
        if !cluster.config.topic_level {
            return self.write_namespace_sums(namespaces);
        }
        let partitions: Vec<&Partition> = namespaces.values().flatten().copied().collect();
        match cluster.config.line_order() {
            Order::Grouped => self.write_grouped(&partitions),
            Order::Interleaved => self.write_interleaved(&partitions),
            Order::Shuffled => {
                self.write_shuffled(&partitions, cluster.config.seed ^ cluster.elapsed.as_nanos() as u64)
            }
        }
    }

    fn write_grouped(&mut self, partitions: &[&Partition]) -> io::Result<()> {
        let mut lines: Vec<&Line> = self.lines.iter().collect();
        // A broker keeps its families in a HashMap: any fixed order with no meaning will do.
        lines.sort_by_key(|line| line.name.bytes().rev().collect::<Vec<u8>>());
        for family in lines.chunk_by(|a, b| a.name == b.name) {
            self.declare(&family[0].name);
            for partition in partitions {
                family.iter().try_for_each(|line| self.write_line(line, partition))?;
            }
        }
        Ok(())
    }

    fn write_interleaved(&mut self, partitions: &[&Partition]) -> io::Result<()> {
        for (position, partition) in partitions.iter().enumerate() {
            for line in self.lines {
                if position == 0 {
                    self.declare(&line.name);
                }
                self.write_line(line, partition)?;
            }
        }
        Ok(())
    }

    fn write_shuffled(&mut self, partitions: &[&Partition], seed: u64) -> io::Result<()> {
        let lines = self.lines;
        lines.iter().for_each(|line| self.declare(&line.name));
        for place in permutation(lines.len() * partitions.len(), seed) {
            self.write_line(&lines[place % lines.len()], partitions[place / lines.len()])?;
        }
        Ok(())
    }

    fn write_line(&mut self, line: &Line, partition: &Partition) -> io::Result<()> {
        if line.level == Level::Consumer && partition.consumer.is_none() {
            return Ok(());
        }
        let text = &mut self.text;
        text.push_all(&[&line.name, "{", &partition.labels, line.extra_labels]);
        if matches!(line.level, Level::Subscription | Level::Consumer) {
            text.push_all(&[",subscription=\"", partition.topic.subscription, "\""]);
        }
        match (line.level, partition.consumer) {
            (Level::Consumer, Some(id)) => {
                let mut digits = itoa::Buffer::new();
                text.push_all(&[",consumer_name=\"reader-", digits.format(id), "\",consumer_id=\""]);
                text.push_all(&[digits.format(id % 100), "\""]);
            }
            (Level::Producer, _) => text.push(r#",producer_name="writer-0",producer_id="0""#),
            (Level::Replication, _) => text.push(REMOTE_CLUSTER),
            _ => {}
        }
        text.end_sample(line.java_type, line.value(partition))
    }

    fn write_namespace_sums(&mut self, namespaces: &Namespaces) -> io::Result<()> {
        for line in self.lines.iter().filter(|line| line.has_namespace_sum()) {
            let labels = match line.level {
                Level::Replication => REMOTE_CLUSTER,
                _ if line.name == "pulsar_msg_backlog" => r#",remote_cluster="local""#,
                _ => line.extra_labels,
            };
            for (namespace, partitions) in namespaces {
                let sum = partitions.iter().map(|partition| line.value(partition)).sum();
                self.write_namespace(&line.name, namespace, labels, line.java_type, sum)?;
            }
        }
        Ok(())
    }

    fn write_namespace(
        &mut self,
        name: &'a str,
        namespace: &str,
        extra_labels: &str,
        java_type: JavaType,
        value: f64,
    ) -> io::Result<()> {
        self.declare(name);
        let labels = ["cluster=\"", CLUSTER, "\",namespace=\"", namespace, "\"", extra_labels];
        self.text.sample(name, &labels, java_type, value)
    }

    /// Pulsar calls every one of these a gauge, counters included.
    fn declare(&mut self, name: &'a str) {
        if !self.declared.contains(&name) {
            self.declared.push(name);
            self.text.declare(name, "gauge");
        }
    }
}

/// Each number below `count` once, in a random order, in constant memory.
///
/// Multiplying by an odd number and xor-shifting are both one-to-one on the numbers below a power of two.
fn permutation(count: usize, seed: u64) -> impl Iterator<Item = usize> {
    let size = (count as u64).next_power_of_two();
    let shift = size.trailing_zeros() / 2 + 1;
    let mut rng = fastrand::Rng::with_seed(seed);
    let keys: [u64; 4] = std::array::from_fn(|_| rng.u64(..));
    let round = move |number: u64, key: &u64| {
        let number = number.wrapping_mul(key | 1).wrapping_add(key >> 32) & (size - 1);
        number ^ (number >> shift)
    };
    (0..size).map(move |number| keys.iter().fold(number, round) as usize).filter(move |&place| place < count)
}
