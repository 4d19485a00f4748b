//! The kinds of service discovery. Each is asked once here; `discovery` asks again and keeps the result.

use std::collections::BTreeMap;
use std::io::ErrorKind;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};

use hickory_resolver::proto::rr::{Name, RecordType};
use reqwest::header;
use serde::Deserialize;
use url::Url;

use super::config::JobConfig;
use super::dns::Question;
use crate::config::address::{Address, shown};
use crate::config::credentials::Credentials;
use crate::config::http::{HttpSettings, Proxy, expect_ok, explain};
use crate::config::yaml::Document;
use crate::config::{Files, positive, tls};
use crate::discovery::{DnsSd, FileSd, HttpSd, Record, StaticConfig as Group};
use crate::rules::Glob;

const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_LIST_BYTES: usize = 32 * 1024 * 1024;

/// What one look found, by file. A file that fails keeps its earlier targets while the others change.
pub(super) type Found = BTreeMap<PathBuf, anyhow::Result<Vec<Group>>>;

pub(super) struct Provider {
    /// Names it in logs, and carries its targets across a reload.
    pub name: String,
    pub refresh: Duration,
    kind: Kind,
}

enum Kind {
    Dns(Question),
    Files(PathBuf),
    Http { url: Url, access: Box<HttpSettings>, client: reqwest::Client },
}

impl Provider {
    pub fn all(config: &JobConfig, files: &mut Files) -> anyhow::Result<Vec<Provider>> {
        let mut all = Vec::new();
        for dns in &config.dns_sd_configs {
            all.extend(Provider::dns(dns).context("dns_sd_configs")?);
        }
        for file in &config.file_sd_configs {
            all.extend(Provider::files(file, files.base()).context("file_sd_configs")?);
        }
        for http in &config.http_sd_configs {
            all.push(Provider::http(http, files).context("http_sd_configs")?);
        }
        // Two lists may differ only in their query, which a name does not show.
        for at in 1..all.len() {
            if all[..at].iter().any(|earlier| earlier.name == all[at].name) {
                all[at].name += &format!(" #{at}");
            }
        }
        Ok(all)
    }

    fn dns(config: &DnsSd) -> anyhow::Result<Vec<Provider>> {
        ensure!(!config.names.is_empty(), "names is empty");
        let refresh =
            positive("refresh_interval", config.refresh_interval)?.unwrap_or(Duration::from_secs(30));
        let (record, port) = match (config.record, config.port) {
            (Record::Srv, _) => (RecordType::SRV, 0),
            (_, None | Some(0)) => bail!("A and AAAA records have no port: give port"),
            (Record::A, Some(port)) => (RecordType::A, port),
            (Record::Aaaa, Some(port)) => (RecordType::AAAA, port),
        };
        let provider = |name: &String| {
            let parsed = Name::from_utf8(name.trim()).ok().filter(|parsed| !parsed.is_empty());
            let parsed =
                parsed.with_context(|| format!("{name:?} is not a DNS name; a port goes under port"))?;
            let kind = Kind::Dns(Question { name: parsed, record, port });
            Ok(Provider { name: format!("DNS {record} {name}"), refresh, kind })
        };
        config.names.iter().map(provider).collect()
    }

    fn files(config: &FileSd, base: &Path) -> anyhow::Result<Vec<Provider>> {
        // Prometheus also watches the files, so its users expect a change to show at once.
        const POLL: Duration = Duration::from_secs(2);
        ensure!(!config.files.is_empty(), "files is empty");
        let refresh =
            positive("refresh_interval", config.refresh_interval)?.map_or(POLL, |own| own.min(POLL));
        let provider = |pattern: &PathBuf| {
            let in_folder = pattern.parent().is_some_and(|folder| folder.to_string_lossy().contains('*'));
            ensure!(!in_folder, "{}: only the last part of a path may hold *", pattern.display());
            let path = Path::new(".").join(base).join(pattern);
            Ok(Provider { name: format!("file {}", pattern.display()), refresh, kind: Kind::Files(path) })
        };
        config.files.iter().map(provider).collect()
    }

    fn http(config: &HttpSd, files: &mut Files) -> anyhow::Result<Provider> {
        let url = config.url.url("http", "/").map_err(|cause| anyhow!(cause))?;
        let (basic, authorization) = (config.basic_auth.as_ref(), config.authorization.as_ref());
        let access = Box::new(HttpSettings {
            tls: tls::client_config(&config.tls_config, files).context("tls_config")?,
            credentials: Credentials::new(basic, authorization, files.base())?,
            proxy: Proxy::None,
        });
        Ok(Provider {
            name: shown(&url),
            refresh: positive("refresh_interval", config.refresh_interval)?
                .unwrap_or(Duration::from_secs(60)),
            kind: Kind::Http { url, client: access.client()?, access },
        })
    }

    pub async fn look(&self) -> anyhow::Result<Found> {
        let look = async {
            let groups = match &self.kind {
                Kind::Files(pattern) => {
                    let pattern = pattern.clone();
                    return tokio::task::spawn_blocking(move || read_files(&pattern)).await?;
                }
                Kind::Dns(question) => question.ask().await?,
                Kind::Http { url, access, client } => {
                    ask_http(access.get(client, url).await?, self.refresh).await?
                }
            };
            Ok(Found::from([(PathBuf::new(), Ok(groups))]))
        };
        tokio::time::timeout(TIMEOUT, look).await.ok().context("timed out")?
    }
}

async fn ask_http(request: reqwest::RequestBuilder, refresh: Duration) -> anyhow::Result<Vec<Group>> {
    let request = request
        .header(header::ACCEPT, "application/json")
        .header("X-Prometheus-Refresh-Interval-Seconds", refresh.as_secs_f64().to_string());
    let mut response = expect_ok(request.send().await.map_err(explain)?)?;
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(explain)? {
        body.extend_from_slice(&chunk);
        ensure!(body.len() <= MAX_LIST_BYTES, "the list is larger than 32 MiB");
    }
    parse_json(&body)
}

/// A group as discovery gives it. Go programs write `null` for an empty list.
#[derive(Deserialize)]
struct Entry {
    /// It must be there, so that a misspelt key does not empty the job.
    #[serde(deserialize_with = "Option::deserialize")]
    targets: Option<Vec<String>>,
    labels: Option<BTreeMap<String, String>>,
}

fn groups(entries: Option<Vec<Entry>>) -> Vec<Group> {
    let addresses = |texts: Vec<String>| texts.iter().map(|text| Address::unchecked(text)).collect();
    let group = |entry: Entry| Group { targets: entry.targets.map(addresses), labels: entry.labels };
    entries.into_iter().flatten().map(group).collect()
}

fn parse_json(text: &[u8]) -> anyhow::Result<Vec<Group>> {
    // serde's own message would quote the reply.
    let entries = serde_json::from_slice(text).map_err(|error| {
        let (line, column) = (error.line(), error.column());
        anyhow!(r#"line {line}, column {column}: expected JSON like [{{"targets": ["host:port"]}}]"#)
    })?;
    Ok(groups(entries))
}

fn read_files(pattern: &Path) -> anyhow::Result<Found> {
    let (Some(folder), Some(name)) = (pattern.parent(), pattern.file_name()) else { bail!("not a file") };
    let name = Glob::new(&name.to_string_lossy());
    let entries = match std::fs::read_dir(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Found::new()),
        entries => entries?.collect::<Result<Vec<_>, _>>()?,
    };
    let matching = entries.iter().filter(|entry| name.matches(&entry.file_name().to_string_lossy()));
    let paths = matching.map(|entry| entry.path()).filter(|path| path.is_file());
    Ok(paths.map(|path| (path.clone(), read_file(&path))).collect())
}

fn read_file(path: &Path) -> anyhow::Result<Vec<Group>> {
    let label = path.components().collect::<PathBuf>().display().to_string();
    let text = crate::text::read(path).with_context(|| format!("cannot read {label}"))?;
    if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json")) {
        return parse_json(text.as_bytes()).context(label);
    }
    // An empty file is most often one that is being written.
    ensure!(!text.trim().is_empty(), "{label} is empty: write [] for no targets");
    Ok(groups(Document::with_secrets(&label, &text).parse()?))
}
