//! The exporter under test, with history, `top`, a budget, a state directory, a tight memory limit and perhaps a bucket.

use std::process::{Command, Stdio};
use std::time::Duration;

use promprune::history::job_directory;

use super::cluster::Cluster;
use crate::support::clock::Clock;
use crate::support::eventually;
use crate::support::exporter::{Exporter, Folder};
use crate::support::recorded::{block_name, files};
use crate::support::s3::{self, S3};

const MEMORY_LIMIT_MIB: u64 = 64;
pub const BUDGET: usize = 200;

/// What an operator may change in the rule file. No total of the whole cluster depends on it.
#[derive(Clone, Copy, Debug)]
pub struct Rules {
    pub top_count: usize,
    /// A rule of the operator's own comes before the totals.
    pub merges_one_topic_first: bool,
}

impl Rules {
    pub fn text(self) -> String {
        let merge_partitions =
            r"[{source_labels: [topic], regex: '(.+)-partition-\d+', target_label: topic}]";
        let own_rule = r#"{aggregate: 'latency{topic=~"t0-.*"}', by: []}"#;
        let own_rule = if self.merges_one_topic_first { format!("  - {own_rule}") } else { String::new() };
        let top_count = self.top_count;
        format!(
            "
rules:
  - drop: [junk*, ledger_size]
{own_rule}
  - {{aggregate: [messages_total, backlog, latency], by: [], as: global_*, continue: true}}
  - drop: latency
  - aggregate: [messages_total, backlog]
    by: [topic]
    relabel_configs: {merge_partitions}
    top: {{count: {top_count}, of: topic, rank_by: [backlog]}}
"
        )
    }
}

pub struct Rig {
    pub exporter: Exporter,
    pub clock: Clock,
    pub rules: Rules,
    pub s3: S3,
    pub has_bucket: bool,
    config: String,
    /// Holds the state directory, which outlives each process.
    state: Folder,
}

impl Rig {
    pub fn start(cluster: &Cluster, rules: Rules, has_bucket: bool) -> Rig {
        let s3 = S3::start();
        let object_store = if has_bucket { format!(", object_store: '{}'", s3::URL) } else { String::new() };
        let state = Folder::new();
        let clock = Clock::new();
        let targets: Vec<_> = cluster.brokers.iter().map(|broker| broker.target.yaml()).collect();
        let config = format!(
            "
listen: 127.0.0.1:0
state_dir: '{}'
memory_limit: {MEMORY_LIMIT_MIB}MiB
jobs:
  - name: a
    targets: [{}]
    rules: [./rules.yaml]
    budget: {BUDGET}
    timeout: 10m
    limits: {{metric_names: 1000}}
    history: {{retention: 30d, min_interval: 0s{object_store}}}
",
            state.path("").display(),
            targets.join(", ")
        );
        Rig { exporter: serve(&config, rules, &clock, &s3), clock, rules, s3, has_bucket, config, state }
    }

    /// Lets time pass. A round that the job then scrapes by itself ends before the brokers change.
    pub fn advance(&mut self, time: Duration) {
        if self.exporter.has_exited() {
            return self.clock.advance(time);
        }
        self.exporter.wait_until_idle();
        self.clock.advance(time);
        self.exporter.wait_until_idle();
    }

    /// A planned stop. Time passes while it waits for a stalled disk, or for a bucket.
    pub fn stop(&mut self, is_disk_stalled: bool) {
        self.assert_healthy();
        self.exporter.signal("TERM");
        eventually("the exporter exits", || {
            if (is_disk_stalled || self.has_bucket) && self.state.path("checkpoint").exists() {
                self.clock.advance(Duration::from_secs(10));
            }
            self.exporter.has_exited()
        });
        assert!(self.exporter.wait().success());
    }

    pub fn kill(&mut self) {
        self.assert_healthy();
        self.exporter.signal("KILL");
        self.exporter.wait();
    }

    /// Starts a process, and stops it again the moment that it has taken the checkpoint.
    pub fn interrupt_a_start(&self) {
        let folder = folder(&self.config, self.rules);
        let mut command = folder.command();
        prepare(&mut command, &self.clock, &self.s3).stderr(Stdio::null());
        // A shell's `kill` is built in, so it comes within microseconds.
        let mut watcher = Command::new("sh");
        watcher.args(["-c", r#"while [ -e "$1" ] && kill -0 "$2"; do :; done; kill -TERM "$2""#, "sh"]);
        let mut child = command.spawn().unwrap();
        watcher.arg(self.state.path("checkpoint")).arg(child.id().to_string()).status().unwrap();
        eventually("the interrupted start ends", || {
            let has_exited = child.try_wait().unwrap().is_some();
            if !has_exited && self.state.path("checkpoint").exists() {
                self.clock.advance(Duration::from_secs(10));
            }
            has_exited
        });
    }

    pub fn start_again(&mut self, restored_checkpoints: f64) {
        self.exporter = serve(&self.config, self.rules, &self.clock, &self.s3);
        let restored = self.exporter.own(r#"promprune_checkpoints_total{outcome="restored"}"#);
        assert_eq!(restored, Some(restored_checkpoints), "checkpoints restored");
    }

    /// Saves a rule file, and says whether the exporter took it.
    pub fn reload(&self, text: &str) -> bool {
        let reloads = || {
            let own = self.exporter.get("/-/metrics");
            let count =
                |outcome| own.value(&format!("promprune_config_reloads_total{{outcome=\"{outcome}\"}}"));
            (count("success"), count("failure"))
        };
        let before = reloads();
        self.exporter.folder.write("rules.yaml", text);
        self.exporter.signal("HUP");
        eventually("the reload ends", || reloads() != before);
        self.exporter.own("promprune_config_last_reload_successful") == Some(1.0)
    }

    /// The process must have ended.
    pub fn lose_the_disk(&self) {
        std::fs::remove_dir_all(self.state.path("")).unwrap();
    }

    pub fn wait_for_uploads(&self) {
        let backlog = r#"promprune_history_upload_backlog_bytes{job_name="a"}"#;
        eventually("all rounds are in the bucket", || self.exporter.own(backlog) == Some(0.0));
    }

    /// How many blocks on disk have a single round.
    pub fn uncompacted_rounds(&self) -> usize {
        let files = files(&job_directory(&self.state.path(""), "a"));
        files.iter().filter_map(|path| block_name(path)).filter(|name| name.rounds == 1).count()
    }

    pub fn assert_healthy(&self) {
        self.exporter.get("/").has(200, "");
        assert_eq!(self.exporter.own(r#"promprune_job_panics_total{job_name="a"}"#), Some(0.0));
        let process = procfs::process::Process::new(self.exporter.id() as i32).unwrap();
        let status = process.status().unwrap();
        // The limit allows for the code of a release build, which is a fraction of a debug build's.
        let is_debug_build = cfg!(debug_assertions) && std::env::var_os("TESTED_BINARY").is_none();
        let debug_code_kib = if is_debug_build { status.rssfile.unwrap() } else { 0 };
        let peak_mib = (status.vmhwm.unwrap() - debug_code_kib) >> 10;
        assert!(peak_mib < MEMORY_LIMIT_MIB, "the process took {peak_mib} MiB");
    }
}

fn folder(config: &str, rules: Rules) -> Folder {
    Folder::new().with("config.yaml", config).with("rules.yaml", rules.text())
}

fn serve(config: &str, rules: Rules, clock: &Clock, s3: &S3) -> Exporter {
    folder(config, rules).serve_with(|command| prepare(command, clock, s3))
}

fn prepare<'a>(command: &'a mut Command, clock: &Clock, s3: &S3) -> &'a mut Command {
    clock.attach(s3::use_endpoint(command, s3.address).args(["--config", "config.yaml"]))
}
