//! `check --queries` and `suggest` as commands.

use std::fs::File;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::exporter::Folder;

const SCRAPE: &str =
    "# TYPE x gauge\nx{topic=\"a\",partition=\"3\"} 1\nx{topic=\"a\",partition=\"4\"} 2\nunread 1\n";

fn dashboard(title: &str, query: &str) -> String {
    json!({"title": "Topics", "panels": [{"title": title, "targets": [{"expr": query}]}]}).to_string()
}

fn folder() -> Folder {
    Folder::new()
        .with("scrape.prom", SCRAPE)
        .with("rules.yaml", "rules:\n  - {name: topics, aggregate: x, without: [partition]}\n")
        .with("safe.json", dashboard("Total", r#"sum by (topic) (x{pod=~"$pod"})"#))
        .with("changed.json", dashboard("Worst", "max(x)"))
}

/// The exit status, standard output and standard error. Standard input is the scrape.
fn run(folder: &Folder, arguments: &str) -> (i32, String, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_promprune"));
    command.args(arguments.split(' ')).current_dir(folder.path(""));
    let output = command.stdin(File::open(folder.path("scrape.prom")).unwrap()).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (output.status.code().unwrap(), text(output.stdout), text(output.stderr))
}

#[test]
fn only_unaffected_or_allowed_verdicts_exit_0() {
    let folder = folder().with("bad.json", "{").with("empty.prom", "");
    for (arguments, expected) in [
        ("--sample scrape.prom --queries safe.json", 0),
        ("--sample - --queries safe.json safe.json", 0),
        ("--queries safe.json", 1),
        ("--queries safe.json --allow undecided", 0),
        ("--sample - --queries safe.json --queries changed.json", 1),
        ("--sample - --queries safe.json changed.json --allow changed", 0),
        ("--sample - --queries bad.json --allow changed,undecided", 1),
        ("--sample empty.prom --queries safe.json --allow undecided", 1),
        ("--format json", 2),
    ] {
        let (status, out, errors) = run(&folder, &format!("check --rules rules.yaml {arguments}"));
        assert_eq!(status, expected, "{arguments}\n{out}{errors}");
    }
}

#[test]
fn the_table_names_the_panel_the_rule_and_the_reason_as_plain_text() {
    let folder = folder().with("odd.json", dashboard("Red \x1b[31m", "x{\n  partition=\"3\"\n}"));
    let (_, out, _) = run(&folder, "check --rules rules.yaml --sample - --queries safe.json odd.json");
    let expected = r#"
odd.json (Topics)
  broken      panel Red \u{1b}[31m
              x{ partition="3" }
              - rule topics removes the label partition from x, and the query names it (rules.yaml:2:5)

2 queries: 1 unaffected, 0 changed, 1 broken
"#;
    assert!(out.ends_with(expected), "{out}");
}

#[test]
fn json_is_all_that_standard_output_holds() {
    let arguments = "check --rules rules.yaml --sample - --queries safe.json changed.json --format json";
    let report: Value = serde_json::from_str(&run(&folder(), arguments).1).unwrap();
    let summary = json!({"unaffected": 1, "changed": 1, "broken": 0, "undecided": 0, "unreadable": 0});
    assert_eq!(report["summary"], summary);
    let finding = json!({
        "verdict": "changed", "metric": "x", "rule": "topics", "location": "rules.yaml:2:5", "job": null,
        "from": null, "reason": "rule topics sums series of x, and max needs each of them",
    });
    let query = json!({
        "verdict": "changed", "file": "changed.json", "group": "Topics", "kind": "panel", "name": "Worst",
        "query": "max(x)", "in_sample": true, "findings": [finding],
    });
    assert_eq!(report["queries"][1], query);
}

#[test]
fn a_folder_is_searched_whatever_its_files_encoding() {
    let alerts =
        "groups:\r\n- name: g\r\n  rules:\r\n  - alert: A\r\n    expr: |\r\n      x >\r\n      1\r\n";
    let utf16: Vec<u8> = format!("\u{feff}{alerts}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let folder = folder()
        .with("all/a/b/alerts.YML", utf16)
        .with("all/bom.json", format!("\u{feff}{}", dashboard("P", "sum(x)")))
        .with("all/service.yaml", "kind: Service")
        .with("all/notes.txt", "{")
        .with("all/.hidden/old.json", "{")
        .with("none/service.yaml", "kind: Service");
    let (_, out, _) = run(&folder, "check --rules rules.yaml --sample - --queries all");
    assert!(out.ends_with("2 queries: 1 unaffected, 1 changed, 0 broken\n"), "{out}");
    for (path, complaint) in [("none", "none: no queries found"), ("missing", "cannot read missing: ")] {
        let (status, _, errors) = run(&folder, &format!("check --rules rules.yaml --queries {path}"));
        assert!(status == 1 && errors.contains(complaint), "{errors}");
    }
}

#[test]
fn only_a_job_that_merges_targets_loses_their_labels() {
    let config = "jobs:
      - {name: one, targets: ['http://127.0.0.1:1/metrics'], rules: [rules.yaml]}
      - {name: many, targets: ['http://127.0.0.1:1/metrics', 'http://127.0.0.1:2/metrics'], rules: [rules.yaml]}";
    let folder = folder().with("config.yaml", config);
    let check = "check --config config.yaml --sample - --queries safe.json";
    let (status, out, _) = run(&folder, check);
    assert!(
        status == 1 && out.contains("in job many, the job merges its targets, and so loses their label pod")
    );
    assert!(!out.contains("in job one"), "{out}");
    assert_eq!(run(&folder, &format!("{check} --job one")).0, 0);
}

#[test]
fn suggest_writes_a_file_that_check_accepts() {
    let folder = folder().with("bad.json", dashboard("Typo", "sum(x"));
    let (status, yaml, errors) = run(&folder, "suggest --queries safe.json");
    assert_eq!((status, errors.as_str()), (0, "3 series become 1\n"));
    assert!(yaml.contains("# Saves 1 series (33.3%): 2 become 1.\n"), "{yaml}");
    folder.write("suggested.yaml", yaml);
    assert_eq!(run(&folder, "check --rules suggested.yaml --sample - --queries safe.json").0, 0);

    let (status, yaml, errors) = run(&folder, "suggest scrape.prom --queries safe.json bad.json");
    assert!(
        status == 1 && errors.contains("unreadable  panel Typo") && !yaml.contains("aggregate"),
        "{errors}"
    );
}
