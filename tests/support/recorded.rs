//! A history in which a test records bodies at times of its choosing, and what queries must give for them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant, UNIX_EPOCH};

use promprune::engine::{Engine, Framing, Options, TargetLabels, Time};
use promprune::exposition::{Line, parse_line};
use promprune::history::{
    BlockName, BucketSettings, History, HistorySettings, Query, Reader, Recorder, Sample, ScrapedTarget,
    Series, Stream, TimeRange, Timestamp, job_directory, remote_read,
};
use promprune::memory::MemoryLimit;
use promprune::model::Labels;
use promprune::rules::Selector;
use tempfile::TempDir;

use crate::support::eventually;
use crate::support::exporter::Exporter;

/// By series: each time, with the bits of its value.
pub type Samples = BTreeMap<String, Vec<(i64, u64)>>;

/// An instance with its body, or `None` if the fetch failed.
pub type Fetch<'a> = (&'a str, Option<&'a str>);

pub const MINUTE: Duration = Duration::from_secs(60);

/// Keeps everything, however old.
pub fn settings() -> HistorySettings {
    HistorySettings {
        retention: Duration::from_secs(1 << 40),
        min_interval: Some(Duration::ZERO),
        max_size: 1 << 30,
    }
}

pub fn samples(all: &[Series]) -> Samples {
    let bits = |sample: &Sample| (sample.time.0, sample.encoded().to_bits());
    let entry = |series: &Series| {
        (format!("{}{}", series.metric.name, series.label_text), series.samples.iter().map(bits).collect())
    };
    all.iter().map(entry).collect()
}

/// Every file under a directory, in order.
pub fn files(directory: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut all: Vec<_> =
        entries.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect();
    all.sort();
    all
}

pub fn block_name(path: &Path) -> Option<BlockName> {
    BlockName::parse(path.file_name()?.to_str()?)
}

pub fn size(directory: &Path) -> u64 {
    files(directory).iter().filter_map(|path| path.metadata().ok()).map(|file| file.len()).sum()
}

/// A remote read of job `a`, or the status and the body of the refusal.
pub fn read(exporter: &Exporter, selector: &str) -> Result<Vec<Series>, (u16, String)> {
    read_within(exporter, selector, TimeRange::ALL)
}

pub fn read_within(
    exporter: &Exporter,
    selector: &str,
    range: TimeRange,
) -> Result<Vec<Series>, (u16, String)> {
    let body = remote_read::encode_request(&Query::new(selector, range).unwrap());
    let client = crate::support::http::client().build().unwrap();
    let response = client.post(format!("{}/history/a/read", exporter.url)).body(body).send().unwrap();
    match response.status().as_u16() {
        200 => Ok(remote_read::decode_response(&response.bytes().unwrap()).unwrap()),
        status => Err((status, response.text().unwrap())),
    }
}

/// What a Prometheus would have stored, worked out the slow way.
#[derive(Default)]
pub struct Model {
    rounds: BTreeMap<Timestamp, BTreeMap<(String, Labels<'static>), f64>>,
}

impl Model {
    pub fn add(&mut self, time: Timestamp, fetches: &[Fetch]) {
        let round = self.rounds.entry(time).or_default();
        for &(instance, body) in fetches {
            round.insert(("up".to_owned(), target_labels(instance)), body.is_some().into());
            for line in body.unwrap_or_default().lines() {
                if let Line::Sample(sample) = parse_line(line.as_bytes()).unwrap() {
                    let mut labels = sample.labels.to_static();
                    labels.set("instance", instance.to_owned());
                    labels.set("job", "a");
                    round.insert((sample.name.into_owned(), labels), sample.value);
                }
            }
        }
    }

    /// Every series is stale in a round that is lost.
    pub fn forget(&mut self, lost: impl Fn(Timestamp) -> bool) {
        self.rounds.iter_mut().filter(|(time, _)| lost(**time)).for_each(|(_, round)| round.clear());
    }

    pub fn select(&self, selector: &str, range: TimeRange) -> Samples {
        let selector: Selector = selector.parse().unwrap();
        let mut all = Samples::new();
        let mut live = BTreeSet::new();
        for (&time, round) in self.rounds.range(range.start..=range.end) {
            let mut present = BTreeSet::new();
            for ((name, labels), value) in round {
                if selector.matches_name(name) && selector.matches_labels(labels) {
                    present.insert(format!("{name}{labels}"));
                    all.entry(format!("{name}{labels}")).or_default().push((time.0, value.to_bits()));
                }
            }
            for gone in live.difference(&present) {
                all.get_mut(gone).unwrap().push((time.0, Sample::stale(time).encoded().to_bits()));
            }
            live = present;
        }
        all
    }
}

fn target_labels(instance: &str) -> Labels<'static> {
    Labels::from_iter([("instance", instance.to_owned()), ("job", "a".to_owned())])
}

pub struct Rig {
    pub history: Arc<History>,
    pub recorder: Recorder,
    pub memory: MemoryLimit,
    /// The monotonic clock, which goes on by this much at each round.
    pub step: Duration,
    monotonic: Instant,
    /// Queries are asked at the time of the latest round.
    latest: Timestamp,
    engine: Engine,
    pub state_dir: TempDir,
}

impl Rig {
    pub fn new(settings: HistorySettings) -> Rig {
        Rig::start(tempfile::tempdir().unwrap(), settings, MemoryLimit::default())
    }

    pub fn start(state_dir: TempDir, settings: HistorySettings, memory: MemoryLimit) -> Rig {
        Rig::start_with_bucket(state_dir, settings, None, memory)
    }

    pub fn start_with_bucket(
        state_dir: TempDir,
        settings: HistorySettings,
        bucket: Option<BucketSettings>,
        memory: MemoryLimit,
    ) -> Rig {
        let directory = job_directory(state_dir.path(), "a");
        let plan = promprune::rules::parse("rules", "rules: [drop: '*']").unwrap();
        Rig {
            history: History::start_with_bucket("a", directory, settings, bucket, memory.clone())
                .unwrap()
                .into(),
            recorder: Recorder::new(Stream::AllTargets),
            step: MINUTE,
            monotonic: Instant::now(),
            latest: Timestamp(0),
            engine: Engine::new(
                plan.into(),
                Options { copy_raw: true, memory: memory.clone(), ..Options::default() },
            ),
            memory,
            state_dir,
        }
    }

    pub fn restart(self) -> Rig {
        let settings = self.history.settings();
        drop(self.history);
        Rig { latest: self.latest, ..Rig::start(self.state_dir, settings, self.memory) }
    }

    pub fn directory(&self) -> PathBuf {
        job_directory(self.state_dir.path(), "a")
    }

    /// Records a round, and waits until it is written.
    pub fn record(&mut self, time: Timestamp, fetches: &[Fetch]) {
        self.monotonic += self.step;
        self.latest = self.latest.max(time);
        let now = Time { wall: UNIX_EPOCH + Duration::from_millis(time.0 as u64), monotonic: self.monotonic };
        let round = self.engine.start_round(now);
        let stage = |&(instance, body): &Fetch| {
            let reader = round.reader(instance, &TargetLabels::instance(instance));
            body.map(|body| reader.read(body.as_bytes(), Framing::Text).unwrap())
        };
        let staged: Vec<_> = fetches.iter().map(stage).collect();
        let targets = fetches.iter().zip(&staged).map(|((instance, _), scrape)| ScrapedTarget {
            labels: TargetLabels { labels: target_labels(instance), ..TargetLabels::default() },
            scrape: scrape.as_ref(),
        });
        self.recorder.record(&self.history, now, &targets.collect::<Vec<_>>());
        self.engine.commit(round, staged.into_iter().flatten(), now);
        self.history.flush(5 * MINUTE);
    }

    pub fn wait_for_compaction(&self) {
        eventually("compaction ends", || !self.history.is_compacting());
    }

    /// Merges the blocks as far as they may be.
    pub fn compact(&self) {
        self.history.compact_now();
        self.wait_for_compaction();
    }

    /// How many rounds each block has.
    pub fn blocks(&self) -> Vec<u32> {
        let names = files(&self.directory()).into_iter().filter_map(|path| block_name(&path));
        let mut names = Vec::from_iter(names);
        names.sort();
        names.iter().map(|name| name.rounds).collect()
    }

    pub fn reader(&self) -> Reader {
        self.reader_with(&self.memory)
    }

    pub fn reader_with(&self, memory: &MemoryLimit) -> Reader {
        Reader::new(self.directory(), memory, self.latest)
    }

    /// Demands that no file is damaged.
    pub fn select(&self, selector: &str, range: TimeRange) -> Samples {
        let mut reader = self.reader();
        let all = reader.select(&Query::new(selector, range).unwrap()).unwrap();
        assert_eq!(reader.damaged(), []);
        samples(&all)
    }
}
