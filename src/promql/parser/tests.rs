use super::*;
use crate::promql::ast::{ExprKind, MatcherKind};
use crate::promql::edited;

/// The query with each operation in brackets, and each number and variable marked.
fn shape(text: &str, expr: &Expr) -> String {
    let children: Vec<_> = expr.kind.children().into_iter().map(|child| shape(text, child)).collect();
    match &expr.kind {
        ExprKind::Number(number) => format!("#{number}"),
        ExprKind::Variable(variable) => format!("#{}", variable.value),
        ExprKind::Binary(binary) => format!("<{} {} {}>", children[0], binary.operator, children[1]),
        ExprKind::Negation(_) => format!("<-{}>", children[0]),
        ExprKind::Parentheses(_) => children[0].clone(),
        ExprKind::Call(call) => format!("{}<{}>", call.function.name, children.join(", ")),
        ExprKind::Aggregation(aggregation) => format!("{}<{}>", aggregation.operator, children.join(", ")),
        _ => text[expr.span.clone()].to_owned(),
    }
}

#[test]
fn operators_bind_as_in_prometheus() {
    for (text, expected) in [
        ("a or b AND c > d + e * f ^ g", "<a or <b and <c > <d + <e * <f ^ g>>>>>>"),
        ("a - b - c", "<<a - b> - c>"),
        ("2 ^ 3 ^ 2", "<#2 ^ <#3 ^ #2>>"),
        ("-a ^ 2 * b", "<<-<a ^ #2>> * b>"),
        ("a offset -2 ^ 2", "<a offset -2 ^ #2>"),
        ("0x1F + 017 + 1_000 + 1.5e-1 + 1h30m + -Inf", "<<<<<#31 + #15> + #1000> + #0.15> + #5400> + #-inf>"),
        ("sum + offset # comment\n + SUM(by) BY (a,)", "<<sum + offset> + sum<by>>"),
        ("topk without () (3, {'a.b', \"c d\"='e'} @ end())", "topk<#3, {'a.b', \"c d\"='e'} @ end()>"),
        ("rate((a:b)[5m*2:step()] offset 1m)", "rate<(a:b)[5m*2:step()] offset 1m>"),
    ] {
        assert_eq!(shape(text, &parse(text).unwrap()), expected);
    }
}

#[test]
fn an_error_names_the_cause_and_the_place() {
    for (text, offset, message) in [
        (" ", 1, "no expression found in input"),
        ("sum(a", 5, "unexpected end of input: expected \",\" or \")\""),
        ("a b", 2, "unexpected \"b\": expected an operator, or the end"),
        ("ratte(a[5m])", 0, "unknown function with name \"ratte\": did you mean \"rate\"?"),
        ("rate(a)", 5, "expected type range vector in call to function \"rate\", got instant vector"),
        ("round(a, 1, 2)", 0, "expected at most 2 argument(s) in call to function \"round\", got 3"),
        ("a[1e30]", 2, "duration is out of range"),
        ("a[5m-5m]", 2, "duration must be greater than 0"),
        ("a[1.5h]", 2, "bad number or duration syntax: \"1.5h\""),
        ("a offset inf", 9, "duration is NaN or infinite"),
        ("a @ NaN", 4, "timestamp out of bounds for @ modifier"),
        ("a offset 1m[5m]", 11, "offset and @ must come after the range"),
        ("sum(a) offset 1m", 7, "offset must follow a selector or a subquery"),
        ("a[5m] anchored", 6, "the anchored modifier is experimental, and not supported"),
        ("{a=~'.*'}", 0, "vector selector must contain at least one non-empty matcher"),
        ("1 > 2", 0, "comparisons between scalars must use BOOL modifier"),
        ("a * on(b) group_left(b) c", 0, "label \"b\" must not occur in ON and GROUP clause at once"),
        ("a[$interval]", 2, "unexpected \"$\": expected a duration such as 5m"),
    ] {
        assert_eq!(parse(text).unwrap_err(), Mistake::new(offset, message), "{text}");
    }
}

#[test]
fn variables_are_nodes() {
    let parsed = |text| parse_with_variables(text, &|name| name == "factor").unwrap();
    for (text, expected) in [
        (
            "$metric * $factor / $__range_s > 2 * ${limit:raw}",
            "<<<$metric * #$factor> / #$__range_s> > <#2 * #${limit:raw}>>",
        ),
        ("topk($k, a_[[suffix]])", "topk<#$k, a_[[suffix]]>"),
        ("quantile(0.$q, a)", "quantile<#0.$q, a>"),
        ("rate(a[[[range]]:$step] @ $time offset ${n}h)", "rate<a[[[range]]:$step] @ $time offset ${n}h>"),
    ] {
        assert_eq!(shape(text, &parsed(text)), expected);
    }
    let query = parsed(r#"a{b="c" $filter, d=~"x$d", $e="f", g=~"h$"}"#);
    let kinds = query.as_selector().unwrap().matchers.iter().map(|node| match node.kind {
        MatcherKind::Fixed(_) => "fixed",
        MatcherKind::VariableValue { .. } => "value",
        MatcherKind::Variable => "any",
    });
    assert_eq!(Vec::from_iter(kinds), ["fixed", "any", "value", "any", "fixed"]);
}

#[test]
fn an_edit_changes_only_its_own_span() {
    let text = "sum  without (a, ) (x # {\n + y{ } + {'z'}) ";
    let query = parse(text).unwrap();
    let ExprKind::Aggregation(sum) = &query.kind else { panic!("{query:?}") };
    let mut edits =
        Vec::from_iter(query.nodes().filter_map(Expr::as_selector).map(|own| own.add_matcher("m='n'")));
    edits.push(sum.grouping.as_ref().unwrap().add_label("b"));
    assert_eq!(edited(text, edits), "sum  without (a, b, ) (x{m='n'} # {\n + y{m='n' } + {m='n', 'z'}) ");
}

#[test]
fn a_long_list_of_values_is_a_set() {
    let list = Vec::from_iter((0..50_000).map(|n| format!(r"persistent://a\\.b/c/topic-{n}"))).join("|");
    for regex in [format!("({list})"), format!("(?:{list})"), list] {
        let query = parse(&format!("a{{topic=~\"{regex}\"}}")).unwrap();
        let matcher = query.as_selector().unwrap().fixed_matchers().next().unwrap();
        assert_eq!(matcher.listed_values().unwrap().len(), 50_000);
        assert!(
            matcher.matches("persistent://a.b/c/topic-49999")
                && !matcher.matches("persistent://a.b/c/topic-")
        );
    }
}

#[test]
fn depth_and_length_are_limited() {
    let nested =
        |opening: &str, closing: &str, count| format!("{}a{}", opening.repeat(count), closing.repeat(count));
    for (opening, closing) in [("(", ")"), ("abs(", ")"), ("sum(", ")"), ("-", ""), ("a^", ""), ("", "+a")] {
        assert!(parse(&nested(opening, closing, MAX_DEPTH - 1)).is_ok(), "{opening}a{closing}");
        for count in [MAX_DEPTH, 40_000] {
            assert!(parse(&nested(opening, closing, count)).unwrap_err().message.contains("deep"));
        }
    }
    for (text, cause) in [
        (format!("a[1{}]", "+1".repeat(40_000)), "deep"),
        (format!("a[{}1]", "(".repeat(40_000)), "deep"),
        (format!("a{{{}}}", "b='c',".repeat(40_000)), "more than 100000"),
        (" ".repeat(MAX_LENGTH + 1), "longer than 8.0 MiB"),
    ] {
        assert!(parse(&text).unwrap_err().message.contains(cause));
    }
}
