//! The rules that match a label set, written down so that they can be followed for any value.
//!
//! Steps hold no labels, only the slots in which a route keeps them. So thousands of topics share their steps.

use foldhash::HashMap;
use typed_index_collections::TiVec;

use crate::model::id_type;
use crate::rules::{Comparison, Plan, Progress, RuleId, Writer};

id_type!(
    /// A position in the plan's merge policies.
    pub PolicyId
);
id_type!(
    /// A distinct `top` of the plan.
    pub TopId
);
id_type!(pub OutputKeyId);
id_type!(
    /// A position in a route's output labels.
    pub Slot
);
id_type!(pub StepId);

/// All that decides a series' output name and merge, apart from its scraped name and TYPE.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct OutputKey {
    /// The aggregating rule. `None` for a series that is served as it is, or only ranked.
    pub aggregate: Option<RuleId>,
    /// The name that relabelling gave.
    pub renamed: Option<Box<str>>,
    /// The first policy that matched by more than the scraped name.
    pub policy: Option<PolicyId>,
    pub relabelled: bool,
    pub has_quantile: bool,
    pub ranks: bool,
}

/// Output keys, numbered as they are first met.
#[derive(Default)]
pub struct OutputKeys {
    list: TiVec<OutputKeyId, OutputKey>,
    ids: HashMap<OutputKey, OutputKeyId>,
}

impl OutputKeys {
    pub fn list(&self) -> &TiVec<OutputKeyId, OutputKey> {
        &self.list
    }

    pub(super) fn id(&mut self, key: OutputKey) -> OutputKeyId {
        *self.ids.entry(key).or_insert_with_key(|key| self.list.push_and_get_key(key.clone()))
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Output {
    pub key: OutputKeyId,
    pub labels: Slot,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Effect {
    /// The rule takes the series and writes nothing.
    Nothing,
    /// The series is served as it is.
    Serve(Output),
    /// The series is a member of a group.
    Accumulate(Output),
    /// The series is a member of `other`, unless `top` names its `candidate`, which is its `of` label alone. Its
    /// own group then has the labels of `other`, with the values of `candidate` and `folded` put back.
    ///
    /// If `always` selects the series, `candidate` is all of its own group's labels.
    AccumulateTop { top: TopId, other: Output, candidate: Slot, folded: Slot, is_always_named: bool },
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Step {
    pub writer: Writer,
    pub effect: Effect,
    /// For a rule with `where`: the step to go to if the value fails it.
    pub otherwise: Option<StepId>,
    /// The rule's relabel steps drop the series.
    pub drops: bool,
}

/// How a series fares at one step.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Applied(Effect),
    ValueFails,
    AlreadyKept,
}

/// A rule that applies to a sample, or its passing through.
#[derive(Clone, Copy)]
pub struct Applied {
    pub writer: Writer,
    pub effect: Effect,
    /// This is the first to drop, keep or pass the series, or to aggregate it without `continue`.
    pub decides: bool,
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Steps {
    pub list: TiVec<StepId, Step>,
    /// The series ranks a candidate for each of these, whichever rule takes it.
    pub ranks: Vec<(TopId, Output)>,
}

impl Steps {
    /// Calls `visit` for each step that a series reaches. `holds` says whether its value passes a `where`.
    pub fn follow(
        &self,
        plan: &Plan,
        holds: impl Fn(Comparison) -> bool,
        mut visit: impl FnMut(StepId, Outcome),
    ) {
        let mut id = StepId::from(0);
        let mut progress = Progress::default();
        let mut served = Vec::new();
        loop {
            let step = &self.list[id];
            // A series that `keep` with `continue` has served is not served again unchanged.
            let effect = match step.effect {
                Effect::Serve(output) if served.contains(&output) => Effect::Nothing,
                effect => effect,
            };
            let Some(rule) = step.writer.rule().map(|rule| plan.rule(rule)) else {
                if progress.passes_through() && effect != Effect::Nothing {
                    visit(id, Outcome::Applied(effect));
                }
                return;
            };
            if let Some(otherwise) = step.otherwise
                && !rule.condition.is_some_and(&holds)
            {
                visit(id, Outcome::ValueFails);
                id = otherwise;
                continue;
            }
            if progress.applies(rule) {
                if let (Effect::Serve(output), true) = (effect, rule.continues) {
                    served.push(output);
                }
                visit(id, Outcome::Applied(effect));
            } else {
                visit(id, Outcome::AlreadyKept);
            }
            if step.drops {
                return;
            }
            let Some(after) = progress.after(rule) else { return };
            (id, progress) = ((id.index() + 1).into(), after);
        }
    }

    /// Calls `apply` for each rule that applies to a sample with this value.
    pub fn apply(&self, plan: &Plan, value: f64, mut apply: impl FnMut(Applied)) {
        let mut is_decided = false;
        self.follow(
            plan,
            |condition| condition.holds(value),
            |id, outcome| {
                if let Outcome::Applied(effect) = outcome {
                    let Step { writer, drops, .. } = self.list[id];
                    let decides =
                        !is_decided && (drops || writer.rule().is_none_or(|rule| plan.rule(rule).decides()));
                    is_decided |= decides;
                    apply(Applied { writer, effect, decides });
                }
            },
        );
    }

    pub fn tests_values(&self) -> bool {
        self.list.iter().any(|step| step.otherwise.is_some())
    }

    /// Whether some value would be served as it is.
    pub fn may_serve(&self) -> bool {
        self.list.iter().any(|step| matches!(step.effect, Effect::Serve(_)))
    }

    /// Every output key that some value could reach.
    pub fn output_keys(&self) -> impl Iterator<Item = OutputKeyId> {
        let written = self.list.iter().filter_map(|step| match step.effect {
            Effect::Nothing => None,
            Effect::Serve(output)
            | Effect::Accumulate(output)
            | Effect::AccumulateTop { other: output, .. } => Some(output),
        });
        self.ranks.iter().map(|&(_, output)| output).chain(written).map(|output| output.key)
    }
}
