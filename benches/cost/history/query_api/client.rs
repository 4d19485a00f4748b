//! Asks a query API, and times its answers.

use std::net::SocketAddr;
use std::time::Instant;

use anyhow::{Result, ensure};
use bytes::Bytes;
use promprune::history::TimeRange;
use reqwest::StatusCode;
use reqwest::blocking::Client;
use serde_json::Value;
use url::Url;

use crate::exporter::client;
use crate::upstream::STEP;

pub struct Api {
    address: SocketAddr,
    client: Client,
}

pub struct Answer {
    /// Until the last byte has come.
    pub seconds: f64,
    pub status: StatusCode,
    pub source: String,
    pub body: Bytes,
}

impl Api {
    pub fn new(address: SocketAddr) -> Result<Api> {
        Ok(Api { address, client: client().build()? })
    }

    pub fn instant(&self, query: &str) -> Result<Answer> {
        self.get("query", &[("query", query)])
    }

    /// With a step for each round.
    pub fn range(&self, query: &str, range: TimeRange) -> Result<Answer> {
        self.get_in("query_range", &[("query", query), ("step", &STEP.as_secs().to_string())], range)
    }

    pub fn get_in(&self, path: &str, parameters: &[(&str, &str)], range: TimeRange) -> Result<Answer> {
        let [start, end] = [range.start, range.end].map(|time| time.seconds().to_string());
        self.get(path, &[parameters, &[("start", &start), ("end", &end)]].concat())
    }

    fn get(&self, path: &str, parameters: &[(&str, &str)]) -> Result<Answer> {
        let url = Url::parse_with_params(&format!("http://{}/api/v1/{path}", self.address), parameters)?;
        let start = Instant::now();
        let response = self.client.get(url).send()?;
        let status = response.status();
        let source = response.headers().get("X-Promprune-Source").map(|source| source.to_str());
        let source = source.transpose()?.unwrap_or_default().to_owned();
        let body = response.bytes()?;
        Ok(Answer { seconds: start.elapsed().as_secs_f64(), status, source, body })
    }
}

impl Answer {
    /// The list in an answer that has no error and no warning.
    pub fn list(&self) -> Result<Vec<Value>> {
        ensure!(self.status.is_success(), "{}", String::from_utf8_lossy(&self.body));
        let mut body: Value = serde_json::from_slice(&self.body)?;
        ensure!(body["warnings"].is_null(), "the answer warns: {}", body["warnings"]);
        let data = &mut body["data"];
        Ok(serde_json::from_value(if data.is_array() { data.take() } else { data["result"].take() })?)
    }

    /// As `list`, of an answer that must have this source.
    pub fn list_from(&self, source: &str) -> Result<Vec<Value>> {
        let list = self.list()?;
        ensure!(self.source == source, "the answer's source is {}, not {source}", self.source);
        Ok(list)
    }
}
