//! Two replicas under the chart's RBAC, five brokers whose partitions move, and an exporter that never stops.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use promprune::exposition::{Line, parse_line};
use promprune::simulate::{Cluster, Config, Server, SharedCluster};
use reqwest::Method;
use serde_json::json;
use tempfile::TempDir;

use super::network::{Link, Service};
use crate::harness::{Kubernetes, eventually, now};
use crate::support::exporter::{Exporter, Folder};
use crate::support::http::{self, Page};
use crate::support::s3;

pub const NAMESPACE: &str = "pulsar";
pub const BROKERS: usize = 5;
/// Merges counters over partitions and brokers, and one gauge.
const RULES: &str = "
rules:
  - {aggregate: [pulsar_in_messages_total, pulsar_out_bytes_total], by: [topic], relabel_configs: [
      {source_labels: [topic], regex: '(.*)-partition-[0-9]+', target_label: topic}]}
  - {aggregate: pulsar_msg_backlog, by: []}
  - drop: '*'
";
pub const COUNTERS: &str = r#"{__name__=~"pulsar_.*_total"}"#;
pub const GAUGE: &str = "pulsar_msg_backlog";

/// Merged counters by their name and topic.
pub type Totals = BTreeMap<(String, String), f64>;

pub struct Replica {
    pub exporter: Exporter,
    /// Its way to the API server.
    pub link: Link,
    pub state_dir: TempDir,
}

#[derive(Clone, Copy)]
pub enum History {
    Off,
    OnDisks,
    InBucket(SocketAddr),
}

pub struct Rig {
    pub service: Service,
    /// The oldest first.
    pub replicas: Vec<Replica>,
    /// The totals of the exporter that never stops, each with the time from which they were true.
    pub truth: Vec<(f64, Totals)>,
    pub brokers: Vec<SocketAddr>,
    history: History,
    reference: Exporter,
    cluster: SharedCluster,
    _servers: Vec<Server>,
    token: String,
    pub kubernetes: Kubernetes,
}

impl Rig {
    pub fn start(history: History) -> Rig {
        let kubernetes = Kubernetes::start();
        let token = kubernetes.install_chart_rbac(NAMESPACE, &json!({}));
        if !matches!(history, History::Off) {
            release_the_lease(&kubernetes);
        }
        let config = Config { topics: 40, brokers: BROKERS, namespaces: 2, ..Config::default() };
        let cluster = SharedCluster::new(Cluster::new(config));
        let servers = Server::start_all(&cluster).unwrap();
        let brokers = Vec::from_iter(servers.iter().map(Server::address));
        for (number, address) in brokers.iter().enumerate() {
            let container =
                json!({"name": "broker", "image": "pulsar", "ports": [{"containerPort": address.port()}]});
            let metadata = json!({"name": format!("broker-{number}")});
            let status = json!({"podIP": address.ip()});
            let pod = json!({"metadata": metadata, "spec": {"containers": [container]}, "status": status});
            kubernetes.run_pod(NAMESPACE, &pod);
        }
        let job = json!({"name": "broker", "rules": ["rules.yaml"], "targets": brokers});
        let reference = Folder::new().with("rules.yaml", RULES).serve(&json!({"jobs": [job]}).to_string());
        let service = Service::start();
        let replicas = Vec::new();
        let truth = Vec::new();
        let mut rig = Rig {
            service,
            replicas,
            truth,
            brokers,
            history,
            reference,
            cluster,
            _servers: servers,
            token,
            kubernetes,
        };
        rig.add_replica();
        rig.add_replica();
        rig
    }

    /// Starts a replica, and puts it behind the Service once it is ready.
    pub fn add_replica(&mut self) {
        self.add_replica_in(tempfile::tempdir().unwrap());
    }

    pub fn add_replica_in(&mut self, state_dir: TempDir) {
        let link = Link::to(self.kubernetes.address);
        let discovery =
            json!({"role": "pod", "namespaces": {"own_namespace": true}, "kubeconfig_file": "kube"});
        let mut config = json!({
            "replicas": {"lease": "promprune", "kubeconfig_file": "kube"},
            "jobs": [{"name": "broker", "rules": ["rules.yaml"], "kubernetes_sd_configs": [discovery]}],
        });
        let mut history = json!({"min_interval": "0s"});
        if let History::InBucket(_) = self.history {
            history["object_store"] = s3::URL.into();
        }
        if !matches!(self.history, History::Off) {
            config["state_dir"] = json!(state_dir.path());
            config["jobs"][0]["history"] = history;
        }
        let kubeconfig = self.kubernetes.kubeconfig(link.address, &self.token, NAMESPACE);
        let folder = Folder::new().with("rules.yaml", RULES).with("kube", kubeconfig);
        let exporter = match self.history {
            History::InBucket(endpoint) => folder.serve_with_s3(&config.to_string(), endpoint),
            _ => folder.serve(&config.to_string()),
        };
        eventually("a ready replica", || (exporter.get("/-/ready").status == 200).then_some(()));
        self.service.add(exporter.address());
        self.replicas.push(Replica { exporter, link, state_dir });
    }

    /// The position in `replicas` of one that can prove that it holds the lease.
    pub fn holder(&self) -> Option<usize> {
        self.replicas.iter().position(|replica| replica.exporter.own("promprune_replica_holder") == Some(1.0))
    }

    /// Lets the brokers count on and move some partitions. Time stands still for them between two steps.
    pub fn step(&mut self) {
        let time = now();
        self.cluster.update(|cluster| {
            cluster.advance(Duration::from_secs(1));
            cluster.move_partitions(0.05);
        });
        self.truth.push((time, totals(&self.reference.get("/metrics").has(200, GAUGE))));
    }

    /// Takes steps until `done` holds.
    #[track_caller]
    pub fn step_until(&mut self, what: &str, mut done: impl FnMut(&Rig) -> bool) {
        eventually(what, || {
            self.step();
            done(self).then_some(())
        });
    }

    pub fn scrape_service(&self) -> Page {
        Page::of(http::request(&format!("http://{}/metrics", self.service.front.address)))
    }

    /// The true value of a counter at this time.
    pub fn true_total(&self, counter: &(String, String), time: f64) -> f64 {
        let steps = self.truth.partition_point(|(since, _)| *since <= time);
        self.truth[steps.saturating_sub(1)].1[counter]
    }
}

/// So that the first replica need not wait for a new Lease to expire.
fn release_the_lease(kubernetes: &Kubernetes) {
    let record = json!({"renewals": 0, "released": true, "members": []}).to_string();
    let lease = json!({"metadata": {"name": "promprune", "annotations": {"promprune/replicas": record}}});
    kubernetes.call(
        Method::POST,
        &format!("/apis/coordination.k8s.io/v1/namespaces/{NAMESPACE}/leases"),
        &lease,
    );
}

pub fn totals(page: &Page) -> Totals {
    let mut totals = Totals::new();
    for line in page.text.lines() {
        if let Line::Sample(sample) = parse_line(line.as_bytes()).unwrap()
            && sample.name.ends_with("_total")
        {
            totals.insert((sample.name.to_string(), sample.labels.get("topic").to_owned()), sample.value);
        }
    }
    totals
}
