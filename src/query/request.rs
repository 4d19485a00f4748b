//! A request's parameters, read as Prometheus reads them.

use std::time::Duration;

use axum::http::{HeaderMap, HeaderName, Method, header};
use bytes::Bytes;
use url::form_urlencoded;

use super::error::ApiError;
use super::store::SENDER_HEADER;
use crate::history::{TimeRange, Timestamp};
use crate::model::parse_duration;
use crate::promql::{MAX_LENGTH, Steps};

/// Each byte of a query may take three.
pub const MAX_REQUEST_BYTES: usize = 3 * MAX_LENGTH + (64 << 10);

const MAX_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_STEPS: usize = 11_000;
/// Some 30,000 years, in seconds.
const MAX_TIME: f64 = 1e12;

/// They tell the store who asks.
const CALLER_HEADERS: [HeaderName; 3] = [
    header::AUTHORIZATION,
    HeaderName::from_static("x-scope-orgid"),
    HeaderName::from_static("thanos-tenant"),
];

/// Each request to the store has its own values for these. All others are passed on.
const OWN_PARAMETERS: [&str; 8] = ["query", "time", "start", "end", "step", "match[]", "limit", "stats"];

/// VictoriaMetrics narrows every selector by these, and proxies keep tenants apart with them.
const FILTER_PARAMETERS: [&str; 3] = ["extra_label", "extra_filters", "extra_filters[]"];

pub struct Request {
    /// After `/api/v1/`, as it was sent.
    pub(super) path: String,
    pub(super) method: Method,
    /// Those of the body come first.
    pub(super) parameters: Vec<(String, String)>,
    pub(super) caller: HeaderMap,
    pub(super) takes_gzip: bool,
    /// A promprune sent it, which takes us for its store.
    pub(super) is_from_promprune: bool,
    pub(super) now: Timestamp,
}

impl Request {
    /// `form` is the body of a POST.
    pub fn new(
        path: &str,
        method: Method,
        query: &str,
        form: &Bytes,
        headers: &HeaderMap,
        takes_gzip: bool,
    ) -> Request {
        let parameters = form_urlencoded::parse(form).chain(form_urlencoded::parse(query.as_bytes()));
        let caller = CALLER_HEADERS.into_iter().filter_map(|name| {
            let mut value = headers.get(&name)?.clone();
            value.set_sensitive(true);
            Some((name, value))
        });
        Request {
            path: path.to_owned(),
            method,
            parameters: parameters.map(|(name, value)| (name.into_owned(), value.into_owned())).collect(),
            caller: caller.collect(),
            takes_gzip,
            is_from_promprune: headers.contains_key(SENDER_HEADER),
            now: Timestamp::now(),
        }
    }

    /// One of our own, with the credentials of a caller.
    pub(super) fn internal(caller: &HeaderMap) -> Request {
        Request::new("", Method::GET, "", &Bytes::new(), caller, false)
    }

    pub(super) fn all<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        self.parameters.iter().filter(move |(own, _)| own == name).map(|(_, value)| value.as_str())
    }

    /// An empty value is the same as none.
    pub(super) fn get<'a>(&'a self, name: &'a str) -> Option<&'a str> {
        self.all(name).next().filter(|value| !value.is_empty())
    }

    pub(super) fn passed_on(&self) -> impl Iterator<Item = (&str, &str)> {
        let all = self.parameters.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        all.filter(|(name, _)| !OWN_PARAMETERS.contains(name))
    }

    /// An answer from history would ignore such a filter.
    pub(super) fn check_has_no_filter(&self) -> Result<(), ApiError> {
        match FILTER_PARAMETERS.into_iter().find(|name| self.get(name).is_some()) {
            Some(name) => {
                Err(ApiError::invalid(name, "history cannot apply it. Put the matchers in the query"))
            }
            None => Ok(()),
        }
    }

    pub(super) fn steps(&self) -> Result<Steps, ApiError> {
        let bad = |error: crate::promql::EvalError| ApiError::BadData(error.to_string());
        if self.path == "query" {
            return Steps::instant(self.time("time")?.unwrap_or(self.now).0).map_err(bad);
        }
        let needed = |name| ApiError::invalid(name, "it is missing");
        let start = self.time("start")?.ok_or_else(|| needed("start"))?;
        let end = self.time("end")?.ok_or_else(|| needed("end"))?;
        let step = self.duration("step")?.ok_or_else(|| needed("step"))?;
        let steps = Steps::range(start.0, end.0, step.as_millis() as i64).map_err(bad)?;
        if steps.count - 1 > MAX_STEPS {
            let cause = "exceeded maximum resolution of 11,000 points per timeseries. Try decreasing the query \
                resolution (?step=XX)";
            return Err(ApiError::BadData(cause.to_owned()));
        }
        Ok(steps)
    }

    /// For a call that lists labels or series. An end that is not given is open.
    pub(super) fn range(&self) -> Result<TimeRange, ApiError> {
        let start = self.time("start")?.unwrap_or(TimeRange::ALL.start);
        Ok(TimeRange { start, end: self.time("end")?.unwrap_or(TimeRange::ALL.end) })
    }

    pub(super) fn limit(&self) -> Result<usize, ApiError> {
        match self.get("limit").map_or(Ok(0), str::parse) {
            Ok(0) => Ok(usize::MAX),
            Ok(limit) => Ok(limit),
            Err(_) => Err(ApiError::invalid("limit", "it must be a whole number that is not negative")),
        }
    }

    pub(super) fn timeout(&self) -> Result<Duration, ApiError> {
        Ok(self.duration("timeout")?.map_or(MAX_TIMEOUT, |timeout| timeout.min(MAX_TIMEOUT)))
    }

    fn time(&self, name: &str) -> Result<Option<Timestamp>, ApiError> {
        let read = |text: &str| {
            let seconds = text.parse::<f64>().ok().filter(|seconds| seconds.is_finite());
            let of_seconds =
                seconds.map(|seconds| (seconds.clamp(-MAX_TIME, MAX_TIME) * 1000.0).round() as i64);
            let of_date = || Some(text.parse::<jiff::Timestamp>().ok()?.as_millisecond());
            let cause = || ApiError::invalid(name, format!("cannot parse {text:?} to a valid timestamp"));
            of_seconds.or_else(of_date).map(Timestamp).ok_or_else(cause)
        };
        self.get(name).map(read).transpose()
    }

    pub(super) fn duration(&self, name: &str) -> Result<Option<Duration>, ApiError> {
        let read = |text: &str| {
            let seconds = text.parse::<f64>().ok().filter(|seconds| (0.0..MAX_TIME).contains(seconds));
            let of_seconds = seconds.map(|seconds| Duration::from_millis((seconds * 1000.0).round() as u64));
            let cause = || ApiError::invalid(name, format!("cannot parse {text:?} to a valid duration"));
            of_seconds.or_else(|| parse_duration(text).ok()).ok_or_else(cause)
        };
        self.get(name).map(read).transpose()
    }
}
