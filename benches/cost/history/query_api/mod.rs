//! What the query API takes on six hours of history, with a small VictoriaMetrics as its store.

mod client;
mod comparison;
mod dashboard;
mod single;

use std::net::SocketAddr;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use promprune::history::{TimeRange, Timestamp};
use serde_json::json;

use super::blocks::{self, Recorded};
use super::victoria::Victoria;
use super::{FIRST_LEVEL, HOUR, JOB, Job};
use crate::Bench;
use crate::upstream::{Input, STEP};

const SIX_HOURS: Duration = Duration::from_hours(6);
const RETENTION: Duration = Duration::from_mins(6 * 60 + 30);

/// Writing the blocks takes a while, so their last rounds are planned for the future.
const TIME_TO_WRITE: Duration = Duration::from_mins(7);

/// A series of another job, which only the store has.
const OTHER_SERIES: &str = r#"up{job="other"}"#;

struct Setup {
    job: Job,
    store: Victoria,
    /// The last of the generated rounds. Those after it are real scrapes.
    end: Timestamp,
}

pub fn run(bench: &Bench, input: &Input) -> Result<()> {
    let program = bench.peer("victoria-metrics").context("victoria-metrics is not on PATH or in --peers")?;
    let start = Instant::now();
    let setup = Setup::new(bench, input, &program)?;
    eprintln!("(making history took {:.0} s)", start.elapsed().as_secs_f64());
    // The alerts come first, because they ask for the present, which must have no gap.
    let outcomes =
        [single::run(bench, &setup), comparison::run(bench, &setup, &program), dashboard::run(bench, &setup)];
    let errors =
        Vec::from_iter(outcomes.into_iter().filter_map(Result::err).map(|error| format!("{error:#}")));
    ensure!(errors.is_empty(), "{}", errors.join("\n"));
    Ok(())
}

impl Setup {
    fn new(bench: &Bench, input: &Input, victoria: &Path) -> Result<Setup> {
        // The scrapes that are timed get bodies that were made beforehand.
        let mut bodies = Input::stream(&bench.config(), FIRST_LEVEL);
        bodies.targets[0].extend(input.targets[0].iter().cycle().take(1000).cloned());
        let mut job = Job::new(&bodies, RETENTION)?;
        let store = start_store(victoria, job.upstream.addresses[0])?;
        let block = job.record_block(&job.start()?)?;
        let recorded = Recorded::take(&job.directory(), block)?;
        let mut end = Timestamp(0);
        for planned in blocks::layout(block, RETENTION) {
            let planned = blocks::resized(block, planned.name.first + TIME_TO_WRITE, planned.name.rounds);
            if planned.name.last <= Timestamp::now() {
                end = recorded.write(&job.directory(), planned)?.name.last;
            }
        }
        ensure!(Timestamp::now().since(end) <= STEP, "history took too long to write, and has a gap");
        job.settings =
            json!({"memory_limit": "1GiB", "prometheus": {"url": format!("http://{}", store.address)}});
        Ok(Setup { job, store, end })
    }

    fn last(&self, time: Duration) -> TimeRange {
        TimeRange { start: self.end - time, end: self.end }
    }
}

/// It has only what shows that it has scraped promprune for longer than history reaches.
fn start_store(program: &Path, target: SocketAddr) -> Result<Victoria> {
    let store = Victoria::start(program, &[])?;
    let first = Timestamp::now() - RETENTION - HOUR;
    let lines = (0..(RETENTION + 2 * HOUR).div_duration_f64(STEP) as u32).map(|round| {
        let Timestamp(time) = first + STEP * round;
        format!(
            "promprune_target_up{{job=\"{JOB}\",instance=\"{target}\"}} 1 {time}\n{OTHER_SERIES} 1 {time}\n"
        )
    });
    store.post("/api/v1/import/prometheus", lines.collect())?;
    Ok(store)
}
