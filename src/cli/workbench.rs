//! `promprune analyze --web`: the flags of the workbench, and its start.

use std::net::{SocketAddr, TcpListener};
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::output;
use super::query_flags::QueryFlags;
use super::subject::Subject;
use crate::author::analyze::Analysis;
use crate::author::queries::{Job, Query, Sample};
use crate::author::workbench::{self, Bench, Page, QueryCheck};
use crate::config::Period;
use crate::engine::Framing;
use crate::rules;

/// What the workbench's editor holds when no rules are given.
const FIRST_RULES: &str = "\
# The first rule that matches a series decides. For example:
rules:
#  - drop: jvm_*
#  - aggregate: '{partition!=\"\"}'
#    without: [partition]
#  - use: pulsar
";

#[derive(clap::Args)]
#[command(mut_arg("queries", |queries| queries.requires("web")))]
pub struct WebFlags {
    /// Try rules in a browser as you type them. The editor starts with the first --rules
    #[arg(long)]
    pub web: bool,
    /// The loopback address of the workbench
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:9780", requires = "web", value_parser = loopback)]
    listen: SocketAddr,
    #[command(flatten)]
    queries: QueryFlags,
    /// The job keeps history, so panels may read it
    #[arg(long, value_name = "RETENTION", requires = "queries")]
    pub history: Option<Option<Period>>,
}

fn loopback(text: &str) -> Result<SocketAddr> {
    let address: SocketAddr = text.parse()?;
    ensure!(address.ip().is_loopback(), "the workbench has no login, so it listens on loopback only");
    Ok(address)
}

/// A workbench that lacks only its scrapes. These can take minutes to fetch, so all else fails first.
pub struct Prepared {
    listener: TcpListener,
    rules: String,
    further_rules: Vec<String>,
    queries: Vec<Query>,
}

impl WebFlags {
    /// `rules` are the packs and files that the editor starts with, and that follow it.
    pub fn prepare(&self, rules: &[String]) -> Result<Prepared> {
        let (rules, further_rules) = match rules.split_first() {
            Some((first, further)) => (rule_text(first)?, further.to_vec()),
            None => (FIRST_RULES.to_owned(), Vec::new()),
        };
        // Mistakes in the editor's text are shown on the page. Those in other files cannot be fixed there.
        rules::load(&further_rules, Path::new(""))?;
        let listener = TcpListener::bind(self.listen)
            .with_context(|| format!("cannot listen on {} (--listen sets another address)", self.listen))?;
        Ok(Prepared { listener, rules, further_rules, queries: self.queries.load()?.queries })
    }
}

/// The `rules` of the subject's job in the file `config`, as they would be given on the command line.
pub fn rules_of_job(subject: &Subject, config: Option<&Path>) -> Result<Vec<String>> {
    let (Some(spec), Some(folder)) = (&subject.spec, config.and_then(Path::parent)) else {
        return Ok(Vec::new());
    };
    ensure!(
        spec.config.metric_relabel_configs == Default::default(),
        "the workbench cannot edit the metric_relabel_configs of {}: copy them into a rule file, and give it \
         and the job's other rules with --rules",
        subject.title
    );
    let locate = |name: &String| match rules::pack(name) {
        Some(_) => name.clone(),
        None => folder.join(name).display().to_string(),
    };
    Ok(spec.config.rules.iter().map(locate).collect())
}

impl Prepared {
    /// Serves until the process ends. `analysis` is that of `bodies`.
    pub fn serve(
        self,
        scrape_name: String,
        bodies: Vec<(Vec<u8>, Framing)>,
        analysis: Analysis,
        job: Job,
        rows: usize,
    ) -> Result<()> {
        let Prepared { listener, rules, further_rules, queries } = self;
        let has_queries = !queries.is_empty();
        let mut check = has_queries.then(|| QueryCheck { queries, job, sample: Sample::default() });
        if let Some(QueryCheck { sample, .. }) = &mut check {
            ensure!(
                analysis.count.series > 0,
                "{scrape_name}: the sample has no series to judge the queries on"
            );
            for (body, framing) in &bodies {
                sample.read(|reader| reader.read(&body[..], *framing))?;
            }
        }
        let bench = Bench::new(bodies, analysis, check, further_rules.clone(), rows);
        output::say(format!(
            "The workbench is listening on http://{} (Ctrl-C ends it)",
            listener.local_addr()?
        ));
        Ok(workbench::serve(listener, &Page { scrape_name, rules, further_rules, has_queries }, bench)?)
    }
}

fn rule_text(pack_or_file: &str) -> Result<String> {
    if let Some(pack) = rules::pack(pack_or_file) {
        return Ok(pack.text.to_owned());
    }
    crate::text::read_at_most(pack_or_file, rules::MAX_FILE_BYTES).or_else(|error| {
        // The loader has the better words, such as the name of the pack that was meant.
        rules::load(&[pack_or_file], Path::new(""))?;
        Err(error.into())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_workbench_listens_on_loopback_only() {
        let addresses = ["127.0.0.1:1", "[::1]:1", "0.0.0.0:1", "[::]:1", "192.0.2.1:1"];
        assert_eq!(addresses.map(|address| loopback(address).is_ok()), [true, true, false, false, false]);
    }

    #[test]
    fn the_first_rules_are_valid_with_and_without_their_examples() {
        assert!(rules::parse("first", FIRST_RULES).unwrap().rules.is_empty());
        assert!(
            rules::parse("first", &FIRST_RULES.replace("#  -", "  -").replace("#    ", "    "))
                .unwrap()
                .rules
                .len()
                > 2
        );
    }
}
