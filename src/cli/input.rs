//! A command's SOURCE: a file, standard input, a URL, `host:port`, or the targets of a config's job.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, IsTerminal, Read};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use indicatif::ProgressBar;
use url::Url;

use super::output;
use super::subject::{Subject, implied_job};
use crate::author::queries::{INSTANCE, Sample};
use crate::config::address::shown;
use crate::engine::{Framing, Limits, StagedScrape, TargetLabels, TargetReader};
use crate::exposition::gunzip_if_needed;
use crate::scrape::{JobSpec, discover_targets, open_target, url_of};
use crate::text::{self, printable};

const BUFFER: usize = 256 * 1024;

/// Where one target's scrape can be had.
pub struct Source {
    /// What messages call it. It holds no credentials.
    pub name: String,
    /// The labels that discovery gave it, if it is a job's own target.
    discovered: Option<TargetLabels>,
    origin: Origin,
}

enum Origin {
    /// A file, or `-`.
    Stored(String),
    Url(Url, Option<Arc<JobSpec>>),
    Held(Arc<[u8]>, Framing),
}

/// A scrape that is being read.
pub struct Input {
    pub name: String,
    pub body: Box<dyn BufRead>,
    pub framing: Framing,
}

/// The sources that were given. With none, the targets of the subject's job, or else standard input.
pub fn sources(given: &[String], subject: &mut Subject) -> Result<Vec<Source>> {
    ensure!(given.iter().filter(|source| *source == "-").count() < 2, "standard input can be read only once");
    match (given, subject.spec.clone()) {
        ([], Some(spec)) => {
            let targets =
                discover_targets(&spec).with_context(|| format!("cannot sample job {}", spec.name))?;
            subject.job.set_labels_from(targets.iter().map(|(_, labels)| labels));
            let source = |(url, labels)| Source {
                name: shown(&url),
                discovered: Some(labels),
                origin: Origin::Url(url, Some(Arc::clone(&spec))),
            };
            Ok(targets.into_iter().map(source).collect())
        }
        ([], None) if io::stdin().is_terminal() => {
            bail!(
                "there is no scrape to read: give a URL or a file, before any --queries, or - for standard input"
            )
        }
        ([], None) => Ok(vec![Source::new("-", None)?]),
        (_, spec) => given.iter().map(|source| Source::new(source, spec.clone())).collect(),
    }
}

/// The sample of all of the sources.
pub fn sample(sources: &[Source]) -> Result<Sample> {
    let mut sample = Sample::default();
    for source in sources {
        sample.read(|reader| source.open()?.read_sample(reader))?;
    }
    Ok(sample)
}

pub fn open(source: &str) -> Result<Input> {
    Source::new(source, None)?.open()
}

impl Source {
    /// An address is fetched as `job` fetches its targets.
    fn new(source: &str, job: Option<Arc<JobSpec>>) -> Result<Source> {
        if source.contains("://") || (has_port(source) && !Path::new(source).exists()) {
            let url = url_of(source, job.as_deref())?;
            return Ok(Source { name: shown(&url), discovered: None, origin: Origin::Url(url, job) });
        }
        let name = if source == "-" { "standard input".to_owned() } else { printable(source).into_owned() };
        Ok(Source { name, discovered: None, origin: Origin::Stored(source.to_owned()) })
    }

    /// The labels that its series get as the target of this number.
    pub fn target(&self, number: usize, subject: &Subject, is_merged: bool) -> TargetLabels {
        self.discovered.clone().unwrap_or_else(|| {
            let mut target = TargetLabels { honor_labels: true, ..implied_job(subject.job.name.as_deref()) };
            let labels = if is_merged { &mut target.labels } else { &mut target.implied };
            labels.set(INSTANCE, format!("sample-{}", number + 1));
            target
        })
    }

    /// Makes it fit to be opened several times. A pipe cannot be read twice, and a broker should not be.
    pub fn hold(&mut self) -> Result<()> {
        if !matches!(&self.origin, Origin::Stored(path) if path != "-" && Path::new(path).is_file()) {
            let mut input = self.open()?;
            self.origin = Origin::Held(input.hold()?.into(), input.framing);
        }
        Ok(())
    }

    pub fn open(&self) -> Result<Input> {
        self.open_with_progress(&ProgressBar::hidden())
    }

    /// `progress` follows the bytes as they are stored, and gets a length if they have one.
    pub fn open_with_progress(&self, progress: &ProgressBar) -> Result<Input> {
        let name = self.name.clone();
        let (body, framing): (Box<dyn BufRead>, _) = match &self.origin {
            Origin::Stored(path) => (
                open_stored(path, progress).map_err(|error| anyhow!("cannot read {name}: {error}"))?,
                Framing::Text,
            ),
            Origin::Url(url, job) => {
                let (body, framing) = open_target(url, job.as_deref())?;
                (Box::new(progress.wrap_read(body)), framing)
            }
            Origin::Held(body, framing) => (Box::new(Cursor::new(Arc::clone(body))), *framing),
        };
        Ok(Input { name, body, framing })
    }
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
    let plain = gunzip_if_needed(BufReader::new(progress.wrap_read(stored)))?;
    Ok(Box::new(BufReader::with_capacity(BUFFER, text::decode(plain))))
}

impl Input {
    /// Stages the scrape, and says on standard error if lines were skipped.
    pub fn read(self, reader: TargetReader) -> Result<StagedScrape> {
        let staged =
            reader.read(self.body, self.framing).map_err(|error| anyhow!("{}: {error}", self.name))?;
        let report = staged.report();
        if let Some(first) = report.first_invalid {
            let name = &self.name;
            let count = report.invalid_lines;
            output::say(format!("warning: {name}: {first} (invalid lines skipped: {count})"));
        }
        Ok(staged)
    }

    /// An empty sample would make every metric look like another job's, and so every query safe.
    pub fn read_sample(self, reader: TargetReader) -> Result<StagedScrape> {
        let name = self.name.clone();
        let staged = self.read(reader)?;
        ensure!(staged.report().series > 0, "{name}: the sample has no series to judge the queries on");
        Ok(staged)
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
