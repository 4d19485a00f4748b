//! `memory_limit` covers the config and its rules: with many jobs, with large files, and through reloads.
#![cfg(target_os = "linux")]

use super::memory::{MIB, RELEASE_CODE_BYTES, data_bytes};
use crate::support::eventually;
use crate::support::exporter::{Exporter, Folder};
use crate::support::target::Target;

const LIMIT: u64 = 64 * MIB;

/// `keys` gives each job's rules by its number.
fn config(target: &Target, jobs: usize, keys: fn(usize) -> String) -> String {
    let job = |n| format!("  - {{name: j{n}, targets: [{}], {}}}\n", target.yaml(), keys(n));
    format!("memory_limit: {LIMIT}\njobs:\n{}", (0..jobs).map(job).collect::<String>())
}

fn from_the_file(_: usize) -> String {
    "rules: [r.yaml]".to_owned()
}

fn rules_of_its_own(n: usize) -> String {
    format!("rules: [pulsar], metric_relabel_configs: [{{action: labeldrop, regex: l{n}}}]")
}

/// It drops the metric `first`, and has `count` rules more.
fn rules(first: &str, count: usize) -> String {
    let more: String = (0..count).map(|n| format!("  - drop: 'm{n}{{topic=\"t{n}\"}}'\n")).collect();
    format!("rules:\n  - drop: {first}\n{more}")
}

fn assert_within_the_limit(exporter: &Exporter) {
    let peak = data_bytes(exporter, true) + RELEASE_CODE_BYTES;
    assert!(peak < LIMIT, "the peak was {} MiB", peak / MIB);
}

/// Returns once a reload has had this outcome.
fn reload(exporter: &Exporter, outcome: &str, change: impl FnOnce()) {
    let count = || exporter.own(&format!("promprune_config_reloads_total{{outcome=\"{outcome}\"}}"));
    let before = count();
    change();
    eventually("it has reloaded", || count() > before);
}

#[test]
fn hundreds_of_jobs_share_their_rules_and_reloads_leave_nothing_behind() {
    const JOBS: usize = 200;
    let target = Target::serving("a 1\nb 1\n");
    let with_the_pack = |dropped| rules(dropped, 0) + "  - use: pulsar\n";
    let exporter =
        Folder::new().with("r.yaml", with_the_pack("a")).serve(&config(&target, JOBS, from_the_file));
    let scrape_all = |kept: &str| {
        (0..JOBS).for_each(|n| drop(exporter.get(&format!("/metrics/j{n}")).has(200, kept)));
        exporter.own(r#"promprune_memory_charged_bytes{use="config"}"#).unwrap()
    };
    let charged = scrape_all("\nb 1\n");
    reload(&exporter, "success", || exporter.signal("HUP"));
    for (dropped, kept) in [("b", "\na 1\n"), ("a", "\nb 1\n")] {
        reload(&exporter, "success", || exporter.folder.write("r.yaml", with_the_pack(dropped)));
        assert_eq!(scrape_all(kept), charged);
    }
    assert_within_the_limit(&exporter);
}

#[test]
fn a_plan_that_fits_only_once_is_shared_across_reloads() {
    let target = Target::serving("a 1\nb 1\n");
    let exporter = Folder::new().with("r.yaml", rules("a", 7000)).serve(&config(&target, 1, from_the_file));
    reload(&exporter, "success", || exporter.signal("HUP"));
    let other_keys = |_| "rules: [r.yaml], timeout: 1m".to_owned();
    reload(&exporter, "success", || exporter.folder.write("config.yaml", config(&target, 2, other_keys)));
    exporter.get("/metrics/j1").has(200, "promprune_series_written 1\n");
    assert_within_the_limit(&exporter);
}

#[test]
fn a_reload_that_cannot_fit_is_refused_and_the_old_config_serves() {
    let target = Target::serving("a 1\nb 1\n");
    let first = config(&target, 1, from_the_file);
    let exporter = Folder::new().with("r.yaml", rules("a", 0)).serve(&first);
    let regexes: Vec<_> = (0..200).map(|n| format!(r#"'{{t=~"\\pL{{{}}}{n}"}}'"#, 20 + n % 3)).collect();
    for (file, content, cause) in [
        ("r.yaml", rules("b", 100_000), "the rules of r.yaml would take"),
        ("r.yaml", format!("rules: [drop: [{}]]", regexes.join(", ")), "the rules would take"),
        ("config.yaml", config(&target, 300, rules_of_its_own), "would take"),
        ("config.yaml", config(&target, 50_000, from_the_file), "config.yaml would take"),
    ] {
        reload(&exporter, "failure", || exporter.folder.write(file, content));
        exporter
            .get("/")
            .has(200, &format!("{cause} the process over the memory limit of 64.0 MiB (memory_limit)"));
        exporter.get("/metrics/j0").has(200, "\nb 1\n");
        reload(&exporter, "success", || {
            exporter.folder.write("r.yaml", rules("a", 0));
            exporter.folder.write("config.yaml", &first);
        });
    }
    assert_within_the_limit(&exporter);
}

#[test]
fn a_config_that_cannot_fit_does_not_start() {
    let target = Target::serving("");
    let folder = Folder::new().with("c.yaml", config(&target, 300, rules_of_its_own));
    let refused = folder.command().args(["--config=c.yaml", "--listen=127.0.0.1:0"]).output().unwrap();
    let error = String::from_utf8_lossy(&refused.stderr);
    assert!(
        !refused.status.success() && error.contains("c.yaml:") && error.contains("(memory_limit)"),
        "{error}"
    );
}
