//! Runs one test: its scrapes in turn, through one engine. Knows no YAML.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::expectation::{Expectation, Lines};
use crate::config::Location;
use crate::engine::{Counters, Engine, Framing, Options, TargetLabels, Time};
use crate::model::Labels;
use crate::rules::Plan;

/// One test, ready to run.
pub struct Case {
    pub name: String,
    pub(super) job: Option<String>,
    pub(super) plan: Arc<Plan>,
    pub(super) counters: Counters,
    pub(super) start: SystemTime,
    pub(super) rounds: Vec<Round>,
}

pub(super) struct Round {
    pub location: Location,
    pub after: Duration,
    /// By `instance`, which is empty for a lone target.
    pub bodies: BTreeMap<String, String>,
    pub expectation: Expectation,
}

/// The first scrape of a test that did not go as expected.
pub struct Failure {
    pub location: Location,
    /// Counted from 1, in a test with several scrapes.
    pub scrape: Option<usize>,
    /// A diff, or the reason why there is nothing to compare.
    pub lines: Vec<String>,
}

impl Case {
    pub fn run(&self) -> Result<(), Failure> {
        let options = Options { counters: self.counters, fail_on_invalid_line: true, ..Options::default() };
        let mut engine = Engine::new(Arc::clone(&self.plan), options);
        let mut now = Time::starting_at(self.start);
        for (index, round) in self.rounds.iter().enumerate() {
            if index > 0 {
                now = now + round.after;
            }
            let lines = match round.serve(&mut engine, self.job.as_deref(), now) {
                Ok(served) => round.expectation.diff(&served),
                Err(reasons) => reasons,
            };
            if !lines.is_empty() {
                let scrape = (self.rounds.len() > 1).then_some(index + 1);
                return Err(Failure { location: round.location.clone(), scrape, lines });
            }
        }
        Ok(())
    }
}

impl Round {
    fn serve(&self, engine: &mut Engine, job: Option<&str>, now: Time) -> Result<Lines, Vec<String>> {
        let round = engine.start_round(now);
        let implied = Labels::from_iter(job.map(|job| ("job", job.to_owned())));
        let mut scrapes = Vec::new();
        for (instance, body) in &self.bodies {
            let name = if instance.is_empty() { "the input" } else { instance };
            let read = round
                .reader(
                    instance,
                    &TargetLabels { implied: implied.clone(), ..TargetLabels::instance(instance) },
                )
                .read(body.as_bytes(), Framing::Text);
            scrapes.push(read.map_err(|error| vec![format!("cannot read {name}: {error}")])?);
        }
        let snapshot = engine.commit(round, scrapes, now);
        let conflicts = &snapshot.report().conflicts;
        if !conflicts.is_empty() {
            return Err(conflicts.iter().map(ToString::to_string).collect());
        }
        // The text is compared, because the text is what Prometheus gets.
        let mut text = Vec::new();
        snapshot.write_to(&mut text).map_err(|error| vec![error.to_string()])?;
        Lines::parse(&String::from_utf8_lossy(&text))
            .map_err(|bad| vec![format!("line {} of the output: {}", bad.index + 1, bad.why)])
    }
}
