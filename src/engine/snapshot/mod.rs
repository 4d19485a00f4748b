//! The output of one round, and its text. It holds no body, and needs nothing more from its engine.

mod escape;
mod family;
mod write;

use std::io::{self, Write};

pub(super) use self::family::{Family, OutputSeries, RawLine, SeriesName, SeriesValue};
pub use self::write::{Format, OwnFamily};
use super::output_labels::{LabelTexts, OutputLabels};
use super::report::MergeReport;
use crate::exposition::NameEscaping;
use crate::model::{Labels, MetricType};
use crate::rules::RuleId;

/// The series that a round serves.
pub struct Snapshot {
    families: Vec<Family>,
    texts: LabelTexts,
    report: MergeReport,
}

/// One output series.
#[derive(Clone, Copy)]
pub struct SeriesView<'a> {
    pub name: &'a str,
    pub family: &'a str,
    pub kind: MetricType,
    pub value: f64,
    /// The index of the rule that wrote it. `None` if it passed through.
    pub rule: Option<usize>,
    /// The first scraped name that went into this output name.
    pub origin: &'a str,
    labels: OutputLabels,
    texts: &'a LabelTexts,
}

impl<'a> SeriesView<'a> {
    pub fn labels(&self) -> Labels<'a> {
        self.texts.labels(self.labels)
    }

    /// `{name="value",…}`, sorted by name, or empty.
    pub fn label_text(&self) -> String {
        self.texts.text(self.labels, &mut String::new()).to_owned()
    }
}

impl Snapshot {
    pub(super) fn new(families: Vec<Family>, texts: LabelTexts, report: MergeReport) -> Snapshot {
        Snapshot { families, texts, report }
    }

    pub fn report(&self) -> &MergeReport {
        &self.report
    }

    /// About what it holds once its engine has moved on. The engine has room for one snapshot at a time.
    pub fn bytes(&self) -> usize {
        self.families.iter().map(Family::bytes).sum()
    }

    /// In the order in which they are written.
    pub fn series(&self) -> impl Iterator<Item = SeriesView<'_>> {
        self.families.iter().flat_map(move |family| {
            family.series().map(move |(name, series)| SeriesView {
                name: &name.name,
                family: &family.name,
                kind: family.kind,
                value: name.number(series.value),
                rule: series.writer.rule().map(RuleId::index),
                origin: &name.origin,
                labels: series.labels,
                texts: &self.texts,
            })
        })
    }

    /// Writes Prometheus text, in large pieces. UTF-8 names stay as they are.
    pub fn write_to(&self, out: &mut impl Write) -> io::Result<()> {
        self.write_with(&[], NameEscaping::AllowUtf8, out)
    }

    /// As [`write_to`](Self::write_to), followed by `own`. A scraped family of the same name, as another
    /// promprune serves it, joins the own one, whose series win.
    pub fn write_with(
        &self,
        own: &[OwnFamily],
        format: impl Into<Format>,
        out: &mut impl Write,
    ) -> io::Result<()> {
        write::write(&self.families, &self.texts, own, format.into(), out)
    }
}
