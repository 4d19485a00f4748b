//! What a budget's folds do to a selector. They come after the rules, and take any value that they do not keep.

use super::effect::{Change, Effect, Merged, Skips};
use super::needs::Read;
use super::verdict::{Finding, Verdict};
use crate::rules::{Fold, Merge, NameFold, ROLLUP, Sum, ValueFold};

pub(super) fn findings<'a>(folds: &'a [Fold], read: &'a Read) -> impl Iterator<Item = Finding> + 'a {
    folds.iter().filter_map(|fold| {
        let (cause, (metric, reason)) = match fold {
            Fold::Values(fold) => (format!("folds values of {}", fold.label), harm_of_values(fold, read)?),
            Fold::Names(fold) => ("drops the newest metrics".to_owned(), harm_of_names(fold, read)?),
        };
        let fix =
            "The query API reads them from history. For an alert that the store evaluates, raise the budget.";
        let finding = Finding::new(Verdict::Changed, format!("the budget {reason}"), fix);
        Some(Finding { cause: format!("the budget {cause}"), metric: Some(metric), ..finding })
    })
}

/// The first metric that the fold changes for the query, and how.
fn harm_of_values(fold: &ValueFold, read: &Read) -> Option<(String, String)> {
    let selection = &read.selection;
    let may_select =
        |label: &str, value: &str| selection.matchers_of(label).all(|matcher| matcher.matches(value));
    if !fold.within.iter().all(|(label, values)| values.iter().any(|value| may_select(label, value))) {
        return None;
    }
    let needs = |label: &str| read.depends_on(label) || selection.looks_at(label);
    fold.metrics.iter().filter(|(name, _)| selection.matches_name(name)).find_map(|(name, sum)| {
        let merged = |merge| Change::Merged(Merged { merge, many: true, skips: Skips::Nothing });
        let change = match (fold.labels().find(|label| needs(label)), sum) {
            (Some(label), _) => Change::Folded(label.to_owned()),
            (None, Sum::SameValue) => merged(Merge::Sum),
            (None, Sum::SameIncrease) if read.depends_on(ROLLUP.0) || read.names(ROLLUP.0) => {
                Change::Gained(ROLLUP.0.to_owned())
            }
            (None, Sum::SameIncrease) => merged(Merge::Counter),
            (None, Sum::Differs) => Change::Dropped { all: false },
        };
        let (_, reason) =
            Effect { rule: None, metric: name.clone(), change, assumption: None }.judge(read)?;
        Some((name.clone(), reason))
    })
}

fn harm_of_names(fold: &NameFold, read: &Read) -> Option<(String, String)> {
    let selection = &read.selection;
    let metric = match selection.listed_names() {
        Some(names) => names.into_iter().find(|name| fold.drops(name))?.to_owned(),
        None => {
            let prefix = selection.name_prefix();
            (prefix.starts_with(&fold.prefix) || fold.prefix.starts_with(prefix))
                .then(|| format!("{}*", fold.prefix))?
        }
    };
    let reason = format!("drops the newest metrics, and {metric} may be among them");
    Some((metric, reason))
}
