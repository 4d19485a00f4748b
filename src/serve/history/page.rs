//! `/history/JOB`: from what someone typed to a list of matches, a ranking or charts. The address holds all state.

use std::borrow::Borrow;
use std::sync::Arc;

use askama::Template;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{Html, IntoResponse, Response};
use serde::Deserialize;
use tokio::sync::Semaphore;

use super::look_up::{LookUp, View};
use super::past_rules::{Caveat, JobRules};
use super::present::Present;
use super::served::ask_store;
use crate::author::explain::{Question, explain};
use crate::engine::Time;
use crate::exposition::{Line, parse_line, parse_series};
use crate::history::export::short_number;
use crate::history::{Found, HistoryStatus, QueryError, Reader, TimeRange, Timestamp};
use crate::model::{MetricType, NAME_LABEL, format_duration};
use crate::promql::EvalError;
use crate::query::Store;
use crate::rules::Plan;
use crate::scrape::Job;
use crate::serve::plain::plain;
use crate::text::printable;

#[derive(Clone, Deserialize)]
pub struct Parameters {
    /// Part of a name, a selector or PromQL.
    #[serde(default)]
    q: String,
    /// The label to rank by.
    #[serde(default)]
    by: String,
    #[serde(default)]
    since: String,
    #[serde(default)]
    until: String,
}

#[derive(Template)]
#[template(path = "history/page.html")]
struct Page {
    job: String,
    parameters: Parameters,
    /// `None` while history is off.
    recording: Option<Recording>,
    content: Content,
    problems: Vec<String>,
    nonce: u128,
}

struct Recording {
    range: Option<TimeRange>,
}

enum Content {
    Start,
    Refused(String),
    Found(View, TimeRange),
    /// What the rules do with a series, for a job without history.
    Explanation(String),
    /// What the rules do with a topic, for a job without history.
    Present(Present),
}

pub fn status_of(error: &QueryError) -> StatusCode {
    match error {
        QueryError::Invalid(_) | QueryError::Evaluation(EvalError::Invalid(_)) => StatusCode::BAD_REQUEST,
        QueryError::Evaluation(EvalError::NoMemory(_)) => StatusCode::SERVICE_UNAVAILABLE,
        QueryError::TooLarge { .. }
        | QueryError::PastAllowance
        | QueryError::Evaluation(_)
        | QueryError::NoRounds(_)
        | QueryError::TooManySeries(_)
        | QueryError::Incomplete(_)
        | QueryError::WindowTooLong { .. } => StatusCode::UNPROCESSABLE_ENTITY,
        QueryError::NoMemory(_) | QueryError::NotCopied(_) => StatusCode::SERVICE_UNAVAILABLE,
        QueryError::Io(_) | QueryError::Stopped => StatusCode::INTERNAL_SERVER_ERROR,
    }
}

pub async fn show(
    job: &Job,
    rules: JobRules,
    store: Option<Arc<Store>>,
    caller: &HeaderMap,
    typed: Parameters,
) -> Response {
    let history = job.history();
    let since = if typed.since.trim().is_empty() { "1h" } else { typed.since.trim() };
    let parameters = Parameters {
        q: typed.q.trim().to_owned(),
        by: typed.by.trim().to_owned(),
        since: since.to_owned(),
        until: typed.until.trim().to_owned(),
    };
    let asked = parameters.clone();
    let mut outcome = match &history {
        _ if asked.q.is_empty() => Ok((Content::Start, Vec::new())),
        Some(history) => {
            let work = move |reader: &mut Reader| Ok((look_up(reader, &rules, &asked)?, reader.warnings()));
            history.read(work).await
        }
        None => without_history(job, rules, asked.q).await,
    };
    if let (Ok((content, _)), Some(store)) = (&mut outcome, store) {
        content.settle_outputs(&store, caller).await;
    }
    let code = outcome.as_ref().err().map_or(StatusCode::OK, status_of);
    let status = history.map(|history| history.status());
    let (content, warnings) = outcome.unwrap_or_else(|error| {
        let cause = match (&error, &status) {
            (QueryError::NoRounds(asked), Some(status)) => {
                format!("{error}: {}", why_no_rounds(*asked, status))
            }
            _ => printable(&error.to_string()).into_owned(),
        };
        (Content::Refused(cause), Vec::new())
    });
    let recording_error = status.as_ref().and_then(|status| status.recording_error.clone());
    let page = Page {
        job: job.spec().name.clone(),
        parameters,
        recording: status.map(|status| Recording { range: status.range }),
        content,
        problems: recording_error.into_iter().chain(warnings).collect(),
        nonce: fastrand::u128(..),
    };
    let policy = format!(
        "default-src 'none'; style-src 'unsafe-inline'; img-src data:; script-src 'nonce-{}'; form-action 'self'",
        page.nonce
    );
    match page.render() {
        Ok(html) => (code, [(header::CONTENT_SECURITY_POLICY, policy)], Html(html)).into_response(),
        Err(error) => plain(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()),
    }
}

fn look_up(reader: &mut Reader, rules: &JobRules, asked: &Parameters) -> Result<Content, QueryError> {
    let range = TimeRange::parse(&asked.since, &asked.until, Timestamp::now());
    let range = range.map_err(|error| QueryError::Invalid(error.to_string()))?;
    let by = (!asked.by.is_empty()).then_some(asked.by.as_str());
    Ok(Content::Found(LookUp::view(reader, rules, range, &asked.q, by)?, range))
}

fn why_no_rounds(asked: TimeRange, status: &HistoryStatus) -> String {
    match status.range {
        Some(_) if asked.end < Timestamp::now() - status.retention => {
            format!("that is past its retention of {}", format_duration(status.retention))
        }
        Some(kept) if asked.end < kept.start => format!("it reaches back only to {}", kept.start),
        _ => "no scrape was recorded then".to_owned(),
    }
}

impl Content {
    /// Only the store knows whether `top` or a fold left a topic a series of its own.
    async fn settle_outputs(&mut self, store: &Store, caller: &HeaderMap) {
        match self {
            Content::Found(View::Families { families, .. }, _)
                if let Some(range) = families.explained_range =>
            {
                let all = families.charted.iter_mut().chain(&mut families.zero);
                ask_store(all.map(|family| &mut family.served).collect(), range, store, caller).await;
            }
            Content::Present(present) => {
                let now = Timestamp::now();
                let all = present.families.values_mut().map(|(_, served)| served);
                ask_store(all.collect(), TimeRange { start: now, end: now }, store, caller).await;
            }
            _ => {}
        }
    }
}

/// A series is put to the rules as it was typed. A single word is looked for in the targets' scrapes.
async fn without_history(
    job: &Job,
    rules: JobRules,
    typed: String,
) -> Result<(Content, Vec<String>), QueryError> {
    /// So that searches cannot load the brokers.
    static ONE_AT_A_TIME: Semaphore = Semaphore::const_new(1);
    let spec = rules.spec.clone();
    let explained =
        |metric_type| explain_typed(&spec.name, &spec.plan, &typed, metric_type).map(Content::Explanation);
    let targets = job.discovery().current().targets.clone();
    if typed.contains(['{', ' ']) || targets.is_empty() {
        return Ok((explained(MetricType::Untyped)?, Vec::new()));
    }
    let permit = ONE_AT_A_TIME.acquire().await;
    let name = typed.trim_matches('*').to_owned();
    let find = move || {
        let _permit = permit;
        Present::find(&name, &rules, &targets)
    };
    let mut present = tokio::task::spawn_blocking(find).await.map_err(std::io::Error::other)?;
    let problems = std::mem::take(&mut present.problems);
    match present.metric_type {
        Some(metric_type) if present.series == 0 => Ok((explained(metric_type)?, problems)),
        _ => Ok((Content::Present(present), problems)),
    }
}

fn explain_typed(
    job: &str,
    plan: &Arc<Plan>,
    text: &str,
    metric_type: MetricType,
) -> Result<String, QueryError> {
    let (name, labels, value) = match (parse_line(text.as_bytes()), parse_series(text)) {
        (Ok(Line::Sample(sample)), _) => (sample.name, sample.labels, Some(sample.value)),
        (_, Ok((name, labels))) => (name, labels, None),
        (_, Err(error)) => {
            let advice = r#"type it as a line of a scrape has it, such as pulsar_rate_in{topic="a"}"#;
            return Err(QueryError::Invalid(format!("cannot read the series ({error}): {advice}")));
        }
    };
    let question = Question { name: &name, labels: &labels, metric_type, value, job: Some(job) };
    let lines =
        explain(plan, &question, Time::now()).map_err(|error| QueryError::Invalid(error.to_string()))?;
    Ok(lines.join("\n"))
}

fn address(q: &str, by: &str, since: &str, until: &str) -> String {
    let pairs = [("q", q), ("by", by), ("since", since), ("until", until)];
    let given = pairs.into_iter().filter(|(_, value)| !value.is_empty());
    format!("?{}", url::form_urlencoded::Serializer::new(String::new()).extend_pairs(given).finish())
}

impl Page {
    fn link_to(&self, found: &Found) -> String {
        address(&found.selector(), "", &self.parameters.since, &self.parameters.until)
    }

    fn link_by(&self, label: &str) -> String {
        let Parameters { q, since, until, .. } = &self.parameters;
        address(q, label, since, until)
    }

    /// An address that shows the same minutes tomorrow.
    fn lasting_link(&self, q: &str, range: &TimeRange) -> String {
        let end = range.end + std::time::Duration::from_millis(999);
        address(q, &self.parameters.by, &range.start.to_string(), &end.to_string())
    }

    /// The same series until just before the rules changed.
    fn link_before(&self, selector: &str, range: &TimeRange, change: &Timestamp) -> String {
        let end = *change - std::time::Duration::from_millis(1);
        address(selector, "", &range.start.seconds().to_string(), &end.seconds().to_string())
    }

    fn number(&self, value: impl Borrow<f64>) -> String {
        short_number(*value.borrow())
    }

    fn kind_of<'a>(&self, found: &'a Found) -> &'a str {
        if found.label == NAME_LABEL { "metric" } else { &found.label }
    }

    fn shown(&self, text: &str) -> String {
        printable(text).into_owned()
    }
}
