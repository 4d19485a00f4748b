//! Which names are counters, where targets disagree or a TYPE line comes and goes.
//!
//! If one target's series were summed while another's add their increases, the merged series would jump between
//! a total and a plain sum. So a name that any target has declared a counter is one for all.

use std::time::Duration;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::shrink::shrink;
use crate::engine::retention::{Moment, RoundNumber};
use crate::model::{MetricType, Role};
use crate::rules::{Merge, merge_by_type};

/// For how long after the last target has called a name a counter, that outweighs another's `gauge`.
const OUTWEIGHS_GAUGE_FOR: Duration = Duration::from_secs(3600);

#[derive(Clone, Serialize, Deserialize)]
struct Declaration {
    role: Role,
    /// The address of the last target that declared it, and when that was.
    target: String,
    time: Duration,
    round: RoundNumber,
    /// The last round in which any target had the name.
    last_seen: RoundNumber,
}

/// Checkpoints store this.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct CounterTypes(HashMap<Box<str>, Declaration>);

fn is_counter(name: &str, role: Role) -> bool {
    merge_by_type(name, role, false) == Some(Merge::Counter)
}

impl CounterTypes {
    pub fn bytes(&self) -> usize {
        self.0.len() * (size_of::<Declaration>() + 150)
    }

    pub fn expire(&mut self, now: Moment) {
        self.0.retain(|_, declaration| now.remembers(declaration.last_seen));
        shrink(&mut self.0);
    }

    /// Takes note of every name of a round, with its target's address and the role that the target gives it.
    pub fn observe<'a, I: Iterator<Item = (&'a str, &'a str, Role)>>(
        &mut self,
        names: impl Fn() -> I,
        now: Moment,
    ) {
        for (target, name, role) in names().filter(|&(_, name, role)| is_counter(name, role)) {
            let known = match self.0.get_mut(name) {
                Some(known) if known.round == now.round => continue,
                Some(known) => known,
                None => self.0.entry(name.into()).or_insert(Declaration {
                    role,
                    target: String::new(),
                    time: now.time,
                    round: now.round,
                    last_seen: now.round,
                }),
            };
            target.clone_into(&mut known.target);
            (known.role, known.time, known.round, known.last_seen) = (role, now.time, now.round, now.round);
        }
        if self.0.is_empty() {
            return;
        }
        for (target, name, role) in names().filter(|&(_, name, role)| !is_counter(name, role)) {
            let Some(known) = self.0.get_mut(name) else { continue };
            known.last_seen = now.round;
            // The target that called it a counter has corrected itself, or has been gone for long.
            let is_withdrawn =
                known.target == target || now.time.saturating_sub(known.time) > OUTWEIGHS_GAUGE_FOR;
            if role.kind != MetricType::Untyped && known.round != now.round && is_withdrawn {
                self.0.remove(name);
            }
        }
    }

    /// The role to merge a name by, if that is not the one that its target gives it.
    pub fn overriding_role(&self, name: &str, role: Role) -> Option<Role> {
        if is_counter(name, role) { None } else { self.0.get(name).map(|declaration| declaration.role) }
    }
}
