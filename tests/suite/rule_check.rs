//! `promprune check` on configs, rules and samples.

use std::process::Command;

const FILES: &[(&str, &str)] = &[
    ("sample.txt", "a{x=\"1\",y=\"1\"} 1\na{x=\"2\",y=\"1\"} 2\nb{y=\"1\"} 3\n"),
    ("good.yaml", "rules: [{aggregate: a, by: [y]}]"),
    ("bad.yaml", "rules:\n  - dorp: a"),
    (
        "clash.yaml",
        "rules: [{name: one, aggregate: a, without: [x], as: c}, {name: two, aggregate: b, by: [y], as: c}]",
    ),
    (
        "idle.yaml",
        "rules:\n- {name: old, keep: a, until: 2001-01-01}\n- {name: typo, drop: aa}\n\
         - {name: budget, aggregate: a, by: [x], top: {count: 1, of: x, rank_by: [a, bb]}}",
    ),
    (
        "config.yaml",
        "jobs:\n- {name: one, targets: ['127.0.0.1:1'], rules: [clash.yaml]}\n\
         - {name: many, targets: ['127.0.0.1:1', '127.0.0.1:2'], rules: [clash.yaml]}",
    ),
    ("broken.yaml", "jobs: [{name: one, targets: ['127.0.0.1:1'], rules: [bad.yaml]}]"),
];

/// The exit status, and all that was printed.
fn check(arguments: &str) -> (i32, String) {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in FILES {
        std::fs::write(folder.path().join(name), text).unwrap();
    }
    let mut command = Command::new(env!("CARGO_BIN_EXE_promprune"));
    let output =
        command.current_dir(&folder).arg("check").args(arguments.split_whitespace()).output().unwrap();
    (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[track_caller]
fn assert_check(arguments: &str, status: i32, part: &str) {
    let (found, printed) = check(arguments);
    assert!(found == status && printed.contains(part), "{found}: {printed}");
}

#[test]
fn valid_rules_pass_with_what_they_save() {
    let expected = "good.yaml: valid, 1 rule\ngood.yaml: 3 series in, 2 out\n";
    assert_eq!(check("--rules good.yaml --sample sample.txt"), (0, expected.to_owned()));
}

#[test]
fn a_mistake_fails_with_its_line() {
    let expected = "bad.yaml:2:5: unknown key \"dorp\": did you mean \"drop\"?\n 2 |   - dorp: a";
    assert_check("--rules bad.yaml", 1, expected);
    assert_check("--config broken.yaml", 1, expected);
}

#[test]
fn a_conflict_in_the_sample_names_both_rules() {
    assert_check("--rules clash.yaml", 0, "valid, 2 rules");
    assert_check(
        "--rules clash.yaml --sample sample.txt",
        1,
        r#"error: rule "one" and rule "two" write the same series of c"#,
    );
}

#[test]
fn a_job_of_several_targets_sees_the_instance_label() {
    assert_check("--config config.yaml --job one --sample sample.txt", 1, "write the same series");
    assert_check("--config config.yaml --job many --sample sample.txt", 0, "job many: 3 series in, 2 out");
    assert_check("--config config.yaml --sample sample.txt", 1, "job many: 3 series in, 2 out");
}

#[test]
fn likely_mistakes_are_noted_and_do_not_fail() {
    for note in [r#""old" has expired"#, r#""typo" takes no series"#, r#""budget" ranks by bb, which"#] {
        assert_check("--rules idle.yaml --sample sample.txt", 0, note);
    }
}

#[test]
fn bad_usage_says_what_to_do() {
    assert_check("", 2, "--config");
    assert_check("--config config.yaml --job none", 1, "the jobs are one, many");
    assert_check("--rules pulsar --sample missing.prom", 1, "cannot read missing.prom");
    assert_check("--rules pulsr", 1, "did you mean \"pulsar\"?");
}

#[test]
fn a_pack_that_matches_nothing_is_named_as_the_user_named_it() {
    let (status, printed) = check("--rules good.yaml pulsar-top --sample sample.txt");
    let warnings: Vec<_> = printed.lines().filter(|line| line.contains("matches nothing")).collect();
    assert!(status == 0 && warnings.len() == 1, "{printed}");
    assert!(warnings[0].starts_with("warning: the pack pulsar-top matches nothing"), "{printed}");
}
