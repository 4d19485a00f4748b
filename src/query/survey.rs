//! Finds out what the store has of our jobs: under which labels, and since when.
//!
//! It goes by `promprune_target_up`, which every scrape of promprune has for each target.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::Deserialize;

use super::error::ApiError;
use super::outline::Outline;
use super::refresh::Freshness;
use super::request::Request;
use super::store::Store;
use crate::history::{StoreLabels, TimeRange, Timestamp};
use crate::model::{Labels, NAME_LABEL};
use crate::promql::{Matcher, Operator, ResultSeries, selector_text};
use crate::query_check::{INSTANCE, JOB, TARGET_UP};
use crate::text::printable;

const INTERVAL: Duration = Duration::from_secs(60);
/// While the store has not been seen to scrape some job.
const SHORT_INTERVAL: Duration = Duration::from_secs(1);
/// VictoriaMetrics gives this in place of its own version.
const VICTORIA_METRICS_VERSION: &str = "2.24.0";

/// What is asked about one job.
#[derive(Clone)]
pub struct Surveyed {
    pub name: String,
    pub outline: Arc<Outline>,
}

#[derive(Clone, Default)]
pub struct Survey {
    jobs: BTreeMap<String, Arc<StoredJob>>,
    /// Why the last survey failed, if no earlier one worked.
    pub error: Option<ApiError>,
    outlines: Vec<Arc<Outline>>,
    /// When all of it was last asked anew.
    whole_at: Option<Instant>,
    normalizes_bounds: bool,
    is_victoria_metrics: bool,
}

/// One job as the store has it.
#[derive(Clone, Default)]
pub struct StoredJob {
    pub labels: StoreLabels,
    /// Its values of the label `job`.
    pub jobs: BTreeSet<String>,
    /// When the store first scraped promprune for it. `None` if it has not been seen to.
    pub since: Option<Timestamp>,
    /// The store still scrapes the job's targets itself, and not promprune.
    pub is_raw: bool,
    last_seen_raw: Option<Timestamp>,
    /// The metrics that other jobs had too at the last survey. `None` if that is not known.
    pub shared_names: Option<BTreeSet<String>>,
    /// The store's `rate` gives a series its full rate however little of the window it has, as VictoriaMetrics's does.
    pub rates_partial_windows_in_full: bool,
    pub warning: Option<String>,
}

impl StoredJob {
    /// Until this time, the store has the raw series. `None` if that is not known.
    pub fn raw_until(&self) -> Option<Timestamp> {
        // The very end of time stays with the newest rules, since the store's own rules are judged there.
        if self.is_raw { Some(TimeRange::ALL.end - Duration::from_hours(1)) } else { self.since }
    }

    /// Whether it has just stopped scraping the targets. Until it has scraped promprune, it then has no present value.
    pub fn is_changing_over(&self, now: Timestamp) -> bool {
        !self.is_raw && self.last_seen_raw.is_some_and(|seen| now.since(seen) < Duration::from_mins(5))
    }

    /// For a job of which the store tells nothing.
    pub fn unseen(outline: &Outline) -> StoredJob {
        let labels = StoreLabels { normalizes_bounds: true, ..StoreLabels::default() };
        StoredJob { labels, jobs: outline.jobs.clone(), ..StoredJob::default() }
    }
}

impl Survey {
    pub fn unanswered() -> Survey {
        Survey {
            error: Some(ApiError::StoreIsDown("the store has not answered yet".to_owned())),
            ..Survey::default()
        }
    }

    pub fn job(&self, name: &str) -> Option<Arc<StoredJob>> {
        self.jobs.get(name).cloned()
    }

    pub fn freshness(&self, jobs: &[Surveyed], age: Duration) -> Freshness {
        let is_of_same_jobs = self.outlines.len() == jobs.len()
            && self.outlines.iter().zip(jobs).all(|(outline, job)| Arc::ptr_eq(outline, &job.outline));
        let has_found_all = self.error.is_none() && self.jobs.values().all(|job| job.since.is_some());
        match age {
            _ if !is_of_same_jobs => Freshness::Outdated,
            _ if age < SHORT_INTERVAL => Freshness::Fresh,
            _ if !has_found_all || age > 5 * INTERVAL => Freshness::Outdated,
            _ if age < INTERVAL => Freshness::Fresh,
            _ => Freshness::Aging,
        }
    }

    /// What cannot be found out now stays as `earlier` had it.
    pub async fn take(
        store: Arc<Store>,
        caller: Request,
        jobs: Vec<Surveyed>,
        earlier: Option<Arc<Survey>>,
    ) -> Survey {
        let mut survey = earlier.map(Arc::unwrap_or_clone).unwrap_or_default();
        survey.outlines = jobs.iter().map(|job| job.outline.clone()).collect();
        let outcome = survey.update(&Asker { store: &store, caller: &caller }, &jobs).await;
        survey.error = if survey.jobs.is_empty() { outcome.err() } else { None };
        survey
    }

    async fn update(&mut self, asker: &Asker<'_>, jobs: &[Surveyed]) -> Result<(), ApiError> {
        let now = asker.caller.now;
        let mut targets = asker.query(TARGET_UP, now).await?;
        if targets.is_empty() {
            targets = asker.query(&format!("last_over_time({TARGET_UP}[1h])"), now).await?;
        }
        let targets = Vec::from_iter(targets.iter().map(|series| Labels::from_iter(series.labels.iter())));
        let is_whole = self.whole_at.is_none_or(|time| time.elapsed() >= INTERVAL);
        if is_whole {
            let version = asker.version().await;
            self.normalizes_bounds = asker.normalizes_bounds(version.as_deref()).await;
            self.is_victoria_metrics = version.as_deref() == Some(VICTORIA_METRICS_VERSION);
            self.whole_at = Some(Instant::now());
        }
        for job in jobs {
            let earlier = self.jobs.get(&job.name);
            let (mut stored, is_scraped) = match (find(job, &targets), earlier) {
                (Some(found), _) => (found, true),
                (None, Some(earlier)) if earlier.since.is_some() => ((**earlier).clone(), true),
                (None, _) => {
                    (asker.raw_job(job).await.unwrap_or_else(|| StoredJob::unseen(&job.outline)), false)
                }
            };
            stored.last_seen_raw =
                if stored.is_raw { Some(now) } else { earlier.and_then(|earlier| earlier.last_seen_raw) };
            stored.labels.normalizes_bounds = self.normalizes_bounds;
            stored.rates_partial_windows_in_full = self.is_victoria_metrics;
            let earlier = earlier.filter(|earlier| earlier.jobs == stored.jobs);
            stored.since = earlier.and_then(|earlier| earlier.since);
            if is_scraped && stored.since.is_none() {
                // If that cannot be told, no time is taken to have the raw series.
                stored.since = Some(asker.first_scrape(&stored.jobs).await.unwrap_or(TimeRange::ALL.start));
            }
            stored.shared_names = match earlier.and_then(|earlier| earlier.shared_names.clone()) {
                Some(names) if !is_whole => Some(names),
                _ => asker.shared_names(&job.outline, &stored.jobs).await,
            };
            self.jobs.insert(job.name.clone(), stored.into());
        }
        Ok(())
    }
}

/// Finds the job among the store's `promprune_target_up`, or its `up`.
fn find(job: &Surveyed, stored: &[Labels]) -> Option<StoredJob> {
    let outline = &job.outline;
    let own_target = |labels: &Labels| outline.targets.get(labels.get(INSTANCE));
    let mut ours = Vec::from_iter(stored.iter().filter_map(|labels| Some((labels, own_target(labels)?))));
    let has_our_name = |(labels, _): &(&Labels, _)| outline.jobs.contains(labels.get(JOB));
    if ours.iter().any(has_our_name) {
        ours.retain(has_our_name);
    }
    let mut by_instance = BTreeMap::<String, Labels<'static>>::new();
    let mut replaced_job = None;
    for (labels, target) in &ours {
        let mut added = labels.to_static();
        added.retain(|label| label != NAME_LABEL && target.get(label).is_empty());
        if labels.get(JOB) != target.get(JOB) {
            added.set(JOB, labels.get(JOB).to_owned());
            replaced_job = Some(target.get(JOB).to_owned());
        }
        let known = by_instance.entry(target.get(INSTANCE).to_owned()).or_insert_with(|| added.clone());
        *known = in_common(known.clone(), &added);
    }
    let added = by_instance.values().cloned().reduce(|common, other| in_common(common, &other))?;
    let mut jobs = outline.jobs.clone();
    jobs.retain(|name| Some(name) != replaced_job.as_ref());
    jobs.extend(ours.iter().map(|(labels, _)| labels.get(JOB).to_owned()));

    let of_same_job = stored.iter().filter(|labels| jobs.contains(labels.get(JOB))).count();
    let warning = (of_same_job > by_instance.len()).then(|| {
        let job = printable(&job.name);
        format!("the store also has the job {job} from another promprune or another scrape, and history has only this one's series")
    });
    by_instance.retain(|_, own| *own != added);
    let labels =
        StoreLabels { added, added_by_instance: by_instance, replaced_job, normalizes_bounds: false };
    Some(StoredJob { labels, jobs, warning, ..StoredJob::default() })
}

fn in_common(one: Labels<'static>, other: &Labels) -> Labels<'static> {
    one.pairs.into_iter().filter(|(label, value)| other.get(label) == value).collect()
}

struct Asker<'a> {
    store: &'a Store,
    caller: &'a Request,
}

impl Asker<'_> {
    async fn query(&self, query: &str, time: Timestamp) -> Result<Vec<ResultSeries>, ApiError> {
        // VictoriaMetrics would hold back the last 30 seconds.
        let parameters = [("query", query), ("time", &time.seconds().to_string()), ("latency_offset", "1ms")];
        let parameters = parameters.map(|(name, value)| (name, value.to_owned())).into();
        self.store.ask(self.caller, "query", &parameters).await?.series()
    }

    /// `None` unless the store scrapes the job's targets itself.
    async fn raw_job(&self, job: &Surveyed) -> Option<StoredJob> {
        if job.outline.jobs.is_empty() {
            return None;
        }
        let of_job = || Matcher::one_of(JOB, Operator::Matches, &job.outline.jobs);
        // A target that is scraped through promprune has an `up` of its own too.
        let [up, pruned] = ["up", "promprune_series_read"].map(|name| selector_text(name, [of_job()]));
        let found = self.query(&format!("{up} unless on ({JOB}) {pruned}"), self.caller.now).await.ok()?;
        let targets = Vec::from_iter(found.iter().map(|series| Labels::from_iter(series.labels.iter())));
        Some(StoredJob { is_raw: true, ..find(job, &targets)? })
    }

    /// It looks in steps of five minutes, and then of one second. VictoriaMetrics takes 100,000 steps at most.
    async fn first_scrape(&self, jobs: &BTreeSet<String>) -> Option<Timestamp> {
        const LONGEST: Duration = Duration::from_hours(299 * 24);
        let selector = selector_text(TARGET_UP, [Matcher::one_of(JOB, Operator::Matches, jobs)]);
        let mut first = self.caller.now;
        for steps in ["300d:5m", "6m:1s"] {
            let found = self
                .query(&format!("min(min_over_time(timestamp({selector})[{steps}]))"), first)
                .await
                .ok()?;
            if let Some((_, seconds)) = found.first().and_then(|series| series.samples.first()) {
                first = Timestamp((seconds * 1000.0).round() as i64);
            }
        }
        (self.caller.now.since(first) < LONGEST).then_some(first)
    }

    async fn shared_names(&self, outline: &Outline, jobs: &BTreeSet<String>) -> Option<BTreeSet<String>> {
        outline.metrics.first_key_value()?;
        let matchers = [
            Matcher::one_of(NAME_LABEL, Operator::Matches, outline.metrics.keys()),
            Matcher::one_of(JOB, Operator::NotMatches, jobs),
        ];
        let query = format!("group by ({NAME_LABEL}) ({})", selector_text("", matchers));
        let found = self.query(&query, self.caller.now).await.ok()?;
        Some(found.iter().map(|series| series.labels.name().to_owned()).collect())
    }

    async fn version(&self) -> Option<String> {
        #[derive(Deserialize)]
        struct BuildInfo {
            version: String,
        }
        let info = self.store.ask(self.caller, "status/buildinfo", &Vec::new()).await.ok()?;
        Some(info.parse::<BuildInfo>().ok()?.version)
    }

    /// VictoriaMetrics and Mimir give a version of Prometheus 2. Thanos gives its own, so there the series tell.
    async fn normalizes_bounds(&self, version: Option<&str>) -> bool {
        match version {
            Some(version) if !version.starts_with("0.") => !version.starts_with("2."),
            _ => {
                let since = vec![("start", (self.caller.now - INTERVAL).seconds().to_string())];
                let bounds = self.store.ask(self.caller, "label/le/values", &since).await;
                let bounds: Vec<String> = bounds.and_then(|bounds| bounds.parse()).unwrap_or_default();
                bounds.iter().all(|bound| bound.parse::<u64>().is_err())
            }
        }
    }
}
