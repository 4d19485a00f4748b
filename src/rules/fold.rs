//! What a budget does to the series that the rules leave. The engine and the query check both go by this file.
//!
//! Checkpoints and history's record of the rules store these types, so their fields must not change.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashSet;
use serde::{Deserialize, Serialize};

use super::plan::OTHER;
use crate::model::Labels;
use crate::promql::{Matcher, Operator};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fold {
    Values(ValueFold),
    Names(NameFold),
}

/// Sends some values of a label to `__other__`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ValueFold {
    pub reason: FoldReason,
    /// By their served names.
    pub metrics: BTreeMap<String, Sum>,
    /// It takes only series in which each of these labels has one of its values.
    pub within: BTreeMap<String, BTreeSet<String>>,
    pub label: String,
    /// The values of `label` that keep their series.
    pub kept: HashSet<String>,
    /// Labels that become `__other__` along with `label`.
    pub also: BTreeSet<String>,
}

/// Drops metrics, where no fold of a label helps.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NameFold {
    pub prefix: String,
    /// The names with that prefix that are still served.
    pub kept: BTreeSet<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FoldReason {
    /// Something grew.
    Flood,
    /// The job is larger than its budget, and these are its largest metrics.
    Size,
}

/// What the sum of a folded metric's series has in common with the raw one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Sum {
    SameValue,
    SameIncrease,
    /// It has another merge, or none.
    Differs,
}

impl FoldReason {
    pub fn as_str(self) -> &'static str {
        match self {
            FoldReason::Flood => "flood",
            FoldReason::Size => "size",
        }
    }
}

impl Fold {
    pub fn reason(&self) -> FoldReason {
        match self {
            Fold::Values(fold) => fold.reason,
            Fold::Names(_) => FoldReason::Flood,
        }
    }

    /// The same fold, as if it kept no value of its label. That is much smaller, and errs on the safe side.
    pub fn without_kept_values(&self) -> Fold {
        match self {
            Fold::Values(ValueFold { reason, metrics, within, label, kept: _, also }) => {
                Fold::Values(ValueFold {
                    reason: *reason,
                    metrics: metrics.clone(),
                    within: within.clone(),
                    label: label.clone(),
                    kept: HashSet::default(),
                    also: also.clone(),
                })
            }
            Fold::Names(_) => self.clone(),
        }
    }
}

impl ValueFold {
    pub fn is_within(&self, labels: &Labels) -> bool {
        self.within.iter().all(|(label, values)| values.contains(labels.get(label)))
    }

    /// Whether a series of its metrics goes to `__other__`.
    pub fn takes(&self, labels: &Labels) -> bool {
        let value = labels.get(&self.label);
        !value.is_empty() && self.is_within(labels) && !self.kept.contains(value)
    }

    /// What a label of such a series becomes.
    pub fn folded_value<'a>(&self, label: &str, value: &'a str) -> &'a str {
        if label == self.label || self.also.contains(label) { OTHER } else { value }
    }

    /// `label` first.
    pub fn labels(&self) -> impl Iterator<Item = &str> {
        [&self.label].into_iter().chain(&self.also).map(String::as_str)
    }

    pub fn within_matchers(&self) -> impl Iterator<Item = Matcher> {
        self.within.iter().map(|(label, values)| match values.first() {
            Some(only) if values.len() == 1 => Matcher::equal(label, only),
            _ => Matcher::one_of(label, Operator::Matches, values),
        })
    }
}

impl NameFold {
    pub fn drops(&self, name: &str) -> bool {
        name.starts_with(&self.prefix) && !self.kept.contains(name)
    }
}

/// The whole words with which all of the names start, such as `pulsar_subscription_`.
pub fn common_words<'a>(names: impl IntoIterator<Item = &'a str>) -> &'a str {
    let whole_words = |text: &'a str| text.rfind(['_', ':', '.']).map_or("", |end| &text[..=end]);
    let mut names = names.into_iter();
    let mut common = whole_words(names.next().unwrap_or_default());
    for name in names {
        while !name.starts_with(common) {
            common = whole_words(&common[..common.len() - 1]);
        }
    }
    common
}
