//! Chooses among new metric names once there is no room for all of them.
//!
//! Names that are cached already are not affected. A new one is taken only if few names have its first word, so
//! a flood of `kafka_topic_1`, `kafka_topic_2` and so on does not keep out `jvm_threads`.

use std::collections::BTreeMap;

use super::omission::{Cause, Names, Omission, first_word};
use crate::exposition::reader::ReaderCache;

const MAX_WORDS: usize = 64;
const MAX_NAMES_WITH_ONE_WORD: usize = 1000;

/// Lasts for the rest of one read.
pub struct NameShortage {
    cause: Cause,
    /// For each first word of a name, such as `kafka`, how many more names may be taken. A count that reaches 0
    /// stays there, because a name must not be taken once its TYPE line or its first lines have been refused.
    room: BTreeMap<String, usize>,
    /// By first word. The words that `room` had no place for are under the empty one.
    refused: BTreeMap<String, Names>,
}

impl NameShortage {
    pub fn new(cause: Cause) -> NameShortage {
        NameShortage { cause, room: BTreeMap::new(), refused: BTreeMap::new() }
    }

    /// Whether to take a new name, or a header line for one.
    pub fn admit(&mut self, name: &str, has_memory: bool, cache: &ReaderCache) -> bool {
        let word = first_word(name);
        if self.room.len() < MAX_WORDS && !self.room.contains_key(word) {
            let alike =
                (0..cache.metric_count()).filter(|&id| cache.metric(id.into()).name().starts_with(word));
            let taken = alike.take(MAX_NAMES_WITH_ONE_WORD).count();
            self.room.insert(word.to_owned(), MAX_NAMES_WITH_ONE_WORD - taken);
        }
        let Some(room) = self.room.get_mut(word) else { return false };
        let is_admitted = has_memory && *room > 0;
        *room = if is_admitted { *room - 1 } else { 0 };
        is_admitted
    }

    /// Notes that a sample of this name was not taken.
    pub fn note_refused(&mut self, name: &str) {
        let word = first_word(name);
        let word = if self.room.contains_key(word) { word } else { "" };
        match self.refused.get_mut(word) {
            Some(Names::One(only)) if only == name => {}
            Some(names) => names.widen(name),
            None => drop(self.refused.insert(word.to_owned(), Names::one(name))),
        }
    }

    pub fn omissions(self) -> impl Iterator<Item = Omission> {
        self.refused.into_values().map(move |names| Omission { names, cause: self.cause })
    }
}
