//! Two brokers on which every alert of `rules.yml` fires during an incident, and none at other times.

use std::fmt::Write;
use std::sync::{Arc, Mutex};

use crate::support::target::{Target, ok};

#[derive(Clone, Copy, PartialEq)]
enum InIncident {
    Healthy,
    LosesItsConsumers,
    IsDeleted,
}

/// The namespace, the name and the fate of each broker's topics.
const TOPICS: [&[(&str, &str, InIncident)]; 2] = [
    &[
        ("shop/prod", "orders-partition-0", InIncident::Healthy),
        ("shop/prod", "orders-partition-2", InIncident::Healthy),
        ("shop/prod", "invoices", InIncident::IsDeleted),
    ],
    &[
        ("shop/prod", "orders-partition-1", InIncident::LosesItsConsumers),
        ("shop/prod", "audit", InIncident::LosesItsConsumers),
        ("shop/test", "events", InIncident::LosesItsConsumers),
    ],
];

#[derive(Default)]
struct State {
    has_incident: bool,
    /// Counters grow by one with each scrape.
    scrapes: u64,
    scrapes_without_incident: u64,
}

pub struct Brokers {
    pub targets: [Target; 2],
    state: Arc<Mutex<State>>,
}

impl Brokers {
    pub fn start() -> Brokers {
        let state = Arc::new(Mutex::new(State::default()));
        let targets = TOPICS.map(|topics| {
            let target = Target::serving("");
            let state = state.clone();
            target.script(move |_, out| out.write_all(&ok(&state.lock().unwrap().next_body(topics))));
            target
        });
        Brokers { targets, state }
    }

    pub fn set_incident(&self, has_incident: bool) {
        self.state.lock().unwrap().has_incident = has_incident;
    }
}

impl State {
    fn next_body(&mut self, topics: &[(&str, &str, InIncident)]) -> String {
        self.scrapes += 1;
        self.scrapes_without_incident += u64::from(!self.has_incident);
        let mut body = String::new();
        for &(namespace, name, fate) in topics {
            if self.has_incident && fate == InIncident::IsDeleted {
                continue;
            }
            let (backlog, consumers) = match fate {
                InIncident::LosesItsConsumers if self.has_incident => (9000, 0),
                _ => (10, 1),
            };
            let delivered = match fate {
                InIncident::LosesItsConsumers => self.scrapes_without_incident,
                _ => self.scrapes,
            };
            let topic =
                format!(r#"cluster="c",namespace="{namespace}",topic="persistent://{namespace}/{name}""#);
            let subscription = format!(r#"{topic},subscription="billing""#);
            for (name, labels, value) in [
                ("pulsar_msg_backlog", &topic, backlog),
                ("pulsar_storage_backlog_size", &topic, backlog),
                ("pulsar_storage_logical_size", &topic, backlog),
                ("pulsar_storage_backlog_quota_limit", &topic, 10_000),
                ("pulsar_consumers_count", &topic, consumers),
                ("pulsar_rate_in", &topic, 100),
                ("pulsar_rate_out", &topic, 100 * consumers),
                ("pulsar_subscription_back_log", &subscription, backlog),
                ("pulsar_out_messages_total", &subscription, delivered),
            ] {
                writeln!(body, "{name}{{{labels}}} {value}").unwrap();
            }
        }
        body
    }
}
