//! Verdicts that follow from the rules, with a sample and without.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde_json::json;

use super::fixtures::{POLICIES, SCRAPE, job, panel};
use crate::author::queries::Verdict::{self, *};
use crate::author::queries::{Report, Sample, check, parse};

fn run(rules: &str, file: &str, merges_targets: bool, with_sample: bool) -> Report {
    let plan = Arc::new(crate::rules::parse("r.yaml", &format!("{POLICIES}rules: [{rules}]")).unwrap());
    let sample = with_sample.then(|| Sample::parse(SCRAPE).unwrap());
    let now = SystemTime::UNIX_EPOCH + Duration::from_secs(1_800_000_000);
    check(&parse("q.json", file), &[job(plan, merges_targets)], sample.as_ref(), now)
}

/// Each row has a query, its verdict with the sample, and its verdict from the rules alone.
#[track_caller]
fn assert_verdicts(rules: &str, merges_targets: bool, table: &[(&str, Verdict, Verdict)]) {
    let mut wrong = Vec::new();
    for &(query, with, without) in table {
        for (with_sample, expected) in [(true, with), (false, without)] {
            let checked = run(rules, &panel(query), merges_targets, with_sample).queries.remove(0);
            if checked.verdict != expected {
                let reasons: Vec<_> = checked.findings.iter().map(|finding| &finding.reason).collect();
                wrong.push(format!("{query} (sample: {with_sample}) is {}: {reasons:?}", checked.verdict));
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

fn reason(rules: &str, query: &str, with_sample: bool) -> String {
    run(rules, &panel(query), false, with_sample).queries[0].findings[0].to_string()
}

const SUMMED: &str = "{name: summed, aggregate: app_*, without: [partition]}";

#[test]
fn summed_partitions_serve_sums_and_nothing_else() {
    let table = [
        ("sum by (topic) (app_x)", Unaffected, Unaffected),
        (r#"sum(app_x{topic=~"$topic", job="broker", pod="p", partition=~".*"})"#, Unaffected, Unaffected),
        ("count(group by (topic) (app_x))", Unaffected, Unaffected),
        ("sum without (partition) (app_x)", Unaffected, Unaffected),
        ("max(app_x)", Changed, Changed),
        ("app_x > 1000", Changed, Changed),
        ("avg(app_x)", Changed, Changed),
        ("count(app_x)", Changed, Changed),
        ("sum(rate(app_x[5m]))", Changed, Changed),
        (r#"app_x{partition="3"}"#, Broken, Broken),
        (r#"sum(app_x{partition="99"})"#, Broken, Broken),
        (r#"sum(app_x{partition!="3"})"#, Broken, Broken),
        (r#"sum(app_x{partition=~"$p"})"#, Broken, Broken),
        (r#"sum(app_x{exported_partition="3"})"#, Broken, Broken),
        ("sum by (partition) (app_x)", Broken, Broken),
        (r#"max(app_x{topic="b"})"#, Changed, Changed),
        ("max(app_lag_count)", Changed, Changed),
        (r#"max(app_x{topic="not yet"})"#, Changed, Changed),
        ("max(other_x)", Unaffected, Unaffected),
        ("sum(app_x", Unreadable, Unreadable),
    ];
    assert_verdicts(SUMMED, false, &table);
}

#[test]
fn a_relabelling_lets_no_series_into_a_value_that_it_cannot_write() {
    let rules =
        r#"{relabel: 'app_x{topic=~"tmp-.+"}', relabel_configs: [{target_label: topic, replacement: tmp}]}"#;
    let table = [
        (r#"sum(app_x{topic="b"})"#, Unaffected, Unaffected),
        (r#"sum(app_x{topic="tmp"})"#, Changed, Changed),
    ];
    assert_verdicts(rules, false, &table);
}

#[test]
fn a_mean_over_brokers_is_changed_even_if_the_sample_has_one_partition_of_each_topic() {
    let scrapes = [
        r#"pulsar_rate_in{cluster="c",namespace="n",topic="a",partition="0"} 1"#,
        r#"pulsar_rate_in{cluster="c",namespace="n",topic="a-partition-0"} 1"#,
    ];
    let texts = ["sum(avg(pulsar_rate_in) by (topic))", "avg(pulsar_rate_in)", "count(pulsar_rate_in)"];
    let queries: Vec<_> = texts.iter().flat_map(|text| parse("q.json", &panel(text))).collect();
    for (pack, expected) in [("pulsar", Changed), ("pulsar-top", Changed), ("pulsar-dashboards", Unaffected)]
    {
        let plan = Arc::new(crate::rules::parse("r.yaml", &format!("rules: [{{use: {pack}}}]")).unwrap());
        for merges_targets in [false, true] {
            let jobs = [job(plan.clone(), merges_targets)];
            for scrape in scrapes.map(Some).into_iter().chain([None]) {
                let sample = scrape.map(|scrape| Sample::parse(&format!("{scrape}\n")).unwrap());
                let report = check(&queries, &jobs, sample.as_ref(), SystemTime::now());
                assert_eq!(report.count(expected), texts.len(), "{pack}, {merges_targets}, {scrape:?}");
            }
        }
    }
}

#[test]
fn one_odd_series_among_many_alike_is_found() {
    let alike: String = (0..100).map(|n| format!("x{{topic=\"t{n}\",zone=\"a\"}} 1\n")).collect();
    let sum = "sum by (topic) (x)";
    for (odd, rules, query) in [
        ("", r#"{drop: 'x{topic="t77"}'}"#, sum),
        (
            "",
            "{relabel: x, relabel_configs: [{source_labels: [topic], regex: t77, target_label: topic, replacement: u}]}",
            sum,
        ),
        ("", "{aggregate: x, by: [zone]}", r#"sum(x{topic!="t77"})"#),
        (r#"x{topic="t77",zone="b"} NaN"#, "{aggregate: x, by: [topic]}", sum),
        (r#"x{topic="u",zone="a",disk="1"} 1"#, "{aggregate: x, by: [topic, zone]}", "x"),
    ] {
        let plan = Arc::new(crate::rules::parse("r.yaml", &format!("rules: [{rules}]")).unwrap());
        let sample = Sample::parse(&format!("{alike}{odd}\n")).unwrap();
        let jobs = [job(plan, false)];
        let report = check(&parse("q.json", &panel(query)), &jobs, Some(&sample), SystemTime::now());
        assert!(matches!(report.queries[0].verdict, Changed | Broken), "{rules}: {query}");
    }
}

#[test]
fn merged_counters_serve_rates_and_gain_a_label() {
    let table = [
        ("sum by (topic) (rate(app_sent[5m]))", Unaffected, Unaffected),
        ("sum without (partition, rollup) (increase(app_sent[1h]))", Unaffected, Unaffected),
        ("sum without (partition) (rate(app_sent[5m]))", Changed, Changed),
        ("sum(app_sent)", Changed, Changed),
        ("sum(delta(app_sent[5m]))", Changed, Changed),
        ("max(rate(app_sent[5m]))", Changed, Changed),
        (r#"sum(rate(app_sent{rollup=""}[5m]))"#, Changed, Changed),
        ("sum without (partition) (rate(app_sent[5m])) / sum without (partition) (app_x)", Broken, Broken),
        (
            "sum without (partition) (rate(app_sent[5m])) / on (topic) sum without (partition) (app_x)",
            Changed,
            Changed,
        ),
        ("rate(app_sent[5m]) / rate(app_sent[1h])", Changed, Changed),
    ];
    assert_verdicts(SUMMED, false, &table);
    assert!(reason(SUMMED, "sum(app_sent)", true).contains("read it with rate or increase"));
}

#[test]
fn a_type_that_is_not_known_is_not_guessed() {
    let table = [
        (r#"sum by (le) (rate(app_wait_bucket{topic="a"}[5m]))"#, Unaffected, Undecided),
        (r#"sum by (le) (rate(app_wait_bucket{topic="b"}[5m]))"#, Changed, Undecided),
        ("sum(rate(app_wait_count[5m]))", Unaffected, Undecided),
        (r#"max(app_lag{quantile="0.5"})"#, Broken, Broken),
        ("sum(app_absent)", Undecided, Undecided),
        ("max(app_absent)", Undecided, Changed),
    ];
    assert_verdicts(SUMMED, false, &table);
    assert_verdicts(
        "{aggregate: app_x, by: [topic, partition]}",
        false,
        &[("max(app_x)", Unaffected, Changed)],
    );
    let family = "{aggregate: app_wait, by: [topic]}";
    assert_verdicts(family, false, &[("max(app_wait_bucket)", Changed, Changed)]);
    assert_verdicts(family, false, &[("max(app_wait_count)", Changed, Undecided)]);
}

#[test]
fn by_may_or_may_not_remove_a_label_that_only_a_sample_can_place() {
    let table = [
        (r#"sum by (instance) (app_y{job="j"})"#, Unaffected, Unaffected),
        ("sum by (pod) (app_y)", Unaffected, Undecided),
        ("sum by (consumer) (app_y)", Broken, Undecided),
        ("sum by (partition) (app_y)", Broken, Broken),
        ("sum without (partition) (app_y)", Changed, Changed),
        (r#"sum(app_y{consumer=""})"#, Changed, Undecided),
    ];
    assert_verdicts("{aggregate: app_y, by: [topic]}", false, &table);
}

#[test]
fn drops_count_only_for_the_series_that_a_query_selects() {
    let rules = r#"{drop: 'app_y{consumer!=""}'}, {keep: 'app_x{topic="a"}'}, {drop: [app_x, app_sent]}"#;
    let table = [
        (r#"app_y{consumer=""}"#, Unaffected, Unaffected),
        ("sum(app_y)", Changed, Changed),
        (r#"sum(app_y{consumer="$c"})"#, Broken, Broken),
        (r#"app_x{topic="a"}"#, Unaffected, Unaffected),
        (r#"app_x{topic="b"}"#, Broken, Broken),
        ("absent(app_sent)", Broken, Broken),
        ("topk(scalar(app_sent), app_age)", Broken, Broken),
        (r#"{__name__=~"app_sent|app_age"}"#, Changed, Changed),
        (r#"{__name__=~"app_se.+"}"#, Broken, Undecided),
        (r#"{__name__=~"app_a.*"}"#, Unaffected, Unaffected),
        (r#"count({job="j"})"#, Changed, Changed),
        (r#"group by (instance) ({job="j"})"#, Unaffected, Unaffected),
    ];
    assert_verdicts(rules, false, &table);
}

#[test]
fn a_bound_is_the_same_bound_however_it_is_spelled() {
    let table = [
        (r#"app_wait_bucket{le="1.0"}"#, Broken, Changed),
        (r#"app_wait_bucket{le=~"1.0|.Inf"}"#, Changed, Changed),
        (r#"app_wait_bucket{le="+Inf"}"#, Unaffected, Unaffected),
    ];
    assert_verdicts(r#"{drop: 'app_wait_bucket{le="1"}'}"#, false, &table);
}

#[test]
fn a_rule_for_every_name_spares_only_what_other_jobs_scrape() {
    let table = [
        ("app_x", Unaffected, Unaffected),
        ("app_not_yet", Undecided, Broken),
        ("node_load1", Unaffected, Broken),
        ("up", Unaffected, Unaffected),
        ("scrape_samples_scraped", Changed, Changed),
    ];
    assert_verdicts("{keep: app_x}, {drop: '*'}", false, &table);
    assert_verdicts(r#"{drop: '{partition!=""}'}"#, false, &[("app_age", Unaffected, Undecided)]);
    assert_verdicts("", false, &[(r#"{"app.x", "a:b"="c"}"#, Unaffected, Unaffected)]);
}

#[test]
fn where_is_judged_for_every_value_and_not_the_samples() {
    let table = [
        ("app_x > 0", Unaffected, Unaffected),
        ("count(5 <= app_x)", Unaffected, Unaffected),
        ("app_x >= 0", Changed, Changed),
        ("app_x != 0", Changed, Changed),
        ("app_x == 0", Broken, Broken),
        ("sum(app_x)", Changed, Changed),
    ];
    assert_verdicts("{keep: app_x, where: '> 0'}, {drop: app_x}", false, &table);
    let moving = "{aggregate: app_sent, where: '< 15', by: [topic]}";
    assert_verdicts(moving, false, &[("sum(rate(app_sent[5m]))", Changed, Changed)]);
}

#[test]
fn relabelling_and_ignored_values_are_followed() {
    let rules = r"{aggregate: app_age, by: [topic],
        relabel_configs: [{source_labels: [topic], regex: '(.+)-partition-\d+', target_label: topic}]}";
    let table = [
        ("max(app_age)", Unaffected, Unaffected),
        (r#"max(app_age{topic=~"a.*"})"#, Unaffected, Changed),
        ("max by (topic) (app_age)", Changed, Changed),
        (r#"max(app_age{topic="$topic"})"#, Changed, Changed),
        (r#"max(app_age{topic="a-partition-0"})"#, Broken, Changed),
        (r#"max(app_age{topic="a"})"#, Changed, Changed),
        ("sum(app_age)", Changed, Changed),
    ];
    assert_verdicts(rules, false, &table);
    for merge in ["min", "sum"] {
        let rules = format!("{{aggregate: app_age, by: [], merge: {merge}}}");
        assert_verdicts(&rules, false, &[(&format!("{merge}(app_age)"), Changed, Changed)]);
    }
    let table = [
        ("sum by (topic) (app_x)", Unaffected, Unaffected),
        ("sum by (topic) (rate(app_sent[5m]))", Unaffected, Unaffected),
        ("sum(app_sent)", Changed, Undecided),
        ("max(app_x)", Changed, Undecided),
        ("sum by (partition) (app_x)", Broken, Broken),
    ];
    assert_verdicts(
        "{relabel: '*', relabel_configs: [{action: labeldrop, regex: partition}]}",
        false,
        &table,
    );
    let rename = "{relabel: app_x, relabel_configs: [{target_label: __name__, replacement: app_y}]}";
    assert_verdicts(rename, false, &[("sum(app_x)", Broken, Undecided), ("sum(app_y)", Changed, Undecided)]);
}

#[test]
fn a_roll_up_is_named_in_place_of_what_it_replaces() {
    let rules = "{name: total, aggregate: app_x, by: [], as: global_*}";
    for with_sample in [true, false] {
        assert_eq!(
            reason(rules, "sum(app_x)", with_sample),
            "rule total leaves no app_x for the query to read; global_app_x is served in its place (r.yaml:2:9)"
        );
    }
    let table = [
        ("app_x", Unaffected, Unaffected),
        ("global_app_x", Unaffected, Unaffected),
        ("sum by (topic) (global_app_x)", Broken, Broken),
        (r#"sum({__name__=~".*_x"})"#, Changed, Undecided),
    ];
    assert_verdicts("{aggregate: app_x, by: [], as: global_*, continue: true}", false, &table);
    assert_verdicts("{aggregate: app_x, by: [], as: '*'}", false, &[("max(app_x)", Changed, Changed)]);
    assert_verdicts("{aggregate: app_x, by: [], continue: true}", false, &[("sum(app_x)", Changed, Changed)]);
}

#[test]
fn top_keeps_totals_and_not_names() {
    let rules = "{aggregate: app_x, by: [topic], top: {count: 5, of: topic, rank_by: [app_x]}}";
    let table = [
        (r#"sum(app_x{topic!=""})"#, Unaffected, Unaffected),
        ("sum by (topic) (app_x)", Changed, Changed),
        (r#"sum(app_x{topic="a"})"#, Changed, Changed),
    ];
    assert_verdicts(rules, false, &table);
}

#[test]
fn what_always_selects_is_not_folded() {
    let top = r#"{count: 5, of: topic, rank_by: [app_x], always: '{topic=~"a|c.*"}'}"#;
    let table = [
        (r#"sum(app_x{topic="a"})"#, Unaffected, Unaffected),
        (r#"sum by (topic) (app_x{topic=~"a|c.*"})"#, Unaffected, Unaffected),
        (r#"sum by (topic) (app_x{topic=~"a|b"})"#, Changed, Changed),
        ("sum by (topic) (app_x)", Changed, Changed),
    ];
    assert_verdicts(&format!("{{aggregate: app_x, by: [topic], top: {top}}}"), false, &table);
}

#[test]
fn merged_targets_have_only_the_labels_that_the_job_gives() {
    let table = [
        (r#"sum by (topic) (app_x{job="j"})"#, Unaffected, Unaffected),
        ("sum by (instance) (app_x)", Broken, Broken),
        (r#"sum(app_x{instance="b:8080"})"#, Broken, Broken),
        (r#"max(app_x{topic="b"})"#, Changed, Changed),
        (r#"app_y{instance="b:8080"}"#, Unaffected, Unaffected),
        ("sum by (pod) (app_y)", Broken, Undecided),
        ("sum by (version) (app_y)", Broken, Unaffected),
        ("sum by (pod) (node_load1)", Unaffected, Undecided),
        ("up == 0", Broken, Broken),
        (r#"absent(up{job="j", instance="b:8080"} == 1)"#, Broken, Broken),
        (r#"up{topic="a"}"#, Broken, Broken),
        (r#"absent(scrape_duration_seconds{instance="b:8080"})"#, Broken, Broken),
        (r#"promprune_target_up{instance="b:8080"} == 0"#, Unaffected, Unaffected),
    ];
    assert_verdicts("{aggregate: app_x, by: [topic]}", true, &table);
    assert_verdicts(r#"{drop: 'app_x{instance="b:8080"}'}"#, true, &[("sum(app_x)", Changed, Changed)]);
}

#[test]
fn what_breaks_once_a_rule_expires_is_reported_with_the_date() {
    let rules = "{keep: app_x, until: 2030-01-01T00:00:00Z}, {name: gone, drop: app_x}";
    for with_sample in [true, false] {
        assert!(
            reason(rules, "app_x", with_sample).starts_with("from 2030-01-01T00:00:00Z, rule gone leaves")
        );
    }
    let expired = "{drop: app_x, until: 2020-01-01T00:00:00Z}";
    assert_verdicts(expired, false, &[("app_x", Unaffected, Unaffected)]);
}

#[test]
fn readers_of_recorded_series_share_their_verdict() {
    let rules = json!({"groups": [{"name": "g", "rules": [
        {"alert": "Watch", "expr": r#"ALERTS{alertname="High"}"#},
        {"alert": "Calm", "expr": r#"ALERTS{alertname="Low"}"#},
        {"alert": "High", "expr": "twice:x > 1"},
        {"alert": "Low", "expr": "sum:x < 1"},
        {"record": "twice:x", "expr": "2 * max:x or twice:x"},
        {"record": "max:x", "expr": "max(app_x)"},
        {"record": "sum:x", "expr": "sum(app_x)"},
    ]}]});
    for with_sample in [true, false] {
        let report = run(&format!("{SUMMED}, {{drop: '*'}}"), &rules.to_string(), false, with_sample);
        let verdicts: Vec<_> = report.queries.iter().map(|query| query.verdict).collect();
        assert_eq!(verdicts, [Changed, Unaffected, Changed, Unaffected, Changed, Changed, Unaffected]);
        assert_eq!(report.queries[0].findings[0].rule.as_deref(), Some("summed"));
    }
}

#[test]
fn a_list_of_values_over_all_metrics_inherits_nothing_from_an_alert() {
    let rules = json!({"groups": [{"name": "g", "rules": [
        {"alert": "High", "expr": "app_x > 100"},
        {"alert": "Topics", "expr": r#"group by (topic) ({topic!=""})"#},
        {"alert": "Alerts", "expr": r#"group by (alertname) ({alertname!=""})"#},
    ]}]});
    let report = run("{aggregate: app_x, without: [partition]}", &rules.to_string(), false, true);
    let verdicts: Vec<_> = report.queries.iter().map(|query| query.verdict).collect();
    assert_eq!(verdicts, [Changed, Unaffected, Changed]);
}

#[test]
fn two_rules_that_write_one_series_change_its_sum() {
    let rules = r#"{aggregate: 'app_x{topic="a"}', by: []}, {aggregate: app_x, by: []}"#;
    assert_verdicts(rules, false, &[("sum(app_x)", Changed, Undecided)]);
    let apart = r#"{aggregate: 'app_x{topic="a"}', by: [topic]}, {aggregate: app_x, by: [topic]}"#;
    assert_verdicts(apart, false, &[("sum(app_x)", Unaffected, Unaffected)]);
}

#[test]
fn dropping_the_only_partition_in_the_sample_may_join_others() {
    let sample = Sample::parse("x{topic=\"a\",partition=\"0\",build=\"1\"} 1\n").unwrap();
    for (label, expected) in [("partition", Changed), ("build", Unaffected)] {
        let rules =
            format!("rules: [{{relabel: x, relabel_configs: [{{action: labeldrop, regex: {label}}}]}}]");
        let jobs = [job(Arc::new(crate::rules::parse("r.yaml", &rules).unwrap()), false)];
        let report = check(&parse("q.json", &panel("max(x)")), &jobs, Some(&sample), SystemTime::now());
        assert_eq!(report.queries[0].verdict, expected, "{label}");
    }
}
