//! Takes one sample through the rules.

use std::slice;
use std::time::SystemTime;

use promprune::model::{Labels, MetricType, NAME_LABEL};
use promprune::promql::Operator;
use promprune::rules::{Action, Aggregate, Grouping, Merge, MergePolicy, Plan, Relabel, Rule, Selector};

use super::coverage::{Coverage, Event};
use super::input::{Input, Type};
use super::series::{BOUNDS, Series};

/// An input's part in one output series.
#[derive(Clone, Debug)]
pub struct Contribution<'a> {
    pub input: &'a Input<'a>,
    pub output: Series,
    /// The `keep` or `aggregate` rule, or the number of rules for a series that passes through.
    pub rule: usize,
    pub is_aggregated: bool,
    pub is_relabelled: bool,
    /// `as` has given it another name.
    pub is_renamed: bool,
    /// `None` for a series that cannot be merged.
    pub merge: Option<Merge>,
    /// NaN, or a value that `ignore` names.
    pub is_skipped: bool,
    /// `top` has sent it to `__other__`.
    pub is_folded: bool,
    /// `top` has only just named it, so this scrape's increase goes to `__other__`.
    pub is_newly_named: bool,
}

impl Contribution<'_> {
    pub fn is_counter(&self) -> bool {
        self.merge == Some(Merge::Counter)
    }
}

#[derive(Default)]
pub struct Route<'a> {
    pub contributions: Vec<Contribution<'a>>,
    /// The rules that matched the sample and had a say about it.
    pub rules: Vec<usize>,
}

/// The rules as they stand at one time.
pub struct Router<'a> {
    pub plan: &'a Plan,
    pub time: SystemTime,
    pub coverage: &'a mut Coverage,
}

impl Router<'_> {
    pub fn route<'a>(&mut self, input: &'a Input<'a>) -> Route<'a> {
        let mut route = Route::default();
        let mut series = input.series.clone();
        let mut is_dropped = false;
        let mut is_kept = false;
        // The `as` of each aggregate without `continue` that has taken the series.
        let mut merged_as = Vec::new();
        for (index, rule) in self.plan.rules.iter().enumerate() {
            if !self.matches(rule, input, &series) {
                continue;
            }
            // A series that is kept or merged still counts towards totals under another name.
            let is_new_total = rule.rename().is_some()
                && !merged_as.contains(&rule.rename())
                && (rule.continues || merged_as.iter().all(Option::is_none));
            let applies = (!is_kept && merged_as.is_empty()) || is_new_total;
            route.rules.extend(applies.then_some(index));
            match &rule.action {
                Action::Relabel(steps) => match self.relabel(steps, rule.is_pasted, input, &series) {
                    Some(changed) => series = changed,
                    None => return route,
                },
                Action::Keep => {
                    if applies {
                        self.serve(input, &series, index, &mut route);
                    }
                    is_kept |= !rule.continues;
                }
                Action::Drop if rule.continues => is_dropped = true,
                Action::Drop => return route,
                Action::Aggregate(aggregate) => {
                    if applies {
                        route.contributions.extend(self.aggregate(aggregate, input, &series, index));
                    }
                    if applies && !rule.continues {
                        merged_as.push(rule.rename());
                    }
                }
            }
        }
        if !is_kept && !is_dropped && merged_as.is_empty() {
            self.serve(input, &series, self.plan.rules.len(), &mut route);
        }
        route
    }

    pub fn matches(&mut self, rule: &Rule, input: &Input, series: &Series) -> bool {
        rule.until.is_none_or(|until| self.time < until)
            && rule.condition.is_none_or(|condition| condition.holds(input.value))
            && self.selects(&rule.selectors, input, series, input.declared)
    }

    fn selects(&mut self, selectors: &[Selector], input: &Input, (name, labels): &Series, of: Type) -> bool {
        let family = name.strip_suffix(of.suffix).unwrap_or(name);
        let of_name =
            selectors.iter().filter(|selector| selector.matches_name(name) || selector.matches_name(family));
        of_name.into_iter().any(|selector| {
            selector.matchers().iter().all(|matcher| {
                let label = matcher.label();
                let value = labels.get(matcher.label());
                let reads_implied_job = label == "job" && input.has_implied_job && !value.is_empty();
                self.coverage.count_if(reads_implied_job, Event::ImpliedJobRead);
                if !BOUNDS.contains(&label) {
                    return matcher.matches(value);
                }
                let is_positive = matches!(matcher.operator(), Operator::Equal | Operator::Matches);
                let finds = |text: &str| matcher.matches(text) == is_positive;
                let is_found = spellings(value).iter().any(|spelling| finds(spelling));
                self.coverage.count_if(is_found && !finds(value), Event::BoundMatchedInAnotherSpelling);
                is_found == is_positive
            })
        })
    }

    /// `None` if the steps drop the series.
    pub fn relabel(
        &mut self,
        steps: &[Relabel],
        is_pasted: bool,
        input: &Input,
        series: &Series,
    ) -> Option<Series> {
        let mut labels = series.1.clone();
        labels.set(NAME_LABEL, series.0.clone());
        let is_kept = if is_pasted {
            let shown = self.as_in_prometheus(input, &labels);
            apply_showing(steps, &shown, &mut labels)
        } else {
            steps.iter().all(|step| {
                let shown = self.in_the_spelling_of(step, &labels);
                apply_showing(slice::from_ref(step), &shown, &mut labels)
            })
        };
        if !is_kept {
            return None;
        }
        Some((labels.remove(NAME_LABEL)?.into_owned(), labels))
    }

    /// The labels that Prometheus 3 would add or spell differently.
    fn as_in_prometheus(&mut self, input: &Input, labels: &Labels) -> Labels<'static> {
        let mut shown = input.scrape.labels.implied.clone();
        shown.retain(|name| labels.get(name).is_empty());
        let bound = match (input.declared.of_family, input.declared.suffix) {
            (MetricType::Histogram, "_bucket") => "le",
            (MetricType::Summary, "") => "quantile",
            _ => return shown,
        };
        let [own, _, with_point] = spellings(labels.get(bound));
        self.coverage.count_if(own != with_point, Event::BoundNormalizedForPastedList);
        shown.set(bound, with_point);
        shown
    }

    /// A bound that the step's regex matches only in another spelling.
    fn in_the_spelling_of(&mut self, step: &Relabel, labels: &Labels<'static>) -> Labels<'static> {
        let mut shown = Labels::default();
        for bound in
            BOUNDS.into_iter().filter(|bound| step.has_source_label(bound) && !step.regex_matches(labels))
        {
            for spelling in spellings(labels.get(bound)) {
                let mut respelled = labels.clone();
                respelled.set(bound, spelling.clone());
                if step.regex_matches(&respelled) {
                    self.coverage.count(Event::BoundRelabelledInAnotherSpelling);
                    shown.set(bound, spelling);
                }
            }
        }
        shown
    }

    fn serve<'a>(&mut self, input: &'a Input<'a>, series: &Series, rule: usize, route: &mut Route<'a>) {
        let mut new = self.as_it_is(input, series, rule);
        new.output = without_implied_job(input, new.output);
        if route.contributions.iter().all(|earlier| earlier.is_aggregated || earlier.output != new.output) {
            route.contributions.push(new);
        }
    }

    /// The series as it reaches a rule, with the merge that `metrics` or its TYPE gives it.
    pub fn as_it_is<'a>(&mut self, input: &'a Input<'a>, series: &Series, rule: usize) -> Contribution<'a> {
        let plan = self.plan;
        let forms = [&input.series, series];
        let applies = |policy: &&MergePolicy| {
            forms.iter().any(|form| self.selects(&policy.selectors, input, form, input.agreed))
        };
        let policy = plan.merge_policies.iter().find(applies);
        let by_type = match input.name() {
            _ if forms.iter().any(|form| !form.1.get("quantile").is_empty()) => None,
            name if input.agreed.is_counter(name) => Some(Merge::Counter),
            name if name.ends_with("_created") => None,
            _ => Some(Merge::Sum),
        };
        let is_ignored =
            policy.is_some_and(|policy| policy.ignore.iter().any(|ignored| ignored.holds(input.value)));
        Contribution {
            input,
            output: series.clone(),
            rule,
            is_aggregated: false,
            is_relabelled: *series != input.series,
            is_renamed: false,
            merge: policy.and_then(|policy| policy.merge.clone()).or(by_type),
            is_skipped: is_ignored || input.value.is_nan(),
            is_folded: false,
            is_newly_named: false,
        }
    }

    fn aggregate<'a>(
        &mut self,
        aggregate: &Aggregate,
        input: &'a Input<'a>,
        series: &Series,
        rule: usize,
    ) -> Option<Contribution<'a>> {
        let member = self.as_it_is(input, series, rule);
        let merge = aggregate.merge.clone().or(member.merge)?;
        let relabelled = self.relabel(&aggregate.relabel, false, input, series)?;
        let (mut name, mut labels) = without_implied_job(input, relabelled);
        let target = &input.scrape.labels;
        let before = labels.clone();
        let is_shared = |label: &str| {
            input.has_from_target(label)
                && target.shared.contains(label)
                && before.get(label) == target.labels.get(label)
        };
        labels.retain(|label| match &aggregate.grouping {
            _ if label == "le" || (label == "job" && input.has_from_target(label)) => true,
            Grouping::By(kept) => {
                ["quantile", "job"].contains(&label)
                    || is_shared(label)
                    || kept.iter().any(|listed| listed == label)
            }
            Grouping::Without(removed) => {
                let goes_with_the_target = removed.iter().any(|listed| listed == "__target_labels__")
                    && input.has_from_target(label)
                    && !is_shared(label);
                self.coverage.count_if(goes_with_the_target, Event::TargetLabelsRemoved);
                !goes_with_the_target && removed.iter().all(|listed| listed != label)
            }
        });
        if let Some(rename) = &aggregate.rename {
            name = match name.strip_suffix(input.agreed.suffix) {
                Some(family) => rename.apply(family) + input.agreed.suffix,
                None => rename.apply(&name),
            };
        }
        let is_renamed = aggregate.rename.is_some() && name != input.name();
        Some(Contribution {
            output: (name, labels),
            is_aggregated: true,
            is_renamed,
            merge: Some(merge),
            ..member
        })
    }
}

/// A bound as it is written, as `1`, and as `1.0`. That is right for bounds from 0.0001 to 100,000.
fn spellings(bound: &str) -> [String; 3] {
    match bound.parse::<f64>() {
        Ok(number) if number.is_finite() => [bound.to_owned(), format!("{number}"), format!("{number:?}")],
        _ => [bound; 3].map(str::to_owned),
    }
}

/// Applies steps that see `shown` in place of the series' own labels. What they leave unchanged is put back.
fn apply_showing(steps: &[Relabel], shown: &Labels, labels: &mut Labels<'static>) -> bool {
    let own: Vec<String> = shown.iter().map(|(name, _)| labels.get(name).to_owned()).collect();
    shown.iter().for_each(|(name, value)| labels.set(name.to_owned(), value.to_owned()));
    let is_kept = Relabel::apply_all(steps, labels);
    for ((name, value), own) in shown.iter().zip(own) {
        if labels.get(name) == value {
            labels.set(name.to_owned(), own);
        }
    }
    is_kept
}

fn without_implied_job(input: &Input, mut series: Series) -> Series {
    if input.has_implied_job && series.1.get("job") == input.scrape.labels.implied.get("job") {
        series.1.remove("job");
    }
    series
}
