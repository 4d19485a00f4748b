//! Turns what a number means into PromQL for its merged value. Knows no system and no pack.

use std::collections::BTreeSet;

use crate::compare::Check;
use crate::rig::{Moment, Rig, prefix};

/// How members combine. As in promprune, a NaN counts only if the group has nothing else.
#[derive(Clone)]
pub enum Meaning {
    Sum,
    Counter,
    Max,
    Min,
    Mean,
    /// A mean in which each member counts as much as its series of this name.
    MeanWeightedBy(String),
    /// `sum` or `min` of the values that pass a comparison; the others stand for "none".
    Of(&'static str, &'static str),
}

/// Writes PromQL that applies an operator, such as `sum`, to each group of an expression.
pub type Group<'a> = &'a dyn Fn(&str, &str) -> String;

pub fn by(labels: &'static str) -> impl Fn(&str, &str) -> String {
    move |operator, members| format!("{operator} by ({labels}) ({members})")
}

impl Meaning {
    /// Checks a merged series that has kept the name of its members.
    pub fn check(&self, selector: &str, group: Group) -> Check {
        self.check_as(selector, selector, group)
    }

    pub fn check_as(&self, served: &str, raw: &str, group: Group) -> Check {
        let numbers = format!("({raw} == {raw})");
        let merged = match self {
            Meaning::Counter => return Check::counter(served, raw, group("sum", "$increase")),
            Meaning::Sum => group("sum", &numbers),
            Meaning::Max => group("max", &numbers),
            Meaning::Min => group("min", &numbers),
            Meaning::Mean => group("avg", &numbers),
            Meaning::MeanWeightedBy(weight) => format!(
                "{} / {} or {}",
                group("sum", &format!("{numbers} * ({weight} > 0)")),
                group("sum", &format!("({weight} > 0) and {numbers}")),
                group("avg", &numbers),
            ),
            Meaning::Of(operator, comparison) => group(operator, &format!("{raw} {comparison}")),
        };
        Check::gauge(served, format!("{merged} or {}", group("max", raw)))
    }
}

impl Rig {
    /// The names that match `pattern` among those that `pack` serves.
    pub fn served_names(&self, pack: &str, pattern: &str, at: Moment) -> BTreeSet<String> {
        let prefix = prefix(pack);
        let names = format!("count by (__name__) ({{__name__=~\"{prefix}({pattern})\"}})");
        let rows = self.query(&names, at);
        assert!(!rows.is_empty(), "the {pack} pack serves nothing like {pattern}");
        rows.into_iter().map(|(labels, _)| labels["__name__"][prefix.len()..].to_owned()).collect()
    }
}
