//! A command's SOURCE: a file, standard input or a URL.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};

use anyhow::{Context, Result, anyhow, ensure};
use indicatif::ProgressBar;

use super::output;
use crate::author::queries::Sample;
use crate::config::address::Address;
use crate::engine::{Framing, Limits, StagedScrape, TargetReader};
use crate::exposition::gunzip;
use crate::scrape::open_url;
use crate::text::{self, printable};

const BUFFER: usize = 256 * 1024;
const GZIP_MAGIC: &[u8] = &[0x1f, 0x8b];

pub struct Input {
    /// What messages call it. It holds no credentials.
    pub name: String,
    pub body: Box<dyn BufRead>,
    pub framing: Framing,
}

pub fn open(source: &str) -> Result<Input> {
    open_with_progress(source, &ProgressBar::hidden())
}

/// `progress` follows the bytes as they are stored, and gets a length if they have one.
pub fn open_with_progress(source: &str, progress: &ProgressBar) -> Result<Input> {
    if source.contains("://") {
        let name = source.parse::<Address>().map_err(|cause| anyhow!(cause))?.to_string();
        let (body, framing) = open_url(source)?;
        return Ok(Input { name, body: Box::new(progress.wrap_read(body)), framing });
    }
    let name = if source == "-" { "standard input".to_owned() } else { printable(source).into_owned() };
    let body = open_stored(source, progress).map_err(|error| {
        // `serve --target` takes HOST:PORT, so people try it here too.
        let is_address = error.kind() == io::ErrorKind::NotFound && has_port(source);
        anyhow!("cannot read {name}: {error}{}", if is_address { ". A URL starts with http://" } else { "" })
    })?;
    Ok(Input { name, body, framing: Framing::Text })
}

fn has_port(source: &str) -> bool {
    let host = source.split_once('/').map_or(source, |(host, _)| host);
    host.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok())
}

fn open_stored(source: &str, progress: &ProgressBar) -> io::Result<Box<dyn BufRead>> {
    let stored: Box<dyn Read> = if source == "-" {
        Box::new(io::stdin())
    } else {
        let file = File::open(source)?;
        if let Some(length) = Some(file.metadata()?.len()).filter(|&length| length > 0) {
            progress.set_length(length);
        }
        Box::new(file)
    };
    let mut stored = BufReader::new(progress.wrap_read(stored));
    let plain: Box<dyn Read> =
        if stored.fill_buf()?.starts_with(GZIP_MAGIC) { Box::new(gunzip(stored)) } else { Box::new(stored) };
    Ok(Box::new(BufReader::with_capacity(BUFFER, text::decode(plain))))
}

impl Input {
    /// Stages the scrape, and says on standard error if lines were skipped.
    pub fn read(self, reader: TargetReader) -> Result<StagedScrape> {
        let staged =
            reader.read(self.body, self.framing).map_err(|error| anyhow!("{}: {error}", self.name))?;
        let report = staged.report();
        if let Some(first) = report.first_invalid {
            let (name, count) = (&self.name, report.invalid_lines);
            output::say(format!("warning: {name}: {first} (invalid lines skipped: {count})"));
        }
        Ok(staged)
    }

    /// An empty sample would make every metric look like another job's, and so every query safe.
    pub fn sample(self) -> Result<Sample> {
        let name = self.name.clone();
        let sample = Sample::read(|reader| self.read(reader))?;
        ensure!(
            sample.metrics().next().is_some(),
            "{name}: the sample has no series to judge the queries on"
        );
        Ok(sample)
    }

    /// The whole body, for a command that reads it more than once.
    pub fn hold(&mut self) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        // One byte more than the limit, so that the engine refuses the body by that limit's name.
        let mut body = self.body.by_ref().take(Limits::default().body_bytes + 1);
        body.read_to_end(&mut bytes).with_context(|| format!("cannot read {}", self.name))?;
        Ok(bytes)
    }
}
