//! Takes one label set through the rules and writes down its route. This is the slow path: selectors and
//! regexes run here, once for each label set and class.

use std::borrow::Cow;
use std::sync::Arc;

use foldhash::HashMap;

use super::class::{Class, Named};
use super::memo::{FoldedSets, Grouped, Memo};
use super::route::{Effect, Folded, Lane, PASS, Route, Step, Target, Then};
use super::router::Router;
use crate::engine::out_sets::{Destination, OutSet};
use crate::model::{Labels, NAME_LABEL, Role};
use crate::rules::{Action, Aggregate, Relabel};

/// What the labels of a series that `top` does not name become.
const OTHER: &str = "__other__";

/// The lanes of one class, numbered as they are first met.
#[derive(Default)]
pub struct Lanes {
    pub list: Vec<Lane>,
    numbers: HashMap<Lane, u32>,
}

impl Lanes {
    fn number(&mut self, lane: Lane) -> u32 {
        *self.numbers.entry(lane).or_insert_with_key(|lane| {
            self.list.push(lane.clone());
            self.list.len() as u32 - 1
        })
    }
}

/// A series on its way.
#[derive(Clone)]
struct Series<'a> {
    name: Cow<'a, str>,
    labels: Cow<'a, Labels<'a>>,
    /// Set once the name differs from the scraped one.
    renamed: Option<Named>,
}

/// The name and the labels of the series as it reached each step.
type Trace = Vec<(String, Labels<'static>)>;

pub struct Walk<'a> {
    router: &'a Router,
    class: &'a Class,
    lanes: &'a mut Lanes,
    name: &'a str,
    role: Role,
    labels: &'a Labels<'a>,
    steps: Vec<Step>,
    destinations: Vec<Destination>,
    /// The scraped text's number, and what earlier walks of this read found.
    memo: Option<(u32, &'a mut Memo)>,
    trace: Option<Trace>,
    pub from_target: Vec<&'a str>,
}

impl<'a> Walk<'a> {
    pub fn new(
        router: &'a Router,
        class: &'a Class,
        lanes: &'a mut Lanes,
        (name, role): (&'a str, Role),
        labels: &'a Labels<'a>,
    ) -> Self {
        Walk {
            router,
            class,
            lanes,
            name,
            role,
            labels,
            steps: Vec::new(),
            destinations: Vec::new(),
            memo: None,
            trace: None,
            from_target: Vec::new(),
        }
    }

    pub fn route(mut self, memo: Option<(u32, &'a mut Memo)>) -> (Route, Vec<Destination>) {
        self.memo = memo;
        self.finish().0
    }

    pub(super) fn traced(mut self) -> ((Route, Vec<Destination>), Trace) {
        self.trace = Some(Vec::new());
        self.finish()
    }

    fn finish(mut self) -> ((Route, Vec<Destination>), Trace) {
        let scraped = Series { name: self.name.into(), labels: Cow::Borrowed(self.labels), renamed: None };
        for &top in &self.class.traits.tops {
            self.rank(top, scraped.clone());
        }
        self.walk(scraped, 0, false);
        let tests_values = self.steps.iter().any(|step| step.otherwise.is_some());
        let route = Route { steps: self.steps.into(), slots: self.destinations.len(), tests_values };
        ((route, self.destinations), self.trace.unwrap_or_default())
    }

    /// `hidden`: whatever its value, the series no longer passes through.
    fn walk(&mut self, mut series: Series<'a>, mut from: u32, mut hidden: bool) {
        while let Some(number) = self.next_rule(&series, from) {
            from = number + 1;
            let rule = self.router.rule(number);
            let unless_continued = |then| if rule.continues { Then::GoOn } else { then };
            let mut relabelled = None;
            let (effect, then) = match &rule.action {
                Action::Drop => (Effect::Nothing, if rule.continues { Then::GoOnHidden } else { Then::Stop }),
                Action::Keep => (self.serve(&series), unless_continued(Then::GoOnKept)),
                Action::Aggregate(aggregate) => {
                    (self.feed(number, aggregate, &series), unless_continued(Then::Stop))
                }
                Action::Relabel(steps) => {
                    relabelled = self.relabel(&series, steps);
                    (Effect::Nothing, if relabelled.is_some() { Then::GoOn } else { Then::Stop })
                }
            };
            let takes_kept = rule.action.aggregate().is_some_and(|aggregate| aggregate.rename.is_some());
            let at = self.push(Step { rule: number, otherwise: None, effect, then, takes_kept }, &series);
            if rule.condition.is_some() {
                // The labels now depend on the value, so the route forks.
                if let Some(relabelled) = relabelled {
                    self.walk(relabelled, from, hidden);
                }
                self.steps[at].otherwise = Some(self.steps.len() as u32);
                continue;
            }
            match then {
                Then::Stop => return,
                Then::GoOnHidden | Then::GoOnKept => hidden = true,
                Then::GoOn => series = relabelled.unwrap_or(series),
            }
        }
        let effect = if hidden { Effect::Nothing } else { self.serve(&series) };
        self.push(Step { rule: PASS, otherwise: None, effect, then: Then::Stop, takes_kept: false }, &series);
    }

    fn push(&mut self, step: Step, series: &Series<'a>) -> usize {
        if let Some(trace) = &mut self.trace {
            trace.push((series.name.to_string(), series.labels.to_static()));
        }
        self.steps.push(step);
        self.steps.len() - 1
    }

    fn class_of<'s>(&'s self, series: &'s Series) -> &'s Class {
        series.renamed.as_ref().map_or(self.class, |named| &named.class)
    }

    fn next_rule(&self, series: &Series, from: u32) -> Option<u32> {
        self.class_of(series).next_rule(&self.router.rules, &series.labels, from)
    }

    /// `None` if the steps drop the series.
    fn relabel(&self, series: &Series<'a>, steps: &[Relabel]) -> Option<Series<'a>> {
        let mut labels = Labels::clone(&series.labels);
        labels.set(NAME_LABEL, series.name.clone());
        if !Relabel::apply_all(steps, &mut labels) {
            return None;
        }
        let name = labels.remove(NAME_LABEL)?;
        let renamed = (name != self.name).then(|| self.router.classify(&name, self.role));
        Some(Series { name, labels: Cow::Owned(labels), renamed })
    }

    fn serve(&mut self, series: &Series) -> Effect {
        let set = self.router.out_sets.intern(&series.labels, |_| true);
        Effect::Serve(self.target(self.lane(series, series), set))
    }

    fn feed(&mut self, rule: u32, aggregate: &Aggregate, reached: &Series<'a>) -> Effect {
        let Some((grouped, lane)) = self.relabel_and_group(rule, aggregate, reached) else {
            return Effect::Nothing;
        };
        let top = self.router.tops.iter().position(|(known, _)| Some(known) == aggregate.top.as_ref());
        let folded = top.zip(grouped.folded).map(|(top, sets)| Folded {
            top: top as u32,
            candidate: self.slot(sets.candidate),
            other: self.slot(sets.other),
        });
        Effect::Feed(
            self.target(Lane { aggregate: Some(rule), relabelled: false, ..lane }, grouped.own),
            folded,
        )
    }

    /// `None` if the aggregate's relabelling drops the series.
    fn relabel_and_group(
        &mut self,
        rule: u32,
        aggregate: &Aggregate,
        reached: &Series<'a>,
    ) -> Option<(Grouped, Lane)> {
        if aggregate.relabel.is_empty() {
            return Some((self.group(aggregate, &reached.labels), self.lane(reached, reached)));
        }
        let memorable = matches!(reached.labels, Cow::Borrowed(_)) && self.class.traits.only_name.is_none();
        let memo = self.memo.as_ref().filter(|_| memorable);
        if let Some(grouped) = memo.and_then(|(text, memo)| memo.get(&(rule, *text))) {
            return Some((grouped.clone(), self.lane(reached, reached)));
        }
        let series = self.relabel(reached, &aggregate.relabel)?;
        let grouped = self.group(aggregate, &series.labels);
        if let Some((text, memo)) = self.memo.as_mut().filter(|_| memorable) {
            memo.insert((rule, *text), grouped.clone());
        }
        Some((grouped, self.lane(reached, &series)))
    }

    fn group(&self, aggregate: &Aggregate, labels: &Labels) -> Grouped {
        let removed =
            |label: &str| aggregate.grouping.removes_target_labels() && self.from_target.contains(&label);
        let intern = |labels: &Labels| {
            self.router.out_sets.intern(labels, |label| aggregate.keeps(label) && !removed(label))
        };
        let folded = aggregate.top.as_ref().filter(|top| !labels.get(&top.of).is_empty()).map(|top| {
            let other =
                labels.iter().map(|(name, value)| (name, if top.folds(name) { OTHER } else { value }));
            Box::new(FoldedSets {
                candidate: self.router.out_sets.intern(labels, |name| name == top.of),
                other: intern(&other.collect()),
                is_ranked: labels.get(&top.of) != OTHER,
            })
        });
        Grouped { own: intern(labels), folded }
    }

    /// Ranks the series whichever rule handles it, under the `of` that the `top` rule would see.
    fn rank(&mut self, number: u32, mut series: Series<'a>) -> Option<usize> {
        let (_, top_rule) = &self.router.tops[number as usize];
        let mut from = 0;
        while let Some(rule) = self.next_rule(&series, from).filter(|rule| rule < top_rule) {
            from = rule + 1;
            if let (Action::Relabel(steps), None) =
                (&self.router.rule(rule).action, self.router.rule(rule).condition)
            {
                series = self.relabel(&series, steps)?;
            }
        }
        let aggregate = self.router.rule(*top_rule).action.aggregate()?;
        let (grouped, _) = self.relabel_and_group(*top_rule, aggregate, &series)?;
        let candidate = grouped.folded.filter(|sets| sets.is_ranked)?.candidate;
        let lane = Lane { ranks: true, ..self.lane(&series, &series) };
        let effect = Effect::Rank(number, self.target(lane, candidate));
        Some(self.push(
            Step { rule: *top_rule, otherwise: None, effect, then: Then::GoOn, takes_kept: false },
            &series,
        ))
    }

    /// `reached` is the series as it reached the rule, and `written` as the rule writes it.
    fn lane(&self, reached: &Series, written: &Series) -> Lane {
        let first_meaning = |class: &Class, labels: &Labels| {
            let test = class.traits.meanings.iter().find(|&&test| self.router.meanings.passes(test, labels));
            test.map(|test| test.owner)
        };
        let relabelled =
            reached.renamed.is_some() || matches!(&reached.labels, Cow::Owned(own) if own != self.labels);
        let meanings = [
            first_meaning(self.class, self.labels),
            relabelled.then(|| first_meaning(self.class_of(reached), &reached.labels)).flatten(),
            reached.renamed.as_ref().and_then(|named| named.meaning),
        ];
        Lane {
            aggregate: None,
            renamed: written.renamed.as_ref().map(|_| written.name.as_ref().into()),
            meaning: meanings.into_iter().flatten().min(),
            relabelled,
            has_quantile: [self.labels, &*reached.labels]
                .iter()
                .any(|labels| !labels.get("quantile").is_empty()),
            ranks: false,
        }
    }

    fn target(&mut self, lane: Lane, set: Arc<OutSet>) -> Target {
        Target { lane: self.lanes.number(lane), slot: self.slot(set) }
    }

    fn slot(&mut self, set: Arc<OutSet>) -> usize {
        self.destinations.iter().position(|known| Arc::ptr_eq(&known.set, &set)).unwrap_or_else(|| {
            self.destinations.push(Destination { key: set.key, set });
            self.destinations.len() - 1
        })
    }
}
