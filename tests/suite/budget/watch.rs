//! Gives an engine bodies, and holds what it serves to a budget's promises.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use promprune::engine::{BudgetReport, Checkpoint, Decoder, Engine, Framing, Options};
use promprune::rules::{self, Budget};

use crate::engine::job::{Job, text};
use crate::support::flood::{COUNTERS, GAUGES};

const WINDOW: Duration = Duration::from_hours(3);

/// Each series' text, with its value.
pub type Samples = HashMap<String, f64>;

pub fn samples(body: &str) -> Samples {
    let lines = body.lines().filter(|line| !line.starts_with('#')).map(|line| line.rsplit_once(' ').unwrap());
    lines.map(|(series, value)| (series.to_owned(), value.parse().unwrap())).collect()
}

fn name(series: &str) -> &str {
    series.split('{').next().unwrap()
}

pub fn options(budget: usize) -> Options {
    Options { budget: Some(Budget::Series(budget)), ..Options::default() }
}

/// What a store would make of one side's scrapes.
#[derive(Default)]
struct Store {
    last: Samples,
    increases: BTreeMap<String, f64>,
    /// The most that one counter has grown in a scrape.
    largest_step: f64,
}

impl Store {
    fn add(&mut self, samples: Samples) {
        let before = self.increases.clone();
        for (series, value) in &samples {
            let increase =
                self.last.get(series).map_or(0.0, |last| if value < last { *value } else { value - last });
            *self.increases.entry(name(series).to_owned()).or_default() += increase;
        }
        let steps = COUNTERS.iter().filter_map(|&name| Some(self.increases.get(name)? - before.get(name)?));
        self.largest_step = steps.fold(self.largest_step, f64::max);
        self.last = samples;
    }

    fn sum(&self, metric: &str) -> f64 {
        self.last.iter().filter(|(series, _)| name(series) == metric).map(|(_, value)| value).sum()
    }
}

pub struct Watch {
    pub job: Job,
    pub budget: usize,
    rules: String,
    pub report: BudgetReport,
    /// For input whose folds, or their members, change in one scrape after another.
    pub may_lose_an_increase: bool,
    has_new_folds: bool,
    /// The increase of each counter that has not been served.
    missing: HashMap<&'static str, f64>,
    raw: Store,
    served: Store,
    time: Duration,
    last_served: HashMap<String, Duration>,
}

impl Watch {
    pub fn new(rules: &str, budget: usize) -> Watch {
        Watch {
            job: Job::with(rules, options(budget)),
            budget,
            rules: rules.to_owned(),
            report: BudgetReport::default(),
            may_lose_an_increase: false,
            has_new_folds: false,
            missing: HashMap::new(),
            raw: Store::default(),
            served: Store::default(),
            time: Duration::ZERO,
            last_served: HashMap::new(),
        }
    }

    #[track_caller]
    pub fn scrape(&mut self, body: &str) -> &Samples {
        let (_, snapshot) = self.job.read(body.as_bytes(), Framing::Text).unwrap();
        let former = std::mem::replace(&mut self.report, snapshot.report().budget.clone());
        assert_eq!(self.report.too_small, None);
        let served = samples(&text(&snapshot));
        assert_eq!(served.len() as u64, snapshot.report().series_out);
        assert!(served.len() + self.report.findings.len() <= self.budget, "{} series", served.len());
        assert_eq!(snapshot.report().conflicts, []);

        self.time += self.job.interval;
        self.last_served.extend(served.keys().map(|series| (series.clone(), self.time)));
        self.last_served.retain(|_, time| self.time - *time < WINDOW);
        assert!(self.last_served.len() <= 2 * self.budget, "{} distinct series", self.last_served.len());

        self.raw.add(samples(body));
        self.served.add(served);
        for metric in GAUGES {
            assert_eq!(self.served.sum(metric), self.raw.sum(metric), "{metric}");
        }
        let is_new = former.folds != self.report.folds || former.findings.len() != self.report.findings.len();
        let had_new_folds = std::mem::replace(&mut self.has_new_folds, is_new);
        for metric in COUNTERS {
            let [raw, served] =
                [&self.raw, &self.served].map(|store| store.increases.get(metric).unwrap_or(&0.0));
            let missing = raw - served;
            // A new series of `__other__` shows its first increase one scrape later, unless it is gone by then.
            let most = match self.missing.insert(metric, missing).filter(|_| self.may_lose_an_increase) {
                before if self.has_new_folds => before.unwrap_or(0.0) + self.raw.largest_step,
                Some(before) if had_new_folds => before + self.raw.largest_step,
                before => before.unwrap_or(0.0),
            };
            assert!((0.0..=most).contains(&missing), "{metric}: {served} of {raw}");
        }
        &self.served.last
    }

    /// The labels `metric`, `label` and `within` of each finding.
    pub fn findings(&self) -> Vec<[&str; 3]> {
        self.report
            .findings
            .iter()
            .map(|finding| [&*finding.metric, &*finding.label, &*finding.within])
            .collect()
    }

    /// Through a checkpoint.
    pub fn restart(&mut self) {
        let new =
            || Engine::new(rules::parse("test.yaml", &self.rules).unwrap().into(), options(self.budget));
        let mut stored = Vec::new();
        std::mem::replace(&mut self.job.engine, new())
            .into_checkpoint(self.job.now)
            .write_to(&mut stored)
            .unwrap();
        let checkpoint =
            Checkpoint::read(&mut Decoder::new(&stored[..]), Checkpoint::FORMAT, usize::MAX).unwrap();
        self.job.engine = new().restore(checkpoint, Duration::ZERO, self.job.now).unwrap();
    }

    pub fn set_budget(&mut self, budget: usize) {
        self.budget = budget;
        self.last_served.clear();
        self.job.engine.reload(rules::parse("test.yaml", &self.rules).unwrap().into(), options(budget));
    }
}
