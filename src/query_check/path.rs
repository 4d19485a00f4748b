//! One way through the rules: what holds for the series that take it, and what is served for them. Knows no queries.

use std::sync::Arc;

use super::needs::MatcherFacts;
use super::similar::SimilarSeries;
use crate::promql::Matcher;
use crate::rules::{Claim, Comparison, Relabel};

#[derive(Clone, Default)]
pub(super) struct Path<'a> {
    /// How the rules' matchers turn out on the labels as scraped.
    pub tests: Vec<LabelTest>,
    /// Each `where` on the way, and whether it holds.
    pub conditions: Vec<(Comparison, bool)>,
    /// Empty if the series are dropped.
    pub outputs: Vec<Output<'a>>,
    /// The rule that settles what becomes of the series under their own name.
    pub last_rule: Option<usize>,
    /// Set if the path is only taken by series that may well not exist.
    pub assumption: Option<String>,
    /// A rule whose relabelling may write the name. Only sampled series can be followed past it.
    pub name_written_by: Option<usize>,
    /// The sampled series that take the path. `None` if no sample can tell.
    pub sampled: Option<Vec<Arc<SimilarSeries>>>,
}

#[derive(Clone)]
pub(super) struct LabelTest {
    pub matcher: Arc<Matcher>,
    pub holds: bool,
}

/// One series that is served for each series on a path, or into which each is merged.
#[derive(Clone)]
pub(super) struct Output<'a> {
    pub claim: Claim,
    /// The steps that may have changed its labels, with their rules.
    pub relabels: Vec<(usize, &'a Relabel)>,
    /// The name that relabelling has given it, before any `as`.
    pub relabelled_name: Option<String>,
    /// A `where` decides whether a series gets here.
    pub depends_on_value: bool,
}

impl Output<'_> {
    pub fn aggregate_rule(&self) -> Option<usize> {
        if self.claim.aggregated { self.claim.writer.rule().map(|rule| rule.index()) } else { None }
    }

    /// The aggregate that writes it, or else the last rule that may relabel it.
    pub fn rule(&self) -> Option<usize> {
        self.aggregate_rule().or(self.relabels.last().map(|(rule, _)| *rule))
    }
}

impl Path<'_> {
    /// False if the sample shows that none of its series takes the path.
    pub fn may_be_taken(&self) -> bool {
        self.sampled.as_ref().is_none_or(|sets| !sets.is_empty())
    }

    /// Whether some value takes this path, and also meets `condition` as stated.
    pub fn has_value(&self, condition: Option<(Comparison, bool)>) -> bool {
        let conditions = || self.conditions.iter().copied().chain(condition);
        // Between two thresholds every comparison is constant, so the values around them stand for all.
        let thresholds = conditions().map(|(comparison, _)| comparison.threshold());
        let mut values = thresholds.flat_map(|at| [at.next_down(), at, at.next_up()]).chain([f64::NAN]);
        values.any(|value| conditions().all(|(comparison, holds)| comparison.holds(value) == holds))
    }

    /// False only if no value of the label fits both the path's tests and these.
    pub fn allows<'m>(&'m self, label: &str, more: impl Iterator<Item = (&'m Matcher, bool)>) -> bool {
        let more: Vec<_> = more.collect();
        let own = self.tests.iter().filter(|test| test.matcher.label() == label);
        let all = || own.clone().map(|test| (&*test.matcher, test.holds)).chain(more.iter().copied());
        match all().find_map(|(matcher, holds)| forced_value(matcher, holds)) {
            Some(value) => all().all(|(matcher, holds)| matcher.may_give(value, holds)),
            None => !more.iter().any(|&(matcher, holds)| all().any(|other| other == (matcher, !holds))),
        }
    }

    /// Whether only series without the label take the path.
    pub fn lacks(&self, label: &str) -> bool {
        let mut tests = self.tests.iter().filter(|test| test.matcher.label() == label);
        tests.any(|test| forced_value(&test.matcher, test.holds) == Some(""))
    }
}

/// The one value for which the matcher turns out so, if there is only one.
fn forced_value(matcher: &Matcher, holds: bool) -> Option<&str> {
    match matcher.only_value() {
        Some(value) if holds => Some(value),
        _ => (matcher.is_about_presence() && matcher.matches("x") != holds).then_some(""),
    }
}
