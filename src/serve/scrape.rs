//! The three ways to ask for a scrape: a whole job, `?target=`, and a proxy request.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::{Path, Query, State};
use axum::http::{HeaderMap, HeaderValue, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use tracing::debug;

use super::app::App;
use super::routes::plain;
use crate::config::address::HostPort;
use crate::exposition::CONTENT_TYPE;
use crate::scrape::{Answer, Encoding, Failure, Job, Selection};

#[derive(Deserialize)]
pub(super) struct Parameters {
    target: Option<String>,
}

pub(super) async fn first_job(
    State(app): State<Arc<App>>,
    Query(parameters): Query<Parameters>,
    headers: HeaderMap,
) -> Response {
    let job = app.jobs.load().first().cloned();
    direct(&app, job, parameters, &headers).await
}

pub(super) async fn named_job(
    State(app): State<Arc<App>>,
    Path(name): Path<String>,
    Query(parameters): Query<Parameters>,
    headers: HeaderMap,
) -> Response {
    direct(&app, app.job(&name), parameters, &headers).await
}

async fn direct(app: &App, job: Option<Arc<Job>>, parameters: Parameters, headers: &HeaderMap) -> Response {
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
            return answer(&job, Selection::All, headers).await;
        }
        let advice = format!("job {} has no targets of its own: add ?target=HOST:PORT", spec.name);
        return plain(StatusCode::BAD_REQUEST, advice);
    };
    let host = HostPort::parse(&target, spec.default_port());
    let selection = match (job.listed(&target).await, &host) {
        (None, Some(host)) => job.admit(host).await,
        (listed, _) => listed,
    };
    match (selection, host) {
        (Some(selection), _) => answer(&job, selection, headers).await,
        (None, Some(host)) => refuse(&job, format!("job {} neither lists nor allows {host}", spec.name)),
        (None, None) => refuse(&job, "target must be HOST:PORT, with no scheme, user or path".to_owned()),
    }
}

/// Only the host and port of the request count: the scheme and path are the job's.
pub(super) async fn proxied(app: &App, uri: &Uri, headers: &HeaderMap) -> Response {
    let default_port = if uri.scheme_str() == Some("https") { 443 } else { 80 };
    let Some(host) = uri.authority().and_then(|authority| HostPort::parse(authority.as_str(), default_port))
    else {
        return plain(StatusCode::BAD_REQUEST, "the URL must name HOST:PORT, with no user");
    };
    let jobs = app.jobs.load_full();
    for job in jobs.iter() {
        if let Some(selection) = job.admit(&host).await {
            return answer(job, selection, headers).await;
        }
    }
    jobs.iter().skip(1).for_each(|job| job.count_refusal());
    let refusal = format!("no job lists or allows {host}");
    jobs.first().map_or_else(|| StatusCode::FORBIDDEN.into_response(), |first| refuse(first, refusal))
}

fn refuse(job: &Job, cause: String) -> Response {
    job.count_refusal();
    debug!(%cause, "refused a request");
    plain(StatusCode::FORBIDDEN, cause)
}

async fn answer(job: &Job, selection: Selection, headers: &HeaderMap) -> Response {
    match job.scrape(selection, time_left(headers)).await {
        Ok(answer) => send(answer, encoding(headers)).await,
        Err(Failure::Down(cause)) => plain(StatusCode::BAD_GATEWAY, cause),
        Err(Failure::TimedOut(cause)) => plain(StatusCode::GATEWAY_TIMEOUT, cause),
        Err(Failure::OverLimit(cause)) => plain(StatusCode::SERVICE_UNAVAILABLE, cause),
    }
}

async fn send(answer: Arc<Answer>, encoding: Encoding) -> Response {
    let age = answer.age().as_secs();
    let pieces = match answer.body(encoding).await {
        Ok(pieces) => pieces,
        Err(error) => {
            return plain(StatusCode::INTERNAL_SERVER_ERROR, format!("cannot write the answer: {error}"));
        }
    };
    let mut headers = HeaderMap::new();
    headers.insert(header::CONTENT_TYPE, HeaderValue::from_static(CONTENT_TYPE));
    headers.insert(header::CONTENT_LENGTH, pieces.iter().map(|piece| piece.len()).sum::<usize>().into());
    headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    headers.insert(header::VARY, HeaderValue::from_static("Accept-Encoding"));
    headers.insert(header::AGE, age.into());
    if encoding == Encoding::Gzip {
        headers.insert(header::CONTENT_ENCODING, HeaderValue::from_static("gzip"));
    }
    let pieces = futures_util::stream::iter(pieces.into_iter().map(Ok::<_, Infallible>));
    (headers, Body::from_stream(pieces)).into_response()
}

/// The scraper's time-out, less a margin in which to merge, compress and send.
fn time_left(headers: &HeaderMap) -> Option<Duration> {
    let seconds = headers.get("X-Prometheus-Scrape-Timeout-Seconds")?.to_str().ok()?.trim().parse().ok()?;
    let timeout = Duration::try_from_secs_f64(seconds).ok().filter(|timeout| !timeout.is_zero())?;
    Some(timeout - (timeout / 10).max(Duration::from_millis(250)).min(timeout / 2))
}

fn encoding(headers: &HeaderMap) -> Encoding {
    let lists = headers.get_all(header::ACCEPT_ENCODING).iter().filter_map(|list| list.to_str().ok());
    let gzip = lists.flat_map(|list| list.split(',')).any(|entry| {
        let (name, weight) = entry.split_once(';').unwrap_or((entry, ""));
        let weight = weight.split_once('=').and_then(|(_, weight)| weight.trim().parse::<f32>().ok());
        name.trim().eq_ignore_ascii_case("gzip") && weight != Some(0.0)
    });
    if gzip { Encoding::Gzip } else { Encoding::Plain }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn one(name: &'static str, value: &'static str) -> HeaderMap {
        HeaderMap::from_iter([(header::HeaderName::from_static(name), HeaderValue::from_static(value))])
    }

    #[test]
    fn the_scrapers_time_out_loses_a_margin_and_nonsense_is_ignored() {
        let left =
            |value| time_left(&one("x-prometheus-scrape-timeout-seconds", value)).map(|t| t.as_millis());
        assert_eq!(["10", "1.5", "0.25"].map(left), [Some(9000), Some(1250), Some(125)]);
        assert_eq!(["0", "-1", "NaN", "inf", "1e300", "soon", ""].map(left), [None; 7]);
    }

    #[test]
    fn gzip_is_sent_only_when_accepted() {
        let gzip = |value| encoding(&one("accept-encoding", value)) == Encoding::Gzip;
        assert_eq!(["gzip", "br, GZIP;q=0.5", "deflate,gzip ; q=1"].map(gzip), [true; 3]);
        assert_eq!(["identity", "gzip;q=0", "gzip; q=0.0, br", "notgzip", ""].map(gzip), [false; 5]);
    }
}
