//! The command line: a file per command, and the only place where things are wired together.

// These panic on a closed pipe. Commands write through `output`.
#![warn(clippy::print_stdout, clippy::print_stderr)]

mod analyze;
mod check;
mod completions;
mod demo;
mod explain;
mod history;
mod input;
mod migrate;
mod output;
mod packs;
mod prune;
mod query_flags;
mod schema;
mod serve;
mod subject;
mod suggest;
mod test;
mod workbench;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Drops and merges high-cardinality broker metrics before Prometheus stores them.
#[derive(Parser)]
#[command(name = "promprune", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Demo(demo::Args),
    Serve(serve::Args),
    Prune(prune::Args),
    Check(check::Args),
    Suggest(suggest::Args),
    Migrate(migrate::Args),
    Test(test::Args),
    Analyze(analyze::Args),
    Explain(explain::Args),
    History(history::Args),
    Packs(packs::Args),
    Schema(schema::Args),
    Completions(completions::Args),
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    let outcome = match Cli::parse().command {
        Command::Demo(args) => demo::run(args),
        Command::Serve(args) => serve::run(args),
        Command::Prune(args) => prune::run(args),
        Command::Check(args) => check::run(args),
        Command::Suggest(args) => suggest::run(args),
        Command::Migrate(args) => migrate::run(args),
        Command::Test(args) => test::run(args),
        Command::Analyze(args) => analyze::run(args),
        Command::Explain(args) => explain::run(args),
        Command::History(args) => history::run(args),
        Command::Packs(args) => packs::run(args),
        Command::Schema(args) => schema::run(args),
        Command::Completions(args) => completions::run(args),
    };
    outcome.unwrap_or_else(|error| {
        output::say(format!("error: {error:#}"));
        ExitCode::FAILURE
    })
}
