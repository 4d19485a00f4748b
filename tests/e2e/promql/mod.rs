//! Generated queries get the same answers, errors and annotations from our evaluator as from a real Prometheus.
//!
//! `SEEDS=0..20000 tests/e2e/run promql -- --nocapture` tries more of them, and `SEEDS=7..8` plays one again.

mod compare;
mod data;
mod exceptions;
mod grammar;
pub mod server;

use std::collections::BTreeMap;

use promprune::promql::{MemorySource, Options};

use self::compare::Case;
use self::server::Server;
use crate::support::promql::{Series, Times, add_series, evaluate, tiny_slices};
use crate::support::seeds;

const SEEDS: u64 = 600;
const SEEDS_PER_DATA_SET: u64 = 2000;

fn load(series: &[Series]) -> (MemorySource, Server) {
    let mut source = MemorySource::default();
    series.iter().for_each(|series| add_series(&mut source, series));
    (source, Server::holding(series))
}

#[test]
fn generated_queries_agree_with_prometheus() {
    let seeds: Vec<u64> = seeds(0..SEEDS).collect();
    let mut outcomes: BTreeMap<&str, usize> = BTreeMap::new();
    let mut exceptions = BTreeMap::new();
    let mut failures = Vec::new();
    for seeds in seeds.chunk_by(|left, right| left / SEEDS_PER_DATA_SET == right / SEEDS_PER_DATA_SET) {
        let (source, server) = load(&data::generate(seeds[0] / SEEDS_PER_DATA_SET));
        for &seed in seeds {
            let (query, times) = grammar::generate(seed);
            let options = if seed % 3 == 0 { tiny_slices() } else { Options::default() };
            let ours = evaluate(&query, times, &source, &options);
            let theirs = server.evaluate(&query, times);
            let outcome = match &theirs {
                Ok(answer) if answer.series.is_empty() => "empty",
                Ok(_) => "with samples",
                Err(_) => "refused",
            };
            *outcomes.entry(outcome).or_default() += 1;
            match (Case { query: &query, times, source: &source, server: &server }).compare(&ours, &theirs) {
                Ok(needed) => needed.into_iter().for_each(|kind| *exceptions.entry(kind).or_insert(0) += 1),
                Err(difference) => {
                    failures.push(format!("{query}\n    seed {seed}, {times:?}: {difference}"))
                }
            }
        }
    }
    println!("outcomes: {outcomes:?}\nexceptions: {exceptions:?}");
    failures.sort_by_key(|failure| failure.find('\n'));
    assert!(failures.is_empty(), "{} differ:\n{}", failures.len(), failures.join("\n"));
    // A few seeds alone say nothing of the whole.
    if seeds.len() as u64 >= SEEDS {
        assert!(outcomes["with samples"] * 3 > seeds.len() * 2 && outcomes["refused"] * 20 > seeds.len());
        exceptions.retain(|kind, _| !kind.is_about_annotations());
        assert!(exceptions.values().sum::<usize>() * 50 < seeds.len());
    }
}

#[test]
fn a_different_answer_is_noticed() {
    let (source, server) = load(&data::generate(0));
    let times = Times::Instant(data::START + 10 * data::MINUTE);
    for (ours, theirs) in [
        ("temperature * 1.000000001", "temperature * 1"),
        ("temperature + 0", "temperature"),
        ("temperature{job='db'}", "temperature"),
        ("temperature", "temperature{job='db'}"),
        ("topk(2, temperature)", "bottomk(2, temperature)"),
        ("sort(temperature)", "sort_desc(temperature)"),
        ("vector(1)", "1"),
        ("quantile(2, level)", "quantile(3, level)"),
        ("level + on () level", "level"),
        ("level + on () level", "abs({job='db'})"),
    ] {
        let case = Case { query: ours, times, source: &source, server: &server };
        let outcome = evaluate(ours, times, &source, &Options::default());
        assert_eq!(case.compare(&outcome, &server.evaluate(ours, times)), Ok(Vec::new()), "{ours}");
        assert!(case.compare(&outcome, &server.evaluate(theirs, times)).is_err(), "{ours} is not {theirs}");
    }
}
