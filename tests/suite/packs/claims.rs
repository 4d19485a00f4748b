//! Puts each query in the tables of `docs/packs/` to `check --queries`.
//!
//! Such a table starts with the column "Query". A column that is headed by a pack or by a rule file of
//! the page holds verdicts, and "Write instead" holds a query that must work under the first of those.

use std::fs;
use std::process::Command;

use regex::Regex;
use serde_json::{Value, json};

use super::fixture;
use crate::support::exporter::Folder;

struct Page {
    name: &'static str,
    /// Joined into one sample.
    fixtures: &'static [&'static str],
    /// Series that the tables read and the lab's servers do not print.
    also: &'static str,
    /// What `…_` stands for.
    prefix: &'static str,
}

const PLAIN: Page = Page { name: "", fixtures: &[], also: "", prefix: "" };

/// What one page says of one pack: each query, with its verdict.
struct Claims {
    rules: String,
    verdicts: Vec<(String, String)>,
    replacements: Vec<String>,
}

impl Page {
    fn check(&self) {
        let text = fs::read_to_string(format!("docs/packs/{}.md", self.name)).unwrap();
        let sample: String = self.fixtures.iter().map(|name| fixture(name)).collect();
        let folder = Folder::new().with("sample.prom", sample + self.also);
        for file in Regex::new(r"(?s)```yaml title=(\S+)\n(.*?)```").unwrap().captures_iter(&text) {
            folder.write(&file[1], &file[2]);
        }
        let all = claims(&text.replace("…_", self.prefix));
        assert!(!all.is_empty(), "the page has no table of queries");
        let faults: Vec<_> = all.iter().flat_map(|claims| claims.faults(&folder)).collect();
        assert!(faults.is_empty(), "{}", faults.join("\n"));
    }
}

fn claims(page: &str) -> Vec<Claims> {
    let cells = |row: &str| -> Vec<String> { row.split('|').map(|cell| cell.trim().to_owned()).collect() };
    let code = |cell: &str| Some(cell.strip_prefix('`')?.strip_suffix('`')?.to_owned());
    let mut found = Vec::new();
    for table in page.split("\n\n").filter(|paragraph| paragraph.starts_with("| Query |")) {
        let rows: Vec<_> = table.lines().map(cells).collect();
        let head = &rows[0];
        let rows = &rows[2..];
        let mut instead = head.iter().position(|title| title == "Write instead");
        for (column, rules) in head.iter().enumerate().filter_map(|(at, title)| Some((at, code(title)?))) {
            let verdicts = rows.iter().map(|row| (code(&row[1]).unwrap(), row[column].clone())).collect();
            let replacements = instead.take().into_iter().flat_map(|at| rows.iter().map(move |row| &row[at]));
            let replacements = replacements.filter(|cell| !cell.is_empty()).map(|cell| code(cell).unwrap());
            found.push(Claims { rules, verdicts, replacements: replacements.collect() });
        }
    }
    found
}

impl Claims {
    fn faults(&self, folder: &Folder) -> Vec<String> {
        let working = self.replacements.iter().map(|query| (query.clone(), "unaffected".to_owned()));
        let expected: Vec<_> = self.verdicts.iter().cloned().chain(working).collect();
        let alerts: Vec<_> = expected.iter().map(|(query, _)| json!({"alert": "A", "expr": query})).collect();
        folder.write("alerts.json", json!({"groups": [{"name": "page", "rules": alerts}]}).to_string());

        let check = "check --targets merged --sample sample.prom --queries alerts.json --format json";
        let report: Value = serde_json::from_str(&self.run(folder, check)).unwrap();
        let judged = report["queries"].as_array().unwrap();
        assert_eq!(judged.len(), expected.len());
        let wrong =
            judged.iter().zip(&expected).filter(|(judged, (_, verdict))| judged["verdict"] != **verdict);
        let mut faults: Vec<_> = wrong
            .map(|(judged, (query, verdict))| {
                let found = &judged["verdict"];
                let why = &judged["findings"][0]["reason"];
                format!("{}: {query} is {found}, not {verdict}: {why}", self.rules)
            })
            .collect();

        // A query on a misspelt name has no result before or after, and so is unaffected too.
        let served = format!("\n{}", self.run(folder, "prune sample.prom"));
        let name = Regex::new(r"\b([a-z]+_\w+)\b( ?[^( \w]| *$| (or|and) )").unwrap();
        let grouping = Regex::new(r"by \(.*?\)|\{.*?\}").unwrap();
        for (query, _) in expected.iter().filter(|(_, verdict)| verdict != "broken") {
            for found in name.captures_iter(&grouping.replace_all(query, "")) {
                if !['{', ' '].iter().any(|next| served.contains(&format!("\n{}{next}", &found[1]))) {
                    faults.push(format!("{}: {} is not served", self.rules, &found[1]));
                }
            }
        }
        faults
    }

    fn run(&self, folder: &Folder, arguments: &str) -> String {
        let mut command = Command::new(env!("CARGO_BIN_EXE_promprune"));
        command.args(arguments.split(' ')).args(["--rules", &self.rules]).current_dir(folder.path(""));
        let output = command.output().unwrap();
        assert!(!output.stdout.is_empty(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }
}

#[test]
fn pulsar() {
    let also = "pulsar_function_user_exceptions_total{cluster=\"lab\",name=\"enrich\"} 0\n";
    Page { name: "pulsar", fixtures: &["pulsar/5.0.2"], also, ..PLAIN }.check();
}

#[test]
fn pulsar_dashboards() {
    Page { name: "pulsar-dashboards", fixtures: &["pulsar/5.0.2"], ..PLAIN }.check();
}

#[test]
fn bookkeeper() {
    Page { name: "bookkeeper", fixtures: &["pulsar/bookie-4.17.3"], ..PLAIN }.check();
}

#[test]
fn kafka() {
    Page { name: "kafka", fixtures: &["kafka/broker-degraded"], ..PLAIN }.check();
}

#[test]
fn kafka_exporter() {
    Page { name: "kafka-exporter", fixtures: &["kafka/exporter"], ..PLAIN }.check();
}

#[test]
fn kafka_clients() {
    let prefix = "kafka_consumer_consumer_fetch_manager_metrics_";
    Page { name: "kafka-clients", fixtures: &["kafka/clients"], prefix, ..PLAIN }.check();
}

#[test]
fn flink() {
    let fixtures = &["flink/taskmanager", "flink/jobmanager"];
    Page { name: "flink", fixtures, prefix: "flink_taskmanager_job_task_", ..PLAIN }.check();
}

#[test]
fn zookeeper() {
    let also = "zk_up 1\nzk_ruok 1\nzk_server_leader 1\n";
    Page { name: "zookeeper", fixtures: &["zookeeper/leader"], also, ..PLAIN }.check();
}
