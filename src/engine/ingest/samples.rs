//! The staged samples of one metric name.

use std::ops::Range;

use smallvec::{Array, SmallVec};
use typed_index_collections::TiSlice;

use super::route_cache::{RouteCache, RouteId};
use crate::engine::paged_map::Cursor;
use crate::exposition::reader::{Interner, MetricId, RawLabelsId, Renumbering};
use crate::exposition::{Value, write_number};

/// Longer raw values are written afresh, so that a value costs a bounded amount of memory.
const MAX_RAW_VALUE: usize = 40;

/// Raw labels whose ids count up.
#[derive(Clone, Copy, PartialEq, Eq)]
struct IdRun {
    start: u32,
    end: u32,
}

/// Most names of a small target have a sample or two, which then need no memory elsewhere.
#[derive(Default)]
pub struct StagedSamples {
    /// The samples' raw labels are these runs and then `last_run`. Most names need few runs, or only one.
    earlier_runs: SmallVec<[IdRun; 2]>,
    last_run: Option<IdRun>,
    /// One for each id in the runs.
    values: SmallVec<[f64; 2]>,
    /// A line for each sample whose route may serve it as it is: its value as written, and any timestamp.
    raw_values: SmallVec<[u8; 16]>,
    /// Noted only with [`Options::stage_dropped`](crate::engine::Options::stage_dropped).
    pub has_timestamps: bool,
}

impl StagedSamples {
    pub fn bytes(&self) -> usize {
        size_of_val(&self.earlier_runs[..]) + size_of_val(&self.values[..]) + self.raw_values.len()
    }

    pub fn values(&self) -> &[f64] {
        &self.values
    }

    pub fn raw_values(&self) -> &[u8] {
        &self.raw_values
    }

    #[inline]
    fn runs(&self) -> impl Iterator<Item = IdRun> + Clone {
        self.earlier_runs.iter().copied().chain(self.last_run)
    }

    #[inline]
    pub fn ids(&self) -> impl Iterator<Item = RawLabelsId> {
        self.runs().flat_map(|run| run.start as usize..run.end as usize).map(RawLabelsId::from)
    }

    pub fn has_the_ids_of(&self, other: &StagedSamples) -> bool {
        self.runs().eq(other.runs())
    }

    #[inline(always)]
    pub fn push(&mut self, id: RawLabelsId, value: f64) {
        let index = id.index() as u32;
        match &mut self.last_run {
            Some(run) if run.end == index => run.end += 1,
            last => {
                if let Some(run) = last.replace(IdRun { start: index, end: index + 1 }) {
                    self.earlier_runs.push(run);
                }
            }
        }
        self.values.push(value);
    }

    #[inline]
    pub fn push_raw_value(&mut self, value: &Value, timestamp_ms: Option<f64>) {
        if value.raw.len() <= MAX_RAW_VALUE {
            self.raw_values.extend_from_slice(value.raw);
        } else {
            let mut shortest = Vec::new();
            write_number(&mut shortest, value.number);
            self.raw_values.extend_from_slice(&shortest);
        }
        if let Some(milliseconds) = timestamp_ms {
            self.raw_values.push(b' ');
            self.raw_values
                .extend_from_slice(itoa::Buffer::new().format(milliseconds.round() as i64).as_bytes());
        }
        self.raw_values.push(b'\n');
    }

    /// Calls `visit` for each stretch of samples that share a route, with their positions.
    #[inline(always)]
    pub fn for_each_route(&self, routes: &RouteCache, mut visit: impl FnMut(Range<usize>, RouteId)) {
        let mut cursor = Cursor::default();
        let mut current = None;
        let mut end = 0;
        for run in self.runs() {
            for id in run.start as usize..run.end as usize {
                let route = routes.find(id.into(), &mut cursor).expect("each staged sample has a route");
                match current {
                    Some((_, same)) if same == route => {}
                    _ => current
                        .replace((end, route))
                        .into_iter()
                        .for_each(|(start, ended)| visit(start..end, ended)),
                }
                end += 1;
            }
        }
        current.into_iter().for_each(|(start, route)| visit(start..end, route));
    }

    /// False only if no label set stands twice.
    pub fn may_have_duplicates(&self, interner: &Interner) -> bool {
        interner.has_aliases() || !self.runs().is_sorted_by(|a, b| a.end <= b.start)
    }

    /// Keeps the first of the samples with one label set, and gives the number of the others. `last_metric` has
    /// an entry for each id, and none of them is `metric` yet.
    pub fn remove_duplicates(
        &mut self,
        metric: MetricId,
        routes: &RouteCache,
        interner: &Interner,
        last_metric: &mut TiSlice<RawLabelsId, Option<MetricId>>,
    ) -> usize {
        let is_repeat = |&(_, id): &(usize, RawLabelsId)| {
            last_metric[interner.label_set(id)].replace(metric) == Some(metric)
        };
        let repeats: Vec<usize> = self.ids().enumerate().filter(is_repeat).map(|(at, _)| at).collect();
        if repeats.is_empty() {
            return 0;
        }
        let all = std::mem::take(self);
        let mut raw_values = all.raw_values.split_inclusive(|&byte| byte == b'\n');
        let mut cursor = Cursor::default();
        for (at, (id, &value)) in all.ids().zip(&all.values).enumerate() {
            let has_raw_value =
                routes.find(id, &mut cursor).is_some_and(|route| routes.steps(route).may_serve);
            let raw_value = if has_raw_value { raw_values.next() } else { None };
            if repeats.binary_search(&at).is_err() {
                self.push(id, value);
                self.raw_values.extend_from_slice(raw_value.unwrap_or_default());
            }
        }
        repeats.len()
    }

    /// Follows a compaction of the interner that has kept all of its raw labels, which keeps each run whole.
    pub fn renumber(&mut self, new_ids: &Renumbering) {
        for run in self.earlier_runs.iter_mut().chain(&mut self.last_run) {
            let first = new_ids[RawLabelsId::from(run.start as usize)].expect("staged labels are kept");
            let start = first.index() as u32;
            *run = IdRun { start, end: start + (run.end - run.start) };
        }
    }

    /// Empties it, but keeps room for a little more than it held.
    pub fn clear(&mut self) {
        fn clear<A: Array>(list: &mut SmallVec<A>) {
            if list.capacity() > 2 * list.len() + 16 {
                *list = SmallVec::with_capacity(list.len());
            }
            list.clear();
        }
        clear(&mut self.earlier_runs);
        clear(&mut self.values);
        clear(&mut self.raw_values);
        self.last_run = None;
    }
}
