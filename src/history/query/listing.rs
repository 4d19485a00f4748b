//! Tells which series a range has from the blocks' indexes, without reading a sample.
//!
//! As in Prometheus, a block that reaches into the range counts with all of its series.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};

use super::batches::add_ranges;
use super::label_sets::LabelSets;
use super::reader::Reader;
use super::request::{Query, QueryError};
use super::store_labels::StoreLabels;
use super::{gaps, holes};
use crate::history::block::TableId;
use crate::history::scan::{Allowance, NameFilter, ReadError, Rounds, used_tables};
use crate::history::time::TimeRange;
use crate::model::{BOUND_LABELS, Labels, NAME_LABEL};
use crate::promql::{Matcher, SeriesLabels};

#[derive(Clone, Copy, PartialEq)]
pub enum Listing<'a> {
    Series,
    /// The labels apart from the name. A series may come with its name all the same.
    LabelSets,
    /// As `LabelSets`, but only enough of them to show each label's name.
    LabelNames,
    /// As `LabelSets`, but only enough of them to show each value of this label.
    Values(&'a str),
    /// One series of each name.
    Names,
}

impl Reader {
    /// `take` may be given the same labels twice, and says whether to go on.
    pub fn list(
        &mut self,
        query: &Query,
        listing: Listing,
        store_labels: &StoreLabels,
        take: &mut dyn FnMut(SeriesLabels) -> bool,
    ) -> Result<(), QueryError> {
        let Reader { streams, allowance, .. } = self;
        let store = streams.store.clone();
        let has_bound = query.label_matchers().any(|matcher| BOUND_LABELS.contains(&matcher.label()));
        let listing = if listing != Listing::Names && has_bound { Listing::Series } else { listing };
        let mut runs = Vec::new();
        for stream in streams.list(query.range)? {
            let (holes, own_runs) = streams.read(stream, query.range, |rounds| {
                let sets = LabelSets::select(rounds, query, store_labels, &store.cache, allowance)?;
                list(rounds, query, listing, &sets, allowance, take)?;
                Ok(holes::in_rounds(rounds, query))
            })?;
            self.holes.extend(holes);
            runs.extend(own_runs);
        }
        crate::history::holes::merge(&mut self.holes);
        let past = TimeRange { end: query.range.end.min(streams.now), ..query.range };
        add_ranges(&mut self.gaps, gaps::uncovered(runs, past));
        Ok(())
    }

    /// Gives `take` the labels of each target, which are those of its `up`. It may be given the same labels twice.
    pub fn list_targets(
        &mut self,
        range: TimeRange,
        mut take: impl FnMut(Labels<'static>),
    ) -> Result<(), QueryError> {
        let up = Query::of_matchers(&[Matcher::equal(NAME_LABEL, "up")], range);
        self.list(&up, Listing::LabelSets, &StoreLabels::default(), &mut |labels| {
            take(Labels::from_iter(labels.iter().filter(|(label, _)| *label != NAME_LABEL)).to_static());
            true
        })
    }

    /// False only if history lacks the query's names or a value that it spells out, and has a round at the range's end.
    /// The gaps before that are then added to the [warnings](Self::warnings).
    pub fn may_have(&mut self, query: &Query, store_labels: &StoreLabels) -> Result<bool, QueryError> {
        let Reader { streams, allowance, .. } = self;
        let spells_out_values = |matcher: &&Matcher| {
            matcher.listed_values().is_some() && !matcher.matches("") && store_labels.leaves_alone(matcher)
        };
        let mut unseen = Vec::from_iter(query.label_matchers().filter(spells_out_values));
        let mut runs = Vec::new();
        for stream in streams.list(query.range)? {
            let (may_have, own_runs) = streams.read(stream, query.range, |rounds| {
                let matches_name = |name: &str| query.selector().matches_name(name);
                let tables = used_tables(rounds, query.names(&matches_name), allowance)?;
                for used in tables.iter().rev() {
                    if !unseen.is_empty() {
                        let table = used.block.table(used.number)?;
                        unseen.retain(|matcher| {
                            let mut values = matcher.listed_values().into_iter().flatten();
                            !values.any(|value| table.has_value(matcher.label(), value))
                        });
                    }
                }
                Ok((!tables.is_empty() && unseen.is_empty()) || !holes::in_rounds(rounds, query).is_empty())
            })?;
            if may_have {
                return Ok(true);
            }
            runs.extend(own_runs);
        }
        let end = query.range.end.min(streams.now);
        if !gaps::is_covered(&runs, end) {
            return Ok(true);
        }
        let start = runs.iter().map(|run| run.start).fold(end, Ord::min).max(query.range.start);
        add_ranges(&mut self.gaps, gaps::uncovered(runs, TimeRange { start, end }));
        Ok(false)
    }
}

fn list(
    rounds: &Rounds,
    query: &Query,
    listing: Listing,
    sets: &LabelSets,
    allowance: &Allowance,
    take: &mut dyn FnMut(SeriesLabels) -> bool,
) -> Result<(), ReadError> {
    if sets.union.table.is_empty() {
        return Ok(());
    }
    let matches_name = |name: &str| query.selector().matches_name(name);
    let names = query.names(&matches_name);
    if !matches!(listing, Listing::Series | Listing::Names) {
        let mut rows = rows_with(names, rounds, sets, allowance)?;
        if listing != Listing::LabelSets {
            sets.union
                .table
                .dedup(&mut rows, |label| listing == Listing::Values(label) || sets.depends_on(label));
        }
        rows.into_iter().filter_map(|row| sets.of_row(row)).all(take);
        return Ok(());
    }
    let mut metrics = BTreeMap::new();
    let mut charge = allowance.charge();
    for input in &rounds.inputs {
        names.for_each_chunk(input.block, allowance, |chunk| {
            metrics.insert(chunk.metric.name.clone(), chunk.metric.clone());
        })?;
        charge.set(metrics.len() * 256)?;
    }
    let takes_any_series = listing == Listing::Names && query.label_matchers().next().is_none();
    let most = if listing == Listing::Names { 1 } else { usize::MAX };
    for (name, metric) in metrics {
        let only = NameFilter { prefix: &name, is_whole_name: true, matches: &|other| other == &*name };
        let rows = if takes_any_series { vec![0] } else { rows_with(only, rounds, sets, allowance)? };
        if !rows.into_iter().filter_map(|row| sets.of_series(&metric, row)).take(most).all(&mut *take) {
            break;
        }
    }
    Ok(())
}

/// The rows that have a series of one of the names, ascending. A table may have label sets that no series uses.
fn rows_with(
    names: NameFilter,
    rounds: &Rounds,
    sets: &LabelSets,
    allowance: &Allowance,
) -> Result<Vec<u32>, ReadError> {
    let mut is_used = HashMap::<TableId, Vec<bool>>::default();
    // Successive blocks and related names mostly have chunks with the same label sets.
    let mut seen = HashSet::default();
    let mut charge = allowance.charge();
    for input in &rounds.inputs {
        allowance.check()?;
        names.for_each_chunk(input.block, allowance, |chunk| {
            let table = &input.block.header.tables[chunk.table as usize];
            if !sets.union.rows.of(table.id).is_empty() && seen.insert((table.id, chunk.hash_of_sets())) {
                let is_used = is_used.entry(table.id).or_insert_with(|| vec![false; table.sets as usize]);
                chunk.sets().for_each(|set| is_used[set as usize] = true);
            }
        })?;
        charge.set(64 * seen.len() + is_used.values().map(Vec::len).sum::<usize>())?;
    }
    let mut has_series = vec![false; sets.union.table.len()];
    for (table, is_used) in is_used {
        for wanted in sets.union.rows.of(table) {
            has_series[wanted.row as usize] |= is_used[wanted.set as usize];
        }
    }
    Ok((0..).zip(has_series).filter_map(|(row, has_series)| has_series.then_some(row)).collect())
}
