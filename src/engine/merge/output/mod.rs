//! The series of one output name: groups that fill during a round, and totals that outlive it.

mod finish;

use std::sync::Arc;

use foldhash::HashMap;

use super::accumulator::{Accumulator, Member, Operation};
use super::report::Tally;
use crate::engine::out_sets::{Destination, OutSet};
use crate::engine::rounds::Round;
use crate::engine::routing::Sink;
use crate::engine::snapshot::NOT_SPELLED;
use crate::engine::source::Column;
use crate::model::{MetricType, Part, Role};
use crate::rules::Merge;

/// A group's key, and its labels in case it is new.
pub type GroupKey<'a> = (u32, &'a Arc<OutSet>);

/// Who writes to a group, and how.
pub struct Writer<'a> {
    pub rule: u32,
    pub sink: &'a Sink,
    pub operation: Operation,
    pub round: Round,
}

struct Group {
    set: Arc<OutSet>,
    key: u32,
    /// The last round that fed it, that exposed it, and in which it had a member at all.
    fed: u32,
    exposed: u32,
    alive: u32,
    /// A merged counter's total, valid while `counting`.
    total: f64,
    counting: bool,
    /// Series that are served as themselves have collided here, and it is a merged counter since.
    collided: bool,

    // The rest is of the round `fed`.
    accumulator: Accumulator,
    operation: Operation,
    rule: u32,
    kind: MetricType,
    /// Where its first member's spelling starts, if that is served as itself.
    spelling: u32,
    relabelled: bool,
    rolls_up: bool,
}

impl Group {
    /// Series that are served as themselves have met in it, now or while it has been a counter.
    fn collides(&self) -> bool {
        self.is_served()
            && (self.accumulator.members > 1 || (self.collided && self.operation == Operation::Increase))
    }

    fn is_served(&self) -> bool {
        self.spelling != NOT_SPELLED
    }
}

pub struct Output {
    pub name: Arc<str>,
    groups: Vec<Group>,
    by_key: HashMap<u32, u32>,
    /// The last group that was looked up. The next is most often the same, or the one after.
    last: usize,
    /// Positions in `groups`, in output order. Stale if it has another length.
    order: Vec<u32>,
    description: Description,
    spellings: Vec<u8>,
    /// No group was last alive before this round.
    all_alive: u32,
}

/// What the round's inputs say about the name.
#[derive(Default)]
struct Description {
    round: u32,
    origin: Arc<str>,
    help: Option<Arc<str>>,
    /// Set if the name is a part of a histogram or a summary.
    part_of: Option<Role>,
    merge: Option<Merge>,
}

impl Output {
    pub fn new(name: Arc<str>) -> Output {
        let (groups, by_key, order, description, spellings) = Default::default();
        Output { name, groups, by_key, last: 0, all_alive: 0, order, description, spellings }
    }

    /// Forgets the groups whose members have been away too long. False if none is left.
    pub fn forget(&mut self, round: Round) -> bool {
        if round.remembers(self.all_alive) {
            return true;
        }
        let before = self.groups.len();
        self.groups.retain(|group| round.remembers(group.alive));
        if self.groups.len() < before {
            self.groups.shrink_to(2 * self.groups.len());
            self.by_key = self.groups.iter().zip(0..).map(|(group, at)| (group.key, at)).collect();
            self.order = Vec::new();
        }
        !self.groups.is_empty()
    }

    pub fn describe(&mut self, round: Round, column: &Column, sink: &Sink, served: bool) {
        let description = &mut self.description;
        if description.round != round.number {
            *description =
                Description { round: round.number, origin: column.name.clone(), ..Description::default() };
        }
        if description.help.is_none() {
            description.help.clone_from(&column.help);
        }
        description.part_of = description.part_of.or(Some(sink.role).filter(|role| role.part != Part::Whole));
        if description.merge.is_none() || !served {
            description.merge.clone_from(&sink.merge);
        }
    }

    #[inline]
    fn find(&mut self, key: u32) -> Option<usize> {
        let is_at = |at: usize| self.groups.get(at).is_some_and(|group| group.key == key);
        if !is_at(self.last) {
            self.last = if is_at(self.last + 1) { self.last + 1 } else { *self.by_key.get(&key)? as usize };
        }
        Some(self.last)
    }

    #[inline]
    fn find_or_add(&mut self, key: u32, set: &Arc<OutSet>) -> usize {
        self.find(key).unwrap_or_else(|| self.add(key, set))
    }

    fn add(&mut self, key: u32, set: &Arc<OutSet>) -> usize {
        self.last = self.groups.len();
        self.by_key.insert(key, self.last as u32);
        self.groups.push(Group {
            set: set.clone(),
            key,
            fed: 0,
            exposed: 0,
            alive: 0,
            total: 0.0,
            counting: false,
            collided: false,
            accumulator: Accumulator::default(),
            operation: Operation::None,
            rule: 0,
            kind: MetricType::Untyped,
            spelling: NOT_SPELLED,
            relabelled: false,
            rolls_up: false,
        });
        self.last
    }

    /// Gives the group to `writer` for this round, unless it has a rule that comes no later.
    #[inline(always)]
    fn claim(&mut self, at: usize, writer: &Writer, members: usize, tally: &mut Tally) -> bool {
        let group = &mut self.groups[at];
        if group.fed == writer.round.number {
            if group.rule <= writer.rule {
                tally.conflict(group.rule, writer.rule, &self.name, members as u32);
                return false;
            }
            tally.conflict(writer.rule, group.rule, &self.name, group.accumulator.members);
        }
        // Only a counter stays merged after a collision, and the name may not have been one then.
        group.collided &= group.operation == Operation::Increase;
        (group.fed, group.alive) = (writer.round.number, writer.round.number);
        (group.rule, group.operation, group.kind) = (writer.rule, writer.operation, writer.sink.role.kind);
        (group.accumulator, group.spelling) = (Accumulator::default(), NOT_SPELLED);
        true
    }

    /// Adds members to an aggregate's group.
    #[inline(always)]
    pub fn feed(
        &mut self,
        (key, set): GroupKey,
        writer: &Writer,
        members: impl Iterator<Item = Member>,
        tally: &mut Tally,
    ) {
        let at = self.find_or_add(key, set);
        let group = &self.groups[at];
        let joins = group.fed == writer.round.number
            && group.rule == writer.rule
            && group.operation == writer.operation;
        if joins || self.claim(at, writer, members.size_hint().0, tally) {
            let mut accumulator = self.groups[at].accumulator;
            members.for_each(|member| accumulator.add(writer.operation, member));
            self.groups[at].accumulator = accumulator;
        }
    }

    /// Serves a series as itself, unless relabelling has made another one the same.
    #[inline]
    pub fn serve(
        &mut self,
        target: &Destination,
        writer: &Writer,
        member: Member,
        spelling: &[u8],
        tally: &mut Tally,
    ) {
        let at = self.find_or_add(target.key, &target.set);
        let group = &mut self.groups[at];
        let relabelled = writer.sink.lane.relabelled;
        if group.fed == writer.round.number
            && group.is_served()
            && group.operation == writer.operation
            && (group.relabelled || relabelled)
        {
            group.rule = group.rule.min(writer.rule);
            group.relabelled = true;
            group.accumulator.add(writer.operation, member);
        } else if self.claim(at, writer, 1, tally) {
            let group = &mut self.groups[at];
            if !Arc::ptr_eq(&group.set, &target.set) {
                group.set = target.set.clone();
            }
            (group.relabelled, group.rolls_up) = (relabelled, writer.sink.rolls_up);
            group.spelling = self.spellings.len() as u32;
            self.spellings.extend_from_slice(spelling);
            group.accumulator.add(writer.operation, member);
        }
    }

    /// Keeps a group's total, if it has one, through a round that does not feed it.
    pub fn remember(&mut self, key: u32, round: Round) {
        if let Some(at) = self.find(key) {
            self.groups[at].alive = round.number;
        }
    }

    pub fn is_counting(&mut self, key: u32) -> bool {
        self.find(key).is_some_and(|at| self.groups[at].counting)
    }

    /// Makes a new counter book the increases of its first round too.
    pub fn start_counting(&mut self, key: u32) {
        if let Some(at) = self.find(key) {
            self.groups[at].counting = true;
        }
    }
}
