//! The Helm chart and the sidecar values, checked by Helm, a Kubernetes API server and Prometheus.

use std::fs;
use std::process::Command;

use base64::prelude::*;
use promprune::simulate::{Cluster, Config, Server, SharedCluster};
use serde_json::{Value, json};

use crate::harness::{Kubernetes, Prometheus, Release, output, succeed, tool};
use crate::support::exporter::{Exporter, Folder};
use crate::support::manual::example;
use crate::support::s3;
use crate::support::target::Closed;

const CHART: &str = "examples/helm/promprune";
const SIDECAR: &str = "examples/sidecar/pulsar-values.yaml";
const MONITOR: &str = "--set=serviceMonitor.enabled=true";

/// The objects that a chart makes for the release `a` in the namespace `pulsar`.
fn render(chart: &str, options: &[&str]) -> Vec<Value> {
    let mut helm = tool("deploy", "helm");
    let text = succeed(helm.args(["template", "a", chart, "--namespace=pulsar"]).args(options), "");
    serde_saphyr::from_multiple(&text).unwrap()
}

fn find<'a>(objects: &'a [Value], kind: &str, name: &str) -> &'a Value {
    let found = objects.iter().find(|object| object["kind"] == kind && object["metadata"]["name"] == name);
    found.unwrap_or_else(|| panic!("there is no {kind} {name}"))
}

fn config_file(objects: &[Value]) -> Value {
    let encoded = find(objects, "Secret", "a-promprune")["data"]["promprune.yaml"].as_str().unwrap();
    serde_saphyr::from_slice(&BASE64_STANDARD.decode(encoded).unwrap()).unwrap()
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

    // These stand in for the operators' definitions, and take any spec.
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    for (group, version, kind) in [
        ("monitoring.coreos.com", "v1", "ServiceMonitor"),
        ("operator.victoriametrics.com", "v1beta1", "VMServiceScrape"),
    ] {
        let plural = format!("{}s", kind.to_lowercase());
        let definition = json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": format!("{plural}.{group}")},
            "spec": {
                "group": group,
                "scope": "Namespaced",
                "names": {"kind": kind, "plural": plural},
                "versions": [{"name": version, "served": true, "storage": true, "schema": schema}],
            },
        });
        succeed(&mut apply(&cluster), &definition.to_string());
    }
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
fn the_manual_s_way_to_production_installs() {
    let cluster = locked_down_cluster();
    let values =
        example("yaml", "serviceMonitor:").replace("REGISTRY", "registry.test").replace("STORE", "127.0.0.1");
    let folder = Folder::new().with("promprune-values.yaml", values);
    let helm = |part| {
        let command = example("sh", part)
            .replace("--namespace pulsar", "--namespace locked")
            .replace("promprune-values.yaml", folder.path("promprune-values.yaml").to_str().unwrap());
        succeed(cluster.helm().args(command.split_whitespace().skip(1)), "")
    };
    let notes = helm("helm install");
    assert!(notes.contains("datasource: {url: \"http://promprune.locked.svc:9779\"}"), "{notes}");

    let volume = &get(&cluster, "statefulset/promprune")["spec"]["volumeClaimTemplates"][0];
    assert_eq!(volume["spec"]["resources"]["requests"]["storage"], "125Gi");
    helm("helm upgrade");
    get(&cluster, "vmservicescrape/promprune");
    let secret = get(&cluster, "secret/promprune");
    folder.write(
        "config.yaml",
        BASE64_STANDARD.decode(secret["data"]["promprune.yaml"].as_str().unwrap()).unwrap(),
    );
    let mut check = Command::new(env!("CARGO_BIN_EXE_promprune"));
    succeed(check.args(["check", "--config"]).arg(folder.path("config.yaml")), "");
}

#[test]
fn kubernetes_accepts_the_chart_and_the_sidecar() {
    let cluster = locked_down_cluster();
    let no_bucket = Closed::new();
    let proxy_values = format!("--values={CHART}/values-proxy.yaml");
    let history = ["--set=brokers.history.retention=6h,serviceMonitor.kind=VMServiceScrape", MONITOR];
    let bucket = [
        "--set=brokers.history.retention=30d,objectStore.url=s3://metrics/promprune,objectStore.secret=keys",
        "--set=objectStore.endpoint=https://s3.test,objectStore.region=eu-west-1,serviceAccount.annotations.role=a",
    ];
    let own_rules = [
        "--set-file=ruleFiles.mine\\.yaml=examples/my-rules.yaml",
        "--set-json=ruleFiles.inline={\"rules\":[{\"drop\":\"jvm_*\"}]}",
        r#"--set-json=jobs=[{"name":"a","targets":["broker:8080"],"rules":["./mine.yaml","./inline","pulsar"]}]"#,
        "--set=secrets={broker.token},nodeSelector.pool=metrics,priorityClassName=low,podLabels.team=data",
    ];
    let user = format!("--set=web.basic_auth_users.grafana={}", bcrypt::hash("password", 4).unwrap());
    let store = [
        "--set=prometheus.url=http://127.0.0.1:1/prometheus,prometheus.basic_auth.username=reader",
        "--set=prometheus.basic_auth.password=secret",
        &user,
    ];
    for (name, kind, options) in [
        ("central", "deployment", &[MONITOR][..]),
        ("history", "statefulset", &history),
        ("bucket", "deployment", &bucket),
        ("proxy", "deployment", &[&proxy_values, MONITOR]),
        ("own", "deployment", &own_rules),
        ("store", "deployment", &store),
    ] {
        let arguments = [&[name, CHART, "--namespace=locked"], options].concat();
        let rendered = succeed(cluster.helm().arg("template").args(&arguments), "");
        succeed(apply(&cluster).arg("--dry-run=server"), &rendered);
        succeed(cluster.helm().arg("install").args(&arguments), "");

        let workload = get(&cluster, &format!("{kind}/{name}-promprune"));
        assert_eq!(workload["spec"]["replicas"], 2);
        assert_eq!(get(&cluster, &format!("pdb/{name}-promprune"))["spec"]["maxUnavailable"], 1);
        let selector = get(&cluster, &format!("service/{name}-promprune"))["spec"]["selector"].take();
        for (label, value) in selector.as_object().unwrap() {
            assert_eq!(&workload["spec"]["template"]["metadata"]["labels"][label], value);
        }

        let mounted = Folder::new();
        for (file, content) in get(&cluster, &format!("secret/{name}-promprune"))["data"].as_object().unwrap()
        {
            mounted.write(file, BASE64_STANDARD.decode(content.as_str().unwrap()).unwrap());
        }
        let mut check = Command::new(env!("CARGO_BIN_EXE_promprune"));
        s3::use_endpoint(&mut check, no_bucket.address);
        succeed(check.args(["check", "--config=promprune.yaml"]).current_dir(mounted.path("")), "");

        // The server is really judging: a misspelt field and a loosened container are both refused.
        for (right, wrong) in
            [("readOnlyRootFilesystem", "readOnlyRoot"), ("Escalation: false", "Escalation: true")]
        {
            let result = output(apply(&cluster).arg("--dry-run=server"), &rendered.replace(right, wrong));
            assert!(!result.status.success(), "{wrong} was accepted");
        }
    }

    let values: Value = serde_saphyr::from_str(&fs::read_to_string(SIDECAR).unwrap()).unwrap();
    let sidecars = &values["broker"]["initContainers"];
    let broker =
        json!({"name": "broker", "image": "pulsar", "securityContext": sidecars[0]["securityContext"]});
    let spec = json!({"initContainers": sidecars, "containers": [broker]});
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "broker-0"}, "spec": spec});
    succeed(&mut apply(&cluster), &pod.to_string());
}

fn volume_size(stateful_set: &Value) -> &Value {
    &stateful_set["spec"]["volumeClaimTemplates"][0]["spec"]["resources"]["requests"]["storage"]
}

#[test]
fn the_default_volume_suits_the_histories() {
    for (histories, size) in [
        (json!([{}]), "12Gi"),
        (json!([{"retention": "90m"}, null]), "12Gi"),
        (json!([{"retention": "4d"}]), "192Gi"),
        (json!([{"retention": "1d12h"}, {"retention": "30d", "max_size": "8GiB"}]), "82Gi"),
        (json!([{}, {"retention": "30d", "object_store": "s3://a"}]), "25Gi"),
        (json!([{"max_size": "100 GB"}]), "117Gi"),
    ] {
        let job = |history| json!({"name": "a", "targets": ["broker:8080"], "history": history});
        let jobs = Value::from_iter(histories.as_array().unwrap().iter().map(job));
        let objects = render(CHART, &[&format!("--set-json=jobs={jobs}")]);
        assert_eq!(volume_size(find(&objects, "StatefulSet", "a-promprune")), size, "{histories}");
    }
}

#[test]
fn with_a_bucket_the_pods_need_no_volumes() {
    let job = |name, history| json!({"name": name, "targets": ["broker:8080"], "history": history});
    let jobs =
        json!([job("a", json!({})), job("b", json!({"object_store": "s3://own", "max_local_size": "4GiB"}))]);
    let jobs = format!("--set-json=jobs={jobs}");
    let bucket = "--set=objectStore.url=s3://all,objectStore.secret=keys,objectStore.region=eu-west-1";
    let objects = render(CHART, &[&jobs, bucket, "--set=serviceAccount.annotations.role=writer"]);

    let pod = &find(&objects, "Deployment", "a-promprune")["spec"]["template"]["spec"];
    assert_eq!(pod["volumes"][1], json!({"name": "state", "emptyDir": {"sizeLimit": "18Gi"}}));
    assert_eq!(pod["containers"][0]["envFrom"], json!([{"secretRef": {"name": "keys"}}]));
    assert_eq!(pod["containers"][0]["env"], json!([{"name": "AWS_REGION", "value": "eu-west-1"}]));
    assert_eq!(find(&objects, "ServiceAccount", "a-promprune")["metadata"]["annotations"]["role"], "writer");
    let config = config_file(&objects);
    assert_eq!([0, 1].map(|job| &config["jobs"][job]["history"]["object_store"]), ["s3://all", "s3://own"]);

    let asked_for = render(CHART, &[&jobs, bucket, "--set=historyVolume.size=20Gi"]);
    assert_eq!(volume_size(find(&asked_for, "StatefulSet", "a-promprune")), "20Gi");
    let unused = output(tool("deploy", "helm").args(["template", CHART, bucket]), "");
    assert!(String::from_utf8_lossy(&unused.stderr).contains("no job has history"));
}

#[test]
fn an_upgrade_that_would_change_the_volume_is_refused_whole() {
    let cluster = locked_down_cluster();
    let upgrade = |values: &str| {
        let mut helm = cluster.helm();
        helm.args(["upgrade", "--install", "a", CHART, "--namespace=locked"]);
        helm.arg(format!("--set=brokers.history.retention={values}"));
        helm
    };
    let config = || get(&cluster, "secret/a-promprune")["data"].take();
    let size = || volume_size(&get(&cluster, "statefulset/a-promprune")).clone();
    succeed(&mut upgrade("6h"), "");
    let first = config();
    for change in ["size=200Gi", "storageClassName=fast"] {
        let result = output(&mut upgrade(&format!("4d,historyVolume.{change}")), "");
        let error = String::from_utf8_lossy(&result.stderr);
        assert!(!result.status.success() && error.contains("Grow a volume"), "{error}");
        assert_eq!(config(), first);
    }
    for same_volume in ["1d,historyVolume.size=12288Mi", "2d"] {
        succeed(&mut upgrade(same_volume), "");
        assert_eq!(size(), "12Gi");
    }
    assert_ne!(config(), first);

    // The manual's way. No controller runs here that would remove the finalizer of `--cascade=orphan`.
    succeed(cluster.kubectl().args(["delete", "statefulset/a-promprune", "--namespace=locked"]), "");
    succeed(&mut upgrade("4d,historyVolume.size=200Gi"), "");
    assert_eq!(size(), "200Gi");

    // The volumes hold rounds that the bucket lacks, so they stay until the StatefulSet is deleted.
    let with_bucket = "30d,objectStore.url=s3://metrics";
    succeed(&mut upgrade(with_bucket), "");
    assert_eq!(size(), "200Gi");
    succeed(cluster.kubectl().args(["delete", "statefulset/a-promprune", "--namespace=locked"]), "");
    succeed(&mut upgrade(with_bucket), "");
    assert_eq!(get(&cluster, "deployment/a-promprune")["spec"]["replicas"], 2);
}

#[test]
fn the_store_is_in_the_config_only_with_its_url() {
    let store =
        |values: &str| config_file(&render(CHART, &[&format!("--set={values}")]))["prometheus"].take();
    assert_eq!(store("prometheus.url="), Value::Null);
    assert_eq!(store("prometheus=null"), Value::Null);
    let token = "prometheus.authorization.credentials_file=token";
    assert_eq!(
        store(&format!("prometheus.url=http://store.test,{token}")),
        json!({"url": "http://store.test", "authorization": {"credentials_file": "token"}})
    );
    let without_url = output(tool("deploy", "helm").args(["template", CHART, "--set", token]), "");
    assert!(String::from_utf8_lossy(&without_url.stderr).contains("--set prometheus.url=URL"));
}

#[test]
fn the_notes_point_both_stacks_at_the_query_api() {
    let cluster = Kubernetes::start();
    let notes = |values: &str| {
        let arguments = ["install", "a", CHART, "--namespace=pulsar", "--dry-run=client", "--set", values];
        succeed(cluster.helm().args(arguments), "").split_once("\nNOTES:\n").unwrap().1.to_owned()
    };
    let without_store = notes("prometheus.url=");
    assert!(without_store.contains("set prometheus.url") && !without_store.contains("isDefault"));

    for (web, scheme) in [("", "http"), (",web.tls_server_config.cert_file=a", "https")] {
        let notes = notes(&format!("prometheus.url=http://store.test{web}"));
        assert_eq!(notes.contains("queryConfig"), scheme == "https");
        let indented = Vec::from_iter(notes.lines().filter(|line| line.starts_with("  ")));
        let values: Value = serde_saphyr::from_str(&indented.join("\n")).unwrap();
        for place in [
            "/victoria-metrics-k8s-stack/defaultDatasources/extra/0/url",
            "/victoria-metrics-k8s-stack/vmalert/spec/datasource/url",
            "/grafana/sidecar/datasources/url",
            "/thanosRuler/thanosRulerSpec/queryEndpoints/0",
        ] {
            assert_eq!(values.pointer(place).unwrap(), &format!("{scheme}://a-promprune.pulsar.svc:9779"));
        }
        // Grafana refuses two default data sources.
        assert_eq!(notes.matches("isDefault: true").count(), 1);
    }
}

#[test]
fn the_chart_lints_and_probes_through_tls() {
    succeed(tool("deploy", "helm").args(["lint", "--strict", CHART]), "");
    for (setting, probe) in [
        ("--set=web.tls_server_config.cert_file=a", "HTTPS"),
        ("--set=web.tls_server_config.client_auth_type=RequireAndVerifyClientCert", "tcpSocket"),
    ] {
        let deployment = find(&render(CHART, &[setting]), "Deployment", "a-promprune").to_string();
        assert_eq!(deployment.matches(probe).count(), 2, "{setting}");
    }
}

#[test]
fn discovery_may_read_only_what_the_jobs_watch() {
    let grants = |options: &[&str]| -> Vec<String> {
        let mut roles = render(CHART, options);
        roles.retain(|role| {
            role["metadata"]["name"] == "a-promprune-pulsar-discovery" && role["rules"].is_array()
        });
        let grants = roles.iter().flat_map(|role| {
            let place = role["metadata"]["namespace"].as_str().unwrap_or("everywhere");
            role["rules"].as_array().unwrap().iter().map(move |rule| {
                assert_eq!(rule["verbs"], json!(["list", "watch"]));
                format!("{place} {}", rule["resources"][0].as_str().unwrap())
            })
        });
        grants.collect()
    };
    let watching = |discovery: Value| {
        grants(&[&format!(
            "--set-json=jobs={}",
            json!([{"name": "a", "kubernetes_sd_configs": [discovery]}])
        )])
    };
    assert_eq!(grants(&[]), ["pulsar pods"]);
    assert_eq!(grants(&[&format!("--values={CHART}/values-proxy.yaml")]), [""; 0]);
    assert_eq!(watching(json!({"role": "pod"})), ["everywhere pods"]);
    assert_eq!(
        watching(json!({"role": "endpointslice", "namespaces": {"names": ["kafka"]}})),
        ["kafka endpointslices", "kafka services", "kafka pods"]
    );
}

/// The operator finds each replica's pod. With the monitor's relabelling they must be one target.
#[test]
fn the_monitor_scrapes_two_replicas_as_one_target() {
    let cluster = SharedCluster::new(Cluster::new(Config { topics: 8, ..Config::default() }));
    let broker = Server::start(&cluster, 0).unwrap();
    let exporter = Exporter::job(&format!("targets: ['{}'], rules: [pulsar]", broker.url()));

    let objects = render(CHART, &[MONITOR]);
    let endpoint = &find(&objects, "ServiceMonitor", "a-promprune-jobs")["spec"]["endpoints"][0];
    assert_eq!(endpoint["path"], "/metrics/broker");
    let service = exporter.address().to_string();
    let relabelings = endpoint["relabelings"].to_string().replace("targetLabel", "target_label");
    let relabelings = relabelings.replace("a-promprune.pulsar.svc:9779", &service);
    let pods = ["127.0.0.1:1", "127.0.0.1:2"].map(|address| {
        let labels = json!({"pod": address, "container": "promprune", "namespace": "pulsar", "service": "a", "endpoint": "http"});
        json!({"targets": [address], "labels": labels})
    });
    let job = json!({
        "job_name": "serviceMonitor/pulsar/a-promprune-jobs/0",
        "honor_labels": endpoint["honorLabels"],
        "static_configs": pods,
        "relabel_configs": serde_json::from_str::<Value>(&relabelings).unwrap(),
    });
    let prometheus = Prometheus::scraping(Release::Three, &json!([job]));
    let totals = prometheus.wait_for("global_pulsar_topics_count");
    let labels: Vec<_> = totals[0].labels.iter().map(|(name, value)| format!("{name}={value}")).collect();
    assert_eq!(
        labels[1..],
        ["cluster=us-east".to_owned(), format!("instance={service}"), "job=broker".into()]
    );
    // Two targets with equal labels would write one series twice as often, so count the targets.
    let targets = prometheus.api("targets", &[]);
    assert_eq!(targets["activeTargets"].as_array().unwrap().len(), 1);
}

#[test]
fn only_victoria_metrics_is_told_to_take_large_responses() {
    let size = |values: &str| {
        let objects = render(CHART, &[MONITOR, &format!("--set={values}")]);
        let monitor = objects.iter().find(|object| object["metadata"]["name"] == "a-promprune-jobs").unwrap();
        monitor["spec"]["endpoints"][0]["max_scrape_size"].clone()
    };
    assert_eq!(size("serviceMonitor.kind=ServiceMonitor"), Value::Null);
    for (setting, expected) in [
        ("enabled=true", "1GiB"),
        ("maxScrapeSize=null", "1GiB"),
        ("maxScrapeSize=3000000000", "3000000000"),
        ("endpoint.max_scrape_size=2GiB", "2GiB"),
    ] {
        assert_eq!(size(&format!("serviceMonitor.kind=VMServiceScrape,serviceMonitor.{setting}")), expected);
    }
}

/// The Apache Pulsar chart passes each entry of `extraDeploy` to `tpl`, as this stand-in does.
#[test]
fn the_sidecar_has_a_monitor_for_either_operator() {
    let chart = Folder::new()
        .with("Chart.yaml", "{apiVersion: v2, name: pulsar, version: 0.0.0}")
        .with("values.yaml", "broker: {component: broker}")
        .with("templates/extra.yaml", "{{ range .Values.extraDeploy }}{{ tpl . $ }}{{ end }}");
    for (victoria, kind, relabelings) in
        [(true, "VMPodScrape", "relabelConfigs"), (false, "PodMonitor", "relabelings")]
    {
        let stack = format!("--set=victoria-metrics-k8s-stack.enabled={victoria}");
        let objects = render(chart.path("").to_str().unwrap(), &["--values", SIDECAR, &stack]);
        let spec = &find(&objects, kind, "a-broker-promprune")["spec"];
        assert_eq!(spec["selector"]["matchLabels"], json!({"release": "a", "component": "broker"}));
        assert_eq!(spec["podMetricsEndpoints"][0][relabelings][0]["replacement"], "broker");
        assert_eq!(spec["podMetricsEndpoints"][0]["max_scrape_size"].as_str(), victoria.then_some("1GiB"));
    }
}
