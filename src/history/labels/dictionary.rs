//! The text of a table: its label names, and its (label, value) pairs. Both go by their numbers.

use std::ops::Range;

/// Many texts in one allocation.
#[derive(Default)]
pub struct Texts {
    text: String,
    ends: Vec<usize>,
}

impl Texts {
    /// Returns the text's number.
    pub fn push(&mut self, text: &str) -> u32 {
        self.text.push_str(text);
        self.ends.push(self.text.len());
        self.len() - 1
    }

    pub fn len(&self) -> u32 {
        self.ends.len() as u32
    }

    pub fn get(&self, number: u32) -> &str {
        let start = number.checked_sub(1).map_or(0, |before| self.ends[before as usize]);
        &self.text[start..self.ends[number as usize]]
    }

    /// Those of `within`, which ascend, that start with `prefix`.
    pub fn starting_with(&self, prefix: &str, within: Range<u32>) -> Range<u32> {
        let start = self.partition_point(within.clone(), |text| text < prefix);
        start..self.partition_point(start..within.end, |text| text.starts_with(prefix))
    }

    /// Looks for a text among those of `within`, which ascend.
    pub fn find(&self, wanted: &str, within: Range<u32>) -> Option<u32> {
        let number = self.partition_point(within.clone(), |text| text < wanted);
        (number < within.end && self.get(number) == wanted).then_some(number)
    }

    fn partition_point(&self, mut within: Range<u32>, is_before: impl Fn(&str) -> bool) -> u32 {
        while !within.is_empty() {
            let middle = within.start.midpoint(within.end);
            if is_before(self.get(middle)) {
                within.start = middle + 1;
            } else {
                within.end = middle;
            }
        }
        within.start
    }

    fn shrink_to_fit(&mut self) {
        self.text.shrink_to_fit();
        self.ends.shrink_to_fit();
    }

    fn bytes(&self) -> usize {
        self.text.len() + size_of_val(&*self.ends)
    }
}

/// In a table, the labels ascend by name and the pairs by (name, value). In a builder, they are in any order.
#[derive(Default)]
pub struct Dictionary {
    /// For each label.
    pub names: Texts,
    /// For each pair.
    pub values: Texts,
    /// For each pair.
    labels: Vec<u32>,
}

impl Dictionary {
    /// Returns the pair's number.
    pub fn push_pair(&mut self, label: u32, value: &str) -> u32 {
        self.labels.push(label);
        self.values.push(value)
    }

    pub fn label_of(&self, pair: u32) -> u32 {
        self.labels[pair as usize]
    }

    pub fn pair(&self, pair: u32) -> (&str, &str) {
        (self.names.get(self.label_of(pair)), self.values.get(pair))
    }

    /// The pairs must ascend.
    pub fn pairs_of(&self, label: u32) -> Range<u32> {
        let start = self.labels.partition_point(|&other| other < label);
        let end = self.labels.partition_point(|&other| other <= label);
        start as u32..end as u32
    }

    pub fn shrink_to_fit(&mut self) {
        self.names.shrink_to_fit();
        self.values.shrink_to_fit();
        self.labels.shrink_to_fit();
    }

    /// Without spare capacity.
    pub fn bytes(&self) -> usize {
        self.names.bytes() + self.values.bytes() + size_of_val(&*self.labels)
    }
}
