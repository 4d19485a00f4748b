//! Reads single values straight from a server, to learn when it is ready to be compared.

use crate::process::{get, wait_for};

/// Waits for a sample whose line starts with `start` to reach `least`, and returns its value.
pub fn wait_for_sample(url: &str, start: &str, least: f64) -> f64 {
    wait_for(&format!("{start} to reach {least} at {url}"), || {
        let body = get(url).ok()?;
        let lines = body.lines().filter(|line| line.starts_with(start));
        lines.filter_map(|line| line.rsplit(' ').next()?.parse().ok()).find(|&value| value >= least)
    })
}
