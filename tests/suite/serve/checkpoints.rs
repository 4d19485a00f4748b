//! A lone process with a `state_dir`: restarts that lose nothing, and checkpoints that must not be used.

use std::fs;
use std::path::Path;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::{MERGE, SENT, sent};
use crate::support::clock::Clock;
use crate::support::eventually;
use crate::support::exporter::{Exporter, Folder, job};
use crate::support::target::Target;

const RESTORED: &str = r#"promprune_checkpoints_total{outcome="restored"}"#;
const DISCARDED: &str = r#"promprune_checkpoints_total{outcome="discarded"}"#;
/// Where the version, the checksum and the content of a checkpoint begin.
const VERSION_AT: usize = "promprune checkpoint\n".len();
const CHECKSUM_AT: usize = VERSION_AT + 4;
const CONTENT_AT: usize = CHECKSUM_AT + 4;

fn config(state: &Folder, keys: &str) -> String {
    format!("state_dir: '{}'\n{}", state.path("").display(), job(&format!("rules: [r.yaml], {keys}")))
}

fn start(state: &Folder, rules: &str, keys: &str) -> Exporter {
    Folder::new().with("r.yaml", rules).serve(&config(state, keys))
}

fn start_on(clock: &Clock, config: &str) -> Exporter {
    let folder = Folder::new().with("r.yaml", MERGE).with("config.yaml", config);
    folder.serve_with(|command| {
        clock.attach(command).args(["--config", "config.yaml", "--listen", "127.0.0.1:0"])
    })
}

fn outcomes(exporter: &Exporter) -> [f64; 2] {
    [RESTORED, DISCARDED].map(|outcome| exporter.own(outcome).unwrap())
}

fn merging(state: &Folder, target: &Target) -> Exporter {
    start(state, MERGE, &format!("targets: ['http://user:hunter2@{}/metrics?key=hunter3']", target.address))
}

fn stop(mut exporter: Exporter) {
    exporter.signal("TERM");
    assert!(exporter.wait().success(), "{}", exporter.log());
}

fn total_at(exporter: &Exporter, target: &Target, path: &str, count: u64) -> f64 {
    target.serve(&sent(count));
    exporter.get(path).value(SENT).unwrap()
}

/// The same checkpoint, as if it had been taken at `time`.
fn taken_at(checkpoint: &[u8], time: SystemTime) -> Vec<u8> {
    #[derive(Serialize, Deserialize)]
    struct Start(SystemTime);
    let (Start(_), rest) = postcard::take_from_bytes(&checkpoint[CONTENT_AT..]).unwrap();
    with_content(checkpoint, &[&postcard::to_stdvec(&Start(time)).unwrap(), rest].concat())
}

fn with_content(checkpoint: &[u8], content: &[u8]) -> Vec<u8> {
    [&checkpoint[..CHECKSUM_AT], &crc32fast::hash(content).to_le_bytes(), content].concat()
}

#[test]
fn rules_that_change_during_the_restore_are_reloaded() {
    let state = Folder::new();
    let target = Target::serving("old 1\nnew 1\n");
    let folder = Folder::new().with("r.yaml", "rules: [drop: new]");
    // The exporter waits at a pipe until it is closed, as it would at a large checkpoint.
    let pipe = state.path("checkpoint");
    let rules = folder.path("r.yaml");
    assert!(std::process::Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    std::thread::spawn(move || {
        let _being_read = fs::File::create(pipe).unwrap();
        fs::write(rules, "rules: [drop: old]").unwrap();
    });
    let keys = format!("rules: [r.yaml], targets: [{}]", target.yaml());
    let exporter = folder.serve(&format!("state_dir: '{}'\n{}", state.path("").display(), job(&keys)));
    eventually("the new rules apply", || exporter.get("/metrics").value("new") == Some(1.0));
}

#[test]
fn a_clean_restart_loses_no_increase_and_a_crash_starts_at_0() {
    let state = Folder::new();
    let target = Target::serving("");
    let named = format!("/metrics?target={}", target.address);
    let first = merging(&state, &target);
    assert_eq!([1000, 1010].map(|count| total_at(&first, &target, "/metrics", count)), [0.0, 10.0]);
    assert_eq!([1010, 1013].map(|count| total_at(&first, &target, &named, count)), [0.0, 3.0]);
    stop(first);
    assert!(!String::from_utf8_lossy(&fs::read(state.path("checkpoint")).unwrap()).contains("hunter"));

    // One that is never scraped passes the totals on.
    stop(merging(&state, &target));
    let second = merging(&state, &target);
    assert_eq!(total_at(&second, &target, "/metrics", 1050), 50.0);
    assert_eq!(total_at(&second, &target, &named, 1050), 40.0);
    assert_eq!((second.own(RESTORED), second.own(DISCARDED)), (Some(1.0), Some(0.0)));
    drop(second);

    let after_kill = merging(&state, &target);
    assert_eq!([1100, 1105].map(|count| total_at(&after_kill, &target, "/metrics", count)), [0.0, 5.0]);
}

#[test]
fn a_checkpoint_in_doubt_is_named_and_ignored() {
    let state = Folder::new();
    let target = Target::serving("");
    let first = merging(&state, &target);
    assert_eq!([1000, 1010].map(|count| total_at(&first, &target, "/metrics", count)), [0.0, 10.0]);
    stop(first);
    let good = fs::read(state.path("checkpoint")).unwrap();
    let changed = |at: usize, byte: u8| [&good[..at], &[byte], &good[at + 1..]].concat();
    for (content, reason) in [
        (Vec::new(), "cut short"),
        (good[..good.len() - 1].to_vec(), "cut short"),
        (changed(good.len() / 2, !good[good.len() / 2]), "damaged"),
        (changed(VERSION_AT, 200), "from a newer release"),
        (b"sent_total 1\n".to_vec(), "not a checkpoint"),
        (taken_at(&good, SystemTime::now() - Duration::from_hours(2)), "too old"),
    ] {
        state.write("checkpoint", content);
        let exporter = merging(&state, &target);
        let log = exporter.log();
        assert!(log.contains(reason) && log.contains(&*state.path("checkpoint").to_string_lossy()), "{log}");
        assert_eq!(
            (total_at(&exporter, &target, "/metrics", 1050), exporter.own(DISCARDED)),
            (0.0, Some(1.0))
        );
        assert!(!state.path("checkpoint").exists());
    }
}

#[test]
fn a_restart_outlasts_a_pause_a_slow_start_and_a_clock_that_is_set_back() {
    let state = Folder::new();
    let target = Target::serving("");
    let clock = Clock::new();
    let config = config(&state, &format!("targets: [{}]", target.yaml()));
    let mut exporter = start_on(&clock, &config);
    total_at(&exporter, &target, "/metrics", 0);
    // Seconds without a scrape before the stop, until the start, and by which the clock is set back.
    for (count, seconds) in (1..).zip([[130, 0, 0], [5 * 3600, 0, 0], [0, 3600, 0], [0, 0, 1], [0, 0, 7200]])
    {
        let [pause, down, back] = seconds.map(Duration::from_secs);
        clock.advance(pause);
        stop(exporter);
        clock.advance(down);
        clock.step_back(back);
        exporter = start_on(&clock, &config);
        assert_eq!(total_at(&exporter, &target, "/metrics", count), count as f64, "{seconds:?}");
        assert_eq!(outcomes(&exporter), [1.0, 0.0], "{seconds:?}");
    }
}

#[test]
fn totals_of_a_job_or_a_target_that_is_gone_are_not_called_restored() {
    let target = Target::serving(&sent(1));
    let named = format!("/metrics?target={}", target.address);
    let clock = Clock::new();
    let listed = format!("targets: [{}]", target.yaml());
    for (path, unasked_hours, name, keys, warning) in [
        ("/metrics", 0, "name: b", &*listed, Some("job a: there is no such job now")),
        ("/metrics", 0, "name: a", "allow: [127.0.0.1]", Some("job a: it has no targets")),
        (&named, 0, "name: a", "targets: ['127.0.0.1:1']", Some("neither lists nor allows it")),
        // As with a pod that has left.
        (&named, 2, "name: a", "targets: ['127.0.0.1:1']", None),
    ] {
        let state = Folder::new();
        let first = start_on(&clock, &config(&state, &listed));
        first.get(path).has(200, SENT);
        clock.advance(Duration::from_hours(unasked_hours));
        stop(first);
        let second = start_on(&clock, &config(&state, keys).replace("name: a", name));
        let log = second.log();
        assert_eq!(log.contains("continue from a checkpoint"), warning.is_none(), "{log}");
        assert!(warning.is_none_or(|warning| log.contains(warning)), "{log}");
        assert_eq!(outcomes(&second), if warning.is_some() { [0.0, 1.0] } else { [1.0, 0.0] });
    }
}

/// The most memory that a running process has had, in MiB.
fn peak_mib(process: u32) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    Some(status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse::<u64>().ok()? >> 10)
}

#[test]
fn a_restart_needs_no_more_memory_than_serving() {
    let state = Folder::new();
    let padding = "x".repeat(1500);
    let body = |count| -> String {
        (0..20_000).map(|topic| format!("c_total{{topic=\"{topic}{padding}\",p=\"0\"}} {count}\n")).collect()
    };
    let target = Target::serving(&body(1));
    let config = config(&state, &format!("targets: [{}], timeout: 5m", target.yaml()));
    let start = |limit| {
        let folder = Folder::new().with("r.yaml", "rules: [{aggregate: c_total, without: [p]}]");
        folder.serve(&format!("memory_limit: {limit}MiB\n{config}"))
    };
    let mut first = start(256);
    first.get("/metrics").has(200, "} 0\n");
    let serving = peak_mib(first.id()).unwrap();
    first.signal("TERM");
    let peaks = std::iter::from_fn(|| peak_mib(first.id()));
    let stopping = peaks.inspect(|_| std::thread::sleep(Duration::from_millis(1))).max().unwrap_or(serving);
    assert!(first.wait().success());
    assert!(stopping <= serving + 5, "{stopping} MiB after {serving} MiB");

    let second = start(256);
    assert!(peak_mib(second.id()).unwrap() < serving);
    target.serve(&body(3));
    second.get("/metrics").has(200, "} 2\n");
    stop(second);

    let too_small = start(40);
    assert!(too_small.log().contains("does not fit in memory_limit"));
}

#[test]
fn a_target_that_fills_the_memory_is_not_refused_after_a_restart() {
    let state = Folder::new();
    let body = |count| -> String {
        (0..90_000).map(|n| format!("sent_total{{partition=\"{n}\"}} {count}\n")).collect()
    };
    let target = Target::serving(&body(1));
    let config = config(&state, &format!("targets: [{}], timeout: 5m", target.yaml()));
    let start = |limit: f64| {
        Folder::new().with("r.yaml", MERGE).serve(&format!("memory_limit: {limit:.0}\n{config}"))
    };
    let first = start(1e9);
    first.get("/metrics").has(200, SENT);
    let needed = first.own(r#"promprune_memory_charged_bytes{use="series"}"#).unwrap();
    stop(first);

    // Three quarters of half of such a small limit can be charged.
    let second = start(needed * 1.3 * 8.0 / 3.0);
    assert!(second.own("promprune_memory_chargeable_bytes").unwrap() < needed * 1.31);
    target.serve(&body(2));
    assert_eq!(second.get("/metrics").value(SENT), Some(90_000.0));
}

#[test]
fn a_start_that_fails_leaves_the_checkpoint_and_a_second_process_is_refused() {
    let state = Folder::new();
    let target = Target::serving(&sent(1));
    let fails = |listen: &str| {
        let mut command = state.command();
        command.args(["--target", &target.address.to_string(), "--state-dir", ".", "--listen", listen]);
        String::from_utf8(command.output().unwrap().stderr).unwrap()
    };
    let first = merging(&state, &target);
    assert!(fails("127.0.0.1:0").contains("another promprune is using it"));
    stop(first);
    assert!(fails(&target.address.to_string()).contains("cannot listen"));
    assert!(state.path("checkpoint").exists());
}

const FIXTURE_RULES: &str = "
rules:
  - {aggregate: [sent_total, backlog], by: [topic], top: {count: 2, of: topic, rank_by: backlog}}
  - {aggregate: 'wait_*', by: []}
";

/// The state of the fixture's broker after so many steps.
fn fixture_body(step: u64, backlog_of_b: u64) -> String {
    let a = 1000 + 10 * step;
    let b = 5000 + 100 * step;
    let waits = 70 + step;
    format!(
        "# TYPE sent_total counter\nsent_total{{topic=\"a\"}} {a}\nsent_total{{topic=\"b\"}} {b}\n\
         backlog{{topic=\"c\"}} 999\nbacklog{{topic=\"a\"}} 100\nbacklog{{topic=\"b\"}} {backlog_of_b}\n# TYPE wait histogram\n\
         wait_bucket{{p=\"0\",le=\"+Inf\"}} {waits}\nwait_sum{{p=\"0\"}} {a}\nwait_count{{p=\"0\"}} {waits}\n"
    )
}

/// The job of the fixture. The target's address is stored, so it is a fixed name that only a proxy sees.
fn fixture_job(state: &Folder, proxy: &Target) -> Exporter {
    start(state, FIXTURE_RULES, &format!("targets: ['broker.invalid:8080'], proxy_url: {}", proxy.yaml()))
}

/// Each fixture is what a release wrote at a clean stop, after scraping `fixture_body(0, 1)` and
/// `fixture_body(1, 1)`. A new format adds one, and none is ever changed or removed.
#[test]
fn the_checkpoint_of_every_format_is_continued() {
    let state = Folder::new();
    let proxy = Target::serving("");
    let writer = fixture_job(&state, &proxy);
    for step in [0, 1] {
        proxy.serve(&fixture_body(step, 1));
        writer.get("/metrics").has(200, "sent_total");
    }
    stop(writer);
    let ours = fs::read(state.path("checkpoint")).unwrap();
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/checkpoints");
    let newest = folder.join(format!("format-{}", ours[VERSION_AT]));
    if !newest.exists() {
        fs::create_dir_all(&folder).unwrap();
        fs::write(&newest, &ours).unwrap();
        panic!("this format had no fixture: commit {}", newest.display());
    }

    for fixture in fs::read_dir(folder).unwrap() {
        let stored = fs::read(fixture.unwrap().path()).unwrap();
        state.write("checkpoint", taken_at(&stored, SystemTime::now()));
        let exporter = fixture_job(&state, &proxy);
        // A new exporter would choose c and b, which is now a little ahead.
        proxy.serve(&fixture_body(3, 101));
        exporter
            .get("/metrics")
            .has(200, "topic=\"a\"} 30\n")
            .has(200, "topic=\"__other__\"} 300\n")
            .has(200, "wait_count{rollup=\"true\"} 3\n");
    }
}

/// The fixture is from a clean stop after three scrapes. Partition a showed 0, 100 and 200. Partition b showed 0,
/// was absent, and showed 50, of which 40 were still owed.
#[test]
fn a_stored_debt_is_paid() {
    let state = Folder::new();
    let proxy = Target::serving("");
    let stored =
        fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/checkpoint-2-owing")).unwrap();
    state.write("checkpoint", taken_at(&stored, SystemTime::now()));
    let exporter =
        start(&state, MERGE, &format!("targets: ['broker.invalid:8080'], proxy_url: {}", proxy.yaml()));
    let totals = [300, 1000].map(|a| {
        proxy.serve(&format!("sent_total{{partition=\"a\"}} {a}\nsent_total{{partition=\"b\"}} 50\n"));
        exporter.get("/metrics").value(SENT).unwrap().round()
    });
    assert_eq!(totals, [320.0, 1050.0]);
}

/// The fixture is from a clean stop after two scrapes, under a budget of 30. The first had the ids 0 and 1, and the
/// second those up to 99, with 1 for each value.
#[test]
fn a_stored_fold_goes_on() {
    let state = Folder::new();
    let proxy = Target::serving("");
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/checkpoint-3-folded");
    state.write("checkpoint", taken_at(&fs::read(fixture).unwrap(), SystemTime::now()));
    proxy.serve(&String::from_iter((0..10).map(|id| format!("sent_total{{id=\"{id}\"}} 3\n"))));
    let keys = format!("targets: ['broker.invalid:8080'], budget: 30, proxy_url: {}", proxy.yaml());
    let page = start(&state, "rules: []", &keys).get("/metrics");
    page.has(200, "{id=\"1\"} 3\nsent_total{id=\"__other__\",rollup=\"true\"} 16\n");
}
