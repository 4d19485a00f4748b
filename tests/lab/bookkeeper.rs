//! The `bookkeeper` pack against a real bookie. It has a JVM of its own, because the one inside a
//! Pulsar standalone cannot serve its metrics beside the broker's.

use std::fs;
use std::net::TcpStream;

use crate::compare::Check;
use crate::java::{class_path, java};
use crate::process::{Process, free_port, get, run_folder, wait_for};
use crate::rig::{Moment, Rig};

/// The version in the newest Pulsar that the lab runs.
const VERSION: &str = "4.17.3";

#[test]
fn bookie() {
    let folder = run_folder("bookkeeper");
    let jars = class_path(
        "bookkeeper",
        &[
            &format!("org.apache.bookkeeper:bookkeeper-server:{VERSION}"),
            &format!("org.apache.bookkeeper.stats:prometheus-metrics-provider:{VERSION}"),
            // ZooKeeper's server needs these two, and leaves it to its user to bring them.
            "io.dropwizard.metrics:metrics-core:4.1.12.1",
            "org.xerial.snappy:snappy-java:1.1.10.5",
            "org.slf4j:slf4j-simple:2.0.12",
        ],
        &[&format!("org.apache.bookkeeper:bookkeeper:{VERSION}")],
    );
    let start = |name: &str, arguments: &[&str]| {
        let mut command = java(400, &jars);
        for package in ["java.io", "java.nio", "java.util.zip"] {
            command.arg(format!("--add-opens=java.base/{package}=ALL-UNNAMED"));
        }
        Process::start(command.args(arguments).current_dir(&folder), folder.join(format!("{name}.log")))
    };
    let shell = |arguments: &[&str]| {
        let shell = ["org.apache.bookkeeper.bookie.BookieShell", "-conf", "bookie.conf"];
        start(arguments[0], &[&shell, arguments].concat()).finish();
    };

    let [zookeeper_port, bookie_port, metrics_port] = [(); 3].map(|()| free_port());
    let config = format!(
        "clientPortAddress=127.0.0.1\nclientPort={zookeeper_port}\ndataDir=zookeeper\nadmin.enableServer=false\n"
    );
    fs::write(folder.join("zoo.cfg"), config).unwrap();
    let mut zookeeper = start("zookeeper", &["org.apache.zookeeper.server.ZooKeeperServerMain", "./zoo.cfg"]);
    zookeeper.wait_for("ZooKeeper", || TcpStream::connect(("127.0.0.1", zookeeper_port)).ok());

    let config = format!(
        "{}metadataServiceUri=zk+hierarchical://127.0.0.1:{zookeeper_port}/ledgers\n\
         bookiePort={bookie_port}\nprometheusStatsHttpPort={metrics_port}\n",
        include_str!("bookie.conf"),
    );
    fs::write(folder.join("bookie.conf"), config).unwrap();
    shell(&["initnewcluster"]);
    let mut bookie = start("bookie", &["org.apache.bookkeeper.server.Main", "--conf", "bookie.conf"]);
    let url = format!("http://127.0.0.1:{metrics_port}/metrics");
    bookie.wait_for("the bookie", || get(&url).ok().filter(|body| body.contains("auditor_")));

    // Writes a ledger, reads it back and deletes it.
    let traffic = || shell(&["bookiesanity", "-entries", "100", "-timeout", "60"]);
    let mut rig = Rig::start(&folder, &[&url], &["bookkeeper"]);
    traffic();
    let before = rig.scrape();
    // Quantiles are those of the last whole period, and a thread's counters appear with its first
    // request, so traffic goes on until both show it.
    let busy = r#"max(bookkeeper:bookkeeper_server_ADD_ENTRY) > 0
        and max(bookkeeper:bookkeeper_server_ADD_ENTRY_count) > 0"#;
    let mut moments = (before, before);
    wait_for("latencies", || {
        traffic();
        moments = (moments.1, rig.scrape());
        rig.query(busy, moments.1).pop()
    });
    let (before, after) = moments;
    rig.compare("bookkeeper", before, after, &checks(&rig, after));

    for alerted in ["bookkeeper_server_ADD_ENTRY_REQUEST", "bookkeeper_server_READ_ENTRY_REQUEST"] {
        let count = |prefix| rig.value(&format!("count({prefix}{alerted})"), after);
        assert_eq!(count("bookkeeper:"), count(""));
    }
    assert_eq!(rig.value("bookkeeper:bookie_SERVER_STATUS", after), 1.0);
    assert_eq!(rig.query(r#"{job="lab-bookkeeper", thread=~".*[0-9]"}"#, after), []);
}

/// One for each family that the bookie prints by thread and the pack serves.
fn checks(rig: &Rig, at: Moment) -> Vec<Check> {
    let by_pool = |series: &str| {
        let numbered = format!(r#"label_join({series}, "member", "", "thread")"#);
        format!(
            r#"sum by (thread) (label_replace({numbered}, "thread", "$1", "thread", "(.+)-[0-9]+-[0-9]+"))"#
        )
    };
    let with_quantiles = rig.raw_names(r#"quantile!="""#, at);
    let check = |name: String| {
        if with_quantiles.contains(&name) {
            let kept = ["bookkeeper_server_ADD_ENTRY", "bookkeeper_server_READ_ENTRY", "bookie_read_entry"];
            let quantiles = format!(r#"{name}{{success="true", quantile=~"0.5|0.99|0.999|1.0"}}"#);
            let slowest = format!("max without (thread, threadPool) ({quantiles})");
            kept.contains(&&*name).then(|| Check::gauge(&name, slowest))
        } else if name.ends_with("_executor_queue") {
            Some(Check::gauge(&name, by_pool(&name)))
        } else if name.contains("_executor_") {
            Some(Check::counter(&name, &name, by_pool("$increase")))
        } else {
            Some(Check::counter(&name, &name, "sum without (thread, threadPool) ($increase)"))
        }
    };
    rig.raw_names(r#"thread!="""#, at).into_iter().filter_map(check).collect()
}
