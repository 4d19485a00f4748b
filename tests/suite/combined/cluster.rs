//! Three brokers whose partitions count without pause, whether or not anybody can read them.

use std::fmt::Write as _;
use std::sync::LazyLock;

use fastrand::Rng;

use crate::support::target::{Target, response};

pub const BROKERS: usize = 3;
pub const TOPICS: usize = 6;
const PARTITIONS: usize = 2;

/// Series that the rules drop.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flood {
    /// More label text than the exporter has memory for.
    LabelSets,
    Names,
    /// One series with more labels than `limits.labels`.
    Labels,
}

impl Flood {
    pub const ALL: [Flood; 3] = [Flood::LabelSets, Flood::Names, Flood::Labels];

    fn text(self) -> &'static str {
        static TEXTS: LazyLock<[String; 3]> = LazyLock::new(|| {
            let mut rng = Rng::with_seed(0);
            let mut label_set = |_| {
                let id: String = std::iter::repeat_with(|| rng.alphanumeric()).take(4000).collect();
                format!("junk{{id=\"{id}\"}} 1\n")
            };
            let labels: String = (0..300).map(|number| format!("label_{number}=\"x\",")).collect();
            [
                (0..9000).map(&mut label_set).collect(),
                (0..3000).map(|number| format!("junk_{number} 1\n")).collect(),
                format!("junk{{{labels}}} 1\n"),
            ]
        });
        &TEXTS[self as usize]
    }
}

pub struct Broker {
    pub target: Target,
    pub is_failing: bool,
    pub flood: Option<Flood>,
    /// How many series of `session_open` it has. No rule takes them, and they are new at each scrape.
    pub sessions: usize,
}

pub struct Partition {
    pub topic: usize,
    number: usize,
    pub broker: usize,
    /// It counts on, but its broker does not print it.
    pub is_hidden: bool,
    pub has_moved: bool,
    messages_per_second: u64,
    /// Since its broker began to count.
    messages: u64,
    pub backlog: u64,
    /// `messages` at the last scrape that had it.
    baseline: Option<u64>,
}

impl Partition {
    pub fn name(&self) -> String {
        format!("t{}-partition-{}", self.topic, self.number)
    }

    pub fn start_again(&mut self) {
        self.messages = 0;
    }

    /// On another broker it is another series, whose first value adds nothing.
    pub fn move_on(&mut self) {
        self.broker = (self.broker + 1) % BROKERS;
        self.has_moved = true;
        self.messages = 0;
        self.baseline = None;
    }
}

pub struct Cluster {
    pub brokers: Vec<Broker>,
    pub partitions: Vec<Partition>,
    /// Seconds since the start.
    pub time: u64,
    /// The messages of all partitions since the start.
    pub messages: u64,
    /// The increase that a Prometheus would have seen in the brokers' own series, over the same scrapes.
    pub raw_increase: u64,
}

impl Cluster {
    pub fn new(rng: &mut Rng) -> Cluster {
        // Making the texts takes so long that, in the midst of a run, the job would scrape by itself meanwhile.
        Flood::Names.text();
        let broker = |_| Broker { target: Target::serving(""), is_failing: false, flood: None, sessions: 0 };
        let partition = |position| Partition {
            topic: position / PARTITIONS,
            number: position % PARTITIONS,
            // Each broker starts with a partition, and some topics have both of theirs on one.
            broker: if position < BROKERS { position } else { rng.usize(..BROKERS) },
            is_hidden: false,
            has_moved: false,
            messages_per_second: rng.u64(1..100),
            messages: rng.u64(..1_000_000),
            backlog: rng.u64(..1000),
            baseline: None,
        };
        Cluster {
            brokers: (0..BROKERS).map(broker).collect(),
            partitions: (0..TOPICS * PARTITIONS).map(partition).collect(),
            time: 0,
            messages: 0,
            raw_increase: 0,
        }
    }

    pub fn advance(&mut self, seconds: u64, rng: &mut Rng) {
        self.time += seconds;
        for partition in &mut self.partitions {
            partition.messages += partition.messages_per_second * seconds;
            self.messages += partition.messages_per_second * seconds;
            if rng.u8(..8) == 0 {
                partition.backlog = 1 << rng.u8(..20);
            }
        }
    }

    /// The partitions that a scrape would get now.
    pub fn readable(&self) -> impl Iterator<Item = &Partition> {
        self.partitions.iter().filter(|partition| is_readable(partition, &self.brokers))
    }

    /// The value of `ledger_size`, which the rules drop. It tells each scrape and each partition apart.
    pub fn ledger_size(&self, partition: &Partition) -> u64 {
        self.time * 100 + (partition.topic * PARTITIONS + partition.number) as u64
    }

    /// Has the brokers serve their present values, and counts those values as scraped.
    pub fn publish(&mut self) {
        for (position, broker) in self.brokers.iter().enumerate() {
            if broker.is_failing {
                broker.target.send(response("500 Internal Server Error", "", ""));
                continue;
            }
            let body = self.body(position);
            let flood = broker.flood.map_or("", Flood::text);
            broker.target.script(move |_, out| {
                let head = format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n", flood.len() + body.len());
                // The flood comes first, so it has taken all the room before the other series are read.
                if flood.is_empty() {
                    return out.write_all((head + &body).as_bytes());
                }
                [&head, flood, &body].iter().try_for_each(|part| out.write_all(part.as_bytes()))
            });
        }
        for partition in &mut self.partitions {
            if is_readable(partition, &self.brokers) {
                self.raw_increase += match partition.baseline.replace(partition.messages) {
                    Some(baseline) => partition.messages.checked_sub(baseline).unwrap_or(partition.messages),
                    None => 0,
                };
            }
        }
    }

    /// After a crash the exporter has no baselines.
    pub fn forget_baselines(&mut self) {
        self.raw_increase = 0;
        self.partitions.iter_mut().for_each(|partition| partition.baseline = None);
    }

    fn body(&self, broker: usize) -> String {
        let mut body = "broker_info 1\n# TYPE messages_total counter\n# TYPE latency histogram\n".to_owned();
        for session in 0..self.brokers[broker].sessions {
            writeln!(body, "session_open{{id=\"{}-{session}\"}} 1", self.time).unwrap();
        }
        for partition in self.readable().filter(|partition| partition.broker == broker) {
            let topic = format!("topic=\"{}\"", partition.name());
            let messages = partition.messages;
            // Of each message's four requests, one is fast.
            for (name, bound, value) in [
                ("messages_total", "", messages),
                ("backlog", "", partition.backlog),
                ("ledger_size", "", self.ledger_size(partition)),
                ("latency_bucket", ",le=\"1\"", messages),
                ("latency_bucket", ",le=\"+Inf\"", 4 * messages),
                ("latency_count", "", 4 * messages),
                ("latency_sum", "", 9 * messages),
            ] {
                writeln!(body, "{name}{{{topic}{bound}}} {value}").unwrap();
            }
        }
        body
    }
}

fn is_readable(partition: &Partition, brokers: &[Broker]) -> bool {
    !partition.is_hidden && !brokers[partition.broker].is_failing
}
