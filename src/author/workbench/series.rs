//! The lines that a search finds, before beside after, family by family.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io;

use askama::Template;
use foldhash::HashMap;

use super::search::{Search, Verdicts};
use crate::author::analyze::{Census, Page, Paging};
use crate::engine::Snapshot;
use crate::exposition::{Line, name_length, parse_line};
use crate::text::{grouped, printable};

/// Enough for all the lines of a topic with a dozen partitions.
pub const ROWS_PER_PAGE: usize = 2000;
const MAX_LINE_BYTES: usize = 1000;

/// The text of a scrape, before or after the rules.
pub struct Listing {
    pub text: Vec<u8>,
    /// By metric name.
    families: HashMap<String, Families>,
}

struct Families {
    own: String,
    /// The one that it came from, beside which it is shown.
    scraped: String,
}

impl Listing {
    pub fn before(text: Vec<u8>, census: &Census) -> Listing {
        let mut families = HashMap::default();
        for family in &census.families {
            let both = || Families { own: family.name.clone(), scraped: family.name.clone() };
            families.extend(family.names.iter().map(|name| (name.clone(), both())));
        }
        Listing { text, families }
    }

    pub fn after(snapshot: &Snapshot, before: &Listing) -> io::Result<Listing> {
        let (mut text, mut families) = (Vec::new(), HashMap::default());
        snapshot.write_to(&mut text)?;
        for series in snapshot.series() {
            if !families.contains_key(series.name) {
                let scraped = before.families.get(series.origin).map_or(series.origin, |origin| &origin.own);
                let both = Families { own: series.family.to_owned(), scraped: scraped.to_owned() };
                families.insert(series.name.to_owned(), both);
            }
        }
        Ok(Listing { text, families })
    }

    fn lines(&self) -> impl Iterator<Item = &[u8]> {
        let mut start = 0;
        memchr::memchr_iter(b'\n', &self.text).chain([self.text.len()]).map(move |end| {
            let line = self.text[start..end].trim_ascii();
            start = end + 1;
            line
        })
    }

    /// The matching lines, by scraped family.
    fn find(&self, search: &Search) -> BTreeMap<&str, Vec<&[u8]>> {
        let admitted = self.families.iter().filter(|(name, families)| search.admits(name, &families.own));
        let mut by_name: HashMap<&[u8], (&str, &str)> = HashMap::default();
        by_name.extend(admitted.map(|(name, families)| (name.as_bytes(), (&**name, &*families.scraped))));
        let (mut found, mut verdicts) = (BTreeMap::<_, Vec<_>>::new(), Verdicts::default());
        for line in self.lines() {
            if let Some(&(name, family)) = by_name.get(&*metric_name(line))
                && search.matches(name, line, &mut verdicts)
            {
                found.entry(family).or_default().push(line);
            }
        }
        found
    }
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

#[derive(Template)]
#[template(path = "workbench/series.html")]
pub struct SeriesPart {
    /// How many series match, before and after.
    counts: [String; 2],
    whole_values: Vec<String>,
    families: Vec<FamilyLines>,
    page: Page,
}

struct FamilyLines {
    name: String,
    /// Of all pages.
    counts: [String; 2],
    lines: [Vec<String>; 2],
}

impl SeriesPart {
    /// The families that have matching series after the rules come first.
    pub fn new(sides: [&Listing; 2], search: &Search, paging: &Paging) -> SeriesPart {
        let found = sides.map(|listing| listing.find(search));
        let mut names: Vec<&str> = found[1].keys().copied().collect();
        names.extend(found[0].keys().filter(|name| !found[1].contains_key(*name)));
        let lines_of =
            |name: &str| found.each_ref().map(|side| side.get(name).map_or(&[][..], Vec::as_slice));
        let height = |name: &str| lines_of(name).iter().map(|lines| lines.len()).max().unwrap_or(0);
        let page = paging.page("series", names.iter().map(|name| height(name)).sum());

        let (mut families, mut first_row) = (Vec::new(), 0);
        for name in names {
            let start = page.rows.start.saturating_sub(first_row);
            let end = page.rows.end.saturating_sub(first_row).min(height(name));
            if start < end {
                let shown = |lines: &[&[u8]]| lines.iter().take(end).skip(start).map(|it| show(it)).collect();
                families.push(FamilyLines {
                    name: printable(name).into_owned(),
                    counts: lines_of(name).map(|lines| grouped(lines.len() as u64)),
                    lines: lines_of(name).map(shown),
                });
            }
            first_row += height(name);
        }
        let counts = found.each_ref().map(|side| grouped(side.values().map(Vec::len).sum::<usize>() as u64));
        SeriesPart { counts, whole_values: search.whole_values(), families, page }
    }
}

fn show(line: &[u8]) -> String {
    let dots = if line.len() > MAX_LINE_BYTES { "…" } else { "" };
    format!("{}{dots}", printable(&String::from_utf8_lossy(&line[..line.len().min(MAX_LINE_BYTES)])))
}
