//! Finds the few selectors that can match a text, among thousands, by their literal prefixes.

use foldhash::HashMap;

/// Numbers, filed under prefixes.
#[derive(Default)]
pub struct PrefixIndex {
    entries: HashMap<Box<[u8]>, Vec<u32>>,
    /// Of the prefixes, ascending.
    lengths: Vec<usize>,
}

impl PrefixIndex {
    pub fn insert(&mut self, prefix: &str, number: u32) {
        if let Err(at) = self.lengths.binary_search(&prefix.len()) {
            self.lengths.insert(at, prefix.len());
        }
        self.entries.entry(prefix.as_bytes().into()).or_default().push(number);
    }

    /// The numbers filed under any prefix of `text`, in no order.
    pub fn find<'a>(&'a self, text: &'a str) -> impl Iterator<Item = u32> + 'a {
        let prefixes = self.lengths.iter().map_while(|&length| text.as_bytes().get(..length));
        prefixes.filter_map(|prefix| self.entries.get(prefix)).flatten().copied()
    }
}
