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
        (r#"avg_over_time(up{job="broker"}[5m])"#, "history", ""),
        (r#"max(q_size{history="true"})"#, "history", ""),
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
        ("topk(11, sum by (topic) (q_backlog))", "history", ""),
        // Another broker may have the topic's other partitions.
        ("sum(avg by (topic) (q_lag))", "history", ""),
        ("max(q_size)", "history", ""),
        (r#"sum(q_size{topic="a"})"#, "history", ""),
        (r#"q_size{topic="$t"} / on () group_left sum(q_lag) + node_load1"#, "history", ""),
        ("max_over_time(q_size[1d])", "history", ""),
        (r#"absent(q_size{topic="a"})"#, "history", ""),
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
    assert_eq!(left["saved"], "as_it_is");
    assert_eq!(alert(r#"up{job="broker", instance="b"} == 0"#)["outcome"], "rewritten");
}

#[test]
fn one_new_text_must_suit_every_option_of_a_variable() {
    for (query, options, outcome, new) in [
        ("sum by ($v) (q_size)", "cluster,job", "rewritten", "sum by ($v) (global_q_size)"),
        ("$v(q_size)", "sum,max", "history", ""),
        ("max(q_${v})", "size,lag", "history", ""),
        ("max(q_size{$v})", r#"topic="a",topic="b""#, "history", ""),
        ("max($v)", "q_size,q_lag + 1", "history", ""),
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
fn history_does_not_save_a_panel_that_reads_what_a_left_rule_records() {
    let folder = folder()
        .with("in/a.json", dashboard("P", "worst / max(q_size)"))
        .with("in/r.yaml", "groups: [{rules: [{record: worst, expr: max(q_lag)}]}]");
    let (_, out, _) = run(&folder, &format!("{MIGRATE} --history --queries in --out new"));
    let panel = &serde_json::from_str::<Value>(&out).unwrap()["queries"][0];
    assert_eq!(panel["outcome"], "left");
    assert_eq!(panel["obstacle"], "it reads the recording rule worst, which is broken");
}

#[test]
fn a_menu_is_rewritten_with_its_definition_or_stays_as_it_is() {
    for (query, outcome, new) in [
        ("label_values(q_size, cluster)", "rewritten", "label_values(global_q_size, cluster)"),
        ("label_values(q_size, topic)", "history", "label_values(q_size, topic)"),
        ("label_values(space)", "history", "label_values(space)"),
    ] {
        let file = |query: &str| {
            let variable = json!({"name": "v", "definition": query, "query": {"qryType": 1, "query": query}});
            json!({"templating": {"list": [variable]}}).to_string()
        };
        let folder = folder().with("d.json", file(query));
        assert_eq!(migrated(&folder, "d.json", " --history")["outcome"], outcome, "{query}");
        assert_eq!(read(&folder, "once/d.json"), file(new));
    }
}

#[test]
fn the_report_starts_with_what_each_dashboard_loses() {
    let folder = folder()
        .with("a.json", dashboard("Total", "sum(q_size)"))
        .with("b.json", dashboard("Worst", "max(q_size)"));
    for (flag, expected_status, loss, totals) in [
        ("", 1, "will be wrong or empty", "0 from history, 1 left"),
        (" --history 2d", 0, "will reach back only 2d, through the query API", "1 from history, 0 left"),
    ] {
        let (status, out, _) = run(
            &folder,
            &format!("migrate --rules rules.yaml --sample - --queries a.json b.json --out new{flag}"),
        );
        let start = format!(
            "a.json (Topics): loses nothing\nb.json (Topics): 1 of 1 query {loss}\n\n\
             rewritten: a.json: panel Total\n  old    sum(q_size)\n  new    sum(global_q_size)\n  kind   reads the total"
        );
        assert!(status == expected_status && out.starts_with(&start), "{out}");
        assert!(out.contains(&format!("2 queries: 0 unchanged, 1 rewritten, {totals}\nAssumed: ")), "{out}");
        assert_eq!(out.contains("what is stored, and history is off."), flag.is_empty(), "{out}");
        assert_eq!(
            out.contains("history: b.json: panel Worst\n  query  max(q_size)\n"),
            !flag.is_empty(),
            "{out}"
        );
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
    assert!(status == 0 && out.contains("2 unchanged, 0 rewritten, 2 from history, 0 left"), "{out}");

    // As an earlier release migrated it.
    let old = read(&folder, "new/d.json").replace("mail_depth{", "mail_depth{history='true', ");
    folder.write("new/d.json", old.replace("mail_bytes", "mail_bytes{history='true'}"));
    assert_eq!(run(&folder, "check --rules rules.yaml --history --sample - --queries new").0, 0);
    let (_, yaml, _) = run(&folder, "suggest --history scrape.prom --queries new");
    assert!(yaml.contains("d.json: panel P\n") && !yaml.contains("No query reads"), "{yaml}");
}
