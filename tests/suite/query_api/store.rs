//! A store that evaluates PromQL on series that a test gives it.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard};

use axum::body::Bytes;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use promprune::model::Labels;
use promprune::promql::{MemorySource, Options, STALE, is_stale, parse};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::support::promql::{Times, evaluate};

pub type SeriesLabels = BTreeMap<String, String>;

/// Samples as Prometheus keeps them, with a stale marker where a scrape lacks a series.
#[derive(Default)]
pub struct Samples {
    pub source: MemorySource,
    times: BTreeMap<SeriesLabels, Vec<i64>>,
    live: BTreeSet<SeriesLabels>,
}

impl Samples {
    /// All that there is at one time.
    pub fn add(&mut self, time: i64, series: BTreeMap<SeriesLabels, f64>) {
        let live = std::mem::replace(&mut self.live, series.keys().cloned().collect());
        let gone = live.difference(&self.live).map(|labels| (labels.clone(), STALE));
        for (labels, value) in gone.chain(series) {
            self.source.add(&Labels::from_iter(labels.clone()), &[(time, value)]);
            self.times.entry(labels).or_default().extend((!is_stale(value)).then_some(time));
        }
    }

    /// Those that have a sample in the range.
    pub fn series(&self, selectors: &[&str], start: i64, end: i64) -> Vec<&SeriesLabels> {
        let selectors =
            selectors.iter().map(|text| parse(text).unwrap().as_selector().unwrap().matchers_with_name());
        let selectors = Vec::from_iter(selectors);
        let is_selected = |labels: &SeriesLabels| {
            let value = |label| labels.get(label).map_or("", String::as_str);
            selectors.is_empty()
                || selectors.iter().any(|all| all.iter().all(|one| one.matches(value(one.label()))))
        };
        let in_range =
            self.times.iter().filter(|(_, times)| times.iter().any(|time| (start..=end).contains(time)));
        in_range.map(|(labels, _)| labels).filter(|labels| is_selected(labels)).collect()
    }
}

#[derive(Default)]
pub struct Contents {
    pub samples: Samples,
    pub is_down: bool,
    pub rule_groups: Vec<Value>,
    pub requests: Vec<Asked>,
}

pub struct Asked {
    pub path: String,
    pub parameters: Vec<(String, String)>,
    pub headers: HeaderMap,
}

pub struct Store {
    pub address: SocketAddr,
    contents: Arc<Mutex<Contents>>,
    _runtime: Runtime,
}

impl Store {
    pub fn start(samples: Samples) -> Store {
        let contents = Arc::new(Mutex::new(Contents { samples, ..Contents::default() }));
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let address = listener.local_addr().unwrap();
        let router = Router::new().fallback(respond).layer(axum::extract::DefaultBodyLimit::disable());
        runtime.spawn(axum::serve(listener, router.with_state(contents.clone())).into_future());
        Store { address, contents, _runtime: runtime }
    }

    pub fn contents(&self) -> MutexGuard<'_, Contents> {
        self.contents.lock().unwrap()
    }

    /// The queries since the last call, but for those of the survey.
    pub fn take_queries(&self) -> Vec<String> {
        let parameters =
            std::mem::take(&mut self.contents().requests).into_iter().flat_map(|asked| asked.parameters);
        let queries = parameters.filter(|(name, _)| name == "query").map(|(_, query)| query);
        queries
            .filter(|query| {
                !query.contains("promprune_target_up") && !query.starts_with("group by (__name__)")
            })
            .collect()
    }
}

async fn respond(
    State(contents): State<Arc<Mutex<Contents>>>,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let mut contents = contents.lock().unwrap();
    if contents.is_down {
        return (StatusCode::BAD_GATEWAY, "<h1>Bad Gateway</h1>").into_response();
    }
    let query = uri.query().unwrap_or_default().as_bytes();
    let parameters = url::form_urlencoded::parse(&body).chain(url::form_urlencoded::parse(query));
    let parameters = parameters.map(|(name, value)| (name.into_owned(), value.into_owned())).collect();
    let asked = Asked { path: uri.path().trim_start_matches("/api/v1/").to_owned(), parameters, headers };
    let outcome = data(&contents, &asked);
    contents.requests.push(asked);
    match outcome {
        Ok(data) => Json(json!({"status": "success", "data": data})).into_response(),
        Err(error) => {
            let body = json!({"status": "error", "errorType": "bad_data", "error": error});
            (StatusCode::BAD_REQUEST, Json(body)).into_response()
        }
    }
}

fn data(contents: &Contents, asked: &Asked) -> Result<Value, String> {
    let all =
        |name| asked.parameters.iter().filter(move |(own, _)| own == name).map(|(_, value)| value.as_str());
    let time =
        |name| all(name).next().map(|seconds| (seconds.parse::<f64>().unwrap() * 1000.0).round() as i64);
    let series = || {
        contents.samples.series(
            &Vec::from_iter(all("match[]")),
            time("start").unwrap_or(0),
            time("end").unwrap_or(i64::MAX),
        )
    };
    let times = match asked.path.as_str() {
        "status/buildinfo" => return Ok(json!({"version": "3.5.0"})),
        "rules" => return Ok(json!({"groups": contents.rule_groups})),
        "series" => return Ok(json!(series())),
        "labels" => return Ok(json!(BTreeSet::from_iter(series().into_iter().flat_map(BTreeMap::keys)))),
        "query" => Times::Instant(time("time").unwrap_or(promprune::history::Timestamp::now().0)),
        "query_range" => Times::Range {
            start: time("start").unwrap(),
            end: time("end").unwrap(),
            step: time("step").unwrap(),
        },
        path => {
            let label = path
                .strip_prefix("label/")
                .and_then(|rest| rest.strip_suffix("/values"))
                .ok_or("no such path")?;
            return Ok(json!(BTreeSet::from_iter(
                series().into_iter().filter_map(|labels| labels.get(label))
            )));
        }
    };
    // As VictoriaMetrics takes what Prometheus does not.
    let query = all("query").next().unwrap_or_default().replace(" default 0", "");
    let answer = evaluate(&query, times, &contents.samples.source, &Options::default());
    let answer = answer.map_err(|refusal| format!("{refusal:?}"))?;
    let pair = |&(time, value): &(i64, f64)| json!([time as f64 / 1000.0, value.to_string()]);
    let result = answer.series.iter().map(|series| match answer.result_type.as_str() {
        "matrix" => {
            json!({"metric": series.labels, "values": Vec::from_iter(series.samples.iter().map(pair))})
        }
        _ => json!({"metric": series.labels, "value": pair(&series.samples[0])}),
    });
    let result =
        if answer.result_type == "scalar" { pair(&answer.series[0].samples[0]) } else { result.collect() };
    Ok(json!({"resultType": answer.result_type, "result": result}))
}
