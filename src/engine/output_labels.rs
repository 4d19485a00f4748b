//! The label sets that are served. Each is kept once, as finished text, for all targets and names.

use std::cmp::Ordering;
use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use smallvec::SmallVec;
use typed_index_collections::TiVec;

use crate::exposition::{legacy_name, parse_labels, write_labels};
use crate::model::{BOUND_LABELS, Labels, id_type, parse_bound, plain_bound};
use crate::rules::{ROLLUP, rollup_label};

id_type!(
    /// An entry of the table. An id is used again once its entry has been swept away.
    pub EntryId
);

/// An entry of the table, with or without the rollup label. So a merged counter needs no entry of its own.
///
/// They are ordered by their ids, which is of use only to bring equal ones together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct OutputLabels(u32);

impl OutputLabels {
    #[inline]
    fn new(entry: EntryId, is_rolled_up: bool) -> OutputLabels {
        OutputLabels((entry.index() as u32) << 1 | u32::from(is_rolled_up))
    }

    #[inline]
    pub fn entry(self) -> EntryId {
        (self.0 as usize >> 1).into()
    }

    #[inline]
    pub fn is_rolled_up(self) -> bool {
        self.0 & 1 == 1
    }

    /// The same labels, with the rollup label if `rolls_up`.
    #[inline]
    pub fn rolled_up_if(self, rolls_up: bool) -> OutputLabels {
        OutputLabels(self.0 | u32::from(rolls_up))
    }
}

#[derive(Clone)]
struct Text {
    /// `{name="value",…}`, sorted by name and without the rollup label, or empty.
    text: Arc<str>,
    /// Where the last label before the rollup label ends, or 0 if that comes first. `None` in the rare case
    /// that the rollup label has another name.
    rollup_at: Option<u32>,
    /// Every name is in the alphabet of Prometheus 2.
    is_legacy: bool,
}

/// The text of every entry at one time. A snapshot shares it with the table, until that changes.
#[derive(Clone, Default)]
pub struct LabelTexts(Arc<TiVec<EntryId, Option<Text>>>);

impl LabelTexts {
    #[inline]
    fn entry(&self, id: EntryId) -> &Text {
        self.0[id].as_ref().expect("labels that are in use are never swept away")
    }

    /// `{name="value",…}`, sorted by name, or empty. It is built in `buffer` if it has to be.
    #[inline]
    pub fn text<'a>(&'a self, labels: OutputLabels, buffer: &'a mut String) -> &'a str {
        let Text { text, rollup_at, .. } = self.entry(labels.entry());
        if !labels.is_rolled_up() {
            return text;
        }
        buffer.clear();
        let [before, gap, after] = match *rollup_at {
            _ if text.is_empty() => ["{", "", "}"],
            Some(0) => ["{", ",", &text[1..]],
            Some(at) => [&text[..at as usize], "", &text[at as usize..]],
            None => {
                write_labels(buffer, self.labels(labels).iter());
                return buffer;
            }
        };
        let comma = if before == "{" { "" } else { "," };
        buffer.extend([before, comma, ROLLUP.0, "=\"", ROLLUP.1, "\"", gap, after]);
        buffer
    }

    /// Brings the texts into the processor's cache, waiting for all of them at once.
    pub fn prefetch(&self, labels: impl Iterator<Item = OutputLabels>) {
        let touch = |labels: OutputLabels| {
            let text = self.entry(labels.entry()).text.as_bytes();
            let places = [0, 64, 128, usize::MAX].map(|at| at.min(text.len().saturating_sub(1)));
            places.into_iter().fold(0, |bits, at| bits ^ text.get(at).unwrap_or(&0))
        };
        std::hint::black_box(labels.map(touch).fold(0, |bits, byte| bits ^ byte));
    }

    /// Without the rollup label. It outlives changes of the table.
    pub fn shared_text(&self, id: EntryId) -> Arc<str> {
        self.entry(id).text.clone()
    }

    /// Without the rollup label.
    pub fn entry_labels(&self, labels: OutputLabels) -> Labels<'_> {
        parse_labels(&self.entry(labels.entry()).text).unwrap_or_default()
    }

    pub fn labels(&self, labels: OutputLabels) -> Labels<'_> {
        let mut parsed = self.entry_labels(labels);
        if labels.is_rolled_up() {
            parsed.set(rollup_label(&parsed), ROLLUP.1);
        }
        parsed
    }

    #[inline]
    pub fn is_legacy(&self, labels: OutputLabels) -> bool {
        self.entry(labels.entry()).is_legacy
    }

    /// Gives the text of each of `sorted` in turn, and frees it afterwards.
    pub fn drain<E>(
        &mut self,
        sorted: &[OutputLabels],
        mut visit: impl FnMut(&str) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut buffer = String::new();
        for of_one_entry in sorted.chunk_by(|a, b| a.entry() == b.entry()) {
            for &labels in of_one_entry {
                visit(self.text(labels, &mut buffer))?;
            }
            Arc::make_mut(&mut self.0)[of_one_entry[0].entry()] = None;
        }
        Ok(())
    }

    /// An order for breaking ties.
    pub fn compare(&self, a: OutputLabels, b: OutputLabels) -> Ordering {
        self.entry(a.entry()).text.cmp(&self.entry(b.entry()).text)
    }
}

/// How an entry relates to others through a numeric `le` or `quantile`. Without one, both ids are its own.
#[derive(Clone, Copy)]
struct Relations {
    /// The entry in which that number has its plain spelling.
    plain: EntryId,
    /// The entry without that label.
    base: EntryId,
    is_bucket: bool,
    /// The place of `plain` in the order of the output, as of the last [`LabelTable::sort`].
    position: u32,
}

#[derive(Default)]
pub struct LabelTable {
    texts: LabelTexts,
    relations: TiVec<EntryId, Relations>,
    /// Each id with the hash of its text.
    by_text: HashTable<(EntryId, u32)>,
    hasher: RandomState,
    /// The lowest last, so that the end of the table empties after a flood.
    free_ids: Vec<EntryId>,
    /// Every id in use is in one of these two.
    sorted: Vec<EntryId>,
    unsorted: Vec<EntryId>,
    text_bytes: usize,
    /// Reused, so that finding an entry that exists allocates nothing.
    buffer: String,
}

/// The entries that are still in use.
pub struct Marks(TiVec<EntryId, bool>);

impl Marks {
    pub fn has(&self, id: EntryId) -> bool {
        self.0[id]
    }
}

impl Extend<OutputLabels> for Marks {
    fn extend<I: IntoIterator<Item = OutputLabels>>(&mut self, used: I) {
        used.into_iter().for_each(|labels| self.0[labels.entry()] = true);
    }
}

fn spread(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

impl LabelTable {
    pub fn texts(&self) -> &LabelTexts {
        &self.texts
    }

    pub fn into_texts(self) -> LabelTexts {
        self.texts
    }

    pub fn entry_count(&self) -> usize {
        self.by_text.len()
    }

    pub fn bytes(&self) -> usize {
        const ALLOCATION_AND_TABLES: usize = 64;
        self.text_bytes
            + self.relations.len() * (size_of::<Text>() + size_of::<Relations>() + ALLOCATION_AND_TABLES)
    }

    /// Those of the labels whose names `keep` accepts.
    pub fn intern(&mut self, labels: &Labels, keep: impl Fn(&str) -> bool) -> OutputLabels {
        self.intern_pairs(labels.iter().filter(|(name, _)| keep(name)))
    }

    /// The pairs are as in [`Labels`]: sorted by name, and with no empty value.
    pub fn intern_pairs<'a>(&mut self, pairs: impl Iterator<Item = (&'a str, &'a str)>) -> OutputLabels {
        let mut pairs: SmallVec<[_; 16]> = pairs.collect();
        let count = pairs.len();
        if pairs.iter().any(|(name, _)| name.ends_with(ROLLUP.0)) {
            let rollup = rollup_label(&pairs.iter().copied().collect());
            pairs.retain(|(name, _)| *name != rollup);
        }
        OutputLabels::new(self.intern_entry(&pairs), pairs.len() < count)
    }

    fn intern_entry(&mut self, pairs: &[(&str, &str)]) -> EntryId {
        let kept = || pairs.iter().copied();
        self.buffer.clear();
        write_labels(&mut self.buffer, kept());
        let hash = self.hasher.hash_one(&self.buffer) as u32;
        let is_it = |&(id, own): &(EntryId, u32)| own == hash && *self.texts.entry(id).text == self.buffer;
        if let Some(&(id, _)) = self.by_text.find(spread(hash), is_it) {
            return id;
        }
        let text: Arc<str> = self.buffer.as_str().into();
        self.buffer.clear();
        write_labels(&mut self.buffer, kept().filter(|(name, _)| *name > ROLLUP.0));
        // The text ends in the later labels, with a comma in place of their brace, or else in its own brace.
        let rollup_at = text.len().saturating_sub(self.buffer.len().max(1)) as u32;
        let text = Text {
            rollup_at: kept().all(|(name, _)| name != ROLLUP.0).then_some(rollup_at),
            is_legacy: kept().all(|(name, _)| legacy_name(name, false) == name),
            text,
        };
        let id = self.add(text, hash);
        if let Some((name, value)) = kept().find(|(name, _)| BOUND_LABELS.contains(name))
            && let Some(number) = parse_bound(value)
        {
            let plain_text = plain_bound(number);
            let respelled =
                kept().map(|(label, value)| (label, if label == name { &*plain_text } else { value }));
            let plain = self.intern_entry(&respelled.collect::<Vec<_>>());
            let base = self.intern_entry(&kept().filter(|(label, _)| *label != name).collect::<Vec<_>>());
            self.relations[id] = Relations { plain, base, is_bucket: name == "le", position: 0 };
        }
        id
    }

    fn add(&mut self, text: Text, hash: u32) -> EntryId {
        let texts = Arc::make_mut(&mut self.texts.0);
        let id = self.free_ids.pop().unwrap_or_else(|| texts.push_and_get_key(None));
        let relations = Relations { plain: id, base: id, is_bucket: false, position: 0 };
        self.relations.resize(texts.len(), relations);
        self.relations[id] = relations;
        self.text_bytes += text.text.len();
        texts[id] = Some(text);
        self.by_text.insert_unique(spread(hash), (id, hash), |&(_, hash)| spread(hash));
        self.unsorted.push(id);
        id
    }

    /// The same for labels that differ only in how a bound is spelled.
    #[inline]
    pub fn series_key(&self, labels: OutputLabels) -> OutputLabels {
        OutputLabels::new(self.relations[labels.entry()].plain, labels.is_rolled_up())
    }

    /// The labels without `le`, if they have a numeric one.
    #[inline]
    pub fn histogram(&self, labels: OutputLabels) -> Option<OutputLabels> {
        let Relations { base, is_bucket, .. } = self.relations[labels.entry()];
        is_bucket.then(|| OutputLabels::new(base, labels.is_rolled_up()))
    }

    /// The place in the output. The rollup label and the spelling of a bound make no difference, and the buckets
    /// of one histogram are neighbours.
    #[inline]
    pub fn position(&self, labels: OutputLabels) -> u32 {
        debug_assert!(self.unsorted.is_empty());
        self.relations[labels.entry()].position
    }

    /// The position of the labels without their bound.
    pub fn base_position(&self, labels: OutputLabels) -> u32 {
        self.relations[self.relations[labels.entry()].base].position
    }

    /// Gives new entries their positions.
    pub fn sort(&mut self) {
        if self.unsorted.is_empty() {
            return;
        }
        let mut new = std::mem::take(&mut self.unsorted);
        new.sort_unstable_by(|&a, &b| self.order(a, b));
        let mut merged = Vec::with_capacity(self.sorted.len() + new.len());
        let mut old = &self.sorted[..];
        for id in new {
            let before;
            (before, old) = old.split_at(old.partition_point(|&other| self.order(other, id).is_lt()));
            merged.extend_from_slice(before);
            merged.push(id);
        }
        merged.extend_from_slice(old);
        for (position, &id) in (0..).zip(&merged) {
            self.relations[id].position = position;
        }
        for &id in &merged {
            self.relations[id].position = self.relations[self.relations[id].plain].position;
        }
        self.sorted = merged;
    }

    fn order(&self, a: EntryId, b: EntryId) -> Ordering {
        let text = |id: EntryId| &self.texts.entry(id).text;
        let own = self.relations[a];
        let other = self.relations[b];
        if own.base != other.base {
            return text(own.base).cmp(text(other.base));
        }
        let bound = |id: EntryId| {
            let labels = parse_labels(text(id)).unwrap_or_default();
            parse_bound(labels.get(if self.relations[id].is_bucket { "le" } else { "quantile" }))
        };
        let kind = |id: EntryId| (self.relations[id].base != id, self.relations[id].is_bucket);
        (kind(a).cmp(&kind(b)))
            .then_with(|| bound(a).partial_cmp(&bound(b)).unwrap_or(Ordering::Equal))
            .then_with(|| text(a).cmp(text(b)))
    }

    pub fn no_marks(&self) -> Marks {
        Marks(std::iter::repeat_n(false, self.relations.len()).collect())
    }

    /// Removes the entries that are not marked. The others keep their ids and positions.
    pub fn sweep(&mut self, Marks(mut used): Marks) {
        // A base can have a bound of its own, as with both `le` and `quantile`, so twice.
        for id in self.relations.keys().chain(self.relations.keys()) {
            if used[id] {
                let Relations { plain, base, .. } = self.relations[id];
                (used[plain], used[base]) = (true, true);
            }
        }
        if used.iter().filter(|&&used| used).count() == self.by_text.len() {
            return;
        }
        let texts = Arc::make_mut(&mut self.texts.0);
        for (text, _) in texts.iter_mut().zip(&used).filter(|(_, used)| !**used) {
            self.text_bytes -= text.take().map_or(0, |text| text.text.len());
        }
        while texts.raw.pop_if(|text| text.is_none()).is_some() {}
        texts.shrink_to(2 * texts.len());
        self.relations.truncate(texts.len());
        self.relations.shrink_to(2 * texts.len());
        self.free_ids = texts.keys().rev().filter(|&id| !used[id]).collect();
        self.by_text.retain(|&mut (id, _)| used[id]);
        self.by_text.shrink_to(2 * self.by_text.len(), |&(_, hash)| spread(hash));
        for ids in [&mut self.sorted, &mut self.unsorted] {
            ids.retain(|&id| used[id]);
            ids.shrink_to(2 * ids.len());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn intern(table: &mut LabelTable, text: &str) -> OutputLabels {
        table.intern(&parse_labels(text).unwrap(), |_| true)
    }

    #[test]
    fn the_rollup_label_stands_in_its_place_and_overwrites_nothing() {
        let mut table = LabelTable::default();
        for (plain, rolled_up) in [
            ("", r#"{rollup="true"}"#),
            (r#"{a="1"}"#, r#"{a="1",rollup="true"}"#),
            (r#"{z="1"}"#, r#"{rollup="true",z="1"}"#),
            (r#"{a="é",y="\"",z="1"}"#, r#"{a="é",rollup="true",y="\"",z="1"}"#),
            (r#"{rollup="5m"}"#, r#"{promprune_rollup="true",rollup="5m"}"#),
        ] {
            let labels = intern(&mut table, plain).rolled_up_if(true);
            assert_eq!(table.texts().text(labels, &mut String::new()), rolled_up);
            assert_eq!(intern(&mut table, rolled_up), labels);
        }
    }

    #[test]
    fn buckets_are_ordered_by_number_whenever_they_came() {
        let mut table = LabelTable::default();
        let texts = [r#"{le="2",m="a"}"#, r#"{le="10",m="a"}"#, r#"{le="+Inf",m="a"}"#, r#"{le="1",m="b"}"#];
        for at in [3, 1, 2, 0] {
            intern(&mut table, texts[at]);
            table.sort();
        }
        let respelled = intern(&mut table, r#"{le="2.0",m="a"}"#);
        table.sort();
        let positions = texts.map(|text| intern(&mut table, text)).map(|labels| table.position(labels));
        assert!(positions.is_sorted_by(|a, b| a < b), "{positions:?}");
        assert_eq!(table.position(respelled), positions[0]);
    }

    #[test]
    fn a_sweep_leaves_an_earlier_snapshot_whole() {
        let mut table = LabelTable::default();
        let [kept, swept] = [r#"{le="1.0"}"#, r#"{a="1"}"#].map(|text| intern(&mut table, text));
        let earlier = table.texts().clone();
        let mut marks = table.no_marks();
        marks.extend([kept]);
        table.sweep(marks);
        assert_eq!(intern(&mut table, r#"{b="2"}"#), swept, "the id is used again");
        assert_eq!(earlier.text(swept, &mut String::new()), r#"{a="1"}"#);
        assert_eq!(table.texts().text(table.series_key(kept), &mut String::new()), r#"{le="1"}"#);
    }
}
