//! Finds the cheapest rules that, put before the job's own, save the alerts and recording rules that are left.
//!
//! Each metric that they lack has a few ways to be served. The search starts with the cheapest of each, and takes a
//! metric's next way for as long as the query check finds that an alert still lacks it, or that another query is harmed.

use std::collections::{BTreeMap, BTreeSet};
use std::time::SystemTime;

use super::other_jobs::OtherJob;
use super::outcome::{Keep, Saved};
use super::rewrite::{Answer, Rewriter};
use crate::author::queries::{Checked, Query};
use crate::author::suggest::{Way, extra_rules, ways_to_serve};
use crate::memory::MemoryLimit;
use crate::promql::{self, selector_text};
use crate::query_check::needs::{self, Need, Read};
use crate::query_check::{Asker, Job, Targets, Verdict};
use crate::rules::{self, Source};

pub const KEEP_FILE: &str = "keep.yaml";

pub(super) struct KeepSearch<'a> {
    /// For the job's rules as they are.
    pub rewriter: &'a Rewriter<'a>,
    pub other_jobs: &'a [OtherJob],
    /// As they are written under `--out`.
    pub queries: &'a [Query],
    pub answers: &'a [Answer],
    pub now: SystemTime,
}

/// What the queries that are left lack of one metric.
#[derive(Default)]
struct Lack {
    /// Each with the index of its query.
    reads: Vec<(usize, Read)>,
    /// Those that have not failed, the cheapest first. There is always one.
    ways: Vec<Way>,
}

type Lacks<'a> = BTreeMap<&'a str, Lack>;

impl<'a> KeepSearch<'a> {
    /// The rules, and the queries that they save, by index. `None` if no rule saves any.
    pub fn run(&self) -> Option<(Keep, Vec<(usize, Saved)>)> {
        let mut lacks = self.lacks();
        // Each round strikes out a way or a query, so this ends.
        while !lacks.is_empty() {
            let keep = self.rules_for(&lacks);
            let failures = match self.try_rules(&keep.yaml) {
                Some((checked, answers)) => match self.failures(&lacks, &checked, &answers) {
                    failures if failures.is_empty() => return Some((keep, self.saved(&answers))),
                    failures => failures,
                },
                None => lacks.iter().map(|(name, lack)| (*name, lack.queries())).collect(),
            };
            let mut given_up = BTreeSet::new();
            for (name, lack) in &mut lacks {
                match failures.get(name) {
                    Some(_) if lack.ways.len() > 1 => drop(lack.ways.remove(0)),
                    Some(queries) => given_up.extend(queries),
                    None => {}
                }
            }
            lacks.retain(|name, lack| {
                if !lack.queries().is_disjoint(&given_up) {
                    lack.reads.retain(|(query, _)| !given_up.contains(query));
                    lack.ways = self.ways(name, lack);
                }
                !lack.reads.is_empty()
            });
        }
        None
    }

    fn lacks(&self) -> Lacks<'a> {
        let mut lacks = Lacks::new();
        for (query, answer) in self.answers.iter().enumerate() {
            let Answer::Lost(obstacle) = answer else { continue };
            if self.queries[query].place.kind.may_read_history() {
                continue;
            }
            for read in obstacle.reads.iter().filter(|read| !read.asks_for_history()) {
                for name in self.metrics_lacking(read) {
                    lacks.entry(name).or_default().reads.push((query, read.clone()));
                }
            }
        }
        lacks.iter_mut().for_each(|(name, lack)| lack.ways = self.ways(name, lack));
        lacks
    }

    /// The sample's metrics in which the read notices a rule.
    fn metrics_lacking(&self, read: &Read) -> Vec<&'a str> {
        let notices_a_rule = |name: &&str| {
            let judgement = self.rewriter.checker.judge.judge(&[read.of_one_metric(name)], Asker::Rule);
            judgement.findings.iter().any(|finding| finding.rule.is_some())
        };
        let names = self.rewriter.sample.metrics().map(|(name, _)| name);
        names.filter(|name| read.selection.matches_name(name)).filter(notices_a_rule).collect()
    }

    fn ways(&self, name: &str, lack: &Lack) -> Vec<Way> {
        let reads = Vec::from_iter(lack.reads.iter().map(|(_, read)| read));
        let merges_targets = self.rewriter.job.targets == Some(Targets::Merged);
        ways_to_serve(self.rewriter.sample, name, &reads, self.is_dropped(name), merges_targets)
    }

    /// Whether the job's rules serve no series of this name.
    fn is_dropped(&self, name: &str) -> bool {
        let any_series = promql::parse(&format!("group({})", selector_text(name, [""; 0]))).ok();
        let reads = any_series.and_then(|tree| needs::reads(&tree, Need::everything()).ok());
        reads.is_some_and(|reads| self.rewriter.checker.judge.verdict(&reads, Asker::Rule) == Verdict::Broken)
    }

    fn rules_for(&self, lacks: &Lacks<'_>) -> Keep {
        let with_places = |lack: &'_ Lack| {
            let places = lack.queries().into_iter().map(|query| self.queries[query].place.to_string());
            (lack.ways[0].clone(), places.collect())
        };
        let ways = Vec::from_iter(lacks.values().map(with_places));
        Keep { yaml: extra_rules(&ways), series: ways.iter().map(|(way, _)| way.series()).sum() }
    }

    /// What a migration of the new queries would find with these rules in front. `None` if they do not load there.
    fn try_rules(&self, yaml: &str) -> Option<(Vec<Checked>, Vec<Answer>)> {
        let Rewriter { job, sample, .. } = *self.rewriter;
        let mut sources = (*job.plan.sources).clone();
        sources.files.insert(0, Source { name: KEEP_FILE.into(), text: yaml.to_owned().into() });
        let plan = rules::load_again(sources, &MemoryLimit::default()).ok()?;
        let job = Job { plan: plan.into(), ..job.clone() };
        Some(Rewriter::new(self.queries, &job, self.other_jobs, sample, self.now).answers(self.queries))
    }

    /// The metrics whose way will not do, each with the queries to give up if it has no other.
    fn failures(
        &self,
        lacks: &Lacks<'a>,
        checked: &[Checked],
        answers: &[Answer],
    ) -> BTreeMap<&'a str, BTreeSet<usize>> {
        let is_harmed = |query: &usize| {
            matches!(self.answers[*query], Answer::Stored(_))
                && checked[*query].verdict != Verdict::Unaffected
        };
        let harms = Vec::from_iter((0..checked.len()).filter(is_harmed).flat_map(|at| &checked[at].findings));
        let failing = |is_to_blame: &dyn Fn(&str, Option<&Answer>) -> bool| {
            let of_metric = |(name, lack): (&&'a str, &Lack)| {
                let mut queries = lack.queries();
                if harms.is_empty() || !is_to_blame(name, None) {
                    queries.retain(|query| {
                        matches!(answers[*query], Answer::Lost(_))
                            && is_to_blame(name, Some(&answers[*query]))
                    });
                }
                (!queries.is_empty()).then_some((*name, queries))
            };
            BTreeMap::from_iter(lacks.iter().filter_map(of_metric))
        };
        let named = failing(&|name, answer| match answer {
            Some(Answer::Lost(obstacle)) => {
                obstacle.reads.iter().any(|read| read.selection.matches_name(name))
            }
            _ => harms.iter().any(|harm| harm.metric.as_deref() == Some(name)),
        });
        // A failure that names none of the metrics may be the fault of any.
        if named.is_empty() { failing(&|_, _| true) } else { named }
    }

    fn saved(&self, answers: &[Answer]) -> Vec<(usize, Saved)> {
        let saved = |(query, answers): (usize, (&Answer, &Answer))| match answers {
            (Answer::Lost(_), new) if new.rewrite().is_some() => Some((query, Saved::OnceRewritten)),
            (Answer::Lost(_), Answer::Stored(_)) => Some((query, Saved::AsItIs)),
            _ => None,
        };
        self.answers.iter().zip(answers).enumerate().filter_map(saved).collect()
    }
}

impl Lack {
    fn queries(&self) -> BTreeSet<usize> {
        self.reads.iter().map(|(query, _)| *query).collect()
    }
}
