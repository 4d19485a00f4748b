//! The manual's examples for other programs: DuckDB on the files, the `remote_read` block, and the evidence.

#[allow(clippy::duplicate_mod, dead_code, reason = "the test of the manual has a copy of its own")]
#[path = "../../suite/docs/pages.rs"]
mod pages;

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::harness::{Prometheus, Release, succeed, tool};
use crate::support::eventually;
use crate::support::exporter::{Exporter, Folder};
use crate::support::target::Target;

const ROUNDS: u32 = 19;

pub fn example(language: &str, part: &str) -> String {
    let blocks = pages::blocks(Path::new("docs/history.md"));
    blocks.into_iter().find(|block| block.language == language && block.text.contains(part)).unwrap().text
}

/// A compacted block and an open one. The backlog of `audit` peaks in the first, and of `orders` in the second.
fn recorded() -> (Target, Exporter) {
    let target = Target::serving("");
    let job = json!({"name": "broker", "targets": [target.address], "rules": ["pulsar-top"], "history": {"min_interval": "0s"}});
    let exporter = Folder::new().serve(&json!({"state_dir": "state", "jobs": [job]}).to_string());
    for round in 0..ROUNDS {
        let line = |topic: &str, value| {
            format!("pulsar_storage_backlog_size{{topic=\"persistent://a/b/{topic}\"}} {value}\n")
        };
        let audit = if (2..9).contains(&round) { line("audit", 100 - round) } else { String::new() };
        target
            .serve(&format!("{audit}{}pulsar_rate_in{{topic=\"other\"}} 1e9\n", line("orders", round * 10)));
        exporter.get("/metrics").has(200, "");
    }
    eventually("the first block is compacted", || {
        let blocks = std::fs::read_dir(exporter.folder.path("state/history/broker")).into_iter().flatten();
        let blocks = blocks.map(|block| block.unwrap().path()).filter(|path| !path.ends_with("rules"));
        blocks.flat_map(|block| std::fs::read_dir(block).unwrap()).count() == 2 + 4
    });
    (target, exporter)
}

#[test]
fn duckdb_runs_the_manuals_query() {
    let (_target, exporter) = recorded();
    let sql = example("sql", "unnest")
        .replace("/var/lib/promprune", exporter.folder.path("state").to_str().unwrap());
    let rows: Value =
        serde_json::from_str(&succeed(tool("duckdb", "duckdb").args(["-json", "-bail"]), &sql)).unwrap();
    let row = |row: &Value| (row["topic"].clone(), row["peak"].clone(), row["samples"].clone());
    let expected = [("orders", 180.0, ROUNDS), ("audit", 98.0, 7)];
    let expected = expected
        .map(|(topic, peak, count)| (json!(format!("persistent://a/b/{topic}")), json!(peak), json!(count)));
    assert_eq!(Vec::from_iter(rows.as_array().unwrap().iter().map(row)), expected);
}

#[test]
fn the_manuals_remote_read_block_answers_its_queries_and_no_others() {
    let (_target, exporter) = recorded();
    let config = example("yaml", "remote_read:").replace("promprune:9779", &exporter.address().to_string());
    let config = &config[config.find("remote_read:").unwrap()..];
    for release in Release::ALL {
        let prometheus = Prometheus::start(release, config);
        let answered = || exporter.own(r#"promprune_history_queries_answered_total{job_name="broker"}"#);
        let before = answered();
        assert_eq!((prometheus.value("pulsar_storage_backlog_size"), answered()), (None, before));
        assert_eq!(prometheus.value(&example("promql", "topk")), Some(180.0));

        // A refusal reaches the user as a warning.
        let query = format!(r#"{{history="true"{}}}"#, r#",a=~"b|c.+""#.repeat(17));
        let url =
            url::Url::parse_with_params(&format!("{}/api/v1/query", prometheus.url()), [("query", query)]);
        let answer = crate::support::http::request(url.unwrap().as_str()).send().unwrap().text().unwrap();
        assert!(answer.contains("16 regexes at most"), "{answer}");
    }
}

#[test]
fn prometheus_starts_on_the_manuals_evidence() {
    let (_target, exporter) = recorded();
    let script = example("sh", "--format tsdb").replace("http://promprune:9779", &exporter.url);
    for release in Release::ALL {
        let folder = tempfile::tempdir().unwrap();
        let path = Path::new(env!("CARGO_BIN_EXE_promprune")).parent().unwrap();
        succeed(Command::new("/bin/sh").arg("-e").env("PATH", path).current_dir(&folder), &script);

        let prometheus = Prometheus::start_in(release, "{}", folder);
        let all = prometheus.query(r#"{job="broker"}[1h]"#);
        let values = Vec::from_iter(all.iter().flat_map(|series| &series.points).map(|point| point.1));
        assert_eq!(values, Vec::from_iter((0..ROUNDS).map(|round| f64::from(round * 10))));
    }
}
