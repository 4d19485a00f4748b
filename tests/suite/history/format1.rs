//! Format 1, which release 0.2.0 stored, opens whole: in place, and through its conversion.
//!
//! The fixtures are what that format's writer made of the bodies here and in `format.rs`. Change none of them.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use promprune::history::{
    BucketSettings, HistorySettings, Query, QueryError, Reader, TimeRange, Timestamp, give_back_room,
    job_directory, recorded_jobs,
};
use promprune::memory::MemoryLimit;
use promprune::model::MetricType;
use tempfile::TempDir;

use super::format::{START, body, model as v1};
use crate::support::eventually;
use crate::support::recorded::{MINUTE, Model, Rig, Samples, files, samples, settings, size};
use crate::support::s3::S3;

/// By their paths under `state_dir`.
type Files = BTreeMap<PathBuf, Vec<u8>>;

fn files_in(state_dir: &Path) -> Files {
    let entry = |path: PathBuf| (path.strip_prefix(state_dir).unwrap().to_owned(), fs::read(&path).unwrap());
    files(state_dir).into_iter().map(entry).collect()
}

fn fixture(name: &str) -> Files {
    files_in(&Path::new("tests/fixtures/history").join(name))
}

fn state_with(files: &Files) -> TempDir {
    let state_dir = tempfile::tempdir().unwrap();
    for (path, bytes) in files {
        let path = state_dir.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
    state_dir
}

/// `v1-superseded` has the files of four rounds, and also those that their compaction wrote.
fn add_superseded(model: &mut Model, rounds: std::ops::Range<u32>) {
    for round in rounds {
        let body = body(100 + 3 * round) + &format!("twin{{a=\"1\",b=\"2\"}} {round}\n");
        model.add(START + MINUTE * 33 / 2 + MINUTE * round, &[("b0", Some(&body))]);
    }
}

/// `v1-floods` has more than one row group, and more than one row of a name.
fn floods() -> Model {
    let mut model = Model::default();
    for round in 0..3 {
        let names = (0..2100).map(|n| format!("n{n}_names {}\n", n + round));
        let sets = (2000 * round..30_000).map(|n| format!("sets{{n=\"{n}\"}} {}\n", n % 7 + round));
        model.add(START + MINUTE * round, &[("b0", Some(&String::from_iter(names.chain(sets))))]);
    }
    model
}

/// To the last round, after which every series would go stale.
fn range_of(expected: &Samples) -> TimeRange {
    let end = expected.values().flatten().map(|&(time, _)| Timestamp(time)).max().unwrap();
    TimeRange { end, ..TimeRange::ALL }
}

fn reader(state_dir: &Path) -> Reader {
    Reader::new(job_directory(state_dir, "a"), &MemoryLimit::default(), Timestamp::now())
}

fn assert_gives(state_dir: &Path, expected: &Samples) {
    let mut reader = reader(state_dir);
    let all = reader.select(&Query::new("*", range_of(expected)).unwrap()).unwrap();
    assert_eq!(reader.damaged(), []);
    let all = samples(&all);
    // One series at a time, so that a failure does not print a flood.
    for series in all.keys().chain(expected.keys()) {
        assert_eq!(all.get(series), expected.get(series), "{series}");
    }
}

fn old_directories(state_dir: &Path) -> usize {
    fs::read_dir(job_directory(state_dir, "a"))
        .unwrap()
        .flatten()
        .filter(|entry| entry.path().is_dir())
        .count()
}

fn start(files: &Files) -> Rig {
    Rig::start(state_with(files), settings(), MemoryLimit::default())
}

fn wait_for_conversion(rig: &Rig) {
    eventually("all is converted", || old_directories(rig.state_dir.path()) == 0);
    rig.wait_for_compaction();
}

/// Checks the answers of the files as they are, and of what an exporter makes of them. Gives the latter.
fn assert_opens(files: &Files, model: &Model) -> Files {
    let expected = model.select("*", TimeRange::ALL);
    let state_dir = state_with(files);
    assert_gives(state_dir.path(), &expected);
    assert!(files_in(state_dir.path()) == *files);

    let rig = start(files);
    wait_for_conversion(&rig);
    assert_gives(rig.state_dir.path(), &expected);
    assert_eq!(rig.history.status().errors().next(), None);
    files_in(rig.state_dir.path())
}

/// A query through the exporter's own history.
fn ask(rig: &Rig, range: TimeRange) -> Result<Samples, QueryError> {
    let query = Query::new("*", range).unwrap();
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    runtime.block_on(rig.history.read(move |reader| Ok(samples(&reader.select(&query)?))))
}

#[test]
fn values_types_and_what_was_left_out_are_kept() {
    let converted = assert_opens(&fixture("v1"), &v1());
    let all =
        reader(state_with(&converted).path()).select(&Query::new("*", TimeRange::ALL).unwrap()).unwrap();
    let type_of = |name| all.iter().find(|series| &*series.metric.name == name).unwrap().metric.metric_type;
    assert_eq!(["in_total", "h_bucket"].map(type_of), [MetricType::Counter, MetricType::Histogram]);

    let rig = start(&fixture("v1-left-out"));
    wait_for_conversion(&rig);
    for state_dir in [Path::new("tests/fixtures/history/v1-left-out"), rig.state_dir.path()] {
        let mut reader = reader(state_dir);
        let all = reader.select(&Query::new("*", TimeRange { start: START, end: START }).unwrap()).unwrap();
        let warning = "history left out junk of b: a series was over limits.labels (at 2026-01-01T00:00:00Z)";
        assert_eq!((all.len(), reader.warnings()), (4, vec![warning.to_owned()]));
    }
}

#[test]
fn with_a_bucket_a_holder_and_a_standby_convert_and_then_upload() {
    let expected = v1().select("*", TimeRange::ALL);
    for is_holder in [true, false] {
        let s3 = S3::start();
        let bucket = Some(BucketSettings::of(s3.bucket("a")));
        let memory = MemoryLimit::default();
        let rig = Rig::start_with_bucket(state_with(&fixture("v1")), settings(), bucket, memory.clone());
        rig.history.set_holder(is_holder);
        wait_for_conversion(&rig);
        eventually("all is uploaded", || rig.history.status().bucket.unwrap().backlog_bytes == 0);

        let mut reader = Reader::in_bucket(s3.bucket("a"), &memory, Timestamp::now());
        let all = reader.select(&Query::new("*", range_of(&expected)).unwrap()).unwrap();
        assert_eq!(samples(&all), expected);
        assert_eq!(rig.history.status().errors().next(), None);
    }
}

#[test]
fn floods_are_converted_in_little_memory() {
    let expected = floods().select("*", TimeRange::ALL);
    // The smaller limit takes one round at a time, and both need several label tables.
    for memory in [64 << 20, 16 << 20].map(MemoryLimit::new) {
        let rig = Rig::start(state_with(&fixture("v1-floods")), settings(), memory);
        wait_for_conversion(&rig);
        assert_gives(rig.state_dir.path(), &expected);
    }
}

#[test]
fn a_compaction_that_was_cut_short_at_any_step_counts_no_round_twice() {
    let mut model = Model::default();
    add_superseded(&mut model, 0..4);
    let all = fixture("v1-superseded");
    let is_merged = |path: &Path| {
        let parts = Vec::from_iter(path.file_stem().unwrap().to_str().unwrap().split('-'));
        parts[1] != parts[2]
    };
    let mut files = all.clone();
    files.retain(|path, _| !is_merged(path));
    files.insert(all.keys().next().unwrap().with_file_name(".writing-x"), b"half".to_vec());
    for kind in ["labels-", "samples-"] {
        let of_kind = all.keys().filter(|path| path.file_name().unwrap().to_str().unwrap().starts_with(kind));
        let (merged, inputs): (Vec<_>, Vec<_>) = of_kind.partition(|path| is_merged(path));
        assert_opens(&files, &model);
        files.insert(merged[0].clone(), all[merged[0]].clone());
        for input in inputs {
            assert_opens(&files, &model);
            files.remove(input);
        }
    }
}

#[test]
fn a_conversion_that_was_cut_short_at_any_step_loses_and_doubles_nothing() {
    let mut files = fixture("v1");
    let old = Vec::from_iter(files.keys().cloned());
    files.insert("history/a/.writing-x".into(), b"half".to_vec());
    let converted = assert_opens(&files, &v1());
    assert_eq!(converted.len(), 4, "{:?}", converted.keys());
    // Both are in the order of time, and a directory's labels come before its samples.
    let mut blocks = converted.into_iter();
    for path in old.iter().rev() {
        if path.file_name().unwrap().to_str().unwrap().starts_with("samples-") {
            files.extend(blocks.next_back());
            assert_eq!(assert_opens(&files, &v1()).len(), 4);
        }
        files.remove(path);
        assert_eq!(assert_opens(&files, &v1()).len(), 4);
    }
}

#[test]
fn a_history_that_is_stopped_while_it_converts_goes_on_and_answers() {
    let expected = floods().select("*", TimeRange::ALL);
    let mut rig = start(&fixture("v1-floods"));
    for pause in [0, 5, 20, 50, 100, 200] {
        std::thread::sleep(Duration::from_millis(pause));
        rig = rig.restart();
    }
    assert!(ask(&rig, range_of(&expected)).unwrap() == expected);
    wait_for_conversion(&rig);
    assert_eq!(rig.blocks(), [3]);
}

#[test]
fn where_the_clock_had_stepped_back_the_directory_that_starts_first_still_wins() {
    let mut files = fixture("v1");
    files.extend(fixture("v1-superseded"));
    let mut model = v1();
    add_superseded(&mut model, 2..4);
    assert_opens(&files, &model);
}

#[test]
fn a_damaged_file_is_named_and_its_rounds_alone_are_missing() {
    let state_dir = state_with(&fixture("v1"));
    let whole = v1().select("*", TimeRange::ALL);
    let query = Query::new("*", range_of(&whole)).unwrap();
    for path in files(state_dir.path()) {
        let name = path.file_stem().unwrap().to_str().unwrap();
        let times: Vec<i64> = name.split('-').skip(1).map(|time| time.parse().unwrap()).collect();
        // The rounds of a directory build on its labels.
        let is_open_labels = name.starts_with("labels") && times[0] >= (START + MINUTE * 16).0;
        let last = if is_open_labels { i64::MAX } else { times[1] };
        let mut rest = v1();
        rest.forget(|time| (times[0]..=last).contains(&time.0));
        let rest = rest.select("*", TimeRange::ALL);

        let good = fs::read(&path).unwrap();
        let flipped = (0..good.len()).step_by(13).map(|at| {
            let mut bytes = good.clone();
            bytes[at] ^= 1 << (at % 8);
            bytes
        });
        let mut noticed = 0;
        for bytes in flipped.chain([Vec::new(), good[..good.len() / 2].to_vec(), vec![0; good.len()]]) {
            fs::write(&path, bytes).unwrap();
            let mut reader = reader(state_dir.path());
            let all = samples(&reader.select(&query).unwrap());
            let is_named = reader.damaged().iter().any(|damage| Path::new(&damage.place) == path);
            assert_eq!(&all, if is_named { &rest } else { &whole }, "{name}: {:?}", reader.damaged());
            noticed += usize::from(is_named);
        }
        assert!(noticed > 25, "{name}");
        fs::write(&path, good).unwrap();
    }
}

#[test]
fn a_file_without_its_labels_is_shown_and_kept_until_it_is_deleted() {
    let mut old = fixture("v1");
    old.pop_first();
    let rig = start(&old);
    eventually("the rest is converted", || old_directories(rig.state_dir.path()) == 1);
    eventually("it is shown", || !rig.history.status().damaged.is_empty());
    let damage = rig.history.status().damaged.remove(0);
    assert_eq!(damage.cause, "a labels file that it needs is missing");

    fs::remove_file(&damage.place).unwrap();
    let rest = v1().select("*", TimeRange { start: START + MINUTE * 16, ..TimeRange::ALL });
    assert_eq!(ask(&rig, range_of(&rest)).unwrap(), rest);
    assert_eq!((rig.history.status().damaged, old_directories(rig.state_dir.path())), (Vec::new(), 0));
}

#[test]
fn a_file_that_cannot_be_read_is_not_damaged_and_a_query_converts_it_once_it_can_be() {
    let expected = v1().select("*", TimeRange::ALL);
    for (path, bytes) in fixture("v1").into_iter().take(2) {
        let state_dir = state_with(&fixture("v1"));
        let path = state_dir.path().join(path);
        fs::remove_file(&path).unwrap();
        std::os::unix::fs::symlink(state_dir.path(), &path).unwrap();
        let rig = Rig::start(state_dir, settings(), MemoryLimit::default());
        let names_it = |error: &String| error.contains(&format!("{}: Is a directory", path.display()));
        eventually("the error is shown", || rig.history.status().errors().any(names_it));
        assert!(names_it(&ask(&rig, range_of(&expected)).unwrap_err().to_string()));
        assert_eq!(rig.history.status().damaged, []);

        fs::remove_file(&path).unwrap();
        fs::write(&path, bytes).unwrap();
        assert_eq!(ask(&rig, range_of(&expected)).unwrap(), expected);
        assert_eq!(old_directories(rig.state_dir.path()), 0);
    }
}

#[test]
fn files_that_are_not_converted_count_to_max_size_and_expire() {
    let mut damaged = fixture("v1");
    damaged.values_mut().for_each(|bytes| *bytes = vec![0; 100 << 10]);
    let rig = start(&damaged);
    eventually("all are shown", || rig.history.status().damaged.len() == 4);
    let status = rig.history.status();
    assert_eq!(status.bytes, size(&rig.directory()));
    assert_eq!(status.range, Some(TimeRange { start: START, end: START + MINUTE * 18 }));

    rig.history.reload(HistorySettings { max_size: status.bytes - 1, ..settings() });
    eventually("the oldest goes", || size(&rig.directory()) == 400 << 10);
    rig.history.reload(HistorySettings { retention: MINUTE, ..settings() });
    eventually("all expire", || old_directories(rig.state_dir.path()) == 0);
}

#[test]
fn a_job_that_is_no_longer_recorded_is_listed_and_gives_back_its_room() {
    let state_dir = state_with(&fixture("v1"));
    assert_eq!(recorded_jobs(state_dir.path()).unwrap(), ["a"]);
    assert!(give_back_room(state_dir.path()));
    assert_gives(
        state_dir.path(),
        &v1().select("*", TimeRange { start: START + MINUTE * 16, ..TimeRange::ALL }),
    );
    while give_back_room(state_dir.path()) {}
    assert_eq!(old_directories(state_dir.path()), 0);
}
