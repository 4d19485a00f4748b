//! Random PromQL over the simulator's metrics, for the property test and the test against Prometheus.

use fastrand::Rng;
use promprune::author::queries::{self, Query};
use serde_json::json;

pub const GAUGES: [&str; 5] = [
    "pulsar_msg_backlog",
    "pulsar_rate_in",
    "pulsar_storage_size",
    "pulsar_storage_backlog_age_seconds",
    "pulsar_subscription_back_log",
];
pub const COUNTERS: [&str; 2] = ["pulsar_in_messages_total", "pulsar_out_bytes_total"];

/// The queries as the panels of one dashboard, in order.
pub fn panels(expressions: &[String]) -> Vec<Query> {
    let panels: Vec<_> = expressions.iter().map(|expr| json!({"targets": [{"expr": expr}]})).collect();
    queries::parse("generated.json", &json!({"panels": panels}).to_string())
}

pub fn query(random: &mut Rng) -> String {
    let depth = random.usize(1..4);
    vector(random, depth)
}

fn pick<'a>(random: &mut Rng, options: &[&'a str]) -> &'a str {
    options[random.usize(..options.len())]
}

fn vector(random: &mut Rng, depth: usize) -> String {
    if depth == 0 {
        return leaf(random);
    }
    let inner = vector(random, depth - 1);
    match random.usize(..16) {
        0 => {
            format!("({inner} {})", pick(random, &["* 8", "/ 60", "+ 1", "* -1", "> 0", "> 50", "< bool 50"]))
        }
        1 => format!("{}({inner})", pick(random, &["abs", "sqrt", "-", "absent", "sort"])),
        2 => format!(r#"label_replace({inner}, "tenant", "$1", "{}", "(.+)/.*")"#, pick(random, &LABELS)),
        3 => {
            let operator = pick(random, &["and", "unless", "or"]);
            let matching = pick(random, &["", "on (topic)", "on (namespace)", "ignoring (partition)"]);
            format!("({inner} {operator} {matching} {})", vector(random, depth - 1))
        }
        4 => {
            let (by, other) = (grouping(random), vector(random, depth - 1));
            format!("(sum {by} ({inner}) + sum {by} ({other}))")
        }
        _ => {
            let operators = ["sum", "sum", "sum", "sum", "max", "max", "min", "avg", "count", "group"];
            format!("{} {} ({inner})", pick(random, &operators), grouping(random))
        }
    }
}

const LABELS: [&str; 7] = ["cluster", "namespace", "topic", "partition", "subscription", "instance", "pod"];

fn grouping(random: &mut Rng) -> String {
    if random.usize(..6) == 0 {
        let removed = ["partition", "partition, rollup", "topic, partition, subscription, rollup"];
        return format!("without ({})", pick(random, &removed));
    }
    let labels: Vec<_> = LABELS.into_iter().filter(|_| random.usize(..5) == 0).collect();
    format!("by ({})", labels.join(", "))
}

fn leaf(random: &mut Rng) -> String {
    let matchers = [
        r#"job="broker""#,
        r#"topic!="""#,
        r#"topic=~".*[02468]""#,
        r#"namespace=~".*0""#,
        r#"namespace!~".*0""#,
        r#"partition="1""#,
        r#"partition!="1""#,
        r#"consumer_name="""#,
        r#"consumer_name!="""#,
    ];
    let matcher = if random.bool() { pick(random, &matchers) } else { "" };
    let (gauge, counter) = (pick(random, &GAUGES), pick(random, &COUNTERS));
    match random.usize(..12) {
        0..=2 => format!("{}({counter}{{{matcher}}}[55m])", pick(random, &["rate", "increase", "irate"])),
        3 => format!("{counter}{{{matcher}}}"),
        4 => {
            let functions = ["sum_over_time", "max_over_time", "min_over_time", "avg_over_time", "rate"];
            format!("{}({gauge}{{{matcher}}}[55m])", pick(random, &functions))
        }
        5 => format!(r#"sum by (topic) ({{__name__=~".*{}", {matcher}}})"#, &gauge[7..]),
        _ => format!("{gauge}{{{matcher}}}"),
    }
}
