//! Takes each staged series along its route, into the groups that it belongs to.

use std::ops::Range;

use foldhash::HashMap;

use super::Outputs;
use super::accumulator::{Member, Operation};
use super::output::{GroupKey, Output, Writer};
use super::report::Tally;
use super::top::{Selection, Standing};
use crate::engine::out_sets::Destination;
use crate::engine::rounds::Round;
use crate::engine::routing::{Effect, Router, Sink};
use crate::engine::source::{Column, Source, Ways};
use crate::rules::{Merge, Top};

/// Sources are fed name by name, so that an output stays in the processor's cache. With fewer series than
/// this for each name, the sources are the larger part, and they are fed one after another.
const FEW_SERIES: usize = 16;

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

    /// What the staged series at these positions bring to this sink.
    #[inline(always)]
    pub fn members(
        &self,
        source: &Source,
        column: &Column,
        run: Range<usize>,
    ) -> impl Iterator<Item = Member> {
        run.map(|at| {
            let value = column.values[at];
            let weight =
                self.weights.as_ref().and_then(|weights| weights.get(&source.sets.set_of(column.texts[at])));
            let skipped = self.sink.skips(value);
            Member {
                value,
                increase: column.increases.get(at).copied().filter(|_| !skipped).unwrap_or(0.0),
                weight: weight.copied().filter(|weight| weight.is_finite()).unwrap_or(0.0),
                skipped,
            }
        })
    }
}

pub struct Feeder<'a> {
    pub router: &'a Router,
    pub round: Round,
    pub outputs: &'a mut Outputs,
    pub selections: &'a [(Top, Selection)],
    pub tally: &'a mut Tally,
}

impl<'a> Feeder<'a> {
    pub fn feed_all(&mut self, sources: &[&'a Source]) {
        for source in sources {
            for (rule, &count) in (0..).zip(&source.unstaged) {
                self.tally.flow(rule).series_in += count;
            }
        }
        let columns = sources.iter().flat_map(|&source| {
            let staged = source.staged_columns().filter(|(column, _)| !column.values.is_empty());
            staged.map(move |(column, ways)| (source, column, ways))
        });
        let mut open = Vec::new();
        let feed = |(source, column, ways)| self.feed_column(source, column, ways, &mut open);
        let names: usize = sources.iter().map(|source| source.opened.len()).sum();
        if sources.len() == 1
            || sources.iter().map(|source| source.staged_series).sum::<usize>() < FEW_SERIES * names
        {
            return columns.for_each(feed);
        }
        let mut by_name: Vec<Vec<(&Source, &Column, &Ways)>> = Vec::new();
        let mut positions: HashMap<&str, usize> = HashMap::default();
        for (source, column, ways) in columns {
            let position = *positions.entry(&column.name).or_insert_with(|| {
                by_name.push(Vec::new());
                by_name.len() - 1
            });
            by_name[position].push((source, column, ways));
        }
        by_name.into_iter().flatten().for_each(feed);
    }

    fn feed_column(
        &mut self,
        source: &'a Source,
        column: &'a Column,
        ways: &'a Ways,
        open: &mut Vec<Option<(OpenSink<'a>, u32)>>,
    ) {
        open.clear();
        open.resize_with(column.sinks.len(), || None);
        let mut spellings = &column.spellings[..];
        for (run, known, sets) in column.runs(ways) {
            // Series that go one way are fed together, unless their values or spellings set them apart.
            let together = if known.spelled || known.route.tests_values { 1 } else { run.len() };
            let mut start = run.start;
            while start < run.end {
                let mut spelling: &[u8] = &[];
                if known.spelled {
                    let length = spellings.iter().position(|&byte| byte == b'\n').map_or(0, |end| end + 1);
                    (spelling, spellings) = spellings.split_at(length);
                }
                let batch = Batch { source, column, run: start..start + together, sets, spelling };
                known.route.follow(&self.router.plan, column.values[start], |_, rule, effect| {
                    self.apply(&batch, rule, effect, open)
                });
                start += together;
            }
        }
    }

    #[inline(always)]
    fn apply(
        &mut self,
        batch: &Batch<'a>,
        rule: u32,
        effect: &Effect,
        open: &mut [Option<(OpenSink<'a>, u32)>],
    ) {
        let Feeder { router, round, .. } = *self;
        let Batch { source, column, sets, spelling, .. } = *batch;
        if !matches!(effect, Effect::Rank(..)) {
            self.tally.flow(rule).series_in += batch.run.len() as u64;
        }
        let (target, folded, served) = match *effect {
            Effect::Rank(..) | Effect::Nothing => return,
            Effect::Serve(target) => (target, None, true),
            Effect::Feed(target, folded) => (target, folded, false),
        };
        let sink = &column.sinks[target.lane as usize];
        if !served && sink.merge.is_none() {
            return;
        }
        let (open, number) = open[target.lane as usize].get_or_insert_with(|| {
            let number = self.outputs.number(&sink.name);
            self.outputs.list[number as usize].describe(round, column, sink, served);
            (OpenSink::new(sink, source), number)
        });
        let members = open.members(source, column, batch.run.clone());
        let writer = Writer { rule, sink, operation: open.operation, round };
        let (output, own) = (&mut self.outputs.list[*number as usize], &sets[target.slot]);
        match folded {
            _ if served => {
                members.for_each(|member| output.serve(own, &writer, member, spelling, self.tally))
            }
            None => output.feed(written(router, sink, own), &writer, members, self.tally),
            Some(folded) => {
                let standing = self.selections[folded.top as usize].1.standing(&sets[folded.candidate].set);
                let groups = [own, &sets[folded.other]].map(|set| written(router, sink, set));
                feed_ranked(output, groups, standing, &writer, members, self.tally);
            }
        }
    }
}

/// Staged series of one column that have all their steps in common.
struct Batch<'a> {
    source: &'a Source,
    column: &'a Column,
    run: Range<usize>,
    sets: &'a [Destination],
    /// If the series is served as itself, which it is alone.
    spelling: &'a [u8],
}

/// An aggregate's group.
#[inline(always)]
fn written<'a>(router: &Router, sink: &Sink, destination: &'a Destination) -> GroupKey<'a> {
    if !sink.rolls_up {
        return (destination.key, &destination.set);
    }
    let set = router.out_sets.rolled_up(&destination.set);
    (set.key, set)
}

/// Feeds the series' own group or `__other__`, so that every increase is booked exactly once.
fn feed_ranked(
    output: &mut Output,
    [own, other]: [GroupKey; 2],
    standing: Standing,
    writer: &Writer,
    members: impl Iterator<Item = Member>,
    tally: &mut Tally,
) {
    match standing {
        Standing::Unnamed if writer.operation != Operation::Increase => {
            output.feed(other, writer, members, tally)
        }
        _ if writer.operation != Operation::Increase => output.feed(own, writer, members, tally),
        Standing::Named if output.is_counting(own.0) => output.feed(own, writer, members, tally),
        Standing::Unnamed => {
            // Its total waits for it, so that the counter does not fall if it is named again.
            output.remember(own.0, writer.round);
            output.feed(other, writer, members, tally);
            output.start_counting(other.0);
        }
        Standing::Named | Standing::NewlyNamed => {
            for member in members {
                output.feed(own, writer, [Member { increase: 0.0, ..member }].into_iter(), tally);
                if !member.increase.is_nan() {
                    output.feed(other, writer, [member].into_iter(), tally);
                    output.start_counting(other.0);
                }
            }
        }
    }
}
