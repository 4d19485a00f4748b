//! The folds of all of a job's scrape loops, for the query API.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::scope::Scope;
use crate::rules::{Fold, NameFold};

/// The folds of a scrape loop that has had no round for this long are no longer in force.
const LIFETIME: Duration = Duration::from_hours(1);
const MAX_REMEMBERED: usize = 2000;

#[derive(Default)]
pub(super) struct JobFolds {
    /// Of the loops that have any, with the time of their last round.
    by_scope: HashMap<Scope, (Vec<Arc<Fold>>, Instant)>,
    /// All that have been in force since the process started, without their kept values.
    since_start: Arc<[Fold]>,
    /// A record of rules, and the same with the folds in force.
    record: Option<(Arc<str>, Arc<str>)>,
}

impl JobFolds {
    pub fn note_round(&mut self, scope: &Scope, folds: &[Arc<Fold>], now: Instant) {
        let count = self.by_scope.len();
        let former = self.by_scope.remove(scope).map(|(folds, _)| folds).unwrap_or_default();
        let is_same = former.iter().map(Arc::as_ptr).eq(folds.iter().map(Arc::as_ptr));
        if !folds.is_empty() {
            self.by_scope.insert(scope.clone(), (folds.to_vec(), now));
        }
        self.by_scope.retain(|_, (_, last_round)| now.duration_since(*last_round) < LIFETIME);
        if is_same && self.by_scope.len() == count {
            return;
        }
        self.record = None;
        let mut all = self.since_start.to_vec();
        for fold in folds.iter().map(|fold| fold.without_kept_values()) {
            if !all.contains(&fold) {
                all.push(fold);
            }
        }
        if all.len() > MAX_REMEMBERED {
            all = vec![Fold::Names(NameFold { prefix: String::new(), kept: [].into() })];
        }
        if all != *self.since_start {
            self.since_start = all.into();
        }
    }

    pub fn since_start(&self) -> Arc<[Fold]> {
        self.since_start.clone()
    }

    /// `rules` is a JSON object, or empty. The folds become its first key.
    pub fn added_to(&mut self, rules: &Arc<str>) -> Arc<str> {
        let Some(keys) = rules.strip_prefix('{').filter(|_| !self.by_scope.is_empty()) else {
            return rules.clone();
        };
        self.record.take_if(|(known, _)| !Arc::ptr_eq(known, rules));
        let (_, record) = self.record.get_or_insert_with(|| {
            let folds = self.by_scope.values().flat_map(|(folds, _)| folds);
            let json = |fold: &Arc<Fold>| {
                serde_json::to_string(&fold.without_kept_values()).expect("its keys are texts")
            };
            let folds = Vec::from_iter(folds.map(json).collect::<std::collections::BTreeSet<_>>());
            (rules.clone(), format!("{{\n  \"folds\": [{}],{keys}", folds.join(",")).into())
        });
        record.clone()
    }
}
