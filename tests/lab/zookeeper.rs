//! ZooKeeper: a leader and a follower, and clients that read and write under many znodes.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::java::{class_path, java};
use crate::meaning::{Meaning, by};
use crate::process::{Process, free_port, get, run_folder};
use crate::rig::Rig;
use crate::sample::wait_for_sample;

/// ZooKeeper leaves the last five to whoever packages it.
const JARS: [&str; 7] = [
    "org.apache.zookeeper:zookeeper:3.9.4",
    "org.apache.zookeeper:zookeeper-prometheus-metrics:3.9.4",
    "org.eclipse.jetty:jetty-servlet:9.4.57.v20241219",
    "io.dropwizard.metrics:metrics-core:4.1.12.1",
    "org.xerial.snappy:snappy-java:1.1.10.7",
    "commons-cli:commons-cli:1.5.0",
    "org.slf4j:slf4j-simple:2.0.13",
];

const ZNODES: usize = 12;

#[test]
fn ensemble() {
    let folder = run_folder("zookeeper");
    let jars = class_path("zookeeper", &JARS, &[]);
    let addresses = [(); 2].map(|()| format!("127.0.0.1:{}", free_port()));
    let members = addresses
        .iter()
        .enumerate()
        .map(|(id, address)| format!("server.{id}=127.0.0.1:{}:{};{address}\n", free_port(), free_port()));
    let members: String = members.collect();
    let servers = [0, 1].map(|id| start(&folder, &jars, id, &members));
    // With equal data, the higher id leads.
    wait_for_sample(&servers[1].0, "synced_followers ", 1.0);

    let each_znode = |commands: &str| {
        let script: String = (0..ZNODES).map(|n| commands.replace('#', &n.to_string())).collect();
        fs::write(folder.join("commands"), script).unwrap();
        // The shell gives the client its commands on standard input.
        let client = java(100, &jars);
        let mut command = Command::new("sh");
        command
            .args(["-c", r#"exec "$@" < commands"#, "sh"])
            .arg(client.get_program())
            .args(client.get_args());
        command.args(["org.apache.zookeeper.ZooKeeperMain", "-waitforconnection", "-server", &addresses[1]]);
        Process::start(command.current_dir(&folder), folder.join("client.log")).finish();
    };
    each_znode("create /app# first\nget /app#\n");
    let mut rig = Rig::start(&folder, &[&servers[0].0, &servers[1].0], &["zookeeper"]);
    let before = rig.scrape();
    each_znode("set /app# second\nget /app#\nget /app#\n");
    // Summaries are updated by a thread of their own.
    wait_for_sample(&servers[1].0, &format!("read_per_namespace_count{{key=\"app{}\"", ZNODES - 1), 3.0);
    let after = rig.scrape();

    let totals = [
        "read_per_namespace_count",
        "read_per_namespace_sum",
        "write_per_namespace_count",
        "write_per_namespace_sum",
    ];
    rig.compare(
        "zookeeper",
        before,
        after,
        &totals.map(|name| Meaning::Counter.check(name, &by("instance"))),
    );
    assert_eq!(rig.value("sum(zookeeper:read_per_namespace_count)", after), 2.0 * ZNODES as f64);
}

/// The URL of the server's metrics, and the server.
fn start(folder: &Path, jars: &str, id: usize, members: &str) -> (String, Process) {
    let data = folder.join(format!("server-{id}"));
    fs::create_dir(&data).unwrap();
    fs::write(data.join("myid"), id.to_string()).unwrap();
    let port = free_port();
    let settings = format!(
        "{members}dataDir={}\ntickTime=2000\ninitLimit=30\nsyncLimit=30\nadmin.enableServer=false\n\
         metricsProvider.className=org.apache.zookeeper.metrics.prometheus.PrometheusMetricsProvider\n\
         metricsProvider.httpHost=127.0.0.1\nmetricsProvider.httpPort={port}\n",
        data.display(),
    );
    fs::write(data.join("zoo.cfg"), settings).unwrap();
    let mut command = java(100, jars);
    command.current_dir(&data).args(["org.apache.zookeeper.server.quorum.QuorumPeerMain", "./zoo.cfg"]);
    let mut server = Process::start(&mut command, data.join("server.log"));
    let url = format!("http://127.0.0.1:{port}/metrics");
    server.wait_for("ZooKeeper's metrics", || get(&url).ok());
    (url, server)
}
