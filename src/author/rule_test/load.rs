//! Turns a test file into cases that can run, or says where it is wrong.

use std::fs::File;
use std::io::{self, BufReader};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::case::{Case, Round};
use super::expectation::{Expectation, Lines};
use super::schema::{self, TestFile};
use crate::config::yaml::{At, Document, Position, Strings};
use crate::config::{Error, Period};
use crate::engine::Counters;
use crate::exposition::gunzip_if_needed;
use crate::rules::{self, Plan};

const DEFAULT_INTERVAL: Duration = Duration::from_secs(30);

/// Reads a test file, with the rules and scrapes that it names. A test with no `at` starts `now`.
pub fn load(path: &Path, now: SystemTime) -> Result<Vec<Case>, Error> {
    let label = path.display().to_string();
    let text =
        crate::text::read(path).map_err(|error| Error::new(format!("cannot read {label}: {error}")))?;
    let loader = Loader {
        document: Document::new(&label, &text),
        text: &text,
        base: path.parent().unwrap_or(Path::new("")),
        now,
    };
    let TestFile { rule_files, job, tests } = loader.document.parse()?;
    if tests.is_empty() {
        return Err(loader.document.error(tests.position, "there are no tests"));
    }
    let shared = rule_files.map(|sources| loader.plan(&sources)).transpose()?;
    tests.value.into_iter().map(|test| loader.case(test, shared.as_ref(), job.as_deref())).collect()
}

struct Loader<'a> {
    document: Document<'a>,
    text: &'a str,
    base: &'a Path,
    now: SystemTime,
}

impl Loader<'_> {
    fn plan(&self, sources: &Strings) -> Result<Arc<Plan>, Error> {
        let names: Vec<&str> = sources.items.iter().map(|source| source.as_str()).collect();
        rules::load(&names, self.base).map(Arc::new).map_err(|error| match error.location() {
            Some(_) => error,
            None => self.document.error(sources.position, error.message()),
        })
    }

    fn case(
        &self,
        test: At<schema::Test>,
        shared: Option<&Arc<Plan>>,
        job: Option<&str>,
    ) -> Result<Case, Error> {
        let At { value: mut test, position } = test;
        let wrong = |message| Err(self.document.error(position, message));
        let plan = match (&test.rule_files, shared) {
            (Some(sources), _) => self.plan(sources)?,
            (None, Some(plan)) => Arc::clone(plan),
            (None, None) => {
                return wrong("no rules to test: give \"rule_files\", here or at the top of the file");
            }
        };
        let (counters, scrapes) = match (test.take_own_scrape(), test.scrapes) {
            (Some(value), None) => (Counters::PlainSums, vec![At { value, position }]),
            (None, Some(scrapes)) => (Counters::Increases, scrapes),
            (None, None) => return wrong("a test needs \"input\", or a list of \"scrapes\""),
            (Some(_), Some(_)) => {
                return wrong("with \"scrapes\", input and expectations go into each scrape");
            }
        };
        let rounds: Vec<Round> =
            scrapes.into_iter().map(|scrape| self.round(scrape)).collect::<Result<_, _>>()?;
        if rounds.iter().all(|round| round.expectation.checks_nothing()) {
            return wrong("this test checks nothing: give \"expect\", \"absent\" or \"exactly: true\"");
        }
        let start = match &test.at {
            Some(at) => rules::parse_time(at).ok_or_else(|| {
                self.document.error(at.position, "expected a time such as 2027-03-01T00:00:00Z")
            })?,
            None => self.now,
        };
        Ok(Case { name: test.name, job: test.job.or(job.map(Into::into)), plan, counters, start, rounds })
    }

    fn round(&self, scrape: At<schema::Scrape>) -> Result<Round, Error> {
        let At { value: scrape, position } = scrape;
        let bodies = match (scrape.input, &scrape.input_file, scrape.targets) {
            (Some(text), None, None) => [(String::new(), text)].into(),
            (None, Some(path), None) => [(String::new(), self.input_file(path)?)].into(),
            (None, None, Some(targets)) => targets,
            _ => {
                let message = "a scrape needs exactly one of \"input\", \"input_file\" and \"targets\"";
                return Err(self.document.error(position, message));
            }
        };
        let selector =
            |text: &At<String>| text.parse().map_err(|mistake| self.document.error_within(text, mistake));
        let expectation = Expectation {
            present: scrape.expect.as_ref().map(|text| self.expected(text)).transpose()?.unwrap_or_default(),
            absent: scrape.absent.unwrap_or_default().items.iter().map(selector).collect::<Result<_, _>>()?,
            exactly: scrape.exactly,
        };
        let after = scrape.after.as_ref().map_or(Ok(DEFAULT_INTERVAL), |text| self.interval(text))?;
        Ok(Round { location: self.document.location(position), after, bodies, expectation })
    }

    fn input_file(&self, path: &At<String>) -> Result<String, Error> {
        let open = || gunzip_if_needed(BufReader::new(File::open(self.base.join(&path.value))?));
        open()
            .and_then(|plain| io::read_to_string(crate::text::decode(plain)))
            .map_err(|error| self.document.error(path.position, format!("cannot read the scrape: {error}")))
    }

    fn expected(&self, text: &At<String>) -> Result<Lines, Error> {
        Lines::parse(text).map_err(|bad| {
            // Only in a `|` block is a line of the value a line of the file.
            let line = text.position.line + bad.index;
            let in_file = self.text.lines().nth(line.saturating_sub(1)).map(str::trim);
            let in_block = in_file == text.lines().nth(bad.index).map(str::trim);
            self.document
                .error(if in_block { Position { line, ..text.position } } else { text.position }, bad.why)
        })
    }

    fn interval(&self, text: &At<String>) -> Result<Duration, Error> {
        let period = text.parse::<Period>().map_err(|cause| self.document.error(text.position, cause))?;
        Ok(period.0)
    }
}
