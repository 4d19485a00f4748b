//! Turns how a round's fetches ended into a response with promprune's own series, or into a failure.

use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use tokio::time::Instant;

use super::fetch::{FetchError, Fetcher};
use super::response::{Failure, Outcome, Response};
use super::spec::JobSpec;
use super::status::{Coverage, RoundRecord};
use crate::engine::{Finding, MergeReport, OwnFamily, ReadReport, Snapshot};
use crate::memory::Account;
use crate::model::{Labels, MetricType};
use crate::text::printable;

pub const FOLDED_SERIES: &str = "promprune_budget_folded_series";

pub(super) struct Summary {
    pub spec: Arc<JobSpec>,
    pub memory: Account,
    pub started: Instant,
    pub started_at: SystemTime,
    pub targets: Vec<TargetOutcome>,
}

pub(super) struct TargetOutcome {
    pub fetcher: Arc<Fetcher>,
    pub result: Result<ReadReport, FetchError>,
}

impl Summary {
    pub fn outcome(&self, snapshot: Snapshot) -> Outcome {
        if self.reports().next().is_none() {
            return Err(self.failure());
        }
        if let Some(too_small) = snapshot.report().budget.too_small {
            return Err(Failure::OverLimit(too_small.to_string()));
        }
        let own = self.own_series(snapshot.report());
        Ok(Arc::new(Response::new(snapshot, own, self.started, self.memory.clone())))
    }

    pub fn record(&self, report: MergeReport, coverage: Coverage) -> RoundRecord {
        RoundRecord {
            plan: Arc::downgrade(&self.spec.plan),
            coverage,
            started: self.started,
            started_at: self.started_at,
            took: self.started.elapsed(),
            targets: self.targets.len(),
            targets_up: self.reports().count(),
            series_in: self.reports().map(|report| report.series).sum(),
            report,
        }
    }

    fn reports(&self) -> impl Iterator<Item = &ReadReport> {
        self.targets.iter().filter_map(|target| target.result.as_ref().ok())
    }

    fn failure(&self) -> Failure {
        const SHOWN: usize = 20;
        let errors =
            self.targets.iter().filter_map(|target| Some((&target.fetcher, target.result.as_ref().err()?)));
        let cause = |(fetcher, error): (&Arc<Fetcher>, &FetchError)| {
            format!("{}: {error}", printable(&fetcher.labelled.target.instance))
        };
        let mut causes: Vec<_> = errors.clone().take(SHOWN).map(cause).collect();
        match self.targets.len() {
            0 => causes.push(format!("job {} has no targets at present", self.spec.name)),
            count if count > SHOWN => causes.push(format!("and {} more targets", count - SHOWN)),
            _ => {}
        }
        let any_timed_out = errors.into_iter().any(|(_, error)| matches!(error, FetchError::TimedOut { .. }));
        if any_timed_out { Failure::TimedOut(causes.join("\n")) } else { Failure::Down(causes.join("\n")) }
    }

    /// Apart from the budget's findings.
    pub fn own_series_count(&self) -> usize {
        self.targets.len() + 3 + usize::from(self.serves_older_data())
    }

    fn serves_older_data(&self) -> bool {
        self.spec.interval.is_some() || !self.spec.reuse_for.is_zero()
    }

    fn own_series(&self, merged: &MergeReport) -> Vec<OwnFamily> {
        // With the labels of the target's own series, so that Prometheus treats it as it treats them.
        let up = self
            .targets
            .iter()
            .map(|target| (target.fetcher.labelled.labels.labels.clone(), f64::from(target.result.is_ok())));
        let gauge = |name, help, series| OwnFamily { name, kind: MetricType::Gauge, help, series };
        let single = |name, help, value: f64| gauge(name, help, vec![(Labels::default(), value)]);
        let sum = |of: fn(&ReadReport) -> u64| self.reports().map(of).sum::<u64>() as f64;
        let mut own = vec![
            gauge("promprune_target_up", "1 if the target was read in this scrape, else 0.", up.collect()),
            single("promprune_series_read", "Series read in this scrape.", sum(|report| report.series)),
            single("promprune_series_written", "Series that the rules left.", merged.series_out as f64),
            single(
                "promprune_invalid_lines",
                "Lines of this scrape that could not be read.",
                sum(|report| report.invalid_lines),
            ),
        ];
        if self.serves_older_data() {
            let millis = self.started_at.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis();
            let help = "When the fetch of this data began. Subtract it from time() for the data's age.";
            own.push(single("promprune_fetch_timestamp_seconds", help, millis as f64 / 1000.0));
        }
        debug_assert_eq!(own.iter().map(|own| own.series.len()).sum::<usize>(), self.own_series_count());
        if !merged.budget.findings.is_empty() {
            let help = "Scraped series that the budget has folded into __other__, or dropped.";
            own.push(gauge(FOLDED_SERIES, help, merged.budget.findings.iter().map(series_of).collect()));
        }
        own
    }
}

fn series_of(finding: &Finding) -> (Labels<'static>, f64) {
    let Finding { reason, metric, label, within, series } = finding.clone();
    let labels =
        [("metric", metric), ("label", label), ("within", within), ("reason", reason.as_str().to_owned())];
    (Labels::from_iter(labels), series as f64)
}
