//! The evaluator against test scripts: one of our own, and Prometheus's.
//!
//! For Prometheus's, set `PROMQL_TESTS` to `promql/promqltest/testdata` in a checkout of its repository, and run
//! `cargo test --test suite promql -- --ignored --nocapture`. They were last played at its commit d15adb9.

mod player;
mod script;

use promprune::promql::Function;

use self::player::{Verdict, play};

const OWN_SCRIPT: &str = include_str!("own.test");

/// The files that need no experimental syntax.
const PROMETHEUS_SCRIPTS: [&str; 14] = [
    "aggregators",
    "at_modifier",
    "collision",
    "duration_expression",
    "functions",
    "histograms",
    "literals",
    "name_label_dropping",
    "operators",
    "range_queries",
    "selectors",
    "staleness",
    "subquery",
    "trig_functions",
];

/// Prometheus's test runner keeps `__name__` until the end of a query. Its server does not, and nor do we.
const NEED_DELAYED_NAME_REMOVAL: &[&str] = &[
    r#"label_replace(rate({env="1"}[10m]), "my_name", "rate_$1", "__name__", "(.+)")"#,
    r#"label_replace(rate({env="1"}[10m]), "__name__", "rate_$1", "__name__", "(.+)")"#,
    r#"label_join(rate({env="1"}[10m]), "my_name", "_", "__name__")"#,
    r#"label_join(rate({env="1"}[10m]), "__name__", "_", "__name__", "env")"#,
    r#"sum(rate({env="1"}[10m])) by (env)"#,
    r#"label_replace(sum by (__name__) (rate(metric_total{env="2"}[5m])), "__name__", "$1", "__name__", "(.+)")"#,
    r#"sum by (__name__) (metric_total{env="1"} or rate(metric_total{env="2"}[5m]))"#,
    r#"sum by (__name__) (rate(metric_total{env="2"}[5m]) or metric_total{env="1"})"#,
];

#[test]
fn our_own_script_passes() {
    let verdicts = play(OWN_SCRIPT);
    let others = verdicts.iter().filter(|(_, verdict)| *verdict != Verdict::Passed);
    let others: Vec<_> =
        others.map(|(eval, verdict)| format!("line {}: {}: {verdict:?}", eval.line, eval.query)).collect();
    assert!(others.is_empty(), "{}", others.join("\n"));
}

#[test]
fn each_function_is_in_our_own_script_or_is_refused_by_name() {
    for function in Function::all() {
        let name = function.name;
        let call = regex::Regex::new(&format!(r"(?m)^eval .*\b{name}\(")).unwrap();
        let script = format!("eval instant at 0 {}", example_call(function));
        let is_refused = matches!(&play(&script)[0].1, Verdict::Skipped(reason) if reason.contains(name));
        assert!(is_refused || call.is_match(OWN_SCRIPT), "add {name}() to tests/suite/promql/own.test");
    }
}

fn example_call(function: &Function) -> String {
    use promprune::promql::ast::ValueType;
    let arguments = function.parameters.iter().map(|parameter| match parameter {
        ValueType::Scalar => "0.5",
        ValueType::String => "'a'",
        ValueType::InstantVector => "a",
        ValueType::RangeVector => "a[1m]",
    });
    format!("{}({})", function.name, arguments.collect::<Vec<_>>().join(", "))
}

#[test]
fn a_wrong_expectation_fails() {
    let verdict = |expectations: &str| {
        let script =
            format!("load 1m\n a{{b=\"1\"}} 1\n a{{b=\"2\"}} 2\neval instant at 0 sort(-a)\n{expectations}");
        play(&script).remove(0).1
    };
    let right = "{b=\"1\"} -1\n{b=\"2\"} -2\n";
    assert_eq!(verdict(right), Verdict::Passed);
    let mut wrong = vec![String::new(), right.replace("-2", "-2.001"), right.replace('{', "a{")];
    for line in ["{b=\"3\"} 1", "expect ordered", "expect warn", "expect info", "expect fail"] {
        wrong.push(format!("{right}{line}"));
    }
    for expectations in wrong {
        assert!(matches!(verdict(&expectations), Verdict::Failed(_)), "{expectations}");
    }
}

#[test]
#[ignore = "needs Prometheus's test data, in the folder that PROMQL_TESTS names"]
fn the_scripts_of_prometheus_pass() {
    let folder =
        std::env::var("PROMQL_TESTS").expect("PROMQL_TESTS names the folder of Prometheus's scripts");
    let mut passed = 0;
    let mut skipped = 0;
    let mut failures = Vec::new();
    for name in PROMETHEUS_SCRIPTS {
        let path = format!("{folder}/{name}.test");
        for (eval, mut verdict) in play(&std::fs::read_to_string(&path).expect(&path)) {
            if NEED_DELAYED_NAME_REMOVAL.contains(&eval.query.as_str()) {
                verdict = Verdict::Skipped("it needs delayed removal of __name__".to_owned());
            }
            let place = format!("{name}.test:{}: {}", eval.line, eval.query);
            match verdict {
                Verdict::Passed => passed += 1,
                Verdict::Skipped(reason) => {
                    println!("skipped {place}: {reason}");
                    skipped += 1;
                }
                Verdict::Failed(difference) => failures.push(format!("{place}\n    {difference}")),
            }
        }
    }
    println!("{passed} passed, {skipped} skipped, {} failed", failures.len());
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    assert!(passed >= 898, "too many were skipped");
}
