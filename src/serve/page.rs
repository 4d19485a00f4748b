//! `/`: the read-only status page.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use askama::Template;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{Html, IntoResponse, Response};
use bytesize::ByteSize;

use super::app::{App, Reloads};
use super::plain::plain;
use crate::query::QueryStatus;
use crate::replica::ReplicaStatus;
use crate::scrape::JobStatus;
use crate::sync::lock;
use crate::text::grouped;

/// Longer tables are cut. `/-/metrics` has every row.
const MAX_ROWS: usize = 500;

/// Prometheus, too, stops showing a sample after this long.
const OLD_AFTER: Duration = Duration::from_secs(5 * 60);

const POLICY: &str =
    "default-src 'none'; style-src 'unsafe-inline'; img-src data:; script-src 'self'; connect-src 'self'";

#[derive(Template)]
#[template(path = "status.html")]
struct Page {
    started: SystemTime,
    reloads: Reloads,
    memory_limit: Option<ByteSize>,
    /// What is charged, in percent of what may be charged before something is refused.
    memory_percent: usize,
    replica: Option<ReplicaStatus>,
    jobs: Vec<JobStatus>,
    queries: QueryStatus,
}

pub(super) async fn status(State(app): State<Arc<App>>) -> Response {
    let mut jobs = app.statuses();
    for job in &mut jobs {
        job.targets.sort_by_key(|target| target.error.is_none());
    }
    let reloads = lock(&app.reloads).clone();
    let memory = &app.process.memory;
    let page = Page {
        started: app.started,
        reloads,
        memory_limit: memory.is_set().then(|| ByteSize(memory.bytes() as u64)),
        replica: app.continuity.replica_status(),
        memory_percent: memory.charged() / (memory.chargeable() / 100),
        jobs,
        queries: app.queries.status(),
    };
    match page.render() {
        Ok(page) => {
            ([(header::CONTENT_SECURITY_POLICY, POLICY), (header::CACHE_CONTROL, "no-store")], Html(page))
                .into_response()
        }
        Err(error) => plain(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()),
    }
}

pub(super) async fn script() -> impl IntoResponse {
    ([(header::CONTENT_TYPE, "text/javascript; charset=utf-8")], include_str!("../../templates/status.js"))
}

impl Page {
    fn is_old(&self, time: &SystemTime) -> bool {
        time.elapsed().is_ok_and(|age| age > OLD_AFTER)
    }

    fn count(&self, count: &u64) -> String {
        grouped(*count)
    }

    fn signed(&self, count: &i64) -> String {
        grouped(*count)
    }

    fn saved(&self, job: &JobStatus) -> i64 {
        job.series_in as i64 - job.series_out as i64
    }

    /// The part of the saving that is no rule's.
    fn duplicates(&self, job: &JobStatus) -> i64 {
        self.saved(job) - job.rules.iter().chain([&job.unmatched]).map(|rule| rule.saved).sum::<i64>()
    }

    fn size(&self, bytes: &u64) -> String {
        ByteSize(*bytes).display().si().to_string()
    }

    fn took(&self, duration: &Duration) -> String {
        match duration.as_millis() {
            0..1000 => format!("{:.0} ms", duration.as_secs_f64() * 1000.0),
            _ => format!("{:.1} s", duration.as_secs_f64()),
        }
    }

    fn ago(&self, time: &SystemTime) -> String {
        format!("{:#} ago", indicatif::HumanDuration(time.elapsed().unwrap_or_default()))
    }

    fn expiry(&self, until: &SystemTime) -> String {
        match until.duration_since(SystemTime::now()) {
            Ok(left) => format!("expires in {:#}", indicatif::HumanDuration(left)),
            Err(_) => format!("expired {}", self.ago(until)),
        }
    }

    fn up(&self, job: &JobStatus) -> usize {
        job.targets.iter().filter(|target| target.fetched.is_some() && target.error.is_none()).count()
    }

    fn ratio(&self, job: &JobStatus) -> String {
        match job.series_out {
            0 => "–".to_owned(),
            out => format!("{:.1}×", job.series_in as f64 / out as f64),
        }
    }

    /// The width of a bar, in percent of all the series that the job read.
    fn share(&self, series: &i64, job: &JobStatus) -> String {
        format!("{:.1}", (*series as f64 * 100.0 / job.series_in.max(1) as f64).clamp(0.0, 100.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scrape::TargetStatus;

    #[test]
    fn an_old_up_does_not_look_current() {
        let render = |age| {
            let then = SystemTime::now() - age;
            let target = TargetStatus { fetched: Some(then), ..TargetStatus::default() };
            let job = JobStatus { scraped: Some(then), targets: vec![target], ..JobStatus::default() };
            let reloads = Reloads { succeeded: 0, failed: 0, loaded: then, error: None };
            let page = Page {
                started: then,
                reloads,
                memory_limit: None,
                memory_percent: 0,
                replica: None,
                jobs: vec![job],
                queries: QueryStatus::default(),
            };
            let html = page.render().unwrap();
            [">up<", ">was up<", "These figures are from 2h ago"].map(|words| html.contains(words))
        };
        assert_eq!(render(Duration::from_secs(60)), [true, false, false]);
        assert_eq!(render(Duration::from_secs(7200)), [false, true, true]);
    }
}
