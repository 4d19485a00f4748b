//! Kafka: brokers in three dialects, a producer, a consumer that lags, and a broker that dies.

mod brokers;
pub mod clients;
pub mod cluster;

use crate::process::run_folder;
use crate::rig::Rig;
use crate::sample::wait_for_sample;
use cluster::{Agent, Cluster};

#[test]
fn brokers_and_clients() {
    let folder = run_folder("kafka");
    let agents = ["totals", "totals", "persec", "unruled"].map(Agent::new);
    let producer = Agent::new("clients");
    let consumer = Agent::new("clients");
    // The last broker is there to be killed, so nothing scrapes it.
    let members: Vec<_> = agents.iter().map(Some).chain([None]).collect();
    let mut cluster = Cluster::start(&folder, &members);
    cluster.create_topic("orders", 10);
    cluster.create_topic("idle.events", 300);
    let _producing = cluster.produce(Some(&producer));
    let _consuming = cluster.consume_slowly(&consumer);
    wait_for_sample(&consumer.url, "kafka_consumer_consumer_fetch_manager_metrics_records_lag{", 10.0);
    wait_for_sample(&agents[3].url, "kafka_server_Fetch_throttle_time{", 1.0);

    let mut rig = Rig::start(&folder.join("clients"), &[&producer.url, &consumer.url], &["kafka-clients"]);
    let before = rig.scrape();
    let after = rig.scrape();
    rig.compare("kafka-clients", before, after, &clients::checks(&rig, after));
    let lag = "kafka_clients:kafka_consumer_consumer_fetch_manager_metrics_records_lag";
    assert!(rig.value(&format!("{lag}{{client_id=\"consumer-slow\"}}"), after) > 0.0);

    let agent = Agent::new("cut");
    let mirror = cluster.mirror(&agent);
    wait_for_sample(&agent.url, "kafka_consumer_fetch_manager_records_lag{", 10.0);
    rig = Rig::start(&folder.join("mirror"), &[&agent.url], &["kafka-clients"]);
    let at = rig.scrape();
    rig.compare("kafka-clients", at, at, &clients::checks_of_cut_names());
    drop(mirror);

    let urls = agents.each_ref().map(|agent| agent.url.as_str());
    rig = Rig::start(&folder.join("brokers"), &urls, &["kafka"]);
    let before = rig.scrape();
    let healthy = rig.scrape();
    rig.compare("kafka", before, healthy, &brokers::checks(&rig, healthy));
    let sent = "kafka:global_kafka_server_brokertopicmetrics_messagesin_total";
    assert!(rig.value(sent, healthy) > 0.0, "no traffic was counted");

    cluster.kill_last_broker();
    wait_for_sample(urls[0], "kafka_controller_kafkacontroller_fencedbrokercount ", 1.0);
    wait_for_sample(urls[0], "kafka_server_replicamanager_underreplicatedpartitions ", 1.0);
    let degraded = rig.scrape();
    rig.compare("kafka", healthy, degraded, &brokers::checks(&rig, degraded));
    let flags = "kafka_cluster_partition_underreplicated";
    let unhealthy = rig.value(&format!("sum({flags})"), degraded);
    assert!(unhealthy > 0.0);
    assert_eq!(rig.value(&format!("sum(kafka:{flags})"), degraded), unhealthy);
    assert_eq!(rig.value(&format!("count(kafka:{flags}{{partition!=\"\"}})"), degraded), unhealthy);
}
