//! Random queries on the series of `data`, from a grammar. Knows nothing of their answers.
//!
//! Two right answers can differ: in the last bit of `sin` or `stddev`, and in the series that `topk` takes from a
//! tie. `floor` or `==` would make that a large difference, so such operations stand only outermost.

use std::sync::LazyLock;

use fastrand::Rng;
use regex::{Captures, Regex};

use super::data::{END, MINUTE, START};
use crate::support::promql::Times;

/// `<name>` in a choice stands for a choice from the rule of that name. A choice that stands twice is twice as
/// likely. Once a query is deep enough, the first choice is taken, so that one must not recurse.
fn choices(rule: &str) -> &'static [&'static str] {
    match rule {
        "query" => &["<numeric>", "<numeric>", "<numeric>", "<numeric>", "<numeric>", "<numeric>", "<rare>"],
        "numeric" => &["<vector>", "<vector>", "<vector>", "<vector>", "<inexact>", "<ordered>", "<scalar>"],
        "rare" => &["<range>", "<range>", "<invalid>", "<invalid>", "<string>"],
        "inexact" => &[
            "<inexact_function>(<vector>)",
            "<inexact_function>(<vector>)",
            "<inexact_function>(<selector> / 50)",
            "<inexact_aggregator> <grouping> (<vector>)",
            "(<vector>) <inexact_operator> <number>",
            "<gauge> <inexact_operator> <gauge>",
            "-2 ^ <number> ^ 2",
        ],
        "ordered" => &["sort(<vector>)", "sort_desc(<vector>)", "<chooser> <grouping> (<k>, <vector>)"],
        "invalid" => &[
            "<range_function>(<selector>)",
            "<function>(<range>)",
            "<function>(<vector>, <vector>)",
            "<aggregator>(<scalar>)",
            "<range> + <vector>",
            "<number> <comparison> <number>",
            "<vector> <set_operator> <number>",
            "<selector> + bool <selector>",
            "<selector> and on (job) group_left <selector>",
            "<selector> * on (job) group_left (job) <selector>",
            "<function>(<vector>) offset 1m",
            "(<vector>)[5m]",
            "topk(<vector>)",
            "{job=~'.*'}",
            "level{job=~'('}",
            "label_replace(<selector>, 'a', '', 'job', '(')",
            "label_join(<selector>, '', '-', 'job')",
            "count_values('', <selector>)",
            "<vector> <arithmetic>",
        ],
        "vector" => &[
            "<selector>",
            "<selector>",
            "<call>",
            "<call>",
            "<range_call>",
            "<range_call>",
            "<range_call>",
            "<aggregation>",
            "<aggregation>",
            "<binary>",
            "(<binary>)",
            "(<binary>)",
            "<histogram>",
        ],
        "selector" => &["<series><modifiers>"],
        "series" => &[
            "<metric>",
            "<metric>",
            "<metric>",
            "<metric>{<matcher>}",
            "<metric>{<matcher>}",
            "<odd_series>",
        ],
        "metric" => {
            &["<gauge>", "<gauge>", "<gauge>", "errors_total", "errors_total", "requests_total", "memory"]
        }
        "gauge" => &["level", "temperature"],
        "odd_series" => &[
            "build_info",
            "missing{job='api', instance=~'1', code='1', code='2'}",
            "{'queue.depth', 'queue.name'=~'é.*'}",
            "{__name__=~'level|temperature', <matcher>}",
            "{__name__=~'memory|build_info'}",
            "{job='db', instance='1', le=''}",
            "<metric>{<matcher>, <matcher>,}",
        ],
        "matcher" => &[
            "job='api'",
            "job!=\"api\"",
            "job=~'a.*|x'",
            "job=~'(?i)DB'",
            "instance=~`0|2`",
            "instance!~'[01]'",
            "instance='1'",
            "code!='500'",
            "pod=''",
        ],
        "modifiers" => {
            &["", "", "", "", "", "", "", "", " <offset>", " <offset>", " <at>", " <both_modifiers>"]
        }
        "both_modifiers" => &["<at> <offset>", "<offset> <at>"],
        "offset" => &["offset 1m", "offset 7m30s", "offset -2m", "offset 1ms", "offset 45"],
        "at" => &["@ start()", "@ end()", "@ 1709250600", "@ 1709251215.5"],
        "range" => &[
            "<series>[<duration>]<modifiers>",
            "<series>[<duration>]<modifiers>",
            "(<vector>)[<duration>:<resolution>]<modifiers>",
        ],
        "duration" => &["5m", "5m", "1m", "2m", "90s", "10m", "3m1ms", "200"],
        "resolution" => &["", "1m", "30s", "47s", "2m"],
        "scalar" => &[
            "<number>",
            "<number>",
            "<number>",
            "scalar(<aggregator>(<vector>))",
            "scalar(<vector>)",
            "time()",
            "(time() % 7)",
            "(<scalar> <arithmetic> <scalar>)",
            "(<scalar> <comparison> bool <scalar>)",
            "-<number>",
        ],
        "number" => &["1", "2", "3", "0", "0.5", "10", "2.5", "100", "<odd_number>"],
        "odd_number" => &["NaN", "Inf", "-Inf", "1e3", "0x10", "1m", ".1", "pi()"],
        "string" => &["'a\\tb'", "\"\\u00e9\"", "`\\n`"],
        "k" => &["1", "2", "3", "2.9", "100", "(time() % 4)", "<scalar>"],
        "quantile" => &["0.5", "0.9", "0.99", "0.25", "0", "1", "(time() % 7 / 6)", "<odd_quantile>"],
        "odd_quantile" => &["-1", "1.5", "NaN"],
        "call" => &[
            "<function>(<vector>)",
            "<function>(<vector>)",
            "timestamp(<vector>)",
            "<date_call>",
            "round(<vector>, <scalar>)",
            "<clamp>",
            "vector(<scalar>)",
            "<absence>",
            "<relabelling>",
            "<relabelling>",
            "-<vector>",
        ],
        "function" => &["abs", "ceil", "floor", "round", "sgn", "sqrt"],
        "inexact_function" => &[
            "exp", "ln", "log2", "log10", "sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh",
            "tanh", "asinh", "acosh", "atanh", "deg", "rad",
        ],
        "clamp" => &[
            "clamp(<vector>, 1, <scalar>)",
            "clamp_min(<vector>, <scalar>)",
            "clamp_max(<vector>, <scalar>)",
        ],
        "absence" => {
            &["absent(<vector>)", "absent_over_time(<range>)", "absent(missing{<matcher>, <matcher>})"]
        }
        "date_call" => &["<date>()", "<date>(temperature * 1e8)", "<date>(timestamp(<selector>))"],
        "date" => &[
            "minute",
            "hour",
            "day_of_week",
            "day_of_month",
            "day_of_year",
            "days_in_month",
            "month",
            "year",
        ],
        "relabelling" => &[
            "label_replace(<vector>, '<new_label>', '<replacement>', '<label>', '<regex>')",
            "label_join(<vector>, '<new_label>', '-', '<label>', 'instance')",
            "label_join(<vector>, '<new_label>', '')",
            "label_replace(memory, 'pod', 'any', '', '')",
        ],
        "new_label" => &["new", "new", "new", "job", "pod", "__name__", "a.b"],
        "replacement" => &["$1", "x${1}y", "$Name-$2", "$1x", "fixed", ""],
        "regex" => &["(.*)", "(?P<Name>.)(.+)", "a(p)i|db", "", "[01]"],
        "range_call" => &[
            "<range_function>(<range>)",
            "<range_function>(<range>)",
            "<over_time>_over_time(<range>)",
            "<over_time>_over_time(<range>)",
            "<range_call_with_number>",
        ],
        "range_call_with_number" => {
            &["quantile_over_time(<quantile>, <range>)", "predict_linear(<range>, <scalar>)"]
        }
        "range_function" => {
            &["rate", "rate", "increase", "irate", "delta", "idelta", "deriv", "changes", "resets"]
        }
        "over_time" => &["sum", "avg", "min", "max", "count", "last", "present", "stddev", "stdvar"],
        "aggregation" => &[
            "<aggregator> <grouping> (<vector>)",
            "<aggregator> <grouping> (<vector>)",
            "<aggregator>(<vector>) <grouping>",
            "quantile <grouping> (<quantile>, <vector>)",
            "count_values <grouping> ('<new_label>', <vector>)",
            "<chooser> <grouping> (<k>, temperature<modifiers>)",
        ],
        "aggregator" => &["sum", "sum", "avg", "min", "max", "count", "group"],
        "inexact_aggregator" => &["stddev", "stdvar"],
        "chooser" => &["topk", "bottomk"],
        "grouping" => &["", "by (<labels>)", "by (<labels>)", "without (<labels>)"],
        "labels" => &["job", "job, instance", "instance", "<label>", "<label>, <label>", ""],
        "label" => &["job", "instance", "code", "pod", "__name__"],
        "binary" => &[
            "<vector> <operator> <scalar>",
            "<scalar> <operator> <vector>",
            "<vector> <operator> <vector>",
            "<gauge><modifiers> <operator> <one_for_each_target>",
            "<vector> <operator> <matching> <vector>",
            "<vector> <operator> <join_from_right>",
            "<join_from_left> <vector>",
            "<vector> <set_operator> <vector>",
            "<vector> <set_operator> <matching> <vector>",
        ],
        "one_for_each_target" => &["<gauge>", "on (job, instance) errors_total", "ignoring (code) <gauge>"],
        "join_from_right" => &[
            "on (job) group_left (version) build_info",
            "on (job) group_left (pod) memory",
            "on (job) group_left () <aggregator> by (job) (<vector>)",
            "ignoring (code) group_left (code) <gauge>",
            "<matching> group_left (<label>) <vector>",
        ],
        "join_from_left" => &[
            "build_info <operator> on (job) group_right (version)",
            "<aggregator> by (job) (<vector>) <operator> on (job) group_right ()",
            "<gauge> <operator> ignoring (code) group_right (__name__)",
        ],
        "matching" => &["on (job, instance)", "ignoring (code)", "on (<labels>)", "ignoring (<labels>)"],
        "operator" => &["<arithmetic>", "<arithmetic>", "<comparison>", "<comparison> bool"],
        "arithmetic" => &["+", "-", "*", "/", "%"],
        "inexact_operator" => &["^", "atan2"],
        "comparison" => &["==", "!=", ">", "<", ">=", "<="],
        "set_operator" => &["and", "or", "or", "unless"],
        // Before 3.8, `histogram_fraction` was wrong for a limit in the first bucket, which ends at 0.1 here.
        "histogram" => &[
            "histogram_quantile(<quantile>, <buckets>)",
            "histogram_quantile(<quantile>, <buckets>)",
            "histogram_quantile(<quantile>, <odd_buckets>)",
            "histogram_fraction(<bound>, <bound>, <buckets>)",
        ],
        "bound" => &["0.1", "0.3", "1", "2", "7", "Inf", "-Inf", "NaN"],
        "buckets" => &[
            "latency_bucket<modifiers>",
            "rate(latency_bucket{<matcher>}[<duration>])",
            "sum by (le, <label>) (increase(latency_bucket[<duration>]<modifiers>))",
        ],
        "odd_buckets" => &[
            "latency_bucket{le!='+Inf'}",
            "latency_bucket{le=~'1|.Inf'}",
            "latency_bucket * 0",
            "latency_bucket % 100",
            "label_replace(latency_bucket, 'le', '<odd_bound>', 'le', '0.5')",
            "<selector>",
        ],
        "odd_bound" => &["-1", "1.0", "x"],
        _ => panic!("no rule is called {rule}"),
    }
}

/// How many vectors and scalars may stand inside each other.
const MAX_DEPTH: u32 = 4;

pub fn generate(seed: u64) -> (String, Times) {
    let mut random = Rng::with_seed(seed);
    let depth = random.u32(1..=MAX_DEPTH);
    let query = expand("<query>", depth, &mut random);
    let start = random.i64(START / 15_000..END / 15_000) * 15_000 + random.choice([0, 0, 1, 7300]).unwrap();
    if random.bool() {
        return (query, Times::Instant(start));
    }
    let step = random.choice([15_000, MINUTE, MINUTE, 100_500, 7 * MINUTE]).unwrap();
    (query, Times::Range { start, end: start + random.i64(0..12 * step), step })
}

fn expand(template: &str, depth: u32, random: &mut Rng) -> String {
    static RULE: LazyLock<Regex> = LazyLock::new(|| Regex::new("<([a-z_]+)>").unwrap());
    let expanded = RULE.replace_all(template, |found: &Captures| {
        let rule = &found[1];
        let nests = rule == "vector" || rule == "scalar";
        let choice =
            if nests && depth == 0 { choices(rule)[0] } else { random.choice(choices(rule)).unwrap() };
        expand(choice, depth.saturating_sub(nests.into()), random)
    });
    expanded.into_owned()
}
