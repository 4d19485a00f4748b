//! Hands the requests under `/api/v1/` to the query API, and has it watch the store's rules.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::response::{IntoResponse, Response};

use super::app::App;
use super::body::read_body;
use super::negotiate;
use crate::query::{ApiError, MAX_REQUEST_BYTES, Request, Running};
use crate::scrape::Encoding;
use crate::sync::lock;

const RULES_INTERVAL: Duration = Duration::from_secs(60);
/// The form, its parameters, the parsed query, and what is sent on.
const COPIES_OF_REQUEST: usize = 4;

pub(super) async fn respond(State(app): State<Arc<App>>, request: axum::extract::Request) -> Response {
    let (head, body) = request.into_parts();
    let (form, _charge) = match read_body(&app, body, MAX_REQUEST_BYTES, COPIES_OF_REQUEST).await {
        Ok(read) => read,
        Err((status, message)) => {
            return ApiError::Refused { status, kind: "bad_data".to_owned(), message }.into_response();
        }
    };
    let path = head.uri.path().trim_start_matches("/api/v1/");
    let takes_gzip = negotiate::format(&head.headers).encoding == Encoding::Gzip;
    let request = Request::new(
        path,
        head.method,
        head.uri.query().unwrap_or_default(),
        &form,
        &head.headers,
        takes_gzip,
    );
    app.queries.clone().respond(running(&app), request).await
}

/// Never returns. After a reload it does not wait for the minute to end.
pub(super) async fn watch_store_rules(app: Arc<App>) {
    let mut checked = None;
    let mut ticks = tokio::time::interval(Duration::from_secs(1));
    loop {
        let now = ticks.tick().await;
        let running = running(&app);
        let is_due =
            checked.is_none_or(|(time, loaded)| now - time >= RULES_INTERVAL || loaded != running.loaded);
        if is_due && (running.store.is_some() || checked.is_some()) {
            checked = Some((now, running.loaded));
            if let Some(names) = app.queries.clone().check_store_rules(running).await {
                *lock(&app.process.protected) = names.into();
            }
        }
    }
}

fn running(app: &App) -> Running {
    Running {
        jobs: app.jobs.load_full(),
        store: app.store.load_full(),
        loaded: lock(&app.reloads).loaded.into(),
    }
}
