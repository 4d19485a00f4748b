//! The requests of Grafana's Prometheus data source, and the replies to them.

use std::ops::RangeInclusive;
use std::sync::LazyLock;

use reqwest::blocking::Client;
use serde_json::Value;

use super::rig::{INTERVAL, SECOND};
use crate::support::http::{self, Page};

/// The data source's default limit on the length of a list.
const LIMIT: &str = "40000";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Request {
    Range(String),
    Instant(String),
    Series { selector: String },
    LabelNames { selector: Option<String> },
    LabelValues { selector: Option<String>, label: String },
}

pub struct Reply {
    /// `X-Promprune-Source`.
    pub source: String,
    pub body: Value,
}

impl Request {
    /// The PromQL, unless this asks for a list.
    pub fn query(&self) -> Option<&str> {
        match self {
            Request::Range(query) | Request::Instant(query) => Some(query),
            _ => None,
        }
    }

    /// Sends it for a dashboard that shows this range.
    pub fn send(&self, url: &str, range: &RangeInclusive<i64>) -> Reply {
        static CLIENT: LazyLock<Client> = LazyLock::new(|| http::client().build().unwrap());
        let [start, end, step] =
            [*range.start(), *range.end(), INTERVAL].map(|time| (time / SECOND).to_string());
        let mut form = url::form_urlencoded::Serializer::new(String::new());
        let mut list = |selector: Option<&String>| {
            form.extend_pairs([("limit", LIMIT), ("start", &start), ("end", &end)]);
            form.extend_pairs(selector.map(|selector| ("match[]", selector)));
        };
        let path = match self {
            Request::Range(query) => {
                form.extend_pairs([("query", query), ("start", &start), ("end", &end), ("step", &step)]);
                "query_range".to_owned()
            }
            Request::Instant(query) => {
                form.extend_pairs([("query", query), ("time", &end)]);
                "query".to_owned()
            }
            Request::Series { selector } => {
                list(Some(selector));
                "series".to_owned()
            }
            Request::LabelNames { selector } => {
                list(selector.as_ref());
                "labels".to_owned()
            }
            Request::LabelValues { selector, label } => {
                list(selector.as_ref());
                format!("label/{label}/values")
            }
        };
        let url = format!("{url}/api/v1/{path}");
        let request = match self {
            Request::LabelValues { .. } => CLIENT.get(format!("{url}?{}", form.finish())),
            _ => CLIENT
                .post(url)
                .header("content-type", "application/x-www-form-urlencoded")
                .body(form.finish()),
        };
        let page = Page::of(request.header("accept-encoding", "gzip"));
        let source = page.headers.get("x-promprune-source").map_or("", |source| source.to_str().unwrap());
        let body = serde_json::from_str(&page.text).unwrap_or_else(|_| panic!("{self:?}: {page:?}"));
        Reply { source: source.to_owned(), body }
    }
}

impl Reply {
    pub fn is_error(&self) -> bool {
        self.body["status"] != "success"
    }

    /// The items of a list, or the series of a query.
    pub fn items(&self) -> &[Value] {
        let data = &self.body["data"];
        data.as_array().or(data["result"].as_array()).map_or(&[], Vec::as_slice)
    }

    /// PromQL's own warnings are about the query, and excuse no difference.
    pub fn warns_of_its_answer(&self) -> bool {
        let mut warnings = self.body["warnings"].as_array().into_iter().flatten();
        warnings.any(|warning| !warning.as_str().unwrap().starts_with("PromQL warning"))
    }
}
