//! A series' labels, in the one form in which they are compared and changed.

use std::borrow::Cow;

/// The label that holds the metric name while a series is relabelled.
pub const NAME_LABEL: &str = "__name__";

/// Unescaped labels that borrow from the scrape where they can.
///
/// As in Prometheus, a label with an empty value is the same as no label.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Labels<'a> {
    /// Sorted by name. No name stands twice and no value is empty.
    pub(crate) pairs: Vec<(Cow<'a, str>, Cow<'a, str>)>,
}

impl<'a> Labels<'a> {
    /// The label's value, or `""` if the series does not have it.
    pub fn get(&self, name: &str) -> &str {
        // Most series have few labels, and most names differ in their length.
        let found = if self.pairs.len() <= 16 {
            self.pairs.iter().find(|(own, _)| own == name)
        } else {
            self.pairs.binary_search_by(|(own, _)| (**own).cmp(name)).ok().map(|at| &self.pairs[at])
        };
        found.map_or("", |(_, value)| value)
    }

    /// Sets a label. An empty value removes it.
    pub fn set(&mut self, name: impl Into<Cow<'a, str>>, value: impl Into<Cow<'a, str>>) {
        let name = name.into();
        let value = value.into();
        match self.pairs.binary_search_by(|(own, _)| own.cmp(&name)) {
            Ok(at) if value.is_empty() => drop(self.pairs.remove(at)),
            Ok(at) => self.pairs[at].1 = value,
            Err(_) if value.is_empty() => {}
            Err(at) => self.pairs.insert(at, (name, value)),
        }
    }

    /// Removes a label and returns its value.
    pub fn remove(&mut self, name: &str) -> Option<Cow<'a, str>> {
        let at = self.pairs.iter().position(|(own, _)| own == name)?;
        Some(self.pairs.remove(at).1)
    }

    /// Keeps the labels whose name `keep` accepts.
    pub fn retain(&mut self, mut keep: impl FnMut(&str) -> bool) {
        self.pairs.retain(|(name, _)| keep(name));
    }

    /// Names and values, in the order of the names.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.pairs.iter().map(|(name, value)| (&**name, &**value))
    }

    pub fn len(&self) -> usize {
        self.pairs.len()
    }

    pub fn is_empty(&self) -> bool {
        self.pairs.is_empty()
    }

    /// A copy to which `more` labels can be added without moving it.
    pub fn with_room_for(&self, more: usize) -> Labels<'a> {
        let mut pairs = Vec::with_capacity(self.pairs.len() + more);
        pairs.extend_from_slice(&self.pairs);
        Labels { pairs }
    }

    /// A copy that outlives the scrape.
    pub fn to_static(&self) -> Labels<'static> {
        let owned = |(name, value): (&str, &str)| (name.to_owned().into(), value.to_owned().into());
        Labels { pairs: self.iter().map(owned).collect() }
    }
}

impl<'a, N: Into<Cow<'a, str>>, V: Into<Cow<'a, str>>> FromIterator<(N, V)> for Labels<'a> {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(pairs: I) -> Self {
        let mut labels = Labels::default();
        for (name, value) in pairs {
            labels.set(name, value);
        }
        labels
    }
}
