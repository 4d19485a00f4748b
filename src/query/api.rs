//! Takes a request under `/api/v1/`, gathers what is known for it, and gives it a time limit.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::Json;
use axum::http::{HeaderMap, HeaderValue, Method, header};
use axum::response::{IntoResponse, Response};
use futures_util::future::join_all;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::error::ApiError;
use super::job::{Facts, JobView};
use super::labels::{self, Call};
use super::log::{Ending, QueryStatus};
use super::refresh::Refreshed;
use super::reply::Reply;
use super::request::Request;
use super::route::{SOURCE_HEADER, Source};
use super::store::Store;
use super::survey::{StoredJob, Survey};
use super::threads::{RUNTIME, crashed};
use super::{answer, store_rules};
use crate::history::Timestamp;
use crate::memory::MemoryLimit;
use crate::model::format_duration;
use crate::scrape::Job;
use crate::sync::lock;

/// How long queries wait for a survey of the store.
const SURVEY_PATIENCE: Duration = Duration::from_secs(5);
/// Callers may be different tenants of the store, so each has a survey of its own.
const MAX_SURVEYS: usize = 64;

/// What the exporter consists of when a request comes.
pub struct Running {
    pub jobs: Arc<Vec<Arc<Job>>>,
    pub store: Option<Arc<Store>>,
    /// When its config was loaded.
    pub loaded: Timestamp,
}

pub struct QueryApi {
    memory: MemoryLimit,
    /// By the job's name.
    facts: Mutex<HashMap<String, Arc<Refreshed<Facts>>>>,
    surveys: Mutex<Surveys>,
    status: Mutex<QueryStatus>,
}

#[derive(Default)]
struct Surveys {
    store: String,
    /// By a hash of the caller's headers.
    by_caller: HashMap<u128, Arc<Refreshed<Survey>>>,
}

/// All that is known for one request.
pub(super) struct Context {
    pub request: Request,
    pub jobs: Vec<JobView>,
    pub store: Option<Arc<Store>>,
    /// Why nothing is known of the store's labels.
    pub survey_error: Option<ApiError>,
    pub memory: MemoryLimit,
}

pub(super) enum Outcome {
    Forwarded(Source, Response),
    Reply(Reply),
}

impl Context {
    pub fn store(&self) -> Result<&Store, ApiError> {
        let advice = "there is no store to ask: give its URL with `prometheus: {url: …}` or --prometheus";
        self.store.as_deref().ok_or_else(|| ApiError::Unavailable(advice.to_owned()))
    }

    pub fn check_has_history(&self) -> Result<(), ApiError> {
        let advice = "no job has history to answer from: add `history: {}` to one, or start promprune with --history 6h";
        let has_history = self.jobs.iter().any(|job| job.history.is_some());
        if has_history { Ok(()) } else { Err(ApiError::Unavailable(advice.to_owned())) }
    }

    /// From when all of the jobs at these positions have history.
    pub fn history_start(&self, jobs: &BTreeSet<usize>) -> Option<Timestamp> {
        let starts = jobs.iter().map(|&job| Some(self.jobs[job].history.as_ref()?.range()?.start));
        starts.collect::<Option<Vec<_>>>()?.into_iter().max()
    }
}

impl QueryApi {
    pub fn new(memory: &MemoryLimit) -> Arc<QueryApi> {
        let status = Mutex::new(QueryStatus::new());
        Arc::new(QueryApi {
            memory: memory.clone(),
            facts: Mutex::default(),
            surveys: Mutex::default(),
            status,
        })
    }

    pub fn status(&self) -> QueryStatus {
        lock(&self.status).clone()
    }

    /// Dropping the future stops the query.
    pub async fn respond(self: Arc<Self>, running: Running, request: Request) -> Response {
        let stop = CancellationToken::new();
        let _stop_on_drop = stop.clone().drop_guard();
        let work = RUNTIME
            .spawn(stop.run_until_cancelled_owned(async move { self.dispatch(running, request).await }));
        let mut response = work.await.ok().flatten().unwrap_or_else(|| Err(crashed())).into_response();
        response.headers_mut().insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
        response
    }

    /// Call it each minute. Gives the names that the store's own rules read, unless the store did not answer.
    pub async fn check_store_rules(self: Arc<Self>, running: Running) -> Option<BTreeSet<String>> {
        let check = async move {
            if running.store.is_none() {
                lock(&self.status).store_rules = None;
                return Some(BTreeSet::new());
            }
            let context = self.context(running, Request::internal(&HeaderMap::new())).await;
            let (rules, names) = match store_rules::affected_rules(context).await {
                Ok((affected, names)) => (Ok(affected), Some(names)),
                Err(error) => (Err(error.to_string()), None),
            };
            lock(&self.status).store_rules = Some(rules);
            names
        };
        RUNTIME.spawn(check).await.ok().flatten()
    }

    async fn dispatch(&self, running: Running, request: Request) -> Result<Response, ApiError> {
        if request.is_from_promprune {
            return Err(ApiError::BadData(
                "prometheus.url leads to a promprune: it must be the URL of the store".to_owned(),
            ));
        }
        let label = request.path.strip_prefix("label/").and_then(|rest| rest.strip_suffix("/values"));
        let call = match (request.path.as_str(), label.and_then(label_of_path)) {
            ("query" | "query_range", _) => None,
            ("labels", _) => Some(Call::LabelNames),
            ("series", _) => Some(Call::Series),
            (_, Some(label)) => Some(Call::LabelValues(label)),
            _ => return pass_on(running.store.as_deref(), &request).await,
        };
        let timeout = request.timeout()?;
        let started = Instant::now();
        let context = Arc::new(self.context(running, request).await);
        let work = async {
            match call {
                Some(call) => labels::answer(context.clone(), call).await,
                None => answer::answer(context.clone()).await,
            }
        };
        let outcome = tokio::time::timeout_at((started + timeout).into(), work).await.unwrap_or_else(|_| {
            Err(ApiError::Timeout(format!("query timed out after {}", format_duration(timeout))))
        });
        let request = &context.request;
        let ending = match &outcome {
            Ok(Outcome::Reply(reply)) => Ending::Answered(reply.source, reply.annotations.warnings.first()),
            Ok(Outcome::Forwarded(source, response)) if response.status().is_success() => {
                Ending::Answered(*source, None)
            }
            Ok(Outcome::Forwarded(source, response)) => {
                Ending::Refused(Some(*source), format!("the store answered HTTP {}", response.status()))
            }
            Err(error) => Ending::Refused(None, error.to_string()),
        };
        lock(&self.status).add(request, ending, started.elapsed());
        let (source, mut response) = match outcome? {
            Outcome::Forwarded(source, response) => (source, response),
            Outcome::Reply(reply) => {
                let time = request.steps().map_or(0, |steps| steps.start);
                (reply.source, reply.into_response(time, request.takes_gzip))
            }
        };
        response.headers_mut().insert(SOURCE_HEADER, HeaderValue::from_static(source.as_str()));
        Ok(response)
    }

    async fn context(&self, running: Running, request: Request) -> Context {
        let Running { jobs, store, loaded } = running;
        let known = Vec::from_iter({
            let mut all = lock(&self.facts);
            if all.len() > jobs.len() {
                all.retain(|name, _| jobs.iter().any(|job| job.spec().name == *name));
            }
            let of_job = move |job: &Arc<Job>| {
                all.entry(job.spec().name.clone()).or_insert_with(|| Refreshed::new().into()).clone()
            };
            jobs.iter().map(of_job)
        });
        let facts = join_all(jobs.iter().zip(&known).map(|(job, known)| Facts::of(job, known))).await;
        let survey = match &store {
            Some(store) => Some(self.survey(store, &request, &facts).await),
            None => None,
        };
        let view = |(job, facts): (&Arc<Job>, Arc<Facts>)| {
            let stored = survey.as_ref().and_then(|survey| survey.job(&facts.spec.name));
            let stored = stored.unwrap_or_else(|| StoredJob::unseen(&facts.outline).into());
            JobView {
                facts,
                stored,
                history: job.history(),
                rule_log: job.rule_log(),
                loaded,
                memory: self.memory.clone(),
            }
        };
        let jobs = jobs.iter().zip(facts).map(view).collect();
        let survey_error = survey.and_then(|survey| survey.error.clone());
        Context { request, jobs, store, survey_error, memory: self.memory.clone() }
    }

    async fn survey(&self, store: &Arc<Store>, request: &Request, facts: &[Arc<Facts>]) -> Arc<Survey> {
        let mut caller = xxhash_rust::xxh3::Xxh3::new();
        for (name, value) in &request.caller {
            [name.as_str().as_bytes(), b":", value.as_bytes(), b"\n"]
                .into_iter()
                .for_each(|bytes| caller.update(bytes));
        }
        let known = {
            let mut surveys = lock(&self.surveys);
            if surveys.store != store.url() || surveys.by_caller.len() > MAX_SURVEYS {
                *surveys = Surveys { store: store.url().to_owned(), by_caller: HashMap::new() };
            }
            surveys.by_caller.entry(caller.digest128()).or_insert_with(|| Refreshed::new().into()).clone()
        };
        let jobs = Vec::from_iter(facts.iter().map(|facts| facts.for_survey()));
        let load =
            |earlier| Survey::take(store.clone(), Request::internal(&request.caller), jobs.clone(), earlier);
        let survey = known.get(SURVEY_PATIENCE, |survey, age| survey.freshness(&jobs, age), load).await;
        survey.unwrap_or_else(|| Survey::unanswered().into())
    }
}

/// The label that a path names. Prometheus 3 takes any name, as it is or escaped after `U__`.
fn label_of_path(segment: &str) -> Option<String> {
    let decoded = percent_encoding::percent_decode_str(segment).decode_utf8().ok()?;
    if matches!(&*decoded, "" | "." | "..") || segment.contains(['/', '\\']) {
        return None;
    }
    let unescaped = |escaped: &str| {
        let part = |(at, part): (usize, &str)| match part {
            _ if at % 2 == 0 => Some(part.to_owned()),
            "" => Some("_".to_owned()),
            code => Some(char::from_u32(u32::from_str_radix(code, 16).ok()?)?.to_string()),
        };
        escaped.split('_').enumerate().map(part).collect::<Option<String>>()
    };
    Some(decoded.strip_prefix("U__").and_then(unescaped).unwrap_or_else(|| decoded.into_owned()))
}

/// The other paths that Grafana and rule evaluators call. They only read.
async fn pass_on(store: Option<&Store>, request: &Request) -> Result<Response, ApiError> {
    let without_store = match request.path.as_str() {
        "query_exemplars" => json!([]),
        _ if request.method != Method::GET => return Err(not_found()),
        "status/buildinfo" => json!({"application": "promprune", "version": env!("CARGO_PKG_VERSION")}),
        "metadata" => json!({}),
        "rules" => json!({"groups": []}),
        "alerts" => json!({"alerts": []}),
        _ => return Err(not_found()),
    };
    match store {
        Some(store) => store.forward(request, None).await,
        None => Ok(Json(json!({"status": "success", "data": without_store})).into_response()),
    }
}

fn not_found() -> ApiError {
    ApiError::NotFound(
        "promprune serves only the paths that Grafana and rule evaluators read: ask the store".to_owned(),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_names_one_label_and_leads_nowhere_else() {
        let names = ["topic", "a%2Eb", "U__k8s_2e_pod__name"].map(|segment| label_of_path(segment).unwrap());
        assert_eq!(names, ["topic", "a.b", "k8s.pod_name"]);
        assert_eq!(["..", "%2e%2E", "a/../../admin", "a\\..", ""].map(label_of_path), [const { None }; 5]);
    }
}
