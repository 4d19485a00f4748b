//! The engine against the reference model, over random rules, random churn and any chunking.
//!
//! `SEEDS=5000..6000 cargo test --test suite properties` tries other cases.

mod broker;
mod case;
mod dice;
mod findings;
mod rule_maker;

use dice::Dice;

#[test]
fn the_engine_serves_what_the_model_expects() {
    let seeds = std::env::var("SEEDS").unwrap_or_else(|_| "0..500".to_owned());
    let (start, end) = seeds.split_once("..").expect("SEEDS is a range such as 7..8");
    let (mut compared, mut failures) = (0, Vec::new());
    for seed in start.parse().unwrap()..end.parse().unwrap() {
        match case::run(&mut Dice::new(seed, &[])) {
            Ok(series) => compared += series,
            Err(history) => failures.push((history.len(), seed, history)),
        }
    }
    failures.sort();
    for (_, seed, history) in &failures {
        println!("seed {seed}: {}", history.lines().last().unwrap_or_default());
    }
    if let Some((_, seed, history)) = failures.first() {
        panic!("{history}\nThat was seed {seed}, the shortest of {} failures", failures.len());
    }
    println!("{compared} series compared");
    assert!(compared > 0);
}
