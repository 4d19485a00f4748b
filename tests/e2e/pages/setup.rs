//! A scrape and rules for the pages to show, and the commands that show them.

use std::fs;
use std::process::Command;

use promprune::simulate::{Cluster, Config};
use tempfile::TempDir;

use super::browser::Browser;
use crate::harness::Daemon;

pub const MARKUP: &str = "<img src=x onerror=document.body.remove()>";
pub const RULES: &str = r#"rules:
  - name: no-latency-buckets
    drop: [pulsar_*_latency_*, pulsar_entry_size_*]

  - name: cluster-totals
    aggregate: 'pulsar_rate_*{topic!=""}'
    by: [cluster]
    as: global_*
    continue: true

  - name: partitions-into-topics
    aggregate:
      - 'pulsar_rate_*{topic!=""}'
      - 'pulsar_msg_backlog{topic!=""}'
    by: [cluster, namespace, topic]
    relabel_configs:
      - source_labels: [topic]
        regex: '(.+)-partition-\d+'
        target_label: topic

  - name: no-cursors
    drop: pulsar_ml_cursor_*

  - name: nothing-else-per-topic
    drop: '{topic!=""}'
"#;

pub fn pulsar_scrape() -> String {
    let mut cluster = Cluster::new(Config { topics: 100, namespaces: 4, ..Config::default() });
    cluster.advance(std::time::Duration::from_secs(30));
    cluster.body(0)
}

/// Enough series with one bad value to bring it into the table of labels.
pub fn hostile_lines() -> String {
    (0..500).map(|number| format!("odd{{n=\"{number}\",note=\"{MARKUP}\u{1b}[2J\"}} 1\n")).collect()
}

pub fn folder(scrape: &str, rules: &str) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("broker.prom"), scrape).unwrap();
    fs::write(folder.path().join("rules.yaml"), rules).unwrap();
    folder
}

pub fn analyze(options: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_promprune"));
    command.args(["analyze", "broker.prom", "--rules", "rules.yaml"]).args(options);
    command
}

pub fn workbench(folder: TempDir, options: &[&str]) -> (Daemon, Browser) {
    let mut daemon = Daemon::start(analyze(&["--web", "--listen", "127.0.0.1:0"]).args(options), folder);
    let browser = Browser::open(&daemon.wait_for_log(r"(http://\S+) "));
    (daemon, browser)
}

pub fn number(text: &str) -> i64 {
    text.replace(',', "").parse().expect(text)
}

/// Demands that the fourth column of a table of the `pulsar` pack's rules adds up to the saving of the whole.
#[track_caller]
pub fn assert_savings_add_up(browser: &Browser, table: &str) {
    browser.wait_for(&format!("{table} tfoot"), "Total");
    let numbers = |selector: &str| -> Vec<i64> {
        browser.texts(&format!("{table} {selector}")).iter().map(|text| number(text)).collect()
    };
    let savings = numbers("tbody td:nth-child(4)");
    let total = numbers("tfoot .number");
    assert_eq!(total[1..], [total[0] - total[2], savings.iter().sum()], "{savings:?}");
    let names = browser.texts(&format!("{table} tbody code"));
    let continues = names.iter().position(|name| name == "pulsar-global").unwrap();
    assert!(savings[continues] < 0 && total[2] > total[0] / 2, "{savings:?}");
}
