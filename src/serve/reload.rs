//! Loads the config again when asked to, and when one of its files changes.
//!
//! Files are compared by content under the names that the config gives them, so an editor's rename and
//! the symlink swap of a Kubernetes ConfigMap both count, and a mere `touch` does not.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tokio::sync::{mpsc, oneshot};
use tokio::task::spawn_blocking;
use tracing::{error, info, warn};

use super::app::App;
use super::config::{Origin, Setup};
use super::settings::SettingsLayer;
use crate::replica::ReplicasSpec;
use crate::sync::lock;

const POLL: Duration = Duration::from_secs(1);

/// A request to reload now, which is told whether that worked.
pub(super) type Request = oneshot::Sender<Result<(), String>>;

/// A hash of each file's content, or `None` if it cannot be read.
type Fingerprints = BTreeMap<PathBuf, Option<u64>>;

fn fingerprint(path: &Path) -> Option<u64> {
    // A pipe, as in `--config <(…)`, can be read only once.
    if !path.is_file() {
        return None;
    }
    let content = std::fs::read(path).ok()?;
    let mut hasher = DefaultHasher::new();
    content.hash(&mut hasher);
    Some(hasher.finish())
}

pub(super) struct Reloader {
    app: Arc<App>,
    origin: Origin,
    /// As the process started with them.
    settings: SettingsLayer,
    replicas: Option<ReplicasSpec>,
    /// The files as they were at the last load that worked, at the last attempt, and at the last poll.
    loaded: Fingerprints,
    tried: Fingerprints,
    seen: Fingerprints,
}

impl Reloader {
    pub fn new(app: Arc<App>, origin: Origin, setup: &Setup) -> Reloader {
        let tried: Fingerprints = setup.files.iter().map(|path| (path.clone(), fingerprint(path))).collect();
        Reloader {
            app,
            origin,
            settings: setup.settings.clone(),
            replicas: setup.replicas.clone(),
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
        if let Some(request) = request {
            let _ = request.send(self.attempt(true));
        } else if still && (changed || lock(&self.app.reloads).error.is_some()) {
            // A failed load may have stopped at a file that is not watched, so it is tried again and again.
            let _ = self.attempt(changed);
        }
    }

    /// Puts the running spec in place of each that would do the same, so that its job keeps its caches and
    /// connections.
    fn keep_unchanged_jobs(&self, setup: &mut Setup) {
        for spec in &mut setup.jobs {
            let Some(running) = self.app.job(&spec.name).map(|job| job.spec()) else { continue };
            let same_content = spec.files.iter().all(|path| self.loaded.get(path) == self.tried.get(path));
            if running.config == spec.config && running.files == spec.files && same_content {
                *spec = running;
            }
        }
    }

    /// `deliberate` is false for a retry, whose failure is news only if the cause is new.
    fn attempt(&mut self, deliberate: bool) -> Result<(), String> {
        self.tried = self.seen.clone();
        let state_dir = self.app.process.state_dir.as_deref();
        let loaded =
            Setup::load(&self.origin).and_then(|setup| setup.check_state_dir(state_dir).map(|()| setup));
        let mut setup = match loaded {
            Ok(setup) => setup,
            Err(error) => {
                let error = format!("{error:#}");
                let mut reloads = lock(&self.app.reloads);
                if deliberate || reloads.error.as_ref() != Some(&error) {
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
        self.keep_unchanged_jobs(&mut setup);
        self.loaded = self.tried.clone();
        self.app.apply(&setup);
        if setup.settings != self.settings || setup.replicas != self.replicas {
            warn!(
                "listen, log_level, log_format, memory_limit, state_dir and replicas change only at a restart"
            );
        }
        info!(jobs = setup.jobs.len(), "reloaded");
        let mut reloads = lock(&self.app.reloads);
        reloads.succeeded += 1;
        (reloads.loaded, reloads.error) = (SystemTime::now(), None);
        Ok(())
    }
}
