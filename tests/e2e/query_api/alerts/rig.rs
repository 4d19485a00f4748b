//! Two vmalerts with one rule file. One asks a store that scrapes the brokers. The other asks two replicas of
//! promprune, which a second store scrapes. All of it runs in real time.

use std::net::SocketAddr;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::brokers::Brokers;
use super::service::Service;
use crate::harness::{Prometheus, Vmalert, eventually};
use crate::query_api::store::{Kind, OWN_JOB, STATIC_LABEL, STORED_JOB, Store};
use crate::support::api_server::ApiServer;
use crate::support::clock::Clock;
use crate::support::exporter::{Exporter, Folder};

const RULES: &str = include_str!("rules.yml");

pub struct Replica {
    pub exporter: Exporter,
    /// Only for the faults of its disk.
    pub clock: Clock,
}

pub struct Rig {
    pub raw_vmalert: Vmalert,
    pub vmalert: Vmalert,
    /// The holder first.
    pub replicas: Vec<Replica>,
    pub brokers: Brokers,
    kind: Kind,
    store: Option<Store>,
    _raw_store: Store,
    replicas_service: Service,
    store_service: Service,
    store_data: TempDir,
    _raw_store_data: TempDir,
    _api_server: ApiServer,
}

impl Rig {
    pub fn start(kind: Kind) -> Rig {
        let brokers = Brokers::start();
        let addresses = brokers.targets.each_ref().map(|target| target.address);
        let raw_store_data = tempfile::tempdir().unwrap();
        let raw_store = Store::scraping(kind, &store_config(&addresses), raw_store_data.path());

        let api_server = ApiServer::start();
        let store_service = Service::start();
        let config = json!({
            "state_dir": "state",
            "prometheus": {"url": store_service.url()},
            "replicas": {"lease": "l", "kubeconfig_file": "kube"},
            "jobs": [{"name": OWN_JOB, "targets": addresses, "rules": ["pulsar-top"], "history": {}}],
        });
        let holder = start_replica(&config, &api_server);
        eventually("a holder", || {
            (holder.exporter.own("promprune_replica_holder") == Some(1.0)).then_some(())
        });
        let replicas = vec![holder, start_replica(&config, &api_server)];
        let replicas_service = Service::start();
        replicas_service.set_endpoints(replicas.iter().map(|replica| replica.exporter.address()));

        let mut rig = Rig {
            raw_vmalert: Vmalert::start(RULES, raw_store.url()),
            vmalert: Vmalert::start(RULES, &replicas_service.url()),
            replicas,
            brokers,
            kind,
            store: None,
            _raw_store: raw_store,
            replicas_service,
            store_service,
            store_data: tempfile::tempdir().unwrap(),
            _raw_store_data: raw_store_data,
            _api_server: api_server,
        };
        rig.start_store();
        rig
    }

    /// It goes on with the data of the last one.
    pub fn start_store(&mut self) {
        let config = store_config(&[self.replicas_service.address]);
        let store = Store::scraping(self.kind, &config, self.store_data.path());
        self.store_service.set_endpoints([store.address()]);
        self.store = Some(store);
    }

    pub fn kill_store(&mut self) {
        self.store_service.set_endpoints([]);
        self.store = None;
    }

    pub fn kill_holder(&mut self) {
        self.replicas_service.set_endpoints([self.replicas[1].exporter.address()]);
        self.replicas.remove(0);
    }
}

fn store_config(targets: &[SocketAddr]) -> Value {
    let interval = format!("{}s", Prometheus::INTERVAL);
    let group = json!({"targets": targets, "labels": Value::from_iter([STATIC_LABEL])});
    json!({
        "global": {"scrape_interval": interval, "scrape_timeout": interval},
        "scrape_configs": [{"job_name": STORED_JOB, "honor_labels": true, "static_configs": [group]}],
    })
}

fn start_replica(config: &Value, api_server: &ApiServer) -> Replica {
    let clock = Clock::new();
    let folder = Folder::new().with("kube", api_server.kubeconfig()).with("config.yaml", config.to_string());
    let exporter = folder.serve_with(|command| {
        clock.attach(command).args(["--config", "config.yaml", "--listen", "127.0.0.1:0"])
    });
    eventually("a ready replica", || (exporter.get("/-/ready").status == 200).then_some(()));
    Replica { exporter, clock }
}
