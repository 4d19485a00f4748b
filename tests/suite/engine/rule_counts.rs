//! What the report says of each rule: the series that it matched and wrote, and its warning.

use promprune::engine::Options;

use super::job::{Job, many};

/// The series in and out of each rule. They must be the same with cold and warm caches, and whether or not
/// dropped series are staged.
fn counts(rules: &str, body: &str) -> Vec<(u64, u64)> {
    let mut all = Vec::new();
    for stage_dropped in [false, true] {
        let mut job = Job::with(rules, Options { stage_dropped, ..Options::default() });
        for _ in 0..2 {
            let snapshot = job.round(&[body]);
            all.push(
                snapshot
                    .report()
                    .rules
                    .iter()
                    .map(|rule| (rule.series_in, rule.series_out))
                    .collect::<Vec<_>>(),
            );
        }
    }
    all.dedup();
    assert_eq!(all.len(), 1, "{all:?}");
    all.remove(0)
}

#[test]
fn a_series_counts_for_the_first_rule_that_drops_it() {
    let body = r#"a{x="1"} 1; a{x="2"} 5; a{x="3"} 5; b 1"#;
    for (rules, expected) in [
        (r#"drop: 'a{x="1"}', drop: a"#, [(1, 0), (2, 0)]),
        (r#"drop: a, drop: 'a{x="1"}'"#, [(3, 0), (0, 0)]),
        ("{drop: a, where: '> 2'}, drop: '*'", [(2, 0), (2, 0)]),
        ("{drop: a, continue: true}, drop: '*'", [(3, 0), (4, 0)]),
        (
            "{relabel: a, relabel_configs: [{action: drop, source_labels: [x], regex: '1'}]}, drop: a",
            [(3, 0), (2, 0)],
        ),
        (r#"keep: 'a{x="1"}', {aggregate: a, by: []}"#, [(1, 1), (2, 1)]),
    ] {
        assert_eq!(counts(&format!("rules: [{rules}]"), body), expected, "{rules}");
    }
}

#[test]
fn a_dropped_series_counts_even_if_it_weighs_a_mean_or_ranks_a_top() {
    let body = r#"a{x="1"} 1; a{x="2"} 5; w{x="1"} 1; w{x="2"} 3"#;
    for option in ["merge: mean, weight: w", "top: {count: 1, of: x, rank_by: [w]}"] {
        let rules = format!("rules: [drop: w, {{aggregate: a, by: [x], {option}}}]");
        assert_eq!(counts(&rules, body), [(2, 0), (2, 2)], "{option}");
    }
}

fn warnings(job: &mut Job, body: &str) -> Vec<String> {
    job.round(&[body]).report().warnings.iter().map(ToString::to_string).collect()
}

#[test]
fn a_rule_with_warn_names_what_it_matched_in_this_round() {
    for action in ["drop: 'x*'", "drop: 'x*{n!=\"\"}'", "keep: 'x*'", "aggregate: 'x*', by: []"] {
        let mut job = Job::new(&format!("rules: [{{name: rest, {action}, warn: add a rule}}]"));
        let body = many("xb", 2, 1) + &many("xa", 1, 1) + "other 1";
        for _ in 0..2 {
            assert_eq!(warnings(&mut job, &body), [r#"rule "rest" takes xa, xb: add a rule"#], "{action}");
        }
        assert_eq!(warnings(&mut job, "other 1"), [""; 0], "{action}");
    }
}

#[test]
fn a_warning_stays_short_and_printable() {
    let mut job = Job::new("rules: [{name: rest, drop: '*', warn: \"a\\e[2Jb\"}]");
    let body: String = (100..200).map(|number| format!("m{number} 1\n")).collect();
    let warning = warnings(&mut job, &body).remove(0);
    assert!(warning.contains("m100, m101") && warning.contains("m119 and more: a"), "{warning}");
    assert!(!warning.contains('\u{1b}'), "{warning}");
}
