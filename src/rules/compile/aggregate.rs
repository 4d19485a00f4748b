//! The options of an `aggregate` rule.

use super::values::{Compiler, is_one_name};
use crate::config::Error;
use crate::config::yaml::{At, Strings};
use crate::model::{BOUND_LABELS, NAME_LABEL};
use crate::promql::is_metric_name;
use crate::rules::plan::{Action, Aggregate, Grouping, Rename, Rule, TARGET_LABELS, Top};
use crate::rules::schema::{RuleEntry, TopEntry};
use crate::rules::selector::Selector;

impl Compiler<'_> {
    pub(super) fn aggregate(&mut self, entry: &At<RuleEntry>) -> Result<Aggregate, Error> {
        let grouping = match (&entry.by, &entry.without) {
            (Some(by), None) => match by.items.iter().find(|label| label.as_str() == TARGET_LABELS) {
                Some(label) => {
                    return Err(self.document.error(
                        label.position,
                        format!("{TARGET_LABELS} is for \"without\": name each label to keep"),
                    ));
                }
                None => Grouping::By(self.labels(by)?),
            },
            (None, Some(without)) => Grouping::Without(self.labels(without)?),
            (Some(_), Some(without)) => {
                return Err(self.document.error(without.position, "give \"by\" or \"without\", not both"));
            }
            (None, None) => {
                let message =
                    "an aggregate needs \"by\" or \"without\": \"by: []\" makes one series of each name";
                return Err(self.document.error(entry.position, message));
            }
        };
        Ok(Aggregate {
            rename: entry.rename.as_ref().map(|name| self.rename(name)).transpose()?,
            relabel: self.relabels(entry.relabel_configs.as_ref().map_or(&[], |configs| &configs.value))?,
            merge: self.merge(entry.merge.as_ref(), entry.weight.as_ref())?,
            top: entry.top.as_ref().map(|top| self.top(top, &grouping)).transpose()?,
            grouping,
        })
    }

    fn rename(&self, name: &At<String>) -> Result<Rename, Error> {
        if is_metric_name(&name.replace('*', "a")) {
            return Ok(Rename(name.value.clone()));
        }
        let message = "\"as\" takes a metric name of letters, digits, _ and :, with * for the input's name";
        Err(self.document.error(name.position, message))
    }

    fn top(&mut self, top: &TopEntry, grouping: &Grouping) -> Result<Top, Error> {
        if top.count.value == 0 {
            return Err(self.document.error(top.count.position, "\"count\" must be 1 or more"));
        }
        let mut folded = top.fold.iter().flat_map(|fold| &fold.items).chain([&top.of]);
        if let Some(label) = folded.find(|label| BOUND_LABELS.contains(&label.as_str())) {
            let message = format!("\"{}\" holds a number, so it cannot become __other__", label.value);
            return Err(self.document.error(label.position, message));
        }
        let of = self.label(&top.of)?;
        if !grouping.keeps(&of) {
            let message =
                format!("the aggregate removes \"{of}\", so there is nothing to rank: keep the label");
            return Err(self.document.error(top.of.position, message));
        }
        if top.rank_by.items.is_empty() {
            return Err(self.document.error(top.rank_by.position, "\"rank_by\" needs a metric's name"));
        }
        let rank_by =
            top.rank_by.items.iter().map(|name| self.metric_name(name)).collect::<Result<_, _>>()?;
        let fold = top.fold.as_ref().map(|fold| self.labels(fold)).transpose()?.unwrap_or_default();
        let mut compiled = Top { count: top.count.value, of, rank_by, fold, always: Vec::new() };
        if let Some(always) = &top.always {
            compiled.always = self.always(always, &compiled, grouping)?;
        }
        Ok(compiled)
    }

    /// Gives the `always` of a `use` to each `top` among the rules that it has brought in.
    pub fn add_always(&mut self, always: &Strings, used: &mut [Rule]) -> Result<(), Error> {
        let mut has_top = false;
        for rule in used {
            if let Action::Aggregate(Aggregate { top: Some(top), grouping, .. }) = &mut rule.action {
                let selectors = self.always(always, top, grouping)?;
                top.always.extend(selectors);
                has_top = true;
            }
        }
        if has_top {
            return Ok(());
        }
        Err(self
            .document
            .error(always.position, "\"always\" is for \"top\", which none of the rules used has"))
    }

    /// Refuses a selector that could name only a part of a value, which would be served as if it were the whole.
    fn always(&mut self, list: &Strings, top: &Top, grouping: &Grouping) -> Result<Vec<Selector>, Error> {
        if list.items.is_empty() {
            return Ok(Vec::new());
        }
        let selectors = self.selectors(list)?;
        let of = &top.of;
        for (selector, text) in selectors.iter().zip(&list.items) {
            if !selector.matches_every_name() || selector.matchers().is_empty() {
                let message = format!("\"always\" selects by labels alone, as in '{{{of}=\"a\"}}'");
                return Err(self.document.error(text.position, message));
            }
            let splits_a_value = |label: &&str| {
                label != of && (!grouping.keeps(label) || top.folds(label) || BOUND_LABELS.contains(label))
            };
            if let Some(label) =
                selector.matchers().iter().map(|matcher| matcher.label()).find(splits_a_value)
            {
                let message = format!(
                    "\"always\" cannot read \"{label}\", which is merged or folded: select by \"{of}\", or by \
                     a label that stays beside it"
                );
                return Err(self.document.error(text.position, message));
            }
        }
        Ok(selectors)
    }

    /// Sorted, so that lists which mean the same are equal.
    fn labels(&self, list: &Strings) -> Result<Vec<String>, Error> {
        let mut labels: Vec<_> =
            list.items.iter().map(|label| self.label(label)).collect::<Result<_, _>>()?;
        labels.sort_unstable();
        labels.dedup();
        Ok(labels)
    }

    fn label(&self, label: &At<String>) -> Result<String, Error> {
        let message = match label.as_str() {
            NAME_LABEL => {
                "each name is aggregated on its own: to merge several names, give them one with \"as\""
            }
            name if is_one_name(name) => return Ok(name.to_owned()),
            _ => "expected a label's name, with no wildcard: write a list as [a, b]",
        };
        Err(self.document.error(label.position, message))
    }
}
