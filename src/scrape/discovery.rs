//! Keeps a job's list of targets up to date. A provider that fails keeps its last list.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::Instant;
use tracing::{info, warn};

use super::provider::Found;
use super::spec::{JobSpec, too_many_targets};
use super::target::{self, Target};
use crate::config::address::HostPort;
use crate::discovery::StaticConfig as Group;
use crate::fault::Fault;
use crate::sync::lock;
use crate::text::printable;

/// How long after a start or a reload requests wait for a new provider.
const FIRST_ANSWER: Duration = Duration::from_secs(3);

/// A job's spec and the targets found under it, which change together.
pub(super) struct Roster {
    pub spec: Arc<JobSpec>,
    pub targets: Vec<Target>,
    by_name: HashMap<String, usize>,
    /// Every provider has been asked once.
    pub settled: bool,
    /// Until then, requests wait for providers that have not.
    patience: Instant,
}

impl Roster {
    fn new(spec: Arc<JobSpec>, targets: Vec<Target>, settled: bool, patience: Instant) -> Roster {
        let hosts = targets.iter().map(|target| HostPort::of(&target.url).to_string()).enumerate().rev();
        let instances = targets.iter().map(|target| target.instance.clone()).enumerate();
        let by_name = instances.chain(hosts).map(|(at, name)| (name, at)).collect();
        Roster { spec, targets, by_name, settled, patience }
    }

    /// The target with this `host:port` or `instance`.
    pub fn find(&self, name: &str) -> Option<&Target> {
        self.by_name.get(name).map(|&at| &self.targets[at])
    }
}

pub(super) struct Discovery {
    pub roster: watch::Sender<Arc<Roster>>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// By provider. One that is missing has not been asked yet.
    lists: BTreeMap<String, List>,
    /// Dropping them ends the refreshing.
    tasks: JoinSet<()>,
    failures: u64,
    /// Why a listed target is not scraped.
    unusable: Option<String>,
    unusable_fault: Fault,
}

#[derive(Default)]
struct List {
    groups: BTreeMap<PathBuf, Vec<Group>>,
    error: Option<String>,
    fault: Fault,
}

impl Discovery {
    pub fn start(spec: Arc<JobSpec>) -> Arc<Discovery> {
        let roster =
            watch::Sender::new(Arc::new(Roster::new(spec.clone(), Vec::new(), false, Instant::now())));
        let discovery = Arc::new(Discovery { roster, state: Mutex::default() });
        discovery.reload(spec);
        discovery
    }

    pub fn reload(self: &Arc<Self>, spec: Arc<JobSpec>) {
        let mut state = lock(&self.state);
        state.lists.retain(|name, _| spec.providers.iter().any(|provider| provider.name == *name));
        state.tasks = JoinSet::new();
        for at in 0..spec.providers.len() {
            state.tasks.spawn(refresh(Arc::downgrade(self), spec.clone(), at));
        }
        self.publish(&mut state, spec, Instant::now() + FIRST_ANSWER);
    }

    pub fn current(&self) -> Arc<Roster> {
        self.roster.borrow().clone()
    }

    /// The roster, after a short wait for providers that have only just started.
    pub async fn settled(&self) -> Arc<Roster> {
        let (mut roster, patience) = (self.roster.subscribe(), self.current().patience);
        let _ = tokio::time::timeout_at(patience, roster.wait_for(|roster| roster.settled)).await;
        self.current()
    }

    /// How many looks have failed, and what is wrong now.
    pub fn failures(&self) -> (u64, Vec<String>) {
        let state = lock(&self.state);
        let errors = state.lists.values().map(|list| &list.error).chain([&state.unusable]);
        (state.failures, errors.flatten().cloned().collect())
    }

    fn record(&self, spec: &Arc<JobSpec>, provider: &str, found: anyhow::Result<Found>) {
        let mut state = lock(&self.state);
        if !Arc::ptr_eq(spec, &self.current().spec) {
            return;
        }
        let first = !state.lists.contains_key(provider);
        let list = state.lists.entry(provider.to_owned()).or_default();
        let before = list.groups.clone();
        let error = list.update(found).map(|error| printable(&format!("{provider}: {error:#}")).to_string());
        match &error {
            Some(error) if list.fault.is_new(error) => {
                warn!(job = spec.name, %error, "discovery failed; its last targets stay");
            }
            None if list.fault.clear() => info!(job = spec.name, provider, "discovery works again"),
            _ => {}
        }
        let changed = first || list.groups != before;
        let failed = error.is_some();
        list.error = error;
        state.failures += u64::from(failed);
        if changed {
            self.publish(&mut state, spec.clone(), self.current().patience);
        }
    }

    fn publish(&self, state: &mut State, spec: Arc<JobSpec>, patience: Instant) {
        let found = state.lists.values().flat_map(|list| list.groups.values().flatten());
        let (targets, mut faults) = target::expand(spec.groups.iter().chain(found), spec.scheme, &spec.path);
        if targets.len() > spec.max_targets {
            faults.insert(0, too_many_targets(targets.len(), spec.max_targets));
        }
        match faults.first() {
            Some(error) if state.unusable_fault.is_new(error) => {
                warn!(job = spec.name, %error, "not all targets can be scraped")
            }
            Some(_) => {}
            None => drop(state.unusable_fault.clear()),
        }
        state.unusable = faults.into_iter().next();
        let settled = state.lists.len() == spec.providers.len();
        if !spec.providers.is_empty() && targets != self.current().targets {
            info!(job = spec.name, targets = targets.len(), "the targets changed");
        }
        self.roster.send_replace(Arc::new(Roster::new(spec, targets, settled, patience)));
    }
}

impl List {
    /// Takes in what can be used, and returns the first error.
    fn update(&mut self, found: anyhow::Result<Found>) -> Option<anyhow::Error> {
        let found = match found {
            Ok(found) => found,
            Err(error) => return Some(error),
        };
        self.groups.retain(|file, _| found.contains_key(file));
        let mut first_error = None;
        for (file, groups) in found {
            match groups {
                Ok(groups) => drop(self.groups.insert(file, groups)),
                Err(error) => first_error = first_error.or(Some(error)),
            }
        }
        first_error
    }
}

async fn refresh(discovery: Weak<Discovery>, spec: Arc<JobSpec>, at: usize) {
    /// A service that was not up yet when we started should not cost a whole interval.
    const RETRY: Duration = Duration::from_secs(5);
    let provider = &spec.providers[at];
    loop {
        let found = provider.look().await;
        let pause = if found.is_ok() { provider.refresh } else { provider.refresh.min(RETRY) };
        match discovery.upgrade() {
            Some(discovery) => discovery.record(&spec, &provider.name, found),
            None => return,
        }
        tokio::time::sleep(pause).await;
    }
}
