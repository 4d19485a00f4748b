//! Puts a verdict on a query: over its selectors, every job, every way of serving, and every `until` to come.

use std::collections::BTreeSet;
use std::time::SystemTime;

use super::effect::{Change, Effect};
use super::folds;
use super::job::{JOB, Job, TARGET_UP, Targets, is_never_scraped};
use super::needs::{Join, MatcherFacts, Read};
use super::sample::Sample;
use super::scenario::Scenario;
use super::selector::{SelectorEffects, SelectorJudge};
use super::serving::{Asker, AsksFor, ServedSelector};
use super::verdict::{Finding, Judgement, Verdict};

/// Judges any query against some jobs. Keep it for as long as the rules and the sample hold, since it remembers
/// what they do to each metric.
pub struct Judge<'a> {
    jobs: Vec<JobJudge<'a>>,
}

/// What the queries in use reveal about the job and about Prometheus. It may be empty.
#[derive(Default)]
pub struct KnownQueries {
    /// They show which labels targets have, and by which name the job goes.
    pub reads: Vec<Read>,
    /// The names that recording rules write.
    pub recorded: BTreeSet<String>,
}

struct JobJudge<'a> {
    job: &'a Job,
    /// Some query asks for this job's series by the job's name, so that is its name in Prometheus too.
    is_called_by_name: bool,
    other_names: Vec<&'a str>,
    /// The period from `now`, and one from each later `until`. Each has every way in which the targets may be scraped.
    periods: Vec<Vec<SelectorJudge<'a>>>,
    now: SystemTime,
}

impl<'a> Judge<'a> {
    pub fn new(
        jobs: &'a [Job],
        sample: Option<&'a Sample>,
        known: &KnownQueries,
        now: SystemTime,
    ) -> Judge<'a> {
        let job_judge = |job: &'a Job| {
            let likely =
                sample.map(|sample| job.likely_target_labels(sample, &known.reads)).unwrap_or_default();
            // `One` stands in for `Separate`, since it has the same findings and those about `instance` too.
            let ways = job.targets.map_or(vec![Targets::Merged, Targets::One], |targets| vec![targets]);
            let period = |when| {
                let scenarios =
                    ways.iter().map(|targets| Scenario::new(job, sample, when, *targets, &likely));
                Vec::from_iter(scenarios.map(|scenario| SelectorJudge::new(scenario, known.recorded.clone())))
            };
            let ends: BTreeSet<_> =
                job.plan.rules.iter().filter_map(|rule| rule.until).filter(|end| *end > now).collect();
            let periods: Vec<_> = [now].into_iter().chain(ends).map(period).collect();
            let is_called_by_name = known.reads.iter().any(|read| {
                job.name.as_ref().is_some_and(|name| names_job(read, name))
                    && read.selection.name.as_ref().is_some_and(|name| periods[0][0].is_surely_ours(name))
            });
            let names = jobs.iter().filter_map(|job| job.name.as_deref());
            let other_names = names.filter(|name| Some(*name) != job.name.as_deref()).collect();
            JobJudge { job, is_called_by_name, other_names, periods, now }
        };
        Judge { jobs: jobs.iter().map(job_judge).collect() }
    }

    /// Judges the query that has these reads.
    pub fn judge(&self, reads: &[Read], asker: Asker) -> Judgement {
        let mut judgement = Judgement::default();
        self.jobs.iter().for_each(|job| job.judge(reads, asker, &mut judgement));
        judgement
    }

    pub fn verdict(&self, reads: &[Read], asker: Asker) -> Verdict {
        self.judge(reads, asker).verdict
    }

    fn selector_judges(&self) -> impl Iterator<Item = &SelectorJudge<'a>> {
        self.jobs.iter().flat_map(|job| job.periods.iter().flatten())
    }

    /// The other names under which the sample shows the metric to be served.
    pub fn other_names(&self, name: &str) -> BTreeSet<&str> {
        self.selector_judges().flat_map(|judge| judge.sampled_other_names(name)).collect()
    }

    /// The [other names](Self::other_names) of all of the sample's metrics.
    pub fn all_other_names(&self) -> BTreeSet<&str> {
        self.selector_judges().flat_map(SelectorJudge::new_names).collect()
    }

    /// Whether the sample shows that `new` finds among the rules' output what `old` finds in the scrape.
    pub fn is_replacement(&self, old: &Read, new: &Read) -> bool {
        self.selector_judges().all(|judge| judge.is_replacement(old, new))
            && self.jobs.iter().all(|judge| folds::findings(&judge.job.folds, new).next().is_none())
    }

    /// Whom the read asks for, as the first job sees it.
    pub fn asks_for(&self, read: &Read) -> AsksFor {
        self.jobs.first().map_or(AsksFor::AnyJob, |job| job.asks_for(read))
    }

    /// Whether the sample or the rules show that a job scrapes series which the read may find.
    pub fn reads_scraped_series(&self, read: &Read) -> bool {
        self.selector_judges().any(|judge| match &read.selection.name {
            Some(name) => !is_never_scraped(name) && judge.is_surely_ours(name),
            None => judge.effects_on(read).is_in_sample,
        })
    }
}

/// Whether the read has a matcher that spells out jobs, and this one is among them.
fn names_job(read: &Read, job: &str) -> bool {
    let mut matchers = read.selection.matchers_of(JOB);
    matchers.any(|matcher| matcher.is_positive() && !matcher.is_about_presence() && matcher.matches(job))
}

impl JobJudge<'_> {
    fn asks_for(&self, read: &Read) -> AsksFor {
        let Some(name) = &self.job.name else { return AsksFor::AnyJob };
        let matchers = || read.selection.matchers_of(JOB);
        if matchers().all(|matcher| matcher.matches(name)) {
            if matchers().any(|matcher| matcher.is_exactly(name)) {
                AsksFor::ThisJob
            } else {
                AsksFor::AnyJob
            }
        } else if self.is_called_by_name || self.other_names.iter().any(|other| names_job(read, other)) {
            AsksFor::OtherJob
        } else {
            AsksFor::OtherName
        }
    }

    fn judge(&self, reads: &[Read], asker: Asker, judgement: &mut Judgement) {
        for ways in &self.periods {
            let when = ways[0].scenario.when;
            let from = (when > self.now).then(|| crate::rules::format_time(when));
            let each: Vec<_> =
                ways.iter().map(|way| self.findings(way, reads, asker, &mut judgement.in_sample)).collect();
            let findings = match &each[..] {
                [merged, separate] => whichever_way(merged, separate),
                _ => each.concat(),
            };
            for finding in findings {
                judgement.add(Finding { job: self.job.name.clone(), from: from.clone(), ..finding });
            }
        }
    }

    fn findings(
        &self,
        judge: &SelectorJudge<'_>,
        reads: &[Read],
        asker: Asker,
        in_sample: &mut bool,
    ) -> Vec<Finding> {
        let knows_target_up = reads.iter().any(|read| read.selection.name.as_deref() == Some(TARGET_UP));
        let selectors = reads.iter().map(|read| ServedSelector {
            judge,
            read,
            asks_for: self.asks_for(read),
            asker,
            knows_target_up,
        });
        let (from_history, stored): (Vec<_>, Vec<_>) = selectors.partition(ServedSelector::reads_history);
        let mut findings: Vec<_> = from_history.iter().flat_map(ServedSelector::history_findings).collect();
        findings.extend(
            from_history.iter().filter_map(|selector| selector.instance_in_history(!stored.is_empty())),
        );
        let all: Vec<_> =
            stored.iter().map(|selector| (selector.read, judge.effects_on(selector.read))).collect();
        *in_sample |= !from_history.is_empty() || all.iter().any(|(_, found)| found.is_in_sample);
        for (selector, (read, found)) in stored.iter().zip(&all) {
            let of_rules =
                found.effects.0.iter().filter_map(|effect| self.finding(judge, effect, read, &all));
            let of_rules = of_rules.chain(folds::findings(&self.job.folds, read));
            match selector.asks_for {
                AsksFor::OtherJob if !found.is_in_sample => {}
                AsksFor::OtherJob => {
                    let condition = format!("{} means this job", selector.job_matchers());
                    let fix = "If it is another job's, nothing changes.";
                    findings.extend(of_rules.map(|finding| finding.only_if(&condition, fix)));
                }
                _ => findings.extend(of_rules),
            }
            findings.extend(selector.findings(found));
        }
        findings
    }

    /// `None` if the effect does the query no harm. `all` has the effects on each of the query's selectors.
    fn finding(
        &self,
        judge: &SelectorJudge<'_>,
        effect: &Effect,
        read: &Read,
        all: &[(&Read, SelectorEffects)],
    ) -> Option<Finding> {
        let (mut verdict, mut reason) = effect.judge(read)?;
        let (mut cause, mut fix) = effect.change.cause_and_fix();
        if verdict == Verdict::Changed && read.need.joins.iter().any(|join| unpairs(effect, join, all)) {
            verdict = Verdict::Broken;
            reason += ", so that the two sides of a vector match no longer pair up";
        }
        let is_dropped = matches!(effect.change, Change::Dropped { .. });
        let names = if is_dropped { judge.other_names(&effect.metric) } else { BTreeSet::new() };
        if !names.is_empty() {
            reason += &format!("; {} is served in its place", Vec::from_iter(names).join(" or "));
            cause = "drops series whose total is served under another name".into();
            fix =
                "The query API reads the total where it gives the same answer, and otherwise history.".into();
        }
        let rule = effect.rule.map(|rule| &self.job.plan.rules[rule]);
        let subject = rule.map_or("the rule set".into(), |rule| format!("rule {}", rule.name));
        let finding = Finding {
            cause: format!("{subject} {cause}"),
            metric: Some(effect.metric.clone()),
            rule: rule.map(|rule| rule.name.clone()),
            location: rule.map(|rule| rule.location.to_string()),
            ..Finding::new(verdict, format!("{subject} {reason}"), fix)
        };
        Some(match &effect.assumption {
            Some(assumption) => {
                finding.only_if(assumption, "Give a sample that has these series, with --sample.")
            }
            None => finding,
        })
    }
}

/// Joins the findings for merged and for separate targets. One that only one of them has is undecided, unless
/// the other's verdict is as bad for another reason.
fn whichever_way(merged: &[Finding], separate: &[Finding]) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (own, other, is_merged) in [(separate, merged, false), (merged, separate, true)] {
        let condition = if is_merged { "merged" } else { "scraped one by one" };
        let worst = other.iter().map(|finding| finding.verdict).max().unwrap_or(Verdict::Unaffected);
        findings.extend(own.iter().cloned().map(|finding| match finding.verdict {
            _ if other.contains(&finding) => finding,
            verdict if !is_merged && verdict.min(worst) > Verdict::Undecided => {
                Finding { verdict: verdict.min(worst), ..finding }
            }
            _ => Finding {
                cause: "it is not known whether the job merges its targets".into(),
                location: None,
                ..finding.only_if(
                    &format!("the targets are {condition}"),
                    "Say how Prometheus scrapes them, with --config, or with --targets merged, separate or one.",
                )
            },
        }));
    }
    findings
}

/// Whether the effect adds or removes a matched label on this side of the join alone.
fn unpairs(effect: &Effect, join: &Join, all: &[(&Read, SelectorEffects)]) -> bool {
    let (Change::Gained(label) | Change::Removed(label)) = &effect.change else { return false };
    let opposite = |read: &Read| read.need.joins.iter().any(|own| own.id == join.id && own.left != join.left);
    let mut other_side =
        all.iter().filter(|(read, _)| opposite(read)).flat_map(|(_, found)| &found.effects.0);
    join.labels.contains(label) && !other_side.any(|other| other.change == effect.change)
}
