//! Each distinct label text of a target, kept once however many names repeat it.

use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use hashbrown::HashTable;

use crate::exposition::parse_labels;
use crate::model::Labels;

/// Stands for no number, and in a map from old numbers to new ones for what was removed.
pub const GONE: u32 = u32::MAX;

/// Texts are numbered as they come. Texts that spell the same labels form a set, which goes by the
/// number of the first of them.
#[derive(Default)]
pub struct Sets {
    arena: Vec<u8>,
    /// In the order of their place in `arena`.
    pub texts: Vec<Text>,
    /// For each text, the labels whose values differ from its anchor's: see [`label_bit`].
    differences: Vec<u32>,
    /// The set without `le`, for the sets that have it.
    bases: HashMap<u32, u32>,
    by_text: HashTable<Entry>,
    by_labels: HashTable<Entry>,
    hasher: RandomState,
}

/// Neighbouring texts mostly start alike, with one cluster and namespace. So a text keeps only its tail,
/// and borrows its head from an earlier *anchor*, which has the same label names and is kept whole.
#[derive(Clone, Copy)]
pub struct Text {
    start: usize,
    tail: u32,
    head: u32,
    /// Its own number if it is kept whole.
    pub anchor: u32,
    pub set: u32,
    /// The last text that followed this one without having the next number.
    pub next: u32,
    /// The last read that met it.
    pub seen: u32,
}

/// The last text that one name had kept whole.
pub struct Anchor {
    number: u32,
    labels: Labels<'static>,
}

/// Carries its hash, so that a table grows and shrinks without reading the texts.
#[derive(Clone, Copy)]
struct Entry {
    number: u32,
    hash: u32,
}

fn spread(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

/// The bit for the label at this position among a text's sorted labels. The last bit is shared.
pub fn label_bit(position: usize) -> u32 {
    1 << position.min(31)
}

/// As `starts_with`, but inline: for texts this short, the call to `memcmp` costs more than the compare.
#[inline(always)]
pub fn starts_with(text: &[u8], prefix: &[u8]) -> bool {
    let Some(text) = text.get(..prefix.len()) else { return false };
    let ((own, _), (other, _)) = (text.as_chunks::<16>(), prefix.as_chunks::<16>());
    match (text.last_chunk::<16>(), prefix.last_chunk::<16>()) {
        (Some(own_end), Some(other_end)) => {
            own_end == other_end && own.iter().zip(other).all(|(a, b)| a == b)
        }
        _ => text == prefix,
    }
}

impl Sets {
    pub fn len(&self) -> usize {
        self.texts.len()
    }

    pub fn bytes(&self) -> usize {
        self.arena.len() + self.texts.len() * (size_of::<Text>() + 3 * size_of::<Entry>())
    }

    #[inline(always)]
    pub fn pieces(&self, text: &Text) -> (&[u8], &[u8]) {
        let head = &self.arena[self.texts[text.anchor as usize].start..][..text.head as usize];
        (head, &self.arena[text.start..][..text.tail as usize])
    }

    /// What follows the text of this number, if `line` starts with it.
    #[inline(always)]
    pub fn strip<'a>(&self, number: u32, line: &'a [u8]) -> Option<&'a [u8]> {
        let (head, tail) = self.pieces(self.texts.get(number as usize)?);
        let rest = line.get(head.len()..)?;
        (starts_with(rest, tail) && starts_with(line, head)).then(|| &rest[tail.len()..])
    }

    #[inline]
    pub fn set_of(&self, number: u32) -> u32 {
        self.texts[number as usize].set
    }

    /// What the series of one histogram have in common.
    pub fn base_of(&self, number: u32) -> u32 {
        let set = self.set_of(number);
        self.bases.get(&set).copied().unwrap_or(set)
    }

    pub fn difference_from_anchor(&self, number: u32) -> u32 {
        self.differences[number as usize]
    }

    pub fn labels(&self, number: u32) -> Labels<'static> {
        let (head, tail) = self.pieces(&self.texts[number as usize]);
        // Only text that has parsed is ever added.
        let text = String::from_utf8([head, tail].concat()).unwrap_or_default();
        parse_labels(&text).map(|labels| labels.to_static()).unwrap_or_default()
    }

    #[inline]
    pub fn hash(&self, text: &[u8]) -> u32 {
        self.hasher.hash_one(text) as u32
    }

    #[inline]
    pub fn find(&self, text: &[u8]) -> Option<u32> {
        let hash = self.hash(text);
        let is_it = |entry: &Entry| entry.hash == hash && self.strip(entry.number, text) == Some(&[]);
        self.by_text.find(spread(hash), is_it).map(|entry| entry.number)
    }

    /// The number that [`find`](Self::find) will most likely give, without reading any text.
    #[inline]
    pub fn probable(&self, hash: u32) -> Option<u32> {
        self.by_text.find(spread(hash), |entry| entry.hash == hash).map(|entry| entry.number)
    }

    /// Adds a text that [`find`](Self::find) did not find. `labels` is what it parses to.
    pub fn add(&mut self, text: &[u8], labels: &Labels, anchor: &mut Option<Box<Anchor>>) -> u32 {
        let number = self.texts.len() as u32;
        let hash = self.hasher.hash_one(labels) as u32;
        let is_same = |entry: &Entry| entry.hash == hash && self.labels(entry.number) == *labels;
        let set = self.by_labels.find(spread(hash), is_same).map_or(number, |entry| entry.number);

        let borrowed = anchor.as_ref().and_then(|anchor| self.borrow(anchor, text, labels));
        let (anchor_number, head, difference) = borrowed.unwrap_or_else(|| {
            *anchor = Some(Box::new(Anchor { number, labels: labels.to_static() }));
            (number, 0, 0)
        });
        let (start, tail) = (self.arena.len(), (text.len() - head) as u32);
        self.texts.push(Text {
            start,
            tail,
            head: head as u32,
            anchor: anchor_number,
            set,
            next: GONE,
            seen: 0,
        });
        self.differences.push(difference);
        self.arena.extend_from_slice(&text[head..]);

        let insert = |table: &mut HashTable<Entry>, hash| {
            table.insert_unique(spread(hash), Entry { number, hash }, |entry| spread(entry.hash));
        };
        let text_hash = self.hash(text);
        insert(&mut self.by_text, text_hash);
        if set == number {
            insert(&mut self.by_labels, hash);
            if !labels.get("le").is_empty() {
                let mut base = labels.clone();
                base.remove("le");
                let text = base.to_string();
                let base =
                    self.find(text.as_bytes()).unwrap_or_else(|| self.add(text.as_bytes(), &base, &mut None));
                self.bases.insert(set, self.set_of(base));
            }
        }
        number
    }

    /// The anchor's number, the length of the head and the labels that differ, if it is worth borrowing.
    fn borrow(&self, anchor: &Anchor, text: &[u8], labels: &Labels) -> Option<(u32, usize, u32)> {
        let (_, whole) = self.pieces(&self.texts[anchor.number as usize]);
        let head = whole.iter().zip(text).take_while(|(a, b)| a == b).count();
        if head < text.len() / 2 || labels.len() != anchor.labels.len() {
            return None;
        }
        let mut difference = 0;
        for (position, (own, other)) in labels.iter().zip(anchor.labels.iter()).enumerate() {
            if own.0 != other.0 {
                return None;
            }
            difference |= if own.1 == other.1 { 0 } else { label_bit(position) };
        }
        Some((anchor.number, head, difference))
    }

    /// Marks the texts that the marked ones depend on too.
    pub fn mark_dependencies(&self, marked: &mut [bool]) {
        let mut pending: Vec<u32> = Vec::new();
        for number in 0..marked.len() as u32 {
            let mut next = marked[number as usize].then_some(number);
            while let Some(number) = next {
                let Text { anchor, set, .. } = self.texts[number as usize];
                for needed in [anchor, set, self.base_of(number)] {
                    if !std::mem::replace(&mut marked[needed as usize], true) {
                        pending.push(needed);
                    }
                }
                next = pending.pop();
            }
        }
    }

    /// Keeps the texts that are marked, with their dependencies, and gives each text's new number.
    pub fn retain(&mut self, marked: &[bool]) -> Vec<u32> {
        let mut kept = 0;
        let renumbered: Vec<u32> =
            marked.iter().map(|&marked| if marked { (kept, kept += 1).0 } else { GONE }).collect();
        let renumber = |number: u32| renumbered.get(number as usize).copied().unwrap_or(GONE);
        let (kept, mut end) = (kept as usize, 0);
        for (old, &new) in renumbered.iter().enumerate().filter(|(_, new)| **new != GONE) {
            let text @ Text { start, tail, anchor, set, next, .. } = self.texts[old];
            self.arena.copy_within(start..start + tail as usize, end);
            self.texts[new as usize] = Text {
                start: end,
                anchor: renumber(anchor),
                set: renumber(set),
                next: renumber(next),
                ..text
            };
            self.differences[new as usize] = self.differences[old];
            end += tail as usize;
        }
        self.arena.truncate(end);
        self.arena.shrink_to(2 * end);
        self.texts.truncate(kept);
        self.texts.shrink_to(2 * kept);
        self.differences.truncate(kept);
        self.differences.shrink_to(2 * kept);
        for table in [&mut self.by_text, &mut self.by_labels] {
            table.retain(|entry| {
                entry.number = renumber(entry.number);
                entry.number != GONE
            });
            table.shrink_to(2 * kept, |entry| spread(entry.hash));
        }
        let bases = self.bases.iter().map(|(&set, &base)| (renumber(set), renumber(base)));
        self.bases = bases.filter(|&(set, _)| set != GONE).collect();
        renumbered
    }
}
