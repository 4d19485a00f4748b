//! Rule files as they are written. Knows the keys, but not which of them go together.
//!
//! The doc comments here are what an editor shows, through [`json_schema`].

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};

use super::budget::Budget;
use crate::config::yaml::{At, Strings};

pub(super) const MERGES: [&str; 6] = ["sum", "counter", "min", "max", "mean", "count"];

pub(super) const RELABEL_ACTIONS: [&str; 11] = [
    "replace",
    "keep",
    "drop",
    "keepequal",
    "dropequal",
    "hashmod",
    "labelmap",
    "labeldrop",
    "labelkeep",
    "lowercase",
    "uppercase",
];

/// The JSON Schema of a rule file.
pub fn json_schema() -> schemars::Schema {
    schemars::schema_for!(RuleFile)
}

/// Which series promprune drops, keeps and merges.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "promprune rule file")]
pub(super) struct RuleFile {
    /// What the numbers mean. The first entry that matches a series wins.
    pub metrics: Option<Vec<At<MetricEntry>>>,
    /// What to keep. The first rule that matches a series wins, and a series that none matches passes through.
    pub rules: Option<Vec<At<RuleEntry>>>,
    /// The budget of a job that gives none. The first file that has one decides.
    pub budget: Option<Budget>,
    /// A list pasted from a Prometheus scrape config, in place of `rules`.
    pub metric_relabel_configs: Option<At<Vec<At<RelabelConfig>>>>,
}

/// How some series merge.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct MetricEntry {
    /// PromQL selectors, with `*` allowed in the name.
    #[serde(rename = "match")]
    pub selectors: Strings,
    /// How the members of a group become one number. Without it, the TYPE line decides.
    #[schemars(extend("enum" = MERGES))]
    #[serde(default, deserialize_with = "null_as_empty")]
    pub merge: Option<At<String>>,
    /// For `merge: mean`: the metric whose series with the same labels weighs each member.
    #[serde(default, deserialize_with = "null_as_empty")]
    pub weight: Option<At<String>>,
    /// Values that stand for "unknown": numbers, or comparisons such as '< 0'.
    pub ignore: Option<Strings>,
}

/// One of `drop`, `keep`, `aggregate`, `relabel` or `use`, with its options.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(extend("oneOf" = [
    {"required": ["drop"]},
    {"required": ["keep"]},
    {"required": ["aggregate"]},
    {"required": ["relabel", "relabel_configs"]},
    {"required": ["use"]},
]))]
pub(super) struct RuleEntry {
    /// Shown in reports and in the exporter's own metrics.
    pub name: Option<At<String>>,
    /// Selectors of the series to drop.
    pub drop: Option<Strings>,
    /// Selectors of the series to serve as they are.
    pub keep: Option<Strings>,
    /// Selectors of the series to merge into groups. Needs `by` or `without`.
    pub aggregate: Option<Strings>,
    /// Selectors of the series to change with `relabel_configs` and pass on.
    pub relabel: Option<Strings>,
    /// A built-in pack, or a path relative to this file. Its rules go here.
    #[serde(rename = "use")]
    pub include: Option<At<String>>,
    /// A test of the sample's value, such as '> 0'.
    #[serde(rename = "where", default, deserialize_with = "null_as_empty")]
    pub condition: Option<At<String>>,
    /// When the rule stops matching, such as 2027-03-01T00:00:00Z.
    #[serde(default, deserialize_with = "null_as_empty")]
    pub until: Option<At<String>>,
    /// Whether the series also goes on to the next rules.
    #[serde(rename = "continue")]
    pub continues: Option<At<bool>>,
    /// Shown in the log and on the status page, with the metrics' names, when the rule takes a series.
    pub warn: Option<At<String>>,
    /// The labels that an aggregate keeps.
    pub by: Option<Strings>,
    /// The labels that an aggregate removes. `__target_labels__` stands for those that tell the targets apart.
    pub without: Option<Strings>,
    /// The name of an aggregate's output, in which `*` is the input's name.
    #[serde(rename = "as", default, deserialize_with = "null_as_empty")]
    pub rename: Option<At<String>>,
    /// The aggregate's merge, in place of what `metrics` or the TYPE line says.
    #[schemars(extend("enum" = MERGES))]
    #[serde(default, deserialize_with = "null_as_empty")]
    pub merge: Option<At<String>>,
    /// For `merge: mean`: the metric whose series with the same labels weighs each member.
    #[serde(default, deserialize_with = "null_as_empty")]
    pub weight: Option<At<String>>,
    /// As in Prometheus. An aggregate applies them before it groups.
    pub relabel_configs: Option<At<Vec<At<RelabelConfig>>>>,
    /// For an aggregate: the largest values of a label keep their series, and the rest become `__other__`.
    pub top: Option<TopEntry>,
    /// For `use`: selectors that are added to the `always` of each `top` in the rules used.
    pub always: Option<Strings>,
}

/// A limit on the values of one label.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct TopEntry {
    /// How many values keep their own series.
    #[schemars(range(min = 1))]
    pub count: At<usize>,
    /// The label whose values are ranked.
    pub of: At<String>,
    /// Metric names. Each one's ranking gives its best value, then its second best, and so on.
    pub rank_by: Strings,
    /// Labels that become `__other__` along with `of`.
    pub fold: Option<Strings>,
    /// Selectors of the values that keep their own series whatever their rank, such as '{topic="orders"}'.
    pub always: Option<Strings>,
}

/// One step of relabelling, as in Prometheus.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct RelabelConfig {
    /// What to do. The default is `replace`.
    #[schemars(extend("enum" = RELABEL_ACTIONS))]
    pub action: Option<At<String>>,
    /// The labels whose values, joined, are the input. `__name__` is the metric name.
    pub source_labels: Option<Strings>,
    /// What joins the values. The default is `;`.
    #[serde(default, deserialize_with = "null_as_empty")]
    pub separator: Option<At<String>>,
    /// An RE2 regex that must match the whole input. The default is `(.*)`.
    #[serde(default, deserialize_with = "null_as_empty")]
    pub regex: Option<At<String>>,
    /// For `hashmod`: the number of shards.
    pub modulus: Option<At<u64>>,
    /// The label to write, or to compare with.
    pub target_label: Option<At<String>>,
    /// What to write, with `$1` or `${name}` for the regex's groups. The default is `$1`.
    #[serde(default, deserialize_with = "null_as_empty")]
    pub replacement: Option<At<String>>,
}

/// A key with no value is not a key left out. To Prometheus it is the empty string, and elsewhere it
/// is a value that was forgotten, which must not quietly widen a rule or change a merge.
fn null_as_empty<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<At<String>>, D::Error> {
    let At { value, position } = At::<Option<String>>::deserialize(deserializer)?;
    Ok(Some(At { value: value.unwrap_or_default(), position }))
}
