//! Two engines that get the same scrapes. One is left in peace, and all that must change no result happens to
//! the other. They must serve the same bytes.

use std::io::{self, BufReader, Read};
use std::sync::Arc;
use std::time::Duration;

use promprune::engine::{
    Checkpoint, Decoder, Engine, Framing, Options, ReadError, Round, Snapshot, StagedScrape, Time,
};
use promprune::exposition::NameEscaping;
use promprune::memory::{MemoryLimit, Share};
use promprune::rules::Plan;

use super::dice::Dice;
use super::served;
use super::target::{Outcome, Response};
use crate::reference::{Coverage, Event};

/// Far more than a case needs, so that only the ballast makes memory tight.
const MEMORY_LIMIT: usize = 1 << 30;

/// A connection that breaks.
struct Broken;

impl Read for Broken {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        Err(io::ErrorKind::ConnectionReset.into())
    }
}

pub struct Engines {
    pub calm: Engine,
    calm_options: Options,
    upset: Engine,
    upset_options: Options,
    ballast: Share,
    plan: Arc<Plan>,
}

impl Engines {
    pub fn new(plan: Arc<Plan>, options: Options, dice: &mut Dice<'_>) -> Engines {
        let memory = MemoryLimit::new(MEMORY_LIMIT);
        let upset_options = Options { memory, stage_dropped: dice.one_in(4), ..options.clone() };
        Engines {
            calm: Engine::new(plan.clone(), options.clone()),
            calm_options: options,
            upset: Engine::new(plan.clone(), upset_options.clone()),
            ballast: upset_options.memory.share(),
            upset_options,
            plan,
        }
    }

    pub fn reload(&mut self, plan: Arc<Plan>) {
        self.calm.reload(plan.clone(), self.calm_options.clone());
        self.upset.reload(plan.clone(), self.upset_options.clone());
        self.plan = plan;
    }

    /// Does something between two rounds, and says what. `last` and `next` are their times, and `stale` has
    /// bodies from before the earlier one.
    pub fn upset(
        &mut self,
        (last, next): (Time, Time),
        stale: &[Response],
        dice: &mut Dice<'_>,
        coverage: &mut Coverage,
    ) -> &'static str {
        match dice.below(5) {
            0 => {
                self.upset.drop_caches(last);
                coverage.count(Event::CachesDropped);
                "caches are dropped"
            }
            1 => {
                let age = Duration::from_secs(1).min(next.monotonic - last.monotonic);
                let new = || Engine::new(self.plan.clone(), self.upset_options.clone());
                let mut stored = Vec::new();
                std::mem::replace(&mut self.upset, new())
                    .into_checkpoint(last)
                    .write_to(&mut stored)
                    .unwrap();
                let checkpoint =
                    Checkpoint::read(&mut Decoder::new(&stored[..]), Checkpoint::FORMAT, MEMORY_LIMIT);
                self.upset = new().restore(checkpoint.unwrap(), age, last + age).unwrap();
                coverage.count(Event::CheckpointRestored);
                "a new engine restores a checkpoint"
            }
            2 => {
                let round = self.upset.start_round(last);
                for response in stale {
                    coverage.count_if(read(&round, response, 64).is_ok(), Event::StagedScrapeDropped);
                }
                "old bodies are read in a round that is never committed"
            }
            3 if self.ballast.size() > 0 => {
                self.ballast.resize(0);
                "memory is free again"
            }
            _ => {
                while !self.upset_options.memory.needs_caches_back() {
                    self.ballast.resize(self.ballast.size() + MEMORY_LIMIT / 64);
                }
                "memory is tight"
            }
        }
    }

    pub fn start_round(&mut self, now: Time) -> Rounds<'_> {
        let rounds = [self.calm.start_round(now), self.upset.start_round(now)];
        Rounds { engines: self, rounds, staged: Default::default(), now }
    }
}

/// One round of both engines. The calm one comes first in each pair.
pub struct Rounds<'a> {
    engines: &'a mut Engines,
    rounds: [Round; 2],
    staged: [Vec<StagedScrape>; 2],
    now: Time,
}

impl Rounds<'_> {
    /// Gives the calm engine's scrape, which is kept for the commit, or its error. The outer error is a difference.
    pub fn read(
        &mut self,
        response: &Response,
        chunk: usize,
        coverage: &mut Coverage,
    ) -> Result<Result<&StagedScrape, ReadError>, String> {
        let (calm, upset) =
            match [read(&self.rounds[0], response, 1 << 16), read(&self.rounds[1], response, chunk)] {
                [Ok(calm), Ok(upset)] => (calm, upset),
                [Err(error), Err(_)] => return Ok(Err(error)),
                [Err(error), _] | [_, Err(error)] => {
                    return Err(format!("upset: only one engine says: {error}"));
                }
            };
        coverage.count_if(series_in(&upset) > series_in(&calm), Event::DroppedSeriesStaged);
        let is_tight = self.engines.ballast.size() > 0 && series_in(&calm) < response.scrape.samples.len();
        coverage.count_if(
            is_tight && upset.label_set_count() < calm.label_set_count(),
            Event::DroppedSeriesNotCached,
        );
        self.staged[1].push(upset);
        self.staged[0].push(calm);
        Ok(Ok(&self.staged[0][self.staged[0].len() - 1]))
    }

    /// Drops the scrape that was read last.
    pub fn discard(&mut self) {
        self.staged.iter_mut().for_each(|staged| drop(staged.pop()));
    }

    pub fn staged(&self) -> &[StagedScrape] {
        &self.staged[0]
    }

    pub fn commit(self) -> Result<Snapshot, String> {
        let Rounds { engines, rounds: [calm, upset], staged: [calm_staged, upset_staged], now } = self;
        same(engines.calm.commit(calm, calm_staged, now), &engines.upset.commit(upset, upset_staged, now))
    }
}

fn read(
    round: &Round,
    Response { scrape, body, outcome, .. }: &Response,
    chunk: usize,
) -> Result<StagedScrape, ReadError> {
    let body: Box<dyn Read> = match *outcome {
        Outcome::CutAt(length) => Box::new(body.as_bytes()[..length].chain(Broken)),
        _ => Box::new(body.as_bytes()),
    };
    round
        .reader(&scrape.target.to_string(), &scrape.labels)
        .read(BufReader::with_capacity(chunk, body), Framing::Text)
}

pub fn series_in(scrape: &StagedScrape) -> usize {
    scrape.metrics().map(|metric| metric.samples().len()).sum()
}

fn same(calm: Snapshot, upset: &Snapshot) -> Result<Snapshot, String> {
    let [calm_text, upset_text] =
        [&calm, upset].map(|snapshot| served::text(snapshot, NameEscaping::AllowUtf8));
    if calm_text != upset_text {
        return Err(format!(
            "== served in peace\n{calm_text}== served when upset\n{upset_text}upset: the bodies differ"
        ));
    }
    if calm.report() != upset.report() {
        return Err(format!("{:?}\n{:?}\nupset: the reports differ", calm.report(), upset.report()));
    }
    Ok(calm)
}
