//! The requests under `/history`. No replica forwards them: each has all of history.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Path, Query, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{AppendHeaders, IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use futures_util::stream;
use serde::Deserialize;
use serde_json::json;

use super::page::{self, Parameters};
use super::past_rules::JobRules;
use crate::history::export::Evaluated;
use crate::history::remote_read::{self, Client, LEFT_OUT_HEADER, MAX_REQUEST_BYTES};
use crate::history::{QueryError, TimeRange, Timestamp};
use crate::scrape::Job;
use crate::serve::app::App;
use crate::serve::body::read_body;
use crate::serve::plain::plain;

pub fn routes() -> Router<Arc<App>> {
    Router::new()
        .route("/history", get(list_jobs))
        .route("/history/{job}", get(show_page))
        .route("/history/{job}/evaluate", get(evaluate))
        .route("/history/{job}/read", post(read))
}

fn no_such_job() -> Response {
    plain(StatusCode::NOT_FOUND, "there is no such job: /history lists the jobs that have history")
}

fn no_history(job: &str) -> Response {
    let advice = "add `history: {}` to it and set state_dir, or start promprune with --history 6h";
    plain(StatusCode::NOT_FOUND, format!("job {job} has no history: {advice}"))
}

async fn list_jobs(State(app): State<Arc<App>>) -> Response {
    let jobs = app.jobs.load();
    let names = jobs.iter().filter(|job| job.history().is_some()).map(|job| job.spec().name.clone());
    Json(json!({"jobs": names.collect::<Vec<_>>()})).into_response()
}

async fn show_page(
    State(app): State<Arc<App>>,
    Path(name): Path<String>,
    Query(parameters): Query<Parameters>,
    caller: HeaderMap,
) -> Response {
    let Some(job) = app.job(&name) else { return no_such_job() };
    page::show(&job, rules_of(&app, &job), app.store.load_full(), &caller, parameters).await
}

fn rules_of(app: &App, job: &Job) -> JobRules {
    JobRules { spec: job.spec(), log: job.rule_log(), folds: job.folds(), memory: app.process.memory.clone() }
}

/// What `promprune history` sends.
#[derive(Deserialize)]
struct Evaluation {
    query: String,
    by: Option<String>,
    start: Timestamp,
    end: Timestamp,
}

async fn evaluate(
    State(app): State<Arc<App>>,
    Path(name): Path<String>,
    Query(Evaluation { query, by, start, end }): Query<Evaluation>,
) -> Response {
    let Some(job) = app.job(&name) else { return no_such_job() };
    let Some(history) = job.history() else { return no_history(&name) };
    let rules = rules_of(&app, &job);
    let outcome = history.read(move |reader| {
        let range = TimeRange { start, end };
        let evaluated = match by {
            Some(label) => {
                Evaluated::ranking(reader, &query, &label, range, &rules.at_end_of(range).job.plan)?
            }
            None => Evaluated::graph(reader, &query, range)?,
        };
        let body = serde_json::to_vec(&evaluated).map_err(std::io::Error::from)?;
        let body = Body::from_stream(stream::iter(reader.send_in_pieces(body)));
        Ok(([(header::CONTENT_TYPE, "application/json")], body).into_response())
    });
    outcome.await.unwrap_or_else(|error| plain(page::status_of(&error), error.to_string()))
}

async fn read(
    State(app): State<Arc<App>>,
    Path(name): Path<String>,
    headers: HeaderMap,
    body: Body,
) -> Response {
    let Some(job) = app.job(&name) else { return no_such_job() };
    let Some(history) = job.history() else { return no_history(&name) };
    let (request, _charge) = match read_body(&app, body, MAX_REQUEST_BYTES, 1).await {
        Ok(read) => read,
        Err((status, cause)) => return plain(status, cause),
    };
    let user_agent = headers.get(header::USER_AGENT).and_then(|value| value.to_str().ok());
    let takes_warnings = headers.contains_key(LEFT_OUT_HEADER);
    let client = if takes_warnings {
        Client::Promprune
    } else {
        Client::from_user_agent(user_agent.unwrap_or_default())
    };
    let outcome = history.read(move |reader| {
        let body = remote_read::answer(&request, client, reader)?;
        let losses = reader.losses();
        if !losses.is_empty() && !takes_warnings {
            return Err(QueryError::Incomplete(losses.join("; ")));
        }
        let warnings = if takes_warnings { reader.warnings() } else { Vec::new() };
        let encoded =
            |warning: &String| url::form_urlencoded::byte_serialize(warning.as_bytes()).collect::<String>();
        let warnings: Vec<_> = warnings.iter().map(|warning| (LEFT_OUT_HEADER, encoded(warning))).collect();
        let headers = (
            [(header::CONTENT_TYPE, remote_read::CONTENT_TYPE), (header::CONTENT_ENCODING, "snappy")],
            [(header::CONTENT_LENGTH, body.len())],
            AppendHeaders(warnings),
        );
        Ok((headers, Body::from_stream(stream::iter(reader.send_in_pieces(body)))).into_response())
    });
    outcome.await.unwrap_or_else(|error| plain(page::status_of(&error), error.to_string()))
}
