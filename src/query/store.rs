//! Requests to the store. It passes a response on as it is, or reads it within the memory of a query.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use axum::body::Body;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use axum::response::Response;
use futures_util::future::try_join_all;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::value::RawValue;
use url::Url;

use super::config::StoreConfig;
use super::error::ApiError;
use super::request::Request;
use crate::config::address::shown;
use crate::config::credentials::Credentials;
use crate::config::http::{HttpSettings, Proxy, cause, explain};
use crate::config::{Files, tls};
use crate::history::Timestamp;
use crate::memory::{MemoryLimit, Priority, SpareShare};
use crate::model::Labels;
use crate::promql::{EvalError, ResultSeries, SeriesLabels, Steps};
use crate::text::printable;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const TIMEOUT: Duration = Duration::from_secs(60);
const MAX_RESPONSE_BYTES: usize = 1 << 30;
/// A response takes this many times its size while it is parsed.
const PARSED_SIZE: usize = 4;
/// VictoriaMetrics gives this type to the samples of a query such as `up[5m]`.
const RAW_SAMPLES_TYPE: &str = "application/stream+json";

/// It marks our requests, so that a URL which leads back to promprune is an error and no endless loop.
pub(super) const SENDER_HEADER: &str = "x-promprune-sender";

pub struct Store {
    /// It ends in `/api/v1/`.
    api: Url,
    http: HttpSettings,
    client: reqwest::Client,
    memory: MemoryLimit,
}

/// A successful answer of the store.
pub(super) struct Stored {
    pub data: Box<RawValue>,
    pub warnings: Vec<String>,
    pub infos: Vec<String>,
    pub memory: SpareShare,
    /// VictoriaMetrics stores no other NaN, and leaves these among a range selector's samples.
    nan_is_stale_marker: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Envelope {
    status: String,
    data: Option<Box<RawValue>>,
    error_type: Option<String>,
    error: Option<String>,
    warnings: Option<Vec<String>>,
    infos: Option<Vec<String>>,
    /// VictoriaMetrics says so when some of its nodes did not answer.
    is_partial: Option<bool>,
}

pub(super) type Parameters = Vec<(&'static str, String)>;

impl Store {
    /// Contacts nothing.
    pub fn new(config: &StoreConfig, files: &mut Files, memory: &MemoryLimit) -> anyhow::Result<Store> {
        let mut api = config.url.url("http", "/").map_err(|cause| anyhow!(cause))?;
        ensure!(
            api.username().is_empty() && api.password().is_none() && api.query().is_none(),
            "the URL may have no user, password or query: credentials go in basic_auth or authorization"
        );
        let prefix = api.path().trim_end_matches('/').trim_end_matches("/api/v1").to_owned();
        api.set_path(&format!("{prefix}/api/v1/"));
        let http = HttpSettings {
            tls: tls::client_config(&config.tls_config, files).context("tls_config")?,
            credentials: Credentials::new(
                config.basic_auth.as_ref(),
                config.authorization.as_ref(),
                files.base(),
            )?,
            proxy: Proxy::None,
        };
        let builder =
            http.client_builder()?.pool_max_idle_per_host(32).pool_idle_timeout(Duration::from_secs(30));
        let client = builder.connect_timeout(CONNECT_TIMEOUT).timeout(TIMEOUT).build().map_err(explain)?;
        Ok(Store { api, http, client, memory: memory.clone() })
    }

    pub(super) fn url(&self) -> &str {
        self.api.as_str()
    }

    /// Passes the request on, with another `query` if one is given, and the response back.
    pub(super) async fn forward(&self, request: &Request, query: Option<&str>) -> Result<Response, ApiError> {
        let parameters = request.parameters.iter().map(|(name, value)| match query {
            Some(query) if name == "query" => (name.as_str(), query),
            _ => (name.as_str(), value.as_str()),
        });
        let mut headers = request.caller.clone();
        if request.takes_gzip {
            headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("gzip"));
        }
        let response =
            self.send(request.method.clone(), &request.path, parameters.collect(), headers).await?;
        let (mut head, body) = axum::http::Response::from(response).into_parts();
        let kept = [header::CONTENT_TYPE, header::CONTENT_ENCODING, header::CONTENT_LENGTH];
        head.headers =
            kept.into_iter().filter_map(|name| Some((name.clone(), head.headers.remove(name)?))).collect();
        head.extensions.clear();
        Ok(Response::from_parts(head, Body::new(body)))
    }

    /// Asks on behalf of the request's caller.
    pub(super) async fn ask(
        &self,
        request: &Request,
        path: &str,
        own: &Parameters,
    ) -> Result<Stored, ApiError> {
        let method = if ["query", "query_range", "series", "labels"].contains(&path) {
            Method::POST
        } else {
            Method::GET
        };
        let parameters = own.iter().map(|(name, value)| (*name, value.as_str())).chain(request.passed_on());
        let mut response = self.send(method, path, parameters.collect(), request.caller.clone()).await?;
        let limit = MAX_RESPONSE_BYTES.min(self.memory.bytes() / 4);
        let mut memory = self.memory.spare_share(Priority::Low);
        let mut body = Vec::new();
        while let Some(piece) = response.chunk().await.map_err(|error| self.is_down(cause(error)))? {
            body.extend_from_slice(&piece);
            if PARSED_SIZE * body.len() > limit {
                return Err(EvalError::TooLarge { limit }.into());
            }
            memory.try_resize(PARSED_SIZE * body.len()).map_err(|_| ApiError::no_memory(&self.memory))?;
        }
        let status = response.status();
        let content_type = response.headers().get(header::CONTENT_TYPE).map(HeaderValue::as_bytes);
        let nan_is_stale_marker =
            content_type.is_some_and(|kind| kind.starts_with(RAW_SAMPLES_TYPE.as_bytes()));
        let envelope: Envelope = serde_json::from_slice(&body).map_err(|_| self.not_an_api(status))?;
        let (true, Some(data)) = (envelope.status == "success", envelope.data) else {
            return Err(ApiError::Refused {
                status: if status.is_success() { StatusCode::BAD_GATEWAY } else { status },
                kind: envelope.error_type.unwrap_or_else(|| "internal".to_owned()),
                message: format!("the store says: {}", envelope.error.unwrap_or_default()),
            });
        };
        let mut warnings = envelope.warnings.unwrap_or_default();
        if envelope.is_partial == Some(true) {
            warnings.push("the store's answer is partial".to_owned());
        }
        Ok(Stored { data, warnings, infos: envelope.infos.unwrap_or_default(), memory, nan_is_stale_marker })
    }

    pub(super) async fn evaluate(
        &self,
        request: &Request,
        query: &str,
        steps: Steps,
    ) -> Result<Stored, ApiError> {
        let seconds = |time| Timestamp(time).seconds().to_string();
        // VictoriaMetrics would shift the steps of a long range, so that it can cache them.
        let mut parameters = vec![("query", query.to_owned()), ("nocache", "1".to_owned())];
        if steps.is_instant() {
            parameters.push(("time", seconds(steps.start)));
            return self.ask(request, "query", &parameters).await;
        }
        parameters.extend(
            [("start", steps.start), ("end", steps.end), ("step", steps.interval)]
                .map(|(name, time)| (name, seconds(time))),
        );
        self.ask(request, "query_range", &parameters).await
    }

    /// For each query, whether it has a result at any step.
    pub async fn which_have_results(
        &self,
        caller: &HeaderMap,
        queries: &[String],
        steps: Steps,
    ) -> Result<Vec<bool>, ApiError> {
        /// VictoriaMetrics refuses a query of over 16 KiB.
        const IN_ONE_REQUEST: usize = 8;
        let request = &Request::internal(caller);
        let ask = async |queries: &[String]| {
            let numbered = queries.iter().enumerate();
            let numbered =
                numbered.map(|(number, query)| format!(r#"label_replace({query}, "n", "{number}", "", "")"#));
            let results =
                self.evaluate(request, &Vec::from_iter(numbered).join(" or "), steps).await?.series()?;
            let has_result =
                |number: usize| results.iter().any(|series| series.labels.get("n") == number.to_string());
            Ok::<_, ApiError>(Vec::from_iter((0..queries.len()).map(has_result)))
        };
        Ok(try_join_all(queries.chunks(IN_ONE_REQUEST).map(&ask)).await?.concat())
    }

    /// Only a response in JSON is returned.
    async fn send(
        &self,
        method: Method,
        path: &str,
        parameters: Vec<(&str, &str)>,
        mut headers: HeaderMap,
    ) -> Result<reqwest::Response, ApiError> {
        let form = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(parameters).finish();
        let mut url = self.api.clone();
        url.set_path(&format!("{}{path}", self.api.path()));
        headers.extend(self.http.headers().await.map_err(|error| self.is_down(format!("{error:#}")))?);
        let request = if method == Method::POST {
            self.client.post(url).header(header::CONTENT_TYPE, "application/x-www-form-urlencoded").body(form)
        } else {
            url.set_query(Some(&form));
            self.client.get(url)
        };
        let response = request
            .headers(headers)
            .header(SENDER_HEADER, "1")
            .send()
            .await
            .map_err(|error| self.is_down(cause(error)))?;
        let content_type = response.headers().get(header::CONTENT_TYPE).map(HeaderValue::as_bytes);
        if content_type.is_some_and(is_json) {
            return Ok(response);
        }
        Err(self.not_an_api(response.status()))
    }

    fn not_an_api(&self, status: StatusCode) -> ApiError {
        let message =
            format!("the store at {} answered HTTP {status}, and not as a query API does", shown(&self.api));
        if status.is_client_error() {
            ApiError::Refused { status, kind: "bad_data".to_owned(), message }
        } else {
            ApiError::StoreIsDown(message)
        }
    }

    fn is_down(&self, cause: String) -> ApiError {
        ApiError::StoreIsDown(format!("cannot ask the store at {}: {cause}", shown(&self.api)))
    }
}

fn is_json(content_type: &[u8]) -> bool {
    ["application/json", RAW_SAMPLES_TYPE].iter().any(|json| content_type.starts_with(json.as_bytes()))
}

#[derive(Deserialize)]
struct QueryData<'a> {
    #[serde(borrow)]
    result: Vec<StoredSeries<'a>>,
}

#[derive(Deserialize)]
struct StoredSeries<'a> {
    metric: BTreeMap<Cow<'a, str>, Cow<'a, str>>,
    #[serde(borrow)]
    value: Option<(f64, &'a str)>,
    #[serde(default, borrow)]
    values: Vec<(f64, &'a str)>,
    histogram: Option<IgnoredAny>,
    histograms: Option<IgnoredAny>,
}

impl Stored {
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, ApiError> {
        serde_json::from_str(self.data.get()).map_err(unreadable)
    }

    pub fn series(&self) -> Result<Vec<ResultSeries>, ApiError> {
        let mut all = series_of(&self.data)?;
        if self.nan_is_stale_marker {
            all.iter_mut().for_each(|series| series.samples.retain(|(_, value)| !value.is_nan()));
            all.retain(|series| !series.samples.is_empty());
        }
        Ok(all)
    }
}

/// Of a vector or a matrix.
pub(super) fn series_of(data: &RawValue) -> Result<Vec<ResultSeries>, ApiError> {
    let data: QueryData = serde_json::from_str(data.get()).map_err(unreadable)?;
    let sample = |(seconds, text): (f64, &str)| {
        Ok(((seconds * 1000.0).round() as i64, text.parse().map_err(unreadable)?))
    };
    let series = |stored: StoredSeries| {
        if stored.histogram.or(stored.histograms).is_some() {
            let cause =
                "the store has native histograms for this query, and they cannot be joined with history";
            return Err(ApiError::Execution(cause.to_owned()));
        }
        let samples =
            stored.value.into_iter().chain(stored.values).map(sample).collect::<Result<_, ApiError>>()?;
        Ok(ResultSeries { labels: SeriesLabels::from(&Labels::from_iter(stored.metric)), samples })
    };
    data.result.into_iter().map(series).collect()
}

fn unreadable(error: impl ToString) -> ApiError {
    ApiError::StoreIsDown(format!("the store's answer cannot be read: {}", printable(&error.to_string())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_types_that_stores_give_are_json_and_a_page_is_not() {
        assert!(is_json(b"application/json"));
        assert!(is_json(b"application/stream+json; charset=utf-8"));
        assert!(!is_json(b"text/html; charset=utf-8"));
    }
}
