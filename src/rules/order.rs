//! The order of rules: which of the rules that match a series apply to it. Knows no labels.
//!
//! The engine, the query check and the check for overlapping rules all go by this file.

use super::plan::{Action, Rule};

/// What the rules that have matched a series so far mean for the later ones.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Progress {
    /// A `keep` without `continue` has served it.
    kept: bool,
    /// A `drop` with `continue` has matched it.
    dropped: bool,
}

impl Progress {
    /// Whether a rule that matches the series writes its output and counts it. A series that is kept still
    /// counts towards totals under another name, so that a close look at one topic changes no total.
    #[inline]
    pub fn applies(self, rule: &Rule) -> bool {
        !self.kept || rule.action.aggregate().is_some_and(|aggregate| aggregate.rename.is_some())
    }

    /// The progress once `rule` has matched, or `None` if no later rule sees the series. That also holds
    /// when the steps of a `relabel` rule drop it.
    #[inline]
    pub fn after(self, rule: &Rule) -> Option<Progress> {
        match (&rule.action, rule.continues) {
            (Action::Drop, true) => Some(Progress { dropped: true, ..self }),
            (Action::Keep, false) => Some(Progress { kept: true, ..self }),
            (Action::Relabel(_), _) | (_, true) => Some(self),
            (Action::Drop | Action::Aggregate(_), false) => None,
        }
    }

    /// Whether a series that gets past the last rule is served.
    #[inline]
    pub fn passes_through(self) -> bool {
        !self.kept && !self.dropped
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Which of these rules apply to a series that they all match, and whether it then passes through.
    fn applied(rules: &str) -> (Vec<usize>, bool) {
        let plan = crate::rules::parse("test", &format!("rules: [{rules}]")).unwrap();
        let (mut progress, mut applied) = (Some(Progress::default()), Vec::new());
        for (index, rule) in plan.rules.iter().enumerate() {
            applied.extend(progress.is_some_and(|progress| progress.applies(rule)).then_some(index));
            progress = progress.and_then(|progress| progress.after(rule));
        }
        (applied, progress.is_some_and(Progress::passes_through))
    }

    #[test]
    fn the_first_rule_decides_unless_it_continues() {
        assert_eq!(applied("{drop: a}, {keep: a}"), (vec![0], false));
        assert_eq!(applied("{aggregate: a, by: [], continue: true}"), (vec![0], true));
        assert_eq!(applied("{drop: a, continue: true}, {keep: a, continue: true}"), (vec![0, 1], false));
    }

    #[test]
    fn a_kept_series_counts_only_towards_other_names() {
        let totals = "{aggregate: a, by: [], as: b, continue: true}, {aggregate: a, by: [c]}";
        let rules = format!("{{keep: a}}, {totals}, {{aggregate: a, by: [], as: d}}");
        assert_eq!(applied(&rules), (vec![0, 1], false));
    }
}
