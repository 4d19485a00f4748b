//! A series' labels in the form in which the evaluator passes them on: cheap to clone, to compare and to hash.

use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;

use super::spelling::{label_name, quote};
use crate::model::{Labels, NAME_LABEL};

/// The name is kept apart, so that dropping it is free and the metrics of one topic can share the rest.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct SeriesLabels {
    name: Option<Arc<str>>,
    /// Each other label's name and value, in the order of the names, each after its length. No value is empty.
    packed: Arc<str>,
}

impl SeriesLabels {
    /// The names ascend, and no value is empty.
    pub(crate) fn from_ascending<'a>(pairs: impl Iterator<Item = (&'a str, &'a str)>) -> SeriesLabels {
        let mut name = None;
        let mut packed = String::with_capacity(256);
        for (label, value) in pairs {
            if label == NAME_LABEL {
                name = Some(value.into());
            } else {
                pack(&mut packed, label);
                pack(&mut packed, value);
            }
        }
        SeriesLabels { name, packed: packed.into() }
    }

    /// `""` if the series has no name.
    pub fn name(&self) -> &str {
        self.name.as_deref().unwrap_or_default()
    }

    /// The label's value, or `""` if the series does not have it.
    pub fn get(&self, label: &str) -> &str {
        if label == NAME_LABEL {
            return self.name();
        }
        self.others().find(|(name, _)| *name == label).map_or("", |(_, value)| value)
    }

    /// Names and values, with `__name__`, in the order of the names.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        let mut name = self.name.as_deref().map(|name| (NAME_LABEL, name));
        let mut others = self.others().peekable();
        std::iter::from_fn(move || {
            others.next_if(|(label, _)| name.is_none() || *label < NAME_LABEL).or_else(|| name.take())
        })
    }

    pub fn named(self, name: &Arc<str>) -> SeriesLabels {
        SeriesLabels { name: Some(Arc::clone(name)), ..self }
    }

    pub fn without_name(self) -> SeriesLabels {
        SeriesLabels { name: None, ..self }
    }

    /// A copy with one label set. An empty value removes it.
    pub fn with(&self, label: &str, value: &str) -> SeriesLabels {
        SeriesLabels::from(&self.iter().chain([(label, value)]).collect::<Labels>())
    }

    /// About the memory that it keeps alive.
    pub fn bytes(&self) -> usize {
        size_of::<SeriesLabels>() + self.packed.len() + 32
    }

    pub(super) fn key(&self) -> LabelsKey<'_> {
        LabelsKey { name: self.name.as_ref(), packed: &self.packed, shared: Some(&self.packed) }
    }

    fn others(&self) -> impl Iterator<Item = (&str, &str)> {
        let mut rest = &*self.packed;
        std::iter::from_fn(move || unpack(&mut rest).zip(unpack(&mut rest)))
    }
}

/// Labels to look up in a table. Memory is allocated for them only if they are new to it.
#[derive(Clone, Copy)]
pub(super) struct LabelsKey<'a> {
    name: Option<&'a Arc<str>>,
    packed: &'a str,
    /// The same text, if a series has it already.
    shared: Option<&'a Arc<str>>,
}

impl LabelsKey<'_> {
    /// Equal for equal labels.
    pub fn identity(&self) -> (Option<&str>, &str) {
        (self.name.map(|name| &**name), self.packed)
    }

    pub fn to_labels(self) -> SeriesLabels {
        SeriesLabels {
            name: self.name.cloned(),
            packed: self.shared.map_or_else(|| self.packed.into(), Arc::clone),
        }
    }
}

/// The labels by which series are grouped or matched.
pub(super) struct Grouping<'a> {
    /// Sorted.
    listed: Vec<&'a str>,
    keeps_listed: bool,
    keeps_name: bool,
    packed: String,
}

impl<'a> Grouping<'a> {
    /// `by` and `on` keep the listed labels. `without` and `ignoring` keep the others, but not the name.
    pub fn new(listed: impl IntoIterator<Item = &'a str>, keeps_listed: bool) -> Grouping<'a> {
        let mut listed = Vec::from_iter(listed);
        listed.sort_unstable();
        let keeps_name = keeps_listed && listed.contains(&NAME_LABEL);
        Grouping { listed, keeps_listed, keeps_name, packed: String::new() }
    }

    pub fn with_name(self, keeps_name: bool) -> Grouping<'a> {
        Grouping { keeps_name, ..self }
    }

    pub fn key<'k>(&'k mut self, labels: &'k SeriesLabels) -> LabelsKey<'k> {
        let name = if self.keeps_name { labels.name.as_ref() } else { None };
        if self.listed.is_empty() && !self.keeps_listed {
            return LabelsKey { name, ..labels.key() };
        }
        self.packed.clear();
        if !self.listed.is_empty() {
            for (label, value) in labels.others() {
                if self.listed.binary_search(&label).is_ok() == self.keeps_listed {
                    pack(&mut self.packed, label);
                    pack(&mut self.packed, value);
                }
            }
        }
        LabelsKey { name, packed: &self.packed, shared: None }
    }
}

/// A length is written six bits to a byte, with this bit set in all but the last. So it is ASCII, and valid text.
const MORE: u8 = 0x40;

fn pack(packed: &mut String, text: &str) {
    let mut length = text.len();
    while length >= usize::from(MORE) {
        packed.push(char::from((length as u8 % MORE) | MORE));
        length /= usize::from(MORE);
    }
    packed.push(char::from(length as u8));
    packed.push_str(text);
}

fn unpack<'a>(packed: &mut &'a str) -> Option<&'a str> {
    let digits = packed.bytes().position(|byte| byte < MORE)? + 1;
    let add_digit = |length: usize, byte: u8| length * usize::from(MORE) + usize::from(byte % MORE);
    let (text, rest) = packed[digits..].split_at(packed[..digits].bytes().rev().fold(0, add_digit));
    *packed = rest;
    Some(text)
}

impl From<&Labels<'_>> for SeriesLabels {
    fn from(labels: &Labels) -> SeriesLabels {
        SeriesLabels::from_ascending(labels.iter())
    }
}

/// The order in which Prometheus sorts series.
impl Ord for SeriesLabels {
    fn cmp(&self, other: &SeriesLabels) -> Ordering {
        self.iter().cmp(other.iter())
    }
}

impl PartialOrd for SeriesLabels {
    fn partial_cmp(&self, other: &SeriesLabels) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// As in Prometheus's errors: `{__name__="up", job="a"}`.
impl fmt::Display for SeriesLabels {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pairs = self.iter().map(|(name, value)| format!("{}={}", label_name(name), quote(value)));
        write!(f, "{{{}}}", Vec::from_iter(pairs).join(", "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn labels_of_any_length_come_back_in_order() {
        for length in [1, 31, 32, 2048, 300_000] {
            let long = "é".repeat(length);
            let pairs = [("A", "\0"), (NAME_LABEL, "up"), ("a", long.as_str()), ("b", "@")];
            let labels = SeriesLabels::from(&Labels::from_iter(pairs));
            assert_eq!(Vec::from_iter(labels.iter()), pairs);
            assert_eq!(labels.with("a", "").to_string(), r#"{A="\u0000", __name__="up", b="@"}"#);
        }
    }
}
