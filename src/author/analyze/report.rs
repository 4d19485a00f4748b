//! An analysis in words and tables. Knows neither terminals nor HTML, but leaves no control character.

use bytesize::ByteSize;

use super::analysis::Analysis;
use super::saving::Saving;
use super::table::{Bar, Paging, Table, percent};
use super::tables;
use crate::model::format_duration;
use crate::text::{grouped, printable};

/// What a person reads of an [`Analysis`].
pub struct Report {
    pub summary: String,
    pub figures: Vec<Figure>,
    pub assumptions: String,
    pub warnings: Vec<String>,
    pub tables: Vec<Table>,
}

/// A total, with and without the rules.
pub struct Figure {
    pub name: &'static str,
    pub before: String,
    pub after: Option<String>,
    pub change: String,
    pub bar: Bar,
}

impl Report {
    pub fn new(analysis: &Analysis, saving: Option<&Saving>, paging: &Paging) -> Report {
        let Analysis { count, census, storage, estimate, .. } = analysis;
        let size = |bytes| ByteSize(bytes).display().si().to_string();
        let cost = saving.map(|saving| saving.estimate);
        let mut tables = Vec::new();
        if let Some(saving) = saving {
            tables.extend([tables::rules(count.series, saving), tables::served(saving, paging)]);
        }
        tables.extend([tables::families(analysis, saving, paging), tables::labels(&census.labels, paging)]);
        tables.extend(saving.map(|saving| tables::unmatched(&saving.unmatched, paging)));
        tables.retain(|table| !table.rows.is_empty());
        let targets = match (analysis.job.targets.len(), analysis.job.merges_targets) {
            (1, _) => String::new(),
            (count, true) => format!(" They come from {count} targets, which promprune merges."),
            (count, false) => {
                format!(" They come from {count} targets, which Prometheus scrapes one by one.")
            }
        };
        Report {
            summary: format!(
                "{} series in {} families, {} of text. {} of the series are zero.{targets}",
                grouped(count.series),
                grouped(census.families.len() as u64),
                size(analysis.bytes),
                percent(count.zero, count.series),
            ),
            figures: vec![
                figure("Series", count.series, saving.map(|saving| saving.count.series), grouped),
                figure("Memory", estimate.memory_bytes, cost.map(|cost| cost.memory_bytes), size),
                figure("Disk", estimate.disk_bytes, cost.map(|cost| cost.disk_bytes), size),
            ],
            assumptions: format!(
                "Memory and disk are estimates for Prometheus 3, scraping every {} and keeping {}.",
                format_duration(storage.interval),
                format_duration(storage.retention),
            ),
            warnings: warnings(analysis, saving),
            tables,
        }
    }
}

fn figure(name: &'static str, before: u64, after: Option<u64>, show: impl Fn(u64) -> String) -> Figure {
    let change = match after {
        None => String::new(),
        Some(after) if after == before => "no change".to_owned(),
        Some(after) if after < before => format!("-{}", percent(before - after, before)),
        Some(after) => format!("+{}", percent(after - before, before)),
    };
    let bar = Bar::new(before, after, before.max(after.unwrap_or(0)));
    Figure { name, before: show(before), after: after.map(show), change, bar }
}

fn warnings(analysis: &Analysis, saving: Option<&Saving>) -> Vec<String> {
    let mut warnings = Vec::new();
    if let Some(first) = &analysis.first_invalid {
        warnings.push(format!(
            "Unreadable lines left out: {}. The first is {first}",
            grouped(analysis.invalid_lines)
        ));
    }
    if analysis.duplicates > 0 {
        warnings.push(format!("Duplicate series left out: {}", grouped(analysis.duplicates)));
    }
    warnings
        .extend(saving.iter().flat_map(|saving| saving.conflicts.iter().chain(&saving.warnings)).cloned());
    warnings.iter().map(|warning| printable(warning).into_owned()).collect()
}
