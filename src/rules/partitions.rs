//! Tells a partition's topic and number from its labels, for searches and legends. The words are in
//! `rules/labels/partitions.yaml`.

use std::sync::LazyLock;

use serde::Deserialize;

use crate::config::yaml::Document;
use crate::model::Labels;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PartitionNaming {
    pub topic_label: String,
    pub number_label: String,
    /// In a value that names both a topic and a partition, the text between them.
    before_number: String,
}

impl PartitionNaming {
    pub fn built_in() -> &'static PartitionNaming {
        static NAMING: LazyLock<PartitionNaming> = LazyLock::new(|| {
            let text = include_str!("../../rules/labels/partitions.yaml");
            Document::new("rules/labels/partitions.yaml", text).parse().expect("a test reads this file")
        });
        &NAMING
    }

    /// The topic and the number, if `value` names a partition.
    pub fn split<'a>(&self, value: &'a str) -> Option<(&'a str, &'a str)> {
        let (topic, number) = value.rsplit_once(&self.before_number)?;
        let is_number = !number.is_empty() && number.bytes().all(|byte| byte.is_ascii_digit());
        (is_number && !topic.is_empty()).then_some((topic, number))
    }

    pub fn topic<'a>(&self, labels: &'a Labels) -> &'a str {
        let value = labels.get(&self.topic_label);
        self.split(value).map_or(value, |(topic, _)| topic)
    }

    pub fn number(&self, labels: &Labels) -> Option<u64> {
        let in_topic = self.split(labels.get(&self.topic_label)).map(|(_, number)| number);
        in_topic.unwrap_or(labels.get(&self.number_label)).parse().ok()
    }

    /// A regex for `topic`, by itself or with the number of any partition.
    pub fn regex_for(&self, topic: &str) -> String {
        // People read this regex, and a dash needs no escape outside brackets.
        let literal = |text: &str| regex::escape(text).replace(r"\-", "-");
        format!("{}({}[0-9]+)?", literal(topic), literal(&self.before_number))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::exposition::parse_labels;

    #[test]
    fn each_way_to_name_a_partition() {
        let naming = PartitionNaming::built_in();
        for (text, topic, number) in [
            (r#"{topic="a-partition-1-partition-12"}"#, "a-partition-1", Some(12)),
            (r#"{partition="3",topic="a"}"#, "a", Some(3)),
            (r#"{topic="a-partition-x"}"#, "a-partition-x", None),
            (r#"{topic="-partition-1"}"#, "-partition-1", None),
        ] {
            let labels = parse_labels(text).unwrap();
            assert_eq!((naming.topic(&labels), naming.number(&labels)), (topic, number), "{text}");
        }
    }
}
