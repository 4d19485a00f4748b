//! The label sets that are written out. Each is kept once, as finished text, for all sources.

use std::cmp::Ordering;
use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use crate::exposition::{legacy_name, parse_labels, parse_number, write_labels};
use crate::model::Labels;

/// The label that a merged counter gains if it keeps its name.
pub const ROLLUP: (&str, &str) = ("rollup", "true");

pub struct OutSet {
    /// Dense, and used again once the set is gone.
    pub id: u32,
    /// The same for sets that differ only in how `le` is spelled.
    pub key: u32,
    /// `{name="value",…}`, sorted by name.
    pub text: Box<str>,
    pub bound: Option<Box<Bound>>,
    /// `None` inside if this set has the label already.
    rolled_up: OnceLock<Option<Arc<OutSet>>>,
}

/// A numeric `le` or `quantile`.
pub struct Bound {
    pub number: f64,
    pub is_le: bool,
    /// The other labels.
    base: Arc<OutSet>,
    /// Keeps `key` in use.
    respelled: Option<Arc<OutSet>>,
}

impl OutSet {
    pub fn labels(&self) -> Labels<'_> {
        parse_labels(&self.text).unwrap_or_default()
    }

    /// What the series of one histogram or summary have in common.
    pub fn base(&self) -> &OutSet {
        self.bound.as_ref().map_or(self, |bound| &bound.base)
    }

    fn order(&self, other: &OutSet) -> Ordering {
        let number = |set: &OutSet| set.bound.as_ref().map_or(f64::NEG_INFINITY, |bound| bound.number);
        (self.base().text.cmp(&other.base().text))
            .then_with(|| number(self).total_cmp(&number(other)))
            .then_with(|| self.text.cmp(&other.text))
    }
}

impl PartialEq for Destination {
    fn eq(&self, other: &Destination) -> bool {
        Arc::ptr_eq(&self.set, &other.set)
    }
}

impl Hash for Destination {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.key.hash(state);
    }
}

/// A set, with its key at hand without following the pointer.
#[derive(Clone)]
pub struct Destination {
    pub key: u32,
    pub set: Arc<OutSet>,
}

/// Where a set stands in the output, and where its base does.
#[derive(Clone, Copy, Default)]
pub struct Place {
    pub own: u32,
    pub base: u32,
}

#[derive(Default)]
pub struct OutSets(Mutex<Table>);

#[derive(Default)]
struct Table {
    by_id: Vec<Option<Arc<OutSet>>>,
    free_ids: Vec<u32>,
    by_text: HashTable<(u32, u64)>,
    hasher: RandomState,
    /// Every id in use: those that have a place in output order, then the new ones.
    order: Vec<u32>,
    has_new_sets: bool,
    places: Arc<[Place]>,
    /// Reused, so that looking up a set that exists allocates nothing.
    text: String,
}

impl OutSets {
    fn lock(&self) -> MutexGuard<'_, Table> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The set of those labels whose names `keep` accepts.
    pub fn intern(&self, labels: &Labels, keep: impl Fn(&str) -> bool) -> Arc<OutSet> {
        let kept = || labels.iter().filter(|(name, _)| keep(name));
        if kept().all(|(name, _)| legacy_name(name, false) == name) {
            return self.lock().intern(kept);
        }
        let mut escaped: Labels = kept().filter(|(name, _)| legacy_name(name, false) == *name).collect();
        for (name, value) in kept().filter(|(name, _)| legacy_name(name, false) != *name) {
            let mut name = legacy_name(name, false).into_owned();
            while !escaped.get(&name).is_empty() || name == crate::model::NAME_LABEL {
                name.push('_');
            }
            escaped.set(name, value);
        }
        self.lock().intern_labels(&escaped)
    }

    /// `set` with the rollup label.
    #[inline]
    pub fn rolled_up<'a>(&self, set: &'a Arc<OutSet>) -> &'a Arc<OutSet> {
        let other = set.rolled_up.get_or_init(|| {
            let mut labels = set.labels();
            labels.set(ROLLUP.0, ROLLUP.1);
            Some(self.lock().intern_labels(&labels)).filter(|other| other.id != set.id)
        });
        other.as_ref().unwrap_or(set)
    }

    /// Forgets the sets that nothing uses, and gives the place of every other, by id.
    pub fn sweep_and_place(&self) -> Arc<[Place]> {
        let mut table = self.lock();
        table.sweep();
        table.place();
        table.places.clone()
    }
}

impl Table {
    fn intern_labels(&mut self, labels: &Labels) -> Arc<OutSet> {
        let pairs: Vec<_> = labels.iter().collect();
        self.intern_pairs(&pairs)
    }

    fn intern_pairs(&mut self, pairs: &[(&str, &str)]) -> Arc<OutSet> {
        self.intern(|| pairs.iter().copied())
    }

    fn intern<'a, I: Iterator<Item = (&'a str, &'a str)>>(&mut self, pairs: impl Fn() -> I) -> Arc<OutSet> {
        self.text.clear();
        write_labels(&mut self.text, pairs());
        let hash = self.hasher.hash_one(&self.text);
        let same = |&(id, _): &(u32, u64)| {
            self.by_id[id as usize].as_ref().is_some_and(|set| *set.text == self.text)
        };
        if let Some(set) = self.by_text.find(hash, same).and_then(|&(id, _)| self.by_id[id as usize].clone())
        {
            return set;
        }
        let text = self.text.as_str().into();
        let bound = pairs().find(|(name, _)| matches!(*name, "le" | "quantile")).and_then(|(name, value)| {
            let number = parse_number(value.as_bytes()).filter(|number| !number.is_nan())?;
            Some(self.bound(pairs().collect(), name, number + 0.0))
        });
        let id = self.free_ids.pop().unwrap_or_else(|| {
            self.by_id.push(None);
            self.by_id.len() as u32 - 1
        });
        let key = bound.as_ref().and_then(|bound| bound.respelled.as_ref()).map_or(id, |set| set.id);
        let set = Arc::new(OutSet { id, key, text, bound, rolled_up: OnceLock::new() });
        self.by_id[id as usize] = Some(set.clone());
        self.by_text.insert_unique(hash, (id, hash), |&(_, hash)| hash);
        self.order.push(id);
        self.has_new_sets = true;
        set
    }

    fn bound(&mut self, pairs: Vec<(&str, &str)>, name: &str, number: f64) -> Box<Bound> {
        let mut labels: Labels = pairs.into_iter().collect();
        let (is_le, spelling) =
            (name == "le", if number == f64::INFINITY { "+Inf".into() } else { number.to_string() });
        let respelled = (is_le && labels.get(name) != spelling).then(|| {
            labels.set("le", spelling);
            self.intern_labels(&labels)
        });
        labels.remove(name);
        Box::new(Bound { number, is_le, base: self.intern_labels(&labels), respelled })
    }

    fn place(&mut self) {
        if !std::mem::take(&mut self.has_new_sets) {
            return;
        }
        let mut sets: Vec<&OutSet> =
            self.order.iter().filter_map(|&id| self.by_id[id as usize].as_deref()).collect();
        // A stable sort merges the new sets into the sorted ones without sorting those again.
        sets.sort_by(|a, b| a.order(b));
        let mut places = vec![Place::default(); self.by_id.len()];
        for (place, set) in sets.iter().enumerate() {
            places[set.id as usize].own = place as u32;
        }
        for set in &sets {
            places[set.id as usize].base = places[set.base().id as usize].own;
        }
        self.order = sets.iter().map(|set| set.id).collect();

        self.places = places.into();
    }

    fn sweep(&mut self) {
        let unused = self.by_id.iter_mut().filter_map(|slot| slot.take_if(|set| Arc::strong_count(set) == 1));
        if unused.count() > 0 {
            self.by_text.retain(|&mut (id, _)| self.by_id[id as usize].is_some());
            self.by_text.shrink_to(2 * self.by_text.len(), |&(_, hash)| hash);
            self.order.retain(|&id| self.by_id[id as usize].is_some());
            self.order.shrink_to(2 * self.order.len());
            // The ids that a refused flood took are at the end. Low ids are used again first, so that end empties.
            while self.by_id.pop_if(|slot| slot.is_none()).is_some() {}
            self.by_id.shrink_to(2 * self.by_id.len());
            self.free_ids =
                (0..self.by_id.len() as u32).rev().filter(|&id| self.by_id[id as usize].is_none()).collect();
        }
    }
}
