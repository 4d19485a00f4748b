//! Pasted scrape configs, and Kubernetes discovery against a stand-in for the API server.

use serde_json::{Value, json};

use crate::support::api_server::{ApiServer, pod};
use crate::support::eventually;
use crate::support::exporter::{Exporter, Folder, job};
use crate::support::target::Target;

fn targets(exporter: &Exporter, search: &str) -> Value {
    serde_json::from_str(&exporter.get(&format!("/targets?format=json&search={search}")).text).unwrap()
}

fn config_error(config: &str) -> String {
    let folder = Folder::new().with("config.yaml", config);
    let output =
        folder.command().args(["--config", "config.yaml", "--listen", "127.0.0.1:0"]).output().unwrap();
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn the_body_of_a_scrape_config_works_as_it_does_in_prometheus() {
    let kept = Target::serving("m{topic=\"a\"} 1\nm{topic=\"b\"} 2\nnoise 3\n");
    let dropped = Target::serving("");
    let config = format!(
        r#"
jobs:
  - job_name: a
    rules: [rules.yaml]
    params: {{token: [hunter2]}}
    static_configs:
      - {{targets: [{}], labels: {{__meta_pod: "<b>-0", __meta_role: broker}}}}
      - {{targets: [{}], labels: {{__meta_role: proxy}}}}
    relabel_configs:
      - {{source_labels: [__meta_role], regex: broker, action: keep}}
      - {{source_labels: [__meta_role], target_label: job}}
      - {{source_labels: [__meta_pod], target_label: pod}}
    metric_relabel_configs:
      - {{source_labels: [job, __name__], regex: broker;noise, action: drop}}
      - {{source_labels: [topic], regex: a, target_label: __name__, replacement: first}}
"#,
        kept.yaml(),
        dropped.yaml()
    );
    let exporter =
        Folder::new().with("rules.yaml", "rules: [{keep: [first, noise]}, {drop: m}]").serve(&config);
    let labels = format!(r#"instance="{}",job="broker",pod="<b>-0""#, kept.address);
    let page = exporter.get("/metrics").has(200, &format!("first{{{labels},topic=\"a\"}} 1\n"));
    assert_eq!(page.value(&format!("promprune_target_up{{{labels}}}")), Some(1.0));
    assert!(!page.text.contains("noise") && !page.text.contains("topic=\"b\""), "{}", page.text);
    assert!(kept.requests()[0].starts_with("GET /metrics?token=hunter2 ") && dropped.requests().is_empty());

    exporter.get("/").has(200, "href=\"targets?job=a\"");
    let page = exporter.get("/targets?job=a").has(200, "__meta_role=\"proxy\"").has(200, "job=\"broker\"");
    assert!(page.text.contains("dropped by step 1 of relabel_configs (keep), __meta_role="));
    assert!(!page.text.contains("<b>") && !page.text.contains("hunter2"));
    let found = targets(&exporter, "proxy");
    assert_eq!((&found["activeCount"], &found["droppedCount"]), (&json!(0), &json!(1)));
}

#[test]
fn mistakes_and_the_keys_of_prometheus_are_explained_where_they_stand() {
    for (keys, message) in [
        ("scrape_interval: 30s", "config.yaml:2:15: \"scrape_interval\" belongs in Prometheus"),
        ("bearer_token: hunter2", "\"bearer_token\" is \"authorization: {credentials: TOKEN}\" here"),
        ("ec2_sd_configs: []", "set its proxy_url to promprune"),
        ("kubernetes_sd_configs: [{role: node}]", "expected one of pod, endpoints, endpointslice"),
        ("kubernetes_sd_configs: [{role: pod, api_server: x}]", "give \"kubeconfig_file\""),
        ("kubernetes_sd_configs: [{role: pod, selectors: [{role: service}]}]", "role must be pod here"),
        ("kubernetes_sd_configs: [{role: pod, namespaces: {names: ['a,b']}}]", "not a Kubernetes name"),
        ("targets: ['127.0.0.1:1'], relabel_configs: [{action: kep}]", "config.yaml:2:68: unknown action"),
        ("targets: ['127.0.0.1:1'], metric_relabel_configs: [{regex: '('}]", "config.yaml:2:74: "),
    ] {
        let error = config_error(&job(keys));
        assert!(error.contains(message) && !error.contains("hunter2"), "{keys}: {error}");
    }
}

fn watching_pods(label: &str) -> String {
    let relabel = format!("[{{source_labels: [__meta_kubernetes_pod_name], target_label: {label}}}]");
    job(&format!("kubernetes_sd_configs: [{{role: pod, kubeconfig_file: kube}}], relabel_configs: {relabel}"))
}

#[test]
fn an_expired_watch_keeps_its_targets_until_a_new_list_arrives() {
    let api = ApiServer::start();
    let one = Target::serving("m 1\n");
    let two = Target::serving("m 2\n");
    api.set_pods(vec![pod("one", one.address.port())]);
    let exporter = Folder::new().with("kube", api.kubeconfig()).serve(&watching_pods("pod"));
    let serves = |text: &str| exporter.get("/metrics").text.contains(text);
    eventually("the pod is scraped", || serves("pod=\"one\"} 1\n") && api.watches() == 1);

    api.set_down(true);
    api.set_pods(vec![pod("two", two.address.port())]);
    api.send_event("ERROR", &json!({"code": 410, "reason": "Expired"}));
    eventually("the list fails", || exporter.get("/").text.contains("cannot list pods"));
    exporter.folder.write("config.yaml", watching_pods("name"));
    eventually("the last targets are relabelled", || serves("name=\"one\"} 1\n"));

    api.set_down(false);
    eventually("the new list is used", || serves("name=\"two\"} 2\n") && !serves("\"one\""));
    eventually("it watches again", || exporter.log().contains("discovery works again"));
    api.send_event("DELETED", &pod("two", two.address.port()));
    eventually("none is left", || exporter.get("/metrics").status == 502);
}

#[test]
fn a_long_list_arrives_in_pages_and_a_search_finds_any_target() {
    let api = ApiServer::start();
    api.set_pods((1..=1200).map(|port| pod(&format!("pod-{port}-"), port)).collect());
    // Nobody scrapes it, so these pods are only listed.
    let exporter = Folder::new().with("kube", api.kubeconfig()).serve(&watching_pods("pod"));
    eventually("it is ready", || exporter.get("/-/ready").status == 200);
    exporter.get("/targets").has(200, "Active: 1200").has(200, "The first 100 are shown");
    assert_eq!(targets(&exporter, "pod-999-")["activeTargets"][0]["labels"]["instance"], "127.0.0.1:999");
}

#[test]
fn a_broken_kubeconfig_is_named_and_not_quoted() {
    let exporter =
        Folder::new().with("kube", "users: [{user: {token: hunter2}}}").serve(&watching_pods("pod"));
    exporter.get("/metrics").has(502, "it is not a valid kubeconfig file");
    assert!(!exporter.log().contains("hunter2"));
}

#[cfg(unix)]
#[test]
fn a_file_that_blocks_stops_only_its_own_list() {
    let target = Target::serving("m 1\n");
    let folder = Folder::new().with("b.json", "[]");
    assert!(std::process::Command::new("mkfifo").arg(folder.path("a.json")).status().unwrap().success());
    let exporter = folder.serve(
        "jobs: [{name: a, file_sd_configs: [{files: [a.json]}]}, {name: b, file_sd_configs: [{files: [b.json]}]}]",
    );
    eventually("the read is reported", || exporter.log().contains("the read does not return"));
    let list = json!([{"targets": [target.address]}]).to_string();
    exporter.folder.write("b.json", &list);
    eventually("the other job follows its file", || exporter.get("/metrics/b").status == 200);
    exporter.get("/-/ready").has(200, "ready");
    std::fs::write(exporter.folder.path("a.json"), &list).unwrap();
    eventually("the read ends", || exporter.get("/metrics/a").status == 200);
}
