//! What aggregates that relabel made of each label text, so that other classes need not walk it again.

use std::sync::Arc;

use foldhash::HashMap;

use super::route::{Effect, Route};
use super::router::Router;
use crate::engine::out_sets::{Destination, OutSet};

/// An aggregate's output sets for one series.
#[derive(Clone)]
pub struct Grouped {
    pub(super) own: Arc<OutSet>,
    /// Under `top`, if the series has the label `of`.
    pub(super) folded: Option<Box<FoldedSets>>,
}

/// The sets for the slots of a [`Folded`](super::route::Folded).
#[derive(Clone)]
pub(super) struct FoldedSets {
    pub candidate: Arc<OutSet>,
    pub other: Arc<OutSet>,
    /// False for what an earlier stage has folded already.
    pub is_ranked: bool,
}

impl Grouped {
    /// The set for each slot of an effect that the same rule had on another series. `None` if this one
    /// would have had another effect.
    fn fill(&self, effect: &Effect) -> Option<impl Iterator<Item = (usize, &Arc<OutSet>)>> {
        let slots = match (effect, self.folded.as_deref()) {
            (Effect::Feed(target, None), None) => [Some((target.slot, &self.own)), None, None],
            (Effect::Feed(target, Some(slots)), Some(sets)) => {
                [(target.slot, &self.own), (slots.candidate, &sets.candidate), (slots.other, &sets.other)]
                    .map(Some)
            }
            (Effect::Rank(_, target), Some(sets)) if sets.is_ranked => {
                [Some((target.slot, &sets.candidate)), None, None]
            }
            _ => return None,
        };
        Some(slots.into_iter().flatten())
    }
}

/// By rule and text. Several classes meet one rule with one text, and its regexes need run only once.
pub type Memo = HashMap<(u32, u32), Grouped>;

/// The sets of a text that takes an earlier text's route. `earlier` are that text's, which hold where no
/// rule relabels. `None` if the memo lacks a rule, or shows that the route would differ.
pub fn destinations_like<'a>(
    route: &Route,
    earlier: &'a [Destination],
    router: &Router,
    memo: impl Fn(u32) -> Option<&'a Grouped>,
) -> Option<Vec<Destination>> {
    let mut sets: Vec<Option<&Arc<OutSet>>> = vec![None; route.slots];
    // Steps that share a slot for the earlier text need not do so for this one.
    let mut fits = |(slot, set): (usize, &'a Arc<OutSet>)| Arc::ptr_eq(sets[slot].get_or_insert(set), set);
    for step in route.steps.iter().filter(|step| step.effect != Effect::Nothing) {
        let fitted = match step.effect {
            Effect::Feed(target, None) if router.rule(step.rule).action.relabel_steps().is_empty() => {
                fits((target.slot, &earlier[target.slot].set))
            }
            _ => memo(step.rule)?.fill(&step.effect)?.all(&mut fits),
        };
        fitted.then_some(())?;
    }
    sets.into_iter().map(|set| Some(Destination { key: set?.key, set: set?.clone() })).collect()
}
