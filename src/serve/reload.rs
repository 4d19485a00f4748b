//! Loads the config again when asked to, and when one of its files changes.
//!
//! Files are compared by content under the names that the config gives them, so an editor's rename and
//! the symlink swap of a Kubernetes ConfigMap both count, and a mere `touch` does not.

use std::collections::BTreeMap;
use std::fs::File;
use std::hash::{DefaultHasher, Hasher};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::bail;
use tokio::sync::{mpsc, oneshot};
use tokio::task::spawn_blocking;
use tracing::{error, info, warn};

use super::app::App;
use super::config::{Origin, ParsedConfig};
use super::settings::SettingsLayer;
use super::setup::{Inherited, Setup};
use crate::memory::release_free_memory;
use crate::replica::ReplicasSpec;
use crate::sync::lock;

const POLL: Duration = Duration::from_secs(1);
const POLLS_AFTER_NO_ROOM: u32 = 15;

/// A request to reload now, which is told whether that worked.
pub(super) type Request = oneshot::Sender<Result<(), String>>;

/// A hash of each file's content, or `None` if it cannot be read.
type Fingerprints = BTreeMap<PathBuf, Option<u64>>;

fn fingerprint(path: &Path) -> Option<u64> {
    // A pipe, as in `--config <(…)`, can be read only once.
    if !path.is_file() {
        return None;
    }
    let mut file = BufReader::with_capacity(64 << 10, File::open(path).ok()?);
    let mut hasher = DefaultHasher::new();
    loop {
        let piece = file.fill_buf().ok()?;
        let length = piece.len();
        if length == 0 {
            return Some(hasher.finish());
        }
        hasher.write(piece);
        file.consume(length);
    }
}

pub(super) struct Reloader {
    app: Arc<App>,
    origin: Origin,
    /// How many polls to leave out before a failed load is tried again.
    polls_before_retry: u32,
    /// As the process started with them.
    settings: SettingsLayer,
    replicas: Option<ReplicasSpec>,
    serving: Setup,
    /// The files as they were at the last load that worked, at the last attempt, and at the last poll.
    loaded: Fingerprints,
    tried: Fingerprints,
    seen: Fingerprints,
}

impl Reloader {
    pub fn new(app: Arc<App>, origin: Origin, setup: Setup) -> Reloader {
        let tried: Fingerprints = setup.files.iter().map(|path| (path.clone(), fingerprint(path))).collect();
        Reloader {
            app,
            origin,
            polls_before_retry: 0,
            settings: setup.settings.clone(),
            replicas: setup.replicas.clone(),
            serving: setup,
            loaded: tried.clone(),
            seen: tried.clone(),
            tried,
        }
    }

    pub async fn run(mut self, mut requests: mpsc::UnboundedReceiver<Request>) {
        loop {
            let request = match tokio::time::timeout(POLL, requests.recv()).await {
                Ok(None) => return,
                Ok(request) => request,
                Err(_) => None,
            };
            let step = spawn_blocking(move || {
                self.step(request);
                self
            });
            let Ok(back) = step.await else { return };
            self = back;
        }
    }

    fn step(&mut self, request: Option<Request>) {
        let now: Fingerprints = self.tried.keys().map(|path| (path.clone(), fingerprint(path))).collect();
        // Half a rule file is often a valid one, so a file must hold still for a poll before it is used.
        let still = std::mem::replace(&mut self.seen, now) == self.seen;
        let changed = self.seen != self.tried;
        self.polls_before_retry = self.polls_before_retry.saturating_sub(1);
        let is_retry_due = self.polls_before_retry == 0 && lock(&self.app.reloads).error.is_some();
        if let Some(request) = request {
            let _ = request.send(self.attempt(true));
        } else if still && (changed || is_retry_due) {
            // A failed load may have stopped at a file that is not watched, so it is tried again and again.
            let _ = self.attempt(changed);
        }
    }

    fn inherited(&self) -> Inherited {
        let are_the_same =
            |paths: &[PathBuf]| paths.iter().all(|path| self.loaded.get(path) == self.tried.get(path));
        let jobs = || self.serving.jobs.iter();
        Inherited {
            bytes: self.serving.bytes,
            jobs: jobs().filter(|job| are_the_same(&job.files)).cloned().collect(),
            rules: jobs().filter(|job| are_the_same(&job.plan.files)).cloned().collect(),
        }
    }

    fn load(&self) -> anyhow::Result<Setup> {
        let process = &self.app.process;
        let parsed = ParsedConfig::read_within(self.origin.clone(), &process.memory)?;
        let setup = Setup::new(parsed, self.inherited(), &process.memory)?;
        setup.check_state_dir(process.state_dir.as_deref())?;
        // A save that failed leaves such a file, and with no rules every series would pass.
        let has_become_blank = |path: &&PathBuf| !self.serving.blank_rule_files().any(|blank| blank == *path);
        if let Some(path) = setup.blank_rule_files().find(has_become_blank) {
            bail!("the rule file {} is empty: write \"rules: []\" for no rules", path.display());
        }
        Ok(setup)
    }

    /// `deliberate` is false for a retry, whose failure is news only if the cause is new.
    fn attempt(&mut self, deliberate: bool) -> Result<(), String> {
        self.tried = self.seen.clone();
        let setup = match self.load() {
            Ok(setup) => setup,
            Err(error) => {
                let error = format!("{error:#}");
                // Such a load is costly, and stops at another place each time.
                let is_over_limit = |error: &str| error.contains(&self.app.process.memory.to_string());
                if is_over_limit(&error) {
                    self.polls_before_retry = POLLS_AFTER_NO_ROOM;
                    release_free_memory();
                }
                let mut reloads = lock(&self.app.reloads);
                let has_same_cause =
                    |last: &str| last == error || (is_over_limit(last) && is_over_limit(&error));
                if deliberate || !reloads.error.as_deref().is_some_and(has_same_cause) {
                    error!(%error, "the reload failed; the old config and rules keep serving");
                    reloads.failed += 1;
                }
                reloads.error = Some(error.clone());
                return Err(error);
            }
        };
        // Fingerprints from before the load, so that a change made during it is still noticed.
        let before = |path: &PathBuf| self.seen.get(path).copied().unwrap_or_else(|| fingerprint(path));
        self.tried = setup.files.iter().map(|path| (path.clone(), before(path))).collect();
        self.loaded = self.tried.clone();
        self.app.apply(&setup);
        if setup.settings != self.settings || setup.replicas != self.replicas {
            warn!(
                "listen, log_level, log_format, memory_limit, state_dir and replicas change only at a restart"
            );
        }
        info!(jobs = setup.jobs.len(), "reloaded");
        self.serving.replace(setup);
        release_free_memory();
        let mut reloads = lock(&self.app.reloads);
        reloads.succeeded += 1;
        reloads.loaded = SystemTime::now();
        reloads.error = None;
        Ok(())
    }
}
