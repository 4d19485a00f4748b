//! A real Kubernetes API server on loopback. With no nodes it validates and stores, but runs nothing.

use std::fs;
use std::net::TcpListener;
use std::process::Command;

use serde_json::json;
use tempfile::{TempDir, tempdir};

use super::{Daemon, tool};

const TOKEN: &str = "for-this-test-only";

pub struct Kubernetes {
    files: TempDir,
    // In the order in which they stop.
    _api_server: Daemon,
    _etcd: Daemon,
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
        let (files, folder) = (tempdir().unwrap(), tempdir().unwrap());
        fs::write(folder.path().join("cert.pem"), identity.cert.pem()).unwrap();
        fs::write(folder.path().join("key.pem"), identity.signing_key.serialize_pem()).unwrap();
        fs::write(folder.path().join("tokens.csv"), format!("{TOKEN},test,test,system:masters\n")).unwrap();
        let server = json!({"server": format!("https://{api}"), "certificate-authority": folder.path().join("cert.pem")});
        let kubeconfig = json!({
            "clusters": [{"name": "test", "cluster": server}],
            "users": [{"name": "test", "user": {"token": TOKEN}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        });
        fs::write(files.path().join("kubeconfig"), kubeconfig.to_string()).unwrap();

        let mut command = tool("deploy", "kube-apiserver");
        command.args([format!("--etcd-servers=http://{clients}"), format!("--secure-port={}", api.port())]);
        command.args([
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--tls-cert-file=cert.pem",
            "--tls-private-key-file=key.pem",
            "--token-auth-file=tokens.csv",
            "--service-account-issuer=test",
            "--service-account-key-file=cert.pem",
            "--service-account-signing-key-file=key.pem",
            "--service-cluster-ip-range=192.0.2.0/24",
            // No controller is there to create each namespace's service account.
            "--disable-admission-plugins=ServiceAccount",
        ]);
        let mut api_server = Daemon::start(&mut command, folder);
        api_server.wait_for("the API server", |_| {
            let ready = client(&files, "kubectl").args(["get", "--raw=/readyz"]).output().unwrap();
            ready.status.success().then_some(())
        });
        Kubernetes { files, _api_server: api_server, _etcd: etcd }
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
