//! A list of relabelling steps that stands in a job, not in a rule file.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::step::Relabel;
use crate::config::Error;
use crate::config::yaml::{At, Document, to_yaml};
use crate::promql::regex::Patterns;
use crate::rules::schema::RelabelConfig;

/// Relabelling steps, as in Prometheus.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct RelabelConfigs(pub(in crate::rules) Vec<At<RelabelConfig>>);

impl RelabelConfigs {
    pub fn regex_count(&self) -> usize {
        self.0.iter().filter(|config| config.regex.is_some()).count()
    }

    /// YAML that reads back as the same steps.
    pub(in crate::rules) fn to_yaml(&self) -> String {
        let written = |config: &At<RelabelConfig>| {
            let RelabelConfig { action, source_labels, separator, regex, modulus, target_label, replacement } =
                &config.value;
            let text = |text: &At<String>| Value::from(text.as_str());
            let keys = [
                ("action", action.as_ref().map(text)),
                (
                    "source_labels",
                    source_labels.as_ref().map(|labels| labels.items.iter().map(text).collect()),
                ),
                ("separator", separator.as_ref().map(text)),
                ("regex", regex.as_ref().map(text)),
                ("modulus", modulus.as_ref().map(|modulus| modulus.value.into())),
                ("target_label", target_label.as_ref().map(text)),
                ("replacement", replacement.as_ref().map(text)),
            ];
            Map::from_iter(keys.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))))
        };
        to_yaml(&Vec::from_iter(self.0.iter().map(written)))
    }

    /// `file` names the config file in errors, which show none of its lines.
    pub fn compile(&self, file: &str) -> Result<Vec<Relabel>, Error> {
        let document = Document::with_secrets(file, "");
        let mut patterns = Patterns::default();
        self.0.iter().map(|config| Relabel::compile(config, &document, &mut patterns)).collect()
    }
}
