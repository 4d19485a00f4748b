//! Each distinct label text of a target, kept once however many names repeat it.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use crate::exposition::{Labels, parse_labels};

/// In a map from old numbers to new ones, what was removed.
pub const GONE: u32 = u32::MAX;

/// Texts are numbered as they come. Texts that spell the same labels form a set, which goes by the
/// number of the first of them.
#[derive(Default)]
pub struct Sets {
    arena: Vec<u8>,
    /// In the order of their place in `arena`.
    texts: Vec<Text>,
    /// The set without `le`, for the sets that have it.
    bases: foldhash::HashMap<u32, u32>,
    by_text: HashTable<Entry>,
    by_labels: HashTable<Entry>,
    hasher: RandomState,
}

#[derive(Clone, Copy)]
struct Text {
    start: usize,
    length: u32,
    set: u32,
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

impl Sets {
    pub fn len(&self) -> usize {
        self.texts.len()
    }

    /// At least the number of texts that are kept only as bases.
    pub fn bases(&self) -> usize {
        self.bases.values().collect::<foldhash::HashSet<_>>().len()
    }

    pub fn bytes(&self) -> usize {
        self.arena.len() + self.texts.len() * (size_of::<Text>() + 2 * size_of::<Entry>())
    }

    #[inline]
    pub fn text(&self, number: u32) -> &[u8] {
        let Text { start, length, .. } = self.texts[number as usize];
        &self.arena[start..start + length as usize]
    }

    #[inline]
    pub fn set_of(&self, number: u32) -> u32 {
        self.texts[number as usize].set
    }

    /// What the series of one histogram have in common.
    pub fn base_of(&self, set: u32) -> u32 {
        self.bases.get(&set).copied().unwrap_or(set)
    }

    pub fn labels(&self, number: u32) -> Labels<'_> {
        // Only text that has parsed is ever added.
        str::from_utf8(self.text(number)).ok().and_then(|text| parse_labels(text).ok()).unwrap_or_default()
    }

    #[inline]
    pub fn find(&self, text: &[u8]) -> Option<u32> {
        let hash = self.hasher.hash_one(text) as u32;
        let found =
            self.by_text.find(spread(hash), |entry| entry.hash == hash && self.text(entry.number) == text);
        found.map(|entry| entry.number)
    }

    /// `labels` is what `text` parses to.
    pub fn intern(&mut self, text: &[u8], labels: &Labels) -> u32 {
        if let Some(number) = self.find(text) {
            return number;
        }
        let number = self.texts.len() as u32;
        let hash = self.hasher.hash_one(labels) as u32;
        let same = self
            .by_labels
            .find(spread(hash), |entry| entry.hash == hash && self.labels(entry.number) == *labels);
        let set = same.map_or(number, |entry| entry.number);
        self.texts.push(Text { start: self.arena.len(), length: text.len() as u32, set });
        self.arena.extend_from_slice(text);
        let insert = |table: &mut HashTable<Entry>, hash| {
            table.insert_unique(spread(hash), Entry { number, hash }, |entry| spread(entry.hash));
        };
        insert(&mut self.by_text, self.hasher.hash_one(text) as u32);
        if set == number {
            insert(&mut self.by_labels, hash);
            if !labels.get("le").is_empty() {
                let mut base = labels.clone();
                base.remove("le");
                let base = self.intern(base.to_string().as_bytes(), &base);
                self.bases.insert(set, self.set_of(base));
            }
        }
        number
    }

    /// Keeps the texts that are marked and those that they depend on, and gives each text's new number.
    pub fn retain(&mut self, mut marked: Vec<bool>) -> Vec<u32> {
        for number in 0..marked.len() {
            if marked[number] {
                let set = self.texts[number].set;
                marked[set as usize] = true;
                marked[self.base_of(set) as usize] = true;
            }
        }
        let mut renumbered = vec![GONE; marked.len()];
        let (mut kept, mut end) = (0, 0);
        for number in (0..marked.len()).filter(|&number| marked[number]) {
            let Text { start, length, set } = self.texts[number];
            renumbered[number] = kept as u32;
            self.arena.copy_within(start..start + length as usize, end);
            self.texts[kept] = Text { start: end, length, set: renumbered[set as usize] };
            (kept, end) = (kept + 1, end + length as usize);
        }
        self.arena.truncate(end);
        self.arena.shrink_to(end + end / 2);
        self.texts.truncate(kept);
        self.texts.shrink_to(2 * kept);
        for table in [&mut self.by_text, &mut self.by_labels] {
            table.retain(|entry| {
                entry.number = renumbered[entry.number as usize];
                entry.number != GONE
            });
            table.shrink_to(kept, |entry| spread(entry.hash));
        }
        let bases =
            self.bases.iter().map(|(&set, &base)| (renumbered[set as usize], renumbered[base as usize]));
        self.bases = bases.filter(|&(set, _)| set != GONE).collect();
        renumbered
    }
}
