//! An engine's counters and selections in a form that can be stored. Knows no file and no encoding.
//!
//! The order and the types of the fields, here and in what they hold, are a stored format.

use std::time::Duration;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::aggregate::{SavedSelection, Selections};
use super::counters::{CounterState, CounterTypes, MetricTotals, TargetBaselines, Total};
use super::output_labels::{LabelTable, LabelTexts, OutputLabels};
use super::retention::{RoundNumber, Timeline};
use crate::exposition::parse_labels;

#[derive(Clone, Serialize, Deserialize)]
pub struct Checkpoint {
    timeline: Timeline,
    /// When it was taken, on that timeline.
    time: Duration,
    baselines: HashMap<Box<str>, TargetBaselines>,
    types: CounterTypes,
    /// The text of each label set. Totals refer to them by position.
    label_sets: Vec<String>,
    totals: Vec<SavedTotals>,
    selections: Vec<SavedSelection>,
}

#[derive(Clone, Serialize, Deserialize)]
struct SavedTotals {
    name: String,
    /// The labels, the value, and the last rounds in which it had a member and was served.
    series: Vec<(u32, f64, RoundNumber, Option<RoundNumber>)>,
    collisions: Vec<(u32, RoundNumber)>,
}

#[derive(Debug, thiserror::Error)]
pub enum RestoreError {
    #[error(
        "it is too old: its last scrape was {} ago, and members are remembered for {}",
        whole_seconds(*.age), whole_seconds(*.retention)
    )]
    TooOld { age: Duration, retention: Duration },
    #[error("it is damaged: a total has no valid labels")]
    Damaged,
}

fn whole_seconds(duration: Duration) -> humantime::FormattedDuration {
    humantime::format_duration(Duration::from_secs(duration.as_secs()))
}

/// What an engine takes over from a checkpoint.
pub(super) struct Restored {
    pub timeline: Timeline,
    pub counters: CounterState,
    pub selections: Selections,
}

impl Checkpoint {
    pub(super) fn new(
        timeline: &Timeline,
        time: Duration,
        counters: &CounterState,
        selections: &Selections,
        texts: &LabelTexts,
    ) -> Checkpoint {
        let (mut label_sets, mut positions) = (Vec::new(), HashMap::default());
        let mut position = |labels: OutputLabels| {
            *positions.entry(labels).or_insert_with(|| {
                label_sets.push(texts.text(labels, &mut String::new()).to_owned());
                label_sets.len() as u32 - 1
            })
        };
        let save = |(name, totals): (&std::sync::Arc<str>, &MetricTotals)| SavedTotals {
            name: name.to_string(),
            series: totals
                .series
                .values()
                .map(|it| (position(it.labels), it.value, it.last_member, it.last_served))
                .collect(),
            collisions: totals.collisions.iter().map(|(&labels, &round)| (position(labels), round)).collect(),
        };
        Checkpoint {
            totals: counters.totals.iter().map(save).collect(),
            timeline: timeline.clone(),
            time,
            baselines: counters.baselines.clone(),
            types: counters.types.clone(),
            label_sets,
            selections: selections.save(texts),
        }
    }

    /// `age` is the time since it was taken.
    pub(super) fn restore(
        self,
        age: Duration,
        now: std::time::Instant,
        table: &mut LabelTable,
    ) -> Result<Restored, RestoreError> {
        let Checkpoint { mut timeline, time, baselines, types, label_sets, totals, selections } = self;
        let (time, retention) = (time.saturating_add(age), timeline.retention());
        if timeline.idle_time(time) > retention {
            return Err(RestoreError::TooOld { age: timeline.idle_time(time), retention });
        }
        timeline.resume(time, now);

        let intern = |text: &String| Some(table.intern(&parse_labels(text).ok()?, |_| true));
        let label_sets: Vec<OutputLabels> =
            label_sets.iter().map(intern).collect::<Option<_>>().ok_or(RestoreError::Damaged)?;
        let labels = |position: u32| label_sets.get(position as usize).copied().ok_or(RestoreError::Damaged);
        let mut counters = CounterState { baselines, types, totals: HashMap::default() };
        for SavedTotals { name, series, collisions } in totals {
            let restored = counters.totals.entry(name.into()).or_default();
            for (position, value, last_member, last_served) in series {
                let total = Total { value, labels: labels(position)?, last_member, last_served };
                restored.series.insert(table.series_key(total.labels), total);
            }
            for (position, round) in collisions {
                restored.collisions.insert(labels(position)?, round);
            }
        }
        Ok(Restored { timeline, counters, selections: Selections::restore(selections, table) })
    }
}
