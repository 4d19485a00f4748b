//! `analyze --web`: a page on which rules are tried on one scrape as they are typed. It writes no file.

mod guard;
mod preview;
mod search;

use std::io;
use std::net::TcpListener;
use std::sync::Arc;

use askama::Template;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{StatusCode, header};
use axum::response::Html;
use axum::routing::{get, post};
use axum::{Json, Router, middleware};
use tokio::sync::Mutex;

pub use preview::Bench;

use self::preview::{Edit, Preview};
use crate::rules::MAX_FILE_BYTES;

const SCRIPT: &str = include_str!("../../../templates/workbench/script.js");

/// What the page starts with.
#[derive(Template)]
#[template(path = "workbench/page.html")]
pub struct Page {
    /// Names the scrape.
    pub source: String,
    /// The text in the editor.
    pub rules: String,
    /// Names the packs and files that follow the editor's rules.
    pub further_rules: String,
}

/// Answers on `listener` until the process ends.
pub fn serve(listener: TcpListener, page: &Page, bench: Bench) -> io::Result<()> {
    let routes = Router::new()
        .route("/", get(Html(page.render().map_err(io::Error::other)?)))
        .route("/script.js", get(([(header::CONTENT_TYPE, "text/javascript; charset=utf-8")], SCRIPT)))
        .route("/preview", post(preview))
        // JSON's escapes make a rule file longer.
        .layer(DefaultBodyLimit::max(3 * MAX_FILE_BYTES as usize))
        .layer(middleware::from_fn(guard::same_origin_only))
        .with_state(Arc::new(Mutex::new(bench)));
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
