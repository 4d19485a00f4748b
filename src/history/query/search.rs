//! Finds what someone means by part of a name: a metric, or a label's value.

use std::collections::BTreeMap;

use foldhash::HashSet;
use regex::{Regex, RegexBuilder};
use serde::{Deserialize, Serialize};

use super::request::QueryError;
use super::stream::Streams;
use crate::history::block::TableId;
use crate::history::scan::{Allowance, NameFilter, ReadError, Rounds};
use crate::history::time::TimeRange;
use crate::model::NAME_LABEL;
use crate::promql::{label_name, quote};
use crate::rules::PartitionNaming;

/// Past this many, it is quicker to type more than to read on.
const MAX_FOUND: usize = 100;

/// A label's value. A metric is a value of `__name__`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Found {
    pub label: String,
    /// Without its partition.
    pub value: String,
    /// It also stands with a partition's number after it.
    pub is_partitioned: bool,
}

impl Found {
    /// Selects its series, those of all partitions included.
    pub fn selector(&self) -> String {
        let (operator, value) = match self.is_partitioned {
            true => ("=~", PartitionNaming::built_in().regex_for(&self.value)),
            false => ("=", self.value.clone()),
        };
        format!("{{{}{operator}{}}}", label_name(&self.label), quote(&value))
    }
}

#[derive(Debug, Default)]
pub struct SearchResult {
    pub found: Vec<Found>,
    /// The search stopped early.
    pub has_more: bool,
}

struct Search<'a> {
    text: Regex,
    /// By label and value: whether it is partitioned.
    found: BTreeMap<(String, String), bool>,
    tables_read: HashSet<TableId>,
    allowance: &'a Allowance,
}

/// It finds what the blocks of the range have, which may be a little more than the range itself has.
pub fn search(
    streams: &mut Streams,
    text: &str,
    range: TimeRange,
    allowance: &Allowance,
) -> Result<SearchResult, QueryError> {
    let parts = Vec::from_iter(text.split('*').map(regex::escape));
    let text = RegexBuilder::new(&parts.join(".*")).case_insensitive(true).size_limit(1 << 20).build();
    let text = text.map_err(|_| QueryError::Invalid("the text to search for is too long".to_owned()))?;
    let mut search = Search { text, found: BTreeMap::new(), tables_read: HashSet::default(), allowance };
    for stream in streams.list(range)? {
        streams.read(stream, range, |rounds| search.read(rounds))?;
    }
    let has_more = search.found.len() > MAX_FOUND;
    let found = search.found.into_iter().take(MAX_FOUND);
    let found = found.map(|((label, value), is_partitioned)| Found { label, value, is_partitioned });
    Ok(SearchResult { found: found.collect(), has_more })
}

impl Search<'_> {
    fn read(&mut self, rounds: &Rounds) -> Result<(), ReadError> {
        // Newest first: if the search stops early, it has what exists now.
        for block in rounds.inputs.iter().rev().map(|input| input.block) {
            if self.found.len() > MAX_FOUND {
                break;
            }
            let names = NameFilter { matches: &|name| self.text.is_match(name), ..NameFilter::ANY };
            names.for_each_chunk(block, self.allowance, |chunk| {
                if self.found.len() <= MAX_FOUND {
                    self.found.insert((NAME_LABEL.to_owned(), chunk.metric.name.to_string()), false);
                }
            })?;
            for (number, entry) in block.header.tables.iter().enumerate() {
                if !self.tables_read.contains(&entry.id) {
                    let mut charge = self.allowance.charge();
                    charge.add(entry.memory_bytes)?;
                    self.allowance.check()?;
                    block.table(number)?.values().for_each(|(label, value)| self.add_value(label, value));
                    self.tables_read.insert(entry.id);
                }
            }
        }
        Ok(())
    }

    fn add_value(&mut self, label: &str, value: &str) {
        if self.found.len() <= MAX_FOUND && self.text.is_match(value) {
            let topic = PartitionNaming::built_in().split(value).map(|(topic, _)| topic);
            let key = (label.to_owned(), topic.unwrap_or(value).to_owned());
            *self.found.entry(key).or_default() |= topic.is_some();
        }
    }
}
