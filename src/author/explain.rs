//! What the rules do with one series, in words. The engine decides; this only gives the reasons.

use std::sync::Arc;

use super::queries::JOB;
use crate::discovery::SharedLabels;
use crate::engine::{
    Engine, Explained, Explanation, MergeOrigin, Met, Options, TargetLabels, Time, UnknownJob, Verdict,
};
use crate::model::{Labels, MetricType, Role};
use crate::rules::{Action, Merge, Plan, Rule, Selector, format_time};
use crate::text::printable;

/// The series that is asked about.
pub struct Question<'a> {
    pub name: &'a str,
    pub labels: &'a Labels<'a>,
    /// The TYPE of its family.
    pub metric_type: MetricType,
    pub value: Option<f64>,
    /// The value of the label `job` that Prometheus will attach, which rules can read.
    pub job: Option<&'a str>,
}

/// Lines of text for a terminal.
pub fn explain(plan: &Arc<Plan>, question: &Question, now: Time) -> Result<Vec<String>, UnknownJob> {
    explain_with_target(plan, question, &Labels::default(), now)
}

/// As [`explain`], for a series that also gets these labels from its target.
pub fn explain_with_target(
    plan: &Arc<Plan>,
    question: &Question,
    target_labels: &Labels<'static>,
    now: Time,
) -> Result<Vec<String>, UnknownJob> {
    let Question { name, labels, metric_type, value, job } = *question;
    let implied = job.iter().map(|job| (JOB, job.to_string())).collect();
    let shared = SharedLabels::default().among(target_labels);
    let target = TargetLabels { labels: target_labels.clone(), shared, implied, honor_labels: false };
    let router = Engine::new(Arc::clone(plan), Options::default()).router(now);
    let explanation = router.explain_for(&target, name, metric_type, labels, value)?;
    let labels = &*target.attach(labels);
    let question = &Question { labels, ..*question };
    let mut printer = Printer { plan, question, now, lines: vec![format!("{name}{labels}"), String::new()] };
    printer.rules(&explanation);
    printer.outputs(&explanation.outputs);
    Ok(printer.lines.iter().map(|line| printable(line).into_owned()).collect())
}

/// A name and labels, as a series has them when it reaches a rule.
type SeriesAtRule<'a> = (&'a str, &'a Labels<'a>);

struct Printer<'a> {
    plan: &'a Plan,
    question: &'a Question<'a>,
    now: Time,
    lines: Vec<String>,
}

impl Printer<'_> {
    fn detail(&mut self, text: impl AsRef<str>) {
        self.lines.push(format!("       {}", text.as_ref()));
    }

    fn heading(&mut self, answer: &str, rule: &Rule) {
        let place = format!("{}:{}", rule.location.file, rule.location.line);
        let place = if rule.name == place { String::new() } else { format!(" ({place})") };
        self.lines.push(format!("  {answer:<4} {}: {}{place}", rule.action.keyword(), rule.name));
    }

    fn rules(&mut self, explanation: &Explanation) {
        let passed = explanation.outputs.iter().find(|output| output.rule.is_none());
        let mut series: SeriesAtRule = (self.question.name, self.question.labels);
        let mut steps = explanation.met.iter().peekable();
        for (number, rule) in self.plan.rules.iter().enumerate() {
            let Some(met) = steps.next_if(|met| met.rule == number) else {
                self.heading("no", rule);
                self.why_not(rule, series);
                continue;
            };
            self.matched(rule, met);
            let aggregates = matches!(rule.action, Action::Aggregate(_)) && met.verdict == Verdict::Applied;
            if aggregates && explanation.outputs.iter().all(|output| output.rule != Some(number)) {
                self.detail("but is left out: the rule's relabel_configs drop it, or it is a quantile or `_created` with no `merge`");
            }
            let next = steps.peek().map(|next| (&*next.name, &next.labels));
            let next = next.or(passed.map(|output| (&*output.name, &output.labels)));
            let value_fails = matches!(met.verdict, Verdict::ValueFails | Verdict::DependsOnValue);
            match (&rule.action, next) {
                _ if value_fails => {}
                (Action::Relabel(_), Some(next))
                    if next.0 == series.0 && self.with_job(next.1) == self.with_job(series.1) =>
                {
                    self.detail("changes nothing")
                }
                (Action::Relabel(_), Some(next)) => self.detail(format!("is now {}{}", next.0, next.1)),
                _ if rule.continues => self.detail("goes on to the next rules, as `continue` says"),
                (Action::Keep, Some(_)) => {
                    self.detail("is kept, and still counts towards later aggregates that have `as`")
                }
                (Action::Aggregate(_), Some(_)) if aggregates => {
                    self.detail("is merged, and still counts towards later totals under another name")
                }
                (_, Some(_)) => {}
                (_, None) => return self.detail("no later rule sees it"),
            }
            series = next.unwrap_or(series);
        }
    }

    /// The labels as rules read them.
    fn with_job(&self, labels: &Labels) -> Labels<'static> {
        let mut labels = labels.to_static();
        if let Some(job) = self.question.job
            && labels.get(JOB).is_empty()
        {
            labels.set(JOB, job.to_owned());
        }
        labels
    }

    fn matches_name(&self, selector: &Selector, name: &str) -> bool {
        selector.matches_name(name)
            || selector.matches_name(Role::of(name, self.question.metric_type).family(name))
    }

    fn why_not(&mut self, rule: &Rule, (name, labels): SeriesAtRule) {
        if let Some(until) = rule.until
            && rule.has_expired(self.now.wall)
        {
            return self.detail(format!("expired at {}", format_time(until)));
        }
        let labels = self.with_job(labels);
        let named: Vec<_> =
            rule.selectors.iter().filter(|selector| self.matches_name(selector, name)).collect();
        // Most rules are about other metrics, so those get a single line.
        if let Some(heading) = self.lines.last_mut()
            && named.is_empty()
        {
            heading.push_str(": it matches other metric names");
        }
        for selector in named {
            let which = if rule.selectors.len() > 1 { format!("{selector} ") } else { String::new() };
            let failing =
                selector.matchers().iter().filter(|matcher| !matcher.matches(labels.get(matcher.label())));
            for matcher in failing {
                self.detail(match labels.get(matcher.label()) {
                    "" => format!("{which}needs {matcher}, but there is no such label"),
                    value => format!("{which}needs {matcher}, but the value is {value:?}"),
                });
            }
        }
    }

    fn matched(&mut self, rule: &Rule, met: &Met) {
        let condition = rule.condition.map(|condition| format!("`where: {condition}`"));
        let relabels = matches!(rule.action, Action::Relabel(_));
        let (answer, remark) = match met.verdict {
            Verdict::AlreadyKept if !relabels => {
                ("no", Some("but the series is already kept or merged".to_owned()))
            }
            Verdict::Applied | Verdict::AlreadyKept => {
                ("yes", condition.map(|condition| format!("and the value passes {condition}")))
            }
            Verdict::ValueFails => {
                ("no", condition.map(|condition| format!("but the value fails {condition}")))
            }
            Verdict::DependsOnValue => (
                "if",
                condition.map(|condition| {
                    format!("if the value passes {condition}; what follows is for one that fails")
                }),
            ),
        };
        self.heading(answer, rule);
        let matches = |selector: &&Selector| {
            self.matches_name(selector, &met.name) && selector.matches_labels(&self.with_job(&met.labels))
        };
        let selector = rule.selectors.iter().find(matches).map(ToString::to_string).unwrap_or_default();
        self.detail(format!(
            "matches {selector}{}",
            remark.map(|remark| format!(", {remark}")).unwrap_or_default()
        ));
    }

    fn outputs(&mut self, outputs: &[Explained]) {
        let end = if outputs.is_empty() { "It is dropped." } else { "It ends up in:" };
        self.lines.extend([String::new(), end.to_owned()]);
        for output in outputs {
            self.output(output);
        }
    }

    fn output(&mut self, output: &Explained) {
        self.lines.push(format!("  {}{}", output.name, output.labels));
        let rule = output.rule.map(|rule| &self.plan.rules[rule]);
        let how = match (rule, output.aggregated) {
            (Some(rule), true) => format!("aggregated by {}", rule.name),
            (Some(rule), false) => format!("kept by {}", rule.name),
            (None, _) => "passes through, as no rule drops, keeps or merges it".to_owned(),
        };
        self.detail(if output.depends_on_value {
            format!("{how}, if the value passes its `where`")
        } else {
            how
        });
        if let Some(folded) = &output.folded {
            self.detail(format!("or, while it is not in the `top`, {}{folded}", output.name));
        }
        let relabelled = (&*output.name, &output.labels) != (self.question.name, self.question.labels);
        match &output.merge {
            Some(merge) if output.aggregated => self.merge("merge", merge, output),
            Some(merge) if relabelled => {
                self.merge("merge, if relabelling makes series collide", merge, output)
            }
            _ => {}
        }
    }

    fn merge(&mut self, title: &str, merge: &Merge, output: &Explained) {
        let origin = match output.merge_origin {
            MergeOrigin::Rule => "the rule's own `merge`".to_owned(),
            MergeOrigin::Policy(number) => {
                let policy = &self.plan.merge_policies[number];
                let table = if policy.built_in { "the built-in table" } else { "`metrics`" };
                format!("{table} at {}:{}", policy.location.file, policy.location.line)
            }
            MergeOrigin::Type if self.question.metric_type == MetricType::Untyped => {
                "its name, as no --type was given".to_owned()
            }
            MergeOrigin::Type => format!("its TYPE, {}", self.question.metric_type.as_str()),
        };
        let weight = match merge {
            Merge::Mean { weight: Some(weight) } => format!(" weighted by {weight}"),
            _ => String::new(),
        };
        self.detail(format!("{title}: {merge}{weight}, from {origin}"));
        if !output.ignore.is_empty() {
            let ignored: Vec<_> = output.ignore.iter().map(ToString::to_string).collect();
            self.detail(format!("ignores values {}", ignored.join(" or ")));
        }
        if *merge == Merge::Counter {
            self.detail("when served, it starts at 0 and adds the increases of its members");
        }
    }
}
