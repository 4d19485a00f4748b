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
    let (first, second) =
        (lags(&[("a", 105), ("c", 103), ("e", 101)]), lags(&[("b", 104), ("d", 102), ("f", 100)]));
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
    let (all, without_b) = (lags(&[("a", 105), ("b", 104), ("c", 103)]), lags(&[("a", 105), ("c", 103)]));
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

fn always(selector: &str) -> String {
    format!(
        "rules: [{{aggregate: '*', by: [ns, topic], top: {{count: 1, of: topic, rank_by: [lag], always: {selector}}}, \
         relabel_configs: [{{source_labels: [topic], regex: '(.+)-p.', target_label: topic}}]}}]"
    )
}

#[test]
fn what_always_selects_is_named_and_takes_no_place_from_the_others() {
    let mut job = Job::new(&always(r#"['{topic=~"big|small|unranked"}', '{ns="gold"}']"#));
    let body = lags(&[("big", 900), ("a", 50), ("b", 40), ("small-p0", 1), ("small-p1", 2), ("c-p0", 3)])
        + r#"lag{ns="gold",topic="d"} 0; size{topic="unranked"} 7"#;
    let expected = [
        r#"lag{ns="gold",topic="d"} 0"#,
        r#"lag{topic="__other__"} 43"#,
        r#"lag{topic="a"} 50"#,
        r#"lag{topic="big"} 900"#,
        r#"lag{topic="small"} 3"#,
        r#"size{topic="unranked"} 7"#,
    ];
    assert_eq!(job.scrape(&body), expected.join("; "));
}

#[test]
fn a_reload_that_changes_always_loses_no_increase_and_keeps_the_selection() {
    let mut job = Job::new(&always("[]"));
    let totals = |job: &mut Job, sent: u32| {
        let counters = format!(
            r#"sent_total{{topic="a"}} {sent}; sent_total{{topic="b"}} {sent}0; sent_total{{topic="c"}} {sent}00"#
        );
        let snapshot = job.round(&[lags(&[("a", 9), ("b", 1), ("c", 1)]) + &counters]);
        let totals = snapshot.series().filter(|series| series.name == "sent_total");
        totals.map(|series| format!("{} {}", series.labels().get("topic"), series.value)).collect::<Vec<_>>()
    };
    totals(&mut job, 1);
    assert_eq!(totals(&mut job, 2), ["__other__ 110", "a 1"]);
    job.reload(&always(r#"'{topic="b"}'"#));
    assert_eq!(totals(&mut job, 3), ["__other__ 220", "a 2", "b 0"]);
    assert_eq!(totals(&mut job, 4), ["__other__ 320", "a 3", "b 10"]);
}

#[test]
fn a_use_gives_always_to_a_pack() {
    let mut job = Job::new(r#"rules: [{use: pulsar-top, always: '{topic="t0"}'}]"#);
    let line = |topic| format!("pulsar_msg_backlog{{topic=\"t{topic}-partition-0\"}} {topic}\n");
    let served = job.scrape(&(0..503).map(line).collect::<String>());
    assert!(served.contains(r#"pulsar_msg_backlog{topic="t0"} 0"#), "{served}");
    assert!(served.contains(r#"pulsar_msg_backlog{topic="__other__"} 3;"#), "{served}");
}
