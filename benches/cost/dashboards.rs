//! A dashboard as large as all of a big installation's together, for the commands that judge queries.

use serde_json::json;

pub const QUERIES: usize = 1200;

/// What people ask of a broker's metrics. M is a metric, and N a number that makes each query its own.
const SHAPES: [&str; 10] = [
    r#"sum(M{cluster=~"$cluster"})"#,
    r#"sum by (namespace) (M{cluster=~"$cluster", job="broker"})"#,
    r#"M{cluster=~"$cluster", topic="$topic"}"#,
    r#"topk(10, sum by (topic) (M{job=~"broker"}))"#,
    "sum(avg by (topic) (M))",
    r#"sum(rate(M{namespace="$tenant/$namespace"}[5m]))"#,
    r#"max by (instance) (M{topic=~".*-N.*"})"#,
    r#"sum(M{namespace=~".*N"}) / sum(M)"#,
    r#"sum without (topic, instance) (M{topic!=""})"#,
    "count(M > N)",
];

/// The queries go round the metrics that the body has for each topic.
pub fn dashboard(body: &[u8]) -> String {
    let body = String::from_utf8_lossy(body);
    let by_topic =
        body.lines().filter(|line| line.contains("topic=")).filter_map(|line| line.split('{').next());
    let names = Vec::from_iter(std::collections::BTreeSet::from_iter(by_topic));
    let panel = |number: usize| {
        let query = SHAPES[number % SHAPES.len()].replace('N', &(number / SHAPES.len()).to_string());
        let query = query.replace('M', names[number / SHAPES.len() % names.len()]);
        json!({"title": format!("Panel {number}"), "targets": [{"expr": query}]})
    };
    format!("{:#}", json!({"title": "Generated", "panels": Vec::from_iter((0..QUERIES).map(panel))}))
}
