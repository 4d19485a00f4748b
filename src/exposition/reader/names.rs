//! A target's metric names, each with what its header lines say and with the guesses at what comes next.

use std::sync::Arc;

use foldhash::HashMap;
use typed_index_collections::TiVec;

use super::headers::Position;
use super::interner::{Anchor, Interner, RawLabelsId};
use super::lines::{raw_labels_of, split_line, starts_with};
use crate::exposition::name_length;
use crate::model::{Role, id_type};

id_type!(
    /// A metric name of one target.
    pub MetricId
);

pub struct MetricName {
    name: Arc<str>,
    /// The name can stand in front of the braces, so the fast path may look for it there.
    is_unquoted: bool,
    /// As the header lines up to `described_at` in the read `last_read` declared them.
    pub(super) role: Role,
    pub(super) help: Option<Arc<str>>,
    pub(super) described_at: Position,
    pub(super) last_read: Option<u32>,
    /// `Some` if the consumer skips the name in that read: the number of its lines.
    pub(super) skipped_lines: Option<u64>,
    /// The name of the line that followed last time, and the last other name that did.
    pub(super) next: Option<MetricId>,
    pub(super) next_other: Option<MetricId>,
    pub(super) labels_guess: LabelsGuess,
    /// Valid until the interner is compacted.
    pub(super) anchor: Option<Box<Anchor>>,
}

impl MetricName {
    pub fn name(&self) -> &Arc<str> {
        &self.name
    }

    pub fn role(&self) -> Role {
        self.role
    }

    pub fn help(&self) -> Option<&Arc<str>> {
        self.help.as_ref()
    }

    /// How many lines the last read skipped unread, because the consumer did not want the name.
    pub fn skipped_lines(&self) -> u64 {
        self.skipped_lines.unwrap_or(0)
    }

    /// Whether a sample line starts with this name.
    #[inline(always)]
    pub(super) fn starts(&self, line: &[u8]) -> bool {
        matches!(line.get(self.name.len()), Some(b'{' | b' '))
            && starts_with(line, self.name.as_bytes())
            && self.is_unquoted
    }
}

/// Guesses the raw labels of a name's next line.
///
/// Raw labels are numbered as they first came, so most names count up through them. The others are guessed by
/// what followed last time.
#[derive(Clone, Copy)]
pub(super) struct LabelsGuess {
    /// Those of the name's last line. After a compaction this may be any id, or none that exists.
    last: RawLabelsId,
    counts_up: bool,
}

/// The raw labels that a line was found to have.
pub(super) struct Found<'a> {
    pub id: RawLabelsId,
    pub was_guessed: bool,
    pub rest: &'a [u8],
}

impl LabelsGuess {
    #[inline(always)]
    fn guess(self, counts_up: bool, interner: &Interner) -> Option<RawLabelsId> {
        if counts_up { Some((self.last.index() + 1).into()) } else { interner.next_after(self.last) }
    }

    /// Tries `looked_up` if there is one, or else its own guess. `previous` is of the line before, whatever its name.
    #[inline(always)]
    pub fn find<'a>(
        self,
        after_name: &'a [u8],
        interner: &Interner,
        looked_up: Option<RawLabelsId>,
        previous: Option<RawLabelsId>,
    ) -> Option<Found<'a>> {
        if let Some(id) = looked_up.or_else(|| self.guess(self.counts_up, interner))
            && let Some(rest @ [b' ', ..]) = interner.strip(id, after_name)
        {
            return Some(Found { id, was_guessed: true, rest });
        }
        self.find_otherwise(after_name, interner, previous)
    }

    #[inline(never)]
    fn find_otherwise<'a>(
        self,
        after_name: &'a [u8],
        interner: &Interner,
        previous: Option<RawLabelsId>,
    ) -> Option<Found<'a>> {
        // Where names are interleaved, a line mostly has the labels of the line before.
        for id in [previous, self.guess(!self.counts_up, interner)].into_iter().flatten() {
            if let Some(rest @ [b' ', ..]) = interner.strip(id, after_name) {
                return Some(Found { id, was_guessed: true, rest });
            }
        }
        let text = raw_labels_of(split_line(after_name).0);
        Some(Found { id: interner.find(text)?, was_guessed: false, rest: &after_name[text.len()..] })
    }

    /// Takes note of the raw labels that the line had.
    #[inline(always)]
    pub fn advance(&mut self, id: RawLabelsId, interner: &mut Interner) {
        self.counts_up = id.index() == self.last.index() + 1;
        if !self.counts_up {
            interner.set_next(self.last, id);
        }
        self.last = id;
    }
}

#[derive(Default)]
pub(super) struct MetricNames {
    pub list: TiVec<MetricId, MetricName>,
    by_name: HashMap<Arc<[u8]>, MetricId>,
    name_bytes: usize,
}

impl MetricNames {
    pub fn bytes(&self) -> usize {
        self.name_bytes + self.list.len() * (size_of::<MetricName>() + 100)
    }

    #[inline]
    pub fn find(&self, name: &[u8]) -> Option<MetricId> {
        self.by_name.get(name).copied()
    }

    pub fn add(&mut self, name: Arc<str>) -> MetricId {
        self.name_bytes += name.len();
        self.by_name.insert(name.clone().into(), self.list.next_key());
        self.list.push_and_get_key(MetricName {
            is_unquoted: name_length(name.as_bytes()) == name.len(),
            name,
            role: Role::default(),
            help: None,
            described_at: Position::default(),
            last_read: None,
            skipped_lines: None,
            next: None,
            next_other: None,
            labels_guess: LabelsGuess { last: 0.into(), counts_up: false },
            anchor: None,
        })
    }

    /// The names that are kept get new ids, in the same order.
    pub fn retain(&mut self, live: &TiVec<MetricId, bool>) {
        let mut live = live.iter();
        self.list.retain(|_| live.next() == Some(&true));
        self.list.shrink_to_fit();
        self.list.iter_mut().for_each(|metric| (metric.next, metric.next_other) = (None, None));
        self.by_name =
            self.list.iter_enumerated().map(|(id, metric)| (metric.name.clone().into(), id)).collect();
        self.name_bytes = self.list.iter().map(|metric| metric.name.len()).sum();
    }
}
