//! No target, job or file holds up another.
#![cfg(target_os = "linux")]

use std::process::Command;

use super::{MERGE, SENT, sent};
use crate::support::exporter::{Exporter, Folder, job};
use crate::support::http::send_raw;
use crate::support::target::{Target, UNTIL_CLOSE};
use crate::support::{DEADLINE, eventually};

/// `count` targets, all served by this one.
fn many(target: &Target, count: usize) -> String {
    (0..count).map(|n| format!("'{}/{n}',", target.address)).collect()
}

/// A target that stops in the middle of each body.
fn stalling() -> Target {
    let target = Target::serving("");
    target.script(|_, out| {
        out.write_all((UNTIL_CLOSE.to_owned() + &"# padding\n".repeat(1000)).as_bytes())?;
        std::thread::sleep(2 * DEADLINE);
        Ok(())
    });
    target
}

fn stalled_bodies_hold_up_nobody(count: usize, settings: &str) -> Exporter {
    rlimit::increase_nofile_limit(u64::MAX).unwrap();
    let stalling = stalling();
    let healthy = Target::serving(&sent(1).repeat(200));
    healthy.hold(true);
    let exporter = Folder::new().serve(&format!(
        "{settings}\njobs: [{{name: a, timeout: 10m, targets: [{}{1}]}}, {{name: b, timeout: 10m, targets: [{1}]}}]",
        many(&stalling, count),
        healthy.yaml()
    ));
    let _scrape = send_raw(exporter.address(), "GET /metrics/a HTTP/1.1\r\nHost: x\r\n\r\n");
    eventually("all have been asked", || stalling.requests().len() == count);
    healthy.hold(false);
    exporter.get("/metrics/b").has(200, "backlog");
    let read = format!("promprune_fetch_success{{job_name=\"a\",target=\"{}\"}}", healthy.address);
    eventually("it is read in the stalled job too", || exporter.own(&read) == Some(1.0));
    exporter
}

#[test]
fn hundreds_of_stalled_bodies_hold_up_no_healthy_target() {
    let cores = std::thread::available_parallelism().unwrap().get();
    stalled_bodies_hold_up_nobody(150 * cores.min(8), "");
}

#[test]
fn near_the_memory_limit_stalled_bodies_give_way() {
    let exporter = stalled_bodies_hold_up_nobody(300, "memory_limit: 64MiB");
    eventually("they are named", || {
        exporter.log().contains("the body stalled while the process was near the memory limit")
    });
}

#[test]
fn a_blocked_token_file_stops_only_its_job_and_takes_one_thread() {
    let target = Target::serving("m 1\n");
    let folder = Folder::new();
    assert!(Command::new("mkfifo").arg(folder.path("token")).status().unwrap().success());
    let exporter = folder.serve(&format!(
        "jobs: [{{name: a, targets: [{}], authorization: {{credentials_file: token}}}}, {{name: b, targets: [{}]}}]",
        many(&target, 50),
        target.yaml()
    ));
    for _ in 0..15 {
        exporter.scrape_within(0.2).has(504, "reading the credentials file");
    }
    assert!(exporter.own("process_threads").unwrap() < 15.0);
    exporter.get("/metrics/b").has(200, "m 1\n");
}

#[test]
fn a_reload_leaves_alone_the_jobs_that_it_does_not_change() {
    let [same, moved, new_rules, new_token] = [(); 4].map(|()| Target::serving(&sent(100)));
    let config = |first_lines: &str, token: &str| {
        format!(
            "{first_lines}jobs:\n- {{name: same, targets: [{}], rules: [same.yaml]}}\n\
             - {{name: moved, targets: [{}], metric_relabel_configs: [{{action: labeldrop, regex: p}}]}}\n\
             - {{name: rules, targets: [{}], rules: [changed.yaml]}}\n\
             - {{name: token, targets: [{}], authorization: {{credentials: {token}}}}}\n",
            same.yaml(),
            moved.yaml(),
            new_rules.yaml(),
            new_token.yaml()
        )
    };
    let exporter =
        Folder::new().with("same.yaml", MERGE).with("changed.yaml", MERGE).serve(&config("", "old"));
    let scrape = |job: &str| exporter.get(&format!("/metrics/{job}")).has(200, "");
    let scrape_all = || ["same", "moved", "rules", "token"].map(scrape);
    scrape_all();

    exporter.folder.write("changed.yaml", "rules: [drop: backlog]");
    exporter.folder.write("config.yaml", config("# a new line\n", "new"));
    eventually("the token is new", || {
        scrape("token").status == 200 && new_token.requests().concat().contains("Bearer new")
    });
    let measured = r#"promprune_rule_series_in{job_name="same",rule="merge"}"#;
    assert_eq!(exporter.own(measured), Some(2.0));
    same.serve(&sent(105));
    let [same_page, _, rules_page, _] = scrape_all();
    assert_eq!((same_page.value(SENT), rules_page.value("backlog")), (Some(5.0), None));
    assert_eq!([&same, &moved].map(Target::connections), [1, 1]);
}

#[test]
fn the_soft_limit_on_open_files_is_raised() {
    let target = Target::serving("m 1\n");
    let folder = Folder::new().with("c.yaml", job(&format!("targets: [{}]", many(&target, 100))));
    let directory = folder.path("");
    let exporter = folder.serve_with(|command| {
        *command = Command::new("sh");
        let script = r#"ulimit -Sn 64 && exec "$0" serve --config c.yaml --listen 127.0.0.1:0"#;
        command.args(["-c", script, env!("CARGO_BIN_EXE_promprune")]).current_dir(directory)
    });
    exporter.get("/metrics").has(200, "promprune_series_read 100\n");
    assert!(exporter.own("process_max_fds").unwrap() > 64.0);
}
