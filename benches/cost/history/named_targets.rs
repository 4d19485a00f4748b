//! Many targets that are each scraped with `?target=`, and so have blocks of their own.

use anyhow::{Result, ensure};
use promprune::history::HistorySettings;

use super::blocks::{self, Recorded, last_rounds, rounds_in};
use super::{Column, Exporter, JOB, Job, compare, wait_until};
use crate::Bench;
use crate::report::{count, megabytes, seconds};
use crate::upstream::Input;

pub fn run(bench: &Bench) -> Result<()> {
    let sizes = [25, 250].map(|divisor| (bench.topics / divisor).max(1));
    let sizes = sizes.map(|targets| (format!("{} targets", count(targets as f64)), targets));
    compare(bench, "Named targets", &sizes, |&targets| measure(targets))
}

fn measure(targets: usize) -> Result<Column> {
    let retention = HistorySettings::default().retention;
    let job = Job::new(&Input::fixed(b"m{a=\"x\"} 1\n"[..].into(), targets), retention)?;
    let scrape_all = |exporter: &Exporter| {
        for address in &job.upstream.addresses {
            exporter.get(&format!("/metrics?target={address}"))?;
        }
        let recorded = format!("promprune_history_rounds_recorded_total{{job_name=\"{JOB}\"}} {targets}\n");
        wait_until("the rounds are recorded", || {
            Ok(exporter.client.get(exporter.url("/-/metrics")).send()?.text()?.contains(&recorded))
        })
    };
    let mut exporter = job.start()?;
    scrape_all(&exporter)?;
    // The next start has a checkpoint to read.
    exporter.process.terminate()?;
    exporter.process.0.wait()?;

    let directory = job.directory();
    let first_rounds = blocks::list(&directory)?;
    ensure!(first_rounds.len() == targets, "{} of {targets} targets have a block", first_rounds.len());
    let layout = blocks::layout(first_rounds[0], retention);
    for block in first_rounds {
        let recorded = Recorded::take(&directory, block)?;
        layout.iter().try_for_each(|&block| recorded.write(&directory, block).map(drop))?;
    }

    let exporter = job.start()?;
    let since_start = || seconds(exporter.started.elapsed().as_secs_f64());
    let selector = format!(r#"m{{instance="{}"}}"#, job.upstream.addresses[0]);
    let read =
        |rounds: u32| exporter.read(&selector, last_rounds(&layout, rounds), rounds as usize).map(seconds);
    let cpu_of_round = || {
        let before = exporter.process.cpu()?;
        scrape_all(&exporter)?;
        anyhow::Ok(seconds((exporter.process.cpu()? - before).total()))
    };
    let rows = [
        ("Blocks", count((targets * layout.len()) as f64)),
        ("A start", since_start()),
        ("A start, until the first query is answered", read(1).map(|_| since_start())?),
        ("One series, the newest round", read(1)?),
        ("One series, six hours", read(rounds_in(&layout, retention))?),
        ("CPU to scrape and record each target once", cpu_of_round()?),
        ("Peak memory", megabytes(exporter.process.peak_mib()?)),
    ];
    Ok(rows.map(|(name, cell)| (name.to_owned(), cell)).into())
}
