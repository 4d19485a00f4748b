//! Pods and endpoints with every field that becomes a label. No controller runs, so the test writes them all.

use reqwest::Method;
use serde_json::{Value, json};

use crate::harness::{Kubernetes, succeed};

pub const NAMESPACE: &str = "pulsar";

fn ip(number: u8) -> String {
    format!("198.51.100.{}", number + 1)
}

/// It has two ports, of which its service has one.
pub fn broker(number: u8) -> Value {
    let ports = json!([{"name": "http", "containerPort": 8080}, {"name": "pulsar", "containerPort": 6650}]);
    json!({
        "metadata": {
            "name": format!("broker-{number}"),
            "labels": {"app": "pulsar", "component": "broker", "app.kubernetes.io/name": "x", "empty": ""},
            "annotations": {
                "prometheus.io/scrape": (number != 1).to_string(),
                "prometheus.io/port": "8081",
                "prometheus.io/path": "/metrics/",
                "note": "two\nlines, \"quotes\" and 北京",
            },
            "ownerReferences": [
                {"apiVersion": "v1", "kind": "ConfigMap", "name": "other", "uid": "1"},
                {"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "broker", "uid": "2", "controller": true},
            ],
        },
        "spec": {"nodeName": "node-1", "containers": [{"name": "broker", "image": "pulsar:4", "ports": ports}]},
        "status": {
            "phase": "Running",
            "podIP": ip(number),
            "hostIP": "203.0.113.1",
            "conditions": [{"type": "Ready", "status": if number == 1 { "False" } else { "True" }}],
            "containerStatuses": [{"name": "broker", "containerID": format!("containerd://{number}"), "image": "pulsar:4"}],
        },
    })
}

/// It has a container with no port, a UDP port with no name, and an init container with a port.
pub fn odd_pod() -> Value {
    json!({
        "metadata": {"name": "odd"},
        "spec": {
            "initContainers": [{"name": "init", "image": "a", "ports": [{"containerPort": 9000}]}],
            "containers": [
                {"name": "bare", "image": "b"},
                {"name": "udp", "image": "c", "ports": [{"containerPort": 53, "protocol": "UDP"}]},
            ],
        },
        "status": {"podIP": ip(50)},
    })
}

pub fn create_service(kubernetes: &Kubernetes) {
    let service = json!({
        "metadata": {"name": "broker", "labels": {"app": "pulsar"}, "annotations": {"team.io/owner": "data"}},
        "spec": {"clusterIP": "None", "ports": [{"name": "http", "port": 8080}]},
    });
    kubernetes.call(Method::POST, &format!("/api/v1/namespaces/{NAMESPACE}/services"), &service);
}

/// Writes the service's Endpoints and its EndpointSlice: these brokers, and an address with no pod.
pub fn publish_endpoints(kubernetes: &Kubernetes, brokers: &[u8], revision: &str) {
    let pod = |number: u8| json!({"kind": "Pod", "namespace": NAMESPACE, "name": format!("broker-{number}")});
    let address = |&number: &u8| json!({"ip": ip(number), "hostname": format!("broker-{number}"), "nodeName": "node-1", "targetRef": pod(number)});
    let endpoints = json!({
        "apiVersion": "v1",
        "kind": "Endpoints",
        "metadata": {"name": "broker", "labels": {"revision": revision}},
        "subsets": [{
            "addresses": Vec::from_iter(brokers.iter().map(address)),
            "notReadyAddresses": [{"ip": ip(60)}],
            "ports": [{"name": "http", "port": 8080}],
        }],
    });
    let endpoint = |&number: &u8| {
        json!({
            "addresses": [ip(number)],
            "conditions": {"ready": number != 1, "serving": true, "terminating": false},
            "hostname": format!("broker-{number}"),
            "nodeName": "node-1",
            "zone": "a",
            "targetRef": pod(number),
        })
    };
    let slice = json!({
        "apiVersion": "discovery.k8s.io/v1",
        "kind": "EndpointSlice",
        "metadata": {"name": "broker-abcde", "labels": {"kubernetes.io/service-name": "broker", "revision": revision}},
        "addressType": "IPv4",
        "endpoints": Vec::from_iter(brokers.iter().map(endpoint).chain([json!({"addresses": [ip(60)]})])),
        "ports": [{"name": "http", "port": 8080, "appProtocol": "http"}],
    });
    let list = json!({"apiVersion": "v1", "kind": "List", "items": [endpoints, slice]});
    succeed(
        kubernetes.kubectl().args(["apply", "--server-side", "--filename=-", "-n", NAMESPACE]),
        &list.to_string(),
    );
}
