//! The label sets of some rounds that pass a query's matchers, with the labels that the store would have.

use std::hash::BuildHasher;
use std::sync::{Arc, OnceLock};

use super::request::Query;
use super::store_labels::StoreLabels;
use crate::history::scan::{Allowance, Cache, Charge, Key, ReadError, Rounds, Union, used_tables};
use crate::history::series::Metric;
use crate::model::{Labels, normalized_bound, parse_bound};
use crate::promql::{Matcher, SeriesLabels};

/// About what a label set takes once it is unpacked.
const BYTES_PER_SET: usize = 256;

pub struct LabelSets<'a> {
    pub union: Arc<Union>,
    store_labels: &'a StoreLabels,
    /// Those that can only be tried once a series has the store's labels.
    late_matchers: Vec<&'a Matcher>,
    /// By row. `None` if the store adds no labels.
    with_added: Option<(Key, Arc<Vec<OnceLock<SeriesLabels>>>)>,
    cache: &'a Cache,
    _charge: Charge<'a>,
}

impl<'a> LabelSets<'a> {
    pub fn select(
        rounds: &Rounds,
        query: &'a Query,
        store_labels: &'a StoreLabels,
        cache: &'a Cache,
        allowance: &'a Allowance,
    ) -> Result<LabelSets<'a>, ReadError> {
        let (matchers, late_matchers): (Vec<_>, Vec<_>) =
            query.label_matchers().partition(|matcher| store_labels.leaves_alone(matcher));
        let tables =
            used_tables(rounds, query.names(&|name| query.selector().matches_name(name)), allowance)?;
        let union = Union::select(&tables, &matchers, cache, allowance)?;
        let mut charge = allowance.charge();
        charge.add(union.memory_bytes() + union.table.len() * BYTES_PER_SET)?;
        let with_added = match union.key {
            Some(key) if !store_labels.adds_nothing() => {
                let key =
                    Key::StoredLabels(key, foldhash::quality::FixedState::default().hash_one(store_labels));
                Some((key, cache.get(key).unwrap_or_else(|| vec![OnceLock::new(); union.table.len()].into())))
            }
            _ => None,
        };
        Ok(LabelSets { union, store_labels, late_matchers, with_added, cache, _charge: charge })
    }

    /// `None` if the series does not pass the matchers after all.
    #[inline]
    pub fn of_series(&self, metric: &Metric, row: u32) -> Option<SeriesLabels> {
        let mut labels = self.unchecked(row);
        if self.store_labels.normalizes_bounds
            && let Some(label) = metric.bound_label()
            && let Some(bound) = parse_bound(labels.get(label)).map(normalized_bound)
            && bound != labels.get(label)
        {
            labels = labels.with(label, &bound);
        }
        self.passes(&labels).then(|| labels.named(&metric.name))
    }

    /// Whether this label's value decides which labels a series gets, or whether it passes.
    pub fn depends_on(&self, label: &str) -> bool {
        StoreLabels::DECIDED_BY.contains(&label)
            || self.late_matchers.iter().any(|matcher| matcher.label() == label)
    }

    /// Without a name, and with `le` and `quantile` as they were scraped.
    pub fn of_row(&self, row: u32) -> Option<SeriesLabels> {
        let labels = self.unchecked(row);
        self.passes(&labels).then_some(labels)
    }

    #[inline]
    fn unchecked(&self, row: u32) -> SeriesLabels {
        let table = &self.union.table;
        let Some((_, with_added)) = &self.with_added else { return table.series_labels(row) };
        with_added[row as usize]
            .get_or_init(|| self.store_labels.add_to(Labels::from_iter(table.pairs(row))))
            .clone()
    }

    #[inline]
    fn passes(&self, labels: &SeriesLabels) -> bool {
        self.late_matchers.iter().all(|matcher| matcher.matches(labels.get(matcher.label())))
    }
}

/// The cache learns how much was unpacked.
impl Drop for LabelSets<'_> {
    fn drop(&mut self) {
        self.union.keep_in(self.cache);
        if let Some((key, with_added)) = &self.with_added {
            self.cache.put(*key, with_added, with_added.len() * BYTES_PER_SET);
        }
    }
}
