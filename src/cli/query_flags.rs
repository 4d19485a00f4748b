//! The flags that say where queries are read from.

use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::author::queries::{Collection, Token};

const TOKEN_VARIABLE: &str = "GRAFANA_TOKEN";

#[derive(clap::Args)]
pub struct QueryFlags {
    /// Dashboards, rule files, manifests, query logs, folders of them, or the URL of a Prometheus or a Grafana
    #[arg(long, num_args = 1.., value_name = "PATH|URL")]
    pub queries: Vec<PathBuf>,
    /// A file with the token of a Grafana service account [env: GRAFANA_TOKEN, which holds the token itself]
    #[arg(long, value_name = "FILE", requires = "queries")]
    grafana_token_file: Option<PathBuf>,
}

impl QueryFlags {
    pub fn load(&self) -> Result<Collection> {
        let token = match &self.grafana_token_file {
            Some(path) => {
                Some(crate::text::read(path).with_context(|| format!("cannot read {}", path.display()))?)
            }
            None => std::env::var(TOKEN_VARIABLE).ok(),
        };
        let token = token.as_deref().map(str::trim).filter(|token| !token.is_empty()).map(Token::from);
        let collection = Collection::load(&self.queries, token.as_ref())?;
        collection.servers_read.iter().for_each(super::output::say);
        Ok(collection)
    }
}
