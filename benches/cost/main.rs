//! What promprune costs beside its peers, all in one run. docs/performance.md has the method. Linux only.

#![expect(clippy::disallowed_methods, reason = "it waits for other processes, in real time")]

mod baselines;
mod budget;
mod dashboards;
mod exporter;
mod growth;
mod headline;
mod history;
mod kubernetes;
mod metric_gate;
mod report;
mod shapes;
mod storage;
mod translate;
mod upstream;
mod usage;
mod vmagent;

use std::path::PathBuf;
use std::process::Command;
use std::time::Instant;

use anyhow::Result;
use clap::{Parser, ValueEnum};
use promprune::simulate::Config;

use self::baselines::Baseline;
use self::report::{Table, count, megabytes, seconds};
use self::upstream::Input;

/// How many successive bodies are made for each target.
const STEPS: usize = 3;

#[derive(Parser)]
struct Bench {
    #[arg(default_value = "headline")]
    parts: Vec<Part>,
    /// A folder with vmagent, metric-gate, prometheus or victoria-metrics. May be repeated. PATH is searched last
    #[arg(long)]
    peers: Vec<PathBuf>,
    /// Another build of promprune, to measure beside this one
    #[arg(long, value_name = "PROGRAM")]
    beside: Option<PathBuf>,
    /// Topics as a broker counts them, four to a partitioned topic
    #[arg(long, default_value_t = 50_000)]
    topics: usize,
    /// The longest history, in days
    #[arg(long, default_value_t = 30, value_parser = clap::value_parser!(u32).range(1..))]
    days: u32,
    /// A folder of successive scrapes of one target, as `*.prom`, for history's size on disk
    #[arg(long, value_name = "FOLDER")]
    scrapes: Option<PathBuf>,
    /// Only the shapes, the columns of history or the rows of queries whose name has one of these texts
    #[arg(long)]
    only: Vec<String>,
    /// How often the programs of a comparison take turns. Each one's median counts
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
    turns: u8,
    /// Where to draw the headline's chart, as SVG
    #[arg(long)]
    chart: Option<PathBuf>,
    #[arg(long, hide = true)]
    baseline: Option<Baseline>,
    /// `cargo bench` passes this.
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    /// The reference job and the pulsar pack, beside the peers and the bare socket
    Headline,
    /// Other orders, encodings, rules and ways in
    Shapes,
    /// prune, analyze, check, suggest and migrate
    Commands,
    /// Ten times the topics, and the first scrape with many labels or rules
    Scale,
    /// A budget with room to spare, far too little, and in a flood
    Budget,
    /// A real Prometheus, with and without promprune
    Storage,
    /// promprune with history and a VictoriaMetrics, beside a VictoriaMetrics that stores everything
    Whole,
    /// Replicas beside a lone process, a hand-over, and discovery of 5,000 pods. `all` leaves it out
    Kubernetes,
    /// Recording and compacting every series, queries of up to a month, and named targets. `all` leaves it out
    History,
    /// The query API on six hours of history, beside VictoriaMetrics. `all` leaves it out
    Queries,
    All,
}

impl Bench {
    fn config(&self) -> Config {
        Config { topics: self.topics, namespaces: 100, is_irregular: true, ..Config::default() }
    }

    fn peer(&self, program: &str) -> Option<PathBuf> {
        let path = std::env::var_os("PATH").unwrap_or_default();
        let folders = self.peers.iter().cloned().chain(std::env::split_paths(&path));
        folders.map(|folder| folder.join(program)).find(|path| path.is_file())?.canonicalize().ok()
    }

    fn wants(&self, shape: &str) -> bool {
        self.only.is_empty() || self.only.iter().any(|text| shape.contains(text))
    }
}

fn pack(name: &str) -> String {
    format!("rules: [use: {name}]")
}

fn main() -> Result<()> {
    let bench = Bench::parse();
    if let Some(baseline) = bench.baseline {
        return baseline.run_as_child();
    }
    if bench.peer("metric-gate").is_some() {
        metric_gate::leave_the_network()?;
    }
    let start = Instant::now();
    let _ = promprune::config::tls::PROVIDER.as_ref().clone().install_default();
    let input = Input::simulate(&bench.config(), STEPS, 0.0)?;
    println!("# {} partitions, {} MB a scrape", count(bench.topics as f64), count(input.bytes as f64 / 1e6));
    for peer in ["vmagent", "metric-gate"].into_iter().filter(|peer| bench.peer(peer).is_none()) {
        println!("\n{peer} is not on PATH or in --peers, so its figures are missing.");
    }
    type Run = fn(&Bench, &Input) -> Result<()>;
    let parts: [(Part, Run); 10] = [
        (Part::Headline, headline::run),
        (Part::Commands, commands),
        (Part::Scale, growth::run),
        (Part::Budget, budget::run),
        (Part::Storage, storage::run),
        (Part::Whole, history::whole::run),
        (Part::Shapes, shapes::run),
        (Part::Kubernetes, kubernetes::run),
        (Part::History, history::run),
        (Part::Queries, history::query_api::run),
    ];
    let wanted = |part| {
        bench.parts.contains(&part)
            || (bench.parts.contains(&Part::All)
                && !matches!(part, Part::History | Part::Kubernetes | Part::Queries))
    };
    let mut outcome = Ok(());
    for (_, run) in parts.into_iter().filter(|&(part, _)| wanted(part)) {
        // The run is long, so a part that fails does not stop the others.
        outcome = outcome.and(run(&bench, &input).inspect_err(|error| println!("\nFAILED: {error:#}")));
        eprintln!("({:.0} s so far)", start.elapsed().as_secs_f64());
    }
    outcome
}

fn commands(bench: &Bench, input: &Input) -> Result<()> {
    let mut table = Table::new("Commands", &["Command", "Time", "CPU", "Peak memory"]);
    let small = Input::simulate(&Config { topics: 100, ..bench.config() }, 1, 0.0)?;
    let first_only = Input { targets: vec![input.targets[0][..1].to_vec()], ..input.clone() };
    let folder = tempfile::tempdir()?;
    let mut measure = |title: String, arguments: &str| {
        let run = |_| {
            usage::run_once(Command::new(exporter::own()).args(arguments.split(' ')).current_dir(&folder))
        };
        let mut runs = (0..3).map(run).collect::<Result<Vec<_>>>()?;
        runs.sort_by(|a, b| a.1.total_cmp(&b.1));
        let (cost, time) = runs[1];
        table.row(vec![title, seconds(time), seconds(cost.steady.total()), megabytes(cost.peak_mib)]);
        anyhow::Ok(())
    };
    for (source, input) in
        [("100 topics", &small), ("a gzipped file", &first_only.gzip()?), ("a file", input)]
    {
        std::fs::write(folder.path().join("scrape"), input.first_body()?)?;
        for command in ["prune", "analyze"] {
            measure(format!("`{command}`, {source}"), &format!("{command} --rules pulsar scrape"))?;
        }
    }
    std::fs::write(folder.path().join("queries.json"), dashboards::dashboard(small.first_body()?))?;
    for (command, arguments) in [
        ("check", "--rules pulsar --targets merged --sample scrape --write-baseline known.yaml"),
        ("suggest", "scrape"),
        ("migrate", "--rules pulsar --history --sample scrape --out migrated"),
    ] {
        let title = format!("`{command}`, a file and {} queries", count(dashboards::QUERIES as f64));
        measure(title, &format!("{command} {arguments} --queries queries.json"))?;
    }
    Ok(())
}
