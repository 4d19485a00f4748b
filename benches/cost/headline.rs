//! The reference job and the `pulsar` pack, beside the peers and the bare socket.

use anyhow::{Context, Result};
use promprune::simulate::Config;

use crate::baselines::Baseline;
use crate::exporter::{self, Way};
use crate::report::{self, Table, count, megabytes, seconds, times, user_and_system};
use crate::upstream::Input;
use crate::usage::{Cost, Steady};
use crate::vmagent::{self, Purpose};
use crate::{Bench, STEPS, metric_gate, pack};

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
        let total = seconds(steady.total());
        let first = seconds(first.total());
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
        let mut turns = Turns::default();
        let ours = turns.take(self.bench, rules, input)?;
        // A peer takes most of a minute on a large body, so only the headline's own job is repeated.
        let runs = if rules == REFERENCE_JOB { self.bench.turns } else { 1 };
        for _ in 1..runs {
            turns.take(self.bench, rules, input)?;
        }
        let own = Cost::median(&turns.ours).context("promprune had no turn")?;
        let Cost { first, steady, peak_mib } = self.row(&format!("promprune, {job}"), own);
        if let Some(other) = Cost::median(&turns.other_build) {
            self.row(&format!("The other build, {job}"), other);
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

        let mut costs = vec![("promprune", own)];
        for (peer, theirs) in [("metric-gate", &turns.metric_gate), ("vmagent", &turns.vmagent)] {
            let Some(cost) = Cost::median(theirs) else { continue };
            costs.push((peer, self.row(&format!("{peer}, {job}"), cost)));
            let lead = |(theirs, ours): (&Cost, &Cost)| times(theirs.steady.total() / ours.steady.total());
            finding += &format!(
                " {} less CPU (by turn: {}) and {} less memory than {peer}.",
                times(cost.steady.total() / steady.total()),
                theirs.iter().zip(&turns.ours).map(lead).collect::<Vec<_>>().join(", "),
                times(cost.peak_mib / peak_mib),
            );
        }
        self.findings.push(finding);
        Ok(costs)
    }
}

/// Each program's cost in each turn. A program that is not there has none.
#[derive(Default)]
struct Turns {
    ours: Vec<Cost>,
    other_build: Vec<Cost>,
    metric_gate: Vec<Cost>,
    vmagent: Vec<Cost>,
}

impl Turns {
    /// Measures each program once. The first turn fails unless the peers give promprune's merged gauges.
    fn take(&mut self, bench: &Bench, rules: &str, input: &Input) -> Result<exporter::Measured> {
        let is_first = self.ours.is_empty();
        let measure = |program| exporter::measure(program, rules, input, Way::Job, Steady::Scrapes(15));
        let ours = measure(exporter::own())?;
        self.ours.push(ours.cost);
        if let Some(program) = &bench.beside {
            self.other_build.push(measure(program)?.cost);
        }
        if let Some(program) = bench.peer("vmagent") {
            let purpose = if is_first { Purpose::CostAndValues } else { Purpose::Cost };
            let theirs = vmagent::measure(&program, rules, input, purpose)?;
            if is_first {
                theirs.check_gauges(&ours.gauges)?;
            }
            self.vmagent.push(theirs.cost);
        }
        // It sums all series alike, so of these jobs it can do only the reference one.
        if let Some(program) = bench.peer("metric-gate")
            && rules == REFERENCE_JOB
        {
            let theirs = metric_gate::measure(&program, rules, input, Steady::AtLeast(1))?;
            theirs.check_gauges(&ours.gauges)?;
            self.metric_gate.push(theirs.cost);
        }
        Ok(ours)
    }
}
