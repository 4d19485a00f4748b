//! `promprune test`: runs unit tests for rules.

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::SystemTime;

use super::output;
use crate::author::rule_test::{self, Failure};
use crate::text::{printable, printable_path};

/// Run unit tests for rules
#[derive(clap::Args)]
pub struct Args {
    /// YAML files with `rule_files` and `tests`
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let files: Vec<_> =
        args.files.iter().map(|path| rule_test::load(path, SystemTime::now())).collect::<Result<_, _>>()?;
    let mut out = output::stdout();
    let mut passed = 0;
    let mut failed = 0;
    for (path, cases) in args.files.iter().zip(files) {
        writeln!(out, "{}", printable_path(path))?;
        for case in cases {
            let name = printable(&case.name);
            match case.run() {
                Ok(()) => {
                    passed += 1;
                    writeln!(out, "  ok    {name}")?;
                }
                Err(Failure { location, scrape, lines }) => {
                    failed += 1;
                    let scrape = scrape.map(|number| format!(", scrape {number}")).unwrap_or_default();
                    writeln!(out, "  FAIL  {name}\n        {location}{scrape} (- expected, + served)")?;
                    lines.iter().try_for_each(|line| writeln!(out, "        {}", printable(line)))?;
                }
            }
        }
    }
    writeln!(out, "{passed} passed, {failed} failed")?;
    Ok(if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
