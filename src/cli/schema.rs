//! `promprune schema`: JSON Schemas for editors, made from the types that read the files.

use std::io::Write;
use std::process::ExitCode;

use super::output;

/// Print a JSON Schema, for completion and checks in an editor
#[derive(clap::Args)]
pub struct Args {
    /// The kind of file to describe
    #[arg(value_enum, default_value = "rules")]
    kind: FileKind,
}

#[derive(Clone, clap::ValueEnum)]
enum FileKind {
    /// A rule file
    Rules,
    /// The file of `serve --config`
    Config,
    /// A file for `test`
    Tests,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let schema = match args.kind {
        FileKind::Rules => crate::rules::json_schema(),
        FileKind::Config => schemars::schema_for!(crate::serve::Config),
        FileKind::Tests => crate::author::rule_test::json_schema(),
    };
    writeln!(output::stdout(), "{:#}", schema.as_value())?;
    Ok(ExitCode::SUCCESS)
}
