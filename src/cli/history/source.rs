//! Where `promprune history` reads from: a running exporter, its files or its bucket.

use std::io::Read;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use reqwest::{Method, RequestBuilder, Response, StatusCode, header};
use serde::Deserialize;
use url::Url;

use super::Args;
use crate::config::address::{Address, HostPort, shown};
use crate::config::http::TlsAdvice;
use crate::config::one_off::OneOffClient;
use crate::config::tls::TlsConfig;
use crate::history::export::Evaluated;
use crate::history::{
    Bucket, BucketUrl, Query, Reader, Series, TimeRange, Timestamp, job_directory, recorded_jobs, remote_read,
};
use crate::memory::MemoryLimit;
use crate::query_check::Job;
use crate::rules::{self, Plan};
use crate::text::printable;

const MAX_SILENCE: Duration = Duration::from_secs(10 * 60);
const MAX_RESPONSE_BYTES: u64 = 4 << 30;
const MAX_REFUSAL_BYTES: u64 = 500;

pub enum Source {
    Files(Box<Reader>),
    Exporter(Box<Exporter>),
}

impl Source {
    pub fn open(args: &Args) -> Result<Source> {
        let reader = if args.source.starts_with("s3://") {
            bucket_reader(&args.source.parse().map_err(|cause: String| anyhow!(cause))?, args)?
        } else if let Some(url) = exporter_url(&args.source)? {
            return Ok(Source::Exporter(Exporter::connect(&url, args).with_context(|| shown(&url))?.into()));
        } else {
            directory_reader(Path::new(&args.source), args)?
        };
        Ok(Source::Files(reader.into()))
    }

    /// Adds a warning for each damaged file, each gap, and what history left out.
    pub fn select(&mut self, query: &Query, warnings: &mut Vec<String>) -> Result<Vec<Series>> {
        match self {
            Source::Exporter(exporter) => {
                exporter.select(query, warnings).with_context(|| shown(&exporter.base))
            }
            Source::Files(reader) => {
                let all = reader.select(query);
                warnings.extend(reader.warnings());
                Ok(all?)
            }
        }
    }

    pub fn evaluate(&mut self, query: &str, by: Option<&str>, range: TimeRange) -> Result<Evaluated> {
        match self {
            Source::Exporter(exporter) => {
                exporter.evaluate(query, by, range).with_context(|| shown(&exporter.base))
            }
            Source::Files(reader) => Ok(match by {
                None => Evaluated::graph(reader, query, range)?,
                Some(label) => {
                    let plan = plan_at(reader, range.end).context("cannot read the rules of that time")?;
                    Evaluated::ranking(reader, query, label, range, &plan)?
                }
            }),
        }
    }
}

/// If history has no record of the rules, the built-in tables still tell how a metric is merged.
fn plan_at(reader: &mut Reader, time: Timestamp) -> Result<Arc<Plan>> {
    Ok(match reader.record_of_rules(time)? {
        Some(record) => Job::from_record(&record, &MemoryLimit::default())?.plan,
        None => rules::load(&[""; 0], Path::new(""))?.into(),
    })
}

/// `None` if `source` is a directory.
fn exporter_url(source: &str) -> Result<Option<Url>> {
    if Path::new(source).is_dir() {
        return Ok(None);
    }
    let has_port = HostPort::parse(source.trim_end_matches('/'), 0).is_some_and(|host| host.port != 0);
    ensure!(
        has_port || source.contains("://") || source.contains('@'),
        "{} is neither a directory nor a URL such as http://localhost:9779",
        printable(source)
    );
    let address: Address = source.parse().map_err(|cause: String| anyhow!(cause))?;
    address.url("http", "/").map(Some).map_err(|cause| anyhow!(cause))
}

fn choose_job(wanted: Option<&str>, jobs: &[String]) -> Result<String> {
    let listed = printable(&jobs.join(", ")).into_owned();
    match (wanted, jobs) {
        (_, []) => bail!("no job has history: turn it on with the job's `history` key, or with --history"),
        (Some(job), _) if jobs.iter().any(|known| known == job) => Ok(job.to_owned()),
        (Some(job), _) => bail!("job {} has no history. These have: {listed}", printable(job)),
        (None, [only]) => Ok(only.clone()),
        (None, _) => bail!("several jobs have history, so choose one with --job: {listed}"),
    }
}

fn directory_reader(state_dir: &Path, args: &Args) -> Result<Reader> {
    let jobs = recorded_jobs(state_dir).map_err(anyhow::Error::from);
    let job = jobs.and_then(|jobs| choose_job(args.job.as_deref(), &jobs));
    let job = job.with_context(|| format!("in the state_dir {}", state_dir.display()))?;
    Ok(Reader::new(job_directory(state_dir, &job), &MemoryLimit::default(), Timestamp::now()))
}

fn bucket_reader(url: &BucketUrl, args: &Args) -> Result<Reader> {
    let job = choose_job(args.job.as_deref(), &Bucket::jobs(url)?).with_context(|| format!("in {url}"))?;
    Ok(Reader::in_bucket(Bucket::from_environment(url, &job)?, &MemoryLimit::default(), Timestamp::now()))
}

pub struct Exporter {
    client: OneOffClient,
    base: Url,
    job: String,
}

impl Exporter {
    fn connect(base: &Url, args: &Args) -> Result<Exporter> {
        #[derive(Deserialize)]
        struct JobList {
            jobs: Vec<String>,
        }
        let tls = TlsConfig {
            ca_file: args.ca_file.clone(),
            cert_file: args.cert_file.clone(),
            key_file: args.key_file.clone(),
            ..TlsConfig::default()
        };
        let advice = TlsAdvice::without_config("--ca-file must hold the authority that signed it");
        let client = OneOffClient::new(&tls, advice, MAX_SILENCE)?;
        let list = send(&client, client.request(Method::GET, under(base, "history")))?;
        let list = client.read(list, MAX_RESPONSE_BYTES)?;
        let list: JobList =
            serde_json::from_slice(&list).ok().context("this is not a promprune with history")?;
        let job = choose_job(args.job.as_deref(), &list.jobs)?;
        Ok(Exporter { client, base: base.clone(), job })
    }

    fn select(&self, query: &Query, warnings: &mut Vec<String>) -> Result<Vec<Series>> {
        let Exporter { client, base, job } = self;
        let request = client
            .request(Method::POST, under(base, &format!("history/{job}/read")))
            .header(header::CONTENT_TYPE, remote_read::CONTENT_TYPE)
            .header(header::CONTENT_ENCODING, "snappy")
            .header(remote_read::LEFT_OUT_HEADER, "warn");
        let response = send(client, request.body(remote_read::encode_request(query)))?;
        if response.headers().get(remote_read::DAMAGE_HEADER).is_some_and(|count| count != "0") {
            warnings.push("damaged files were skipped. The exporter's status page names them".to_owned());
        }
        for encoded in response.headers().get_all(remote_read::LEFT_OUT_HEADER) {
            let decoded = url::form_urlencoded::parse(encoded.as_bytes());
            warnings.extend(decoded.map(|(warning, _)| warning.into_owned()));
        }
        remote_read::decode_response(&client.read(response, MAX_RESPONSE_BYTES)?)
    }

    fn evaluate(&self, query: &str, by: Option<&str>, range: TimeRange) -> Result<Evaluated> {
        let Exporter { client, base, job } = self;
        let mut url = under(base, &format!("history/{job}/evaluate"));
        let [start, end] = [range.start, range.end].map(|time| time.0.to_string());
        let parameters = [("query", query), ("start", &start), ("end", &end)];
        url.query_pairs_mut().extend_pairs(parameters).extend_pairs(by.map(|label| ("by", label)));
        let response = send(client, client.request(Method::GET, url))?;
        serde_json::from_slice(&client.read(response, MAX_RESPONSE_BYTES)?)
            .context("its answer cannot be read")
    }
}

fn under(base: &Url, path: &str) -> Url {
    let mut url = base.clone();
    url.set_path(&format!("{}/{path}", base.path().trim_end_matches('/')));
    url
}

/// The exporter explains a refusal in its body.
fn send(client: &OneOffClient, request: RequestBuilder) -> Result<Response> {
    let response = client.send(request)?;
    let status = response.status();
    if status == StatusCode::OK {
        return Ok(response);
    }
    let mut reason = Vec::new();
    // The status is worth showing even if the rest does not arrive.
    let _ = client.stream(response).take(MAX_REFUSAL_BYTES).read_to_end(&mut reason);
    bail!("answered HTTP {}: {}", status.as_u16(), printable(String::from_utf8_lossy(&reason).trim()))
}
