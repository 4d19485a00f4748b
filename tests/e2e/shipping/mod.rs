//! What `examples/` ships, checked by the programs that it is written for.

mod chart;

use std::fs;
use std::process::Command;

use promprune::simulate::{Cluster, Config, Server, SharedCluster};
use regex::Regex;
use serde_json::{Value, json};

use crate::harness::{Prometheus, Release, output, scrape_config, succeed, tool};
use crate::support::api_server::ApiServer;
use crate::support::exporter::{Folder, job};
use crate::support::s3::{self, S3};

const PROMPRUNE: &str = env!("CARGO_BIN_EXE_promprune");

fn yaml(path: &str) -> Value {
    serde_saphyr::from_str(&fs::read_to_string(path).unwrap()).unwrap()
}

#[test]
fn promtool_passes_the_alerts_and_the_configs() {
    for release in Release::ALL {
        succeed(release.promtool().args(["test", "rules", "examples/monitoring/alerts.test.yml"]), "");
        let configs = ["examples/prometheus.yml", "examples/compose/prometheus.yml"];
        succeed(release.promtool().args(["check", "config"]).args(configs), "");
    }
    let tests = fs::read_to_string("examples/monitoring/alerts.test.yml").unwrap();
    for rule in yaml("examples/monitoring/alerts.yml")["groups"][0]["rules"].as_array().unwrap() {
        let name = rule["alert"].as_str().unwrap();
        assert!(tests.contains(&format!("- alertname: {name}\n")), "{name} has no test");
    }
}

#[test]
fn the_alerts_and_the_dashboard_ask_for_series_that_exist() {
    let broker =
        Server::start(&SharedCluster::new(Cluster::new(Config { topics: 8, ..Config::default() })), 0)
            .unwrap();
    // Some of the series exist only in a replica, with history in a bucket, or with a store.
    let store = Prometheus::start(Release::Three, "{}");
    let s3 = S3::start();
    let api = ApiServer::start();
    let history = json!({"object_store": s3::URL});
    let job = job(&format!("targets: ['{}'], rules: [pulsar], history: {history}", broker.url()));
    let config = format!("replicas: {{lease: promprune, kubeconfig_file: kube}}\nstate_dir: state\n{job}");
    let config = format!("prometheus: {{url: '{}'}}\n{config}", store.url());
    let exporter = Folder::new().with("kube", api.kubeconfig()).serve_with_s3(&config, s3.address);
    let jobs = json!([
        scrape_config("pulsar", exporter.address(), "/metrics"),
        scrape_config("promprune", exporter.address(), "/-/metrics")
    ]);
    let prometheus = Prometheus::scraping(Release::Three, &jobs);
    let assert_has_labels = |query: &str, template: &str| {
        let series = prometheus.wait_for(query);
        for label in Regex::new(r"\{\{ ?(?:\$labels\.)?(\w+) ?\}\}").unwrap().captures_iter(template) {
            assert!(series[0].labels.contains_key(&label[1]), "{query} has no label {}", &label[1]);
        }
    };

    let selector = Regex::new(r"\b(up|promprune_\w+)\b(\{[^}]*\})?").unwrap();
    for alert in yaml("examples/monitoring/alerts.yml")["groups"][0]["rules"].as_array().unwrap() {
        let selectors: Vec<_> = selector.find_iter(alert["expr"].as_str().unwrap()).collect();
        assert!(!selectors.is_empty(), "{alert}");
        // Only a job that is over its budget has these, and the budget's own tests read them.
        for selector in
            selectors.iter().filter(|selector| !selector.as_str().starts_with("promprune_budget_folded"))
        {
            assert_has_labels(selector.as_str(), alert["annotations"]["summary"].as_str().unwrap());
        }
    }

    let dashboard = fs::read_to_string("examples/monitoring/dashboard.json").unwrap();
    let dashboard =
        dashboard.replace("$instance", ".+").replace("$job_name", ".+").replace("$__rate_interval", "1m");
    let dashboard: Value = serde_json::from_str(&dashboard).unwrap();
    for query in
        dashboard["panels"].as_array().unwrap().iter().flat_map(|panel| panel["targets"].as_array().unwrap())
    {
        assert_has_labels(query["expr"].as_str().unwrap(), query["legendFormat"].as_str().unwrap());
    }
    for variable in &dashboard["templating"]["list"].as_array().unwrap()[1..] {
        let arguments =
            variable["query"].as_str().unwrap().trim_start_matches("label_values(").trim_end_matches(')');
        let (query, label) = arguments.rsplit_once(", ").unwrap();
        assert_has_labels(query, &format!("{{{{{label}}}}}"));
    }
}

#[test]
fn compose_accepts_its_file() {
    succeed(tool("deploy", "docker-compose").args(["--file=examples/compose/compose.yaml", "config"]), "");
}

#[test]
fn actionlint_accepts_the_release_workflow() {
    succeed(tool("deploy", "actionlint").arg(".github/workflows/release.yml"), "");
}

#[test]
fn systemd_accepts_the_unit() {
    let folder = tempfile::tempdir().unwrap();
    let unit = fs::read_to_string("examples/systemd/promprune.service").unwrap();
    let path = folder.path().join("promprune.service");
    fs::write(&path, unit.replace("/usr/local/bin/promprune", PROMPRUNE)).unwrap();
    // An unknown key is only a warning, so anything said about the unit counts.
    let result = output(Command::new("systemd-analyze").arg("verify").arg(&path), "");
    let said = String::from_utf8_lossy(&result.stderr);
    assert!(result.status.success() && !said.contains("promprune.service"), "{said}");
}
