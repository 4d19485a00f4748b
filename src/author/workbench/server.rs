//! The workbench's HTTP routes.

use std::io;
use std::net::TcpListener;
use std::sync::Arc;

use askama::Template;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{StatusCode, header};
use axum::response::Html;
use axum::routing::{get, post};
use axum::{Json, Router, middleware};
use serde::Deserialize;
use tokio::sync::Mutex;

use super::bench::{Bench, Edit, Preview};
use super::{guard, join};
use crate::rules::MAX_FILE_BYTES;

const SCRIPT: &str = include_str!("../../../templates/workbench/script.js");

/// What the page starts with.
#[derive(Template)]
#[template(path = "workbench/page.html")]
pub struct Page {
    pub scrape_name: String,
    /// The text in the editor.
    pub rules: String,
    /// The packs and files that follow the editor's rules.
    pub further_rules: Vec<String>,
    pub has_queries: bool,
}

/// A status, and words for the page to show.
type Failure = (StatusCode, String);

/// Answers on `listener` until the process ends.
pub fn serve(listener: TcpListener, page: &Page, bench: Bench) -> io::Result<()> {
    let further_rules = page.further_rules.clone();
    let routes = Router::new()
        .route("/", get(Html(page.render().map_err(io::Error::other)?)))
        .route("/script.js", get(([(header::CONTENT_TYPE, "text/javascript; charset=utf-8")], SCRIPT)))
        .route("/preview", post(preview).with_state(Arc::new(Mutex::new(bench))))
        .route("/download", post(download).with_state(further_rules))
        .route("/use", post(use_pack))
        // JSON's escapes make a rule file longer.
        .layer(DefaultBodyLimit::max(3 * MAX_FILE_BYTES as usize))
        .layer(middleware::from_fn(guard::same_origin_only));
    listener.set_nonblocking(true)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(async { axum::serve(tokio::net::TcpListener::from_std(listener)?, routes).await })
}

async fn preview(
    State(bench): State<Arc<Mutex<Bench>>>,
    Json(edit): Json<Edit>,
) -> Result<Json<Preview>, StatusCode> {
    let mut bench = bench.lock_owned().await;
    match tokio::task::spawn_blocking(move || bench.preview(edit)).await {
        Ok(Ok(preview)) => Ok(Json(preview)),
        _ => Err(StatusCode::INTERNAL_SERVER_ERROR),
    }
}

#[derive(Deserialize)]
struct Download {
    rules: String,
}

/// One file with all the rules that the page's figures come from.
async fn download(
    State(further_rules): State<Vec<String>>,
    Json(Download { rules }): Json<Download>,
) -> Result<String, Failure> {
    join::followed_by(&rules, &further_rules).map_err(unprocessable)
}

#[derive(Deserialize)]
struct UsePack {
    rules: String,
    pack: String,
}

async fn use_pack(Json(UsePack { rules, pack }): Json<UsePack>) -> Result<String, Failure> {
    join::followed_by(&rules, &[pack]).map_err(unprocessable)
}

fn unprocessable(error: anyhow::Error) -> Failure {
    (StatusCode::UNPROCESSABLE_ENTITY, format!("{error:#}"))
}
