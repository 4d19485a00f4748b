//! `analyze --web`: a page on which rules are tried on one scrape as they are typed. It writes no file.
//!
//! The page sends the state of its inputs to `server`, and `bench` answers with the HTML of each part.

mod bench;
mod guard;
mod join;
mod listing;
mod marks;
mod queries;
mod search;
mod series;
mod server;

pub use bench::Bench;
pub use queries::QueryCheck;
pub use server::{Page, serve};
