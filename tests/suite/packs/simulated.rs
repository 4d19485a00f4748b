//! What the packs cost for each topic, and that neither stages nor the order of lines change a number.

use promprune::simulate::{Cluster, Config, Order, Version};

use super::{INTERVAL, Job, Scrape, assert_close, pruned};

fn with_topic(scrape: &Scrape) -> usize {
    scrape.0.keys().filter(|key| key.1.contains_key("topic")).count()
}

fn without(label: &str, scrape: Scrape) -> Scrape {
    let series = scrape.0.into_iter().map(|(mut key, value)| {
        key.1.remove(label);
        (key, value)
    });
    Scrape(series.collect())
}

#[test]
fn a_topic_of_four_partitions_costs_a_twentieth() {
    for split_partition_label in [false, true] {
        let mut cluster = Cluster::new(Config { topics: 40, split_partition_label, ..Config::default() });
        cluster.advance(INTERVAL);
        let body = cluster.body(0);
        let served = with_topic(&pruned("pulsar", &body));
        assert_eq!(served, 10 * 15);
        assert!(served * 20 <= with_topic(&Scrape::parse(&body)));
    }
}

#[test]
fn sidecars_and_a_second_stage_give_what_one_stage_gives() {
    for version in [Version::V2_7, Version::V4_0] {
        let config = Config { topics: 48, brokers: 3, replication: true, version, ..Config::default() };
        let mut cluster = Cluster::new(config);
        let mut central = Job::new("pulsar", 3);
        let mut sidecars = [(); 3].map(|()| Job::new("pulsar", 1));
        let mut second_stage = Job::new("pulsar-merge", 3);
        for round in 0..4 {
            if round == 3 {
                cluster.move_partitions(0.3);
            }
            cluster.advance(INTERVAL);
            let bodies = [0, 1, 2].map(|broker| cluster.body(broker));
            let slim = [0, 1, 2].map(|broker| sidecars[broker].text(&bodies[broker..=broker]));
            let expected = central.scrape(&bodies);
            let actual = second_stage.scrape(&slim);
            // In the second stage a global counter keeps its name, and so gains this label.
            let [expected, actual] = [expected, actual].map(|scrape| without("rollup", scrape));
            assert_eq!(actual.0.keys().collect::<Vec<_>>(), expected.0.keys().collect::<Vec<_>>());
            for ((key, actual), expected) in actual.0.into_iter().zip(expected.0.into_values()) {
                if expected.is_finite() {
                    assert_close(actual, expected, &format!("{key:?} in round {round}"));
                }
            }
        }
    }
}

#[test]
fn the_order_of_lines_changes_no_number() {
    for pack in ["pulsar", "pulsar-top"] {
        let [grouped, others @ ..] = [Order::Grouped, Order::Interleaved, Order::Shuffled].map(|order| {
            let mut cluster = Cluster::new(Config { topics: 80, order: Some(order), ..Config::default() });
            let mut job = Job::new(pack, 1);
            [0.0, 0.0, 0.3, 0.0].map(|churn| {
                cluster.replace_topics(churn);
                cluster.advance(INTERVAL);
                job.scrape(&[cluster.body(0)]).0
            })
        });
        for (actual, expected) in others.iter().flat_map(|rounds| rounds.iter().zip(&grouped)) {
            assert!(actual.keys().eq(expected.keys()));
            for ((key, &actual), &expected) in actual.iter().zip(expected.values()) {
                if expected.is_finite() {
                    assert_close(actual, expected, &format!("{key:?} under {pack}"));
                }
            }
        }
    }
}
