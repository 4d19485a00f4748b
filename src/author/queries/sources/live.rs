//! Reads the rules of a running Prometheus, and the dashboards and alerts of a running Grafana, as files.
//!
//! It only ever sends GET requests, and sends the token only to a server that says it is a Grafana.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use reqwest::StatusCode;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use url::Url;

use super::value::{items, text_of};
use crate::config::Files;
use crate::config::address::{Address, shown};
use crate::config::http::{HttpSettings, Proxy, cause, explain};
use crate::config::tls::{TlsConfig, client_config};

const TIMEOUT: Duration = Duration::from_secs(60);
const MAX_RESPONSE_BYTES: usize = 256 << 20;
/// Stops a server whose pages never end.
const MAX_PAGES: usize = 1000;
/// The most that Grafana's search allows.
const PAGE_SIZE: &str = "5000";

/// A Grafana service account's token.
pub type Token = SecretString;

pub(super) struct Server {
    /// Without credentials.
    pub url: String,
    pub files: Vec<Fetched>,
    /// The uids of the library panels that are among `files`.
    pub library_panels: BTreeSet<String>,
}

pub(super) struct Fetched {
    pub name: String,
    /// The file, or why the server did not give it.
    pub text: Result<String, String>,
}

pub(super) fn fetch(url: &str, token: Option<&Token>) -> Result<Server> {
    let base =
        url.parse::<Address>().and_then(|it| it.url("http", "/")).map_err(|problem| anyhow!(problem))?;
    let url = shown(&base).trim_end_matches('/').to_owned();
    let mut server = Server { url: url.clone(), files: Vec::new(), library_panels: BTreeSet::new() };
    let read = || {
        let mut api = Api::new(base)?;
        let (_, health) = api.get(&["api", "health"], &[])?;
        if serde_json::from_slice::<Value>(&health).is_ok_and(|health| health["database"].is_string()) {
            api.token = token;
            read_grafana(&api, &mut server)?;
        } else {
            server.files.push(Fetched { name: "rules.yaml".into(), text: Ok(prometheus_rules(&api)?) });
        }
        anyhow::Ok(server)
    };
    read().context(url)
}

struct Api<'a> {
    runtime: tokio::runtime::Runtime,
    client: reqwest::Client,
    base: Url,
    token: Option<&'a Token>,
}

impl Api<'_> {
    fn new(base: Url) -> Result<Self> {
        let tls = client_config(&TlsConfig::default(), &mut Files::new(Path::new("")))?;
        let client = HttpSettings { tls, credentials: None, proxy: Proxy::None }.client()?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        Ok(Api { runtime, client, base, token: None })
    }

    fn get(&self, path: &[&str], parameters: &[(&str, &str)]) -> Result<(StatusCode, Vec<u8>)> {
        let mut url = self.base.clone();
        url.path_segments_mut().map_err(|()| anyhow!("the URL has no path"))?.pop_if_empty().extend(path);
        for (name, value) in parameters {
            url.query_pairs_mut().append_pair(name, value);
        }
        let mut request = self.client.get(url).timeout(TIMEOUT);
        if let Some(token) = self.token {
            request = request.bearer_auth(token.expose_secret());
        }
        self.runtime.block_on(async {
            let mut response = request.send().await.map_err(|error| {
                // The client's advice names a key of the config, which has no say here.
                anyhow!(cause(error).replace("tls_config.ca_file", "the file that SSL_CERT_FILE names"))
            })?;
            let mut body = Vec::new();
            while let Some(chunk) = response.chunk().await.map_err(explain)? {
                body.extend_from_slice(&chunk);
                ensure!(
                    body.len() <= MAX_RESPONSE_BYTES,
                    "a response is over {} MiB",
                    MAX_RESPONSE_BYTES >> 20
                );
            }
            Ok((response.status(), body))
        })
    }

    fn json<T: for<'de> Deserialize<'de>>(&self, path: &[&str], parameters: &[(&str, &str)]) -> Result<T> {
        let (status, body) = self.get(path, parameters)?;
        let path = path.join("/");
        if status != StatusCode::OK {
            return Err(Refused { path, status }.into());
        }
        serde_json::from_slice(&body)
            .map_err(|_| anyhow!("/{path} did not answer with the JSON that was expected"))
    }
}

#[derive(Debug, thiserror::Error)]
#[error("/{path} answered HTTP {status}")]
struct Refused {
    path: String,
    status: StatusCode,
}

fn status_of(error: &anyhow::Error) -> Option<StatusCode> {
    error.downcast_ref::<Refused>().map(|refused| refused.status)
}

/// A rule group, with its keys in the order in which people write them.
#[derive(Serialize)]
struct Group {
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    interval: Option<String>,
    rules: Vec<Rule>,
}

#[derive(Serialize)]
struct Rule {
    #[serde(flatten)]
    name: Value,
    expr: Value,
    #[serde(flatten)]
    options: BTreeMap<&'static str, Value>,
}

/// The server's rules as a rule file.
fn prometheus_rules(api: &Api<'_>) -> Result<String> {
    let duration = |seconds: &Value| {
        let seconds = seconds.as_f64().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        seconds.filter(|it| !it.is_zero()).map(|it| promql_parser::util::display_duration(&it))
    };
    let rule = |rule: &Value| {
        let kind = if rule["type"] == "recording" { "record" } else { "alert" };
        let times = [("for", "duration"), ("keep_firing_for", "keepFiringFor")];
        let times = times.into_iter().filter_map(|(key, field)| Some((key, duration(&rule[field])?.into())));
        let maps = ["labels", "annotations"].into_iter().map(|key| (key, rule[key].clone()));
        let maps = maps.filter(|(_, map)| map.as_object().is_some_and(|map| !map.is_empty()));
        Rule {
            name: json!({kind: rule["name"]}),
            expr: rule["query"].clone(),
            options: times.chain(maps).collect(),
        }
    };
    let (mut groups, mut next) = (Vec::new(), String::new());
    for _ in 0..MAX_PAGES {
        let mut parameters = vec![("exclude_alerts", "true"), ("group_limit", "500")];
        parameters.extend((!next.is_empty()).then_some(("group_next_token", next.as_str())));
        let page: Value =
            api.json(&["api", "v1", "rules"], &parameters).map_err(|error| match status_of(&error) {
                Some(StatusCode::NOT_FOUND) => {
                    anyhow!("this is not the address of a Prometheus or a Grafana: {error}")
                }
                _ => error,
            })?;
        groups.extend(items(&page["data"]["groups"]).iter().map(|group| Group {
            name: text_of(&group["name"]).into(),
            interval: duration(&group["interval"]),
            rules: items(&group["rules"]).iter().map(rule).collect(),
        }));
        next = text_of(&page["data"]["groupNextToken"]).to_owned();
        if next.is_empty() {
            return Ok(serde_saphyr::to_string(&BTreeMap::from([("groups", groups)]))?);
        }
    }
    bail!("the rules have more than {MAX_PAGES} pages")
}

fn read_grafana(api: &Api<'_>, server: &mut Server) -> Result<()> {
    let mut wanted_panels = BTreeSet::new();
    for uid in dashboard_uids(api)? {
        let text = field(api, &["api", "dashboards", "uid", &uid], &["dashboard"]);
        if let Ok(dashboard) = text.as_deref().map_or(Ok(Value::Null), serde_json::from_str) {
            library_panel_uids(&dashboard, &mut wanted_panels);
        }
        server.files.push(Fetched { name: file_name("", &uid), text });
    }
    for uid in wanted_panels {
        let text = field(api, &["api", "library-elements", &uid], &["result", "model"]);
        server.files.push(Fetched { name: file_name("library-panels/", &uid), text });
        server.library_panels.insert(uid);
    }
    let text = match api.json::<Box<RawValue>>(&["api", "v1", "provisioning", "alert-rules"], &[]) {
        // Grafana has had alerts of its own only since version 9.
        Err(error) if status_of(&error) == Some(StatusCode::NOT_FOUND) => return Ok(()),
        Err(error) => {
            Err(format!("{error:#}; Grafana's own alerts need the permission alert.provisioning:read"))
        }
        Ok(rules) => Ok(rules.get().to_owned()),
    };
    server.files.push(Fetched { name: "grafana-alerts/rules.json".into(), text });
    Ok(())
}

fn dashboard_uids(api: &Api<'_>) -> Result<BTreeSet<String>> {
    let mut uids = BTreeSet::new();
    for page in 1..=MAX_PAGES {
        let parameters = [("type", "dash-db"), ("limit", PAGE_SIZE), ("page", &page.to_string())];
        let found: Vec<Value> = api.json(&["api", "search"], &parameters).map_err(|error| match status_of(&error) {
            Some(StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) => anyhow!(
                "{error}: give a token that may view dashboards, with --grafana-token-file or GRAFANA_TOKEN"
            ),
            _ => error,
        })?;
        // A server may cap the page size, so only a page with nothing new is the last.
        let before = uids.len();
        uids.extend(found.iter().filter_map(|entry| entry["uid"].as_str()).map(str::to_owned));
        if uids.len() == before {
            return Ok(uids);
        }
    }
    bail!("the dashboards have more than {MAX_PAGES} pages")
}

/// One part of a response as the server wrote it, so that its keys keep their order.
fn field(api: &Api<'_>, path: &[&str], keys: &[&str]) -> Result<String, String> {
    let mut part: Box<RawValue> = api.json(path, &[]).map_err(|error| format!("{error:#}"))?;
    for key in keys {
        let fields = serde_json::from_str::<BTreeMap<String, Box<RawValue>>>(part.get());
        part =
            fields.ok().and_then(|mut all| all.remove(*key)).ok_or(format!("the response has no `{key}`"))?;
    }
    Ok(part.get().to_owned())
}

fn library_panel_uids(node: &Value, uids: &mut BTreeSet<String>) {
    uids.extend(node["libraryPanel"]["uid"].as_str().map(str::to_owned));
    let fields = node.as_object().into_iter().flat_map(|fields| fields.values());
    items(node).iter().chain(fields).for_each(|child| library_panel_uids(child, uids));
}

/// The uid comes from the server, so it must not be able to name another folder.
fn file_name(folder: &str, uid: &str) -> String {
    format!("{folder}{}.json", url::form_urlencoded::byte_serialize(uid.as_bytes()).collect::<String>())
}
