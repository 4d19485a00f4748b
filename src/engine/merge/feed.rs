//! Takes each staged series along its route, into the groups that it belongs to.

use std::sync::Arc;

use foldhash::HashMap;
use memchr::memchr;

use super::Outputs;
use super::accumulator::{Member, Operation};
use super::output::{Output, Writer};
use super::report::Tally;
use super::top::{Selection, Standing};
use crate::engine::out_sets::OutSet;
use crate::engine::rounds::Round;
use crate::engine::routing::{Effect, Folded, Router, Sink, Target};
use crate::engine::source::{Column, Rows, Source};
use crate::rules::{Merge, Top};

/// A sink, with what it needs in this round looked up.
pub struct OpenSink<'a> {
    pub sink: &'a Sink,
    pub operation: Operation,
    /// By input label set.
    weights: Option<HashMap<u32, f64>>,
}

impl<'a> OpenSink<'a> {
    pub fn new(sink: &'a Sink, source: &Source) -> Self {
        let weights = match &sink.merge {
            Some(Merge::Mean { weight: Some(name) }) => Some(source.values_by_set(name)),
            _ => None,
        };
        OpenSink { sink, operation: Operation::of(sink), weights }
    }

    /// What the staged series at position `at` brings to this sink.
    #[inline]
    pub fn member(&self, source: &Source, (column, rows): (&Column, &Rows), at: usize) -> Member {
        let value = column.values[at];
        let weight =
            self.weights.as_ref().and_then(|weights| weights.get(&source.set_of(rows, column.rows[at])));
        let skipped = self.sink.skips(value);
        Member {
            value,
            increase: column.increases.get(at).copied().filter(|_| !skipped).unwrap_or(0.0),
            weight: weight.copied().filter(|weight| weight.is_finite()).unwrap_or(0.0),
            skipped,
        }
    }
}

pub struct Feeder<'a> {
    pub router: &'a Router,
    pub source: &'a Source,
    pub round: Round,
    pub outputs: &'a mut Outputs,
    pub selections: &'a [(Top, Selection)],
    pub tally: &'a mut Tally,
}

impl<'a> Feeder<'a> {
    pub fn feed_all(&mut self) {
        for (rule, &count) in (0..).zip(&self.source.unstaged) {
            self.tally.flow(rule).series_in += count;
        }
        for (column, rows) in self.source.staged_columns() {
            self.feed_column(column, rows);
        }
    }

    fn feed_column(&mut self, column: &'a Column, rows: &'a Rows) {
        let Feeder { router, source, round, .. } = *self;
        let mut open: Vec<Option<(OpenSink, u32)>> = column.sinks.iter().map(|_| None).collect();
        let mut spellings = &column.spellings[..];
        for (at, (&row, &value)) in column.rows.iter().zip(&column.values).enumerate() {
            let routed = rows.routed(row);
            let mut spelling: &[u8] = &[];
            if routed.spelled {
                (spelling, spellings) = spellings.split_at(memchr(b'\n', spellings).map_or(0, |end| end + 1));
            }
            routed.route.follow(&router.plan, value, |_, rule, effect| {
                let (target, folded, served) = match effect {
                    Effect::Rank(..) => return,
                    Effect::Nothing => return self.tally.flow(rule).series_in += 1,
                    Effect::Serve(target) => (target, None, true),
                    Effect::Feed(target, folded) => (target, folded.as_deref(), false),
                };
                self.tally.flow(rule).series_in += 1;
                let sink = &column.sinks[target.lane as usize];
                if !served && sink.merge.is_none() {
                    return;
                }
                let (open, number) = open[target.lane as usize].get_or_insert_with(|| {
                    let number = self.outputs.number(&sink.name);
                    self.outputs.list[number as usize].describe(round, column, sink, served);
                    (OpenSink::new(sink, source), number)
                });
                let member = open.member(source, (column, rows), at);
                let writer = Writer { rule, sink, operation: open.operation, round };
                let output = &mut self.outputs.list[*number as usize];
                match folded {
                    _ if served => output.serve(target, &writer, member, spelling, self.tally),
                    None => {
                        let (key, set) = written(router, sink, target);
                        output.feed(key, set, &writer, member, self.tally);
                    }
                    Some(folded) => {
                        let standing = self.selections[folded.top as usize].1.standing(&folded.candidate);
                        feed_ranked(router, output, (target, folded, standing), &writer, member, self.tally);
                    }
                }
            });
        }
    }
}

/// The key and the labels of an aggregate's group.
#[inline]
fn written<'a>(router: &Router, sink: &Sink, target: &'a Target) -> (u32, &'a Arc<OutSet>) {
    if !sink.rolls_up {
        return (target.key, &target.set);
    }
    let set = router.out_sets.rolled_up(&target.set);
    (set.key, set)
}

/// Feeds the series' own group or `__other__`, so that every increase is booked exactly once.
fn feed_ranked(
    router: &Router,
    output: &mut Output,
    (target, folded, standing): (&Target, &Folded, Standing),
    writer: &Writer,
    member: Member,
    tally: &mut Tally,
) {
    let is_counter = writer.operation == Operation::Increase;
    if standing == Standing::Unnamed {
        if is_counter {
            // Its total waits for it, so that the counter does not fall if it is named again.
            output.remember(written(router, writer.sink, target).0, writer.round);
        }
    } else {
        let (key, set) = written(router, writer.sink, target);
        if !is_counter || (standing == Standing::Named && output.is_counting(key)) {
            return output.feed(key, set, writer, member, tally);
        }
        output.feed(key, set, writer, Member { increase: 0.0, ..member }, tally);
        if member.increase.is_nan() {
            return;
        }
    }
    let other = if writer.sink.rolls_up { router.out_sets.rolled_up(&folded.other) } else { &folded.other };
    output.feed(other.key, other, writer, member, tally);
    if is_counter {
        output.start_counting(other.key);
    }
}
