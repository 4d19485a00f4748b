//! An analysis in words and tables. Knows neither terminals nor HTML, but leaves no control character.

use bytesize::ByteSize;
use humantime::format_duration;

use super::census::{Family, Label};
use super::saving::{RuleFlow, Unmatched};
use super::{Analysis, Saving};
use crate::author::grouped;
use crate::text::printable;

/// How many of a family's labels are named in its row.
const LABELS_SHOWN: usize = 3;
/// A label value may be a megabyte long.
const VALUE_CHARS: usize = 60;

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

pub struct Table {
    pub id: &'static str,
    pub title: &'static str,
    pub note: &'static str,
    /// Over the rows' names, over their numbers, and over their remarks.
    pub headings: (&'static str, Vec<&'static str>, &'static str),
    pub rows: Vec<Row>,
    /// Says what the limit on rows left out.
    pub rest: Option<String>,
}

pub struct Row {
    pub name: String,
    pub numbers: Vec<String>,
    pub remark: String,
    pub bar: Bar,
    /// The remark is a warning.
    pub stands_out: bool,
}

/// Lengths in percent of the longest bar of a chart.
#[derive(Clone, Copy)]
pub struct Bar {
    pub before: f64,
    pub after: Option<f64>,
}

impl Bar {
    fn new(before: u64, after: Option<u64>, longest: u64) -> Bar {
        // What is not nothing stays visible.
        let length =
            |value| if value == 0 { 0.0 } else { (100.0 * value as f64 / longest as f64).clamp(0.5, 100.0) };
        Bar { before: length(before), after: after.map(length) }
    }
}

impl Report {
    /// Tables of families and labels are cut to `limit` rows.
    pub fn new(analysis: &Analysis, saving: Option<&Saving>, limit: usize) -> Report {
        let Analysis { count, census, storage, estimate, .. } = analysis;
        let size = |bytes| ByteSize(bytes).display().si().to_string();
        let cost = saving.map(|saving| saving.estimate);
        let mut tables = vec![families(analysis, saving, limit), labels(&census.labels, limit)];
        if let Some(saving) = saving {
            tables.insert(0, rules(&saving.rules));
            tables.push(unmatched(&saving.unmatched, limit));
        }
        tables.retain(|table| !table.rows.is_empty());
        Report {
            summary: format!(
                "{} series in {} families, {} of text. {} of the series are zero.",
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
                format_duration(storage.retention).to_string().replace("days", "d"),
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

/// Never rounds a part to all or to nothing.
fn percent(part: u64, whole: u64) -> String {
    match 100.0 * part as f64 / whole.max(1) as f64 {
        0.0 => "0%".to_owned(),
        100.0 => "100%".to_owned(),
        ..0.1 => "<0.1%".to_owned(),
        share @ 99.9..100.0 => format!("{:.1}%", share.min(99.9)),
        share => format!("{share:.1}%"),
    }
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
    warnings.extend(saving.iter().flat_map(|saving| &saving.conflicts).cloned());
    warnings.iter().map(|warning| printable(warning).into_owned()).collect()
}

/// The rows for the first `limit` items, and a word on the others.
fn cut<T>(items: &[T], limit: usize, row: impl Fn(&T) -> Row) -> (Vec<Row>, Option<String>) {
    let hidden = items.len().saturating_sub(limit);
    let rest = (hidden > 0).then(|| format!("… and {} more", grouped(hidden as u64)));
    (items.iter().take(limit).map(row).collect(), rest)
}

fn row(name: &str, numbers: Vec<String>, remark: &str, bar: Bar) -> Row {
    Row {
        name: printable(name).into_owned(),
        numbers,
        remark: printable(remark).into_owned(),
        bar,
        stands_out: false,
    }
}

fn rules(flows: &[RuleFlow]) -> Table {
    let longest = flows.iter().map(|flow| flow.series_in).max().unwrap_or(0);
    let (rows, rest) = cut(flows, usize::MAX, |flow| {
        let idle = flow.series_in == 0;
        let why = if flow.expired { ": expired" } else { ": matched nothing" };
        let remark = format!("{}{}", flow.action, if idle { why } else { "" });
        let bar = Bar::new(flow.series_in, Some(flow.series_out), longest);
        Row {
            stands_out: idle,
            ..row(&flow.name, [flow.series_in, flow.series_out].map(grouped).into(), &remark, bar)
        }
    });
    let note = "A series can go into several rules.";
    Table { id: "rules", title: "Rules", note, headings: ("Rule", vec!["In", "Out"], "Action"), rows, rest }
}

fn families(analysis: &Analysis, saving: Option<&Saving>, limit: usize) -> Table {
    let families = &analysis.census.families;
    let longest = families.first().map_or(0, |family| family.count.series);
    let (rows, rest) = cut(families, limit, |Family { name, count, labels, .. }| {
        let after = saving.map(|saving| saving.families[name]);
        let mut numbers = vec![grouped(count.series)];
        numbers.extend(after.map(grouped));
        numbers.extend([percent(count.series, analysis.count.series), percent(count.zero, count.series)]);
        let varying = labels.iter().filter(|label| label.values > 1 || label.adds > 0).take(LABELS_SHOWN);
        let causes: Vec<_> =
            varying.map(|label| format!("{} ({})", label.name, grouped(label.values))).collect();
        row(name, numbers, &causes.join(", "), Bar::new(count.series, after, longest))
    });
    let (numbers, note) = match saving {
        Some(_) => {
            (vec!["Series", "After", "Share", "Zero"], "After includes what is written under another name.")
        }
        None => (vec!["Series", "Share", "Zero"], ""),
    };
    Table {
        id: "families",
        title: "Families",
        note,
        headings: ("Family", numbers, "Labels (values)"),
        rows,
        rest,
    }
}

fn labels(labels: &[Label], limit: usize) -> Table {
    let longest = labels.iter().map(|label| label.used.series).max().unwrap_or(0);
    let (rows, rest) = cut(labels, limit, |Label { used, common_values, .. }| {
        let remark = common_values.first().map(|common| {
            let shown: String = common.value.chars().take(VALUE_CHARS).collect();
            let dots = if shown.len() < common.value.len() { "…" } else { "" };
            format!("{shown}{dots} ({})", grouped(common.series))
        });
        let numbers = [used.adds, used.values, used.series].map(grouped).into();
        row(&used.name, numbers, &remark.unwrap_or_default(), Bar::new(used.adds, None, longest))
    });
    Table {
        id: "labels",
        title: "Labels",
        note: "A label adds the series that merging it away, and no other label, would save.",
        headings: ("Label", vec!["Adds", "Values", "Series"], "Most common value (series)"),
        rows,
        rest,
    }
}

fn unmatched(families: &[Unmatched], limit: usize) -> Table {
    let longest = families.first().map_or(0, |family| family.series);
    let (rows, rest) = cut(families, limit, |Unmatched { family, series }| {
        row(family, vec![grouped(*series)], "", Bar::new(*series, None, longest))
    });
    let note = "No rule ends these series, so they pass through.";
    Table { id: "unmatched", title: "Unmatched", note, headings: ("Family", vec!["Series"], ""), rows, rest }
}

#[cfg(test)]
mod tests {
    use super::percent;

    #[test]
    fn a_part_is_never_all_or_nothing() {
        let shares = [(0, 0), (0, 9), (1, 1_000_000), (1, 3), (999_999, 1_000_000), (9, 9), (3, 2)];
        let shown = shares.map(|(part, whole)| percent(part, whole));
        assert_eq!(shown, ["0%", "0%", "<0.1%", "33.3%", "99.9%", "100%", "150.0%"]);
    }
}
