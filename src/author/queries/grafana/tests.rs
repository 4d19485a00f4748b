use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::reads;
use crate::author::queries::sources::parse;
use crate::query_check::needs::{Quantity, Read};

/// Each selector as `name combine labels`, of the labels a, b and c.
fn needs(dashboard: &Value) -> Result<Vec<String>, String> {
    let line = |read: &Read| {
        let labels: String = ["a", "b", "c"].into_iter().filter(|label| read.depends_on(label)).collect();
        let combine = format!("{:?}", read.need.combine);
        let rate = if read.need.quantity == Quantity::Increase { "~" } else { "" };
        let line = format!("{} {rate}{} {labels}", read.selection, combine.split('(').next().unwrap());
        line.trim_end().to_owned()
    };
    Ok(reads(&parse("d.json", &dashboard.to_string())[0], &BTreeSet::new())?.iter().map(line).collect())
}

fn of_panel(query: &str) -> Result<Vec<String>, String> {
    needs(&json!({"panels": [{"targets": [{"expr": query}]}], "templating": {"list": [
        {"name": "fn", "type": "custom", "query": "sum,max"},
        {"name": "label", "type": "custom", "query": "a,b"},
        {"name": "names", "type": "custom", "query": "x,y"},
        {"name": "op", "type": "constant", "query": ">"},
        {"name": "self", "type": "custom", "query": "$self + 1"},
        {"name": "n", "type": "textbox", "current": {"value": "3"}},
    ]}}))
}

#[track_caller]
fn assert_needs(table: &[(&str, &str)]) {
    for (query, expected) in table {
        assert_eq!(of_panel(query).map(|lines| lines.join("; ")).as_deref(), Ok(*expected), "{query}");
    }
}

#[test]
fn aggregations_compose_only_with_their_own_kind() {
    assert_needs(&[
        ("x", "x Each abc"),
        ("sum by (a) (x)", "x Sum a"),
        ("SUM(x) WITHOUT (a)", "x Sum bc"),
        ("sum by (a) (sum by (a, b) (x))", "x Sum a"),
        ("max(sum by (a, b) (x))", "x Sum ab"),
        ("max(max without (a) (x))", "x Max"),
        ("sum(avg by (a) (x))", "x Each a"),
        ("count(x)", "x Count"),
        ("count(count by (a) (x))", "x Exists a"),
        ("group by (b) (sum by (a, b) (x))", "x Exists b"),
        ("count(count_values by (a) ('v', x))", "x Each a"),
        ("topk(5, x)", "x Each abc"),
        ("count(topk by (a) (5, sum by (a, b) (x)))", "x Sum ab"),
        ("topk(scalar(k), sum(x))", "k Each; x Sum"),
    ]);
}

#[test]
fn only_what_commutes_with_a_merge_lets_it_through() {
    assert_needs(&[
        ("sum(8 * x / 60)", "x Sum"),
        ("sum(-x)", "x Sum"),
        ("sum(x / (1024 * 1024))", "x Sum"),
        ("sum(x / (1 - 1))", "x Each"),
        ("sum(x * Inf)", "x Each"),
        ("sum(x / scalar(y))", "x Each; y Each"),
        ("sum by (b) (x / on (a) group_left y)", "x Each ab; y Each a"),
        ("sum(x + 1)", "x Each"),
        ("sum(1 / x)", "x Each"),
        ("max(x * 2 - 1)", "x Max"),
        ("max(x * -2)", "x Each"),
        ("max(1 - x)", "x Each"),
        ("sum(abs(x))", "x Each"),
        ("count(x > 0)", "x Each"),
        ("count(x > bool 0)", "x Count"),
        ("sum(rate(x[5m] offset 1h))", "x ~Sum"),
        ("max(irate(x[5m]))", "x ~Max"),
        ("sum(rate(x[5m:]))", "x Each"),
        ("sum(delta(x[5m]))", "x Each"),
        ("sum(sum_over_time(x[5m]))", "x Sum"),
        ("sum(max_over_time(x[5m]))", "x Each"),
        ("max(max_over_time(x[5m]))", "x Max"),
        ("max_over_time(sum by (a) (x)[1h:1m])", "x Sum a"),
        ("absent(x)", "x Exists"),
        ("absent(x > 1)", "x Each"),
        ("histogram_quantile(0.9, sum by (le, a) (rate(x[5m])))", "x ~Sum a"),
        ("sum(histogram_quantile(0.9, x))", "x Each abc"),
        ("sum by (a) (label_replace(x, 'a', '$1', 'b', '(.*)'))", "x Sum b"),
        ("sum by (a) (label_replace(x, 'a', '$1', 'b', '(.*):.*'))", "x Sum ab"),
        ("sum(label_join(x, 'z', '-', 'b', 'c'))", "x Sum bc"),
        ("holt_winters(x[5m], 0.5, 0.5)", "x Each abc"),
    ]);
}

#[test]
fn vector_matching_needs_the_labels_that_it_matches_on() {
    assert_needs(&[
        ("sum(x / y)", "x Each abc; y Each abc"),
        ("x / on (a) y", "x Each a; y Each a"),
        ("sum by (b) (x * on (a) group_left (c) y)", "x Sum ab; y Each ac"),
        ("sum(x * ignoring (a) group_right y)", "x Each bc; y Sum bc"),
        ("sum(x unless on (a) y)", "x Sum a; y Exists a"),
        ("sum(x) or vector(0)", "x Sum"),
        ("sum(x or y)", "x Sum abc; y Sum abc"),
    ]);
}

#[test]
fn variables_are_read_in_every_position() {
    assert_needs(&[
        (r#"sum(x{a=~"$v", b="${v:pipe}", c="fixed"})"#, "x Sum ab"),
        (r#"sum(x{a="[[v]]", b=~"[[:alpha:]]+$"})"#, "x Sum a"),
        ("sum(x{a=$v})", "x Sum a"),
        ("sum(rate(x[$__rate_interval] offset $v))", "x ~Sum"),
        ("sum(rate(x[${__range_s}s] @ ${__to:date:seconds}))", "x ~Sum"),
        ("sum(rate(x[[[v]]] offset -$v))", "x ~Sum"),
        ("max(max_over_time(x[$__range:$__interval]))", "x Max"),
        ("sum(x * $n / $__interval_ms) > $v", "x Sum"),
        ("max(x * $n)", "x Each"),
        ("topk($v, sum by (a) (x))", "x Sum a"),
        ("histogram_quantile(0.$v, sum(x))", "x Sum"),
        ("sum by ($label) (x)", "x Sum a; x Sum b"),
        ("sum by (a, $v) (x)", "x Sum abc"),
        ("sum without ($v) (x)", "x Sum abc"),
        ("$fn(x) $op 1", "x Sum; x Max"),
        ("sum(x{$filter})", "x Sum abc"),
        (r#"sum(x{a="1"$filter})"#, "x Sum abc"),
        (r#"sum(x{$v="1"})"#, "x Sum abc"),
        ("sum(label_replace(x, 'z', '$1', '$v', '(.*)'))", "x Sum abc"),
        ("sum(${names}_total)", "x_total Sum; y_total Sum"),
        (r#"sum({__name__="$names"})"#, "x Sum; y Sum"),
        ("sum(x_${v}_total)", r#"{__name__=~"x_.*_total"} Sum"#),
        ("sum($v)", r#"{__name__=~".*"} Sum"#),
    ]);
}

#[test]
fn durations_comments_quoted_names_and_regexes_are_as_in_prometheus() {
    assert_needs(&[
        ("sum(rate(x[5m*2]))", "x ~Sum"),
        ("sum(x) # $fn(y\r\n  * 1e-3", "x Sum"),
        (r#"sum({"x", "a"="}"})"#, "x Sum"),
    ]);
    let query = json!({"panels": [{"targets": [{"expr": r#"x{a=~`\Qa.b\E[\w-.].`}"#}]}]});
    let read = reads(&parse("d.json", &query.to_string())[0], &BTreeSet::new()).unwrap().remove(0);
    let accepts = |value| read.selection.matchers[0].matches(value);
    assert_eq!(["a.b-\n", "axb-c", "a.béc"].map(accepts), [true, false, false]);
}

#[test]
fn variable_queries_need_series_and_not_values() {
    for (query, expected) in [
        (r#"label_values(x{b="$v", c="1,2"}, a)"#, "x Exists ab"),
        ("label_values(a)", "every metric Exists a"),
        ("label_names(x)", "x Exists abc"),
        ("metrics(^x_)", r#"{__name__=~".*(?:^x_).*"} Exists"#),
        ("query_result(topk(3, sum by (a) (x)))", "x Sum a"),
        (r#"x{a!=""}"#, "x Exists abc"),
    ] {
        let dashboard = json!({"templating": {"list": [{"name": "v", "type": "query", "query": query}]}});
        assert_eq!(needs(&dashboard), Ok(vec![expected.to_owned()]), "{query}");
    }
}

#[test]
fn a_menu_whose_regex_takes_one_label_needs_only_that() {
    for (query, regex, expected) in [
        ("x", r#"/a="([^"]+)"/"#, "x Exists a"),
        ("x", r#"/.*[^_]b=\"([^\"]+)\".*/"#, "x Exists b"),
        ("query_result(sum by (a, b) (x))", r#"/.*a="$v-([^"]*).*/"#, "x Exists a"),
        ("x", r#"/a="([^"]+)",b="1"/"#, "x Exists abc"),
        ("x", r#"/a="(.+)"/"#, "x Exists abc"),
        ("query_result(x)", r"/ (\d+) /", "x Each abc"),
    ] {
        let dashboard = json!({"templating": {"list": [{"name": "v", "query": query, "regex": regex}]}});
        assert_eq!(needs(&dashboard), Ok(vec![expected.to_owned()]), "{regex}");
    }
}

#[test]
fn what_cannot_be_understood_is_an_error() {
    let deep = format!("{}x{}", "(".repeat(5000), ")".repeat(5000));
    for (query, expected) in [
        ("sum(x", "unexpected end of input: expected \",\" or \")\" (at 1:6)"),
        ("$v(x)", "the function $v"),
        ("$fn(x) $v 1", "(at 1:8)"),
        ("$self", "refer to themselves"),
        ("no_such_function(x)", "no_such_function"),
        ("info(x)", "info()"),
        ("'x > 1'", "quoted string"),
        (r#"x{a=~"("}"#, "invalid regex"),
        (r#"x{a="\d"}"#, "unknown escape"),
        (&deep, "256 deep"),
        ("rate(x[1e30])", "out of range"),
        ("x offset inf", "NaN or infinite"),
    ] {
        let problem = of_panel(query).unwrap_err();
        assert!(problem.contains(expected), "{query:.40}: {problem}");
    }
}

#[test]
fn every_operator_counts_towards_the_depth_and_no_matcher_does() {
    for operator in ["+", "!=", "<=", ">=", "OR", "And", "UNLESS", "atan2"] {
        let chain = |length| format!(r#"x{{a!="1"}} {operator} "#).repeat(length) + "x";
        assert_eq!(of_panel(&chain(200)).unwrap().len(), 201, "{operator}");
        assert!(of_panel(&chain(10_000)).unwrap_err().contains("256 deep"), "{operator}");
    }
}

#[test]
fn a_label_that_the_query_writes_is_not_expected_of_the_series() {
    for regex in ["(.*)", "(.*):.*"] {
        let query = format!("sum by (node) (label_replace(x, 'node', '$1', 'instance', '{regex}'))");
        let dashboard = json!({"panels": [{"targets": [{"expr": query}]}]});
        let reads = reads(&parse("d.json", &dashboard.to_string())[0], &BTreeSet::new()).unwrap();
        assert_eq!(Vec::from_iter(reads[0].named_labels()), ["instance"], "{query}");
    }
}

#[test]
fn no_jumble_of_tokens_panics() {
    let tokens = r#"x sum by ( ) { } [ ] [5m] [[ ]] " ' ` \ $ $v ${ $fn $label , = =~ "é" é # offset @ - 1e400 .
        9999999999999y 1e30 0x 5m : > bool or on group_left topk rate label_replace start()"#;
    let tokens: Vec<_> = tokens.split_whitespace().collect();
    let mut random = fastrand::Rng::with_seed(5);
    let mut understood = 0;
    for _ in 0..4000 {
        let words = (0..random.usize(1..5)).map(|_| random.choice(&tokens).unwrap().to_string());
        let jumble = words.collect::<Vec<_>>().join(if random.bool() { " " } else { "" });
        understood += usize::from(of_panel(&format!("{}{jumble}", ["", "x "][random.usize(..2)])).is_ok());
    }
    assert!(understood > 50, "{understood}");
    for time in ["9999999999999y", "1e30", "-1e30", "+1e18", "(1e30)", "NaN", "Inf", "99999999999999999999s"]
    {
        for place in ["x offset T", "x @ T", "x[T]", "x[T:T]", "x * T", "x[T"] {
            drop(of_panel(&place.replace('T', time)));
        }
    }
}
