//! `top` names the values that rank highest, and folds the rest into `__other__`.

use super::job::{DOWN, Job};

fn job(count: usize) -> Job {
    Job::new(&format!(
        "rules: [{{aggregate: '*', by: [topic], top: {{count: {count}, of: topic, rank_by: [lag]}}}}]"
    ))
}

fn lags(topics: &[(&str, u32)]) -> String {
    topics.iter().map(|(topic, lag)| format!("lag{{topic=\"{topic}\"}} {lag}\n")).collect()
}

/// The topics that have their own series after a round, as one word.
fn named(job: &mut Job, bodies: &[&str]) -> String {
    let snapshot = job.round(bodies);
    let topics = snapshot.series().map(|series| series.labels().get("topic").to_owned());
    topics.filter(|topic| topic != "__other__").collect()
}

#[test]
fn a_target_s_topics_return_when_it_does() {
    let first = lags(&[("a", 105), ("c", 103), ("e", 101)]);
    let second = lags(&[("b", 104), ("d", 102), ("f", 100)]);
    for outage in [1, 20] {
        let mut job = job(3);
        assert_eq!(named(&mut job, &[&first, &second]), "abc");
        for _ in 0..outage {
            assert_eq!(named(&mut job, &[DOWN, &second]), "bdf");
        }
        assert_eq!(named(&mut job, &[&first, &second]), "abc", "after {outage} scrapes");
    }
}

#[test]
fn topics_that_miss_a_scrape_are_back_within_ten() {
    let all = lags(&[("a", 105), ("b", 104), ("c", 103)]);
    let without_b = lags(&[("a", 105), ("c", 103)]);
    let mut job = job(2);
    named(&mut job, &[&all]);
    assert_eq!(named(&mut job, &[&without_b]), "ac");
    assert_eq!((0..10).map(|_| named(&mut job, &[&all])).last().unwrap(), "ab");
}

#[test]
fn a_near_tie_does_not_churn_series_but_a_clear_lead_does() {
    let mut job = job(2);
    for (b, c, expected) in
        [(100, 99, "ab"), (99, 100, "ab"), (100, 140, "ab"), (100, 160, "ac"), (2000, 160, "ab")]
    {
        assert_eq!(named(&mut job, &[&lags(&[("a", 1000), ("b", b), ("c", c)])]), expected, "{b}, {c}");
    }
}

#[test]
fn each_increase_counts_once_when_a_topic_becomes_named() {
    let mut job = job(1);
    let mut totals = |lag_of_b, sent| {
        let counters = format!(r#"sent_total{{topic="a"}} {sent}; sent_total{{topic="b"}} {sent}0"#);
        let snapshot = job.round(&[lags(&[("a", 5), ("b", lag_of_b)]) + &counters]);
        let totals = snapshot.series().filter(|series| series.name == "sent_total");
        totals.map(|series| format!("{} {}", series.labels().get("topic"), series.value)).collect::<Vec<_>>()
    };
    totals(1, 1);
    assert_eq!(totals(1, 2), ["__other__ 10", "a 1"]);
    assert_eq!(totals(9, 3), ["__other__ 21", "b 0"]);
    assert_eq!(totals(9, 4), ["__other__ 22", "b 10"]);
}

/// More topics than the engine compares new routes with, and far more than it keeps as candidates.
#[test]
fn among_many_topics_partitions_that_stand_far_apart_rank_together() {
    let line = |topic: u32, partition: u32| {
        // No partition of these two is the largest, but their sums are.
        let lag = if [7, 14_500].contains(&topic) { 6 } else { [topic % 10, 0][partition as usize] };
        format!("lag{{partition=\"{partition}\",topic=\"{topic}\"}} {lag}\n")
    };
    let body: String = (0..30_000).map(|at| line(at % 15_000, at / 15_000)).collect();
    let others = 1500 * 45 - 7;
    let expected =
        format!(r#"lag{{topic="14500"}} 12; lag{{topic="7"}} 12; lag{{topic="__other__"}} {others}"#);
    let mut job = job(2);
    assert_eq!([job.scrape(&body), job.scrape(&body)], [expected.clone(), expected]);
}
