//! One scrape of all of an engine's targets, from their readers to what they staged.

use std::io::BufRead;
use std::sync::{Arc, Mutex};

use foldhash::HashMap;

use super::source::{ColumnView, Source};
use super::{Framing, ReadError, ReadReport, Router};
use crate::model::{Labels, MetricType};

pub(super) type Slot = Arc<Mutex<Option<Source>>>;
pub(super) type Slots = Arc<Mutex<HashMap<String, Slot>>>;

/// The labels that a target gives to each of its series before the rules run.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct TargetLabels {
    pub labels: Labels<'static>,
    /// A series that has one of `labels` already keeps its own. Otherwise its own becomes `exported_NAME`.
    pub honor_labels: bool,
    /// Labels that Prometheus will attach, such as `job`. Rules can read them, but they are not served.
    pub implied: Labels<'static>,
}

impl TargetLabels {
    /// The labels of one of several targets that are merged.
    pub fn instance(instance: &str) -> TargetLabels {
        TargetLabels {
            labels: Labels::from_iter([("instance", instance.to_owned())]),
            ..TargetLabels::default()
        }
    }
}

/// A round that has started. [`Engine::commit`](super::Engine::commit) ends it.
pub struct Round {
    pub(super) router: Arc<Router>,
    pub(super) targets: Slots,
}

impl Round {
    /// The reader of one target. Counter baselines follow `address`, whatever the labels.
    pub fn reader(&self, address: &str, target: &TargetLabels) -> TargetReader {
        let slot = self.targets.lock().unwrap().entry(address.to_owned()).or_default().clone();
        let mut source = slot.lock().unwrap().take().unwrap_or_default();
        source.set_labels(&target.labels, target.honor_labels);
        TargetReader { source: Some(source), slot, router: self.router.clone() }
    }
}

/// Reads one body, on any thread. What it learns stays with the engine, even if the read fails.
pub struct TargetReader {
    pub(super) source: Option<Source>,
    slot: Slot,
    router: Arc<Router>,
}

impl TargetReader {
    pub fn read(mut self, input: impl BufRead, framing: Framing) -> Result<StagedScrape, ReadError> {
        let report = self.source.get_or_insert_default().read(&self.router, input, framing)?;
        Ok(StagedScrape { reader: self, report })
    }
}

impl Drop for TargetReader {
    fn drop(&mut self) {
        if let Some(source) = self.source.as_mut().filter(|source| source.staged) {
            source.discard();
        }
        *self.slot.lock().unwrap() = self.source.take();
    }
}

/// A body that was read whole. Committing consumes it, and dropping it discards it.
pub struct StagedScrape {
    pub(super) reader: TargetReader,
    report: ReadReport,
}

/// A label set of one [`StagedScrape`]. All of its metrics share these, and they are dense.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LabelSetId(u32);

impl LabelSetId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl StagedScrape {
    fn source(&self) -> &Source {
        self.reader.source.as_ref().expect("a reader has its source until it is dropped")
    }

    pub fn report(&self) -> ReadReport {
        self.report
    }

    /// The staged series by name, in the order of the body and without duplicates.
    pub fn metrics(&self) -> impl Iterator<Item = StagedMetric<'_>> {
        self.source().columns().map(StagedMetric)
    }

    /// Every id's index is below this.
    pub fn label_set_count(&self) -> usize {
        self.source().sets.len()
    }

    /// The labels as scraped, without the target's. This parses them, so ask once for each id.
    pub fn labels(&self, set: LabelSetId) -> Labels<'static> {
        self.source().labels(set.0)
    }

    /// A hash of [`labels`](Self::labels) that is the same in every scrape and every process. It is a look-up.
    pub fn fingerprint(&self, set: LabelSetId) -> u64 {
        xxhash_rust::xxh3::xxh3_64(self.labels(set).to_string().as_bytes())
    }
}

/// The staged series of one name.
#[derive(Clone, Copy)]
pub struct StagedMetric<'a>(ColumnView<'a>);

impl<'a> StagedMetric<'a> {
    pub fn name(&self) -> &'a str {
        self.0.name()
    }

    pub fn family(&self) -> &'a str {
        self.0.family()
    }

    pub fn metric_type(&self) -> MetricType {
        self.0.kind()
    }

    pub fn samples(&self) -> impl ExactSizeIterator<Item = (LabelSetId, f64)> + use<'a> {
        self.0.samples().map(|(set, value)| (LabelSetId(set), value))
    }
}
