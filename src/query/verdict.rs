//! Asks the query check what the store has for a query, for each job and each time.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::hash::BuildHasher;

use foldhash::quality::FixedState;

use super::api::Context;
use super::job::{JobView, Judged, Rules};
use super::route::{Difference, InStore, Timeline};
use super::threads::RUNTIME;
use crate::history::{TimeRange, Timestamp};
use crate::model::NAME_LABEL;
use crate::promql::ast::{Expr, ExprKind, VectorSelector};
use crate::promql::{Matcher, Operator, edited, parse, selector_text};
use crate::query_check::equal::{Asked, EqualKind, Search};
use crate::query_check::needs::{Need, Read};
use crate::query_check::{Asker, JOB, Judge, Verdict, is_never_scraped};
use crate::rules::{Fold, Sum};
use crate::text::printable;

/// A query, or one selector of a call that lists labels.
pub struct Question<'a> {
    pub text: &'a str,
    pub tree: &'a Expr,
    pub need: Need,
    /// The times that it reads.
    pub range: TimeRange,
    pub may_be_rewritten: bool,
}

impl Question<'_> {
    /// Asks about one selector of the query `text`, as if its series were shown as they are.
    pub fn about_selector<T>(
        text: &str,
        selector: &VectorSelector,
        range: TimeRange,
        ask: impl FnOnce(&Question) -> T,
    ) -> Option<T> {
        let text = &text[selector.span.clone()];
        let tree = parse(text).ok()?;
        Some(ask(&Question { text, tree: &tree, need: Need::everything(), range, may_be_rewritten: false }))
    }
}

pub struct Verdicts {
    pub timeline: Timeline,
    /// The positions of the jobs whose rules change the answer at some time.
    pub jobs: BTreeSet<usize>,
    /// False if it needs what history does not record, or a job that keeps none.
    pub history_can_answer: bool,
    /// What is assumed without being known.
    pub infos: Vec<String>,
}

/// What one set of rules does to the question.
struct Finding {
    in_store: InStore,
    /// It reads a series that Prometheus makes about a scrape.
    is_about_the_scrape: bool,
    /// The metrics that an equal query may read under another name.
    renamed: Vec<Read>,
}

impl Verdicts {
    pub fn unaffected() -> Verdicts {
        let timeline = Timeline::always(InStore::Same);
        Verdicts { timeline, jobs: BTreeSet::new(), history_can_answer: true, infos: Vec::new() }
    }

    /// Adds what the rules do to a question. It may wait for the disk and the store.
    pub fn add(&mut self, question: &Question, context: &Context) {
        let mut renamed = Vec::new();
        for (position, job) in context.jobs.iter().enumerate() {
            let mut selectors = question.tree.selectors();
            if !selectors.any(|selector| job.may_be_asked_for(selector.matchers_with_name().iter())) {
                continue;
            }
            let timeline = self.timeline_of(job, question, &mut renamed);
            if timeline.0.iter().any(|(_, in_store)| *in_store != InStore::Same) {
                self.jobs.insert(position);
                self.history_can_answer &= job.history.is_some();
                self.timeline = self.timeline.join(&timeline);
            }
        }
        let has_equal = self.timeline.0.iter().any(|(_, in_store)| matches!(in_store, InStore::Equal(_)));
        if has_equal && let Some(reason) = self.other_jobs_with(&renamed, question.range, context) {
            for (_, in_store) in &mut self.timeline.0 {
                if let InStore::Equal(_) = in_store {
                    *in_store = InStore::Differs(Difference {
                        closest: None,
                        reason: reason.clone().into(),
                        is_total: false,
                    });
                }
            }
        }
    }

    fn timeline_of(&mut self, job: &JobView, question: &Question, renamed: &mut Vec<Read>) -> Timeline {
        let range = Timeline::with_margins(question.range);
        let periods = job.rules_over_time();
        let has_change = periods[1..].iter().any(|(start, _)| (range.start..=range.end).contains(start));
        let mut timeline = Vec::new();
        for (at, &(start, rules)) in periods.iter().enumerate() {
            let end = periods.get(at + 1).map_or(TimeRange::ALL.end, |(next, _)| *next);
            if !range.overlaps(TimeRange { start, end }) {
                continue;
            }
            // Whether the raw series matter at all is up to the rules that followed.
            let (since, judged) = if rules == Rules::None { periods[at + 1] } else { (start, rules) };
            let mut finding = find(job, judged, since, question);
            if has_change
                && finding.in_store == InStore::Same
                && rates_replaced_series(job, judged, since, question)
                && let Ok(judge) = job.judge(judged, since)
            {
                finding.in_store = same_within_period(judge.borrow_owner());
            }
            self.history_can_answer &= !finding.is_about_the_scrape;
            renamed.extend(finding.renamed);
            let name = printable(job.name());
            let unsure = |query, reason: String| {
                InStore::Differs(Difference { closest: query, reason: reason.into(), is_total: false })
            };
            let follows_a_record = periods[..at].iter().any(|(_, rules)| matches!(rules, Rules::Recorded(_)));
            let in_store = match (finding.in_store, rules) {
                (InStore::Same | InStore::SameWithinPeriod(_), Rules::Unknown)
                    if follows_a_record
                        && job.facts.spec.budget().is_some()
                        && reads_known_metric(job, question.tree) =>
                {
                    unsure(None, format!("the folds of job {name} from {start} on are not known"))
                }
                (InStore::Same, Rules::Unknown) if reads_known_metric(job, question.tree) => {
                    self.infos.push(format!(
                        "the rules of job {name} before {end} are taken to be the present ones"
                    ));
                    InStore::Same
                }
                (InStore::Same, _) => InStore::Same,
                (_, Rules::None) => InStore::Raw,
                (InStore::Equal(_), _) if job.stored.since.is_none() => {
                    unsure(None, format!("the store has not been seen to scrape job {name} from promprune"))
                }
                (InStore::Equal(query), Rules::Unknown) => {
                    unsure(Some(query), format!("the rules of job {name} before {end} are not known"))
                }
                (in_store, _) => in_store,
            };
            timeline.push((if timeline.is_empty() { TimeRange::ALL.start } else { start }, in_store));
        }
        Timeline(timeline)
    }

    /// A total under another name has only our jobs' share. This says why it will not do, if others have the metric too.
    fn other_jobs_with(&self, renamed: &[Read], range: TimeRange, context: &Context) -> Option<String> {
        const LOOKBACK: std::time::Duration = std::time::Duration::from_mins(5);
        let ours = BTreeSet::from_iter(self.jobs.iter().flat_map(|&job| &context.jobs[job].stored.jobs));
        let selector = |read: &Read| {
            let on_job = Vec::from_iter(read.selection.matchers_of(JOB).cloned());
            let others = other_jobs(&on_job, &ours)?;
            Some(selector_text(read.selection.name.as_ref()?, on_job.into_iter().chain([others])))
        };
        let selectors = BTreeSet::from_iter(renamed.iter().filter_map(selector));
        if selectors.is_empty() {
            return None;
        }
        let mut parameters = Vec::from_iter(selectors.into_iter().map(|selector| ("match[]", selector)));
        let times = [("start", range.start - LOOKBACK), ("end", range.end)];
        parameters.extend(times.map(|(name, time)| (name, time.seconds().to_string())));
        let answer = RUNTIME.block_on(context.store.as_ref()?.ask(&context.request, "labels", &parameters));
        match answer.and_then(|answer| answer.parse::<Vec<String>>()) {
            // VictoriaMetrics always lists the name.
            Ok(labels) if labels.iter().all(|label| label == NAME_LABEL) => None,
            Ok(_) => Some(
                "the rules serve a total under another name, and other jobs have the metric too".to_owned(),
            ),
            Err(error) => Some(error.to_string()),
        }
    }
}

/// A matcher for all jobs but ours. `None` if the matchers let no other through.
pub fn other_jobs(matchers: &[Matcher], ours: &BTreeSet<&String>) -> Option<Matcher> {
    let mut listed =
        matchers.iter().filter(|matcher| matcher.label() == JOB).filter_map(Matcher::listed_values);
    let asks_only_for_ours = listed.any(|jobs| jobs.iter().all(|job| ours.contains(job)));
    (!asks_only_for_ours).then(|| Matcher::one_of(JOB, Operator::NotMatches, ours))
}

pub fn reads_known_metric(job: &JobView, tree: &Expr) -> bool {
    tree.selectors()
        .any(|selector| job.facts.outline.names_matching(&selector.matchers_with_name()).next().is_some())
}

fn same_within_period(judged: &Judged) -> InStore {
    InStore::SameWithinPeriod(FixedState::default().hash_one(&judged.job[0].plan.sources))
}

/// Whether the query takes the rate of series that the rules replace, in a way that counts the old series and the new
/// one in full while a window has both.
fn rates_replaced_series(job: &JobView, rules: Rules, since: Timestamp, question: &Question) -> bool {
    let counts_both = |name| name == "irate" || (name == "rate" && job.stored.rates_partial_windows_in_full);
    let rates = question
        .tree
        .nodes()
        .filter(|node| matches!(&node.kind, ExprKind::Call(call) if counts_both(call.function.name)));
    rates.flat_map(Expr::selectors).any(|selector| {
        let is_replaced = |alone: &Question| find(job, rules, since, alone).in_store != InStore::Same;
        Question::about_selector(question.text, selector, question.range, is_replaced) == Some(true)
    })
}

fn find(job: &JobView, rules: Rules, since: Timestamp, question: &Question) -> Finding {
    let finding = job
        .judge(rules, since)
        .map_err(|error| format!("its rules of that time cannot be read: {error:#}"))
        .and_then(|judge| judge.with_dependent(|judged, judge| find_with(job, judge, judged, question)));
    finding.unwrap_or_else(|reason| Finding {
        in_store: InStore::Differs(Difference {
            closest: None,
            reason: printable(&reason).into(),
            is_total: false,
        }),
        is_about_the_scrape: false,
        renamed: Vec::new(),
    })
}

fn find_with(job: &JobView, judge: &Judge, judged: &Judged, question: &Question) -> Result<Finding, String> {
    let sample = judged.sample.as_ref();
    let is_ours = |read: &Read| {
        let is_our_own = read.selection.name.as_ref().is_some_and(|name| name.starts_with("promprune_"));
        !is_our_own && job.may_be_asked_for(read.selection.matchers.iter())
    };
    let renamed = RefCell::new(Vec::new());
    let may_rename = |read: &Read| {
        renamed.borrow_mut().push(read.clone());
        is_ours(read)
    };
    let search = Search { judge, sample, may_rename: &may_rename };
    let asked = Asked { text: question.text, tree: question.tree, need: &question.need, asker: Asker::Panel };
    let mut affected = search.affected(&asked)?;
    // With no outline, only the rules can tell our metrics from those of other jobs.
    affected.retain(|read| is_ours(read) && (sample.is_some() || may_be_scraped(judge, read)));
    if affected.is_empty() {
        let reads_folded = judged.job[0].folds.iter().any(|fold| folds_counter_of(fold, question.tree));
        let in_store = if reads_folded { same_within_period(judged) } else { InStore::Same };
        return Ok(Finding { in_store, is_about_the_scrape: false, renamed: Vec::new() });
    }
    let names = || affected.iter().filter_map(|read| read.selection.name.as_deref());
    let is_about_the_scrape = names().any(|name| name != "up" && is_never_scraped(name));

    let mut closest = None;
    if question.may_be_rewritten {
        let equal = search.equal(&asked)?;
        if !equal.remaining.iter().any(is_ours) {
            let query = edited(question.text, equal.edits).into();
            // These two hold only while every target answers, and no topic is on two brokers.
            if !equal.kinds.contains(&EqualKind::TargetUp) && !equal.kinds.contains(&EqualKind::PlainSum) {
                return Ok(Finding {
                    in_store: InStore::Equal(query),
                    is_about_the_scrape,
                    renamed: renamed.take(),
                });
            }
            closest = Some(query);
        }
    }
    let judgement = judge.judge(&affected, Asker::Panel);
    let reason = judgement.findings.first().map_or("the rules change its series", |finding| &finding.reason);
    let reason = printable(&format!("in job {}, {reason}", job.name())).into();
    let is_total = judgement.verdict == Verdict::Broken && closest.is_none();
    Ok(Finding {
        in_store: InStore::Differs(Difference { closest, reason, is_total }),
        is_about_the_scrape,
        renamed: Vec::new(),
    })
}

fn folds_counter_of(fold: &Fold, tree: &Expr) -> bool {
    let Fold::Values(fold) = fold else { return false };
    tree.selectors().any(|selector| {
        let matchers = selector.matchers_with_name();
        let may_be = |label: &str, value: &str| {
            matchers.iter().all(|matcher| matcher.label() != label || matcher.matches(value))
        };
        fold.metrics.iter().any(|(name, sum)| *sum == Sum::SameIncrease && may_be(NAME_LABEL, name))
            && fold.within.iter().all(|(label, values)| values.iter().any(|value| may_be(label, value)))
    })
}

fn may_be_scraped(judge: &Judge, read: &Read) -> bool {
    read.selection.name.as_deref().is_none_or(is_never_scraped) || judge.reads_scraped_series(read)
}
