//! Tells Grafana's queries for Prometheus from those for other data sources.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::value::{items, text_of};

/// Parts of the names of plugins that take no PromQL.
const OTHER_TYPES: &str = "loki logs elasticsearch opensearch influxdb graphite sql postgres clickhouse \
                           cloudwatch tempo jaeger zipkin pyroscope infinity opentsdb";

/// Only a data source that is known to be of another type is left out.
pub(super) fn speaks_promql(source_type: &str) -> bool {
    !OTHER_TYPES.split(' ').any(|other| source_type.contains(other))
}

/// The uid of the node's data source, unless it is the default one or a variable chooses it.
pub(super) fn fixed_uid(node: &Value) -> Option<&str> {
    // The second schema calls it `name`.
    let uid = node["datasource"]["uid"].as_str().or(node["datasource"]["name"].as_str());
    uid.filter(|uid| !uid.is_empty() && !uid.contains('$'))
}

/// Whether the node is a rule's query for Loki. An exported rule may give only its data source's uid, so the
/// query has to show it: by a pipeline, or by Loki's `queryType` on selectors that name no metric.
pub(super) fn is_rule_query_for_loki(node: &Value) -> bool {
    static STRING: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?s)"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|`[^`]*`|#[^\n]*"#).expect("valid")
    });
    static PIPELINE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"\}\s*(\||![=~>]\s*")"#).expect("valid"));
    static STREAM: LazyLock<Regex> = LazyLock::new(|| Regex::new(r#"\(\s*\{\s*\w"#).expect("valid"));
    if !node["datasourceUid"].is_string() {
        return false;
    }
    let text = STRING.replace_all(text_of(&node["model"]["expr"]), "\"\"");
    let has_lokis_query_type = matches!(text_of(&node["model"]["queryType"]), "instant" | "range");
    PIPELINE.is_match(&text) || (has_lokis_query_type && STREAM.is_match(&text) && !text.contains("__name__"))
}

/// The type that an export for sharing gives the data source that it calls `name`.
pub(super) fn type_of_input<'a>(dashboard: &'a Value, name: &str) -> Option<&'a str> {
    items(&dashboard["__inputs"]).iter().find(|input| input["name"] == name)?["pluginId"].as_str()
}
