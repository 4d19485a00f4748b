//! Targets that are asked for rarely, or no longer, on a clock that the test moves.
#![cfg(target_os = "linux")]

use std::time::Duration;

use super::{MERGE, SENT, sent};
use crate::support::clock::Clock;
use crate::support::eventually;
use crate::support::exporter::{Exporter, Folder, job};
use crate::support::http::Page;
use crate::support::target::Target;

const MINUTE: Duration = Duration::from_secs(60);
const TARGETS: &str = r#"promprune_job_targets{job_name="a"}"#;

fn start(keys: &str) -> (Exporter, Clock) {
    let clock = Clock::new();
    let config = job(&format!("allow: [127.0.0.1], rules: [r.yaml], {keys}"));
    let folder = Folder::new().with("r.yaml", MERGE).with("c.yaml", config);
    (
        folder.serve_with(|command| clock.attach(command).args(["--config=c.yaml", "--listen=127.0.0.1:0"])),
        clock,
    )
}

fn ask(exporter: &Exporter, target: &Target) -> Page {
    exporter.get(&format!("/metrics?target={}", target.address))
}

#[test]
fn a_target_that_is_scraped_rarely_has_right_counters() {
    for (keys, gap) in [("", 20 * MINUTE), ("", 24 * 60 * MINUTE), ("interval: 30s", 20 * MINUTE)] {
        let ((exporter, clock), target) = (start(keys), Target::serving(&sent(100)));
        assert_eq!(ask(&exporter, &target).value(SENT), Some(0.0));
        clock.advance(gap);
        eventually("the target is paused", || exporter.own(TARGETS) == Some(0.0));
        target.serve(&sent(130));
        let proxied = Page::of(exporter.through(&format!("http://{}/metrics", target.address)));
        assert_eq!(proxied.value(SENT), Some(30.0), "{keys} {gap:?}");

        target.serve(&sent(170));
        clock.advance(gap);
        eventually("the third scrape counts", || ask(&exporter, &target).value(SENT) == Some(70.0));
    }
}

#[test]
fn a_target_that_has_gone_is_freed_and_gives_up_its_place() {
    let (exporter, clock) = start("limits: {targets: 1}");
    let old = Target::serving(&sent(100));
    let new = Target::serving(&sent(100));
    let charged = || exporter.own(r#"promprune_memory_charged_bytes{use="fetches"}"#).unwrap();
    ask(&exporter, &old).has(200, SENT);
    ask(&exporter, &new).has(503, "limits.targets");
    let in_use = charged();

    clock.advance(10 * MINUTE);
    eventually("its connection is freed", || charged() < in_use / 2.0);
    ask(&exporter, &new).has(200, SENT);
    clock.advance(3 * 24 * 60 * MINUTE);
    eventually("nothing is left", || charged() == 0.0);
}

#[test]
fn a_whole_job_that_nobody_scrapes_keeps_its_counters_and_shows_its_age() {
    let target = Target::serving(&sent(100));
    let (exporter, clock) = start(&format!("targets: [{}]", target.yaml()));
    exporter.get("/metrics").has(200, SENT);
    let charged = || exporter.own(r#"promprune_memory_charged_bytes{use="fetches"}"#).unwrap();
    let in_use = charged();
    clock.advance(120 * MINUTE);
    eventually("its connection is freed", || charged() < in_use);
    exporter.get("/").has(200, ">was up<").has(200, "These figures are from 2h ago");
    target.serve(&sent(130));
    assert_eq!(exporter.get("/metrics").value(SENT), Some(30.0));
}
