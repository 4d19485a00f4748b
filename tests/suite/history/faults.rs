//! What goes wrong around history fails no scrape, and loses no round that was finished.

use std::collections::BTreeSet;
use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use promprune::history::{Query, QueryError, Reader, Series, TimeRange, Timestamp, job_directory};
use promprune::memory::MemoryLimit;

use super::serving::{EVERY_ROUND, config, start};
#[cfg(target_os = "linux")]
use crate::support::clock::{Clock, Disk};
use crate::support::eventually;
use crate::support::exporter::{Exporter, Folder};
use crate::support::recorded::{MINUTE, Rig, files, read, read_within, settings};
use crate::support::target::{Target, ok};

/// Every series has the number of the fetch as its value, and some of them are new each time.
fn counting_target(series: u64) -> Target {
    let target = Target::serving("");
    let fetches = Arc::new(AtomicU64::new(0));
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
    read(exporter, "fetch")
        .unwrap()
        .iter()
        .flat_map(|series| series.values())
        .map(|(_, value)| value as u64)
        .collect()
}

#[test]
fn a_hundred_kills_lose_no_finished_round_and_leave_none_half_written() {
    const SERIES: u64 = 100;
    let target = counting_target(SERIES);
    let state = tempfile::tempdir().unwrap();
    let mut finished = BTreeSet::new();
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..100 {
        let started = Timestamp::now();
        let exporter = recording(&format!("state_dir: {}", state.path().display()), &target);
        // The query waits for these rounds, so each start finishes some, however slow the machine is.
        let rounds = random.usize(1..4);
        (0..rounds).for_each(|_| drop(exporter.get("/metrics").has(200, "promprune_target_up")));
        let recorded =
            read_within(&exporter, "fetch", TimeRange { start: started, ..TimeRange::ALL }).unwrap();
        let before = finished.len();
        finished.extend(recorded.iter().flat_map(Series::values).map(|(_, fetch)| fetch as u64));
        assert!(finished.len() > before);

        // The kill comes as one of these responses arrives, which is when its round is on its way to the disk,
        // or once that round has made a file or two.
        (0..random.usize(1..6)).for_each(|_| drop(exporter.get("/metrics")));
        let files_before = files(state.path()).len();
        let more_files = random.usize(..3);
        for _ in 0..20 {
            if files(state.path()).len() >= files_before + more_files {
                break;
            }
        }
        drop(exporter);
    }
    let mut reader = Reader::new(job_directory(state.path(), "a"), &MemoryLimit::default(), Timestamp::now());
    let all = reader.select(&Query::new("m", TimeRange::ALL).unwrap()).unwrap();
    assert_eq!(reader.damaged(), []);
    let mut values: Vec<u64> =
        all.iter().flat_map(|series| series.values()).map(|(_, value)| value as u64).collect();
    values.sort_unstable();
    assert!(values.chunk_by(u64::eq).all(|round| round.len() as u64 == SERIES));
    assert!(finished.len() >= 100 && finished.is_subset(&BTreeSet::from_iter(values)));
}

#[test]
fn a_directory_that_fails_shows_in_the_log_the_page_and_a_metric_until_it_is_back() {
    let target = counting_target(3);
    let exporter = recording("state_dir: state", &target);
    let failing = || exporter.own(r#"promprune_history_failing{job_name="a"}"#);
    exporter.get("/metrics");
    assert_eq!((fetches_recorded(&exporter), failing()), (vec![0], Some(0.0)));

    let directory = exporter.folder.path("state/history/a");
    let away = exporter.folder.path("away");
    fs::rename(&directory, &away).unwrap();
    fs::write(&directory, "").unwrap();
    for lost in 1..=4 {
        exporter.get("/metrics").has(200, "promprune_target_up");
        let series = r#"promprune_history_rounds_lost_total{job_name="a"}"#;
        eventually("the round is counted as lost", || exporter.own(series) == Some(f64::from(lost)));
    }
    exporter.get("/").has(200, "history cannot record: cannot write to");
    assert_eq!((failing(), exporter.log().matches("history cannot record").count()), (Some(1.0), 1));

    fs::remove_file(&directory).unwrap();
    fs::rename(&away, &directory).unwrap();
    exporter.get("/metrics");
    assert_eq!(fetches_recorded(&exporter), [0, 5]);
    assert!(exporter.log().contains("history can record again"));
}

#[test]
fn a_damaged_block_is_named_everywhere_and_the_next_rounds_do_not_need_it() {
    let target = counting_target(3);
    let exporter = recording("state_dir: state", &target);
    exporter.get("/metrics");
    assert_eq!(fetches_recorded(&exporter), [0]);
    let block = files(&exporter.folder.path("state/history")).remove(0);
    fs::write(&block, "damaged").unwrap();
    let name = block.file_name().unwrap().to_str().unwrap();
    assert!(read(&exporter, "fetch").is_err_and(|(status, cause)| status == 422 && cause.contains(name)));
    exporter.get("/").has(200, name);
    assert!(exporter.log().contains(name));
    assert_eq!(exporter.own(r#"promprune_history_damaged_files{job_name="a"}"#), Some(1.0));
    let after_damage = TimeRange { start: Timestamp::now(), ..TimeRange::ALL };
    exporter.get("/metrics");
    let all = read_within(&exporter, "fetch", after_damage).unwrap();
    assert_eq!(Vec::from_iter(all[0].values().map(|(_, fetch)| fetch)), [1.0]);
}

#[cfg(unix)]
#[test]
fn a_read_that_fails_is_an_error_of_the_query_or_the_compaction_and_no_damage() {
    let mut rig = Rig::new(settings());
    (0..2).for_each(|round| rig.record(Timestamp(0) + MINUTE * round, &[("b", Some("m 1\n"))]));
    // A directory can be opened like a file, and then every read fails.
    let path = files(&rig.directory()).pop().unwrap();
    fs::remove_file(&path).unwrap();
    fs::create_dir_all(path.join("an entry that gives the directory a size")).unwrap();

    let mut reader = rig.reader();
    assert!(matches!(reader.select(&Query::new("m", TimeRange::ALL).unwrap()), Err(QueryError::Io(_))));
    assert!(matches!(reader.search("m", TimeRange::ALL), Err(QueryError::Io(_))));
    assert_eq!(reader.damaged(), []);
    rig.history.compact_now();
    eventually("compaction fails", || !rig.history.status().upkeep_errors.is_empty());
    assert_eq!(rig.history.status().damaged, []);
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
        assert!(outcomes.iter().all(|outcome| matches!(outcome, Ok(Ok(3000..)))), "{outcomes:?}");
        scraper.join().unwrap()
    });
    assert_eq!(fetches_recorded(&exporter), Vec::from_iter(0..scrapes));
}

#[cfg(target_os = "linux")]
#[test]
fn a_stalled_disk_holds_up_no_scrape_page_reload_or_stop() {
    let target = counting_target(3);
    let clock = Clock::new();
    let with_keys = |keys: &str| config("state_dir: state", &format!("targets: [{}], {keys}", target.yaml()));
    let folder =
        Folder::new().with("rules.yaml", "rules: [drop: '*']").with("config.yaml", with_keys(EVERY_ROUND));
    let mut exporter = folder.serve_with(|command| {
        clock.attach(command).args(["--config", "config.yaml", "--listen", "127.0.0.1:0"])
    });
    clock.set_disk(Disk::Stalled);
    for _ in 0..4 {
        exporter.get("/metrics").has(200, "promprune_target_up");
        clock.advance(Duration::from_secs(30));
    }
    eventually("the stall shows", || exporter.get("/").text.contains("the disk is too slow"));

    let has_history = || exporter.own(r#"promprune_history_failing{job_name="a"}"#).is_some();
    for (keys, is_on) in [("timeout: 20s", false), (EVERY_ROUND, true)] {
        exporter.folder.write("config.yaml", with_keys(keys));
        exporter.signal("HUP");
        eventually("the reload applies", || has_history() == is_on);
        exporter.get("/metrics").has(200, "promprune_target_up");
    }
    clock.set_disk(Disk::Healthy);
    eventually("the rounds that waited are written", || fetches_recorded(&exporter) == [0, 1, 2, 3, 5]);

    clock.set_disk(Disk::Stalled);
    exporter.get("/metrics");
    exporter.signal("TERM");
    assert!(exporter.wait().success());
    assert!(exporter.folder.path("state/checkpoint").exists());
}
