//! What rule files say, once they are known to be valid. Knows no YAML.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use super::budget::Budget;
use super::comparison::Comparison;
use super::relabel::Relabel;
use super::selector::Selector;
use super::sources::Sources;
use crate::config::Location;
use crate::memory::Reservation;
use crate::model::{Labels, id_type};

id_type! {
    /// A position in [`Plan::rules`].
    pub RuleId
}

/// Every rule and merge policy of a set of rule files. Only [`load`](super::load) and
/// [`parse`](super::parse) make one.
#[derive(Clone, Debug)]
pub struct Plan {
    /// In order, with each `use` replaced by the rules that it names.
    pub rules: Vec<Rule>,
    /// The user's `metrics`, then the built-in tables. The first match wins.
    pub merge_policies: Vec<MergePolicy>,
    /// For a job that gives none.
    pub budget: Option<Budget>,
    /// Every file that was read.
    pub files: Vec<PathBuf>,
    /// Those of them that have nothing but blanks and comments.
    pub blank_files: Vec<PathBuf>,
    pub sources: Arc<Sources>,
    pub(super) _memory: Arc<Reservation>,
    pub(super) _validated: Validated,
}

impl Plan {
    #[inline]
    pub fn rule(&self, id: RuleId) -> &Rule {
        &self.rules[id.index()]
    }

    /// The built-in packs that are in force and took no series, given how many each rule took.
    pub fn idle_packs(&self, series_in: impl IntoIterator<Item = u64>, now: SystemTime) -> Vec<IdlePack> {
        let mut series_by_pack = BTreeMap::new();
        // What a rule with `warn` takes is what the pack does not know.
        let counts = |(rule, _): &(&Rule, u64)| rule.warning.is_none() && !rule.has_expired(now);
        for (rule, series) in self.rules.iter().zip(series_in).filter(counts) {
            if let Some(pack) = rule.pack {
                *series_by_pack.entry(pack).or_insert(0) += series;
            }
        }
        series_by_pack
            .into_iter()
            .filter(|&(_, series)| series == 0)
            .map(|(pack, _)| IdlePack(pack))
            .collect()
    }
}

/// The name of a built-in pack that matches nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct IdlePack(pub &'static str);

impl fmt::Display for IdlePack {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "the pack {} matches nothing: it is for other metrics than these, or the targets have none of them yet",
            self.0
        )
    }
}

#[derive(Clone, Debug)]
pub(super) struct Validated;

#[derive(Clone, Debug)]
pub struct Rule {
    /// As given, or `file:line`. Unique in the plan.
    pub name: String,
    pub has_given_name: bool,
    pub location: Location,
    /// The outermost `use` that brought it in.
    pub used_at: Option<Location>,
    /// The rule takes a series that any of these matches.
    pub selectors: Vec<Selector>,
    /// `where`: a test of the sample's value.
    pub condition: Option<Comparison>,
    /// From this moment on the rule matches nothing.
    pub until: Option<SystemTime>,
    /// The series also goes on to the next rules.
    pub continues: bool,
    pub action: Action,
    /// `warn`: what to tell the operator when the rule takes a series.
    pub warning: Option<String>,
    /// The rule is a pasted `metric_relabel_configs` list, which sees a series as Prometheus 3 would show it.
    pub is_pasted: bool,
    /// Some later aggregate has `as`. If none has, a series that this rule merges need go no further.
    pub(super) precedes_a_total: bool,
    /// The built-in pack that the user named to get this rule.
    pub pack: Option<&'static str>,
}

impl Rule {
    pub fn has_expired(&self, now: SystemTime) -> bool {
        self.until.is_some_and(|until| until <= now)
    }

    /// Whether it settles what happens to each series that it takes, so that the saving is its own.
    pub fn decides(&self) -> bool {
        match self.action {
            Action::Drop | Action::Keep => true,
            Action::Aggregate(_) => !self.continues,
            Action::Relabel(_) => false,
        }
    }

    /// The `as` of an aggregate.
    pub fn rename(&self) -> Option<&Rename> {
        self.action.aggregate()?.rename.as_ref()
    }

    /// Whether it may take series of this name.
    pub fn matches_name(&self, name: &str) -> bool {
        self.selectors.iter().any(|selector| selector.matches_name(name))
    }

    /// Whether a selector or a relabel step may read this label.
    pub fn may_read(&self, label: &str) -> bool {
        let top = self.action.aggregate().and_then(|aggregate| aggregate.top.as_ref());
        let always = top.into_iter().flat_map(|top| &top.always);
        let mut matchers = self.selectors.iter().chain(always).flat_map(Selector::matchers);
        matchers.any(|matcher| matcher.label() == label)
            || self.action.relabel_steps().iter().any(|step| step.may_read(label))
    }
}

#[derive(Clone, Debug)]
pub enum Action {
    Drop,
    Keep,
    Relabel(Vec<Relabel>),
    Aggregate(Aggregate),
}

impl Action {
    /// The key under which it is written.
    pub fn keyword(&self) -> &'static str {
        match self {
            Action::Drop => "drop",
            Action::Keep => "keep",
            Action::Relabel(_) => "relabel",
            Action::Aggregate(_) => "aggregate",
        }
    }

    pub fn aggregate(&self) -> Option<&Aggregate> {
        if let Action::Aggregate(aggregate) = self { Some(aggregate) } else { None }
    }

    /// The `relabel_configs` of a `relabel` or an `aggregate`.
    pub fn relabel_steps(&self) -> &[Relabel] {
        match self {
            Action::Relabel(steps) | Action::Aggregate(Aggregate { relabel: steps, .. }) => steps,
            Action::Drop | Action::Keep => &[],
        }
    }
}

#[derive(Clone, Debug)]
pub struct Aggregate {
    pub grouping: Grouping,
    /// `as`.
    pub rename: Option<Rename>,
    /// Applied before grouping, for this aggregate alone.
    pub relabel: Vec<Relabel>,
    pub merge: Option<Merge>,
    pub top: Option<Top>,
}

impl Aggregate {
    /// Whether groups keep this label, if it is the series' own. Merging across bounds or quantiles would give a
    /// number that means nothing, and alerts select on `job`.
    pub fn keeps(&self, label: &str) -> bool {
        matches!((label, &self.grouping), ("le", _) | ("quantile" | "job", Grouping::By(_)))
            || self.grouping.keeps(label)
    }
}

/// In `without`, this stands for the labels that the series got from its target, apart from the shared ones.
pub const TARGET_LABELS: &str = "__target_labels__";

/// The labels that tell groups apart. Each list is sorted and names no label twice.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Grouping {
    By(Vec<String>),
    Without(Vec<String>),
}

impl Grouping {
    pub fn removes_target_labels(&self) -> bool {
        matches!(self, Grouping::Without(labels) if labels.iter().any(|label| label == TARGET_LABELS))
    }

    /// Whether the rule, as written, keeps this label.
    pub fn keeps(&self, label: &str) -> bool {
        match self {
            Grouping::By(labels) => labels.iter().any(|own| own == label),
            Grouping::Without(labels) => labels.iter().all(|own| own != label),
        }
    }
}

/// An output name, in which `*` stands for the input's name.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Rename(pub(super) String);

impl Rename {
    pub fn apply(&self, name: &str) -> String {
        self.0.replace('*', name)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The name that the stars of `pattern` must stand for, for it to give `output`.
    pub fn input_of<'a>(pattern: &str, output: &'a str) -> Option<&'a str> {
        let (before, _) = pattern.split_once('*')?;
        // Each star stands for the whole input, so the output's length tells the input's.
        let stars = pattern.matches('*').count();
        let length = (output.len() + stars).checked_sub(pattern.len())? / stars;
        let input = output.strip_prefix(before)?.get(..length)?;
        (!input.contains('*') && pattern.replace('*', input) == output).then_some(input)
    }
}

impl fmt::Display for Rename {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// `count` values of the label `of` keep their own series.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Top {
    pub count: usize,
    pub of: String,
    /// Metric names. Each one's ranking gives its best value, then its second best, and so on.
    pub rank_by: Vec<String>,
    /// Labels that become `__other__` along with `of`.
    pub fold: Vec<String>,
    /// Groups that any of these matches are named whatever their rank, and take none of the `count` places.
    pub always: Vec<Selector>,
}

/// What the labels of a series that `top` does not name become.
pub const OTHER: &str = "__other__";

impl Top {
    /// How many places go by plain value, whoever holds them: a tenth, and at least one for each ranking.
    pub fn leaders(&self) -> usize {
        (self.count / 10).max(self.rank_by.len()).min(self.count)
    }

    /// Whether `always` selects the group with these labels.
    pub fn always_names(&self, group: &Labels) -> bool {
        group.get(&self.of) != OTHER && self.always.iter().any(|selector| selector.matches_labels(group))
    }

    /// Whether the two differ at most in `always`, so that a selection made for one suits the other.
    pub fn ranks_like(&self, other: &Top) -> bool {
        self.count == other.count
            && self.of == other.of
            && self.rank_by == other.rank_by
            && self.fold == other.fold
    }

    /// Whether the label becomes `__other__` on a series that is not named.
    pub fn folds(&self, label: &str) -> bool {
        self.of == label || self.fold.iter().any(|folded| folded == label)
    }
}

/// How the members of a group become one number.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Merge {
    Sum,
    Counter,
    Min,
    Max,
    /// `weight` names the metric whose series with the same labels weighs each member.
    Mean {
        weight: Option<String>,
    },
    Count,
}

impl fmt::Display for Merge {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Merge::Sum => "sum",
            Merge::Counter => "counter",
            Merge::Min => "min",
            Merge::Max => "max",
            Merge::Mean { .. } => "mean",
            Merge::Count => "count",
        })
    }
}

/// One `metrics` entry: what the numbers of some series mean.
#[derive(Clone, Debug)]
pub struct MergePolicy {
    pub selectors: Vec<Selector>,
    /// `None` leaves the merge to the TYPE line.
    pub merge: Option<Merge>,
    /// Values that stand for "unknown".
    pub ignore: Vec<Comparison>,
    pub location: Location,
    pub built_in: bool,
}
