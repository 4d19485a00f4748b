//! A user's rules in front of a pack.

use super::job::Job;

const SIZES: &str = r#"pulsar_storage_size{cluster="c",namespace="a",topic="t"} 1; pulsar_storage_size{cluster="c",namespace="a",topic="u"} 2; pulsar_storage_size{cluster="c",namespace="b",topic="v"} 4"#;

/// The sum of the series of each name, with these rules before the pack.
fn sums(rules: &str, names: [&str; 2]) -> [f64; 2] {
    let snapshot = Job::new(&format!("rules: [{rules}, {{use: pulsar}}]")).round(&[SIZES]);
    assert_eq!(snapshot.report().conflicts, []);
    names.map(|name| snapshot.series().filter(|series| series.name == name).map(|series| series.value).sum())
}

#[test]
fn an_aggregate_before_a_pack_leaves_its_totals_whole() {
    let total = "global_pulsar_storage_size";
    let some = r#"aggregate: 'pulsar_storage_size{namespace="a"}', by: [namespace]"#;
    let all = "{aggregate: pulsar_storage_size, by: [namespace]}";
    assert_eq!(sums(all, [total, "pulsar_storage_size"]), [7.0, 7.0]);
    assert_eq!(sums(&format!("{{{some}}}, {all}"), [total, "pulsar_storage_size"]), [7.0, 7.0]);
    assert_eq!(sums(&format!("{{{some}, as: mine}}"), [total, "mine"]), [7.0, 3.0]);
    assert_eq!(sums(&format!("{{{some}, as: mine, where: '> 1'}}"), [total, "mine"]), [7.0, 2.0]);
    assert_eq!(
        sums(&format!("{{keep: pulsar_storage_size}}, {{{some}, as: mine}}"), [total, "mine"]),
        [7.0, 3.0]
    );
}

#[test]
fn an_aggregate_that_writes_the_pack_s_own_name_counts_nothing_twice() {
    for name in ["global_*", "global_pulsar_storage_size"] {
        let rule =
            format!(r#"{{aggregate: 'pulsar_storage_size{{namespace="a"}}', by: [namespace], as: {name}}}"#);
        assert_eq!(sums(&rule, ["global_pulsar_storage_size", "mine"]), [7.0, 0.0], "{name}");
    }
}
