//! A Kafka cluster in KRaft mode, and Kafka's own tools as its clients. Knows nothing of packs.

use std::fs;
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::java::{class_path, java};
use crate::process::{Process, free_port};

const KAFKA: [&str; 3] = [
    "org.apache.kafka:kafka_2.13:4.4.0",
    "org.apache.kafka:kafka-tools:4.4.0",
    "org.slf4j:slf4j-simple:1.7.36",
];
const AGENT: &str = "io.prometheus.jmx:jmx_prometheus_javaagent:1.0.1";
const CLUSTER_ID: &str = "bGFiLWxhYi1sYWItbGFiLQ";

/// The class paths of Kafka and of the JMX agent, downloaded on first use.
pub fn jars() -> (String, String) {
    (class_path("kafka", &KAFKA, &[]), class_path("jmx-agent", &[AGENT], &[]))
}

/// The JMX exporter inside one JVM.
pub struct Agent {
    pub flag: String,
    pub url: String,
}

impl Agent {
    /// `rules` names a file in `jmx/`.
    pub fn new(rules: &str) -> Agent {
        let address = format!("127.0.0.1:{}", free_port());
        let rules = format!("{}/tests/lab/kafka/jmx/{rules}.yaml", env!("CARGO_MANIFEST_DIR"));
        Agent {
            flag: format!("-javaagent:{}={address}:{rules}", jars().1),
            url: format!("http://{address}/metrics"),
        }
    }
}

pub struct Cluster {
    pub address: String,
    folder: PathBuf,
    brokers: Vec<Process>,
}

impl Cluster {
    /// One broker for each entry. The first is also the controller.
    pub fn start(folder: &Path, agents: &[Option<&Agent>]) -> Cluster {
        let controller = format!("127.0.0.1:{}", free_port());
        let addresses: Vec<_> = agents.iter().map(|_| format!("127.0.0.1:{}", free_port())).collect();
        let copies = agents.len().min(3);
        let mut brokers = Vec::new();
        for (id, (agent, address)) in agents.iter().zip(&addresses).enumerate() {
            let (role, listener) = if id == 0 {
                (",controller", format!(",CONTROLLER://{controller}"))
            } else {
                ("", String::new())
            };
            let settings = [
                format!("node.id={id}"),
                format!("process.roles=broker{role}"),
                format!("listeners=PLAINTEXT://{address}{listener}"),
                format!("controller.quorum.voters=0@{controller}"),
                "controller.listener.names=CONTROLLER".into(),
                format!("log.dirs=broker-{id}"),
                // Indexes are allocated in advance, at 10 MB for each partition by default.
                "log.index.size.max.bytes=65536".into(),
                "offsets.topic.num.partitions=10".into(),
                format!("offsets.topic.replication.factor={copies}"),
                format!("default.replication.factor={copies}"),
                format!("min.insync.replicas={}", copies.min(2)),
                "broker.session.timeout.ms=18000".into(),
            ];
            let file = format!("broker-{id}.properties");
            fs::write(folder.join(&file), settings.join("\n")).unwrap();
            let log = folder.join(format!("broker-{id}.log"));
            let mut format = jvm(folder, None, "kafka.tools.StorageTool");
            Process::start(format.args(["format", "-t", CLUSTER_ID, "-c", &file]), log.clone()).finish();
            brokers.push(Process::start(jvm(folder, *agent, "kafka.Kafka").arg(file), log));
        }
        for (broker, address) in brokers.iter_mut().zip(&addresses) {
            broker.wait_for("a broker to listen", || TcpStream::connect(address).ok());
        }
        Cluster { address: addresses[0].clone(), folder: folder.to_owned(), brokers }
    }

    pub fn create_topic(&self, topic: &str, partitions: u32) {
        self.tool("TopicCommand", None, &format!("--create --topic {topic} --partitions {partitions}"))
            .finish();
    }

    /// Sends 40 small records a second to `orders`, in batches that reach every partition.
    pub fn produce(&self, agent: Option<&Agent>) -> Process {
        let arguments = "--topic orders --num-records 1000000 --record-size 100 --throughput 40 \
                         --command-property batch.size=500 linger.ms=200";
        self.tool("ProducerPerformance", agent, arguments)
    }

    /// Reads `orders` under a quota too low to keep up with [`Cluster::produce`].
    pub fn consume_slowly(&self, agent: &Agent) -> Process {
        let quota = "--alter --entity-type clients --entity-default \
                     --add-config consumer_byte_rate=400,producer_byte_rate=1000000";
        self.tool("ConfigCommand", None, quota).finish();
        let arguments = "--topic orders --group slow --from-beginning \
                         --command-property client.id=consumer-slow-1 \
                         --command-property max.partition.fetch.bytes=500";
        self.tool("consumer.ConsoleConsumer", Some(agent), arguments)
    }

    /// A consumer in a group of its own. The quota of [`Self::consume_slowly`] holds it back too.
    pub fn mirror(&self, agent: &Agent) -> Process {
        let arguments = "--topic orders --group mirror --from-beginning \
                         --command-property max.partition.fetch.bytes=500";
        let mut command = jvm(&self.folder, Some(agent), "org.apache.kafka.tools.consumer.ConsoleConsumer");
        command.args(["--bootstrap-server", &self.address]).args(arguments.split_whitespace());
        Process::start(&mut command, self.folder.join("mirror.log"))
    }

    pub fn kill_last_broker(&mut self) {
        self.brokers.pop();
    }

    fn tool(&self, class: &str, agent: Option<&Agent>, arguments: &str) -> Process {
        let mut command = jvm(&self.folder, agent, &format!("org.apache.kafka.tools.{class}"));
        command.args(["--bootstrap-server", &self.address]).args(arguments.split_whitespace());
        Process::start(&mut command, self.folder.join(format!("{class}.log")))
    }
}

fn jvm(folder: &Path, agent: Option<&Agent>, class: &str) -> Command {
    let mut command = java(400, &jars().0);
    command.arg("-Dorg.slf4j.simpleLogger.defaultLogLevel=warn");
    command.current_dir(folder).args(agent.map(|agent| &agent.flag)).arg(class);
    command
}
