//! For how long a member that has vanished is remembered.

use std::time::Duration;

use promprune::engine::{Framing, TargetLabels};

use super::job::{DOWN, Job, SUM_ALL, many};

#[test]
fn what_has_gone_away_is_no_longer_tracked() {
    let mut job = Job::new(SUM_ALL);
    let tracked: Vec<u64> = (0..12)
        .map(|round| {
            let body: String = (0..10).map(|n| format!("c_total{{m=\"{round}-{n}\"}} 1\n")).collect();
            job.read(body.as_bytes(), Framing::Text).unwrap().1.report().tracked_series
        })
        .collect();
    assert_eq!(tracked, [10, 20, 30, 40, 50, 50, 50, 50, 50, 50, 50, 50]);
}

#[test]
fn a_target_that_leaves_discovery_for_a_round_keeps_its_baselines() {
    let mut job = Job::new(SUM_ALL);
    job.round(&["c_total 1000", "c_total 5000"]);
    assert_eq!(job.scrape_all(&["c_total 1100"]), "all_c_total 100");
    assert_eq!(job.scrape_all(&["c_total 1200", "c_total 5200"]), "all_c_total 400");
    assert_eq!(job.scrape_all(&[""; 0]), "");
    assert_eq!(job.scrape_all(&["c_total 1400", "c_total 5400"]), "all_c_total 800");
}

#[test]
fn baselines_follow_the_address_when_a_target_s_labels_change() {
    let mut job = Job::new(SUM_ALL);
    let relabelled = TargetLabels {
        labels: [("instance", "a"), ("rev", "2")].into_iter().collect(),
        ..TargetLabels::default()
    };
    job.scrape_with(&TargetLabels::instance("a"), "c_total 1000");
    assert_eq!(job.scrape_with(&relabelled, "c_total 1100"), "all_c_total 100");
    assert_eq!(job.scrape_with(&TargetLabels::instance("b"), "c_total 1200"), "all_c_total 200");
}

#[test]
fn a_long_outage_is_not_added_in_one_step() {
    let mut job = Job::new(SUM_ALL);
    job.round(&["c_total 0", "c_total 0"]);
    (0..4).for_each(|_| drop(job.round(&["c_total 0", DOWN])));
    assert_eq!(job.scrape_all(&["c_total 1", "c_total 9000"]), "all_c_total 1");
}

#[test]
fn a_target_that_is_scraped_every_twenty_minutes_has_right_counters() {
    let mut job = Job::new(SUM_ALL);
    job.interval = Duration::from_secs(20 * 60);
    for round in 0..8 {
        job.engine.drop_caches();
        assert_eq!(job.scrape(&format!("c_total {}", 1000 + round)), format!("all_c_total {round}"));
    }
}

#[test]
fn a_burst_of_fast_rounds_does_not_shorten_the_time() {
    for gap in [1, 10] {
        let mut job = Job::new(SUM_ALL);
        job.interval = Duration::from_secs(300);
        (0..3).for_each(|_| drop(job.round(&["c_total 0", "c_total 0"])));
        // The second target is down for three of the slow client's scrapes.
        job.interval = Duration::from_secs(gap);
        (0..900 / gap).for_each(|_| drop(job.round(&["c_total 0", DOWN])));
        assert_eq!(job.scrape_all(&["c_total 0", "c_total 50"]), "all_c_total 50", "every {gap} s");
    }
}

#[test]
fn a_fast_client_cannot_pile_up_members_that_are_renamed_at_each_fetch() {
    let mut job = Job::new(SUM_ALL);
    job.interval = Duration::from_millis(10);
    let tracked = |round: usize| {
        let body = many("c_total", 1000, 1).replace("n=\"", &format!("n=\"{round}-"));
        job.round(&[body]).report().tracked_series
    };
    let most = (0..30).map(tracked).max().unwrap();
    assert!((10_000..=13_000).contains(&most), "{most}");
}
