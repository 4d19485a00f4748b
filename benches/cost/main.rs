//! What promprune costs beside its peers, all in one run. docs/performance.md has the method. Linux only.

mod baselines;
mod exporter;
mod history;
mod kubernetes;
mod report;
mod shapes;
mod storage;
mod translate;
mod upstream;
mod usage;
mod vmagent;

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use clap::{Parser, ValueEnum};
use promprune::simulate::Config;

use self::baselines::Baseline;
use self::exporter::Way;
use self::report::{Table, count, megabytes, seconds, times, user_and_system};
use self::upstream::Input;
use self::usage::Cost;

const REFERENCE_JOB: &str = include_str!("job.yaml");

/// How many successive bodies are made for each target.
const STEPS: usize = 3;

#[derive(Parser)]
struct Bench {
    #[arg(default_value = "headline")]
    parts: Vec<Part>,
    /// A folder with vmagent and prometheus. Otherwise they are looked for on PATH
    #[arg(long)]
    peers: Option<PathBuf>,
    /// Topics as a broker counts them, four to a partitioned topic
    #[arg(long, default_value_t = 50_000)]
    topics: usize,
    /// Only the shapes whose name has one of these texts
    #[arg(long)]
    only: Vec<String>,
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
    /// The reference job and the pulsar pack, beside vmagent, prometheus-parse and the bare socket
    Headline,
    /// Other orders, encodings, rules and ways in
    Shapes,
    /// prune and analyze
    Commands,
    /// Ten times the topics
    Scale,
    /// A real Prometheus, with and without promprune
    Storage,
    /// Replicas beside a lone process, a hand-over, and discovery of 5,000 pods
    Kubernetes,
    /// Recording every series, and querying six hours of them. `all` leaves it out
    History,
    All,
}

impl Bench {
    fn config(&self) -> Config {
        Config { topics: self.topics, namespaces: 100, ..Config::default() }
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
    let _ = promprune::config::tls::PROVIDER.as_ref().clone().install_default();
    let input = Input::simulate(&bench.config(), STEPS, 0.0)?;
    println!("# {} topics, {} MB a scrape", count(bench.topics as f64), count(input.bytes as f64 / 1e6));
    if bench.peer("vmagent").is_none() {
        println!("\nvmagent is not on PATH or in --peers, so its figures are missing.");
    }
    type Run = fn(&Bench, &Input) -> Result<()>;
    let parts: [(Part, Run); 7] = [
        (Part::Headline, headline),
        (Part::Commands, commands),
        (Part::Scale, scale),
        (Part::Storage, storage::run),
        (Part::Shapes, shapes::run),
        (Part::Kubernetes, kubernetes::run),
        (Part::History, history::run),
    ];
    let wanted =
        |part| bench.parts.contains(&part) || (bench.parts.contains(&Part::All) && part != Part::History);
    parts.into_iter().filter(|&(part, _)| wanted(part)).try_for_each(|(_, run)| run(&bench, &input))
}

fn headline(bench: &Bench, input: &Input) -> Result<()> {
    let mut table =
        Table::new("Headline", &["Program", "CPU a scrape", "User + system", "First scrape", "Peak memory"]);
    let mut row = |name: &str, cost: Cost| {
        let Cost { first, steady, peak_mib } = cost;
        table.row(vec![
            name.into(),
            seconds(steady.total()),
            user_and_system(steady),
            seconds(first.total()),
            megabytes(peak_mib),
        ]);
        cost
    };
    let socket = row("Only reading the socket", Baseline::Socket.measure(input, 20)?);
    let parse = row("`prometheus-parse`, no rules", Baseline::Parse.measure(input, 1)?);
    let (mut findings, mut bars) = (Vec::new(), Vec::new());
    for (job, rules) in [("reference job", REFERENCE_JOB), ("`pulsar` pack", &pack("pulsar"))] {
        let ours = exporter::measure(rules, input, Way::Job, 20)?;
        let Cost { first, steady, peak_mib } = row(&format!("promprune, {job}"), ours.cost);
        let mut finding = format!(
            "The {job}: {} series in, {} out ({} fewer), at {} the CPU of the socket. The first scrape costs {} a steady one.",
            count(ours.series_in),
            count(ours.series_out),
            times(ours.series_in / ours.series_out),
            times(steady.total() / socket.steady.total()),
            times(first.total() / steady.total()),
        );
        bars = vec![("Reading the socket", socket), ("promprune", ours.cost), ("prometheus-parse", parse)];
        if let Some(program) = bench.peer("vmagent") {
            let theirs = vmagent::measure(&program, rules, input)?;
            bars.insert(2, ("vmagent", row(&format!("vmagent, {job}"), theirs.cost)));
            theirs.check_gauges(&ours.gauges)?;
            finding += &format!(
                " {} less CPU and {} less memory than vmagent, which gives the same {} merged gauges.",
                times(theirs.cost.steady.total() / steady.total()),
                times(theirs.cost.peak_mib / peak_mib),
                count(ours.gauges.len() as f64),
            );
        }
        findings.push(finding);
    }
    println!("\n- {}", findings.join("\n- "));
    if let Some(path) = &bench.chart {
        std::fs::write(
            path,
            report::chart(&format!("The pulsar pack on {} topics", count(bench.topics as f64)), &bars),
        )?;
    }
    Ok(())
}

fn commands(bench: &Bench, input: &Input) -> Result<()> {
    let mut table = Table::new("Commands", &["Command", "Time", "CPU", "Peak memory"]);
    let small = Input::simulate(&Config { topics: 100, ..bench.config() }, 1, 0.0)?;
    let first_only = Input { targets: vec![input.targets[0][..1].to_vec()], ..input.clone() };
    for (source, input) in
        [("a file", input), ("a gzipped file", &first_only.gzip()?), ("100 topics", &small)]
    {
        let file = tempfile::NamedTempFile::new()?;
        std::fs::write(&file, input.first_body()?)?;
        for command in ["prune", "analyze"] {
            let run = |_| {
                usage::run_once(
                    Command::new(exporter::BINARY).args([command, "--rules", "pulsar"]).arg(file.path()),
                )
            };
            let mut runs = (0..3).map(run).collect::<Result<Vec<_>>>()?;
            runs.sort_by(|a, b| a.1.total_cmp(&b.1));
            let (cost, time) = runs[1];
            table.row(vec![
                format!("`{command}`, {source}"),
                seconds(time),
                seconds(cost.steady.total()),
                megabytes(cost.peak_mib),
            ]);
        }
    }
    Ok(())
}

fn scale(bench: &Bench, _: &Input) -> Result<()> {
    let mut table = Table::new(
        "Scale",
        &["Topics", "Series in", "CPU a scrape", "Peak memory", "CPU grew", "Memory grew"],
    );
    let mut smallest = None;
    for topics in [bench.topics, 10 * bench.topics] {
        let input = Input::stream(&Config { topics, ..bench.config() }, 4);
        let exporter::Measured { cost, series_in, .. } =
            exporter::measure(&pack("pulsar"), &input, Way::Job, 3)?;
        let base = *smallest.get_or_insert(cost);
        table.row(vec![
            count(topics as f64),
            count(series_in),
            seconds(cost.steady.total()),
            megabytes(cost.peak_mib),
            times(cost.steady.total() / base.steady.total()),
            times(cost.peak_mib / base.peak_mib),
        ]);
    }
    Ok(())
}
