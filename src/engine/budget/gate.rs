//! One round under a budget: admits each output name, or has it wait for new folds.

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::sync::Arc;

use xxhash_rust::xxh3::Xxh3DefaultBuilder;

use super::choose::{Chooser, Family, KnownName, Part, Room, SeriesList, Steps};
use super::folds::{ActiveFold, Folds};
use super::lifting::is_for_size;
use super::report::{self, BudgetReport, MAX_FINDINGS, TooSmall};
use super::served::{ALWAYS, ServedName};
use super::{Allowed, BudgetState, Protected};
use crate::engine::output_labels::{LabelTable, OutputLabels};
use crate::engine::retention::Moment;
use crate::engine::routing::Router;
use crate::rules::{Budget, Fold, NameFold, Sum};

/// `budget: auto` is at least this much, and this much more for each target.
const AUTO_SERIES: usize = 12_000;
const AUTO_SERIES_FOR_TARGET: usize = 3_000;

/// What a round is held to.
pub struct Terms<'a> {
    pub budget: Budget,
    /// The series that promprune adds to the response, apart from the findings.
    pub own_series: usize,
    pub targets: usize,
    pub router: &'a Router,
    pub protected: &'a Protected,
    pub now: Moment,
}

/// An output name with all of its contributions.
pub struct Offer<'a> {
    pub name: &'a Arc<str>,
    /// Without the suffix of a histogram's or a summary's part.
    pub family: &'a str,
    /// In the order of the output.
    pub series: &'a Arc<[OutputLabels]>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    /// Names may wait. Up to so many series that the last round lacked are admitted at once.
    First {
        arrivals: usize,
    },
    /// All names wait, since any of them may have to give way.
    FirstAllWait,
    Second,
}

pub struct Gate<'a> {
    state: &'a mut BudgetState,
    terms: Terms<'a>,
    /// The budget in series.
    budget: Option<usize>,
    allowed: Allowed,
    stage: Stage,
    has_other_rules: bool,
    /// Nothing tells which series are new: it is the first round under these rules, or these folds for size.
    is_fresh: bool,
    /// The series that have been admitted, and the distinct ones of three hours.
    admitted: usize,
    distinct: usize,
    /// By their names.
    waiting: BTreeMap<Arc<str>, Family>,
    waiting_series: usize,
    waiting_new_series: usize,
    too_small: Option<TooSmall>,
}

fn hash(value: impl std::hash::Hash) -> u64 {
    Xxh3DefaultBuilder.hash_one(value)
}

impl<'a> Gate<'a> {
    pub fn open(state: &'a mut BudgetState, terms: Terms<'a>) -> Gate<'a> {
        let rules_hash = hash((terms.router.hash, terms.budget));
        let has_other_rules = std::mem::replace(&mut state.rules_hash, rules_hash) != rules_hash;
        if has_other_rules {
            state.served = Default::default();
            state.lift_folds_for_size();
        }
        let present = state.served.present();
        let distinct = state.served.distinct();
        let budget = match terms.budget {
            Budget::Series(series) => Some(series),
            Budget::Auto if distinct == 0 => None,
            Budget::Auto => {
                let usual = distinct - state.served.young();
                let least = AUTO_SERIES + AUTO_SERIES_FOR_TARGET * terms.targets.max(state.targets);
                Some(least.max(usual + usual / 2))
            }
        };
        let unfolded = budget.unwrap_or(usize::MAX / 8).saturating_sub(terms.own_series);
        let allowed = Allowed { unfolded, series: unfolded.saturating_sub(MAX_FINDINGS) };

        let folds_protected = |fold: &ActiveFold| {
            is_for_size(fold)
                && matches!(&*fold.fold, Fold::Values(fold) if fold.metrics.keys().any(|name| terms.protected.contains(name)))
        };
        if state.folds.list.iter().any(folds_protected)
            && state.protected_hash != hash(terms.protected)
            && state.may_choose_anew(allowed)
        {
            state.lift_folds_for_size();
        }
        state.folds.list.iter_mut().for_each(|fold| fold.series = 0);

        let is_fresh =
            distinct == 0 || state.folds.list.iter().any(|fold| fold.is_lifted && is_for_size(fold));
        let has_more_targets = terms.targets > std::mem::replace(&mut state.targets, terms.targets);
        let free = (allowed.series - allowed.series / 10)
            .saturating_sub(present)
            .min(allowed.distinct_without_churn().saturating_sub(distinct));
        let stage = match budget {
            None => Stage::Second,
            _ if is_fresh || has_more_targets || present > allowed.series => Stage::FirstAllWait,
            _ => Stage::First { arrivals: free / 4 },
        };
        Gate {
            state,
            terms,
            budget,
            allowed,
            stage,
            has_other_rules,
            is_fresh,
            admitted: 0,
            distinct,
            waiting: BTreeMap::new(),
            waiting_series: 0,
            waiting_new_series: 0,
            too_small: None,
        }
    }

    pub fn folds(&mut self) -> &mut Folds {
        &mut self.state.folds
    }

    /// Whether the name is merged now. `describe` is called if it has to wait, and gives how its series merge, whether
    /// they do at all, and their weights.
    pub fn admits(
        &mut self,
        offer: Offer,
        table: &LabelTable,
        describe: impl FnOnce() -> (Sum, bool, Vec<f32>),
    ) -> bool {
        let arrivals = self.state.served.arrivals(offer.name, offer.series, table);
        // A histogram's parts must be folded alike, and a flood in all of its metrics or names at once.
        let is_small = offer.family == &**offer.name
            && arrivals.all <= self.allowed.series / 200
            && arrivals.new < offer.series.len();
        match self.stage {
            Stage::First { .. } if arrivals.all == 0 => {}
            Stage::First { arrivals: free } if is_small && arrivals.all <= free => {
                self.stage = Stage::First { arrivals: free - arrivals.all };
            }
            Stage::First { .. } | Stage::FirstAllWait => {
                self.waiting_series += offer.series.len();
                self.waiting_new_series += arrivals.new;
                let (sum, has_merge, weights) = describe();
                let series = SeriesList { labels: offer.series.clone(), weights };
                self.add_waiting(
                    &offer,
                    Part { name: offer.name.clone(), sum, has_merge, series, known: Default::default() },
                );
                return false;
            }
            Stage::Second if self.terms.budget != Budget::Auto && !self.has_room_for(offer.series.len()) => {
                self.drop_name(&offer);
                return false;
            }
            Stage::Second => {}
        }
        self.admitted += offer.series.len();
        self.distinct += arrivals.new;
        let now = self.terms.now.seconds();
        let since = if self.is_fresh { ALWAYS } else { now.max(ALWAYS + 1) };
        self.state.served.record(offer.name, offer.series, table, now, since);
        true
    }

    fn add_waiting(&mut self, offer: &Offer, part: Part) {
        let family = self.waiting.entry(offer.family.into()).or_insert_with_key(|name| Family {
            name: name.clone(),
            parts: Vec::new(),
            is_protected: false,
        });
        family.is_protected |= self.terms.protected.contains(&*part.name);
        family.parts.insert(family.parts.partition_point(|other| other.name < part.name), part);
    }

    fn series_allowed(&self) -> usize {
        if self.state.folds.list.is_empty() { self.allowed.unfolded } else { self.allowed.series }
    }

    fn has_room_for(&self, series: usize) -> bool {
        self.admitted + series <= self.series_allowed()
    }

    /// The folds were chosen so that all names fit. This keeps the promise even where that count was off.
    #[cold]
    fn drop_name(&mut self, offer: &Offer) {
        let longer = self
            .state
            .served
            .by_name
            .keys()
            .filter(|name| name.starts_with(&**offer.name) && *name != offer.name);
        let fold =
            NameFold { prefix: offer.name.to_string(), kept: longer.map(ToString::to_string).collect() };
        self.state.folds.add(ActiveFold::new(Fold::Names(fold)));
    }

    /// Adds the folds that the waiting names need, and gives the names that are to be offered again.
    pub fn make_room(&mut self, table: &mut LabelTable) -> Vec<Arc<str>> {
        self.stage = Stage::Second;
        let mut families = Vec::from_iter(std::mem::take(&mut self.waiting).into_values());
        let names =
            Vec::from_iter(families.iter().flat_map(|family| &family.parts).map(|part| part.name.clone()));
        let is_churning = self.waiting_new_series > 0
            && !self.is_fresh
            && self.distinct + self.waiting_new_series > self.allowed.distinct_without_churn();
        if names.is_empty() || (self.has_room_for(self.waiting_series) && !is_churning) {
            return names;
        }
        let BudgetState { folds, served, .. } = &mut *self.state;
        for part in families.iter_mut().flat_map(|family| &mut family.parts).filter(|_| !self.is_fresh) {
            // What a fold already takes cannot be the next flood.
            let mut of_name = folds.of_name(&part.name);
            let known = served.by_name.get(&part.name).into_iter().flat_map(|known| known.all());
            part.known = known.filter(|&(labels, _)| folds.leaves(&mut of_name, labels, table)).collect();
        }
        let steps = match self.terms.budget {
            Budget::Auto => Steps::FloodOnly,
            Budget::Series(_) if self.is_fresh => Steps::SizeOnly,
            Budget::Series(_) => Steps::All,
        };
        let room = Room {
            series: self.allowed.series.saturating_sub(self.admitted),
            new_series: self.allowed.distinct().saturating_sub(self.distinct),
            new_series_of_folds: (self.allowed.distinct() + self.allowed.distinct_of_folds())
                .saturating_sub(self.distinct.max(self.allowed.distinct())),
            budget: self.allowed.series,
            is_churning,
        };
        let first_added = folds.list.len();
        let known_name = |(name, known): (&Arc<str>, &ServedName)| KnownName {
            name: name.clone(),
            since: known.all().map(|(_, since)| since).min().unwrap_or(ALWAYS),
            series: known.present.len(),
        };
        let served_names = served.by_name.iter().map(known_name).collect();
        let ranked_labels = self.terms.router.tops.iter().map(|(top, _)| top.of.as_str()).collect();
        let left = Chooser { families, room, folds, table, served_names, ranked_labels }.choose(steps);

        if steps == Steps::SizeOnly && left > room.series {
            folds.retain(|position, _| position < first_added);
            let findings = |has_folds: bool| if has_folds { MAX_FINDINGS } else { 0 };
            let least = (left + findings(true)).min(self.waiting_series + findings(first_added > 0));
            let budget = self.budget.unwrap_or_default();
            self.too_small = Some(TooSmall { budget, least: least + self.terms.own_series });
            return Vec::new();
        }
        if folds.list[first_added..].iter().any(is_for_size) {
            self.state.size_when_chosen = self.admitted + left;
            self.state.protected_hash = hash(self.terms.protected);
        }
        names
    }

    pub fn close(self) -> BudgetReport {
        let now = self.terms.now.seconds();
        let report = BudgetReport {
            series: self.budget,
            folds: self.state.folds.list.iter().map(|active| active.fold.clone()).collect(),
            findings: report::findings(&self.state.folds.list),
            too_small: self.too_small,
        };
        self.state.served.end_round(now);
        // `auto` has no budget in such a round, and so would seem to have room for any flood.
        let allowed = if self.budget.is_some() { self.allowed } else { Allowed { unfolded: 0, series: 0 } };
        self.state.lift_folds(allowed, now, self.has_other_rules);
        report
    }
}
