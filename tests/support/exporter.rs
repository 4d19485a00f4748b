//! The real binary, serving from a scratch folder.

use std::fs::File;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus};
use std::sync::LazyLock;

use reqwest::blocking::RequestBuilder;
use tempfile::TempDir;

use super::http::{self, Page};
use super::target::Closed;
use super::{eventually, s3};

const FROM_CONFIG: [&str; 4] = ["--config", "config.yaml", "--listen", "127.0.0.1:0"];

pub struct Folder(TempDir);

impl Folder {
    pub fn new() -> Folder {
        Folder(tempfile::tempdir().unwrap())
    }

    pub fn with(self, name: &str, content: impl AsRef<[u8]>) -> Folder {
        self.write(name, content);
        self
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    /// Replaces a file in one step.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(".new"), content).unwrap();
        std::fs::rename(self.path(".new"), self.path(name)).unwrap();
    }

    /// `promprune serve`, to be run in this folder. `TESTED_BINARY` names another build, such as a release.
    /// Its S3 server refuses connections, until [`s3::use_endpoint`] names another.
    pub fn command(&self) -> Command {
        let binary = std::env::var_os("TESTED_BINARY").unwrap_or(env!("CARGO_BIN_EXE_promprune").into());
        let mut command = Command::new(binary);
        command.arg("serve").current_dir(self.0.path());
        static NO_BUCKET: LazyLock<Closed> = LazyLock::new(Closed::new);
        s3::use_endpoint(&mut command, NO_BUCKET.address);
        command
    }

    pub fn serve(self, config: &str) -> Exporter {
        self.write("config.yaml", config);
        self.serve_with(|command| command.args(FROM_CONFIG))
    }

    pub fn serve_with_s3(self, config: &str, endpoint: SocketAddr) -> Exporter {
        self.write("config.yaml", config);
        self.serve_with(|command| s3::use_endpoint(command, endpoint).args(FROM_CONFIG))
    }

    pub fn serve_with(self, prepare: impl FnOnce(&mut Command) -> &mut Command) -> Exporter {
        let log = File::create(self.path("log")).unwrap();
        let child = prepare(&mut self.command()).stderr(log).spawn().unwrap();
        let mut exporter = Exporter { child, folder: self, url: String::new() };
        eventually("the exporter listens", || {
            assert!(!exporter.has_exited(), "it did not start: {}", exporter.log());
            let log = exporter.log();
            let rest = log.split_once("listening on ").and_then(|(_, rest)| rest.split_once([' ', '"']));
            rest.map(|(url, _)| exporter.url = url.to_owned()).is_some()
        });
        exporter
    }
}

/// Killed when dropped.
pub struct Exporter {
    child: Child,
    pub folder: Folder,
    pub url: String,
}

impl Exporter {
    /// An exporter with one job, named `a`. `keys` are the job's other keys, in YAML's flow style.
    pub fn job(keys: &str) -> Exporter {
        Folder::new().serve(&job(keys))
    }

    pub fn address(&self) -> SocketAddr {
        self.url.split_once("//").unwrap().1.parse().unwrap()
    }

    pub fn request(&self, path: &str) -> RequestBuilder {
        http::request(&format!("{}{path}", self.url))
    }

    pub fn get(&self, path: &str) -> Page {
        Page::of(self.request(path))
    }

    /// Scrapes the first job as a Prometheus with this `scrape_timeout` would.
    pub fn scrape_within(&self, seconds: f64) -> Page {
        Page::of(self.request("/metrics").header("X-Prometheus-Scrape-Timeout-Seconds", seconds.to_string()))
    }

    /// A request for `url` that uses the exporter as its HTTP proxy.
    pub fn through(&self, url: &str) -> RequestBuilder {
        http::client().proxy(reqwest::Proxy::http(&self.url).unwrap()).build().unwrap().get(url)
    }

    /// The value of one of the exporter's own series.
    pub fn own(&self, series: &str) -> Option<f64> {
        self.get("/-/metrics").value(series)
    }

    /// Returns once no round is due or in flight.
    pub fn wait_until_idle(&self) {
        eventually("the jobs are idle", || {
            let own = self.get("/-/metrics").text;
            let mut waiting =
                own.lines().filter(|line| line.starts_with("promprune_job_waiting_requests{")).peekable();
            waiting.peek().is_some() && waiting.all(|line| line.ends_with(" 0"))
        });
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(self.folder.path("log")).unwrap()
    }

    #[cfg(unix)]
    pub fn signal(&self, name: &str) {
        let kill = format!("kill -{name} {}", self.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    }

    pub fn has_exited(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    pub fn wait(&mut self) -> ExitStatus {
        eventually("the exporter exits", || self.has_exited());
        self.child.wait().unwrap()
    }
}

impl Drop for Exporter {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!("the exporter's log:\n{}", self.log());
        }
    }
}

/// The config of [`Exporter::job`].
pub fn job(keys: &str) -> String {
    format!("jobs:\n  - {{name: a, {keys}}}\n")
}
