//! `retention`, `max_size` and `memory_limit`.

use std::time::Duration;

use promprune::history::{HistorySettings, Query, QueryError, Reader, TimeRange, Timestamp};
use promprune::memory::MemoryLimit;
use promprune::simulate::{Cluster, Config};

use super::rig::{MINUTE, Rig, settings, size};
use crate::support::eventually;

fn rounds_kept(rig: &Rig) -> Vec<i64> {
    rig.select("up", TimeRange::ALL).into_values().flatten().map(|(time, _)| time).collect()
}

#[test]
fn rounds_go_once_their_block_is_past_retention() {
    let (mut rig, now) =
        (Rig::new(HistorySettings { retention: MINUTE * 60, ..settings() }), Timestamp::now());
    (0..120).rev().step_by(5).for_each(|ago| rig.record(now - MINUTE * ago, &[("b", Some("m 1\n"))]));
    let oldest = |rig: &Rig| now.since(Timestamp(rounds_kept(rig)[0]));
    eventually("old blocks are deleted", || oldest(&rig) <= MINUTE * 75);
    assert!(oldest(&rig) >= MINUTE * 55);

    rig.history.reload(HistorySettings { retention: Duration::from_secs(1), ..settings() });
    eventually("a block that is still open is deleted too", || size(&rig.directory()) == 0);
    rig.history.reload(settings());
    // The deletion may still be going by the short retention, so this round must be too new for that too.
    let later = now + MINUTE * 10;
    rig.record(later, &[("b", Some("m 1\n"))]);
    assert_eq!(rounds_kept(&rig), [later.0]);
}

/// `HISTORY_SOAK_ROUNDS` makes it longer.
#[test]
fn with_topics_replaced_at_every_round_memory_stays_flat_and_the_disk_under_max_size() {
    const MAX_SIZE: u64 = 1 << 20;
    let rounds: u32 = std::env::var("HISTORY_SOAK_ROUNDS").map_or(150, |rounds| rounds.parse().unwrap());
    let mut rig = Rig::new(HistorySettings { max_size: MAX_SIZE, ..settings() });
    let mut cluster = Cluster::new(Config { topics: 80, ..Config::default() });
    let (start, mut charged) = (Timestamp(1_700_000_000_000), Vec::new());
    for round in 0..rounds {
        cluster.advance(MINUTE);
        cluster.replace_topics(0.05);
        rig.record(start + MINUTE * round, &[("b", Some(&cluster.body(0)))]);
        assert!(size(&rig.directory()) <= MAX_SIZE, "in round {round}");
        if !rig.history.is_compacting() {
            charged.push(rig.memory.charged());
        }
        if round % 50 == 0 {
            rig.wait_for_compaction();
        }
    }
    let (early, late) = charged.split_at(charged.len() / 2);
    assert!(late.iter().max() <= early.iter().max(), "{charged:?}");
    assert_eq!(rig.history.status().rounds_lost, 0);
    // What is left is the newest rounds, with none missing among them. If compaction lags, a block of 4
    // rounds takes a sixth of `max_size`, and the block that is being compacted counts twice.
    let kept = rounds_kept(&rig);
    assert!((12..rounds as usize).contains(&kept.len()), "{} rounds", kept.len());
    assert_eq!(kept, Vec::from_iter((rounds - kept.len() as u32..rounds).map(|it| (start + MINUTE * it).0)));
}

fn body(series: u32) -> String {
    (0..series).map(|n| format!("m{{n=\"{n}\"}} {}\n", fastrand::f64())).collect()
}

#[test]
fn a_round_that_cannot_fit_max_size_is_reported_and_deletes_nothing() {
    let mut rig = Rig::new(HistorySettings { max_size: 64 << 10, ..settings() });
    rig.record(Timestamp(1000), &[("b", Some(&body(10)))]);
    rig.record(Timestamp(2000), &[("b", Some(&body(10_000)))]);
    assert!(rig.history.status().recording_error.unwrap().ends_with("more than history.max_size (64.0 KiB)"));
    rig.record(Timestamp(3000), &[("b", Some(&body(10)))]);
    assert_eq!((rounds_kept(&rig), rig.history.status().recording_error), (vec![1000, 3000], None));
}

#[test]
fn a_query_that_is_too_large_is_refused_with_its_size_and_the_limit() {
    let mut rig = Rig::new(settings());
    (0..20).for_each(|round| rig.record(Timestamp(1000) + MINUTE * round, &[("b", Some(&body(2000)))]));
    let memory = MemoryLimit::new(6 << 20);
    let select = |selector| {
        let mut reader = Reader::new(rig.directory(), &memory);
        let outcome = reader.select(&Query::new(selector, TimeRange::ALL).unwrap());
        outcome.map(|all| (all.len(), memory.charged() > 0))
    };
    let refusal = select("m").unwrap_err().to_string();
    assert!(
        refusal.contains("about 40,000 samples") && refusal.contains("one query is 1.5 MiB"),
        "{refusal}"
    );
    assert_eq!(select(r#"m{n=~"1.."}"#).unwrap(), (100, true));
    assert_eq!(memory.charged(), 0);

    let mut scrape = memory.share();
    scrape.resize(memory.bytes());
    assert!(matches!(select(r#"m{n=~"1.."}"#), Err(QueryError::NoMemory(_))));
}
