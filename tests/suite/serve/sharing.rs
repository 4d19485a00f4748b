//! Many clients, one fetch; and clients that are impatient, slow or idle.

use std::io::Read;
use std::net::TcpStream;
use std::thread;

use crate::support::eventually;
use crate::support::exporter::{Exporter, Folder, job};
use crate::support::http::{read_until_closed, send_raw};
use crate::support::target::{Target, response};

const SCRAPE: &str = "GET /metrics HTTP/1.1\r\nHost: x\r\nConnection: close\r\n\r\n";

/// Sends scrapes, and returns once the exporter has taken them all in.
fn start_scrapes(exporter: &Exporter, count: usize) -> Vec<TcpStream> {
    let waiting = || exporter.own(r#"promprune_job_waiting_requests{job_name="a"}"#).unwrap() as usize;
    let before = waiting();
    let clients = (0..count).map(|_| send_raw(exporter.address(), SCRAPE)).collect();
    eventually("the scrapes wait", || waiting() == before + count);
    clients
}

#[test]
fn a_hundred_scrapers_cause_one_fetch_for_each_target() {
    let targets = [Target::serving("m 1\n"), Target::serving("m 2\n")];
    targets[0].hold(true);
    let exporter =
        Exporter::job(&format!("targets: [{}, {}], timeout: 10m", targets[0].yaml(), targets[1].yaml()));
    let clients = start_scrapes(&exporter, 100);
    targets[0].hold(false);
    for answer in clients.into_iter().map(read_until_closed) {
        assert!(
            answer.starts_with("HTTP/1.1 200") && answer.contains("promprune_series_read 2\n"),
            "{answer}"
        );
    }
    assert_eq!(targets.each_ref().map(|target| target.requests().len()), [1, 1]);
    exporter.get("/metrics");
    assert_eq!(targets[0].requests().len(), 2, "a finished scrape is not served again");
}

#[test]
fn a_client_that_hangs_up_or_times_out_cancels_nothing() {
    let target = Target::serving("m 1\n");
    target.hold(true);
    let exporter = Exporter::job(&format!("targets: [{}], timeout: 10m", target.yaml()));
    let first = start_scrapes(&exporter, 1);
    let second = start_scrapes(&exporter, 1).remove(0);
    drop(first);
    exporter.scrape_within(0.3).has(504, "timed out");
    target.hold(false);
    assert!(read_until_closed(second).contains("\nm 1\n"));
    assert_eq!(target.requests().len(), 1);
}

#[test]
fn reuse_for_serves_a_success_again_but_no_failure() {
    let target = Target::serving("");
    target.send(response("500 Oops", "", ""));
    let exporter = Exporter::job(&format!("targets: [{}], reuse_for: 1h", target.yaml()));
    exporter.get("/metrics").has(502, "500");
    target.serve("m 1\n");
    let first = exporter.get("/metrics").has(200, "promprune_fetch_timestamp_seconds");
    target.serve("m 2\n");
    assert_eq!(exporter.get("/metrics").text, first.text);
    assert_eq!(target.requests().len(), 2);

    let exporter = Exporter::job(&format!("targets: [{}], reuse_for: 100ms", target.yaml()));
    exporter.get("/metrics").has(200, "m 2\n");
    target.serve("m 3\n");
    eventually("the old scrape expires", || exporter.get("/metrics").value("m") == Some(3.0));
}

/// A body far larger than the kernel's socket buffers.
fn large_target() -> Target {
    let padding = "x".repeat(50_000);
    Target::serving(&(0..400).map(|n| format!("m{n}{{pad=\"{padding}\"}} 1\n")).collect::<String>())
}

#[test]
fn a_client_that_stops_reading_holds_up_no_other_and_can_finish_later() {
    let target = large_target();
    let exporter = Exporter::job(&format!("targets: [{}]", target.yaml()));
    let mut slow = send_raw(exporter.address(), SCRAPE);
    slow.read_exact(&mut [0; 12]).unwrap();
    target.serve("fresh 1\n");
    exporter.get("/metrics").has(200, "fresh 1\n");
    assert_eq!(read_until_closed(slow).matches("\"} 1\n").count(), 400);
}

#[test]
fn silent_and_stalled_clients_are_dropped_but_not_one_that_waits_for_us() {
    let target = large_target();
    let config = job(&format!("targets: [{}]", target.yaml())) + "web: {idle_timeout: 1s}";
    let exporter = Folder::new().serve(&config);
    target.hold(true);
    let mut stalled = send_raw(exporter.address(), SCRAPE);
    eventually("it is being fetched", || target.requests().len() == 1);
    let outlast_the_limit = || {
        let idle = ["", "GET /metrics HTTP/1.1\r\nHost:"].map(|start| send_raw(exporter.address(), start));
        assert_eq!(idle.map(read_until_closed), ["", ""]);
    };
    outlast_the_limit();
    target.hold(false);
    let mut status = [0; 12];
    stalled.read_exact(&mut status).unwrap();
    assert_eq!(&status, b"HTTP/1.1 200");
    outlast_the_limit();
    outlast_the_limit();
    assert!(read_until_closed(stalled).len() < 400 * 50_000);
}

#[test]
fn idle_connections_cannot_lock_a_scraper_out() {
    let target = Target::serving("m 1\n");
    let config =
        job(&format!("targets: [{}]", target.yaml())) + "web: {max_connections: 20, idle_timeout: 1h}";
    let exporter = Folder::new().serve(&config);
    let idle: Vec<_> = (0..50).map(|n| send_raw(exporter.address(), ["", "GET /"][n % 2])).collect();
    thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| exporter.get("/metrics").has(200, "m 1\n"));
        }
    });
    assert_eq!(exporter.log().matches("web.max_connections").count(), 1);
    drop(idle);
}
