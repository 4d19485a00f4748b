//! `le` and `quantile` are numbers, however a target or a rule spells them.

use super::job::Job;

/// The bounds that are left of a histogram with these, as they are served.
fn kept(rules: &str, bounds: &[&str]) -> Vec<String> {
    let buckets: String = bounds.iter().map(|le| format!("; h_bucket{{le=\"{le}\"}} 1")).collect();
    let snapshot = Job::new(rules).round(&[format!("# TYPE h histogram{buckets}")]);
    snapshot.series().map(|series| series.labels().get("le").to_owned()).collect()
}

#[test]
fn a_selector_matches_a_bound_in_any_spelling() {
    for selector in [r#"{le="1"}"#, r#"{le="1.0"}"#, r#"{le="1e0"}"#, r#"{le=~"1|7"}"#, r#"{le=~`1\.0`}"#] {
        for one in ["1", "1.0", "1.00"] {
            assert_eq!(
                kept(&format!("rules: [drop: '{selector}']"), &[one, "10"]),
                ["10"],
                "{selector}, {one}"
            );
            let negated = selector.replace("=~", "!~").replace("=\"", "!=\"");
            assert_eq!(kept(&format!("rules: [drop: '{negated}']"), &[one, "10"]), [one], "{negated}, {one}");
        }
    }
    let served =
        Job::new(r#"rules: [drop: '{quantile="1.0"}']"#).scrape(r#"s{quantile="0.5"} 3; s{quantile="1"} 9"#);
    assert_eq!(served, r#"s{quantile="0.5"} 3"#);
}

#[test]
fn a_pasted_list_sees_bounds_as_prometheus_3_spells_them() {
    let keep = |regex: &str| {
        format!("metric_relabel_configs: [{{source_labels: [le], regex: '{regex}', action: keep}}]")
    };
    assert_eq!(kept(&keep(r"|1\.0|\+Inf"), &["0.5", "1", "5", "+Inf"]), ["1", "+Inf"]);
    assert_eq!(kept(&keep(r"1|\+Inf"), &["1", "+Inf"]), ["+Inf"], "Prometheus 3 keeps no more");
    assert_eq!(kept(&keep(r"1e\+06|1e-05"), &["0.00001", "5", "1000000"]), ["0.00001", "1000000"]);
}

#[test]
fn a_pasted_list_sees_a_quantile_respelled_only_in_a_summary() {
    let mut job = Job::new(r"- {source_labels: [quantile], regex: '1\.0', action: drop}");
    assert_eq!(
        job.scrape(r#"# TYPE s summary; s{quantile="1"} 9; untyped{quantile="1"} 9"#),
        r#"untyped{quantile="1"} 9"#
    );
}

#[test]
fn each_step_of_a_rule_may_use_its_own_spelling() {
    let rules = r"rules:
  - relabel: h
    relabel_configs:
      - {source_labels: [le], regex: '1|5', action: keep}
      - {source_labels: [le], regex: '5\.0', action: drop}";
    assert_eq!(kept(rules, &["1", "5", "7"]), ["1"]);
    assert_eq!(kept(rules, &["1.0", "5.0", "7.0"]), ["1.0"]);
}

#[test]
fn targets_that_spell_a_bound_differently_share_its_bucket() {
    let body = |le| format!(r#"# TYPE h histogram; h_bucket{{le="{le}"}} 2"#);
    let served = Job::pruning("rules: [{aggregate: h, by: [], as: g}]").scrape_all(&[body("1"), body("1.0")]);
    assert!([r#"g_bucket{le="1"} 4"#, r#"g_bucket{le="1.0"} 4"#].contains(&&*served), "{served}");
}

#[test]
fn a_merged_bucket_keeps_its_spelling_when_a_target_changes_its_own() {
    let mut job = Job::new("rules: [{aggregate: h, by: [], as: g}]");
    for le in ["1", "1.0"] {
        assert_eq!(
            job.scrape(&format!(r#"# TYPE h histogram; h_bucket{{le="{le}"}} 2"#)),
            r#"g_bucket{le="1"} 0"#
        );
    }
}
