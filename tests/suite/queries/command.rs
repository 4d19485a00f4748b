//! `check --queries` and `suggest` as commands.

use serde_json::{Value, json};

use super::run::{dashboard, run};
use crate::support::exporter::Folder;

const SCRAPE: &str =
    "# TYPE x gauge\nx{topic=\"a\",partition=\"3\"} 1\nx{topic=\"a\",partition=\"4\"} 2\nunread 1\n";

fn folder() -> Folder {
    Folder::new()
        .with("scrape.prom", SCRAPE)
        .with("rules.yaml", "rules:\n  - {name: topics, aggregate: x, without: [partition]}\n")
        .with("safe.json", dashboard("Total", r#"sum by (topic) (x{pod=~"$pod"})"#))
        .with("changed.json", dashboard("Worst", "max(x)"))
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
        let (status, out, errors) =
            run(&folder, &format!("check --rules rules.yaml --targets separate {arguments}"));
        assert_eq!(status, expected, "{arguments}\n{out}{errors}");
    }
}

#[test]
fn the_table_names_the_panel_the_rule_and_the_reason_as_plain_text() {
    let folder = folder().with("odd.json", dashboard("Red \x1b[31m", "x{\n  partition=\"3\"\n}"));
    let (_, out, _) =
        run(&folder, "check --rules rules.yaml --targets separate --sample - --queries safe.json odd.json");
    let expected = r#"
file       unaffected  changed  broken
safe.json           1        0       0
odd.json            0        0       1

1 broken: rule topics removes the label partition (rules.yaml:2:5)
  Fix: The query API reads the label from history. For an alert, `promprune migrate` writes the rule that saves it.
  - odd.json: panel Red \u{1b}[31m
      x{ partition="3" }
      rule topics removes the label partition from x, and the query names it

2 queries: 1 unaffected, 0 changed, 1 broken
"#;
    assert!(out.ends_with(expected), "{out}");
}

#[test]
fn json_is_all_that_standard_output_holds() {
    let arguments = "check --rules rules.yaml --targets separate --sample - --queries safe.json changed.json --format json";
    let report: Value = serde_json::from_str(&run(&folder(), arguments).1).unwrap();
    let summary = json!({"unaffected": 1, "changed": 1, "broken": 0, "undecided": 0, "unreadable": 0});
    assert_eq!(report["summary"], summary);
    let finding = json!({
        "verdict": "changed", "metric": "x", "rule": "topics", "location": "rules.yaml:2:5", "job": null,
        "from": null, "reason": "rule topics sums series of x, and max needs each of them",
        "cause": "rule topics merges series by sum, and the query needs each of them",
        "fix": "The query API reads the single series from history. For an alert, `promprune migrate` writes the rule that saves it.",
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
        .with("all/.hidden/rules", "groups: [{rules: [{alert: B, expr: unread}]}]")
        .with("all/.git/old.json", "{")
        .with("none/service.yaml", "kind: Service");
    let (_, out, _) = run(&folder, "check --rules rules.yaml --sample - --queries all");
    assert!(out.contains("3 queries: 2 unaffected, 1 changed, 0 broken\n"), "{out}");
    assert!(out.ends_with("No query was found in all/notes.txt, all/service.yaml.\n"), "{out}");
    for (path, complaint) in [
        ("none", "none: no queries found"),
        ("all none", "put it before --queries"),
        ("missing", "cannot read missing: "),
    ] {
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
        status == 1 && out.contains("in job many, promprune does not give the job's targets the label pod")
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
    assert_eq!(
        run(&folder, "check --rules suggested.yaml --targets separate --sample - --queries safe.json").0,
        0
    );

    let (status, yaml, errors) = run(&folder, "suggest scrape.prom --queries safe.json bad.json");
    assert!(
        status == 1 && errors.contains("- bad.json: panel Typo") && !yaml.contains("aggregate"),
        "{errors}"
    );
}

#[test]
fn with_rules_alone_a_verdict_that_depends_on_merging_is_undecided() {
    let check = "check --rules rules.yaml --sample - --queries safe.json";
    for (flags, status, summary) in [
        ("", 1, "1 undecided"),
        (" --targets separate", 0, "1 unaffected"),
        (" --targets merged --target-labels pod,zone", 0, "1 unaffected"),
        (" --targets merged --target-labels zone", 1, "1 broken"),
    ] {
        let (found, out, _) = run(&folder(), &format!("{check}{flags}"));
        assert!(found == status && out.lines().last().unwrap().contains(summary), "{flags}\n{out}");
    }
}

#[test]
fn one_cause_is_told_once_and_all_lists_every_query() {
    let panels: Vec<_> =
        (0..50).map(|n| json!({"title": format!("P{n}"), "targets": [{"expr": "max(x)"}]})).collect();
    let folder = folder().with("many.json", json!({"panels": panels}).to_string());
    let check = "check --rules rules.yaml --sample - --queries many.json";
    let (_, short, _) = run(&folder, check);
    assert!(short.lines().count() < 25 && short.contains("and 47 more, which --all lists"), "{short}");
    assert!(run(&folder, &format!("{check} --all")).1.contains("panel P49"));
}

#[test]
fn a_baseline_accepts_findings_one_by_one() {
    let folder = folder().with("new.json", dashboard("Least", "min(x)"));
    let check = |rest: &str| {
        run(&folder, &format!("check --rules rules.yaml --sample - --queries changed.json {rest}"))
    };
    assert_eq!(check("--write-baseline known.yaml").0, 0);
    folder.write("released.yaml", include_str!("../../fixtures/baseline-1.yaml"));
    assert_eq!(check("--baseline released.yaml").0, 0);
    assert_eq!(check("--baseline known.yaml").0, 0);

    let (status, out, _) = check("new.json --baseline known.yaml");
    assert!(status == 1 && out.contains("panel Least") && !out.contains("panel Worst"), "{out}");
    folder.write("rules.yaml", "rules: [drop: x]");
    assert_eq!(check("--baseline known.yaml").0, 1, "the query is now worse than was accepted");
    folder.write("rules.yaml", "rules: []");
    assert!(check("--baseline known.yaml").1.contains("entries that fit no finding any more: 1"));
    assert!(check("--write-baseline rules.yaml").2.contains("is not a baseline"));
    folder.write("scrape.gz", crate::support::target::gzipped(SCRAPE.as_bytes()));
    assert!(check("--write-baseline scrape.gz").2.contains("is not a baseline"));
}

#[test]
fn every_command_takes_the_job_that_a_relabel_list_reads() {
    let list = "metric_relabel_configs: [{source_labels: [job, __name__], regex: 'broker;x', action: keep}]";
    let test = "rule_files: [list.yaml]\njob: broker\ntests: [{name: a, input_file: scrape.gz, absent: unread, expect: 'x{topic=\"a\",partition=\"3\"} 1'}]";
    let folder = folder().with("list.yaml", list).with("test.yaml", test);
    folder.write("scrape.gz", crate::support::target::gzipped(SCRAPE.as_bytes()));
    for command in [
        "check --rules list.yaml --sample scrape.prom",
        "check --rules list.yaml --queries changed.json",
        "prune --rules list.yaml scrape.prom",
        "migrate --rules list.yaml --sample scrape.prom --queries changed.json --out new",
    ] {
        let (status, _, errors) = run(&folder, command);
        assert!(status == 1 && errors.contains("--job NAME"), "{command}: {errors}");
        let (status, out, errors) = run(&folder, &format!("{command} --job broker"));
        assert!(status == 0 || !command.contains("--sample"), "{command}: {out}{errors}");
    }
    assert_eq!(
        run(&folder, "prune --rules list.yaml scrape.prom --job broker").2,
        "3 series in, 2 out (1.5 times fewer)\n"
    );
    assert_eq!(run(&folder, "test test.yaml").0, 0);
}

#[test]
fn suggest_drops_what_a_menu_does_not_need_and_names_the_query_that_blocks_a_saving() {
    let menu = json!({"name": "topic", "type": "query", "query": r#"{topic=~".+"}"#, "regex": r#"/topic="([^"]+)"/"#});
    let folder = folder().with("menu.json", json!({"templating": {"list": [menu]}}).to_string());
    folder.write(
        "scrape.prom",
        format!("{SCRAPE}debug{{topic=\"a\",id=\"1\"}} 1\ndebug{{topic=\"a\",id=\"2\"}} 1\n"),
    );
    let (status, yaml, errors) = run(&folder, "suggest --queries menu.json safe.json");
    assert_eq!((status, errors.as_str()), (0, "5 series become 1\n"), "{yaml}");

    folder.write("each.json", dashboard("Each", "x"));
    let (_, yaml, errors) = run(&folder, "suggest --queries safe.json each.json");
    let blocked = "x keeps 2 series for each.json: panel Each: x\n";
    assert!(yaml.contains(blocked) && errors.contains(blocked), "{yaml}");
}

#[test]
fn suggest_spares_what_a_file_that_it_cannot_read_may_query() {
    let folder = folder()
        .with("all/alerts.tf", "rule {\n  expr = \"unread > 1\"\n}")
        .with("all/a.json", dashboard("P", "sum(x)"));
    let (status, yaml, errors) = run(&folder, "suggest --queries all");
    assert!(status == 1 && errors.contains("all/alerts.tf") && !yaml.contains("drop"), "{yaml}{errors}");
}

#[test]
#[cfg(target_os = "linux")]
fn a_command_with_no_scrape_does_not_wait_for_a_terminal() {
    let terminal = std::fs::File::open("/dev/ptmx").unwrap();
    let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_promprune"));
    let errors = command.arg("analyze").stdin(terminal).output().unwrap().stderr;
    assert!(String::from_utf8(errors).unwrap().contains("there is no scrape to read"));
}

#[test]
fn suggest_says_how_to_write_a_retention() {
    let (status, _, errors) =
        run(&Folder::new().with("scrape.prom", ""), "suggest --history 1d scrape.prom --queries none");
    assert!(status == 1 && errors.contains("for a retention, write --history=1d"), "{errors}");
}
