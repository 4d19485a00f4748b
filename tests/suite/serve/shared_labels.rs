//! The labels of a job's targets that stay on merged series.

use serde_json::{Value, json};

use crate::support::eventually;
use crate::support::exporter::{Exporter, Folder, job};
use crate::support::target::Target;

const FILES: &str = "rules: [pulsar], file_sd_configs: [{files: [sd.json], refresh_interval: 50ms}]";

fn brokers() -> [Target; 3] {
    [0, 1, 2].map(|partition| {
        Target::serving(&format!(
            "pulsar_msg_backlog{{namespace=\"n\",topic=\"t-partition-{partition}\"}} 1\n"
        ))
    })
}

/// A list of the first `count` brokers, each with the labels for its number.
fn list(brokers: &[Target], count: usize, labels: impl Fn(usize) -> Value) -> String {
    let group =
        |number: usize| json!({"targets": [brokers[number].address.to_string()], "labels": labels(number)});
    Value::from_iter((0..count).map(group)).to_string()
}

/// Waits for `count` targets. Their partitions must then be one topic and one total, with these labels of theirs.
#[track_caller]
fn assert_merged(exporter: &Exporter, count: usize, labels: &str) {
    let targets = || exporter.get("/metrics").text.matches("\npromprune_target_up{").count();
    eventually("the targets change", || targets() == count);
    let page = exporter.get("/metrics");
    let found: Vec<_> = page.text.lines().filter(|line| line.contains("pulsar_msg_backlog{")).collect();
    let total = format!("global_pulsar_msg_backlog{{{labels}}} {count}");
    let topic = format!(r#"pulsar_msg_backlog{{{labels},namespace="n",topic="t"}} {count}"#);
    assert_eq!(found, [total, topic]);
}

#[test]
fn series_keep_their_labels_as_brokers_come_and_go() {
    let brokers = brokers();
    let labels = |number: usize| {
        let zone = ["a", "a", "b"][number];
        json!({"env": "prod", "dept": "shop", "pod": format!("b-{number}"), "node": "big", "zone": zone})
    };
    let exporter = Folder::new().with("sd.json", list(&brokers, 1, labels)).serve(&job(FILES));
    for count in [1, 2, 3, 1] {
        exporter.folder.write("sd.json", list(&brokers, count, labels));
        assert_merged(&exporter, count, r#"dept="shop",env="prod""#);
    }
}

#[test]
fn a_label_in_which_targets_have_differed_does_not_come_back() {
    let brokers = brokers();
    let labels = |number: usize| json!({"env": "prod", "colour": format!("c{number}")});
    let exporter = Folder::new().with("sd.json", list(&brokers, 1, labels)).serve(&job(FILES));
    assert_merged(&exporter, 1, r#"colour="c0",env="prod""#);
    for count in [3, 1, 2] {
        exporter.folder.write("sd.json", list(&brokers, count, labels));
        assert_merged(&exporter, count, r#"env="prod""#);
    }
    assert_eq!(exporter.log().matches("targets now differ in a label").count(), 1);
}

#[test]
fn a_list_of_shared_labels_leaves_nothing_to_names_or_values() {
    let brokers = brokers();
    let labels =
        |number: usize| json!({"env": "prod", "az": "a", "job": "j", "colour": format!("c{number}")});
    let config = job(&format!("{FILES}, shared_labels: [az]"));
    let exporter = Folder::new().with("sd.json", list(&brokers, 1, labels)).serve(&config);
    for count in [1, 3] {
        exporter.folder.write("sd.json", list(&brokers, count, labels));
        assert_merged(&exporter, count, r#"az="a",job="j""#);
    }
}

#[test]
fn a_sidecar_keeps_the_labels_of_its_job_and_not_of_its_broker() {
    let brokers = brokers();
    let targets = list(&brokers, 1, |_| json!({"env": "prod", "pod": "b-0"}));
    let page = Exporter::job(&format!("rules: [pulsar], static_configs: {targets}")).get("/metrics");
    page.has(200, "\npulsar_msg_backlog{env=\"prod\",namespace=\"n\",topic=\"t\"} 1\n");
}

#[test]
fn the_query_check_agrees_with_what_the_apache_chart_s_relabelling_serves() {
    let brokers = brokers();
    let labels = |number: usize| {
        json!({
            "__meta_kubernetes_namespace": "prod",
            "__meta_kubernetes_pod_name": format!("broker-{number}"),
            "__meta_kubernetes_pod_label_component": "broker",
            "__meta_kubernetes_pod_label_controller_revision_hash": "5d4f",
        })
    };
    let steps = "[{action: labelmap, regex: '__meta_kubernetes_pod_label_(.+)'}, \
                 {source_labels: [__meta_kubernetes_namespace], target_label: kubernetes_namespace}, \
                 {source_labels: [__meta_kubernetes_pod_label_component], target_label: job}, \
                 {source_labels: [__meta_kubernetes_pod_name], target_label: kubernetes_pod_name}]";
    for count in [1, 3] {
        let targets = list(&brokers, count, labels);
        let keys = format!("rules: [pulsar], static_configs: {targets}, relabel_configs: {steps}");
        let exporter = Folder::new().with("checked.yaml", job(&keys)).serve(&job(&keys));
        assert_merged(&exporter, count, r#"component="broker",job="broker",kubernetes_namespace="prod""#);

        for (matchers, is_unaffected) in [
            (r#"job="broker",component="broker",kubernetes_namespace="prod""#, true),
            (r#"kubernetes_pod_name="broker-0""#, false),
            (r#"controller_revision_hash="5d4f""#, false),
        ] {
            let query = format!("sum(pulsar_msg_backlog{{{matchers}}})");
            exporter.folder.write("q.json", json!({"panels": [{"targets": [{"expr": query}]}]}).to_string());
            let mut check = std::process::Command::new(env!("CARGO_BIN_EXE_promprune"));
            check.current_dir(exporter.folder.path(""));
            let output = check
                .args(["check", "--config", "checked.yaml", "--queries", "q.json", "--sample"])
                .output()
                .unwrap();
            let printed = String::from_utf8_lossy(&output.stdout);
            assert_eq!(
                (output.status.success(), printed.contains("removes the label")),
                (is_unaffected, !is_unaffected),
                "{printed}"
            );
        }
    }
}

#[test]
fn a_list_that_cannot_be_meant_is_refused() {
    for (label, cause) in [("instance", "tells the targets apart"), ("'a, b'", "is not the name of a label")]
    {
        let folder = Folder::new().with("c.yaml", job(&format!("{FILES}, shared_labels: [{label}]")));
        let mut check = std::process::Command::new(env!("CARGO_BIN_EXE_promprune"));
        let output = check.args(["check", "--config"]).arg(folder.path("c.yaml")).output().unwrap();
        let printed = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && printed.contains(cause), "{printed}");
    }
}
