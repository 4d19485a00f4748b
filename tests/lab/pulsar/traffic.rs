//! Topics, subscriptions and clients on a broker, and an exact count of the messages sent.

use std::net::TcpListener;

use fastrand::Rng;
use reqwest::Method;
use serde_json::{Value, json};

use super::broker::{Broker, CLUSTER, STATS_PERIOD};
use super::websocket::WebSocket;

const NAMESPACES: [&str; 3] = ["shop/orders", "shop/search", "shop/stock"];
const PARTITIONS: usize = 4;

/// The first topics have clients. The rest have only a subscription, as most do in a large cluster.
const BUSY_TOPICS: usize = 8;

/// Each producer sends this many messages at a time, however slow the machine.
const ROUNDS: u32 = 24;

pub struct Traffic<'a> {
    broker: &'a Broker,
    topics: Vec<String>,
    producers: Vec<WebSocket>,
    _stuck_consumer: WebSocket,
    _silent_cluster: TcpListener,
}

impl<'a> Traffic<'a> {
    /// Makes `count` topics, of which every `partitioned_every`th has partitions. Besides the
    /// healthy ones there is a subscription that nobody reads, one that is blocked by a consumer
    /// that never acknowledges, and a replication link to a cluster that never answers.
    pub fn start(broker: &'a Broker, count: usize, partitioned_every: usize) -> Traffic<'a> {
        Traffic::with_busy(broker, count, partitioned_every, BUSY_TOPICS)
    }

    /// The first `busy` topics have clients.
    pub fn with_busy(broker: &'a Broker, count: usize, partitioned_every: usize, busy: usize) -> Traffic<'a> {
        let put = |path: &str, body| broker.admin(Method::PUT, path, body);
        let silent_cluster = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = silent_cluster.local_addr().unwrap();
        let urls = json!({
            "serviceUrl": format!("http://{address}"),
            "brokerServiceUrl": format!("pulsar://{address}"),
        });
        put("clusters/far", urls);
        put("tenants/shop", json!({"allowedClusters": [CLUSTER, "far"]}));
        for namespace in NAMESPACES.iter().chain(&["shop/stuck", "shop/mirrored"]) {
            put(&format!("namespaces/{namespace}"), json!({"replication_clusters": [CLUSTER]}));
        }
        broker.admin(Method::POST, "namespaces/shop/stuck/maxUnackedMessagesPerSubscription", json!(3));

        let create = |topic: String, partitioned: bool| {
            if partitioned {
                put(&format!("{topic}/partitions"), json!(PARTITIONS));
            }
            put(&format!("{topic}/subscription/main"), Value::Null);
            topic
        };
        let name = |index| format!("persistent/{}/topic-{index}", NAMESPACES[index % NAMESPACES.len()]);
        let topics: Vec<_> = (0..count).map(|i| create(name(i), i % partitioned_every == 0)).collect();
        let stuck = create("persistent/shop/stuck/jobs".into(), true);
        let mirrored = create("persistent/shop/mirrored/events".into(), true);
        let fleeting = "non-persistent/shop/orders/ticks".to_owned();

        let consumer = |topic: &str| {
            WebSocket::connect(broker.port, &format!("/ws/v2/consumer/{topic}/main?subscriptionType=Shared"))
        };
        let busy = || topics[..busy].iter().chain([&fleeting]);
        for topic in busy().chain(&topics[..2]) {
            let socket = consumer(topic);
            std::thread::spawn(move || acknowledge_all(socket));
        }
        for topic in &topics[..BUSY_TOPICS / 2] {
            put(&format!("{topic}/subscription/unread"), Value::Null);
        }
        let producer = |topic| {
            let path = format!("/ws/v2/producer/{topic}?messageRoutingMode=RoundRobinPartition");
            WebSocket::connect(broker.port, &path)
        };
        let producers = busy().chain([&stuck, &mirrored]).map(producer).collect();
        let _stuck_consumer = consumer(&stuck);
        broker.admin(Method::POST, "namespaces/shop/mirrored/replication", json!([CLUSTER, "far"]));
        Traffic { broker, topics, producers, _stuck_consumer, _silent_cluster: silent_cluster }
    }

    /// Sends for long enough that the broker's latest rates and buckets show it. Gives the number
    /// of messages, all of which the broker has confirmed.
    pub fn send(&mut self) -> f64 {
        let mut sent = 0;
        for _ in 0..ROUNDS {
            for (index, producer) in self.producers.iter_mut().enumerate() {
                // Sizes differ, so that several buckets fill.
                producer.send(&json!({"payload": "AAAA".repeat(1 << index)})).unwrap();
            }
            for producer in &mut self.producers {
                let receipt = producer.receive().unwrap();
                assert_eq!(receipt["result"], "ok", "{receipt}");
                sent += 1;
            }
            std::thread::sleep(2 * STATS_PERIOD / ROUNDS);
        }
        sent.into()
    }

    /// Sends a random number of messages, of random sizes. As in a real cluster, a few topics get most of them.
    pub fn send_unevenly(&mut self, rng: &mut Rng) {
        for (index, producer) in self.producers.iter_mut().enumerate() {
            let count = rng.usize(..=2 + 200 / (index + 1));
            for _ in 0..count {
                let size = rng.usize(8..16 << (index % 6));
                producer.send(&json!({"payload": "AAAA".repeat(size)})).unwrap();
            }
            for _ in 0..count {
                assert_eq!(producer.receive().unwrap()["result"], "ok");
            }
        }
    }

    /// Unloads two busy topics, which their clients load again with the counters at 0, and an
    /// idle one, which vanishes.
    pub fn unload(&self) {
        for topic in self.topics[..2].iter().chain(self.topics.last()) {
            self.broker.admin(Method::PUT, &format!("{topic}/unload"), Value::Null);
        }
    }

    /// Gives a busy topic the property `tier`, which Pulsar 5 can print as a label.
    pub fn label_one_topic(&self) {
        self.broker.admin(Method::PUT, &format!("{}/properties", self.topics[5]), json!({"tier": "gold"}));
    }

    /// Compacts a topic, which makes the broker print the compaction families for it.
    pub fn compact(&self) {
        self.broker.admin(Method::PUT, &format!("{}/compaction", self.topics[3]), Value::Null);
    }
}

/// Ends with an error when the broker stops.
fn acknowledge_all(mut socket: WebSocket) -> std::io::Result<()> {
    loop {
        let message = socket.receive()?;
        socket.send(&json!({"messageId": message["messageId"]}))?;
    }
}
