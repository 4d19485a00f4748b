//! A list of relabelling steps that stands in a job, not in a rule file.

use schemars::JsonSchema;
use serde::Deserialize;

use super::step::Relabel;
use crate::config::Error;
use crate::config::yaml::{At, Document};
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

    /// `file` names the config file in errors, which show none of its lines.
    pub fn compile(&self, file: &str) -> Result<Vec<Relabel>, Error> {
        let document = Document::with_secrets(file, "");
        let mut patterns = Patterns::default();
        self.0.iter().map(|config| Relabel::compile(config, &document, &mut patterns)).collect()
    }
}
