//! `/targets`: a job's targets with their labels before and after relabelling, and those that were dropped.

use std::sync::Arc;

use askama::Template;
use axum::Json;
use axum::extract::{Query, State};
use axum::http::{StatusCode, header};
use axum::response::{Html, IntoResponse, Response};
use serde::Deserialize;

use super::app::App;
use super::plain::plain;
use crate::discovery::Report;

/// Of active targets and of dropped ones. A search finds the rest.
const MAX_ON_PAGE: usize = 100;
const MAX_IN_JSON: usize = 1000;

const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; img-src data:";

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Parameters {
    /// The default is the first job.
    job: Option<String>,
    search: String,
    format: Format,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Format {
    #[default]
    Html,
    Json,
}

#[derive(Template)]
#[template(path = "targets.html")]
struct Page<'a> {
    job: &'a str,
    search: &'a str,
    problems: Vec<String>,
    report: Report,
}

pub(super) async fn targets(State(app): State<Arc<App>>, Query(parameters): Query<Parameters>) -> Response {
    let job = app.job_or_first(parameters.job.as_deref());
    let Some(job) = job else { return plain(StatusCode::NOT_FOUND, "there is no such job") };
    let search = parameters.search.trim();
    // A search reads every label of every target.
    let report = |limit| tokio::task::block_in_place(|| job.discovery().report(search, limit));
    if let Format::Json = parameters.format {
        return Json(report(MAX_IN_JSON)).into_response();
    }
    let spec = job.spec();
    let problems = job.discovery().problems();
    match (Page { job: &spec.name, search, problems, report: report(MAX_ON_PAGE) }).render() {
        Ok(page) => ([(header::CONTENT_SECURITY_POLICY, POLICY)], Html(page)).into_response(),
        Err(error) => plain(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()),
    }
}
