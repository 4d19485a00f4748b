//! Finds a new text for one query that gives the old answer: an equal on what is stored, or else one that reads
//! history. Knows no files.

use std::collections::{BTreeMap, BTreeSet};

use super::menu::for_history;
use super::other_jobs::{OtherJobs, Overlap};
use super::outcome::RewriteKind;
use crate::author::queries::Query;
use crate::author::queries::grafana::{Variant, common_edits, lookback, variants};
use crate::model::format_duration;
use crate::promql::{Edit, Matcher, edited};
use crate::query_check::equal::{Asked, Search};
use crate::query_check::needs::{HISTORY, Read};
use crate::query_check::{AsksFor, History, JOB, Job, Judge, Sample, is_never_scraped};

const VARIABLE_HOLDS_SELECTOR: &str = "a variable holds the selector";

#[derive(Clone, Default)]
pub(super) struct Rewrite {
    /// Each is an edit of the old text.
    pub edits: Vec<Edit>,
    /// A menu's new regex.
    pub regex: Option<String>,
    pub kinds: BTreeSet<RewriteKind>,
}

impl Rewrite {
    pub fn apply(&self, query: &Query) -> Query {
        let Ok(text) = &query.text else { return query.clone() };
        let text = edited(text, self.edits.clone());
        Query { regex: self.regex.clone().or(query.regex.clone()), ..query.with_text(text) }
    }
}

/// Why a query cannot be rewritten.
pub(super) struct Obstacle {
    pub reason: String,
    /// The reads for which storage has no equal.
    pub reads: Vec<Read>,
}

impl Obstacle {
    pub fn new(reason: impl Into<String>) -> Obstacle {
        Obstacle { reason: reason.into(), reads: Vec::new() }
    }
}

/// A read for which storage has no equal.
struct Remaining<'a> {
    variant: &'a Variant,
    read: Read,
}

pub(super) struct Rewriter<'a> {
    pub judge: &'a Judge<'a>,
    pub job: &'a Job,
    pub other_jobs: OtherJobs<'a>,
    pub sample: &'a Sample,
}

/// Whether the query may read history at all, whatever its selectors. If not, why.
pub fn fits_history(query: &Query, history: History) -> Result<(), String> {
    match history {
        _ if !query.place.kind.may_read_history() => {
            Err("only a panel or a menu may depend on history".into())
        }
        History::Off => Err("history is off".into()),
        History::Retention(retention) => match lookback(query)? {
            lookback if lookback > retention => Err(format!(
                "it looks back {0}, while history keeps {1}: a retention of {0} would do",
                format_duration(lookback),
                format_duration(retention)
            )),
            _ => for_history(query).map(drop),
        },
    }
}

impl Rewriter<'_> {
    pub fn rewrite(&self, query: &Query) -> Result<Rewrite, Obstacle> {
        let mut labels = self.sample.label_names().clone();
        labels.extend(self.job.target_labels.iter().flatten().cloned());
        let variants = variants(query, &labels).map_err(Obstacle::new)?;
        let (stored, remaining) = self.on_stored_series(query, &variants).map_err(Obstacle::new)?;
        if remaining.is_empty() && !variants.is_empty() {
            return Ok(stored);
        }
        self.through_history(query, &variants, &remaining, stored).map_err(|mut reason| {
            let reads: Vec<Read> = remaining.into_iter().map(|remaining| remaining.read).collect();
            reason.extend(reads.iter().find_map(|read| self.advice_on_other_jobs(read)));
            Obstacle { reason, reads }
        })
    }

    /// The edits that make the query equal, but for the reads that remain.
    fn on_stored_series<'v>(
        &self,
        query: &Query,
        variants: &'v [Variant],
    ) -> Result<(Rewrite, Vec<Remaining<'v>>), String> {
        let may_rename =
            |read: &Read| self.other_jobs.overlaps(read).iter().all(|overlap| self.has_same_rules(overlap));
        let search = Search { judge: self.judge, sample: Some(self.sample), may_rename: &may_rename };
        let asker = query.place.kind.asker();
        let asked = |variant: &'v Variant| Asked {
            text: variant.text(),
            tree: &variant.tree,
            need: &variant.need,
            asker,
        };

        let mut edits_by_variant = Vec::new();
        let mut kinds = BTreeSet::new();
        let mut remaining = Vec::new();
        for variant in variants {
            let equal = search.equal(&asked(variant))?;
            edits_by_variant.push((variant, equal.edits));
            kinds.extend(equal.kinds.into_iter().map(RewriteKind::Stored));
            remaining.extend(equal.remaining.into_iter().map(|read| Remaining { variant, read }));
        }
        if let Some(edits) = common_edits(query, edits_by_variant) {
            return Ok((Rewrite { edits, regex: None, kinds }, remaining));
        }
        // No one text suits every option of the variables.
        remaining.clear();
        for variant in variants {
            remaining.extend(
                search.affected(&asked(variant))?.into_iter().map(|read| Remaining { variant, read }),
            );
        }
        Ok((Rewrite::default(), remaining))
    }

    /// A sentence to follow an obstacle, if narrowing the read to this job may remove it.
    fn advice_on_other_jobs(&self, read: &Read) -> Option<String> {
        let overlaps = self.other_jobs.overlaps(read);
        let Overlap { metric, job_name, .. } = overlaps.first()?;
        match (&self.job.name, self.judge.asks_for(read)) {
            (None, _) => Some(format!(
                ". The queries ask for {metric} under several jobs: say which is this one with --job NAME"
            )),
            (Some(name), AsksFor::AnyJob) => Some(format!(
                ". The job {job_name} has {metric} too: if the query is only about {name}, add {JOB}=\"{name}\""
            )),
            _ => None,
        }
    }

    /// Whether the other job serves its metrics under the same names as this one.
    fn has_same_rules(&self, overlap: &Overlap<'_>) -> bool {
        let own = || self.job.plan.rules.iter().map(|rule| &rule.location);
        overlap.job.is_some_and(|other| other.plan.rules.iter().map(|rule| &rule.location).eq(own()))
    }

    /// Adds to `rewrite` what sends each remaining selector to history.
    fn through_history(
        &self,
        query: &Query,
        variants: &[Variant],
        remaining: &[Remaining<'_>],
        mut rewrite: Rewrite,
    ) -> Result<Rewrite, String> {
        fits_history(query, self.job.history)?;
        let menu = for_history(query)?;
        // By where the selector starts as it is written: its edit in each variant.
        let mut edits_by_selector = BTreeMap::<usize, Vec<Edit>>::new();
        for Remaining { variant, read } in remaining {
            edits_by_selector
                .insert(written_start(variant, read).ok_or(VARIABLE_HOLDS_SELECTOR)?, Vec::new());
        }
        let matcher = Matcher::equal(HISTORY.0, HISTORY.1).to_string();
        for variant in variants {
            for (selector, read) in variant.tree.selectors().zip(variant.reads()?) {
                let start = written_start(variant, &read);
                let Some(edits) = start.and_then(|start| edits_by_selector.get_mut(&start)) else { continue };
                if read.is_under_absent {
                    return Err("`absent` would put the label history into its answer".into());
                }
                self.is_all_in_history(query, &read)?;
                edits.extend(variant.edit_as_written(query, selector.add_matcher(&matcher)));
            }
        }
        for edits in edits_by_selector.into_values() {
            if edits.len() != variants.len() || edits.iter().any(|edit| edit.range != edits[0].range) {
                return Err(VARIABLE_HOLDS_SELECTOR.into());
            }
            // The longest ends with a comma, which suits an option that is empty too.
            rewrite.edits.extend(edits.into_iter().max_by_key(|edit| edit.text.len()));
        }
        rewrite.edits.extend(menu.edits);
        rewrite.regex = menu.regex;
        rewrite.kinds.insert(RewriteKind::History);
        Ok(rewrite)
    }

    /// Whether history has every series that the read finds. If not, why.
    fn is_all_in_history(&self, query: &Query, read: &Read) -> Result<(), String> {
        let is_recorded = |name: &str| name == "up" || !is_never_scraped(name);
        match self.judge.asks_for(read) {
            AsksFor::OtherName | AsksFor::OtherJob => {
                return Err("its matcher on `job` does not accept the job that is being migrated".into());
            }
            AsksFor::ThisJob if read.selection.name.as_deref().is_none_or(is_recorded) => {}
            _ if self.judge.reads_scraped_series(read) => {}
            _ => {
                return Err("nothing shows that this job scrapes the series, so history may lack them".into());
            }
        }
        let has_history = |job: &Job| fits_history(query, job.history).is_ok();
        if self.other_jobs.overlaps(read).iter().all(|overlap| overlap.job.is_some_and(has_history)) {
            Ok(())
        } else {
            Err("history would lack the series of another job".into())
        }
    }
}

fn written_start(variant: &Variant, read: &Read) -> Option<usize> {
    Some(variant.span_as_written(read.selection.span.as_ref()?)?.start)
}
