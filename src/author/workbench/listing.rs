//! The text of the scrapes, before or after the rules, and the lines of it that a search finds.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::{fmt, io};

use foldhash::HashMap;

use super::search::Search;
use crate::author::analyze::{Analysis, SampledJob};
use crate::engine::{Snapshot, TargetLabels};
use crate::exposition::{Line, name_length, parse_line, write_sample};
use crate::text::printable;

const MAX_LINE_BYTES: usize = 1000;

pub struct Listing {
    /// Each text, with the labels that its series have on top of those that are written.
    pub texts: Vec<(Vec<u8>, TargetLabels)>,
    /// By metric name.
    families: HashMap<String, Families>,
}

struct Families {
    own: String,
    /// The one that it came from, beside which it is shown.
    scraped: String,
}

pub struct Found<'a> {
    line: &'a [u8],
    target: &'a TargetLabels,
}

impl Listing {
    /// `bodies` are those that were analysed.
    pub fn before(bodies: Vec<Vec<u8>>, analysis: &Analysis) -> Listing {
        let mut families = HashMap::default();
        for family in &analysis.census.families {
            let both = || Families { own: family.name.clone(), scraped: family.name.clone() };
            families.extend(family.names.iter().map(|name| (name.clone(), both())));
        }
        let labels = (0..).map(|number| analysis.job.labels_before(number));
        Listing { texts: bodies.into_iter().zip(labels).collect(), families }
    }

    pub fn after(snapshots: &[Snapshot], job: &SampledJob, before: &Listing) -> io::Result<Listing> {
        let mut texts = Vec::new();
        let mut families = HashMap::default();
        for (number, snapshot) in snapshots.iter().enumerate() {
            let mut text = Vec::new();
            snapshot.write_to(&mut text)?;
            texts.push((text, job.labels_after(number)));
        }
        for series in snapshots.iter().flat_map(Snapshot::series) {
            if !families.contains_key(series.name) {
                let scraped = before.families.get(series.origin).map_or(series.origin, |origin| &origin.own);
                let both = Families { own: series.family.to_owned(), scraped: scraped.to_owned() };
                families.insert(series.name.to_owned(), both);
            }
        }
        Ok(Listing { texts, families })
    }

    /// The matching lines, by scraped family.
    pub fn find(&self, search: &Search) -> BTreeMap<&str, Vec<Found<'_>>> {
        let admitted = self.families.iter().filter(|(name, families)| search.admits(name, &families.own));
        let by_name: HashMap<&[u8], (&str, &str)> =
            admitted.map(|(name, families)| (name.as_bytes(), (&**name, &*families.scraped))).collect();
        let mut found = BTreeMap::<_, Vec<_>>::new();
        for (text, target) in &self.texts {
            let mut matches = search.matcher(target);
            for line in lines(text) {
                if let Some(&(name, family)) = by_name.get(&*metric_name(line))
                    && matches(name, line)
                {
                    found.entry(family).or_default().push(Found { line, target });
                }
            }
        }
        found
    }
}

fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut start = 0;
    memchr::memchr_iter(b'\n', text).chain([text.len()]).map(move |end| {
        let line = text[start..end].trim_ascii();
        start = end + 1;
        line
    })
}

/// Empty for a line that is no sample.
fn metric_name(line: &[u8]) -> Cow<'_, [u8]> {
    if line.starts_with(b"{")
        && let Ok(Line::Sample(sample)) = parse_line(line)
    {
        return sample.name.into_owned().into_bytes().into();
    }
    line[..name_length(line)].into()
}

/// The line as it was written, unless its target gives it labels.
impl fmt::Display for Found<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut labelled = Vec::new();
        let line = match parse_line(self.line) {
            Ok(Line::Sample(sample)) if !self.target.labels.is_empty() => {
                write_sample(&mut labelled, &sample.name, &self.target.attach(&sample.labels), sample.value);
                labelled.trim_ascii()
            }
            _ => self.line,
        };
        let dots = if line.len() > MAX_LINE_BYTES { "…" } else { "" };
        write!(f, "{}{dots}", printable(&String::from_utf8_lossy(&line[..line.len().min(MAX_LINE_BYTES)])))
    }
}
