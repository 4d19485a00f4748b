use serde_json::json;

use super::document::parse;
use super::query::Query;

fn found(file: &str, text: &str) -> Vec<String> {
    let line = |query: &Query| {
        let text = query.text.clone().unwrap_or_else(|unreadable| format!("<{}>", unreadable.problem));
        format!("{} {:?} {}: {text}", query.place.group, query.place.kind, query.place.name)
    };
    let mut lines: Vec<_> = parse(file, text).iter().map(line).collect();
    lines.sort();
    lines
}

#[test]
fn a_dashboard_yields_panels_at_any_depth_variables_and_annotations() {
    let dashboard = json!({"dashboard": {
        "title": "D",
        "annotations": {"list": [{"name": "Restarts", "expr": "changes(start[5m])"}]},
        "templating": {"list": [
            {"name": "old", "type": "query", "query": "label_values(a, topic)"},
            {"name": "new", "type": "query", "query": {"query": "query_result(b)"}},
            {"name": "logs", "type": "datasource", "query": "loki"},
            {"name": "sql", "type": "query", "datasource": {"type": "mysql"}, "query": "SELECT 1"},
        ]},
        "rows": [{"title": "Row", "panels": [{"title": "In a row", "targets": [{"expr": "c"}]}]}],
        "panels": [
            {"type": "row", "panels": [{"title": "Collapsed", "targets": [{"expr": "d"}, {"expr": " "}]}]},
            {"title": "Logs", "datasource": "$logs", "targets": [{"expr": "{app=\"x\"} |= \"y\""}]},
            {"title": "Mixed", "datasource": {"type": "loki"},
             "targets": [{"expr": "e", "datasource": {"type": "prometheus"}}]},
            {"libraryPanel": {"uid": "u", "name": "Shared"}},
        ],
    }});
    assert_eq!(
        found("d.json", &dashboard.to_string()),
        [
            "D Annotation Restarts: changes(start[5m])",
            "D Panel Collapsed: d",
            "D Panel In a row: c",
            "D Panel Mixed: e",
            "D Panel Shared: <a library panel keeps its queries in Grafana; pass Grafana's URL, or export the dashboard for sharing>",
            "D Variable new: query_result(b)",
            "D Variable old: label_values(a, topic)",
        ]
    );
}

#[test]
fn the_second_dashboard_schema_is_read() {
    let query = |group, spec| json!({"kind": "DataQuery", "group": group, "spec": spec});
    let panel =
        |group| json!({"spec": {"title": "P", "data": {"query": query(group, json!({"expr": "a"}))}}});
    let variable = json!({"name": "v", "query": query("prometheus", json!({"query": "label_values(t)"}))});
    let dashboard = json!({"kind": "Dashboard", "spec": {
        "title": "D",
        "elements": {"1": panel("prometheus"), "2": panel("loki")},
        "variables": [{"kind": "QueryVariable", "spec": variable}],
    }});
    assert_eq!(found("d.json", &dashboard.to_string()), ["D Panel P: a", "D Variable v: label_values(t)"]);
}

#[test]
fn a_tab_or_a_row_has_variables_of_its_own() {
    let query =
        |group, spec| json!({"kind": "DataQuery", "group": group, "datasource": {"name": "x"}, "spec": spec});
    let panel = |title, group| json!({"spec": {"title": title, "data": query(group, json!({"expr": "a"}))}});
    let by = |options| json!({"kind": "CustomVariable", "spec": {"name": "by", "query": options}});
    let topics = json!({"kind": "QueryVariable", "spec": {
        "name": "topic", "query": query("prometheus", json!({"query": "label_values(topic)"})),
    }});
    let filter = json!({"kind": "AdhocVariable", "group": "prometheus", "spec": {
        "name": "f", "filters": [{"key": "partition", "operator": "=", "value": "0"}],
    }});
    let grid = |name| json!({"spec": {"items": [{"spec": {"element": {"kind": "ElementReference", "name": name}}}]}});
    let rows = json!({"spec": {"rows": [{"spec": {"variables": [topics, filter], "layout": grid("1")}}]}});
    let dashboard = json!({
        "elements": {"1": panel("In", "prometheus"), "2": panel("Out", "prometheus"), "3": panel("Logs", "loki")},
        "variables": [by("namespace")],
        "layout": {"kind": "TabsLayout", "spec": {"tabs": [
            {"spec": {"variables": [by("partition")], "layout": rows}},
            {"spec": {"layout": grid("2")}},
        ]}},
    });
    let describe =
        |query: &Query| format!("{} {:?} {:?}", query.place.name, query.variables["by"], query.filter_labels);
    assert_eq!(
        Vec::from_iter(parse("d.json", &dashboard.to_string()).iter().map(describe)),
        [
            r#"topic OneOf(["partition"]) []"#,
            r#"In OneOf(["partition"]) ["partition"]"#,
            r#"Out OneOf(["namespace"]) []"#
        ]
    );
}

#[test]
fn an_ad_hoc_filter_applies_to_the_panels_of_its_data_source() {
    let source = |kind, uid| json!({"type": kind, "uid": uid});
    let filter =
        |key, source| json!({"name": key, "type": "adhoc", "datasource": source, "filters": [{"key": key}]});
    let panel = |uid| json!({"datasource": source("prometheus", uid), "targets": [{"expr": "a"}]});
    let dashboard = json!({"panels": [panel("one"), panel("two"), panel("$chosen")], "templating": {"list": [
        filter("partition", source("prometheus", "one")),
        filter("level", source("loki", "logs")),
        {"name": "grouping", "type": "groupby", "current": {"value": ["topic"]}},
    ]}});
    let labels =
        parse("d.json", &dashboard.to_string()).into_iter().map(|query| query.filter_labels.join(" "));
    assert_eq!(Vec::from_iter(labels), ["partition topic", "topic", "partition topic"]);
}

#[test]
fn grafanas_own_rules_may_record_and_may_be_for_loki() {
    let rule = |title, model| json!({"title": title, "record": null, "data": [{"datasourceUid": "P8E8", "model": model}]});
    let rules = json!([
        {"title": "R", "record": {"metric": "a:sum", "from": "A"}, "data": [{"model": {"expr": "sum(a)"}}]},
        rule("Piped", json!({"expr": "rate({app=\"x\"} |= `error` [5m])"})),
        rule("Negated", json!({"expr": "rate({app=\"x\"} != \"debug\" [5m])"})),
        rule("Plain", json!({"expr": "rate({app=\"x\"}[5m])", "queryType": "instant"})),
        rule("Compared", json!({"expr": "a{b=~\"c{2}|d\"} != 0", "queryType": "instant"})),
    ]);
    assert_eq!(
        found("rules.json", &rules.to_string()),
        [r#"Compared Alert Compared: a{b=~"c{2}|d"} != 0"#, "R Record a:sum: sum(a)"]
    );
}

#[test]
fn manifests_yield_rules_and_embedded_files() {
    let manifests = r#"
kind: PrometheusRule
spec:
  groups:
    - name: g
      rules: [{alert: A, expr: a > 1}, {record: r, expr: 1}, {alert: Empty}]
---
kind: Service
---
kind: List
items:
  - kind: ConfigMap
    data:
      d.json: '{"title": "D", "panels": [{"title": "P", "targets": [{"expr": "b"}]}]}'
      more.rules: 'groups: [{name: h, rules: [{alert: B, expr: c}]}]'
"#;
    assert_eq!(
        found("all.yaml", manifests),
        [
            "D Panel P: b",
            "g Alert A: a > 1",
            "g Alert Empty: <the rule has no `expr` that is text>",
            "g Record r: 1",
            "h Alert B: c"
        ]
    );
}

#[test]
fn a_malformed_file_is_a_query_without_text_and_is_not_quoted() {
    let json = found("d.json", "{\n\"panels\": [");
    assert!(json[0].contains("invalid JSON") && json[0].contains("line 2"), "{json:?}");
    let yaml = found("s.yaml", "password: hunter2\nb: [1\n");
    assert!(yaml[0].contains("invalid YAML") && !yaml[0].contains("hunter2"), "{yaml:?}");
}

#[test]
fn custom_and_constant_variables_have_known_values() {
    let dashboard = json!({"panels": [{"targets": [{"expr": "a"}]}], "templating": {"list": [
        {"name": "by", "type": "custom", "query": "topic, Both : topic\\,partition"},
        {"name": "limit", "type": "textbox", "current": {"value": "10"}},
        {"name": "prefix", "type": "constant", "query": "${VAR_PREFIX}"},
    ]}});
    let variables = &parse("d.json", &dashboard.to_string())[0].variables;
    assert_eq!(
        format!("{variables:?}"),
        r#"{"by": OneOf(["topic", "topic,partition"]), "limit": Number, "prefix": Anything}"#
    );
}

#[test]
fn queries_are_found_wherever_manifests_and_helm_values_keep_them() {
    let manifests = r#"
kind: ConfigMap
data:
  alerts: |
    groups: [{name: g, rules: [{alert: NoExtension, expr: a}]}]
    # end
  note: Ask before you change a query.
---
serverFiles:
  alerting_rules.yml:
    groups:
      - name: h
        rules:
          - alert: Nested
            expr: b
            annotations: {summary: '{{ with printf "c{i=\"%s\"}" $labels.i | query }}{{ . }}{{ end }}'}
---
kind: ScaledObject
metadata: {name: workers}
spec: {triggers: [{type: prometheus, metadata: {query: d}}]}
---
groups: [{name: grafana, rules: [{title: Managed, condition: B, data: [{model: {expr: e}}]}]}]
"#;
    let found = found("all.yaml", manifests);
    for expected in [
        "Alert NoExtension: a",
        "Alert Nested: b",
        r#"of Nested: c{i="${any}"}"#,
        "Other workers: d",
        "Alert Managed: e",
    ] {
        assert!(found.iter().any(|line| line.ends_with(expected)), "{expected}: {found:#?}");
    }
    assert_eq!(found.len(), 5, "{found:#?}");
}

#[test]
fn what_may_hold_a_query_and_cannot_be_read_is_unreadable() {
    for (file, text) in [
        ("d.yaml", "kind: GrafanaDashboard\nspec: {grafanaCom: {id: 1}}"),
        ("d.yaml", "kind: GrafanaDashboard\nspec: {gzipJson: H4sI}"),
        ("values.yaml", "grafana: {dashboards: {default: {pulsar: {gnetId: 1}}}}"),
        ("c.yaml", "kind: ConfigMap\nbinaryData: {d.json.gz: H4sI}"),
        ("s.yaml", "kind: Secret\ndata: {alerts: ZXhwcjogYQ==}"),
        ("c.yaml", "kind: ConfigMap\ndata: {alerts: \"{{ if x }}\\n- expr: a\"}"),
        ("main.tf", "resource \"rule\" \"a\" {\n  expr = \"a\"\n}"),
        ("mixin.libsonnet", "local g = import 'g'; g.target('a')"),
        ("d.json", r#"{"panels": [{"targets": [{"expr": ["a"]}]}]}"#),
    ] {
        let queries = parse(file, text);
        assert!(queries.len() == 1 && queries[0].text.is_err(), "{text}: {queries:?}");
    }
    for text in ["{", "slack: {alert: channel}", "version: 1\naccepted: [{query: a}]"] {
        assert!(parse("notes.txt", text).is_empty(), "{text}");
    }
}

#[test]
fn a_query_log_yields_each_query_once() {
    let by_hand = r#"{"httpRequest":{"path":"/api/v1/query"},"params":{"query":"a"}}"#;
    let by_rule = r#"{"params":{"query":"b"},"ruleGroup":{"name":"g"}}"#;
    assert_eq!(
        found("queries.log", &format!("{by_hand}\r\n\r\n{by_rule}\r\n{by_hand}\r\n{{\"par")),
        [" File : <line 5 is not an entry of a query log>", " Logged : a", " Other : b"]
    );
}
