//! What replicas cost beside a lone process, and what it costs to discover a large cluster.
//! The API server is the test suite's stand-in.

#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../../tests/support/api_server.rs"]
mod api_server;

use std::net::SocketAddr;
use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use reqwest::blocking::Client;
use serde_json::{Value, json};
use tempfile::TempDir;

use self::api_server::ApiServer;
use crate::Bench;
use crate::exporter::{client, median, own};
use crate::report::{Table, count, megabytes, seconds};
use crate::upstream::{Input, Upstream};
use crate::usage::{Process, free_address};

const SCRAPES: usize = 20;
const HAND_OVERS: usize = 3;
const PODS: usize = 5_000;
/// Each is sent by itself, as in a slow rollout, so that none is batched with another.
const POD_CHANGES: usize = 15;

struct Server {
    process: Process,
    address: SocketAddr,
    client: Client,
    _folder: TempDir,
}

impl Server {
    fn start(api: &ApiServer, mut config: Value) -> Result<Server> {
        let folder = TempDir::new()?;
        let address = free_address()?;
        config["listen"] = json!(address);
        std::fs::write(folder.path().join("kube"), api.kubeconfig())?;
        std::fs::write(folder.path().join("config.yaml"), config.to_string())?;
        let mut command = Command::new(own());
        let process =
            Process::serve(command.args(["serve", "--config=config.yaml"]).current_dir(&folder), address)?;
        let server = Server { process, address, client: client().build()?, _folder: folder };
        server.wait_for("/-/ready", "ready\n")?;
        Ok(server)
    }

    fn wait_for(&self, path: &str, text: &str) -> Result<()> {
        let start = Instant::now();
        while !self.client.get(format!("http://{}{path}", self.address)).send()?.text()?.contains(text) {
            ensure!(start.elapsed() < Duration::from_secs(60), "{path} never had {text:?}");
            sleep(Duration::from_millis(20));
        }
        Ok(())
    }

    /// Returns the seconds that it took.
    fn scrape(&self) -> Result<f64> {
        let start = Instant::now();
        let request = self.client.get(format!("http://{}/metrics", self.address));
        request.header("Accept-Encoding", "gzip").send()?.error_for_status()?.bytes()?;
        Ok(start.elapsed().as_secs_f64())
    }

    fn cpu(&self) -> Result<f64> {
        Ok(self.process.cpu()?.total())
    }
}

pub fn run(_: &Bench, input: &Input) -> Result<()> {
    replicas(input)?;
    discovery()
}

fn replicas(input: &Input) -> Result<()> {
    const IS_HOLDER: &str = "\npromprune_replica_holder 1\n";
    let api = ApiServer::start();
    let upstreams = [Upstream::start(input, usize::MAX)?, Upstream::start(input, usize::MAX)?];
    let jobs =
        |upstream: &Upstream| json!([{"name": "bench", "targets": upstream.addresses, "rules": ["pulsar"]}]);
    let replica = || {
        Server::start(
            &api,
            json!({"jobs": jobs(&upstreams[1]), "replicas": {"lease": "l", "kubeconfig_file": "kube"}}),
        )
    };
    let lone = Server::start(&api, json!({"jobs": jobs(&upstreams[0])}))?;
    let mut holder = replica()?;
    holder.wait_for("/-/metrics", IS_HOLDER)?;
    let mut standby = replica()?;
    lone.scrape()?;
    holder.scrape()?;

    // The two take turns, so that a busy machine slows both alike. The holder is asked through the standby.
    let servers = [("A lone process", &lone), ("The holder", &holder), ("A standby", &standby)];
    let before = servers.iter().map(|(_, server)| server.cpu()).collect::<Result<Vec<_>>>()?;
    let mut alone = Vec::new();
    let mut forwarded = Vec::new();
    for _ in 0..SCRAPES {
        alone.push(lone.scrape()?);
        forwarded.push(standby.scrape()?);
    }
    holder.wait_for("/-/metrics", &format!("answers_total{{source=\"own\"}} {}\n", SCRAPES + 1))?;
    let mut table = Table::new("Replicas, with the pulsar pack", &["Process", "CPU a scrape", "Peak memory"]);
    for ((name, server), before) in servers.into_iter().zip(before) {
        let cpu = seconds((server.cpu()? - before) / SCRAPES as f64);
        table.row(vec![name.into(), cpu, megabytes(server.process.peak_mib()?)]);
    }
    let alone = seconds(median(&mut alone));
    let forwarded = seconds(median(&mut forwarded));
    println!("\n- A scrape takes {alone} from a lone process, and {forwarded} through a standby.");

    // No scrape is waiting, so the standby finds the lease released only at its next poll.
    let mut hand_overs = Vec::new();
    let mut first_scrapes = Vec::new();
    for _ in 0..HAND_OVERS {
        let start = Instant::now();
        holder.process.terminate()?;
        standby.wait_for("/-/metrics", IS_HOLDER)?;
        hand_overs.push(seconds(start.elapsed().as_secs_f64()));
        standby.wait_for("/-/metrics", "promprune_checkpoints_total{outcome=\"restored\"} 1")?;
        first_scrapes.push(standby.scrape()?);
        holder = std::mem::replace(&mut standby, replica()?);
    }
    let first_scrape = seconds(median(&mut first_scrapes));
    println!("- From SIGTERM until the successor holds the totals: {}.", hand_overs.join(", "));
    println!("- The successor's first scrape takes {first_scrape}.");
    Ok(())
}

/// About 9 kB, as a pod of a Helm chart is, with 10 labels, 4 annotations and 2 ports.
fn pod(number: usize, revision: usize) -> Value {
    let mut pod = api_server::pod(&format!("app-{number}"), 8080);
    let entries = |prefix: &str, count, value: String| {
        Value::from_iter((0..count).map(|index| (format!("{prefix}{index}"), value.clone())))
    };
    let variables =
        (0..40).map(|index| json!({"name": format!("VARIABLE_{index}"), "value": "x".repeat(40)}));
    pod["metadata"]["labels"] = entries("app.kubernetes.io/label-", 10, format!("revision-{revision}"));
    pod["metadata"]["annotations"] = entries("checksum/config-", 4, format!("{number:064}"));
    pod["metadata"]["managedFields"] =
        json!([{"fieldsV1": entries("f:some-long-field-name-", 160, String::new())}]);
    pod["spec"]["containers"][0]["env"] = variables.collect();
    pod["spec"]["containers"][0]["ports"] =
        json!([{"name": "http", "containerPort": 8080}, {"containerPort": 6650}]);
    pod["status"]["podIP"] = json!(format!("127.1.{}.{}", number / 250, number % 250 + 1));
    pod
}

/// Nobody scrapes these jobs, so the pods are only listed.
fn discovery() -> Result<()> {
    let title = format!("Discovery of {} pods", count(PODS as f64));
    let mut table = Table::new(&title, &["Pods kept", "CPU to start", "CPU a pod's change", "Peak memory"]);
    for (kept, names) in [(50, "app-[1-4]?[0-9]"), (PODS, ".*")] {
        let api = ApiServer::start();
        api.set_pods((0..PODS).map(|number| pod(number, 0)).collect());
        let relabel_configs = json!([
            {"source_labels": ["__meta_kubernetes_pod_name", "__meta_kubernetes_pod_container_port_name"],
             "regex": format!("{names};http"), "action": "keep"},
            {"action": "labelmap", "regex": "__meta_kubernetes_pod_label_(.+)"},
            {"source_labels": ["__meta_kubernetes_pod_name"], "target_label": "pod"},
        ]);
        let discovery = json!([{"role": "pod", "kubeconfig_file": "kube"}]);
        let job =
            json!({"name": "pods", "kubernetes_sd_configs": discovery, "relabel_configs": relabel_configs});
        let server = Server::start(&api, json!({"jobs": [job]}))?;
        sleep(Duration::from_secs(1));
        let started = server.cpu()?;
        for number in 0..POD_CHANGES {
            api.send_event("MODIFIED", &pod(number, 1));
            sleep(Duration::from_millis(550));
        }
        let change = (server.cpu()? - started) / POD_CHANGES as f64;
        let peak = server.process.peak_mib()?;
        server.wait_for("/targets", &format!("Active: {kept}<"))?;
        server.wait_for("/targets?search=revision-1", &format!("Active: {POD_CHANGES}<"))?;
        table.row(vec![count(kept as f64), seconds(started), seconds(change), megabytes(peak)]);
    }
    Ok(())
}
