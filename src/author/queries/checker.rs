//! Puts a verdict on each query: over its selectors, every way of serving, and the rules that it builds on.

use std::collections::BTreeSet;
use std::time::SystemTime;

use super::effect::{Change, Effect};
use super::finding::{Checked, Finding, Verdict};
use super::job::{JOB, Job, Scenario, TARGET_UP, Targets};
use super::promql::{self, Join, Read};
use super::reading::{Reader, Reading, is_never_scraped};
use super::report::Report;
use super::sample::Sample;
use super::serving::{AsksFor, Serving};
use super::sources::{Query, Role};

/// Judges every query against every job: as the rules stand `now`, and after each `until` to come.
pub fn check(queries: &[Query], jobs: &[Job], sample: Option<&Sample>, now: SystemTime) -> Report {
    Checker::new(queries, jobs, sample, now).check(queries)
}

/// The labels that the queries ask of the sample's metrics, and that only a target can have given them.
pub fn likely_target_labels(queries: &[Query], job: &Job, sample: &Sample) -> BTreeSet<String> {
    let reads: Vec<Read> =
        queries.iter().flat_map(|it| promql::reads(it, sample.label_names())).flatten().collect();
    job.likely_target_labels(sample, &Vec::from_iter(&reads))
}

/// Judges the queries that it was made with, and rewritten forms of them.
pub struct Checker<'a> {
    jobs: Vec<JobChecker<'a>>,
    /// The labels that series are known to have.
    labels: BTreeSet<String>,
    has_sample: bool,
}

struct JobChecker<'a> {
    job: &'a Job,
    /// Some query asks for this job's series by the job's name, so that is its name in Prometheus too.
    is_called_by_name: bool,
    other_names: Vec<&'a str>,
    /// One list for the rules at `now`, and one for after each later `until`.
    /// Each list has a reader for each way in which the targets may be scraped.
    readers: Vec<Vec<Reader<'a>>>,
    now: SystemTime,
}

impl<'a> Checker<'a> {
    pub fn new(
        queries: &[Query],
        jobs: &'a [Job],
        sample: Option<&'a Sample>,
        now: SystemTime,
    ) -> Checker<'a> {
        let mut labels = sample.map(|sample| sample.label_names().clone()).unwrap_or_default();
        labels.extend(jobs.iter().flat_map(|job| job.target_labels.iter().flatten().cloned()));
        let reads: Vec<Read> =
            queries.iter().flat_map(|query| promql::reads(query, &labels)).flatten().collect();
        let reads: Vec<&Read> = reads.iter().collect();
        let records = queries.iter().filter(|query| query.place.kind == Role::Record);
        let recorded: BTreeSet<String> = records.map(|query| query.place.name.clone()).collect();

        let job_checker = |job: &'a Job| {
            let likely = sample.map(|sample| job.likely_target_labels(sample, &reads)).unwrap_or_default();
            // `One` stands in for `Separate`, since it has the same findings and those about `instance` too.
            let possible = job.targets.map_or(vec![Targets::Merged, Targets::One], |targets| vec![targets]);
            let readers_at = |when| {
                let scenarios = possible.iter().map(|targets| Scenario::new(job, when, *targets, &likely));
                Vec::from_iter(
                    scenarios.map(|scenario| Reader::new(scenario, sample, &reads, recorded.clone())),
                )
            };
            let ends: BTreeSet<_> =
                job.plan.rules.iter().filter_map(|rule| rule.until).filter(|end| *end > now).collect();
            let readers: Vec<_> = [now].into_iter().chain(ends).map(readers_at).collect();
            let calls_it = |read: &&Read| {
                job.name.as_ref().is_some_and(|name| names_job(read, name))
                    && read.selection.name.as_ref().is_some_and(|name| readers[0][0].is_surely_ours(name))
            };
            let names = jobs.iter().filter_map(|job| job.name.as_deref());
            let other_names = names.filter(|name| Some(*name) != job.name.as_deref()).collect();
            JobChecker { job, is_called_by_name: reads.iter().any(calls_it), other_names, readers, now }
        };
        Checker { jobs: jobs.iter().map(job_checker).collect(), labels, has_sample: sample.is_some() }
    }

    pub fn check(&self, queries: &[Query]) -> Report {
        let reads: Vec<_> = queries.iter().map(|query| promql::reads(query, &self.labels)).collect();
        let mut checked: Vec<_> = queries.iter().map(Checked::new).collect();
        for (reads, checked) in reads.iter().zip(&mut checked) {
            match reads {
                Ok(reads) => self.jobs.iter().for_each(|job| job.judge(reads, checked)),
                Err(problem) => {
                    let fix = "Correct it, pass it in a form that is read, or accept it in a --baseline.";
                    checked.add(Finding::new(Verdict::Unreadable, problem, fix));
                }
            }
        }
        inherit(&reads, &mut checked);
        Report { queries: checked, with_sample: self.has_sample, skipped_files: Vec::new() }
    }

    /// The query's reads, each with the number of its selector.
    pub fn numbered_reads(&self, query: &Query) -> Result<Vec<Read>, String> {
        promql::numbered_reads(query, &self.labels)
    }

    /// The verdict that these reads of the query earn it, apart from what it inherits.
    pub fn verdict(&self, query: &Query, reads: &[Read]) -> Verdict {
        let mut checked = Checked::new(query);
        self.jobs.iter().for_each(|job| job.judge(reads, &mut checked));
        checked.verdict
    }

    fn readers(&self) -> impl Iterator<Item = &Reader<'a>> {
        self.jobs.iter().flat_map(|job| job.readers.iter().flatten())
    }

    /// The other names under which the sample shows the metric to be served.
    pub fn other_names(&self, name: &str) -> BTreeSet<&str> {
        self.readers().flat_map(|reader| reader.other_names(name)).collect()
    }

    /// Whether the sample shows that `new` finds among the rules' output what `old` finds in the scrape.
    pub fn is_replacement(&self, old: &Read, new: &Read) -> bool {
        self.readers().all(|reader| reader.is_replacement(old, new))
    }

    /// Whom the read asks for, as the first job sees it.
    pub fn asks_for(&self, read: &Read) -> AsksFor {
        self.jobs.first().map_or(AsksFor::AnyJob, |job| job.asks_for(read))
    }

    /// Whether the sample or the rules show that a job scrapes series which the read may find.
    pub fn reads_scraped_series(&self, read: &Read) -> bool {
        self.readers().any(|reader| match &read.selection.name {
            Some(name) => !is_never_scraped(name) && reader.is_surely_ours(name),
            None => reader.read(read).is_in_sample,
        })
    }
}

/// Whether the read has a matcher that spells out jobs, and this one is among them.
fn names_job(read: &Read, job: &str) -> bool {
    let mut matchers = read.selection.matchers_of(JOB);
    matchers.any(|matcher| {
        matcher.is_positive() && !matcher.is_about_presence() && matcher.accepts(job) == Some(true)
    })
}

impl JobChecker<'_> {
    fn asks_for(&self, read: &Read) -> AsksFor {
        let Some(name) = &self.job.name else { return AsksFor::AnyJob };
        let matchers = || read.selection.matchers_of(JOB);
        if matchers().all(|matcher| matcher.accepts(name) != Some(false)) {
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

    fn judge(&self, reads: &[Read], checked: &mut Checked) {
        for readers in &self.readers {
            let when = readers[0].scenario.when;
            let from = (when > self.now).then(|| humantime::format_rfc3339_seconds(when).to_string());
            let each: Vec<_> = readers.iter().map(|reader| self.findings(reader, reads, checked)).collect();
            let findings = match &each[..] {
                [merged, separate] => whichever_way(merged, separate),
                _ => each.concat(),
            };
            for finding in findings {
                checked.add(Finding { job: self.job.name.clone(), from: from.clone(), ..finding });
            }
        }
    }

    fn findings(&self, reader: &Reader<'_>, reads: &[Read], checked: &mut Checked) -> Vec<Finding> {
        let knows_target_up = reads.iter().any(|read| read.selection.name.as_deref() == Some(TARGET_UP));
        let role = checked.place.kind;
        let selectors = reads.iter().map(|read| Serving {
            reader,
            read,
            asks_for: self.asks_for(read),
            role,
            knows_target_up,
        });
        let (from_history, stored): (Vec<_>, Vec<_>) = selectors.partition(Serving::reads_history);
        let mut findings: Vec<_> = from_history.iter().flat_map(Serving::history_findings).collect();
        findings.extend(from_history.iter().filter_map(|it| it.instance_in_history(!stored.is_empty())));
        let readings: Vec<_> =
            stored.iter().map(|selector| (selector.read, reader.read(selector.read))).collect();
        checked.in_sample |=
            !from_history.is_empty() || readings.iter().any(|(_, reading)| reading.is_in_sample);
        for (selector, (read, reading)) in stored.iter().zip(&readings) {
            let of_rules =
                reading.effects.0.iter().filter_map(|effect| self.finding(effect, read, reading, &readings));
            match selector.asks_for {
                AsksFor::OtherJob if !reading.is_in_sample => {}
                AsksFor::OtherJob => {
                    let condition = format!("{} means this job", selector.job_matchers());
                    findings.extend(
                        of_rules.map(|it| it.only_if(&condition, "If it is another job's, nothing changes.")),
                    );
                }
                _ => findings.extend(of_rules),
            }
            findings.extend(selector.findings(reading));
        }
        findings
    }

    fn finding(
        &self,
        effect: &Effect,
        read: &Read,
        reading: &Reading,
        all: &[(&Read, Reading)],
    ) -> Option<Finding> {
        let (mut verdict, mut reason) = effect.judge(read)?;
        let (mut cause, mut fix) = effect.change.cause_and_fix();
        if verdict == Verdict::Changed && read.need.joins.iter().any(|join| unpairs(effect, join, all)) {
            verdict = Verdict::Broken;
            reason += ", so that the two sides of a vector match no longer pair up";
        }
        let replacements = reading.replacements.get(&effect.metric).filter(|names| !names.is_empty());
        if let Some(names) = replacements.filter(|_| matches!(effect.change, Change::Dropped { .. })) {
            reason += &format!("; {} is served in its place", Vec::from_iter(names.clone()).join(" or "));
            cause = "drops series whose total is served under another name".into();
            fix =
                "`promprune migrate` reads the total where it gives the same answer, and otherwise history."
                    .into();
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
fn unpairs(effect: &Effect, join: &Join, readings: &[(&Read, Reading)]) -> bool {
    let (Change::Gained(label) | Change::Removed(label)) = &effect.change else { return false };
    let opposite = |read: &Read| read.need.joins.iter().any(|own| own.id == join.id && own.left != join.left);
    let mut other_side = readings.iter().filter(|(read, _)| opposite(read)).flat_map(|(_, it)| &it.effects.0);
    join.labels.contains(label) && !other_side.any(|other| other.change == effect.change)
}

/// A query that reads a recorded metric, or `ALERTS`, is no safer than the rule that writes it.
fn inherit(reads: &[Result<Vec<Read>, String>], checked: &mut [Checked]) {
    let writes = |writer: &Checked, read: &Read| match writer.place.kind {
        Role::Record => read.selection.matches_name(&writer.place.name),
        Role::Alert => {
            ["ALERTS", "ALERTS_FOR_STATE"].iter().any(|name| read.selection.matches_name(name))
                && read
                    .selection
                    .matchers_of("alertname")
                    .all(|matcher| matcher.accepts(&writer.place.name) != Some(false))
        }
        _ => false,
    };
    let mut pending: Vec<_> = (0..checked.len()).collect();
    while let Some(writer) = pending.pop() {
        let source = &checked[writer];
        let is_rule = matches!(source.place.kind, Role::Record | Role::Alert);
        let Some(cause) = source.findings.first().filter(|_| is_rule) else { continue };
        let inherited = Finding {
            verdict: if source.verdict == Verdict::Unreadable { Verdict::Undecided } else { source.verdict },
            reason: format!(
                "it reads the {} {}, which is {}",
                source.place.kind, source.place.name, source.verdict
            ),
            cause: "the query reads what an affected rule writes".into(),
            fix: "Fix that alert or recording rule.".into(),
            ..cause.clone()
        };
        let reads_it =
            |at: &usize| *at != writer && reads[*at].iter().flatten().any(|read| writes(source, read));
        for reader in (0..checked.len()).filter(reads_it).collect::<Vec<_>>() {
            if checked[reader].verdict < inherited.verdict {
                pending.push(reader);
            }
            checked[reader].add(inherited.clone());
        }
    }
}
