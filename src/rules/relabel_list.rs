//! A list of relabelling steps that stands in a job, not in a rule file.

use schemars::JsonSchema;
use serde::Deserialize;

use super::pattern::Patterns;
use super::relabel::Relabel;
use super::schema::RelabelConfig;
use crate::config::Error;
use crate::config::yaml::{At, Document};

/// Relabelling steps, as in Prometheus.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct RelabelConfigs(pub(super) Vec<At<RelabelConfig>>);

impl RelabelConfigs {
    /// `file` names the config file in errors, which show none of its lines.
    pub fn compile(&self, file: &str) -> Result<Vec<Relabel>, Error> {
        let (document, mut patterns) = (Document::with_secrets(file, ""), Patterns::default());
        self.0.iter().map(|config| Relabel::compile(config, &document, &mut patterns)).collect()
    }
}
