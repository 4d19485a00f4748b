//! What `migrate` makes of each kind of query.

use serde_json::{Value, json};

use super::run::{dashboard, read, run};
use crate::support::exporter::Folder;

const SCRAPE: &str = r#"# TYPE q_size gauge
q_size{cluster="c",space="a/x",topic="a"} 1
q_size{cluster="c",space="b/y",topic="b"} 2
# TYPE q_lag gauge
q_lag{cluster="c",topic="a",partition="0"} 1
q_lag{cluster="c",topic="b",partition="1"} 2
# TYPE q_sent_total counter
q_sent_total{cluster="c",topic="a",partition="0"} 1
q_sent_total{cluster="c",topic="a",partition="1"} 2
# TYPE q_backlog gauge
q_backlog{cluster="c",topic="a"} 1
q_backlog{cluster="c",topic="b"} 2
"#;

const RULES: &str = "rules:
  - {aggregate: [q_size, q_lag], by: [cluster], as: global_*}
  - {aggregate: q_sent_total, without: [partition, __target_labels__]}
  - {aggregate: q_backlog, by: [topic], top: {count: 100, of: topic, rank_by: [q_backlog]}}
";

const MIGRATE: &str = "migrate --rules rules.yaml --job broker --sample - --format json";

fn folder() -> Folder {
    Folder::new().with("scrape.prom", SCRAPE).with("rules.yaml", RULES)
}

/// Migrates a file, checks that a second run changes nothing, and gives the report on its first query.
#[track_caller]
fn migrated(folder: &Folder, name: &str, flags: &str) -> Value {
    let (status, out, errors) = run(folder, &format!("{MIGRATE} --queries {name} --out once{flags}"));
    let mut report: Value = serde_json::from_str(&out).unwrap_or_else(|_| panic!("{errors}"));
    assert_eq!(status == 0, report["summary"]["left"] == 0 && report["summary"]["undecided"] == 0, "{out}");
    let (again, out, _) = run(folder, &format!("{MIGRATE} --queries once/{name} --out twice{flags}"));
    assert_eq!(
        (again, read(folder, &format!("twice/{name}"))),
        (status, read(folder, &format!("once/{name}"))),
        "{out}"
    );
    report["queries"][0].take()
}

#[test]
fn a_panel_reads_storage_if_it_can_and_history_if_it_must() {
    let table = [
        ("sum(rate(q_sent_total[5m]))", "unchanged", ""),
        (
            r#"sum by (cluster) (q_size{cluster=~"$c"})"#,
            "rewritten",
            r#"sum by (cluster) (global_q_size{cluster=~"$c"})"#,
        ),
        (r#"sum(q_size{topic!="", job="broker"})"#, "rewritten", r#"sum(global_q_size{job="broker"})"#),
        ("sum(avg(q_size) by (topic)) by (cluster)", "rewritten", "sum(global_q_size)"),
        (
            r#"count(up{job="broker"} == 1)"#,
            "rewritten",
            concat!(
                r#"count((promprune_target_up{job="broker"} or "#,
                r#"0 * last_over_time(promprune_target_up{job="broker"}[1h]) and on (job) up == 0) == 1)"#
            ),
        ),
        (
            r#"avg_over_time(up{job="broker"}[5m])"#,
            "history",
            r#"avg_over_time(up{history="true", job="broker"}[5m])"#,
        ),
        ("max(q_size @ 1700000000)", "left", ""),
        (
            "sum without (partition, instance) (rate(q_sent_total[$__rate_interval]))",
            "rewritten",
            "sum without (partition, instance, rollup) (rate(q_sent_total[$__rate_interval]))",
        ),
        (
            "topk(5, sum by (topic) (q_backlog))",
            "rewritten",
            r#"topk(5, sum by (topic) (q_backlog{topic!="__other__"}))"#,
        ),
        // Only a tenth of the places is sure to go to the greatest.
        (
            "topk(11, sum by (topic) (q_backlog))",
            "history",
            r#"topk(11, sum by (topic) (q_backlog{history="true"}))"#,
        ),
        // Another broker may have the topic's other partitions.
        ("sum(avg by (topic) (q_lag))", "history", r#"sum(avg by (topic) (q_lag{history="true"}))"#),
        ("max(q_size)", "history", r#"max(q_size{history="true"})"#),
        (r#"sum(q_size{topic="a"})"#, "history", r#"sum(q_size{history="true", topic="a"})"#),
        (
            r#"q_size{topic="$t"} / on () group_left sum(q_lag) + node_load1"#,
            "history",
            r#"q_size{history="true", topic="$t"} / on () group_left sum(global_q_lag) + node_load1"#,
        ),
        ("max_over_time(q_size[1d])", "left", ""),
        (r#"absent(q_size{topic="a"})"#, "left", ""),
        (r#"absent((q_size{topic="a"}))"#, "left", ""),
        (r#"max(q_size{job="pulsar"})"#, "left", ""),
        (r#"scrape_duration_seconds{job="broker"}"#, "left", ""),
        ("sum(q_size", "left", ""),
    ];
    for (query, outcome, new) in table {
        let found = migrated(&folder().with("d.json", dashboard("P", query)), "d.json", " --history");
        assert_eq!(
            (&found["outcome"], found["new_query"].as_str().unwrap_or("")),
            (&json!(outcome), new),
            "{found:#}"
        );
    }
}

#[test]
fn an_alert_never_reads_history() {
    let alert = |query: &str| {
        let file = json!({"groups": [{"name": "g", "rules": [{"alert": "A", "expr": query}]}]});
        migrated(&folder().with("a.json", file.to_string()), "a.json", " --history")
    };
    let left = alert(r#"q_size{topic="a"} > 1"#);
    assert_eq!(left["outcome"], "left");
    assert_eq!(left["keep"], json!([{"selector": r#"q_size{topic="a"}"#, "series": 1}]));
    assert_eq!(alert(r#"up{job="broker", instance="b"} == 0"#)["outcome"], "rewritten");
}

#[test]
fn one_new_text_must_suit_every_option_of_a_variable() {
    for (query, options, outcome, new) in [
        ("sum by ($v) (q_size)", "cluster,job", "rewritten", "sum by ($v) (global_q_size)"),
        ("$v(q_size)", "sum,max", "history", r#"$v(q_size{history="true"})"#),
        ("max(q_${v})", "size,lag", "history", r#"max(q_${v}{history="true"})"#),
        ("max(q_size{$v})", r#"topic="a",topic="b""#, "history", r#"max(q_size{history="true", $v})"#),
        ("max($v)", "q_size,q_lag + 1", "left", ""),
    ] {
        let variable = json!({"name": "v", "type": "custom", "query": options});
        let dashboard =
            json!({"templating": {"list": [variable]}, "panels": [{"targets": [{"expr": query}]}]});
        let found = migrated(&folder().with("d.json", dashboard.to_string()), "d.json", " --history");
        assert_eq!(found["outcome"], outcome, "{found:#}");
        assert_eq!(found["new_query"].as_str().unwrap_or(""), new, "{found:#}");
    }
}

#[test]
fn the_up_of_a_lone_target_gets_its_labels_back() {
    let menu = json!({"name": "v", "query": r#"label_values(up{job="broker"}, zone)"#});
    let folder = folder().with("d.json", json!({"templating": {"list": [menu]}}).to_string());
    let found = migrated(&folder, "d.json", " --targets one --target-labels zone");
    assert_eq!(found["new_query"], r#"label_values(promprune_target_up{job="broker"}, zone)"#, "{found:#}");
    assert_eq!(found["rewrites"], json!(["target_up"]));
}

#[test]
fn a_look_back_counts_as_the_dashboard_opens() {
    let variable =
        |kind, query, saved| json!({"name": "v", "type": kind, "query": query, "current": {"value": saved}});
    for (query, variable, panel, outcome) in [
        ("max_over_time(q_size[$v])", variable("constant", "7d", "1m"), json!({}), "left"),
        ("max_over_time(q_size[${v}d])", variable("textbox", "", "2"), json!({}), "left"),
        ("max(q_size offset $v)", variable("custom", "1d,7d", "1d"), json!({}), "left"),
        ("max_over_time(q_size[$v])", variable("interval", "1m,7d", "7d"), json!({}), "left"),
        ("max_over_time(q_size[$v])", variable("interval", "1m,7d", "1m"), json!({}), "history"),
        ("max_over_time(q_size[$__range])", json!({}), json!({"timeFrom": "7d"}), "left"),
        ("max_over_time(q_size[$__range])", json!({}), json!({"timeFrom": "1h"}), "history"),
        ("max_over_time(q_size[$__range])", json!({}), json!({}), "left"),
        ("max(q_size)", json!({}), json!({}), "history"),
        ("max(q_size)", json!({}), json!({"timeShift": "1d"}), "left"),
        ("max(q_size)", json!({}), json!({"timeShift": "1M/M"}), "left"),
        ("max(q_size)", json!({}), json!({"timeShift": "1h"}), "history"),
    ] {
        let mut panel = panel;
        panel["targets"] = json!([{"expr": query}]);
        let variables = Vec::from_iter(Some(variable).filter(|it| it["name"] == "v"));
        let dashboard =
            json!({"time": {"from": "now-24h"}, "templating": {"list": variables}, "panels": [panel]});
        let found = migrated(&folder().with("d.json", dashboard.to_string()), "d.json", " --history");
        assert_eq!(found["outcome"], outcome, "{dashboard}");
    }
}

#[test]
fn a_query_that_reads_a_recording_rule_follows_that_rule() {
    let rules = "groups:\n- name: g\n  rules:\n  - {record: total, expr: sum(q_size)}\n  - {record: worst, expr: max(q_size)}\n  \
                 - {alert: A, expr: total > 1}\n  - {alert: B, expr: worst > sum(q_size)}\n";
    let folder = folder().with("r.yaml", rules);
    let (status, out, _) = run(&folder, &format!("{MIGRATE} --queries r.yaml --out new"));
    let report: Value = serde_json::from_str(&out).unwrap();
    let outcomes: Vec<_> =
        report["queries"].as_array().unwrap().iter().map(|query| &query["outcome"]).collect();
    assert_eq!((status, json!(outcomes)), (1, json!(["rewritten", "left", "unchanged", "left"])));
    assert_eq!(read(&folder, "new/r.yaml"), rules.replacen("q_size", "global_q_size", 1));
}

#[test]
fn a_menu_that_needs_history_becomes_a_query_result() {
    let menu = |query: &str, regex: &str| {
        let variable = json!({"name": "v", "definition": query, "query": {"qryType": 1, "query": query}, "regex": regex});
        let folder = folder().with("d.json", json!({"templating": {"list": [variable]}}).to_string());
        migrated(&folder, "d.json", " --history");
        let new = serde_json::from_str::<Value>(&read(&folder, "once/d.json")).unwrap()["templating"]["list"]
            [0]
        .take();
        assert_eq!(new["definition"], new["query"]["query"]);
        json!([new["definition"], new["regex"], new["query"]["qryType"]])
    };
    assert_eq!(
        menu("label_values(q_size, cluster)", ""),
        json!(["label_values(global_q_size, cluster)", "", 1])
    );
    assert_eq!(
        menu("label_values(q_size, topic)", ""),
        json!([r#"query_result(group by (topic) (q_size{history="true"}))"#, r#"/topic="([^"]+)"/"#, 3])
    );
    let first_part = r#"query_result(group by (option) (label_replace(group by (space) (q_size{history="true"}), "option", "$1", "space", ".*?(?:(.+)\\/).*")))"#;
    assert_eq!(
        menu("label_values(q_size, space)", r"/(.+)\//"),
        json!([first_part, r#"/option="([^"]+)"/"#, 3])
    );
}

#[test]
fn the_report_shows_old_and_new_and_what_would_save_the_rest() {
    let folder = folder()
        .with("a.json", dashboard("Total", "sum(q_size)"))
        .with("b.json", dashboard("Worst", "max(q_size)"));
    let (status, out, _) =
        run(&folder, "migrate --rules rules.yaml --sample - --queries a.json b.json --out new");
    for line in [
        "rewritten: a.json: panel Total\n  old    sum(q_size)\n  new    sum(global_q_size)\n  kind   reads the total",
        "No equal query reads what is stored, and history is off.",
        "Put `- keep: 'q_size'` before the other rules. It costs up to 2 series.",
        "2 queries: 0 unchanged, 1 rewritten, 0 sent to history, 1 left\nAssumed: promprune merges",
    ] {
        assert!(status == 1 && out.contains(line), "{line}\n{out}");
    }
}

#[test]
fn suggest_and_migrate_together_serve_any_exporter() {
    let line = |n: usize| {
        format!(
            "mail_depth{{queue=\"q{}\",worker=\"w{}\"}} {n}\nmail_bytes{{queue=\"q{n}\"}} 1\n",
            n / 4,
            n % 4
        )
    };
    let queries = ["sum(mail_depth)", r#"mail_depth{queue="$queue"}"#, "topk(3, mail_bytes)"];
    let panels = queries.map(|query| json!({"title": "P", "targets": [{"expr": query}]}));
    let folder = Folder::new()
        .with("scrape.prom", String::from_iter((0..200).map(line)))
        .with("all/d.json", json!({"panels": panels}).to_string())
        .with("all/a.yaml", "groups: [{rules: [{alert: A, expr: 'sum by (worker) (mail_depth) > 5'}]}]");
    assert!(run(&folder, "suggest --queries all").2.starts_with("400 series become 400\n"));
    let (status, yaml, errors) = run(&folder, "suggest --history scrape.prom --queries all");
    assert!(status == 0 && errors.starts_with("400 series become 4\n"), "{yaml}{errors}");
    let on_history = "read them from history:\n  #   all/d.json: panel P\n";
    assert!(yaml.contains(on_history) && !yaml.contains("No query reads"), "{yaml}");
    folder.write("rules.yaml", yaml);
    let (status, out, _) =
        run(&folder, "migrate --rules rules.yaml --history --sample - --queries all --out new");
    assert!(status == 0 && out.contains("2 unchanged, 0 rewritten, 2 sent to history, 0 left"), "{out}");
    assert_eq!(run(&folder, "check --rules rules.yaml --history --sample - --queries new").0, 0);
    let (_, yaml, _) = run(&folder, "suggest --history scrape.prom --queries new");
    assert!(yaml.contains("d.json: panel P\n") && !yaml.contains("No query reads"), "{yaml}");
}

#[test]
fn a_range_on_history_is_said_to_need_two_scrapes() {
    for (query, is_said) in [("max(rate(sent_total[$__rate_interval]))", true), ("max(sent_total)", false)] {
        let folder = Folder::new()
            .with("scrape.prom", "sent_total{topic=\"a\"} 1\n")
            .with("rules.yaml", "rules: [drop: sent_total]")
            .with("d.json", json!({"panels": [{"targets": [{"expr": query}]}]}).to_string());
        let (_, out, _) =
            run(&folder, "migrate --rules rules.yaml --history --sample - --queries d.json --out new");
        assert!(out.contains("1 sent to history"), "{out}");
        assert_eq!(out.contains("Each range on history spans two recorded scrapes"), is_said, "{out}");
    }
}
