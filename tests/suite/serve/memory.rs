//! `memory_limit` holds through each kind of flood, beside a healthy job that misses no scrape.
//!
//! `FLOOD_LIMIT_MIB` sets the limit. Try 256 with a release build.
#![cfg(target_os = "linux")]

use std::io::{BufWriter, Read, Write};
use std::net::TcpStream;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use super::{MERGE, SENT, sent};
use crate::support::clock::Clock;
use crate::support::eventually;
use crate::support::exporter::{Exporter, Folder, job};
use crate::support::http::{read_until_closed, send_raw};
use crate::support::target::{Target, UNTIL_CLOSE};

pub(super) const MIB: u64 = 1 << 20;
pub(super) const RELEASE_CODE_BYTES: u64 = 14 * MIB;

fn limit() -> u64 {
    std::env::var("FLOOD_LIMIT_MIB").map_or(64, |text| text.parse().unwrap()) * MIB
}

/// The heap and the stacks, and for `peak` the most that they have been. The code is left out, because a
/// debug build's is several times that of a release.
pub(super) fn data_bytes(exporter: &Exporter, peak: bool) -> u64 {
    let status = procfs::process::Process::new(exporter.id() as i32).unwrap().status().unwrap();
    (if peak { status.vmhwm } else { status.vmrss }.unwrap() - status.rssfile.unwrap()) * 1024
}

/// Runs `flood` on a job `a` with these keys, and checks the peak, the neighbour and the memory afterwards.
fn withstands(keys: &str, flood: impl FnOnce(&Exporter) + Send) {
    let healthy = Target::serving(&sent(0));
    let clock = Clock::new();
    let config = format!(
        "memory_limit: {}\njobs: [{{name: a, timeout: 10m, {keys}}}, {{name: b, targets: [{}], rules: [merge.yaml]}}]",
        limit(),
        healthy.yaml()
    );
    let folder = Folder::new().with("merge.yaml", MERGE).with("drop.yaml", "rules: [drop: '{n!=\"\"}']");
    let exporter = folder
        .with("c.yaml", config)
        .serve_with(|command| clock.attach(command).args(["--config=c.yaml", "--listen=127.0.0.1:0"]));
    exporter.get("/metrics/b").has(200, SENT);
    let before = data_bytes(&exporter, false);

    let over = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| {
            for count in (1..).take_while(|_| !over.load(SeqCst)) {
                healthy.serve(&sent(count));
                assert_eq!(exporter.get("/metrics/b").has(200, "").value(SENT), Some(count as f64));
                thread::sleep(Duration::from_millis(200));
            }
        });
        let outcome = scope.spawn(|| flood(&exporter)).join();
        over.store(true, SeqCst);
        outcome.unwrap();
    });
    let peak = data_bytes(&exporter, true) + RELEASE_CODE_BYTES;
    assert!(peak < limit(), "the peak was {} MiB", peak / MIB);

    clock.advance(Duration::from_secs(8 * 60));
    eventually("unused targets are paused", || {
        exporter.own(r#"promprune_job_targets{job_name="a"}"#) <= Some(1.0)
    });
    clock.advance(Duration::from_secs(2 * 60));
    eventually("the memory has gone back", || data_bytes(&exporter, false) < before + 20 * MIB);
}

/// A target that sends `line(0)`, `line(1)` and so on.
fn printing(count: u64, line: fn(u64) -> String) -> Target {
    let target = Target::serving("");
    target.script(move |_, out| {
        let mut out = BufWriter::new(out);
        out.write_all(UNTIL_CLOSE.as_bytes())?;
        (0..count).try_for_each(|n| out.write_all(line(n).as_bytes()))?;
        out.flush().and(crate::support::target::hang_up())
    });
    target
}

fn long_series(n: u64) -> String {
    format!("m{{n=\"{n:0500}\"}} 1\n")
}

#[test]
fn a_flood_of_kept_series() {
    let target = printing(u64::MAX, long_series);
    withstands(&format!("targets: [{}]", target.yaml()), |exporter| {
        for _ in 0..2 {
            exporter.get("/metrics/a").has(502, "memory_limit");
        }
    });
}

#[test]
fn a_flood_of_dropped_series_is_served() {
    let count = limit() / 500;
    let target = printing(count, long_series);
    withstands(&format!("targets: [{}], rules: [drop.yaml]", target.yaml()), |exporter| {
        exporter.get("/metrics/a").has(200, &format!("promprune_series_read {count}\n"));
    });
}

#[test]
fn a_flood_of_names() {
    let target = printing(u64::MAX, |n| format!("m{n:0100} 1\n"));
    withstands(&format!("targets: [{}]", target.yaml()), |exporter| {
        exporter.get("/metrics/a").has(502, "memory_limit");
    });
}

#[test]
fn a_flood_of_proxy_targets() {
    rlimit::increase_nofile_limit(u64::MAX).unwrap();
    // It stands in for a proxy between us and all the brokers, so no name is looked up.
    let brokers = Target::serving(&(0..20).map(long_series).collect::<String>());
    withstands(&format!("allow: ['*.invalid'], proxy_url: {}", brokers.yaml()), |exporter| {
        let ask = |n: u64| {
            let request =
                format!("GET http://b{n}.invalid/metrics HTTP/1.1\r\nHost: x\r\nConnection: close\r\n\r\n");
            read_until_closed(send_raw(exporter.address(), &request))
        };
        let refusal = (0..).map(ask).find(|response| !response.starts_with("HTTP/1.1 200")).unwrap();
        assert!(refusal.contains("memory_limit"), "{refusal}");
        (1_000_000..1_000_500).map(ask).for_each(drop);
        assert!(ask(0).starts_with("HTTP/1.1 200"), "a target that has not grown was refused");
    });
}

/// About 20 MB of text, which is more than the kernel's socket buffers take, from little state.
fn large_target() -> Target {
    printing(400, |n| format!("m{n}{{pad=\"{:050000}\"}} 1\n", 0))
}

fn stall(exporter: &Exporter) -> TcpStream {
    let mut client =
        send_raw(exporter.address(), "GET /metrics/a HTTP/1.1\r\nHost: x\r\nConnection: close\r\n\r\n");
    client.read_exact(&mut [0; 12]).unwrap();
    client
}

#[test]
fn a_flood_of_stalled_clients() {
    let target = large_target();
    withstands(&format!("targets: [{}], reuse_for: 1h", target.yaml()), |exporter| {
        let clients: Vec<_> = (0..100).map(|_| stall(exporter)).collect();
        eventually("they are disconnected", || {
            exporter.own("promprune_stalled_clients_total").unwrap() >= 98.0
        });
        assert!(exporter.log().contains("disconnected clients that had stopped reading"));
        exporter.get("/metrics/a").has(200, "promprune_series_written 400\n");
        drop(clients);
    });
}

#[test]
fn far_from_the_limit_stalled_clients_hold_two_scrapes() {
    let target = large_target();
    let exporter = Exporter::job(&format!("targets: [{}], timeout: 10m", target.yaml()));
    let clients: Vec<_> = (0..6).map(|_| stall(&exporter)).collect();
    eventually("four are disconnected", || exporter.own("promprune_stalled_clients_total") == Some(4.0));
    let held = exporter.own(r#"promprune_memory_charged_bytes{use="responses"}"#).unwrap();
    assert!(held < 12e6, "two responses of 20 MB hold {held} bytes");
    let finished = clients.into_iter().map(read_until_closed).filter(|rest| rest.ends_with("\r\n0\r\n\r\n"));
    assert_eq!(finished.count(), 2);
}

#[test]
fn the_limit_comes_from_the_flag_the_variable_the_file_or_the_system() {
    let limit = |file: &str, variable: &str, flags: &[&str]| {
        let folder = Folder::new().with("c.yaml", job("allow: [127.0.0.1]") + file);
        let exporter = folder.serve_with(|command| {
            command
                .args(["--config=c.yaml", "--listen=127.0.0.1:0"])
                .args(flags)
                .env("PROMPRUNE_MEMORY_LIMIT", variable)
        });
        exporter.own("promprune_memory_limit_bytes").unwrap() as u64
    };
    assert_eq!(limit("memory_limit: 1GiB", "200 MiB", &["--memory-limit=100MB"]), 100_000_000);
    assert_eq!(limit("memory_limit: 1GiB", "200Mi", &[]), 200 * MIB);
    assert_eq!(limit("memory_limit: 1GiB", "", &[]), 1024 * MIB);
    assert_eq!(limit("", "", &[]), promprune::memory::available().unwrap() as u64);

    let refused = Folder::new().command().args(["--allow=127.0.0.1", "--memory-limit=512"]).output().unwrap();
    assert!(
        String::from_utf8_lossy(&refused.stderr)
            .contains("memory_limit is 512 B, and the process needs at least 32")
    );
}
