//! The workbench, the HTML report and the status page, in a real browser.

mod browser;
mod history;
mod status;

use std::fs;
use std::process::Command;

use promprune::simulate::{Cluster, Config};
use serde_json::json;
use tempfile::TempDir;

use crate::harness::{Daemon, succeed};
use browser::Browser;

const MARKUP: &str = "<img src=x onerror=document.body.remove()>";
const RULES: &str = r#"rules:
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

fn cluster() -> Cluster {
    let mut cluster = Cluster::new(Config { topics: 200, namespaces: 4, ..Config::default() });
    cluster.advance(std::time::Duration::from_secs(30));
    cluster
}

fn folder(more_lines: &str) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("broker.prom"), cluster().body(0) + more_lines).unwrap();
    fs::write(folder.path().join("rules.yaml"), RULES).unwrap();
    folder
}

/// Enough series with one bad value to bring it into the table of labels.
fn hostile_lines() -> String {
    (0..500).map(|number| format!("odd{{n=\"{number}\",note=\"{MARKUP}\u{1b}[2J\"}} 1\n")).collect()
}

fn analyze(options: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_promprune"));
    command.args(["analyze", "broker.prom", "--rules", "rules.yaml"]).args(options);
    command
}

fn workbench(more_lines: &str) -> (Daemon, Browser) {
    let mut daemon = Daemon::start(&mut analyze(&["--web", "--listen", "127.0.0.1:0"]), folder(more_lines));
    let browser = Browser::open(&daemon.wait_for_log(r"(http://\S+) "));
    (daemon, browser)
}

#[test]
fn the_workbench_follows_what_is_typed() {
    let (daemon, browser) = workbench("");
    browser.wait_for("#rules", "no-cursors drop: matched nothing");
    browser.wait_for("[data-mark='400 → 2']", "cluster-totals");
    browser.type_into("#search", "rate_in");
    let after = browser.wait_for("#after", "global_pulsar_rate_in{");
    assert!(!after.contains("-partition-") && browser.wait_for("#before", "").contains("-partition-"));
    browser.wait_for("#series h3", "Before the first 100 of 20");
    browser.assert_presentable("workbench");
    let totals = browser.wait_for("#totals", "from");
    browser.type_into("#editor", "  - dorp: jvm_*");
    browser.wait_for(
        "#error",
        "editor:26:5: unknown key \"dorp\": did you mean \"drop\"?\n 26 |   - dorp: jvm_*",
    );
    browser.wait_for("[data-kind=bad]", "dorp");
    browser.assert_presentable("workbench-error");

    const BACKSPACE: &str = "\u{e003}";
    browser.type_into("#editor", &(BACKSPACE.repeat("dorp: jvm_*".len()) + "drop: jvm_*"));
    browser.wait_for("#lines > [data-kind=good]:last-child", "drop: jvm_*");
    assert_eq!(browser.wait_for("#error", ""), "");
    assert_ne!(browser.wait_for("#totals", "from"), totals);
    let download = browser.evaluate("decodeURIComponent(document.querySelector('#download').href)");
    assert!(download.as_str().unwrap().ends_with(&format!(",{RULES}  - drop: jvm_*")));

    // If the text scrolled by itself, it would slide away from its line numbers.
    browser.type_into("#editor", &format!("{}# {}", "\n".repeat(20), "wide ".repeat(20)));
    let scrolled = "['scrollTop', 'scrollLeft'].map(way => document.querySelector('#editor')[way])";
    assert_eq!(browser.evaluate(scrolled), json!([0, 0]));

    drop(daemon);
    browser.type_into("#search", "x");
    browser.wait_for("#error", "No answer from promprune");
}

#[test]
fn the_workbench_shows_markup_as_text() {
    let (_daemon, browser) = workbench(&hostile_lines());
    browser.type_into("#search", "odd");
    for place in ["#before", "#after", "#labels"] {
        browser.wait_for(place, &format!(r"{MARKUP}\u{{1b}}[2J"));
    }
    browser.type_into("#editor", &format!("  - {MARKUP}: 1"));
    browser.wait_for("#error", MARKUP);
    assert_eq!(browser.evaluate("document.images.length"), 0);
}

#[test]
fn the_report_stands_alone() {
    let folder = folder(&hostile_lines());
    let page = folder.path().join("report.html");
    fs::write(&page, succeed(analyze(&["--format", "html"]).current_dir(&folder), "")).unwrap();

    let browser = Browser::open(&format!("file://{}", page.display()));
    browser.wait_for("#labels", MARKUP);
    assert_eq!(browser.evaluate("document.querySelectorAll('img, script').length"), 0);
    assert_eq!(browser.evaluate("performance.getEntriesByType('resource').length"), 0);
    let widths =
        browser.evaluate("[...document.querySelectorAll('#totals .bars i')].map(bar => bar.offsetWidth)");
    let (before, after) = (widths[0].as_u64().unwrap(), widths[1].as_u64().unwrap());
    assert!(0 < after && after < before / 5, "{widths}");
    browser.assert_presentable("report");
}
