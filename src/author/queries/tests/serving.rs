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
