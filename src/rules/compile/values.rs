//! Checks single values, such as a selector or a merge, and gives each error its place in the file.

use std::time::SystemTime;

use super::time::parse_time;
use crate::config::yaml::{At, Document, Strings};
use crate::config::{Error, advice};
use crate::model::parse_duration;
use crate::promql::regex::Patterns;
use crate::rules::comparison::Comparison;
use crate::rules::plan::Merge;
use crate::rules::relabel::Relabel;
use crate::rules::schema::{MERGES, RelabelConfig};
use crate::rules::selector::Selector;

pub(in crate::rules) struct Compiler<'a> {
    pub document: Document<'a>,
    pub patterns: &'a mut Patterns,
}

impl Compiler<'_> {
    pub(super) fn until(&self, text: &At<String>) -> Result<SystemTime, Error> {
        parse_time(text).ok_or_else(|| {
            let message = match parse_duration(text.trim_start_matches('+')) {
                Ok(_) => {
                    "a duration would start again at each reload: write the time at which it ends, such \
                     as 2027-03-01T09:10:00Z. `date -u +%FT%TZ` prints the present in that form"
                }
                Err(_) => "expected a date, or a time with its zone, such as 2027-03-01T09:00:00Z",
            };
            self.document.error(text.position, message)
        })
    }

    pub(super) fn selectors(&mut self, list: &Strings) -> Result<Vec<Selector>, Error> {
        if list.items.is_empty() {
            return Err(self.document.error(list.position, "the list is empty: write '*' for every series"));
        }
        let parse = |text: &At<String>| {
            Selector::parse(text, self.patterns).map_err(|mistake| self.document.error_within(text, mistake))
        };
        list.items.iter().map(parse).collect()
    }

    pub(super) fn relabels(&mut self, configs: &[At<RelabelConfig>]) -> Result<Vec<Relabel>, Error> {
        configs.iter().map(|config| Relabel::compile(config, &self.document, self.patterns)).collect()
    }

    pub(super) fn comparison(&self, text: &At<String>) -> Result<Comparison, Error> {
        text.parse().map_err(|mistake| self.document.error_within(text, mistake))
    }

    pub(super) fn merge(
        &self,
        merge: Option<&At<String>>,
        weight: Option<&At<String>>,
    ) -> Result<Option<Merge>, Error> {
        let parse = |word: &At<String>| match word.as_str() {
            "sum" => Ok(Merge::Sum),
            "counter" => Ok(Merge::Counter),
            "min" => Ok(Merge::Min),
            "max" => Ok(Merge::Max),
            "mean" => Ok(Merge::Mean { weight: weight.map(|name| self.metric_name(name)).transpose()? }),
            "count" => Ok(Merge::Count),
            unknown => {
                let message = format!("unknown merge \"{unknown}\": {}", advice(unknown, &MERGES));
                Err(self.document.error(word.position, message))
            }
        };
        match (merge.map(parse).transpose()?, weight) {
            (merge @ Some(Merge::Mean { .. }), _) | (merge, None) => Ok(merge),
            (_, Some(weight)) => {
                Err(self.document.error(weight.position, "\"weight\" needs \"merge: mean\""))
            }
        }
    }

    pub(super) fn metric_name(&self, name: &At<String>) -> Result<String, Error> {
        if is_one_name(name) {
            return Ok(name.value.clone());
        }
        let message = format!("expected the name of one metric, but \"{}\" is not one", name.value);
        Err(self.document.error(name.position, message))
    }
}

/// Prometheus 3 allows any name, but one with these characters is far more likely a list or a selector.
pub fn is_one_name(name: &str) -> bool {
    !name.is_empty() && !name.contains(|c: char| c.is_whitespace() || ",*{}()|\"".contains(c))
}
