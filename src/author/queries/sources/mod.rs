//! Finds the queries in dashboards, rule files, manifests, query logs and running servers. Knows no PromQL.

mod collection;
mod dashboard;
mod data_source;
mod document;
mod live;
mod query;
mod query_log;
mod scope;
mod value;
mod variable;

pub use collection::{Collection, Document};
pub use document::parse;
pub use live::Token;
pub use query::{Format, Place, Query, Role, Site, Step, Variable, Variables};

#[cfg(test)]
mod tests;
