//! Gathers output names into families, each with one HELP and one TYPE, in a stable order.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;

use crate::engine::snapshot::{Family, Series, SeriesName};
use crate::model::{MetricType, Part, Role};
use crate::rules::Merge;

/// The series of one name at the end of a round, in order.
pub struct Finished {
    pub name: SeriesName,
    pub series: Vec<Series>,
    pub role: Role,
    pub help: Option<Arc<str>>,
    /// Set if some series is merged.
    pub merge: Option<Merge>,
    pub counts_from_start: bool,
}

pub fn gather(finished: Vec<Finished>) -> Vec<Family> {
    // A parser takes `x_count` for a part of the histogram or summary `x` whatever its own TYPE says.
    let mut compound: HashMap<String, MetricType> = HashMap::default();
    for it in finished.iter().filter(|it| matches!(it.role.kind, MetricType::Histogram | MetricType::Summary))
    {
        let kind = compound.entry(it.role.family(&it.name.name).to_owned()).or_insert(it.role.kind);
        if it.role.kind == MetricType::Histogram {
            *kind = MetricType::Histogram;
        }
    }
    let mut families: BTreeMap<String, Vec<(Part, Finished)>> = BTreeMap::new();
    for it in finished {
        let name = &*it.name.name;
        let (family, _) = Part::split(name, MetricType::Histogram);
        let (family, part) = Part::split(name, compound.get(family).copied().unwrap_or_default());
        families.entry(family.to_owned()).or_default().push((part, it));
    }
    let family = |(name, parts): (String, Vec<(Part, Finished)>)| {
        let kind = compound.get(&name).copied();
        assemble(name, kind, parts)
    };
    families.into_iter().map(family).collect()
}

fn assemble(name: String, compound: Option<MetricType>, mut parts: Vec<(Part, Finished)>) -> Family {
    parts.sort_by_key(|(part, _)| *part);
    let kind = compound.unwrap_or(parts[0].1.role.kind);
    let mut family = Family { name, kind, help: help(&parts), names: Vec::new(), series: Vec::new() };
    for (number, (_, mut part)) in (0..).zip(parts) {
        family.names.push(part.name);
        if number == 0 {
            family.series = part.series;
        } else {
            family.series.extend(part.series.drain(..).map(|series| Series { name: number, ..series }));
        }
    }
    if family.names.len() > 1 {
        // Each histogram's buckets, sum and count stand together.
        family.series.sort_by_key(|series| series.base);
    }
    family
}

fn help(parts: &[(Part, Finished)]) -> String {
    let scraped = parts.iter().find_map(|(_, it)| it.help.as_deref());
    let note = match parts.iter().find_map(|(_, it)| it.merge.as_ref()) {
        _ if parts.iter().any(|(_, it)| it.counts_from_start) => {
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
