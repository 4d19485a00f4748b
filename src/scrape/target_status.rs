//! How each target's last fetch went, for the status page, our own metrics and the log.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, SystemTime};

use tracing::{debug, info, warn};

use crate::config::address::shown;
use crate::discovery::Target;
use crate::engine::ReadReport;
use crate::fault::Fault;
use crate::sync::lock;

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

impl TargetStatus {
    fn unfetched(target: &Target) -> TargetStatus {
        TargetStatus { instance: target.instance.clone(), url: shown(&target.url), ..TargetStatus::default() }
    }
}

/// One target's status, which all scrape loops that fetch it share.
pub(super) struct TargetRecord(Mutex<Recorded>);

struct Recorded {
    status: TargetStatus,
    down: Fault,
    invalid: Fault,
}

impl TargetRecord {
    pub fn note_fetch(&self, job: &str, duration: Duration, result: Result<ReadReport, String>) {
        let Recorded { status, down, invalid } = &mut *lock(&self.0);
        let report = result.as_ref().ok();
        *status = TargetStatus {
            fetched: Some(SystemTime::now()),
            error: result.as_ref().err().cloned(),
            first_invalid: report.and_then(|report| report.first_invalid.as_ref()).map(ToString::to_string),
            duration,
            bytes: report.map_or(0, |report| report.bytes),
            series: report.map_or(0, |report| report.series),
            invalid_lines: report.map_or(0, |report| report.invalid_lines),
            duplicates: report.map_or(0, |report| report.duplicates),
            fetches: status.fetches + 1,
            failures: status.failures + u64::from(result.is_err()),
            ..std::mem::take(status)
        };
        let instance = status.instance.as_str();
        if let Err(error) = result {
            if down.is_new(&error) {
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

/// A job's records by `instance`. Each lasts while some scrape loop holds it.
#[derive(Default)]
pub(super) struct TargetRecords(Mutex<HashMap<String, Weak<TargetRecord>>>);

impl TargetRecords {
    pub fn get(&self, target: &Target) -> Arc<TargetRecord> {
        let mut records = lock(&self.0);
        if let Some(record) = records.get(&target.instance).and_then(Weak::upgrade) {
            lock(&record.0).status.url = shown(&target.url);
            return record;
        }
        // Sweeping only when the table would grow keeps the cost of a look-up constant.
        if records.len() == records.capacity() {
            records.retain(|_, record| record.strong_count() > 0);
        }
        let status = TargetStatus::unfetched(target);
        let record = Arc::new(TargetRecord(Mutex::new(Recorded {
            status,
            down: Fault::default(),
            invalid: Fault::default(),
        })));
        records.insert(target.instance.clone(), Arc::downgrade(&record));
        record
    }

    /// The `listed` targets and all that have a record, in the order of their `instance`.
    pub fn statuses<'a>(&self, listed: impl Iterator<Item = &'a Target>) -> Vec<TargetStatus> {
        let records = lock(&self.0);
        let recorded =
            records.values().filter_map(Weak::upgrade).map(|record| lock(&record.0).status.clone());
        let all = listed.map(TargetStatus::unfetched).chain(recorded);
        BTreeMap::from_iter(all.map(|status| (status.instance.clone(), status))).into_values().collect()
    }
}
