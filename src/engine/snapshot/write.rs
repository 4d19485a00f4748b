//! Writes families as Prometheus text.

use std::io::{self, Write};

use foldhash::{HashMap, HashSet};

use super::escape::{LabelNames, family_names};
use super::family::{Family, OutputSeries, SeriesValue};
use crate::engine::output_labels::LabelTexts;
use crate::exposition::{NameEscaping, quoted_if_needed, write_header, write_sample, write_series};
use crate::model::{Labels, MetricType};

/// Text is handed to the writer in pieces of about this size.
const PIECE: usize = 128 * 1024;
const PREFETCHED: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Format {
    pub escaping: NameEscaping,
    /// False leaves out every series whose value is a total of ours.
    pub merged_counters: bool,
}

impl From<NameEscaping> for Format {
    fn from(escaping: NameEscaping) -> Format {
        Format { escaping, merged_counters: true }
    }
}

/// A family that the exporter adds to a snapshot's text.
pub struct OwnFamily {
    pub name: &'static str,
    pub kind: MetricType,
    pub help: &'static str,
    pub series: Vec<(Labels<'static>, f64)>,
}

pub fn write(
    families: &[Family],
    texts: &LabelTexts,
    own: &[OwnFamily],
    format: Format,
    out: &mut dyn Write,
) -> io::Result<()> {
    let size: usize = families.iter().map(Family::bytes).sum();
    let text = Vec::with_capacity((4 * size).min(PIECE + PIECE / 8));
    let mut writer = TextWriter { texts, format, text, labels: String::new(), out };
    let escaped = if format.escaping == NameEscaping::Underscores {
        family_names(families)
    } else {
        HashMap::default()
    };
    let is_wanted =
        |series: &OutputSeries| format.merged_counters || !matches!(series.value, SeriesValue::Total(_));
    for family in families.iter().filter(|family| own.iter().all(|own| own.name != family.name)) {
        if family.series().any(|(_, series)| is_wanted(series)) {
            let name = escaped.get(&family.name).unwrap_or(&family.name);
            write_header(&mut writer.text, name, family.kind, &family.help);
            writer.write_series(family, name, is_wanted)?;
        }
    }
    for own in own {
        writer.write_own(own, families.iter().find(|family| family.name == own.name))?;
    }
    writer.out.write_all(&writer.text)
}

struct TextWriter<'a> {
    texts: &'a LabelTexts,
    format: Format,
    /// What has not yet gone to `out`.
    text: Vec<u8>,
    labels: String,
    out: &'a mut dyn Write,
}

impl TextWriter<'_> {
    /// `family_name` may be escaped.
    fn write_series(
        &mut self,
        family: &Family,
        family_name: &str,
        is_wanted: impl Fn(&OutputSeries) -> bool,
    ) -> io::Result<()> {
        let part_name = |name: &str| {
            quoted_if_needed(&format!("{family_name}{}", &name[family.name.len()..])).into_owned()
        };
        let names: Vec<String> = family.parts.iter().map(|(name, _)| part_name(&name.name)).collect();
        let mut label_names = None;
        let all = || family.series_by_part().filter(|(_, series)| is_wanted(series));
        let mut ahead = all().map(|(_, series)| series.labels);
        for (number, (part, series)) in all().enumerate() {
            // Texts lie in memory as they first came, which is not the order of the output.
            if number % PREFETCHED == 0 {
                self.texts.prefetch(ahead.by_ref().take(PREFETCHED));
            }
            if self.format.escaping == NameEscaping::AllowUtf8 || self.texts.is_legacy(series.labels) {
                write_series(&mut self.text, &names[part], self.texts.text(series.labels, &mut self.labels));
            } else {
                let escaped = label_names.get_or_insert_with(|| {
                    LabelNames::new(family.series().map(|(_, series)| self.texts.labels(series.labels)))
                });
                write_series(
                    &mut self.text,
                    &names[part],
                    &escaped.apply(&self.texts.labels(series.labels)).to_string(),
                );
            }
            self.text.push(b' ');
            family.parts[part].0.write_value(series.value, &mut self.text);
            if self.text.len() >= PIECE {
                self.out.write_all(&self.text)?;
                self.text.clear();
            }
        }
        Ok(())
    }

    fn write_own(&mut self, own: &OwnFamily, scraped: Option<&Family>) -> io::Result<()> {
        write_header(&mut self.text, own.name, own.kind, own.help);
        let escapes = self.format.escaping == NameEscaping::Underscores;
        let to_escape = if escapes { &own.series[..] } else { &[] };
        let names = LabelNames::new(to_escape.iter().map(|(labels, _)| labels.clone()));
        for (labels, value) in &own.series {
            write_sample(&mut self.text, own.name, &names.apply(labels), *value);
        }
        let Some(scraped) = scraped else { return Ok(()) };
        let texts = self.texts;
        let taken = own.series.iter().map(|(labels, _)| labels).collect::<HashSet<_>>();
        self.write_series(scraped, own.name, |series| !taken.contains(&texts.labels(series.labels)))
    }
}
