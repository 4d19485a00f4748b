//! Our targets and their labels against those of a real Prometheus, on one real API server.
//!
//! Endpoints may not have loopback addresses, so these pods have addresses that are reserved for
//! documentation. Nothing dials them: both programs are given a stand-in as their proxy.

mod objects;

use std::collections::{BTreeMap, BTreeSet};

use reqwest::Method;
use serde_json::{Value, json};

use self::objects::{NAMESPACE, broker, odd_pod, publish_endpoints};
use crate::harness::{Kubernetes, Prometheus, Release, eventually, eventually_ok};
use crate::support::exporter::{Exporter, Folder};
use crate::support::target::Target;

const ROLES: [&str; 3] = ["pod", "endpoints", "endpointslice"];

/// For each role, a job that keeps all that it finds. The last one is written as people write them.
fn scrape_configs(extra_keys: &Value, name_key: &str) -> Vec<Value> {
    let discovery = |role: &str, selectors: Value| {
        let mut config = json!({"role": role, "namespaces": {"names": [NAMESPACE]}, "selectors": selectors});
        if let Some(path) = extra_keys.get("kubeconfig_file") {
            config["kubeconfig_file"] = path.clone();
        }
        json!([config])
    };
    let mut jobs = Vec::from(ROLES.map(|role| {
        json!({
            name_key: role,
            "kubernetes_sd_configs": discovery(role, json!([])),
            "relabel_configs": [{"action": "labelmap", "regex": "__meta_kubernetes_(.+)"}],
        })
    }));
    jobs.push(json!({
        name_key: "annotated",
        "params": {"format": ["text"]},
        "kubernetes_sd_configs": discovery("pod", json!([{"role": "pod", "label": "app=pulsar"}])),
        "relabel_configs": [
            {"source_labels": ["__meta_kubernetes_pod_annotation_prometheus_io_scrape"], "action": "keep", "regex": "true"},
            {"source_labels": ["__meta_kubernetes_pod_container_port_name"], "action": "keep", "regex": "http"},
            {"source_labels": ["__meta_kubernetes_pod_annotation_prometheus_io_path"], "regex": "(.+)", "target_label": "__metrics_path__"},
            {"source_labels": ["__address__", "__meta_kubernetes_pod_annotation_prometheus_io_port"],
             "regex": r"([^:]+)(?::\d+)?;(\d+)", "replacement": "$1:$2", "target_label": "__address__"},
            {"action": "labelmap", "regex": "__meta_kubernetes_pod_label_(.+)"},
            {"source_labels": ["__meta_kubernetes_pod_label_component"], "target_label": "job"},
            {"source_labels": ["__meta_kubernetes_pod_name"], "target_label": "kubernetes_pod_name"},
            {"source_labels": ["__param_format"], "target_label": "format"},
        ],
    }));
    for job in &mut jobs {
        job["proxy_url"] = extra_keys.get("proxy_url").cloned().unwrap_or_default();
    }
    jobs
}

/// One line for each target of a list in the form of `/api/v1/targets`.
fn describe(targets: &Value, job: &str) -> BTreeSet<String> {
    let labels = |labels: &Value| {
        let mut labels: BTreeMap<String, String> = serde_json::from_value(labels.clone()).unwrap_or_default();
        // We hide parameters, and have no interval.
        labels.retain(|name, _| !name.starts_with("__param_") && !name.starts_with("__scrape_"));
        labels
    };
    let all = ["activeTargets", "droppedTargets"].iter().flat_map(|list| targets[list].as_array().unwrap());
    let own = all.filter(|target| target["discoveredLabels"]["job"] == job);
    own.map(|target| {
        let url = target["scrapeUrl"].as_str().and_then(|url| url.split('?').next()).unwrap_or("dropped");
        format!("{url} {:?} from {:?}", labels(&target["labels"]), labels(&target["discoveredLabels"]))
    })
    .collect()
}

/// Waits until both have the same targets in each job, and as many as `counts` says.
fn assert_same(prometheus: &Prometheus, exporter: &Exporter, counts: [usize; 4], mark: &str) {
    eventually_ok(|| {
        let theirs = prometheus.api("targets", &[]);
        for (job, count) in ROLES.into_iter().chain(["annotated"]).zip(counts) {
            let ours = serde_json::from_str(&exporter.get(&format!("/targets?job={job}&format=json")).text);
            let ours = describe(&ours.unwrap(), job);
            let theirs = describe(&theirs, job);
            if ours != theirs || ours.len() != count || !ours.iter().any(|target| target.contains(mark)) {
                let extra = ours.difference(&theirs).next();
                let missing = theirs.difference(&ours).next();
                let sizes = (ours.len(), theirs.len());
                return Err(format!(
                    "{count} equal targets in {job}: {sizes:?}\nours {extra:?}\ntheirs {missing:?}"
                ));
            }
        }
        Ok(())
    });
}

#[test]
fn targets_and_labels_equal_those_of_prometheus_while_pods_come_change_and_go() {
    let mut kubernetes = Kubernetes::start();
    let proxy = Target::serving("m 1\n");
    let token =
        kubernetes.install_chart_rbac(NAMESPACE, &json!({"jobs": scrape_configs(&json!({}), "name")}));
    let folder = Folder::new().with("kube", kubernetes.kubeconfig(kubernetes.address, &token, NAMESPACE));
    let keys =
        json!({"kubeconfig_file": folder.path("kube"), "proxy_url": format!("http://{}", proxy.address)});
    let jobs = json!(scrape_configs(&keys, "job_name"));
    let pods = format!("/api/v1/namespaces/{NAMESPACE}/pods");

    objects::create_service(&kubernetes);
    for pod in [broker(0), broker(1), odd_pod()] {
        kubernetes.run_pod(NAMESPACE, &pod);
    }
    // It has no address yet.
    kubernetes.call(Method::POST, &pods, &broker(9));
    publish_endpoints(&kubernetes, &[0, 1], "first");
    let exporter = folder.serve(&json!({"jobs": jobs}).to_string());
    let prometheus = Prometheus::scraping(Release::Three, &jobs);
    assert_same(&prometheus, &exporter, [7, 5, 5, 4], "broker-1");

    kubernetes.run_pod(NAMESPACE, &broker(2));
    let labels = json!({"metadata": {"labels": {"tier": "gold", "app.kubernetes.io/name": null}}});
    kubernetes.call(Method::PATCH, &format!("{pods}/broker-0"), &labels);
    // Prometheus reads a pod's new labels only when its endpoints next change.
    eventually("Prometheus to see it", || {
        prometheus.api("targets", &[]).to_string().contains("gold").then_some(())
    });
    publish_endpoints(&kubernetes, &[0, 1, 2], "second");
    assert_same(&prometheus, &exporter, [9, 7, 7, 6], "gold");

    kubernetes.stop_api_server();
    eventually("the watch to fail", || exporter.log().contains("cannot watch pods").then_some(()));
    assert_same(&prometheus, &exporter, [9, 7, 7, 6], "gold");
    exporter.get("/metrics/annotated").has(200, r#"kubernetes_pod_name="broker-2""#);

    kubernetes.start_api_server();
    kubernetes.call(Method::DELETE, &format!("{pods}/broker-1"), &json!({"gracePeriodSeconds": 0}));
    publish_endpoints(&kubernetes, &[0, 2], "third");
    assert_same(&prometheus, &exporter, [7, 5, 5, 4], "broker-2");
    eventually("the errors to clear", || (!exporter.get("/").text.contains("cannot")).then_some(()));

    missing_permissions_are_named(&kubernetes, &token);
}

fn missing_permissions_are_named(kubernetes: &Kubernetes, token: &str) {
    let rbac = "/apis/rbac.authorization.k8s.io/v1/namespaces/default";
    let metadata = json!({"name": "only-list"});
    let rule = json!({"apiGroups": [""], "resources": ["pods"], "verbs": ["list"]});
    kubernetes.call(Method::POST, &format!("{rbac}/roles"), &json!({"metadata": metadata, "rules": [rule]}));
    let binding = json!({
        "metadata": metadata,
        "roleRef": {"kind": "Role", "name": "only-list"},
        "subjects": [{"kind": "ServiceAccount", "name": "promprune", "namespace": NAMESPACE}],
    });
    kubernetes.call(Method::POST, &format!("{rbac}/rolebindings"), &binding);
    let discovery =
        json!({"role": "endpoints", "namespaces": {"own_namespace": true}, "kubeconfig_file": "kube"});
    let config = json!({
        "replicas": {"lease": "promprune", "kubeconfig_file": "kube"},
        "jobs": [{"name": "a", "kubernetes_sd_configs": [discovery]}],
    });
    let kubeconfig = kubernetes.kubeconfig(kubernetes.address, token, "default");
    let exporter = Folder::new().with("kube", kubeconfig).serve(&config.to_string());
    for error in
        ["cannot watch pods: ", "cannot list services: ", "cannot list endpoints: ", "cannot get leases: "]
    {
        let is_shown = || exporter.get("/").text.contains(error) && exporter.log().contains(error);
        eventually(error, || is_shown().then_some(()));
    }
    exporter.get("/metrics").has(502, "a Role must grant this");
}
