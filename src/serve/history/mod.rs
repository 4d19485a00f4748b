//! `/history`: remote read for Prometheus, and the page for people. Knows nothing of the files.

mod chart;
mod families;
mod look_up;
mod page;
mod past_rules;
mod past_targets;
mod present;
mod routes;
mod served;
mod time_axis;

pub(super) use routes::routes;
