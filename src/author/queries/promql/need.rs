//! What a query needs of the series that one selector finds, for its answer to stay the same.

use std::collections::BTreeSet;

use super::prepare::ANY_LABEL;
use crate::rules::Comparison;

#[derive(Clone, Debug)]
pub struct Need {
    /// The labels that tell series apart in the answer. Series that agree on them get combined.
    pub labels: LabelSet,
    pub combine: Combine,
    pub quantity: Quantity,
    /// A comparison with a number that every value meets before anything else looks at it.
    pub filter: Option<Comparison>,
    /// The vector matches that the series take part in.
    pub joins: Vec<Join>,
}

impl Need {
    /// The need of an answer that is shown as it is.
    pub fn everything() -> Need {
        Need {
            labels: LabelSet::all(),
            combine: Combine::Each("the query".into()),
            quantity: Quantity::Value,
            filter: None,
            joins: Vec::new(),
        }
    }
}

/// How a query combines series. Merging them beforehand in the same way changes nothing.
#[derive(Clone, Debug, PartialEq)]
pub enum Combine {
    Sum,
    Min,
    Max,
    /// Only whether there is any such series matters.
    Exists,
    /// The number of series matters, and their values do not.
    Count,
    /// The named operation looks at each series' value.
    Each(String),
}

impl Combine {
    pub fn reads_values(&self) -> bool {
        !matches!(self, Combine::Exists | Combine::Count)
    }
}

/// What a query takes from each series.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Quantity {
    Value,
    /// Its growth as a counter: `rate`, `irate` or `increase`.
    Increase,
}

/// One side of a vector match.
#[derive(Clone, Debug)]
pub struct Join {
    /// The same for both sides, and unique in the query.
    pub id: usize,
    pub left: bool,
    /// The labels that are compared, of those that the series still have there.
    pub labels: LabelSet,
}

/// Some labels by name, and perhaps all others but a few.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct LabelSet {
    named: BTreeSet<String>,
    others_except: Option<BTreeSet<String>>,
}

impl LabelSet {
    pub fn all() -> LabelSet {
        LabelSet::except(&[])
    }

    pub fn only(names: &[String]) -> LabelSet {
        let named = names.iter().filter(|name| *name != ANY_LABEL).cloned().collect();
        LabelSet { named, others_except: names.iter().any(|name| name == ANY_LABEL).then(BTreeSet::new) }
    }

    pub fn except(names: &[String]) -> LabelSet {
        LabelSet { named: BTreeSet::new(), others_except: Some(names.iter().cloned().collect()) }
    }

    pub fn contains(&self, label: &str) -> bool {
        self.named.contains(label)
            || self.others_except.as_ref().is_some_and(|except| !except.contains(label))
    }

    /// The labels that the query spells out.
    pub fn named(&self) -> impl Iterator<Item = &str> {
        self.named.iter().map(String::as_str)
    }

    /// Whether it holds labels that it does not name.
    pub fn is_open(&self) -> bool {
        self.others_except.is_some()
    }

    pub fn union(&self, other: &LabelSet) -> LabelSet {
        let others_except = match (&self.others_except, &other.others_except) {
            (Some(ours), Some(theirs)) => Some(ours & theirs),
            (ours, theirs) => ours.clone().or(theirs.clone()),
        };
        LabelSet { named: &self.named | &other.named, others_except }
    }

    pub fn intersection(&self, other: &LabelSet) -> LabelSet {
        let named = self.named.union(&other.named).filter(|name| self.contains(name) && other.contains(name));
        let both = self.others_except.as_ref().zip(other.others_except.as_ref());
        LabelSet { named: named.cloned().collect(), others_except: both.map(|(ours, theirs)| ours | theirs) }
    }
}
