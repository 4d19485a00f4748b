//! A histogram or a summary is one member of a merged counter, with several series.

use super::job::{DOWN, Job, SUM_ALL, samples, stage};

/// The histogram `h`, with these buckets and `+Inf`. Its sum is ten times its count.
fn histogram(buckets: &[(u32, u64)], count: u64) -> String {
    let buckets: String =
        buckets.iter().map(|(le, value)| format!("h_bucket{{le=\"{le}\"}} {value}; ")).collect();
    format!("# TYPE h histogram; {buckets}h_bucket{{le=\"+Inf\"}} {count}; h_sum {count}0; h_count {count}")
}

/// The values alone.
fn values(served: &str) -> Vec<f64> {
    served.split("; ").map(|line| line.rsplit_once(' ').unwrap().1.parse().unwrap()).collect()
}

#[test]
fn a_histogram_resets_as_a_whole_and_merges_on_shared_bounds() {
    let mut job = Job::new("rules: [{aggregate: h, by: []}]");
    let body = |low, count, sum| {
        format!(
            "# TYPE h histogram\nh_bucket{{m=\"a\",le=\"1.0\"}} {low}\nh_bucket{{m=\"a\",le=\"+Inf\"}} {count}\n\
             h_sum{{m=\"a\"}} {sum}\nh_count{{m=\"a\"}} {count}\nh_bucket{{m=\"b\",le=\"0.5\"}} 1\n\
             h_bucket{{m=\"b\",le=\"1\"}} 1\nh_bucket{{m=\"b\",le=\"+Inf\"}} 1\nh_sum{{m=\"b\"}} 1\nh_count{{m=\"b\"}} 1\n"
        )
    };
    job.text(&body(5, 6, 10));
    // Only the low bucket falls.
    let expected = "# HELP h Merged series count from the exporter's start.\n# TYPE h histogram\n\
        h_bucket{le=\"1.0\",rollup=\"true\"} 2\nh_bucket{le=\"+Inf\",rollup=\"true\"} 9\n\
        h_sum{rollup=\"true\"} 40\nh_count{rollup=\"true\"} 9\n";
    assert_eq!(job.text(&body(2, 9, 40)), expected);
}

#[test]
fn a_bucket_that_returns_after_a_reset_is_new() {
    let mut job = Job::new(SUM_ALL);
    job.scrape(&histogram(&[(1, 500), (5, 900)], 1000));
    assert_eq!(values(&job.scrape(&histogram(&[(5, 100)], 100))), [100.0, 100.0, 1000.0, 100.0]);
    assert_eq!(values(&job.scrape(&histogram(&[(5, 200)], 200))), [200.0, 200.0, 2000.0, 200.0]);
    // With a new bucket, all of the member's series are baselines.
    assert_eq!(values(&job.scrape(&histogram(&[(1, 1), (5, 210)], 210))), [0.0, 200.0, 200.0, 2000.0, 200.0]);
    assert_eq!(values(&job.scrape(&histogram(&[(1, 3), (5, 215)], 220))), [2.0, 205.0, 210.0, 2100.0, 210.0]);
}

#[test]
fn a_sum_or_a_count_that_returns_after_a_reset_is_new() {
    let mut job = Job::new(SUM_ALL);
    let mut summary = |body: &str| values(&job.scrape(&format!("# TYPE s summary; {body}")));
    summary("s_sum 9000; s_count 900");
    assert_eq!(summary("s_count 10"), [10.0]);
    assert_eq!(summary("s_sum 120; s_count 12"), [0.0, 12.0], "the sum does not fall by 8880");
    assert_eq!(summary("s_sum 30"), [30.0], "a sum alone is reset when it falls");
    assert_eq!(summary("s_sum 40; s_count 4"), [30.0, 12.0]);
}

#[test]
fn a_bucket_that_returns_without_a_reset_adds_what_it_missed() {
    let mut job = Job::new(SUM_ALL);
    job.scrape(&histogram(&[(1, 5)], 10));
    job.scrape(&histogram(&[], 20));
    assert_eq!(values(&job.scrape(&histogram(&[(1, 15)], 30))), [10.0, 20.0, 200.0, 20.0]);
}

#[test]
fn buckets_start_again_together_after_an_absurd_sample() {
    let mut job = Job::new(SUM_ALL);
    job.scrape(&histogram(&[(1, 0)], 0));
    job.scrape(&histogram(&[(1, 100)], 1 << 63));
    assert_eq!(values(&job.scrape(&histogram(&[(1, 3)], 5))), [3.0, 5.0, 50.0, 5.0]);
}

#[test]
fn a_bucket_that_only_an_overlapping_round_has_served_is_raised_when_it_returns() {
    let mut job = Job::new(SUM_ALL);
    let with_both = histogram(&[(1, 0), (5, 0)], 0);
    job.round(&[&with_both, &histogram(&[(1, 0)], 0)]);
    let round = job.start_round();
    let mut staged = vec![stage(&round, 0, &with_both).unwrap()];
    job.engine.commit(round.clone(), &staged, job.now);
    staged.push(stage(&round, 1, &histogram(&[(1, 7)], 7)).unwrap());
    assert_eq!(values(&samples(&job.engine.commit(round, staged, job.now))), [7.0, 7.0, 70.0, 7.0]);
    assert_eq!(values(&job.scrape_all(&[&*with_both, DOWN])), [7.0, 7.0, 7.0, 70.0, 7.0]);
}
