//! The built-in table of what brokers' labels mean, `rules/labels/parts.yaml`.

use std::sync::LazyLock;

use serde::Deserialize;

use crate::config::yaml::Document;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    parts: Vec<String>,
    on_one_target: Vec<String>,
    copied: Vec<String>,
}

static TABLE: LazyLock<Table> = LazyLock::new(|| {
    let text = include_str!("../../rules/labels/parts.yaml");
    Document::new("rules/labels/parts.yaml", text).parse().expect("the built-in table is valid")
});

/// Whether a broker tells the parts of something apart by this label.
pub fn is_part_label(label: &str) -> bool {
    TABLE.parts.iter().any(|part| part == label)
}

/// Whether series that agree on these labels all come from the same target.
pub fn is_on_one_target(labels: &[&str]) -> bool {
    let has_one_of = |listed: &[String]| listed.iter().any(|label| labels.contains(&label.as_str()));
    has_one_of(&TABLE.on_one_target) && !has_one_of(&TABLE.copied)
}
