//! A running job: its discovery and its scrape loops. It outlives reloads, and so do its counters.

use std::collections::{BTreeSet, HashMap};
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::ensure;
use tokio::task::block_in_place;
use tracing::debug;
use url::Url;

use super::clients::Client;
use super::context::JobContext;
use super::handle::{LoopHandle, Request, forget_after};
use super::process::Process;
use super::response::{Failure, Outcome};
use super::scope::{Scope, named_target};
use super::scrape_loop::LoopState;
use super::spec::JobSpec;
use super::status::JobStatus;
use crate::config::address::HostPort;
use crate::discovery::{Discovery, Target, too_many_targets};
use crate::engine::{Checkpoint, Time};
use crate::history::{History, RuleLog};
use crate::rules::Fold;
use crate::sync::lock;

type Loops = HashMap<Scope, LoopHandle>;

/// Dropping a job stops all of its work. Its methods are for use inside a multi-threaded tokio runtime.
pub struct Job {
    context: Arc<JobContext>,
    loops: Mutex<Loops>,
}

/// Why a job does not take a proxy request.
pub enum ProxyRefusal {
    OtherHost,
    /// With what the job fetches from that host. It names no parameter's value, which may be a secret.
    OtherPath(String),
}

impl Job {
    pub fn start(spec: Arc<JobSpec>, process: Process) -> Job {
        let job = Job { context: Arc::new(JobContext::start(spec, process)), loops: Mutex::default() };
        job.context.apply_history_settings();
        job.maintain();
        job
    }

    /// Changes nothing if `spec` is the one that is running.
    pub fn reload(&self, spec: Arc<JobSpec>) {
        if !Arc::ptr_eq(&spec, &self.spec()) {
            // In one step, so that no loop sends the old credentials to the new targets.
            self.context.spec.send_modify(|running| {
                self.context.discovery.reload(spec.discovery.clone());
                *running = spec;
            });
            self.context.apply_history_settings();
            self.maintain();
        }
    }

    pub fn spec(&self) -> Arc<JobSpec> {
        self.context.spec()
    }

    pub fn history(&self) -> Option<Arc<History>> {
        self.context.history.load_full()
    }

    /// `None` without a `state_dir`.
    pub fn rule_log(&self) -> Option<Arc<RuleLog>> {
        self.context.rule_log.clone()
    }

    /// All that have been in force since the process started, without their kept values.
    pub fn folds(&self) -> Arc<[Fold]> {
        lock(&self.context.folds).since_start()
    }

    pub fn discovery(&self) -> &Discovery {
        &self.context.discovery
    }

    /// Whether discovery has been asked once. It never depends on a target.
    pub fn is_ready(&self) -> bool {
        self.context.discovery.current().settled
    }

    /// Frees what nobody asks for, and starts the loop that `interval` runs unasked. Call it every second.
    pub fn maintain(&self) {
        let spec = self.spec();
        self.context.fetch_memory.settle(std::time::Instant::now());
        let memory_is_tight = self.context.process.memory.is_tight_for_clients();
        let mut loops = lock(&self.loops);
        loops.retain(|scope, handle| {
            handle.pause_if_unused(scope, &spec);
            let wanted = match scope {
                Scope::Job => spec.has_targets(),
                Scope::Target(_) => !handle.can_be_forgotten(&spec, memory_is_tight),
            };
            if !wanted {
                debug!(job = spec.name, ?scope, "no longer asked for; forgotten");
            }
            wanted
        });
        self.note_named_targets(&loops);
        if spec.has_targets() && !self.context.process.is_standing_by.load(Ordering::SeqCst) {
            loops
                .entry(Scope::Job)
                .or_insert_with(|| self.start_loop(Scope::Job, LoopState::new(&self.context)));
        }
    }

    fn note_named_targets(&self, loops: &Loops) {
        let has_any = loops.keys().any(|scope| *scope != Scope::Job);
        self.context.has_named_targets.store(has_any, Ordering::SeqCst);
    }

    fn start_loop(&self, scope: Scope, state: LoopState) -> LoopHandle {
        LoopHandle::start(&self.context, scope, state, self.context.fetch_memory.charge(LoopHandle::BYTES))
    }

    /// Ends every scrape loop, and returns their checkpoints. Requests that wait for a round fail.
    pub async fn stop_loops(&self) -> Vec<(Scope, Checkpoint)> {
        let loops = std::mem::take(&mut *lock(&self.loops));
        let mut checkpoints = Vec::new();
        for (scope, handle) in loops {
            let Some(engine) = handle.into_engine().await else { continue };
            checkpoints.push((scope, block_in_place(|| engine.into_checkpoint(Time::now()))));
        }
        checkpoints
    }

    pub fn discard_loops(&self) {
        lock(&self.loops).clear();
    }

    /// Puts loops that continue from these checkpoints in place of all others. Returns why any was not used.
    pub async fn replace_loops(&self, checkpoints: Vec<(Scope, Checkpoint)>, age: Duration) -> Vec<String> {
        let mut loops = Loops::new();
        let mut refusals = Vec::new();
        for (scope, checkpoint) in checkpoints {
            // To lose what nobody had asked for long before the stop, as with a pod that has left, is no loss.
            let matters = checkpoint.has_totals() && (scope == Scope::Job || !checkpoint.was_abandoned());
            let name = self.spec().name.clone();
            match (self.restore_loop(&scope, checkpoint, age).await, scope) {
                (Ok(handle), scope) => drop(loops.insert(scope, handle)),
                (Err(_), _) if !matters => {}
                (Err(error), Scope::Job) => refusals.push(format!("job {name}: {error}")),
                (Err(error), Scope::Target(target)) => {
                    refusals.push(format!("job {name}, target {target}: {error}"))
                }
            }
        }
        *lock(&self.loops) = loops;
        refusals
    }

    async fn restore_loop(
        &self,
        scope: &Scope,
        checkpoint: Checkpoint,
        age: Duration,
    ) -> anyhow::Result<LoopHandle> {
        let LoopState { spec, engine } = LoopState::new(&self.context);
        let idle_time = checkpoint.idle_time();
        match scope {
            Scope::Job => ensure!(spec.has_targets(), "it has no targets of its own now"),
            Scope::Target(name) => {
                let discovery = &self.context.discovery;
                let set = discovery.after_short_wait().await;
                let is_unknown = !set.settled || !discovery.failures().1.is_empty();
                ensure!(
                    is_unknown || named_target(name, &spec, &set).is_some(),
                    "the job neither lists nor allows it now"
                );
                ensure!(idle_time < forget_after(&spec), "it had not been asked for since forget_after");
            }
        }
        let engine = block_in_place(|| engine.restore(checkpoint, age, Time::now()))?;
        let mut handle = self.start_loop(scope.clone(), LoopState { spec: spec.clone(), engine });
        handle.pause_if_unused_for(idle_time, scope, &spec);
        Ok(handle)
    }

    /// The job's own target with this `instance` or `host:port`.
    pub async fn listed(&self, name: &str) -> Option<Scope> {
        let set = self.context.discovery.after_short_wait().await;
        set.find(name).map(|target| Scope::Target(target.instance.clone()))
    }

    /// The scope of a host that the job lists or allows.
    pub async fn admit(&self, host: &HostPort) -> Option<Scope> {
        if let Some(listed) = self.listed(&host.to_string()).await {
            return Some(listed);
        }
        let spec = self.spec();
        let allowed =
            spec.allow.names(host) || (spec.may_allow(host) && spec.allow.resolves_inside(host).await);
        allowed.then(|| Scope::Target(host.to_string()))
    }

    /// The scope of the target that the job fetches at this URL's host, path and query.
    pub async fn admit_url(&self, url: &Url) -> Result<Scope, ProxyRefusal> {
        let host = HostPort::of(url);
        let Some(Scope::Target(name)) = self.admit(&host).await else { return Err(ProxyRefusal::OtherHost) };
        let spec = self.spec();
        let set = self.context.discovery.current();
        let first = named_target(&name, &spec, &set).ok_or(ProxyRefusal::OtherHost)?;
        if same_resource(&first.url, url) {
            return Ok(Scope::Target(name));
        }
        // A job may list several paths of one host.
        let fits =
            |target: &&Arc<Target>| HostPort::of(&target.url) == host && same_resource(&target.url, url);
        match set.targets.iter().find(fits) {
            Some(target) => Ok(Scope::Target(target.instance.clone())),
            None => {
                Err(ProxyRefusal::OtherPath(format!("job {} fetches {}", spec.name, resource(&first.url))))
            }
        }
    }

    pub fn count_refusal(&self) {
        lock(&self.context.record).totals.refused += 1;
    }

    /// Joins the round in flight or starts one. `timeout` is how long the client will wait.
    pub async fn scrape(&self, scope: Scope, timeout: Option<Duration>) -> Outcome {
        let spec = self.spec();
        // The round enforces the job's own time-out. The slack keeps a client from ending it just before.
        let longest = spec.timeout + Duration::from_secs(3);
        let (client, outcome) = Client::new(timeout, longest);
        let _in_progress = self.enqueue(&spec, scope, client).inspect_err(|_| self.count_refusal())?;
        outcome.await.unwrap_or_else(|_| Err(Failure::Down(format!("job {} was stopped", spec.name))))
    }

    fn enqueue(&self, spec: &JobSpec, scope: Scope, client: Client) -> Result<Request, Failure> {
        let mut loops = lock(&self.loops);
        if let Some(handle) = loops.get_mut(&scope) {
            return Ok(handle.ask(client));
        }
        let handle = if scope == Scope::Job {
            self.start_loop(Scope::Job, LoopState::new(&self.context))
        } else {
            make_room_for_a_target(&mut loops, spec).map_err(Failure::OverLimit)?;
            let memory = &self.context.fetch_memory;
            let charge = memory.try_charge(LoopHandle::BYTES).map_err(|_| {
                Failure::OverLimit(format!("one more target would take the process over {}", memory.limit()))
            })?;
            self.context.has_named_targets.store(true, Ordering::SeqCst);
            LoopHandle::start(&self.context, scope.clone(), LoopState::new(&self.context), charge)
        };
        Ok(loops.entry(scope).or_insert(handle).ask(client))
    }

    pub fn status(&self) -> JobStatus {
        let context = &self.context;
        let spec = self.spec();
        let set = context.discovery.current();
        let (discovery_failures, _) = context.discovery.failures();
        let problems = context.discovery.problems();
        let loops = lock(&self.loops);
        let is_history_waiting = loops.contains_key(&Scope::Job)
            && lock(&context.unasked_round_due).is_some_and(|due| due <= tokio::time::Instant::now());
        let mut status = JobStatus {
            targets: context
                .targets
                .statuses(set.targets.iter().map(Arc::as_ref).take(spec.discovery.max_targets)),
            problems,
            discovery_failures,
            waiting: loops.values().map(LoopHandle::waiting).sum::<usize>() + usize::from(is_history_waiting),
            fetch_bytes: context.fetch_memory.bytes(),
            response_bytes: context.response_memory.bytes(),
            history: self.history().map(|history| history.status()),
            ..JobStatus::of(&spec)
        };
        let rounds: Vec<_> = loops.values().filter_map(LoopHandle::last_round).collect();
        lock(&context.record).fill(&mut status, &rounds, &spec.plan);
        status
    }
}

/// Checks `limits.targets` and `limits.series` for one more named target.
fn make_room_for_a_target(loops: &mut Loops, spec: &JobSpec) -> Result<(), String> {
    let named = || loops.iter().filter(|(scope, _)| **scope != Scope::Job);
    let limit = spec.options.limits.series;
    if named().map(|(_, handle)| handle.tracked_series()).sum::<u64>() >= limit as u64 {
        return Err(format!("the job already tracks its limit of {limit} series (limits.series)"));
    }
    let count = named().count();
    if count >= spec.discovery.max_targets {
        let paused = named().filter(|(_, handle)| handle.is_paused());
        let oldest = paused.max_by_key(|(_, handle)| handle.unasked_for()).map(|(scope, _)| scope.clone());
        loops.remove(&oldest.ok_or_else(|| too_many_targets(count + 1, spec.discovery.max_targets))?);
    }
    Ok(())
}

/// Neither the order of parameters nor a final slash counts: Pulsar redirects `/metrics` to `/metrics/`.
fn same_resource(one: &Url, other: &Url) -> bool {
    let parameters = |url: &Url| {
        let mut pairs: Vec<_> = url.query_pairs().into_owned().collect();
        pairs.sort();
        pairs
    };
    one.path().trim_end_matches('/') == other.path().trim_end_matches('/')
        && parameters(one) == parameters(other)
}

fn resource(url: &Url) -> String {
    let names = BTreeSet::from_iter(url.query_pairs().map(|(name, _)| name));
    match Vec::from_iter(names).join(", ") {
        none if none.is_empty() => format!("{} with no params", url.path()),
        names => {
            format!("{} with its own values for the params {}", url.path(), crate::text::printable(&names))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Files;
    use crate::scrape::JobConfig;

    /// As after a hand-over, when the job's own loop has not started yet.
    #[tokio::test(flavor = "multi_thread")]
    async fn the_whole_job_does_not_count_against_the_limit_on_targets() {
        let config: JobConfig =
            serde_json::from_str(r#"{"name": "a", "allow": ["127.0.0.1"], "limits": {"targets": 1}}"#)
                .unwrap();
        let spec = JobSpec::new(&config, &mut Files::new("".as_ref()), &[], &Default::default()).unwrap();
        let job = Job::start(Arc::new(spec), Process::default());
        let is_refused = async |scope| matches!(job.scrape(scope, None).await, Err(Failure::OverLimit(_)));
        // Such names are no addresses, so nothing is fetched.
        assert!(!is_refused(Scope::Target("first target".to_owned())).await);
        assert!(is_refused(Scope::Target("second target".to_owned())).await);
        assert!(!is_refused(Scope::Job).await);
    }
}
