//! The order of rules: which of the rules that match a series apply to it. Knows no labels.
//!
//! The engine, the query check and the check for overlapping rules all go by this file.

use super::plan::{Action, Rename, Rule};

/// What the rules that have matched a series so far mean for the later ones.
#[derive(Clone, Copy, Debug, Default)]
pub struct Progress<'a> {
    /// A `keep` without `continue` has served it.
    kept: bool,
    /// A `drop` with `continue` has matched it.
    dropped: bool,
    /// The aggregate without `continue` that has merged it under its own name.
    merged_by: Option<&'a Rule>,
    /// The aggregate without `continue` that has merged it under the name in its `as`.
    renamed_by: Option<&'a Rule>,
}

impl<'a> Progress<'a> {
    /// Whether a rule that matches the series writes its output and counts it. A series that is kept or merged still
    /// counts towards totals under another name, so that a close look at one topic changes no total.
    #[inline]
    pub fn applies(self, rule: &Rule) -> bool {
        if !self.is_served() {
            return true;
        }
        // Two rules with `as` that both decide are alternatives, such as `large_*` and then `small_*` for the rest.
        let is_alternative = self.renamed_by.is_some() && !rule.continues;
        let mut earlier = self.merged_by.into_iter().chain(self.renamed_by);
        rule.rename().is_some() && !is_alternative && !earlier.any(|earlier| write_one_name(earlier, rule))
    }

    /// The progress once `rule` has matched, or `None` if no later rule sees the series. That also holds
    /// when the steps of a `relabel` rule drop it.
    #[inline]
    pub fn after(self, rule: &'a Rule) -> Option<Progress<'a>> {
        match (&rule.action, rule.continues) {
            (Action::Drop, true) => Some(Progress { dropped: true, ..self }),
            (Action::Keep, false) => Some(Progress { kept: true, ..self }),
            (Action::Relabel(_), _) | (_, true) => Some(self),
            (Action::Drop, false) => None,
            (Action::Aggregate(_), false) if !rule.precedes_a_total => None,
            (Action::Aggregate(_), false) if !self.applies(rule) => Some(self),
            (Action::Aggregate(aggregate), false) => Some(match aggregate.rename {
                Some(_) => Progress { renamed_by: Some(rule), ..self },
                None => Progress { merged_by: Some(rule), ..self },
            }),
        }
    }

    /// Whether a series that gets past the last rule is served.
    #[inline]
    pub fn passes_through(self) -> bool {
        !self.is_served() && !self.dropped
    }

    #[inline]
    fn is_served(self) -> bool {
        self.kept || self.merged_by.is_some() || self.renamed_by.is_some()
    }
}

/// Whether two aggregates give some metric the same name, under which a series of both would count twice.
fn write_one_name(one: &Rule, other: &Rule) -> bool {
    let pattern = one.rename().map_or("*", Rename::as_str);
    let other_pattern = other.rename().map_or("*", Rename::as_str);
    let both_match = |input: &str| one.matches_name(input) && other.matches_name(input);
    pattern == other_pattern
        || Rename::input_of(pattern, other_pattern).is_some_and(both_match)
        || Rename::input_of(other_pattern, pattern).is_some_and(both_match)
}

/// Sets [`Rule::precedes_a_total`] on each rule of a plan.
pub(super) fn mark_rules_before_totals(rules: &mut [Rule]) {
    let last_total = rules.iter().rposition(|rule| rule.rename().is_some()).unwrap_or(0);
    rules[..last_total].iter_mut().for_each(|rule| rule.precedes_a_total = true);
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Which of these rules apply to a series that they all match, and whether it then passes through.
    fn applied(rules: &str) -> (Vec<usize>, bool) {
        let plan = crate::rules::parse("test", &format!("rules: [{rules}]")).unwrap();
        let mut progress = Some(Progress::default());
        let mut applied = Vec::new();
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
        assert_eq!(applied(&rules), (vec![0, 1, 3], false));
    }

    #[test]
    fn a_merged_series_counts_once_under_each_other_name() {
        let after = |first: &str, second: &str| {
            applied(&format!("{{aggregate: a, by: [b], {first}}}, {{aggregate: a, by: [], {second}}}"))
        };
        for (first, second, counts) in [
            ("", "as: all_*", true),
            ("as: b_*", "as: all_*, continue: true", true),
            ("as: all_b", "as: all_*, continue: true", true),
            ("", "continue: true", false),
            ("", "as: a", false),
            ("", "as: '*'", false),
            ("as: large_*", "as: small_*", false),
            ("as: all_*", "as: all_*, continue: true", false),
            ("as: all_a", "as: all_*, continue: true", false),
            ("as: all_*", "as: all_a, continue: true", false),
        ] {
            let expected = if counts { vec![0, 1] } else { vec![0] };
            assert_eq!(after(first, second), (expected, false), "{first}; {second}");
        }
    }
}
