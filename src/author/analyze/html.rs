//! A report as one page that needs no other file and no script.

use askama::Template;

use super::Report;

#[derive(Template)]
#[template(path = "report/page.html")]
pub struct HtmlPage {
    /// Names the scrape.
    pub source: String,
    pub report: Report,
}
