//! What goes wrong around history fails no scrape, and loses no round that was finished.

use std::collections::BTreeSet;
use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use promprune::history::{Query, Reader, TimeRange, Timestamp, job_directory};
use promprune::memory::MemoryLimit;

use super::rig::{files, read, read_within};
use super::serving::{EVERY_ROUND, start};
use crate::support::eventually;
use crate::support::exporter::Exporter;
use crate::support::http::request;
use crate::support::target::{Target, ok};

/// Every series has the number of the fetch as its value, and some of them are new each time.
fn counting_target(series: u64) -> Target {
    let (target, fetches) = (Target::serving(""), Arc::new(AtomicU64::new(0)));
    target.script(move |_, out| {
        let fetch = fetches.fetch_add(1, SeqCst);
        let body: String = (fetch..fetch + series).map(|n| format!("m{{n=\"{n}\"}} {fetch}\n")).collect();
        out.write_all(&ok(&format!("{body}fetch {fetch}\n")))
    });
    target
}

fn recording(settings: &str, target: &Target) -> Exporter {
    start(settings, &format!("targets: [{}], {EVERY_ROUND}", target.yaml()))
}

fn fetches_recorded(exporter: &Exporter) -> Vec<u64> {
    read(exporter, "fetch").unwrap().iter().flat_map(|series| series.values()).map(|it| it.1 as u64).collect()
}

#[test]
fn a_hundred_kills_lose_no_finished_round_and_leave_none_half_written() {
    const SERIES: u64 = 100;
    let (target, state) = (counting_target(SERIES), tempfile::tempdir().unwrap());
    let mut finished = BTreeSet::new();
    for _ in 0..100 {
        let started = Timestamp::now();
        let exporter = recording(&format!("state_dir: {}", state.path().display()), &target);
        let scrape = request(&format!("{}/metrics", exporter.url));
        thread::scope(|scope| {
            scope.spawn(move || while scrape.try_clone().unwrap().send().is_ok() {});
            thread::sleep(Duration::from_millis(fastrand::u64(..60)));
            let recorded =
                read_within(&exporter, "fetch", TimeRange { start: started, ..TimeRange::ALL }).unwrap();
            finished.extend(recorded.iter().flat_map(|series| series.values()).map(|it| it.1 as u64));
            thread::sleep(Duration::from_micros(fastrand::u64(..20_000)));
            drop(exporter);
        });
    }
    let mut reader = Reader::new(job_directory(state.path(), "a"), &MemoryLimit::default());
    let all = reader.select(&Query::new("m", TimeRange::ALL).unwrap()).unwrap();
    assert_eq!(reader.damaged(), []);
    let mut values: Vec<u64> = all.iter().flat_map(|series| series.values()).map(|it| it.1 as u64).collect();
    values.sort_unstable();
    assert!(values.chunk_by(u64::eq).all(|round| round.len() as u64 == SERIES));
    assert!(finished.len() > 10 && finished.is_subset(&BTreeSet::from_iter(values)));
}

#[test]
fn a_directory_that_fails_shows_in_the_log_the_page_and_a_metric_until_it_is_back() {
    let target = counting_target(3);
    let exporter = recording("state_dir: state", &target);
    let failing = || exporter.own(r#"promprune_history_failing{job_name="a"}"#);
    exporter.get("/metrics");
    assert_eq!((fetches_recorded(&exporter), failing()), (vec![0], Some(0.0)));

    let (directory, away) = (exporter.folder.path("state/history/a"), exporter.folder.path("away"));
    fs::rename(&directory, &away).unwrap();
    fs::write(&directory, "").unwrap();
    for lost in 1..=4 {
        exporter.get("/metrics").has(200, "promprune_target_up");
        let series = r#"promprune_history_rounds_lost_total{job_name="a"}"#;
        eventually("the round is counted as lost", || exporter.own(series) == Some(f64::from(lost)));
    }
    exporter.get("/").has(200, "history cannot record: cannot create");
    assert_eq!((failing(), exporter.log().matches("history cannot record").count()), (Some(1.0), 2));

    fs::remove_file(&directory).unwrap();
    fs::rename(&away, &directory).unwrap();
    exporter.get("/metrics");
    assert_eq!(fetches_recorded(&exporter), [0, 5]);
    assert!(exporter.log().contains("history can record again"));
}

#[test]
fn after_damage_to_the_open_block_the_next_rounds_go_to_a_new_one() {
    let target = counting_target(3);
    let exporter = recording("state_dir: state", &target);
    exporter.get("/metrics");
    assert_eq!(fetches_recorded(&exporter), [0]);
    let labels = files(&exporter.folder.path("state/history")).remove(0);
    fs::write(&labels, "damaged").unwrap();
    assert!(fetches_recorded(&exporter).is_empty());

    let name = labels.file_name().unwrap().to_str().unwrap();
    exporter.get("/").has(200, name);
    assert!(exporter.log().contains(name));
    assert_eq!(exporter.own(r#"promprune_history_damaged_files{job_name="a"}"#), Some(2.0));
    exporter.get("/metrics");
    assert_eq!(fetches_recorded(&exporter), [1]);
}

#[test]
fn twenty_heavy_queries_at_once_fail_no_scrape_and_lose_no_round() {
    let target = counting_target(3000);
    let exporter = recording("state_dir: state\nmemory_limit: 128MiB", &target);
    (0..20).for_each(|_| drop(exporter.get("/metrics")));
    let queries_ended = AtomicBool::new(false);
    let scrapes = thread::scope(|scope| {
        let queries: Vec<_> =
            (0..20).map(|_| scope.spawn(|| read(&exporter, "m").map(|all| all.len()))).collect();
        let scraper = scope.spawn(|| {
            let scrape = |_: &u64| {
                exporter.scrape_within(30.0).has(200, "promprune_series_read 3001");
                thread::sleep(Duration::from_millis(200));
                queries_ended.load(SeqCst)
            };
            (21..).find(scrape).unwrap()
        });
        let outcomes: Vec<_> = queries.into_iter().map(|query| query.join()).collect();
        queries_ended.store(true, SeqCst);
        assert!(outcomes.iter().all(|it| matches!(it, Ok(Ok(3000..)))), "{outcomes:?}");
        scraper.join().unwrap()
    });
    assert_eq!(fetches_recorded(&exporter), Vec::from_iter(0..scrapes));
}
