//! Reads the rules of a running Prometheus, and the dashboards and alerts of a running Grafana, as files.
//!
//! It only ever sends GET requests, and first finds out without the token which of the two a server is.

mod api;
mod grafana;
mod prometheus;

use std::collections::BTreeSet;

use anyhow::{Context, Result, anyhow, bail};
use reqwest::StatusCode;
use serde_json::Value;
use url::Url;

pub use api::Token;
use api::{Api, Refused, is_wrong_answer, status_of};

use crate::config::address::{Address, shown};

#[derive(Default)]
pub(super) struct Server {
    /// Without credentials.
    pub url: String,
    pub files: Vec<Fetched>,
    /// The uids of the library panels that are among `files`.
    pub library_panels: BTreeSet<String>,
    /// How much was seen, if the server may have hidden more.
    pub seen: Option<String>,
}

pub(super) struct Fetched {
    pub name: String,
    /// The file, or why the server did not give it.
    pub text: Result<String, String>,
}

pub(super) fn fetch(url: &str, token: Option<&Token>) -> Result<Server> {
    let base = url.parse::<Address>().and_then(|address| address.url("http", "/"));
    let base = base.map_err(|problem| anyhow!(problem))?;
    let url = shown(&base).trim_end_matches('/').to_owned();
    let server = read(base, token).with_context(|| url.clone())?;
    Ok(Server { url, ..server })
}

fn read(base: Url, token: Option<&Token>) -> Result<Server> {
    let mut api = Api::new(base)?;
    let may_be_managed_grafana = match api.get::<Value>(&["api", "health"], &[]) {
        Ok(health) if health["database"].is_string() => {
            api.token = token;
            return grafana::read(&api);
        }
        Ok(_) => false,
        Err(error) if is_wrong_answer(&error) => error.downcast_ref().is_some_and(is_like_managed_grafana),
        Err(error) => return Err(error),
    };
    match prometheus::rule_file(&api) {
        Ok(text) => {
            let files = vec![Fetched { name: "rules.yaml".into(), text: Ok(text) }];
            Ok(Server { files, ..Server::default() })
        }
        Err(error) if may_be_managed_grafana && is_wrong_answer(&error) => {
            api.token = token;
            grafana::read(&api).with_context(|| format!("it was taken for a Grafana, because {error}"))
        }
        Err(error) if status_of(&error) == Some(StatusCode::NOT_FOUND) => {
            bail!("this is not the address of a Prometheus or a Grafana: {error}")
        }
        Err(error) => Err(error),
    }
}

/// Amazon's Grafana answers `/api/health` with 400, and others want the token for it. A Prometheus answers 404,
/// or asks for a password.
fn is_like_managed_grafana(health: &Refused) -> bool {
    matches!(health.status, StatusCode::BAD_REQUEST | StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN)
        && !health.wants_password
}
