//! An engine with a clock, for tests that give it bodies and compare what it serves.
//!
//! In a body and in what is served, "; " stands for the end of a line.

use std::io::{BufReader, Read};
use std::time::Duration;

use promprune::engine::{
    Counters, Engine, Framing, Limits, Options, ReadError, ReadReport, Round, Snapshot, StagedScrape,
    TargetLabels, Time,
};
use promprune::rules;

/// Merges each name into one series.
pub const SUM_ALL: &str = "rules: [{aggregate: '*', by: [], as: 'all_*'}]";
/// In place of a body: the target's scrape fails.
pub const DOWN: &str = "Service Unavailable";

pub struct Job {
    pub engine: Engine,
    pub now: Time,
    /// The time from one round to the next.
    pub interval: Duration,
    options: Options,
}

impl Job {
    pub fn new(rules: &str) -> Job {
        Job::with(rules, Options::default())
    }

    pub fn with(rules: &str, options: Options) -> Job {
        let engine = Engine::new(rules::parse("test.yaml", rules).unwrap().into(), options.clone());
        Job { engine, now: Time::now(), interval: Duration::from_secs(60), options }
    }

    /// With plain sums, as in `prune`.
    pub fn pruning(rules: &str) -> Job {
        Job::with(rules, Options { counters: Counters::PlainSums, ..Options::default() })
    }

    pub fn limited(rules: &str, limits: Limits) -> Job {
        Job::with(rules, Options { limits, ..Options::default() })
    }

    pub fn reload(&mut self, rules: &str) {
        self.engine.reload(rules::parse("test.yaml", rules).unwrap().into(), self.options.clone());
    }

    pub fn start_round(&mut self) -> Round {
        self.now = self.now + self.interval;
        self.engine.start_round(self.now)
    }

    /// A round of one target, which has no labels.
    pub fn read(&mut self, body: impl Read, framing: Framing) -> Result<(ReadReport, Snapshot), ReadError> {
        let round = self.start_round();
        let read = round.reader("", &TargetLabels::default()).read(BufReader::new(body), framing);
        let (report, staged) = match read {
            Ok(staged) => (Ok(staged.report()), Some(staged)),
            Err(error) => (Err(error), None),
        };
        let snapshot = self.engine.commit(round, staged, self.now);
        Ok((report?, snapshot))
    }

    /// All that is served for exactly this body.
    pub fn text(&mut self, body: &str) -> String {
        text(&self.read(body.as_bytes(), Framing::Text).unwrap().1)
    }

    pub fn scrape(&mut self, body: &str) -> String {
        self.scrape_with(&TargetLabels::default(), body)
    }

    pub fn scrape_with(&mut self, labels: &TargetLabels, body: &str) -> String {
        let round = self.start_round();
        let staged = read(&round, "", labels, body).unwrap();
        samples(&self.engine.commit(round, [staged], self.now))
    }

    /// A round of several targets, with a body for each. Their addresses and `instance` labels are 0, 1 and so on.
    pub fn round(&mut self, bodies: &[impl AsRef<str>]) -> Snapshot {
        let round = self.start_round();
        let staged = (0..).zip(bodies).filter_map(|(target, body)| stage(&round, target, body.as_ref()).ok());
        let staged: Vec<StagedScrape> = staged.collect();
        self.engine.commit(round, staged, self.now)
    }

    pub fn scrape_all(&mut self, bodies: &[impl AsRef<str>]) -> String {
        samples(&self.round(bodies))
    }

    pub fn refusal(&mut self, body: impl Read) -> String {
        self.read(body, Framing::Text).err().expect("the scrape is refused").to_string()
    }
}

pub fn read(
    round: &Round,
    address: &str,
    labels: &TargetLabels,
    body: &str,
) -> Result<StagedScrape, ReadError> {
    round.reader(address, labels).read((body.replace("; ", "\n") + "\n").as_bytes(), Framing::Text)
}

/// Reads the body of one of the targets of [`Job::round`].
pub fn stage(round: &Round, target: usize, body: &str) -> Result<StagedScrape, ReadError> {
    let address = target.to_string();
    read(round, &address, &TargetLabels::instance(&address), body)
}

pub fn text(snapshot: &Snapshot) -> String {
    let mut text = Vec::new();
    snapshot.write_to(&mut text).unwrap();
    String::from_utf8(text).unwrap()
}

pub fn samples(snapshot: &Snapshot) -> String {
    sample_lines(&text(snapshot))
}

pub fn sample_lines(text: &str) -> String {
    text.lines().filter(|line| !line.starts_with('#')).collect::<Vec<_>>().join("; ")
}

/// `count` series of one name, which differ in the label `n`.
pub fn many(name: &str, count: usize, value: u32) -> String {
    (0..count).map(|number| format!("{name}{{n=\"{number}\"}} {value}\n")).collect()
}
