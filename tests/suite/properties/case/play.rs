//! Plays a case round by round, and keeps a transcript.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use promprune::engine::{Counters, Engine, Limits, Options, ReadError, Snapshot, StagedScrape, Time};
use promprune::exposition::NameEscaping;
use promprune::rules::{Plan, Top};

use super::dice::Dice;
use super::engines::{Engines, Rounds, series_in};
use super::hazards::{Hazard, Hazards};
use super::rule_maker::RuleFile;
use super::target::{FLOOD, Outcome, Response, Target};
use super::{broker, schedule, served};
use crate::reference::{Commit, Coverage, Event, Model, Moment, Scrape, Targets};

/// An error is the transcript of the case up to its first fault, which the last line names.
pub fn play(dice: &mut Dice<'_>, coverage: &mut Coverage) -> Result<(), String> {
    let hazards = Hazards::new(dice);
    let counters = if dice.one_in(10) { Counters::PlainSums } else { Counters::Increases };
    let mut rules = RuleFile::new(&hazards, dice);
    let targets = Target::all(&broker::families(&hazards, dice), &hazards, dice);
    let mut limits = Limits::default();
    if hazards.has(Hazard::Limits) {
        (limits.series, limits.line_bytes) = (targets.iter().map(Target::max_series).sum(), 300);
    }
    let (plan, text) = rules.load();
    let mut case = Case {
        transcript: format!("{hazards:?}, {counters:?}, {limits:?}\n== rules\n{text}"),
        plan: Arc::new(plan),
        model: Model::new(counters),
        label_sets: BTreeMap::new(),
        hazards,
        rules,
        targets,
        limits,
        coverage,
    };
    case.play(counters, dice).map_err(|fault| case.transcript + &fault)
}

struct Case<'a> {
    hazards: Hazards,
    rules: RuleFile,
    plan: Arc<Plan>,
    targets: Vec<Target>,
    limits: Limits,
    model: Model,
    /// How many label sets each target's cache had after its last read.
    label_sets: BTreeMap<usize, usize>,
    coverage: &'a mut Coverage,
    transcript: String,
}

impl Case<'_> {
    fn play(&mut self, counters: Counters, dice: &mut Dice<'_>) -> Result<(), String> {
        let options = Options { counters, limits: self.limits.clone(), ..Options::default() };
        let mut engines = Engines::new(self.plan.clone(), options, dice);
        let mut rounds = schedule::rounds(&self.hazards, dice);
        if counters == Counters::PlainSums {
            rounds.truncate(1);
        }
        let start = Instant::now();
        let first = rounds[0];
        let time = |moment: Moment| Time { wall: moment.time, monotonic: start + moment.since(first) };
        let mut last = first;
        let mut stale = Vec::new();
        let mut responses = Vec::new();
        for now in rounds {
            if now != first && dice.one_in(8) {
                self.rules.change(&self.hazards, dice);
                let (plan, text) = self.rules.load();
                self.plan = Arc::new(plan);
                self.transcript += &format!("== rules\n{text}");
                self.coverage.count(Event::RulesReloaded);
                engines.reload(self.plan.clone());
            }
            if self.hazards.strikes(Hazard::Upsets, 2, dice) {
                self.transcript +=
                    &format!("== {}\n", engines.upset((time(last), time(now)), &stale, dice, self.coverage));
            }
            let new = self
                .targets
                .iter_mut()
                .filter_map(|target| target.respond(&self.limits, &self.hazards, dice));
            stale = std::mem::replace(&mut responses, new.collect());
            self.coverage.count_if(responses.len() < self.targets.len(), Event::TargetLeftDiscovery);
            self.transcript += &format!("== round {}, {:?} after the first\n", now.round, now.since(first));
            self.play_round(&mut engines, &responses, (now, time(now)), dice)?;
            last = now;
        }
        Ok(())
    }

    fn play_round(
        &mut self,
        engines: &mut Engines,
        responses: &[Response],
        (now, time): (Moment, Time),
        dice: &mut Dice<'_>,
    ) -> Result<(), String> {
        let mut round = engines.start_round(time);
        let mut scrapes = Vec::new();
        let mut order: Vec<&Response> = responses.iter().collect();
        order.rotate_left(dice.below(responses.len().max(1)));
        for response in order {
            if self.read(&mut round, response, dice)? {
                scrapes.push(response.scrape.clone());
            }
        }
        self.coverage.count_if(is_merged_name_by_name(round.staged()), Event::MergedNameByName);
        let snapshot = round.commit()?;
        let targets = if scrapes.len() == responses.len() { Targets::AllUp } else { Targets::SomeDown };
        self.check(&snapshot, &engines.calm, &scrapes, targets, now)
    }

    /// Whether the response is staged for the commit.
    fn read(&mut self, round: &mut Rounds, response: &Response, dice: &mut Dice<'_>) -> Result<bool, String> {
        let (Response { scrape, body, outcome, .. }, chunk) =
            (response, dice.pick(&[1 << 16, 1 << 16, 1, 7, 64, 300]));
        self.transcript +=
            &format!("== target {}, {outcome:?}, chunks of {chunk}, {:?}\n", scrape.target, scrape.labels);
        self.transcript.extend(body.split_inclusive('\n').filter(|line| !line.contains(FLOOD)));
        let event = match (round.read(response, chunk, self.coverage)?, outcome) {
            (Err(ReadError::Io(_)), Outcome::CutAt(_)) => Event::BodyCut,
            (Err(ReadError::LineLimit { .. }), Outcome::LongLine) => Event::RefusedForLineSize,
            (Err(error), Outcome::Flood) if error.to_string().contains("limits.series") => {
                Event::RefusedForSeries
            }
            (Err(error), _) => return Err(format!("refused: {error}")),
            (Ok(_), Outcome::CutAt(_) | Outcome::LongLine) => return Err("the body was accepted".to_owned()),
            (Ok(_), Outcome::Late) => {
                round.discard();
                Event::StagedScrapeDropped
            }
            (Ok(staged), Outcome::Whole | Outcome::Flood) => {
                if let Some(line) = staged.report().first_invalid {
                    return Err(line.to_string());
                }
                // What is dropped is not staged, and nothing else may be past the limit.
                if staged.metrics().any(|metric| metric.samples().len() > self.limits.series) {
                    return Err("the flood was accepted".to_owned());
                }
                let before = self.label_sets.insert(scrape.target, staged.label_set_count());
                self.coverage.count_if(before > Some(staged.label_set_count()), Event::CacheCompacted);
                let looks_ahead = response.is_shuffled && before.is_some() && series_in(staged) > 100;
                self.coverage.count_if(looks_ahead, Event::ShuffledBodyRead);
                return Ok(true);
            }
        };
        self.coverage.count(event);
        Ok(false)
    }

    fn check(
        &mut self,
        snapshot: &Snapshot,
        engine: &Engine,
        scrapes: &[Scrape],
        targets: Targets,
        now: Moment,
    ) -> Result<(), String> {
        let text = served::text(snapshot, NameEscaping::AllowUtf8);
        self.transcript += &format!("== served\n{text}");
        let served = &served::parse(&text)?;
        let plan = &*self.plan;
        let report = Some(snapshot.report());
        let named = &|top: &Top| engine.named(top).collect();
        let faults =
            self.model.check(&Commit { plan, now, scrapes, targets, served, report, named }, self.coverage);
        if !faults.is_empty() {
            return Err(format!("== faults\n{}", faults.join("\n")));
        }
        if self.hazards.has(Hazard::Utf8Names) {
            served::check_escaped(snapshot, served, self.coverage)?;
        }
        Ok(())
    }
}

fn is_merged_name_by_name(scrapes: &[StagedScrape]) -> bool {
    let names: usize = scrapes.iter().map(|scrape| scrape.metrics().count()).sum();
    scrapes.len() > 1 && names > 2 && scrapes.iter().map(series_in).sum::<usize>() >= 16 * names
}
