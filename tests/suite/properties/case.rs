//! One random history, played to the engine and to the reference model. The fuzzer runs this too.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, BufReader, Read};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use promprune::engine::{Counters, Engine, Framing, Options, TargetLabels, Time};
use promprune::exposition::{Line, parse_line};
use promprune::model::{Labels, MetricType};
use promprune::rules::{self, Plan, Top};

use super::broker::{Broker, FAMILIES};
use super::dice::Dice;
use super::rule_maker;
use crate::reference::{Model, Round, Scrape, Series, canonical};

struct Target {
    broker: Broker,
    labels: TargetLabels,
    instance: Option<String>,
    honor_labels: bool,
}

impl Target {
    fn new(instance: Option<String>, dice: &mut Dice<'_>) -> Target {
        let labels: Labels<'static> = instance.iter().map(|value| ("instance", value.clone())).collect();
        let honor_labels = dice.one_in(4);
        Target {
            broker: Broker::new(dice),
            labels: TargetLabels { labels, honor_labels, ..TargetLabels::default() },
            instance,
            honor_labels,
        }
    }

    fn add_target_labels(&self, mut scrape: Scrape) -> Scrape {
        let Some(instance) = &self.instance else { return scrape };
        for ((_, labels), _) in &mut scrape.samples {
            let own = labels.get("instance").to_owned();
            if own.is_empty() || !self.honor_labels {
                labels.set("exported_instance", own);
                labels.set("instance", instance.clone());
            }
        }
        scrape
    }
}

/// A connection that breaks.
struct Broken;

impl Read for Broken {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        Err(io::ErrorKind::ConnectionReset.into())
    }
}

/// Returns the number of series compared, or the whole history up to the first difference.
pub fn run(dice: &mut Dice<'_>) -> Result<usize, String> {
    let plain_sums = dice.one_in(8);
    let counters = if plain_sums { Counters::PlainSums } else { Counters::Increases };
    let options = Options { counters, stage_dropped: dice.one_in(8), ..Options::default() };
    let metrics = rule_maker::metrics(dice);
    let mut rules: Vec<String> = (0..=dice.below(5)).map(|_| rule_maker::rule(dice)).collect();
    let mut families: Vec<_> = FAMILIES.iter().copied().filter(|_| !dice.one_in(3)).collect();
    let mut targets: Vec<Target> = match dice.below(4) {
        0 | 1 => vec![Target::new(None, dice)],
        count => (0..count).map(|at| Target::new(Some(format!("t{at}")), dice)).collect(),
    };

    if dice.one_in(6) {
        // Enough rules that the engine indexes them.
        rules
            .splice(..0, (0..20).map(|n| format!("- drop: '*{{topic=~\"a-p{n}x?.\",ns=\"n{}\"}}'\n", n % 3)));
    }

    let mut log = format!("{counters:?}\n");
    let mut plan = load(&metrics, &mut rules, &mut log);
    let (mut engine, mut model) = (Engine::new(plan.clone(), options.clone()), Model::new(plain_sums));
    let mut now = Time { wall: SystemTime::UNIX_EPOCH, monotonic: Instant::now() };
    let interval = dice.pick(&[15, 30, 60, 200]);
    let mut compared = 0;
    for round in 1..=if plain_sums { 1 } else { 2 + dice.below(14) } {
        if round > 1 && dice.one_in(8) {
            let at = dice.below(rules.len() + 1);
            match dice.below(3) {
                0 if at < rules.len() => drop(rules.remove(at)),
                1 => rules.insert(at, rule_maker::rule(dice)),
                _ => {}
            }
            plan = load(&metrics, &mut rules, &mut log);
            engine.reload(plan.clone(), options.clone());
        }
        if !families.is_empty() && dice.one_in(12) {
            // An upgrade adds or removes a TYPE line.
            let at = dice.below(families.len());
            families[at].1 = match families[at] {
                ("u_total" | "size", MetricType::Untyped) => {
                    dice.pick(&[MetricType::Gauge, MetricType::Counter])
                }
                ("u_total" | "size" | "c_total", _) => MetricType::Untyped,
                (_, kind) => kind,
            };
        }
        now = now + Duration::from_secs(interval);
        let (started, mut staged) = (engine.start_round(now), Vec::new());
        let mut scrapes = Vec::new();
        for (at, target) in targets.iter_mut().enumerate() {
            let (scrape, text) = target.broker.scrape(&families, dice);
            let chunk = dice.pick(&[1 << 16, 1, 2, 7, 64, 300]);
            let fails = dice.one_in(10);
            log += &format!("== round {round} at {} s, target {at}", round as u64 * interval);
            log += &if fails { " fails\n".to_owned() } else { format!(", chunks of {chunk}\n{text}") };
            let read = |body: &mut dyn Read| {
                started
                    .reader(&at.to_string(), &target.labels)
                    .read(BufReader::with_capacity(chunk, body), Framing::Text)
            };
            if fails && dice.one_in(2) {
                let cut = &text.as_bytes()[..text.len() * dice.below(11) / 10];
                read(&mut cut.chain(Broken)).err().ok_or_else(|| format!("{log}a cut body was accepted"))?;
            } else {
                let whole = read(&mut text.as_bytes()).map_err(|error| format!("{log}{error}"))?;
                if let Some(line) = whole.report().first_invalid {
                    return Err(format!("{log}{line}"));
                }
                staged.extend((!fails).then_some(whole));
            }
            scrapes.push((!fails).then(|| target.add_target_labels(scrape)));
        }

        let snapshot = engine.commit(started, staged, now);
        let mut body = Vec::new();
        snapshot.write_to(&mut body).map_err(|error| error.to_string())?;
        log += &format!("== served\n{}", String::from_utf8_lossy(&body));
        let served = read_back(&body).map_err(|fault| format!("{log}{fault}"))?;

        let named = &|top: &Top| engine.named(top).collect();
        let round = Round { plan: &plan, time: now.wall, scrapes: &scrapes, served: &served, named };
        let Some(mut faults) = model.check(&round) else { break };
        if snapshot.report().series_out != served.len() as u64 {
            faults.push(format!("{} series are reported", snapshot.report().series_out));
        }
        if !faults.is_empty() {
            return Err(format!("{log}== faults\n{}", faults.join("\n")));
        }
        compared += served.len();
    }
    Ok(compared)
}

/// Leaves out rules that evidently write another's series.
fn load(metrics: &str, rules: &mut Vec<String>, log: &mut String) -> Arc<Plan> {
    loop {
        let text = format!("{metrics}rules:\n{}", rules.concat());
        match rules::parse("random.yaml", &text) {
            Ok(mut plan) => {
                *log += &format!("== rules\n{text}");
                // No built-in table is about these names, and the model would search them for every sample.
                plan.merge_policies.retain(|meaning| !meaning.built_in);
                return Arc::new(plan);
            }
            Err(error) if error.message().contains("write the same series") => drop(rules.pop()),
            Err(error) => panic!("{error}"),
        }
    }
}

/// Parses a body, in which no series and no TYPE may stand twice.
fn read_back(body: &[u8]) -> Result<BTreeMap<Series, f64>, String> {
    let (mut served, mut typed) = (BTreeMap::new(), BTreeSet::new());
    for line in body.split(|byte| *byte == b'\n') {
        let is_new = match parse_line(line).map_err(|error| error.to_string())? {
            Line::Sample(sample) => {
                typed.insert(sample.name.to_string());
                let series = canonical((sample.name.to_string(), sample.labels.to_static()));
                served.insert(series, sample.value).is_none()
            }
            Line::Type { name, .. } => typed.insert(name.to_string()),
            _ => true,
        };
        if !is_new {
            return Err(format!("== faults\nrepeated or late: {}", String::from_utf8_lossy(line)));
        }
    }
    Ok(served)
}
