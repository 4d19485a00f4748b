//! A real VictoriaMetrics and a real vmalert on loopback.

use std::net::TcpListener;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use super::{Daemon, tool};
use crate::support::http::{self, Page};

pub struct VictoriaMetrics {
    url: String,
    _daemon: Daemon,
}

impl VictoriaMetrics {
    /// Starts a server without a cache of answers. The folder's `data` may hold that of an earlier one.
    pub fn start_in(flags: &[&str], folder: TempDir) -> VictoriaMetrics {
        let mut command = tool("victoria", "victoria-metrics");
        command.args(["-storageDataPath=data", "-memory.allowedBytes=256MiB", "-search.disableCache"]);
        let (url, daemon) = listen(command.args(flags), folder);
        VictoriaMetrics { url, _daemon: daemon }
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    /// Lets queries find all that has been written.
    pub fn flush(&self) {
        Page::of(http::request(&format!("{}/internal/force_flush", self.url))).has(200, "");
    }
}

pub struct Vmalert {
    url: String,
    _daemon: Daemon,
}

impl Vmalert {
    /// Evaluates a rule file each second, for the very present, and notifies nobody.
    pub fn start(rule_file: &str, data_source_url: &str) -> Vmalert {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("rules.yml"), rule_file).unwrap();
        let mut command = tool("victoria", "vmalert");
        command.args([
            "-rule=rules.yml",
            "-evaluationInterval=1s",
            "-rule.evalDelay=0s",
            "-notifier.blackhole",
        ]);
        let (url, daemon) = listen(command.arg(format!("-datasource.url={data_source_url}")), folder);
        Vmalert { url, _daemon: daemon }
    }

    /// Each rule with its health and its alerts, as `/api/v1/rules` has them.
    pub fn rules(&self) -> Vec<Value> {
        let page = Page::of(http::request(&format!("{}/api/v1/rules", self.url))).has(200, "");
        let answer: Value = serde_json::from_str(&page.text).unwrap();
        let groups = answer["data"]["groups"].as_array().into_iter().flatten();
        groups.flat_map(|group| group["rules"].as_array().unwrap().clone()).collect()
    }
}

fn listen(command: &mut Command, folder: TempDir) -> (String, Daemon) {
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let mut daemon = Daemon::start(command.arg(format!("-httpListenAddr={address}")), folder);
    let url = format!("http://{address}");
    daemon.wait_for("the server to listen", |_| http::request(&format!("{url}/health")).send().ok());
    (url, daemon)
}
