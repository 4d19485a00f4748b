//! An answer is the raw answer, or it says that it is not: across the start of history, the day of adoption, a change
//! of rules and a hole.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::world::{NOW, Story, World};
use crate::support::promql::Times;

fn pick<'a>(dice: &mut Rng, options: &[&'a str]) -> &'a str {
    options[dice.usize(..options.len())]
}

fn vector(dice: &mut Rng) -> String {
    let name = pick(dice, &["q_size", "q_backlog", "q_lag", "q_threads", "node_load", "up"]);
    let matchers = pick(
        dice,
        &["", "", "", "{topic='plain0'}", "{topic=~'orders-.*'}", "{job='a'}", "{site='east', cluster!='d'}"],
    );
    let offset = pick(dice, &["", "", "", " offset 7m", " offset -2m"]);
    let inner = match pick(dice, &["", "", "max_over_time", "sum_over_time", "delta"]) {
        "" => format!("{name}{matchers}{offset}"),
        function => format!("{function}({name}{matchers}[{}]{offset})", pick(dice, &["3m", "10m"])),
    };
    match pick(dice, &["", "sum", "sum", "sum by (cluster)", "sum by (topic)", "max", "count by (job)"]) {
        "" => inner,
        aggregation => format!("{aggregation} ({inner})"),
    }
}

fn query(dice: &mut Rng) -> String {
    match dice.u8(..6) {
        0 => format!("{} / on () group_left sum({})", vector(dice), vector(dice)),
        1 => format!("max_over_time(({})[6m:1m])", vector(dice)),
        _ => vector(dice),
    }
}

#[test]
fn each_answer_is_the_raw_one_or_has_a_warning() {
    let seeds = std::env::var("QUERY_SEEDS").map_or(5, |count| count.parse().unwrap());
    let mut counts = BTreeMap::<String, usize>::new();
    for seed in 0..seeds {
        let mut dice = Rng::with_seed(seed);
        let adoption = dice.i64(0..70);
        let hole = dice.i64(75..100);
        let story = Story {
            history_starts: dice.i64(20..70),
            adoption,
            rules_change: dice.i64(adoption..110),
            hole: hole..hole + dice.i64(1..12),
            ..Story::default()
        };
        let world = World::new(&story);
        for _ in 0..150 {
            let query = query(&mut dice);
            let first = dice.i64(0..NOW - 2);
            let start = world.time(first) + dice.i64(0..2) * dice.i64(0..60_000);
            let end = start.max(world.time(dice.i64(first..NOW - 2).min(first + dice.i64(0..120))));
            let times = if dice.u8(..4) == 0 {
                Times::Instant(start)
            } else {
                Times::Range { start, end, step: dice.i64(20..200) * 1000 }
            };
            let response = world.ask(&query, times);
            let kind = match response.status {
                503 if matches!(times, Times::Instant(_)) => "refused",
                200 if response.warnings().is_empty() => {
                    let outcome = world.compare(&response.series(), &query, times);
                    assert_eq!(
                        outcome,
                        Ok(()),
                        "{query} from {} at minute {first}, {times:?}, {story:?}",
                        response.source
                    );
                    &response.source
                }
                200 => "warned",
                _ => panic!("{query}, {story:?}: {response:?}"),
            };
            *counts.entry(kind.to_owned()).or_default() += 1;
        }
    }
    println!("{counts:?}");
    assert_eq!(
        Vec::from_iter(counts.keys()),
        ["history", "history+stored", "refused", "rewritten", "stored", "warned"]
    );
    assert!(counts["warned"] + counts["refused"] < counts.values().sum::<usize>() / 2, "{counts:?}");
}
