//! A flood changes no response, and history leaves out only what is too large, and says so.

use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::{Duration, Instant};

use promprune::engine::{Cause, Engine, Framing, Names, Omission, Options, TargetLabels, Time, TimeLimit};
use promprune::history::{Query, Reader, TimeRange, Timestamp, job_directory};
use promprune::memory::MemoryLimit;

use super::serving::EVERY_ROUND;
use crate::support::eventually;
use crate::support::exporter::{Exporter, Folder, job};
use crate::support::recorded::{MINUTE, Model, Rig, files, read, read_within, samples, settings};
use crate::support::target::Target;

const START: Timestamp = Timestamp(1_767_225_600_000);

/// `junk` has a series that is always there. The flood stands between the two other metrics.
fn body(flood: &str) -> String {
    format!("before{{t=\"a\"}} 1\njunk{{id=\"usual\"}} 2\n{flood}after{{t=\"b\"}} 3\nafter{{t=\"c\"}} 4\n")
}

fn many_label_sets(count: u64) -> String {
    (0..count).map(|n| format!("junk{{id=\"{:x}\"}} 1\n", n.wrapping_mul(0x9e37_79b9_7f4a_7c15))).collect()
}

fn many_names(count: u64) -> String {
    (0..count).map(|n| format!("# TYPE junk_{n} gauge\njunk_{n}{{t=\"a\"}} 1\n")).collect()
}

fn long_labels(count: u64) -> String {
    (0..count).map(|n| format!("junk{{id=\"{n}{}\"}} 1\n", "x".repeat(100_000))).collect()
}

fn too_many_labels() -> String {
    format!("junk{{{}}} 1\n", Vec::from_iter((0..300).map(|n| format!("l{n}=\"x\""))).join(","))
}

/// It has 3 MiB to hand out.
fn small_rig() -> Rig {
    Rig::start(tempfile::tempdir().unwrap(), settings(), MemoryLimit::new(8 << 20))
}

fn warnings(rig: &Rig, selector: &str, range: TimeRange) -> Vec<String> {
    let mut reader = rig.reader_with(&MemoryLimit::default());
    reader.select(&Query::new(selector, range).unwrap()).unwrap();
    reader.warnings()
}

#[test]
fn each_flood_gets_the_response_that_it_gets_without_history() {
    let targets = [Target::serving(&body("")), Target::serving(&body(""))];
    let start = |history: &str| {
        let keys = format!(
            "targets: [{}, {}], rules: [./rules.yaml], on_invalid_line: fail, \
             limits: {{series: 10, metric_names: 10}}, {history}",
            targets[0].yaml(),
            targets[1].yaml()
        );
        let config = format!("state_dir: state\nmemory_limit: 48MiB\n{}", job(&keys));
        Folder::new().with("rules.yaml", "rules: [drop: 'junk*']").serve(&config)
    };
    let [without, with] = ["", EVERY_ROUND].map(start);
    let served = |exporter: &Exporter| {
        let page = exporter.get("/metrics").has(200, "promprune_series_read");
        Vec::from_iter(page.text.lines().filter(|line| !line.contains("seconds")).map(str::to_owned))
    };
    let invalid = "junk{id=\"unclosed} 1\njunk{id=\"a\"} one\n".to_owned();
    let floods = [many_label_sets(150_000), many_names(15_000), long_labels(200), too_many_labels(), invalid];
    for flood in floods.iter().flat_map(|flood| [flood, ""]) {
        targets.iter().for_each(|target| target.serve(&body(flood)));
        let expected = served(&without);
        assert!(targets.iter().all(|target| expected.contains(&format!("{} 1", target.up_series()))));
        assert_eq!(served(&with), expected);
    }
    let after = read(&with, "after").unwrap();
    assert_eq!(Vec::from_iter(after.iter().map(|series| series.values().count())), [10; 4]);
}

#[test]
fn a_metric_that_is_too_large_is_alone_left_out_until_the_flood_ends() {
    for flood in [many_label_sets(40_000), long_labels(40), too_many_labels()] {
        let mut rig = small_rig();
        let mut model = Model::default();
        let calm = body("");
        let without_junk = calm.replace("junk{id=\"usual\"} 2\n", "");
        // The flood is there from the first round, before anything is cached, and it comes back.
        for (round, is_flood) in [true, false, true, true, false].into_iter().enumerate() {
            let time = START + MINUTE * round as u32;
            rig.record(time, &[("b0", Some(&body(if is_flood { &flood } else { "" }))), ("b1", Some(&calm))]);
            model.add(
                time,
                &[("b0", Some(if is_flood { &without_junk } else { &calm })), ("b1", Some(&calm))],
            );
            assert_eq!(rig.history.status().left_out.len(), usize::from(is_flood));
            assert!(rig.memory.spare_held() < 1 << 20, "the flood's memory is freed");
        }
        for is_compacted in [false, true] {
            if is_compacted {
                rig.compact();
                assert_eq!(rig.blocks(), [5]);
            }
            assert_eq!(rig.select("*", TimeRange::ALL), model.select("*", TimeRange::ALL));
            for selector in ["junk", "j*", r#"{t="a"}"#] {
                let [warning] = &warnings(&rig, selector, TimeRange::ALL)[..] else { panic!("{selector}") };
                assert!(warning.starts_with("history left out junk of b0: "), "{warning}");
                assert!(warning.ends_with("(3 rounds from 2026-01-01T00:00:00Z to 2026-01-01T00:03:00Z)"));
            }
            assert_eq!(warnings(&rig, "after", TimeRange::ALL), [""; 0]);
            assert_eq!(warnings(&rig, r#"junk{instance="b1"}"#, TimeRange::ALL), [""; 0]);
            assert_eq!(
                warnings(&rig, "junk", TimeRange { start: START + MINUTE * 4, ..TimeRange::ALL }),
                [""; 0]
            );
        }
    }
}

#[test]
fn in_a_flood_of_names_each_is_recorded_or_warned_of_and_other_names_are_recorded() {
    let mut rig = small_rig();
    let flood = body(&many_names(5000));
    (0..3).for_each(|round| rig.record(START + MINUTE * round, &[("b", Some(&flood))]));
    let rounds_of = |name: &str| rig.select(name, TimeRange::ALL).values().next().map_or(0, Vec::len);
    for name in ["before", "junk", "junk_0", "after", "up"] {
        assert_eq!((rounds_of(name), warnings(&rig, name, TimeRange::ALL)), (3, Vec::new()), "{name}");
    }
    assert_eq!(rounds_of("junk_4999"), 0);
    for selector in ["junk_4999", "junk_*"] {
        let warning = warnings(&rig, selector, TimeRange::ALL).remove(0);
        assert!(warning.contains("metrics that start with junk_"), "{warning}");
    }
}

#[test]
fn when_scrapes_need_all_memory_a_round_has_only_up_and_says_so() {
    let mut rig = small_rig();
    let calm = body(&many_label_sets(2000));
    rig.record(START, &[("b", Some(&calm))]);
    assert!(rig.memory.spare_held() > 100_000);
    let mut scrape = rig.memory.share();
    scrape.hold(rig.memory.chargeable() - rig.memory.charged(), Instant::now());
    assert_eq!(rig.memory.spare_held(), 0);
    rig.record(START + MINUTE, &[("b", Some(&calm))]);
    drop(scrape);
    rig.record(START + MINUTE * 2, &[("b", Some(&calm))]);

    let has_value = |name| {
        let series = rig.reader().select(&Query::new(name, TimeRange::ALL).unwrap()).unwrap().remove(0);
        Vec::from_iter(series.samples.iter().map(|sample| sample.value().is_some()))
    };
    assert_eq!((has_value("up"), has_value("before")), (vec![true; 3], vec![true, false, true]));
    assert_eq!(
        (warnings(&rig, "up", TimeRange::ALL).len(), warnings(&rig, "before", TimeRange::ALL).len()),
        (0, 1)
    );
}

#[test]
fn the_copy_gives_way_to_a_deadline_first_with_what_grows_and_then_whole() {
    static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);
    static READINGS: AtomicU32 = AtomicU32::new(0);
    // Each block takes the copy 20 ms, and the scrape itself another.
    let clock = || *ORIGIN + Duration::from_millis(20) * READINGS.fetch_add(1, SeqCst);
    let text = body(&long_labels(99));
    let omissions = |milliseconds: u64| {
        let plan = promprune::rules::parse("rules", "rules: [drop: junk]").unwrap();
        let mut engine = Engine::new(plan.into(), Options { copy_raw: true, ..Options::default() });
        let deadline = clock() + Duration::from_millis(milliseconds);
        let limit = TimeLimit { deadline, last_deadline: deadline, clock };
        let reader =
            engine.start_round(Time::now()).reader("", &TargetLabels::default()).with_time_limit(limit);
        let scrape = reader.read(text.as_bytes(), Framing::Text).unwrap();
        assert_eq!(scrape.report().series, 103);
        scrape.raw().unwrap().omissions().to_vec()
    };
    assert_eq!(omissions(20_000), []);
    assert_eq!(omissions(1000), [Omission { names: Names::one("junk"), cause: Cause::Time }]);
    assert_eq!(omissions(200), [Omission { names: Names::ANY, cause: Cause::Time }]);
}

#[test]
fn what_is_left_out_shows_in_the_log_the_pages_the_metrics_and_each_kind_of_query() {
    let target = Target::serving(&body(&too_many_labels()));
    let exporter =
        super::serving::start("state_dir: state", &format!("targets: [{}], {EVERY_ROUND}", target.yaml()));
    let left_out = || exporter.own(r#"promprune_history_left_out{job_name="a"}"#);
    let message = format!("history left out junk of {}: a series was over limits.labels", target.address);
    (0..2).for_each(|_| drop(exporter.get("/metrics")));

    let (status, refusal) = read(&exporter, "junk").unwrap_err();
    assert!(status == 422 && refusal.contains(&message), "{status} {refusal}");
    assert_eq!(read(&exporter, "after").unwrap().len(), 2);
    exporter.get("/").has(200, &message);
    exporter.get("/history/a?q=j*").has(200, &message);
    assert_eq!((left_out(), exporter.log().matches(&message).count()), (Some(1.0), 1));
    assert_eq!(exporter.own(r#"promprune_history_rounds_incomplete_total{job_name="a"}"#), Some(2.0));
    for source in [exporter.url.clone(), exporter.folder.path("state").display().to_string()] {
        let output =
            Command::new(env!("CARGO_BIN_EXE_promprune")).args(["history", &source, "*"]).output().unwrap();
        assert!(
            String::from_utf8_lossy(&output.stderr).contains(&format!("warning: {message}")),
            "{output:?}"
        );
        assert!(String::from_utf8_lossy(&output.stdout).contains("after{"), "{output:?}");
    }

    let ended = Timestamp::now();
    target.serve(&body(""));
    exporter.get("/metrics");
    eventually("the last round is whole", || left_out() == Some(0.0));
    assert_eq!(
        read_within(&exporter, "junk", TimeRange { start: ended, ..TimeRange::ALL }).unwrap().len(),
        1
    );
    assert!(exporter.log().contains("history records every metric again"));
}

/// The fixture is what this test wrote with version 1 of the footer's key. Add one for a new version.
#[test]
fn the_stored_list_of_what_was_left_out_opens_and_no_damage_hides_it() {
    let mut rig = Rig::new(settings());
    rig.record(START, &[("b", Some(&body(&too_many_labels())))]);
    if let Some(copy) = std::env::var_os("NEW_LEFT_OUT_FIXTURE") {
        assert!(
            Command::new("cp").arg("-rT").arg(rig.state_dir.path()).arg(copy).status().unwrap().success()
        );
    }
    let expected = ["history left out junk of b: a series was over limits.labels (at 2026-01-01T00:00:00Z)"];
    let fixture = job_directory(Path::new("tests/fixtures/history/v1-left-out"), "a");
    let mut reader = Reader::new(fixture, &MemoryLimit::default(), START);
    let all = reader.select(&Query::new("*", TimeRange::ALL).unwrap()).unwrap();
    assert_eq!(samples(&all), rig.select("*", TimeRange::ALL));
    assert_eq!((all.len(), reader.warnings()), (4, expected.map(str::to_owned).to_vec()));

    let path = files(&rig.directory()).pop().unwrap();
    let good = std::fs::read(&path).unwrap();
    for at in 0..good.len() {
        let mut bytes = good.clone();
        bytes[at] ^= 1 << (at % 8);
        std::fs::write(&path, bytes).unwrap();
        let warnings = warnings(&rig, "junk", TimeRange::ALL);
        assert!(warnings == expected || warnings[0].contains("is skipped"), "byte {at}: {warnings:?}");
    }
}
