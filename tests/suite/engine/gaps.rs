//! A gap of up to an hour loses no increase, and what was missed is no spike.

use std::time::Duration;

use promprune::engine::{Checkpoint, Decoder, Engine, Options};

use super::job::{DOWN, Job, SUM_ALL, many, samples, stage};

const INTERVAL: u64 = 15;
const HOUR: u64 = 3600;

fn job(rules: &str) -> Job {
    let mut job = Job::new(rules);
    job.interval = Duration::from_secs(INTERVAL);
    job
}

/// Scrapes from second 0 until `end`, and gives the sum of all series of each scrape.
fn totals(rules: &str, end: u64, bodies: impl Fn(u64) -> Vec<String>) -> Vec<f64> {
    let mut job = job(rules);
    let total = |second| job.round(&bodies(second)).series().map(|series| series.value).sum();
    (0..=end).step_by(INTERVAL as usize).map(total).collect()
}

/// Two brokers that have each counted `count`.
fn brokers(count: u64, second_is_down: bool) -> Vec<String> {
    let body = format!("c_total {count}");
    vec![body.clone(), if second_is_down { DOWN.to_owned() } else { body }]
}

/// The totals never fall, never pass the truth, never grow over a tenth faster than it, and end equal to it.
#[track_caller]
fn assert_follows(totals: &[f64], truth: impl Fn(u64) -> u64) {
    let truth = |scrape: usize| truth(scrape as u64 * INTERVAL) as f64;
    for scrape in 1..totals.len() {
        let increase = totals[scrape] - totals[scrape - 1];
        let most = 1.1 * (truth(scrape) - truth(scrape - 1)) + 1e-6;
        assert!((0.0..=most).contains(&increase), "scrape {scrape}: {increase} is not within {most}");
        assert!(totals[scrape] <= truth(scrape), "scrape {scrape}");
    }
    assert_eq!(totals[totals.len() - 1], truth(totals.len() - 1));
}

#[test]
fn a_broker_that_fails_for_up_to_an_hour_is_caught_up_with() {
    for gap in [15, 170, HOUR] {
        let totals =
            totals(SUM_ALL, 200 + 7 * gap, |second| brokers(second, (61..=60 + gap).contains(&second)));
        assert_follows(&totals, |second| 2 * second);
    }
}

#[test]
fn a_burst_in_the_gap_lifts_the_calm_after_it_by_a_tenth() {
    let count = |second: u64| second + 5 * second.clamp(60, 120) - 300;
    let totals = totals(SUM_ALL, HOUR, |second| brokers(count(second), (61..=120).contains(&second)));
    assert_follows(&totals, |second| 2 * count(second));
}

#[test]
fn thousands_of_members_may_vanish_beside_one() {
    let members = |second| if (31..=105).contains(&second) { 1 } else { 11_001 };
    let totals = totals(SUM_ALL, 1050, |second| vec![many("c_total", members(second), second as u32)]);
    assert_follows(&totals, |second| 11_001 * second);
}

#[test]
fn a_gap_of_the_whole_series_is_added_at_once() {
    let mut job = job(SUM_ALL);
    job.round(&brokers(0, false));
    (0..HOUR / INTERVAL).for_each(|_| drop(job.round(&[DOWN, DOWN])));
    assert_eq!(job.scrape_all(&brokers(3615, false)), "all_c_total 7230");
}

#[test]
fn the_part_of_a_broker_that_failed_before_the_others_is_no_spike() {
    let mut job = job(SUM_ALL);
    job.round(&brokers(0, false));
    job.round(&brokers(100, true));
    job.round(&[DOWN, DOWN]);
    assert_eq!(job.scrape_all(&brokers(300, false)), "all_c_total 320");
}

#[test]
fn a_reset_in_the_gap_adds_what_was_counted_after_it() {
    let restarted = |second: u64| match second {
        0..=60 => format!("c_total {}", 9000 + second),
        61..=300 => DOWN.to_owned(),
        _ => format!("c_total {}", second - 60),
    };
    let totals = totals(SUM_ALL, 1800, |second| vec![format!("c_total {second}"), restarted(second)]);
    assert_follows(&totals, |second| 2 * second);
}

#[test]
fn a_series_that_goes_idle_still_gets_what_it_is_owed() {
    let totals = totals(SUM_ALL, HOUR, |second| brokers(second.min(225), (61..225).contains(&second)));
    let at = |second: u64| totals[(second / INTERVAL) as usize];
    assert_eq!(at(225), at(825), "ten minutes without an increase come first");
    assert!(totals[16..].windows(2).all(|pair| pair[1] - pair[0] < 1.501), "a tenth of the missed rate");
    assert_eq!(at(825 + 10 * 165 + 30), 450.0);
}

#[test]
fn a_trickle_of_traffic_does_not_hold_a_debt_for_over_a_day() {
    let count = |second: u64| 1000 * second.min(HOUR) + second / 60;
    let totals = totals(SUM_ALL, 24 * HOUR, |second| brokers(count(second), (1..HOUR).contains(&second)));
    assert_eq!(totals[totals.len() - 1], 2.0 * count(24 * HOUR) as f64);
}

#[test]
fn a_broker_that_fails_every_other_scrape_does_not_lower_the_rate_for_long() {
    let totals = totals(SUM_ALL, 2 * HOUR, |second| brokers(second, second % 30 == 15));
    for window in totals[24..].windows(5) {
        let rate = (window[4] - window[0]) / 60.0;
        assert!((1.8..=2.201).contains(&rate), "{rate}");
    }
    assert!((4.0 * HOUR as f64 - 60.0..=4.0 * HOUR as f64).contains(&totals[totals.len() - 1]));
}

#[test]
fn a_histogram_stays_whole_while_it_catches_up() {
    // Requests are slow during the gap.
    let body = |second: u64| {
        let fast = second - (second.clamp(60, 240) - 60);
        let sum = fast + 3 * (second - fast);
        format!(
            "# TYPE h histogram; h_bucket{{le=\"1\"}} {fast}; h_bucket{{le=\"5\"}} {second}; \
             h_bucket{{le=\"+Inf\"}} {second}; h_sum {sum}; h_count {second}"
        )
    };
    let mut job = job(SUM_ALL);
    let mut last = vec![0.0; 5];
    for second in (0..=HOUR).step_by(INTERVAL as usize) {
        let other = if (31..=240).contains(&second) { DOWN.to_owned() } else { body(second) };
        let values: Vec<f64> =
            job.round(&[body(second), other]).series().map(|series| series.value).collect();
        let increases: Vec<f64> = values.iter().zip(&last).map(|(value, last)| value - last).collect();
        assert!(increases[..3].is_sorted() && increases[0] >= 0.0, "{second}: {increases:?}");
        assert!(
            increases.iter().all(|&increase| increase < 33.001 || second <= 240),
            "{second}: {increases:?}"
        );
        assert_eq!(values[2], values[4]);
        last = values;
    }
    assert_eq!(last, [6840.0, 7200.0, 7200.0, 7920.0, 7200.0]);
}

#[test]
fn a_partition_that_takes_its_value_to_another_broker_and_back_counts_once() {
    for first_broker_fails in [false, true] {
        let bodies = |second: u64| {
            let moving = format!(r#"; c_total{{p="moving"}} {second}"#);
            let body = |own| format!(r#"c_total{{p="{own}"}} {second}"#);
            match second {
                61..=600 if first_broker_fails => vec![DOWN.to_owned(), body(1) + &moving],
                61..=600 => vec![body(0), body(1) + &moving],
                _ => vec![body(0) + &moving, body(1)],
            }
        };
        // Each move makes it a new member, whose first value adds nothing.
        assert_eq!(totals(SUM_ALL, HOUR, bodies).pop(), Some(3.0 * 3600.0 - 30.0));
    }
}

#[test]
fn a_broker_that_joins_takes_nothing_from_one_that_is_down() {
    let bodies = |second| {
        let mut bodies = brokers(second, (61..=120).contains(&second));
        bodies.extend((second >= 90).then(|| format!("c_total {second}")));
        bodies
    };
    assert_eq!(totals(SUM_ALL, 900, bodies).pop(), Some(3.0 * 900.0 - 90.0));
}

const TOP: &str =
    "rules: [{aggregate: [c_total], by: [t], top: {count: 1, of: t, rank_by: [size]}}, drop: size]";

#[test]
fn a_named_topic_keeps_what_it_counted_while_its_broker_was_down() {
    let mut job = job(TOP);
    let small = r#"size{t="small"} 1; c_total{t="small"} 0"#;
    job.round(&[small, r#"size{t="large"} 9; c_total{t="large"} 0"#]);
    job.round(&[small, DOWN]);
    let served = job.scrape_all(&[small, r#"size{t="large"} 9; c_total{t="large"} 50"#]);
    assert!(served.ends_with(r#"t="large"} 50"#), "{served}");
}

#[test]
fn what_a_topic_owes_when_it_loses_its_name_goes_to_the_others() {
    let mut job = job(TOP);
    let mut last = std::collections::BTreeMap::new();
    for second in (0..=1800).step_by(INTERVAL as usize) {
        let size = if second < 300 { 9 } else { 0 };
        let first = format!(
            r#"size{{t="a"}} {size}; size{{t="b"}} 1; c_total{{t="a"}} {second}; c_total{{t="c"}} {second}"#
        );
        let other = if (61..=240).contains(&second) {
            DOWN.to_owned()
        } else {
            format!(r#"c_total{{t="a"}} {second}"#)
        };
        last.extend(
            job.round(&[first, other])
                .series()
                .map(|series| (series.labels().get("t").to_owned(), series.value)),
        );
    }
    assert!(last["a"] < 500.0, "{last:?}");
    assert!((last.values().sum::<f64>() - 3.0 * 1800.0).abs() < 1e-6, "{last:?}");
}

#[test]
fn a_reload_and_a_checkpoint_keep_what_is_owed() {
    let mut job = job(SUM_ALL);
    let mut totals = Vec::new();
    for second in (0..=1500).step_by(INTERVAL as usize) {
        totals.push(job.round(&brokers(second, (61..=240).contains(&second))).series().next().unwrap().value);
        job.reload(SUM_ALL);
        let new =
            || Engine::new(promprune::rules::parse("test", SUM_ALL).unwrap().into(), Options::default());
        let mut stored = Vec::new();
        std::mem::replace(&mut job.engine, new()).into_checkpoint(job.now).write_to(&mut stored).unwrap();
        let checkpoint =
            Checkpoint::read(&mut Decoder::new(&stored[..]), Checkpoint::FORMAT, usize::MAX).unwrap();
        job.engine = new().restore(checkpoint, Duration::ZERO, job.now).unwrap();
    }
    assert_follows(&totals, |second| 2 * second);
}

#[test]
fn a_hasty_client_makes_no_gap_for_a_patient_one() {
    let mut job = job(SUM_ALL);
    for count in [0, 10, 20, 30] {
        let mut hasty = job.start_round();
        hasty.mark_hasty();
        let fast = stage(&hasty, 0, &format!("c_total {count}")).unwrap();
        job.engine.commit(hasty, [fast], job.now);
        assert_eq!(job.scrape_all(&brokers(count, false)), format!("all_c_total {}", 2 * count));
    }
    // Nor does one that comes and goes during the patient one's round.
    let round = job.start_round();
    let slow = stage(&round, 1, "c_total 40").unwrap();
    job.round(&["c_total 40"]);
    assert_eq!(samples(&job.engine.commit(round, [slow], job.now)), "all_c_total 80");
}

#[test]
fn a_hasty_client_does_not_lift_the_rate_while_another_broker_keeps_failing() {
    let mut job = job(SUM_ALL);
    let mut last = 0.0;
    for second in (0..=HOUR).step_by(INTERVAL as usize) {
        let mut hasty = job.start_round();
        hasty.mark_hasty();
        let fast = stage(&hasty, 0, &format!("c_total {second}")).unwrap();
        job.engine.commit(hasty, [fast], job.now);

        // The patient client asks at the same moment.
        job.interval = Duration::ZERO;
        let bodies = [brokers(second, second % 30 == 15), vec![format!("c_total {second}")]].concat();
        let total = job.round(&bodies).series().next().unwrap().value;
        job.interval = Duration::from_secs(INTERVAL);
        assert!(total - last <= 1.1 * 3.0 * INTERVAL as f64 + 1e-3, "{second}: {last} and then {total}");
        last = total;
    }
    assert!(last > 3.0 * (HOUR - 60) as f64, "{last}");
}
