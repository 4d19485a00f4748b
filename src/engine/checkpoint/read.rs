//! Builds a checkpoint from its records, as they are read.

use std::io::Read;
use std::sync::Arc;

use foldhash::HashMap;

use super::encoding::{DecodeError, Decoder};
use super::format_3::{self, LabelsPosition, Record};
use super::{Checkpoint, format_1};
use crate::engine::aggregate::{SavedSelection, Selections};
use crate::engine::budget::{ALWAYS, ActiveFold, ServedName};
use crate::engine::counters::{Baseline, Baselines, CatchUp, Declaration, Flapping, MetricTotals, Total};
use crate::engine::output_labels::OutputLabels;
use crate::engine::retention::{RoundNumber, ScrapeInterval};
use crate::exposition::parse_labels;
use crate::model::{MetricType, Part, Role};

/// The size is checked after so many records.
const CHECK_EVERY: usize = 1 << 14;

impl Checkpoint {
    /// Reads one that was written in this format, and that may take `room` bytes of memory.
    pub fn read(input: &mut Decoder<impl Read>, format: u32, room: usize) -> Result<Checkpoint, DecodeError> {
        let mut builder = Builder { room, ..Builder::default() };
        match format {
            1 => format_1::read(input, &mut |record| builder.apply(record))?,
            2 | 3 => loop {
                match input.take()? {
                    Record::End => break,
                    record => builder.apply(record)?,
                }
            },
            _ => return Err(DecodeError::Damaged),
        }
        builder.open(Section::None);
        let Builder { mut checkpoint, selections, .. } = builder;
        checkpoint.selections = Selections::restore(selections, &mut checkpoint.labels);
        Ok(checkpoint)
    }
}

#[derive(Default)]
struct Builder {
    checkpoint: Checkpoint,
    section: Section,
    labels: Vec<OutputLabels>,
    selections: Vec<SavedSelection>,
    room: usize,
    records: usize,
}

/// What the next records add to. It joins the checkpoint when it is complete.
#[derive(Default)]
enum Section {
    #[default]
    None,
    Members {
        address: Box<str>,
        name: Box<str>,
        baselines: Baselines,
    },
    Resets {
        address: Box<str>,
        family: Box<str>,
        rounds: HashMap<u64, RoundNumber>,
    },
    Totals {
        name: Arc<str>,
        totals: MetricTotals,
    },
    Served {
        name: Arc<str>,
        present: Vec<OutputLabels>,
        served: ServedName,
    },
}

impl Builder {
    fn apply(&mut self, record: Record) -> Result<(), DecodeError> {
        self.records += 1;
        let checkpoint = &mut self.checkpoint;
        if checkpoint.labels.bytes() > self.room
            || (self.records.is_multiple_of(CHECK_EVERY) && checkpoint.bytes() > self.room)
        {
            return Err(DecodeError::TooLarge);
        }
        let labels = |position: LabelsPosition| {
            self.labels.get(position as usize).copied().ok_or(DecodeError::Damaged)
        };
        match (record, &mut self.section) {
            (Record::Timeline(stored), _) => set_timeline(checkpoint, stored),
            (Record::Members { address, name, round }, _) => {
                self.open(Section::None);
                let target = self.checkpoint.counters.baselines.get_mut(&*address);
                let mut baselines =
                    target.and_then(|target| target.by_name.remove(&*name)).unwrap_or_default();
                baselines.present_in = RoundNumber(round);
                self.open(Section::Members { address: address.into(), name: name.into(), baselines });
            }
            (Record::Present { fingerprint, value }, Section::Members { baselines, .. }) => {
                baselines.present.push((fingerprint, value));
            }
            (Record::Absent { fingerprint, value, round }, Section::Members { baselines, .. }) => {
                baselines.absent.insert(fingerprint, Baseline { value, round: RoundNumber(round) });
            }
            (Record::Resets { address, family }, _) => {
                self.open(Section::Resets {
                    address: address.into(),
                    family: family.into(),
                    rounds: HashMap::default(),
                });
            }
            (Record::Reset { fingerprint, round }, Section::Resets { rounds, .. }) => {
                rounds.insert(fingerprint, RoundNumber(round));
            }
            (Record::CounterType(stored), _) => {
                checkpoint.counters.types.0.insert(stored.name.as_str().into(), declaration(stored));
            }
            (Record::Labels(text), _) => {
                let parsed = parse_labels(&text).map_err(|_| DecodeError::Damaged)?;
                self.labels.push(checkpoint.labels.intern(&parsed, |_| true));
            }
            (Record::Totals { name }, _) => {
                self.open(Section::Totals { name: name.into(), totals: MetricTotals::default() });
            }
            (
                Record::Total { labels: position, value, last_member, last_served },
                Section::Totals { totals, .. },
            ) => {
                let total = Total {
                    value,
                    labels: labels(position)?,
                    last_member: RoundNumber(last_member),
                    last_served: last_served.map(RoundNumber),
                };
                totals.series.insert(checkpoint.labels.series_key(total.labels), total);
            }
            (Record::CatchUp(stored), Section::Totals { totals, .. }) => {
                let key = checkpoint.labels.series_key(labels(stored.labels)?);
                if !totals.series.contains_key(&key) {
                    return Err(DecodeError::Damaged);
                }
                totals.catching_up.insert(key, catch_up(&stored, stored.other.map(labels).transpose()?));
            }
            (Record::Collision { labels: position, round }, Section::Totals { totals, .. }) => {
                totals.collisions.insert(labels(position)?, RoundNumber(round));
            }
            (Record::Selection(stored), _) => {
                let format_3::Selection { count, of, rank_by, fold, named, rounds_in_top } = stored;
                self.selections.push(SavedSelection { count, of, rank_by, fold, named, rounds_in_top });
            }
            (Record::Budget { rules_hash, targets, size_when_chosen, protected_hash }, _) => {
                let budget = &mut checkpoint.budget;
                budget.rules_hash = rules_hash;
                budget.targets = targets as usize;
                budget.size_when_chosen = size_when_chosen as usize;
                budget.protected_hash = protected_hash;
            }
            (Record::Fold { fold, room_since, is_lifted }, _) => {
                let mut active = ActiveFold::new(fold);
                active.room_since = room_since;
                active.is_lifted = is_lifted;
                checkpoint.budget.folds.add(active);
            }
            (Record::ServedName { name }, _) => {
                self.open(Section::Served {
                    name: name.into(),
                    present: Vec::new(),
                    served: ServedName::default(),
                });
            }
            (
                Record::Served { labels: position, since, left_at },
                Section::Served { present, served, .. },
            ) => {
                let labels = labels(position)?;
                match left_at {
                    Some(time) => drop(served.absent.insert(labels, time)),
                    None => present.push(labels),
                }
                served.since.extend((since != ALWAYS).then_some((labels, since)));
            }
            _ => return Err(DecodeError::Damaged),
        }
        Ok(())
    }

    /// Completes the present section, and starts another.
    fn open(&mut self, next: Section) {
        let counters = &mut self.checkpoint.counters;
        match std::mem::replace(&mut self.section, next) {
            Section::None => {}
            Section::Members { address, name, mut baselines } => {
                baselines.present.shrink_to_fit();
                counters.baselines.entry(address).or_default().by_name.insert(name, baselines);
            }
            Section::Resets { address, family, rounds } => {
                counters.baselines.entry(address).or_default().histogram_resets.insert(family, rounds);
            }
            Section::Totals { name, totals } => drop(counters.totals.insert(name, totals)),
            Section::Served { name, present, mut served } => {
                served.present = present.into();
                self.checkpoint.budget.served.by_name.insert(name, served);
            }
        }
    }
}

fn set_timeline(checkpoint: &mut Checkpoint, stored: format_3::Timeline) {
    checkpoint.time = stored.taken_at;
    let timeline = &mut checkpoint.timeline;
    timeline.last_round = RoundNumber(stored.last_round);
    timeline.last_round_at = stored.last_round_at;
    timeline.recent =
        stored.recent_rounds.into_iter().map(|(round, time)| (RoundNumber(round), time)).collect();
    timeline.interval = ScrapeInterval {
        longest: stored.longest_interval,
        confirmed_at: stored.interval_confirmed_at,
        last_gap: stored.last_gap,
        last_gap_at: stored.last_gap_at,
    };
}

fn declaration(stored: format_3::CounterType) -> Declaration {
    let kind = match stored.kind {
        format_3::Kind::Counter => MetricType::Counter,
        format_3::Kind::Gauge => MetricType::Gauge,
        format_3::Kind::Histogram => MetricType::Histogram,
        format_3::Kind::Summary => MetricType::Summary,
        format_3::Kind::Untyped => MetricType::Untyped,
    };
    let part = match stored.part {
        format_3::Part::Whole => Part::Whole,
        format_3::Part::Bucket => Part::Bucket,
        format_3::Part::Sum => Part::Sum,
        format_3::Part::Count => Part::Count,
    };
    Declaration {
        role: Role { kind, part },
        targets: stored.targets.into_iter().collect(),
        round: RoundNumber(stored.round),
        last_seen: RoundNumber(stored.last_seen),
    }
}

fn catch_up(stored: &format_3::CatchUp, other: Option<OutputLabels>) -> CatchUp {
    CatchUp {
        served: stored.served,
        other,
        owed_since: stored.owed_since,
        last_increase_at: stored.last_increase_at,
        gap_seconds: stored.gap_seconds,
        least_rate: stored.least_rate,
        flapping: Flapping {
            period_start: stored.period_start,
            returns: stored.returns_in_period,
            counted: stored.counted_in_period,
            rate: stored.flapping_rate,
            members: stored.members_at_return,
            added_early: 0.0,
        },
    }
}
