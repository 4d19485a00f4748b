//! Follows the engine from commit to commit, and lists where it departs from the manual.

use std::collections::{BTreeMap, BTreeSet};

use promprune::engine::Counters;
use promprune::rules::{Action, Rule};

use super::commit::Commit;
use super::coverage::{Coverage, Event};
use super::expected::Expected;
use super::groups::{self, Collisions, Group};
use super::increases::Increases;
use super::input::{Input, Scrape};
use super::route::Router;
use super::rule_counts::RuleCounts;
use super::series::{Series, canonical, without_le};
use super::top::Selections;
use super::totals::{Totals, Update};
use super::types::Types;

pub struct Model {
    /// `None` for the plain sums of `prune`.
    counters: Option<(Increases, Totals)>,
    types: Types,
    selections: Selections,
    collisions: Collisions,
}

impl Model {
    pub fn new(counters: Counters) -> Model {
        Model {
            counters: (counters == Counters::Increases).then(Default::default),
            types: Types::default(),
            selections: Selections::default(),
            collisions: Collisions::new(),
        }
    }

    /// Lists the commit's faults.
    pub fn check(&mut self, commit: &Commit, coverage: &mut Coverage) -> Vec<String> {
        let &Commit { plan, now, .. } = commit;
        let mut inputs: Vec<Input> = commit.scrapes.iter().flat_map(Scrape::inputs).collect();
        self.types.settle(&mut inputs, now, coverage);
        let (repeats, inputs): (Vec<Input>, Vec<Input>) =
            inputs.into_iter().partition(|input| input.is_repeated);

        let mut router = Router { plan, time: now.time, coverage };
        let mut counts = RuleCounts::new(plan);
        let mut contributions = Vec::new();
        for input in inputs.iter().chain(&repeats) {
            let route = router.route(input);
            route.rules.into_iter().for_each(|rule| counts.count_in(rule, input));
            if !input.is_repeated {
                contributions.extend(route.contributions);
            }
        }
        if let Some((increases, totals)) = &mut self.counters {
            let is_usable = |input: &&Input| {
                input.value.is_finite() && !router.as_it_is(input, &input.series, 0).is_skipped
            };
            let usable: Vec<&Input> = inputs.iter().filter(is_usable).collect();
            increases.observe(&usable, &contributions, now, router.coverage);
            totals.expire(now);
        }

        let counters = self.counters.as_ref().map(|(increases, totals)| (increases, totals));
        let mut faults =
            self.selections.follow(commit, &inputs, counters.map(|(member, _)| member), &mut router);
        let mut not_judged = BTreeSet::new();
        let contributions = self.selections.fold(plan, contributions, counters, &mut not_judged, coverage);

        let relabels = |rule: &Rule| matches!(rule.action, Action::Relabel(_)) && !rule.has_expired(now.time);
        let may_collide = plan.rules.iter().any(relabels);
        self.collisions.retain(|_, last_member| may_collide && now.remembers(*last_member));
        let groups = groups::form(contributions, &mut self.collisions, now, coverage);

        faults.extend(self.compare(commit, &groups, &not_judged, coverage));
        groups.values().filter(|group| group.is_served).for_each(|group| counts.count_out(group.rule()));
        if let Some(report) = commit.report {
            faults.extend(counts.check(plan, report, not_judged.is_empty(), coverage));
            let is_miscounted = report.series_out != commit.served.len() as u64;
            faults
                .extend(is_miscounted.then(|| format!("counts: {} series are reported", report.series_out)));
        }
        faults
    }

    fn compare(
        &mut self,
        commit: &Commit,
        groups: &BTreeMap<Series, Group>,
        not_judged: &BTreeSet<Series>,
        coverage: &mut Coverage,
    ) -> Vec<String> {
        let served: &BTreeMap<Series, f64> =
            &commit.served.iter().map(|(series, &value)| (canonical(series.clone()), value)).collect();
        let mut faults = Vec::new();
        if served.len() < commit.served.len() {
            faults.push("a series is served in two spellings".to_owned());
        }
        let mut expected: BTreeMap<Series, Expected> = BTreeMap::new();
        for (series, group) in groups.iter().filter(|(_, group)| group.is_served) {
            expected.insert(series.clone(), group.value());
            let (name, labels) = &group.members[0].output;
            if group.merge.is_none()
                && served.contains_key(series)
                && !commit.served.contains_key(&group.members[0].output)
            {
                faults.push(format!("{name}{labels} is served in another spelling"));
            }
        }
        if let Some((increases, totals)) = &mut self.counters {
            let update = Update { groups, increases, not_judged, served, now: commit.now };
            expected.extend(totals.update(&update, coverage));
        }
        for series @ (name, labels) in expected.keys().chain(served.keys()).collect::<BTreeSet<_>>() {
            match (expected.get(series), served.get(series)) {
                _ if !not_judged.is_empty() && not_judged.contains(&without_le(series)) => {
                    coverage.count(Event::SeriesNotJudged);
                }
                (Some(expected), Some(value)) if expected.allows(*value) => {
                    coverage.count(Event::SeriesCompared)
                }
                (expected, value) => {
                    faults.push(format!("{name}{labels}: expected {expected:?}, served {value:?}"))
                }
            }
        }
        faults
    }
}
