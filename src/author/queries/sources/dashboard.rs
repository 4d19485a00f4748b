//! The queries of a Grafana dashboard.
//!
//! Grafana has moved panels around between its schemas (rows, collapsed rows, `elements`), but a
//! Prometheus query has always been an `expr`, so this looks for that key at any depth.

use std::sync::Arc;

use serde_json::Value;

use super::{Place, Query, Role, Variable, Variables, items, text_of};

pub(super) fn queries(file: &str, document: &Value) -> Vec<Query> {
    // The HTTP API wraps a dashboard in `dashboard`, and a Kubernetes-style resource in `spec`.
    let wrapped = [&document["dashboard"], &document["spec"]].into_iter().find(|inner| inner.is_object());
    let root = wrapped.unwrap_or(document);
    let declared: Vec<_> = items(&root["templating"]["list"])
        .iter()
        .chain(items(&root["variables"]))
        .map(Declared::new)
        .collect();
    let variables = declared.iter().map(|variable| (variable.name().to_owned(), variable.values()));
    let mut dashboard = Dashboard {
        file,
        root,
        variables: Arc::new(variables.collect()),
        declared: &declared,
        queries: Vec::new(),
    };
    for variable in declared.iter().filter(|variable| variable.kind == "query") {
        let query = &variable.fields["query"];
        if dashboard.speaks_promql(variable.fields) && dashboard.speaks_promql(query) {
            let text = variable.query().ok_or_else(|| "the variable's query is not text".to_owned());
            dashboard.add(Role::Variable, variable.name(), text.map(str::to_owned));
        }
    }
    dashboard.walk(root, Role::Panel, "", true);
    dashboard.queries
}

struct Dashboard<'a> {
    file: &'a str,
    root: &'a Value,
    declared: &'a [Declared<'a>],
    variables: Arc<Variables>,
    queries: Vec<Query>,
}

impl Dashboard<'_> {
    fn add(&mut self, kind: Role, name: &str, text: Result<String, String>) {
        if text.as_ref().is_ok_and(|text| text.trim().is_empty()) {
            return;
        }
        let group = text_of(&self.root["title"]).into();
        let place = Place { file: self.file.into(), group, kind, name: name.into() };
        self.queries.push(Query { place, text, variables: Arc::clone(&self.variables) });
    }

    fn walk(&mut self, node: &Value, kind: Role, title: &str, promql: bool) {
        for item in items(node) {
            self.walk(item, kind, title, promql);
        }
        let Some(fields) = node.as_object() else { return };
        let own_title = &node[if kind == Role::Annotation { "name" } else { "title" }];
        let title = own_title.as_str().unwrap_or(title);
        let promql = if self.data_source(node).is_some() { self.speaks_promql(node) } else { promql };
        if let Some(text) = node["expr"].as_str().filter(|_| promql) {
            self.add(kind, title, Ok(text.to_owned()));
        }
        if let Some(uid) = node["libraryPanel"]["uid"].as_str()
            && node["targets"].is_null()
            && self.root["__elements"][uid].is_null()
        {
            let problem = "a library panel keeps its queries in Grafana; export the dashboard for sharing";
            self.add(kind, node["libraryPanel"]["name"].as_str().unwrap_or(title), Err(problem.into()));
        }
        for (key, child) in fields {
            match key.as_str() {
                "templating" | "variables" => {}
                "annotations" => self.walk(child, Role::Annotation, title, promql),
                _ => self.walk(child, kind, title, promql),
            }
        }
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

/// A variable, in the classic schema (`{type: query, …}`) or the second (`{kind: QueryVariable, spec}`).
struct Declared<'a> {
    kind: String,
    fields: &'a Value,
}

impl<'a> Declared<'a> {
    fn new(variable: &'a Value) -> Self {
        match text_of(&variable["kind"]).strip_suffix("Variable") {
            Some(kind) => Declared { kind: kind.to_lowercase(), fields: &variable["spec"] },
            None => Declared { kind: variable["type"].as_str().unwrap_or("query").into(), fields: variable },
        }
    }

    fn name(&self) -> &'a str {
        text_of(&self.fields["name"])
    }

    fn query(&self) -> Option<&'a str> {
        let query = &self.fields["query"];
        let spec = &query["spec"];
        let places = [query, &query["query"], &query["expr"], &spec["query"], &spec["expr"]];
        let older = [&spec["__legacyStringValue"], &self.fields["definition"]];
        places.into_iter().chain(older).find_map(Value::as_str)
    }

    fn values(&self) -> Variable {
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
