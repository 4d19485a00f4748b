//! Files that were pasted from another tool's config: reads a bare relabel list, and names the rest.

use serde_json::Value;

use super::schema::RuleFile;
use crate::config::Error;
use crate::config::yaml::{At, Document};

/// What a key shows a pasted block to be, and what to do with it.
const OTHER_TOOLS_KEYS: [(&[&str], &str); 5] = [
    (
        &["job_name", "scrape_configs"],
        "this is a Prometheus scrape config: a rule file takes only its \"metric_relabel_configs\", \
         and the rest belongs in a job of the config file",
    ),
    (
        &["outputs"],
        "this is vmagent's stream aggregation: write each entry as a rule with \"aggregate\" and \"by\" or \"without\"",
    ),
    (
        &["if"],
        "this is vmagent's relabelling, which Prometheus does not read: write each entry with \"if\" as a rule, \
         with its selector after \"drop\", \"keep\" or \"relabel\"",
    ),
    (
        &["metricRelabelings", "sourceLabels", "targetLabel"],
        "this is relabelling for the Prometheus Operator: write its keys as Prometheus does, \
         \"metric_relabel_configs\", \"source_labels\" and \"target_label\"",
    ),
    (
        &["drop", "keep", "aggregate", "relabel", "use"],
        "these are rules: put them in a list under \"rules:\"",
    ),
];

pub(super) fn parse_rule_file(document: &Document<'_>) -> Result<RuleFile, Error> {
    let error = match document.parse::<Option<RuleFile>>() {
        Ok(file) => return Ok(file.unwrap_or_default()),
        Err(error) => error,
    };
    let Ok(At { value, position }) = document.parse::<At<Value>>() else { return Err(error) };
    let entries = value.as_array().or(value["metric_relabel_configs"].as_array());
    let has =
        |key: &&str| entries.into_iter().flatten().chain([&value]).any(|entry| entry.get(key).is_some());
    match OTHER_TOOLS_KEYS.iter().find(|(keys, _)| keys.iter().any(has)) {
        Some((_, advice)) if value.get("rules").is_none() => Err(document.error(position, advice)),
        _ if value.is_array() => {
            Ok(RuleFile { metric_relabel_configs: Some(document.parse()?), ..RuleFile::default() })
        }
        _ => Err(error),
    }
}
