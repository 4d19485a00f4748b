//! The entries of `rules` and `metrics`: which keys go together, and what they make.

use std::time::SystemTime;

use super::values::Compiler;
use crate::config::Error;
use crate::config::yaml::{At, Position, Strings};
use crate::rules::plan::{Action, MergePolicy, Rule};
use crate::rules::schema::{MetricEntry, RelabelConfig, RuleEntry};
use crate::rules::selector::Selector;

/// What an entry of `rules` stands for.
pub enum Entry<'e> {
    Rule(Box<Rule>),
    Use { source: &'e At<String>, until: Option<SystemTime> },
}

impl Compiler<'_> {
    pub fn policy(&mut self, entry: &At<MetricEntry>) -> Result<MergePolicy, Error> {
        let ignore = entry.ignore.iter().flat_map(|list| &list.items).map(|item| self.comparison(item));
        Ok(MergePolicy {
            ignore: ignore.collect::<Result<_, _>>()?,
            selectors: self.selectors(&entry.selectors)?,
            merge: self.merge(entry.merge.as_ref(), entry.weight.as_ref())?,
            location: self.document.location(entry.position),
            built_in: false,
        })
    }

    pub fn entry<'e>(&mut self, entry: &'e At<RuleEntry>) -> Result<Entry<'e>, Error> {
        self.check_keys(entry)?;
        let until = entry.until.as_ref().map(|text| self.until(text)).transpose()?;
        let (selectors, action) = match &entry.value {
            RuleEntry { include: Some(source), .. } => return Ok(Entry::Use { source, until }),
            RuleEntry { drop: Some(selectors), .. } => (selectors, Action::Drop),
            RuleEntry { keep: Some(selectors), .. } => (selectors, Action::Keep),
            RuleEntry { aggregate: Some(selectors), .. } => {
                (selectors, Action::Aggregate(self.aggregate(entry)?))
            }
            RuleEntry { relabel: Some(selectors), relabel_configs: Some(configs), .. } => {
                (selectors, Action::Relabel(self.relabels(configs)?))
            }
            RuleEntry { relabel: Some(_), .. } => {
                return Err(self.document.error(entry.position, "a relabel rule needs \"relabel_configs\""));
            }
            _ => {
                let message = "a rule needs one of drop, keep, aggregate, relabel or use, with a value. \
                               If these keys belong to the rule above, remove the \"-\"";
                return Err(self.document.error(entry.position, message));
            }
        };
        let mut rule = Rule {
            selectors: self.selectors(selectors)?,
            condition: entry.condition.as_ref().map(|text| self.comparison(text)).transpose()?,
            until,
            warning: entry.warn.as_ref().map(|text| text.value.trim().to_owned()),
            continues: entry.continues.as_ref().is_some_and(|continues| continues.value),
            ..self.bare_rule(entry.position, action)
        };
        if let Some(name) = &entry.name {
            if name.trim().is_empty() || name.contains(char::is_control) {
                return Err(self.document.error(name.position, "a rule's name is one line of text"));
            }
            rule.name = name.value.clone();
            rule.has_given_name = true;
        }
        Ok(Entry::Rule(Box::new(rule)))
    }

    /// The rule that a pasted `metric_relabel_configs` list stands for.
    pub fn pasted(&mut self, configs: &At<Vec<At<RelabelConfig>>>) -> Result<Rule, Error> {
        let action = Action::Relabel(self.relabels(configs)?);
        Ok(Rule { is_pasted: true, ..self.bare_rule(configs.position, action) })
    }

    fn bare_rule(&self, position: Position, action: Action) -> Rule {
        let location = self.document.location(position);
        let name = format!("{}:{}", location.file, location.line);
        let selectors = vec![Selector::everything()];
        Rule {
            name,
            has_given_name: false,
            location,
            used_at: None,
            selectors,
            condition: None,
            until: None,
            continues: false,
            action,
            warning: None,
            is_pasted: false,
            precedes_a_total: false,
            pack: None,
        }
    }

    /// Refuses a second action, and options that the rule's action does not have.
    fn check_keys(&self, entry: &RuleEntry) -> Result<(), Error> {
        fn at<T>(value: &Option<At<T>>) -> Option<Position> {
            value.as_ref().map(|value| value.position)
        }
        let list = |list: &Option<Strings>| list.as_ref().map(|list| list.position);
        let actions = [
            ("drop", list(&entry.drop)),
            ("keep", list(&entry.keep)),
            ("aggregate", list(&entry.aggregate)),
            ("relabel", list(&entry.relabel)),
            ("use", at(&entry.include)),
        ];
        let mut given: Vec<_> = actions.into_iter().filter_map(|(key, at)| Some((key, at?))).collect();
        given.sort_by_key(|(_, position)| (position.line, position.column));
        let action = match given[..] {
            [] => return Ok(()),
            [(action, _)] => action,
            [(first, _), (second, position), ..] => {
                let message =
                    format!("this rule already has \"{first}\": start a new one with \"- {second}:\"");
                return Err(self.document.error(position, message));
            }
        };
        let selecting = &["drop", "keep", "aggregate", "relabel"][..];
        let aggregate = &["aggregate"][..];
        let options = [
            ("where", at(&entry.condition), selecting),
            ("warn", at(&entry.warn), selecting),
            ("continue", at(&entry.continues), selecting),
            ("relabel_configs", at(&entry.relabel_configs), &["aggregate", "relabel"]),
            ("by", list(&entry.by), aggregate),
            ("without", list(&entry.without), aggregate),
            ("as", at(&entry.rename), aggregate),
            ("merge", at(&entry.merge), aggregate),
            ("weight", at(&entry.weight), aggregate),
            ("always", list(&entry.always), &["use"]),
            ("top", entry.top.as_ref().map(|top| top.count.position), aggregate),
        ];
        for (key, position, owners) in options {
            if let Some(position) = position
                && !owners.contains(&action)
            {
                let message = format!("\"{key}\" does not go with {action}: it is for {}", owners.join(", "));
                return Err(self.document.error(position, message));
            }
        }
        Ok(())
    }
}
