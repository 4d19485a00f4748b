//! A report as one page that needs no other file and no script.

use std::io;

use askama::Template;
use jiff::Timestamp;

use super::report::Report;
use crate::rules::Plan;
use crate::text;

#[derive(Template)]
#[template(path = "report/page.html")]
pub struct HtmlPage {
    scrape_name: String,
    date: String,
    /// The packs and files, as they were given.
    rule_names: Vec<String>,
    /// The path and the text of each file that was read. The page's version says what the packs were.
    rule_files: Vec<(String, String)>,
    report: Report,
}

impl HtmlPage {
    pub fn new(report: Report, scrape_name: String, now: Timestamp) -> HtmlPage {
        let date = now.strftime("%Y-%m-%d %H:%M UTC").to_string();
        HtmlPage { scrape_name, date, rule_names: Vec::new(), rule_files: Vec::new(), report }
    }

    /// Adds the rules, so that the report still says what it measured once the files have changed.
    pub fn with_rules(mut self, names: &[String], plan: &Plan) -> io::Result<HtmlPage> {
        self.rule_names = names.to_vec();
        // A pipe cannot be read a second time.
        for path in plan.files.iter().filter(|path| path.is_file()) {
            let lines: Vec<_> =
                text::read(path)?.lines().map(|line| text::printable(line).into_owned()).collect();
            self.rule_files.push((path.display().to_string(), lines.join("\n")));
        }
        Ok(self)
    }
}
