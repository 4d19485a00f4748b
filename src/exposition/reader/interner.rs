//! Keeps each of a target's raw labels once, however many metric names repeat them.
//!
//! *Raw labels* are the text from `{` to `}` as the target wrote it. Raw labels that differ only in order,
//! spacing or empty values are one *label set*, which goes by the id of the first of them.

use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use hashbrown::HashTable;
use typed_index_collections::TiVec;
use xxhash_rust::xxh3::xxh3_64;

use super::lines::{common_prefix_length, starts_with};
use crate::exposition::parse_labels;
use crate::model::{Labels, id_type};

id_type!(
    /// Raw labels are numbered in the order in which they first came.
    pub RawLabelsId
);

/// Some of a series' labels, by their positions in the order of their names.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LabelMask(u32);

impl LabelMask {
    /// The labels from the 32nd on share a bit, so the mask may then hold more than was inserted.
    pub fn insert(&mut self, position: usize) {
        self.0 |= 1 << position.min(31);
    }

    pub fn overlaps(self, other: LabelMask) -> bool {
        self.0 & other.0 != 0
    }
}

/// Neighbouring series mostly start alike, with one cluster and namespace. So an entry keeps only the tail of
/// its text, and borrows the head from an earlier *anchor*, which has the same label names and is kept whole.
#[derive(Clone, Copy)]
struct Entry {
    /// Where the tail is in the arena.
    start: usize,
    tail: u32,
    head: u32,
    /// Its own id if it is kept whole. Never a later id.
    anchor: RawLabelsId,
    /// The labels whose values differ from the anchor's.
    difference: LabelMask,
    /// What followed it in the last body in which that was not simply the next id.
    next: Option<RawLabelsId>,
    last_read: u32,
}

/// The last raw labels that one metric name had kept whole.
pub struct Anchor {
    id: RawLabelsId,
    labels: Labels<'static>,
}

/// For each id before a compaction, its id after it.
pub type Renumbering = TiVec<RawLabelsId, Option<RawLabelsId>>;

#[derive(Default)]
pub struct Interner {
    /// The entries' tails, in the order of their ids. All of it has parsed, so it is UTF-8.
    arena: Vec<u8>,
    entries: TiVec<RawLabelsId, Entry>,
    fingerprints: TiVec<RawLabelsId, u64>,
    /// The fingerprint without `le`, for the label sets that have it.
    histogram_fingerprints: HashMap<RawLabelsId, u64>,
    /// The first id of the label set, for the raw labels that are not the first.
    aliases: HashMap<RawLabelsId, RawLabelsId>,
    /// Each id with the hash of its text, so that the table is resized without reading the arena.
    by_text: HashTable<(RawLabelsId, u32)>,
    /// The first id of each label set.
    by_fingerprint: HashTable<RawLabelsId>,
    hasher: RandomState,
    scratch: Vec<u8>,
}

fn spread(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

/// Checkpoints and history store this, so it must never change.
fn fingerprint<'a>(labels: impl Iterator<Item = (&'a str, &'a str)>, scratch: &mut Vec<u8>) -> u64 {
    scratch.clear();
    for text in labels.flat_map(|(name, value)| [name, value]) {
        scratch.extend_from_slice(text.as_bytes());
        // No UTF-8 text has this byte.
        scratch.push(0xff);
    }
    xxh3_64(scratch)
}

/// The start that a text has in common with the text of its anchor.
struct SharedHead {
    anchor: RawLabelsId,
    length: usize,
    /// The labels whose values differ from the anchor's.
    difference: LabelMask,
}

impl Interner {
    /// About what an entry costs apart from its text, with its places in the tables.
    pub const ENTRY_BYTES: usize = size_of::<Entry>() + 36;

    pub fn count(&self) -> usize {
        self.entries.len()
    }

    pub fn bytes(&self) -> usize {
        let in_maps = self.histogram_fingerprints.len() + self.aliases.len();
        self.arena.len() + self.entries.len() * Self::ENTRY_BYTES + in_maps * 32
    }

    /// The first id with the same labels.
    #[inline]
    pub fn label_set(&self, id: RawLabelsId) -> RawLabelsId {
        if self.aliases.is_empty() { id } else { self.aliases.get(&id).copied().unwrap_or(id) }
    }

    /// False if different ids always have different labels.
    pub fn has_aliases(&self) -> bool {
        !self.aliases.is_empty()
    }

    /// A hash of the label set that is the same in every process.
    #[inline]
    pub fn fingerprint(&self, id: RawLabelsId) -> u64 {
        self.fingerprints[id]
    }

    /// The fingerprint that the buckets, the sum and the count of one histogram have in common.
    pub fn histogram_fingerprint(&self, id: RawLabelsId) -> u64 {
        self.histogram_fingerprints.get(&id).copied().unwrap_or(self.fingerprints[id])
    }

    /// Earlier raw labels with the same label names, and the labels in which they differ. It is `id` itself if
    /// there are none.
    pub fn anchor(&self, id: RawLabelsId) -> (RawLabelsId, LabelMask) {
        (self.entries[id].anchor, self.entries[id].difference)
    }

    /// Parses the labels, which borrow from `buffer`.
    pub fn labels<'b>(&self, id: RawLabelsId, buffer: &'b mut Vec<u8>) -> Labels<'b> {
        let (head, tail) = self.pieces(&self.entries[id]);
        buffer.clear();
        buffer.extend_from_slice(head);
        buffer.extend_from_slice(tail);
        let labels = str::from_utf8(buffer).ok().and_then(|text| parse_labels(text).ok());
        debug_assert!(labels.is_some(), "only text that has parsed is interned");
        labels.unwrap_or_default()
    }

    #[inline(always)]
    fn pieces(&self, entry: &Entry) -> (&[u8], &[u8]) {
        let head = &self.arena[self.entries[entry.anchor].start..][..entry.head as usize];
        (head, &self.arena[entry.start..][..entry.tail as usize])
    }

    /// What follows these raw labels, if `text` starts with them. The id is a guess, and need not exist.
    #[inline(always)]
    pub(super) fn strip<'a>(&self, id: RawLabelsId, text: &'a [u8]) -> Option<&'a [u8]> {
        let (head, tail) = self.pieces(self.entries.get(id)?);
        let rest = text.get(head.len()..)?;
        (starts_with(rest, tail) && starts_with(text, head)).then(|| &rest[tail.len()..])
    }

    #[inline]
    pub(super) fn hash(&self, text: &[u8]) -> u32 {
        self.hasher.hash_one(text) as u32
    }

    #[inline]
    pub(super) fn find(&self, text: &[u8]) -> Option<RawLabelsId> {
        let hash = self.hash(text);
        let is_it = |&(id, own): &(RawLabelsId, u32)| own == hash && self.strip(id, text) == Some(&[]);
        self.by_text.find(spread(hash), is_it).map(|&(id, _)| id)
    }

    /// The id that [`find`](Self::find) will most likely give, without reading any text.
    #[inline]
    pub(super) fn find_likely(&self, hash: u32) -> Option<RawLabelsId> {
        self.by_text.find(spread(hash), |&(_, own)| own == hash).map(|&(id, _)| id)
    }

    /// Brings the entries, and then their texts, into the processor's cache, waiting for all of them at once.
    pub(super) fn prefetch(&self, ids: impl Iterator<Item = RawLabelsId> + Clone) {
        let mut sum: usize = ids.clone().map(|id| self.entries[id].start).fold(0, usize::wrapping_add);
        for id in ids {
            let (head, tail) = self.pieces(&self.entries[id]);
            let ends = [head.first(), head.last(), tail.first(), tail.last()];
            sum ^= ends.into_iter().flatten().map(|&byte| usize::from(byte)).sum::<usize>();
        }
        std::hint::black_box(sum);
    }

    #[inline(always)]
    pub(super) fn next_after(&self, id: RawLabelsId) -> Option<RawLabelsId> {
        self.entries.get(id)?.next
    }

    #[inline(always)]
    pub(super) fn set_next(&mut self, id: RawLabelsId, next: RawLabelsId) {
        if let Some(entry) = self.entries.get_mut(id) {
            entry.next = Some(next);
        }
    }

    #[inline(always)]
    pub(super) fn mark_read(&mut self, id: RawLabelsId, read: u32) {
        self.entries[id].last_read = read;
    }

    /// Adds raw labels that [`find`](Self::find) did not find. `labels` is what they parse to.
    pub(super) fn add(
        &mut self,
        text: &[u8],
        labels: &Labels,
        anchor: &mut Option<Box<Anchor>>,
    ) -> RawLabelsId {
        debug_assert!(self.find(text).is_none());
        let id = self.entries.next_key();
        let shared = anchor.as_ref().and_then(|anchor| self.share_head(anchor, text, labels));
        let SharedHead { anchor, length: head, difference } = shared.unwrap_or_else(|| {
            *anchor = Some(Box::new(Anchor { id, labels: labels.to_static() }));
            SharedHead { anchor: id, length: 0, difference: LabelMask::default() }
        });
        let start = self.arena.len();
        let tail = (text.len() - head) as u32;
        self.entries.push(Entry {
            start,
            tail,
            head: head as u32,
            anchor,
            difference,
            next: None,
            last_read: 0,
        });
        self.arena.extend_from_slice(&text[head..]);
        let hash = self.hash(text);
        self.by_text.insert_unique(spread(hash), (id, hash), |&(_, hash)| spread(hash));
        self.add_label_set(id, labels);
        id
    }

    fn add_label_set(&mut self, id: RawLabelsId, labels: &Labels) {
        let own = fingerprint(labels.iter(), &mut self.scratch);
        self.fingerprints.push(own);
        if !labels.get("le").is_empty() {
            let others = labels.iter().filter(|(name, _)| *name != "le");
            self.histogram_fingerprints.insert(id, fingerprint(others, &mut self.scratch));
        }
        let is_same = |&other: &RawLabelsId| {
            self.fingerprints[other] == own && self.labels(other, &mut Vec::new()) == *labels
        };
        // The fingerprint has no seed, so it is hashed again: a target could otherwise crowd one bucket.
        let hash_of = |id: &RawLabelsId| self.hasher.hash_one(self.fingerprints[*id]);
        match self.by_fingerprint.find(hash_of(&id), is_same) {
            Some(&first) => drop(self.aliases.insert(id, first)),
            None => drop(self.by_fingerprint.insert_unique(hash_of(&id), id, hash_of)),
        }
    }

    /// `None` unless at least half of the text is shared, and the label names are the same.
    fn share_head(&self, anchor: &Anchor, text: &[u8], labels: &Labels) -> Option<SharedHead> {
        let (_, whole) = self.pieces(&self.entries[anchor.id]);
        let head = common_prefix_length(whole, text);
        if head < text.len() / 2 || labels.len() != anchor.labels.len() {
            return None;
        }
        let mut difference = LabelMask::default();
        for (position, (own, other)) in labels.iter().zip(anchor.labels.iter()).enumerate() {
            if own.0 != other.0 {
                return None;
            }
            if own.1 != other.1 {
                difference.insert(position);
            }
        }
        Some(SharedHead { anchor: anchor.id, length: head, difference })
    }

    /// For each id, whether `is_live` accepts it and its last read, or a live one depends on it.
    pub(super) fn live(&self, is_live: impl Fn(RawLabelsId, u32) -> bool) -> TiVec<RawLabelsId, bool> {
        let mut live: TiVec<RawLabelsId, bool> =
            self.entries.iter_enumerated().map(|(id, entry)| is_live(id, entry.last_read)).collect();
        if live.contains(&false) {
            // An entry depends only on earlier ones.
            for id in self.entries.keys().rev() {
                if live[id] {
                    live[self.entries[id].anchor] = true;
                    live[self.label_set(id)] = true;
                }
            }
        }
        live
    }

    /// Keeps what [`live`](Self::live) found.
    pub(super) fn retain(&mut self, live: &TiVec<RawLabelsId, bool>) -> Renumbering {
        let mut new_ids = (0..).map(RawLabelsId::from);
        let renumbered: Renumbering =
            live.iter().map(|&live| if live { new_ids.next() } else { None }).collect();
        let mut count = 0;
        let mut end = 0;
        for (old, new) in renumbered.iter_enumerated().filter_map(|(old, new)| Some((old, (*new)?))) {
            let entry = self.entries[old];
            self.arena.copy_within(entry.start..entry.start + entry.tail as usize, end);
            self.entries[new] = Entry {
                start: end,
                anchor: renumbered[entry.anchor].expect("the anchor of a live entry is live"),
                next: entry.next.and_then(|next| *renumbered.get(next)?),
                ..entry
            };
            self.fingerprints[new] = self.fingerprints[old];
            (count, end) = (count + 1, end + entry.tail as usize);
        }
        self.arena.truncate(end);
        self.arena.shrink_to_fit();
        self.entries.truncate(count);
        self.entries.shrink_to_fit();
        self.fingerprints.truncate(count);
        self.fingerprints.shrink_to_fit();

        let renumber = |id: &mut RawLabelsId| renumbered[*id].map(|new| *id = new).is_some();
        self.by_text.retain(|(id, _)| renumber(id));
        self.by_text.shrink_to(count + count / 2, |&(_, hash)| spread(hash));
        self.by_fingerprint.retain(renumber);
        self.by_fingerprint.shrink_to(count + count / 2, |&id| self.hasher.hash_one(self.fingerprints[id]));
        self.aliases =
            self.aliases.iter().filter_map(|(&id, &first)| renumbered[id].zip(renumbered[first])).collect();
        self.histogram_fingerprints = self
            .histogram_fingerprints
            .iter()
            .filter_map(|(&id, &hash)| Some((renumbered[id]?, hash)))
            .collect();
        renumbered
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn intern<const N: usize>(texts: [&str; N]) -> (Interner, [RawLabelsId; N]) {
        let mut interner = Interner::default();
        let mut anchor = None;
        let ids = texts.map(|text| interner.add(text.as_bytes(), &parse_labels(text).unwrap(), &mut anchor));
        (interner, ids)
    }

    const NEIGHBOURS: [&str; 3] =
        [r#"{cluster="east",topic="a"}"#, r#"{cluster="east",topic="b"}"#, r#"{cluster="east",topic="c"}"#];

    #[test]
    fn neighbours_share_their_start() {
        let (interner, [a, b, _]) = intern(NEIGHBOURS);
        assert_eq!(interner.arena.len(), NEIGHBOURS[0].len() + 2 * r#"b"}"#.len());
        assert_eq!(interner.anchor(b), (a, LabelMask(0b10)));
        assert_eq!(interner.find(NEIGHBOURS[1].as_bytes()), Some(b));
        assert_eq!(interner.labels(b, &mut Vec::new()).to_string(), NEIGHBOURS[1]);
        assert_eq!(interner.strip(b, NEIGHBOURS[2].as_bytes()), None);
    }

    #[test]
    fn order_spacing_and_empty_labels_make_no_other_label_set() {
        let (interner, [first, second, other]) =
            intern([r#"{a="1",b="2"}"#, r#"{b="2", a="1",c=""}"#, r#"{a="12"}"#]);
        assert_eq!([second, other].map(|id| interner.label_set(id)), [first, other]);
        assert_eq!(interner.fingerprint(first), interner.fingerprint(second));
    }

    #[test]
    fn the_fingerprint_is_the_stored_one() {
        let (interner, [plain, bucket]) = intern([r#"{a="1"}"#, r#"{a="1",le="5"}"#]);
        assert_eq!(interner.fingerprint(plain), xxh3_64(b"a\xff1\xff"));
        assert_eq!(interner.histogram_fingerprint(bucket), interner.fingerprint(plain));
        assert_ne!(interner.fingerprint(bucket), interner.fingerprint(plain));
    }

    #[test]
    fn compaction_keeps_the_anchor_of_what_is_live() {
        let (mut interner, [a, b, c]) = intern(NEIGHBOURS);
        let renumbered = interner.retain(&interner.live(|id, _| id == c));
        assert_eq!(renumbered.raw, [Some(a), None, Some(b)]);
        assert_eq!(NEIGHBOURS.map(|text| interner.find(text.as_bytes())), [Some(a), None, Some(b)]);
    }
}
