//! A variable as a Grafana dashboard declares it: its query, its options and its saved value.

use serde_json::Value;

use super::query::{Step, Variable, joined};
use super::value::{items, text_of};

/// A variable, in the classic schema (`{type: query, …}`) or the second (`{kind: QueryVariable, spec}`).
#[derive(Clone)]
pub(super) struct Declared<'a> {
    pub kind: String,
    /// The whole declaration. The second schema names an ad hoc filter's data source here.
    pub node: &'a Value,
    pub fields: &'a Value,
    /// To `fields`.
    pub path: Vec<Step>,
}

impl<'a> Declared<'a> {
    pub fn new(variable: &'a Value, path: Vec<Step>) -> Self {
        match text_of(&variable["kind"]).strip_suffix("Variable") {
            Some(kind) => Declared {
                kind: kind.to_lowercase(),
                node: variable,
                fields: &variable["spec"],
                path: joined(&path, &["spec"]),
            },
            None => Declared {
                kind: variable["type"].as_str().unwrap_or("query").into(),
                node: variable,
                fields: variable,
                path,
            },
        }
    }

    pub fn name(&self) -> &'a str {
        text_of(&self.fields["name"])
    }

    pub fn query(&self) -> Option<&'a str> {
        self.query_with_keys().map(|(text, _)| text)
    }

    /// Each release of Grafana has kept the text somewhere else.
    pub fn query_with_keys(&self) -> Option<(&'a str, &'static [&'static str])> {
        const PLACES: [&[&str]; 7] = [
            &["query"],
            &["query", "query"],
            &["query", "expr"],
            &["query", "spec", "query"],
            &["query", "spec", "expr"],
            &["query", "spec", "__legacyStringValue"],
            &["definition"],
        ];
        let text_at = |keys: &[&str]| keys.iter().fold(self.fields, |node, key| &node[key]).as_str();
        PLACES.into_iter().find_map(|keys| Some((text_at(keys)?, keys)))
    }

    /// The labels that Grafana adds to panels' queries, if this is a saved ad hoc filter or grouping.
    pub fn filter_labels(&self) -> Vec<&'a str> {
        let mut labels: Vec<&str> = match self.kind.as_str() {
            "adhoc" => items(&self.fields["filters"]).iter().map(|filter| text_of(&filter["key"])).collect(),
            "groupby" => {
                let saved = &self.fields["current"]["value"];
                items(saved).iter().chain([saved]).map(text_of).collect()
            }
            _ => Vec::new(),
        };
        labels.retain(|label| !matches!(*label, "" | "__name__"));
        labels
    }

    pub fn values(&self) -> Variable {
        let query = self.query().unwrap_or_default();
        let mut values: Vec<String> = match self.kind.as_str() {
            // An export for sharing puts `${VAR_NAME}` in a constant's place.
            "constant" if !query.contains('$') => vec![query.into()],
            "custom" => custom_options(query),
            _ => Vec::new(),
        };
        if values.iter().all(String::is_empty) {
            let current = &self.fields["current"]["value"];
            let numeric = current.is_number() || text_of(current).parse::<f64>().is_ok();
            return if numeric { Variable::Number } else { Variable::Anything };
        }
        values.extend(self.fields["allValue"].as_str().filter(|all| !all.is_empty()).map(str::to_owned));
        Variable::OneOf(values)
    }
}

/// Splits `a, b\,c, Label : d` into `a`, `b,c` and `d`.
fn custom_options(list: &str) -> Vec<String> {
    let value = |option: &str| option.rsplit(" : ").next().unwrap_or(option).trim().replace('\0', ",");
    list.replace("\\,", "\0").split(',').map(value).collect()
}
