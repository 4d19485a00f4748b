//! What all scrape loops of one job share.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use arc_swap::ArcSwapOption;
use tokio::sync::watch;
use tokio::time::Instant;
use tracing::error;

use super::folds::JobFolds;
use super::process::Process;
use super::spec::JobSpec;
use super::status::JobRecord;
use super::target_status::TargetRecords;
use crate::discovery::Discovery;
use crate::history::{History, RuleLog, job_directory};
use crate::memory::Account;
use crate::sync::lock;

pub(super) struct JobContext {
    pub process: Process,
    /// A reload that changes the job replaces it.
    pub spec: watch::Sender<Arc<JobSpec>>,
    pub discovery: Discovery,
    /// Scrape loops, connections to targets, and bodies on their way to the engine.
    pub fetch_memory: Account,
    /// Responses on their way to clients.
    pub response_memory: Account,
    pub targets: TargetRecords,
    pub record: Mutex<JobRecord>,
    pub folds: Mutex<JobFolds>,
    pub history: ArcSwapOption<History>,
    /// `None` without a `state_dir`.
    pub rule_log: Option<Arc<RuleLog>>,
    /// Whether any target is scraped with `?target=` or by proxy.
    pub has_named_targets: AtomicBool,
    /// When history needs a round that nobody has asked for. It stays until that round has ended.
    pub unasked_round_due: Mutex<Option<Instant>>,
}

impl JobContext {
    pub fn start(spec: Arc<JobSpec>, process: Process) -> JobContext {
        let directory = process.state_dir.as_ref().map(|state_dir| job_directory(state_dir, &spec.name));
        JobContext {
            rule_log: directory.map(|directory| Arc::new(RuleLog::new(&spec.name, &directory))),
            discovery: Discovery::start(spec.discovery.clone(), &process.memory),
            spec: watch::Sender::new(spec),
            fetch_memory: Account::new(&process.memory),
            response_memory: Account::new(&process.memory),
            process,
            targets: TargetRecords::default(),
            record: Mutex::default(),
            folds: Mutex::default(),
            history: ArcSwapOption::empty(),
            has_named_targets: false.into(),
            unasked_round_due: Mutex::default(),
        }
    }

    /// Starts, changes or stops history, as the present spec says.
    pub fn apply_history_settings(&self) {
        let spec = self.spec();
        match (spec.history.zip(self.process.state_dir.as_deref()), self.history.load_full()) {
            (None, _) => self.history.store(None),
            (Some((settings, _)), Some(history)) if history.reload_bucket(spec.bucket.as_ref()) => {
                history.reload(settings)
            }
            (Some((settings, state_dir)), _) => {
                let directory = job_directory(state_dir, &spec.name);
                let memory = self.process.memory.clone();
                match History::start_with_bucket(&spec.name, directory, settings, spec.bucket.clone(), memory)
                {
                    Ok(history) => {
                        if self.process.is_replica {
                            history.set_holder(false);
                            history.peers().expect_some();
                        }
                        self.history.store(Some(Arc::new(history)));
                    }
                    Err(error) => error!(job = spec.name, "history is off: {error:#}"),
                }
            }
        }
    }

    pub fn spec(&self) -> Arc<JobSpec> {
        self.spec.borrow().clone()
    }

    /// Records the rules and the folds of a round that began at `started`.
    pub fn note_rules(&self, spec: &Arc<JobSpec>, started: SystemTime) {
        // A round that ends after a reload must not bring the former rules back into force.
        if let Some(log) = &self.rule_log
            && Arc::ptr_eq(spec, &self.spec())
        {
            log.note(started.into(), &lock(&self.folds).added_to(&spec.record_of_rules));
        }
    }

    /// Logs and counts a panic. The panic hook has logged its message and its place.
    pub fn note_panic(&self, consequence: &str) {
        error!(job = self.spec().name, "the job panicked, which is a bug in promprune; {consequence}");
        lock(&self.record).totals.panics += 1;
    }
}
