//! Two real Prometheus servers with the same scrapes: one stores them raw, and one stores what promprune serves.
//!
//! The test scrapes promprune itself, and backfills both servers with the times that history recorded. So the
//! answers can be compared exactly, however busy the machine is.

use std::fmt::Write;
use std::process::Command;

use promprune::exposition::{Line, parse_line};
use serde_json::{Value, json};

use crate::harness::{Prometheus, Release, succeed};
use crate::support::exporter::{Exporter, Folder};
use crate::support::target::Target;

/// A job, and the body of each of its targets in each round.
pub struct Job<'a> {
    pub name: &'a str,
    pub pack: &'a str,
    /// The labels of the target of this number.
    pub labels: fn(usize) -> Vec<(&'static str, String)>,
    pub rounds: Vec<Vec<String>>,
}

pub struct Servers {
    pub raw: Prometheus,
    pub pruned: Prometheus,
    /// The time of the last round, as the API takes it.
    pub time: String,
    /// A range that covers all rounds but the first, in which merged counters start at 0.
    pub range: String,
    exporter: Exporter,
    _targets: Vec<Target>,
}

impl Servers {
    pub fn start(job: &Job<'_>) -> Servers {
        let targets: Vec<Target> = job.rounds[0].iter().map(|_| Target::serving("")).collect();
        let group = |(number, target): (usize, &Target)| json!({"targets": [target.address], "labels": Value::from_iter((job.labels)(number))});
        let exporter = Folder::new().serve(
            &json!({"state_dir": "state", "jobs": [{
                "name": job.name, "rules": [job.pack], "timeout": "2m", "history": {"retention": "2d", "min_interval": "0s"},
                "static_configs": Vec::from_iter(targets.iter().enumerate().map(group)),
            }]})
            .to_string(),
        );
        let (mut raw, mut pruned, mut times) = (String::new(), String::new(), Vec::new());
        for bodies in &job.rounds {
            targets.iter().zip(bodies).for_each(|(target, body)| target.serve(body));
            let served = exporter.get("/metrics").has(200, "").text;
            let time = recorded_time(&exporter, times.len());
            for (number, (target, body)) in targets.iter().zip(bodies).enumerate() {
                let own = [("job", job.name.into()), ("instance", target.address.to_string())];
                store(&mut raw, body, &[(job.labels)(number), own.into()].concat(), time);
            }
            store(&mut pruned, &served, &[("job", job.name.into()), ("instance", "promprune".into())], time);
            times.push(time);
        }
        let last = times[times.len() - 1];
        Servers {
            raw: backfilled(&raw),
            pruned: backfilled(&pruned),
            time: format!("{last:.3}"),
            range: format!("{}ms", ((last - times[1]) * 1000.0).round() + 1.0),
            exporter,
            _targets: targets,
        }
    }

    /// Runs `migrate` on the job's own targets, and gives its report.
    pub fn migrate(&self, queries: &std::path::Path, out: &std::path::Path) -> Value {
        let mut command = Command::new(env!("CARGO_BIN_EXE_promprune"));
        command
            .args(["migrate", "--format", "json", "--config"])
            .arg(self.exporter.folder.path("config.yaml"));
        let output = command.arg("--queries").arg(queries).arg("--out").arg(out).output().unwrap();
        serde_json::from_slice(&output.stdout)
            .unwrap_or_else(|_| panic!("{}", String::from_utf8_lossy(&output.stderr)))
    }
}

/// When history recorded the round of this number, in seconds.
fn recorded_time(exporter: &Exporter, round: usize) -> f64 {
    crate::harness::eventually("the round is recorded", || {
        let mut command = Command::new(env!("CARGO_BIN_EXE_promprune"));
        let answer = succeed(command.args(["history", &exporter.url, "up", "--format", "json"]), "");
        let answer: Value = serde_json::from_str(&answer).unwrap();
        answer["data"]["result"][0]["values"][round][0].as_f64()
    })
}

/// Appends a body and its `up` as OpenMetrics. A series keeps a label that it has itself.
fn store(history: &mut String, body: &str, labels: &[(&str, String)], seconds: f64) {
    for line in body.lines().chain(["up 1"]) {
        let Ok(Line::Sample(mut sample)) = parse_line(line.as_bytes()) else { continue };
        for (label, value) in labels {
            if sample.labels.get(label).is_empty() {
                sample.labels.set(label.to_string(), value.clone());
            }
        }
        // Half a millisecond keeps promtool from rounding down into the millisecond before.
        writeln!(history, "{}{} {} {:.4}", sample.name, sample.labels, sample.value, seconds + 0.0005)
            .unwrap();
    }
}

fn backfilled(history: &str) -> Prometheus {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("history"), format!("{history}# EOF\n")).unwrap();
    let mut promtool = Release::Three.promtool();
    promtool.args(["tsdb", "create-blocks-from", "openmetrics", "history", "data"]);
    succeed(promtool.current_dir(folder.path()), "");
    Prometheus::start_in(Release::Three, "{}", folder)
}
