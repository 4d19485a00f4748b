//! The workbench, the HTML report and the status page, in a real browser.

mod browser;
mod editor;
mod history;
mod report;
mod results;
mod setup;
mod status;
