//! The manual's rule for looking closely at one topic.

use std::collections::BTreeMap;

use promprune::simulate::{Cluster, Config};

use super::{INTERVAL, Job, Scrape};
use crate::support::exporter::Folder;
use crate::support::manual::example;

/// The page's rule file, for this topic and in front of this pack.
fn incident_rules(topic: &str, pack: &str) -> String {
    example("yaml", "name: incident")
        .replace("persistent://shop/orders/topic-0", topic)
        .replace("use: pulsar", &format!("use: {pack}"))
}

#[test]
fn it_adds_every_series_of_the_topic_and_changes_no_other() {
    for (pack, partitions_per_topic) in
        [("pulsar", 4), ("pulsar", 1), ("pulsar-top", 4), ("pulsar-namespace", 4)]
    {
        let mut cluster = Cluster::new(Config { topics: 24, partitions_per_topic, ..Config::default() });
        let topic = cluster.topics().into_keys().next().unwrap();
        let folder = Folder::new().with("incident.yaml", incident_rules(&topic, pack));
        let mut undisturbed = Job::new(pack, 1);
        let mut watched = Job::new(pack, 1);
        for round in 0..6 {
            // The rule is there for two scrapes.
            match round {
                2 => watched.reload(folder.path("incident.yaml").to_str().unwrap()),
                4 => watched.reload(pack),
                _ => {}
            }
            cluster.advance(INTERVAL);
            let body = [cluster.body(0)];
            let (added, rest): (BTreeMap<_, _>, _) =
                texts(watched.scrape(&body)).into_iter().partition(|(key, _)| key.0.starts_with("raw_"));
            assert_eq!(rest, texts(undisturbed.scrape(&body)), "{pack} in round {round}");

            let is_of_topic = |name: &String| name.split("-partition-").next() == Some(&topic);
            let mut scraped = texts(Scrape::parse(&body[0]));
            scraped.retain(|key, _| (2..4).contains(&round) && key.1.get("topic").is_some_and(is_of_topic));
            let renamed = scraped.into_iter().map(|(key, value)| ((format!("raw_{}", key.0), key.1), value));
            assert_eq!(added, renamed.collect(), "{pack} in round {round}");
            assert_eq!(added.len(), if (2..4).contains(&round) { 89 * partitions_per_topic } else { 0 });
        }
    }
}

/// Values as text, so that NaN equals NaN.
fn texts(scrape: Scrape) -> BTreeMap<super::Key, String> {
    scrape.0.into_iter().map(|(key, value)| (key, value.to_string())).collect()
}
