//! A stand-in for the Kubernetes API server, with one Lease and a list of pods. The end-to-end tests use
//! the real one.

use std::collections::HashMap;
use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use axum::body::Body;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use serde_json::{Value, json};
use tokio::sync::broadcast;

struct Objects {
    lease: Value,
    version: u64,
    pods: Vec<Value>,
    events: broadcast::Sender<String>,
    is_down: bool,
}

type Shared = State<Arc<Mutex<Objects>>>;

pub struct ApiServer {
    address: SocketAddr,
    objects: Arc<Mutex<Objects>>,
    _runtime: tokio::runtime::Runtime,
}

impl ApiServer {
    /// Its Lease has been released, so that the first replica need not wait for it to expire.
    pub fn start() -> ApiServer {
        let record = json!({"renewals": 0, "released": true, "members": []}).to_string();
        let metadata =
            json!({"uid": "1", "resourceVersion": "0", "annotations": {"promprune/replicas": record}});
        let objects = Arc::new(Mutex::new(Objects {
            lease: json!({"metadata": metadata}),
            version: 0,
            pods: Vec::new(),
            events: broadcast::Sender::new(10_000),
            is_down: false,
        }));
        let router = Router::new()
            .route(
                "/apis/coordination.k8s.io/v1/namespaces/default/leases/l",
                get(read_lease).put(update_lease),
            )
            .route("/api/v1/pods", get(pods))
            .with_state(objects.clone());
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let socket = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let address = socket.local_addr().unwrap();
        runtime.spawn(axum::serve(socket, router).into_future());
        ApiServer { address, objects, _runtime: runtime }
    }

    pub fn kubeconfig(&self) -> String {
        json!({
            "clusters": [{"name": "test", "cluster": {"server": format!("http://{}", self.address)}}],
            "users": [{"name": "test", "user": {}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        })
        .to_string()
    }

    /// What the replicas have written in the Lease, whose name is `l`.
    pub fn record(&self) -> Value {
        let lease = &self.objects.lock().unwrap().lease;
        serde_json::from_str(lease["metadata"]["annotations"]["promprune/replicas"].as_str().unwrap())
            .unwrap()
    }

    pub fn set_record(&self, record: &Value) {
        let lease = &mut self.objects.lock().unwrap().lease;
        lease["metadata"]["annotations"]["promprune/replicas"] = record.to_string().into();
    }

    /// Changes what a list gives, and tells no watch.
    pub fn set_pods(&self, pods: Vec<Value>) {
        self.objects.lock().unwrap().pods = pods;
    }

    pub fn watches(&self) -> usize {
        self.objects.lock().unwrap().events.receiver_count()
    }

    pub fn send_event(&self, kind: &str, object: &Value) {
        let line = format!("{{\"type\":\"{kind}\",\"object\":{object}}}\n");
        self.objects.lock().unwrap().events.send(line).unwrap();
    }

    /// While it is down, every new request fails.
    pub fn set_down(&self, is_down: bool) {
        self.objects.lock().unwrap().is_down = is_down;
    }
}

/// A running pod on loopback with one port.
pub fn pod(name: &str, port: u16) -> Value {
    json!({
        "metadata": {"name": name, "namespace": "default", "resourceVersion": "1"},
        "spec": {"containers": [{"name": "main", "ports": [{"containerPort": port}]}]},
        "status": {"phase": "Running", "podIP": "127.0.0.1"},
    })
}

async fn read_lease(State(objects): Shared) -> Response {
    let objects = objects.lock().unwrap();
    if objects.is_down {
        StatusCode::BAD_GATEWAY.into_response()
    } else {
        Json(&objects.lease).into_response()
    }
}

async fn update_lease(State(objects): Shared, Json(mut lease): Json<Value>) -> Response {
    let mut objects = objects.lock().unwrap();
    if lease["metadata"]["resourceVersion"] != objects.lease["metadata"]["resourceVersion"] {
        return StatusCode::CONFLICT.into_response();
    }
    objects.version += 1;
    lease["metadata"]["resourceVersion"] = objects.version.to_string().into();
    objects.lease = lease;
    Json(&objects.lease).into_response()
}

async fn pods(State(objects): Shared, Query(query): Query<HashMap<String, String>>) -> Response {
    let objects = objects.lock().unwrap();
    if objects.is_down {
        return StatusCode::BAD_GATEWAY.into_response();
    }
    if query.contains_key("watch") {
        let lines = futures_util::stream::unfold(objects.events.subscribe(), async |mut events| {
            Some((Ok::<_, Infallible>(events.recv().await.ok()?), events))
        });
        return Body::from_stream(lines).into_response();
    }
    let start = query.get("continue").map_or(0, |token| token.parse().unwrap());
    let end = objects.pods.len().min(start + query["limit"].parse::<usize>().unwrap());
    let next = if end < objects.pods.len() { end.to_string() } else { String::new() };
    let metadata = json!({"resourceVersion": "1", "continue": next});
    Json(json!({"metadata": metadata, "items": objects.pods[start..end]})).into_response()
}
