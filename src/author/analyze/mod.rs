//! Where a scrape's series come from, what rules save, and what that is worth in Prometheus.
//!
//! An [`Analysis`] holds the numbers, and is the JSON. A [`Report`] words them, for a terminal or a page.

mod analysis;
mod census;
pub mod estimate;
pub mod fold_rules;
mod html;
mod label_index;
mod problem;
mod report;
mod sampled_job;
mod saving;
mod table;
mod tables;
mod terminal;

pub use analysis::Analysis;
pub use census::{Census, Count};
pub use estimate::{Cost, Storage};
pub use html::HtmlPage;
pub use problem::Problem;
pub use report::Report;
pub use sampled_job::SampledJob;
pub use saving::{RuleSaving, Saving};
pub use table::{Page, Paging};
