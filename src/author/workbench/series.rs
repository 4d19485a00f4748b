//! The lines that a search finds, before beside after, family by family.

use askama::Template;

use super::listing::{Found, Listing};
use super::search::Search;
use crate::author::analyze::{Page, Paging};
use crate::text::{grouped, printable};

/// Enough for all the lines of a topic with a dozen partitions.
pub const ROWS_PER_PAGE: usize = 2000;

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

        let mut families = Vec::new();
        let mut first_row = 0;
        for name in names {
            let start = page.rows.start.saturating_sub(first_row);
            let end = page.rows.end.saturating_sub(first_row).min(height(name));
            if start < end {
                let shown =
                    |lines: &[Found]| lines.iter().take(end).skip(start).map(Found::to_string).collect();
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
