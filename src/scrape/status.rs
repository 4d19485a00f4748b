//! What a job and its rules did last, for the status page, our own metrics and the log.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, SystemTime};

use tokio::time::Instant;
use tracing::{debug, info, warn};

use super::spec::JobSpec;
use super::target_status::TargetStatus;
use crate::engine::{BudgetReport, Finding, MergeReport};
use crate::fault::Fault;
use crate::history::HistoryStatus;
use crate::rules::{IdlePack, Plan, Rule};
use crate::text::printable;

/// Each of thousands of named targets can have a problem in words of its own.
const MAX_PROBLEMS: usize = 50;

/// A job at one moment. Its figures add up the last round of its scrape loops, and count each target once.
#[derive(Clone, Default)]
pub struct JobStatus {
    pub name: String,
    /// It can be scraped as a whole, without `?target=`.
    pub has_targets: bool,
    pub targets: Vec<TargetStatus>,
    /// When the newest round in the figures began. With none, there are no figures.
    pub scraped: Option<SystemTime>,
    pub last_duration: Duration,
    pub series_in: u64,
    pub series_out: u64,
    pub tracked_series: u64,
    pub series_limit: u64,
    /// In the plan's order.
    pub rules: Vec<RuleStatus>,
    /// The built-in packs that matched none of the series that were read.
    pub idle_packs: Vec<IdlePack>,
    /// The series that no rule took.
    pub unmatched: RuleStatus,
    /// The scrape loops whose last round ran under the present rules. Only these are in the rules' figures.
    pub loops_with_present_rules: usize,
    pub loops_with_old_rules: usize,
    pub conflicting_series: u64,
    /// Lasting faults that belong to no one target.
    pub problems: Vec<String>,
    pub discovery_failures: u64,
    pub history: Option<HistoryStatus>,
    /// Requests that wait for a round now.
    pub waiting: usize,
    /// What connections to targets, and responses to clients, are charged now.
    pub fetch_bytes: usize,
    pub response_bytes: usize,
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
    pub panics: u64,
}

#[derive(Clone, Default)]
pub struct RuleStatus {
    pub name: String,
    pub until: Option<SystemTime>,
    pub series_in: u64,
    pub series_out: u64,
    /// Negative for a rule that adds series.
    pub saved: i64,
}

/// What one round did.
pub(super) struct RoundRecord {
    /// Weak, so that a job that nobody scrapes does not keep old rules in memory.
    pub plan: Weak<Plan>,
    pub coverage: Coverage,
    pub started: Instant,
    pub started_at: SystemTime,
    pub took: Duration,
    pub targets: usize,
    pub targets_up: usize,
    pub series_in: u64,
    pub report: MergeReport,
}

/// Where a scrape loop leaves its last round for its job to read.
pub(super) type LastRound = Arc<Mutex<Option<Arc<RoundRecord>>>>;

/// Which targets a round read. The first two overlap, so only one of them is in a job's figures.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Coverage {
    WholeJob,
    ListedTarget,
    UnlistedTarget,
}

/// What a job remembers of all its rounds.
#[derive(Default)]
pub(super) struct JobRecord {
    pub totals: Totals,
    /// The way in which the job's own targets are usually asked for, and when they last were.
    usual: Option<(Coverage, Instant)>,
    /// Each conflict and warning is logged once for each version of the rules.
    logged_for: Weak<Plan>,
    conflicts: Fault,
    warnings: Fault,
    too_small: Fault,
    idle_packs: BTreeSet<&'static str>,
}

impl JobRecord {
    /// `previous` is the round before it in the same scrape loop.
    pub fn note_round(&mut self, spec: &JobSpec, round: &RoundRecord, previous: Option<&RoundRecord>) {
        let job = &*spec.name;
        match round.targets_up {
            0 => self.totals.failed += 1,
            _ if round.report.budget.too_small.is_some() => self.totals.failed += 1,
            up if up == round.targets => self.totals.complete += 1,
            _ => self.totals.partial += 1,
        }
        let report = &round.report;
        self.totals.resets += report.resets;

        // One look in the other way changes nothing. It becomes the usual way once it is used twice in a row.
        let is_usual = self.usual.is_none_or(|(usual, last_used)| {
            usual == round.coverage || previous.is_some_and(|previous| previous.started > last_used)
        });
        if is_usual && round.coverage != Coverage::UnlistedTarget {
            self.usual = Some((round.coverage, round.started));
        }

        if !self.logged_for.ptr_eq(&round.plan) {
            self.logged_for = round.plan.clone();
            self.conflicts = Fault::default();
            self.warnings = Fault::default();
            self.idle_packs.clear();
        }
        for conflict in
            report.conflicts.iter().filter(|conflict| self.conflicts.is_new(&conflict.to_string()))
        {
            warn!(job, %conflict, "two rules write the same series; the first wins");
        }
        for warning in report.warnings.iter().filter(|warning| self.warnings.is_new(&warning.to_string())) {
            warn!(job, %warning, "a rule that warns has taken series");
        }
        // Targets that are down say nothing about a pack or a budget.
        if round.series_in > 0 {
            self.log_budget(job, &report.budget, previous.map(|previous| &previous.report.budget));
            let idle = spec.plan.idle_packs(report.series_by_rule(), round.started_at);
            for pack in idle.into_iter().filter(|pack| self.idle_packs.insert(pack.0)) {
                warn!(job, "{pack}");
            }
        }
        debug!(job, took = ?round.took, series_in = round.series_in, series_out = report.series_out, "merged");
    }

    fn log_budget(&mut self, job: &str, budget: &BudgetReport, previous: Option<&BudgetReport>) {
        let former = previous.map_or(&[][..], |previous| &previous.findings);
        let is_among =
            |finding: &Finding, others: &[Finding]| others.iter().any(|other| other.is_like(finding));
        for finding in budget.findings.iter().filter(|finding| !is_among(finding, former)) {
            warn!(job, budget = budget.series, "{finding}");
        }
        for lifted in former.iter().filter(|finding| !is_among(finding, &budget.findings)) {
            let [label, within] = [&lifted.label, &lifted.within].map(|text| printable(text));
            info!(job, %label, %within, "the budget has lifted a fold");
        }
        match budget.too_small {
            Some(error) if self.too_small.is_new(&error.to_string()) => warn!(job, "{error}"),
            Some(_) => {}
            None => drop(self.too_small.clear()),
        }
    }

    /// Writes the totals, and the figures of the loops' last `rounds`, into `status`.
    pub fn fill(&self, status: &mut JobStatus, rounds: &[Arc<RoundRecord>], plan: &Arc<Plan>) {
        status.totals = self.totals.clone();
        let usual = self.usual.map(|(usual, _)| usual);
        let usual = usual.filter(|&usual| rounds.iter().any(|round| round.coverage == usual));
        let counts = |round: &&Arc<RoundRecord>| {
            round.coverage == Coverage::UnlistedTarget || usual.is_none_or(|usual| round.coverage == usual)
        };
        rounds.iter().filter(counts).for_each(|round| status.add(round, plan));
        let has_figures = status.series_in > 0 && status.loops_with_old_rules == 0;
        if has_figures && let Some(scraped) = status.scraped {
            status.idle_packs = plan.idle_packs(status.rules.iter().map(|rule| rule.series_in), scraped);
            status.problems.extend(status.idle_packs.iter().map(ToString::to_string));
        }
    }
}

impl JobStatus {
    /// A job that has scraped nothing.
    pub(super) fn of(spec: &JobSpec) -> JobStatus {
        let rule =
            |rule: &Rule| RuleStatus { name: rule.name.clone(), until: rule.until, ..RuleStatus::default() };
        JobStatus {
            name: spec.name.clone(),
            has_targets: spec.has_targets(),
            rules: spec.plan.rules.iter().map(rule).collect(),
            series_limit: spec.options.limits.series as u64,
            ..JobStatus::default()
        }
    }

    fn add(&mut self, round: &RoundRecord, plan: &Arc<Plan>) {
        let report = &round.report;
        if self.scraped < Some(round.started_at) {
            self.scraped = Some(round.started_at);
            self.last_duration = round.took;
        }
        self.series_in += round.series_in;
        self.series_out += report.series_out;
        self.tracked_series += report.tracked_series;
        if !round.plan.ptr_eq(&Arc::downgrade(plan)) {
            self.loops_with_old_rules += 1;
            return;
        }
        self.loops_with_present_rules += 1;
        let flows = report.rules.iter().chain([&report.unmatched]);
        for (rule, flow) in self.rules.iter_mut().chain([&mut self.unmatched]).zip(flows) {
            rule.series_in += flow.series_in;
            rule.series_out += flow.series_out;
            rule.saved += flow.saved();
        }
        self.conflicting_series += report.conflicts.iter().map(|conflict| conflict.series).sum::<u64>();
        let conflicts = report.conflicts.iter().map(ToString::to_string);
        let too_small = report.budget.too_small.iter().map(ToString::to_string);
        let folds = report.budget.findings.iter().map(ToString::to_string);
        for problem in
            too_small.chain(folds).chain(conflicts).chain(report.warnings.iter().map(ToString::to_string))
        {
            if self.problems.len() < MAX_PROBLEMS && !self.problems.contains(&problem) {
                self.problems.push(problem);
            }
        }
    }
}
