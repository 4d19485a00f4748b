//! `pulsar-top` on a cluster with more topics than it names.

use std::collections::BTreeSet;

use promprune::simulate::{Cluster, Config};

use super::{INTERVAL, Job, Scrape, assert_close};

const NAMED: usize = 500;

struct Watched {
    cluster: Cluster,
    job: Job,
}

impl Watched {
    fn new() -> Watched {
        let cluster = Cluster::new(Config { topics: 1000, partitions_per_topic: 1, ..Config::default() });
        Watched { cluster, job: Job::new("pulsar-top", 1) }
    }

    fn next(&mut self) -> Scrape {
        self.cluster.advance(INTERVAL);
        self.job.scrape(&[self.cluster.body(0)])
    }
}

fn named(scrape: &Scrape) -> BTreeSet<String> {
    let topics = scrape.0.keys().filter_map(|key| key.1.get("topic"));
    topics.filter(|topic| *topic != "__other__").cloned().collect()
}

#[test]
fn totals_hold_while_topics_enter_and_leave() {
    let mut watched = Watched::new();
    let mut before = watched.next();
    for round in 1..=5 {
        let already = named(&before);
        let topics = watched.cluster.topics().into_keys();
        let jumped: Vec<_> = topics.filter(|topic| !already.contains(topic)).take(1).collect();
        assert!(watched.cluster.jump_backlog(&jumped[0], round * 1_000_000_000));
        let disturbed = round > 3;
        if disturbed {
            watched.cluster.move_partitions(0.2);
        }
        let sent_before = watched.cluster.totals().in_messages;
        let after = watched.next();

        let now = named(&after);
        assert_eq!(now.len(), NAMED);
        assert!(now.contains(&jumped[0]), "{} is not named in round {round}", jumped[0]);

        let truth = watched.cluster.gauges();
        assert_close(after.sum("pulsar_msg_backlog"), truth.backlog as f64, "backlog");
        assert_close(after.sum("pulsar_subscription_back_log"), truth.backlog as f64, "subscriptions");
        assert_close(after.sum("pulsar_rate_in"), truth.rate_in, "rate");

        for counter in ["in_messages", "in_bytes", "out_messages", "out_bytes"] {
            let name = format!("pulsar_{counter}_total");
            let global = format!("global_{name}");
            let total = after.sum(&global) - before.sum(&global);
            assert_close(increase(&name, &before, &after), total, &name);
        }
        let counted = increase("pulsar_in_messages_total", &before, &after);
        let sent = (watched.cluster.totals().in_messages - sent_before) as f64;
        assert!(if disturbed { counted <= sent } else { counted == sent }, "{counted} of {sent}");
        before = after;
    }
}

/// Added up as Prometheus would see it: over the series that are in both scrapes. None may fall.
fn increase(name: &str, before: &Scrape, after: &Scrape) -> f64 {
    let growth = after.named(name).filter_map(|(labels, value)| {
        let earlier = before.0.get(&(name.to_owned(), labels.clone()))?;
        assert!(value >= *earlier, "{name}{labels:?} fell");
        Some(value - earlier)
    });
    growth.sum()
}

#[test]
fn steady_noisy_traffic_changes_under_one_name_in_a_hundred() {
    let mut watched = Watched::new();
    let mut before = named(&watched.next());
    for round in 1..=8 {
        let after = named(&watched.next());
        let entered = after.difference(&before).count();
        assert!(entered * 100 < NAMED, "{entered} topics entered in round {round}");
        before = after;
    }
}
