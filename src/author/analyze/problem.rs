//! Signs that a valid rule does not do on this scrape what its author meant.

use std::collections::BTreeSet;
use std::fmt;
use std::time::SystemTime;

use serde::{Serialize, Serializer};

use super::census::Census;
use crate::config::closest;
use crate::engine::Flow;
use crate::rules::{Aggregate, Grouping, Merge, Plan, Rule, TARGET_LABELS};
use crate::text::grouped;

/// A sample lacks these, but a job that serves has them.
const FROM_THE_TARGET: [&str; 3] = ["instance", "job", TARGET_LABELS];

#[derive(Clone, Debug, PartialEq)]
pub enum Problem {
    Expired,
    MatchesNothing,
    /// So many of an aggregate's series have no merge.
    Unmergeable(u64),
    /// In `by`, `without` or `top`.
    UnknownLabel {
        name: String,
        likely: Option<String>,
    },
    /// In `rank_by` or `weight`.
    UnknownMetric {
        name: String,
        likely: Option<String>,
    },
    MergesNothing,
}

impl Problem {
    /// The problems of the rule at `index` in the plan, which did `flow`.
    pub(super) fn find(
        plan: &Plan,
        index: usize,
        flow: &Flow,
        census: &Census,
        now: SystemTime,
    ) -> Vec<Problem> {
        let rule = &plan.rules[index];
        if flow.series_in == 0 {
            return vec![if rule.has_expired(now) { Problem::Expired } else { Problem::MatchesNothing }];
        }
        // A pack serves many versions and set-ups, so it names labels that a scrape lacks on purpose.
        if rule.pack.is_some() {
            return Vec::new();
        }
        let Some(aggregate) = rule.action.aggregate() else {
            return Vec::new();
        };
        let mut problems = Vec::new();
        problems.extend((flow.unmergeable > 0).then_some(Problem::Unmergeable(flow.unmergeable)));
        problems.extend(unknown_labels(&plan.rules[..=index], aggregate, census));
        problems.extend(unknown_metrics(aggregate, census));
        let only_groups = aggregate.rename.is_none() && aggregate.top.is_none();
        if problems.is_empty() && only_groups && flow.series_out >= flow.series_in {
            problems.push(Problem::MergesNothing);
        }
        problems
    }

    /// Two words, for a margin.
    pub fn summary(&self) -> &'static str {
        match self {
            Problem::Expired => "expired",
            Problem::MatchesNothing => "matches nothing",
            Problem::Unmergeable(_) => "cannot merge",
            Problem::UnknownLabel { .. } => "unknown label",
            Problem::UnknownMetric { .. } => "unknown metric",
            Problem::MergesNothing => "merges nothing",
        }
    }
}

/// `rules` ends with the aggregate's own. One label of several may be absent on purpose, so it is a problem
/// only if it looks like a typo.
fn unknown_labels(rules: &[Rule], aggregate: &Aggregate, census: &Census) -> Vec<Problem> {
    let scraped: BTreeSet<&str> = census.labels.iter().map(|label| label.used.name.as_str()).collect();
    let is_unknown = |label: &&String| {
        let mut steps = rules.iter().flat_map(|rule| rule.action.relabel_steps());
        !scraped.contains(label.as_str())
            && !FROM_THE_TARGET.contains(&label.as_str())
            && !steps.any(|step| step.may_write(label))
    };
    let (Grouping::By(listed) | Grouping::Without(listed)) = &aggregate.grouping;
    let all_are_unknown = listed.iter().all(|label| is_unknown(&label));
    let ranked = aggregate.top.as_ref().map(|top| &top.of);
    let folded = aggregate.top.iter().flat_map(|top| &top.fold);
    let named: BTreeSet<&String> = listed.iter().chain(ranked).chain(folded).collect();
    let problem = |name: &String| {
        let unnamed = scraped.iter().copied().filter(|label| named.iter().all(|named| named != label));
        let likely = closest(name, unnamed).map(str::to_owned);
        let is_needed = ranked == Some(name) || (all_are_unknown && listed.contains(name));
        (is_needed || likely.is_some()).then(|| Problem::UnknownLabel { name: name.clone(), likely })
    };
    named.iter().copied().filter(is_unknown).filter_map(problem).collect()
}

fn unknown_metrics(aggregate: &Aggregate, census: &Census) -> Vec<Problem> {
    let scraped = || census.families.iter().flat_map(|family| &family.names).map(String::as_str);
    let weight = if let Some(Merge::Mean { weight }) = &aggregate.merge { weight.as_ref() } else { None };
    let named = aggregate.top.iter().flat_map(|top| &top.rank_by).chain(weight);
    let problem = |name: &String| Problem::UnknownMetric {
        name: name.clone(),
        likely: closest(name, scraped()).map(str::to_owned),
    };
    named.filter(|name| scraped().all(|scraped| scraped != *name)).map(problem).collect()
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut unknown = |what: &str, name: &str, likely: &Option<String>| {
            write!(f, "the scrape has no {what} \"{name}\"")?;
            likely.iter().try_for_each(|likely| write!(f, ": did you mean \"{likely}\"?"))
        };
        match self {
            Problem::UnknownLabel { name, likely } => unknown("label", name, likely),
            Problem::UnknownMetric { name, likely } => unknown("metric", name, likely),
            Problem::Expired | Problem::MatchesNothing => f.write_str(self.summary()),
            Problem::MergesNothing => f.write_str("merges nothing, as each group has one series"),
            Problem::Unmergeable(series) => write!(
                f,
                "{} series are quantiles or `_created` times, which cannot be merged, so the rule leaves them \
                 out. `merge: max` would keep the highest",
                grouped(*series)
            ),
        }
    }
}

impl Serialize for Problem {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
