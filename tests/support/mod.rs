//! What the integration tests share: an exporter to scrape, targets that misbehave on demand, and
//! certificates. Everything listens on loopback.

pub mod api_server;
#[cfg(target_os = "linux")]
pub mod clock;
pub mod exporter;
pub mod flood;
pub mod http;
pub mod manual;
pub mod pki;
pub mod promql;
pub mod recorded;
pub mod s3;
pub mod target;

use std::ops::Range;
use std::time::{Duration, Instant};

/// How long a test waits for something that must happen. Only a failing test ever waits this long.
pub const DEADLINE: Duration = Duration::from_secs(60);

/// Polls until `done` holds.
#[track_caller]
pub fn eventually(what: &str, mut done: impl FnMut() -> bool) {
    let started = Instant::now();
    while !done() {
        assert!(started.elapsed() < DEADLINE, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(25));
    }
}

/// The seeds of a random test: those in the variable `SEEDS`, or else the usual ones.
pub fn seeds(usual: Range<u64>) -> Range<u64> {
    let Ok(seeds) = std::env::var("SEEDS") else { return usual };
    let (start, end) = seeds.split_once("..").expect("SEEDS is a range such as 7..8");
    start.parse().unwrap()..end.parse().unwrap()
}
