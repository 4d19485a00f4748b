//! Which path gets which response, and who may ask.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{Method, StatusCode, Uri, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use serde_json::json;

use super::app::App;
use super::plain::plain;
use super::{history, metrics, page, query, scrape, targets};

pub(super) fn router(app: Arc<App>) -> Router {
    Router::new()
        .route("/", get(page::status))
        .route("/metrics", get(scrape::scrape))
        .route("/metrics/", get(scrape::scrape))
        .route("/metrics/{job}", get(scrape::scrape))
        .route("/metrics/{job}/", get(scrape::scrape))
        .route("/targets", get(targets::targets))
        .route("/sd", get(discovery))
        .route("/-/metrics", get(metrics::own))
        .route("/-/status.js", get(page::script))
        .route("/-/healthy", get(async || plain(StatusCode::OK, "healthy")))
        .route("/-/ready", get(ready))
        .route("/api/v1/{*path}", get(query::respond).post(query::respond))
        .merge(history::routes())
        .fallback(async || plain(StatusCode::NOT_FOUND, "not found: try /, /metrics or /metrics/JOB"))
        .layer(middleware::from_fn_with_state(app.clone(), gate))
        .with_state(app)
}

/// Checks the password, and takes proxy requests aside: their path is the target's, not ours.
async fn gate(State(app): State<Arc<App>>, request: Request, next: Next) -> Response {
    let uri = request.uri();
    let headers = request.headers();
    let proxied = uri.authority().is_some();
    // Probes cannot keep a secret, and learn nothing here.
    let open = !proxied && matches!(uri.path(), "/-/healthy" | "/-/ready");
    let for_proxy = if proxied { headers.get(header::PROXY_AUTHORIZATION) } else { None };
    if !open && !app.web.load_full().lets_in(for_proxy.or(headers.get(header::AUTHORIZATION))).await {
        let (status, challenge) = match proxied {
            true => (StatusCode::PROXY_AUTHENTICATION_REQUIRED, header::PROXY_AUTHENTICATE),
            false => (StatusCode::UNAUTHORIZED, header::WWW_AUTHENTICATE),
        };
        let refusal = plain(status, "a user name and password are needed");
        return ([(challenge, r#"Basic realm="promprune""#)], refusal).into_response();
    }
    match *request.method() {
        Method::CONNECT => refuse_tunnel(),
        _ if !proxied => next.run(request).await,
        Method::GET | Method::HEAD => scrape::scrape(State(app), uri.clone(), headers.clone()).await,
        _ => plain(StatusCode::METHOD_NOT_ALLOWED, "promprune is a proxy only for GET requests for metrics"),
    }
}

fn refuse_tunnel() -> Response {
    const ADVICE: &str = "promprune cannot prune inside a CONNECT tunnel, which is what proxy_url uses for https. \
        Set `scheme: https` in promprune's job, and scrape /metrics/JOB?target=HOST:PORT instead.";
    let mut response = plain(StatusCode::METHOD_NOT_ALLOWED, ADVICE);
    // Prometheus shows the reason phrase of a refused CONNECT, and nothing of its body.
    response.extensions_mut().insert(hyper::ext::ReasonPhrase::from_static(ADVICE.as_bytes()));
    response
}

async fn ready(State(app): State<Arc<App>>) -> Response {
    if !app.jobs.load().iter().all(|job| job.is_ready()) {
        return plain(StatusCode::SERVICE_UNAVAILABLE, "still discovering targets");
    }
    match app.continuity.readiness(&*app) {
        Ok(()) => plain(StatusCode::OK, "ready"),
        Err(cause) => plain(StatusCode::SERVICE_UNAVAILABLE, cause.to_string()),
    }
}

/// The jobs in Prometheus's `http_sd` format, at the address by which the caller reached us.
async fn discovery(State(app): State<Arc<App>>, request: Request) -> Response {
    let host = request.headers().get(header::HOST).and_then(|host| Uri::try_from(host.as_bytes()).ok());
    let host =
        host.as_ref().and_then(Uri::authority).map_or_else(|| app.address.to_string(), ToString::to_string);
    let scheme = app.web.load().scheme();
    let jobs = app.jobs.load();
    let groups = jobs.iter().map(|job| job.spec()).filter(|spec| spec.has_targets()).map(|spec| {
        let path = format!("/metrics/{}", spec.name);
        json!({"targets": [host], "labels": {"__scheme__": scheme, "__metrics_path__": path, "job": spec.name}})
    });
    Json(groups.collect::<Vec<_>>()).into_response()
}
