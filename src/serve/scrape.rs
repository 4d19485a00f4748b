//! The three ways to ask for a scrape: a whole job, `?target=`, and a proxy request.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::Extension;
use axum::body::Body;
use axum::extract::{Query, State};
use axum::http::{HeaderMap, HeaderValue, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use tracing::debug;
use url::Url;

use super::app::App;
use super::negotiate;
use super::plain::plain;
use super::stalls::HeldScrape;
use crate::config::address::HostPort;
use crate::exposition::{CONTENT_TYPE, NameEscaping};
use crate::replica::{MergedCounters, ScrapeRequest};
use crate::scrape::{Encoding, Failure, Format, Job, ProxyRefusal, Rendered, Scope};

const UTF8_CONTENT_TYPE: &str = "text/plain; version=1.0.0; charset=utf-8; escaping=allow-utf-8";

#[derive(Deserialize)]
struct Parameters {
    target: Option<String>,
}

/// Takes every scrape request. On a standby, it is answered by the holder of the lease.
pub(super) async fn scrape(State(app): State<Arc<App>>, uri: Uri, headers: HeaderMap) -> Response {
    app.continuity.answer(&*app, ScrapeRequest { uri, headers }).await
}

/// What a client asks for in its headers.
struct Negotiated {
    format: Format,
    timeout: Option<Duration>,
}

/// Answers from this process's own jobs.
pub(super) async fn answer_here(app: &App, request: ScrapeRequest, counters: MergedCounters) -> Response {
    let ScrapeRequest { uri, headers } = &request;
    let format = Format { merged_counters: counters == MergedCounters::Served, ..negotiate::format(headers) };
    let negotiated = Negotiated { format, timeout: negotiate::timeout(&request) };
    if uri.authority().is_some() {
        return proxied(app, uri, &negotiated).await;
    }
    let job = app.job_or_first(uri.path().trim_end_matches('/').strip_prefix("/metrics/"));
    match Query::try_from_uri(uri) {
        Ok(Query(parameters)) => direct(app, job, parameters, &negotiated).await,
        Err(rejection) => rejection.into_response(),
    }
}

async fn direct(
    app: &App,
    job: Option<Arc<Job>>,
    parameters: Parameters,
    negotiated: &Negotiated,
) -> Response {
    let Some(job) = job else {
        let names: Vec<_> = app.jobs.load().iter().map(|job| job.spec().name.clone()).collect();
        return plain(
            StatusCode::NOT_FOUND,
            format!("there is no such job; the jobs are {}", names.join(", ")),
        );
    };
    let spec = job.spec();
    let Some(target) = parameters.target else {
        if spec.has_targets() {
            return respond(&job, Scope::Job, negotiated).await;
        }
        let advice = format!("job {} has no targets of its own: add ?target=HOST:PORT", spec.name);
        return plain(StatusCode::BAD_REQUEST, advice);
    };
    let host = HostPort::parse(&target, spec.default_port());
    let scope = match (job.listed(&target).await, &host) {
        (None, Some(host)) => job.admit(host).await,
        (listed, _) => listed,
    };
    match (scope, host) {
        (Some(scope), _) => respond(&job, scope, negotiated).await,
        (None, Some(host)) => refuse(&[job], format!("job {} neither lists nor allows {host}", spec.name)),
        (None, None) => refuse(&[job], "target must be HOST:PORT, with no scheme, user or path".to_owned()),
    }
}

/// The request goes to the first job that fetches its host, path and query. The scheme is the job's.
async fn proxied(app: &App, uri: &Uri, negotiated: &Negotiated) -> Response {
    let is_plain_host = uri.authority().is_some_and(|host| HostPort::parse(host.as_str(), 80).is_some());
    let url = if is_plain_host { Url::parse(&uri.to_string()).ok() } else { None };
    let Some(url) = url else {
        return plain(StatusCode::BAD_REQUEST, "the URL must name HOST:PORT, with no user");
    };
    let jobs = app.jobs.load_full();
    let mut other_paths = Vec::new();
    for job in jobs.iter() {
        match job.admit_url(&url).await {
            Ok(scope) => return respond(job, scope, negotiated).await,
            Err(ProxyRefusal::OtherPath(fetched)) => other_paths.push(fetched),
            Err(ProxyRefusal::OtherHost) => {}
        }
    }
    let host = HostPort::of(&url);
    if other_paths.is_empty() {
        return refuse(&jobs, format!("no job lists or allows {host}"));
    }
    let cause = format!(
        "no job fetches this path and query from {host}: {}. Give the scraper and the job the same \
         metrics_path and params",
        other_paths.join("; ")
    );
    refuse(&jobs, cause)
}

fn refuse(jobs: &[Arc<Job>], cause: String) -> Response {
    jobs.iter().for_each(|job| job.count_refusal());
    debug!(%cause, "refused a request");
    plain(StatusCode::FORBIDDEN, cause)
}

/// Every scrape that a job takes is answered here.
async fn respond(job: &Job, scope: Scope, negotiated: &Negotiated) -> Response {
    match scrape_job(job, scope, negotiated).await {
        Ok(response) => response,
        Err(Failure::Down(cause)) => plain(StatusCode::BAD_GATEWAY, cause),
        Err(Failure::TimedOut(cause)) => plain(StatusCode::GATEWAY_TIMEOUT, cause),
        Err(Failure::OverLimit(cause)) => plain(StatusCode::SERVICE_UNAVAILABLE, cause),
    }
}

async fn scrape_job(job: &Job, scope: Scope, negotiated: &Negotiated) -> Result<Response, Failure> {
    let format = negotiated.format;
    let response = job.scrape(scope.clone(), negotiated.timeout).await?;

    let mut headers = HeaderMap::new();
    let content_type =
        if format.escaping == NameEscaping::AllowUtf8 { UTF8_CONTENT_TYPE } else { CONTENT_TYPE };
    headers.insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
    headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    headers.insert(header::VARY, HeaderValue::from_static("Accept, Accept-Encoding"));
    headers.insert(header::AGE, response.age().as_secs().into());
    if format.encoding == Encoding::Gzip {
        headers.insert(header::CONTENT_ENCODING, HeaderValue::from_static("gzip"));
    }
    let (body, shared_at) = match response.render(format).await? {
        Rendered::Shared(pieces) => {
            headers
                .insert(header::CONTENT_LENGTH, pieces.iter().map(|piece| piece.len()).sum::<usize>().into());
            let address = pieces.as_ptr().addr();
            let pieces = (0..pieces.len()).map(move |at| Ok::<_, Infallible>(pieces[at].clone()));
            (Body::from_stream(futures_util::stream::iter(pieces)), Some(address))
        }
        Rendered::Streamed(pieces) => (Body::from_stream(pieces.into_stream()), None),
    };
    let held = HeldScrape { job: job.spec().name.clone(), scope, shared_at };
    Ok((headers, Extension(held), body).into_response())
}
