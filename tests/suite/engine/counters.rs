//! A merged counter's increase is the sum of the increases seen in its members, and never more.

use std::time::Duration;

use promprune::engine::{Framing, ReadError, Time};

use super::job::{Job, SUM_ALL, samples, stage};

#[test]
fn a_merged_counter_is_the_sum_of_its_members_increases() {
    let mut job = Job::new(SUM_ALL);
    for (body, total, why) in [
        (r#"c_total{m="a"} 1000"#, "all_c_total 0", "it starts at 0"),
        (r#"c_total{m="a"} 1010; c_total{m="b"} 500"#, "all_c_total 10", "a new member is a baseline"),
        (r#"c_total{m="a"} 3; c_total{m="b"} 505"#, "all_c_total 18", "a fall is a reset"),
        (r#"c_total{m="a"} 4"#, "all_c_total 19", "a member vanishes"),
        (r#"c_total{m="a"} NaN"#, "all_c_total 19", "NaN is skipped"),
        ("", "", "a group without members is not served"),
        (r#"c_total{m="a"} 5"#, "all_c_total 19", "a is remembered, and its increase is owed"),
        (r#"c_total{m="a"} 15"#, "all_c_total 30", "it catches up"),
    ] {
        assert_eq!(job.scrape(body), total, "{why}");
    }
}

#[test]
fn a_scrape_that_fails_changes_no_total() {
    let mut job = Job::new(SUM_ALL);
    job.scrape("c_total 1000");
    let cut = job.read(&b"c_total 10"[..], Framing::TextUntilClose).err().unwrap();
    assert_eq!(cut.to_string(), "the body is cut short: it ends inside line 1");
    assert!(matches!(job.read(&b"c_total 10\n"[..], Framing::OpenMetrics), Err(ReadError::NoEof)));
    assert_eq!(job.scrape("c_total 1005"), "all_c_total 5");
}

#[test]
fn a_rule_expires_without_a_reload_and_totals_carry_on() {
    let until = jiff::Timestamp::try_from(Time::now().wall + Duration::from_secs(150)).unwrap();
    let mut job = Job::new(&format!(
        "rules: [{{keep: c_total, until: {until}}}, {{aggregate: '*', by: [], as: 'all_*'}}]"
    ));
    assert_eq!(job.scrape("c_total 1"), "all_c_total 0; c_total 1");
    assert_eq!(job.scrape("c_total 2"), "all_c_total 1; c_total 2");
    assert_eq!(job.scrape("c_total 4"), "all_c_total 3");
}

/// The totals of a steady member that grows by 500 a scrape, beside one that shows these values.
fn totals_beside(values: &[&str]) -> Vec<f64> {
    let mut job = Job::new(SUM_ALL);
    let total = |(scrape, odd): (usize, &&str)| {
        let snapshot =
            job.round(&[format!(r#"c_total{{m="steady"}} {}; c_total{{m="odd"}} {odd}"#, 500 * scrape)]);
        snapshot.series().next().unwrap().value
    };
    values.iter().enumerate().map(total).collect()
}

#[test]
fn after_one_absurd_sample_the_total_starts_again_and_keeps_growing() {
    for absurd in ["9223372036854775807", "18446744073709551615", "1e300"] {
        let totals = totals_beside(&["7", "7", absurd, "7", "7", "7"]);
        // The fall to 7 is a reset, which adds 7.
        assert_eq!(totals[3..], [507.0, 1007.0, 1507.0], "{absurd}");
    }
}

#[test]
fn a_total_never_becomes_infinite() {
    let totals = totals_beside(&["0", "1.7e308", "0", "1.7e308", "+Inf", "0", "0"]);
    assert!(totals.iter().all(|total| total.is_finite()), "{totals:?}");
    assert_eq!(totals[6] - totals[5], 500.0);
}

#[test]
fn a_total_that_is_large_but_exact_carries_on() {
    assert_eq!(
        totals_beside(&["0", "1e15", "1e15", "1e15"]),
        [0.0, 1e15 + 500.0, 1e15 + 1000.0, 1e15 + 1500.0]
    );
}

#[test]
fn a_rollup_label_of_the_input_is_never_overwritten() {
    let mut job = Job::pruning("rules: [{aggregate: c_total, without: [m]}]");
    for (body, served) in [
        (
            r#"c_total{rollup="5m",m="a"} 1; c_total{rollup="1h",m="a"} 10"#,
            r#"c_total{promprune_rollup="true",rollup="1h"} 10; c_total{promprune_rollup="true",rollup="5m"} 1"#,
        ),
        // As another promprune serves them.
        (
            r#"c_total{rollup="true",m="a"} 1; c_total{rollup="true",m="b"} 10"#,
            r#"c_total{rollup="true"} 11"#,
        ),
        (
            r#"c_total{rollup="5m",promprune_rollup="no"} 1"#,
            r#"c_total{promprune_promprune_rollup="true",promprune_rollup="no",rollup="5m"} 1"#,
        ),
    ] {
        assert_eq!(job.scrape(body), served);
    }
    let mut job = Job::pruning("metric_relabel_configs: [{action: labeldrop, regex: m}]");
    let served = job.scrape(r#"c_total{rollup="5m",m="a"} 1; c_total{rollup="5m",m="b"} 2"#);
    assert_eq!(served, r#"c_total{promprune_rollup="true",rollup="5m"} 3"#);
}

#[test]
fn the_increases_of_a_scrape_that_rounds_share_count_once() {
    let mut job = Job::new(SUM_ALL);
    job.round(&["c_total 100", "c_total 200"]);
    let round = job.start_round();
    // The first target was reset, which must not be found a second time.
    let mut staged = vec![stage(&round, 0, "c_total 5").unwrap()];
    for _ in 0..2 {
        assert_eq!(samples(&job.engine.commit(round.clone(), &staged, job.now)), "all_c_total 5");
    }
    staged.push(stage(&round, 1, "c_total 230").unwrap());
    assert_eq!(samples(&job.engine.commit(round, staged, job.now)), "all_c_total 35");
}

#[test]
fn a_scrape_that_is_committed_after_a_newer_one_is_no_reset() {
    let mut job = Job::new(SUM_ALL);
    job.round(&["c_total 100", "c_total 200"]);
    let older = job.start_round();
    let mut staged = vec![stage(&older, 0, "c_total 101").unwrap()];
    assert_eq!(job.scrape_all(&["c_total 105"]), "all_c_total 5");
    staged.push(stage(&older, 1, "c_total 230").unwrap());
    assert_eq!(samples(&job.engine.commit(older, staged, job.now)), "all_c_total 35");
    assert_eq!(job.scrape_all(&["c_total 106", "c_total 230"]), "all_c_total 36");
}

#[test]
fn a_staged_scrape_that_is_dropped_moves_no_baseline() {
    let mut job = Job::new(SUM_ALL);
    job.round(&["c_total 100"]);
    drop(stage(&job.start_round(), 0, "c_total 1").unwrap());
    assert_eq!(job.scrape_all(&["c_total 110"]), "all_c_total 10");
}
