//! The exporter's HTTP side: its config file, listener, routes, reloads and status page.
//! Knows nothing of how a target is fetched or a rule applied.
//!
//! ```
//! use promprune::serve::{Config, Origin, Server};
//!
//! let config = Config::parse("example", "jobs: [{name: pulsar, targets: ['localhost:8080'], rules: [pulsar]}]")?;
//! let server = Server::start(Origin::Given { config: Box::new(config), base: ".".into() }, "127.0.0.1:0")?;
//! println!("scrape {}/metrics", server.url());
//! # anyhow::Ok(())
//! ```

mod app;
mod bind;
mod body;
mod config;
mod exporter;
mod history;
mod housekeeping;
mod listener;
mod metrics;
mod negotiate;
mod page;
mod plain;
mod query;
mod reload;
mod routes;
mod scrape;
mod server;
mod settings;
mod setup;
mod signals;
mod stalls;
mod targets;
mod web;

pub use config::{Config, Origin, ParsedConfig};
pub use server::Server;
pub use settings::{LogFormat, Settings, SettingsLayer};
pub use setup::Setup;
