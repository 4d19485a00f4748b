//! A failure is an error, and never an empty success.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::world::{NOW, Story, World};
use crate::support::eventually;
use crate::support::promql::Times;
use crate::support::recorded::{block_name, files};

#[test]
fn a_query_for_the_present_fails_while_history_has_no_recent_round() {
    let world = World::new(&Story { hole: NOW - 4..NOW + 1, ..Story::default() });
    for query in ["q_size > 0", "rate(q_sent_total[10m]) == 0", "absent(q_size{topic='new'})"] {
        world.ask(query, world.now()).fails(503, "in job a, history has no round at");
        world.ask(query, world.range(100, NOW)).fails(503, "history has no round at");
    }
    assert_eq!(world.source_of_raw_answer("q_size", world.range(100, NOW - 5)), "history");
    assert_eq!(world.source_of_raw_answer("sum(q_size)", world.now()), "rewritten");
}

#[test]
fn an_alert_does_not_get_a_window_that_history_mostly_lacks() {
    let world = World::new(&Story { hole: NOW - 8..NOW, ..Story::default() });
    world.ask("rate(q_sent_total[5m])", world.now()).fails(503, "history lacks most of the window");
    world.ask("rate(q_sent_total[30m])", world.now()).warns("history has no rounds from");
    assert_eq!(world.source_of_raw_answer("q_size", world.now()), "history");
    // History will reach back that far, so the store must not stand in meanwhile.
    world.ask("rate(q_sent_total[90m])", world.now()).fails(503, "the query looks back 1h30m");
    // This one never fits the retention.
    world.ask("rate(q_sent_total[1d])", world.now()).warns("this is not the raw answer");
    world.ask("max_over_time(q_size[1d])", world.now()).fails(503, "the query looks back 1d");
}

#[test]
fn with_the_store_down_history_answers_what_no_other_job_had() {
    let world = World::new(&Story::default());
    world.source_of_raw_answer("q_size", world.now());
    world.store.contents().is_down = true;
    let response = world.ask("q_size", world.now());
    assert_eq!(world.compare(&response.series(), "q_size", world.now()), Ok(()));
    response.warns("answered HTTP 502");
    assert_eq!(world.source_of_raw_answer("q_lag{job='a'}", world.now()), "history");
    for query in ["q_lag", "node_load", "q_size * on () group_left node_load"] {
        world
            .ask(query, world.now())
            .fails(503, "answered HTTP 502 Bad Gateway, and not as a query API does");
    }
}

/// The block of the minutes from 76 to 91.
fn second_block(folder: &Path) -> PathBuf {
    let is_merged = |path: &PathBuf| block_name(path).is_some_and(|name| name.rounds == 16);
    files(folder).into_iter().filter(is_merged).nth(1).unwrap()
}

#[test]
fn a_read_that_fails_at_the_start_is_tried_again() {
    let mut block = PathBuf::new();
    let world = World::prepared(&Story::default(), |folder| {
        block = second_block(folder);
        fs::rename(&block, block.with_extension("aside")).unwrap();
        fs::create_dir(&block).unwrap();
    });
    let query = "count({__name__=~'q_.*'})";
    world.ask(query, world.now()).fails(503, "in job a, history has not been read yet");
    fs::remove_dir(&block).unwrap();
    fs::rename(block.with_extension("aside"), &block).unwrap();
    eventually("the query is answered", || world.ask(query, world.now()).status == 200);
    assert_eq!(world.source_of_raw_answer(query, world.now()), "history");
}

#[test]
fn a_damaged_block_is_left_out_whole_with_a_warning() {
    let world = World::prepared(&Story::default(), |folder| {
        let path = second_block(folder);
        let mut bytes = fs::read(&path).unwrap();
        // The samples come first, so the header and the index are still sound.
        bytes[4..600].fill(0);
        fs::write(path, bytes).unwrap();
    });
    let response = world.ask("count({__name__=~'q_.*', job='a'})", world.range(60, NOW));
    response.warns("is skipped");
    let counts = response.series().remove(0).samples;
    assert_eq!(counts.len(), 61 - 16);
    assert!(counts.iter().all(|(_, count)| *count >= 26.0), "{counts:?}");
}

#[test]
fn a_metric_that_ended_long_before_the_start_counts_once() {
    let world = World::new(&Story { history_starts: 0, ..Story::default() });
    let query = "count({__name__=~'q_.*', job='a'})";
    assert_eq!(world.source_of_raw_answer(query, world.range(10, 15)), "history");
}

#[test]
fn an_oversized_or_endless_query_is_refused_and_holds_up_no_other() {
    const ENDLESS: &str =
        "max_over_time(quantile_over_time(0.5, max_over_time(q_size[1h])[1h:20ms])[5m:10ms])";
    let world = World::new(&Story { has_store: false, ..Story::default() });
    world.ask("max_over_time(q_size[100y:1ms])", world.now()).fails(422, "the query needs more than");
    let fine = Times::Range { start: 0, end: 11_001_000, step: 1000 };
    world.ask("q_size", fine).fails(400, "exceeded maximum resolution of 11,000 points");
    std::thread::scope(|scope| {
        let heavy =
            [(); 4].map(|()| scope.spawn(|| world.get("query", &[("query", ENDLESS), ("timeout", "6s")])));
        std::thread::sleep(Duration::from_millis(1500));
        world.source_of_raw_answer("sum(q_threads)", world.now());
        assert!(heavy.iter().all(|query| !query.is_finished()));
        heavy.into_iter().for_each(|query| query.join().unwrap().fails(503, "query timed out after 6s"));
    });
    // A client that leaves stops its query too, and so frees its memory.
    let request =
        world.exporter.request(&format!("/api/v1/query?{}", super::world::form(&[("query", ENDLESS)])));
    assert!(request.timeout(Duration::from_secs(2)).send().unwrap_err().is_timeout());
    eventually("the queries end", || world.exporter.own("promprune_memory_borrowed_bytes") < Some(1e6));
}
