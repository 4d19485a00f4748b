//! Verdicts that depend on how a job is served.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::fixtures::{POLICIES, SCRAPE, job, panel};
use crate::author::queries::Verdict::{self, *};
use crate::author::queries::{History, Job, Sample, Targets, check, parse};

/// The verdicts on some panels, with the sample, for a job that merges its targets and is then adjusted.
fn verdicts(rules: &str, adjust: impl Fn(&mut Job), queries: &[&str]) -> Vec<Verdict> {
    let plan = Arc::new(crate::rules::parse("r.yaml", &format!("{POLICIES}rules: [{rules}]")).unwrap());
    let mut job = job(plan, true);
    adjust(&mut job);
    let queries: Vec<_> = queries.iter().flat_map(|query| parse("q.json", &panel(query))).collect();
    let report = check(&queries, &[job], Some(&Sample::parse(SCRAPE).unwrap()), SystemTime::now());
    report.queries.iter().map(|query| query.verdict).collect()
}

#[test]
fn a_verdict_that_depends_on_whether_targets_are_merged_is_undecided() {
    let queries =
        ["sum(app_x)", "sum by (instance) (app_x)", "up", "max(app_x)", "sum by (partition) (app_x)"];
    let found = verdicts("{aggregate: app_x, by: [topic]}", |job| job.targets = None, &queries);
    assert_eq!(found, [Unaffected, Undecided, Undecided, Changed, Broken]);
}

#[test]
fn target_labels_pass_through_unless_a_rule_removes_them() {
    let rules =
        "{aggregate: app_x, without: [__target_labels__]}, {aggregate: app_sent, without: [partition]}";
    let queries =
        ["sum by (pod) (app_x)", "sum by (pod) (rate(app_sent[5m]))", r#"app_y{pod="a"}"#, "sum(app_x)"];
    let with_pod = verdicts(rules, |job| job.target_labels = Some(["pod".into()].into()), &queries);
    assert_eq!(with_pod, [Broken, Unaffected, Unaffected, Unaffected]);
    assert_eq!(
        verdicts(rules, |job| job.target_labels = None, &queries),
        [Broken, Undecided, Undecided, Unaffected]
    );
    assert_eq!(verdicts(rules, |_| {}, &queries), [Broken, Broken, Broken, Unaffected]);
}

#[test]
fn a_shared_label_stays_and_one_that_only_the_targets_can_settle_is_undecided() {
    let queries = ["job", "env", "team", "zone"].map(|label| format!("sum by ({label}) (app_x)"));
    let queries = queries.each_ref().map(String::as_str);
    let labelled = |job: &mut Job| job.target_labels = Some(["env", "team", "zone"].map(String::from).into());
    for grouping in ["by: []", "without: [__target_labels__]"] {
        let found = verdicts(&format!("{{aggregate: app_x, {grouping}}}"), labelled, &queries);
        assert_eq!(found, [Unaffected, Unaffected, Undecided, Broken], "{grouping}");
    }
    let found = verdicts("{aggregate: app_x, without: [job, env]}", labelled, &queries);
    assert_eq!(found, [Unaffected, Broken, Unaffected, Unaffected]);
}

#[test]
fn a_total_after_an_aggregate_is_whole() {
    let rules = "{aggregate: app_x, by: [topic]}, {aggregate: app_x, by: [topic], as: all_*}";
    let queries = ["sum(app_x)", "sum by (topic) (all_app_x)", "sum by (partition) (all_app_x)"];
    assert_eq!(verdicts(rules, |_| {}, &queries), [Unaffected, Unaffected, Broken]);
}

#[test]
fn another_job_name_excuses_a_query_only_if_others_use_this_one() {
    let named = |job: &mut Job| job.name = Some("pulsar".into());
    let queries =
        [r#"up{job="broker"}"#, r#"app_y{job="broker"}"#, r#"app_x{job="broker"}"#, r#"up{job="pulsar"}"#];
    assert_eq!(verdicts("{drop: app_x}", named, &queries), [Undecided, Undecided, Broken, Broken]);
    let queries = [r#"app_y{job="pulsar"}"#, r#"up{job="bookie"}"#, r#"app_x{job="broker"}"#];
    assert_eq!(verdicts("{drop: app_x}", named, &queries), [Unaffected, Unaffected, Undecided]);
    assert_eq!(verdicts(r#"{drop: 'app_x{job="pulsar"}'}"#, named, &["app_x"]), [Broken]);
    assert_eq!(verdicts(r#"{drop: 'app_x{job="other"}'}"#, named, &["app_x"]), [Unaffected]);
    assert_eq!(verdicts(r#"{drop: 'app_x{job="other"}'}"#, |_| {}, &["app_x"]), [Changed]);
}

#[test]
fn a_selector_that_reads_history_needs_it_to_be_on() {
    let queries = [r#"app_x{history="true"}"#, r#"app_x{history="true", pod="a"}"#];
    assert_eq!(verdicts("{drop: app_x}", |_| {}, &queries), [Broken, Broken]);
    let on = |job: &mut Job| job.history = History::Retention(Duration::from_secs(3600));
    assert_eq!(verdicts("{drop: app_x}", on, &queries), [Unaffected, Broken]);
}

#[test]
fn a_jobs_only_target_loses_its_instance_in_storage_but_not_in_history() {
    let cases = [
        (r#"app_y{instance="broker:8080"}"#, Undecided),
        (r#"up{instance=~"broker.*"} == 0"#, Undecided),
        (r#"app_x{history="true", instance="$instance"}"#, Undecided),
        (r#"sum by (instance) (app_x{history="true"}) / on (instance) sum by (instance) (app_y)"#, Undecided),
        (r#"app_y{instance="$instance"}"#, Unaffected),
        ("sum by (instance) (app_y)", Unaffected),
        (r#"app_x{history="true", instance="broker:8080"}"#, Unaffected),
        (r#"sum(app_x{history="true"}) / sum(app_y)"#, Unaffected),
    ];
    let served = |targets| {
        let history = History::Retention(Duration::from_secs(3600));
        let adjust = |job: &mut Job| (job.targets, job.history) = (Some(targets), history);
        verdicts("{drop: app_x}", adjust, &cases.map(|case| case.0))
    };
    assert_eq!(served(Targets::One), cases.map(|case| case.1));
    assert_eq!(served(Targets::Separate), cases.map(|_| Unaffected));
}

#[test]
fn a_list_of_metric_names_changes_if_one_is_dropped() {
    let names = [r#"group by (__name__) ({__name__=~"app_.*"})"#];
    assert_eq!(verdicts("{drop: app_y}", |_| {}, &names), [Changed]);
    let dashboard = r#"{"templating": {"list": [{"name": "v", "type": "query", "query": "metrics(app_)"}]}}"#;
    let plan = Arc::new(crate::rules::parse("r.yaml", "rules: [drop: app_y]").unwrap());
    let sample = Sample::parse(SCRAPE).unwrap();
    let report = check(&parse("d.json", dashboard), &[job(plan, true)], Some(&sample), SystemTime::now());
    assert_eq!(report.queries[0].verdict, Changed);
}

#[test]
fn a_menu_over_all_metrics_is_unaffected_while_one_has_every_value() {
    let menu = [r#"group by (topic) ({topic=~".+"})"#];
    assert_eq!(verdicts("{drop: [app_y, app_sent]}", |_| {}, &menu), [Unaffected]);
    assert_eq!(verdicts("{drop: app_age}", |_| {}, &menu), [Changed]);
}

#[test]
fn a_label_that_no_series_has_matters_only_if_it_must_have_been_there() {
    let cases = [
        ("sum by (cluster, topic) (app_x) > 1", Unaffected),
        (r#"app_x{cluster="$cluster", team!="a"}"#, Unaffected),
        (r#"sum by (tenant) (label_replace(app_x, "tenant", "$1", "topic", "(.+)"))"#, Unaffected),
        (r#"app_x{cluster="east"}"#, Broken),
        (r#"app_x{team="a"}"#, Broken),
        ("sum by (pod) (app_x)", Broken),
    ];
    assert_eq!(verdicts("", |_| {}, &cases.map(|case| case.0)), cases.map(|case| case.1));
}

#[test]
fn up_lacks_the_labels_that_promprune_gives_a_jobs_only_target() {
    let queries = ["group by (cluster) (up)", "up == 0", "sum(up)", r#"sum(app_x{cluster="east"})"#];
    let labelled = |job: &mut Job| {
        job.targets = Some(Targets::One);
        job.target_labels = Some(["cluster".into()].into());
    };
    assert_eq!(verdicts("", labelled, &queries), [Broken, Changed, Unaffected, Unaffected]);
    assert_eq!(verdicts("", |job| job.targets = Some(Targets::One), &queries), [Unaffected; 4]);
}

#[test]
fn a_rate_is_not_approved_if_the_timestamps_of_its_samples_are_dropped() {
    let scrape = "cpu_total{core=\"0\"} 1 1700000000000\nio_total 1\npulsar_in_bytes_total 1 1700000000000\n";
    let sample = Sample::parse(scrape).unwrap();
    let texts =
        ["sum(irate(cpu_total[5m]))", "cpu_total", "rate(io_total[5m])", "rate(pulsar_in_bytes_total[5m])"];
    let queries: Vec<_> = texts.iter().flat_map(|text| parse("q.json", &panel(text))).collect();
    for (rules, keeps_timestamps, of_rate) in
        [("", false, Undecided), ("", true, Unaffected), ("{aggregate: cpu_total, by: []}", true, Undecided)]
    {
        let plan = Arc::new(crate::rules::parse("r.yaml", &format!("rules: [{rules}]")).unwrap());
        let report = check(
            &queries,
            &[Job { keeps_timestamps, ..job(plan, false) }],
            Some(&sample),
            SystemTime::now(),
        );
        let found: Vec<_> = report.queries.iter().map(|query| query.verdict).collect();
        assert_eq!((found[0], &found[2..]), (of_rate, &[Unaffected; 2][..]), "{rules}, {keeps_timestamps}");
        assert_eq!(found[1] == Unaffected, rules.is_empty());
    }
}

#[test]
fn with_neither_a_sample_nor_target_labels_only_the_rules_are_judged() {
    let texts =
        ["sum by (pod) (app_x)", "sum by (pod) (all_app_x)", "sum by (cluster) (app_x)", r#"app_y{pod="a"}"#];
    let queries: Vec<_> = texts.iter().flat_map(|text| parse("q.json", &panel(text))).collect();
    let total = "{aggregate: app_x, without: [__target_labels__], as: all_*, continue: true}";
    let rules = format!("{POLICIES}rules: [{total}, {{aggregate: app_x, without: [__target_labels__]}}]");
    let job = Job::new(Arc::new(crate::rules::parse("r.yaml", &rules).unwrap()), Some(Targets::Merged));
    let report = check(&queries, &[job], None, SystemTime::now());
    let found: Vec<_> = report.queries.iter().map(|query| query.verdict).collect();
    assert_eq!(found, [Undecided, Undecided, Unaffected, Unaffected]);
    assert!(report.assumes_target_labels);
}
