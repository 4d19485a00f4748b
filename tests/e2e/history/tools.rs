//! The manual's examples for other programs: DuckDB on the files, the `remote_read` block, and the evidence.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use promprune::exposition::{Line, parse_line};
use promprune::simulate::{Cluster, Config};
use serde_json::{Value, json};

use crate::harness::{Prometheus, Release, succeed, tool};
use crate::support::eventually;
use crate::support::exporter::{Exporter, Folder};
use crate::support::manual::example;
use crate::support::target::Target;

const ROUNDS: u32 = 19;

fn start() -> (Target, Exporter) {
    let target = Target::serving("");
    let job = json!({"name": "broker", "targets": [target.address], "rules": ["pulsar-top"], "history": {"min_interval": "0s"}});
    let exporter = Folder::new().serve(&json!({"state_dir": "state", "jobs": [job]}).to_string());
    (target, exporter)
}

/// A compacted block and three of one round. The backlog of `audit` peaks in the first, and of `orders` in the last.
fn recorded() -> (Target, Exporter) {
    let (target, exporter) = start();
    for round in 0..ROUNDS {
        let line = |topic: &str, value| {
            format!("pulsar_storage_backlog_size{{topic=\"persistent://a/b/{topic}\"}} {value}\n")
        };
        let audit = if (2..9).contains(&round) { line("audit", 100 - round) } else { String::new() };
        target
            .serve(&format!("{audit}{}pulsar_rate_in{{topic=\"other\"}} 1e9\n", line("orders", round * 10)));
        exporter.get("/metrics").has(200, "");
    }
    wait_for_compaction(&exporter);
    (target, exporter)
}

fn blocks(exporter: &Exporter) -> Vec<PathBuf> {
    let entries = fs::read_dir(exporter.folder.path("state/history/broker")).into_iter().flatten();
    let paths = entries.map(|entry| entry.unwrap().path());
    paths.filter(|path| path.extension().is_some_and(|extension| extension == "parquet")).collect()
}

fn wait_for_compaction(exporter: &Exporter) {
    eventually("the first block is compacted", || {
        let recorded = exporter.own(r#"promprune_history_rounds_recorded_total{job_name="broker"}"#);
        recorded == Some(ROUNDS.into()) && blocks(exporter).len() == 1 + 3
    });
}

fn duckdb(sql: &str, state_dir: &Path) -> Vec<Value> {
    let sql = sql.replace("/var/lib/promprune", state_dir.to_str().unwrap());
    serde_json::from_str(&succeed(tool("duckdb", "duckdb").args(["-json", "-bail"]), &sql)).unwrap()
}

#[test]
fn duckdb_runs_the_manuals_query() {
    let (_target, exporter) = recorded();
    let rows = duckdb(&example("sql", "unnest"), &exporter.folder.path("state"));
    let row = |row: &Value| (row["topic"].clone(), row["peak"].clone(), row["samples"].clone());
    let expected = [("orders", 180.0, ROUNDS), ("audit", 98.0, 7)];
    let expected = expected
        .map(|(topic, peak, count)| (json!(format!("persistent://a/b/{topic}")), json!(peak), json!(count)));
    assert_eq!(Vec::from_iter(rows.iter().map(row)), expected);
}

#[test]
fn duckdb_gives_each_sample_once_though_a_block_lies_beside_those_that_it_covers() {
    // Rates have a divisor, counters of bytes have steps, and the last two share their pages.
    const NAMES: [&str; 7] = [
        "float",
        "pulsar_msg_backlog",
        "pulsar_producers_count",
        "pulsar_rate_in",
        "pulsar_in_bytes_total",
        "pulsar_rate_out",
        "pulsar_storage_read_rate",
    ];
    let (target, exporter) = start();
    let copy = Folder::new();
    let copy_blocks = || {
        for path in blocks(&exporter) {
            let name = path.file_name().unwrap().to_str().unwrap();
            copy.write(&format!("history/broker/{name}"), fs::read(&path).unwrap());
        }
    };
    let mut cluster = Cluster::new(Config { topics: 40, ..Config::default() });
    let mut expected = Vec::new();
    for round in 0..ROUNDS {
        cluster.advance(Duration::from_secs(60));
        cluster.replace_topics(0.1);
        let body = format!("{}float{{topic=\"a\"}} {}\n", cluster.body(0), f64::from(round) / 7.0);
        for line in body.lines() {
            if let Line::Sample(sample) = parse_line(line.as_bytes()).unwrap()
                && let topic = sample.labels.get("topic")
                && !topic.is_empty()
                && NAMES.contains(&&*sample.name)
            {
                expected.push(format!("{} {round} {topic} {}", sample.name, sample.value));
            }
        }
        target.serve(&body);
        exporter.get("/metrics").has(200, "");
        if round == 9 {
            eventually("ten rounds are written", || blocks(&exporter).len() == 10);
            copy_blocks();
        }
    }
    wait_for_compaction(&exporter);
    copy_blocks();

    let manual = example("sql", "unnest");
    let definitions = &manual[..manual.rfind("\nSELECT").unwrap()];
    let of_name = |name| format!("SELECT '{name}' AS name, * FROM samples('{name}')");
    let sql = format!(
        "{definitions} SELECT name, dense_rank() OVER (ORDER BY time) - 1 AS round, label_value, value::TEXT AS value
         FROM ({}) JOIN label USING (filename, label_table, label_set) WHERE label = 'topic';",
        NAMES.map(of_name).join(" UNION ALL ")
    );
    let line = |row: &Value| {
        let text = |column: &str| row[column].as_str().unwrap();
        let value: f64 = text("value").parse().unwrap();
        format!("{} {} {} {value}", text("name"), row["round"], text("label_value"))
    };
    let mut found = Vec::from_iter(duckdb(&sql, &copy.path("")).iter().map(line));
    found.sort();
    expected.sort();
    assert_eq!(expected.len(), ROUNDS as usize * (1 + 6 * 40));
    assert_eq!(found, expected);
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
        let query = example("promql", "topk");
        assert_eq!(prometheus.value(&query.replace(')', r#"{history="true"})"#)), Some(180.0));
        let url = url::Url::parse_with_params(&format!("{}/api/v1/query", exporter.url), [("query", query)]);
        crate::support::http::Page::of(crate::support::http::request(url.unwrap().as_str()))
            .has(200, r#","180"]"#);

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
