//! `promprune demo`: a simulated Pulsar and the exporter, in one process.

use std::io::{BufRead, Write};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::PathBuf;
use std::process::ExitCode;
use std::thread;
use std::time::Duration;

use anyhow::Context;
use bytesize::ByteSize;
use indicatif::HumanCount;
use serde_json::json;

use super::output;
use crate::history::Found;
use crate::serve::{Config, Origin, ParsedConfig, Server, Settings, SettingsLayer};
use crate::simulate::{self, Cluster, SharedCluster};

const BROKERS: usize = 3;
const SCRAPE_INTERVAL: Duration = Duration::from_secs(15);
const CHURN_INTERVAL: Duration = Duration::from_secs(30);
const INCIDENT_BACKLOG: u64 = 2_300_000;

/// Run the exporter on a simulated Pulsar, and show what it saves
#[derive(clap::Args)]
pub struct Args {
    /// How many topics to simulate. As in a broker's own count, each partition is one
    #[arg(long, value_name = "N", default_value_t = 10_000, value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    topics: u32,
    /// How many partitions each topic has. With 1, topics are not partitioned
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    partitions: u32,
    /// The address to listen on [env: PROMPRUNE_LISTEN] [default: 127.0.0.1:9779]
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,
    /// Make this happen after the first scrape
    #[arg(long, value_enum)]
    stage: Vec<Stage>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Stage {
    /// One quiet topic's backlog jumps, for the history page to find
    Incident,
    /// One namespace gets thousands of new topics, for a budget to fold
    Flood,
}

impl Stage {
    /// Gives the words that say where to look.
    fn play(self, cluster: &mut Cluster, exporter: SocketAddr) -> String {
        let topics = cluster.topics();
        match self {
            Stage::Incident => {
                let quiet = topics.into_iter().min_by_key(|(_, gauges)| gauges.backlog);
                cluster.jump_backlog(&quiet.map(|(name, _)| name).unwrap_or_default(), INCIDENT_BACKLOG);
                format!(
                    "The cluster's backlog has jumped. After the next scrape, see which topic it was:\n\
                     What changed  http://{exporter}/history/pulsar?q=global_pulsar_msg_backlog"
                )
            }
            Stage::Flood => {
                cluster.flood((topics.len() / 2).max(1000));
                "A client is flooding one namespace with topics. After the next scrape, the status page names it, and the\n\
                 slim scrape stays within its budget."
                    .to_owned()
            }
        }
    }
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    // It is removed when the demo stops.
    let state_dir = tempfile::Builder::new().prefix("promprune-demo-").tempdir();
    let state_dir = state_dir
        .map_err(|error| output::say(format!("History is off, for want of a directory: {error}")))
        .ok();
    let path = state_dir.as_ref().map(|directory| directory.path().to_owned());
    let flags = SettingsLayer { listen: args.listen, state_dir: path, ..SettingsLayer::default() };
    let settings = Settings::layer(&SettingsLayer::default(), &flags)?;
    super::serve::start_logging(&settings);

    let shape = simulate::Config {
        topics: args.topics as usize,
        partitions_per_topic: args.partitions as usize,
        brokers: BROKERS,
        ..Default::default()
    };
    let cluster = SharedCluster::new(Cluster::new(shape));
    cluster.follow_clock(true);
    let brokers = simulate::Server::start_all(&cluster).context("cannot start the simulated brokers")?;
    let targets: Vec<String> = brokers.iter().map(simulate::Server::url).collect();

    // The time-out allows for a large cluster on a small machine. Prometheus's own shortens it.
    let mut job = json!({"name": "pulsar", "targets": targets, "rules": ["pulsar"], "timeout": "10m"});
    if state_dir.is_some() {
        job["history"] = json!({"retention": "1h", "max_size": "1GiB", "min_interval": "5s"});
    }
    let topics = cluster.snapshot().topics().len();
    if args.stage.contains(&Stage::Flood) {
        // The pack serves 15 series for a topic, and some thousands for the brokers.
        job["budget"] = json!(16 * topics + 5000);
    }
    let config = Box::new(Config::parse("demo", &json!({"jobs": [job]}).to_string())?);
    let origin = Origin::Given { config, base: PathBuf::new() };
    let exporter = Server::start_with(ParsedConfig::read(origin)?, &settings)?;
    let address = reachable(exporter.address());

    let mut out = output::stdout();
    let partitions = HumanCount(args.topics.into());
    let topics = HumanCount(topics as u64);
    writeln!(
        out,
        "A simulated Pulsar 4.0: {partitions} partitions in {topics} topics, on {BROKERS} brokers.\n"
    )?;
    let before = Size::of(&targets)?;
    writeln!(out, "  from the brokers  {before}")?;
    let slim = [format!("http://{address}/metrics")];
    let after = Size::of(&slim)?;
    writeln!(
        out,
        "  from promprune    {after}   {:.1} times fewer series",
        before.series as f64 / after.series as f64
    )?;
    write!(out, "{}", directions(address, &targets, &cluster.snapshot()))?;
    for stage in args.stage {
        writeln!(out, "\n{}", cluster.update(|cluster| stage.play(cluster, address)))?;
    }

    // History records the scrapes that are asked for, so this stands in for Prometheus.
    thread::spawn(move || {
        loop {
            thread::sleep(SCRAPE_INTERVAL);
            Size::of(&slim).ok();
        }
    });
    thread::spawn(move || {
        loop {
            thread::sleep(CHURN_INTERVAL);
            cluster.update(|cluster| (cluster.move_partitions(0.01), cluster.churn_consumers(0.01)));
        }
    });
    exporter.run_until_signal()?;
    Ok(ExitCode::SUCCESS)
}

/// `0.0.0.0` is a place to listen, not one to connect to.
fn reachable(mut address: SocketAddr) -> SocketAddr {
    if address.ip().is_unspecified() {
        address.set_ip(if address.is_ipv4() {
            Ipv4Addr::LOCALHOST.into()
        } else {
            Ipv6Addr::LOCALHOST.into()
        });
    }
    address
}

/// What some scrapes hold, together.
#[derive(Default)]
struct Size {
    series: u64,
    bytes: u64,
}

impl Size {
    fn of(urls: &[String]) -> anyhow::Result<Size> {
        let mut size = Size::default();
        let mut line = Vec::new();
        for url in urls {
            let (mut body, _) = crate::scrape::open_url(url)?;
            while body.read_until(b'\n', &mut line).with_context(|| format!("cannot read {url}"))? > 0 {
                size.series += u64::from(!line.starts_with(b"#"));
                size.bytes += line.len() as u64;
                line.clear();
            }
        }
        Ok(size)
    }
}

impl std::fmt::Display for Size {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let series = HumanCount(self.series).to_string();
        let bytes = ByteSize(self.bytes).display().si().to_string();
        write!(f, "{series:>10} series {bytes:>10}")
    }
}

fn directions(exporter: SocketAddr, brokers: &[String], cluster: &Cluster) -> String {
    let slowest = cluster.topics().into_iter().max_by_key(|(_, gauges)| gauges.backlog);
    let value = slowest.map(|(name, _)| name).unwrap_or_default();
    let selector = Found { label: "topic".to_owned(), value, is_partitioned: true }.selector();
    let query: String = url::form_urlencoded::byte_serialize(selector.as_bytes()).collect();
    let brokers = brokers.join(" ");
    format!(
        "
Status page   http://{exporter}/
Slim scrape   http://{exporter}/metrics
Raw brokers   {brokers}
One topic     http://{exporter}/history/pulsar?q={query}
Query API     http://{exporter}

Give the query API's URL to Grafana as a Prometheus data source, or ask it about any raw series:

curl http://{exporter}/api/v1/query -d 'query=topk(3, pulsar_msg_backlog)'

To scrape it, add to prometheus.yml:

scrape_configs:
  - job_name: pulsar
    honor_labels: true
    static_configs:
      - targets: ['{exporter}']

Partitions move and consumers leave every {} seconds, yet rate(global_pulsar_in_messages_total[5m])
stays level. Merged counters start at 0, because they count from promprune's start.
--stage incident and --stage flood show more. Ctrl-C stops.
",
        CHURN_INTERVAL.as_secs()
    )
}
