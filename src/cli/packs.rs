//! `promprune packs`: the rule files that are built in.

use std::io::Write;
use std::process::ExitCode;

use anyhow::{Result, bail};

use super::output;
use crate::config::closest;
use crate::rules::{pack, packs};
use crate::table::{Column, aligned};
use crate::text::printable;

/// List the built-in rule packs, or print one
#[derive(clap::Args)]
pub struct Args {
    /// The pack to print, as a rule file to read or to start from
    name: Option<String>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let mut stdout = output::stdout();
    let Some(name) = args.name else {
        let rows = Vec::from_iter(packs().iter().map(|pack| vec![pack.name, pack.summary()]));
        write!(stdout, "{}", aligned(&[Column::Text, Column::Text], &rows))?;
        return Ok(ExitCode::SUCCESS);
    };
    let Some(pack) = pack(&name) else {
        match closest(&name, packs().iter().map(|pack| pack.name)) {
            Some(likely) => bail!("unknown pack \"{}\": did you mean \"{likely}\"?", printable(&name)),
            None => bail!("unknown pack \"{}\": `promprune packs` lists them", printable(&name)),
        }
    };
    stdout.write_all(pack.text.as_bytes())?;
    Ok(ExitCode::SUCCESS)
}
