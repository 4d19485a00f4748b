//! Finds the queries in one file's text: in rule groups, dashboards, manifests and the files inside those.
//!
//! Helm values, operators and ConfigMaps nest these in too many ways to list, so each is recognised at any
//! depth. Whatever looks like a query and cannot be read becomes an unreadable query.

use std::sync::LazyLock;

use base64::Engine;
use regex::Regex;
use serde_json::Value;

use super::query::{Format, Place, Query, Role, Site, Step, Unreadable};
use super::value::{items, parse_values, text_of};
use super::{dashboard, query_log};
use crate::promql::ast::Expr;

/// The keys under which a GrafanaDashboard points to a dashboard, or holds it in a form that is not read.
const DASHBOARD_ELSEWHERE: [&str; 7] =
    ["grafanaCom", "url", "configMapRef", "gzipJson", "jsonnet", "jsonnetLib", "oci"];

/// The queries in one file's text. `file` names it in reports.
pub fn parse(file: &str, text: &str) -> Vec<Query> {
    if query_log::is_query_log(text) {
        query_log::queries(file, text)
    } else {
        in_text(file, text, Vec::new())
    }
}

/// Whether the name is that of a file in which queries are usually kept.
pub(super) fn has_known_extension(name: &str) -> bool {
    [".json", ".yaml", ".yml", ".rules"].iter().any(|end| name.to_lowercase().ends_with(end))
}

/// Whether the name is that of a file with queries, once it is unpacked or rendered.
pub(super) fn needs_unpacking(name: &str) -> bool {
    let packed = name.rsplit_once('.').is_some_and(|(stem, _)| has_known_extension(stem));
    packed || [".jsonnet", ".libsonnet", ".tgz", ".tar.gz", ".zip"].iter().any(|end| name.ends_with(end))
}

fn mentions_a_query(text: &str) -> bool {
    static KEY: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"(?i)(\bexpr|query|\bpromql)\\*["']?\s*[:=]"#).expect("valid"));
    KEY.is_match(text)
}

fn in_text(file: &str, text: &str, path: Vec<Step>) -> Vec<Query> {
    let is_json = file.to_lowercase().ends_with(".json")
        || (text.trim_start().starts_with('{') && parse_values(Format::Json, text).is_ok());
    let format = if is_json { Format::Json } else { Format::Yaml };
    let problem = match parse_values(format, text) {
        Ok(documents) if documents.iter().all(|document| document.is_object() || document.is_array()) => {
            let mut search = Search { file, path, group: "", queries: Vec::new() };
            for (number, document) in documents.iter().enumerate() {
                search.within(Step::Parse(format, number), document, "");
            }
            return search.queries;
        }
        Err(problem) if has_known_extension(file) => problem,
        _ if mentions_a_query(text) || file.ends_with("sonnet") => {
            "it may hold queries, but it is neither JSON nor YAML".into()
        }
        _ => return Vec::new(),
    };
    vec![Query::unreadable_file(file, problem, text)]
}

struct Search<'a> {
    file: &'a str,
    /// From the top of the outermost file to the value that is being searched.
    path: Vec<Step>,
    group: &'a str,
    queries: Vec<Query>,
}

impl<'a> Search<'a> {
    fn within(&mut self, step: Step, node: &'a Value, name: &'a str) {
        self.path.push(step);
        self.node(node, name);
        self.path.pop();
    }

    /// `name` is that of the nearest object around the node that has one.
    fn node(&mut self, node: &'a Value, name: &'a str) {
        for (index, item) in items(node).iter().enumerate() {
            self.within(Step::Index(index), item, name);
        }
        let Some(fields) = node.as_object() else { return };
        if let Some(role) = dashboard::role_of_queries(node) {
            return self.queries.extend(dashboard::queries(self.file, node, role, &self.path));
        }
        // A baseline quotes queries that stand elsewhere.
        if node["version"].is_number() && node["accepted"].is_array() {
            return;
        }
        let is_in_rules = matches!(&self.path[..], [.., Step::Key(key), Step::Index(_)] if key == "rules");
        if (node["alert"].is_string() || node["record"].is_string())
            && (is_in_rules || !node["expr"].is_null())
        {
            return self.rule(node);
        }
        let name = node["name"].as_str().or(node["metadata"]["name"].as_str()).unwrap_or(name);
        if node["rules"].is_array() {
            self.group = name;
        }
        self.held_elsewhere(node, name);
        // `metadata` holds at most kubectl's copy of the object itself.
        for (key, child) in fields.iter().filter(|(key, _)| *key != "metadata" || node["kind"].is_null()) {
            match child.as_str() {
                Some(text) if is_query_key(key) => self.add(Role::Other, name, key, Ok(text.into())),
                Some(text) => self.embedded(key, text),
                None if key == "queries" && items(child).iter().any(Value::is_string) => {
                    let problem = "a list of queries under `queries` is not read".into();
                    self.add(Role::Other, name, key, Err(Unreadable { problem, content: child.to_string() }));
                }
                None => self.within(Step::Key(key.clone()), child, name),
            }
        }
    }

    fn add(&mut self, kind: Role, name: &str, key: &str, text: Result<String, Unreadable>) {
        if !text.as_ref().is_ok_and(|text| text.trim().is_empty()) {
            let site = Site { text: [&self.path[..], &[Step::Key(key.into())]].concat(), copy: None };
            self.queries.push(Query { site: Some(site), ..Query::new(self.place(kind, name), text) });
        }
    }

    fn place(&self, kind: Role, name: &str) -> Place {
        Place { file: self.file.into(), group: self.group.into(), kind, name: name.into() }
    }

    fn rule(&mut self, rule: &Value) {
        let (kind, name) = match rule["record"].as_str() {
            Some(name) => (Role::Record, name),
            None => (Role::Alert, text_of(&rule["alert"])),
        };
        let text = match &rule["expr"] {
            Value::String(text) => Ok(text.clone()),
            Value::Number(number) => Ok(number.to_string()),
            _ => Err("the rule has no `expr` that is text".into()),
        };
        self.add(kind, name, "expr", text);
        let templates = ["annotations", "labels"].into_iter().filter_map(|key| rule[key].as_object());
        for (key, template) in templates.flatten() {
            for text in queries_in_template(text_of(template)) {
                let place = self.place(Role::Other, &format!("in the {key} of {name}"));
                self.queries.push(Query::new(place, text));
            }
        }
    }

    /// A whole file under a key, as in a ConfigMap.
    fn embedded(&mut self, key: &str, text: &str) {
        let is_a_file = text.trim().contains('\n') || text.trim_start().starts_with(['{', '[']);
        if is_a_file || (has_known_extension(key) && text.contains(':')) {
            let path = [&self.path[..], &[Step::Key(key.into())]].concat();
            if has_known_extension(key) || mentions_a_query(text) || needs_unpacking(key) {
                self.queries.extend(in_text(&format!("{}#{key}", self.file), text, path));
            }
        }
    }

    /// Reports dashboards and files that the object only points to, or holds in base64.
    fn held_elsewhere(&mut self, node: &Value, name: &str) {
        let mut report = |key: &str, problem: String, content: &str| {
            self.queries.push(Query::unreadable_file(&format!("{}#{key}", self.file), problem, content));
        };
        if matches!(text_of(&node["kind"]), "GrafanaDashboard" | "GrafanaLibraryPanel") {
            for key in DASHBOARD_ELSEWHERE.into_iter().filter(|key| !node["spec"][key].is_null()) {
                report(
                    key,
                    format!("{name} gives its dashboard by `{key}`; pass the JSON or Grafana's URL"),
                    "",
                );
            }
        }
        // Grafana's Helm chart takes dashboards by number or by URL.
        let providers = node["dashboards"].as_object().into_iter().flat_map(|all| all.values());
        for (key, entry) in providers.filter_map(Value::as_object).flatten() {
            if ["gnetId", "url", "file"].iter().any(|pointer| !entry[pointer].is_null()) {
                report(key, "the dashboard is not in this file; pass its JSON or Grafana's URL".into(), "");
            }
        }
        let encoded = if node["kind"] == "Secret" { &node["data"] } else { &node["binaryData"] };
        for (key, value) in encoded.as_object().into_iter().flatten() {
            let bytes = base64::engine::general_purpose::STANDARD.decode(text_of(value)).unwrap_or_default();
            let content = String::from_utf8_lossy(&bytes);
            if needs_unpacking(key) || bytes.starts_with(&[0x1f, 0x8b]) || mentions_a_query(&content) {
                report(key, "it may hold queries, but it is in base64; pass it as a file".into(), &content);
            }
        }
    }
}

fn is_query_key(key: &str) -> bool {
    matches!(key, "expr" | "query" | "promql") || key.ends_with("Query") || key.ends_with("_query")
}

/// The queries of an alert's template, such as `{{ with query "up" }}`.
fn queries_in_template(template: &str) -> impl Iterator<Item = Result<String, Unreadable>> {
    static ACTION: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?s)\{\{.*?\}\}+").expect("valid"));
    static CALL: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"[\s({|]query\b").expect("valid"));
    static STRING: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#""(?:[^"\\]|\\.)*"|`[^`]*`"#).expect("valid"));
    let calls =
        ACTION.find_iter(template).map(|action| action.as_str()).filter(|action| CALL.is_match(action));
    calls.map(|action| {
        // Go's templates quote a string as PromQL does.
        let parsed = STRING.find(action).and_then(|quoted| crate::promql::parse(quoted.as_str()).ok());
        let literal = parsed.as_ref().and_then(Expr::as_string).map(|string| &string.value);
        // What `printf` fills in may be anything, like a dashboard's variable.
        let text = literal.map(|text| text.replace("%s", "${any}").replace("%v", "${any}"));
        text.ok_or_else(|| "the template runs a query that is not written out".into())
    })
}
