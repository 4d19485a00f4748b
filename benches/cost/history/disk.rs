//! The disk that history and VictoriaMetrics take for the same scrapes.
//!
//! Both get each body with its time, a minute after the last, as fast as they take it.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant, UNIX_EPOCH};

use anyhow::{Result, ensure};
use promprune::engine::{Engine, Framing, Options, TargetLabels, Time};
use promprune::history::{History, HistorySettings, Recorder, ScrapedTarget, Stream, Timestamp};
use promprune::memory::MemoryLimit;
use promprune::model::Labels;
use promprune::simulate::{Cluster, Config};
use tempfile::TempDir;

use super::victoria::Victoria;
use super::{DAY, JOB, wait_until};
use crate::Bench;
use crate::report::{Table, count, megabytes};
use crate::storage::size;
use crate::upstream::STEP;

const TOPICS: usize = 500;
const INSTANCE: &str = "broker-0:8080";

pub fn run(bench: &Bench) -> Result<()> {
    if !bench.wants("Disk") {
        return Ok(());
    }
    let Some(program) = bench.peer("victoria-metrics") else {
        println!("\nvictoria-metrics is not on PATH or in --peers, so the figures of disk are missing.");
        return Ok(());
    };
    let mut table = Table::new(
        "History",
        &["Disk", "Samples", "promprune, still recording", "promprune, merged", "VictoriaMetrics, merged"],
    );
    let mut cluster = Cluster::new(Config { topics: TOPICS, ..Config::default() });
    let day = (0..DAY.div_duration_f64(STEP) as u32).map(|_| {
        cluster.advance(STEP);
        Ok(cluster.body(0))
    });
    table.row(measure(&format!("A simulated day, {} topics", count(TOPICS as f64)), &program, day)?);

    if let Some(folder) = &bench.scrapes {
        let mut files = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
        files.retain(|file| file.extension().is_some_and(|extension| extension == "prom"));
        ensure!(!files.is_empty(), "{} has no .prom files", folder.display());
        files.sort();
        let bodies = files.iter().map(|file| Ok(fs::read_to_string(file)?));
        table.row(measure(&format!("{} saved scrapes", files.len()), &program, bodies)?);
    }
    Ok(())
}

fn measure(title: &str, program: &Path, bodies: impl Iterator<Item = Result<String>>) -> Result<Vec<String>> {
    let mut ours = Promprune::start()?;
    let theirs = Victoria::start(program, &[])?;
    // VictoriaMetrics indexes each series again for each day, so a day starts at midnight.
    let now = Timestamp::now();
    let mut time = Timestamp(now.0 - now.0 % DAY.as_millis() as i64) - DAY;
    let mut samples = 0;
    let mut not_numbers = 0;
    for body in bodies {
        let body = body?;
        for line in body.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
            samples += 1;
            not_numbers += usize::from(line.contains(" NaN"));
        }
        ours.record(time, &body)?;
        let labels = format!("extra_label=job={JOB}&extra_label=instance={INSTANCE}");
        theirs.post(&format!("/api/v1/import/prometheus?timestamp={}&{labels}", time.0), body)?;
        time = time + STEP;
    }
    let recording = ours.bytes()?;
    ours.history.compact_now();
    theirs.merge(samples - not_numbers, 1)?;
    let sizes = [recording, ours.bytes()?, theirs.bytes()?];
    let cell = |bytes: f64| {
        format!("{}, {:.3} B a sample", megabytes(bytes / f64::from(1 << 20)), bytes / samples as f64)
    };
    Ok([title.to_owned(), count(samples as f64)].into_iter().chain(sizes.map(cell)).collect())
}

/// The exporter's own recorder and compaction, without its clock.
struct Promprune {
    history: History,
    recorder: Recorder,
    engine: Engine,
    monotonic: Instant,
    rounds: u64,
    directory: TempDir,
}

impl Promprune {
    fn start() -> Result<Promprune> {
        let directory = TempDir::new()?;
        let settings = HistorySettings { retention: 30 * DAY, ..HistorySettings::default() };
        let plan = promprune::rules::parse("rules", "rules: [drop: '*']")?;
        Ok(Promprune {
            history: History::start(JOB, directory.path().join(JOB), settings, MemoryLimit::default())?,
            recorder: Recorder::new(Stream::AllTargets),
            engine: Engine::new(plan.into(), Options { copy_raw: true, ..Options::default() }),
            monotonic: Instant::now(),
            rounds: 0,
            directory,
        })
    }

    fn record(&mut self, time: Timestamp, body: &str) -> Result<()> {
        self.rounds += 1;
        self.monotonic += STEP;
        let now = Time { wall: UNIX_EPOCH + Duration::from_millis(time.0 as u64), monotonic: self.monotonic };
        let labels = Labels::from_iter([("instance", INSTANCE.to_owned()), ("job", JOB.to_owned())]);
        let labels = TargetLabels { labels, ..TargetLabels::default() };
        let round = self.engine.start_round(now);
        let scrape = round.reader(INSTANCE, &labels).read(body.as_bytes(), Framing::Text)?;
        self.recorder.record(&self.history, now, &[ScrapedTarget { labels, scrape: Some(&scrape) }]);
        self.engine.commit(round, [scrape], now);
        self.history.flush(STEP);
        Ok(())
    }

    fn bytes(&self) -> Result<f64> {
        wait_until("compaction ends", || Ok(!self.history.is_compacting()))?;
        let status = self.history.status();
        ensure!(status.rounds_recorded == self.rounds && status.rounds_incomplete == 0, "{status:?}");
        size(self.directory.path())
    }
}
