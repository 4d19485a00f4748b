//! `analyze --format html`.

use std::fs;
use std::io::Read;

use flate2::read::ZlibDecoder;
use memchr::memmem;
use tempfile::TempDir;

use super::browser::Browser;
use super::setup::{
    MARKUP, RULES, analyze, assert_savings_add_up, folder, hostile_lines, number, pulsar_scrape,
};
use crate::harness::succeed;

fn open(folder: &TempDir, options: &[&str]) -> Browser {
    let page = folder.path().join("report.html");
    fs::write(&page, succeed(analyze(&["--format", "html"]).args(options).current_dir(folder), "")).unwrap();
    Browser::open(&format!("file://{}", page.display()))
}

#[test]
fn it_stands_alone() {
    let folder = folder(&(pulsar_scrape() + &hostile_lines()), &format!("{RULES}# {MARKUP}"));
    let browser = open(&folder, &[]);
    browser.wait_for("#labels", MARKUP);
    browser.wait_for("#rule-files", MARKUP);
    assert_eq!(browser.evaluate("document.querySelectorAll('img, script').length"), 0);
    assert_eq!(browser.evaluate("performance.getEntriesByType('resource').length"), 0);
    let widths =
        browser.evaluate("[...document.querySelectorAll('#totals .bars i')].map(bar => bar.offsetWidth)");
    let before = widths[0].as_u64().unwrap();
    let after = widths[1].as_u64().unwrap();
    assert!(0 < after && after < before / 5, "{widths}");
    browser.assert_presentable("report");
}

#[test]
fn it_says_when_and_with_which_rules_it_was_made_and_what_each_saves() {
    let own = "rules:\n  - drop: jvm_*";
    let folder = folder(&pulsar_scrape(), own);
    let today = || jiff::Timestamp::now().strftime("Made on %F").to_string();
    let earliest = today();
    let browser = open(&folder, &["--rules", "pulsar", "--retention", "90d"]);
    let origin = browser.wait_for("#origin", "UTC, with the rules rules.yaml, pulsar.");
    assert!(origin.contains(&earliest) || origin.contains(&today()), "{origin}");
    assert_eq!(browser.texts("#rule-files pre"), [own]);
    browser.wait_for("#totals", "keeping 90d.");
    assert_savings_add_up(&browser, "#rules");
    browser.wait_for("#rules", "drop jvm_*");
    let saved = Vec::from_iter(
        browser.texts("#rules tbody tr > :nth-child(3 of .number)").iter().map(|cell| number(cell)),
    );
    assert!(saved.len() > 20 && saved[..20].is_sorted_by(|a, b| a >= b), "{saved:?}");
}

/// How many shapes a PDF fills.
fn fills(pdf: &[u8]) -> usize {
    let streams = memmem::find_iter(pdf, b"stream\n").filter_map(|start| {
        let mut content = String::new();
        ZlibDecoder::new(&pdf[start + "stream\n".len()..]).read_to_string(&mut content).ok()?;
        Some(content)
    });
    streams.map(|content| content.lines().filter(|&line| line == "f").count()).sum()
}

#[test]
fn its_bars_print() {
    let folder = folder(&pulsar_scrape(), RULES);
    let browser = open(&folder, &[]);
    let with_bars = fills(&browser.print());
    let bars = browser.evaluate(
        "[...document.querySelectorAll('.bars i')].filter(bar => bar.offsetWidth > 0)
            .map(bar => bar.style.visibility = 'hidden').length",
    );
    let bars = bars.as_u64().unwrap() as usize;
    assert!(bars > 50 && with_bars - fills(&browser.print()) >= bars, "{bars} bars, {with_bars} shapes");
}
