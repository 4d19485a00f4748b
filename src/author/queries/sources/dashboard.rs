//! The queries of a Grafana dashboard.
//!
//! Grafana has moved panels around between its schemas (rows, collapsed rows, `elements`), but a
//! Prometheus query has always been an `expr`, so this looks for that key at any depth.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;

use serde_json::Value;

use super::data_source::{fixed_uid, is_rule_query_for_loki, speaks_promql, type_of_input};
use super::query::{LIBRARY_PANEL, Place, Query, Role, Site, Step, Unreadable, joined};
use super::scope::{Scope, declared_by};
use super::value::{items, text_of};
use super::variable::Declared;

/// What the node's queries are for, if it is a dashboard, a lone panel or a rule of Grafana's own.
pub(super) fn role_of_queries(node: &Value) -> Option<Role> {
    let is_dashboard = ["panels", "rows"].iter().any(|key| node[key].is_array())
        || ["templating", "elements"].iter().any(|key| node[key].is_object())
        || node["annotations"]["list"].is_array();
    if is_dashboard || items(&node["targets"]).iter().any(|target| !target["expr"].is_null()) {
        return Some(Role::Panel);
    }
    let role = if node["record"]["metric"].is_string() { Role::Record } else { Role::Alert };
    items(&node["data"]).iter().any(|query| query["model"].is_object()).then_some(role)
}

/// `path` leads to `root`.
pub(super) fn queries(file: &str, root: &Value, role: Role, path: &[Step]) -> Vec<Query> {
    let mut dashboard = Dashboard {
        file,
        root,
        scope: Rc::default(),
        scopes_of_elements: BTreeMap::new(),
        path: path.to_vec(),
        queries: Vec::new(),
    };
    dashboard.declare_variables_of(root);
    dashboard.walk_layout(Step::Key("layout".into()), &root["layout"]);
    let around = Around { role, title: "", is_promql: true, source_uid: None };
    dashboard.walk(root, around);
    dashboard.queries
}

struct Dashboard<'a> {
    file: &'a str,
    root: &'a Value,
    /// That of the node that is being walked.
    scope: Rc<Scope<'a>>,
    /// The second schema lists its panels under `elements`, apart from the tabs and rows that show them.
    scopes_of_elements: BTreeMap<&'a str, Rc<Scope<'a>>>,
    /// To the node that is being walked.
    path: Vec<Step>,
    queries: Vec<Query>,
}

/// What the objects around a node say of the queries in it.
#[derive(Clone, Copy)]
struct Around<'a> {
    role: Role,
    title: &'a str,
    is_promql: bool,
    source_uid: Option<&'a str>,
}

impl<'a> Dashboard<'a> {
    fn query(&self, kind: Role, name: &str, text: Result<String, Unreadable>) -> Query {
        let group = text_of(&self.root["title"]).into();
        let place = Place { file: self.file.into(), group, kind, name: name.into() };
        Query { variables: Arc::clone(&self.scope.variables), ..Query::new(place, text) }
    }

    /// Brings the variables of a dashboard, a tab or a row into scope, and adds their queries.
    fn declare_variables_of(&mut self, node: &'a Value) {
        let declared = declared_by(node, &self.path);
        if !declared.is_empty() {
            self.scope = Rc::new(self.scope.with(&declared));
        }
        for variable in declared.iter().filter(|variable| variable.kind == "query") {
            self.add_variable(variable);
        }
    }

    /// Finds the variables of tabs and rows, and the panels that can use them.
    fn walk_layout(&mut self, step: Step, node: &'a Value) {
        let outer_scope = Rc::clone(&self.scope);
        self.path.push(step);
        self.declare_variables_of(node);
        if node["kind"] == "ElementReference" {
            self.scopes_of_elements.insert(text_of(&node["name"]), Rc::clone(&self.scope));
        }
        for (index, item) in items(node).iter().enumerate() {
            self.walk_layout(Step::Index(index), item);
        }
        for (key, child) in node.as_object().into_iter().flatten().filter(|(key, _)| *key != "variables") {
            self.walk_layout(Step::Key(key.clone()), child);
        }
        self.path.pop();
        self.scope = outer_scope;
    }

    fn add_variable(&mut self, variable: &Declared<'_>) {
        if !self.speaks_promql(variable.fields) || !self.speaks_promql(&variable.fields["query"]) {
            return;
        }
        let found = variable.query_with_keys();
        if found.is_some_and(|(text, _)| text.trim().is_empty()) {
            return;
        }
        let text = found.map(|(text, _)| text.to_owned()).ok_or("the variable's query is not text".into());
        let site = |(_, keys): (_, &[&str])| Site {
            text: joined(&variable.path, keys),
            copy: (keys != ["definition"]).then(|| joined(&variable.path, &["definition"])),
        };
        let regex = variable.fields["regex"].as_str().filter(|regex| !regex.is_empty()).map(str::to_owned);
        let query = self.query(Role::Variable, variable.name(), text);
        self.queries.push(Query { regex, site: found.map(site), ..query });
    }

    fn walk<'v>(&mut self, node: &'v Value, mut around: Around<'v>) {
        for (index, item) in items(node).iter().enumerate() {
            self.walk_into(Step::Index(index), item, around);
        }
        let Some(fields) = node.as_object() else { return };
        let title = match around.role {
            Role::Annotation => &node["name"],
            Role::Record => &node["record"]["metric"],
            _ => &node["title"],
        };
        around.title = title.as_str().unwrap_or(around.title);
        if self.data_source(node).is_some() {
            around.is_promql = self.speaks_promql(node);
            around.source_uid = fixed_uid(node);
        } else if is_rule_query_for_loki(node) {
            around.is_promql = false;
        }
        // Before Grafana 9, an alert was part of the panel whose queries it ran.
        if node["alert"]["conditions"].is_array() {
            around.role = Role::Alert;
        }
        self.add_target(node, around);
        if let Some(uid) = node["libraryPanel"]["uid"].as_str()
            && node["targets"].is_null()
            && self.root["__elements"][uid].is_null()
        {
            let name = node["libraryPanel"]["name"].as_str().unwrap_or(around.title);
            let unreadable = Unreadable { problem: LIBRARY_PANEL.into(), content: uid.into() };
            self.queries.push(self.query(around.role, name, Err(unreadable)));
        }
        for (key, child) in fields.iter().filter(|(_, child)| child.is_object() || child.is_array()) {
            let role = if key == "annotations" && around.role == Role::Panel {
                Role::Annotation
            } else {
                around.role
            };
            if !matches!(key.as_str(), "templating" | "variables") {
                self.walk_into(Step::Key(key.clone()), child, Around { role, ..around });
            }
        }
    }

    fn walk_into<'v>(&mut self, step: Step, node: &'v Value, around: Around<'v>) {
        let outer_scope = Rc::clone(&self.scope);
        if let (Some(Step::Key(parent)), Step::Key(name)) = (self.path.last(), &step)
            && parent == "elements"
            && let Some(scope) = self.scopes_of_elements.get(name.as_str())
        {
            self.scope = Rc::clone(scope);
        }
        self.path.push(step);
        self.walk(node, around);
        self.path.pop();
        self.scope = outer_scope;
    }

    fn add_target(&mut self, node: &Value, around: Around<'_>) {
        // Data sources that are built on Prometheus's do not all call it `expr`.
        let is_prometheus = || self.data_source(node).is_some_and(|source| source.contains("prometheus"));
        let key = if node["expr"].is_null() && node["query"].is_string() && is_prometheus() {
            "query"
        } else {
            "expr"
        };
        let text = match &node[key] {
            _ if !around.is_promql => return,
            Value::Null => return,
            Value::String(text) if text.trim().is_empty() => return,
            Value::String(text) => Ok(text.clone()),
            Value::Number(number) => Ok(number.to_string()),
            other => Err(Unreadable { problem: "its `expr` is not text".into(), content: other.to_string() }),
        };
        let site = Some(Site { text: joined(&self.path, &[key]), copy: None });
        self.queries.push(Query {
            site,
            filter_labels: self.filter_labels(around),
            ..self.query(around.role, around.title, text)
        });
    }

    /// Ad hoc filters apply to the panels that use their data source.
    fn filter_labels(&self, around: Around<'_>) -> Vec<String> {
        let applies = |variable: &&Declared<'_>| {
            let is_for_another_source = match (fixed_uid(variable.node), around.source_uid) {
                (Some(of_filter), Some(of_panel)) => of_filter != of_panel,
                _ => false,
            };
            around.role == Role::Panel && !is_for_another_source && self.speaks_promql(variable.node)
        };
        let labels: BTreeSet<&str> =
            self.scope.declared.values().filter(applies).flat_map(Declared::filter_labels).collect();
        labels.into_iter().map(str::to_owned).collect()
    }

    /// The type of the node's data source. It is empty if the node names a data source and not its type.
    fn data_source<'n>(&'n self, node: &'n Value) -> Option<&'n str> {
        if matches!(text_of(&node["kind"]), "DataQuery" | "AdhocVariable" | "GroupByVariable")
            && let Some(group) = node["group"].as_str()
        {
            return Some(group);
        }
        let source = &node["datasource"];
        if source.is_null() {
            return None;
        }
        let named = source["type"].as_str().or(source.as_str()).unwrap_or_default();
        let Some(name) = named.strip_prefix('$').map(|name| name.trim_matches(['{', '}'])) else {
            return Some(text_of(&source["type"]));
        };
        let variable = self.scope.declared.get(name).filter(|variable| variable.kind == "datasource");
        Some(variable.and_then(Declared::query).or(type_of_input(self.root, name)).unwrap_or_default())
    }

    fn speaks_promql(&self, node: &Value) -> bool {
        speaks_promql(self.data_source(node).unwrap_or_default())
    }
}
