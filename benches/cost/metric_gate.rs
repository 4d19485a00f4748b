//! metric-gate on the same job, as far as it can do it: it relabels, and adds up what then collides.

use std::io::BufRead;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use promprune::exposition::{Line, parse_line};
use serde_json::json;

use crate::exporter::{Gauges, client};
use crate::translate::translate;
use crate::upstream::{Input, Upstream};
use crate::usage::{Cost, Process, Steady, free_address};

/// Set in the copy of this program that runs inside the network namespace.
const ISOLATED: &str = "PROMPRUNE_BENCH_ISOLATED";

pub struct Measured {
    pub cost: Cost,
    /// The two levels of the second scrape, each with what promprune puts before its names.
    answers: Vec<(&'static str, Vec<u8>)>,
}

/// metric-gate listens on every interface, and has no setting against it. So this runs the whole
/// benchmark again in a network namespace that has only loopback, unless it is in one.
pub fn leave_the_network() -> Result<()> {
    let devices = std::fs::read_to_string("/proc/self/net/dev")?;
    let mut interfaces = devices.lines().filter_map(|line| Some(line.split_once(':')?.0.trim()));
    if interfaces.all(|name| name == "lo") || std::env::var_os(ISOLATED).is_some() {
        return Ok(());
    }
    let error = Command::new("unshare")
        .args(["--net", "--map-root-user", "sh", "-c", r#"ip link set lo up && exec "$@""#, "sh"])
        .arg(std::env::current_exe()?)
        .args(std::env::args_os().skip(1))
        .env(ISOLATED, "1")
        .exec();
    Err(error).context("metric-gate is only run in a network namespace, which needs unshare")
}

pub fn measure(program: &Path, rules: &str, input: &Input, steady: Steady) -> Result<Measured> {
    // It reads one address, so it is asked once for each target, and is spared merging them.
    let upstream = Upstream::start(&input.as_one_target(), usize::MAX)?;
    let translation = translate(rules, &input.sample)?;
    let mut lists = json!({"metric_relabel_configs": translation.summing_list});
    let mut paths = vec![("", "metrics")];
    if let Some(list) = translation.renamed_summing_list {
        lists["renamed"] = list.into();
        paths.push(("global_", "metrics/renamed"));
    }

    let address = free_address()?;
    let mut command = Command::new(program);
    command.args([
        format!("--upstream=http://{}/metrics", upstream.addresses[0]),
        format!("--port={}", address.port()),
        format!("--relabel={lists}"),
        "--scrape-timeout=10m".into(),
    ]);
    let client = client().build()?;
    let mut answers = Vec::new();
    let cost = Process::serve(&mut command, address)?.cost(steady, |_, number| {
        for &(prefix, path) in input.targets.iter().flat_map(|_| &paths) {
            let answer = client.get(format!("http://{address}/{path}")).send()?;
            ensure!(answer.status().is_success(), "metric-gate: {}", answer.text()?);
            let body = answer.bytes()?;
            if number == 1 {
                answers.push((prefix, body.into()));
            }
        }
        Ok(())
    })?;
    Ok(Measured { cost, answers })
}

impl Measured {
    /// Fails unless it has each of these gauges with the same value. It has no maximum, so the backlog's
    /// age is left out.
    pub fn check_gauges(&self, expected: &Gauges) -> Result<()> {
        let mut theirs = Gauges::new();
        for (prefix, body) in &self.answers {
            for line in body.lines() {
                if let Line::Sample(sample) = parse_line(line?.as_bytes())? {
                    theirs.insert(format!("{prefix}{}{}", sample.name, sample.labels), sample.value);
                }
            }
        }
        let sums: Vec<_> = expected.iter().filter(|(series, _)| !series.contains("_age_seconds")).collect();
        ensure!(!sums.is_empty(), "promprune gave no merged gauge");
        for (series, &ours) in sums {
            let found = theirs.get(series);
            let agrees = found.is_some_and(|theirs| (ours - theirs).abs() <= 1e-9 * ours.abs());
            ensure!(agrees, "metric-gate gives {found:?} for {series}, and promprune {ours}");
        }
        Ok(())
    }
}
