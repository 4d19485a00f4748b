//! Targets that disagree about a TYPE. A total must never turn into a plain sum by accident: that is a spike.

use std::time::Duration;

use promprune::engine::Options;
use promprune::memory::MemoryLimit;

use super::job::{DOWN, Job, SUM_ALL};

/// Plays a round for each entry, which has a letter for each target: `c` says counter, `g` says gauge, `u` has no
/// TYPE line and `-` is down. Each target's value starts at a million and grows by 10 a round. After a
/// round in which it was down, it adds only a tenth of the other's increase.
fn play(job: &mut Job, rounds: &[&str]) -> Vec<f64> {
    let round = |(round, targets): (usize, &&str)| {
        let sample = format!("requests {}", 1_000_000 + 10 * round);
        let body = |letter| match letter {
            'c' => format!("# TYPE requests counter; {sample}"),
            'g' => format!("# TYPE requests gauge; {sample}"),
            'u' => sample.clone(),
            _ => DOWN.to_owned(),
        };
        job.round(&targets.chars().map(body).collect::<Vec<_>>()).series().next().unwrap().value
    };
    rounds.iter().enumerate().map(round).collect()
}

#[test]
fn a_name_stays_a_counter_while_the_target_that_says_so_is_down() {
    for rounds in [
        ["cu", "cu", "-u", "cu"],
        ["uc", "uc", "u-", "uc"],
        ["cg", "cg", "-g", "cg"],
        ["gc", "gc", "g-", "gc"],
    ] {
        assert_eq!(play(&mut Job::new(SUM_ALL), &rounds), [0.0, 20.0, 30.0, 41.0], "{rounds:?}");
    }
}

#[test]
fn a_missing_type_line_does_not_undo_a_counter() {
    assert_eq!(play(&mut Job::new(SUM_ALL), &["c", "u", "u", "u", "u", "u", "u"])[6], 60.0);
}

#[test]
fn one_target_that_corrects_itself_does_not_speak_for_another_that_is_down() {
    for rounds in [["cc", "g-", "gc"], ["cc", "-g", "cg"]] {
        assert_eq!(play(&mut Job::new(SUM_ALL), &rounds), [0.0, 10.0, 21.0], "{rounds:?}");
    }
}

#[test]
fn a_name_is_a_gauge_once_every_target_has_corrected_itself() {
    assert_eq!(play(&mut Job::new(SUM_ALL), &["cc", "gc", "gg"]), [0.0, 20.0, 2_000_040.0]);
    assert_eq!(play(&mut Job::new(SUM_ALL), &["cc", "gg"]), [0.0, 2_000_020.0]);
}

#[test]
fn a_target_that_is_gone_has_its_say_for_an_hour() {
    let mut job = Job::new(SUM_ALL);
    job.interval = Duration::from_secs(25 * 60);
    assert_eq!(play(&mut job, &["cg", "-g", "-g", "-g"]), [0.0, 10.0, 20.0, 1_000_030.0]);
}

#[test]
fn a_histogram_without_its_type_line_is_merged_with_the_others() {
    let mut job = Job::new(SUM_ALL);
    let body = |count| format!(r#"h_bucket{{le="+Inf"}} {count}; h_sum {count}; h_count {count}"#);
    job.round(&[format!("# TYPE h histogram; {}", body(100)), body(200)]);
    let served = job.scrape_all(&[DOWN, &body(203)]);
    assert_eq!(served, r#"all_h_bucket{le="+Inf"} 3; all_h_sum 3; all_h_count 3"#);
}

#[test]
fn the_type_of_a_dropped_name_counts_even_if_memory_is_tight() {
    let memory = MemoryLimit::new(1 << 30);
    let mut ballast = memory.share();
    while !memory.is_tight_for_caches() {
        ballast.resize(ballast.size() + (1 << 24));
    }
    // The family's name selects only the series of the target that has the TYPE line.
    let rules = "rules: [drop: s, {aggregate: s_count, by: [], as: all_*}]";
    let mut job = Job::with(rules, Options { memory, ..Options::default() });
    assert_eq!(
        job.scrape_all(&["a 1; # TYPE s summary; s_count 1", "s_count 500"]),
        r#"a{instance="0"} 1; all_s_count 0"#
    );
}
