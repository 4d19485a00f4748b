//! Faults that the property test and the fuzzers have found, each at its smallest.

use promprune::engine::{Counters, Engine, Options, Time};

/// The sample lines that are served, and the number of conflicts.
fn prune(rules: &str, body: &str) -> (Vec<String>, usize) {
    let plan = promprune::rules::parse("rules.yaml", rules).unwrap();
    let mut engine =
        Engine::new(plan.into(), Options { counters: Counters::PlainSums, ..Options::default() });
    let (_, snapshot) = engine.scrape(body.as_bytes(), Time::now()).unwrap();
    let mut text = Vec::new();
    snapshot.write_to(&mut text).unwrap();
    let text = String::from_utf8(text).unwrap();
    (
        text.lines().filter(|line| !line.starts_with('#')).map(str::to_owned).collect(),
        snapshot.report().conflicts.len(),
    )
}

#[test]
fn a_histogram_that_two_rules_write_has_only_the_first_one_s_buckets() {
    let rules = r#"rules: [{aggregate: 'h{t="a"}', by: [], as: g}, {aggregate: h, by: [], as: g}]"#;
    let body = r#"# TYPE h histogram
        h_bucket{t="a",le="1"} 1
        h_bucket{t="a",le="+Inf"} 2
        h_bucket{t="b",le="5"} 50
        h_bucket{t="b",le="+Inf"} 60
        h_bucket{t="c",le="5"} 50
        h_bucket{t="c",le="+Inf"} 60
    "#;
    let (served, conflicts) = prune(rules, body);
    assert_eq!(served, [r#"g_bucket{le="1"} 1"#, r#"g_bucket{le="+Inf"} 2"#]);
    assert_eq!(conflicts, 1);
}

#[test]
fn a_total_carries_on_between_an_aggregate_and_a_collision() {
    let plans = [
        "rules: [{aggregate: c_total, by: []}]",
        "rules: [{relabel: c_total, relabel_configs: [{action: labeldrop, regex: p}]}]",
    ];
    let plan = |at: usize| promprune::rules::parse("rules.yaml", plans[at]).unwrap().into();
    let mut engine = Engine::new(plan(0), Options::default());
    for (round, rules) in [0, 0, 1, 1, 0, 1].into_iter().enumerate() {
        engine.reload(plan(rules), Options::default());
        let body = format!("c_total{{p=\"0\"}} {round}\nc_total{{p=\"1\"}} {round}\n");
        let (_, snapshot) = engine.scrape(body.as_bytes(), Time::now()).unwrap();
        let served: Vec<_> = snapshot.series().map(|series| (series.label_text(), series.value)).collect();
        assert_eq!(served, [(r#"{rollup="true"}"#.to_owned(), 2.0 * round as f64)]);
    }
}

#[test]
fn a_bad_line_is_invalid_even_if_its_labels_are_known() {
    let bodies: [&[u8]; 2] =
        [b"a{x=\"1\"} 1\nb 1\nb{x=\"1\"} 2 # \xff\n", b"{\"a.b\"} 1\n{\"a.b\",x=\"1\"} 1\na.b{x=\"1\"} 2\n"];
    for body in bodies {
        let mut engine =
            Engine::new(promprune::rules::parse("empty", "").unwrap().into(), Options::default());
        let (report, _) = engine.scrape(body, Time::now()).unwrap();
        assert_eq!((report.series, report.invalid_lines), (2, 1), "{}", body.escape_ascii());
    }
}
