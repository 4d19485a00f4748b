//! The five tables of a report.

use std::cmp::Reverse;

use super::analysis::Analysis;
use super::census::{Family, Label};
use super::saving::{Figures, RuleSaving, Saving, ServedFamily, Unmatched};
use super::table::{Bar, Headings, Paging, Row, Table, percent};
use crate::text::grouped;

/// How many of a family's labels are named in its row.
const MAX_LABELS: usize = 3;
/// A label value may be a megabyte long.
const MAX_VALUE_CHARS: usize = 60;

fn shortened(text: &str) -> String {
    let shown: String = text.chars().take(MAX_VALUE_CHARS).collect();
    if shown.len() < text.len() { shown + "…" } else { shown }
}

/// Every rule is shown, so that the column of savings adds up to the total.
pub(super) fn rules(scraped: u64, saving: &Saving) -> Table {
    let longest = saving.rules.iter().map(|rule| rule.figures.saved).max().unwrap_or(0).max(1) as u64;
    let row = |name: &str, Figures { series_in, series_out, saved }, remark: &str| {
        let numbers = vec![grouped(series_in), grouped(series_out), grouped(saved)];
        Row::new(name, numbers, remark, Bar::new(saved.max(0) as u64, None, longest))
    };
    let rule_row = |rule: &RuleSaving| {
        let problems: Vec<_> = rule.problems.iter().map(ToString::to_string).collect();
        let action = match &rule.selectors[..] {
            [] => rule.action.to_owned(),
            [only] => format!("{} {}", rule.action, shortened(only)),
            [first, others @ ..] => format!("{} {} and {} more", rule.action, shortened(first), others.len()),
        };
        let remark = match (&problems[..], rule.figures.saved) {
            ([], ..0) => format!("{action}: adds series"),
            ([], _) => action,
            _ => format!("{action}: {}", problems.join("; ")),
        };
        Row { is_warning: !problems.is_empty(), ..row(&rule.name, rule.figures, &remark) }
    };
    let mut largest_first = Vec::from_iter(&saving.rules);
    largest_first.sort_by_key(|rule| Reverse(rule.figures.saved));
    let mut rows: Vec<_> = largest_first.into_iter().map(rule_row).collect();
    rows.push(row("Passed through", saving.passed_through, ""));

    let saved = scraped as i64 - saving.count.series as i64;
    let by_rules: i64 = saving.rules.iter().map(|rule| rule.figures.saved).sum();
    let overcounted = by_rules + saving.passed_through.saved - saved;
    if overcounted != 0 {
        let figures = Figures { series_in: 0, series_out: 0, saved: -overcounted };
        rows.push(row("Duplicate or unreadable lines", figures, "dropped above, but they are not series"));
    }
    Table {
        id: "rules",
        title: "Rules",
        note: "A series can go into several rules, but is saved by only one. A negative saving adds series.",
        headings: Headings { name: "Rule", numbers: vec!["In", "Out", "Saved"], remark: "Action" },
        total: Some(row("Total", Figures { series_in: scraped, series_out: saving.count.series, saved }, "")),
        page: Paging::first(usize::MAX).page("rules", rows.len()),
        rows,
    }
}

pub(super) fn served(saving: &Saving, paging: &Paging) -> Table {
    let longest = saving.served.first().map_or(0, |family| family.count.series);
    let page = paging.page("served", saving.served.len());
    let row = |ServedFamily { family, count, labels, writers }: &ServedFamily| {
        let name = |writer: &Option<usize>| writer.map_or("passes through", |rule| &saving.rules[rule].name);
        let writers: Vec<_> = writers.iter().map(name).collect();
        let numbers = vec![
            grouped(count.series),
            percent(count.series, saving.count.series),
            percent(count.zero, count.series),
        ];
        let labels = if labels.is_empty() { String::new() } else { format!(" ({})", labels.join(", ")) };
        Row::new(family, numbers, &(writers.join(", ") + &labels), Bar::new(count.series, None, longest))
    };
    Table {
        id: page.id,
        title: "Still costly",
        note: "The largest families after the rules.",
        headings: Headings {
            name: "Family",
            numbers: vec!["Series", "Share", "Zero"],
            remark: "Written by (labels)",
        },
        rows: saving.served[page.rows.clone()].iter().map(row).collect(),
        total: None,
        page,
    }
}

pub(super) fn families(analysis: &Analysis, saving: Option<&Saving>, paging: &Paging) -> Table {
    let families = &analysis.census.families;
    let longest = families.first().map_or(0, |family| family.count.series);
    let page = paging.page("families", families.len());
    let row = |Family { name, count, labels, .. }: &Family| {
        let after = saving.map(|saving| saving.families[name]);
        let mut numbers = vec![grouped(count.series)];
        numbers.extend(after.map(grouped));
        numbers.extend([percent(count.series, analysis.count.series), percent(count.zero, count.series)]);
        let varying = labels.iter().filter(|label| label.values > 1 || label.adds > 0).take(MAX_LABELS);
        let causes: Vec<_> =
            varying.map(|label| format!("{} ({})", label.name, grouped(label.values))).collect();
        Row::new(name, numbers, &causes.join(", "), Bar::new(count.series, after, longest))
    };
    let (numbers, note) = match saving {
        Some(_) => {
            (vec!["Series", "After", "Share", "Zero"], "After includes what is written under another name.")
        }
        None => (vec!["Series", "Share", "Zero"], ""),
    };
    Table {
        id: page.id,
        title: "Families",
        note,
        headings: Headings { name: "Family", numbers, remark: "Labels (values)" },
        rows: families[page.rows.clone()].iter().map(row).collect(),
        total: None,
        page,
    }
}

pub(super) fn labels(labels: &[Label], paging: &Paging) -> Table {
    let longest = labels.iter().map(|label| label.used.series).max().unwrap_or(0);
    let page = paging.page("labels", labels.len());
    let row = |Label { used, common_values, .. }: &Label| {
        let remark = common_values
            .first()
            .map(|common| format!("{} ({})", shortened(&common.value), grouped(common.series)));
        let numbers = [used.adds, used.values, used.series].map(grouped).into();
        Row::new(&used.name, numbers, &remark.unwrap_or_default(), Bar::new(used.adds, None, longest))
    };
    Table {
        id: page.id,
        title: "Labels",
        note: "Adds is how many series would be saved by merging away this label, and no other.",
        headings: Headings {
            name: "Label",
            numbers: vec!["Adds", "Values", "Series"],
            remark: "Most common value (series)",
        },
        rows: labels[page.rows.clone()].iter().map(row).collect(),
        total: None,
        page,
    }
}

pub(super) fn unmatched(families: &[Unmatched], paging: &Paging) -> Table {
    let longest = families.first().map_or(0, |family| family.series);
    let page = paging.page("unmatched", families.len());
    let row = |Unmatched { family, series }: &Unmatched| {
        Row::new(family, vec![grouped(*series)], "", Bar::new(*series, None, longest))
    };
    Table {
        id: page.id,
        title: "Unmatched",
        note: "No rule drops, keeps or merges these series, so they pass through.",
        headings: Headings { name: "Family", numbers: vec!["Series"], remark: "" },
        rows: families[page.rows.clone()].iter().map(row).collect(),
        total: None,
        page,
    }
}
