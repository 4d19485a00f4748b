//! `promprune history`: recorded series in a terminal, from a running exporter, its files or its bucket.

use std::io::{BufWriter, Read, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use reqwest::{Method, RequestBuilder, Response, StatusCode, header};
use serde::Deserialize;
use url::Url;

use super::output;
use crate::config::address::{Address, HostPort, shown};
use crate::config::http::TlsAdvice;
use crate::config::one_off::OneOffClient;
use crate::config::tls::TlsConfig;
use crate::history::{
    Bucket, BucketUrl, Query, Reader, Series, TimeRange, Timestamp, export, job_directory, recorded_jobs,
    remote_read,
};
use crate::memory::MemoryLimit;
use crate::text::printable;

const MAX_SILENCE: Duration = Duration::from_secs(10 * 60);
const MAX_RESPONSE_BYTES: u64 = 4 << 30;
const MAX_REFUSAL_BYTES: u64 = 500;

/// Show series that history has recorded, whatever the rules did with them
#[derive(clap::Args)]
pub struct Args {
    /// The exporter's URL, with USER:PASSWORD@ if it needs them, its state_dir, or its s3://BUCKET/PREFIX
    source: String,
    /// A selector, such as 'pulsar_storage_*{topic=~".*orders.*"}'
    selector: String,
    /// The job. It can be left out if only one has history
    #[arg(long)]
    job: Option<String>,
    /// A duration before the end, or a time such as 2027-03-01T03:00:00Z
    #[arg(long, value_name = "TIME", default_value = "1h")]
    since: String,
    /// A time, or a duration before now
    #[arg(long, value_name = "TIME", default_value = "now")]
    until: String,
    #[arg(long, value_enum, default_value_t = Format::Table)]
    format: Format,
    /// For `--format tsdb`: the folder to which the block is added, for Prometheus's --storage.tsdb.path
    #[arg(long, value_name = "DIR", required_if_eq("format", "tsdb"))]
    out: Option<PathBuf>,
    /// For `--format openmetrics`: write it even if series end, which Prometheus then counts for five more minutes
    #[arg(long)]
    without_stale_markers: bool,
    /// The authority that signed the exporter's certificate
    #[arg(long, value_name = "FILE")]
    ca_file: Option<PathBuf>,
    /// A client certificate, for an exporter that asks for one
    #[arg(long, value_name = "FILE", requires = "key_file")]
    cert_file: Option<PathBuf>,
    /// The key of the client certificate
    #[arg(long, value_name = "FILE", requires = "cert_file")]
    key_file: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    /// A line for each series
    Table,
    /// Every sample, as Prometheus's query API gives a range
    Json,
    /// Every sample and stale marker, as a block on which Prometheus can start
    Tsdb,
    /// Every sample as text. It cannot say that a series ends, so it is refused if one does
    Openmetrics,
}

pub fn run(args: Args) -> Result<ExitCode> {
    ensure!(
        args.out.is_none() || args.format == Format::Tsdb,
        "--out is for --format tsdb: the others are printed"
    );
    ensure!(
        !args.without_stale_markers || args.format == Format::Openmetrics,
        "--without-stale-markers is for --format openmetrics"
    );
    let now = Timestamp::now();
    let range = TimeRange::parse(&args.since, &args.until, now)?;
    let query = Query::new(&args.selector, range)?;
    let mut warnings = Vec::new();
    let all = select(&args, &query, &mut warnings);
    warnings.iter().for_each(|warning| output::say(format!("warning: {warning}")));
    let all = all?;
    if all.is_empty() {
        output::say(format!(
            "No series matches from {} to {} in what was recorded and could be read. History has the series as they \
             were scraped, before any rule: so no global_* totals, and each partition under its own name. Try \
             '{{topic=~\".*NAME.*\"}}'.",
            range.start, range.end
        ));
    }
    let mut out = BufWriter::new(output::stdout());
    match args.format {
        Format::Table => export::write_table(&mut out, &all)?,
        Format::Json => export::write_json(&mut out, &all)?,
        Format::Openmetrics => {
            check_for_stale_markers(&all, args.without_stale_markers)?;
            export::write_openmetrics(&mut out, &all)?;
        }
        Format::Tsdb => {
            let directory = args.out.context("--format tsdb needs --out")?;
            let block = export::write_tsdb_block(&directory, &all, range.end.min(now), now)?;
            writeln!(out, "Wrote {} series to {}", all.len(), block.display())?;
        }
    }
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}

/// Without its marker a series lasts five more minutes, so a partition that has moved counts on two brokers.
fn check_for_stale_markers(all: &[Series], may_lack_them: bool) -> Result<()> {
    let Some((series, time)) = export::first_stale_marker(all) else { return Ok(()) };
    ensure!(
        may_lack_them,
        "{series} ends at {time}, which OpenMetrics cannot say, so Prometheus would count it for five more minutes. \
         Run this command with `--format tsdb --out data` in place of `--format openmetrics`. That writes the folder \
         which promtool would, with the ends. To get the values alone, add --without-stale-markers"
    );
    if let Some(lookback) = export::lookback_in_place_of_markers(all) {
        output::say(format!(
            "warning: some series end early. Start Prometheus with --query.lookback-delta={}ms, or it counts \
             them for five more minutes",
            lookback.as_millis()
        ));
    }
    Ok(())
}

/// Adds a warning for each damaged file, each gap, and what history left out.
fn select(args: &Args, query: &Query, warnings: &mut Vec<String>) -> Result<Vec<Series>> {
    let mut reader = if args.source.starts_with("s3://") {
        bucket_reader(&args.source.parse().map_err(|cause: String| anyhow!(cause))?, args)?
    } else if let Some(url) = exporter_url(&args.source)? {
        return from_exporter(&url, args, query, warnings).with_context(|| shown(&url));
    } else {
        directory_reader(Path::new(&args.source), args)?
    };
    let all = reader.select(query);
    warnings.extend(reader.warnings());
    Ok(all?)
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

fn from_exporter(base: &Url, args: &Args, query: &Query, warnings: &mut Vec<String>) -> Result<Vec<Series>> {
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
    let under_base = |path: &str| {
        let mut url = base.clone();
        url.set_path(&format!("{}/{path}", base.path().trim_end_matches('/')));
        url
    };

    let list = send(&client, client.request(Method::GET, under_base("history")))?;
    let list = client.read(list, MAX_RESPONSE_BYTES)?;
    let list: JobList = serde_json::from_slice(&list).ok().context("this is not a promprune with history")?;
    let job = choose_job(args.job.as_deref(), &list.jobs)?;
    let request = client
        .request(Method::POST, under_base(&format!("history/{job}/read")))
        .header(header::CONTENT_TYPE, remote_read::CONTENT_TYPE)
        .header(header::CONTENT_ENCODING, "snappy")
        .header(remote_read::LEFT_OUT_HEADER, "warn");
    let response = send(&client, request.body(remote_read::encode_request(query)))?;
    if response.headers().get(remote_read::DAMAGE_HEADER).is_some_and(|count| count != "0") {
        warnings.push("damaged files were skipped. The exporter's status page names them".to_owned());
    }
    for encoded in response.headers().get_all(remote_read::LEFT_OUT_HEADER) {
        let decoded = url::form_urlencoded::parse(encoded.as_bytes());
        warnings.extend(decoded.map(|(warning, _)| printable(&warning).into_owned()));
    }
    remote_read::decode_response(&client.read(response, MAX_RESPONSE_BYTES)?)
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
