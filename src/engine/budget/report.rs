//! What a budget has done in one round, for people and for the query API.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use super::folds::ActiveFold;
use crate::model::NAME_LABEL;
use crate::rules::{Fold, FoldReason, common_words};
use crate::text::{grouped, printable};

/// Each is served as a series, so a budget keeps room for them.
pub const MAX_FINDINGS: usize = 10;
const MAX_TEXT_BYTES: usize = 500;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct BudgetReport {
    /// The budget in series. `auto` has none in its first round.
    pub series: Option<usize>,
    /// All that shaped this round's series.
    pub folds: Vec<Arc<Fold>>,
    /// The newest flood first.
    pub findings: Vec<Finding>,
    /// If this is set, the round has no series.
    pub too_small: Option<TooSmall>,
}

/// The folds of one label in one place, whatever the number of metrics.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    pub reason: FoldReason,
    /// A name, or a prefix and `*`.
    pub metric: String,
    /// With those that are folded along with it, after commas. It is `__name__` if metrics are dropped.
    pub label: String,
    /// Matchers, or empty.
    pub within: String,
    /// The scraped series that were folded or dropped.
    pub series: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "a budget of {budget} series is too small for the metric names alone: the least that would do is {least}"
)]
pub struct TooSmall {
    pub budget: usize,
    pub least: usize,
}

impl BudgetReport {
    pub fn check(&self) -> Result<(), TooSmall> {
        self.too_small.map_or(Ok(()), Err)
    }
}

pub fn findings(folds: &[ActiveFold]) -> Vec<Finding> {
    #[derive(Default)]
    struct Group<'a> {
        first: usize,
        /// Names, and prefixes of names.
        names: BTreeSet<&'a str>,
        also: BTreeSet<&'a str>,
        series: usize,
    }
    let mut groups = BTreeMap::<_, Group>::new();
    for (position, active) in folds.iter().enumerate().filter(|(_, active)| !active.is_lifted) {
        let (label, within) = match &*active.fold {
            Fold::Values(fold) => (
                fold.label.as_str(),
                Vec::from_iter(fold.within_matchers().map(|matcher| matcher.to_string())),
            ),
            Fold::Names(_) => (NAME_LABEL, Vec::new()),
        };
        let key = (active.fold.reason(), label, shortened(within.join(",")));
        let group = groups.entry(key).or_insert(Group { first: position, ..Group::default() });
        group.series += active.series;
        match &*active.fold {
            Fold::Values(fold) => {
                group.names.extend(fold.metrics.keys().map(String::as_str));
                // Folds for size differ in their other labels from metric to metric.
                if fold.reason == FoldReason::Flood {
                    group.also.extend(fold.also.iter().map(String::as_str));
                }
            }
            Fold::Names(fold) => group.names.extend([fold.prefix.as_str()]),
        }
    }
    let mut groups = Vec::from_iter(groups);
    groups.sort_by_key(|((reason, ..), group)| match reason {
        FoldReason::Flood => (*reason, folds.len() - group.first),
        FoldReason::Size => (*reason, group.first),
    });
    let finding = |((reason, label, within), group): ((_, &str, _), Group)| {
        let metric = match group.names.first() {
            Some(only) if group.names.len() == 1 && label == NAME_LABEL => format!("{only}*"),
            Some(only) if group.names.len() == 1 => (*only).to_owned(),
            _ => format!("{}*", common_words(group.names)),
        };
        let label = shortened(Vec::from_iter([label].into_iter().chain(group.also)).join(","));
        Finding { reason, metric: shortened(metric), label, within, series: group.series }
    };
    let mut findings = Vec::from_iter(groups.into_iter().map(finding));
    if findings.len() > MAX_FINDINGS {
        let rest = findings.split_off(MAX_FINDINGS - 1);
        findings.push(Finding {
            reason: rest[0].reason,
            metric: "*".to_owned(),
            label: "*".to_owned(),
            within: String::new(),
            series: rest.iter().map(|finding| finding.series).sum(),
        });
    }
    findings
}

fn shortened(mut text: String) -> String {
    if text.len() > MAX_TEXT_BYTES {
        text.truncate(text.floor_char_boundary(MAX_TEXT_BYTES));
        text.push('…');
    }
    text
}

impl Finding {
    /// Whether the two are about the same fold, perhaps in different rounds.
    pub fn is_like(&self, other: &Finding) -> bool {
        (self.reason, &self.label, &self.within) == (other.reason, &other.label, &other.within)
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Finding { reason, metric, label, within, series } = self;
        let series = grouped(*series as u64);
        let place = if within.is_empty() { metric.clone() } else { format!("{metric}{{{within}}}") };
        f.write_str(&printable(&match reason {
            _ if label == NAME_LABEL => {
                format!("the budget drops {series} series of the newest metrics named {metric}, since no fold helps")
            }
            _ if label == "*" => format!("the budget folds {series} more series of other labels"),
            FoldReason::Flood => {
                format!("a flood of the label {label} in {place}: the budget folds {series} series into __other__")
            }
            FoldReason::Size => {
                format!("the job is over its budget, which folds {series} series of {place} by the label {label}")
            }
        }))
    }
}
