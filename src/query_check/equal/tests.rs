use std::time::SystemTime;

use super::{Asked, Search};
use crate::promql::{edited, parse};
use crate::query_check::needs::Need;
use crate::query_check::{Asker, Job, Judge, KnownQueries, Sample, Targets};

const SCRAPE: &str = r#"# TYPE size gauge
size{cluster="c",topic="a"} 1
size{cluster="c",topic="b"} 2
# TYPE sent_total counter
sent_total{topic="a",shard="0"} 1
sent_total{topic="a",shard="1"} 2
"#;

const RULES: &str = "rules:
  - {aggregate: size, by: [cluster], as: global_*}
  - {aggregate: sent_total, without: [shard, __target_labels__]}";

/// The edited query, followed by each selector that has no equal.
fn equal(text: &str, may_rename: bool) -> Vec<String> {
    let plan = crate::rules::parse("rules.yaml", RULES).unwrap();
    let jobs = [Job { name: Some("broker".into()), ..Job::new(plan.into(), Some(Targets::Merged)) }];
    let sample = Sample::parse(SCRAPE).unwrap();
    let judge = Judge::new(&jobs, Some(&sample), &KnownQueries::default(), SystemTime::UNIX_EPOCH);
    let search = Search { judge: &judge, sample: Some(&sample), may_rename: &|_| may_rename };
    let asked = Asked { text, tree: &parse(text).unwrap(), need: &Need::everything(), asker: Asker::Panel };
    let equal = search.equal(&asked).unwrap();
    let remaining = equal.remaining.iter().map(|read| text[read.selection.span.clone().unwrap()].to_owned());
    [edited(text, equal.edits)].into_iter().chain(remaining).collect()
}

#[test]
fn an_equal_query_differs_only_where_it_must() {
    for (asked, expected) in [
        ("sum(rate(sent_total[5m]))", "sum(rate(sent_total[5m]))"),
        (
            "SUM( size{ cluster='c' }  offset 1h ) # size",
            "SUM( global_size{ cluster='c' }  offset 1h ) # size",
        ),
        ("sum(size{topic!='', cluster='c'})", "sum(global_size{cluster='c'})"),
        ("2 * sum((max by (topic, cluster) (size))) by (cluster)", "2 * sum by (cluster) (global_size)"),
        (
            "sum(avg by (topic) (size)) + on () group_right sum without (shard, instance) (rate(sent_total[5m]))",
            "sum(global_size) + on () group_right sum without (shard, instance, rollup) (rate(sent_total[5m]))",
        ),
        ("absent(up{job='broker'})", "absent(promprune_target_up{job='broker'})"),
    ] {
        assert_eq!(equal(asked, true), [expected]);
    }
}

#[test]
fn a_selector_without_an_equal_remains() {
    assert_eq!(equal("sum(size) / max(size{})", true), ["sum(global_size) / max(size{})", "size{}"]);
    assert_eq!(equal("sum(size)", false), ["sum(size)", "size"]);
    // The sample cannot show that the topics had one series each a week ago.
    assert_eq!(equal("sum(avg by (topic) (size offset 1w))", true)[1..], ["size"]);
}
