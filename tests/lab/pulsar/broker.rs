//! A Pulsar standalone, with its bookie, and its admin API.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use reqwest::Method;
use serde_json::Value;

use crate::java::{class_path, installed_java, java_from};
use crate::process::{Process, free_port, get, http};

pub const CLUSTER: &str = "lab";

/// How often the broker works out its rates, buckets and backlog ages. The default is a minute.
pub const STATS_PERIOD: Duration = Duration::from_secs(3);

const OPENED_PACKAGES: [&str; 8] = [
    "java.base/java.io",
    "java.base/java.nio",
    "java.base/java.util.zip",
    "java.base/jdk.internal.misc",
    "java.base/jdk.internal.platform",
    "java.base/sun.net",
    "java.management/sun.management",
    "jdk.management/com.sun.management.internal",
];

/// Opens the second endpoint, which Pulsar 3.0 does not have. It would listen on every interface, and the
/// attributes that are left out would put the machine's id and paths in each line of a fixture.
const OPENTELEMETRY: [(&str, &str); 6] = [
    ("OTEL_SDK_DISABLED", "false"),
    ("OTEL_METRICS_EXPORTER", "prometheus"),
    ("OTEL_TRACES_EXPORTER", "none"),
    ("OTEL_LOGS_EXPORTER", "none"),
    ("OTEL_EXPORTER_PROMETHEUS_HOST", "127.0.0.1"),
    (
        "OTEL_RESOURCE_DISABLED_KEYS",
        "host.id,os.description,os.version,process.command_line,process.command_args,process.executable.path,process.runtime.description",
    ),
];

pub struct Broker {
    pub port: u16,
    binary_port: u16,
    opentelemetry_port: u16,
    java: PathBuf,
    jars: String,
    client: reqwest::blocking::Client,
    _process: Process,
}

impl Broker {
    /// `settings` are further lines of `standalone.conf`, which the bookie reads too.
    pub fn start(folder: &Path, version: &str, settings: &str) -> Broker {
        let port = free_port();
        let binary_port = free_port();
        let opentelemetry_port = free_port();
        let config = format!(
            "{fixed}clusterName={CLUSTER}\nwebServicePort={port}\nbrokerServicePort={binary_port}\n\
             statsUpdateFrequencyInSecs={period}\nmanagedLedgerStatsPeriodSeconds={period}\n\
             backlogQuotaCheckIntervalInSeconds={period}\n{settings}\n",
            fixed = include_str!("standalone.conf"),
            period = STATS_PERIOD.as_secs(),
        );
        fs::write(folder.join("standalone.conf"), config).unwrap();

        // Pulsar 5 needs Java 21, and its POM no longer settles the versions of its libraries.
        let own_pom = format!("org.apache.pulsar:pulsar:{version}");
        let (release, versions_from) = if version.starts_with("5.") {
            (21, &["io.netty:netty-bom:4.2.22.Final", "com.fasterxml.jackson:jackson-bom:2.21.9"][..])
        } else {
            (17, &[own_pom.as_str()][..])
        };
        let broker = format!("org.apache.pulsar:pulsar-broker:{version}");
        let jars = class_path(&format!("pulsar-{version}"), &[&broker], versions_from);
        let java = installed_java(release);
        let mut command = java_from(&java, 900, &jars);
        command.envs(OPENTELEMETRY).env("OTEL_EXPORTER_PROMETHEUS_PORT", opentelemetry_port.to_string());
        command.args(OPENED_PACKAGES.map(|package| format!("--add-opens={package}=ALL-UNNAMED")));
        command.args(["-XX:MaxDirectMemorySize=500m", "org.apache.pulsar.PulsarStandaloneStarter"]);
        command.args(["--config", "standalone.conf", "--no-functions-worker", "--no-stream-storage"]);
        command.args(["--metadata-dir", "metadata", "--bookkeeper-dir", "bookie"]);
        let mut process = Process::start(command.current_dir(folder), folder.join("pulsar.log"));
        let last_made = format!("http://127.0.0.1:{port}/admin/v2/namespaces/pulsar/system");
        process.wait_for("Pulsar", || get(&last_made).ok());
        Broker { port, binary_port, opentelemetry_port, java, jars, client: http(), _process: process }
    }

    pub fn metrics_url(&self) -> String {
        format!("http://127.0.0.1:{}/metrics", self.port)
    }

    pub fn opentelemetry_url(&self) -> String {
        format!("http://127.0.0.1:{}/metrics", self.opentelemetry_port)
    }

    /// Runs `Clients.java` on these topics, with the broker's own client libraries.
    pub fn start_java_clients(&self, folder: &Path, topics: [&str; 3]) -> Process {
        let mut command = java_from(&self.java, 300, &self.jars);
        command.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/lab/pulsar/Clients.java"));
        command.arg(format!("pulsar://127.0.0.1:{}", self.binary_port)).args(topics);
        Process::start(&mut command, folder.join("clients.log"))
    }

    /// Calls the admin API, which must succeed. A `Null` body is not sent.
    pub fn admin(&self, method: Method, path: &str, body: Value) {
        let request = self.client.request(method, format!("http://127.0.0.1:{}/admin/v2/{path}", self.port));
        let response = if body.is_null() { request } else { request.json(&body) }.send().unwrap();
        let status = response.status();
        assert!(status.is_success(), "{path}: {status}: {}", response.text().unwrap());
    }
}
