//! The variables that a part of a dashboard can use: the dashboard's own, and those of the tabs and rows around it.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;

use super::query::{Step, Variables, joined};
use super::value::items;
use super::variable::Declared;

#[derive(Default)]
pub(super) struct Scope<'a> {
    /// By name. A tab's variable hides the dashboard's of the same name.
    pub declared: BTreeMap<&'a str, Declared<'a>>,
    pub variables: Arc<Variables>,
}

impl<'a> Scope<'a> {
    /// The scope inside a dashboard, a tab or a row that declares these variables.
    pub fn with(&self, inner: &[Declared<'a>]) -> Scope<'a> {
        let mut declared = self.declared.clone();
        declared.extend(inner.iter().map(|variable| (variable.name(), variable.clone())));
        let variables = declared.values().map(|variable| (variable.name().to_owned(), variable.values()));
        Scope { variables: Arc::new(variables.collect()), declared }
    }
}

/// The variables that the node itself declares, in either schema. `path` leads to the node.
pub(super) fn declared_by<'a>(node: &'a Value, path: &[Step]) -> Vec<Declared<'a>> {
    let mut declared = Vec::new();
    for keys in [&["templating", "list"][..], &["variables"]] {
        let list = keys.iter().fold(node, |node, key| &node[key]);
        for (index, variable) in items(list).iter().enumerate() {
            declared.push(Declared::new(variable, [joined(path, keys), vec![Step::Index(index)]].concat()));
        }
    }
    declared
}
