//! The log with a clock of the test's own, which counts minutes.

use tempfile::TempDir;

use super::*;

fn minute(number: i64) -> Timestamp {
    Timestamp(number * 60_000)
}

fn start(folder: &TempDir) -> RuleLog {
    RuleLog::new("a", folder.path())
}

fn round(log: &RuleLog, at: i64, text: &str) {
    if log.note_in_memory(minute(at), &text.into()) {
        log.save();
    }
}

/// Each period's first minute and its text, or `?`.
fn shown(log: &RuleLog, from: i64, to: i64) -> String {
    let periods = log.periods(TimeRange { start: minute(from), end: minute(to) }).unwrap();
    assert!(periods.windows(2).all(|pair| pair[0].range.end.0 + 1 == pair[1].range.start.0));
    assert_eq!(periods.last().unwrap().range.end, minute(to));
    let show = |period: &RulePeriod| {
        let text = period.rules.map_or("?".into(), |rules| log.text(rules).unwrap());
        format!("{}:{text}", period.range.start.0 / 60_000)
    };
    Vec::from_iter(periods.iter().map(show)).join(" ")
}

fn file_count(log: &RuleLog) -> usize {
    log.files.list().unwrap().len()
}

#[test]
fn only_a_change_is_written_and_a_restart_is_none() {
    let folder = TempDir::new().unwrap();
    let log = start(&folder);
    for (at, text) in [(5, ""), (10, "a"), (11, "a"), (20, "b")] {
        round(&log, at, text);
    }
    let log = start(&folder);
    for (at, text) in [(30, "b"), (40, ""), (50, "a")] {
        round(&log, at, text);
    }
    assert_eq!(file_count(&log), 4);
    assert_eq!(shown(&log, 0, 60), "0:? 10:a 20:b 40:? 50:a");
    assert_eq!(shown(&start(&folder), 20, 39), "20:b");
    assert_eq!(shown(&log, 15, 20), "15:a 20:b");
}

#[test]
fn rules_that_keep_changing_are_unknown_until_they_settle() {
    let folder = TempDir::new().unwrap();
    let log = start(&folder);
    (1..=500).for_each(|at| round(&log, at, ["a", "b"][at as usize % 2]));
    assert_eq!(file_count(&log), MAX_FILES_A_DAY + 1);
    assert_eq!(shown(&log, 23, 600), "23:b 24:a 25:? 500:a");
    assert_eq!(shown(&start(&folder), 23, 600), "23:b 24:a 25:?");
    (501..600).for_each(|at| round(&log, at, "a"));
    assert_eq!(shown(&start(&folder), 23, 600), "23:b 24:a 25:? 500:a");
}

#[test]
fn a_replica_that_serves_again_does_not_claim_the_time_between() {
    let folder = TempDir::new().unwrap();
    let [one, other] = [start(&folder), start(&folder)];
    round(&one, 10, "a");
    round(&other, 20, "b");
    round(&one, 30, "a");
    for log in [one, other] {
        assert_eq!(shown(&log, 10, 40), "10:a 20:b 30:a");
    }
}

#[test]
fn two_processes_that_disagree_write_a_few_files_an_hour() {
    let folder = TempDir::new().unwrap();
    let [one, other] = [start(&folder), start(&folder)];
    for at in 1..=12 * 60 {
        round(&one, 2 * at, "a");
        round(&other, 2 * at + 1, "b");
    }
    assert!(file_count(&one) <= MAX_FILES_A_DAY + 4 * 24, "{}", file_count(&one));
}

#[test]
fn a_change_that_could_not_be_written_keeps_its_time() {
    let folder = TempDir::new().unwrap();
    let log = start(&folder);
    round(&log, 10, "a");
    let directory = folder.path().join("rules");
    let aside = folder.path().join("aside");
    std::fs::rename(&directory, &aside).unwrap();
    std::fs::write(&directory, "").unwrap();
    round(&log, 20, "b");
    round(&log, 30, "c");
    std::fs::remove_file(&directory).unwrap();
    std::fs::rename(&aside, &directory).unwrap();
    assert_eq!(shown(&log, 10, 50), "10:a 20:? 30:c");
    round(&log, 40, "c");
    assert_eq!(shown(&start(&folder), 10, 50), "10:a 20:? 30:c");
}

#[test]
fn a_file_from_a_clock_that_was_ahead_does_not_stay_in_force() {
    let folder = TempDir::new().unwrap();
    round(&start(&folder), 100, "a");
    let log = start(&folder);
    round(&log, 10, "b");
    round(&log, 101, "b");
    assert_eq!(shown(&start(&folder), 10, 99), "10:b");
    assert_eq!(shown(&start(&folder), 101, 200), "101:b");
}
