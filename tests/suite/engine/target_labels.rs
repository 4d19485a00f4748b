//! The labels that a series gets from its target, and those that Prometheus will attach.

use promprune::engine::TargetLabels;
use promprune::model::Labels;

use super::job::Job;

const KEEP_QUEUES: &str = "- {source_labels: [job, __name__], regex: 'broker;queue_.*', action: keep}";

/// A target that is scraped on its own, so that Prometheus attaches `instance` too.
fn of_job(job: &'static str) -> TargetLabels {
    TargetLabels {
        implied: Labels::from_iter([("job", job), ("instance", "host:1")]),
        ..TargetLabels::default()
    }
}

#[test]
fn a_pasted_list_reads_job_and_instance_and_serves_neither() {
    let body = "queue_backlog 5; go_threads 9";
    assert_eq!(Job::new(KEEP_QUEUES).scrape_with(&of_job("broker"), body), "queue_backlog 5");
    assert_eq!(Job::new(KEEP_QUEUES).scrape_with(&of_job("bookie"), body), "");
    let mut copies = Job::new("- {source_labels: [job, instance], separator: /, target_label: from}");
    assert_eq!(copies.scrape_with(&of_job("broker"), "a 1"), r#"a{from="broker/host:1"} 1"#);
}

#[test]
fn a_pasted_list_that_reads_job_is_refused_where_there_is_none() {
    let refusal = Job::new(KEEP_QUEUES).refusal(&b"queue_backlog 5\n"[..]);
    assert!(
        refusal.contains("test.yaml:1:1 reads the label job") && refusal.contains("--job NAME"),
        "{refusal}"
    );
    assert_eq!(
        Job::new(KEEP_QUEUES).scrape(r#"queue_backlog{job="broker"} 5"#),
        r#"queue_backlog{job="broker"} 5"#
    );
}

#[test]
fn rules_read_the_job_s_name_unless_the_series_has_its_own() {
    let mut job = Job::new(r#"rules: [{aggregate: 'a{job="broker"}', by: [job]}]"#);
    let served = job.scrape_with(&of_job("broker"), r#"a{n="1"} 1; a{n="2"} 2; a{job="own"} 4"#);
    assert_eq!(served, r#"a 3; a{job="own"} 4"#);
}

#[test]
fn a_job_that_a_rule_sets_is_served() {
    let mut job = Job::new("- {source_labels: [job], target_label: job, replacement: '${1}-slim'}");
    assert_eq!(job.scrape_with(&of_job("broker"), "a 1"), r#"a{job="broker-slim"} 1"#);
}

#[test]
fn removing_the_implied_job_does_not_make_another_series() {
    let mut job = Job::new(
        r#"rules:
  - {keep: 'a{job="broker"}', continue: true}
  - {relabel: a, relabel_configs: [{action: labelkeep, regex: __name__}]}"#,
    );
    assert_eq!(job.scrape_with(&of_job("broker"), "a 5"), "a 5");
}

#[test]
fn without_target_labels_removes_only_what_came_from_the_target() {
    let rules = "rules: [{aggregate: a, without: [__target_labels__, partition]}]";
    let body = r#"a{partition="0",tier="gold"} 1; a{partition="1",tier="gold"} 2; a{pod="own"} 4"#;
    let labels = Labels::from_iter([("instance", "host:1"), ("pod", "broker-0")]);
    for (honor_labels, own) in [(false, "exported_pod"), (true, "pod")] {
        let target = TargetLabels { labels: labels.clone(), honor_labels, ..TargetLabels::default() };
        assert_eq!(
            Job::new(rules).scrape_with(&target, body),
            format!(r#"a{{{own}="own"}} 4; a{{tier="gold"}} 3"#)
        );
    }
}

#[test]
fn a_target_s_job_and_shared_labels_stay_on_merged_series() {
    let labels = Labels::from_iter([("env", "prod"), ("job", "broker"), ("pod", "broker-0")]);
    let target = TargetLabels { labels, shared: ["env".to_owned()].into(), ..TargetLabels::default() };
    for (options, kept) in [
        ("by: []", r#"env="prod",job="broker""#),
        ("without: [__target_labels__, n]", r#"env="prod",job="broker""#),
        ("without: [env, job, pod, n]", r#"job="broker""#),
        ("by: [], relabel_configs: [{source_labels: [n], target_label: env}]", r#"job="broker""#),
    ] {
        let mut job = Job::new(&format!("rules: [{{aggregate: a, {options}}}]"));
        assert_eq!(
            job.scrape_with(&target, r#"a{n="1"} 1; a{n="2"} 2"#),
            format!("a{{{kept}}} 3"),
            "{options}"
        );
    }
}
