//! Finds how each query gets its old answer: from an equal query on what is stored, or else from history. Knows no
//! files.

use std::collections::BTreeSet;
use std::time::SystemTime;

use super::other_jobs::{OtherJob, OtherJobs, Overlap};
use crate::author::queries::grafana::{Variant, common_edits, reads, variants};
use crate::author::queries::{Checked, Checker, Query, is_inherited};
use crate::promql::{Edit, edited};
use crate::query_check::equal::{Asked, EqualKind, Search};
use crate::query_check::needs::{HISTORY, Read};
use crate::query_check::{AsksFor, History, JOB, Job, Sample, Verdict, is_never_scraped};

/// How a query gets its old answer.
pub(super) enum Answer {
    /// From what is stored, once it is edited.
    Stored(Rewrite),
    /// From history, through the query API.
    History,
    /// From what is stored, if someone writes this text in its place.
    Unwritable(String),
    Lost(Obstacle),
}

#[derive(Default)]
pub(super) struct Rewrite {
    /// Each is an edit of the old text.
    pub edits: Vec<Edit>,
    pub kinds: BTreeSet<EqualKind>,
}

pub(super) struct Obstacle {
    pub reason: String,
    /// The reads for which storage has no equal.
    pub reads: Vec<Read>,
}

impl Answer {
    pub fn lost(reason: impl Into<String>) -> Answer {
        Answer::Lost(Obstacle { reason: reason.into(), reads: Vec::new() })
    }

    /// `None` if the text stays as it is.
    pub fn rewrite(&self) -> Option<&Rewrite> {
        match self {
            Answer::Stored(rewrite) if !rewrite.edits.is_empty() => Some(rewrite),
            _ => None,
        }
    }

    pub fn apply(&self, query: &Query) -> Query {
        match (self.rewrite(), &query.text) {
            (Some(rewrite), Ok(text)) => query.with_text(edited(text, rewrite.edits.clone())),
            _ => query.clone(),
        }
    }
}

pub(super) fn all_rewritten(queries: &[Query], answers: &[Answer]) -> Vec<Query> {
    queries.iter().zip(answers).map(|(query, answer)| answer.apply(query)).collect()
}

pub(super) fn rewrite_count(answers: &[Answer]) -> usize {
    answers.iter().filter_map(Answer::rewrite).count()
}

pub(super) struct Rewriter<'a> {
    pub checker: Checker<'a>,
    pub other_jobs: OtherJobs<'a>,
    pub job: &'a Job,
    pub sample: &'a Sample,
}

impl<'a> Rewriter<'a> {
    pub fn new(
        queries: &[Query],
        job: &'a Job,
        other_jobs: &'a [OtherJob],
        sample: &'a Sample,
        now: SystemTime,
    ) -> Rewriter<'a> {
        Rewriter {
            checker: Checker::new(queries, std::slice::from_ref(job), Some(sample), now),
            other_jobs: OtherJobs::new(job, sample, other_jobs, queries),
            job,
            sample,
        }
    }

    /// What the check says of each query as it is, and how that query gets its answer.
    pub fn answers(&self, queries: &[Query]) -> (Vec<Checked>, Vec<Answer>) {
        let checked = self.checker.check(queries).queries;
        let answer = |(query, checked): (&Query, &Checked)| match checked.verdict {
            Verdict::Unaffected if self.asks_for_history(query) => Answer::History,
            Verdict::Unaffected => Answer::Stored(Rewrite::default()),
            Verdict::Unreadable => Answer::lost("it is unreadable"),
            _ => self.answer(query).unwrap_or_else(Answer::lost),
        };
        let mut answers = Vec::from_iter(queries.iter().zip(&checked).map(answer));
        self.give_up_affected(queries, &mut answers);
        (checked, answers)
    }

    /// Checks all new queries together. One that is given up can spoil those that read what it records, so this
    /// repeats until the rest hold.
    pub fn give_up_affected(&self, queries: &[Query], answers: &mut [Answer]) {
        loop {
            let count = rewrite_count(answers);
            let checked = self.checker.check(&all_rewritten(queries, answers)).queries;
            for ((query, answer), checked) in queries.iter().zip(&mut *answers).zip(checked) {
                let inherited = checked.findings.iter().find(|finding| is_inherited(finding));
                *answer = match (&*answer, inherited, checked.findings.first()) {
                    (Answer::Stored(_) | Answer::History, Some(finding), _) => Answer::lost(&finding.reason),
                    (Answer::Stored(_), None, Some(finding)) => match self.scraped_reads(query) {
                        reads if reads.is_empty() => Answer::lost(&finding.reason),
                        reads => self.without_equal(query, reads),
                    },
                    _ => continue,
                };
            }
            if rewrite_count(answers) == count {
                return;
            }
        }
    }

    fn asks_for_history(&self, query: &Query) -> bool {
        !self.sample.has_label(HISTORY.0) && self.scraped_reads(query).iter().any(Read::asks_for_history)
    }

    fn scraped_reads(&self, query: &Query) -> Vec<Read> {
        let mut reads = reads(query, self.sample.label_names()).unwrap_or_default();
        reads.retain(|read| self.is_in_history(read).is_ok());
        reads
    }

    fn answer(&self, query: &Query) -> Result<Answer, String> {
        let mut labels = self.sample.label_names().clone();
        labels.extend(self.job.target_labels.iter().flatten().cloned());
        let variants = variants(query, &labels)?;
        if variants.is_empty() {
            return Ok(self.without_equal(query, reads(query, &labels)?));
        }
        let may_rename =
            |read: &Read| self.other_jobs.overlaps(read).iter().all(|overlap| self.has_same_rules(overlap));
        let search =
            Search { judge: &self.checker.judge, sample: Some(self.sample), may_rename: &may_rename };

        let mut edits_by_variant = Vec::new();
        let mut kinds = BTreeSet::new();
        let mut remaining = Vec::new();
        for variant in &variants {
            let equal = search.equal(&asked(query, variant))?;
            edits_by_variant.push((variant, equal.edits));
            kinds.extend(equal.kinds);
            remaining.extend(equal.remaining);
        }
        match common_edits(query, edits_by_variant) {
            Some(edits) if remaining.is_empty() => return Ok(Answer::Stored(Rewrite { edits, kinds })),
            Some(_) => {}
            // No one text suits every option of the variables.
            None => {
                remaining.clear();
                for variant in &variants {
                    remaining.extend(search.affected(&asked(query, variant))?);
                }
            }
        }
        Ok(self.without_equal(query, remaining))
    }

    /// The answer of a query for whose `reads` storage has no equal.
    fn without_equal(&self, query: &Query, reads: Vec<Read>) -> Answer {
        let from_history = if !query.place.kind.may_read_history() {
            Err("only an evaluator that asks the query API gets history")
        } else if self.job.history == History::Off {
            Err("history is off")
        } else {
            reads.iter().try_for_each(|read| self.is_in_history(read))
        };
        let Err(reason) = from_history else { return Answer::History };
        let advice = reads.iter().find_map(|read| self.advice_on_other_jobs(read)).unwrap_or_default();
        Answer::Lost(Obstacle { reason: format!("{reason}{advice}"), reads })
    }

    /// Whether history has this job's series that the read finds. If not, why.
    fn is_in_history(&self, read: &Read) -> Result<(), &'static str> {
        let is_recorded = |name: &str| name == "up" || !is_never_scraped(name);
        match self.checker.judge.asks_for(read) {
            AsksFor::OtherName | AsksFor::OtherJob => {
                Err("its matcher on `job` does not accept the job that is being migrated")
            }
            AsksFor::ThisJob if read.selection.name.as_deref().is_none_or(is_recorded) => Ok(()),
            _ if read.selection.name.as_deref() == Some("up") => Ok(()),
            _ if self.checker.judge.reads_scraped_series(read) => Ok(()),
            _ => Err("nothing shows that this job scrapes the series, so history may lack them"),
        }
    }

    /// A sentence to follow an obstacle, if narrowing the read to this job may remove it.
    fn advice_on_other_jobs(&self, read: &Read) -> Option<String> {
        let overlaps = self.other_jobs.overlaps(read);
        let Overlap { metric, job_name, .. } = overlaps.first()?;
        match (&self.job.name, self.checker.judge.asks_for(read)) {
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
}

fn asked<'v>(query: &Query, variant: &'v Variant) -> Asked<'v> {
    Asked { text: variant.text(), tree: &variant.tree, need: &variant.need, asker: query.place.kind.asker() }
}
