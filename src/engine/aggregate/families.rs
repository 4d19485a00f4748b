//! Gathers output names into families, each with one HELP and one TYPE, in a stable order.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;

use crate::engine::output_labels::{LabelTable, OutputLabels};
use crate::engine::routing::OutputMetric;
use crate::engine::snapshot::{Family, OutputSeries, RawLine, SeriesName, SeriesValue};
use crate::model::{MetricType, Part, Role};
use crate::rules::{Merge, Writer};

/// One output name of a round: what its inputs say about it, and then its series in order.
pub struct FinishedName {
    name: SeriesName,
    series: Vec<OutputSeries>,
    help: Option<Arc<str>>,
    /// Set if the name is a part of a histogram or a summary.
    part_of: Option<Role>,
    /// Untyped if the series disagree. `None` while there is none.
    kind: Option<MetricType>,
    /// How its series are merged, if they are.
    merge: Option<Merge>,
    has_totals: bool,
}

impl FinishedName {
    /// `origin` is the first scraped name that reaches it.
    pub fn new(name: &Arc<str>, origin: &Arc<str>) -> FinishedName {
        FinishedName {
            name: SeriesName::new(name.clone(), origin.clone()),
            series: Vec::new(),
            help: None,
            part_of: None,
            kind: None,
            merge: None,
            has_totals: false,
        }
    }

    pub fn name(&self) -> &Arc<str> {
        &self.name.name
    }

    /// Takes in what one of its inputs says about it.
    pub fn describe(&mut self, help: Option<&Arc<str>>, output: &OutputMetric) {
        if self.help.is_none() {
            self.help = help.cloned();
        }
        self.part_of = self.part_of.or(Some(output.role).filter(|role| role.part != Part::Whole));
        if self.merge.is_none() || output.key.aggregate.is_some() {
            self.merge.clone_from(&output.merge);
        }
    }

    #[inline]
    pub fn add_raw_value(&mut self, line: &[u8]) -> RawLine {
        self.name.add_raw_value(line)
    }

    pub fn reserve(&mut self, series: usize) {
        self.series.reserve_exact(series);
    }

    pub fn has_series(&self) -> bool {
        !self.series.is_empty()
    }

    #[inline]
    pub fn push_merged(
        &mut self,
        labels: OutputLabels,
        writer: Writer,
        kind: MetricType,
        value: f64,
        is_total: bool,
    ) {
        if self.name.numbers.is_empty() {
            self.name.numbers.reserve_exact(self.series.capacity() - self.series.len());
        }
        let value = self.name.numbers.push_and_get_key(value);
        self.has_totals |= is_total;
        self.push(
            labels,
            writer,
            kind,
            if is_total { SeriesValue::Total(value) } else { SeriesValue::Merged(value) },
        );
    }

    #[inline(always)]
    pub fn push(&mut self, labels: OutputLabels, writer: Writer, kind: MetricType, value: SeriesValue) {
        self.kind =
            Some(if self.kind.is_none_or(|known| known == kind) { kind } else { MetricType::Untyped });
        self.series.push(OutputSeries { labels, writer, value });
    }

    fn role(&self) -> Role {
        self.part_of.unwrap_or(Role { kind: self.kind.unwrap_or_default(), part: Part::Whole })
    }
}

pub fn gather(finished: Vec<FinishedName>, table: &LabelTable) -> Vec<Family> {
    // A parser takes `x_count` for a part of the histogram or summary `x` whatever its own TYPE says.
    let mut compound: HashMap<String, MetricType> = HashMap::default();
    for (name, role) in finished.iter().map(|member| (&member.name.name, member.role())) {
        if matches!(role.kind, MetricType::Histogram | MetricType::Summary) {
            let kind = compound.entry(role.family(name).to_owned()).or_insert(role.kind);
            *kind = if role.kind == MetricType::Histogram { role.kind } else { *kind };
        }
    }
    let mut families: BTreeMap<String, Vec<(Part, FinishedName)>> = BTreeMap::new();
    for member in finished {
        let name = &*member.name.name;
        let (family, _) = Part::split(name, MetricType::Histogram);
        let (family, part) = Part::split(name, compound.get(family).copied().unwrap_or_default());
        families.entry(family.to_owned()).or_default().push((part, member));
    }
    let family = |(name, mut parts): (String, Vec<(Part, FinishedName)>)| {
        parts.sort_by_key(|(part, _)| *part);
        let kind = compound.get(&name).copied().unwrap_or(parts[0].1.role().kind);
        let help = help(&parts);
        let parts = parts.into_iter().map(|(_, part)| (part.name, part.series)).collect();
        // Each histogram's buckets, sum and count stand together.
        Family::new(name, kind, help, parts, |labels| table.base_position(labels))
    };
    families.into_iter().map(family).collect()
}

fn help(parts: &[(Part, FinishedName)]) -> String {
    let scraped = parts.iter().find_map(|(_, part)| part.help.as_deref());
    let mut with_merged_series = parts.iter().filter(|(_, part)| !part.name.numbers.is_empty());
    let note = match with_merged_series.find_map(|(_, part)| part.merge.as_ref()) {
        _ if parts.iter().any(|(_, part)| part.has_totals) => {
            "Merged series count from the exporter's start.".to_owned()
        }
        Some(Merge::Counter) => "Merged by sum.".to_owned(),
        Some(merge) => format!("Merged by {merge}."),
        None => return scraped.unwrap_or("As scraped.").to_owned(),
    };
    match scraped {
        Some(scraped) => format!("{}. {note}", scraped.trim_end_matches('.')),
        None => note,
    }
}
