//! Reads a regex that only lists texts, as Grafana's `(a|b|c)` for "All" does. It is then a set, of any size.

pub(super) struct Literals {
    /// Sorted, and each only once.
    pub texts: Vec<String>,
    /// The list stands in parentheses that capture it.
    pub is_group: bool,
}

impl Literals {
    /// `None` if the regex has any other syntax.
    pub fn parse(source: &str) -> Option<Literals> {
        let group = source.strip_prefix('(').and_then(|rest| rest.strip_suffix(')'));
        let list = group.map_or(source, |inner| inner.strip_prefix("?:").unwrap_or(inner));
        let mut texts = Vec::new();
        let mut text = String::new();
        let mut chars = list.chars();
        while let Some(c) = chars.next() {
            match c {
                '|' => texts.push(std::mem::take(&mut text)),
                '\\' => text.push(chars.next().filter(char::is_ascii_punctuation)?),
                '.' | '*' | '+' | '?' | '(' | ')' | '[' | '{' | '^' | '$' => return None,
                _ => text.push(c),
            }
        }
        texts.push(text);
        texts.sort_unstable();
        texts.dedup();
        Some(Literals { texts, is_group: group == Some(list) })
    }

    /// What all of the texts start with.
    pub fn prefix(&self) -> String {
        // They are sorted, so the first and the last differ soonest.
        let pairs = self.texts[0].chars().zip(self.texts[self.texts.len() - 1].chars());
        pairs.take_while(|(first, last)| first == last).map(|(c, _)| c).collect()
    }
}
