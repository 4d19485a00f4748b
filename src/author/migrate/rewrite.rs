//! Finds a new text for one query that gives the old answer. Knows no files.
//!
//! A query's answer stays the same if each of its selectors finds what the query needs of it. So each selector
//! is rewritten by itself, and the query check judges every candidate.

use std::collections::{BTreeMap, BTreeSet};

use super::menu::for_history;
use super::other_jobs::{OtherJobs, Overlap};
use super::outcome::RewriteKind;
use super::simplify::plain_sums;
use super::target_up::target_up;
use crate::author::queries::promql::syntax::{Edit, SelectorText, edited};
use crate::author::queries::promql::{HISTORY, Read, lookback, syntax_of};
use crate::author::queries::{
    AsksFor, Checker, History, JOB, Job, Query, Sample, Targets, Verdict, is_never_scraped,
};
use crate::model::format_duration;
use crate::rules::{OTHER, ROLLUP};

#[derive(Clone, Default)]
pub(super) struct Rewrite {
    /// Each is an edit of the old text.
    pub edits: Vec<Edit>,
    /// A menu's new regex.
    pub regex: Option<String>,
    pub kinds: BTreeSet<RewriteKind>,
}

impl Rewrite {
    fn of(kind: RewriteKind, edits: Vec<Edit>) -> Rewrite {
        Rewrite { kinds: BTreeSet::from_iter((!edits.is_empty()).then_some(kind)), edits, regex: None }
    }

    fn and(&self, other: &Rewrite) -> Rewrite {
        Rewrite {
            edits: [&self.edits[..], &other.edits].concat(),
            regex: self.regex.clone().or(other.regex.clone()),
            kinds: &self.kinds | &other.kinds,
        }
    }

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

/// A selector that the rules affect. It has several reads if a variable's options shape the query.
struct Affected<'a> {
    /// `None` if a variable holds the selector.
    text: Option<(usize, &'a SelectorText<'a>)>,
    reads: Vec<Read>,
}

pub(super) struct Rewriter<'a> {
    pub checker: &'a Checker<'a>,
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
        let syntax = syntax_of(query);
        let selectors = syntax.selectors();
        let ignoring =
            if self.sample.has_label(ROLLUP.0) { Vec::new() } else { syntax.also_ignore(ROLLUP.0) };
        let ignoring = Rewrite::of(RewriteKind::Rollup, ignoring);
        let summing = Rewrite::of(RewriteKind::PlainSum, plain_sums(query, self.sample));

        let (stored, remaining) = self.with_equals(query, &selectors, Rewrite::default());
        if remaining.is_empty() {
            return Ok(stored);
        }
        for shape in [ignoring.clone(), summing.clone(), ignoring.and(&summing)] {
            if !shape.edits.is_empty()
                && let (rewrite, remaining) = self.with_equals(query, &selectors, shape)
                && remaining.is_empty()
            {
                return Ok(rewrite);
            }
        }
        self.through_history(query, &remaining).map(|history| stored.and(&history)).map_err(|mut reason| {
            let reads: Vec<Read> = remaining.into_iter().flat_map(|affected| affected.reads).collect();
            reason.extend(reads.iter().find_map(|read| self.advice_on_other_jobs(read)));
            Obstacle { reason, reads }
        })
    }

    /// A sentence to follow an obstacle, if narrowing the read to this job may remove it.
    fn advice_on_other_jobs(&self, read: &Read) -> Option<String> {
        let overlaps = self.other_jobs.overlaps(read);
        let Overlap { metric, job_name, .. } = overlaps.first()?;
        match (&self.job.name, self.checker.asks_for(read)) {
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

    /// The reads of the rewritten query, by the number of their selector.
    fn reads(&self, query: &Query, rewrite: &Rewrite) -> Option<BTreeMap<Option<usize>, Vec<Read>>> {
        let mut by_number = BTreeMap::<_, Vec<_>>::new();
        for read in self.checker.numbered_reads(&rewrite.apply(query)).ok()? {
            by_number.entry(read.selection.number).or_default().push(read);
        }
        Some(by_number)
    }

    /// Adds to `shape` an equal for each affected selector that has one in storage, and lists the others.
    fn with_equals<'s>(
        &self,
        query: &Query,
        selectors: &'s [SelectorText<'s>],
        shape: Rewrite,
    ) -> (Rewrite, Vec<Affected<'s>>) {
        let Some(reads) = self.reads(query, &shape) else {
            return (shape, vec![Affected { text: None, reads: Vec::new() }]);
        };
        let (mut rewrite, mut remaining) = (shape.clone(), Vec::new());
        for (number, reads) in reads {
            if self.checker.verdict(query, &reads) == Verdict::Unaffected {
                continue;
            }
            let affected = Affected { text: number.and_then(|at| Some((at, selectors.get(at)?))), reads };
            match self.equal(query, &shape, &affected) {
                Some(equal) => rewrite = rewrite.and(&equal),
                None => remaining.push(affected),
            }
        }
        (rewrite, remaining)
    }

    /// A selector of stored series that can take the place of this one.
    fn equal(&self, query: &Query, shape: &Rewrite, affected: &Affected<'_>) -> Option<Rewrite> {
        let ((number, selector), old) = (affected.text?, &affected.reads);
        let text = query.text.as_deref().ok()?;
        let name = &text[selector.name.clone()?];
        if name == "up" {
            let asks_for = self.checker.asks_for(old.first()?);
            let edit =
                target_up(query, selector, asks_for).filter(|_| self.job.targets == Some(Targets::Merged))?;
            return Some(Rewrite::of(RewriteKind::TargetUp, vec![edit]));
        }
        let new_reads = |candidate: &Rewrite| self.reads(query, &shape.and(candidate))?.remove(&Some(number));
        let is_unaffected = |candidate: &Rewrite| {
            new_reads(candidate).is_some_and(|new| self.checker.verdict(query, &new) == Verdict::Unaffected)
        };
        let is_replacement = |candidate: &Rewrite| {
            new_reads(candidate).is_some_and(|new| {
                new.len() == old.len()
                    && old.iter().zip(&new).all(|(old, new)| self.checker.is_replacement(old, new))
                    && self.checker.verdict(query, &new) == Verdict::Unaffected
            })
        };
        let mut overlaps = old.iter().flat_map(|read| self.other_jobs.overlaps(read));
        let may_rename = overlaps.all(|overlap| self.has_same_rules(&overlap));
        let other_names = self.checker.other_names(name).into_iter().filter(|_| may_rename);
        let mut renamings = other_names.flat_map(|other| renamings(selector, &old[0], other));
        renamings.find(is_replacement).or_else(|| without_other(selector, &old[0]).filter(is_unaffected))
    }

    fn through_history(&self, query: &Query, selectors: &[Affected<'_>]) -> Result<Rewrite, String> {
        fits_history(query, self.job.history)?;
        let menu = for_history(query)?;
        let mut edits = menu.edits;
        for Affected { text, reads } in selectors {
            let (_, selector) = text.ok_or("a variable holds the selector")?;
            if selector.is_under_absent {
                return Err("`absent` would put the label history into its answer".into());
            }
            reads.iter().try_for_each(|read| self.is_all_in_history(query, read))?;
            edits.push(selector.add_matcher(&format!("{}=\"{}\"", HISTORY.0, HISTORY.1)));
        }
        Ok(Rewrite { regex: menu.regex, ..Rewrite::of(RewriteKind::History, edits) })
    }

    /// Whether history has every series that the read finds. If not, why.
    fn is_all_in_history(&self, query: &Query, read: &Read) -> Result<(), String> {
        let is_recorded = |name: &str| name == "up" || !is_never_scraped(name);
        match self.checker.asks_for(read) {
            AsksFor::OtherName | AsksFor::OtherJob => {
                return Err("its matcher on `job` does not accept the job that is being migrated".into());
            }
            AsksFor::ThisJob if read.selection.name.as_deref().is_none_or(is_recorded) => {}
            _ if self.checker.reads_scraped_series(read) => {}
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

/// The selector under another name: as it is, and without the matchers that only ask if a label is there.
fn renamings(selector: &SelectorText<'_>, read: &Read, name: &str) -> Vec<Rewrite> {
    let asks_for_value =
        |label: &str| !read.selection.matchers_of(label).all(|matcher| matcher.is_about_presence());
    let kept = selector
        .matchers
        .iter()
        .filter(|(label, _)| asks_for_value(label) || read.selection.may_match_any_label);
    let kept: Vec<&str> = kept.map(|(_, matcher)| *matcher).collect();
    let shorter = if kept.is_empty() { name.to_owned() } else { format!("{name}{{{}}}", kept.join(", ")) };
    let shorter = (kept.len() < selector.matchers.len()).then(|| Edit::new(selector.range.clone(), shorter));
    let edits = selector.name.clone().map(|range| Edit::new(range, name)).into_iter().chain(shorter);
    edits.map(|edit| Rewrite::of(RewriteKind::OtherName, vec![edit])).collect()
}

fn without_other(selector: &SelectorText<'_>, read: &Read) -> Option<Rewrite> {
    let label = read.greatest.and(read.need.labels.named().next())?;
    Some(Rewrite::of(RewriteKind::WithoutOther, vec![selector.add_matcher(&format!("{label}!=\"{OTHER}\""))]))
}
