//! The command line: a file per command, and the only place where things are wired together.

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
enum Command {}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    let outcome: anyhow::Result<ExitCode> = match Cli::try_parse() {
        Err(usage) => usage.exit(),
        Ok(cli) => match cli.command {},
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}
