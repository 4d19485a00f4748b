//! Collects the samples that a query selects, a stream at a time, within an allowance.

use std::sync::Arc;

use super::gaps;
use super::holes;
use super::request::{Query, QueryError};
use super::staleness;
use super::stream::Streams;
use crate::exposition::write_labels;
use crate::history::holes::Hole;
use crate::history::labels::LabelTable;
use crate::history::scan::{Allowance, Cache, Charge, ReadError, Rounds, Scan, Union, used_tables};
use crate::history::series::{Metric, Series};
use crate::history::time::TimeRange;
use crate::model::{BOUND_LABELS, Labels, normalized_bound, parse_bound};
use crate::promql::Matcher;

/// What a query is charged. Each includes its part of the response, and spare room in lists.
const BYTES_PER_SAMPLE: usize = 32;
const BYTES_PER_SERIES: usize = 320;

pub struct Selection {
    /// In the order of their names and labels.
    pub series: Vec<Series>,
    /// Those that may have taken something from `series`.
    pub holes: Vec<Hole>,
    /// The parts of the range in which no stream has rounds.
    pub gaps: Vec<TimeRange>,
    /// Shorter silences, through which the last value holds.
    pub missed: Vec<TimeRange>,
}

/// What one stream has of a selection.
struct Part<'a> {
    series: Vec<Series>,
    holes: Vec<Hole>,
    charge: Charge<'a>,
}

pub struct Select<'a> {
    query: &'a Query,
    /// How `le` and `quantile` are written depends on the metric's type, so their matchers come last.
    on_bounds: Vec<&'a Matcher>,
    on_other_labels: Vec<&'a Matcher>,
    cache: &'a Cache,
    allowance: &'a Allowance,
}

impl<'a> Select<'a> {
    pub fn new(query: &'a Query, cache: &'a Cache, allowance: &'a Allowance) -> Select<'a> {
        let (on_bounds, on_other_labels) =
            query.label_matchers().partition(|matcher| BOUND_LABELS.contains(&matcher.label()));
        Select { query, on_bounds, on_other_labels, cache, allowance }
    }

    /// The series stay charged to the allowance.
    pub fn run(&self, streams: &mut Streams) -> Result<Selection, QueryError> {
        let max_series = self.query.max_series.unwrap_or(usize::MAX);
        let mut series = Vec::new();
        let mut holes = Vec::new();
        let mut charges = Vec::new();
        let mut runs = Vec::new();
        for stream in streams.list(self.query.range)? {
            let room = max_series - series.len();
            let (mut part, own_runs) =
                streams.read(stream, self.query.range, |rounds| self.read(rounds, room))?;
            if part.series.len() > room {
                return Err(QueryError::TooManySeries(max_series));
            }
            series.append(&mut part.series);
            holes.append(&mut part.holes);
            charges.push(part.charge);
            runs.extend(own_runs);
        }
        charges.into_iter().for_each(Charge::keep);

        series.sort_by(|a, b| (&a.metric.name, &a.label_text).cmp(&(&b.metric.name, &b.label_text)));
        series.dedup_by(|later, earlier| {
            let is_same = later.metric.name == earlier.metric.name && later.label_text == earlier.label_text;
            if is_same {
                earlier.samples = staleness::merge(&earlier.samples, &later.samples);
            }
            is_same
        });
        let past = TimeRange { end: self.query.range.end.min(streams.now), ..self.query.range };
        Ok(Selection { series, holes, missed: gaps::missed(&runs, past), gaps: gaps::uncovered(runs, past) })
    }

    /// The refusal of a query that has passed `limit`. It reads no samples to tell the size.
    pub fn too_large(&self, streams: &mut Streams, limit: usize) -> Result<QueryError, QueryError> {
        let mut samples = 0;
        for stream in streams.list(self.query.range)? {
            let count = |rounds: &Rounds| {
                self.for_each_metric(rounds, |scan, _, _| {
                    samples += scan.most_samples();
                    Ok(true)
                })
            };
            streams.read(stream, self.query.range, count)?;
        }
        Ok(QueryError::TooLarge { samples, limit: limit as u64 })
    }

    /// It stops once it has more than `room` series.
    fn read(&self, rounds: &Rounds, room: usize) -> Result<Part<'a>, ReadError> {
        let mut all = Vec::new();
        let mut charge = self.allowance.charge();
        // By row. The metrics of one topic share their text.
        let mut texts: Vec<Option<Arc<str>>> = Vec::new();
        self.for_each_metric(rounds, |scan, metric, table| {
            texts.resize(table.len(), None);
            while let Some(scanned) = scan.next_series()? {
                for (&row, values) in scanned.rows.iter().zip(scanned.values.chunks(rounds.times.len())) {
                    let most = if self.query.labels_only { 1 } else { usize::MAX };
                    let samples = staleness::samples(&rounds.times, values, most);
                    if !samples.is_empty()
                        && let Some(label_text) = self.label_text(&metric, table, row, &mut texts)
                    {
                        charge.add(
                            BYTES_PER_SERIES + 2 * label_text.len() + BYTES_PER_SAMPLE * samples.len(),
                        )?;
                        all.push(Series { metric: metric.clone(), label_text, samples });
                    }
                }
                if all.len() > room {
                    return Ok(false);
                }
            }
            Ok(true)
        })?;

        let mut holes = holes::in_rounds(rounds, self.query);
        if self.query.has_one_name() {
            holes::remove_disproved(&mut holes, &all);
        }
        Ok(Part { series: all, holes, charge })
    }

    /// `take` says whether to go on. The rows of the scan are label sets of the table.
    fn for_each_metric(
        &self,
        rounds: &Rounds,
        mut take: impl FnMut(&mut Scan, Metric, &LabelTable) -> Result<bool, ReadError>,
    ) -> Result<(), ReadError> {
        let matches_name = |name: &str| self.query.selector().matches_name(name);
        let names = self.query.names(&matches_name);
        let tables = used_tables(rounds, names, self.allowance)?;
        let union = Union::select(&tables, &self.on_other_labels, self.cache, self.allowance)?;
        let mut charge = self.allowance.charge();
        charge.add(union.memory_bytes())?;
        if !union.table.is_empty() {
            let mut scan = Scan::new(rounds, &union.rows, names, self.allowance)?;
            while let Some(metric) = scan.next_metric()?
                && take(&mut scan, metric, &union.table)?
            {}
        }
        union.keep_in(self.cache);
        Ok(())
    }

    /// The label set as the client knows it, if it passes the matchers on `le` and `quantile`.
    fn label_text(
        &self,
        metric: &Metric,
        table: &LabelTable,
        row: u32,
        texts: &mut [Option<Arc<str>>],
    ) -> Option<Arc<str>> {
        let normalized = if self.query.normalize_bounds { metric.bound_label() } else { None };
        if normalized.is_none() && self.on_bounds.is_empty() {
            let text = texts[row as usize].get_or_insert_with(|| {
                let mut text = String::new();
                write_labels(&mut text, table.pairs(row));
                text.into()
            });
            return Some(text.clone());
        }
        let mut labels = Labels::from_iter(table.pairs(row));
        if let Some((name, bound)) = normalized.and_then(|name| Some((name, parse_bound(labels.get(name))?)))
        {
            labels.set(name, normalized_bound(bound));
        }
        let passes = self.on_bounds.iter().all(|matcher| matcher.matches(labels.get(matcher.label())));
        passes.then(|| labels.to_string().into())
    }
}
