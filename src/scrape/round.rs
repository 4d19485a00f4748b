//! One round of a view: all of its targets fetched in parallel, then merged into an answer.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use futures_util::stream::{FuturesUnordered, StreamExt};
use tokio::sync::watch;
use tokio::time::Instant;

use super::answer::{Answer, Failure};
use super::body::Patience;
use super::fetch::{Fetched, Fetcher, Identity, Order};
use super::spec::JobSpec;
use super::status::{RoundRecord, TargetStates};
use crate::config::address::shown;
use crate::engine::{
    Engine, Options, OwnFamily, ReadReport, Round, Snapshot, StagedScrape, TargetLabels, Time,
};
use crate::memory::MemoryLimit;
use crate::model::{Labels, MetricType};

pub(super) type Outcome = Result<Arc<Answer>, Failure>;

/// What a view carries from round to round.
pub(super) struct Rounds {
    spec: Arc<JobSpec>,
    memory: MemoryLimit,
    engine: Engine,
    fetchers: Vec<Fetcher>,
}

/// A round whose fetches have ended.
pub(super) struct Gathered {
    started: Instant,
    started_at: SystemTime,
    /// In the order of the fetchers.
    fetched: Vec<Fetched>,
    staged: Option<(Round, Vec<StagedScrape>)>,
}

pub(super) struct Merged {
    pub outcome: Outcome,
    pub record: RoundRecord,
    pub targets_down: usize,
}

impl Rounds {
    pub fn new(spec: Arc<JobSpec>, memory: MemoryLimit) -> Rounds {
        let options = Options { memory: memory.clone(), ..spec.options.clone() };
        Rounds { engine: Engine::new(spec.plan.clone(), options), memory, spec, fetchers: Vec::new() }
    }

    /// Takes on the job's present rules and targets. Targets that stay keep their state.
    pub fn prepare(&mut self, spec: &Arc<JobSpec>, targets: Vec<Identity>, states: &TargetStates) {
        if !Arc::ptr_eq(&self.spec, spec) {
            self.engine
                .reload(spec.plan.clone(), Options { memory: self.memory.clone(), ..spec.options.clone() });
            self.spec = spec.clone();
        }
        if self.fetchers.iter().map(|fetcher| &fetcher.identity).eq(&targets) {
            return;
        }
        let mut known: HashMap<_, _> =
            self.fetchers.drain(..).map(|old| (old.identity.clone(), old)).collect();
        self.fetchers.extend(targets.into_iter().map(|identity| {
            known.remove(&identity).unwrap_or_else(|| {
                let state = states.get(&identity.target.instance, shown(&identity.target.url));
                Fetcher::new(identity, state)
            })
        }));
    }

    /// Fetches every target. `give_up` ends the fetches still running; it is told once one has worked.
    pub async fn gather(
        &mut self,
        deadline: Instant,
        give_up: impl AsyncFnOnce(&watch::Receiver<bool>),
    ) -> Gathered {
        let (started, now) = (Instant::now(), Time::now());
        let (patient, patience) = watch::channel(());
        let (one_read, any_read) = watch::channel(false);
        let round = self.engine.start_round(now);
        let order = Order { spec: self.spec.clone(), deadline, patience: Patience::Until(patience) };
        let mut fetches = FuturesUnordered::new();
        for (at, fetcher) in self.fetchers.iter_mut().enumerate() {
            let order = order.clone();
            let Identity { target, labels, honor_labels } = fetcher.identity.clone();
            let reader = round.reader(
                target.url.as_str(),
                &TargetLabels { labels, honor_labels, ..TargetLabels::default() },
            );
            fetches.push(async move { (at, fetcher.fetch(order, reader).await) });
        }
        let collect = async {
            let mut all = Vec::new();
            while let Some((at, fetched)) = fetches.next().await {
                if fetched.1.is_some() {
                    one_read.send_replace(true);
                }
                all.push((at, fetched));
            }
            all
        };
        let cancel = async {
            give_up(&any_read).await;
            drop(patient);
            std::future::pending().await
        };
        let mut all = tokio::select! {
            all = collect => all,
            never = cancel => never,
        };
        all.sort_by_key(|(at, _)| *at);
        let (fetched, staged): (Vec<_>, Vec<_>) = all.into_iter().map(|(_, fetched)| fetched).unzip();
        Gathered {
            started,
            started_at: now.wall,
            fetched,
            staged: Some((round, staged.into_iter().flatten().collect())),
        }
    }

    /// Applies what was read. This is CPU work, for a blocking thread.
    pub fn merge(&mut self, mut gathered: Gathered) -> Merged {
        let (round, staged) = gathered.staged.take().expect("a round is merged once");
        let snapshot = self.engine.commit(round, staged, Time::now());
        let series_in = gathered.sum(|report| report.series);
        let record =
            RoundRecord { plan: self.spec.plan.clone(), series_in, report: snapshot.report().clone() };
        let targets_down = gathered.fetched.len() - gathered.sum(|_| 1) as usize;
        let outcome = if targets_down == gathered.fetched.len() {
            Err(self.failure(&gathered))
        } else {
            let own = self.own_series(&gathered, &snapshot);
            Ok(Arc::new(Answer::new(snapshot, own, gathered.started)))
        };
        Merged { outcome, record, targets_down }
    }

    fn outcomes<'a>(&'a self, gathered: &'a Gathered) -> impl Iterator<Item = (&'a String, &'a Fetched)> {
        self.fetchers.iter().map(|fetcher| &fetcher.identity.target.instance).zip(&gathered.fetched)
    }

    fn failure(&self, gathered: &Gathered) -> Failure {
        const SHOWN: usize = 20;
        let (mut causes, mut any_timed_out) = (Vec::new(), false);
        for (instance, fetched) in self.outcomes(gathered) {
            if let Fetched::Failed { cause, timed_out } = fetched {
                causes.push(format!("{}: {cause}", crate::text::printable(instance)));
                any_timed_out |= timed_out;
            }
        }
        if causes.len() > SHOWN {
            let more = causes.drain(SHOWN..).count();
            causes.push(format!("and {more} more targets"));
        }
        if causes.is_empty() {
            causes.push(format!("job {} has no targets at present", self.spec.name));
        }
        if any_timed_out { Failure::TimedOut(causes.join("\n")) } else { Failure::Down(causes.join("\n")) }
    }

    fn own_series(&self, gathered: &Gathered, snapshot: &Snapshot) -> Vec<OwnFamily> {
        let up = self.outcomes(gathered).map(|(instance, fetched)| {
            let labels = Labels::from_iter([("instance", instance.clone())]);
            (labels, f64::from(matches!(fetched, Fetched::Read(_))))
        });
        let gauge = |name, help, series| OwnFamily { name, kind: MetricType::Gauge, help, series };
        let count = |name, help, value: u64| gauge(name, help, vec![(Labels::default(), value as f64)]);
        let mut own = vec![
            gauge("promprune_target_up", "1 if the target was read in this scrape, else 0.", up.collect()),
            count(
                "promprune_series_read",
                "Series read in this scrape.",
                gathered.sum(|report| report.series),
            ),
            count("promprune_series_written", "Series that the rules left.", snapshot.report().series_out),
            count(
                "promprune_invalid_lines",
                "Lines of this scrape that could not be read.",
                gathered.sum(|report| report.invalid_lines),
            ),
        ];
        if self.spec.interval.is_some() || !self.spec.reuse_for.is_zero() {
            let millis = gathered.started_at.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis();
            let help = "When the fetch of this data began. Subtract it from time() for the data's age.";
            let series = vec![(Labels::default(), millis as f64 / 1000.0)];
            own.push(gauge("promprune_fetch_timestamp_seconds", help, series));
        }
        own
    }
}

impl Gathered {
    fn sum(&self, of: impl Fn(&ReadReport) -> u64) -> u64 {
        self.fetched
            .iter()
            .map(|fetched| if let Fetched::Read(report) = fetched { of(report) } else { 0 })
            .sum()
    }
}
