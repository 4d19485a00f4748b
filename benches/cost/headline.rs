//! The reference job and the `pulsar` pack, beside the peers and the bare socket.

use anyhow::Result;
use promprune::simulate::Config;

use crate::baselines::Baseline;
use crate::exporter::{self, Way};
use crate::report::{self, Table, count, megabytes, seconds, times, user_and_system};
use crate::upstream::Input;
use crate::usage::{Cost, Steady};
use crate::{Bench, STEPS, metric_gate, pack, vmagent};

const REFERENCE_JOB: &str = include_str!("job.yaml");

/// The socket's cost depends on how the two ends share the cores, so the least of several runs counts.
const SOCKET_RUNS: usize = 5;

struct Headline<'a> {
    bench: &'a Bench,
    table: Table,
    findings: Vec<String>,
}

pub fn run(bench: &Bench, input: &Input) -> Result<()> {
    let columns = ["Program", "CPU a scrape", "User + system", "First scrape", "Peak memory"];
    let mut headline = Headline { bench, table: Table::new("Headline", &columns), findings: Vec::new() };

    let mut sockets = Vec::new();
    for _ in 0..SOCKET_RUNS {
        sockets.push(Baseline::Socket.measure(input, Steady::Scrapes(4))?);
    }
    sockets.sort_by(|a, b| a.steady.total().total_cmp(&b.steady.total()));
    let socket = headline.row("Only reading the socket", sockets[0]);
    let parse =
        headline.row("`prometheus-parse`, no rules", Baseline::Parse.measure(input, Steady::AsFirst)?);

    let mut bars = headline.job("reference job", REFERENCE_JOB, input, Some(socket))?;
    headline.job("`pulsar` pack", &pack("pulsar"), input, Some(socket))?;
    let small = Input::simulate(&Config { topics: bench.topics / 10, ..bench.config() }, STEPS, 0.0)?;
    let name = format!("reference job on {} partitions", count((bench.topics / 10) as f64));
    headline.job(&name, REFERENCE_JOB, &small, None)?;
    println!("\n- {}", headline.findings.join("\n- "));

    if let Some(path) = &bench.chart {
        bars.insert(0, ("Reading the socket", socket));
        bars.push(("prometheus-parse", parse));
        let title = format!("The reference job on {} partitions", count(bench.topics as f64));
        std::fs::write(path, report::chart(&title, &bars))?;
    }
    Ok(())
}

impl Headline<'_> {
    fn row(&mut self, name: &str, cost: Cost) -> Cost {
        let Cost { first, steady, peak_mib } = cost;
        let (total, first) = (seconds(steady.total()), seconds(first.total()));
        self.table.row(vec![name.into(), total, user_and_system(steady), first, megabytes(peak_mib)]);
        cost
    }

    /// Gives the cost of promprune and of each peer.
    fn job(
        &mut self,
        job: &str,
        rules: &str,
        input: &Input,
        socket: Option<Cost>,
    ) -> Result<Vec<(&'static str, Cost)>> {
        let ours = exporter::measure(exporter::own(), rules, input, Way::Job, Steady::Scrapes(15))?;
        let Cost { first, steady, peak_mib } = self.row(&format!("promprune, {job}"), ours.cost);
        if let Some(program) = &self.bench.beside {
            let other = exporter::measure(program, rules, input, Way::Job, Steady::Scrapes(15))?;
            self.row(&format!("The other build, {job}"), other.cost);
        }
        let mut finding = format!(
            "The {job}: {} series in, {} out ({} fewer). The first scrape costs {} a steady one.",
            count(ours.series_in),
            count(ours.series_out),
            times(ours.series_in / ours.series_out),
            times(first.total() / steady.total()),
        );
        if let Some(socket) = socket {
            finding += &format!(
                " It takes {} the CPU of the socket.",
                times(steady.total() / socket.steady.total())
            );
        }

        let mut costs = vec![("promprune", ours.cost)];
        let mut add_peer = |table: &mut Self, peer: &'static str, cost: Cost, agreeing: usize| {
            costs.push((peer, table.row(&format!("{peer}, {job}"), cost)));
            finding += &format!(
                " {} less CPU and {} less memory than {peer}, which gives the same {} merged gauges.",
                times(cost.steady.total() / steady.total()),
                times(cost.peak_mib / peak_mib),
                count(agreeing as f64),
            );
        };
        // It sums all series alike, so of these jobs it can do only the reference one.
        if let Some(program) = self.bench.peer("metric-gate").filter(|_| rules == REFERENCE_JOB) {
            let theirs = metric_gate::measure(&program, rules, input, Steady::AtLeast(2))?;
            add_peer(self, "metric-gate", theirs.cost, theirs.check_gauges(&ours.gauges)?);
        }
        if let Some(program) = self.bench.peer("vmagent") {
            let theirs = vmagent::measure(&program, rules, input, vmagent::Purpose::CostAndValues)?;
            theirs.check_gauges(&ours.gauges)?;
            add_peer(self, "vmagent", theirs.cost, ours.gauges.len());
        }
        self.findings.push(finding);
        Ok(costs)
    }
}
