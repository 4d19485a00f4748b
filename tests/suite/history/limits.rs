//! `retention`, `max_size` and `memory_limit`.

use std::time::Duration;

use promprune::history::{
    HistorySettings, Query, QueryError, Reader, TimeRange, Timestamp, give_back_room, remote_read,
};
use promprune::memory::MemoryLimit;
use promprune::simulate::{Cluster, Config};

use crate::support::eventually;
use crate::support::recorded::{MINUTE, Rig, settings, size};

fn rounds_kept(rig: &Rig) -> Vec<i64> {
    rig.select("up", TimeRange::ALL).into_values().flatten().map(|(time, _)| time).collect()
}

#[test]
fn rounds_go_once_their_block_is_past_retention() {
    let mut rig = Rig::new(HistorySettings { retention: MINUTE * 60, ..settings() });
    let now = Timestamp::now();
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
    let start = Timestamp(1_700_000_000_000);
    let mut charged = Vec::new();
    for round in 0..rounds {
        cluster.advance(MINUTE);
        cluster.replace_topics(0.05);
        rig.record(start + MINUTE * round, &[("b", Some(&cluster.body(0)))]);
        assert!(size(&rig.directory()) <= MAX_SIZE, "in round {round}");
        // Compaction has memory of its own, and one that is running would make the figure a matter of chance.
        if round % 15 == 14 {
            rig.wait_for_compaction();
            charged.push(rig.memory.spare_held());
        }
    }
    let (early, late) = charged.split_at(charged.len() / 2);
    assert!(early.len() >= 5 && charged.iter().all(|&bytes| bytes > 100_000), "{charged:?}");
    // The cache holds up to a fifth of dead label sets, and the simulated cluster varies a little.
    assert!(*late.iter().max().unwrap() <= early.iter().max().unwrap() / 4 * 5, "{charged:?}");
    assert_eq!(rig.history.status().rounds_lost, 0);
    // What is left is the newest rounds, with none missing among them. If compaction lags, a block of 4
    // rounds takes a sixth of `max_size`, and the block that is being compacted counts twice.
    let kept = rounds_kept(&rig);
    assert!((12..rounds as usize).contains(&kept.len()), "{} rounds", kept.len());
    assert_eq!(
        kept,
        Vec::from_iter((rounds - kept.len() as u32..rounds).map(|round| (start + MINUTE * round).0))
    );
}

#[test]
fn a_retention_that_will_not_fit_is_reported_long_before_anything_is_deleted() {
    let four_days = HistorySettings { retention: MINUTE * 60 * 96, max_size: 8 << 20, ..settings() };
    let mut rig = Rig::new(four_days);
    let start = Timestamp::now() - MINUTE * 40;
    (0..40).for_each(|round| rig.record(start + MINUTE * round, &[("b", Some(&body(5000)))]));
    eventually("the shortfall is seen", || rig.history.status().shortfall.is_some());
    let status = rig.history.status();
    assert!(status.shortfall.unwrap().to_string().ends_with("history.max_size is 8.0 MiB"));
    assert!((MINUTE * 60..four_days.retention).contains(&status.expected_span()), "{status:?}");
    assert_eq!(rounds_kept(&rig).len(), 40);

    rig.history.reload(HistorySettings { max_size: 1 << 30, ..four_days });
    eventually("it fits", || rig.history.status().expected_span() == four_days.retention);
}

fn body(series: u32) -> String {
    let mut random = fastrand::Rng::with_seed(1);
    (0..series).map(|n| format!("m{{n=\"{n}\"}} {}\n", random.f64())).collect()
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
        let mut reader = Reader::new(rig.directory(), &memory, Timestamp::now());
        let outcome = reader.select(&Query::new(selector, TimeRange::ALL).unwrap());
        outcome.map(|all| (all.len(), memory.spare_held() > 0))
    };
    let refusal = select("m").unwrap_err().to_string();
    assert!(
        refusal.contains("about 40,000 samples") && refusal.contains("one query is 1.5 MiB"),
        "{refusal}"
    );
    assert_eq!(select(r#"m{n=~"1.."}"#).unwrap(), (100, true));
    assert_eq!(memory.spare_held(), 0);

    let mut scrape = memory.share();
    scrape.resize(memory.bytes());
    assert!(matches!(select(r#"m{n=~"1.."}"#), Err(QueryError::NoMemory(_))));
}

#[test]
fn a_list_of_values_that_memory_cannot_hold_is_refused() {
    let memory = MemoryLimit::new(64 << 20);
    let answer = |values| {
        let query = Query::new(&format!("m{{a=~'{}'}}", "b|".repeat(values)), TimeRange::ALL).unwrap();
        let folder = tempfile::tempdir().unwrap();
        let mut reader = Reader::new(folder.path().into(), &memory, Timestamp::now());
        remote_read::answer(&remote_read::encode_request(&query), remote_read::Client::Other, &mut reader)
    };
    answer(50_000).unwrap();
    assert!(matches!(answer(1_000_000), Err(QueryError::NoMemory(_))));
    assert_eq!(memory.spare_held(), 0);
}

#[test]
fn room_is_given_back_from_the_oldest_rounds_until_none_are_left() {
    let mut rig = Rig::new(settings());
    let times = Vec::from_iter((1..=8).map(|hour| Timestamp(1000) + MINUTE * 120 * hour));
    times.iter().for_each(|&time| rig.record(time, &[("b", Some("m 1\n"))]));
    assert!(give_back_room(rig.state_dir.path()));
    assert_eq!(rounds_kept(&rig), Vec::from_iter(times[3..].iter().map(|time| time.0)));
    while give_back_room(rig.state_dir.path()) {}
    assert_eq!((size(&rig.directory()), rig.history.status().bytes), (0, 0));
    rig.record(times[7] + MINUTE, &[("b", Some("m 1\n"))]);
    assert_eq!(rounds_kept(&rig), [(times[7] + MINUTE).0]);
}

#[test]
fn a_block_of_many_names_is_compacted_in_less_memory_than_its_indexes_take() {
    let mut rig = Rig::new(settings());
    let body: String = (0..12_000).map(|n| format!("topic_{n}_bytes {n}\n")).collect();
    (0..8).for_each(|round| rig.record(Timestamp(1000) + MINUTE * round, &[("b", Some(&body))]));
    // The indexes would take 8 times 12,000 times 256 bytes, which is 23 MiB.
    rig.memory = MemoryLimit::new(48 << 20);
    assert!(rig.memory.chargeable() < 20 << 20);
    let rig = rig.restart();
    rig.compact();
    assert_eq!(rig.blocks(), [8]);
    let samples = rig.select("topic_11999_bytes", TimeRange::ALL).into_values().next().unwrap();
    assert_eq!(Vec::from_iter(samples.iter().map(|&(_, bits)| f64::from_bits(bits))), [11_999.0; 8]);
}

#[test]
fn a_response_that_a_client_is_slow_to_take_gives_its_memory_to_scrapes() {
    let memory = MemoryLimit::new(64 << 20);
    let mut pieces =
        Reader::new("nowhere".into(), &memory, Timestamp::now()).send_in_pieces(vec![7; 1 << 20]);
    assert_eq!((pieces.next().unwrap().unwrap()[0], memory.spare_held()), (7, 1 << 20));
    let mut scrape = memory.share();
    scrape.try_resize(memory.chargeable()).unwrap();
    assert_eq!(memory.spare_held(), 0);
    assert!(pieces.next().unwrap().is_err());
}

#[test]
fn a_query_is_not_charged_for_the_label_sets_between_its_own() {
    let mut rig = Rig::new(settings());
    let lines = |n: u32| {
        let rare = if n.is_multiple_of(100) { format!("rare{{n=\"{n:05}\"}} 1\n") } else { String::new() };
        format!("wide{{n=\"{n:05}\",padding=\"{:01000}\"}} 1\n{rare}", 0)
    };
    rig.record(
        Timestamp(1000),
        &[("b", Some(&format!("a 1\n{}rare 1\n", String::from_iter((0..5000).map(lines)))))],
    );
    let mut reader = Reader::new(rig.directory(), &MemoryLimit::new(8 << 20), Timestamp(1000));
    assert_eq!(reader.select(&Query::new("rare", TimeRange::ALL).unwrap()).unwrap().len(), 51);
}
