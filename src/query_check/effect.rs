//! What rules do to the series of one selector, and what that means for the query around it.
//! Knows no paths and no samples.

use super::needs::{Combine, Quantity, Read};
use super::verdict::Verdict;
use crate::rules::{Comparison, Merge, ROLLUP};

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Effect {
    /// An index into the plan's rules.
    pub rule: Option<usize>,
    pub metric: String,
    pub change: Change,
    /// A condition that could not be checked, worded to follow "if".
    pub assumption: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Change {
    /// `all`: none of the selected series is left under its name.
    Dropped {
        all: bool,
    },
    Removed(String),
    /// `unmatched`: the selector finds none of the new values.
    Rewritten {
        label: String,
        unmatched: bool,
    },
    Gained(String),
    /// Labels that cannot be listed may be removed or rewritten.
    OtherLabels,
    /// `top` turns values of this label into `__other__`.
    Folded(String),
    Merged(Merged),
    /// The selector finds series that it did not find before, or finds some twice.
    Extra,
    /// A series changes its group when its value crosses a `where`.
    MovesByValue,
    /// Something that the rules alone do not show.
    Unknown,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Merged {
    pub merge: Merge,
    /// Some output has more than one member.
    pub many: bool,
    pub skips: Skips,
}

/// The values that a merge leaves out and PromQL does not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Skips {
    Nothing,
    /// NaN, which PromQL's `min` and `max` skip too.
    NotANumber,
    /// Values that stand for "unknown", and are below every real value.
    Lowest,
    Others,
}

impl Skips {
    pub fn of(ignore: &[Comparison]) -> Skips {
        let is_low =
            |comparison: &Comparison| comparison.threshold() <= 0.0 && !comparison.holds(f64::INFINITY);
        match ignore {
            [] => Skips::Nothing,
            _ if ignore.iter().all(is_low) => Skips::Lowest,
            _ => Skips::Others,
        }
    }
}

impl Effect {
    /// The verdict, if the assumption holds, and what the rule does to earn it. `None` if it does no harm.
    pub fn judge(&self, read: &Read) -> Option<(Verdict, String)> {
        let metric = &self.metric;
        let changed = |reason| Some((Verdict::Changed, reason));
        let broken = |reason| Some((Verdict::Broken, reason));
        match &self.change {
            Change::Dropped { all: true } => broken(format!("leaves no {metric} for the query to read")),
            Change::Dropped { all: false } => changed(format!("leaves out some series of {metric}")),
            Change::Removed(label) if read.names(label) => {
                broken(format!("removes the label {label} from {metric}, and the query names it"))
            }
            Change::Removed(label) => changed(format!("removes the label {label} from {metric}")),
            Change::Rewritten { label, unmatched: true } => broken(format!(
                "rewrites the label {label} of {metric}, so that the query's matcher finds nothing"
            )),
            Change::Rewritten { label, .. } => changed(format!("rewrites the label {label} of {metric}")),
            Change::Gained(label) => changed(format!("adds the label {label} to {metric}")),
            Change::OtherLabels => changed(format!("does not keep all the labels of {metric}")),
            Change::Folded(label) => changed(format!(
                "keeps only the top series of {metric}, and the rest get {label}=\"__other__\""
            )),
            Change::Merged(merged) => changed(merged.judge(metric, read)?),
            Change::Extra => changed(format!("writes series of {metric} that the query did not read before")),
            Change::MovesByValue
                if read.need.quantity == Quantity::Increase && read.need.combine.reads_values() =>
            {
                changed(format!("moves series of {metric} in and out of a group as their values change"))
            }
            Change::MovesByValue => None,
            Change::Unknown => changed(format!("may alter {metric}")),
        }
    }
}

impl Change {
    /// What the rule does, whatever the metric, and what to do about it. Reports group findings by this.
    pub fn cause_and_fix(&self) -> (String, String) {
        let keep = |what: &str| {
            format!(
                "The query API reads {what} from history. For an alert, `promprune migrate` writes the rule that saves it."
            )
        };
        match self {
            Change::Dropped { .. } => ("drops series".into(), keep("them")),
            Change::Gained(label) if label.ends_with(ROLLUP.0) => (
                format!("adds the label {label} to merged counters"),
                format!("Add {label} to the query's `without` or `ignoring`, as `promprune migrate` does."),
            ),
            Change::Gained(label) => {
                (format!("adds the label {label}"), format!("Leave {label} out with `by` or `on`."))
            }
            Change::Removed(label) => (format!("removes the label {label}"), keep("the label")),
            Change::Rewritten { label, .. } => {
                (format!("rewrites the label {label}"), keep("the raw values"))
            }
            Change::OtherLabels => ("removes or rewrites labels".into(), keep("the labels")),
            Change::Folded(label) => (format!("keeps only the top values of {label}"), keep("the others")),
            Change::Merged(merged) => (
                format!("merges series by {}, and the query needs each of them", merged.merge),
                keep("the single series"),
            ),
            Change::Extra => (
                "writes series that the query did not read before".into(),
                "Narrow the query's selector, or give the rule's output another name with `as`.".into(),
            ),
            Change::MovesByValue => (
                "moves counters between groups as their values change".into(),
                "Take `where` off the rule, or keep these counters with an earlier rule.".into(),
            ),
            Change::Unknown => {
                ("may change the series".into(), "Give a sample that has them, with --sample.".into())
            }
        }
    }
}

impl Merged {
    fn judge(&self, metric: &str, read: &Read) -> Option<String> {
        let combine = &read.need.combine;
        let quantity = read.need.quantity;
        let merges = match self.merge {
            Merge::Sum | Merge::Counter => format!("sums series of {metric}"),
            Merge::Min => format!("keeps the least of several series of {metric}"),
            Merge::Max => format!("keeps the greatest of several series of {metric}"),
            Merge::Mean { .. } => format!("averages series of {metric}"),
            Merge::Count => format!("replaces the values of {metric} by a count of its series"),
        };
        let too_high = |most| {
            (self.skips > most)
                .then(|| format!("{merges} without NaN and `ignore`d values, which the query takes in"))
        };
        match (&self.merge, combine) {
            (_, Combine::Exists) => None,
            (_, Combine::Count) => self.many.then(|| format!("{merges}, so there are fewer to count")),
            (Merge::Count, _) => Some(merges),
            (Merge::Counter, _) if quantity == Quantity::Value => Some(format!(
                "makes {metric} a merged counter, which starts at 0 with the exporter: read it with rate or increase"
            )),
            (Merge::Counter, Combine::Sum) => too_high(Skips::Nothing),
            (Merge::Counter, _) if !self.many => too_high(Skips::Nothing),
            _ if !self.many => None,
            (merge, _) if quantity == Quantity::Increase && *merge != Merge::Counter => {
                Some(format!("{merges} as a gauge, so a rate over it jumps when a member comes or goes"))
            }
            (Merge::Sum, Combine::Sum) => too_high(Skips::Nothing),
            (Merge::Min, Combine::Min) => too_high(Skips::NotANumber),
            (Merge::Max, Combine::Max) => too_high(Skips::Lowest),
            (_, Combine::Sum) => Some(format!("{merges}, and the query adds them up")),
            (_, Combine::Min) => Some(format!("{merges}, and min needs each of them")),
            (_, Combine::Max) => Some(format!("{merges}, and max needs each of them")),
            (_, Combine::Each(operation)) => Some(format!("{merges}, and {operation} needs each of them")),
        }
    }
}

/// Effects without repeats, in the order in which they were met.
#[derive(Default)]
pub(super) struct Effects(pub Vec<Effect>);

impl Effects {
    pub fn harm(&self, read: &Read) -> bool {
        self.0.iter().any(|effect| effect.judge(read).is_some())
    }

    pub fn add(&mut self, rule: Option<usize>, metric: &str, change: Change, assumption: Option<String>) {
        let same = |own: &Effect| (own.rule, &own.change, &own.assumption) == (rule, &change, &assumption);
        if !self.0.iter().rev().any(|own| same(own) && own.metric == metric) {
            self.0.push(Effect { rule, metric: metric.into(), change, assumption });
        }
    }
}
