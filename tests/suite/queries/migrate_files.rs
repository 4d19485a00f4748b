//! `migrate` changes the queries of a file, and no other byte.

use super::run::{dashboard, read, run};
use crate::support::exporter::Folder;

const MIGRATE: &str = "migrate --rules rules.yaml --history 2h --sample -";

fn folder() -> Folder {
    let rules = "rules: [{aggregate: size, by: [], as: all_*}]";
    Folder::new().with("scrape.prom", "size{topic=\"a\"} 1\nsize{topic=\"b\"} 1\n").with("rules.yaml", rules)
}

/// `text` has «OLD|NEW» wherever the file must change. It is tried as people save it, too.
#[track_caller]
fn assert_migrates(name: &str, text: &str) {
    let choice = regex::Regex::new("(?s)«(.*?)\\|(.*?)»").unwrap();
    let saves: [fn(&str) -> String; 2] =
        [str::to_owned, |text| format!("\u{feff}{}", text.replace('\n', "\r\n"))];
    for save in saves {
        let [old, new] = ["$1", "$2"].map(|side| save(&choice.replace_all(text, side)));
        let folder = folder().with(name, &old);
        let (status, out, errors) = run(&folder, &format!("{MIGRATE} --queries {name} --out new"));
        assert_eq!(status, 0, "{out}{errors}");
        assert_eq!(read(&folder, &format!("new/{name}")), new);
        assert_eq!(read(&folder, name), old);
    }
}

#[test]
fn a_dashboard_keeps_its_order_indentation_escapes_and_variables() {
    assert_migrates(
        "d.json",
        r#"{
	"title": "Größe \ud83d\ude00",   "z": 1.50, "a": [ ],
	"panels": [
		{
			"title": "Each",
			"targets": [{"expr": " # \ud83d\ude00\n sum(«|all_»size)\t\u003e $limit", "legendFormat": "{{topic}}"},
			  {"expr": "min(size{topic=~\"${t:pipe}\"})"}]
		},
		{"targets": [{"expr": "sum( «|all_»size )"}]}
	]
}"#,
    );
}

#[test]
fn a_rule_file_keeps_its_comments_and_each_style_of_quoting() {
    assert_migrates(
        "r.yaml",
        r#"---
# Größe
---
groups:
- name: g   # the only one
  rules:
    - alert: Plain
      expr: sum(«|all_»size) > 1  # why
    - alert: TwoLines
      expr: 1 +
        sum(«|all_»size)
    - alert: Single
      expr: 'sum(other{a=''b''}) + sum(«|all_»size)'
    - alert: Double
      expr: "sum(other{a=\"b\"}) + \
        sum(«|all_»size)"
    - alert: Literal
      expr: |
        # a comment on size
        sum(
          «|all_»size
        )

    - alert: Folded
      expr: >-
        sum(«|all_»size)
        > 1
    - &first {alert: Flow, expr: &shared sum(«|all_»size)}
    - {alert: Alias, expr: *shared}
    - <<: *first
      alert: Merged
"#,
    );
}

#[test]
fn files_inside_manifests_are_edited_where_they_stand() {
    assert_migrates(
        "all.yaml",
        r#"kind: ConfigMap
data:
  d.json: |-
    {
      "panels": [{
        "targets": [{"expr": "sum(«|all_»size)"}]
      }]
    }
  one-line.json: "{\"annotations\": {\"list\": [{\"expr\": \"sum(«|all_»size{job=\\\"j\\\"})\"}]}}"
  alerts: |
    groups:
      - rules:
          - alert: A # first
            expr: sum(«|all_»size)
---
kind: Dashboard
spec:
  panels:
    - targets: [{expr: sum(«|all_»size)}]
---
kind: PrometheusRule
spec: {groups: [{rules: [{record: r, expr: "sum(«|all_»size)"}]}]}
"#,
    );
}

#[test]
fn files_keep_their_names_and_no_input_is_overwritten() {
    let query = dashboard("P", "sum(size)");
    let folder = folder().with("in/a/d.json", &query).with("in/b/d.json", dashboard("P", "other"));
    assert_eq!(run(&folder, &format!("{MIGRATE} --queries in --out new")).0, 0);
    assert_eq!(read(&folder, "new/a/d.json"), query.replace("size", "all_size"));
    assert_eq!(read(&folder, "new/b/d.json"), read(&folder, "in/b/d.json"));
    for (arguments, complaint) in [
        ("in --out in", "is one of the inputs"),
        ("in/a/d.json --out new/../in/a", "is one of the inputs"),
        ("in/a in/b --out new", "would both be written to new/d.json"),
    ] {
        let (status, _, errors) = run(&folder, &format!("{MIGRATE} --queries {arguments}"));
        assert!(status == 1 && errors.contains(complaint), "{errors}");
    }
    assert_eq!(read(&folder, "in/a/d.json"), query);
}

#[test]
fn a_logged_query_is_shown_with_its_new_text() {
    let folder = folder().with("queries.log", r#"{"params":{"query":"sum(size)"},"httpRequest":{}}"#);
    let (status, out, _) = run(&folder, &format!("{MIGRATE} --queries queries.log --out new"));
    assert!(
        status == 0 && out.contains("new    sum(all_size)") && !folder.path("new/queries.log").exists(),
        "{out}"
    );
}

#[test]
fn a_query_that_is_also_the_name_of_a_rule_is_left() {
    for expr in ["other", "[]"] {
        let text = format!(
            "groups: [{{rules: [{{alert: A, expr: &query sum(size)}}, {{alert: *query, expr: {expr}}}]}}]"
        );
        let folder = folder().with("a.yaml", &text);
        let (status, out, _) = run(&folder, &format!("{MIGRATE} --queries a.yaml --out new"));
        assert!(
            status == 1 && out.contains("cannot be edited where it stands; write sum(all_size)"),
            "{out}"
        );
        assert_eq!(read(&folder, "new/a.yaml"), text);
    }
}
