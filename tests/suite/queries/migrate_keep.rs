//! `keep.yaml` has the cheapest rules that save the alerts which are left.

use serde_json::{Value, json};

use super::run::{dashboard, read, run};
use crate::support::exporter::Folder;

const RULES: &str = "rules:
  - {aggregate: size, by: [], as: global_*}
  - drop: [sent_total, latency]
  - {aggregate: backlog, by: [namespace]}
";

/// Each metric has 2 namespaces of 10 topics.
fn folder(alerts: &[&str]) -> Folder {
    let family = |name: &str, metric_type: &str, parts: &[&str]| {
        let lines = (0..20).flat_map(|n| {
            parts
                .iter()
                .map(move |part| format!("{name}{part}namespace=\"n{}\",topic=\"t{n}\"}} {n}\n", n / 10))
        });
        format!("# TYPE {name} {metric_type}\n{}", String::from_iter(lines))
    };
    let scrape = [
        family("size", "gauge", &["{"]),
        family("backlog", "gauge", &["{"]),
        family("sent_total", "counter", &["{"]),
        family("latency", "histogram", &["_bucket{le=\"1\",", "_bucket{le=\"+Inf\",", "_sum{", "_count{"]),
    ];
    let rule = |text: &&str| match text.split_once(" := ") {
        Some((name, query)) => json!({"record": name, "expr": query}),
        None => json!({"alert": "A", "expr": text}),
    };
    let rules = Vec::from_iter(alerts.iter().map(rule));
    Folder::new()
        .with("scrape.prom", scrape.concat())
        .with("rules.yaml", RULES)
        .with("in/alerts.json", json!({"groups": [{"name": "g", "rules": rules}]}).to_string())
        .with("in/d.json", dashboard("P", "sum(size) + sum(backlog)"))
}

fn migrate(folder: &Folder, arguments: &str) -> (i32, Value) {
    let (status, out, errors) = run(folder, &format!("migrate --sample - --format json {arguments}"));
    (status, serde_json::from_str(&out).unwrap_or_else(|_| panic!("{errors}")))
}

fn served(folder: &Folder, rules: &str) -> Vec<String> {
    let (status, out, errors) = run(folder, &format!("prune --rules {rules} scrape.prom"));
    assert_eq!(status, 0, "{errors}");
    out.lines().filter(|line| !line.starts_with('#')).map(str::to_owned).collect()
}

#[test]
fn the_rules_are_the_cheapest_and_pass_the_check() {
    // The alerts, whether they need a second migration, the number of new series, and one of those.
    let table: [(&[&str], bool, usize, &str); 10] = [
        (&["sum by (namespace) (size) > 1"], false, 2, r#"size{namespace="n0"} 45"#),
        (&["max(size) > 1"], false, 1, "size 19"),
        (&[r#"size{topic="t3"} > 1"#], false, 1, r#"size{namespace="n0",topic="t3"} 3"#),
        (&["size > 1"], false, 20, r#"size{namespace="n0",topic="t3"} 3"#),
        (&["sum(rate(sent_total[5m])) == 0"], false, 1, r#"sent_total{rollup="true"} 190"#),
        (
            &["histogram_quantile(0.9, sum by (le) (rate(latency_bucket[5m]))) > 1"],
            false,
            2,
            r#"latency_bucket{le="1",rollup="true"} 190"#,
        ),
        (&["worst := max(size)", "worst > 1"], false, 1, "size 19"),
        (&["max by (namespace) (backlog) > 1"], true, 2, r#"namespace_max_backlog{namespace="n1"} 19"#),
        (&["max(size) > 1", "min(size) < 1"], true, 2, "global_min_size 0"),
        (&[r#"size{topic="t3"} > 1"#, "max(size) > 1"], true, 2, "global_max_size 19"),
    ];
    for (alerts, is_rewritten, series, example) in table {
        let folder = folder(alerts);
        let (status, report) = migrate(&folder, "--rules rules.yaml --queries in --out once");
        let rules = read(&folder, "once/keep.yaml");
        assert_eq!((status, &report["keep"]["series"]), (1, &json!(series)), "{alerts:?}\n{rules}");
        let saved = Vec::from_iter((0..alerts.len()).map(|at| &report["queries"][at]["saved"]));
        assert!(saved.iter().all(|how| how.is_string()), "{report:#}");
        assert_eq!(saved.contains(&&json!("once_rewritten")), is_rewritten, "{report:#}");

        let both = "once/keep.yaml --rules rules.yaml";
        let before = served(&folder, "rules.yaml");
        let after = served(&folder, both);
        assert!(before.iter().all(|line| after.contains(line)), "{rules}{after:#?}");
        assert!(after.iter().any(|line| line == example), "{rules}{after:#?}");
        assert_eq!(after.len(), before.len() + series, "{rules}{after:#?}");

        let (status, report) = migrate(&folder, &format!("--rules {both} --queries once --out twice"));
        assert!(status == 0 && !folder.path("twice/keep.yaml").exists(), "{report:#}");
        let queries = if is_rewritten { "twice" } else { "once" };
        let (status, out, _) =
            run(&folder, &format!("check --rules {both} --targets merged --sample - --queries {queries}"));
        assert_eq!(status, 0, "{rules}{out}");
    }
}

#[test]
fn a_topic_that_the_sample_lacks_does_not_cost_the_whole_family() {
    let folder = folder(&[r#"size{topic="new"} > 1"#]);
    migrate(&folder, "--rules rules.yaml --queries in --out new");
    assert_eq!(served(&folder, "new/keep.yaml --rules rules.yaml"), served(&folder, "rules.yaml"));
    assert!(read(&folder, "new/keep.yaml").contains(r#"size{topic="new"}"#));
}

#[test]
fn no_rule_is_written_for_an_alert_that_it_would_not_save() {
    let folder =
        folder(&[r#"sum(rate(sent_total[5m])) > sum(scrape_samples_scraped{job="b"})"#, "max(size) > 1"]);
    let (_, out, _) = run(&folder, "migrate --job b --sample - --rules rules.yaml --queries in --out new");
    assert!(
        out.starts_with("in/alerts.json: 2 of 2 queries will be wrong or empty; keep.yaml saves 1\n"),
        "{out}"
    );
    assert_eq!(out.matches("Put keep.yaml before the other rules.").count(), 1, "{out}");
    assert!(!read(&folder, "new/keep.yaml").contains("sent_total"));
}

#[test]
fn a_cheaper_rule_is_passed_over_if_it_harms_a_panel() {
    let rules =
        "rules: [{aggregate: size, by: [namespace], top: {count: 100, of: namespace, rank_by: [size]}}]";
    // Keeping one topic would leave the rest of its namespace to be ranked without it.
    for (alert, panel, series) in [
        (r#"size{topic="t3"} > 1"#, "sum(size)", 1),
        (r#"size{topic="t3"} > 1"#, "topk(5, sum by (namespace) (size))", 20),
        (r#"size{namespace="n0"} > 1"#, "topk(5, sum by (namespace) (size))", 10),
    ] {
        let folder = folder(&[alert]).with("rules.yaml", rules).with("in/d.json", dashboard("P", panel));
        let (_, report) = migrate(&folder, "--rules rules.yaml --queries in --out new");
        assert_eq!(report["losses"][1], "in/d.json (Topics): loses nothing");
        assert_eq!(report["keep"]["series"], series, "{alert} {panel}");
    }
}

#[test]
fn a_panel_gets_no_rule() {
    let folder = folder(&["vector(1)"]).with("in/d.json", dashboard("P", "max(size)"));
    assert_eq!(migrate(&folder, "--rules rules.yaml --queries in --out new").0, 1);
    assert!(!folder.path("new/keep.yaml").exists());
}

#[test]
fn the_rules_never_overwrite_an_input_or_another_output() {
    let folder = folder(&["max(size) > 1"]).with("new/keep.yaml", "rules: []");
    folder.write("keep.yaml", read(&folder, "in/alerts.json"));
    for (arguments, complaint) in [
        ("--rules new/keep.yaml rules.yaml --queries in", "new/keep.yaml is one of the inputs"),
        ("--rules rules.yaml --queries keep.yaml", "would both be written to new/keep.yaml"),
    ] {
        let (status, _, errors) = run(&folder, &format!("migrate --sample - {arguments} --out new"));
        assert!(status == 1 && errors.contains(complaint), "{errors}");
        assert_eq!(read(&folder, "new/keep.yaml"), "rules: []");
    }
}
