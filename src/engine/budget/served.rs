//! Which series have been served in the last three hours, and since when. Knows no limits and no folds.

use std::sync::Arc;

use foldhash::HashMap;

use crate::engine::output_labels::{LabelTable, OutputLabels};

/// For about so many seconds, a store keeps a series in memory after its last sample.
const WINDOW: u32 = 3 * 3600;

/// The `since` of a series that was there from the start, or has been for the whole window.
pub const ALWAYS: u32 = 0;

/// The series of one output name. Times are seconds on the engine's timeline.
#[derive(Default)]
pub struct ServedName {
    /// Those of the last round, in the order of the output.
    pub present: Arc<[OutputLabels]>,
    /// The others, with the time at which they left.
    pub absent: HashMap<OutputLabels, u32>,
    /// Those of both that are young, with the time at which they came.
    pub since: HashMap<OutputLabels, u32>,
    is_in_this_round: bool,
}

/// How a name's series differ from those of the last round.
#[derive(Clone, Copy, Default)]
pub struct Arrivals {
    pub all: usize,
    /// Those that have not been served within the window.
    pub new: usize,
}

#[derive(Default)]
pub struct Served {
    pub by_name: HashMap<Arc<str>, ServedName>,
    expired_at: u32,
}

impl ServedName {
    /// Each series with the time at which it came.
    pub fn all(&self) -> impl Iterator<Item = (OutputLabels, u32)> {
        let all = self.present.iter().chain(self.absent.keys());
        all.map(|labels| (*labels, self.since.get(labels).copied().unwrap_or(ALWAYS)))
    }

    fn replace(&mut self, series: &Arc<[OutputLabels]>, table: &LabelTable, now: u32, since: u32) {
        if self.present == *series {
            return;
        }
        for labels in only_in(series, &self.present, table) {
            if self.absent.remove(&labels).is_none() && since != ALWAYS {
                self.since.insert(labels, since);
            }
        }
        self.absent.extend(only_in(&self.present, series, table).map(|labels| (labels, now)));
        self.present = series.clone();
    }
}

impl Served {
    pub fn present(&self) -> usize {
        self.by_name.values().map(|name| name.present.len()).sum()
    }

    /// Within the window.
    pub fn distinct(&self) -> usize {
        self.by_name.values().map(|name| name.present.len() + name.absent.len()).sum()
    }

    pub fn young(&self) -> usize {
        self.by_name.values().map(|name| name.since.len()).sum()
    }

    pub fn bytes(&self) -> usize {
        let of_name = |name: &ServedName| {
            150 + size_of_val(&*name.present) + 9 * (name.absent.capacity() + name.since.capacity())
        };
        self.by_name.values().map(of_name).sum()
    }

    pub fn output_labels(&self) -> impl Iterator<Item = OutputLabels> {
        self.by_name.values().flat_map(|name| name.present.iter().chain(name.absent.keys())).copied()
    }

    /// `series` are in the order of the output.
    pub fn arrivals(&self, name: &str, series: &[OutputLabels], table: &LabelTable) -> Arrivals {
        let Some(known) = self.by_name.get(name) else {
            return Arrivals { all: series.len(), new: series.len() };
        };
        let mut arrivals = Arrivals::default();
        if *known.present != *series {
            for labels in only_in(series, &known.present, table) {
                arrivals.all += 1;
                arrivals.new += usize::from(!known.absent.contains_key(&labels));
            }
        }
        arrivals
    }

    /// Notes a name's series of this round. The new ones count as served from `since`.
    pub fn record(
        &mut self,
        name: &Arc<str>,
        series: &Arc<[OutputLabels]>,
        table: &LabelTable,
        now: u32,
        since: u32,
    ) {
        let known = self.by_name.entry(name.clone()).or_default();
        known.replace(series, table, now, since);
        known.is_in_this_round = true;
    }

    /// The names that were not recorded in this round are absent.
    pub fn end_round(&mut self, now: u32) {
        let expires = now.abs_diff(self.expired_at) >= 60;
        if expires {
            self.expired_at = now;
        }
        self.by_name.retain(|_, name| {
            if !std::mem::take(&mut name.is_in_this_round) && !name.present.is_empty() {
                name.absent.extend(std::mem::take(&mut name.present).iter().map(|&labels| (labels, now)));
            }
            if expires {
                for times in [&mut name.absent, &mut name.since] {
                    times.retain(|_, time| now.saturating_sub(*time) <= WINDOW);
                    times.shrink_to(2 * times.len());
                }
            }
            !name.present.is_empty() || !name.absent.is_empty()
        });
    }
}

/// Those of `these` that are not among `others`. Both are in the order of the output.
fn only_in<'a>(
    these: &'a [OutputLabels],
    others: &'a [OutputLabels],
    table: &'a LabelTable,
) -> impl Iterator<Item = OutputLabels> {
    let place = |labels: OutputLabels| (table.position(labels), labels.is_rolled_up());
    let mut others = others.iter().copied().peekable();
    these.iter().copied().filter(move |&labels| {
        while others.next_if(|&other| other != labels && place(other) < place(labels)).is_some() {}
        others.next_if_eq(&labels).is_none()
    })
}
