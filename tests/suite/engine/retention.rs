//! For how long a member that has vanished is remembered.

use std::time::Duration;

use promprune::engine::{Framing, Options, TargetLabels};
use promprune::memory::MemoryLimit;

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
    assert_eq!(job.scrape_all(&["c_total 1200", "c_total 5200"]), "all_c_total 210");
    assert_eq!(job.scrape_all(&[""; 0]), "");
    assert_eq!(job.scrape_all(&["c_total 2400", "c_total 6400"]), "all_c_total 2800");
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
fn an_outage_of_over_an_hour_is_not_added() {
    let mut job = Job::new(SUM_ALL);
    job.round(&["c_total 0", "c_total 0"]);
    (0..64).for_each(|_| drop(job.round(&["c_total 0", DOWN])));
    job.round(&["c_total 0", "c_total 9000"]);
    assert_eq!(job.scrape_all(&["c_total 10", "c_total 9000"]), "all_c_total 10");
}

#[test]
fn a_target_that_is_scraped_every_twenty_minutes_has_right_counters() {
    let mut job = Job::new(SUM_ALL);
    job.interval = Duration::from_secs(20 * 60);
    for round in 0..8 {
        job.engine.drop_caches(job.now);
        assert_eq!(job.scrape(&format!("c_total {}", 1000 + round)), format!("all_c_total {round}"));
    }
}

#[test]
fn a_burst_of_fast_rounds_does_not_shorten_the_time() {
    for gap in [1, 10] {
        let mut job = Job::new(SUM_ALL);
        job.interval = Duration::from_secs(300);
        (0..3).for_each(|_| drop(job.round(&["c_total 0", "c_total 0"])));
        // The second target is down for an hour and three of the slow client's scrapes.
        job.interval = Duration::from_secs(300);
        (0..12).for_each(|_| drop(job.round(&[DOWN, DOWN])));
        job.interval = Duration::from_secs(gap);
        (0..900 / gap).for_each(|_| drop(job.round(&[DOWN, DOWN])));
        assert_eq!(job.scrape_all(&["c_total 0", "c_total 50"]), "all_c_total 50", "every {gap} s");
    }
}

/// A member that lives for one scrape, and has a total of its own.
fn short_lived(round: usize, value: u32) -> String {
    many("c_total", 500, value).replace("n=\"", &format!("n=\"{round}-"))
}

#[test]
fn absent_members_give_way_oldest_first_and_cost_no_scrape() {
    let memory = MemoryLimit::new(8 << 20);
    let mut job = Job::with(
        "rules: [{aggregate: c_total, by: [n]}]",
        Options { memory: memory.clone(), ..Options::default() },
    );
    job.interval = Duration::from_secs(15);
    job.round(&[&short_lived(0, 0), "c_total 0"]);
    for round in 1..=30 {
        assert_eq!(job.round(&[&short_lived(round, 0), DOWN]).series().count(), 500, "round {round}");
        assert!(memory.charged() <= memory.chargeable(), "round {round}");
    }
    let body = short_lived(1, 1) + &short_lived(25, 3);
    let sum: f64 = job.round(&[&body, "c_total 7"]).series().map(|series| series.value).sum();
    assert_eq!(
        sum,
        500.0 * 3.0 + 7.0,
        "only the oldest are forgotten, and not those of a target that is down"
    );
}

#[test]
fn a_target_that_fits_may_grow_into_the_room_of_absent_members() {
    let rules = "rules: [{aggregate: c_total, by: [n]}]";
    let new_job = || Job::with(rules, Options { memory: MemoryLimit::new(8 << 20), ..Options::default() });
    let fits = |job: &mut Job, members| job.round(&[many("c_total", members, 1)]).series().count() == members;
    let most =
        (1..).map(|step| step * 1000).take_while(|&members| fits(&mut new_job(), members)).last().unwrap();

    let mut job = new_job();
    job.interval = Duration::from_secs(15);
    (0..30).for_each(|round| drop(job.round(&[short_lived(round, 0)])));
    assert!(fits(&mut job, most / 2));
    (0..5).for_each(|_| assert!(fits(&mut job, most / 2)));
    assert!(fits(&mut job, most * 9 / 10), "{most}");
}
