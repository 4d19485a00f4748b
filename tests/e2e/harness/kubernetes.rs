//! A real Kubernetes API server on loopback. With no nodes it validates and stores, but runs nothing.

use std::fs;
use std::net::{SocketAddr, TcpListener};
use std::process::Command;

use reqwest::Method;
use reqwest::blocking::{Client, RequestBuilder};
use serde_json::{Value, json};
use tempfile::{TempDir, tempdir};

use super::{Daemon, succeed, tool};

const TOKEN: &str = "for-this-test-only";

pub struct Kubernetes {
    pub address: SocketAddr,
    etcd_address: SocketAddr,
    http: Client,
    // In the order in which they stop.
    api_server: Option<Daemon>,
    _etcd: Daemon,
    files: TempDir,
}

impl Kubernetes {
    pub fn start() -> Kubernetes {
        // These servers cannot report a port of their own choice.
        let ports = [(); 3].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let [clients, peers, api] = ports.map(|listener| listener.local_addr().unwrap());

        let mut etcd = tool("deploy", "etcd");
        for (flag, address) in [
            ("--listen-client-urls=", clients),
            ("--advertise-client-urls=", clients),
            ("--listen-peer-urls=", peers),
            ("--initial-advertise-peer-urls=", peers),
            ("--initial-cluster=default=", peers),
        ] {
            etcd.arg(format!("{flag}http://{address}"));
        }
        let etcd = Daemon::start(etcd.arg("--unsafe-no-fsync"), tempdir().unwrap());

        let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        let files = tempdir().unwrap();
        fs::write(files.path().join("cert.pem"), identity.cert.pem()).unwrap();
        fs::write(files.path().join("key.pem"), identity.signing_key.serialize_pem()).unwrap();
        fs::write(files.path().join("tokens.csv"), format!("{TOKEN},test,test,system:masters\n")).unwrap();
        let authority = reqwest::Certificate::from_pem(identity.cert.pem().as_bytes()).unwrap();
        let http = crate::support::http::client().tls_certs_only([authority]).build().unwrap();
        let mut kubernetes =
            Kubernetes { address: api, etcd_address: clients, http, api_server: None, _etcd: etcd, files };
        fs::write(kubernetes.files.path().join("kubeconfig"), kubernetes.kubeconfig(api, TOKEN, "default"))
            .unwrap();
        kubernetes.start_api_server();
        kubernetes
    }

    /// The objects stay in etcd.
    pub fn stop_api_server(&mut self) {
        self.api_server = None;
    }

    pub fn start_api_server(&mut self) {
        let api = self.address;
        let clients = self.etcd_address;
        let folder = tempdir().unwrap();
        for name in ["cert.pem", "key.pem", "tokens.csv"] {
            fs::copy(self.files.path().join(name), folder.path().join(name)).unwrap();
        }
        let mut command = tool("deploy", "kube-apiserver");
        command.args([format!("--etcd-servers=http://{clients}"), format!("--secure-port={}", api.port())]);
        command.args([
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--tls-cert-file=cert.pem",
            "--tls-private-key-file=key.pem",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--service-account-issuer=test",
            "--service-account-key-file=cert.pem",
            "--service-account-signing-key-file=key.pem",
            "--service-cluster-ip-range=192.0.2.0/24",
            // No controller is there to create each namespace's service account.
            "--disable-admission-plugins=ServiceAccount",
        ]);
        let mut api_server = Daemon::start(&mut command, folder);
        api_server.wait_for("the API server", |_| {
            self.request(Method::GET, "/readyz").send().ok()?.error_for_status().ok()
        });
        self.api_server = Some(api_server);
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.http.request(method, format!("https://{}{path}", self.address)).bearer_auth(TOKEN)
    }

    pub fn metrics(&self) -> String {
        self.request(Method::GET, "/metrics").send().unwrap().text().unwrap()
    }

    /// Sends a request as the administrator, and demands that it succeeds. A `PATCH` is a merge patch.
    #[track_caller]
    pub fn call(&self, method: Method, path: &str, body: &Value) -> Value {
        let kind = if method == Method::PATCH { "application/merge-patch+json" } else { "application/json" };
        let request = self.request(method, path).header("content-type", kind).body(body.to_string());
        let response = request.send().unwrap();
        assert!(response.status().is_success(), "{path}: {}", response.text().unwrap());
        response.json().unwrap()
    }

    /// Creates a pod, and gives it the status that a kubelet would.
    pub fn run_pod(&self, namespace: &str, pod: &Value) {
        let pods = format!("/api/v1/namespaces/{namespace}/pods");
        self.call(Method::POST, &pods, pod);
        let status = format!("{pods}/{}/status", pod["metadata"]["name"].as_str().unwrap());
        self.call(Method::PATCH, &status, &json!({"status": pod["status"]}));
    }

    /// Creates a namespace with the service account and the roles that our chart gives these values.
    /// Returns the account's token.
    pub fn install_chart_rbac(&self, namespace: &str, values: &Value) -> String {
        self.call(Method::POST, "/api/v1/namespaces", &json!({"metadata": {"name": namespace}}));
        let template =
            ["template", "promprune", "examples/helm/promprune", "--show-only=templates/rbac.yaml"];
        let manifests =
            succeed(self.helm().args(template).args(["--values=-", "-n", namespace]), &values.to_string());
        succeed(self.kubectl().args(["create", "--filename=-", "-n", namespace]), &manifests);
        let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts/promprune/token");
        self.call(Method::POST, &path, &json!({"spec": {}}))["status"]["token"].as_str().unwrap().to_owned()
    }

    /// A kubeconfig for this server, which is reached at `address`.
    pub fn kubeconfig(&self, address: SocketAddr, token: &str, namespace: &str) -> String {
        let authority = self.files.path().join("cert.pem");
        let server = json!({"server": format!("https://{address}"), "certificate-authority": authority});
        let context = json!({"cluster": "test", "user": "test", "namespace": namespace});
        json!({
            "clusters": [{"name": "test", "cluster": server}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": context}],
            "current-context": "test",
        })
        .to_string()
    }

    pub fn kubectl(&self) -> Command {
        client(&self.files, "kubectl")
    }

    pub fn helm(&self) -> Command {
        client(&self.files, "helm")
    }
}

/// A client that knows this server only, whatever clusters the user has.
fn client(files: &TempDir, program: &str) -> Command {
    let mut command = tool("deploy", program);
    command.env_clear().env("HOME", files.path()).env("KUBECONFIG", files.path().join("kubeconfig"));
    command
}
