//! Series that relabelling makes identical, and rules that write the same series.

use promprune::engine::Framing;

use super::job::{Job, samples};

#[test]
fn a_relabelled_counter_passes_until_it_collides() {
    let mut job = Job::new("metric_relabel_configs: [{action: labeldrop, regex: pod}]");
    assert_eq!(job.scrape(r#"c_total{pod="a"} 100.0"#), "c_total 100.0");
    assert_eq!(job.scrape(r#"c_total{pod="a"} 101; c_total 50"#), r#"c_total{rollup="true"} 0"#);
    assert_eq!(job.scrape("c_total 57"), r#"c_total{rollup="true"} 7"#);
}

#[test]
fn a_collision_of_gauges_does_not_make_a_later_counter_merged() {
    let mut job = Job::new("metric_relabel_configs: [{action: labeldrop, regex: pod}]");
    assert_eq!(job.scrape(r#"size{pod="a"} 1; size{pod="b"} 2"#), "size 3");
    assert_eq!(job.scrape(r#"# TYPE size counter; size{pod="a"} 4"#), "size 4");
}

#[test]
fn a_total_carries_on_between_an_aggregate_and_a_collision() {
    let files = [
        "rules: [{aggregate: c_total, by: []}]",
        "rules: [{relabel: c_total, relabel_configs: [{action: labeldrop, regex: p}]}]",
    ];
    let mut job = Job::new(files[0]);
    for (round, file) in [0, 0, 1, 1, 0, 1].into_iter().enumerate() {
        job.reload(files[file]);
        let served = job.scrape(&format!(r#"c_total{{p="0"}} {round}; c_total{{p="1"}} {round}"#));
        assert_eq!(served, format!(r#"c_total{{rollup="true"}} {}"#, 2 * round));
    }
}

#[test]
fn of_two_rules_that_write_one_series_the_first_wins() {
    let mut job = Job::new(
        "rules: [{name: one, aggregate: a, by: [], as: x}, {name: two, aggregate: b, by: [k], as: x}]",
    );
    let (_, snapshot) = job.read(&b"b 2\na 1\n"[..], Framing::Text).unwrap();
    assert_eq!(snapshot.series().map(|series| (series.name, series.value)).collect::<Vec<_>>(), [("x", 1.0)]);
    let conflict = snapshot.report().conflicts[0].to_string();
    assert!(conflict.starts_with(r#"rule "one" and rule "two" write the same series of x"#), "{conflict}");
}

#[test]
fn a_histogram_that_two_rules_write_has_only_the_first_one_s_buckets() {
    let mut job =
        Job::pruning(r#"rules: [{aggregate: 'h{t="a"}', by: [], as: g}, {aggregate: h, by: [], as: g}]"#);
    let snapshot = job.round(&[r#"# TYPE h histogram
        h_bucket{t="a",le="1"} 1
        h_bucket{t="a",le="+Inf"} 2
        h_bucket{t="b",le="5"} 50
        h_bucket{t="b",le="+Inf"} 60
        h_bucket{t="c",le="5"} 50
        h_bucket{t="c",le="+Inf"} 60"#]);
    assert_eq!(samples(&snapshot), r#"g_bucket{le="1"} 1; g_bucket{le="+Inf"} 2"#);
    assert_eq!(snapshot.report().conflicts.len(), 1);
}

#[test]
fn collided_buckets_do_not_join_the_histogram_of_an_aggregate() {
    let mut job = Job::new(
        r#"rules:
  - {aggregate: 'h{m="a"}', by: []}
  - {relabel: h, relabel_configs: [{action: labeldrop, regex: m}]}"#,
    );
    let buckets = [("a", "1"), ("a", "+Inf"), ("b", "2"), ("b", "+Inf"), ("c", "2"), ("c", "+Inf")];
    let lines = buckets.map(|(member, bound)| format!(r#"h_bucket{{m="{member}",le="{bound}"}} 1"#));
    assert_eq!(
        job.scrape(&format!("# TYPE h histogram; {}", lines.join("; "))),
        r#"h_bucket{le="1",rollup="true"} 0; h_bucket{le="+Inf",rollup="true"} 0"#
    );
}

#[test]
fn quantiles_that_lose_their_label_are_dropped_and_not_summed() {
    let mut job = Job::new("metric_relabel_configs: [{action: labeldrop, regex: quantile}]");
    assert_eq!(
        job.scrape(r#"# TYPE s summary; s{quantile="0.5"} 3; s{quantile="0.99"} 9; s_count 4"#),
        "s_count 4"
    );
    assert_eq!(job.scrape(r#"s{quantile="0.5"} 3"#), "s 3", "one alone meets no other");
}

#[test]
fn a_kept_series_that_is_relabelled_back_is_not_merged_with_itself() {
    let mut job = Job::new(
        "rules:
  - {relabel: a, relabel_configs: [{action: labeldrop, regex: pod}]}
  - {keep: a, continue: true}
  - {relabel: a, relabel_configs: [{target_label: copy, replacement: '1'}]}
  - {keep: a, continue: true}
  - {relabel: a, relabel_configs: [{action: labeldrop, regex: copy}]}",
    );
    assert_eq!(job.scrape(r#"a{pod="p"} 5"#), r#"a 5; a{copy="1"} 5"#);
}

#[test]
fn a_collision_is_remembered_in_either_spelling_of_a_quantile() {
    let mut job = Job::new(
        "metrics: [{match: c, merge: counter}]\nmetric_relabel_configs: [{action: labeldrop, regex: pod}]",
    );
    let merged = |total| format!(r#"c{{quantile="1",rollup="true"}} {total}"#);
    assert_eq!(job.scrape(r#"c{pod="a",quantile="1"} 5; c{pod="b",quantile="1.0"} 5"#), merged(0));
    assert_eq!(job.scrape(r#"c{pod="b",quantile="1.0"} 7"#), merged(2));
}
