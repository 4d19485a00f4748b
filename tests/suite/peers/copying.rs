//! Without a bucket, each replica keeps a whole copy.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use promprune::history::{
    HistorySettings, MAX_PEER_RESPONSE_BYTES, Recorder, RuleFiles, RuleLog, Stream, TimeRange, Timestamp,
};

use super::rig::{Replica, at, damage, minutes, recorded_alone};
use crate::support::recorded::{Rig, settings};
use crate::support::{DEADLINE, eventually};

#[test]
fn three_replicas_that_each_recorded_a_part_answer_as_one_that_recorded_all() {
    let mut replicas = [(); 3].map(|()| Replica::new());
    replicas[0].record((0..20).chain([30, 32]));
    replicas[1].record((15..30).chain([31]));
    replicas[1].rig.compact();
    let wires = replicas.each_ref().map(Replica::wire);
    for (own, replica) in replicas.iter().enumerate() {
        replica.follow(&[&wires[(own + 1) % 3], &wires[(own + 2) % 3]]);
    }
    replicas.iter().for_each(Replica::wait_for_the_past);
    // No time passes between a round and the query for it.
    for minute in 33..=40 {
        replicas[minute as usize % 3].record([minute]);
        let (newest, _) = replicas[(minute as usize + 1) % 3].query(minutes(minute, minute)).unwrap();
        assert_eq!(newest.len(), 2, "{newest:?}");
    }
    let expected = recorded_alone(40);
    for replica in &replicas {
        assert_eq!(replica.whole(40), expected);
    }
}

#[test]
fn rounds_that_are_here_are_not_fetched_and_their_block_is_not_asked_about_again() {
    let [mut own, mut other] = [(); 2].map(|()| Replica::new());
    own.record(0..16);
    other.record(0..16);
    let wire = other.wire();
    own.record(16..26);
    own.follow(&[&wire]);
    own.whole(25);
    assert_eq!(wire.reads(), 0, "the name shows that the rounds are the same");

    wire.is_cut.store(true, SeqCst);
    other.record([17, 19, 21]);
    other.rig.compact();
    wire.is_cut.store(false, SeqCst);
    eventually("its header is read", || wire.reads() > 0);
    let before = own.blocks();
    for _ in 0..3 {
        own.whole(25);
    }
    assert_eq!(wire.reads(), 1);
    assert_eq!((own.blocks(), own.rig.blocks().len()), (before, 11));
}

#[test]
fn a_block_with_the_same_ends_and_as_many_rounds_is_fetched_if_one_differs() {
    let [mut own, mut other] = [(); 2].map(|()| Replica::new());
    own.record([0, 1, 3]);
    other.record([0, 2, 3]);
    own.rig.compact();
    other.rig.compact();
    own.follow(&[&other.wire()]);
    own.wait_for_the_past();
    assert_eq!(own.whole(3), recorded_alone(3));
}

#[test]
fn an_expired_block_is_not_fetched() {
    let own =
        Replica { rig: Rig::new(HistorySettings { retention: Duration::from_secs(3600), ..settings() }) };
    let mut other = Replica::new();
    other.record(0..3);
    other.rig.record(Timestamp::now(), &[("a", Some("m 1\n"))]);
    let wire = other.wire();
    own.follow(&[&wire]);
    own.wait_for_the_past();
    assert_eq!(wire.reads(), 1);
    assert_eq!(own.blocks().len(), 1);
}

#[test]
fn a_query_that_meets_a_damaged_or_a_deleted_block_gets_the_peers_copy() {
    let expected = recorded_alone(17);
    let [mut own, mut other] = [(); 2].map(|()| Replica::new());
    other.record(0..=17);
    own.follow(&[&other.wire()]);
    other.follow(&[&own.wire()]);
    own.wait_for_the_past();
    // The peer's copy has the same name.
    damage(&own.blocks()[0]);
    assert_eq!(own.whole(17), expected);
    std::fs::remove_dir_all(other.rig.directory()).unwrap();
    assert_eq!(other.whole(17), expected);

    // Each has compacted for itself, so the names differ.
    own.record(18..32);
    eventually("both have compacted", || own.blocks().len() == 2 && other.blocks().len() == 2);
    damage(&other.blocks()[1]);
    assert_eq!(other.whole(31), recorded_alone(31));
    eventually("the damaged file is deleted", || other.rig.history.status().damaged.is_empty());
}

#[test]
fn a_block_that_is_damaged_on_the_peer_takes_the_place_of_no_sound_one() {
    let [mut own, mut other] = [(); 2].map(|()| Replica::new());
    own.record(0..5);
    other.record(0..16);
    damage(&other.blocks()[0]);
    own.follow(&[&other.wire()]);
    own.wait_for_the_past();
    assert_eq!(other.rig.history.status().damaged.len(), 1);
    assert_eq!(own.blocks().len(), 5);
    let (found, warnings) = own.query(minutes(0, 15)).unwrap();
    assert_eq!(found["m{instance=\"a\",job=\"a\",topic=\"t1\"}"][2], (at(4).0, 4_f64.to_bits()));
    assert_eq!(warnings, [format!("history has no rounds from {} to {}", at(5), at(15))]);
}

#[test]
fn rounds_that_are_not_copied_yet_are_a_refusal_and_those_of_an_unreachable_peer_a_warning() {
    let [mut own, mut other] = [(); 2].map(|()| Replica::new());
    other.record(0..16);
    own.record(16..20);
    let wire = other.wire();
    wire.refuses_blocks.store(true, SeqCst);
    own.follow(&[&wire]);
    let refusal = own.query(minutes(0, 19)).unwrap_err();
    let rounds = format!("still copying the rounds from {} to {} from the other replica", at(0), at(15));
    assert!(refusal.contains(&rounds) && refusal.contains("not now"), "{refusal}");
    assert_eq!(own.query(minutes(16, 19)).unwrap().1, [""; 0]);
    assert!(own.rig.history.peers().awaited().unwrap().contains("not now"));
    let status = own.status();
    assert!(status.backlog_bytes > 0 && status.error.unwrap().contains("not now"));

    wire.is_cut.store(true, SeqCst);
    let (_, warnings) = own.query(minutes(0, 19)).unwrap();
    assert_eq!(warnings[0], "history may lack rounds of the other replica: the wire is cut");
    assert_eq!(warnings[1..], [format!("history has no rounds from {} to {}", at(0), at(16))]);
    assert_eq!(own.rig.history.peers().awaited(), None);
    assert_eq!(own.status().reachable, 0);

    wire.refuses_blocks.store(false, SeqCst);
    wire.is_cut.store(false, SeqCst);
    eventually("it is reached", || own.status().reachable == 1);
    eventually("it is copied", || own.query(minutes(0, 19)).is_ok());
    assert_eq!(own.whole(19), recorded_alone(19));
    assert_eq!(own.status().error, None);
}

#[test]
fn many_streams_and_a_large_block_arrive_in_pieces() {
    let [own, mut other] = [(); 2].map(|()| Replica::new());
    let mut random = fastrand::Rng::with_seed(1);
    let large: String =
        (0..80_000).map(|_| format!("m{{id=\"{}\"}} {}\n", random.u128(..), random.f64())).collect();
    other.rig.record(at(0), &[("a", Some(&large))]);
    assert!(other.blocks()[0].metadata().unwrap().len() > MAX_PEER_RESPONSE_BYTES as u64);
    other.rig.recorder = Recorder::new(Stream::OneTarget(0));
    other.record([1]);
    let small = other.blocks().remove(1);
    for stream in 1..2100 {
        let name = small.to_str().unwrap().replace("-0000000000000000-", &format!("-{stream:016x}-"));
        std::fs::hard_link(&small, name).unwrap();
    }
    other.rig = other.rig.restart();

    own.follow(&[&other.wire()]);
    own.wait_for_the_past();
    let contents = |replica: &Replica| {
        Vec::from_iter(
            replica
                .blocks()
                .iter()
                .map(|path| (path.file_name().unwrap().to_owned(), std::fs::read(path).unwrap())),
        )
    };
    assert_eq!(own.blocks().len(), 2101);
    assert!(contents(&own) == contents(&other));
}

#[test]
fn a_holder_out_of_reach_is_a_warning_for_the_time_since_it_last_answered() {
    let [own, mut holder] = [(); 2].map(|()| Replica::new());
    holder.record(0..4);
    let wire = holder.wire();
    wire.is_to_holder.store(true, SeqCst);
    own.follow(&[&wire]);
    own.whole(3);
    wire.is_cut.store(true, SeqCst);
    let doubt = "history may lack rounds of the other replica: the wire is cut";
    assert_eq!(own.query(TimeRange::ALL).unwrap().1[0], doubt);
    own.whole(3);
    wire.is_to_holder.store(false, SeqCst);
    assert!(own.query(TimeRange::ALL).unwrap().1.iter().all(|warning| warning != doubt));
}

#[test]
fn a_block_that_cannot_be_compared_is_a_warning() {
    let [mut own, mut other] = [(); 2].map(|()| Replica::new());
    own.record([0, 1, 3]);
    other.record([0, 2, 3]);
    other.rig.compact();
    let wire = other.wire();
    wire.refuses_blocks.store(true, SeqCst);
    own.follow(&[&wire]);
    assert!(own.query(minutes(0, 3)).unwrap().1[0].contains("not all compared"));
}

#[test]
fn a_replica_that_stops_waits_until_its_last_round_is_copied() {
    let [own, mut stopping] = [(); 2].map(|()| Replica::new());
    own.follow(&[&stopping.wire()]);
    own.wait_for_the_past();
    stopping.record(0..3);
    stopping.rig.history.peers().finish_copies(DEADLINE);
    assert_eq!(own.rig.blocks(), [1; 3]);
}

#[test]
fn the_record_of_the_rules_is_copied() {
    let [own, other] = [(); 2].map(|()| Replica::new());
    own.follow(&[&other.wire()]);
    let long_text: Arc<str> = "x".repeat(MAX_PEER_RESPONSE_BYTES + 1).into();
    let log = Arc::new(RuleLog::new("a", &other.rig.directory()));
    let copies = RuleFiles::new(&own.rig.directory());
    for (count, text) in [(1, "first".into()), (2, long_text)] {
        log.note(at(count as u32), &text);
        eventually("the file is copied", || copies.list().unwrap().len() == count);
        assert!(copies.read(copies.list().unwrap()[count - 1]).unwrap() == text.as_bytes());
    }
}

#[test]
fn a_file_that_is_empty_or_cut_short_on_the_peer_is_given_up() {
    let [own, mut other] = [(); 2].map(|()| Replica::new());
    other.record(0..3);
    std::fs::write(&other.blocks()[0], "").unwrap();
    other.rig = other.rig.restart();
    other.rig.wait_for_compaction();
    std::fs::write(&other.blocks()[1], "PAR1").unwrap();
    own.follow(&[&other.wire()]);
    own.wait_for_the_past();
    assert_eq!((own.rig.blocks(), own.status().error), (vec![1], None));
    assert_eq!(other.rig.history.status().damaged.len(), 2);
}

#[test]
fn rounds_that_went_with_a_peer_are_a_warning_until_another_has_come() {
    let [own, mut other] = [(); 2].map(|()| Replica::new());
    other.record(0..3);
    let wire = other.wire();
    wire.refuses_blocks.store(true, SeqCst);
    own.follow(&[&wire]);
    own.query(minutes(0, 2)).unwrap_err();
    wire.is_cut.store(true, SeqCst);
    eventually("it is out of reach", || own.status().reachable == 0);
    own.follow(&[]);
    let warnings = || own.query(minutes(0, 2)).unwrap().1;
    assert_eq!(warnings()[0], "history lacks rounds of the other replica, which has gone");

    let with_empty_disk = Replica::new().wire();
    eventually("they are a gap", || {
        own.follow(&[&with_empty_disk]);
        warnings() == [format!("history has no rounds from {} to {}", at(0), at(2))]
    });
}
