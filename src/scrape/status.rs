//! What jobs, targets and rules did last, for the status page, the self-metrics and the log.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, SystemTime};

use tracing::{debug, info, warn};

use crate::engine::{MergeReport, ReadReport};
use crate::fault::Fault;
use crate::rules::Plan;
use crate::sync::lock;

/// A job at one moment. Figures are from the last round of each of its views, added up.
#[derive(Clone, Default)]
pub struct JobStatus {
    pub name: String,
    /// It can be scraped as a whole, without `?target=`.
    pub has_targets: bool,
    pub targets: Vec<TargetStatus>,
    /// In the plan's order.
    pub rules: Vec<RuleStatus>,
    /// The series that no rule ended.
    pub unmatched: RuleStatus,
    pub series_in: u64,
    pub series_out: u64,
    pub tracked_series: u64,
    pub series_limit: u64,
    pub conflicting_series: u64,
    /// Lasting faults that belong to no one target.
    pub problems: Vec<String>,
    pub discovery_failures: u64,
    /// Requests that wait for a round now.
    pub waiting: usize,
    pub totals: Totals,
}

#[derive(Clone, Default)]
pub struct Totals {
    /// Rounds in which all targets answered, some did, and none did.
    pub complete: u64,
    pub partial: u64,
    pub failed: u64,
    pub resets: u64,
    pub refused: u64,
    pub last_duration: Duration,
}

#[derive(Clone, Default)]
pub struct RuleStatus {
    pub name: String,
    pub until: Option<SystemTime>,
    pub series_in: u64,
    pub series_out: u64,
}

#[derive(Clone, Default)]
pub struct TargetStatus {
    pub instance: String,
    /// Without its secrets.
    pub url: String,
    /// When the last fetch ended. `None` before the first.
    pub fetched: Option<SystemTime>,
    /// Why the last fetch failed.
    pub error: Option<String>,
    pub first_invalid: Option<String>,
    pub duration: Duration,
    pub bytes: u64,
    pub series: u64,
    pub invalid_lines: u64,
    pub duplicates: u64,
    pub fetches: u64,
    pub failures: u64,
}

/// What a view's last round did.
pub(super) struct RoundRecord {
    pub plan: Arc<Plan>,
    pub series_in: u64,
    pub report: MergeReport,
}

impl JobStatus {
    pub(super) fn add(&mut self, round: &RoundRecord, plan: &Arc<Plan>) {
        let report = &round.report;
        self.series_in += round.series_in;
        self.series_out += report.series_out;
        self.tracked_series += report.tracked_series;
        // After a reload, a view's figures are those of rules that no longer exist.
        if !Arc::ptr_eq(plan, &round.plan) {
            return;
        }
        let flows = report.rules.iter().chain([&report.unmatched]);
        for (rule, flow) in self.rules.iter_mut().chain([&mut self.unmatched]).zip(flows) {
            rule.series_in += flow.series_in;
            rule.series_out += flow.series_out;
        }
        for conflict in &report.conflicts {
            self.conflicting_series += conflict.series;
            let problem = conflict.to_string();
            if !self.problems.contains(&problem) {
                self.problems.push(problem);
            }
        }
    }
}

/// What all views of a job share about one target.
#[derive(Default)]
pub(super) struct TargetState {
    /// Held during a fetch: a broker never prints its metrics for two views at once.
    pub in_flight: tokio::sync::Mutex<()>,
    record: Mutex<TargetRecord>,
}

#[derive(Default)]
struct TargetRecord {
    status: TargetStatus,
    down: Fault,
    invalid: Fault,
}

impl TargetState {
    pub fn record(&self, job: &str, duration: Duration, outcome: Result<&ReadReport, &str>) {
        let TargetRecord { status, down, invalid } = &mut *lock(&self.record);
        let report = outcome.ok();
        *status = TargetStatus {
            fetched: Some(SystemTime::now()),
            error: outcome.err().map(str::to_owned),
            first_invalid: report.and_then(|report| report.first_invalid.as_ref()).map(ToString::to_string),
            duration,
            bytes: report.map_or(0, |report| report.bytes),
            series: report.map_or(0, |report| report.series),
            invalid_lines: report.map_or(0, |report| report.invalid_lines),
            duplicates: report.map_or(0, |report| report.duplicates),
            fetches: status.fetches + 1,
            failures: status.failures + u64::from(outcome.is_err()),
            ..std::mem::take(status)
        };
        let instance = status.instance.as_str();
        if let Err(error) = outcome {
            if down.is_new(error) {
                warn!(job, instance, %error, "the target is down");
            }
            return;
        }
        if down.clear() {
            info!(job, instance, "the target is up again");
        }
        match &status.first_invalid {
            Some(first) if invalid.is_new(first) => {
                warn!(job, instance, lines = status.invalid_lines, %first, "skipped lines that cannot be read");
            }
            Some(_) => {}
            None => drop(invalid.clear()),
        }
        debug!(job, instance, ?duration, bytes = status.bytes, series = status.series, "fetched");
    }
}

/// A job's target states by `instance`. Each lasts while some view holds it.
#[derive(Default)]
pub(super) struct TargetStates(Mutex<HashMap<String, Weak<TargetState>>>);

impl TargetStates {
    pub fn get(&self, instance: &str, url: String) -> Arc<TargetState> {
        let mut states = lock(&self.0);
        // Sweeping only when the table would grow keeps the cost of a look-up constant.
        if states.len() == states.capacity() {
            states.retain(|_, state| state.strong_count() > 0);
        }
        let state = states.get(instance).and_then(Weak::upgrade).unwrap_or_default();
        states.insert(instance.to_owned(), Arc::downgrade(&state));
        let mut record = lock(&state.record);
        (record.status.instance, record.status.url) = (instance.to_owned(), url);
        drop(record);
        state
    }

    pub fn statuses(&self) -> Vec<TargetStatus> {
        let states = lock(&self.0);
        states.values().filter_map(Weak::upgrade).map(|state| lock(&state.record).status.clone()).collect()
    }
}
