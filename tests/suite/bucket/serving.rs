//! A bucket in the running exporter, and `promprune history` on it.

use std::process::{Command, Output};

use crate::support::eventually;
use crate::support::exporter::{Exporter, Folder, job};
use crate::support::recorded::{files, read};
use crate::support::s3::{self, S3};
use crate::support::target::Target;

fn config(target: &Target, url: &str) -> String {
    let keys = format!("targets: [{}], history: {{min_interval: 0s, object_store: '{url}'}}", target.yaml());
    format!("state_dir: state\n{}", job(&keys))
}

fn own(exporter: &Exporter, name: &str) -> Option<f64> {
    exporter.own(&format!("promprune_history_{name}{{job_name=\"a\"}}"))
}

fn history(s3: &S3, arguments: &[&str]) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_promprune"));
    s3::use_endpoint(&mut command, s3.address).arg("history").args(arguments).output().unwrap()
}

#[test]
#[cfg(unix)]
fn a_stop_uploads_the_last_round_and_a_new_disk_gets_the_rounds_and_the_rules() {
    let s3 = S3::start();
    let target = Target::serving("m 1\n");
    let mut first = Folder::new().serve_with_s3(&config(&target, s3::URL), s3.address);
    first.get("/metrics").has(200, "");
    eventually("the rules are uploaded", || s3.objects().keys().any(|key| key.contains("/a/rules/")));
    target.serve("m 2\n");
    first.get("/metrics").has(200, "");
    first.signal("TERM");
    assert!(first.wait().success());

    let second = Folder::new().serve_with_s3(&config(&target, s3::URL), s3.address);
    let samples = &read(&second, "m").unwrap()[0].samples;
    assert_eq!(Vec::from_iter(samples.iter().filter_map(|sample| sample.value())), [1.0, 2.0]);
    let rules = |exporter: &Exporter| {
        let paths = files(&exporter.folder.path("state/history/a/rules"));
        Vec::from_iter(paths.iter().map(|path| path.file_name().unwrap().to_owned()))
    };
    eventually("it has the rules", || rules(&second) == rules(&first));

    let output = history(&s3, &[s3::URL, "m", "--format=json"]);
    assert!(String::from_utf8_lossy(&output.stdout).contains(r#","2"]"#), "{output:?}");
    let output = history(&s3, &[s3::URL, "m", "--by=instance"]);
    assert!(String::from_utf8_lossy(&output.stdout).contains("went from 1 at"), "{output:?}");
    for (arguments, cause) in [
        (&[s3::URL, "m", "--job=b"][..], "job b has no history. These have: a"),
        (&["s3://metrics/other", "m"], "in s3://metrics/other: no job has history"),
        (&["s3://missing", "m"], "create the bucket first"),
        (&["s3://key:hunter2@metrics", "m"], "Keys go in AWS_ACCESS_KEY_ID"),
    ] {
        let output = history(&s3, arguments);
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && said.contains(cause) && !said.contains("hunter2"), "{said}");
    }
}

#[test]
fn an_outage_fails_no_scrape_and_shows_without_a_secret() {
    let s3 = S3::start();
    s3.set_down(true);
    let target = Target::serving("m 1\n");
    let exporter = Folder::new().serve_with_s3(&config(&target, s3::URL), s3.address);
    exporter.get("/metrics").has(200, "m 1");
    eventually("the page says why", || exporter.get("/").text.contains("history cannot upload"));
    let page = exporter.get("/").has(200, "s3://metrics/promprune/a, which has not been listed yet").text;
    assert!(!page.contains("hunter2") && !exporter.log().contains("hunter2"));
    assert_eq!((own(&exporter, "failing"), own(&exporter, "bucket_size_bytes")), (Some(1.0), None));
    for name in ["upload_backlog_bytes", "upload_backlog_seconds"] {
        assert!(own(&exporter, name) > Some(0.0), "{name}");
    }

    s3.set_down(false);
    for name in ["failing", "upload_backlog_bytes", "upload_backlog_seconds"] {
        eventually(name, || own(&exporter, name) == Some(0.0));
    }
    assert_eq!(own(&exporter, "bucket_size_bytes"), Some(4096.0));
}

#[test]
fn a_reload_moves_history_to_another_bucket() {
    let s3 = S3::start();
    let target = Target::serving("m 1\n");
    let exporter = Folder::new().serve_with_s3(&config(&target, s3::URL), s3.address);
    exporter.get("/metrics").has(200, "");
    exporter.folder.write("config.yaml", config(&target, "s3://metrics/other"));
    eventually("what is on disk is uploaded there", || {
        s3.objects().keys().any(|key| key.starts_with("other/a/") && key.ends_with(".parquet"))
    });
}
