//! The output of one round, and its text.

use std::io::{self, Write};
use std::sync::Arc;

use memchr::memchr;

use super::merge::MergeReport;
use super::out_sets::OutSet;
use super::routing::PASS;
use crate::exposition::{NameEscaping, parse_value, write_header, write_number, write_sample};
use crate::model::{Labels, MetricType};

/// Text is handed to the writer in pieces of about this size.
const PIECE: usize = 128 * 1024;

pub(super) const NOT_SPELLED: u32 = u32::MAX;

/// The series that a round exposes. It shares their label text with the engine, and holds no body.
pub struct Snapshot {
    families: Vec<Family>,
    pub(super) report: MergeReport,
}

pub(super) struct Family {
    pub name: String,
    pub kind: MetricType,
    pub help: String,
    /// One, or the parts of a histogram or a summary.
    pub names: Vec<SeriesName>,
    pub series: Vec<Series>,
}

pub(super) struct SeriesName {
    pub name: Arc<str>,
    /// The first scraped name that fed it.
    pub origin: Arc<str>,
    /// A line for each series that is served as it was spelled.
    pub spellings: Vec<u8>,
}

pub(super) struct Series {
    pub set: Arc<OutSet>,
    /// Valid if `spelling` is `NOT_SPELLED`.
    pub value: f64,
    /// An offset into the name's spellings.
    pub spelling: u32,
    pub rule: u32,
    /// The place of the labels without their bound.
    pub base: u32,
    /// A position in the family's names.
    pub name: u8,
}

impl SeriesName {
    /// With its newline.
    #[inline]
    fn spelling(&self, series: &Series) -> Option<&[u8]> {
        let rest = self.spellings.get(series.spelling as usize..)?;
        Some(&rest[..=memchr(b'\n', rest)?])
    }
}

/// One output series.
#[derive(Clone, Copy)]
pub struct SeriesView<'a> {
    pub name: &'a str,
    pub family: &'a str,
    pub kind: MetricType,
    /// `{name="value",…}`, sorted by name, or empty.
    pub label_text: &'a str,
    pub value: f64,
    /// The index of the rule that wrote it. `None` if it passed through.
    pub rule: Option<usize>,
    /// The first scraped name that fed this output name.
    pub origin: &'a str,
    set: &'a OutSet,
}

impl<'a> SeriesView<'a> {
    pub fn labels(&self) -> Labels<'a> {
        self.set.labels()
    }
}

/// A family that the exporter adds to a snapshot's text.
pub struct OwnFamily {
    pub name: &'static str,
    pub kind: MetricType,
    pub help: &'static str,
    pub series: Vec<(Labels<'static>, f64)>,
}

impl Snapshot {
    pub(super) fn new(families: Vec<Family>, report: MergeReport) -> Snapshot {
        Snapshot { families, report }
    }

    pub fn report(&self) -> &MergeReport {
        &self.report
    }

    /// In the order in which they are written.
    pub fn series(&self) -> impl Iterator<Item = SeriesView<'_>> {
        self.families.iter().flat_map(|family| {
            family.series.iter().map(move |series| {
                let name = &family.names[usize::from(series.name)];
                let spelled = name.spelling(series).and_then(|line| parse_value(line.trim_ascii_end()).ok());
                SeriesView {
                    name: &name.name,
                    family: &family.name,
                    kind: family.kind,
                    label_text: &series.set.text,
                    value: spelled.map_or(series.value, |value| value.number),
                    rule: (series.rule != PASS).then_some(series.rule as usize),
                    origin: &name.origin,
                    set: &series.set,
                }
            })
        })
    }

    /// Writes Prometheus text, in large pieces.
    pub fn write_to(&self, out: &mut impl Write) -> io::Result<()> {
        self.write_with(&[], NameEscaping::AllowUtf8, out)
    }

    /// As [`write_to`](Self::write_to), followed by `own`. A scraped family of the same name, as another
    /// promprune serves it, joins the own one, whose series win.
    pub fn write_with(&self, own: &[OwnFamily], _: NameEscaping, out: &mut impl Write) -> io::Result<()> {
        let mut text = Vec::with_capacity(PIECE + PIECE / 8);
        for family in self.families.iter().filter(|family| own.iter().all(|own| own.name != family.name)) {
            write_header(&mut text, &family.name, family.kind, &family.help);
            family.write_series(&mut text, out, |_| true)?;
        }
        for own in own {
            write_header(&mut text, own.name, own.kind, own.help);
            for (labels, value) in &own.series {
                write_sample(&mut text, own.name, labels, *value);
            }
            if let Some(scraped) = self.families.iter().find(|family| family.name == own.name) {
                let taken: foldhash::HashSet<String> =
                    own.series.iter().map(|(labels, _)| labels.to_string()).collect();
                scraped.write_series(&mut text, out, |series| !taken.contains(&*series.set.text))?;
            }
        }
        out.write_all(&text)
    }
}

impl Family {
    fn write_series(
        &self,
        text: &mut Vec<u8>,
        out: &mut dyn Write,
        wanted: impl Fn(&Series) -> bool,
    ) -> io::Result<()> {
        for series in self.series.iter().filter(|series| wanted(series)) {
            let name = &self.names[usize::from(series.name)];
            text.extend_from_slice(name.name.as_bytes());
            text.extend_from_slice(series.set.text.as_bytes());
            text.push(b' ');
            if let Some(spelling) = name.spelling(series) {
                text.extend_from_slice(spelling);
            } else {
                write_number(text, series.value);
                text.push(b'\n');
            }
            if text.len() >= PIECE {
                out.write_all(text)?;
                text.clear();
            }
        }
        Ok(())
    }
}
