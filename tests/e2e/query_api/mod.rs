//! Dashboards and alerts that ask promprune get what they would get from a store of the raw series.

mod alerts;
mod dashboards;
mod store;
