//! The CPU and the memory of a round, with every level of compaction that a block of that size goes through.

use std::fs;
use std::time::Duration;

use anyhow::Result;
use promprune::history::{Block, Timestamp};
use promprune::simulate::Config;

use super::blocks::{self, Recorded};
use super::{Column, DAY, FIRST_LEVEL, Job, compare, wait_until};
use crate::Bench;
use crate::report::{count, megabytes, seconds};
use crate::upstream::{Input, STEP};

const COMPACTION_THREAD: &str = "history-compact";

/// More blocks than any level merges.
const MANY_BLOCKS: u32 = 64;

struct Level {
    result: Block,
    /// For each round of the result.
    cpu: f64,
    peak_mib: f64,
}

pub fn run(bench: &Bench) -> Result<()> {
    let sizes = [1, 10, 100].map(|divisor| bench.topics / divisor);
    let sizes =
        sizes.map(|topics| (format!("{} topics", count(topics as f64)), Config { topics, ..bench.config() }));
    compare(bench, "Recording", &sizes, |config| measure(config, DAY * bench.days))
}

fn measure(config: &Config, retention: Duration) -> Result<Column> {
    let job = Job::new(&Input::stream(config, 2 * FIRST_LEVEL), retention)?;
    let exporter = job.start()?;
    let cpu =
        || anyhow::Ok([exporter.process.cpu()?.total(), exporter.process.thread_cpu(COMPACTION_THREAD)?]);
    // The first block has the first scrape, which costs more.
    job.record_block(&exporter)?;
    let before = cpu()?;
    let block = job.record_block(&exporter)?;
    let after = cpu()?;
    let [total, compaction] = [0, 1].map(|at| (after[at] - before[at]) / FIRST_LEVEL as f64);
    let mut levels = vec![Level { result: block, cpu: compaction, peak_mib: exporter.process.peak_mib()? }];
    drop(exporter);

    let recorded = Recorded::take(&job.directory(), block)?;
    while let Some(level) = next_level(&job, &recorded, levels[levels.len() - 1].result)? {
        levels.push(level);
    }

    let scraping = total - compaction;
    let of_level =
        |level: &Level| format!("{} to {}", seconds(level.cpu), count(level.result.name.rounds.into()));
    let disk = |block: Block| format!("{:.3} MB", block.bytes as f64 / f64::from(block.name.rounds) / 1e6);
    let rows = [
        ("CPU a round", seconds(scraping + levels.iter().map(|level| level.cpu).sum::<f64>())),
        ("Of that, the scrape, the rules and writing the round", seconds(scraping)),
        ("Of that, compacting to so many rounds", Vec::from_iter(levels.iter().map(of_level)).join(", ")),
        ("Peak memory", megabytes(levels.iter().map(|level| level.peak_mib).fold(0.0, f64::max))),
        ("Disk a round, in a recorded block of 16", disk(block)),
        ("Disk a round, in the largest generated block", disk(levels[levels.len() - 1].result)),
    ];
    Ok(rows.map(|(name, cell)| (name.to_owned(), cell)).into())
}

/// Has the exporter merge blocks as long as `input` while it is scraped. `None` if it leaves such blocks alone.
fn next_level(job: &Job, recorded: &Recorded, input: Block) -> Result<Option<Level>> {
    let rounds = input.name.rounds;
    let start = Timestamp::now() - job.retention / 2;
    let planned =
        (0..MANY_BLOCKS).map(|number| blocks::resized(input, start + STEP * rounds * number, rounds));
    let planned = Vec::from_iter(planned);
    if blocks::next_inputs(&planned, job.retention).is_none() {
        return Ok(None);
    }
    let directory = job.directory();
    fs::remove_dir_all(&directory)?;
    fs::create_dir(&directory)?;
    let mut written = Vec::new();
    for block in planned {
        written.push(recorded.write(&directory, block)?);
        if blocks::next_inputs(&written, job.retention).is_some() {
            break;
        }
    }

    let exporter = job.start()?;
    let result =
        || anyhow::Ok(blocks::list(&directory)?.into_iter().find(|block| block.name.rounds > rounds));
    // One more round would start another compaction.
    for scrape in 0..FIRST_LEVEL - 1 {
        if scrape < 2 || result()?.is_none() {
            exporter.get("/metrics")?;
        }
    }
    let mut blocks = Vec::new();
    wait_until("the blocks are compacted", || {
        blocks = blocks::list(&directory)?;
        Ok(blocks.first().is_some_and(|first| first.name.rounds > rounds))
    })?;
    let cpu = exporter.process.thread_cpu(COMPACTION_THREAD)? / f64::from(blocks[0].name.rounds);
    Ok(Some(Level { result: blocks[0], cpu, peak_mib: exporter.process.peak_mib()? }))
}
