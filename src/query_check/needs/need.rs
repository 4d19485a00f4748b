//! What a query needs of the series that one selector finds, for its answer to stay the same.

use std::collections::BTreeSet;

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

    /// The need of an answer that tells only which values these labels have.
    pub fn listing(labels: LabelSet) -> Need {
        Need { labels, combine: Combine::Exists, ..Need::everything() }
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
    listed: BTreeSet<String>,
    /// Those of `listed` that the query may write itself, so that it does not expect the series to have them.
    written: BTreeSet<String>,
    others_except: Option<BTreeSet<String>>,
}

impl LabelSet {
    pub fn all() -> LabelSet {
        LabelSet { others_except: Some(BTreeSet::new()), ..LabelSet::default() }
    }

    pub fn only(names: impl IntoIterator<Item = impl Into<String>>) -> LabelSet {
        LabelSet { listed: names.into_iter().map(Into::into).collect(), ..LabelSet::default() }
    }

    pub fn except(names: impl IntoIterator<Item = impl Into<String>>) -> LabelSet {
        LabelSet { others_except: Some(names.into_iter().map(Into::into).collect()), ..LabelSet::default() }
    }

    pub fn contains(&self, label: &str) -> bool {
        self.listed.contains(label)
            || self.others_except.as_ref().is_some_and(|except| !except.contains(label))
    }

    /// The labels that the query spells out, and expects the series to have.
    pub fn named(&self) -> impl Iterator<Item = &str> {
        self.listed.difference(&self.written).map(String::as_str)
    }

    /// Whether it holds labels that it does not name.
    pub fn is_open(&self) -> bool {
        self.others_except.is_some() || !self.written.is_empty()
    }

    /// The set below a function that writes this label on some series, and leaves it as it is on others.
    pub(super) fn with_written(mut self, label: &str) -> LabelSet {
        self.written.extend(self.listed.get(label).cloned());
        self
    }

    pub fn union(&self, other: &LabelSet) -> LabelSet {
        let others_except = match (&self.others_except, &other.others_except) {
            (Some(ours), Some(theirs)) => Some(ours & theirs),
            (ours, theirs) => ours.clone().or(theirs.clone()),
        };
        self.combined(other, &self.listed | &other.listed, others_except)
    }

    pub fn intersection(&self, other: &LabelSet) -> LabelSet {
        let mut listed = &self.listed | &other.listed;
        listed.retain(|label| self.contains(label) && other.contains(label));
        let both = self.others_except.as_ref().zip(other.others_except.as_ref());
        self.combined(other, listed, both.map(|(ours, theirs)| ours | theirs))
    }

    /// A label is named if either set names it.
    fn combined(
        &self,
        other: &LabelSet,
        listed: BTreeSet<String>,
        others_except: Option<BTreeSet<String>>,
    ) -> LabelSet {
        let names = |set: &LabelSet, label: &str| set.listed.contains(label) && !set.written.contains(label);
        let mut written = &self.written | &other.written;
        written.retain(|label| listed.contains(label) && !names(self, label) && !names(other, label));
        LabelSet { listed, written, others_except }
    }
}
