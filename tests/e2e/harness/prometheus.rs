//! A real Prometheus on loopback, and its promtool.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::process::Command;

use serde_json::{Value, json};

use super::tools::output;
use super::{Daemon, eventually, tool};

#[derive(Clone, Copy, Debug)]
pub enum Release {
    Two,
    Three,
}

impl Release {
    pub const ALL: [Release; 2] = [Release::Two, Release::Three];

    pub fn promtool(self) -> Command {
        self.tool("promtool")
    }

    fn tool(self, program: &str) -> Command {
        match self {
            Release::Two => tool("prometheus2", program),
            Release::Three => tool("prometheus3", program),
        }
    }
}

/// Demands that both releases' promtool can parse a body. Their advice on style (exit status 3) is ignored.
#[track_caller]
pub fn assert_parses(body: &str) {
    for release in Release::ALL {
        let result = output(release.promtool().args(["check", "metrics"]), body);
        let complaint = String::from_utf8_lossy(&result.stderr);
        assert!(matches!(result.status.code(), Some(0 | 3)), "promtool {release:?}: {complaint}");
    }
}

/// One series of a query's result. An instant vector's has one point.
#[derive(Clone, Debug, PartialEq)]
pub struct Series {
    pub labels: BTreeMap<String, String>,
    /// Seconds since 1970, and the value.
    pub points: Vec<(f64, f64)>,
}

pub struct Prometheus {
    url: String,
    client: reqwest::blocking::Client,
    _daemon: Daemon,
}

impl Prometheus {
    /// Seconds between the scrapes of [`Prometheus::scraping`], and their time-out. A busy machine needs them.
    pub const INTERVAL: f64 = 3.0;

    /// Starts a server. `scrape_configs` is that key's list.
    pub fn scraping(release: Release, scrape_configs: &Value) -> Prometheus {
        let interval = format!("{}s", Self::INTERVAL);
        let global = json!({"scrape_interval": interval, "scrape_timeout": interval});
        Prometheus::start(release, &json!({"global": global, "scrape_configs": scrape_configs}).to_string())
    }

    /// Starts a server with this `prometheus.yml`, and waits until it answers queries.
    pub fn start(release: Release, config: &str) -> Prometheus {
        Prometheus::start_in(release, config, tempfile::tempdir().unwrap())
    }

    /// The same in a given folder, whose `data` may already hold blocks.
    pub fn start_in(release: Release, config: &str, folder: tempfile::TempDir) -> Prometheus {
        std::fs::write(folder.path().join("prometheus.yml"), config).unwrap();
        let mut command = release.tool("prometheus");
        command.args(["--config.file=prometheus.yml", "--storage.tsdb.path=data"]);
        command.args(["--web.listen-address=127.0.0.1:0", "--scrape.discovery-reload-interval=1s"]);
        command.arg("--web.enable-remote-write-receiver");
        let mut daemon = Daemon::start(&mut command, folder);

        let url = format!("http://{}", daemon.wait_for_log(r#"msg="Listening on".* address=(\S+)\s"#));
        promprune::config::tls::PROVIDER.as_ref().clone().install_default().ok();
        let client = reqwest::blocking::Client::builder().no_proxy().build().unwrap();
        daemon.wait_for("Prometheus to be ready", |_| {
            client.get(format!("{url}/-/ready")).send().ok()?.error_for_status().ok()
        });
        Prometheus { url, client, _daemon: daemon }
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    /// The whole answer from `/api/v1/PATH`, which may be an error.
    #[track_caller]
    pub fn ask(&self, path: &str, parameters: &[(&str, &str)]) -> Value {
        let url = url::Url::parse_with_params(&format!("{}/api/v1/{path}", self.url), parameters).unwrap();
        self.client.get(url).send().unwrap().json().unwrap()
    }

    /// The `data` of an answer from `/api/v1/PATH`.
    #[track_caller]
    pub fn api(&self, path: &str, parameters: &[(&str, &str)]) -> Value {
        let mut answer = self.ask(path, parameters);
        assert_eq!(answer["status"], "success", "{parameters:?}: {answer}");
        answer["data"].take()
    }

    /// Evaluates a vector or range expression now. `x[1h]` gives the stored samples.
    #[track_caller]
    pub fn query(&self, expression: &str) -> Vec<Series> {
        let point = |pair: &Value| (pair[0].as_f64().unwrap(), pair[1].as_str().unwrap().parse().unwrap());
        let data = self.api("query", &[("query", expression)]);
        let series = data["result"].as_array().unwrap().iter().map(|series| Series {
            labels: serde_json::from_value(series["metric"].clone()).unwrap(),
            points: match series["values"].as_array() {
                Some(points) => points.iter().map(point).collect(),
                None => vec![point(&series["value"])],
            },
        });
        series.collect()
    }

    /// The value of an expression that has at most one series.
    #[track_caller]
    pub fn value(&self, expression: &str) -> Option<f64> {
        let result = self.query(expression);
        assert!(result.len() <= 1, "{expression} has {} series", result.len());
        result.first().map(|series| series.points[0].1)
    }

    /// Waits until the expression has a result, as `count(up == 1) == 3` has once it is true.
    #[track_caller]
    pub fn wait_for(&self, expression: &str) -> Vec<Series> {
        eventually(expression, || Some(self.query(expression)).filter(|result| !result.is_empty()))
    }

    /// Waits until each of that many targets has been scraped well, in a scrape that began after `time`.
    #[track_caller]
    pub fn wait_for_scrapes(&self, targets: usize, time: f64) {
        self.wait_for(&format!("count(timestamp(up) > {time} and up == 1) == {targets}"));
    }
}

/// An entry of `scrape_configs` for one path of an exporter.
pub fn scrape_config(job: &str, exporter: SocketAddr, path: &str) -> Value {
    json!({"job_name": job, "metrics_path": path, "honor_labels": true, "static_configs": [{"targets": [exporter]}]})
}

/// The present, as Prometheus writes a time.
pub fn now() -> f64 {
    std::time::UNIX_EPOCH.elapsed().unwrap().as_secs_f64()
}
