//! Which names are counters, where targets disagree or a TYPE line comes and goes.
//!
//! If one target's series were summed while another's add their increases, the merged series would jump between
//! a total and a plain sum. So a name that any target has declared a counter is one for all.

use std::time::Duration;

use foldhash::HashMap;
use xxhash_rust::xxh3::xxh3_64;

use super::shrink::shrink;
use crate::engine::retention::{Moment, RoundNumber};
use crate::model::{MetricType, Role};
use crate::rules::{Merge, merge_by_type};

/// For how long after a target has called a name a counter, that outweighs another's `gauge`.
const OUTWEIGHS_GAUGE_FOR: Duration = Duration::from_secs(3600);

pub struct Declaration {
    pub role: Role,
    /// When each target last declared it, by the hash of its address. One that has since said `gauge` is not here.
    pub targets: HashMap<u64, Duration>,
    /// The round that `role` is from.
    pub round: RoundNumber,
    /// The last round in which any target had the name.
    pub last_seen: RoundNumber,
}

#[derive(Default)]
pub struct CounterTypes(pub HashMap<Box<str>, Declaration>);

fn is_counter(name: &str, role: Role) -> bool {
    merge_by_type(name, role, false) == Some(Merge::Counter)
}

impl CounterTypes {
    pub fn bytes(&self) -> usize {
        self.0
            .values()
            .map(|declaration| size_of::<Declaration>() + 100 + 32 * declaration.targets.capacity())
            .sum()
    }

    pub fn expire(&mut self, now: Moment) {
        self.0.retain(|_, declaration| {
            declaration.targets.retain(|_, time| now.time.saturating_sub(*time) <= OUTWEIGHS_GAUGE_FOR);
            now.remembers(declaration.last_seen)
        });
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
                Some(known) => known,
                None => self.0.entry(name.into()).or_insert(Declaration {
                    role,
                    targets: HashMap::default(),
                    round: now.round,
                    last_seen: now.round,
                }),
            };
            known.targets.insert(xxh3_64(target.as_bytes()), now.time);
            if known.round != now.round {
                (known.role, known.round, known.last_seen) = (role, now.round, now.round);
            }
        }
        if self.0.is_empty() {
            return;
        }
        for (target, name, role) in names().filter(|&(_, name, role)| !is_counter(name, role)) {
            let Some(known) = self.0.get_mut(name) else { continue };
            known.last_seen = now.round;
            if role.kind != MetricType::Untyped {
                // A target corrects only itself. Another that is down for a moment keeps its say.
                known.targets.remove(&xxh3_64(target.as_bytes()));
                if known.targets.is_empty() {
                    self.0.remove(name);
                }
            }
        }
    }

    /// The role to merge a name by, if that is not the one that its target gives it.
    pub fn overriding_role(&self, name: &str, role: Role) -> Option<Role> {
        if is_counter(name, role) { None } else { self.0.get(name).map(|declaration| declaration.role) }
    }
}
