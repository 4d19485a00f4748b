//! What a running server consists of. A reload replaces the settings and keeps the jobs.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use arc_swap::{ArcSwap, ArcSwapOption};

use super::setup::Setup;
use super::stalls::Stalls;
use super::web::Web;
use crate::memory::Account;
use crate::query::{QueryApi, Store};
use crate::replica::Continuity;
use crate::scrape::{Job, JobSpec, JobStatus, Process};

pub(super) struct App {
    pub address: SocketAddr,
    pub started: SystemTime,
    pub process: Process,
    pub continuity: Continuity,
    /// In the config's order.
    pub jobs: ArcSwap<Vec<Arc<Job>>>,
    pub web: ArcSwap<Web>,
    pub store: ArcSwapOption<Store>,
    pub queries: Arc<QueryApi>,
    pub reloads: Mutex<Reloads>,
    /// What clients' connections hold.
    pub connection_memory: Account,
    pub stalls: Arc<Stalls>,
}

#[derive(Clone)]
pub(super) struct Reloads {
    pub succeeded: u64,
    pub failed: u64,
    /// When the config that is serving was loaded.
    pub loaded: SystemTime,
    /// Why the files as they are now cannot be used.
    pub error: Option<String>,
}

impl App {
    pub fn start(setup: &Setup, address: SocketAddr, process: Process, continuity: Continuity) -> App {
        let started = SystemTime::now();
        let reloads = Mutex::new(Reloads { succeeded: 0, failed: 0, loaded: started, error: None });
        let app = App {
            address,
            started,
            connection_memory: Account::new(&process.memory),
            stalls: Arc::default(),
            store: ArcSwapOption::empty(),
            queries: QueryApi::new(&process.memory),
            process,
            continuity,
            jobs: ArcSwap::default(),
            web: setup.web.clone().into(),
            reloads,
        };
        app.apply(setup);
        app
    }

    /// Switches to a new setup. A job that keeps its name keeps its state.
    pub fn apply(&self, setup: &Setup) {
        let job = |spec: &Arc<JobSpec>| match self.job(&spec.name) {
            Some(running) => {
                running.reload(spec.clone());
                running
            }
            None => Arc::new(Job::start(spec.clone(), self.process.clone())),
        };
        self.jobs.store(Arc::new(setup.jobs.iter().map(job).collect()));
        self.web.store(setup.web.clone());
        self.store.store(setup.store.clone());
    }

    pub fn job(&self, name: &str) -> Option<Arc<Job>> {
        self.jobs.load().iter().find(|job| job.spec().name == name).cloned()
    }

    /// A request that names no job is for the first.
    pub fn job_or_first(&self, name: Option<&str>) -> Option<Arc<Job>> {
        name.map_or_else(|| self.jobs.load().first().cloned(), |name| self.job(name))
    }

    pub fn statuses(&self) -> Vec<JobStatus> {
        self.jobs.load().iter().map(|job| job.status()).collect()
    }
}
