//! Prometheus 3 or VictoriaMetrics, in the place of the user's store.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::path::Path;

use serde_json::Value;

use crate::harness::{Prometheus, Release, VictoriaMetrics, remote_write};
use crate::support::promql::Series;

/// The store's name for the brokers' job, which dashboards and alerts select.
pub const STORED_JOB: &str = "broker";
/// promprune's name for the same job.
pub const OWN_JOB: &str = "east";
/// A label that the store's scrape config adds, and that promprune is not told of.
pub const STATIC_LABEL: (&str, &str) = ("site", "eu");

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Prometheus,
    VictoriaMetrics,
}

/// Runs both at once.
pub fn with_each_store(test: impl Fn(Kind) + Copy + Send) {
    std::thread::scope(|scope| {
        for kind in [Kind::Prometheus, Kind::VictoriaMetrics] {
            let thread = std::thread::Builder::new().name(format!("{kind:?}"));
            thread.spawn_scoped(scope, move || test(kind)).unwrap();
        }
    });
}

pub enum Store {
    Prometheus(Prometheus),
    VictoriaMetrics(VictoriaMetrics),
}

impl Store {
    /// A store that has only what is written to it.
    pub fn empty(kind: Kind) -> Store {
        match kind {
            Kind::Prometheus => Store::Prometheus(Prometheus::start(Release::Three, "{}")),
            Kind::VictoriaMetrics => {
                Store::VictoriaMetrics(VictoriaMetrics::start_in(&[], tempfile::tempdir().unwrap()))
            }
        }
    }

    /// A store that scrapes as the config says. Its `data` outlives it.
    pub fn scraping(kind: Kind, config: &Value, data: &Path) -> Store {
        let folder = tempfile::tempdir().unwrap();
        std::os::unix::fs::symlink(data, folder.path().join("data")).unwrap();
        match kind {
            Kind::Prometheus => {
                Store::Prometheus(Prometheus::start_in(Release::Three, &config.to_string(), folder))
            }
            Kind::VictoriaMetrics => {
                std::fs::write(folder.path().join("scrape.yml"), config.to_string()).unwrap();
                // By default it holds back the newest 30 s, and a kill loses the last 5 s.
                let flags = [
                    "-promscrape.config=scrape.yml",
                    "-search.latencyOffset=2s",
                    "-inmemoryDataFlushInterval=1s",
                ];
                Store::VictoriaMetrics(VictoriaMetrics::start_in(&flags, folder))
            }
        }
    }

    pub fn url(&self) -> &str {
        match self {
            Store::Prometheus(server) => server.url(),
            Store::VictoriaMetrics(server) => server.url(),
        }
    }

    pub fn address(&self) -> SocketAddr {
        self.url().trim_start_matches("http://").parse().unwrap()
    }

    pub fn write(&self, series: Vec<Series>) {
        match self {
            // Neither takes a large request, and Prometheus only the last hour in a later one.
            Store::Prometheus(server) => {
                let times = series.iter().flat_map(|series| &series.samples).map(|&(time, _)| time);
                for times in Vec::from_iter(BTreeSet::from_iter(times)).chunks(100) {
                    let mut part = series.clone();
                    let range = times[0]..=times[times.len() - 1];
                    part.iter_mut()
                        .for_each(|series| series.samples.retain(|(time, _)| range.contains(time)));
                    remote_write(server.url(), part);
                }
            }
            Store::VictoriaMetrics(server) => {
                series.chunks(4000).for_each(|part| remote_write(server.url(), part.to_vec()));
                server.flush();
            }
        }
    }
}
