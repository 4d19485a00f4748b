//! The engine against the reference model, over random rules, random churn and any chunking.
//!
//! `SEEDS=5000..6000 cargo test --test suite properties -- --nocapture` tries other cases. A failure prints the
//! whole of its case, and `SEEDS=7..8` plays one again.

mod case;

use self::case::Dice;
use crate::reference::{Coverage, Event};
use crate::support::seeds;

const SEEDS: u64 = 400;

#[test]
fn the_engine_serves_what_the_model_expects() {
    let seeds = seeds(0..SEEDS);
    let mut coverage = Coverage::default();
    let mut failures = Vec::new();
    for seed in seeds.clone() {
        if let Err(transcript) = case::play(&mut Dice::new(seed, &[]), &mut coverage) {
            println!("seed {seed}: {}", transcript.lines().last().unwrap_or_default());
            failures.push((seed, transcript));
        }
    }
    println!("{coverage:#?}");
    if let Some((seed, transcript)) = failures.iter().min_by_key(|(_, transcript)| transcript.len()) {
        panic!("{transcript}\nThat was seed {seed}, the shortest of {} failures", failures.len());
    }
    // A few seeds alone cannot reach everything.
    if seeds.end - seeds.start >= SEEDS {
        assert_eq!(coverage.missing(), [], "no case got that far");
        assert!(coverage.of(Event::SeriesNotJudged) * 500 < coverage.of(Event::SeriesCompared));
    }
}
