//! The queries of a Grafana dashboard.
//!
//! Grafana has moved panels around between its schemas (rows, collapsed rows, `elements`), but a
//! Prometheus query has always been an `expr`, so this looks for that key at any depth.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;

use super::query::{LIBRARY_PANEL, Place, Query, Role, Site, Step, Unreadable, Variables, joined};
use super::value::{items, text_of};
use super::variable::Declared;

/// What the node's queries are for, if it is a dashboard, a lone panel or an alert of Grafana's own.
pub(super) fn role_of_queries(node: &Value) -> Option<Role> {
    let is_dashboard = ["panels", "rows"].iter().any(|key| node[key].is_array())
        || ["templating", "elements"].iter().any(|key| node[key].is_object())
        || node["annotations"]["list"].is_array();
    if is_dashboard || items(&node["targets"]).iter().any(|target| !target["expr"].is_null()) {
        return Some(Role::Panel);
    }
    items(&node["data"]).iter().any(|query| query["model"].is_object()).then_some(Role::Alert)
}

/// `path` leads to `root`.
pub(super) fn queries(file: &str, root: &Value, role: Role, path: &[Step]) -> Vec<Query> {
    let lists =
        [(&["templating", "list"][..], &root["templating"]["list"]), (&["variables"], &root["variables"])];
    let mut declared = Vec::new();
    for (keys, list) in lists {
        for (index, variable) in items(list).iter().enumerate() {
            declared.push(Declared::new(variable, [joined(path, keys), vec![Step::Index(index)]].concat()));
        }
    }
    let variables = declared.iter().map(|variable| (variable.name().to_owned(), variable.values()));
    let opening_value = |variable: &Declared| Some((variable.name().to_owned(), variable.opening_value()?));
    let mut dashboard = Dashboard {
        file,
        root,
        variables: Arc::new(variables.collect()),
        opening_values: Arc::new(declared.iter().filter_map(opening_value).collect()),
        declared: &declared,
        path: path.to_vec(),
        queries: Vec::new(),
    };
    declared.iter().filter(|variable| variable.kind == "query").for_each(|it| dashboard.add_variable(it));
    let time_range = root["time"]["from"].as_str().or(root["timeSettings"]["from"].as_str());
    dashboard.walk(
        root,
        Around { role, title: "", is_promql: true, panel_depth: None, time_range, time_shift: None },
    );
    dashboard.queries
}

struct Dashboard<'a> {
    file: &'a str,
    root: &'a Value,
    declared: &'a [Declared<'a>],
    variables: Arc<Variables>,
    opening_values: Arc<BTreeMap<String, String>>,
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
    /// The length of the path to the panel.
    panel_depth: Option<usize>,
    time_range: Option<&'a str>,
    time_shift: Option<&'a str>,
}

impl Dashboard<'_> {
    fn query(&self, kind: Role, name: &str, text: Result<String, Unreadable>) -> Query {
        let group = text_of(&self.root["title"]).into();
        let place = Place { file: self.file.into(), group, kind, name: name.into() };
        Query {
            variables: Arc::clone(&self.variables),
            opening_values: Arc::clone(&self.opening_values),
            ..Query::new(place, text)
        }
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
        let site =
            |(_, keys)| Site { text: joined(&variable.path, keys), owner: Some(variable.path.clone()) };
        let regex = variable.fields["regex"].as_str().filter(|regex| !regex.is_empty()).map(str::to_owned);
        let query = self.query(Role::Variable, variable.name(), text);
        self.queries.push(Query { regex, site: found.map(site), ..query });
    }

    fn walk<'v>(&mut self, node: &'v Value, mut around: Around<'v>) {
        for (index, item) in items(node).iter().enumerate() {
            self.walk_into(Step::Index(index), item, around);
        }
        let Some(fields) = node.as_object() else { return };
        let title = &node[if around.role == Role::Annotation { "name" } else { "title" }];
        around.title = title.as_str().unwrap_or(around.title);
        if self.data_source(node).is_some() {
            around.is_promql = self.speaks_promql(node);
        }
        if around.role == Role::Panel && (node["targets"].is_array() || node["vizConfig"].is_object()) {
            around.panel_depth = Some(self.path.len());
        }
        let time_option = |key| {
            let places = [&node[key], &node["queryOptions"][key]];
            places.into_iter().find_map(Value::as_str).filter(|text| !text.trim().is_empty())
        };
        around.time_range = time_option("timeFrom").or(around.time_range);
        around.time_shift = time_option("timeShift").or(around.time_shift);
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
        self.path.push(step);
        self.walk(node, around);
        self.path.pop();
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
        let owner = around.panel_depth.map(|depth| self.path[..depth].to_vec());
        let site = Some(Site { text: joined(&self.path, &[key]), owner });
        let time_range = around.time_range.map(|from| from.trim_start_matches("now-").to_owned());
        let time_shift = around.time_shift.map(str::to_owned);
        self.queries.push(Query {
            site,
            time_range,
            time_shift,
            ..self.query(around.role, around.title, text)
        });
    }

    /// The type of the node's data source, where the dashboard tells.
    fn data_source<'a>(&'a self, node: &'a Value) -> Option<&'a str> {
        let source = &node["datasource"];
        if source.is_null() {
            return node["group"].as_str().filter(|_| node["kind"] == "DataQuery");
        }
        let named = source["type"].as_str().or(source.as_str()).unwrap_or_default();
        let Some(name) = named.strip_prefix('$').map(|name| name.trim_matches(['{', '}'])) else {
            return Some(text_of(&source["type"]));
        };
        let variable = self.declared.iter().find(|variable| variable.name() == name);
        let input = items(&self.root["__inputs"]).iter().find(|input| input["name"] == name);
        let variable = variable.filter(|variable| variable.kind == "datasource").and_then(Declared::query);
        Some(variable.or(input.map(|input| text_of(&input["pluginId"]))).unwrap_or_default())
    }

    /// Only a data source that is known to be of another kind is left out.
    fn speaks_promql(&self, node: &Value) -> bool {
        const OTHERS: &str = "loki logs elasticsearch opensearch influxdb graphite sql postgres clickhouse \
                              cloudwatch tempo jaeger zipkin pyroscope infinity opentsdb";
        let source = self.data_source(node).unwrap_or_default();
        !OTHERS.split(' ').any(|other| source.contains(other))
    }
}
