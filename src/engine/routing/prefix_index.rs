//! Finds the few selectors that can match a text, among thousands, by their literal prefixes.

use foldhash::HashMap;

/// Items, filed under prefixes.
pub struct PrefixIndex<T> {
    entries: HashMap<Box<[u8]>, Vec<T>>,
    /// Of the prefixes, ascending.
    lengths: Vec<usize>,
}

impl<T> Default for PrefixIndex<T> {
    fn default() -> Self {
        PrefixIndex { entries: HashMap::default(), lengths: Vec::new() }
    }
}

impl<T: Copy> PrefixIndex<T> {
    pub fn insert(&mut self, prefix: &str, item: T) {
        if let Err(at) = self.lengths.binary_search(&prefix.len()) {
            self.lengths.insert(at, prefix.len());
        }
        self.entries.entry(prefix.as_bytes().into()).or_default().push(item);
    }

    /// The items filed under any prefix of `text`, in no order.
    pub fn find<'a>(&'a self, text: &'a str) -> impl Iterator<Item = T> + 'a {
        let prefixes = self.lengths.iter().map_while(|&length| text.as_bytes().get(..length));
        prefixes.filter_map(|prefix| self.entries.get(prefix)).flatten().copied()
    }
}
