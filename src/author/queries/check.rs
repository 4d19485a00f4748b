//! Puts a verdict on each query: over its selectors, every job, and the rules that it builds on.

use std::collections::BTreeSet;
use std::time::SystemTime;

use super::effect::{Change, Effect, Verdict};
use super::promql::{self, Join, Read};
use super::reader::{Reader, Reading};
use super::report::{Checked, Finding, Report};
use super::{Job, Query, Role, Sample};

/// Judges every query against every job: as the rules stand `now`, and after each `until` to come.
pub fn check(queries: &[Query], jobs: &[Job], sample: Option<&Sample>, now: SystemTime) -> Report {
    let reads: Vec<_> = queries.iter().map(promql::reads).collect();
    let mut checked: Vec<_> = queries.iter().map(Checked::new).collect();
    let records = queries.iter().filter(|query| query.place.kind == Role::Record);
    let recorded = records.map(|query| query.place.name.as_str()).collect();
    let all_reads: Vec<&Read> = reads.iter().flatten().flatten().collect();

    for job in jobs {
        let ends: BTreeSet<_> =
            job.plan.rules.iter().filter_map(|rule| rule.until).filter(|end| *end > now).collect();
        for when in [now].into_iter().chain(ends) {
            let reader = Reader { job, sample, when, recorded: &recorded };
            let mut all_readings = reader.read_all(&all_reads).into_iter();
            let from = (when > now).then(|| humantime::format_rfc3339_seconds(when).to_string());
            for (reads, checked) in reads.iter().zip(&mut checked) {
                let readings: Vec<_> = reads.iter().flatten().zip(&mut all_readings).collect();
                checked.in_sample |= readings.iter().any(|(_, reading)| reading.seen);
                for finding in findings(job, &readings) {
                    checked.add(Finding { job: job.name.clone(), from: from.clone(), ..finding });
                }
            }
        }
    }
    for (reads, checked) in reads.iter().zip(&mut checked) {
        if let Err(problem) = reads {
            checked.add(Finding::new(Verdict::Unreadable, problem.clone()));
        }
    }
    inherit(&reads, &mut checked);
    Report { queries: checked, with_sample: sample.is_some() }
}

fn findings(job: &Job, readings: &[(&Read, Reading)]) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (read, reading) in readings {
        for effect in &reading.effects.0 {
            let Some((mut verdict, mut reason)) = effect.judge(read) else { continue };
            if verdict == Verdict::Changed
                && read.need.joins.iter().any(|join| unpairs(effect, join, readings))
            {
                verdict = Verdict::Broken;
                reason += ", so that the two sides of a vector match no longer pair up";
            }
            let replacements = reading.replacements.get(&effect.metric).filter(|names| !names.is_empty());
            if let Some(names) = replacements.filter(|_| matches!(effect.change, Change::Dropped { .. })) {
                reason += &format!("; {} is served in its place", Vec::from_iter(names.clone()).join(" or "));
            }
            let rule = effect.rule.map(|rule| &job.plan.rules[rule]);
            reason = rule.map_or_else(
                || format!("the rule set {reason}"),
                |rule| format!("rule {} {reason}", rule.name),
            );
            if let Some(doubt) = &effect.doubt {
                (verdict, reason) = (Verdict::Undecided, format!("{verdict} if {doubt}: {reason}"));
            }
            findings.push(Finding {
                metric: Some(effect.metric.clone()),
                rule: rule.map(|rule| rule.name.clone()),
                location: rule.map(|rule| rule.location.to_string()),
                ..Finding::new(verdict, reason)
            });
        }
        findings.extend(
            reading.of_serving.iter().map(|(verdict, reason)| Finding::new(*verdict, reason.clone())),
        );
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
                    .tests_of("alertname")
                    .all(|test| test.accepts(&writer.place.name) != Some(false))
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
