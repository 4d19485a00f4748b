//! Finds the queries in dashboards, rule files and Kubernetes manifests. Knows no PromQL.

mod dashboard;
mod rule_file;

use std::collections::{BTreeMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;

/// One query, as it is written.
#[derive(Clone, Debug)]
pub struct Query {
    pub place: Place,
    /// The query's text, or why it cannot be had.
    pub text: Result<String, String>,
    pub(super) variables: Arc<Variables>,
}

/// Where a query stands.
#[derive(Clone, Debug, Serialize)]
pub struct Place {
    pub file: String,
    /// The dashboard's title, or the rule group's name.
    pub group: String,
    pub kind: Role,
    /// The panel's title, or the name of the variable, alert or recorded metric.
    pub name: String,
}

/// What a query is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Panel,
    Variable,
    Annotation,
    Alert,
    Record,
    /// Stands for a whole file that could not be read.
    File,
}

/// A dashboard's variables, by name.
pub(super) type Variables = BTreeMap<String, Variable>;

/// What a dashboard says of a variable's values.
#[derive(Debug)]
pub(super) enum Variable {
    OneOf(Vec<String>),
    /// Free or computed, and a number when the dashboard was saved.
    Number,
    Anything,
}

#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error("cannot read {}: {cause}", path.display())]
    Io { path: PathBuf, cause: io::Error },
    #[error(
        "{}: no queries found; expected Grafana dashboards, Prometheus rule files or PrometheusRule manifests",
        .0.display()
    )]
    NoQueries(PathBuf),
}

/// Reads every query in the files, and in the JSON and YAML files anywhere under the folders.
///
/// A file that is not valid JSON or YAML yields one query without text, so that it is reported.
pub fn load(paths: &[impl AsRef<Path>]) -> Result<Vec<Query>, LoadError> {
    let mut queries = Vec::new();
    let mut seen = HashSet::new();
    for path in paths.iter().map(AsRef::as_ref) {
        let before = queries.len();
        let repeated = path.canonicalize().is_ok_and(|real| seen.contains(&real));
        visit(path, &mut seen, &mut queries)?;
        if queries.len() == before && !repeated {
            return Err(LoadError::NoQueries(path.to_owned()));
        }
    }
    Ok(queries)
}

fn visit(path: &Path, seen: &mut HashSet<PathBuf>, queries: &mut Vec<Query>) -> Result<(), LoadError> {
    let failed = |cause| LoadError::Io { path: path.to_owned(), cause };
    // A pipe has no real path, and cannot be met twice.
    if path.canonicalize().is_ok_and(|real| !seen.insert(real)) {
        return Ok(());
    }
    if !path.is_dir() {
        let text = crate::text::read(path).map_err(failed)?;
        queries.extend(parse(&path.display().to_string(), &text));
        return Ok(());
    }
    let entries = path.read_dir().and_then(|entries| entries.collect::<io::Result<Vec<_>>>());
    let mut entries = entries.map_err(failed)?;
    entries.sort_by_key(|entry| entry.file_name());
    for entry in entries {
        let name = entry.file_name().to_string_lossy().into_owned();
        if !name.starts_with('.') && (entry.path().is_dir() || may_hold_queries(&name)) {
            visit(&entry.path(), seen, queries)?;
        }
    }
    Ok(())
}

fn may_hold_queries(file: &str) -> bool {
    [".json", ".yaml", ".yml", ".rules"].iter().any(|end| file.to_lowercase().ends_with(end))
}

/// The queries in one file's text. `file` names it in reports.
pub fn parse(file: &str, text: &str) -> Vec<Query> {
    let documents = if file.to_lowercase().ends_with(".json") {
        serde_json::from_str(text).map(|one| vec![one]).map_err(|error| format!("invalid JSON: {error}"))
    } else {
        yaml_documents(text)
    };
    match documents {
        Ok(documents) => documents.iter().flat_map(|document| in_document(file, document)).collect(),
        Err(problem) => {
            let place = Place { file: file.into(), group: "".into(), kind: Role::File, name: "".into() };
            vec![Query { place, text: Err(problem), variables: Arc::default() }]
        }
    }
}

fn yaml_documents(text: &str) -> Result<Vec<Value>, String> {
    // Without snippets: a folder of manifests may hold Secrets.
    let options = serde_saphyr::options! { strict_booleans: true, with_snippet: false };
    serde_saphyr::from_multiple_with_options(text, options).map_err(|error| format!("invalid YAML: {error}"))
}

fn in_document(file: &str, document: &Value) -> Vec<Query> {
    let embedded = |key: &str, text: &Value| match text.as_str() {
        Some(text) if may_hold_queries(key) => parse(&format!("{file}#{key}"), text),
        _ => Vec::new(),
    };
    let each = |list: &Value| items(list).iter().flat_map(|item| in_document(file, item)).collect();
    match text_of(&document["kind"]) {
        _ if document.is_array() => each(document),
        kind if kind.ends_with("List") => each(&document["items"]),
        "ConfigMap" => {
            let entries = document["data"].as_object().into_iter().flatten();
            entries.flat_map(|(key, text)| embedded(key, text)).collect()
        }
        "GrafanaDashboard" => embedded("spec.json", &document["spec"]["json"]),
        _ => {
            let mut queries = rule_file::queries(file, document);
            if queries.is_empty() {
                queries = dashboard::queries(file, document);
            }
            queries
        }
    }
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn text_of(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

#[cfg(test)]
mod tests;
