//! What a round lacks although its target had it. The files keep this, so that no answer lacks it in silence.

use std::fmt;

use super::time::Timestamp;
use crate::engine::Names;
use crate::text::printable;

/// So many of a target's holes are kept apart in one round. More become one, which covers them all.
const MAX_OF_ONE_TARGET: usize = 8;
/// In a round with more holes than this, each target keeps one.
const MAX_IN_ROUND: usize = 256;

/// Metrics of one target that were left out of some rounds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hole {
    pub names: Names,
    pub instance: String,
    /// The target's series may have an `instance` of their own.
    pub honor_labels: bool,
    pub cause: String,
    /// Ascending, and never empty.
    pub times: Vec<Timestamp>,
}

impl Hole {
    /// Leaves out the times, which makes it the same for as long as the cause lasts.
    pub fn summary(&self) -> String {
        let names = match &self.names {
            Names::One(name) => name.clone(),
            Names::StartingWith(prefix) if prefix.is_empty() => "metrics".to_owned(),
            Names::StartingWith(prefix) => format!("metrics that start with {prefix}"),
        };
        printable(&format!("history left out {names} of {}: {}", self.instance, self.cause)).into_owned()
    }
}

impl fmt::Display for Hole {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}", self.summary())?;
        match self.times[..] {
            [] => Ok(()),
            [only] => write!(out, " (at {only})"),
            [first, .., last] => write!(out, " ({} rounds from {first} to {last})", self.times.len()),
        }
    }
}

/// Makes one of the holes that differ only in their times.
pub fn merge(holes: &mut Vec<Hole>) {
    fn key(hole: &Hole) -> (&str, &Names, &str, bool) {
        (&hole.instance, &hole.names, &hole.cause, hole.honor_labels)
    }
    holes.sort_by(|a, b| key(a).cmp(&key(b)));
    holes.dedup_by(|later, earlier| {
        let is_same = key(later) == key(earlier);
        if is_same {
            earlier.times.append(&mut later.times);
        }
        is_same
    });
    for hole in holes {
        hole.times.sort_unstable();
        hole.times.dedup();
    }
}

/// The holes of one round, of a bounded number. It is given those of each target.
pub fn of_round(by_target: Vec<Vec<Hole>>) -> Vec<Hole> {
    let count: usize = by_target.iter().map(Vec::len).sum();
    let most = if count > MAX_IN_ROUND { 1 } else { MAX_OF_ONE_TARGET };
    let mut all = Vec::new();
    for mut holes in by_target {
        if holes.len() > most {
            for other in holes.split_off(1) {
                holes[0].names.widen(other.names.text());
            }
        }
        all.append(&mut holes);
    }
    all
}
