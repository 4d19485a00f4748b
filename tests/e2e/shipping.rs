//! What `examples/` ships, checked by the programs that it is written for.

use std::fs;
use std::process::Command;

use base64::prelude::*;
use promprune::simulate::{Cluster, Config, Server, SharedCluster};
use regex::Regex;
use serde_json::{Value, json};

use crate::harness::{Kubernetes, Prometheus, Release, output, scrape_config, succeed, tool};
use crate::support::exporter::Exporter;

const PROMPRUNE: &str = env!("CARGO_BIN_EXE_promprune");
const CHART: &str = "examples/helm/promprune";

fn yaml(path: &str) -> Value {
    serde_saphyr::from_str(&fs::read_to_string(path).unwrap()).unwrap()
}

/// Refuses unknown fields, and pods that break the `restricted` Pod Security Standard.
fn apply(cluster: &Kubernetes) -> Command {
    let mut kubectl = cluster.kubectl();
    kubectl.args([
        "apply",
        "--namespace=locked",
        "--validate=strict",
        "--warnings-as-errors",
        "--filename=-",
    ]);
    kubectl
}

fn locked_down_cluster() -> Kubernetes {
    let cluster = Kubernetes::start();
    let labels = json!({
        "pod-security.kubernetes.io/enforce": "restricted",
        "pod-security.kubernetes.io/warn": "restricted",
    });
    let namespace =
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "locked", "labels": labels}});
    succeed(&mut apply(&cluster), &namespace.to_string());

    // Stands in for the Prometheus Operator's definition, and takes any spec.
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let definition = json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "servicemonitors.monitoring.coreos.com"},
        "spec": {
            "group": "monitoring.coreos.com",
            "scope": "Namespaced",
            "names": {"kind": "ServiceMonitor", "plural": "servicemonitors"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
        },
    });
    succeed(&mut apply(&cluster), &definition.to_string());
    succeed(
        cluster.kubectl().args(["wait", "--for=condition=Established", "crd", "--all", "--timeout=2m"]),
        "",
    );
    cluster
}

fn get(cluster: &Kubernetes, object: &str) -> Value {
    let found = succeed(cluster.kubectl().args(["get", object, "--namespace=locked", "--output=json"]), "");
    serde_json::from_str(&found).unwrap()
}

#[test]
fn kubernetes_accepts_the_chart_and_the_sidecar() {
    let cluster = locked_down_cluster();
    let proxy_values = format!("--values={CHART}/values-proxy.yaml");
    let monitor = "--set=serviceMonitor.enabled=true";
    let own_rules = [
        "--set-file=ruleFiles.mine\\.yaml=examples/my-rules.yaml",
        "--set-json=ruleFiles.inline={\"rules\":[{\"drop\":\"jvm_*\"}]}",
        r#"--set-json=jobs=[{"name":"a","targets":["broker:8080"],"rules":["./mine.yaml","./inline","pulsar"]}]"#,
        "--set=secrets={broker.token},nodeSelector.pool=metrics,priorityClassName=low,podLabels.team=data",
    ];
    for (name, options) in
        [("central", &[monitor][..]), ("proxy", &[&proxy_values, monitor]), ("own", &own_rules)]
    {
        let arguments = [&[name, CHART, "--namespace=locked"], options].concat();
        let rendered = succeed(cluster.helm().arg("template").args(&arguments), "");
        succeed(apply(&cluster).arg("--dry-run=server"), &rendered);
        succeed(cluster.helm().arg("install").args(&arguments), "");

        let deployment = get(&cluster, &format!("deployment/{name}-promprune"));
        assert_eq!(deployment["spec"]["replicas"], 1);
        assert_eq!(deployment["spec"]["strategy"]["type"], "Recreate");

        let mounted = tempfile::tempdir().unwrap();
        for (file, content) in get(&cluster, &format!("secret/{name}-promprune"))["data"].as_object().unwrap()
        {
            fs::write(mounted.path().join(file), BASE64_STANDARD.decode(content.as_str().unwrap()).unwrap())
                .unwrap();
        }
        succeed(Command::new(PROMPRUNE).args(["check", "--config=promprune.yaml"]).current_dir(&mounted), "");

        // The server is really judging: a misspelt field and a loosened container are both refused.
        for (right, wrong) in
            [("readOnlyRootFilesystem", "readOnlyRoot"), ("Escalation: false", "Escalation: true")]
        {
            let result = output(apply(&cluster).arg("--dry-run=server"), &rendered.replace(right, wrong));
            assert!(!result.status.success(), "{wrong} was accepted");
        }
    }
    for (name, paths) in [("central", &["/-/metrics", "/metrics/pulsar"][..]), ("proxy", &["/-/metrics"])] {
        let monitor = get(&cluster, &format!("servicemonitor/{name}-promprune"));
        let endpoints = monitor["spec"]["endpoints"].as_array().unwrap();
        assert_eq!(endpoints.iter().map(|endpoint| &endpoint["path"]).collect::<Vec<_>>(), paths);
    }

    let sidecars = &yaml("examples/sidecar/pulsar-values.yaml")["broker"]["initContainers"];
    let broker =
        json!({"name": "broker", "image": "pulsar", "securityContext": sidecars[0]["securityContext"]});
    let spec = json!({"initContainers": sidecars, "containers": [broker]});
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "broker-0"}, "spec": spec});
    succeed(&mut apply(&cluster), &pod.to_string());
}

#[test]
fn the_chart_lints_refuses_replicas_and_probes_through_tls() {
    succeed(tool("deploy", "helm").args(["lint", "--strict", CHART]), "");
    let render = |setting| output(tool("deploy", "helm").args(["template", CHART, "--set", setting]), "");
    assert!(String::from_utf8_lossy(&render("replicas=2").stderr).contains("runs as one replica"));
    for (setting, probe) in [
        ("web.tls_server_config.cert_file=a", "scheme: HTTPS"),
        ("web.tls_server_config.client_auth_type=RequireAndVerifyClientCert", "tcpSocket"),
    ] {
        assert_eq!(String::from_utf8_lossy(&render(setting).stdout).matches(probe).count(), 2, "{setting}");
    }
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
    let exporter = Exporter::job(&format!("targets: ['{}'], rules: [pulsar]", broker.url()));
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
        for selector in selectors {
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
