//! Runs a job's providers and keeps its target set up to date. A provider that fails keeps its last targets.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use foldhash::HashMap;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout_at};
use tracing::{info, warn};

use super::discovered::{DiscoveredTarget, Update};
use super::provider::Provider;
use super::report::Report;
use super::shared_labels::DifferingLabels;
use super::spec::{Spec, too_many_targets};
use super::target::{Outcome, TargetSettings};
use super::target_set::{self, Entry, TargetSet};
use crate::fault::Fault;
use crate::memory::{MemoryLimit, Share};
use crate::sync::lock;
use crate::text::printable;

/// How long after a start or a reload requests wait for a new provider.
const FIRST_UPDATE: Duration = Duration::from_secs(3);

/// A job's running discovery. Dropping it stops the providers. It needs a tokio runtime.
pub struct Discovery {
    state: Arc<Mutex<State>>,
    targets: watch::Receiver<Arc<TargetSet>>,
}

struct State {
    spec: Arc<Spec>,
    /// By the names that the spec gives them.
    providers: BTreeMap<String, Running>,
    targets: watch::Sender<Arc<TargetSet>>,
    /// Until then, requests wait for providers that have not answered.
    settle_by: Instant,
    failures: u64,
    /// Why a discovered target is not scraped.
    unusable: Option<String>,
    unusable_fault: Fault,
    differing_labels: DifferingLabels,
    memory: Share,
}

struct Running {
    provider: Arc<Provider>,
    /// Dropping it stops the provider.
    _task: JoinSet<()>,
    found: Found,
}

#[derive(Default)]
struct Found {
    groups: BTreeMap<String, Vec<Entry>>,
    has_answered: bool,
    /// The provider has listed its groups, and there was none.
    has_listed_none: bool,
    error: Option<String>,
    fault: Fault,
}

impl Discovery {
    pub fn start(spec: Arc<Spec>, memory: &MemoryLimit) -> Discovery {
        let (sender, targets) = watch::channel(Arc::default());
        let state = State {
            spec: spec.clone(),
            providers: BTreeMap::new(),
            targets: sender,
            settle_by: Instant::now(),
            failures: 0,
            unusable: None,
            unusable_fault: Fault::default(),
            differing_labels: DifferingLabels::default(),
            memory: memory.share(),
        };
        let discovery = Discovery { state: Arc::new(Mutex::new(state)), targets };
        discovery.reload(spec);
        discovery
    }

    /// A provider that keeps its name keeps its targets, which are relabelled at once.
    pub fn reload(&self, spec: Arc<Spec>) {
        let mut state = lock(&self.state);
        let mut earlier = std::mem::take(&mut state.providers);
        for (name, provider) in &spec.providers {
            let mut running = match earlier.remove(name) {
                Some(running) if running.provider.can_keep_running_as(provider) => running,
                Some(running) => self.run(name, provider, running.found),
                None => self.run(name, provider, Found::default()),
            };
            for entry in running.found.groups.values_mut().flatten() {
                entry.outcome = spec.settings.relabel(&entry.discovered);
            }
            state.providers.insert(name.clone(), running);
        }
        state.differing_labels.forget_settled(spec.shared_labels());
        state.spec = spec;
        state.settle_by = Instant::now() + FIRST_UPDATE;
        state.publish();
    }

    fn run(&self, name: &str, provider: &Arc<Provider>, found: Found) -> Running {
        let state = Arc::downgrade(&self.state);
        let name = name.to_owned();
        let sender = provider.clone();
        let on_update = move |update| {
            if let Some(state) = state.upgrade() {
                lock(&state).apply(&name, &sender, update);
            }
        };
        let mut task = JoinSet::new();
        let running = provider.clone();
        task.spawn(async move { running.run(&on_update).await });
        Running { provider: provider.clone(), _task: task, found }
    }

    pub fn current(&self) -> Arc<TargetSet> {
        self.targets.borrow().clone()
    }

    /// Tells of each later change.
    pub fn subscribe(&self) -> watch::Receiver<Arc<TargetSet>> {
        let mut targets = self.targets.clone();
        targets.mark_unchanged();
        targets
    }

    /// The target set, after a short wait for providers that have only just started. It may still lack theirs.
    pub async fn after_short_wait(&self) -> Arc<TargetSet> {
        if !self.current().settled {
            let deadline = lock(&self.state).settle_by;
            let _ = timeout_at(deadline, self.settled()).await;
        }
        self.current()
    }

    /// The target set, once every provider has given its targets or failed.
    pub async fn settled(&self) -> Arc<TargetSet> {
        let _ = self.subscribe().wait_for(|set| set.settled).await;
        self.current()
    }

    /// How often a provider has failed, and what is wrong now.
    pub fn failures(&self) -> (u64, Vec<String>) {
        let state = lock(&self.state);
        let errors = state.providers.values().map(|running| &running.found.error).chain([&state.unusable]);
        (state.failures, errors.flatten().cloned().collect())
    }

    /// What is wrong now, and what may be: a file can also be yet to be written.
    pub fn problems(&self) -> Vec<String> {
        let (_, mut problems) = self.failures();
        for (name, running) in &lock(&self.state).providers {
            if running.found.has_listed_none && matches!(*running.provider, Provider::File(_)) {
                problems.push(printable(&format!("{name}: no file matches")).into_owned());
            }
        }
        problems
    }

    /// Up to `limit` active and `limit` dropped targets, of those with `search` in the value of a label.
    pub fn report(&self, search: &str, limit: usize) -> Report {
        let state = lock(&self.state);
        Report::new(&state.entries(), &state.spec.settings, search, limit)
    }
}

impl State {
    fn entries(&self) -> Vec<&Entry> {
        let found = self.providers.values().flat_map(|running| running.found.groups.values().flatten());
        self.spec.listed.iter().chain(found).collect()
    }

    fn apply(&mut self, name: &str, sender: &Arc<Provider>, mut update: Update) {
        // A provider that a reload has replaced may still get one update in.
        let running = self.providers.get_mut(name).filter(|running| Arc::ptr_eq(&running.provider, sender));
        let Some(Running { found, .. }) = running else { return };
        let job = &self.spec.settings.job;
        found.error = update.error.take().map(|error| printable(&format!("{name}: {error:#}")).into_owned());
        match &found.error {
            Some(error) if found.fault.is_new(error) => {
                warn!(job, %error, "discovery failed; its last targets stay");
            }
            None if found.fault.clear() => info!(job, provider = name, "discovery works again"),
            _ => {}
        }
        self.failures += u64::from(found.error.is_some());
        if found.update(update, &self.spec.settings) {
            self.publish();
        }
    }

    fn publish(&mut self) {
        // Done in the entries, it lasts. Otherwise one pod's change would copy every target again.
        let found = self.providers.values_mut().flat_map(|running| running.found.groups.values_mut());
        for entry in found.flatten() {
            if let Outcome::Kept(kept) = &mut entry.outcome {
                self.differing_labels.unshare(&mut kept.target);
            }
        }
        let entries = self.entries();
        let bytes = entries.iter().map(|entry| entry.bytes()).sum();
        let mut targets: Vec<_> =
            target_set::choose(&entries).into_iter().map(|(_, target)| target).collect();
        let first_unusable = entries.iter().find_map(|entry| match &entry.outcome {
            Outcome::Unusable(reason) => Some(printable(reason).into_owned()),
            Outcome::Kept(_) | Outcome::Dropped(_) => None,
        });
        self.memory.resize(bytes);
        self.differing_labels.compare(self.spec.shared_labels(), &targets);
        targets.iter_mut().for_each(|target| self.differing_labels.unshare(target));

        let job = &self.spec.settings.job;
        let limit = self.spec.max_targets;
        let too_many = (targets.len() > limit).then(|| too_many_targets(targets.len(), limit));
        self.unusable = too_many.or(first_unusable);
        match &self.unusable {
            Some(error) if self.unusable_fault.is_new(error) => {
                warn!(job, %error, "not all targets can be scraped");
            }
            Some(_) => {}
            None => drop(self.unusable_fault.clear()),
        }

        let settled = self.providers.values().all(|running| running.found.has_answered);
        let before = self.targets.borrow().clone();
        let changed = targets != before.targets;
        for label in self.differing_labels.shared_by(&before.targets) {
            warn!(
                job,
                label, "targets now differ in a label, so merged series lose it; shared_labels settles it"
            );
        }
        if changed && !self.providers.is_empty() {
            info!(job, targets = targets.len(), "the targets changed");
        }
        if changed || settled != before.settled {
            self.targets.send_replace(Arc::new(TargetSet::new(targets, settled)));
        }
    }
}

impl Found {
    /// Takes over the groups that differ, and says whether anything has changed.
    fn update(&mut self, update: Update, settings: &TargetSettings) -> bool {
        let mut changed = !std::mem::replace(&mut self.has_answered, true);
        if let Some(existing) = &update.existing {
            self.has_listed_none = existing.is_empty();
            changed |= self.groups.extract_if(.., |name, _| !existing.contains(name)).count() > 0;
        }
        for (name, targets) in update.groups {
            let known = self.groups.get(&name).into_iter().flatten();
            if known.map(|entry| &entry.discovered).eq(&targets) {
                continue;
            }
            changed = true;
            let earlier = self.groups.remove(&name).unwrap_or_default();
            if !targets.is_empty() {
                self.groups.insert(name, relabel_new(targets, earlier, settings));
            }
        }
        changed
    }
}

/// The entries of a group's `targets`. Only those that are not among its `earlier` ones are relabelled.
fn relabel_new(targets: Vec<DiscoveredTarget>, earlier: Vec<Entry>, settings: &TargetSettings) -> Vec<Entry> {
    let mut outcomes: HashMap<_, _> =
        earlier.into_iter().map(|entry| (entry.discovered, entry.outcome)).collect();
    let entry = |discovered| match outcomes.remove(&discovered) {
        Some(outcome) => Entry { discovered, outcome },
        None => Entry::new(discovered, settings),
    };
    targets.into_iter().map(entry).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::address::Scheme;
    use crate::discovery::list::with_labels;

    #[test]
    fn a_change_to_a_group_copies_none_of_its_other_targets() {
        let settings = TargetSettings {
            job: "a".to_owned(),
            scheme: Scheme::Http,
            metrics_path: "/metrics".to_owned(),
            params: BTreeMap::new(),
            relabel_configs: Vec::new(),
            shared_labels: Default::default(),
        };
        let mut found = Found::default();
        let mut targets_after = |addresses: [&str; 2]| {
            let update = Update::whole_list(with_labels(addresses.into_iter(), &BTreeMap::new()));
            assert!(found.update(update, &settings));
            target_set::choose(&Vec::from_iter(found.groups.values().flatten()))
        };
        let before = targets_after(["a:1", "b:1"]);
        let after = targets_after(["c:1", "a:1"]);
        assert!(Arc::ptr_eq(&before[0].1, &after[0].1));
        assert_eq!(after[1].1.instance, "c:1");
    }
}
