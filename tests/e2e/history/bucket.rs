//! History in a real S3 server.

use std::process::Command;

use promprune::history::BlockName;
use serde_json::{Value, json};

use crate::harness::{Seaweed, succeed, tool};
use crate::support::exporter::{Exporter, Folder};
use crate::support::manual::example;
use crate::support::target::Target;
use crate::support::{eventually, s3};

fn values(seaweed: &Seaweed, source: &str) -> Vec<u32> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_promprune"));
    s3::use_endpoint(&mut command, seaweed.address);
    let output =
        succeed(command.args(["history", source, "pulsar_storage_backlog_size", "--format=json"]), "");
    let answer: Value = serde_json::from_str(&output).unwrap();
    let points = answer["data"]["result"][0]["values"].as_array().unwrap();
    points.iter().map(|point| point[1].as_str().unwrap().parse().unwrap()).collect()
}

#[test]
fn every_round_outlives_an_outage_a_kill_and_a_lost_disk() {
    let mut seaweed = Seaweed::start();
    let target = Target::serving("");
    let history = json!({"min_interval": "0s", "object_store": s3::URL});
    let job = json!({"name": "broker", "targets": [target.address], "history": history});
    let config = json!({"state_dir": "state", "jobs": [job]}).to_string();
    let own = |exporter: &Exporter, name| {
        exporter.own(&format!(r#"promprune_history_{name}{{job_name="broker"}}"#))
    };
    let scrape = |exporter: &Exporter, round: u32| {
        target.serve(&format!("pulsar_storage_backlog_size{{topic=\"orders\"}} {round}\n"));
        exporter.get("/metrics").has(200, "");
    };
    // The exporter also scrapes by itself while the test waits, which repeats a value.
    let rounds = |seaweed: &Seaweed, source: &str| {
        let mut values = values(seaweed, source);
        values.dedup();
        values
    };

    let first = Folder::new().serve_with_s3(&config, seaweed.address);
    (0..10).for_each(|round| scrape(&first, round));
    assert!(rounds(&seaweed, &first.url).into_iter().eq(0..10));
    eventually("all is uploaded", || own(&first, "upload_backlog_bytes") == Some(0.0));
    seaweed.stop();
    (10..20).for_each(|round| scrape(&first, round));
    eventually("the outage shows", || own(&first, "failing") == Some(1.0));
    assert!(rounds(&seaweed, &first.url).into_iter().eq(0..20));
    seaweed.start_again();
    eventually("all is uploaded", || own(&first, "upload_backlog_bytes") == Some(0.0));
    drop(first);

    let second = Folder::new().serve_with_s3(&config, seaweed.address);
    (20..35).for_each(|round| scrape(&second, round));
    assert!(rounds(&seaweed, &second.url).into_iter().eq(0..35));
    eventually("the rounds of both are compacted together", || {
        let objects = seaweed.bucket("broker").list().unwrap();
        let blocks = objects.iter().filter_map(|object| BlockName::parse(&object.name));
        blocks.filter(|block| block.rounds > 1).count() >= 2
            && own(&second, "upload_backlog_bytes") == Some(0.0)
    });
    drop(second);
    assert!(rounds(&seaweed, s3::URL).into_iter().eq(0..35));

    // Most rounds are in two objects now. DuckDB reads copies, since it refuses conda-forge's unsigned httpfs.
    let copies = tempfile::tempdir().unwrap();
    let bucket = seaweed.bucket("broker");
    for object in bucket.list().unwrap().iter().filter(|object| BlockName::parse(&object.name).is_some()) {
        let bytes = bucket.read(&object.name, 0..object.bytes).unwrap();
        std::fs::write(copies.path().join(&object.name), bytes).unwrap();
    }
    let sql = example("sql", "unnest")
        .replace("/var/lib/promprune/history/broker", copies.path().to_str().unwrap());
    let rows = succeed(tool("duckdb", "duckdb").args(["-json", "-bail"]), &sql);
    let rows: Value = serde_json::from_str(&rows).unwrap();
    assert_eq!(
        (&rows[0]["peak"], &rows[0]["samples"]),
        (&json!(34.0), &json!(values(&seaweed, s3::URL).len()))
    );
}
