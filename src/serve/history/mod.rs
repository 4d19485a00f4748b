//! `/history`: remote read for Prometheus, and the page for people. Knows nothing of the files.

mod chart;
mod families;
mod page;
mod past_rules;
mod routes;

pub(super) use routes::routes;
