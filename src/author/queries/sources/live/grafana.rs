//! The dashboards, library panels and rules of a running Grafana, each as the server wrote it.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, anyhow, bail};
use reqwest::StatusCode;
use serde_json::Value;
use serde_json::value::RawValue;

use super::api::{Api, MAX_PAGES, is_wrong_answer, status_of};
use super::{Fetched, Server};
use crate::author::queries::sources::data_source::speaks_promql;
use crate::author::queries::sources::value::{items, text_of};
use crate::author::table::counted;

/// The most that Grafana's search allows.
const PAGE_SIZE: &str = "5000";
/// The API that Grafana has had since version 12, beside the classic one.
const DASHBOARD_API: &str = "dashboard.grafana.app";
/// The data source of a rule's thresholds and arithmetic.
const EXPRESSIONS: &str = "__expr__";

struct Grafana<'a> {
    api: &'a Api<'a>,
    /// What Grafana tells its own pages. Any viewer may read it, unlike the list of data sources.
    settings: Value,
    /// The preferred version of [`DASHBOARD_API`], if the server has that API.
    api_version: Option<String>,
}

pub(super) fn read(api: &Api<'_>) -> Result<Server> {
    let folders_by_uid = search_dashboards(api)?;
    let versions = if_offered(api, &["apis", DASHBOARD_API, ""])?;
    let grafana = Grafana {
        api,
        settings: if_offered(api, &["api", "frontend", "settings"])?,
        api_version: versions["preferredVersion"]["version"].as_str().map(str::to_owned),
    };
    let mut server = Server::default();
    for uid in folders_by_uid.keys() {
        let text = grafana.dashboard(uid);
        if let Ok(text) = &text {
            add_library_panel_uids(
                &serde_json::from_str(text).unwrap_or_default(),
                &mut server.library_panels,
            );
        }
        server.files.push(fetched(file_name("", uid), text));
    }
    for uid in &server.library_panels {
        let text = part_of_answer(api, &["api", "library-elements", uid], &["result", "model"]);
        server.files.push(fetched(file_name("library-panels/", uid), text));
    }
    let rules = grafana.rules();
    let rule_count = rules.as_ref().map_or(0, Vec::len);
    let text = rules.and_then(|mut rules| {
        rules.retain(|rule| grafana.may_ask_prometheus(rule));
        Ok(serde_json::to_string(&rules)?)
    });
    server.files.push(fetched("grafana-alerts/rules.json".into(), text));

    let folders: BTreeSet<_> = folders_by_uid.values().collect();
    server.seen = Some(format!(
        "saw {} in {}, and {}. Grafana leaves out the folders that a token may not view, without saying so: \
         compare these numbers with what an admin sees",
        counted(folders_by_uid.len(), "dashboard", "dashboards"),
        counted(folders.len(), "folder", "folders"),
        counted(rule_count, "alert or recording rule", "alert and recording rules"),
    ));
    Ok(server)
}

impl Grafana<'_> {
    /// The classic API converts a dashboard that is stored in the second schema, and loses part of it.
    fn dashboard(&self, uid: &str) -> Result<String> {
        let classic = || part_of_answer(self.api, &["api", "dashboards", "uid", uid], &["dashboard"]);
        let Some(preferred_version) = &self.api_version else { return classic() };
        let namespace = self.settings["namespace"].as_str().unwrap_or("default");
        let in_version = |version: &str| {
            let path = ["apis", DASHBOARD_API, version, "namespaces", namespace, "dashboards", uid];
            part_of_answer(self.api, &path, &[])
        };
        let preferred: Value = serde_json::from_str(&in_version(preferred_version)?)?;
        let stored_version = preferred["status"]["conversion"]["storedVersion"].as_str();
        let stored_version =
            stored_version.filter(|version| !version.is_empty()).unwrap_or(preferred_version);
        if stored_version.starts_with("v0") || stored_version.starts_with("v1") {
            // The classic form is the one that people keep in files.
            classic().or_else(|_| in_version(stored_version))
        } else {
            in_version(stored_version)
        }
    }

    fn rules(&self) -> Result<Vec<Box<RawValue>>> {
        let error = match self.api.get(&["api", "v1", "provisioning", "alert-rules"], &[]) {
            Ok(rules) => return Ok(rules),
            Err(error) => error,
        };
        match status_of(&error) {
            // Its alerts are then part of its panels.
            Some(StatusCode::NOT_FOUND) if self.settings["unifiedAlertingEnabled"] == false => Ok(Vec::new()),
            Some(StatusCode::NOT_FOUND) => bail!("{error:#}; export Grafana's own alerts, and pass the file"),
            _ => bail!("{error:#}; Grafana's own alerts need the permission alert.provisioning:read"),
        }
    }

    /// A rule may name its data sources only by uid, so their types come from the settings.
    fn may_ask_prometheus(&self, rule: &RawValue) -> bool {
        let rule: Value = serde_json::from_str(rule.get()).unwrap_or_default();
        let type_of = |uid: &str| {
            let mut sources = self.settings["datasources"].as_object()?.values();
            sources.find(|source| source["uid"] == uid)?["type"].as_str()
        };
        let mut uids = items(&rule["data"]).iter().map(|query| text_of(&query["datasourceUid"]));
        uids.any(|uid| uid != EXPRESSIONS && type_of(uid).is_none_or(speaks_promql))
    }
}

/// The uid of each dashboard that the token may view, with that of its folder.
fn search_dashboards(api: &Api<'_>) -> Result<BTreeMap<String, String>> {
    let mut folders_by_uid = BTreeMap::new();
    for page in 1..=MAX_PAGES {
        let parameters = [("type", "dash-db"), ("limit", PAGE_SIZE), ("page", &page.to_string())];
        let found: Vec<Value> = api.get(&["api", "search"], &parameters).map_err(with_advice_on_token)?;
        // A server may cap the page size, so only a page with nothing new is the last.
        let before = folders_by_uid.len();
        for entry in &found {
            if let Some(uid) = entry["uid"].as_str() {
                folders_by_uid.insert(uid.to_owned(), text_of(&entry["folderUid"]).to_owned());
            }
        }
        if folders_by_uid.len() == before {
            return Ok(folders_by_uid);
        }
    }
    bail!("the dashboards have more than {MAX_PAGES} pages")
}

fn with_advice_on_token(error: anyhow::Error) -> anyhow::Error {
    match status_of(&error) {
        Some(StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) => {
            anyhow!(
                "{error}: give a token that may view dashboards, with --grafana-token-file or GRAFANA_TOKEN"
            )
        }
        _ => error,
    }
}

/// Null if this Grafana does not offer the path. A server that fails is not taken for one that lacks it.
fn if_offered(api: &Api<'_>, path: &[&str]) -> Result<Value> {
    match api.get(path, &[]) {
        Err(error) if status_of(&error).is_some_and(|status| status.is_server_error()) => Err(error),
        Err(error) if is_wrong_answer(&error) => Ok(Value::Null),
        answer => answer,
    }
}

/// One part of a response as the server wrote it, so that its keys keep their order.
fn part_of_answer(api: &Api<'_>, path: &[&str], keys: &[&str]) -> Result<String> {
    let mut part: Box<RawValue> = api.get(path, &[])?;
    for key in keys {
        let mut fields: BTreeMap<String, Box<RawValue>> =
            serde_json::from_str(part.get()).unwrap_or_default();
        part = fields.remove(*key).with_context(|| format!("the response has no `{key}`"))?;
    }
    Ok(part.get().to_owned())
}

fn add_library_panel_uids(node: &Value, uids: &mut BTreeSet<String>) {
    uids.extend(node["libraryPanel"]["uid"].as_str().map(str::to_owned));
    let fields = node.as_object().into_iter().flat_map(|fields| fields.values());
    items(node).iter().chain(fields).for_each(|child| add_library_panel_uids(child, uids));
}

fn fetched(name: String, text: Result<String>) -> Fetched {
    Fetched { name, text: text.map_err(|error| format!("{error:#}")) }
}

/// The uid comes from the server, so it must not be able to name another folder.
fn file_name(folder: &str, uid: &str) -> String {
    format!("{folder}{}.json", url::form_urlencoded::byte_serialize(uid.as_bytes()).collect::<String>())
}
