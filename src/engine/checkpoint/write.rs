//! Writes a checkpoint as records, and frees each part once it is written.

use std::io::{self, Write};
use std::sync::Arc;

use super::Checkpoint;
use super::format_3::{self, Record};
use crate::engine::aggregate::SavedSelection;
use crate::engine::budget::{ActiveFold, BudgetState};
use crate::engine::counters::{CatchUp, Declaration, MetricTotals, TargetBaselines};
use crate::engine::output_labels::OutputLabels;
use crate::model::{MetricType, Part};

impl Checkpoint {
    /// Writes it in [`FORMAT`](Self::FORMAT), in small pieces. If `out` keeps them in memory, they take the place
    /// of what is freed meanwhile.
    pub fn write_to(self, out: &mut dyn Write) -> io::Result<()> {
        let Checkpoint { timeline, time, counters, selections, budget, labels } = self;
        let mut out = Records { out, buffer: Vec::new() };
        out.put(Record::Timeline(format_3::Timeline {
            taken_at: time,
            last_round: timeline.last_round.0,
            last_round_at: timeline.last_round_at,
            recent_rounds: timeline.recent.iter().map(|&(round, time)| (round.0, time)).collect(),
            longest_interval: timeline.interval.longest,
            interval_confirmed_at: timeline.interval.confirmed_at,
            last_gap: timeline.interval.last_gap,
            last_gap_at: timeline.interval.last_gap_at,
        }))?;
        for saved in selections.save(labels.texts()) {
            let SavedSelection { count, of, rank_by, fold, named, rounds_in_top } = saved;
            out.put(Record::Selection(format_3::Selection {
                count,
                of,
                rank_by,
                fold,
                named,
                rounds_in_top,
            }))?;
        }

        let mut texts = labels.into_texts();
        let mut used = Vec::new();
        counters.totals.values().for_each(|totals| add_sorted(&mut used, totals.output_labels()));
        for name in budget.served.by_name.values() {
            add_sorted(&mut used, name.all().map(|(labels, _)| labels));
        }
        texts.drain(&used, |text| out.put(Record::Labels(text.to_owned())))?;
        drop(texts);

        out.put_budget(budget, &used)?;
        for (name, totals) in counters.totals {
            out.put(Record::Totals { name: name.to_string() })?;
            out.put_totals(totals, &used)?;
        }
        for (address, target) in counters.baselines {
            out.put_target(&address, target)?;
        }
        for (name, declaration) in counters.types.0 {
            out.put(counter_type(name.into(), declaration))?;
        }
        out.put(Record::End)
    }
}

/// Call it name by name, since most names have the same labels.
fn add_sorted(used: &mut Vec<OutputLabels>, more: impl Iterator<Item = OutputLabels>) {
    let sorted = used.len();
    for labels in more {
        if used[..sorted].binary_search(&labels).is_err() {
            used.push(labels);
        }
    }
    if used.len() > sorted {
        used.sort();
        used.dedup();
    }
}

struct Records<'a> {
    out: &'a mut dyn Write,
    buffer: Vec<u8>,
}

impl Records<'_> {
    fn put(&mut self, record: Record) -> io::Result<()> {
        self.buffer.clear();
        postcard::to_io(&record, &mut self.buffer).map_err(io::Error::other)?;
        self.out.write_all(&self.buffer)
    }

    /// `used` are the labels that have been written, in order.
    fn put_totals(&mut self, totals: MetricTotals, used: &[OutputLabels]) -> io::Result<()> {
        let position = |labels: OutputLabels| used.partition_point(|&other| other < labels) as u32;
        for total in totals.series.values() {
            self.put(Record::Total {
                labels: position(total.labels),
                value: total.value,
                last_member: total.last_member.0,
                last_served: total.last_served.map(|round| round.0),
            })?;
        }
        for (key, catch_up) in totals.catching_up {
            let CatchUp { served, other, owed_since, last_increase_at, gap_seconds, least_rate, flapping } =
                catch_up;
            self.put(Record::CatchUp(format_3::CatchUp {
                labels: position(totals.series[&key].labels),
                served,
                other: other.map(position),
                owed_since,
                last_increase_at,
                gap_seconds,
                least_rate,
                period_start: flapping.period_start,
                returns_in_period: flapping.returns,
                counted_in_period: flapping.counted,
                flapping_rate: flapping.rate,
                members_at_return: flapping.members,
            }))?;
        }
        for (labels, round) in totals.collisions {
            self.put(Record::Collision { labels: position(labels), round: round.0 })?;
        }
        Ok(())
    }

    fn put_budget(&mut self, budget: BudgetState, used: &[OutputLabels]) -> io::Result<()> {
        self.put(Record::Budget {
            rules_hash: budget.rules_hash,
            targets: budget.targets as u64,
            size_when_chosen: budget.size_when_chosen as u64,
            protected_hash: budget.protected_hash,
        })?;
        for ActiveFold { fold, room_since, is_lifted, .. } in budget.folds.list {
            self.put(Record::Fold { fold: Arc::unwrap_or_clone(fold), room_since, is_lifted })?;
        }
        for (name, served) in budget.served.by_name {
            self.put(Record::ServedName { name: name.to_string() })?;
            for (labels, since) in served.all() {
                let left_at = served.absent.get(&labels).copied();
                self.put(Record::Served {
                    labels: used.partition_point(|&other| other < labels) as u32,
                    since,
                    left_at,
                })?;
            }
        }
        Ok(())
    }

    fn put_target(&mut self, address: &str, target: TargetBaselines) -> io::Result<()> {
        for (name, baselines) in target.by_name {
            self.put(Record::Members {
                address: address.into(),
                name: name.into(),
                round: baselines.present_in.0,
            })?;
            for (fingerprint, value) in baselines.present {
                self.put(Record::Present { fingerprint, value })?;
            }
            for (fingerprint, baseline) in baselines.absent {
                self.put(Record::Absent { fingerprint, value: baseline.value, round: baseline.round.0 })?;
            }
        }
        for (family, resets) in target.histogram_resets {
            self.put(Record::Resets { address: address.into(), family: family.into() })?;
            for (fingerprint, round) in resets {
                self.put(Record::Reset { fingerprint, round: round.0 })?;
            }
        }
        Ok(())
    }
}

fn counter_type(name: String, Declaration { role, targets, round, last_seen }: Declaration) -> Record {
    Record::CounterType(format_3::CounterType {
        name,
        kind: match role.kind {
            MetricType::Counter => format_3::Kind::Counter,
            MetricType::Gauge => format_3::Kind::Gauge,
            MetricType::Histogram => format_3::Kind::Histogram,
            MetricType::Summary => format_3::Kind::Summary,
            MetricType::Untyped => format_3::Kind::Untyped,
        },
        part: match role.part {
            Part::Whole => format_3::Part::Whole,
            Part::Bucket => format_3::Part::Bucket,
            Part::Sum => format_3::Part::Sum,
            Part::Count => format_3::Part::Count,
        },
        targets: targets.into_iter().collect(),
        round: round.0,
        last_seen: last_seen.0,
    })
}
