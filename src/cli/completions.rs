//! `promprune completions`: a shell's completion script, made from the command line's own definition.

use std::io::Write;
use std::process::ExitCode;

use clap::CommandFactory;

use super::output;

/// Print the completion script for a shell
#[derive(clap::Args)]
pub struct Args {
    shell: clap_complete::Shell,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    // The generator panics when it cannot write, as on a full disk.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut super::Cli::command(), "promprune", &mut script);
    output::stdout().write_all(&script)?;
    Ok(ExitCode::SUCCESS)
}
