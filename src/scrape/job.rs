//! A running job: its discovery and its views. It outlives reloads, and so do its counters.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::Instant;
use tracing::debug;

use super::answer::{Answer, Failure};
use super::discovery::Discovery;
use super::process::Process;
use super::spec::{JobSpec, too_many_targets};
use super::status::{JobStatus, RuleStatus, TargetStates, TargetStatus, Totals};
use super::view::{Asking, Selection, View, Waiter};
use crate::config::address::{HostPort, shown};
use crate::rules::Rule;
use crate::sync::lock;

/// What a job's views need of it.
pub(super) struct Shared {
    pub process: Process,
    pub discovery: Arc<Discovery>,
    pub targets: TargetStates,
    pub totals: Mutex<Totals>,
}

/// Dropping a job stops all of its work. Its methods are for use inside a tokio runtime.
pub struct Job {
    shared: Arc<Shared>,
    views: Mutex<HashMap<Selection, View>>,
}

impl Job {
    pub fn start(spec: Arc<JobSpec>, process: Process) -> Job {
        let discovery = Discovery::start(spec);
        let shared = Arc::new(Shared {
            process,
            discovery,
            targets: TargetStates::default(),
            totals: Mutex::default(),
        });
        let job = Job { shared, views: Mutex::default() };
        job.tidy();
        job
    }

    pub fn reload(&self, spec: Arc<JobSpec>) {
        self.shared.discovery.reload(spec);
        self.tidy();
    }

    pub fn spec(&self) -> Arc<JobSpec> {
        self.shared.discovery.current().spec.clone()
    }

    /// Whether discovery has been asked once. It never depends on a target.
    pub fn is_ready(&self) -> bool {
        self.shared.discovery.current().settled
    }

    /// Frees the views that nobody asks for, and starts the one that `interval` scrapes unasked.
    pub fn tidy(&self) {
        let spec = self.spec();
        let mut views = lock(&self.views);

        views.retain(|selection, view| {
            let wanted = match selection {
                Selection::All => spec.has_targets(),
                Selection::One(_) => view.unasked_for() < spec.forget_after,
            };
            if !wanted {
                debug!(job = spec.name, ?selection, "no longer asked for; forgotten");
            }
            wanted && view.is_running()
        });
        if spec.has_targets() {
            views.entry(Selection::All).or_insert_with(|| View::start(self.shared.clone(), Selection::All));
        }
    }

    /// The job's own target with this `instance`.
    pub async fn listed(&self, name: &str) -> Option<Selection> {
        let roster = self.shared.discovery.settled().await;
        roster.find(name).map(|target| Selection::One(target.instance.clone()))
    }

    /// The view of a host that the job lists or allows.
    pub async fn admit(&self, host: &HostPort) -> Option<Selection> {
        if let Some(listed) = self.listed(&host.to_string()).await {
            return Some(listed);
        }
        let spec = self.spec();
        let allowed =
            spec.allow.names(host) || (spec.may_allow(host) && spec.allow.resolves_inside(host).await);
        allowed.then(|| Selection::One(host.to_string()))
    }

    pub fn count_refusal(&self) {
        lock(&self.shared.totals).refused += 1;
    }

    /// Joins the round in flight or starts one. `time_left` is how long the client will wait.
    pub async fn scrape(
        &self,
        selection: Selection,
        time_left: Option<Duration>,
    ) -> Result<Arc<Answer>, Failure> {
        let spec = self.spec();
        // The round enforces the job's own time-out. The slack keeps a waiter from ending it just before.
        let longest = spec.timeout + Duration::from_secs(3);
        let deadline = Instant::now() + time_left.map_or(longest, |left| left.min(longest));
        let (reply, outcome) = oneshot::channel();
        let _asking = self
            .enqueue(&spec, selection, Waiter { deadline, reply })
            .inspect_err(|_| self.count_refusal())?;

        outcome.await.unwrap_or_else(|_| Err(Failure::Down(format!("job {} was stopped", spec.name))))
    }

    fn enqueue(&self, spec: &JobSpec, selection: Selection, waiter: Waiter) -> Result<Asking, Failure> {
        let mut views = lock(&self.views);
        if selection != Selection::All && !views.contains_key(&selection) {
            let named = views.len() - usize::from(views.contains_key(&Selection::All));
            if named >= spec.max_targets {
                return Err(Failure::OverLimit(too_many_targets(named + 1, spec.max_targets)));
            }
            let tracked =
                |view: &View| lock(&view.last_round).as_ref().map(|round| round.report.tracked_series);
            let most = spec.options.limits.series;
            if views.values().filter_map(tracked).sum::<u64>() >= most as u64 {
                let cause = format!("the job already tracks its limit of {most} series (limits.series)");
                return Err(Failure::OverLimit(cause));
            }
        }
        let view =
            views.entry(selection).or_insert_with_key(|new| View::start(self.shared.clone(), new.clone()));
        Ok(view.ask(waiter))
    }

    pub fn status(&self) -> JobStatus {
        let roster = self.shared.discovery.current();
        let spec = &roster.spec;
        let unfetched = roster.targets.iter().take(spec.max_targets).map(|target| TargetStatus {
            instance: target.instance.clone(),
            url: shown(&target.url),
            ..TargetStatus::default()
        });
        let targets = unfetched.chain(self.shared.targets.statuses());
        let targets: BTreeMap<_, _> = targets.map(|target| (target.instance.clone(), target)).collect();
        let rule =
            |rule: &Rule| RuleStatus { name: rule.name.clone(), until: rule.until, ..RuleStatus::default() };
        let (discovery_failures, problems) = self.shared.discovery.failures();
        let mut status = JobStatus {
            name: spec.name.clone(),
            has_targets: spec.has_targets(),
            targets: targets.into_values().collect(),
            rules: spec.plan.rules.iter().map(rule).collect(),
            series_limit: spec.options.limits.series as u64,
            problems,
            discovery_failures,
            totals: lock(&self.shared.totals).clone(),
            ..JobStatus::default()
        };

        for view in lock(&self.views).values() {
            status.waiting += view.waiting();
            if let Some(round) = &*lock(&view.last_round) {
                status.add(round, &spec.plan);
            }
        }
        status
    }
}
