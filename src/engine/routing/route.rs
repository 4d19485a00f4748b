//! The way of one label set through the rules, ready to be followed for any value.

use crate::rules::Plan;

/// Stands for the rule of a series that no rule ended. It comes after every real one.
pub const PASS: u32 = u32::MAX;

/// All that decides a series' output name and merge, apart from its scraped name and TYPE.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Lane {
    /// The aggregating rule. `None` for a series that is served as itself, or only ranked.
    pub aggregate: Option<u32>,
    /// The name that relabelling gave.
    pub renamed: Option<Box<str>>,
    /// The first meaning that matched by more than the scraped name.
    pub meaning: Option<u32>,
    pub relabelled: bool,
    pub has_quantile: bool,
    pub ranks: bool,
}

/// An output label set, by way of one of the class's lanes.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Target {
    pub lane: u32,
    pub slot: usize,
}

/// Where a series goes while `top` does not name it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Folded {
    pub top: u32,
    /// The slot of the `of` label alone.
    pub candidate: usize,
    /// The slot of `__other__`.
    pub other: usize,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Effect {
    /// The rule took the series and wrote nothing.
    Nothing,
    /// The series is served as itself.
    Serve(Target),
    /// The series is a member of a group.
    Feed(Target, Option<Folded>),
    /// The value ranks the `of` label that the target holds, for the `top` of this number.
    Rank(u32, Target),
}

/// What a step does to the rest of the way.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Then {
    GoOn,
    /// Goes on, but no longer passes through at the end.
    GoOnHidden,
    /// Goes on only to feed the aggregates with `as`.
    GoOnKept,
    Stop,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Step {
    pub rule: u32,
    /// Set if the rule has a `where`: the step to go to when the value fails it.
    pub otherwise: Option<u32>,
    pub effect: Effect,
    pub then: Then,
    /// The step takes a series that an earlier rule kept.
    pub takes_kept: bool,
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Route {
    pub steps: Box<[Step]>,
    /// How many output label sets the steps refer to. The sets are kept apart, so that topics share routes.
    pub slots: usize,
    /// Some step has a `where`.
    pub tests_values: bool,
}

impl Route {
    /// Calls `taken` with the position, the rule and the effect of each step that takes this value.
    #[inline]
    pub fn follow<'a>(&'a self, plan: &Plan, value: f64, taken: impl FnMut(usize, u32, &'a Effect)) {
        let holds = |rule: u32| plan.rules[rule as usize].condition.is_none_or(|it| it.holds(value));
        self.follow_if(holds, taken);
    }

    /// As [`follow`](Self::follow), where `holds` says whether a rule's `where` holds.
    #[inline]
    pub fn follow_if<'a>(
        &'a self,
        holds: impl Fn(u32) -> bool,
        mut taken: impl FnMut(usize, u32, &'a Effect),
    ) {
        let (mut hidden, mut kept) = (false, false);
        let mut served: Option<&Target> = None;
        for (at, _) in self.path(holds).filter(|&(_, failed)| !failed) {
            let step = &self.steps[at];
            match &step.effect {
                _ if (kept && !step.takes_kept) || (hidden && step.rule == PASS) => {}
                Effect::Serve(target) if served.replace(target) == Some(target) => {
                    if step.rule != PASS {
                        taken(at, step.rule, &Effect::Nothing);
                    }
                }
                effect => taken(at, step.rule, effect),
            }
            hidden |= step.then == Then::GoOnHidden;
            kept |= step.then == Then::GoOnKept;
        }
    }

    /// The position of each step on the way, and whether its `where` failed.
    #[inline]
    pub fn path(&self, holds: impl Fn(u32) -> bool) -> impl Iterator<Item = (usize, bool)> {
        let mut next = 0;
        std::iter::from_fn(move || {
            let (at, step) = (next, self.steps.get(next)?);
            let otherwise = step.otherwise.filter(|_| !holds(step.rule));
            next = match otherwise {
                Some(otherwise) => otherwise as usize,
                None if step.then == Then::Stop => usize::MAX,
                None => at + 1,
            };
            Some((at, otherwise.is_some()))
        })
    }

    /// Every lane that some value could reach.
    #[inline]
    pub fn lanes(&self) -> impl Iterator<Item = usize> {
        self.steps.iter().filter_map(|step| match &step.effect {
            Effect::Nothing => None,
            Effect::Serve(target) | Effect::Feed(target, _) | Effect::Rank(_, target) => {
                Some(target.lane as usize)
            }
        })
    }

    /// Whether some value would be served as it is spelled.
    pub fn may_serve(&self) -> bool {
        self.steps.iter().any(|step| matches!(step.effect, Effect::Serve(_)))
    }
}
